"""Publishes what is free to book, for teams that may read neither nodes nor one another's bookings."""

import asyncio
import contextlib
import logging
import time

from aiolimiter import AsyncLimiter
from pydantic import ValidationError

from dibs.api import names
from dibs.cluster import kinds
from dibs.cluster.client import ApiError, Client
from dibs.cluster.pacing import Pace, paced
from dibs.model import Cache
from dibs.model.bookings.outlook import KEY, Outlook
from dibs.scheduling.bookings import free, room
from dibs.scheduling.fit import daemon_sets

log = logging.getLogger(__name__)

PATH = kinds.CONFIG_MAPS.path(names.PUBLIC_NAMESPACE, names.CALENDAR)
WRITES_A_MINUTE = 12
# It looks again this often even if nothing has changed, as someone may have emptied the ConfigMap.
RECHECK_SECONDS = 60
# After adding up it rests for this long, or for so many times as long as that took.
REST_SECONDS, REST_FACTOR = 0.5, 20


async def add_up(cache: Cache, now: float) -> Outlook:
    tally, view = free.Tally(free.resources(cache), now), room.Room(cache)
    async for name in paced(cache.nodes):
        if (node := cache.nodes.get(name)) and not node.unavailable:
            # Not `on_node`, which looks at what all the nodes hold in one go.
            held = view.beyond_booked(name, [use for _, use in room.held(cache, node)], tally.start)
            tally.add_node(daemon_sets.room(cache, node), view.booked(name, tally.start, tally.end) + held)
    async for entry in paced(cache.calendar.entries.values()):
        tally.add_entry(entry)
    steps, pace = [], Pace()
    for step in tally.steps():
        steps.append(step)
        await pace.keep()
    return tally.outlook(steps)


class FreePublisher:
    def __init__(self, client: Client, cache: Cache, synced: asyncio.Event) -> None:
        self._client, self._cache, self._synced = client, cache, synced
        self._changed = asyncio.Event()
        self._writes = AsyncLimiter(WRITES_A_MINUTE)
        self._complaint = ""
        for store in (cache.sets, cache.reservations, cache.nodes, cache.daemon_sets):
            store.listeners.append(self._note)

    def _note(self, old: object, new: object) -> None:
        if old != new:
            self._changed.set()

    async def run(self) -> None:
        while True:
            await self._synced.wait()
            self._changed.clear()
            began = time.monotonic()
            try:
                exact = await add_up(self._cache, time.time())
                rest = REST_FACTOR * (time.monotonic() - began)
                await self._publish(exact)
            except Exception as error:
                rest = RECHECK_SECONDS / 10
                self._complain(error)
            await asyncio.sleep(max(rest, REST_SECONDS))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RECHECK_SECONDS):
                    await self._changed.wait()

    async def _publish(self, exact: Outlook) -> None:
        stored, data = None, (await self._client.get(PATH)).get("data") or {}
        with contextlib.suppress(ValidationError):
            stored = Outlook.model_validate_json(data.get(KEY, ""))
        if wanted := free.to_publish(stored, exact):
            await self._client.patch(PATH, {"data": {KEY: wanted.model_dump_json(exclude_none=True)}})
            # Afterwards, so that what is written is never older than the wait.
            await self._writes.acquire()
        self._complaint = ""

    def _complain(self, error: Exception) -> None:
        if str(error) != self._complaint:
            log.warning("Cannot publish what is free: %s", error, exc_info=not isinstance(error, ApiError))
        self._complaint = str(error)
