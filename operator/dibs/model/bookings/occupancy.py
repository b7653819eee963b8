"""What is taken of a node or a limit over time, and the most that is taken at once."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count
from operator import itemgetter
from typing import NamedTuple

from dibs.model import amounts, schedules
from dibs.model.amounts import Amounts
from dibs.model.schedules import DAY, Span, Times, clipped

# For something that never ends, a good year of a recurring schedule stands for all.
YEAR = 368 * DAY


class Use(NamedTuple):
    """An amount that is taken from `start` until just before `end`."""

    start: float
    end: float
    amount: Amounts
    key: str  # the uid of a set or of a reservation


class Spans(tuple[Span, ...]):
    """Spans in order and apart, which remember how they fall on the days."""

    @classmethod
    def of(cls, spans: Sequence[Span]) -> "Spans":
        return spans if isinstance(spans, Spans) else cls(spans)

    @cached_property
    def by_day(self) -> list[tuple[int, list[Span]]]:
        """For each day of the first year: a number that is equal on days that look alike, and its spans."""
        first, last = int(self[0][0] // DAY), math.ceil(min(self[-1][1], self[0][0] + YEAR) / DAY)
        days: list[list[Span]] = [[] for _ in range(first, last)]
        for start, end in self:
            day = int(start // DAY)
            while end > (midnight := (day + 1) * DAY) and day < last:
                days[day - first].append((start, midnight))
                start, day = midnight, day + 1
            if day >= last:
                break
            days[day - first].append((start, end))
        numbers: dict[Hashable, int] = {}
        patterns = (tuple([(start % DAY, end - start) for start, end in within]) for within in days)
        return [
            (numbers.setdefault(p, len(numbers)), within) for p, within in zip(patterns, days, strict=True)
        ]


class Timeline:
    """What is confirmed on one node, or in one queue."""

    __slots__ = ("_reach", "_starts", "once", "recurring")

    def __init__(self) -> None:
        self.once: list[Use] = []  # by start
        self.recurring: dict[tuple[str, float], tuple[Times, Amounts]] = {}  # by key and beginning
        # For each of `once`: its start, and the latest end so far. Arrays are much faster to search.
        self._starts, self._reach = array("d"), array("d")

    def __iter__(self) -> Iterator[str]:
        return iter([*(use.key for use in self.once), *(key for key, _ in self.recurring)])

    def between(self, start: float, end: float, recurring: bool = True) -> list[Use]:
        found = self.once[bisect_right(self._reach, start) : bisect_left(self._starts, end)]
        if len(found) > 1:
            found = [use for use in found if use.end > start]
        if self.recurring and recurring:
            for (key, _), (times, amount) in self.recurring.items():
                last = min(end, max(start, times.after) + YEAR)
                found += [Use(*span, amount, key) for span in times.spans(start, last)]
        return found

    def add(self, use: Use) -> None:
        self.once.insert(place := bisect_right(self._starts, use.start), use)
        self._starts.insert(place, use.start)
        self._reach.insert(place, 0)
        self._reach_from(place)

    def remove(self, key: str, times: Times) -> None:
        if times.recurs:
            del self.recurring[key, times.after]
        elif span := times.only:
            place = bisect_left(self._starts, span[0])
            while self.once[place].key != key:
                place += 1
            del self.once[place], self._starts[place], self._reach[place]
            self._reach_from(place)

    def _reach_from(self, first: int) -> None:
        for place in range(first, len(self.once)):
            reach = max(self.once[place].end, self._reach[place - 1] if place else 0)
            if reach == self._reach[place] and place > first:
                return
            self._reach[place] = reach


class Timelines(dict[str, Timeline]):
    def add(self, places: Mapping[str, Amounts], key: str, times: Times) -> None:
        # Places with the same amount share one record, which makes a pass over all nodes much faster.
        shared: dict[int, Use] = {}
        span = times.only
        for place, amount in places.items():
            if times.recurs:
                self.setdefault(place, Timeline()).recurring[key, times.after] = times, amount
            elif span:
                use = shared.setdefault(id(amount), Use(*span, amount, key))
                self.setdefault(place, Timeline()).add(use)

    def remove(self, place: str, key: str, times: Times) -> None:
        if timeline := self.get(place):
            timeline.remove(key, times)
            if not (timeline.once or timeline.recurring):
                del self[place]


def during(uses: Collection[Use], spans: Sequence[Span]) -> list[Use]:
    """The parts of these uses that lie within the spans, which are in order and apart."""
    parts = []
    for use in uses:
        for place in range(bisect_right(spans, use.start, key=itemgetter(1)), len(spans)):
            start, end = spans[place]
            if start >= use.end:
                break
            inside = start <= use.start and use.end <= end
            parts.append(
                use if inside else Use(max(use.start, start), min(use.end, end), use.amount, use.key)
            )
    return parts


def telling_days(timelines: Collection[Timeline], spans: Sequence[Span]) -> Iterator[Sequence[Span]]:
    """The spans in groups, without the days on which these timelines can be no fuller than on an earlier one.

    Recurring windows repeat from day to day, and all else only ends, until something new begins.
    """
    start, end = spans[0][0], spans[-1][1]
    recurring = [times for timeline in timelines for times, _ in timeline.recurring.values()]
    if not recurring or end - start <= DAY:
        yield spans
        return
    beginnings = [
        time for times in recurring for time in (times.after, times.schedule.starts_at) if time < end
    ]
    beginnings += (use.start for timeline in timelines for use in timeline.once if start < use.start < end)
    beginnings += (s[0] for times in recurring if not times.schedule.rhythm for s in times.spans(start, end))
    new_days, by_day = {int(time // DAY) for time in beginnings}, Spans.of(spans).by_day
    rhythms = filter(None, {times.schedule.rhythm for times in recurring})
    first = int(start // DAY)
    kinds = [schedules.kinds_of_days(rhythm, first, len(by_day)) for rhythm in rhythms]
    seen: set[Hashable] = set()
    for day, kind, (_, within) in zip(count(first), zip((n for n, _ in by_day), *kinds, strict=True), by_day):
        if day in new_days:
            seen.clear()
        elif kind in seen:
            continue
        else:
            seen.add(kind)
        if within:
            yield within
    late = {day + more for day in new_days for more in (0, 1) if day + more >= first + len(by_day)}
    for day in sorted(late):
        if within := clipped(spans, day * DAY, (day + 1) * DAY):
            yield within


def peak(uses: Sequence[Use]) -> Amounts:
    """The most of each resource that is taken at any one time."""
    if len(uses) < 2:
        return uses[0].amount if uses else {}
    most: dict[str, int] = {}
    taken: dict[str, int] = {}
    for _, sign, amount in edges(uses):
        for name, value in amount.items():
            taken[name] = now = taken.get(name, 0) + sign * value
            if now > most.get(name, 0):
                most[name] = now
    return most


def all_at_once(
    timelines: Collection[Timeline], between: Callable[[float, float], list[Use]], spans: Sequence[Span]
) -> Amounts:
    """A cheap upper bound on `peak_during`: the sum of all that may be there, whatever its times."""
    start, end = spans[0][0], spans[-1][1]
    uses = {
        use.key: use.amount for line in timelines for use in line.once if use.start < end and start < use.end
    }
    for line in timelines:
        for (key, _), (_, amount) in line.recurring.items():  # A set's stretches follow each other.
            uses[key] = amounts.max_each(uses[key], amount) if key in uses else amount
    held = (use.amount for use in between(start, start + 1) if not use.start)
    return amounts.total([*uses.values(), *held])


def peak_during(
    timelines: Collection[Timeline], between: Callable[[float, float], list[Use]], spans: Sequence[Span]
) -> Amounts:
    """The most that is taken in the spans. `between` gives uses of these timelines, and what is held now."""
    days = telling_days(timelines, spans)
    return peak([use for within in days for use in during(between(within[0][0], within[-1][1]), within)])


def steps(uses: Sequence[Use]) -> Iterator[tuple[float, Amounts]]:
    """Each time at which the sum changes, and the sum from then on."""
    taken, changes = Counter[str](), edges(uses)
    for place, (time, sign, amount) in enumerate(changes, 1):
        for name, value in amount.items():
            taken[name] += sign * value
        if place == len(changes) or changes[place][0] != time:
            yield time, {name: value for name, value in taken.items() if value}


def edges(uses: Sequence[Use]) -> list[tuple[float, int, Amounts]]:
    """The ends (-1) and the starts (1) in order. At one instant, ends come first."""
    found = [(use[1], -1, use[2]) for use in uses] + [(use[0], 1, use[2]) for use in uses]
    found.sort(key=itemgetter(0))
    return found
