"""How far ahead the windows of a schedule are checked, and how far they claim room.

Under a maxAdvance, each later window is a new request once it comes within reach, and displaces nothing that
was confirmed meanwhile. The claim has no gaps: it stops before the first window that does not fit, and goes
on once that window fits or has passed. If no claimed window is left, Confirmed is False with the reason that
keeps the next one out, such as TooFarAhead for a weekly schedule under a maxAdvance of a day. The schedule
then closes no node and raises no alert, and is confirmed again by itself.
"""

import math

from dibs.model import Cache, ReservationSet
from dibs.model.custom_resource import LATEST
from dibs.model.schedules import DAY, Span, Times
from dibs.scheduling.calendar import limits

HORIZON_SECONDS = 365 * DAY


def spans_of(times: Times, now: float) -> list[Span]:
    """What is checked of a schedule: all that is yet to come, or a year of a recurring one.

    That year moves on by whole days, so that a schedule with many windows is not written for each.
    """
    if (window := times.window(now)) is None:
        return []
    if not times.recurs:
        return times.spans(now, window.end)
    schedule = times.schedule
    horizon = math.ceil((max(window.start - schedule.lead, now) + HORIZON_SECONDS) / DAY) * DAY
    last_end = schedule.last_start(window.start, min(horizon, LATEST)) + schedule.duration
    return times.spans(now, min(last_end, horizon + DAY))


def claim_end(cache: Cache, rsvset: ReservationSet, now: float) -> float | None:
    """The end of the last window that a recurring set may claim now. None if it may claim them all."""
    times, advance = rsvset.times, limits.max_advance(cache, rsvset.queue)
    if not (times and times.recurs and advance and (window := times.window(now))):
        return None
    last = times.schedule.last_start(window.start, now + advance[0])
    following = times.schedule.starting_after(last)
    ends = following is None or following.start >= (times.deadline or LATEST)
    return None if ends else min(last + times.schedule.duration, LATEST)
