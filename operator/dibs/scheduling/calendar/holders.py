"""Lists the slots of the queues that show their holders, and decides whether a published list still holds."""

import heapq
import math
from collections.abc import Iterator

from dibs.api import names
from dibs.model import Cache, queues
from dibs.model.bookings.holders import Holder, Holders
from dibs.model.schedules import Window

MOST_BYTES = 256 * 2**10
WINDOW_BYTES = len("[10000000000,10000000000],")


class Listing:
    """Takes one booking and then one window at a time, so that its caller can let other work run."""

    def __init__(self, cache: Cache, start: int, end: int) -> None:
        self._cache, self._start, self._end = cache, start, end
        self._shown = {
            (queue.name, namespace)
            for queue in cache.queues.values()
            if queues.ancestors(cache.queues, queue.name).shows_holders
            for namespace in queue.namespaces
        }
        self._next: list[tuple[Window, str, Holder, Iterator[Window]]] = []  # a heap, with one for each set
        self._listed: dict[str, Holder] = {}
        self._bytes = 0
        self._until: int | None = None

    @property
    def candidates(self) -> list[str]:
        """The keys of the calendar's entries to `add`."""
        return list(self._cache.calendar.entries) if self._shown else []

    def add(self, key: str) -> None:
        entry, rsvset = self._cache.calendar.entries.get(key), self._cache.sets.get(key)
        if not (entry and rsvset and (entry.queue, entry.namespace) in self._shown) or entry.lost:
            return
        holder = Holder.model_construct(
            namespace=entry.namespace,
            name=rsvset.labels.get(names.BOOKING, ""),
            uid=rsvset.booking,
            model=rsvset.gpu_model(self._cache.config.gpu_model_label),
            amount={name: value for name, value in entry.total.items() if name != "pods"},
            tentative=entry.tentative,
            recurs=entry.times.recurs,
            windows=[],
        )
        self._push(key, holder, entry.times.cut(rsvset.confirmed_until).windows(self._start))

    def _push(self, key: str, holder: Holder, windows: Iterator[Window]) -> None:
        if window := next(windows, None):
            heapq.heappush(self._next, (window, key, holder, windows))

    def take_next(self) -> bool:
        """List the earliest window that is left. False if there is none, or it is beyond a bound."""
        if not self._next:
            return False
        window, key, holder, later = heapq.heappop(self._next)
        self._bytes += WINDOW_BYTES + (0 if key in self._listed else len(holder.model_dump_json()) + 1)
        if window.start >= self._end or self._bytes > MOST_BYTES:
            self._until = min(int(window.start), self._end)
            return False
        self._listed.setdefault(key, holder).windows.append((int(window.start), math.ceil(window.end)))
        self._push(key, holder, later)
        return True

    def holders(self) -> Holders | None:
        if not (self._listed or self._until):
            return None
        return Holders(bookings=sorted(self._listed.values(), key=lambda each: each.uid), until=self._until)


def holds(stored: Holders | None, exact: Holders | None, now: int) -> bool:
    """Whether it names nobody else, has the same windows, and reaches nearly as far."""
    if not (stored and exact):
        return stored == exact
    if bool(stored.until) != bool(exact.until):
        return False
    if stored.until and exact.until and exact.until - stored.until > max(exact.until - now, 0) / 9:
        return False
    named = {holder.uid for holder in exact.bookings}
    end = stored.until or math.inf
    same_windows = _within(stored, now, end) == _within(exact, now, end)
    return same_windows and all(holder.uid in named for holder in stored.bookings)


def _within(holders: Holders, now: int, end: float) -> list[Holder]:
    return [
        holder.model_copy(update={"windows": windows})
        for holder in holders.bookings
        if (windows := [window for window in holder.windows if window[1] > now and window[0] < end])
    ]
