"""Stores a confirmation on a set. For a Booking, the set's spec goes in the same write."""

from dataclasses import dataclass

import orjson

from dibs.api import Json, names
from dibs.cluster import kinds
from dibs.cluster.client import JSON_PATCH, Client, ignoring
from dibs.model import Cache, ReservationSet
from dibs.model.bookings import calendar
from dibs.scheduling.calendar.calendar_plan import Confirm


@dataclass
class ConfirmationWriter:
    client: Client
    cache: Cache

    async def confirm(self, action: Confirm) -> None:
        cache, wanted, times = self.cache, action.rsvset, action.rsvset.times
        text, stored = orjson.dumps(action.confirmation.as_json()).decode(), cache.sets.get(wanted.uid)
        # In an open window, an assumed entry would count against the set's own members too.
        is_open = cache.reservations.members[wanted.uid] or (stored and stored.window_start)
        assumed = not (is_open or action.confirmation.lapsed)
        entry = calendar.entry(wanted, action.confirmation, times) if times and assumed else None
        with cache.calendar.assuming(entry):
            if action.booking is None:
                await self.annotate(wanted, text)
                return
            manifest = action.booking.manifest_in(wanted.queue)
            manifest["metadata"]["annotations"][names.CONFIRMATION] = text
            await (self._replace(stored, manifest) if stored else self._create(manifest))

    async def annotate(self, rsvset: ReservationSet, text: str | None) -> None:
        patch = {"metadata": {"uid": rsvset.uid, "annotations": {names.CONFIRMATION: text}}}
        self.cache.sets.assume(await self.client.patch(kinds.SETS.path(name=rsvset.name), patch))

    async def _create(self, manifest: Json) -> None:
        with ignoring(409):
            self.cache.sets.take(await self.client.create(kinds.SETS.path(), manifest))
            return
        self.cache.sets.take(await self.client.get(kinds.SETS.path(name=manifest["metadata"]["name"])))

    async def _replace(self, rsvset: ReservationSet, manifest: Json) -> None:
        fields = {f"/metadata/{key}": manifest["metadata"][key] for key in ("labels", "annotations")}
        fields |= {"/metadata/uid": rsvset.uid, "/spec": manifest["spec"]}
        patch = [{"op": "add", "path": path, "value": value} for path, value in fields.items()]
        self.cache.sets.assume(await self.client.patch(kinds.SETS.path(name=rsvset.name), patch, JSON_PATCH))
