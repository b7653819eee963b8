"""Cron expressions, read as a CronJob reads them. The API server has checked their syntax."""

import re
from bisect import bisect_right
from calendar import monthrange
from collections.abc import Iterator
from datetime import MAXYEAR, date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from dibs.api.reservation_set import CRON_MACROS, MONTHS, WEEKDAYS

NAMED = {
    name: number for names, first in ((MONTHS, 1), (WEEKDAYS, 0)) for number, name in enumerate(names, first)
}
RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
EVERY = re.compile(r"[*?](/0*1)?")
# From one 29 February to the next can take eight years.
LONGEST_GAP_YEARS = 8
# Nothing starts from this time on, as `datetime` soon ends.
END_OF_TIME = datetime(MAXYEAR, 1, 1, tzinfo=ZoneInfo("UTC")).timestamp()


class Cron(NamedTuple):
    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    months: frozenset[int]
    weekdays: frozenset[int]
    either: bool  # day of month and day of week are both restricted, so one of them is enough

    @property
    def starts_a_day(self) -> int:
        return len(self.minutes) * len(self.hours)

    def matches(self, day: int, weekday: int) -> bool:
        """Whether this day of one of the cron's months has starts. Sunday is 0."""
        if self.either:
            return day in self.days or weekday in self.weekdays
        return day in self.days and weekday in self.weekdays

    def dates_from(self, first: date, last_year: int = MAXYEAR - 1) -> Iterator[date]:
        for year in range(first.year, last_year + 1):
            for month in sorted(self.months):
                if (year, month) >= (first.year, first.month):
                    weekday, length = monthrange(year, month)
                    for day in range(
                        first.day if (year, month) == (first.year, first.month) else 1, length + 1
                    ):
                        if self.matches(day, (weekday + day) % 7):
                            yield date(year, month, day)

    def days_after(self, moment: float, zone: ZoneInfo) -> Iterator["Day"]:
        """The days that have starts, from the one on which `moment` lies."""
        if moment < END_OF_TIME:
            for day in self.dates_from(datetime.fromtimestamp(moment, zone).date()):
                midnight, clocks_change = _midnight(day, zone)
                yield Day(midnight, _changed_offsets(self, day, zone) if clocks_change else _offsets(self))

    def after(self, moment: float, zone: ZoneInfo) -> float:
        """The next start, or 0 if there is none."""
        for midnight, offsets in self.days_after(moment, zone):
            if (place := bisect_right(offsets, moment - midnight)) < len(offsets):
                return midnight + offsets[place]
        return 0


class Day(NamedTuple):
    midnight: float
    offsets: tuple[float, ...]  # of the starts, in seconds after midnight and in order


@lru_cache(maxsize=4096)
def _midnight(day: date, zone: ZoneInfo) -> tuple[float, bool]:
    """When the day begins, and whether the clocks change on it."""
    first, last = datetime.combine(day, time(), zone), datetime.combine(day, time(23, 59, fold=1), zone)
    return first.timestamp(), first.utcoffset() != last.utcoffset()


@lru_cache(maxsize=1024)
def _offsets(cron: Cron) -> tuple[float, ...]:
    return tuple(sorted(3600.0 * hour + 60 * minute for hour in cron.hours for minute in cron.minutes))


@lru_cache(maxsize=256)
def _changed_offsets(cron: Cron, day: date, zone: ZoneInfo) -> tuple[float, ...]:
    """The offsets on a day when the clocks change. Only an hourly cron starts twice in a repeated hour."""
    passes = (0, 1) if len(cron.hours) == 24 else (0,)
    times = (time(hour, minute) for hour in cron.hours for minute in cron.minutes)
    starts = [on_the_clock(datetime.combine(day, clock, zone)) for clock in times]
    midnight, _ = _midnight(day, zone)
    return tuple(
        sorted({start.replace(fold=fold).timestamp() - midnight for start in starts for fold in passes})
    )


def on_the_clock(local: datetime) -> datetime:
    """The same time, or the moment of the change if the clocks skip it."""
    while datetime.fromtimestamp(local.timestamp(), local.tzinfo) != local:
        local += timedelta(minutes=1)
    return local


def _values(field: str, lowest: int, highest: int) -> frozenset[int]:
    found: set[int] = set()
    for item in field.split(","):
        span, _, step = item.partition("/")
        if EVERY.fullmatch(span):
            ends = [lowest, highest]
        else:
            ends = [NAMED[end] if end in NAMED else int(end) for end in span.split("-")]
        if step and len(ends) == 1:
            ends.append(max(highest, ends[0]))
        if ends[0] > ends[-1]:
            raise ValueError(f"the range {span} runs backwards: split it in two, as in fri-sat,sun")
        found.update(range(ends[0], ends[-1] + 1, int(step or 1)))
    return frozenset(found)


@lru_cache(maxsize=1024)
def parse(text: str) -> Cron:
    text = text.strip().casefold()
    fields = CRON_MACROS.get(text, text).split()
    minutes, hours, days, months, weekdays = (
        _values(field, *ends) for field, ends in zip(fields, RANGES, strict=True)
    )
    either = not any(EVERY.fullmatch(item) for field in (fields[2], fields[4]) for item in field.split(","))
    cron = Cron(minutes, hours, days, months, frozenset(day % 7 for day in weekdays), either)
    if not any(cron.dates_from(date(2000, 1, 1), 2000 + LONGEST_GAP_YEARS)):
        raise ValueError(f"the month {fields[3]} has no day {fields[2]}")
    return cron
