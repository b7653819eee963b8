"""For a Workload that has got quota: Ready if its room is held, Pending while that can come, else Retry.

Room that an earlier Workload was promised does not count. A Workload whose own set is not whole is Pending
for about 5 s, up to 5 minutes if terminating pods would leave enough, and 15 in an autoscaled queue. One
whose pods a Booking could not describe is Rejected.
"""

from dibs.api import names
from dibs.api.kueue import State
from dibs.model import Amounts, Cache, Node, ReservationSet, queues
from dibs.model.custom_resource import instant
from dibs.model.kueue.records import Workload
from dibs.scheduling import membership
from dibs.scheduling.actions import RequeueAt
from dibs.scheduling.calendar import limits
from dibs.scheduling.conditions import Reason
from dibs.scheduling.fit import filters, pod_groups
from dibs.scheduling.kueue import booked, expected, own_set, retries, seating
from dibs.scheduling.kueue.actions import CreateSet, Tell, WorkloadAction
from dibs.scheduling.kueue.expected import Expected
from dibs.scheduling.kueue.seating import Unseated
from dibs.scheduling.sets import gangs, member_summary
from dibs.scheduling.sets.fit_estimate import Estimate, Removable

# For so long, a refusal may be due to pods, holds or rivals that are just going.
SETTLE_SECONDS = 5
# The longest that a Workload keeps its quota while room is on its way.
PATIENCE_SECONDS, AUTOSCALED_SECONDS = 300, 900
LEAVING = Removable("leaving", lambda pod, _: pod.deleting)


def next_action(cache: Cache, workload: Workload, now: float) -> WorkloadAction:
    if workload.condition("Admitted"):
        return Tell(workload, State.READY, "It was admitted before its ClusterQueue had this check")
    if not expected.is_known(cache, workload):
        return _settle(cache, workload, "dibs has not seen its pods or its ResourceFlavors", now)
    pod_sets = expected.of(cache, workload)
    if cause := next(filter(None, (pod_groups.declined(cache, each.pod) for each in pod_sets)), ""):
        return _settle(cache, workload, f"dibs cannot hold room for it: {cause}", now)  # The group may come.
    if cause := _hopeless(cache, workload, pod_sets):
        return reject(workload, cause)
    if waits := for_window(cache, workload, pod_sets, now):
        return waits
    if (rsvset := own_set.of(cache, workload)) and not rsvset.ready:
        return _await_set(cache, workload, rsvset, f"It has no room: {rsvset.message}", now)
    if not (lacking := seating.unseated(cache, workload, pod_sets, now)):
        return Tell(workload, State.READY, "Room is held for all its pods", labels_pods=True)
    if insisting := next((each for each in lacking if booked.insists(cache, workload, each.expected)), None):
        return _without_its_booking(cache, workload, insisting, now)
    if rsvset:
        return _await_set(cache, workload, rsvset, lacking[0].message, now)
    return _make_set(cache, workload, lacking, now)


def reject(workload: Workload, cause: str) -> Tell:
    return Tell(workload, State.REJECTED, f"dibs cannot hold room for it: {cause}")


def for_window(cache: Cache, workload: Workload, pod_sets: list[Expected], now: float) -> Tell | None:
    if not (start := booked.next_start(cache, workload, pod_sets, now)):
        return None
    return Tell(
        workload, State.RETRY, f"It waits for {start[1]}, which starts at {instant(start[0])}", start[0]
    )


def _hopeless(cache: Cache, workload: Workload, pod_sets: list[Expected]) -> str:
    if workload.is_elastic:
        return "it is an elastic job, which needs a ClusterQueue without this check"
    if any(each.spec.get("nodeName") for each in pod_sets):
        return "its pods have a nodeName, which takes them past every scheduler: use a nodeSelector"
    for pod in (each.pod for each in pod_sets):
        if pod.ignored:
            return f"its pods have the label {names.IGNORED}, which keeps them out of held room"
        if not (cache.config.only_dibs_binds(pod) or cache.config.is_kube_scheduler(pod.scheduler)):
            return f"its pods go to the scheduler {pod.scheduler}"
        if cause := filters.declined(cache, pod):
            return cause
    return workload.spec_error


def _pending(cache: Cache, workload: Workload, why: str, until: float) -> WorkloadAction:
    is_told = all(each.get("message") == why for each in cache.kueue.own_entries(workload))
    return RequeueAt(until) if is_told else Tell(workload, State.PENDING, why)


def _settle(cache: Cache, workload: Workload, why: str, now: float) -> WorkloadAction:
    until = workload.since("QuotaReserved") + SETTLE_SECONDS
    return _pending(cache, workload, why, until) if now < until else retries.later(cache, workload, why, now)


def _without_its_booking(cache: Cache, workload: Workload, lacking: Unseated, now: float) -> WorkloadAction:
    if retries.has_room(cache, workload, now):
        return retries.later(cache, workload, f"{retries.SENT_ELSEWHERE}. {lacking.message}", now)
    pod = lacking.expected.pod
    if not cache.matcher.rules_of(pod):
        absent = membership.pending_set_message(cache, pod) or (
            pod.booking and membership.missed_booking(cache, pod)
        )
        lacking = lacking._replace(why=absent or lacking.why, transient=True)  # Its members may be coming.
    return (_settle if lacking.transient else retries.later)(cache, workload, lacking.message, now)


def _make_set(cache: Cache, workload: Workload, lacking: list[Unseated], now: float) -> WorkloadAction:
    if not isinstance(queue := limits.queue_of(cache, workload.namespace), str):
        return retries.later(cache, workload, queue[1], now)
    try:
        manifest = own_set.manifest(cache, workload, lacking, queue, now)
    except ValueError as error:
        return reject(workload, str(error))
    if (wanted := own_set.parsed(manifest)).spec_error:
        return reject(workload, wanted.spec_error)
    if cause := own_set.over_quota(cache, wanted):
        return _settle(cache, workload, cause, now)
    return CreateSet(workload, manifest)


def _await_set(
    cache: Cache, workload: Workload, rsvset: ReservationSet, why: str, now: float
) -> WorkloadAction:
    if rsvset.reason == Reason.YIELDED:
        return retries.later(cache, workload, "The room that is free goes to an earlier request", now)
    if now < rsvset.created + SETTLE_SECONDS or _is_on_its_way(cache, rsvset, now):
        return _pending(cache, workload, f"Set {rsvset.name} gathers its room", now + SETTLE_SECONDS / 2)
    return retries.later(cache, workload, why, now)


def _is_on_its_way(cache: Cache, rsvset: ReservationSet, now: float) -> bool:
    """Whether kube-scheduler has yet to answer, a node may come, or preempted pods are leaving."""
    autoscaled = queues.ancestors(cache.queues, rsvset.queue).autoscaled
    is_late = now >= rsvset.created + (AUTOSCALED_SECONDS if autoscaled else PATIENCE_SECONDS)
    if is_late or not rsvset.live or rsvset.reason not in ("", Reason.ASSEMBLING):
        return False
    summary = member_summary.of(cache, rsvset, now)
    if not gangs.stuck(summary):
        return True
    if any(member.reason != Reason.UNSCHEDULABLE for member in summary.live if not member.ready):
        return False
    return autoscaled or (
        _is_being_freed(cache, rsvset) and Estimate(cache, summary, LEAVING).would_assemble()
    )


def _is_being_freed(cache: Cache, rsvset: ReservationSet) -> bool:
    """Whether a pod that has the set's devices is leaving. The estimate alone can be too hopeful for ever."""

    def leaving(node: Node) -> Amounts | None:
        here = cache.pods.on_node[node.name].values()
        return cache.devices.with_claims([pod for pod in here if pod.deleting and not pod.role]) or None

    needed = {name for task in rsvset.tasks for name in cache.amount(task.member)}
    scarce = {name for name in needed if "/" in name} or needed
    return any(not scarce.isdisjoint(freed) for freed in cache.scans.of("leaving", leaving).values())
