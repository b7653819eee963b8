"""The windows of a set."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dibs.api import Json, durations, limits, reservation_set
from dibs.model import cron, skips
from dibs.model.cron import Cron
from dibs.model.custom_resource import LATEST, seconds
from dibs.model.skips import Skip

DAY = 24 * 3600
# Whatever goes through a schedule window by window stops after so many.
MOST_WINDOWS = 3000
# Past so many spans, or so many days with windows, a recurring set counts as needing its room without a
# break. Both are more than a year of the densest schedule that a Booking may have.
MOST_SPANS, MOST_DAYS = 400 * limits.WINDOWS_A_DAY, 3000
# A schedule has no rhythm if its window or lead time reaches across more days than this.
LONGEST_REACH_DAYS = 10

Span = tuple[float, float]  # from the beginning of a lead time until just before the end of a window


class Window(NamedTuple):
    start: float
    end: float


@dataclass(frozen=True)
class Schedule:
    duration: float
    lead: float
    starts_at: float = 0  # with cron, no window starts earlier
    cron: Cron | None = None
    zone: ZoneInfo | None = None
    at_end: str = ""
    skips: tuple[Skip, ...] = ()

    @cached_property
    def gaps(self) -> list[Span]:
        """The times in which cron starts no window, in order: before the first day, and what is skipped."""
        before = [(0, math.ceil(self.starts_at))] if self.starts_at > 0 else []
        return joined(sorted([*before, *((skip.start, skip.end) for skip in self.skips)]))

    def _gap_at(self, start: float) -> Span | None:
        place = bisect_right(self.gaps, start, key=itemgetter(1))
        return self.gaps[place] if place < len(self.gaps) and self.gaps[place][0] <= start else None

    def is_skipped(self, start: float) -> bool:
        return any(skip.start <= start < skip.end for skip in self.skips)

    def starting_after(self, moment: float) -> Window | None:
        moment, start = max(moment, 0), self.starts_at
        if self.cron and self.zone:
            start = self.cron.after(moment, self.zone)
            while start and (gap := self._gap_at(start)):
                start = self.cron.after(gap[1] - 1, self.zone)
        return Window(start, min(start + self.duration, LATEST)) if start > moment else None

    def pending(self, now: float) -> Window | None:
        """The earliest window that has not ended."""
        return self.starting_after(now - self.duration)

    def current(self, now: float) -> Window | None:
        window = self.pending(now)
        return window if window and now >= window.start - self.lead else None

    def last_start(self, first: float, moment: float) -> float:
        """The last start up to `moment`, by bisection. `first` is one that is no later."""
        while (following := self.starting_after(first)) and following.start <= moment:
            middle = (following.start + moment) / 2
            probe = self.starting_after(middle)
            first, moment = (
                (probe.start, moment) if probe and probe.start <= moment else (following.start, middle)
            )
        return first

    def spans_by_day(self, moment: float) -> Iterator[list[Span]]:
        """For each day with windows that start after `moment`: the spans of those windows."""
        while self.cron and self.zone and (first := self.starting_after(moment)):
            place = bisect_right(self.gaps, first.start, key=itemgetter(1))
            moment = self.gaps[place][0] - 1 if place < len(self.gaps) else LATEST
            for midnight, offsets in self.cron.days_after(first.start - 1, self.zone):
                some = offsets[
                    bisect_left(offsets, first.start - midnight) : bisect_right(offsets, moment - midnight)
                ]
                if pattern := _pattern(some, self.lead, self.duration):
                    yield [(midnight + begins, midnight + ends) for begins, ends in pattern]
                if midnight + offsets[-1] > moment:
                    break

    @cached_property
    def rhythm(self) -> "Rhythm | None":
        reach = int(max(self.duration, self.lead) // DAY) + 2
        if not (self.cron and self.zone) or reach > LONGEST_REACH_DAYS:
            return None
        dates = self.cron._replace(minutes=frozenset(), hours=frozenset())
        thinned = (_days_touched(start - self.lead, end + self.duration) for start, end in self.gaps)
        empty = (_days_within(start + self.duration, end - self.lead) for start, end in self.gaps)
        return Rhythm(dates, self.zone, reach, tuple(thinned), tuple(filter(None, empty)))


@lru_cache(maxsize=1024)
def _pattern(offsets: tuple[float, ...], lead: float, duration: float) -> list[Span]:
    return joined((offset - lead, offset + duration) for offset in offsets)


def _days_touched(start: float, end: float) -> range:
    return range(math.floor(start / DAY), math.ceil(end / DAY))


def _days_within(start: float, end: float) -> range:
    return range(math.ceil(start / DAY), math.floor(end / DAY))


class Rhythm(NamedTuple):
    """All of a recurring schedule that can make one day differ from another."""

    dates: Cron
    zone: ZoneInfo
    reach: int  # from how many days away a start can matter
    thinned: tuple[range, ...] = ()  # the days since 1970 that may lack a window, because of a gap
    empty: tuple[range, ...] = ()  # those of them that have no window at all


@lru_cache(maxsize=256)
def kinds_of_days(rhythm: Rhythm, first: int, count: int) -> Sequence[Hashable]:
    """A value for each of these days since 1970. On days with equal values, a schedule has the same spans."""
    kinds = list(_kinds_without_gaps(rhythm.dates, rhythm.zone, rhythm.reach, first, count))

    def places(ranges: Iterable[range]) -> Iterator[int]:
        for days in ranges:
            yield from range(max(days.start - first, 0), min(days.stop - first, count))

    for place in places(rhythm.thinned):
        kinds[place] = count + place
    for place in places(rhythm.empty):
        kinds[place] = -1
    return kinds


@lru_cache(maxsize=256)
def _kinds_without_gaps(dates: Cron, zone: ZoneInfo, reach: int, first: int, count: int) -> Sequence[int]:
    if not reach < first < cron.END_OF_TIME // DAY - count - reach:
        return range(count)
    local = (
        datetime.fromtimestamp(day * DAY, zone) for day in range(first - reach, first + count + reach + 1)
    )
    marks = [
        (day.month in dates.months and dates.matches(day.day, day.isoweekday() % 7), day.utcoffset())
        for day in local
    ]
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(tuple(marks[day : day + 2 * reach + 2]), day) for day in range(count)]


@dataclass(frozen=True)
class Times:
    """When a set takes room: in the windows and lead times of its schedule, within these bounds."""

    schedule: Schedule
    deadline: float | None = None
    after: float = 0

    @property
    def recurs(self) -> bool:
        return self.schedule.cron is not None

    @property
    def only(self) -> Span | None:
        """The span of a schedule that does not recur."""
        schedule = self.schedule
        start = max(schedule.starts_at - schedule.lead, self.after)
        end = min(schedule.starts_at + schedule.duration, self.deadline or LATEST)
        return (start, end) if start < end else None

    def cut(self, end: float | None) -> "Times":
        """The same times, up to `end` at most."""
        return replace(self, deadline=min(end, self.deadline or LATEST)) if end else self

    def window(self, now: float) -> Window | None:
        """The earliest window that has not ended, as far as the set lives to see it."""
        found, last = self.schedule.pending(now), self.deadline or LATEST
        return Window(found.start, min(found.end, last)) if found and max(found.start, now) < last else None

    def windows(self, now: float) -> Iterator[Window]:
        """Each window that has not ended and is not given up, in order."""
        window = self.window(max(now, self.after))
        while window:
            yield window
            following, last = self.schedule.starting_after(window.start), self.deadline or LATEST
            lives = following and following.start < last
            window = Window(following.start, min(following.end, last)) if following and lives else None

    def is_within(self, other: "Times", now: float) -> bool:
        """Whether both recur, and each window that has not ended lies within the same window of `other`."""
        own, its, last = self.schedule, other.schedule, self.deadline or LATEST
        if not (self.recurs and (own.cron, own.zone) == (its.cron, its.zone)):
            return False
        if own.duration > its.duration or own.lead > its.lead or last > (other.deadline or LATEST):
            return False
        after_gaps = (
            (own.starting_after(max(start - 1, now - own.duration)), end) for start, end in its.gaps
        )
        return not any(window and window.start < min(end, last) for window, end in after_gaps)

    def skipped(self, start: float, end: float) -> Iterator[Window]:
        """The windows between these times that only a skip leaves out."""
        whole, last = replace(self.schedule, skips=()), min(end, self.deadline or LATEST)
        for first, until in joined((skip.start, skip.end) for skip in self.schedule.skips):
            moment = max(first - 1, start - whole.duration)
            while (window := whole.starting_after(moment)) and window.start < min(until, last):
                yield window
                moment = window.start

    @property
    def idle_skips(self) -> list[str]:
        """The entries of `skip` that name no window."""
        if not self.schedule.skips:
            return []
        whole, last = replace(self.schedule, skips=()), self.deadline or LATEST
        firsts = ((skip, whole.starting_after(skip.start - 1)) for skip in self.schedule.skips)
        return [skip.text for skip, window in firsts if not (window and window.start < min(skip.end, last))]

    def spans(self, start: float, end: float) -> list[Span]:
        """What lies between these times, in order. Spans that touch are one."""
        start, end = max(start, self.after), min(end, self.deadline or LATEST)
        if start >= end:
            return []
        if self.schedule.cron:
            days = _days_touched(start, end)
            most = (len(days) + 1) * self.schedule.cron.starts_a_day
            cached = next(cached for size, cached in _CACHES if most <= size)
            whole = cached(self.schedule, days.start * DAY, min(days.stop * DAY, LATEST))
        else:
            whole = [*filter(None, [self.only])]
        return clipped(whole, start, end)


def clipped(spans: Sequence[Span], start: float, end: float) -> list[Span]:
    """The parts of the spans, which are in order and apart, that lie between these times."""
    first, last = bisect_right(spans, start, key=itemgetter(1)), bisect_left(spans, end, key=itemgetter(0))
    if parts := list(spans[first:last]):
        parts[0] = max(parts[0][0], start), parts[0][1]
        parts[-1] = parts[-1][0], min(parts[-1][1], end)
    return parts


def joined(spans: Iterable[Span]) -> list[Span]:
    """The spans, which are in the order of their starts, with those that touch made one."""
    apart: list[Span] = []
    for start, end in spans:
        if apart and start <= apart[-1][1]:
            apart[-1] = apart[-1][0], max(apart[-1][1], end)
        else:
            apart.append((start, end))
    return apart


def _spans(schedule: Schedule, start: float, end: float) -> list[Span]:
    """The spans between these times, and perhaps a day's more."""
    spans: list[Span] = []
    for count, of_day in enumerate(schedule.spans_by_day(start - schedule.duration), 1):
        if of_day[0][0] >= end:
            break
        # All windows are equally long, so only a day's first span can touch an earlier one.
        spans[-1:] = joined([*spans[-1:], of_day[0]])
        spans += of_day[1:]
        if count >= MOST_DAYS or len(spans) >= MOST_SPANS:
            spans[-1] = spans[-1][0], LATEST
        if spans[-1][1] >= end:
            break
    return spans


# By the most spans that a result can have. The larger the results, the fewer are kept.
_CACHES = [
    (size, lru_cache(kept)(_spans)) for size, kept in ((100, 2048), (1000, 128), (10_000, 8), (math.inf, 2))
]


def parse(raw: Json) -> Schedule:
    if raw.get("startsAt") and (cause := limits.bad_time("spec.schedule.startsAt", raw["startsAt"])):
        raise ValueError(cause)
    spec = reservation_set.Schedule.model_validate(raw)
    times = durations.parse(spec.duration), durations.parse(spec.lead_time)
    once = Schedule(*times, starts_at=min(seconds(spec.starts_at), LATEST), at_end=spec.at_end or "")
    if spec.cron is None:
        return once
    try:
        starts, zone = cron.parse(spec.cron), ZoneInfo(raw["timeZone"])
    except ValueError as error:
        raise ValueError(f"spec.schedule.cron: {error}") from None
    except (ZoneInfoNotFoundError, OSError):
        raise ValueError(f"spec.schedule.timeZone: {spec.time_zone} is not known") from None
    return replace(once, cron=starts, zone=zone, skips=skips.parse(spec.skip or (), zone))
