"""The users' pods on a node, in the time for which no reservation or window stands for them."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from dibs.model import Amounts, Cache, Pod, Reservation, amounts
from dibs.model.bookings.occupancy import Use
from dibs.model.custom_resource import LATEST
from dibs.model.pods import shared
from dibs.model.workloads import job_of
from dibs.scheduling.capacity import room, successors, until
from dibs.scheduling.fit import victims

# A window is on time if the last pod in its way is told to be gone no later than this after its start.
LATE_SECONDS = 3
# A pod that is still there so long after its end may stay for ever, as under a finalizer.
STUCK_SECONDS = 60


class Tenant(NamedTuple):
    pod: Pod
    amount: Amounts
    begin: float  # when its reservation or window ceases to stand for it, or 0
    end: float  # it is in the way of a window that starts before this, unless dibs evicts it for that
    reserved_until: float  # it is not evicted before this
    next_set: str = ""  # the set that it carries over into

    @property
    def use(self) -> Use:
        return Use(self.begin, self.end, self.amount, self.pod.uid)


class Census:
    """The users' pods of one node, with one sum for the many that belong nowhere and have no known end."""

    def __init__(self, cache: Cache, node: str) -> None:
        self._cache, self._node = cache, node

    @cached_property
    def pods(self) -> list[Pod]:
        return [p for p in self._cache.pods.on_node[self._node].values() if not (p.role or p.permanent)]

    @cached_property
    def ordinary(self) -> list[Pod]:
        return [pod for pod in self.pods if not self._is_special(pod)]

    @cached_property
    def special(self) -> list[Pod]:
        return [pod for pod in self.pods if self._is_special(pod)]

    def _is_special(self, pod: Pod) -> bool:
        return bool(pod.holder or pod.asks_to_borrow or known_end(self._cache, pod))

    @cached_property
    def lasting(self) -> list[Use]:
        """What the ordinary pods take."""
        total = amounts.total(room.taken_by(self._cache, pod) for pod in self.ordinary)
        return [Use(0, LATEST, shared(total), "")] if total else []

    @cached_property
    def last_bound(self) -> float:
        """When the newest ordinary pod came."""
        return max((pod.bound_at or pod.created for pod in self.ordinary), default=0)


def censuses(cache: Cache) -> Mapping[str, Census]:
    return cache.scans.of("census", lambda node: Census(cache, node.name), at_once=True)


def among(cache: Cache, node: str, pods: Iterable[Pod], now: float) -> list[Tenant]:
    """These pods of the node as tenants."""
    pods, coming = list(pods), {}
    if any(pod.membership for pod in pods):
        coming = {pod.uid: seat.rsvset for seat in successors.seats(cache, node, now) for pod in seat.coming}
    tenants = []
    for pod in pods:
        (begin, reserved_until), end = _reserved(cache, pod), _own_end(cache, pod, now)
        if successor := coming.get(pod.uid):
            begin = reserved_until = until.of_set(successor, begin)
        elif _is_evicted_at_its_end(cache, pod):
            end = min(end, max(until.of_owner(cache, pod), now) + pod.grace - LATE_SECONDS)
        if begin < end:
            next_set = successor.uid if successor else ""
            tenants.append(Tenant(pod, room.taken_by(cache, pod), begin, end, reserved_until, next_set))
    return tenants


def gives_way_at(cache: Cache, reservation: Reservation, node: str) -> float:
    """When the reservation gives up its hold on the node. That is before its end if a window needs it."""
    return until.granted(cache, reservation, node) or until.on_node(cache, reservation, node)


def _reserved(cache: Cache, pod: Pod) -> tuple[float, float]:
    """Until when a reservation or window stands for the pod, and until when it is an owner there."""
    reservation = cache.reservations.get(pod.reservation)
    if reservation and reservation.live:
        owner_until = 0 if pod.borrows else until.of_reservation(cache, reservation)
        return gives_way_at(cache, reservation, pod.node), owner_until
    joined = pod.membership
    end = until.of_owner(cache, pod) if joined and joined.end and joined.set in cache.sets else 0
    return end, end


def known_end(cache: Cache, pod: Pod) -> float:
    """When the pod will have gone by its deletion, its own deadline or its Job's. 0 if that is unknown."""
    job = None if pod.deleting else job_of(cache.jobs, pod)
    end = min(pod.ends_at or LATEST, job.deadline + pod.grace if job and job.deadline else LATEST)
    return end if end < LATEST else 0


def gone_by(cache: Cache, pod: Pod, now: float) -> float:
    """When the pod will have gone, by its known end or by the eviction of which it has notice. Or LATEST."""
    evicted = pod.leave_by + pod.grace if pod.leave_by > now else LATEST
    end = known_end(cache, pod)
    return min(end if end > now else LATEST, evicted)


def _own_end(cache: Cache, pod: Pod, now: float) -> float:
    if not (end := known_end(cache, pod)) or now > end + STUCK_SECONDS:
        return LATEST
    return max(end, now) - LATE_SECONDS * pod.deleting


def _is_evicted_at_its_end(cache: Cache, pod: Pod) -> bool:
    """Whether atEnd: Evict applies to the pod, and its budgets can spare all the owners of its window."""
    joined = pod.membership
    if pod.deleting or not (joined and joined.end and until.evicts(cache, joined.set, joined.queue)):
        return False
    if not (budgets := [budget for budget in cache.budgets.near([pod]) if budget.selects(pod)]):
        return True
    owners = cache.pods.of_set[joined.set].values()
    others = [other for other in owners if other.uid != pod.uid and not other.deleting]
    return pod.uid not in victims.beyond(budgets, [*others, pod])
