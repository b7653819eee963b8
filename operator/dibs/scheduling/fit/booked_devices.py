"""Keeps a Booking of devices for the pods that request them.

By default every pod of a namespace owns its Bookings. One that needs no device would take room from those
that do, keep the Booking from being idle, and be evicted at its end. So it joins only if it has asked to.
"""

from collections.abc import Iterable

from dibs.api.reservation import Phase
from dibs.model import Cache, Pod, Reservation, ReservationSet, amounts
from dibs.scheduling.fit.reasons import UnfitReason

NOT_REQUESTED = "booked for devices that the pod does not request"


def unfit_reason(cache: Cache, member: Reservation, pod: Pod) -> UnfitReason | None:
    """Why the devices that the pod requests, or its lack of them, keep it out of a Booking's member."""
    if not member.booking_name:
        return None
    if own := _devices(cache, [member]):
        # A pod without devices must not use a member up, even if it has asked to join.
        is_welcome = _requests_any(cache, pod, own) or (pod.requires_reservation and not member.once)
        return None if is_welcome else UnfitReason(NOT_REQUESTED, ", ".join(sorted(own)))
    rsvset = cache.sets.get(member.set)
    if not (rsvset and (booked := _of_set(cache, rsvset))):
        return None
    if _requests_any(cache, pod, booked):
        return UnfitReason("without the devices that the pod requests")
    is_singled_out = any(rule.narrows_namespace and rule.matches(pod) for rule in member.rules)
    is_welcome = pod.requires_reservation or is_singled_out
    return None if is_welcome else UnfitReason(NOT_REQUESTED, ", ".join(sorted(booked)))


def is_use(cache: Cache, rsvset: ReservationSet, owner: Pod) -> bool:
    """Whether an owner keeps the set from being idle. In a Booking of devices, it must have one of them."""
    booked = _of_set(cache, rsvset) if rsvset.booking else set()
    return not booked or _requests_any(cache, owner, booked)


def is_meant_for(cache: Cache, rsvset: ReservationSet, pod: Pod) -> bool:
    """Whether the pod is among the set's owners, and is no bystander that only shares its namespace."""
    return any(
        rule.matches(pod)
        and (rule.narrows_namespace or pod.requires_reservation or is_use(cache, rsvset, pod))
        for rule in rsvset.rules
    )


def runs_beside(cache: Cache, pod: Pod, now: float) -> bool:
    """Whether a pod runs outside the Booking that its label names, as that is open and has no member for it.

    That is a launcher whose workers each use up a member. It would otherwise wait for ever.
    """
    booking = cache.bookings.named(pod.namespace, pod.booking) if pod.booking else None
    rsvset = cache.sets.of_booking.get(booking.uid) if booking else None
    if not (rsvset and rsvset.times and rsvset.times.window(now)) or is_use(cache, rsvset, pod):
        return False
    is_open = rsvset.assembled or rsvset.phase == Phase.SUCCEEDED
    return is_open and all(unfit_reason(cache, task.member, pod) for task in rsvset.tasks)


def _of_set(cache: Cache, rsvset: ReservationSet) -> set[str]:
    return _devices(cache, (task.member for task in rsvset.tasks))


def _devices(cache: Cache, members: Iterable[Reservation]) -> set[str]:
    return {name for member in members for name in amounts.resources(cache.amount(member)) if "/" in name}


def _requests_any(cache: Cache, pod: Pod, devices: set[str]) -> bool:
    """A claim that is allocated is not among a waiting pod's requests, though the pod shares its devices."""
    shares_a_claim = pod.pending and any(claim.holder for claim in pod.pending.resource_claims)
    return bool(shares_a_claim) or not devices.isdisjoint(cache.devices.with_claims([pod]))
