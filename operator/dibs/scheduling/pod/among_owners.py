"""Inside a reusable reservation, an owner that does not fit evicts owners of lower priority.

The record is the list of nominees in the reservation's status. Victims are not stored: they are whoever
must still go for a nominee to fit behind those ahead of it, so a restart comes to the same answer.

The owner's own preemptionPolicy must allow it, and the evictions must be enough; under Restricted only the
restricted resources count. A wait outside that a bridge has caused does not count towards the 5 s. Room that
is freed for a nominee stays held however long the victims take, and only an owner of higher priority can take
it over. Two nominees never count on the same room, so three 2-CPU owners that come to a full reservation of
1-CPU pods evict six. A nomination is removed when its pod is bound or deleted, when it can no longer be met,
or when the reservation ends.
"""

import math
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from dibs.api.reservation import CurrentOwner, Phase
from dibs.model import Cache, Pod, Reservation, ReservationInfo
from dibs.scheduling import membership
from dibs.scheduling.actions import Action, Evict, ForgetPod, UpdateStatus
from dibs.scheduling.context import Context
from dibs.scheduling.fit import filters, resources, victims
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.pod import eligibility

# Of reservations that are alike, only so many are compared for their victims.
SAMPLE = 50


def victims_for(
    cache: Cache,
    info: ReservationInfo,
    pod: Pod,
    others: Collection[Pod],
    now: float,
    unevictable: Collection[str] = (),
) -> list[Pod] | None:
    """The owners that must yet be evicted for the pod to fit beside `others`; None if there is no way."""
    reservation, node = info.reservation, info.node
    own = cache.matcher.reservations_of(pod, pod.uid)
    if reservation.once or reservation.phase != Phase.AVAILABLE or reservation.spec_error or node is None:
        return None
    if not victims.may_preempt(cache, pod) or reservation.uid not in own or filters.declined(cache, pod):
        return None
    if membership.closed_to_owners(cache, reservation) or eligibility.refusal(cache, info, pod, node.labels):
        return None
    # A victim's devices may not be of the kind that the pod asks for.
    if node.serves_by_dra(pod.requests) or filters.unfit_reason(cache, pod, node, own):
        return None
    staying = [owner for owner in info.owners if not owner.leaving]
    movable = [owner for owner in staying if not victims.shielded(owner) and owner.uid not in unevictable]
    fixed = [*(owner for owner in staying if owner not in movable), *others]
    outside = resources.occupants(cache, node, without=[*info.occupants, *info.holds, *info.top_ups])

    def within(rest: list[Pod]) -> bool:
        return not eligibility.overflow(info.emptied(), pod, fixed + rest)

    def fits(rest: list[Pod]) -> bool:
        return within(rest) and not (
            resources.shortage(node, outside + fixed + rest, pod.requests)
            or eligibility.takes_from_others(cache, info.emptied(), pod, fixed + rest, now)
        )

    # Under Restricted nobody is evicted for a resource that comes from the node.
    test = fits if reservation.restricted is None else within
    found = victims.choose(movable, pod.priority, test, cache.budgets.near(movable))
    return found if found is not None and fits([owner for owner in movable if owner not in found]) else None


def choose(
    cache: Cache,
    pod: Pod,
    classes: Iterable[Sequence[Reservation]],
    skip: Container[str],
    coming: Callable[[ReservationInfo], list[Pod]],
    now: float,
) -> ReservationInfo | None:
    """The reservation in which the pod would displace the lowest and fewest owners."""

    def has_weaker(members: Sequence[Reservation]) -> bool:
        info = cache.info(members[0].uid)
        return any(owner.priority < pod.priority for owner in (*info.owners, *info.nominees))

    def options(members: Sequence[Reservation]) -> Iterator[tuple[Any, ReservationInfo]]:
        for info in (cache.info(each.uid) for each in members if each.uid not in skip):
            if (found := victims_for(cache, info, pod, others := coming(info), now)) is not None:
                highest = max((victim.priority for victim in found), default=-math.inf)
                yield (highest, len(found), eligibility.rank(info, pod, others)), info

    worthwhile = filter(has_weaker, classes) if victims.may_preempt(cache, pod) else ()
    found = [option for members in worthwhile for option in islice(options(members), SAMPLE)]
    return min(found, key=lambda option: option[0])[1] if found else None


def _victims_in_turn(cache: Cache, info: ReservationInfo, pod: Pod, ctx: Context) -> list[Pod] | None:
    """An assumed pod of lower priority will be sent back, so it does not count."""
    assumed = cache.assumed.by_holder[info.reservation.uid].values()
    ahead = info.ahead_of(pod, (each for each in assumed if each.priority >= pod.priority))
    return victims_for(cache, info, pod, ahead, ctx.now, ctx.unevictable)


def next_victims(cache: Cache, info: ReservationInfo, ctx: Context) -> list[Pod]:
    """Those of the first nominee that does not fit yet."""
    found = (_victims_in_turn(cache, info, nominee, ctx) for nominee in info.nominees)
    return next((each or [] for each in found if each != []), [])


def advance(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    """A nominee is on record, and a victim has its bridge, before anyone is evicted."""
    for nominee in info.nominees:
        if (found := _victims_in_turn(cache, info, nominee, ctx)) is None:
            return _record(info, [pod for pod in info.nominees if pod is not nominee])
        if found:
            covered = found[0].uid in info.covered
            return Evict(found[0], info.reservation, f"pod {nominee.title}") if covered else None
    proposed = (uid for uid, holder in cache.assumed.proposed.items() if holder == info.reservation.uid)
    for pod in sorted(filter(None, map(cache.pods.waiting.get, proposed)), key=lambda pod: -pod.priority):
        if _victims_in_turn(cache, info, pod, ctx) is None:
            return ForgetPod(pod, UnfitReason("with no owner that can be evicted"))
        return _record(info, [*info.nominees, pod])
    return None


def _record(info: ReservationInfo, nominees: list[Pod]) -> UpdateStatus:
    listed = [CurrentOwner(**pod.reference) for pod in sorted(nominees, key=lambda pod: -pod.priority)]
    status = info.reservation.status.model_copy(update={"nominations": listed or None})
    return UpdateStatus(info.reservation, status)
