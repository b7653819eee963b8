"""Which new pod gets the class dibs-owner."""

from collections.abc import Iterator

from dibs.api import names, quantities
from dibs.model import Cache, Pod, Reservation, ReservationInfo, amounts, reservation_info
from dibs.scheduling.pod import eligibility, routing, schedule
from dibs.scheduling.pod.schedule import Others
from dibs.scheduling.protection.lapses import covers

KUEUE_GATE = "kueue.x-k8s.io/admission"
KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
KUEUE_PRIORITY = "kueue.x-k8s.io/priority-class"
# Kueue's webhook marks the pods of these controllers, and bare ones, and reads their priority from each pod.
RANKED_BY_POD = ("ReplicaSet", "Deployment")


def granted_by(cache: Cache, pod: Pod, others: Others, first_choice: str = "") -> Reservation | None:
    """The reservation that gives the pod the class, if any. It is routed to `first_choice`."""
    if pod.priority >= names.HIGHEST_PRIORITY or pod.ignored or ranked_by_kueue(pod):
        return None
    classes = [[cache.reservations[first_choice]]] if first_choice else schedule.classes_of(cache, pod)
    protecting = [members for members in classes if cache.config.protects(members[0])]
    for info, unfit_reason, _ in routing.candidates(cache, pod, protecting, others):
        earlier = [*info.owners, *info.ahead_of(pod, others(info.reservation.uid))]
        if unfit_reason is None and covers(info.amount, [pod, *filter(_takes_protected_room, earlier)]):
            return info.reservation
    for info in _awaited(cache, pod) if pod.requires_reservation else ():
        suits = covers(info.amount, [pod]) and not eligibility.refusal(info, pod, None)
        if suits and cache.config.protects(info.reservation):
            return info.reservation
    return None


def why_not_granted(cache: Cache, pod: Pod, reservation: Reservation) -> str:
    """For an owner that lacks the class. What the webhook saw when the pod was created is not recorded."""
    if ranked_by_kueue(pod):
        return f"Kueue would rank it by that class, as it lacks the label {KUEUE_PRIORITY}"
    reserved = cache.amount(reservation)
    if not covers(reserved, [pod]):
        for name, value in sorted(amounts.resources(pod.requests).items()):
            if value > reserved.get(name, 0) and (name in reserved or "/" in name):
                needs, has = (quantities.show(name, each) for each in (value, reserved.get(name, 0)))
                return f"it requests {name} {needs}, and the reservation has {has}"
        return "it requests nothing that the reservation has"
    room = "" if pod.requires_reservation else " or had no room for it"
    return f"when it was created, the reservation did not exist{room}, or the webhook was down"


def ranked_by_kueue(pod: Pod) -> bool:
    """Whether Kueue would take the pod's class for its place in Kueue's queue, and preempt by it.

    Kueue's gate shows that for sure, but only when the API server calls dibs's webhook a second time.
    """
    gated = any(gate["name"] == KUEUE_GATE for gate in pod.spec.get("schedulingGates") or ())
    plain = all(controller.kind in RANKED_BY_POD for controller in pod.controllers)
    return (gated or (plain and KUEUE_QUEUE in pod.labels)) and not pod.labels.get(KUEUE_PRIORITY)


def _takes_protected_room(owner: Pod) -> bool:
    """A pod that has yet to be bound is taken to get the class too."""
    return not owner.leaving and (owner.protected or not owner.holder)


def _awaited(cache: Cache, pod: Pod) -> Iterator[ReservationInfo]:
    """One of each kind of reservation that the pod owns, with the members that a set has yet to make."""
    for members in schedule.classes_of(cache, pod):
        yield cache.info(members[0].uid)
    for uid in cache.sets.scheduled.reservations_of(pod):
        for member in (task.member for task in cache.sets[uid].tasks):
            if any(rule.matches(pod) for rule in member.rules):
                yield reservation_info.derive(member, cache.amount(member), [], cache.nodes, [])
