"""Times and lengths of time as people type and read them. Without a zone, a time is local."""

import re
import time as clock
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dibs.cli import options
from dibs.cli.errors import Failure, warn

EXAMPLES = '"tomorrow 09:00", "2027-03-02 09:00", "2027-03-02 09:00 Europe/Berlin" or 2027-03-02T09:00+01:00'
DAYS = ("today", "tomorrow")
YEARS = range(1971, 9000)


def parse(flag: str, text: str) -> datetime:
    """Its tzinfo is None if it is local."""
    stated, name = text.strip(), ""
    if named := re.fullmatch(r"(.*\d)\s+([A-Za-z][-+/\w]+)", stated):
        stated, name = named.groups()
    zone, (day, _, rest) = _zone(flag, name) if name else None, stated.partition(" ")
    if day.lower() in DAYS:
        stated = f"{datetime.now(zone).date() + timedelta(DAYS.index(day.lower()))} {rest}".rstrip()
    try:
        time = datetime.fromisoformat(re.sub(r"(?<=[ T])(?=\d:)", "0", stated, count=1))
    except ValueError:
        raise Failure(f'{flag}: "{text}" is not a time: write one such as {EXAMPLES}') from None
    if time.year not in YEARS:
        raise Failure(f"{flag}: the year {time.year} is out of range")
    if name and time.tzinfo:
        raise Failure(f'{flag}: "{text}" has both an offset and a zone: give one of them')
    time = time.replace(microsecond=0, tzinfo=zone or time.tzinfo)
    first, second = (time.replace(fold=fold).timestamp() for fold in (0, 1))
    if first > second:
        raise Failure(f'{flag}: there is no "{text}", as the clocks skip it: choose another time')
    if first < second:
        either = " or ".join(typed(each, time.tzinfo) for each in (first, second))
        raise Failure(f'{flag}: "{text}" comes twice, as the clocks go back: write {either}')
    return time


def _zone(flag: str, name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError, ValueError):
        raise Failure(f'{flag}: "{name}" is not a time zone, such as Europe/Berlin or UTC') from None


def length(flag: str, text: str) -> int:
    """Seconds. Unlike in a manifest, it may have days, of 24 hours each."""
    parts = re.fullmatch(r"(?:(\d{1,5})d)?((?:\d{1,9}(?:\.\d+)?[hms])*)", text, re.ASCII)
    if text != "0" and not (text and parts):
        raise Failure(f'{flag}: "{text}" is not a length of time: write one such as 90m, 8h or 2d12h')
    return int(parts[1] or 0) * 86400 + round(options.seconds(flag, parts[2] or "0")) if parts else 0


def start_of_window(at: str | None, seconds: int) -> tuple[float, tzinfo | None]:
    """The start and the zone that --at states, for a window whose length --for states."""
    stated, now = None if at is None else parse("--at", at), clock.time()
    start, zone = (stated.timestamp(), stated.tzinfo) if stated else (now, None)
    if not seconds:
        raise Failure("--for: it must be 1s or more")
    if start + seconds <= now:
        raise Failure(f"--at: a window from {shown(start, zone)} for {duration(seconds)} is over already")
    if start + 60 < now:
        warn(f"{shown(start, zone)} has passed, so only the rest of the window is asked for")
    return start, zone


def duration(seconds: int) -> str:
    """As a manifest has it."""
    parts = zip((seconds // 3600, seconds // 60 % 60, seconds % 60), "hms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"


def _in_zone(seconds: float, zone: tzinfo | None) -> datetime:
    # A day short of the last year's end, which a zone to the east would take beyond it.
    return datetime.fromtimestamp(min(seconds, 253402214399), UTC).astimezone(zone)


def shown(seconds: float, zone: tzinfo | None = None) -> str:
    time = _in_zone(seconds, zone)
    return f"{time:%a %Y-%m-%d %H:%M}{f':{time:%S}' if time.second else ''} {time:%Z}"


def typed(seconds: float, zone: tzinfo | None = None) -> str:
    """In a form that `parse` takes, and that needs no quotes."""
    time = _in_zone(seconds, zone)
    return time.isoformat(timespec="seconds" if time.second else "minutes")
