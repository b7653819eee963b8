"""What the last word of a time says of its zone: a name, an offset or an abbreviation."""

import os
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d\d?)(?::?([0-5]\d))?", re.IGNORECASE)
WESTMOST, EASTMOST = timedelta(hours=-12), timedelta(hours=14)
# One of these days has summer time, in either hemisphere.
SEASONS = ((1, 15), (7, 15))


def offset(time: datetime) -> timedelta:
    return time.utcoffset() or timedelta()


def stated(word: str) -> tzinfo | None:
    """The zone of a name such as Europe/Berlin, or of an offset such as +01:00 or UTC+1."""
    if word.upper() in ("UTC", "Z"):
        return UTC
    if parts := OFFSET.fullmatch(word):
        sign, hours, minutes = parts.groups("0")
        shift = timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
        return timezone(shift) if WESTMOST <= shift <= EASTMOST else None
    return named(word)


def named(name: str) -> ZoneInfo | None:
    """The zone of an IANA name."""
    try:
        return ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        return None


def local() -> ZoneInfo | None:
    """This machine's zone, if it has an IANA name."""
    setting = os.environ.get("TZ", "/etc/localtime").removeprefix(":") or "UTC"
    if setting.startswith("/"):
        path = Path(setting)
        if not path.exists():
            return ZoneInfo("UTC") if os.name == "posix" else None
        target = path.readlink() if path.is_symlink() else path
        setting = re.sub(r".*/zoneinfo[^/]*/(posix/)?", "", str(target))
    return named(setting)


def in_force(abbreviation: str, wall: datetime, zone: tzinfo | None) -> tzinfo | None:
    """Its offset, if the zone has this abbreviation when its clocks show `wall`. None is the local zone."""
    for fold in (0, 1):
        time = datetime.fromtimestamp(wall.replace(tzinfo=zone, fold=fold).timestamp(), UTC).astimezone(zone)
        if (time.replace(tzinfo=None), f"{time:%Z}".upper()) == (wall, abbreviation.upper()):
            return timezone(offset(time), f"{time:%Z}")
    return None


def users(abbreviation: str, year: int) -> dict[timedelta, list[ZoneInfo]]:
    """The zones that have this abbreviation in that year, by what it means there."""
    return _abbreviations(year).get(abbreviation.upper(), {})


@cache
def _abbreviations(year: int) -> dict[str, dict[timedelta, list[ZoneInfo]]]:
    found: dict[str, dict[timedelta, list[ZoneInfo]]] = {}
    for zone in map(ZoneInfo, sorted(available_timezones() - {"localtime"})):
        for time in (datetime(year, *day, tzinfo=zone) for day in SEASONS):
            found.setdefault(f"{time:%Z}".upper(), {}).setdefault(offset(time), []).append(zone)
    return found


def is_known_by_its_abbreviation(time: datetime) -> bool:
    name = f"{time:%Z}"
    if name == "UTC" or OFFSET.fullmatch(name):
        return True
    wall = time.replace(tzinfo=None)
    if here := in_force(name, wall, None):
        return here.utcoffset(None) == offset(time)
    if zone := stated(name):
        return in_force(name, wall, zone) == timezone(offset(time))
    return [*users(name, time.year)] == [offset(time)]
