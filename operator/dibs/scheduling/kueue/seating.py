"""Which of a Workload's pods could join a reservation now, beside the pods that others were promised."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

from dibs.api import kueue
from dibs.model import Cache, Node, PendingPod, Pod, ReservationInfo, pods
from dibs.model.kueue.pod_sets import Domain
from dibs.model.kueue.records import Workload
from dibs.scheduling.fit import booked_devices, filters, reasons, resources
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.kueue import expected
from dibs.scheduling.kueue.expected import Expected
from dibs.scheduling.pod import eligibility, schedule

NOT_ASSIGNED = UnfitReason("outside the topology that Kueue has assigned")
TOO_SMALL = UnfitReason("with too little left that is not promised to other pods")
REPELLED = UnfitReason("too close to another of its pods")


class Unseated(NamedTuple):
    """The pods of one pod set for which no room is held."""

    expected: Expected
    domains: Counter[Domain]
    why: str
    transient: bool  # room will most likely be there in a moment

    @property
    def message(self) -> str:
        pod_set = self.expected.pod_set
        lacking = min(self.domains.total(), pod_set.size)
        return f"No room is held for {lacking} of the {pod_set.size} pods of {pod_set.name}: {self.why}"


def unseated(cache: Cache, workload: Workload, pod_sets: list[Expected], now: float) -> list[Unseated]:
    seating = _Seating(cache, now)
    owned = (
        members[0]
        for each in pod_sets
        for pod in each.variants
        for members in schedule.classes_of(cache, pod)
    )
    if any(member.labels.get(kueue.WORKLOAD_UID) != workload.uid for member in owned):
        for other in _promised_before(cache, workload):
            seating.seat(other, expected.of(cache, other))
    return seating.seat(workload, pod_sets)


def _promised_before(cache: Cache, workload: Workload) -> list[Workload]:
    """The Workloads that were told Ready earlier, and some of whose pods have yet to come."""

    def turn(each: Workload) -> tuple[float, str]:
        told = (pods.timestamp(entry.get("lastTransitionTime")) for entry in cache.kueue.own_entries(each))
        return max(told, default=0), each.uid

    def awaits_pods(each: Workload) -> bool:
        bound = sum(bool(pod.node) for pod in expected.pods_of(cache, each))
        return bound < sum(pod_set.size for pod_set in each.pod_sets)

    promised = sorted(filter(cache.kueue.is_promised_room, cache.kueue.workloads.values()), key=turn)
    is_told = cache.kueue.is_promised_room(workload) and workload.uid not in cache.kueue.sent_ready
    earlier = (
        each for each in promised if each is not workload and not (is_told and turn(each) > turn(workload))
    )
    return [*filter(awaits_pods, earlier)]


class _Seating:
    """Puts pods into reservations as the scheduler would, but only on paper."""

    def __init__(self, cache: Cache, now: float) -> None:
        self._cache, self._now = cache, now
        self._seated: dict[str, list[Pod]] = defaultdict(list)  # by reservation
        self._near: dict[tuple[str, str | None], list[Pod]] = defaultdict(list)  # by a node's label

    def seat(self, workload: Workload, pod_sets: list[Expected]) -> list[Unseated]:
        return [*filter(None, (self._seat(workload, each) for each in pod_sets))]

    def _seat(self, workload: Workload, each: Expected) -> Unseated | None:
        cache, pod_set = self._cache, each.pod_set
        if booked_devices.runs_beside(cache, each.pod, self._now):
            return None
        placed = expected.placed(cache, workload, pod_set)
        domains, left = Counter(pod_set.domains) - placed, pod_set.size - placed.total()
        against = Counter[UnfitReason]()
        for info, pod, fit in self._owned(each) if left > 0 else ():
            domain = pod_set.domain_of(info.node.labels if info.node else {})
            while not (
                why := self._unfit_reason(info, pod, fit) or (None if domains[domain] else NOT_ASSIGNED)
            ):
                self._take(info, pod)
                domains[domain] -= 1
                if not (left := left - 1):
                    return None
            against[why.seen_from(workload.namespace)] += 1
        transient = any(why.transient for why in against)
        return Unseated(each, +domains, reasons.summarize(against), transient) if left > 0 else None

    def _owned(self, each: Expected) -> list[tuple[ReservationInfo, PendingPod, filters.Filter]]:
        cache = self._cache
        found: dict[str, tuple[ReservationInfo, PendingPod, filters.Filter]] = {}
        for pod in reversed(each.variants):
            fit = filters.Filter(cache, pod, cache.matcher.reservations_of(pod, pod.uid))
            for members in schedule.classes_of(cache, pod):
                found |= {member.uid: (cache.info(member.uid), pod, fit) for member in members}
        return sorted(found.values(), key=lambda one: eligibility.rank(one[0], one[1], self._coming(one[0])))

    def _coming(self, info: ReservationInfo) -> list[Pod]:
        uid = info.reservation.uid
        real = {pod.uid: pod for pod in (*info.nominees, *self._cache.assumed.by_holder[uid].values())}
        return [*real.values(), *self._seated[uid]]

    def _unfit_reason(self, info: ReservationInfo, pod: Pod, fit: filters.Filter) -> UnfitReason | None:
        coming, reserved = self._coming(info), self._cache.amount(info.reservation)
        if why := eligibility.unfit_reason(self._cache, info, pod, coming, fit, self._now):
            return why
        # An owner may take more than is reserved from its node, but nobody holds that for it.
        users = [
            each for each in (*info.owners, *coming, pod) if not reserved.keys().isdisjoint(each.requests)
        ]
        if not (info.reservation.ready and resources.covers(reserved, users)):
            return TOO_SMALL
        return REPELLED if info.node and self._repels(pod, info.node) else None

    def _repels(self, pod: Pod, node: Node) -> bool:
        """The filters know only the pods that exist."""
        return any(
            term.selects(other.labels) and term.reaches(other.namespace, self._cache.namespaces)
            for term in pod.repels
            for other in self._near[term.topology_key, node.labels.get(term.topology_key)]
        )

    def _take(self, info: ReservationInfo, pod: PendingPod) -> None:
        seated = self._seated[info.reservation.uid]
        seated.append(replace(pod, uid=f"{pod.uid}/{len(seated)}"))
        for label in info.node.labels.items() if info.node else ():
            self._near[label].append(pod)
