"""For how long the class protects a bound pod. dibs marks one that it does not protect with a condition."""

import math
from dataclasses import dataclass

from dibs.api.reservation import Phase
from dibs.model import Cache, Pod, Reservation
from dibs.model.custom_resource import LATEST, seconds
from dibs.model.protection import Lapse
from dibs.scheduling.actions import RequeueAt
from dibs.scheduling.capacity import left_behind, successors, until
from dibs.scheduling.fit import resources

CAUSES: dict[str, str] = {
    Lapse.OUTSIDE: "runs outside any reservation",
    Lapse.DELETED: "has outlasted a reservation or booking that was deleted",
    Lapse.ENDED: "has outlasted its reservation or window",
    Lapse.BEYOND: "needs more than its reservation has left for protected owners",
    Lapse.NO_LOAN: "is a borrower that has no lent room",
}


@dataclass(frozen=True)
class MarkPod:
    pod: Pod
    lapse: Lapse | None  # None if the class protects it again


def next_action(cache: Cache, owner_group: str, now: float) -> MarkPod | RequeueAt:
    """For the pods of the class in one reservation, or for one that is in none."""
    reservation, protected, due = cache.reservations.get(owner_group), list[Pod](), float(LATEST)
    info = cache.info(owner_group) if reservation else None
    # These records have the devices of the owners' claims among their requests.
    owners = {pod.uid: pod for pod in info.owners} if info else {}
    dead = [pod for pod in info.left_behind if pod not in left_behind.counted(cache, info)] if info else []
    pods = (pod for pod in cache.pods.with_owner_class[owner_group].values() if not pod.leaving)
    for pod in sorted(pods, key=lambda pod: (bool(pod.lapse), pod.bound_at or math.inf, pod.uid)):
        if successors.awaits_adoption(cache, pod, now):
            due = min(due, now + successors.RECHECK_SECONDS)
            continue
        if until.is_due_for_eviction(cache, pod, now):
            due = min(due, until.overstays_from(cache, pod))
            continue
        lapse = _lapse(cache, reservation, pod, now)
        if reservation and not (lapse or pod.borrows):
            if resources.covers(cache.amount(reservation), [*protected, owner := owners.get(pod.uid, pod)]):
                protected += [] if pod in dead else [owner]
                due = min(due, protection_end(cache, reservation, pod))
            else:
                lapse = Lapse.BEYOND
        if (lapse or "") != pod.lapse:
            return MarkPod(pod, lapse)
    return RequeueAt(due if due < LATEST else math.inf)


def _lapse(cache: Cache, reservation: Reservation | None, pod: Pod, now: float) -> Lapse | None:
    if pod.borrows:
        return None if reservation and reservation.live else Lapse.NO_LOAN
    if pod.class_for_borrowing and not (reservation and cache.config.protects(reservation)):
        return Lapse.NO_LOAN
    if not pod.holder:
        return Lapse.OUTSIDE
    if reservation is None or reservation.deleting:
        return Lapse(pod.lapse) if pod.lapse == Lapse.ENDED else _without_reservation(cache, pod, now)
    over = reservation.phase in (Phase.EXPIRED, Phase.FAILED) or now >= protection_end(
        cache, reservation, pod
    )
    return Lapse.ENDED if over else None


def _without_reservation(cache: Cache, pod: Pod, now: float) -> Lapse:
    """dibs itself deletes the members of a set that has ended."""
    rsvset = cache.sets.get(pod.membership.set) if pod.membership else None
    return Lapse.ENDED if (rsvset and rsvset.ended) or now >= until.of_owner(cache, pod) else Lapse.DELETED


def protection_end(cache: Cache, reservation: Reservation, owner: Pod) -> float:
    """An owner that has used up a reservation is protected for as long as the queue had admitted that."""
    if owner.membership and owner.membership.end:
        return until.of_owner(cache, owner)
    if reservation.live or not reservation.queue:
        return LATEST
    rsvset = cache.sets.get(reservation.set)
    return seconds(rsvset.status.expires_at if rsvset else reservation.status.expires_at) or LATEST


def has_protected_owners(cache: Cache, reservation: str) -> bool:
    return any(pod.protected for pod in cache.pods.with_owner_class[reservation].values())


def queue_of(cache: Cache, pod: Pod) -> str:
    """The queue that an owner, or a pod of the class, counts against once no reservation stands for it."""
    if pod.membership:
        return pod.membership.queue
    if pod.class_queue is not None:
        return pod.class_queue
    if reservation := cache.reservations.get(pod.holder):
        return reservation.queue
    return queue_of_namespace(cache, pod.namespace)


def queue_of_namespace(cache: Cache, namespace: str) -> str:
    return min((name for name, queue in cache.queues.items() if namespace in queue.namespaces), default="")


def message(pod: Pod, lapse: str) -> str:
    cause = CAUSES.get(lapse, "is outside a live reservation")
    return f"The pod {cause}, so {consequence(pod)}"


def consequence(pod: Pod) -> str:
    return (
        f"the class dibs-owner does not protect it. It has its own priority, {pod.priority}, "
        "and dibs preempts it for a pod of a higher one"
    )
