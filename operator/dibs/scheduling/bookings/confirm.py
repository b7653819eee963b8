"""The calendar's answer to one set: on which nodes it is confirmed, or why not and when it first could be."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from dibs.model import Amounts, Cache, ReservationSet, amounts, queues
from dibs.model.bookings import calendar
from dibs.model.custom_resource import instant
from dibs.model.schedules import DAY, Span, Times
from dibs.scheduling.bookings import first_free, limits, room, sites, until
from dibs.scheduling.bookings.fit import Fit, Nodes, Short
from dibs.scheduling.bookings.room import Room
from dibs.scheduling.conditions import Reason
from dibs.scheduling.fit import filters, volumes
from dibs.scheduling.queues import quota
from dibs.scheduling.reservation import asks, moving

# So far ahead the windows of a recurring schedule are checked, at the least.
HORIZON_DAYS = 30


class No(NamedTuple):
    reason: Reason
    message: str
    free_at: float = 0


def spans_of(cache: Cache, times: Times, now: float) -> list[Span]:
    """What is checked of a schedule: all that is yet to come, or for a recurring one up to the horizon."""
    if (window := times.window(now)) is None:
        return []
    if not times.recurs:
        return times.spans(now, window.end)
    ends = (use.end for each in cache.calendar.queues.values() for use in each.once)
    furthest = max((end for end in ends if end < now + calendar.YEAR), default=0)
    return times.spans(now, max(max(window.start, now) + HORIZON_DAYS * DAY, furthest))


def decide(cache: Cache, rsvset: ReservationSet, now: float) -> Nodes | No | None:
    """None is a yes without nodes, where an autoscaler backs the queue."""
    if cause := unusable(cache, rsvset):
        return No(*cause)
    times, entry = rsvset.times, cache.calendar.entries.get(rsvset.uid)
    if times and entry and entry.times.schedule == times.schedule:
        times = replace(times, after=entry.times.after)  # A window that it has given up stays so.
    if not (times and (spans := spans_of(cache, times, now))):
        return No(Reason.EXPIRED, "It has no window left")
    if cause := limits.out_of_bounds(cache, rsvset, times, spans, now):
        return No(*cause)
    view, needs = Room(cache, rsvset.uid), total(cache, rsvset)
    fit = None if queues.ancestors(cache.queues, rsvset.queue).autoscaled else Fit(cache, rsvset, view, now)
    if excess := next(limits.excesses(cache, rsvset.queue, view.in_queue, needs, spans), None):
        no = No(Reason.OVER_LIMIT, limits.explain(cache, rsvset, excess, needs, now))
    elif fit is None:
        return None
    elif isinstance(found := place(cache, rsvset, fit, spans, now), str):
        no = No(Reason.NO_ROOM, found)
    else:
        return found

    def fits(later: Sequence[Span]) -> bool:
        over = any(limits.excesses(cache, rsvset.queue, view.in_queue, needs, later))
        return not (over or (fit and isinstance(fit.place(later, {}, {}), Short)))

    if times.recurs:
        return no._replace(free_at=_first_free_window(cache, rsvset, times, spans, fits))
    return no._replace(free_at=first_free.find(cache, rsvset, times.schedule, needs, view, fit, now))


def _first_free_window(
    cache: Cache,
    rsvset: ReservationSet,
    times: Times,
    spans: Sequence[Span],
    fits: Callable[[Sequence[Span]], bool],
) -> float:
    """The start of the first window from which all of a recurring schedule fit. 0 if there is none."""
    if not (clashing := bisect_left(range(len(spans)), True, key=lambda first: fits(spans[first:]))):
        return 0
    # The last few may fit only because the horizon ends there, so the check moves on with its beginning.
    after = until.of_set(rsvset, spans[clashing - 1][0])
    window, later = times.window(after), spans_of(cache, times, after)
    return window.start if window and later and fits(later) else 0


def unusable(cache: Cache, rsvset: ReservationSet) -> limits.Cause | None:
    missing = (asks.missing_class(cache, task.member) for task in rsvset.tasks)
    if error := rsvset.spec_error or next(filter(None, missing), ""):
        return Reason.INVALID_SPEC, error
    if rsvset.replenish:
        return Reason.NOT_CONFIRMABLE, "With replenish there is no bound on what its owners take"
    if any(task.member.yields for task in rsvset.tasks):
        return Reason.NOT_CONFIRMABLE, "It yields to any pod of higher priority"
    return limits.unusable(cache, rsvset)


def total(cache: Cache, rsvset: ReservationSet) -> Amounts:
    return amounts.total(quota.usage(cache, task.member, task.replicas) for task in rsvset.tasks)


def place(cache: Cache, rsvset: ReservationSet, fit: Fit, spans: Sequence[Span], now: float) -> Nodes | str:
    """Its nodes, or what is short."""
    stored = cache.sets.get(rsvset.uid)
    before = (stored and stored.confirmation and stored.confirmation.nodes) or {}
    fixed = held_on(cache, rsvset, now) if spans[0][0] <= now else {}
    if not isinstance(found := fit.place(spans, fixed, before), Short):
        return found
    if not spans[1:]:
        return fit.explain(found)

    def fails(count: int) -> bool:
        return isinstance(fit.place(spans[: count + 1], fixed, before), Short)

    first = min(bisect_left(range(len(spans)), True, key=fails), len(spans) - 1)
    short = fit.place(spans[: first + 1], fixed, before)
    ends = instant(until.of_set(rsvset, spans[first][0]))
    return f"{fit.explain(short if isinstance(short, Short) else found)}, by its window that ends at {ends}"


def held_on(cache: Cache, rsvset: ReservationSet, now: float) -> Nodes:
    """Where its members are that will stay, and the owners that have used up others in this window."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    digests = {task.name: task.member.digest for task in rsvset.tasks}
    members = cache.reservations.members[rsvset.uid]
    for uid in sorted(members, key=lambda uid: not cache.info(uid).owners):  # Scaling down keeps the first.
        member = members[uid]
        if not (member.slot and member.slot.task in digests and (info := cache.info(uid)).node):
            continue
        if member.live:
            current = info.has_room and member.digest == digests[member.slot.task]
            stays = info.owners or (current and not moving.unusable(cache, info, info.node))
        else:
            stays = any(now < until.of_owner(cache, pod) for pod in info.owners)
        if stays:
            found[member.slot.task][info.node.name] += 1
    return {task: dict(nodes) for task, nodes in found.items()}


def still_fits(cache: Cache, rsvset: ReservationSet, spans: Sequence[Span], view: Room) -> bool:
    """Whether its confirmed nodes still suit it, and have room beside the entries that `view` counts."""
    stored = rsvset.confirmation
    entry, nodes = cache.calendar.entries.get(rsvset.uid), (stored and stored.nodes) or {}
    for task in rsvset.tasks:
        pod = sites.owner(cache, task.member)
        for node in map(cache.nodes.get, nodes.get(task.name, ())):
            if node is None or filters.by_node(pod, node) or volumes.out_of_reach(cache, pod, node):
                return False
    rooms = room.rooms(cache)
    for name, amount in entry.on_nodes.items() if entry else ():
        taken = calendar.peak(calendar.during(view.booked(name, spans[0][0], spans[-1][1]), spans))
        if not room.how_many(rooms[name], taken, amount):
            return False
    return entry is not None
