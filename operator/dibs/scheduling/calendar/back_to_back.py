"""Lets a team's windows follow each other: the later one's lead time then begins as the earlier one ends.

The later window gets the same nodes if it can, for which other windows move, and its message says so. A
shortened lead time stays so if the earlier window is deleted. Scheduled sets of one queue follow each other
in the same way.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dibs.api.booking import Plan, nodes_at
from dibs.model import Cache, ReservationSet
from dibs.model.bookings import calendar
from dibs.model.bookings.occupancy import Timeline, Use
from dibs.model.schedules import DAY, Times, Window
from dibs.scheduling.calendar import placing
from dibs.scheduling.calendar.actions import Confirm

# So many windows of a recurring schedule are compared with the team's others.
MOST_WINDOWS = 32
# A window of a recurring schedule shortens a lead time only if it ends so soon before the start.
LOOK_BACK_SECONDS = DAY


class Joined(NamedTuple):
    """How a request would follow the team's earlier windows, and go before its later ones."""

    rsvset: ReservationSet  # with its lead time shortened
    lead: float | None  # None if that stays as it is
    followers: tuple[Confirm, ...]  # the later ones, with theirs shortened
    nodes: Plan  # of a window with the same members that it touches, so that pods can carry over


def join(cache: Cache, rsvset: ReservationSet, now: float) -> Joined | None:
    """None unless a lead time overlaps another window of the same namespace."""
    timeline, times = cache.calendar.namespaces.get(calendar.namespace_of(rsvset)), rsvset.times
    if not (timeline and times):
        return None
    lead, leads, nodes = times.schedule.lead, dict[str, float](), Plan()
    for window in _windows(times, now):
        for use in _around(timeline, window, times.schedule.lead):
            other = cache.sets.get(use.key)
            if use.key == rsvset.uid or not (other and other.times):
                continue
            if use.end <= window.start:
                gap = window.start - use.end
                lead, touches = min(lead, gap), gap <= times.schedule.lead
            elif (later := other.times.window(max(use.start, window.end))) and later.start >= window.end:
                gap = later.start - window.end
                touches = gap <= other.times.schedule.lead
                if gap < other.times.schedule.lead and now < later.start - other.times.schedule.lead:
                    leads[use.key] = min(gap, leads.get(use.key, gap))
            else:
                continue
            if touches and not nodes:
                nodes = _same_nodes(cache, rsvset, other, use.start)
    shorter = lead if lead < times.schedule.lead else None
    if shorter is None and not (leads or nodes):
        return None
    return Joined(rsvset.with_lead(shorter), shorter, tuple(_shortened(cache, leads)), nodes)


def carries_over(cache: Cache, rsvset: ReservationSet, now: float) -> bool:
    """Whether a confirmed set shares nodes with a window of its team that it touches."""
    joined = join(cache, rsvset, now)
    return joined is not None and shares_nodes(placing.stored_plan(cache, rsvset.uid), joined.nodes)


def _around(timeline: Timeline, window: Window, lead: float) -> Iterator[Use]:
    """What ends in the window's lead time, the last of each set, and what is there as the window ends."""
    first = window.start - lead - 1
    earlier = timeline.between(first, window.start, recurring=False)
    earlier += timeline.between(max(first, window.start - LOOK_BACK_SECONDS), window.start + 1)
    yield from {use.key: use for use in earlier if use.end <= window.start}.values()
    yield from timeline.between(window.end, window.end + 1)


def _windows(times: Times, now: float) -> Iterator[Window]:
    window = times.window(now)
    for _ in range(MOST_WINDOWS):
        if window is None:
            return
        yield window
        window = times.window(window.end)


def _same_nodes(cache: Cache, rsvset: ReservationSet, other: ReservationSet, time: float) -> Plan:
    """The other set's nodes, for each task whose members are like the other's."""
    plan = placing.stored_plan(cache, other.uid)
    theirs = {task.member.digest: nodes_at(plan, time).get(task.name) for task in other.tasks if plan}
    nodes = {task.name: counts for task in rsvset.tasks if (counts := theirs.get(task.member.digest))}
    return [(0, nodes)] if nodes else []


def _shortened(cache: Cache, leads: dict[str, float]) -> Iterator[Confirm]:
    for uid, lead in leads.items():
        if stored := (rsvset := cache.sets[uid]).confirmation:
            yield Confirm(rsvset.with_lead(lead), stored.model_copy(update={"lead": lead}))


def shares_nodes(plan: Plan | None, other: Plan) -> bool:
    def names(nodes: Plan) -> set[str]:
        return {name for counts in nodes[0][1].values() for name in counts} if nodes else set()

    return not names(plan or []).isdisjoint(names(other))


def merged(followers: Sequence[Confirm], moves: Sequence[Confirm]) -> tuple[Confirm, ...]:
    """The shortened lead times first, and then the moves, which keep those."""
    leads = {follower.rsvset.uid: follower.confirmation.lead for follower in followers}
    kept = (
        replace(move, confirmation=move.confirmation.model_copy(update={"lead": leads[move.rsvset.uid]}))
        if move.rsvset.uid in leads
        else move
        for move in moves
    )
    return (*followers, *kept)
