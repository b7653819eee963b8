"""Checks the claim that a new Booking or set brings, and keeps the annotation with its place up to date."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import orjson

from dibs.api import Json, names
from dibs.cluster import kinds
from dibs.cluster.client import MERGE, ApiError, Client
from dibs.control.bookings.backlog import Backlog
from dibs.control.controllers import loop
from dibs.control.workqueue import WorkQueue
from dibs.control.writers import conflicts
from dibs.control.writers.events import Events
from dibs.control.writers.status import StatusWriter
from dibs.model import Booking, Cache, ReservationSet, Store
from dibs.model.bookings import places
from dibs.model.store import latest
from dibs.scheduling.bookings import place_plan
from dibs.scheduling.bookings.place_plan import CheckClaim, NotePlace, PlaceAction, Request

log = logging.getLogger(__name__)

# The admission policy refuses this annotation to everyone, in these words.
PROBE = {names.PLACE_IN_LINE: "probe"}
IN_FORCE = "the policy dibs-places is in force"
UNGUARDED = "The admission policy dibs-places is not in force, so dibs ignores the annotation {}"
REFUSED_SECONDS = 300


@dataclass
class PlaceController:
    client: Client
    cache: Cache
    statuses: StatusWriter
    events: Events
    synced: asyncio.Event
    queue: WorkQueue
    clock: Callable[[], float] = time.time

    def __post_init__(self) -> None:
        self.cache.bookings.listeners.append(lambda old, new: self.queue.enqueue(latest(old, new).uid))
        self.cache.sets.listeners.append(lambda old, new: self._note_set(latest(old, new)))
        self.cache.calendar.listeners.append(lambda key, *_: self._note_set(self.cache.sets.get(key)))

    def _note_set(self, rsvset: ReservationSet | None) -> None:
        if rsvset:
            self.queue.enqueue(rsvset.booking or rsvset.uid)

    async def run(self, backlog: Backlog) -> None:
        requests: list[Request] = [*self.cache.bookings.values(), *self.cache.sets.values()]
        requests.sort(key=lambda request: not request.place.unchecked)
        await self.queue.run(self.reconcile, backlog.urgent(request.uid for request in requests))

    async def reconcile(self, uid: str) -> float:
        try:
            wait, _ = await loop.run(uid, self.plan, self.execute, self.synced, self.queue)
        except ApiError as error:
            if error.transient:
                raise
            log.warning("Cannot store a place in line: %s", error, extra={"uid": uid})
            return self.clock() + REFUSED_SECONDS
        return wait.until

    def plan(self, uid: str) -> PlaceAction:
        return place_plan.next_action(self.cache, uid, self.clock())

    async def execute(self, uid: str, action: PlaceAction) -> None:
        match action:
            case CheckClaim(request):
                await self._check(request)
            case NotePlace(request, place, unedited):
                if unedited:
                    raw = await self.client.get(kinds.SETS.path(name=unedited.name))
                    place = place.model_copy(update={"confirmed_set": _without_identity(raw)})
                annotations = {names.PLACE_IN_LINE: places.text(request, place)}
                patch = {"metadata": {"resourceVersion": str(request.version), "annotations": annotations}}
                await conflicts.patch(self.client, *self._find(request), uid, patch, MERGE)

    async def _check(self, request: Request) -> None:
        guarded = await self._is_guarded(request)
        status = place_plan.first_status(request, guarded, self.clock())
        if await self.statuses.write(request, status) and not guarded:
            ignored = names.PLACE_IN_LINE if request.place.noted else names.REPLACES_BOOKING
            self.events.record(request, "Unguarded", UNGUARDED.format(ignored), warning=True)

    async def _is_guarded(self, request: Request) -> bool:
        """Whether the policy refuses a dry run on this very object, which reading it would not show."""
        patch = {"metadata": {"annotations": PROBE}}
        try:
            await self.client.call("PATCH", self._find(request)[1], patch, MERGE, {"dryRun": "All"})
        except ApiError as error:
            if error.transient:
                raise
            return IN_FORCE in str(error)
        return False

    def _find(self, request: Request) -> tuple[Store[Any], str]:
        if isinstance(request, Booking):
            return self.cache.bookings, kinds.BOOKINGS.path(request.namespace, request.name)
        return self.cache.sets, kinds.SETS.path(name=request.name)


def _without_identity(rsvset: Json) -> str:
    annotations = {**rsvset["metadata"]["annotations"]}
    del annotations[names.CONFIRMATION]
    return orjson.dumps({"annotations": annotations, "spec": rsvset["spec"]}).decode()
