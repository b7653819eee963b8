"""What each edit changes in a Booking's spec, as a merge patch. Each raises Failure if it makes no sense."""

from datetime import datetime, time, tzinfo

from dibs.api import Json
from dibs.api.reservation_set import MAX_SKIPS
from dibs.cli import times
from dibs.cli.book import repeating
from dibs.cli.errors import Failure
from dibs.model import Booking
from dibs.model.bookings.as_set import ENDLESS_SECONDS
from dibs.model.custom_resource import LATEST, instant
from dibs.model.schedules import Times, Window

OVER = 'booking "{}" is over: make a new one'


def window(booking: Booking, now: float) -> Window:
    """The present or next one."""
    if not (found := _times(booking).window(now)):
        raise Failure(OVER.format(booking.name))
    return found


def extended(booking: Booking, spec: Json, by: int, now: float) -> Json:
    """Each window of a recurring booking gets longer."""
    of, present = _times(booking), window(booking, now)
    if _is_endless(present):
        raise Failure(f'booking "{booking.name}" has no end, so there is nothing to extend')
    if "schedule" not in spec:
        return _ending(present.end + by)
    length = of.schedule.duration if of.recurs else present.end - present.start
    last = repeating.last_window(of) if of.recurs else present
    is_cut = last and of.deadline and of.deadline < last.end + by
    longer = {"schedule": {"duration": times.duration(round(length) + by)}}
    return longer | (_ending(last.end + by) if last and is_cut else {})


def moved(booking: Booking, start: float, length: int | None, now: float) -> Json:
    """It keeps its length, unless one is given."""
    if _times(booking).recurs:
        raise Failure(f'booking "{booking.name}" repeats: skip a window, and book another in its place')
    present = window(booking, now)
    if length is None and _is_endless(present):
        raise Failure(f'booking "{booking.name}" has no end, so it cannot move: cancel it, and book anew')
    length = length or round(present.end - present.start)
    if start + length <= now:
        raise Failure("that time is over already", "start")
    schedule = {"startsAt": instant(start), "duration": times.duration(length)}
    return {"schedule": schedule, "ttl": None, "expires": None}


def to_skip(booking: Booking, at: float | None, now: float, zone: tzinfo | None) -> Window:
    """The window that starts at that time, or at midnight that day's only one. By default, the next."""
    of = _times(booking)
    if not of.recurs:
        raise Failure(f'booking "{booking.name}" has only one window: cancel it, or end it early')
    found = _starting_after(of, now if at is None else at - 1)
    if at is not None and found and found.start != at:
        day = datetime.fromtimestamp(at, zone)
        both = filter(None, (found, _starting_after(of, found.start)))
        on_that_day = [each for each in both if datetime.fromtimestamp(each.start, zone).date() == day.date()]
        if day.time() != time() or len(on_that_day) != 1:
            after = f"the next one after that starts {times.shown(found.start, zone)}"
            raise Failure(f"no window starts {times.shown(at, zone)}: {after}", "start")
    if not found:
        raise Failure(f'booking "{booking.name}" has no window from then on', "start")
    if found.end <= now:
        raise Failure("that window is over already", "start")
    return found


def skipped(booking: Booking, spec: Json, left_out: Window, now: float) -> Json:
    entries, schedule = spec["schedule"].get("skip") or [], _times(booking).schedule
    if len(entries) >= MAX_SKIPS:
        entries = [skip.text for skip in schedule.skips if skip.end + schedule.duration > now]
    if len(entries) >= MAX_SKIPS:
        raise Failure(f"a booking can skip {MAX_SKIPS} windows at most: cancel it, and book the rest anew")
    return {"schedule": {"skip": [*entries, instant(left_out.start)]}}


def ended(booking: Booking, spec: Json, now: float, zone: tzinfo | None) -> Json:
    """Of a recurring booking, only the present window."""
    present, recurs = window(booking, now), _times(booking).recurs
    if now < present.start:
        instead = "skip that window" if recurs else "cancel it"
        begins = times.shown(present.start, zone)
        raise Failure(f'booking "{booking.name}" does not start until {begins}: {instead} instead')
    return skipped(booking, spec, present, now) if recurs else _ending(max(now, present.start + 1))


def undoing(spec: Json, patch: Json) -> Json:
    """The patch that brings `spec` back."""
    return {
        key: undoing(spec[key], value) if isinstance(value, dict) and spec.get(key) else spec.get(key)
        for key, value in patch.items()
    }


def is_in(spec: Json, patch: Json) -> bool:
    """Whether the patch would change nothing."""
    return all(
        is_in(spec.get(key) or {}, value) if isinstance(value, dict) else spec.get(key) == value
        for key, value in patch.items()
    )


def _times(booking: Booking) -> Times:
    if not booking.times:
        cause = booking.spec_error or booking.internal_error
        raise Failure(f'booking "{booking.name}" cannot be read, so it can only be cancelled: {cause}')
    return booking.times


def _starting_after(of: Times, moment: float) -> Window | None:
    found, last = of.schedule.starting_after(moment), of.deadline or LATEST
    return Window(found.start, min(found.end, last)) if found and found.start < last else None


def _is_endless(present: Window) -> bool:
    return present.end - present.start >= ENDLESS_SECONDS


def _ending(end: float) -> Json:
    return {"ttl": None, "expires": instant(end)}
