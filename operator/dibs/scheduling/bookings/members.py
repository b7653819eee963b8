"""What its set's confirmation means for a member, and for a pod that would own one."""

from dibs.api import names
from dibs.model import Cache, PendingPod, Pod, Reservation, ReservationInfo, amounts, steering
from dibs.scheduling.fit.reasons import UnfitReason


def confirmed_nodes(cache: Cache, member: Reservation) -> dict[str, int]:
    """By node: for how many members of its task the calendar has room there."""
    rsvset = cache.sets.get(member.set) if member.slot else None
    return rsvset.confirmed_nodes.get(member.slot.task, {}) if rsvset and member.slot else {}


def own_node(cache: Cache, member: Reservation) -> str:
    """Each index has its own place among the confirmed nodes, so that members do not race for one."""
    index = member.slot.index if member.slot else 0
    for node, count in confirmed_nodes(cache, member).items():
        if (index := index - count) < 0:
            return node
    return ""


def steer(cache: Cache, member: Reservation, pod: PendingPod) -> PendingPod:
    node = own_node(cache, member)
    return steering.preferring(pod, steering.by_name("In", node)) if node else pod


def preempts_by_priority(cache: Cache, member: Reservation) -> bool:
    """A booking, or a set with confirmed nodes, evicts only there and as late as it can."""
    rsvset = cache.sets.get(member.set)
    return rsvset is None or not (rsvset.booking or rsvset.confirmed_nodes)


def wasted_on(info: ReservationInfo, pod: Pod) -> UnfitReason | None:
    """Any pod of a namespace may own its booking, and one without devices must not use a member up."""
    if info.reservation.once and names.BOOKING_UID in info.reservation.labels:
        devices = [name for name in amounts.resources(info.amount) if "/" in name]
        if devices and pod.requests.keys().isdisjoint(devices):
            return UnfitReason("booked for devices that the pod does not request", ", ".join(devices))
    return None


def refused_booking(cache: Cache, pod: Pod) -> str:
    own = sorted(cache.bookings[uid].name for uid in cache.bookings.refused.reservations_of(pod))
    return f"booking {own[0]} is not confirmed" if own else ""
