"""Gives a Workload's quota back, and decides when Kueue queues it again.

A Retry that waits for no booking lasts 10 s, and then twice as long each time, up to 2 minutes. dibs moves or
ends the wait through status.requeueState.requeueAt. If Kueue has not evicted the Workload 2 s after a Retry,
dibs sets the condition Evicted and resets all checks, as Kueue 0.19 would keep the quota until the retry is
due.
"""

import math

from dibs.api import kueue
from dibs.api.kueue import State
from dibs.model import Cache, pods
from dibs.model.kueue.records import Workload
from dibs.scheduling import backoff
from dibs.scheduling.actions import RequeueAt
from dibs.scheduling.kueue import booked, expected, seating
from dibs.scheduling.kueue.actions import EvictWorkload, SetRequeueTime, Tell, WorkloadAction

FIRST_SECONDS, LONGEST_SECONDS = 10, 120
# Room that comes free ends the back-off, but no sooner than this.
SHORTEST_SECONDS = 3
EVICTION_SECONDS = 2
# Kueue quotes a Retry's message in the condition Evicted. After this one, free room is no reason to hurry.
SENT_ELSEWHERE = "Its room is held, but not on the nodes of the flavor or topology that Kueue has given it"


def later(cache: Cache, workload: Workload, why: str, now: float) -> Tell:
    failures = max(each.get("retryCount", 0) for each in cache.kueue.own_entries(workload))
    return Tell(workload, State.RETRY, why, now + backoff.delay(failures, FIRST_SECONDS, LONGEST_SECONDS))


def see_evicted(cache: Cache, workload: Workload, now: float) -> WorkloadAction:
    """Kueue 0.19 notes the time of a delayed Retry, and then sleeps until that time before it evicts."""
    told = max(pods.timestamp(each.get("lastTransitionTime")) for each in cache.kueue.own_entries(workload))
    if workload.requeue_at <= now:
        return RequeueAt()
    return EvictWorkload(workload) if now >= told + EVICTION_SECONDS else RequeueAt(told + EVICTION_SECONDS)


def is_put_off(cache: Cache, workload: Workload) -> bool:
    """Whether it is out of Kueue's queue until a time that dibs has named."""
    by_check = workload.condition("Evicted").get("reason") == kueue.EVICTED_BY_CHECK
    by_dibs = any("requeueAfterSeconds" in each for each in cache.kueue.own_entries(workload))
    return by_check and by_dibs and bool(workload.requeue_at)


def has_room(cache: Cache, workload: Workload, now: float) -> bool:
    """Whether it waits for a booking or reservation, and that could take all its pods on some flavor."""
    pod_sets = [
        each._replace(pod_set=each.pod_set._replace(levels=(), domains={(): each.pod_set.size}))
        for each in expected.of(cache, workload, with_flavors=False)
        if booked.insists(cache, workload, each)
    ]
    return bool(pod_sets) and not seating.unseated(cache, workload, pod_sets, now)


def follow(cache: Cache, workload: Workload, now: float) -> WorkloadAction:
    """Keep the time of its return in step with its booking. Kueue itself only ever moves that later."""
    if not is_put_off(cache, workload) or workload.condition("QuotaReserved"):
        return RequeueAt()
    asked_by_others = (
        pods.timestamp(each.get("lastTransitionTime")) + each.get("requeueAfterSeconds", -math.inf)
        for each in workload.checks
        if not cache.kueue.is_ours(each)
    )
    due = math.ceil(max([_due(cache, workload, now), *asked_by_others]))
    if now >= due:
        # Also when it is Kueue's own time: its server-side apply cannot remove a value that dibs has set.
        return SetRequeueTime(workload, None)
    return RequeueAt(due) if due == workload.requeue_at else SetRequeueTime(workload, due)


def _due(cache: Cache, workload: Workload, now: float) -> float:
    if start := booked.next_start(cache, workload, expected.of(cache, workload), now):
        return start[0]
    evicted, stated = workload.since("Evicted"), workload.requeue_at
    if stated > evicted + LONGEST_SECONDS + EVICTION_SECONDS:
        return 0  # It has waited for a window, which has begun or is gone.
    in_vain = SENT_ELSEWHERE in workload.condition("Evicted").get("message", "")
    return (
        min(stated, evicted + SHORTEST_SECONDS) if not in_vain and has_room(cache, workload, now) else stated
    )
