"""The entries of `schedule.skip`. The API server has checked their syntax."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from dibs.api.reservation_set import SKIP_RANGE
from dibs.model import cron

DATE_LENGTH = len("2030-03-19")


class Skip(NamedTuple):
    """No window starts from `start` until just before `end`. Both are whole seconds."""

    start: float
    end: float
    text: str


def parse(entries: Iterable[str], zone: ZoneInfo) -> tuple[Skip, ...]:
    """The entries in the order of time. Raises ValueError for a date that does not exist."""
    return tuple(sorted({_entry(text, zone) for text in entries}))


def _entry(text: str, zone: ZoneInfo) -> Skip:
    try:
        ends = [_covered(part, zone) for part in re.split(SKIP_RANGE, text)]
    except (ValueError, OverflowError) as error:
        raise ValueError(f"spec.schedule.skip: {text} is not a date or a time ({error})") from None
    if (start := ends[0][0]) >= (end := ends[-1][1]):
        raise ValueError(f"spec.schedule.skip: the range {text} runs backwards")
    return Skip(start, end, text)


def _covered(text: str, zone: ZoneInfo) -> tuple[float, float]:
    """The day that a date names, or the second that a time does."""
    stated = datetime.fromisoformat(text.upper())
    local = stated if stated.tzinfo else stated.replace(tzinfo=zone)
    if len(text) == DATE_LENGTH:
        return local.timestamp(), (local + timedelta(days=1)).timestamp()
    start = cron.on_the_clock(local).timestamp()
    return start, start + 1
