"""The end of a window: `atEnd: Evict`, and `idleTimeout`."""

import math
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass

from dibs.model import Cache, Pod, Reservation
from dibs.model.custom_resource import LATEST, instant, seconds
from dibs.model.memberships import Membership
from dibs.scheduling.actions import RequeueAt
from dibs.scheduling.admission import overstayers
from dibs.scheduling.bookings import succession
from dibs.scheduling.capacity import successors, until
from dibs.scheduling.fit import booked_devices
from dibs.scheduling.sets.member_summary import MemberSummary

# Owners are warned this long before the end.
NOTICE_SECONDS = 600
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
        awaited = succession.awaited(cache, (pod.node for pod, _ in due), uid, now)
        if not (due := [(pod, end) for pod, end in due if pod.node not in awaited]):
            return RequeueAt(now + succession.POLL_SECONDS)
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
    return RequeueAt(min((each for each in times if now < each < LATEST), default=math.inf))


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
    owners = [pod for pod in cache.pods.of_set[rsvset.uid].values() if now < until.of_owner(cache, pod)]
    for member in summary.live:
        owners += [*cache.info(member.uid).owners, *cache.assumed.owners_in(member.uid)]
    if any(booked_devices.is_use(cache, rsvset, pod) for pod in owners):
        return 0
    return seconds(summary.recorded.idle_since) or math.ceil(now)
