"""Adds up what is free to book, node by node, and decides whether what is published still holds."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import add

from dibs.model import Amounts, Cache, Node
from dibs.model.bookings import occupancy
from dibs.model.bookings.occupancy import Timeline, Use
from dibs.model.bookings.outlook import HOUR, Outlook, Step
from dibs.model.custom_resource import LATEST
from dibs.model.devices import stock
from dibs.model.schedules import DAY, Times

# It reaches so far ahead, and is written anew once it reaches less far than the second figure.
AHEAD, LEAST_AHEAD = 63 * DAY, 56 * DAY
# What ends later than this is taken to have no end.
ENDLESS = 3650 * DAY
# These bound its size. After so many steps there is one an hour at most.
EXACT_STEPS = 500
MOST_RESOURCES = 12
WINDOWS_AT_ONCE = 200


def resources(cache: Cache) -> list[str]:
    """CPU, memory, and the devices that most nodes have. What nodes lend cannot be booked."""
    counts = Counter(name for node in cache.nodes.values() for name in _devices(node.recovered))
    return [
        "cpu",
        "memory",
        *sorted(sorted(counts, key=lambda name: (-counts[name], name))[: MOST_RESOURCES - 2]),
    ]


def _devices(node: Node) -> Iterator[str]:
    lent = node.offer.names.values() if node.offer else ()
    return (name for name, whole in node.capacity.items() if whole and "/" in name and name not in lent)


class Tally:
    """Takes one node at a time, so that its caller can let other work run in between."""

    def __init__(self, names: Sequence[str], now: float) -> None:
        self.start = int(now)
        self.end = self.start + AHEAD
        self._names = names
        self._capacity = dict.fromkeys(names, 0)
        self._changes: dict[int, list[int]] = defaultdict(lambda: [0] * len(names))
        self._goes_on = False  # whether anything changes after the end

    def add_node(self, room: Amounts) -> None:
        for name in self._names:
            self._capacity[name] += room.get(name, 0)

    def parts(self, *timelines: Timeline | None) -> Iterator[tuple[int, int]]:
        """The times in which to add a node up, each with so few recurring windows that it takes no time."""
        crons = (times.schedule.cron for line in timelines if line for times, _ in line.recurring.values())
        windows_a_day = sum(cron.starts_a_day for cron in crons if cron)
        step = max(WINDOWS_AT_ONCE * DAY // windows_a_day, HOUR) if windows_a_day else AHEAD
        return pairwise([*range(self.start, self.end, step), self.end])

    def add_free(self, room: Amounts, uses: Sequence[Use], start: int, end: int) -> None:
        """Add what these uses leave of a node in one of the `parts`."""
        before = [0] * len(self._names)
        for time, taken in [(0, {}), *occupancy.steps([self._in_seconds(use) for use in uses])]:
            if time >= end:
                self._goes_on |= end == self.end and time < self.start + ENDLESS
                break
            free = [stock.left(room, taken, name) for name in self._names]
            self._change(max(int(time), start), before, free)
            before = free
        if end < self.end:
            self._change(end, before, [0] * len(self._names))

    def _change(self, time: int, before: list[int], after: list[int]) -> None:
        change = self._changes[time]
        change[:] = (so_far + new - old for so_far, new, old in zip(change, after, before, strict=True))

    def add_times(self, times: Times) -> None:
        """Only to note what lies beyond the end."""
        span = times.only
        self._goes_on |= times.recurs or bool(span and span[0] >= self.end)

    def steps(self, other: "Tally") -> Iterator[Step]:
        """Of the nodes of both tallies together."""
        free = nothing = (0,) * len(self._names)
        self._goes_on |= other._goes_on
        for time in sorted({self.start, *self._changes, *other._changes}):
            change = list(map(add, self._changes.get(time, nothing), other._changes.get(time, nothing)))
            if any(change) or time == self.start:
                yield time, (free := tuple(map(add, free, change)))

    def outlook(self, steps: list[Step]) -> Outlook:
        until = self.end if self._goes_on else None
        return Outlook.model_construct(capacity=self._capacity, steps=steps, until=until)

    @staticmethod
    def _in_seconds(use: Use) -> Use:
        return Use(math.floor(use.start), math.ceil(min(use.end, LATEST)), use.amount, use.key)


def to_publish(stored: Outlook | None, exact: Outlook) -> Outlook | None:
    """Nothing while the stored one foretells all that has come since, so time alone costs no writes."""
    if stored and _holds(stored, exact) and _holds(_firm(stored), _firm(exact)):
        return None
    return _shortened(exact).model_copy(update={"firm": exact.firm and _shortened(exact.firm)})


def _shortened(exact: Outlook) -> Outlook:
    many = len(exact.steps) > EXACT_STEPS
    return exact.by_the_hour(exact.steps[EXACT_STEPS][0] // HOUR * HOUR if many else None)


def _firm(outlook: Outlook) -> Outlook:
    return (outlook.firm or outlook).model_copy(update={"down": None})


def _holds(stored: Outlook, exact: Outlook) -> bool:
    now = exact.steps[0][0]
    if (exact.until or stored.until) and (stored.until or 0) < now + LEAST_AHEAD:
        return False
    if stored.hourly_from and stored.hourly_from + HOUR <= now:
        return False
    # The last hour of the stored one has seen only a part of that hour.
    end = stored.until // HOUR * HOUR if stored.until else math.inf
    if _down(stored, now, end) != _down(exact, now, end):
        return False
    alike = exact.by_the_hour(stored.hourly_from)
    return stored.capacity == exact.capacity and stored.between(now, end) == alike.between(now, end)


def _down(outlook: Outlook, start: int, end: float) -> list[Step]:
    return outlook.down.between(start, end) if outlook.down else []
