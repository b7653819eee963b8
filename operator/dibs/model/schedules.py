"""The windows of a set."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dibs.api import Json, durations, limits, reservation_set
from dibs.model import cron
from dibs.model.cron import Cron
from dibs.model.custom_resource import LATEST, seconds

DAY = 24 * 3600
# Beyond so many windows, the calendar takes a recurring set to need its room without a break.
MOST_WINDOWS = 3000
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
    starts_at: float = 0
    cron: Cron | None = None
    zone: ZoneInfo | None = None
    at_end: str = ""

    def starting_after(self, moment: float) -> Window | None:
        start = self.cron.after(max(moment, 0), self.zone) if self.cron and self.zone else self.starts_at
        return Window(start, min(start + self.duration, LATEST)) if start > max(moment, 0) else None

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

    @cached_property
    def rhythm(self) -> "Rhythm | None":
        reach = int(max(self.duration, self.lead) // DAY) + 2
        if not (self.cron and self.zone) or reach > LONGEST_REACH_DAYS:
            return None
        dates = self.cron._replace(minutes=frozenset(), hours=frozenset())
        return Rhythm(dates, self.zone, reach)


class Rhythm(NamedTuple):
    """All of a recurring schedule that can make one day differ from another."""

    dates: Cron
    zone: ZoneInfo
    reach: int  # from how many days away a start can matter


@lru_cache(maxsize=256)
def kinds_of_days(rhythm: Rhythm, first: int, count: int) -> Sequence[Hashable]:
    """A value for each of these days since 1970. On days with equal values, a schedule has the same spans."""
    dates, zone, reach = rhythm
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

    def spans(self, start: float, end: float) -> list[Span]:
        """What lies between these times, in order. Spans that touch are one."""
        start, end = max(start, self.after), min(end, self.deadline or LATEST)
        if start >= end:
            return []
        if self.recurs:
            cached = _short_spans if end - start <= DAY else _long_spans
            whole = cached(self.schedule, start // DAY * DAY, min(math.ceil(end / DAY) * DAY, LATEST))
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


def _spans(schedule: Schedule, start: float, end: float) -> list[Span]:
    spans: list[Span] = []
    cron, zone, duration, lead = schedule.cron, schedule.zone, schedule.duration, schedule.lead
    for count, opens in enumerate(
        cron.starts_after(max(start - duration, 0), zone) if cron and zone else (), 1
    ):
        if (begins := opens - lead) >= end:
            break
        if spans and begins <= spans[-1][1]:
            begins = spans.pop()[0]
        spans.append((begins, ends := opens + duration if count < MOST_WINDOWS else LATEST))
        if ends >= end:
            break
    return spans


# The spans of many days take much more memory, so fewer are kept.
_short_spans, _long_spans = lru_cache(maxsize=2048)(_spans), lru_cache(maxsize=64)(_spans)


def parse(raw: Json) -> Schedule:
    if "cron" not in raw and (cause := limits.bad_time("spec.schedule.startsAt", raw["startsAt"])):
        raise ValueError(cause)
    spec = reservation_set.Schedule.model_validate(raw)
    times = durations.parse(spec.duration), durations.parse(spec.lead_time)
    if spec.cron is None:
        return Schedule(*times, starts_at=min(seconds(spec.starts_at), LATEST), at_end=spec.at_end or "")
    try:
        return Schedule(
            *times, cron=cron.parse(spec.cron), zone=ZoneInfo(raw["timeZone"]), at_end=spec.at_end or ""
        )
    except ValueError as error:
        raise ValueError(f"spec.schedule.cron: {error}") from None
    except (ZoneInfoNotFoundError, OSError):
        raise ValueError(f"spec.schedule.timeZone: {spec.time_zone} is not known") from None
