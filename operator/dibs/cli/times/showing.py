"""Times and lengths as dibs prints them. Each form can be typed back."""

import re
from datetime import UTC, datetime, timezone, tzinfo

from dibs.cli.times import zones


def duration(seconds: int) -> str:
    """As a manifest has it."""
    parts = zip((seconds // 3600, seconds // 60 % 60, seconds % 60), "hms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"


def _in_zone(seconds: float, zone: tzinfo | None) -> datetime:
    # A day short of the last year's end, which a zone to the east would take beyond it.
    return datetime.fromtimestamp(min(seconds, 253402214399), UTC).astimezone(zone)


def shown(seconds: float, zone: tzinfo | None = None) -> str:
    """With the zone's abbreviation, or with its offset if the abbreviation would be read as another zone."""
    time = _in_zone(seconds, zone)
    if zone and not zones.is_known_by_its_abbreviation(time):
        time = time.replace(tzinfo=timezone(zones.offset(time)))
    return f"{time:%a %Y-%m-%d %H:%M}{f':{time:%S}' if time.second else ''} {time:%Z}"


def typed(seconds: float, zone: tzinfo | None = None) -> str:
    """In a form that needs no quotes."""
    time = _in_zone(seconds, zone)
    return time.isoformat(timespec="seconds" if time.second else "minutes")


def localized(message: str, zone: tzinfo | None) -> str:
    """A message of the operator, with its times as `shown` has them."""
    return re.sub(
        r"\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ",
        lambda found: shown(datetime.fromisoformat(found[0]).timestamp(), zone),
        message,
    )
