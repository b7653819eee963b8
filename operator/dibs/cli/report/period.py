"""Which days a report covers."""

from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, timedelta

from dibs.cli import errors, times
from dibs.cli.errors import Failure
from dibs.model.accounting.records import KEPT_DAYS


def days(since: str, until: str, now: float) -> list[date]:
    present = datetime.fromtimestamp(now, UTC)
    first, last = _day("--since", since, now), _day("--until", until, now)
    today, oldest = present.date(), present.date() - timedelta(KEPT_DAYS)
    if first > today:
        raise Failure(f"--since: {first} is in the future, as it is now {today} in UTC")
    if last < first:
        raise Failure(f"--until: {last} is before the first day, {first}: give an earlier --since")
    if last < oldest:
        raise Failure(f"--until: dibs keeps {KEPT_DAYS} days, so its records begin on {oldest}")
    if first < oldest:
        errors.warn(f"dibs keeps {KEPT_DAYS} days, so this begins on {oldest}")
    first, last = max(first, oldest), min(last, today)
    return [first + timedelta(number) for number in range((last - first).days + 1)]


def _day(flag: str, text: str, now: float) -> date:
    stated = times.parse(flag, text, now, zone=UTC, past=True)
    # At the very ends of the calendar, the day in UTC may not exist.
    return (stated.astimezone(UTC) if MINYEAR < stated.year < MAXYEAR else stated).date()
