"""Who may be evicted."""

from dibs.api import Role
from dibs.model import Cache, Pod, Reservation
from dibs.scheduling.fit import victims


def entitled(cache: Cache, reservation: Reservation) -> bool:
    spec = reservation.template.spec
    if (
        not victims.may_preempt(cache, reservation.template)
        or reservation.spec_error
        or reservation.must_adopt
        or spec.get("resourceClaims")  # dibs cannot tell whose devices would do.
    ):
        return False
    if name := spec.get("priorityClassName"):
        return name in cache.priority_classes and cache.priority_classes[name].preempts
    return spec.get("priority") is not None


def protected(cache: Cache, pod: Pod) -> bool:
    if pod.role:
        return pod.role is Role.BRIDGE
    owned = cache.reservations.get(pod.reservation)
    return pod.protected or victims.shielded(pod) or (owned is not None and owned.live)
