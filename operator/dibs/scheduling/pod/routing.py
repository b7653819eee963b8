"""Whether a pod that is being created should come to dibs rather than to kube-scheduler.

A pod of the default scheduler comes if a reservation has room for it or is about to, if it could preempt
owners there, if it requires a reservation, or if it is a borrower while anything lends. A gated pod comes if
it owns any reservation or scheduled set, even a full one; it keeps its gate, and uses nothing until that is
removed. If the reservation has gone by the time that the pod arrives, dibs finds it a node anyway.

A pod that has a system priority, runs on Windows or names a missing claim comes only if it requires a
reservation. An owner that names another scheduler is skipped, and gets the Event OtherScheduler.

The webhook needs only one reservation with room. It ranks 20 classes of reservations at a time, and first
those that have an order or that the pod would fill.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple, cast

from dibs.api import kueue, names
from dibs.model import Cache, PendingPod, Pod, Reservation
from dibs.model.routed_pods import gated
from dibs.scheduling.conditions import Reason
from dibs.scheduling.fit import filters, pod_groups
from dibs.scheduling.fit.devices import filter as device_filter
from dibs.scheduling.lending import loans
from dibs.scheduling.pod import avoiding, schedule, successors
from dibs.scheduling.pod.schedule import Candidate, Classes, Others

# Any reservation with room settles the route, so only this many classes are ranked at a time.
BATCH = 20
LEFT = "dibs leaves this pod to kube-scheduler"


class Route(NamedTuple):
    to_dibs: bool
    reservation: str = ""  # the uid of the one that it will probably join
    warning: str = ""


def concerns(cache: Cache, pod: Pod) -> bool:
    """Whether the pod is worth a closer look. Most are not."""
    if pod.node or pod.permanent or not pod.pending:
        return False
    if (is_wanted := loans.is_wanted(cache, pod)) or pod.ignored:
        return is_wanted
    if pod_groups.has_routed_fellow(cache, pod):
        return True
    awaits_window = gated(pod) and cache.sets.scheduled.reservations_of(pod)
    annotated = pod.requires_reservation or pod.pending.spec_error
    return bool(annotated or awaits_window or _awaits_check(cache, pod) or cache.matcher.reservations_of(pod))


def _awaits_check(cache: Cache, pod: Pod) -> bool:
    """Whether it is a plain pod of Kueue's, for which dibs's AdmissionCheck may make a set later."""
    held_back = {"name": kueue.GATE} in (pod.spec.get("schedulingGates") or ()) and cache.kueue.is_served
    return held_back and any(pod.namespace in queue.namespaces for queue in cache.queues.values())


def decide(cache: Cache, pod: Pod, others: Others, now: float) -> Route:
    """All pods of a gang go the way of its first."""
    route = _by_itself(cache, pod, others, now)
    if (count := pod_groups.min_count(cache, pod)) <= 1 or filters.declined(cache, pod):
        return route
    if pod_groups.has_routed_fellow(cache, pod):
        return Route(True, route.reservation)
    if not route.to_dibs:
        return route
    if pod_groups.fellows(cache, pod):
        return Route(False, warning=f"{LEFT}: the earlier pods of its gang were left to it")
    if pod.requires_reservation or (room := _room_for_gang(cache, pod, count, others, now)) == count:
        return route
    return Route(
        False, warning=f"{LEFT}: its gang needs {count} pods, and its reservations have room for {room}"
    )


def _room_for_gang(cache: Cache, pod: Pod, count: int, others: Others, now: float) -> int:
    """For how many like it. Its fellows that the watch has yet to bring must not change the answer."""

    def ahead(reservation: str) -> list[Pod]:
        assumed = cache.assumed.holder_of
        return [other for other in others(reservation) if other.group != pod.group or other.uid in assumed]

    copies = (cast(PendingPod, replace(pod, uid=f"{pod.uid}-{number}")) for number in range(count))
    return len(schedule.seat(cache, copies, 0, now, others=ahead)[0])


def _by_itself(cache: Cache, pod: Pod, others: Others, now: float) -> Route:
    if cause := filters.declined(cache, pod) or _no_stand_in(cache, pod):
        return Route(False, warning=f"{LEFT}: {cause}")
    if cache.refusal:
        return Route(pod.requires_reservation)
    classes = schedule.classes_of(cache, pod)
    for info, unfit_reason, _ in candidates(cache, pod, classes, others, now):
        if unfit_reason is None or (unfit_reason.transient and _listed(cache, pod)):
            return Route(True, info.reservation.uid)
    if member := successors.awaited(cache, pod, classes, others):
        return Route(True, member.uid)
    # Left to kube-scheduler, it would preempt owners as a stranger does, and run outside on their room.
    if inside := schedule.preemptible(cache, pod, classes, now, others=others):
        return Route(True, inside.reservation.uid)
    if loans.is_wanted(cache, pod):
        if not (cause := loans.obstacle(cache, pod)):
            return Route(True)
        if not (gated(pod) and cache.matcher.reservations_of(pod)):
            return Route(False, warning=f"{LEFT}: it cannot borrow, as {cause}")
    # There may be room by the time that its gate lifts, and then its scheduler could not be changed.
    return Route(pod.requires_reservation or (gated(pod) and _listed(cache, pod)))


def candidates(cache: Cache, pod: Pod, classes: Classes, others: Others, now: float) -> Iterator[Candidate]:
    """As the scheduler's, but ranked only within each batch, and without most that are spoken for.

    Among many classes, the pod's favourites are a batch of their own, as it will probably join one of those.
    """
    fit = schedule.filter_for(cache, pod)

    def in_batches(some: Classes) -> Iterator[Candidate]:
        start = _start(pod, len(some))
        rotated = chain(islice(some, start, None), islice(some, start))
        worthwhile = filter(None, (_open(cache, pod, members, others) for members in rotated))
        while batch := list(islice(worthwhile, BATCH)):
            yield from schedule.candidates(cache, pod, batch, now, others=others, fit=fit)

    if len(classes) > BATCH and not schedule.named(pod):
        yield from in_batches(cache.equivalent.favourites(cache.matcher.rules_of(pod), pod.requests))
    yield from in_batches(classes)


def _open(cache: Cache, pod: Pod, members: Sequence[Reservation], others: Others) -> Sequence[Reservation]:
    """The class, from a member on that may take the pod."""

    def spoken_for(member: Reservation) -> bool:
        return any(other.uid != pod.uid for other in others(member.uid))

    first = members[0]
    # If a pod is assumed in one member, then some pod is in each.
    if first.reason == Reason.HOLD_REFUSED or (first.once and cache.assumed.owners_in(first.uid)):
        return []
    if not first.once:
        return members
    start = _start(pod, len(members))
    for place in range(start, start + len(members)):
        if not spoken_for(members[place % len(members)]):
            return _Ring(members, place)
    return []


def _start(pod: Pod, count: int) -> int:
    """In a burst the first are all spoken for, so each pod's search begins somewhere else."""
    return zlib.crc32(pod.uid.encode()) % max(count, 1)


@dataclass
class _Ring(Sequence[Reservation]):
    """The members from one of them on, and round again. To copy thousands would cost more than the search."""

    members: Sequence[Reservation]
    start: int

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, place: Any) -> Any:
        return self.members[(self.start + range(len(self))[place]) % len(self)]


def _listed(cache: Cache, pod: Pod) -> bool:
    """Whether some node lists all that the pod requests. If none does, it may come from beyond the node."""
    return any(not avoiding.unlisted(node, pod.requests) for node in cache.nodes.values())


def _no_stand_in(cache: Cache, pod: Pod) -> str:
    """A routed pod must still run if its reservation vanishes. One that requires one would wait anyway."""
    if pod.requires_reservation:
        return ""
    if pod.priority > names.HIGHEST_PRIORITY:
        return "clusters may refuse a stand-in of a system priority class"
    if (pod.spec.get("os") or {}).get("name") == "windows":
        return "a stand-in is a Linux pod"
    if cause := device_filter.missing(pod):
        return f"{cause}, so its devices cannot be checked"
    if claim := device_filter.with_alternatives(pod):
        return f"a stand-in could ask for only the first alternative of its claim {claim}"
    missing = (key for key in stated_claims(pod) if key not in cache.volume_claims)
    return next((f"claim {key} does not exist, so its volume cannot be checked" for key in missing), "")


def stated_claims(pod: Pod) -> list[str]:
    """The claims that should exist already, which ephemeral ones do not."""
    sources = [volume.get("persistentVolumeClaim") for volume in pod.spec.get("volumes") or ()]
    return [f"{pod.namespace}/{source['claimName']}" for source in sources if source]
