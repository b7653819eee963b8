"""Who may be evicted, for a reservation that preempts or for a confirmed window.

PodDisruptionBudgets count as in the Eviction API, and for a window over all pods that have notice for a time
before its end. A Pending pod's budget has no say. Nor has that of a running pod that is not Ready, under
unhealthyPodEvictionPolicy: AlwaysAllow, or while the budget wants healthy pods and has enough. A pod under
two budgets stays, whatever they allow. So a yes can turn tentative when a pod starts or recovers.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

from dibs.api import Role, names
from dibs.api.reservation_queue import Evict
from dibs.model import Cache, Pod, Reservation, ReservationSet, queues
from dibs.model.classes import Budget
from dibs.model.workloads import Workload, job_of
from dibs.scheduling.capacity import successors, until
from dibs.scheduling.fit import booked_devices, victims
from dibs.scheduling.reservation import asks

# Under evict: Any, a pod that was there first gets so much notice unless its queue says otherwise.
MIN_NOTICE_SECONDS = 600
# The controllers whose pods cluster-autoscaler evicts by default.
REPLACING = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")
TOO_IMPORTANT = "its priority is too high"


class Rule(NamedTuple):
    """What one reservation or window may evict at one moment."""

    cache: Cache
    now: float
    highest: int | None  # the highest priority of a victim. None if nobody may be evicted
    window_of: ReservationSet | None = None
    asked_at: float = 0  # pods that were bound until then were there first
    min_notice: float = 0  # for those
    highest_latecomer: int | None = None  # under evict: Later, the highest priority of one that came later

    def allows(self, pod: Pod) -> bool:
        """Whether the pod may be a victim, as far as no budget forbids that."""
        return self.allows_once_unreserved(pod) and not has_reserved_room(self.cache, pod, self.now)

    def allows_once_unreserved(self, pod: Pod) -> bool:
        """The same, for the time after its reservation or window."""
        return not self.objection(pod)

    def objection(self, pod: Pod) -> str:
        """Why the pod may be no victim even after its reservation or window. Empty if it may be one."""
        if self.highest is None:
            return "nobody is evicted for this window"
        if self.asked_at and pod.must_yield:
            return ""
        if pod.permanent:
            return "it is a permanent part of its node"
        if is_protected(pod):
            return "a label shields it" if victims.shielded(pod) else "it is protected"
        if pod.priority > self.highest:
            return TOO_IMPORTANT
        if self.window_of and pod.role:  # The calendar has counted every hold.
            return "it is one of dibs's own"
        # A pod that could be an owner goes only if it has come too early to join, and its replacement will.
        if self.is_own(pod) and (pod.holder or not self._came_later(pod) or _unreplaced(self.cache, pod)):
            return "it could join the window itself: delete it, and a replacement joins"
        return self._uncovered(pod)

    def covers_kind(self, pod: Pod) -> bool:
        """Whether the queue's spec.evict covers the pod, whatever else protects it."""
        return self.highest is not None and not self._uncovered(pod)

    def _uncovered(self, pod: Pod) -> str:
        """Why evict: Later spares the pod, if that is the mode and it does."""
        if self.highest_latecomer is None or _has_agreed(pod):
            return ""
        if not self._came_later(pod):
            return "it was there first"
        return TOO_IMPORTANT if pod.priority > self.highest_latecomer else _unreplaced(self.cache, pod)

    def job_retries(self, pods: Iterable[Pod]) -> list[victims.Allowance]:
        """How many pods may go of those Jobs that would fail if all went. evict: Any has no such bound."""
        cache = self.cache

        def spending(pod: Pod) -> Workload | None:
            return None if pod.safe_to_evict or _has_agreed(pod) else job_of(cache.jobs, pod)

        def of_job(job: Workload) -> Callable[[Pod], bool]:
            return lambda pod: spending(pod) is job

        jobs = set(map(spending, pods)) if self.highest_latecomer is not None else set()
        return [
            victims.Allowance(of_job(job), job.spare_evictions) for job in jobs if job and job.spare_evictions
        ]

    def is_own(self, pod: Pod) -> bool:
        return self.window_of is not None and booked_devices.is_meant_for(self.cache, self.window_of, pod)

    def notice(self, pod: Pod) -> float:
        """The least time between the pod's notice and its eviction."""
        return 0 if self._came_later(pod) or _has_agreed(pod) else self.min_notice

    def spares_all_bound_by(self, time: float) -> bool:
        """Whether no pod may be evicted that was bound by this time and is no owner."""
        return self.highest is None or (self.highest_latecomer is not None and time <= self.asked_at)

    def _came_later(self, pod: Pod) -> bool:
        return (pod.bound_at or pod.created) > self.asked_at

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
    asked_at = (rsvset.confirmation and rsvset.confirmation.asked_at) or now
    if any(_never_preempts(cache, task.member) for task in rsvset.tasks):
        return Rule(cache, now, None, rsvset, asked_at)
    return for_request(cache, rsvset.queue, asked_at, now)._replace(window_of=rsvset)


def for_request(cache: Cache, queue: str, asked_at: float, now: float) -> Rule:
    """A Booking or scheduled set needs no priority, and evicts up to its queue's maxPriority."""
    if (mode := evict_mode(cache, queue)) == "Never":
        return Rule(cache, now, None, asked_at=asked_at)
    limit, below_system = queues.ancestors(cache.queues, queue).max_priority, names.HIGHEST_PRIORITY - 1
    highest = min(limit.priority, below_system) if limit else below_system
    if mode == "Later":
        return Rule(cache, now, highest, asked_at=asked_at, highest_latecomer=highest if limit else 0)
    return Rule(cache, now, highest, asked_at=asked_at, min_notice=min_notice(cache, queue))


def evict_mode(cache: Cache, queue: str) -> Evict:
    """The queue's spec.evict, as it inherits it or by default. A set may have no queue."""
    if stated := queues.ancestors(cache.queues, queue).evict:
        return stated
    return "Any" if cache.config.preemption_enabled else "Later" if queue else "Never"


def min_notice(cache: Cache, queue: str) -> float:
    stated = queues.ancestors(cache.queues, queue).min_notice
    return stated if stated is not None else MIN_NOTICE_SECONDS if queue else 0


def _unreplaced(cache: Cache, pod: Pod) -> str:
    """Why no controller would replace the pod, or that it asks to be left alone. Empty if neither."""
    if pod.safe_to_evict is False:
        return "it is marked as not safe-to-evict"
    controller = next((reference for reference in pod.controllers if reference.controller), None)
    if controller is None:
        return "nothing would replace it"
    if pod.safe_to_evict:
        return ""
    if not (controller.kind in REPLACING and controller.api_version in ("v1", "apps/v1", "batch/v1")):
        return f"its {controller.kind} may not replace it, and it is not marked safe-to-evict"
    job = job_of(cache.jobs, pod)
    return "its Job has no retry left" if job and job.spare_evictions == 0 else ""


def _has_agreed(pod: Pod) -> bool:
    """Whether the pod has agreed to its eviction: as a borrower, or by asking for a window that ends."""
    return (
        pod.borrows
        or pod.asks_to_borrow
        or bool(pod.membership and pod.membership.end and pod.membership.asked)
    )


def entitled(cache: Cache, reservation: Reservation) -> bool:
    """Whether the reservation states a priority by which it may preempt."""
    spec = reservation.template.spec
    # dibs cannot tell whose devices would do for a claim.
    if reservation.spec_error or reservation.must_adopt or spec.get("resourceClaims"):
        return False
    name = spec.get("priorityClassName")
    has_priority = name in cache.priority_classes if name else spec.get("priority") is not None
    return has_priority and cache.config.preemption_enabled and not _never_preempts(cache, reservation)


def _never_preempts(cache: Cache, reservation: Reservation) -> bool:
    spec = reservation.template.spec
    named = cache.priority_classes.get(spec.get("priorityClassName", ""))
    return spec.get("preemptionPolicy") == "Never" or (named is not None and not named.preempts)


def is_protected(pod: Pod) -> bool:
    """Whether the pod is no victim at any priority, even with no reservation."""
    if pod.role:
        return pod.role is Role.BRIDGE
    # An owner's protection ends with its window, a moment before dibs has marked the pod.
    by_class = pod.protected and not (pod.membership and pod.membership.end)
    return by_class or victims.shielded(pod)


def has_reserved_room(cache: Cache, pod: Pod, now: float) -> bool:
    """Whether the pod is an owner whose reservation or window lasts. The calendar has counted those."""
    joined = pod.membership
    in_window = joined and joined.end and joined.set in cache.sets and now < until.of_owner(cache, pod)
    return bool(in_window) or _in_live_reservation(cache, pod) or successors.carries_over(cache, pod, now)


def _in_live_reservation(cache: Cache, pod: Pod) -> bool:
    reservation = cache.reservations.get(pod.reservation)
    return reservation is not None and reservation.live


def choose(
    cache: Cache,
    evictable: list[Pod],
    fits: Callable[[list[Pod]], bool],
    going: Sequence[Pod] = (),
    allowances: Iterable[victims.Allowance] = (),
) -> list[Pod] | None:
    """The fewest victims on one node. `going` are those on other nodes, which share their budgets."""

    def left(bound: Budget | victims.Allowance) -> int:
        return max(bound.allowed - sum(map(bound.covers, going)), 0)

    budgets = [budget._replace(allowed=left(budget)) for budget in cache.budgets.near(evictable)]
    allowances = [allowance._replace(allowed=left(allowance)) for allowance in allowances]
    return victims.choose(evictable, victims.ANY_PRIORITY, fits, budgets, allowances)
