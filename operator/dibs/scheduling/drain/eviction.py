"""Who may be evicted, for a reservation that preempts or for a confirmed window."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

from dibs.api import Role, names
from dibs.model import Cache, Pod, Reservation, ReservationSet
from dibs.scheduling.capacity import successors, until
from dibs.scheduling.fit import victims
from dibs.scheduling.queues import quota
from dibs.scheduling.reservation import asks


class Rule(NamedTuple):
    """What one reservation or window may evict at one moment."""

    cache: Cache
    now: float
    highest: int | None  # the highest priority of a victim. None if nobody may be evicted
    window_of: ReservationSet | None = None

    def allows(self, pod: Pod) -> bool:
        """Whether the pod may be a victim, as far as no budget forbids that."""
        if self.highest is None or pod.priority > self.highest or pod.permanent:
            return False
        # The calendar has counted every hold, and a pod that could be an owner is not in its own team's way.
        if self.window_of and (pod.role or any(rule.matches(pod) for rule in self.window_of.rules)):
            return False
        return not is_protected(self.cache, pod, self.now)

    def frees_its_room(self, pod: Pod) -> bool:
        """Whether the pod is leaving. An owner's room returns to its reservation, unless that is booked."""
        return pod.deleting and bool(self.window_of or not _in_live_reservation(self.cache, pod))

    def divide(self, pods: Iterable[Pod], refused: Container[str] = ()) -> tuple[list[Pod], list[Pod]]:
        """The pods that stay, and those that may be evicted. `refused` has those whose eviction failed."""
        staying, evictable = list[Pod](), list[Pod]()
        for pod in pods:
            if not self.frees_its_room(pod):
                (evictable if self.allows(pod) and pod.uid not in refused else staying).append(pod)
        return staying, evictable


def for_reservation(cache: Cache, reservation: Reservation, now: float) -> Rule:
    """A reservation preempts pods below its own priority."""
    return Rule(cache, now, asks.priority(cache, reservation) - 1 if entitled(cache, reservation) else None)


def for_window(cache: Cache, rsvset: ReservationSet, now: float) -> Rule:
    """A Booking or scheduled set needs no priority, and evicts up to its queue's maxPriority."""
    if not all(_may_preempt(cache, task.member) for task in rsvset.tasks):
        return Rule(cache, now, None, rsvset)
    limit, below_system = quota.max_priority(cache, rsvset), names.HIGHEST_PRIORITY - 1
    return Rule(cache, now, min(limit.priority, below_system) if limit else below_system, rsvset)


def entitled(cache: Cache, reservation: Reservation) -> bool:
    """Whether the reservation states a priority by which it may preempt."""
    spec = reservation.template.spec
    # dibs cannot tell whose devices would do for a claim.
    if reservation.spec_error or reservation.must_adopt or spec.get("resourceClaims"):
        return False
    name = spec.get("priorityClassName")
    has_priority = name in cache.priority_classes if name else spec.get("priority") is not None
    return has_priority and _may_preempt(cache, reservation)


def _may_preempt(cache: Cache, reservation: Reservation) -> bool:
    named = cache.priority_classes.get(reservation.template.spec.get("priorityClassName", ""))
    return victims.may_preempt(cache, reservation.template) and (named is None or named.preempts)


def is_protected(cache: Cache, pod: Pod, now: float) -> bool:
    """Whether the pod is no victim at any priority."""
    if pod.role:
        return pod.role is Role.BRIDGE
    # An owner's protection ends with its window, a moment before dibs has marked the pod.
    by_class = pod.protected and not (pod.membership and pod.membership.end)
    return by_class or victims.shielded(pod) or has_reserved_room(cache, pod, now)


def has_reserved_room(cache: Cache, pod: Pod, now: float) -> bool:
    """Whether the pod is an owner whose reservation or window lasts. The calendar has counted those."""
    joined = pod.membership
    in_window = joined and joined.end and joined.set in cache.sets and now < until.of_owner(cache, pod)
    return bool(in_window) or _in_live_reservation(cache, pod) or successors.carries_over(cache, pod, now)


def _in_live_reservation(cache: Cache, pod: Pod) -> bool:
    reservation = cache.reservations.get(pod.reservation)
    return reservation is not None and reservation.live


def choose(
    cache: Cache, evictable: list[Pod], fits: Callable[[list[Pod]], bool], going: Sequence[Pod] = ()
) -> list[Pod] | None:
    """The fewest victims on one node. `going` are those on other nodes, which share their budgets."""
    budgets = [
        budget._replace(allowed=max(budget.allowed - sum(map(budget.covers, going)), 0))
        for budget in cache.budgets.near(evictable)
    ]
    return victims.choose(evictable, victims.ANY_PRIORITY, fits, budgets)
