"""Gives the calendar's answers, one at a time, and stores each yes before it gives the next."""

import asyncio
import heapq
import logging
import time
from collections.abc import Callable, Iterable

from dibs.cluster.client import ApiError, Client
from dibs.control.bookings.writer import ConfirmationWriter
from dibs.control.controllers.reservation_queue import QueueController
from dibs.control.workqueue import WorkQueue
from dibs.model import Cache
from dibs.model.bookings.calendar import Refusal
from dibs.model.custom_resource import LATEST
from dibs.scheduling.bookings import calendar_plan
from dibs.scheduling.bookings.calendar_plan import Confirm, Refuse
from dibs.scheduling.conditions import Reason

log = logging.getLogger(__name__)

ALL = "calendar"  # the only key of its work queue
# The order of its work: what is confirmed, oldest first; requests, as they came; figures that may be stale.
CONFIRMED, REQUEST, REFRESH = range(3)
# How often it looks again at what the passing of time can change. A recurring set's horizon moves on.
WAITING_SECONDS = 30
HORIZON_SECONDS = 3600
FULL = (Reason.NO_ROOM, Reason.OVER_LIMIT)

Rank = tuple[float, ...]


class CalendarController:
    def __init__(
        self,
        client: Client,
        cache: Cache,
        synced: asyncio.Event,
        queues: QueueController,
        answered: Callable[[str], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.queue = WorkQueue(1)
        self._writer = ConfirmationWriter(client, cache)
        self._cache, self._synced, self._queues = cache, synced, queues
        self._answered, self._clock = answered, clock
        self._leading = False
        self._due: dict[str, Rank] = {}
        self._order: list[tuple[Rank, str]] = []
        self._came: dict[str, tuple[float, int]] = {}  # by request: its place in the line
        self._freed: tuple[float, float] | None = None  # a span around all room that has come up
        self._round = 0  # how often it has. Those who wait for it come before later requests
        self._stale = False  # whether the figures in refusals may be
        self._waiting_at = self._horizon_at = 0.0

    def begin(self) -> None:
        cache, now = self._cache, self._clock()
        self._leading, self._due, self._order, self._came = True, {}, [], {}
        self._waiting_at, self._horizon_at = now + WAITING_SECONDS, now + HORIZON_SECONDS
        cache.calendar.refusals.clear()
        cache.calendar.leading_since = now
        self.enqueue([*cache.sets, *cache.bookings])

    async def run(self) -> None:
        self.begin()
        try:
            await self.queue.run(self.reconcile, [ALL])
        finally:
            self._leading = self._cache.calendar.answering = False

    def enqueue(self, uids: Iterable[str], kind: int = REQUEST) -> None:
        for uid in uids if self._leading else ():
            if (rank := self._rank(uid, kind)) is None:
                self._came.pop(uid, None)
                if self._cache.calendar.refusals.pop(uid, None):
                    self._answered(uid)
            elif uid not in self._due or rank < self._due[uid]:
                self._push(uid, rank)
                self.queue.enqueue(ALL)

    def _push(self, uid: str, rank: Rank) -> None:
        self._due[uid] = rank
        heapq.heappush(self._order, (rank, uid))

    def _rank(self, uid: str, kind: int) -> Rank | None:
        """None if there is nothing to decide."""
        cache = self._cache
        rsvset, booking = cache.sets.get(uid), cache.bookings.get(uid)
        if rsvset and rsvset.live and rsvset.confirmation:
            return CONFIRMED, rsvset.confirmation.since
        if booking and calendar_plan.asks_for_more(cache, booking):
            came = self._clock() if uid in cache.sets.of_booking else booking.created, booking.version
        elif rsvset and rsvset.live and rsvset.schedule and not rsvset.booking:
            came = rsvset.created, rsvset.version
        else:
            return None
        return kind, self._round, *self._came.setdefault(uid, came)

    def note_freed(self, start: float = 0, end: float = LATEST) -> None:
        """Room may have come up between these times."""
        self._round += self._freed is None
        before = self._freed or (start, end)
        self._freed = min(before[0], start), max(before[1], end)
        self.queue.enqueue(ALL)

    def note_lost(self) -> None:
        """There is less room than there was."""
        self._stale = True
        self.queue.enqueue(ALL)

    async def reconcile(self, _: str) -> float:
        while True:
            await self._synced.wait()
            await self._queues.run_cycle()
            began = time.monotonic()
            if (rank := await self.step()) is None:
                return min(self._waiting_at, self._horizon_at)
            # Refreshing takes a third of the time at most.
            await asyncio.sleep(2 * (time.monotonic() - began) if rank[0] == REFRESH else 0)

    async def step(self) -> Rank | None:
        """Decide on the first in line. If a write fails, that one stays first, as the write may yet land."""
        cache, now = self._cache, self._clock()
        cache.calendar.now = now
        self._look_again(now)
        first = self._first()
        cache.calendar.answering = first is not None and first[0] == REQUEST
        if first is None:
            return None
        rank, uid = heapq.heappop(self._order)
        del self._due[uid]
        before = cache.calendar.refusals.get(uid)
        try:
            await self._execute(uid, calendar_plan.next_action(cache, uid, now))
        except ApiError as error:
            if not error.refused:
                self._push(uid, (CONFIRMED, 0))
                raise
            self._refuse(uid, Reason.SET_REFUSED, f"The API server refused its ReservationSet: {error}")
        except Exception as error:  # One bad object must not stall the rest.
            log.exception("The calendar cannot decide", extra={"uid": uid})
            self._refuse(uid, Reason.INVALID_SPEC, f"spec cannot be read: {error!r}")
        if cache.calendar.refusals.get(uid) != before:
            self._answered(uid)
        return rank

    def _first(self) -> Rank | None:
        while self._order and self._due.get(self._order[0][1]) != self._order[0][0]:
            heapq.heappop(self._order)
        return self._order[0][0] if self._order else None

    def _look_again(self, now: float) -> None:
        calendar, refusals = self._cache.calendar, self._cache.calendar.refusals
        # Requests that came before the room did go first, or a busy cluster would keep them waiting for ever.
        if (freed := self._freed) and ((first := self._first()) is None or first >= (REQUEST, self._round)):
            self._freed, self._stale = None, True
            self.enqueue([*calendar.lost, *(uid for uid in refusals if self._wants(uid, *freed))])
        if now >= self._waiting_at:
            self._waiting_at = now + WAITING_SECONDS
            self.enqueue([*calendar.lost, *(uid for uid, no in refusals.items() if no.reason not in FULL)])
            self.enqueue([uid for uid in refusals if self._wants(uid, 0, now)], REFRESH)
        if now >= self._horizon_at:
            self._horizon_at = now + HORIZON_SECONDS
            self.enqueue([uid for uid, entry in calendar.entries.items() if entry.times.recurs])
        if self._stale and not self._due:
            self._stale = False
            self.enqueue([uid for uid, no in refusals.items() if no.reason in FULL], REFRESH)

    def _wants(self, uid: str, start: float, end: float) -> bool:
        asker = self._cache.bookings.get(uid) or self._cache.sets.get(uid)
        return not (asker and asker.times) or asker.times.recurs or bool(asker.times.spans(start, end))

    def _refuse(self, uid: str, reason: Reason, message: str) -> None:
        if booking := self._cache.bookings.get(uid):
            self._cache.calendar.refusals[uid] = Refusal(booking.revision, reason, message)
        elif rsvset := self._cache.sets.get(uid):
            self._cache.calendar.refusals[uid] = Refusal(rsvset.calendar_digest, reason, message)

    async def _execute(self, uid: str, action: Confirm | Refuse | None) -> None:
        refusals = self._cache.calendar.refusals
        if isinstance(action, Refuse):
            if action.withdraw:
                await self._writer.annotate(action.withdraw, None)
            refusals[uid] = action.refusal
            return
        if action:
            await self._writer.confirm(action)
            self._stale = True
            self._came.pop(uid, None)
        refusals.pop(uid, None)
