"""Places a gang's members on nodes, one after another, under the rules that bind them to each other.

The caller says how much room each node has: what is free now, what would be after evictions, or what is
not booked at a later time. The search is greedy, so it can miss a tight packing. What it finds is valid.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from heapq import nlargest
from itertools import combinations, islice, permutations
from typing import NamedTuple

from dibs.api.booking import Nodes
from dibs.model import Amounts, Cache, Node, Pod, amounts, terms
from dibs.scheduling.fit.spread import Spread

Domain = tuple[tuple[str, str], ...]  # node labels, such as those of a zone or a rack
Offer = tuple[str, int]  # a node, and up to how many of the task's members to have there
Neighbour = tuple[Pod, str]  # a pod or a template, and its node

# If the tasks do not fit in the given order, so many orders are tried in all.
MOST_ORDERS = 6
# An attempt costs about the square of the number of tasks. This bounds the sum over all domains and orders.
MOST_COST = 6000


@dataclass(frozen=True)
class GangTask:
    name: str
    count: int
    pod: Pod  # like each of its members
    needs: Amounts  # of one member, with its pod slot
    offers: Sequence[Offer]  # the best first. A node may come again, for more members
    slots: Callable[[str, Amounts], int]  # how many members a node takes beside this much of the gang's
    is_ruled_out: Callable[[Node], object]  # by a filter other than spread
    spread: Spread
    together: Collection[str] = ()  # the node labels in which its members must agree


class Placement(NamedTuple):
    nodes: Nodes  # as far as the members fit
    missing: int
    short_task: str = ""  # the first task that does not fit
    blocked_node: str = ""  # a node that does not take the members that are fixed on it
    domain: Domain = ()


@dataclass(frozen=True)
class Gang:
    tasks: Sequence[GangTask]
    needed: int  # how many members must fit, of any tasks
    fixed: Nodes = field(default_factory=dict)  # members that must stay where they are
    neighbours: Sequence[Neighbour] = ()  # not among the members, but their anti-affinity counts
    anchors: Collection[str] = ()  # nodes, of which the gang's domain must have one


def place(
    cache: Cache, gang: Gang, domain_rank: Callable[[Domain], tuple[object, ...]] | None = None
) -> Placement:
    """The first whole placement, or else the best partial one. Domains go by rank, or by their best offer."""
    repelling = _repelling(cache, gang)
    if not (keys := repelling.shared):
        return _in_any_order(cache, gang, repelling, MOST_ORDERS)
    offers: dict[Domain, dict[str, list[Offer]]] = defaultdict(lambda: defaultdict(list))
    for task in gang.tasks:
        for offer in task.offers if task.together else ():
            offers[domain_of(cache.nodes[offer[0]], keys)][task.name].append(offer)
    anchored = {domain_of(cache.nodes[name], keys) for name in gang.anchors if name in cache.nodes}
    domains = [d for d in offers if len(d) == len(keys) and (d in anchored or not anchored)]
    partial = [Placement({}, gang.needed, gang.tasks[0].name)]
    domains = sorted(domains, key=domain_rank) if domain_rank else domains
    attempts = MOST_COST // len(gang.tasks) ** 2
    if len(domains) > attempts:  # Besides the best, those with the most room are tried.
        slots = {d: sum(count for some in offers[d].values() for _, count in some) for d in domains}
        roomiest = set(nlargest(attempts, domains, key=slots.__getitem__))
        domains = [domains[0], *(domain for domain in domains[1:] if domain in roomiest)]
    for domain in domains:
        orders = min(max(attempts // len(domains), 1), MOST_ORDERS)
        tasks = [replace(t, offers=offers[domain][t.name]) if t.together else t for t in gang.tasks]
        placement = _in_any_order(cache, replace(gang, tasks=tasks), repelling, orders)._replace(
            domain=domain
        )
        if not placement.missing:
            return placement
        partial.append(placement)
    return min(reversed(partial), key=lambda placement: placement.missing)


def domain_of(node: Node, keys: Collection[str]) -> Domain:
    return tuple((key, node.labels[key]) for key in keys if key in node.labels)


def self_affinity(cache: Cache, pod: Pod) -> set[str]:
    """The node labels of the pod's required affinity, if all of that selects the pod itself."""
    wanted = terms.required(pod.spec, "podAffinity", pod.namespace, pod.labels)
    selects_itself = all(t.selects(pod.labels) and t.reaches(pod.namespace, cache.namespaces) for t in wanted)
    return {term.topology_key for term in wanted} if selects_itself else set()


def shared_keys(cache: Cache, attracted: Sequence[tuple[Pod, Collection[str]]]) -> list[str]:
    """Of the node labels in which each pod's own members must agree, those in which all can agree.

    Where two pods repel each other, as the Jobs of a JobSet do, each needs a domain of its own.
    """
    keys = set.intersection(*(set(own) for _, own in attracted)) if attracted else set()
    for (one, _), (other, _) in combinations(attracted, 2) if keys else ():
        keys -= repelling_keys(cache, one, other)
    return sorted(keys)


def repelling_keys(cache: Cache, one: Pod, other: Pod) -> set[str]:
    """The node labels in which the anti-affinity of either pod makes the two differ."""
    return {
        term.topology_key
        for pod, target in ((one, other), (other, one))
        for term in pod.repels
        if term.selects(target.labels) and term.reaches(target.namespace, cache.namespaces)
    }


class _Repelling(NamedTuple):
    """What anti-affinity asks of a gang, wherever it goes."""

    keys: Mapping[tuple[str, str], set[str]]  # by two tasks: the node labels in which they must differ
    domains: Mapping[str, set[tuple[str, str]]]  # by task: where neighbours keep it out
    shared: Sequence[str]  # the node labels in which the tasks that attract themselves all agree


def _repelling(cache: Cache, gang: Gang) -> _Repelling:
    keys = {(a.name, b.name): repelling_keys(cache, a.pod, b.pod) for a in gang.tasks for b in gang.tasks}
    domains = {task.name: set[tuple[str, str]]() for task in gang.tasks}
    for task in gang.tasks:
        for pod, name in gang.neighbours:
            if node := cache.nodes.get(name):
                domains[task.name].update(domain_of(node, repelling_keys(cache, task.pod, pod)))
    attracted = [(task.pod, task.together) for task in gang.tasks if task.together]
    return _Repelling(keys, domains, shared_keys(cache, attracted))


def _in_any_order(cache: Cache, gang: Gang, repelling: _Repelling, orders: int) -> Placement:
    partial = []
    for tasks in islice(permutations(gang.tasks), orders):
        placement = _Attempt(cache, gang, repelling).run(tasks)
        if not placement.missing or placement.blocked_node:
            return placement
        partial.append(placement)
    return partial[0]


class _Attempt:
    def __init__(self, cache: Cache, gang: Gang, repelling: _Repelling) -> None:
        self._cache, self._gang, self._missing = cache, gang, gang.needed
        self._nodes = {task.name: Counter[str]() for task in gang.tasks}
        self._planned: dict[str, Amounts] = {}  # by node
        self._repelled: dict[str, set[tuple[str, str]]] = defaultdict(set)  # by task: the domains it avoids
        self._repelling_keys, self._kept_out, self._shared = repelling
        for task in gang.tasks:
            task.spread.reset()

    def run(self, tasks: Sequence[GangTask]) -> Placement:
        for task in tasks:
            for name, count in self._gang.fixed.get(task.name, {}).items():
                wanted, node = min(count, self._left(task)), self._cache.nodes.get(name)
                if wanted and (node is None or task.slots(name, self._planned.get(name, {})) < wanted):
                    return self._placement(task.name, name)
                if wanted and node:
                    self._add(task, node, wanted)
        short_task = ""
        for task in tasks:
            self._fill(task)
            short_task = short_task or (task.name if self._left(task) else "")
        return self._placement(short_task)

    def _placement(self, short_task: str, blocked_node: str = "") -> Placement:
        nodes = {task: dict(counts) for task, counts in self._nodes.items()}
        return Placement(nodes, max(self._missing, 0), short_task, blocked_node)

    def _left(self, task: GangTask) -> int:
        return max(min(task.count - self._nodes[task.name].total(), self._missing), 0)

    def _fill(self, task: GangTask) -> None:
        """Under a spread rule, a domain that was passed over takes a member once the others catch up."""
        by_domain: Mapping[Hashable, deque[Offer]] = defaultdict(deque)
        for offer in self._within_own_domain(task):
            keys = task.spread.keys
            by_domain[domain_of(self._cache.nodes[offer[0]], keys) if keys else ()].append(offer)
        one_by_one = task.spread.keys or self._repelling_keys[task.name, task.name]
        left, before = self._left(task), None
        while left and left != before:
            before = left
            for offers in by_domain.values():
                for node, slots in self._usable(task, offers) if left else ():
                    self._add(task, node, count := 1 if one_by_one else min(slots, left))
                    if not (left := left - count):
                        break

    def _within_own_domain(self, task: GangTask) -> Sequence[Offer]:
        """The offers of one domain, if the task's members must agree in more labels than the gang's."""
        if not (keys := sorted(set(task.together).difference(self._shared))):
            return task.offers
        nodes = self._cache.nodes
        group = [
            other
            for other in self._gang.tasks
            if set(other.together) == set(task.together)
            and (other is task or self._repelling_keys[task.name, other.name].isdisjoint(keys))
        ]
        settled = {domain_of(nodes[name], keys) for other in group for name in +self._nodes[other.name]}
        by_domain: dict[Domain, dict[str, list[Offer]]] = defaultdict(lambda: defaultdict(list))
        for other in (task, *(each for each in group if each is not task)):
            for offer in other.offers:
                if len(domain := domain_of(nodes[offer[0]], keys)) == len(keys) and settled <= {domain}:
                    by_domain[domain][other.name].append(offer)
        best, most, wanted = list[Offer](), 0, sum(map(self._left, group))
        for offers in by_domain.values():
            if (count := self._fitting(group, offers)) > most:
                best, most = offers[task.name], count
            if most == wanted:
                break
        return best

    def _fitting(self, group: Sequence[GangTask], offers: Mapping[str, Sequence[Offer]]) -> int:
        """How many of the members that these tasks lack would fit beside each other, on these offers."""
        planned: dict[str, Amounts] = {}
        placed = 0
        for task in group:
            left = self._left(task)
            for name in dict(offers.get(task.name, ())):
                node = self._cache.nodes[name]
                if left and not (self._is_repelled(task, node) or task.is_ruled_out(node)):
                    taken = planned.get(name) or self._planned.get(name, {})
                    count = min(task.slots(name, taken), left)
                    planned[name] = amounts.total([taken, amounts.times(task.needs, count)])
                    left, placed = left - count, placed + count
        return placed

    def _usable(self, task: GangTask, offers: deque[Offer]) -> Iterator[tuple[Node, int]]:
        """The first offer's node and its slots, again and again. Offers that are used up are dropped."""
        while offers:
            name, most = offers[0]
            node = self._cache.nodes[name]
            slots = min(most - self._nodes[task.name][name], task.slots(name, self._planned.get(name, {})))
            if slots <= 0 or self._is_repelled(task, node) or task.is_ruled_out(node):
                offers.popleft()
            elif task.spread.unfit_reason(node):
                return
            else:
                yield node, slots

    def _is_repelled(self, task: GangTask, node: Node) -> bool:
        avoided = self._repelled[task.name], self._kept_out[task.name]
        return not all(domains.isdisjoint(node.labels.items()) for domains in avoided if domains)

    def _add(self, task: GangTask, node: Node, count: int) -> None:
        self._missing -= count
        self._nodes[task.name][node.name] += count
        more = amounts.times(task.needs, count)
        self._planned[node.name] = amounts.total([self._planned.get(node.name, {}), more])
        for other in self._gang.tasks:
            self._repelled[other.name].update(domain_of(node, self._repelling_keys[other.name, task.name]))
            other.spread.add(task.pod, node, count)
