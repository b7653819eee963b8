"""The end of a window: the wait for whoever has the nodes next, `atEnd: Evict`, and `idleTimeout`."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass

from dibs.api.reservation import Phase
from dibs.model import Cache, Pod, Reservation, ReservationSet
from dibs.model.bookings.calendar import ASSUMED
from dibs.model.custom_resource import instant, seconds
from dibs.model.memberships import Membership
from dibs.scheduling.actions import RequeueAt
from dibs.scheduling.admission import overstayers
from dibs.scheduling.capacity import successors, until
from dibs.scheduling.sets.member_summary import MemberSummary

# Owners are warned this long before the end.
NOTICE_SECONDS = 600
# For so long at most, a window that has ended keeps its room until the next one has closed the nodes.
SUCCESSOR_SECONDS = 5
POLL_SECONDS = 0.05
# While owners have notice, dibs looks this often at whether the next window takes them in.
NOTICE_RECHECK_SECONDS = 30
LIMIT_NEEDED = (
    "dibs evicts this pod, as its reserved window has ended and another team's confirmed window needs "
    "the share of the queue's limit that it takes"
)


@dataclass(frozen=True)
class WarnOwners:
    ends: list[tuple[Pod, float]]


@dataclass(frozen=True)
class WithdrawWarnings:
    ends: list[tuple[Pod, float]]


@dataclass(frozen=True)
class EvictOwners:
    ends: list[tuple[Pod, float]]


@dataclass(frozen=True)
class UpdateOwners:
    """The set has another end or queue. Each owner's annotation must have them, should the set go."""

    memberships: list[tuple[Pod, Membership]]


@dataclass(frozen=True)
class EvictOverstayers:
    """Other teams' owners have outlasted their windows, and a confirmed set needs a limit that they share."""

    pods: list[Pod]


EndingAction = WarnOwners | WithdrawWarnings | EvictOwners | UpdateOwners | EvictOverstayers


def awaits_successor(cache: Cache, uid: str, nodes: Iterable[str], end: float, now: float) -> bool:
    """Room that is given up before the next window has closed its nodes would go to waiting pods."""
    calendar = cache.calendar
    if not end <= now < max(end, calendar.leading_since) + SUCCESSOR_SECONDS:
        return False
    timelines = filter(None, map(calendar.nodes.get, nodes))
    keys = {use.key for each in timelines for use in each.between(now, now + POLL_SECONDS)} - {uid}
    return any(key.startswith(ASSUMED) for key in keys) or any(
        _has_yet_to_close(cache, cache.sets[key]) for key in keys & cache.sets.keys() if calendar.stands(key)
    )


def _has_yet_to_close(cache: Cache, rsvset: ReservationSet) -> bool:
    """Whether a member has yet to get a node. One owner that has carried over makes its set assembled."""
    members = cache.reservations.members[rsvset.uid].values()
    placed = sum(
        member.phase == Phase.AVAILABLE or bool(cache.info(member.uid).node)
        for member in members
        if member.live
    )
    return rsvset.live and placed + (rsvset.status.used or 0) + (rsvset.status.failed or 0) < rsvset.replicas


def lingers(cache: Cache, rsvset: ReservationSet, now: float) -> bool:
    """Whether a set whose window has ended, or was given away, must keep its members for another moment."""
    if (window := rsvset.status.current_window) is None:
        return False
    end = min(seconds(window.end), rsvset.deadline or math.inf)
    if rsvset.confirmation and rsvset.stands_aside:
        end = rsvset.confirmation.since  # One that is replaced ranks as of that moment.
    if now < end:
        return False
    nodes = {each.node for each in cache.reservations.members[rsvset.uid].values() if each.live}
    return awaits_successor(cache, rsvset.uid, nodes, end, now)


def next_action(
    cache: Cache, uid: str, warned: Mapping[str, float], refused: Container[str], now: float
) -> EndingAction | RequeueAt:
    """For the owners of a set, which may be gone. `warned` has the end that each pod was told."""
    if uid in cache.sets and (in_the_way := overstayers.to_evict(cache, cache.sets[uid], refused)):
        return EvictOverstayers(in_the_way)
    owners = [pod for pod in cache.pods.of_set[uid].values() if not pod.deleting]
    times = [end(cache, pod) for pod in owners for end in (until.of_owner, until.overstays_from)]
    evicted = [
        (pod, until.of_owner(cache, pod))
        for pod in owners
        if pod.membership and until.evicts(cache, uid, pod.membership.queue)
    ]
    times += [time for _, end in evicted for time in (end - NOTICE_SECONDS, end)]
    if any(end - NOTICE_SECONDS <= now < end for _, end in evicted):
        times.append(now + NOTICE_RECHECK_SECONDS)
    if any(successors.awaits_adoption(cache, pod, now) for pod in owners):
        times.append(now + successors.RECHECK_SECONDS)
    ends = [
        (pod, end)
        for pod, end in evicted
        if now < end - NOTICE_SECONDS or not successors.carries_over(cache, pod, now)
    ]
    if due := [(pod, end) for pod, end in ends if end <= now and pod.uid not in refused]:
        if awaits_successor(cache, uid, {pod.node for pod, _ in due}, max(end for _, end in due), now):
            return RequeueAt(now + POLL_SECONDS)
        # An owner's annotation says when its window has ended before it is evicted for that.
        outdated = [*_edited(cache, uid, [pod for pod, _ in due], now)]
        return UpdateOwners(outdated) if outdated else EvictOwners(due)
    still = {pod.uid: end for pod, end in ends}
    if untrue := [(pod, end) for pod in owners if (end := warned.get(pod.uid)) and end != still.get(pod.uid)]:
        return WithdrawWarnings(untrue)
    near = [(pod, end) for pod, end in ends if end - NOTICE_SECONDS <= now < end]
    if unwarned := [(pod, end) for pod, end in near if pod.uid not in warned]:
        return WarnOwners(unwarned)
    if edited := [*_edited(cache, uid, owners, now)]:
        return UpdateOwners(edited)
    return RequeueAt(min((each for each in times if each > now), default=math.inf))


def adopters(cache: Cache, uid: str, now: float) -> list[Reservation]:
    """The members of later windows that have yet to adopt owners of this set."""
    nodes = {pod.node for pod in cache.pods.of_set[uid].values() if until.of_owner(cache, pod) <= now}
    return [seat.member for node in nodes for seat in successors.seats(cache, node, now) if seat.member]


def _edited(cache: Cache, uid: str, owners: list[Pod], now: float) -> Iterator[tuple[Pod, Membership]]:
    if not ((rsvset := cache.sets.get(uid)) and rsvset.times) or rsvset.spec_error:
        return
    for pod in owners:
        if (old := pod.membership) and old.end:
            new = old._replace(queue=rsvset.queue, end=until.of_owner(cache, pod))
            if new != old and now < max(old.end, new.end):
                yield pod, new


def notice(end: float, now: float) -> str:
    if now < end:
        return f"Its reserved window ends at {instant(end)}, and dibs then evicts this pod"
    return f"Its reserved window ended at {instant(end)}"


def idle_since(cache: Cache, summary: MemberSummary, assembled: bool, now: float) -> float:
    """Since when it could have had owners and has had none. 0 if it has some, or no idleTimeout."""
    rsvset, window = summary.rsvset, summary.window
    if not (rsvset.idle_timeout and assembled) or (window and now < window.start):
        return 0
    joined = cache.pods.of_set[rsvset.uid].values()
    in_use = any(cache.info(each.uid).owners or cache.assumed.by_holder[each.uid] for each in summary.live)
    if in_use or any(now < until.of_owner(cache, pod) for pod in joined):
        return 0
    return seconds(summary.recorded.idle_since) or math.ceil(now)
