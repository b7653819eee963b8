"""The core's one view of the features: may a reservation ask for room, where, and take owners."""

from collections.abc import Collection, Container

from dibs.api import Json
from dibs.model import Cache, Node, PendingPod, Placeholder, Pod, Reservation, ReservationInfo
from dibs.scheduling.bookings import guard, members
from dibs.scheduling.capacity import until
from dibs.scheduling.conditions import Cut
from dibs.scheduling.devices import filter as devices
from dibs.scheduling.fit import control_plane
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.protection import denials, lapses
from dibs.scheduling.queues import extensions, overflow, quota
from dibs.scheduling.sets import membership

admitted = quota.admitted
max_priority = quota.max_priority
closed_to_owners = membership.closed_to_owners
in_too_big_gang = membership.in_too_big_gang
next_window = membership.next_window
being_replaced = membership.outdated
siblings_being_packed = membership.siblings_being_packed
preempts_by_priority = members.preempts_by_priority
wasted_on = members.wasted_on
end_of_window = until.of_set
why_unprotected = denials.why_not_granted

claims_declined = devices.declined
claims_missing = devices.missing
claims_unready = devices.unready
claims_out_of_reach = devices.by_node
claim_template_error = devices.template_error
lacks_devices = devices.by_reservation
no_victims_for_claims = devices.no_victims
near_claims = devices.steer


def booked(cache: Cache, reservation: Reservation, node: Node, own: Container[str]) -> UnfitReason | None:
    """Why it would take room on this node that is confirmed to others, if so."""
    return guard.unfit_reason(cache, reservation, node, own)


def overflows_into_booked(
    cache: Cache, info: ReservationInfo, pod: Pod, others: Collection[Pod]
) -> UnfitReason | None:
    return guard.overflow(cache, info, pod, others)


def exceeds_queue_limit(
    cache: Cache, info: ReservationInfo, pod: Pod, others: Collection[Pod]
) -> UnfitReason | None:
    return overflow.unfit_reason(cache, info, pod, others)


def cut_short(cache: Cache, reservation: Reservation) -> Cut | None:
    return extensions.of_reservation(cache, reservation)


def to_come(cache: Cache, pod: Pod) -> str:
    """For the message of a pod that owns no reservation: the set or booking that it waits for."""
    return (
        membership.without_members(cache, pod)
        or next_window(cache, pod)
        or members.refused_booking(cache, pod)
    )


def is_still_needed(cache: Cache, ended: Reservation) -> bool:
    """Whether a reservation that has ended must outlast its retention time."""
    return membership.needed_by_set(cache, ended) or lapses.has_protected_owners(cache, ended.uid)


def may_preempt(cache: Cache, reservation: Reservation) -> bool:
    return membership.may_preempt(cache, reservation) and preempts_by_priority(cache, reservation)


def may_ask(cache: Cache, reservation: Reservation) -> bool:
    return (not reservation.set or membership.current(cache, reservation)) and admitted(cache, reservation)


def is_outdated(cache: Cache, reservation: Reservation, pod: Placeholder) -> bool:
    """Whether the template was edited, or the admission withdrawn, before status recorded the pod's node."""
    if reservation.node:
        return False
    return not reservation.matches_template(pod) or not (reservation.set or admitted(cache, reservation))


def is_preemptible(cache: Cache, reservation: Reservation) -> bool:
    """Whether its holds stay at its own priority, where more important pods can preempt them."""
    return reservation.yields or in_too_big_gang(cache, reservation)


def steer(cache: Cache, reservation: Reservation, pod: PendingPod) -> PendingPod:
    """The pod, kept to the nodes that the reservation's set and queue allow."""
    for feature in (membership, members, quota):
        pod = feature.steer(cache, reservation, pod)
    return pod


def steering_rules(cache: Cache, reservation: Reservation) -> Json:
    """What `steer` goes by. When it changes, an ask that waits is made anew."""
    barred = control_plane.barred_nodes(cache, reservation)
    rules = quota.affinity(cache, reservation) | membership.domain(cache, reservation)
    return rules | {"barred nodes": barred} if barred else rules
