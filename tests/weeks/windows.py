"""When a schedule's windows are, read from its manifest alone."""

import functools
import math
import re
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

MINUTE, HOUR, DAY = 60, 3600, 86400


@functools.cache
def seconds(duration):
    units = {"s": 1, "m": MINUTE, "h": HOUR}
    return sum(int(number) * units[unit] for number, unit in re.findall(r"(\d+)([hms])", duration))


def moment(text, default=None):
    return datetime.fromisoformat(text).timestamp() if text else default


def expiry(raw):
    """Of a Reservation, or of a Booking with no schedule."""
    ttl = seconds(raw["spec"]["ttl"])
    return moment(raw["metadata"]["creationTimestamp"]) + ttl if ttl else math.inf


def lead_time(raw):
    return seconds(raw["spec"].get("schedule", {}).get("leadTime", "0s"))


def recurs(raw):
    return "cron" in raw["spec"].get("schedule", {})


def windows(raw, periods):
    """The start and end of the only window, or of each recurring one on the days of these periods."""
    if (schedule := raw["spec"].get("schedule")) is None:
        return [(moment(raw["metadata"]["creationTimestamp"]), expiry(raw))]
    first, last = moment(schedule.get("startsAt"), 0), moment(raw["spec"].get("expires"), math.inf)
    starts = [first]
    if recurs(raw):
        days = sorted(
            {day for begin, end in periods for day in range(int(begin // DAY), int(end // DAY) + 1)}
        )
        skipped = tuple(schedule.get("skip", ()))
        starts = [
            start for day in days for start in _starts(schedule["cron"], schedule["timeZone"], skipped, day)
        ]
    duration = seconds(schedule["duration"])
    return [(start, min(start + duration, last)) for start in starts if first <= start < last]


@functools.lru_cache(10_000)
def _starts(cron, zone, skipped, day):
    minute, hours, day_of_month, _, weekdays = cron.split()
    date = datetime(1970, 1, 1).date() + timedelta(days=day)
    if str(date) in skipped or not (
        _names(day_of_month, date.day) and _names(weekdays, date.isoweekday() % 7)
    ):
        return []
    times = (time(int(hour), int(minute)) for hour in hours.split(","))
    return [datetime.combine(date, local, ZoneInfo(zone)).timestamp() for local in times]


def _names(field, number):
    return field == "*" or str(number) in field.split(",")
