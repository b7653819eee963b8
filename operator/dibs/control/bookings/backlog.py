"""The Bookings that a new leader looks at bit by bit, so that a full calendar holds up no answer.

The leader first rechecks those whose window is open, that are lost, whose nodes are gone, in trouble or due
for maintenance, and the recurring ones with an overdue decision. The statuses of Bookings that hold nothing
for the next 30 minutes follow in the background, soonest first.
"""

import asyncio
from collections.abc import Collection, Iterable, Iterator

from dibs.cluster.pacing import Pace, paced
from dibs.control.workqueue import WorkQueue
from dibs.model import Booking, Cache
from dibs.scheduling.conditions import CONFIRMED, Reason

# A Booking that holds room within this time is looked at right away, as only that sets its timers.
SOON_SECONDS = 1800
# The pause between two slices of work that can wait. An answer takes many rounds of the event loop.
PAUSE_SECONDS, ANSWERING_PAUSE_SECONDS = 0.002, 0.05


def giving_way(cache: Cache) -> Pace:
    return Pace(lambda: ANSWERING_PAUSE_SECONDS if cache.calendar.answering else PAUSE_SECONDS)


class Backlog:
    """A Booking that changes meanwhile is enqueued by that change, and so does not wait here."""

    def __init__(self, cache: Cache, now: float) -> None:
        self._cache = cache
        idle = ((_idle_until(cache, booking, now), uid) for uid, booking in cache.bookings.items())
        later = sorted(pair for pair in idle if pair[0] > now + SOON_SECONDS)
        self._sets = {uid: cache.sets.of_booking[uid].uid for _, uid in later}  # by Booking, soonest first
        self._uids = {*self._sets, *self._sets.values()}

    def urgent(self, uids: Iterable[str]) -> Iterator[str]:
        """Return those of these Bookings and sets that are not in the backlog."""
        return (uid for uid in uids if uid not in self._uids)

    async def feed(self, sets: WorkQueue, of_bookings: Collection[WorkQueue]) -> None:
        async for booking, rsvset in paced(self._sets.items(), giving_way(self._cache)):
            sets.enqueue(rsvset)
            for queue in of_bookings:
                queue.enqueue(booking)
            await asyncio.sleep(0)  # The workers' time counts for the slice.


def _idle_until(cache: Cache, booking: Booking, now: float) -> float:
    """When it next holds room, if it is confirmed as it stands and its status says so. Otherwise 0."""
    rsvset = cache.sets.of_booking.get(booking.uid)
    entry = cache.calendar.entries.get(rsvset.uid) if rsvset else None
    if not (rsvset and entry and booking.live) or entry.lost or entry.clashes:
        return 0
    is_told = booking.status.confirmed_generation == booking.generation and not booking.place.unchecked
    is_told = is_told and booking.condition(CONFIRMED).status in ("True", "Unknown")
    is_idle = (
        rsvset.reason == booking.reason == Reason.SCHEDULED and not cache.reservations.members[rsvset.uid]
    )
    window = entry.times.window(now) if is_told and is_idle else None
    return (
        min(window.start - entry.times.schedule.lead, entry.times.deadline or window.start) if window else 0
    )
