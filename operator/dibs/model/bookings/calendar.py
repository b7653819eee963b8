"""The calendar: what is confirmed on each node and in each queue, and when. It follows the stored sets."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from dibs.api import names
from dibs.api.booking import Confirmation
from dibs.api.reservation import Phase
from dibs.model import amounts, bounds, pods, schedules
from dibs.model.amounts import Amounts
from dibs.model.custom_resource import seconds
from dibs.model.schedules import DAY, Span, Times, clipped
from dibs.model.sets import ReservationSet

ASSUMED = "assumed"
# For something that never ends, one year of a recurring schedule stands for all.
YEAR = 366 * DAY
# In a namespace's timeline, the size of the members' specs is an amount of this name.
MEMBER_BYTES = "member bytes"


class Use(NamedTuple):
    """An amount that is taken from `start` until just before `end`."""

    start: float
    end: float
    amount: Amounts
    key: str  # the uid of a set or of a reservation


class Entry(NamedTuple):
    """One confirmed set."""

    queue: str
    since: float
    times: Times
    total: Amounts
    on_nodes: Mapping[str, Amounts]
    lost: bool = False  # it no longer fits. Its room is kept from later requests, in case nodes come back
    namespace: str = ""  # of its Booking
    member_bytes: int = 0


class Refusal(NamedTuple):
    """Why the calendar has not confirmed a set, a booking or an edit."""

    asked: str  # the digest of the set, or the revision of the booking
    reason: str
    message: str
    first_free: float = 0
    retry_at: float = math.inf  # when time alone may change the answer
    contested: bool = False  # whether room that others give up may change the answer


class Timeline:
    """What is confirmed on one node, or in one queue."""

    __slots__ = ("_reach", "_starts", "once", "recurring")

    def __init__(self) -> None:
        self.once: list[Use] = []  # by start
        self.recurring: dict[str, tuple[Times, Amounts]] = {}
        # For each of `once`: its start, and the latest end so far. Arrays are much faster to search.
        self._starts, self._reach = array("d"), array("d")

    def __iter__(self) -> Iterator[str]:
        return iter([*(use.key for use in self.once), *self.recurring])

    def between(self, start: float, end: float) -> list[Use]:
        found = self.once[bisect_right(self._reach, start) : bisect_left(self._starts, end)]
        if len(found) > 1:
            found = [use for use in found if use.end > start]
        if self.recurring:
            for key, (times, amount) in self.recurring.items():
                found += [Use(*span, amount, key) for span in times.spans(start, min(end, start + YEAR))]
        return found

    def add(self, use: Use) -> None:
        self.once.insert(place := bisect_right(self._starts, use.start), use)
        self._starts.insert(place, use.start)
        self._reach.insert(place, 0)
        self._reach_from(place)

    def remove(self, key: str, times: Times) -> None:
        if times.recurs:
            del self.recurring[key]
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
                self.setdefault(place, Timeline()).recurring[key] = times, amount
            elif span:
                use = shared.setdefault(id(amount), Use(*span, amount, key))
                self.setdefault(place, Timeline()).add(use)

    def remove(self, place: str, key: str, times: Times) -> None:
        if timeline := self.get(place):
            timeline.remove(key, times)
            if not (timeline.once or timeline.recurring):
                del self[place]


class Calendar:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}  # by the uid of the set
        self.nodes = Timelines()
        self.queues = Timelines()  # without the descendants
        self.namespaces = Timelines()  # only Bookings
        self.lost: set[str] = set()
        # Called with the key, the old entry and the new one.
        self.listeners: list[Callable[[str, Entry | None, Entry | None], None]] = []
        # What the controller has found out. A restart loses it, and works it out again.
        self.refusals: dict[str, Refusal] = {}  # by the uid of a set or a booking
        self.leading_since = 0.0
        self.answering = False  # whether requests wait for their answer. Less urgent writes wait for those

    def put(self, key: str, entry: Entry | None) -> None:
        if (old := self.entries.get(key)) != entry:
            self._replace(key, old, entry)
            for listener in self.listeners:
                listener(key, old, entry)

    @contextmanager
    def assuming(self, entry: Entry | None) -> Iterator[None]:
        """Keep reservations out of this room while its confirmation is being written."""
        self._replace(ASSUMED, None, entry)
        try:
            yield
        finally:
            self._replace(ASSUMED, entry, None)

    def _replace(self, key: str, old: Entry | None, entry: Entry | None) -> None:
        (self.lost.add if entry and entry.lost else self.lost.discard)(key)
        if old:
            del self.entries[key]
            self.queues.remove(old.queue, key, old.times)
            self.namespaces.remove(old.namespace, key, old.times)
            for node in old.on_nodes:
                self.nodes.remove(node, key, old.times)
        if entry:
            self.entries[key] = entry
            self.queues.add({entry.queue: entry.total}, key, entry.times)
            self.nodes.add(entry.on_nodes, key, entry.times)
            if entry.namespace:
                amount = {**entry.total, MEMBER_BYTES: entry.member_bytes}
                self.namespaces.add({entry.namespace: amount}, key, entry.times)

    def stands(self, key: str) -> bool:
        return key in self.entries and not self.entries[key].lost


def entry_of(rsvset: ReservationSet, in_use: bool) -> Entry | None:
    """A set whose members were all used keeps its room for as long as it is `in_use` by their owners."""
    stored, times = rsvset.confirmation, rsvset.times
    occupies = rsvset.live or (in_use and rsvset.phase == Phase.SUCCEEDED and not rsvset.deleting)
    if not (stored and times and occupies and stored.digest == rsvset.calendar_digest) or stored.lapsed:
        return None
    if rsvset.reason == "Idle":  # It has given up one of its windows.
        times = replace(times, after=seconds(rsvset.status.retry_at))
    return entry(rsvset, stored, times)


def entry(rsvset: ReservationSet, stored: Confirmation, times: Times) -> Entry:
    on_nodes: dict[str, Amounts] = {}
    for task, counts in (stored.nodes or {}).items():
        for node, count in counts.items():
            here = amounts.times(stored.shapes.get(task, {}), count)
            on_nodes[node] = pods.shared(amounts.total([on_nodes.get(node, {}), here]))
    return Entry(
        queue=rsvset.queue,
        since=stored.since,
        times=times.cut(stored.until),
        total=total(rsvset, stored),
        on_nodes=on_nodes,
        lost=bool(stored.lost),
        namespace=namespace_of(rsvset),
        member_bytes=member_bytes(rsvset),
    )


def namespace_of(rsvset: ReservationSet) -> str:
    """The namespace of the set's Booking, if it has one."""
    return rsvset.labels.get(names.BOOKING_NAMESPACE, "") if rsvset.booking else ""


def member_bytes(rsvset: ReservationSet) -> int:
    return sum(task.replicas * bounds.weight(task.manifest) for task in rsvset.tasks)


def total(rsvset: ReservationSet, stored: Confirmation) -> Amounts:
    parts = (amounts.times(stored.shapes.get(task.name, {}), task.replicas) for task in rsvset.tasks)
    return amounts.resources(amounts.total(parts))


def during(uses: Collection[Use], spans: Sequence[Span]) -> list[Use]:
    """The parts of these uses that lie within the spans, which are in order and apart."""
    parts, ends = [], [span[1] for span in spans]
    for use in uses:
        for place in range(bisect_right(ends, use.start), len(spans)):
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
    beginnings = [times.after for times in recurring]
    beginnings += (use.start for timeline in timelines for use in timeline.once if start < use.start < end)
    beginnings += (s[0] for times in recurring if not times.schedule.rhythm for s in times.spans(start, end))
    new_days, by_day = {int(time // DAY) for time in beginnings}, _by_day(tuple(spans))
    rhythms = filter(None, {times.schedule.rhythm for times in recurring})
    first = int(start // DAY)
    kinds = [schedules.kinds_of_days(rhythm, first, len(by_day)) for rhythm in rhythms]
    seen: set[Hashable] = set()
    for day, (pattern, within) in enumerate(by_day, first):
        if day in new_days:
            seen.clear()
        elif (kind := (pattern, *(of_rhythm[day - first] for of_rhythm in kinds))) in seen:
            continue
        else:
            seen.add(kind)
        if within:
            yield within
    late = {day + more for day in new_days for more in (0, 1) if day + more >= first + len(by_day)}
    for day in sorted(late):
        if within := clipped(spans, day * DAY, (day + 1) * DAY):
            yield within


@lru_cache(maxsize=4)
def _by_day(spans: tuple[Span, ...]) -> list[tuple[int, list[Span]]]:
    """For each day of the first year: a number that is equal on days that look alike, and its spans."""
    start, patterns, days = spans[0][0], dict[Hashable, int](), []
    for midnight in range(int(start // DAY * DAY), math.ceil(min(spans[-1][1], start + YEAR)), DAY):
        within = clipped(spans, midnight, midnight + DAY)
        pattern = tuple((begins - midnight, ends - midnight) for begins, ends in within)
        days.append((patterns.setdefault(pattern, len(patterns)), within))
    return days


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
    uses |= {key: amount for line in timelines for key, (_, amount) in line.recurring.items()}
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
