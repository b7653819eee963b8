"""Whether a pod may borrow, and from which reservation.

A borrower that is an owner joins as one. Any other goes to the fullest reservation that has enough, so that
whole members stay free. It gets no more than is idle of what the reservation names, and no device that it
lacks; CPU and memory that it does not name come from the node. A borrower uses up no allocateOnce reservation
and keeps no booking from being idle, but a reservation that has borrowers adopts no pod.

The 3 s beyond a borrower's grace period are for the kubelet's report and the handover. The webhook raises a
grace period of 0 to 1 s. A host port or required anti-affinity could keep an owner out, and another pod that
uses a shared claim would keep the devices. If another pod names the claim that was made for a borrower, dibs
cannot get those devices back, and the reservation shows a shortfall.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping

from dibs.api import names
from dibs.model import Cache, Node, Pod, Reservation, ReservationInfo, amounts
from dibs.model.custom_resource import LATEST
from dibs.scheduling import membership
from dibs.scheduling.capacity import guard, until
from dibs.scheduling.context import SETTLE_SECONDS
from dibs.scheduling.fit import filters, pod_groups, resources
from dibs.scheduling.fit.devices import filter as device_filter
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.lending import terms
from dibs.scheduling.protection import denials

WANTED = UnfitReason("wanted by an owner")
NOT_LENDING = UnfitReason("not lending now")
LEAVING = UnfitReason("about to move or give way")
# A window whose lead time begins so soon after a reservation has ended takes over its room.
FOLLOWS_SECONDS = 60
NO_CLASS = (
    f"it lacks the class {names.OWNER_CLASS}, which keeps strangers from preempting a borrower. Nothing lent "
    "when it was created, or the webhook was down. Create it again"
)


def is_wanted(cache: Cache, pod: Pod) -> bool:
    """Whether the webhook should make a new pod fit to borrow. Not while nothing lends."""
    return pod.is_borrower and terms.is_used(cache)


def obstacle(cache: Cache, pod: Pod) -> str:
    """Why no reservation could lend to a pod like this one, if so."""
    if pod.priority >= names.HIGHEST_PRIORITY:
        return "its priority is too high for it to be evicted"
    if amounts.ports(pod.requests):
        return "its host ports could keep an owner out"
    if pod.repels:
        return "its required pod anti-affinity could keep an owner out"
    if pod.pending and any(claim.shared for claim in pod.pending.resource_claims):
        return "another pod that shares its ResourceClaim could keep the devices"
    if pod_groups.min_count(cache, pod) > 1:
        return "it is part of a gang, and borrowers come and go one by one"
    return denials.BY_KUEUE if denials.ranked_by_kueue(pod) else ""


def why_unserved(cache: Cache, pod: Pod) -> str:
    """The same for a pod that exists, or that the webhook has seen."""
    is_routed = pod.has_owner_class and cache.config.only_dibs_binds(pod)
    return obstacle(cache, pod) or ("" if is_routed or not pod.version else NO_CLASS)


def would_borrow(cache: Cache, pod: Pod, reservation: str) -> bool:
    """Whether the pod would be a borrower in this reservation, and no owner."""
    is_owner = not pod.ignored and reservation in cache.matcher.reservations_of(pod)
    return pod.is_borrower and reservation in cache.reservations and not is_owner


def choose(
    cache: Cache,
    pod: Pod,
    now: float,
    failed: Mapping[str, UnfitReason],
    has_owner: Callable[[ReservationInfo], bool],
) -> tuple[ReservationInfo | None, Counter[UnfitReason]]:
    """The fullest lender that has room, which leaves whole ones free. Or what speaks against each."""
    against, fit = Counter[UnfitReason](), filters.Filter(cache, pod, {pod.uid})
    lenders = (cache.info(uid) for uid in cache.reservations.lending if would_borrow(cache, pod, uid))
    roomy = []
    for info in lenders:
        coming = cache.assumed.by_holder[info.reservation.uid].values()
        if quick := _too_slow(cache, info, pod) or _too_small(info, pod, coming):
            against[quick] += 1
        else:
            roomy.append((_emptiness(info, pod, coming), info, coming))
    for _, info, coming in sorted(roomy, key=lambda each: each[0]):
        found = unfit_reason(cache, info, pod, coming, now, fit) or failed.get(info.reservation.uid)
        found = found or (WANTED if has_owner(info) else None)
        if found is None:
            return info, against
        against[found] += 1
    return None, against


def _emptiness(info: ReservationInfo, pod: Pod, coming: Collection[Pod]) -> tuple[bool, float, float, str]:
    idle = amounts.subtract(info.unlent, amounts.of([*coming, pod]))
    left = sum(idle.get(name, 0) / whole for name, whole in info.amount.items() if name in pod.requests)
    return not (info.occupants or coming), left, info.reservation.created, info.reservation.name


def unfit_reason(
    cache: Cache,
    info: ReservationInfo,
    pod: Pod,
    others: Collection[Pod],
    now: float,
    fit: filters.Filter | None = None,
) -> UnfitReason | None:
    """Why the pod cannot borrow now, beside the `others` that are on their way in."""
    reservation, node = info.reservation, info.node
    # Nothing is lent before the status says so.
    lends = reservation.status.reclaim_within and terms.in_force(cache, reservation, now)
    if not (node and lends and reservation.ready) or membership.closed_to_owners(cache, reservation):
        return NOT_LENDING
    if info.nominees or cache.assumed.owners_in(reservation.uid):
        return WANTED
    if reservation.unschedulable:
        return UnfitReason("unschedulable")
    if info.moving or cache.pods.closed(node.name):
        return LEAVING
    staying = resources.occupants(cache, node, without=[*info.holds, *info.top_ups])
    return (
        _too_slow(cache, info, pod)
        or _too_small(info, pod, others)
        or _is_taken_over(cache, reservation, node, pod, now)
        or device_filter.by_reservation(info, node, pod, others, is_loan=True)
        or (fit or filters.Filter(cache, pod, {pod.uid})).unfit_reason(node)
        or resources.shortage(node, [*staying, *others], pod.requests)
        or guard.overflow(cache, info, pod, [*info.borrowers, *others], now)
    )


def _too_slow(cache: Cache, info: ReservationInfo, pod: Pod) -> UnfitReason | None:
    if not (within := terms.stated(cache, info.reservation)):
        return NOT_LENDING
    if pod.grace <= (most := max(within - terms.MARGIN_SECONDS, 0)) and most:
        return None
    detail = f"it is {pod.grace}s, and reclaim-within {within:g}s allows {most:g}s"
    return UnfitReason("due back too soon for the pod's grace period", detail, int(within))


def _too_small(info: ReservationInfo, pod: Pod, others: Collection[Pod]) -> UnfitReason | None:
    """CPU and memory that the reservation does not name come from the node."""
    if info.amount.keys().isdisjoint(pod.requests):
        return UnfitReason("reserving nothing that the pod requests")
    needs = {name: value for name, value in pod.requests.items() if name in info.amount or "/" in name}
    return resources.lacking(needs, amounts.subtract(info.unlent, amounts.of(others)))


def _is_taken_over(
    cache: Cache, reservation: Reservation, node: Node, pod: Pod, now: float
) -> UnfitReason | None:
    """A window that follows the reservation clears the node in its lead time, which must be long enough."""
    end = until.held(cache, reservation)
    for key in cache.calendar.nodes.get(node.name, ()) if end < LATEST else ():
        schedule = cache.calendar.entries[key].times.schedule
        window = schedule.starting_after(end - 1)
        if window and window.start - schedule.lead <= end + FOLLOWS_SECONDS:
            if schedule.lead < pod.grace + SETTLE_SECONDS + terms.MARGIN_SECONDS:
                return UnfitReason("before a window whose lead time is too short for the pod's grace period")
            if key in cache.calendar.tentative:
                return UnfitReason("before a tentative window, which might not be able to evict the pod")
            if end < now + FOLLOWS_SECONDS:
                return LEAVING
    return None
