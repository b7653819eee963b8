"""When the calendar looks again at the pods in the way of each confirmed window.

The next 10 single windows on a node and the recurring ones follow its pods at once, and so do the next 50
that have pods in their way. All others follow within 5 minutes.
"""

import heapq
import math
from collections.abc import Iterable
from itertools import chain, islice

from dibs.model import Cache
from dibs.model.schedules import Window
from dibs.scheduling.bookings import blocked

# When a pod comes or goes, it looks at once at so many windows of that node.
SOONEST_ON_NODE = 10
# It then also looks for other nodes for so many windows that have pods in their way, at most this often.
SOONEST_CROWDED, CROWDED_SECONDS = 50, 1


class Lookout:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._nodes: set[str] = set()  # those whose pods have changed
        self._was_stirred = False  # whether anything has changed since the crowded windows' turn
        self._crowded_at = 0.0
        self._timers: list[tuple[float, str]] = []  # a heap, which may have outdated times
        self._times: dict[str, float] = {}

    def note(self, node: str = "") -> bool:
        """A pod of this node has changed, or else a budget or the free room. Return whether that matters."""
        calendar = self._cache.calendar
        if node in calendar.nodes:
            self._nodes.add(node)
        self._was_stirred |= bool(calendar.crowded)
        return bool(self._nodes) or self._was_stirred

    def looked_at(self, uid: str, now: float) -> None:
        entry, rsvset = self._cache.calendar.entries.get(uid), self._cache.sets.get(uid)
        if not (entry and entry.on_nodes and rsvset and rsvset.live and (window := entry.next_window(now))):
            self._times.pop(uid, None)
            return
        if (time := blocked.next_look(rsvset, window, now)) < self._times.get(uid, math.inf):
            self._times[uid] = time
            heapq.heappush(self._timers, (time, uid))

    @property
    def next_time(self) -> float:
        timer = self._timers[0][0] if self._timers else math.inf
        return min(timer, self._crowded_at) if self._was_stirred else timer

    def due(self, now: float) -> set[str]:
        """The sets to look at now."""
        calendar, due = self._cache.calendar, set[str]()
        for timeline in filter(None, map(calendar.nodes.get, self._nodes)):
            once = (use.key for use in timeline.once if use.end > now)
            due.update(chain(islice(once, SOONEST_ON_NODE), (key for key, _ in timeline.recurring)))
        self._nodes.clear()
        if self._was_stirred and now >= self._crowded_at:
            self._was_stirred, self._crowded_at = False, now + CROWDED_SECONDS
            due.update(self._soonest(calendar.crowded, now))
        while self._timers and self._timers[0][0] <= now:
            time, uid = heapq.heappop(self._timers)
            if self._times.get(uid) == time:
                del self._times[uid]
                due.add(uid)
        return due

    def soonest_tentative(self, now: float) -> list[tuple[str, Window]]:
        """The next few windows that wait for pods, each with the uid of its set."""
        calendar = self._cache.calendar
        soonest = self._soonest(calendar.crowded.keys() & calendar.tentative, now)
        return [(uid, window) for uid in soonest if (window := calendar.entries[uid].next_window(now))]

    def start_of(self, uid: str, now: float) -> float:
        entry = self._cache.calendar.entries.get(uid)
        window = entry and entry.next_window(now)
        return window.start if window else math.inf

    def _soonest(self, uids: Iterable[str], now: float) -> list[str]:
        return heapq.nsmallest(SOONEST_CROWDED, uids, lambda uid: self.start_of(uid, now))
