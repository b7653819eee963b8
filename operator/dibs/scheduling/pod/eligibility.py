"""Whether an owner may join a reservation, and which one it should."""

from collections.abc import Collection

from dibs.api import names, quantities, selectors
from dibs.api.annotations import ReservationAffinity
from dibs.api.reservation import Phase
from dibs.model import Amounts, Cache, Node, Pod, Reservation, ReservationInfo, amounts
from dibs.scheduling import membership
from dibs.scheduling.capacity import guard
from dibs.scheduling.conditions import Reason
from dibs.scheduling.fit import booked_devices, filters, resources
from dibs.scheduling.fit.devices import filter as device_filter
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.lending import victims
from dibs.scheduling.queues import overflow as queue_overflow

UNSCHEDULABLE = {"key": names.CORDON, "effect": "NoSchedule"}
PLACING = UnfitReason("being placed", transient=True)
USED = UnfitReason("taken by another owner")
BEING_PLACED = ("", Reason.PLACING, Reason.HOLD_LOST, Reason.NODE_UNAVAILABLE)


def unfit_reason(
    cache: Cache, info: ReservationInfo, pod: Pod, others: Collection[Pod], fit: filters.Filter, now: float
) -> UnfitReason | None:
    """Why the pod cannot join now, beside the `others` that are on their way in."""
    reservation = info.reservation
    if reservation.once and (info.used_by or others):
        return USED
    if closed := membership.closed_to_owners(cache, reservation):
        return closed
    if info.node is None or reservation.phase != Phase.AVAILABLE or reservation.spec_error:
        return _not_available(cache, info, pod, others)
    if info.borrowers and pod.repels:
        fit = victims.filter_without(cache, pod, info.borrowers)
    return (
        device_filter.by_reservation(info, info.node, pod, others)
        or refusal(cache, info, pod, info.node.labels)
        or overflow(info, pod, others)
        or fit.unfit_reason(info.node)
        or _no_room(cache, info, info.node, pod, others)
        or takes_from_others(cache, info, pod, others, now)
    )


def takes_from_others(
    cache: Cache, info: ReservationInfo, pod: Pod, others: Collection[Pod], now: float
) -> UnfitReason | None:
    """Why a queue's limit or a confirmed window forbids what the pod needs beyond the reservation."""
    over_limit = queue_overflow.unfit_reason(cache, info, pod, others, now)
    return over_limit or guard.overflow(cache, info, pod, others, now)


def on_any_node(
    cache: Cache,
    info: ReservationInfo,
    pod: Pod,
    others: Collection[Pod],
    unfit_reason: UnfitReason,
    now: float,
) -> bool:
    """Whether what rules out one reservation holds for its whole equivalence class."""
    if info.node is None or info.reservation.phase != Phase.AVAILABLE or info.reservation.spec_error:
        return True
    if membership.closed_to_owners(cache, info.reservation) or unfit_reason is USED:
        return True
    if unfit_reason in (refusal(cache, info, pod, None), overflow(info, pod, others)):
        return True
    return unfit_reason == queue_overflow.unfit_reason(cache, info, pod, others, now)


def _not_available(cache: Cache, info: ReservationInfo, pod: Pod, others: Collection[Pod]) -> UnfitReason:
    reservation = info.reservation
    reason = reservation.reason
    if reservation.spec_error or reservation.fatal_error:
        return UnfitReason("with an invalid spec")
    if reservation.phase == Phase.AVAILABLE or reason in BEING_PLACED:
        # Its node's labels are not known yet, so a pod's selectors get the benefit of the doubt.
        return refusal(cache, info, pod, None) or overflow(info, pod, others) or PLACING
    return UnfitReason("not available", reason)


def capped(info: ReservationInfo) -> Amounts:
    """The reserved amounts that the policy looks at. A Booking's share of CPU and memory caps nobody."""
    reservation = info.reservation
    if only := reservation.restricted:
        return {name: value for name, value in info.amount.items() if name in only}
    unnamed = {"cpu", "memory"}.difference(reservation.template.requests) if reservation.booking_name else ()
    return {name: v for name, v in info.amount.items() if name not in unnamed} if unnamed else info.amount


def refusal(
    cache: Cache, info: ReservationInfo, pod: Pod, node_labels: selectors.Labels | None
) -> UnfitReason | None:
    """The rules that do not depend on who else is in."""
    reservation = info.reservation
    affinity = pod.pending.affinity if pod.pending else None
    if affinity and affinity.name:
        if affinity.name not in reservation.known_as:
            return UnfitReason("not the one that the pod names")
    elif affinity:
        tolerations = [each.model_dump() for each in affinity.tolerations]
        if node_labels is not None and not _selects(affinity, reservation, node_labels):
            return UnfitReason("not selected by the pod's reservation affinity")
        if reservation.unschedulable and selectors.untolerated([UNSCHEDULABLE], tolerations):
            return UnfitReason("unschedulable")
        if taint := selectors.untolerated(reservation.taints, tolerations):
            return UnfitReason("with an untolerated taint", taint)
    elif reservation.unschedulable:
        return UnfitReason("unschedulable")
    elif not pod.booking and capped(info).keys().isdisjoint(pod.requests):
        return UnfitReason("reserving nothing that the pod requests")
    if wasted := booked_devices.unfit_reason(cache, reservation, pod):
        return wasted
    for name in pod.pending.exact if pod.pending else ():
        if pod.requests.get(name) != info.amount.get(name):
            wanted, have = (quantities.show(name, each.get(name, 0)) for each in (pod.requests, info.amount))
            return UnfitReason("not an exact match", f"{name}: requests {wanted}, {have} reserved")
    return None


def _selects(affinity: ReservationAffinity, reservation: Reservation, node_labels: selectors.Labels) -> bool:
    labels = {**node_labels, **reservation.labels}
    if not selectors.matches(selectors.equal_to(affinity.reservation_selector), labels):
        return False
    if affinity.required is None:
        return True
    terms = [term.model_dump(by_alias=True) for term in affinity.required.reservation_selector_terms]
    return selectors.any_term(terms, reservation.name, labels)


def overflow(info: ReservationInfo, pod: Pod, others: Collection[Pod]) -> UnfitReason | None:
    most = info.reservation.max_owners
    if most is not None and len(info.owners) + len(others) >= most:
        return UnfitReason("at the limit of owners", f"pods: {most}")
    if info.reservation.restricted is None:
        return None
    limits = capped(info)
    needs = {name: value for name, value in pod.requests.items() if name in limits}
    return resources.lacking(needs, amounts.subtract(info.remainder, amounts.of(others)))


def _no_room(
    cache: Cache, info: ReservationInfo, node: Node, pod: Pod, others: Collection[Pod]
) -> UnfitReason | None:
    """What the holds and the borrowers do not cover has to come from the node."""
    going = [each for each in (*info.holds_and_borrowers, *info.top_ups) if each.node]
    staying = amounts.subtract(cache.pods.used(node.name), amounts.load(going))
    used = amounts.total([staying, amounts.load(others)])
    if resources.shortage_beside(node, used, {}):
        return UnfitReason("on a node that is at its limit of pods", node.name)
    return resources.shortage_beside(node, used, pod.requests)


def score(info: ReservationInfo, pod: Pod, others: Collection[Pod]) -> int:
    """How full the reservation would be, from 0 to 100."""
    after = amounts.total([info.allocated, pod.requests, *(other.requests for other in others)])
    shares = [
        100 * after.get(name, 0) // whole if after.get(name, 0) <= whole else 0
        for name, whole in info.amount.items()
    ]
    return sum(shares) // max(len(shares), 1)


def rank(info: ReservationInfo, pod: Pod, others: Collection[Pod]) -> tuple[bool, int, int, float, str]:
    """Lowest first: by order, then the best fit, then the oldest."""
    reservation = info.reservation
    order, fit = reservation.order, score(info, pod, others)
    return not order, order, -fit, reservation.created, reservation.name
