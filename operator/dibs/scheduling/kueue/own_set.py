"""The set that is made for a Workload whose pods own too little room.

It gives a team nothing that a Booking would not, and evicts nobody. As nobody knows when the Workload will
end, the set lasts for a few minutes and is renewed. So it closes no later time in the calendar, and once
it has made way for a window, the pods are like any others.

The term is 10 minutes, so the set takes no room that is booked within those. It is not renewed past the
queue's maxDuration, if a window begins on one of its nodes, or if Bookings have taken its share of a
ResourceQuota. The room of a pod that fails is kept for its replacement, and that of pods which have finished
for good is freed. The set is deleted when the Workload finishes, is evicted or is deleted.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from dibs.api import Json, kueue, names, quantities, selectors
from dibs.api.reservation_set import MAX_REPLICAS, MAX_TASKS
from dibs.api.template import PodSpec
from dibs.model import Cache, ReservationSet, amounts, bounds, pods, queues, sets, steering
from dibs.model.bookings import as_set, calendar
from dibs.model.custom_resource import instant
from dibs.model.kueue.pod_sets import Domain
from dibs.model.kueue.records import Workload
from dibs.scheduling.calendar import limits
from dibs.scheduling.capacity import guard, room
from dibs.scheduling.kueue import expected
from dibs.scheduling.kueue.seating import Unseated

TERM_SECONDS = 600
RENEW_SECONDS = 300  # before its end
_LEFT_OUT = ("priority", "schedulerName")
_FIELDS = [field.alias for field in PodSpec.model_fields.values() if field.alias not in _LEFT_OUT]


def name(workload: Workload) -> str:
    return as_set.name(workload.namespace, workload.name, workload.attempt)


def of(cache: Cache, workload: Workload) -> ReservationSet | None:
    return next(
        (each for each in cache.kueue.sets[workload.uid].values() if each.name == name(workload)), None
    )


def manifest(cache: Cache, workload: Workload, lacking: list[Unseated], queue: str, now: float) -> Json:
    """Raises ValueError for what a Booking could not say either."""
    for grouped in (False, True):
        tasks = [task for each in lacking for task in _tasks(workload, each, grouped)]
        if len(tasks) <= MAX_TASKS:
            break
    else:
        raise ValueError(f"it needs {len(tasks)} kinds of member, and a set may have {MAX_TASKS}")
    if (most := max(task["replicas"] for task in tasks)) > MAX_REPLICAS:
        raise ValueError(f"a pod set has {most} pods, and the limit is {MAX_REPLICAS}")
    named = [task | {"name": f"t{number}"} for number, task in enumerate(tasks)]
    metadata = {"namespace": workload.namespace, "name": workload.name, "uid": workload.attempt}
    confined = as_set.manifest({"metadata": metadata, "spec": {"tasks": named}}, now)
    labels = {
        kueue.WORKLOAD_UID: workload.uid,
        names.BOOKING_NAMESPACE: workload.namespace,
        names.QUEUE: queue,
        names.ORDER: "1",  # Its pods take it before any room that they share with others.
    }
    return confined | {
        "metadata": {
            "name": name(workload),
            "labels": labels,
            "annotations": {names.PROTECT_OWNERS: "false", names.RECLAIM_WITHIN: "0s"},
        },
        "spec": {
            "tasks": confined["spec"]["tasks"],
            "allocateOnce": False,
            "assemblyTimeout": "0s",
            "expires": instant(min(now + TERM_SECONDS, _last_moment(cache, queue, now))),
        },
    }


def parsed(draft: Json) -> ReservationSet:
    return sets.parse(draft | {"metadata": draft["metadata"] | {"uid": "", "resourceVersion": "0"}})


def _tasks(workload: Workload, lacking: Unseated, grouped: bool) -> Iterator[Json]:
    """One for each topology domain, or if `grouped` one for all domains that get equally many pods."""
    pod_set, pod = lacking.expected.pod_set, lacking.expected.pod
    groups: dict[tuple[int, Domain], list[Domain]] = defaultdict(list)
    for domain, count in sorted(lacking.domains.items()):
        groups[count if pod_set.levels else min(count, pod_set.size), () if grouped else domain].append(
            domain
        )
    for (count, _), domains in groups.items():
        spec = _as_template(lacking.expected.spec)
        labels = {key: value for key, value in pod.labels.items() if names.OWN_GROUP not in key}
        if pod_set.levels:
            terms = (selectors.equal_to(dict(zip(pod_set.levels, each, strict=True))) for each in domains)
            spec["affinity"] = steering.narrowed(pod, [*map(selectors.render, terms)]).spec["affinity"]
        if domains[1:]:
            group = {kueue.WORKLOAD_UID: workload.uid, f"{names.OWN_GROUP}/pod-set": pod_set.name}
            even = {"maxSkew": 1, "topologyKey": pod_set.levels[-1], "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [even | {"labelSelector": {"matchLabels": group}}]
            labels |= group
        yield {
            "replicas": count * len(domains),
            "owners": [{"labelSelector": {"matchLabels": {workload.pod_label: pod_set.name}}}],
            "template": {"metadata": {"labels": labels}, "spec": spec},
        }


def _as_template(spec: Json) -> Json:
    """What a reservation reads of a pod. Kueue admits no pod that names a ResourceClaim."""
    claims = [each for each in spec.get("resourceClaims") or () if each.get("resourceClaimTemplateName")]

    def without_claims(container: Json) -> Json:
        stated = container.get("resources") or {}
        return container | {
            "resources": {key: stated[key] for key in ("requests", "limits") if key in stated}
        }

    found = {key: spec[key] for key in _FIELDS if key in spec} | {
        **{kind: [*map(without_claims, spec.get(kind) or ())] for kind in ("containers", "initContainers")},
        "volumes": [*filter(pods.is_claim, spec.get("volumes") or ())],
        "resourceClaims": claims,
        "preemptionPolicy": "Never",
    }
    if spec.get("priorityClassName", "").startswith(("system-", "dibs-")):
        del found["priorityClassName"]
    return {key: value for key, value in found.items() if value}


def over_quota(cache: Cache, wanted: ReservationSet) -> str:
    """Why the namespace may not hold this set beside its Bookings and the sets of its other Workloads."""

    def total(rsvset: ReservationSet) -> amounts.Amounts:
        members = (amounts.times(cache.amount(task.member), task.replicas) for task in rsvset.tasks)
        counts = {"pods": rsvset.replicas * amounts.ONE, calendar.MEMBER_BYTES: calendar.member_bytes(rsvset)}
        return {**cache.in_queue_terms(amounts.total(members)), **counts}

    namespace = wanted.labels.get(names.BOOKING_NAMESPACE, "")
    holding = (each for each in cache.sets.values() if each.live and (each.window_start or not each.schedule))
    here = (each for each in holding if each.labels.get(names.BOOKING_NAMESPACE) == namespace)
    others = [each for each in here if each is not wanted]
    needs, taken = total(wanted), amounts.total(map(total, others))
    for bound in limits.of_namespace(cache, namespace):
        for resource in sorted(needs.keys() & bound.limit.keys()):
            figures = needs[resource], taken.get(resource, 0), bound.limit[resource]
            if figures[0] + figures[1] <= figures[2]:
                continue
            if resource == calendar.MEMBER_BYTES:
                return bounds.too_large("The members of its namespace", sum(figures[:2]), figures[2], "")
            more, held, most = (quantities.show(resource, each) for each in figures)
            return (
                f"It needs {resource} {more}, and its namespace holds {held} of the {most} for {bound.name}"
            )
    return ""


def renewed_until(cache: Cache, rsvset: ReservationSet, now: float) -> float | None:
    """The end of a new term, unless a window begins on one of its nodes by then, or lacks room there.

    The calendar does not count this set against a ResourceQuota, so it has to give way to Bookings.
    """
    if over_quota(cache, rsvset):
        return None
    end = int(min(now + TERM_SECONDS, _last_moment(cache, rsvset.queue, rsvset.created)))
    view = room.Room(cache, rsvset.uid)
    for member in cache.reservations.members[rsvset.uid].values():
        if member.live and (node := cache.nodes.get(member.node)):
            begins = any(use.start > now for use in view.booked(node.name, now, end))
            if begins or guard.unfit_reason(cache, member, node, (now, end), {member.uid}):
                return None
    return end if end > (rsvset.deadline or end) else None


def _last_moment(cache: Cache, queue: str, created: float) -> float:
    line = queues.ancestors(cache.queues, queue).queues
    return created + min((each.max_duration for each in line if each.max_duration is not None), default=2**31)


def fewer_replicas(cache: Cache, workload: Workload, rsvset: ReservationSet) -> Mapping[int, int]:
    """By a task's position: its new size, if pods have finished for good or run outside the set."""
    members, found = cache.reservations.members[rsvset.uid], {}
    own = [pod for pod in expected.pods_of(cache, workload) if pod.node]
    in_use = {pod.holder for pod in own}
    for pod_set in workload.pod_sets:
        label = selectors.equal_to({workload.pod_label: pod_set.name})
        tasks = {
            place: task
            for place, task in enumerate(rsvset.tasks)
            if any(rule.selector == label for rule in task.member.rules)
        }
        outside = sum(
            pod.labels[workload.pod_label] == pod_set.name and pod.holder not in members for pod in own
        )
        spare = sum(task.replicas for task in tasks.values()) - (pod_set.size - outside)
        for place, task in tasks.items() if spare > 0 else ():
            busy = sum(
                uid in in_use for uid, each in members.items() if each.slot and each.slot.task == task.name
            )
            if (fewer := min(spare, task.replicas - busy)) > 0:
                found[place], spare = task.replicas - fewer, spare - fewer
    return found
