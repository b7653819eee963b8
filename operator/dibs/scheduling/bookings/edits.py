"""The edit of a confirmed Booking, beside what it had: whether it asks for more, or leaves owners outside."""

from dibs.model import Cache, ReservationSet, amounts
from dibs.model.bookings import calendar
from dibs.scheduling.bookings import confirm, until


def _members(rsvset: ReservationSet) -> object:
    return [(task.name, task.replicas, task.member.digest) for task in rsvset.tasks]


def needs_no_more(cache: Cache, old: ReservationSet, new: ReservationSet, now: float) -> bool:
    """An edit of the owners, or one that only shortens it, fits whatever has happened to the cluster."""
    if confirm.unusable(cache, new) or _members(old) != _members(new) or not (old.times and new.times):
        return False
    if old.times.recurs or new.times.recurs:
        return old.calendar_digest == new.calendar_digest
    within = all(old.times.spans(*span) == [span] for span in confirm.spans_of(cache, new.times, now))
    return within and new.times.schedule.starts_at >= old.times.schedule.starts_at


def in_use(cache: Cache, old: ReservationSet, new: ReservationSet, now: float) -> str:
    """Why its owners stand against the edit. They would keep their room, and no limit would count that."""
    window = new.times.window(now) if new.times else None
    if new.spec_error or not (window and new.schedule and old.confirmation):
        return ""
    # Those past their end count too, if the new window would take them in again.
    owners = until.in_window(cache, old.uid, min(now, window.start - new.schedule.lead - 1))
    if not (starts := {pod.membership.start for pod in owners if pod.membership}):
        return ""
    if not all((kept := new.schedule.starting_after(each - 1)) and kept.start < each + 1 for each in starts):
        return "Owners run in its window, so that cannot get another start"
    if old.ended and (new.schedule.cron or _members(old) != _members(new)):
        return "Owners have used all its members, so only its end can change"
    used = amounts.min_each(amounts.of(owners), calendar.total(old, old.confirmation))
    left_out = amounts.subtract(amounts.resources(used), confirm.total(cache, new))
    if (members := len({pod.holder for pod in owners})) > new.replicas and new.replicas < old.replicas:
        return f"Owners run in {members} of its members"
    return f"Its owners use {amounts.describe(left_out)} more than it would have" if left_out else ""


def keeps_its_turn(cache: Cache, old: ReservationSet, new: ReservationSet, now: float) -> bool:
    """At another time it is a newcomer, and gives way first if nodes go."""
    spans = confirm.spans_of(cache, new.times, now) if new.times else []
    return any(old.times.spans(*span) for span in spans) if old.times else False
