"""The windows of a set."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dibs.api import Json, durations, limits, reservation_set
from dibs.model import cron
from dibs.model.cron import Cron
from dibs.model.custom_resource import LATEST, seconds

DAY = 24 * 3600
# Beyond so many windows, the calendar takes a recurring set to need its room without a break.
MOST_WINDOWS = 2000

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
            whole = _spans(self.schedule, start // DAY * DAY, min(math.ceil(end / DAY) * DAY, LATEST))
        else:
            whole = [*filter(None, [self.only])]
        first, last = (
            bisect_right(whole, start, key=itemgetter(1)),
            bisect_left(whole, end, key=itemgetter(0)),
        )
        return [(max(begins, start), min(ends, end)) for begins, ends in whole[first:last]]


@lru_cache(maxsize=4096)
def _spans(schedule: Schedule, start: float, end: float) -> list[Span]:
    found: list[Span] = []
    window, count = schedule.pending(start), 0
    while window and (begins := window.start - schedule.lead) < end:
        if found and begins <= found[-1][1]:
            begins = found.pop()[0]
        count += 1
        found.append((begins, window.end if count < MOST_WINDOWS else LATEST))
        window = schedule.starting_after(window.start) if count < MOST_WINDOWS else None
    return found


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
