"""Which days a report covers."""

import re
from datetime import UTC, date, datetime, timedelta

from dibs.api import durations
from dibs.cli import errors
from dibs.cli.errors import Failure
from dibs.model.accounting.records import KEPT_DAYS

WORDS = {"today": "0d", "yesterday": "1d"}
LONG = re.compile(r"(?:([0-9]+)w)?(?:([0-9]+)d)?(.*)")


def days(since: str, until: str, now: float) -> list[date]:
    present = datetime.fromtimestamp(now, UTC)
    first, last = _day("--since", since, present), _day("--until", until, present)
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


def _day(flag: str, text: str, now: datetime) -> date:
    try:
        if re.match(r"[0-9]{4}-", text):
            stated = datetime.fromisoformat(text)
            return (stated.astimezone(UTC) if stated.tzinfo else stated).date()
        if text and (parts := LONG.fullmatch(WORDS.get(text, text))):
            weeks, whole_days, rest = parts.groups()
            return (
                now - timedelta(7 * int(weeks or 0) + int(whole_days or 0), durations.parse(rest or 0))
            ).date()
    except (ValueError, OverflowError):
        pass
    raise Failure(
        f'{flag}: "{text}" is neither a time ago, such as 24h or 7d, nor a date, such as {now.date()}'
    )
