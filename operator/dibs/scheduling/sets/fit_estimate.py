"""How many more of a set's members would fit if some pods were gone. First fit, so it can err either way."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

from dibs.api import Purpose
from dibs.model import Amounts, Cache, Node, Pod, Reservation, amounts, terms
from dibs.model.sets import ReservationSet
from dibs.scheduling.drain import eviction
from dibs.scheduling.fit import node_rules, pod_affinity, resources
from dibs.scheduling.fit.spread import SKEWED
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
    stated = (terms.required(pod.spec, "podAffinity", pod.namespace, pod.labels) for pod in pods)
    return sorted(set.intersection(*({term.topology_key for term in each} for each in stated)))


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
        self._tasks = [
            _Task(cache, each, pending, removable, anywhere, empty, summary.now)
            for each in largest
            if (pending := each.counts()["pending"])
        ]

    def would_assemble(self) -> bool:
        return self.domain() is not None

    def domain(self) -> dict[str, str] | None:
        """The labels of the first zone or rack that would do, which are none for a gang that may spread."""
        cache, rsvset = self._cache, self._summary.rsvset
        if not (keys := shared_topology(cache, rsvset)):
            return {} if self._fits(None) else None
        nodes: dict[tuple[tuple[str, str], ...], list[str]] = defaultdict(list)
        for node in cache.nodes.values():
            nodes[tuple(_domains(node, keys))].append(node.name)
        held_on = {member.node for member in self._summary.live if member.ready}
        usable = (d for d in nodes if len(d) == len(keys) and (not held_on or held_on.intersection(nodes[d])))
        in_order = sorted(usable, key=lambda each: (dict(each) != rsvset.status.topology_domain, each))
        return next((dict(each) for each in in_order if self._fits(nodes[each])), None)

    def _fits(self, among: list[str] | None) -> bool:
        short = self._short
        planned: dict[str, Amounts] = {}
        for task in self._tasks:
            short -= task.place(min(task.pending, short), among, planned)
        return short <= 0


class _Task:
    def __init__(
        self,
        cache: Cache,
        task: TaskSummary,
        pending: int,
        removable: Removable,
        anywhere: bool,
        empty: bool,
        now: float,
    ) -> None:
        member = task.task.member
        # Only a member has had an ask, which shows what admission adds.
        judged = next((m for m in task.live.values() if not m.ready), member)
        judged = replace(judged, slot=None) if anywhere else judged
        self.pending, self._nodes, self._needs = pending, cache.nodes, cache.amount(member)
        self._node_filter = None if empty else asks.NodeFilter(cache, judged, now)
        owner = replace(asks.as_admitted(cache, judged), requests=self._needs)
        self._apart = [term.topology_key for term in owner.repels if term.selects(owner.labels)]
        held_on = (cache.nodes.get(m.node) for m in (task.live.values() if self._apart else ()) if m.ready)
        self._taken = {domain for node in held_on if node for domain in _domains(node, self._apart)}

        def staying(node: Node) -> tuple[Amounts, int] | None:
            """What the pods that stay use, and how many members fit beside them."""
            if node_rules.unfit_reason(owner, node):
                return None
            used = amounts.load([pod for pod in _occupants(cache, node) if not removable.test(pod, member)])
            return (used, count) if (count := resources.how_many(node, used, self._needs)) else None

        rank = asks.priority(cache, member), eviction.entitled(cache, member)
        self._staying = cache.scans.of(("estimate", removable.key, rank, cache.signature(owner)), staying)

    def place(self, wanted: int, among: list[str] | None, planned: dict[str, Amounts]) -> int:
        """Add up to `wanted` members to `planned`, and return how many that were."""
        names = sorted(self._staying if among is None else self._staying.keys() & among)
        spread = self._node_filter.filter.spread if self._node_filter and names else None
        tallies = spread.tallies if spread else []
        for tally in tallies:
            tally.reset()
        # Under a spread rule, a domain that was passed over can take a member once the others have caught up.
        domains: dict[Hashable, deque[Node]] = defaultdict(deque)
        for node in map(self._nodes.__getitem__, names):
            domains[tuple(_domains(node, spread.keys)) if spread and tallies else ()].append(node)
        one, taken = {**self._needs, "pods": amounts.ONE}, set(self._taken)
        slots = {name: self._staying[name][1] for name in names}
        for name in planned.keys() & slots:
            used = amounts.total([self._staying[name][0], planned[name]])
            slots[name] = resources.how_many(self._nodes[name], used, self._needs)
        placed, before = 0, -1
        while before < placed < wanted:
            before = placed
            for nodes in domains.values():
                while placed < wanted and (found := self._first_fit(nodes, slots, taken)):
                    placed += 1
                    slots[found.name] -= 1
                    planned[found.name] = amounts.total([planned.get(found.name, {}), one])
                    taken.update(_domains(found, self._apart))
                    for tally in tallies:
                        tally.add(found)
        return placed

    def _first_fit(
        self, nodes: deque[Node], slots: dict[str, int], taken: set[tuple[str, str]]
    ) -> Node | None:
        """Nodes that will never take another member are dropped on the way."""
        while nodes:
            node = nodes[0]
            if slots[node.name] and taken.isdisjoint(_domains(node, self._apart)):
                unfit_reason = self._node_filter.unfit(node) if self._node_filter else None
                if unfit_reason is None or unfit_reason.summary == SKEWED:
                    return None if unfit_reason else node
            nodes.popleft()
        return None


def _occupants(cache: Cache, node: Node) -> list[Pod]:
    """In mid-swap a reservation has only its bridge, and its room must not look free."""
    pods = resources.occupants(cache, node)
    swaps = (each for each in cache.pods.bridges[node.name].values() if each.purpose is Purpose.SWAP)
    return [*pods, *(each for each in swaps if all(pod.holder != each.holder for pod in pods))]


def _domains(node: Node, keys: Iterable[str]) -> list[tuple[str, str]]:
    return [(key, node.labels[key]) for key in keys if key in node.labels]
