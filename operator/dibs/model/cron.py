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

    def starts_after(self, moment: float, zone: ZoneInfo) -> Iterator[float]:
        if moment < END_OF_TIME:
            for day in self.dates_from(datetime.fromtimestamp(moment, zone).date()):
                starts = _starts(self, day, zone)
                yield from starts[bisect_right(starts, moment) :]

    def after(self, moment: float, zone: ZoneInfo) -> float:
        """The next start, or 0 if there is none."""
        return next(self.starts_after(moment, zone), 0)


@lru_cache(maxsize=256)
def _starts(cron: Cron, day: date, zone: ZoneInfo) -> list[float]:
    """A start that the clocks skip comes at the change. Only an hourly one comes twice in a repeated hour."""
    midnight = datetime.combine(day, time(), zone)
    if midnight.utcoffset() == datetime.combine(day, time(23, 59, fold=1), zone).utcoffset():
        begins, minutes = midnight.timestamp(), sorted(cron.minutes)
        return [begins + 3600 * hour + 60 * minute for hour in sorted(cron.hours) for minute in minutes]
    passes = (0, 1) if len(cron.hours) == 24 else (0,)
    found = set()
    for hour in cron.hours:
        for minute in cron.minutes:
            start = datetime.combine(day, time(hour, minute), zone)
            while datetime.fromtimestamp(start.timestamp(), zone) != start:
                start += timedelta(minutes=1)
            found |= {start.replace(fold=fold).timestamp() for fold in passes}
    return sorted(found)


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
