"""The next action for one Workload, or for the sets that it has left behind.

dibs turns Ready into Retry, and so has Kueue stop a Workload, in only two cases, and never for plain pods,
which Kueue would delete. So `dibs book` stops no Job that runs already.

- None of its pods runs, and it has been booked for later or has lost its room.
- Some of its pods have lost their room, while a booked Workload that has its room waits for quota of the same
  ClusterQueue.
"""

import math
from collections.abc import Iterator

from dibs.api.kueue import State
from dibs.model import Cache, Pod, ReservationSet
from dibs.model.kueue.records import Workload
from dibs.scheduling.actions import RequeueAt
from dibs.scheduling.kueue import expected, first_answer, own_set, retries, seating
from dibs.scheduling.kueue.actions import RemoveSet, RenewSet, ShrinkSet, WorkloadAction

# For so long a pod with no held room may look for a node, before its Workload counts as having no room.
STRANDED_SECONDS = 5
LOOK_SECONDS = 15


def next_action(cache: Cache, uid: str, now: float) -> WorkloadAction:
    if not all(store.listed for store in cache.kueue.stores):
        return RequeueAt()  # Without Kueue, a set that is left ends with its term.
    workload = cache.kueue.workloads.get(uid)
    states = {each["state"] for each in cache.kueue.own_entries(workload)} if workload else set()
    needs_room = workload and workload.has_quota and states and states <= {State.PENDING, State.READY}
    rsvset = own_set.of(cache, workload) if workload and needs_room else None
    for each in cache.kueue.sets[uid].values():
        if not each.deleting and (each is not rsvset or (each.ended and states == {State.READY})):
            return RemoveSet(each)
    if not (workload and states):
        return RequeueAt()
    if not workload.has_quota:
        return retries.follow(cache, workload, now)
    if not needs_room:
        return retries.see_evicted(cache, workload, now)
    if states == {State.READY}:
        action = _after_ready(cache, workload, rsvset, now)
    else:
        action = first_answer.next_action(cache, workload, now)
    return _renew(cache, rsvset, action, now) if rsvset and isinstance(action, RequeueAt) else action


def _renew(cache: Cache, rsvset: ReservationSet, wait: RequeueAt, now: float) -> WorkloadAction:
    end = rsvset.deadline or math.inf
    if now < end - own_set.RENEW_SECONDS:
        return RequeueAt(min(wait.until, end - own_set.RENEW_SECONDS))
    if rsvset.live and now < end and (until := own_set.renewed_until(cache, rsvset, now)):
        return RenewSet(rsvset, until)
    return RequeueAt(min(wait.until, now + LOOK_SECONDS))


def _after_ready(
    cache: Cache, workload: Workload, rsvset: ReservationSet | None, now: float
) -> WorkloadAction:
    """Takes a Ready back only where that costs no work, or where a booked Job needs the quota."""
    if not cache.kueue.is_promised_room(workload):
        return RequeueAt()
    if rsvset and rsvset.live and (replicas := own_set.fewer_replicas(cache, workload, rsvset)):
        return ShrinkSet(rsvset, replicas)
    is_admitted, pods = workload.condition("Admitted"), expected.pods_of(cache, workload)
    if is_admitted and workload.plain_pods:
        return RequeueAt()  # Kueue would delete them, and nothing may make them again.
    runs = any(pod.node or pod.uid in cache.assumed.holder_of for pod in pods)
    if not runs and (waits := first_answer.for_window(cache, workload, expected.of(cache, workload), now)):
        return waits
    waiting = [*filter(_waits, pods)]
    stranded = min((pod.created + STRANDED_SECONDS for pod in waiting), default=math.inf)
    if is_admitted and now < stranded:
        return RequeueAt(stranded)
    # A pod that replaces another has its room once that has gone.
    is_replacing = is_admitted and expected.pods_of(cache, workload, leaving=True)
    if not is_replacing and (not runs or _keeps_a_booked_job_out(cache, workload, now)):
        in_need = {pod.labels[workload.pod_label] for pod in waiting}
        for lacking in seating.unseated(cache, workload, expected.of(cache, workload), now):
            if not lacking.transient and (not is_admitted or lacking.expected.pod_set.name in in_need):
                return retries.later(cache, workload, f"It has lost its room. {lacking.message}", now)
    returns = (each.requeue_at for each in _unadmitted(cache) if each.requeue_at > now)
    return RequeueAt(min([now + LOOK_SECONDS, *returns]))


def _waits(pod: Pod) -> bool:
    return not (pod.node or pod.spec.get("schedulingGates"))


def _unadmitted(cache: Cache) -> Iterator[Workload]:
    return (each for space in cache.kueue.unadmitted for each in cache.kueue.unadmitted[space].values())


def _keeps_a_booked_job_out(cache: Cache, workload: Workload, now: float) -> bool:
    """Whether a Workload of the same ClusterQueue has its room, and lacks only quota."""
    sharing = (each for each in _unadmitted(cache) if cache.kueue.asks_quota_of(each, workload.cluster_queue))
    queued = (each for each in sharing if not (each.condition("QuotaReserved") or each.requeue_at > now))
    return any(cache.kueue.own_entries(each) and retries.has_room(cache, each, now) for each in queued)
