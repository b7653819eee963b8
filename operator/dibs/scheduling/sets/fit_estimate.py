"""How many more of a set's members would fit if some pods were gone. First fit, so it can err either way."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

from dibs.api import Purpose
from dibs.api.booking import Nodes
from dibs.model import Amounts, Cache, Node, Pod, Reservation, amounts
from dibs.model.reservations import BLANK_POD
from dibs.model.sets import ReservationSet
from dibs.scheduling.drain import eviction
from dibs.scheduling.fit import gang, node_rules, pod_affinity, resources
from dibs.scheduling.fit.gang import Gang, GangTask
from dibs.scheduling.fit.spread import SKEWED, Spread
from dibs.scheduling.reservation import asks
from dibs.scheduling.sets.member_summary import MemberSummary, TaskSummary


class Removable(NamedTuple):
    """Which pods would make way for a member."""

    key: Hashable  # differs whenever the test's answers may, while the pod's node stays as it is
    test: Callable[[Pod, Reservation], bool]


NOBODY = Removable("nobody", lambda *_: False)


def shared_topology(cache: Cache, rsvset: ReservationSet) -> list[str]:
    """The node labels, such as the zone, in which a gang's required pod affinity makes its members agree."""
    pods = [task.member.template for task in rsvset.tasks]
    if not all(pod_affinity.first_of_its_group(cache, pod) for pod in pods):
        return []
    return gang.shared_keys(cache, [(pod, gang.self_affinity(cache, pod)) for pod in pods])


def own_topologies(cache: Cache, rsvset: ReservationSet) -> dict[str, list[str]]:
    """By task: the node labels in which its members must agree, and differ from those of another task."""
    pods = {task.name: task.member.template for task in rsvset.tasks}
    found = {}
    for name, pod in pods.items():
        if pod.repels and pod_affinity.first_of_its_group(cache, pod):
            others = (other for other in pods.values() if other is not pod)
            apart = set[str]().union(*(gang.repelling_keys(cache, pod, other) for other in others))
            found[name] = sorted(gang.self_affinity(cache, pod) & apart)
    return {name: keys for name, keys in found.items() if keys}


class Estimate:
    """With `anywhere`, the set's present domain does not count. With `empty`, no pod's affinity does."""

    def __init__(
        self,
        cache: Cache,
        summary: MemberSummary,
        removable: Removable,
        anywhere: bool = False,
        empty: bool = False,
    ) -> None:
        self._cache, self._summary = cache, summary
        self._short = summary.rsvset.min_available - summary.secured
        largest = sorted(
            summary.tasks, key=lambda t: sorted(t.task.member.template.requests.items()), reverse=True
        )
        shared, self._own = shared_topology(cache, summary.rsvset), own_topologies(cache, summary.rsvset)
        together = {task.name: [*shared, *self._own.get(task.name, ())] for task in summary.rsvset.tasks}
        self._tasks = [
            _gang_task(cache, task, removable, anywhere, empty, together[task.task.name], summary.now)
            for task in largest
            if task.counts()["pending"]
        ]

    def would_assemble(self) -> bool:
        return self.domain() is not None

    def domain(self) -> dict[str, str] | None:
        """The labels of the first zone or rack that would do, which are none for a gang that may spread."""
        placement = self._place()
        return None if placement.missing else dict(placement.domain)

    def task_domains(self) -> dict[str, dict[str, str]]:
        """By task, for those that need a domain of their own. None unless the gang would fit."""
        placement = self._place()
        return {} if placement.missing else domains_at(self._cache, self._own, placement.nodes)

    def _place(self) -> gang.Placement:
        cache, rsvset = self._cache, self._summary.rsvset
        held = [member for member in self._summary.live if member.ready]
        templates = {task.name: task.member.template for task in rsvset.tasks}
        neighbours = [(templates.get(m.slot.task if m.slot else "", m.template), m.node) for m in held]
        pending = Gang(self._tasks, self._short, {}, neighbours, [member.node for member in held])
        return gang.place(cache, pending, lambda d: (dict(d) != rsvset.status.topology_domain, d))


def domains_at(cache: Cache, keys: Mapping[str, list[str]], nodes: Nodes) -> dict[str, dict[str, str]]:
    """By task: the labels with these keys of a node that it has."""
    return {
        task: dict(gang.domain_of(node, keys[task]))
        for task in keys
        for node in filter(None, map(cache.nodes.get, nodes.get(task, ())))
    }


def _gang_task(
    cache: Cache,
    task: TaskSummary,
    removable: Removable,
    anywhere: bool,
    empty: bool,
    together: list[str],
    now: float,
) -> GangTask:
    member, needs = task.task.member, cache.with_share(task.task.member)
    # Only a member has had an ask, which shows what admission adds.
    judged = next((m for m in task.live.values() if not m.ready), member)
    judged = replace(judged, slot=None) if anywhere else judged
    owner, node_filter = (
        replace(asks.as_admitted(cache, judged), requests=needs),
        asks.NodeFilter(cache, judged, now),
    )

    def staying(node: Node) -> tuple[Amounts, int] | None:
        """What the pods that stay use, and how many members fit beside them."""
        if node_rules.unfit_reason(owner, node):
            return None
        used = amounts.load([pod for pod in _occupants(cache, node) if not removable.test(pod, member)])
        return (used, count) if (count := resources.how_many(node, used, needs)) else None

    rank = asks.priority(cache, member), eviction.entitled(cache, member)
    by_node = cache.scans.of(("estimate", removable.key, rank, cache.signature(owner)), staying)

    def slots(name: str, planned: Amounts) -> int:
        used, count = by_node[name]
        return (
            resources.how_many(cache.nodes[name], amounts.total([used, planned]), needs) if planned else count
        )

    def is_ruled_out(node: Node) -> bool:
        unfit_reason = None if empty else node_filter.unfit(node)
        return unfit_reason is not None and unfit_reason.summary != SKEWED

    return GangTask(
        name=task.task.name,
        count=task.counts()["pending"],
        pod=owner,
        needs={**needs, "pods": amounts.ONE},
        offers=[(name, by_node[name][1]) for name in sorted(by_node)],
        slots=slots,
        is_ruled_out=is_ruled_out,
        spread=Spread(cache, BLANK_POD) if empty else node_filter.filter.spread,
        together=together,
    )


def _occupants(cache: Cache, node: Node) -> list[Pod]:
    """In mid-swap a reservation has only its bridge, and its room must not look free."""
    pods = resources.occupants(cache, node)
    swaps = (each for each in cache.pods.bridges[node.name].values() if each.purpose is Purpose.SWAP)
    return [*pods, *(each for each in swaps if all(pod.holder != each.holder for pod in pods))]
