"""Stores a confirmation on a set. For a Booking, the set's spec goes in the same write.

Each move is stored before the confirmation that needs it. Two windows that trade nodes overlap between their
two writes, which a new leader mends.
"""

import logging
from contextlib import AbstractContextManager
from dataclasses import dataclass
from http import HTTPStatus

import orjson

from dibs.api import Json, names
from dibs.cluster import kinds
from dibs.cluster.client import JSON_PATCH, ApiError, Client, ignoring
from dibs.model import Cache, ReservationSet
from dibs.model.bookings import calendar
from dibs.model.bookings.calendar import Entry
from dibs.scheduling.calendar.actions import Confirm

log = logging.getLogger(__name__)


@dataclass
class ConfirmationWriter:
    client: Client
    cache: Cache

    async def confirm(self, action: Confirm) -> None:
        """The changes that make room go first, so a kill between two writes leaves nothing overbooked."""
        with self.assuming(action):
            for step in action.before:
                await self._make_room(step)
            await self._store(action)

    async def _make_room(self, step: Confirm) -> None:
        """The asker reads a refusal, so the API server's words on another team's set go only to the log."""
        try:
            with ignoring(HTTPStatus.NOT_FOUND):  # A set that is gone is in nobody's way.
                await self._store(step)
        except ApiError as error:
            if not error.refused:
                raise
            log.warning("A window cannot be moved", extra={"uid": step.rsvset.uid, "error": str(error)})
            raise ApiError(HTTPStatus.FORBIDDEN, "a window in its way could not be moved") from error

    def assuming(self, action: Confirm) -> AbstractContextManager[None]:
        """Return a context in which reservations keep out of the room that is about to be confirmed."""
        return self.cache.calendar.assuming([*filter(None, map(self._assumed, (*action.before, action)))])

    def _assumed(self, step: Confirm) -> Entry | None:
        cache, wanted, confirmation = self.cache, step.rsvset, step.confirmation
        # In an open window, an assumed entry would count against the set's own members too.
        stored = cache.sets.get(wanted.uid)
        is_open = cache.reservations.members[wanted.uid] or (stored and stored.window_start)
        if is_open or confirmation.lapsed or confirmation.lost or not wanted.times:
            return None
        return calendar.entry(wanted, confirmation, wanted.times)

    async def _store(self, step: Confirm) -> None:
        text, stored = (
            orjson.dumps(step.confirmation.as_json()).decode(),
            self.cache.sets.get(step.rsvset.uid),
        )
        if step.booking is None:
            await self.annotate(step.rsvset, text)
            return
        manifest = step.booking.manifest_in(step.rsvset.queue)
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
