"""Why a pod that owns a protecting reservation does not get the class dibs-owner."""

from dibs.api import kueue, quantities
from dibs.model import Cache, Pod, Reservation, amounts
from dibs.scheduling.fit import resources

KUEUE_PRIORITY = "kueue.x-k8s.io/priority-class"
BY_KUEUE = f"Kueue would rank it by the class dibs-owner, as it lacks the label {KUEUE_PRIORITY}"
# Kueue's webhook marks the pods of these controllers, and bare ones, and reads their priority from each pod.
RANKED_BY_POD = ("ReplicaSet", "Deployment")


def why_not_granted(cache: Cache, pod: Pod, reservation: Reservation) -> str:
    """For an owner that lacks the class. What the webhook saw when the pod was created is not recorded."""
    if ranked_by_kueue(pod):
        return BY_KUEUE
    reserved = cache.amount(reservation)
    if not resources.covers(reserved, [pod]):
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
    gated = any(gate["name"] == kueue.GATE for gate in pod.spec.get("schedulingGates") or ())
    plain = all(controller.kind in RANKED_BY_POD for controller in pod.controllers)
    return (gated or (plain and kueue.QUEUE in pod.labels)) and not pod.labels.get(KUEUE_PRIORITY)
