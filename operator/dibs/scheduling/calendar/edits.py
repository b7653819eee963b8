"""The edit of a confirmed Booking or set: whether it asks for more, or leaves owners outside.

An edit that moves the window to another time counts as new when nodes go. So does a recurring schedule that
asks for more, if a newer booking shares its nodes or a limit beyond the year that is checked. After an edit
that needs other room, and not only a later end, the pods that run by then count as having been there first. A
set loses its confirmation to a refused edit of its queue label, or if its spec is over 64 KiB.
"""

from collections import Counter
from dataclasses import replace

from dibs.model import Cache, ReservationSet, amounts, queues
from dibs.model.bookings import calendar
from dibs.scheduling.calendar import confirm, horizon, limits
from dibs.scheduling.calendar.confirm import Yes
from dibs.scheduling.capacity import until
from dibs.scheduling.capacity.room import Room
from dibs.scheduling.conditions import Reason
from dibs.scheduling.sets import member_summary

QUEUE_FAULTS = (Reason.QUEUE_MISSING, Reason.PARENT_MISSING, Reason.CYCLE)


def _members(rsvset: ReservationSet) -> object:
    return [(task.name, task.replicas, task.member.digest) for task in rsvset.tasks]


def revision(edit: ReservationSet) -> str:
    """Tells one edit of a set from the next, even if neither can be read."""
    return f"generation {edit.generation}"


def needs_no_more(cache: Cache, old: ReservationSet, new: ReservationSet, now: float) -> bool:
    """An edit of the owners, or one that only shortens it, fits whatever has happened to the cluster."""
    cause = confirm.unusable(cache, new)
    if (
        (cause and cause[0] not in QUEUE_FAULTS)
        or _members(old) != _members(new)
        or not (old.times and new.times)
    ):
        return False
    before, after = old.times.schedule, new.times.schedule
    if old.times.recurs or new.times.recurs:
        return new.times.is_within(old.times, now)
    within = all(old.times.spans(*span) == [span] for span in horizon.spans_of(new.times, now))
    return within and after.starts_at >= before.starts_at


def only_ends_later(old: ReservationSet, new: ReservationSet) -> bool:
    """Whether the edit needs the same room from the same times on, so that the same pods came later."""
    if not (old.schedule and new.schedule) or (_members(old), old.queue) != (_members(new), new.queue):
        return False
    return replace(new.schedule, duration=old.schedule.duration, at_end=old.schedule.at_end) == old.schedule


def in_use(cache: Cache, old: ReservationSet, new: ReservationSet, now: float) -> str:
    """Why its owners stand against the edit. They would keep their room, and no limit would count that."""
    window = new.times.window(now) if new.times else None
    if new.spec_error or not (window and new.schedule and old.schedule):
        return ""
    if old.ended and (_members(old) != _members(new) or new.schedule.starts_at != old.schedule.starts_at):
        return "Owners have used all its members, so only its end can change"
    # Those past their end count too, if the new window would take them in again.
    moment = min(now, window.start - new.schedule.lead - 1)
    starts = {pod.membership.start for pod in until.in_window(cache, old.uid, moment) if pod.membership}
    starts = {start for start in starts if not new.schedule.is_skipped(start)}  # A skip ends their window.
    # An owner's annotation has the start in whole seconds.
    if not all((kept := new.schedule.starting_after(each - 1)) and kept.start < each + 1 for each in starts):
        return "Owners run in its window, so that cannot get another start"
    if old.once and not new.once and member_summary.of(cache, old, now).count("used"):
        return "Owners have used up members, which are not held again, so allocateOnce cannot change"
    return changed_in_use(cache, new, moment)


def changed_in_use(cache: Cache, rsvset: ReservationSet, now: float) -> str:
    """Why members that have owners are not what the set says. Such a member keeps its size."""
    tasks, counts = {task.name: task for task in rsvset.tasks}, Counter[str]()
    for member in until.members_in_use(cache, rsvset.uid, now):
        counts[name := member.slot.task if member.slot else ""] += 1
        size, wanted = cache.amount(member), cache.amount(tasks[name].member) if name in tasks else {}
        if size != wanted:
            change = "smaller" if amounts.subtract(size, wanted) else "larger"
            return f"Owners run in members of task {name}, so those cannot become {change}"
    name = next((name for name, count in counts.items() if count > tasks[name].replicas), "")
    return name and f"Owners run in {counts[name]} members of task {name}"


def keeps_its_turn(cache: Cache, old: ReservationSet, new: ReservationSet, yes: Yes, now: float) -> bool:
    """At another time it is a newcomer, and gives way first if nodes go."""
    if old.confirmation and _has_unchecked_rivals(cache, new, yes, old.confirmation.since):
        return False
    spans = horizon.spans_of(new.times, now) if new.times else []
    return any(old.times.spans(*span) for span in spans) if old.times else False


def _has_unchecked_rivals(cache: Cache, new: ReservationSet, yes: Yes, since: float) -> bool:
    """Whether a newer set begins beyond the checked year, on the same nodes or under a shared limit."""
    if not (yes.checked and new.times and new.times.window(yes.checked)):
        return False
    advance = limits.max_advance(cache, new.queue)
    if advance and advance[0] <= horizon.HORIZON_SECONDS:  # Each later window is a request of its own.
        return False
    nodes = {name for counts in yes.plan[-1][1].values() for name in counts} if yes.plan else set()
    limiting = [queue.name for queue in queues.ancestors(cache.queues, new.queue).queues if queue.limit]
    view, namespace = Room(cache), calendar.namespace_of(new)
    return any(
        not nodes.isdisjoint(entry.nodes)
        or any(view.within(entry.queue, name) for name in limiting)
        or (entry.namespace == namespace and cache.resource_quotas.in_namespace[namespace])
        for entry in cache.calendar.entries.values()
        if entry.since > since and entry.times.schedule.starts_at >= yes.checked
    )
