"""A window that repeats, as a cron schedule and in words."""

import calendar
from datetime import UTC, date, datetime, time, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from dibs.api import Json
from dibs.api.reservation_set import WEEKDAYS
from dibs.cli import bookings, times
from dibs.cli.book.repeats import Every
from dibs.cli.errors import Failure
from dibs.cli.times import moments, zones
from dibs.model import cron
from dibs.model.bookings import records
from dibs.model.custom_resource import instant, seconds
from dibs.model.schedules import DAY, Schedule, Times, Window

DAYS_IN_WORDS = {frozenset(range(7)): "day", frozenset(range(1, 6)): "weekday"}


class Repeat(NamedTuple):
    cron: str
    zone: str
    expires: float = 0  # the end of its last window


def plan(every: Every, start: float, length: int, zone: ZoneInfo, until: date | None) -> Repeat:
    """Each window starts when the zone's clocks show what they do at `start`. The last starts by `until`."""
    longest = 7 * DAY if every is Every.WEEKLY else DAY
    if length > longest:
        raise Failure(f"the windows would overlap: each can last {times.duration(longest)} at most", "length")
    first = datetime.fromtimestamp(start, zone)
    days = {Every.DAILY: "*", Every.WEEKDAYS: "mon-fri", Every.WEEKLY: WEEKDAYS[first.isoweekday() % 7]}
    repeat = Repeat(f"{first.minute} {first.hour} * * {days[every]}", zone.key)
    if until is None:
        return repeat
    if until.year not in moments.YEARS:
        raise Failure(f"the year {until.year} is out of range", "until")
    schedule = Schedule(length, 0, _whole_minute(start), cron.parse(repeat.cron), zone)
    last = last_window(Times(schedule, datetime.combine(until, time.max, zone).timestamp()))
    if last is None:
        raise Failure(f"the last day, {until}, is before the first window", "until")
    return repeat._replace(expires=last.start + length)


def last_window(of: Times) -> Window | None:
    """None if it has no window, or no end."""
    if not (of.deadline and (first := of.window(0))):
        return None
    start = of.schedule.last_start(first.start, of.deadline - 1)
    return Window(start, min(start + of.schedule.duration, of.deadline))


def zone_for(stated: tzinfo | None) -> ZoneInfo:
    """The zone that --at names, or else the local one. An offset does not say when the clocks change."""
    if isinstance(stated, ZoneInfo):
        return stated
    if found := ZoneInfo("UTC") if stated is UTC else zones.local():
        return found
    raise Failure('--repeat: the local time zone has no name, so give one, as in --at "9:00 Europe/Berlin"')


def added(booking: Json, start: float, repeat: Repeat) -> Json:
    """The scheduled Booking, with its start as the first day."""
    recurring = {"startsAt": instant(_whole_minute(start)), "cron": repeat.cron, "timeZone": repeat.zone}
    end = {"expires": instant(repeat.expires)} if repeat.expires else {}
    spec = booking["spec"]
    return {**booking, "spec": {**spec, "schedule": {**spec["schedule"], **recurring}, **end}}


def _whole_minute(moment: float) -> float:
    return moment // 60 * 60


def in_words(raw: Json) -> str:
    """Such as "Every weekday at 09:00 (Europe/Berlin) for 8h". Empty for a Booking with one window."""
    of = records.parse(raw).times
    if not (of and (starts := of.schedule.cron) and (zone := of.schedule.zone)):
        return ""
    if starts.starts_a_day == 1 and (len(starts.days), len(starts.months), starts.either) == (31, 12, False):
        names = [calendar.day_name[day] for day in range(7) if (day + 1) % 7 in starts.weekdays]
        days = DAYS_IN_WORDS.get(starts.weekdays) or " and ".join(names)
        when = f"Every {days} at {min(starts.hours):02}:{min(starts.minutes):02}"
    else:
        when = f'On the cron schedule "{raw["spec"]["schedule"]["cron"]}"'
    last = last_window(of)
    until = f", until {datetime.fromtimestamp(last.start, zone):%a %Y-%m-%d}" if last else ""
    return f"{when} ({zone.key}) for {times.duration(round(of.schedule.duration))}{until}"


def describe(raw: Json, zone: tzinfo | None) -> list[str]:
    """How a Booking that has its place repeats, and how far that is settled. Nothing for one window."""
    booking = records.parse(raw)
    if not (booking.times and booking.times.recurs):
        return []
    stands = "has its place" if bookings.tentative(booking) else "is confirmed"
    until = seconds(booking.status.confirmed_until)
    if not (until and booking.times.window(until)):
        return [in_words(raw), f"It {stands} for all its windows"]
    later = "Later windows are checked as they come nearer"
    return [in_words(raw), f"It {stands} until {times.shown(until, zone)}. {later}"]
