"""Which borrowers are in the way of the owners that come to a reservation.

An owner that fits beside the borrowers evicts nobody, and nor does one whose room an earlier owner is leaving
within the stated time. Victims are chosen for the owners that have come, so a later owner's large victim can
free more than both need, and no eviction is taken back. Each member that gets a pod of a gang evicts at the
same time. dibs tries to keep CPU and memory that the reservation does not name for a waiting owner, but on a
full node a stranger can get them first.
"""

import math
from collections.abc import Collection, Sequence

from dibs.model import Cache, Node, Pod, ReservationInfo, amounts
from dibs.scheduling.fit import filters, resources, victims
from dibs.scheduling.fit.devices import matching
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.lending import terms


def fit_beside(
    cache: Cache,
    info: ReservationInfo,
    owners: Collection[Pod],
    staying: Collection[Pod],
    gone: Collection[Pod] = (),
) -> bool:
    """Whether these owners can join while these borrowers stay, once the earlier owners `gone` have left."""
    if (node := info.node) is None:
        return False
    needs = amounts.of(owners)
    remainder = amounts.left_of(info.amount, amounts.subtract(info.allocated, amounts.of(gone)))
    if resources.lacking(
        amounts.min_each(needs, remainder), amounts.subtract(remainder, amounts.of(staying))
    ):
        return False
    # What the reservation does not have comes from the node, where borrowers take room too.
    others = resources.occupants(cache, node, without=[*info.holds_and_borrowers, *info.top_ups, *gone])
    has_hold = not info.reservation.once and amounts.left_of(remainder, amounts.of([*owners, *staying]))
    slots = {"pods": (len(owners) + bool(has_hold)) * amounts.ONE}
    if resources.lacking({**needs, **slots}, resources.free(node, [*others, *staying])):
        return False
    evicted = [pod for pod in info.borrowers if pod not in staying]
    is_repelled = any(filter_without(cache, pod, evicted).unfit_reason(node) for pod in owners if pod.repels)
    return not is_repelled and _have_devices(info, node, owners, staying)


def filter_without(cache: Cache, owner: Pod, evicted: Collection[Pod]) -> filters.Filter:
    """The owner's filter, for the time after these borrowers have gone."""
    return filters.Filter(
        cache, owner, cache.matcher.reservations_of(owner, owner.uid, *(p.uid for p in evicted))
    )


def _have_devices(
    info: ReservationInfo, node: Node, owners: Collection[Pod], staying: Collection[Pod]
) -> bool:
    uids = {pod.uid for pod in staying}
    returned = (each for each in info.devices.lent if uids.isdisjoint(pod.uid for pod in each.consumers))
    demands = [demand for owner in owners for demand in matching.demands(owner, node)]
    return not isinstance(matching.choose([*info.devices.idle, *returned], demands), UnfitReason)


def choose(cache: Cache, info: ReservationInfo, coming: Collection[Pod]) -> list[Pod]:
    """The fewest that must yet be evicted: the lowest priority first, and the newest."""
    staying, owners = [borrower for borrower in info.borrowers if not borrower.leaving], list(coming)
    # Nobody is evicted for room that an earlier owner gives up in time.
    most = terms.stated(cache, info.reservation) - terms.MARGIN_SECONDS
    gone = [owner for owner in info.owners if owner.leaving and owner.grace <= most]

    def fit(rest: Collection[Pod]) -> bool:
        return fit_beside(cache, info, owners, rest, gone)

    while staying and owners and not fit(()):
        del owners[-1]  # It is judged again once those before it are in.
    if not (owners and staying) or fit(staying):
        return []
    if len(found := victims.choose(staying, victims.ANY_PRIORITY, fit) or []) != 1:
        return found
    in_turn = sorted(staying, key=lambda pod: (pod.priority, -(pod.bound_at or pod.created)))
    return [next(pod for pod in in_turn if fit([other for other in staying if other is not pod]))]


def cost(cache: Cache, info: ReservationInfo, pod: Pod, others: Collection[Pod]) -> tuple[bool, float, int]:
    """Lowest first: whether the owner would wait, its victims' highest priority, and their number."""
    if not info.borrowers or fit_beside(cache, info, [*others, pod], info.borrowers):
        return False, -math.inf, 0
    due = {victim.uid for victim in choose(cache, info, others)}
    more = [victim for victim in choose(cache, info, [*others, pod]) if victim.uid not in due]
    return True, max((victim.priority for victim in more), default=-math.inf), len(more)


def must_wait(
    cache: Cache, info: ReservationInfo, pod: Pod, going_in: Sequence[Pod], waiting: Sequence[Pod]
) -> bool:
    """Whether an owner waits for borrowers. It may pass the `waiting` ones if that does not delay them."""
    if not info.borrowers:
        return False
    if not fit_beside(cache, info, [*going_in, pod], info.borrowers):
        return fit_beside(cache, info, [*going_in, pod], ())
    staying = sorted(info.borrowers, key=lambda each: each.ends_at if each.leaving else math.inf)
    while waiting and staying and not fit_beside(cache, info, [*going_in, *waiting], staying):
        del staying[0]
    return bool(waiting) and not fit_beside(cache, info, [*going_in, *waiting, pod], staying)
