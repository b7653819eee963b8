"""Which reservations lend, from when, and how long their owners wait at most.

A window lends from 5 s after its start, so that it starts with all its room. A reservation that yields does
not lend, nor does the set of a Kueue Workload. Where a reservation lends, Ready=True means that an owner
could run within the stated time, and the message says so.
"""

import math

from dibs.api import durations
from dibs.model import Cache, Reservation, ReservationInfo, pods, queues
from dibs.model.accounting.records import ON_TIME_SECONDS
from dibs.model.custom_resource import LATEST
from dibs.scheduling import membership

# What an owner waits beyond a borrower's grace period: for the kubelet's report, and for the handover.
MARGIN_SECONDS = 3


def stated(cache: Cache, reservation: Reservation) -> float:
    """The annotation, or else what the queue says. 0 if the reservation does not lend."""
    if reservation.reclaim_within is not None:
        return reservation.reclaim_within
    return queues.ancestors(cache.queues, reservation.queue).reclaim_within or 0


def begins_at(cache: Cache, reservation: Reservation) -> float:
    """A window starts with all its room, for the owners that come on time."""
    start = pods.timestamp(reservation.slot.window_start) if reservation.slot else 0
    return start + ON_TIME_SECONDS if start and stated(cache, reservation) else 0


def in_force(cache: Cache, reservation: Reservation, now: float) -> float:
    """As `stated`, but 0 while the reservation may have no borrowers."""
    if not (within := stated(cache, reservation)) or now < begins_at(cache, reservation):
        return 0
    # A borrower would not yield as its holds do, and could not pass to the member's successor.
    return (
        0
        if membership.is_preemptible(cache, reservation) or membership.outdated(cache, reservation)
        else within
    )


def longest_wait(cache: Cache, info: ReservationInfo, now: float) -> int:
    """For the status. A reservation that has stopped lending may still wait for its last borrowers."""
    leaving = (borrower.grace + MARGIN_SECONDS for borrower in info.borrowers)
    return math.ceil(in_force(cache, info.reservation, now) or max(leaving, default=0))


def longest_grace(cache: Cache, reservation: Reservation) -> int:
    """For a borrower. Once the reservation has stopped lending, what its status has promised still holds."""
    within = stated(cache, reservation) or durations.parse(reservation.status.reclaim_within or 0)
    return max(int(within - MARGIN_SECONDS), 1) if within else LATEST


def is_used(cache: Cache) -> bool:
    """Whether anything in the cluster lends, or will once it has its room."""
    members = (task.member for rsvset in cache.sets.values() for task in rsvset.tasks if rsvset.live)
    live = (reservation for reservation in cache.reservations.values() if reservation.live)
    return bool(cache.reservations.lending) or any(
        each.reclaim_within for some in (cache.queues.values(), members, live) for each in some
    )
