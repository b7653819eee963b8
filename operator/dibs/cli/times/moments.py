"""Reads a point in time, and refuses one that is not certain."""

import re
import time as clock
from datetime import datetime, timedelta, timezone, tzinfo

from dibs.cli.errors import Failure, warn
from dibs.cli.times import lengths, zones
from dibs.cli.times.showing import duration, shown, typed

EXAMPLES = '"tomorrow 9am", "next Tuesday 9:00", "in 2h" or "2027-03-02 09:00 Europe/Berlin"'
PAST_EXAMPLES = '7d, yesterday, "last Monday" or 2027-03-02'
YEARS = range(1971, 9000)
RELATIVE = re.compile(r"(?:in |\+|now ?\+ ?)(.+)|(.+) from now|(.+) ago", re.IGNORECASE)
ABOUT_NOW_SECONDS = 300
NEEDS_NO_ECHO = re.compile(r"(\d{4}-\d\d-\d\d|today|tomorrow)([ T]\d\d:\d\d(?! ?[apAP]\.?[mM]\b)|$)")
# With a T, or with seconds, a program wrote it, and the end is an offset.
RANGE = re.compile(r".* (\d\d?(?::?\d\d)?)-\d\d?(?::?\d\d)?")
AS_SHOWN = re.compile(r"[A-Z][a-z]{2} \d{4}-")


def parse(
    flag: str, text: str, now: float | None = None, *, zone: tzinfo | None = None, past: bool = False
) -> datetime:
    """It has the zone that the text states, or else `zone`. None is the local one.

    With `past`, "Monday" is the one that has been, and a bare length is that long ago.
    """
    now, stated = clock.time() if now is None else now, " ".join(text.split())
    if (shift := _from_now(flag, stated, past)) is not None:
        time = datetime.fromtimestamp(now + shift, zone)
    else:
        time = _on_the_calendar(flag, stated, now, zone, past)
    if time.year not in YEARS and not past:
        raise Failure(f"{flag}: the year {time.year} is out of range")
    return time.replace(microsecond=0)


def start_of_window(at: str | None, seconds: int) -> tuple[float, tzinfo | None]:
    """The start and the zone that --at states, for a window whose length --for states."""
    now = clock.time()
    stated = None if at is None else parse("--at", at, now)
    start, zone = (stated.timestamp(), stated.tzinfo) if stated else (now, None)
    if not seconds:
        raise Failure("--for: it must be 1s or more")
    if start + seconds <= now:
        raise Failure(f"--at: a window from {shown(start, zone)} for {duration(seconds)} is over already")
    if late := passed(start, start + seconds, now, zone):
        warn(late)
    elif at and (not NEEDS_NO_ECHO.match(at) or _has_summer_time(at, stated)):
        warn(f'"{at}" is {shown(start, zone)}')
    return start, zone


def passed(start: float, end: float, now: float, zone: tzinfo | None) -> str:
    """What to say of a window that has begun. Empty if its start can be taken for "now"."""
    if not start + ABOUT_NOW_SECONDS < now < end:
        return ""
    left = round(end - now)
    return (
        f"{shown(start, zone)} has passed, so only {duration(left // 60 * 60 or left)} of the window is left"
    )


def _has_summer_time(text: str, time: datetime | None) -> bool:
    """Whether "09:00 CET" has come to mean 09:00 CEST."""
    return bool(time and time.dst() and text.split()[-1].isalpha())


def _from_now(flag: str, text: str, past: bool) -> float | None:
    if text.lower() == "now":
        return 0
    if past and ":" not in text and (ago := lengths.find(flag, text)) is not None:
        return -ago
    if parts := RELATIVE.fullmatch(text):
        return -lengths.seconds(flag, parts[3]) if parts[3] else lengths.seconds(flag, parts[1] or parts[2])
    return None


def _on_the_calendar(flag: str, text: str, now: float, zone: tzinfo | None, past: bool) -> datetime:
    def read(words: str, where: tzinfo | None) -> datetime | None:
        return _wall(flag, text, words, datetime.fromtimestamp(now, where).replace(tzinfo=None), past)

    rest, _, name = text.rpartition(" ")
    if time := read(text, zone):
        return _only_once(flag, text, time.replace(tzinfo=time.tzinfo or zone))
    is_zone = zones.OFFSET.fullmatch(name) or re.fullmatch(r"[A-Za-z][-+/\w]*", name)
    if not (is_zone and (time := read(rest, zone))):
        raise Failure(
            f'{flag}: "{text}" is not a time: write one such as {PAST_EXAMPLES if past else EXAMPLES}'
        )
    if time.tzinfo:
        raise Failure(f'{flag}: "{text}" has both an offset and a zone: give one of them')
    if time.year not in YEARS:
        raise Failure(f"{flag}: the year {time.year} is out of range")
    # CET and a few more are also the names of zones, which have summer time. dibs never prints them as that.
    named = None if AS_SHOWN.match(text) and zones.in_force(name, time, None) else zones.stated(name)
    where = named or _abbreviated(flag, name, time)
    time = read(rest, where) or time  # It may be another day there.
    if named and time.replace(tzinfo=named).utcoffset() != time.replace(tzinfo=named, fold=1).utcoffset():
        where = zones.in_force(name, time, named) or named
    return _only_once(flag, text, time.replace(tzinfo=where))


def _wall(flag: str, text: str, words: str, now: datetime, past: bool) -> datetime | None:
    """What a clock shows at that time, with a zone only if an ISO time has an offset."""
    from dibs.cli.times import wording

    day, _, rest = words.partition(" ")
    iso = (
        f"{now.date() + timedelta(wording.DAYS[day.lower()])} {rest}"
        if day.lower() in wording.DAYS
        else words
    )
    try:
        time = datetime.fromisoformat(re.sub(r"(?<=[ T])(?=\d:)", "0", iso.rstrip(), count=1))
    except ValueError:
        try:
            return wording.read(words, now, past)
        except wording.Unclear as error:
            raise Failure(f'{flag}: "{text}" {error}') from None
    if time.tzinfo and (parts := RANGE.fullmatch(words)):
        said = f'{flag}: "{text}" looks like a range: write its start, "{words[: parts.end(1)]}"'
        if zones.offset(time) >= zones.WESTMOST:
            said += f", or {time.isoformat(timespec='minutes')} if you mean an offset from UTC"
        raise Failure(said)
    # Python takes 09.30 for 09:00 and a fraction of a second, and takes offsets that no zone has.
    has_fraction_of_an_hour = re.search(r"[ T]\d\d(:?\d\d)?[.,]\d", iso)
    return (
        time
        if zones.WESTMOST <= zones.offset(time) <= zones.EASTMOST and not has_fraction_of_an_hour
        else None
    )


def _abbreviated(flag: str, name: str, wall: datetime) -> tzinfo:
    """What it means here, or else what it means wherever it is used."""
    if local := zones.in_force(name, wall, None):
        return local
    if not (meanings := zones.users(name, wall.year)):
        raise Failure(f'{flag}: "{name}" is not a time of day, nor a zone such as Europe/Berlin or UTC')
    if len(meanings) > 1:
        either = " or ".join(str(timezone(each)) for each in sorted(meanings))
        raise Failure(f'{flag}: "{name}" is ambiguous: write {either}, or a zone such as Europe/Berlin')
    (users,) = meanings.values()
    if found := next(filter(None, (zones.in_force(name, wall, zone) for zone in users)), None):
        return found
    raise Failure(
        f"{flag}: no clock shows {name} at {wall:%Y-%m-%d %H:%M}: write a zone such as Europe/Berlin"
    )


def _only_once(flag: str, text: str, time: datetime) -> datetime:
    if time.year not in YEARS:
        return time
    first, second = (time.replace(fold=fold).timestamp() for fold in (0, 1))
    if first > second:
        raise Failure(f'{flag}: there is no "{text}", as the clocks skip it: choose another time')
    if first < second:
        either = " or ".join(typed(each, time.tzinfo) for each in (first, second))
        raise Failure(f'{flag}: "{text}" comes twice, as the clocks go back: write {either}')
    return time
