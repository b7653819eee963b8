"""On which nodes a set's members fit at some time, and when they first would. Tightest fit first."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import orjson

from dibs.model import Amounts, Cache, Node, PendingPod, Reservation, ReservationSet, amounts, terms
from dibs.model.bookings import calendar
from dibs.model.schedules import Span
from dibs.model.sets import Task
from dibs.scheduling.bookings import room
from dibs.scheduling.bookings.room import Room
from dibs.scheduling.fit import filters, volumes
from dibs.scheduling.queues import quota
from dibs.scheduling.reservation import asks
from dibs.scheduling.sets.fit_estimate import shared_topology

Nodes = dict[str, dict[str, int]]  # by task and node: how many members
Domain = tuple[str | None, ...]
# The search for the first free time ends after so many looks at a node.
MOST_LOOKS = 50_000


class Site(NamedTuple):
    """A node that suits a task."""

    room: Amounts
    slots: int  # how many members it takes when it is empty
    wasteful: bool  # it has devices that the task does not need
    busy: bool  # its pods leave room for no member now


class Short(NamedTuple):
    task: Task
    fit: int  # how many of its members do
    cause: str = ""


def owner(cache: Cache, member: Reservation) -> PendingPod:
    """A pod like the template, in its queue's node groups."""
    return quota.steer(cache, member, asks.admitted_template(cache, member))


def sites(cache: Cache, member: Reservation) -> Mapping[str, Site]:
    pod, needs, rooms = owner(cache, member), room.shape(cache, member), room.rooms(cache)

    def ask(node: Node) -> Site | None:
        whole = rooms[node.name]
        if not (slots := room.how_many(whole, {}, needs)) or filters.by_node(pod, node):
            return None
        wasteful = any("/" in name and name not in needs for name in whole)
        used = cache.pods.used(node.name) if cache.pods.on_node[node.name] else None
        return Site(whole, slots, wasteful, bool(used and not room.how_many(node.capacity, used, needs)))

    rules = pod.spec.get("nodeSelector"), terms.node_terms(pod.spec), pod.spec.get("tolerations")
    key = "sites", orjson.dumps(rules), pod.pending.features, *needs.items(), room.daemons_key(cache)
    found = cache.scans.of(key, ask, at_once=True)
    if not pod.claims:
        return found
    return {
        name: each for name, each in found.items() if not volumes.unfit_reason(cache, pod, cache.nodes[name])
    }


class _Task:
    def __init__(self, cache: Cache, task: Task) -> None:
        self.task, self.needs, self.sites = task, room.shape(cache, task.member), sites(cache, task.member)
        pod = task.member.template
        # By node label: how many members one of its domains may take, under anti-affinity or a spread rule.
        self.most = {term.topology_key: 1 for term in pod.repels if term.selects(pod.labels)}
        for rule in pod.spec.get("topologySpreadConstraints") or ():
            selector, key = terms.pod_selector(rule, pod.labels), rule["topologyKey"]
            if rule.get("whenUnsatisfiable") == "DoNotSchedule" and selector is not None:
                domains = len({cache.nodes[name].labels.get(key) for name in self.sites}) or 1
                self.most.setdefault(key, max(-(-task.replicas // domains), rule["maxSkew"]))


class Fit:
    """For one set, while the cache stays as it is."""

    def __init__(self, cache: Cache, rsvset: ReservationSet, view: Room) -> None:
        self._cache, self._view, self._shared = cache, view, shared_topology(cache, rsvset)
        self._tasks = [_Task(cache, task) for task in rsvset.tasks if task.replicas]
        if self._tasks[1:]:  # The one with the least choice goes first.
            self._tasks.sort(key=lambda each: sum(site.slots for site in each.sites.values()))
        self._spans: Sequence[Span] = ()
        self._seen: dict[str, tuple[Amounts, float]] = {}

    def place(self, spans: Sequence[Span], fixed: Nodes, preferred: Nodes) -> Nodes | Short:
        """Nodes that have room in all of these spans. The members in `fixed` stay where they are."""
        self._look_at(spans)
        ranked = [self._ranked(each, preferred.get(each.task.name, {})) for each in self._tasks]
        if not self._shared:
            return self._fill(ranked, fixed)
        domains: dict[Domain, list[list[str]]] = defaultdict(lambda: [[] for _ in ranked])
        for place, names in enumerate(ranked):
            for name in names:
                domains[self._domain(name)][place].append(name)
        settled = {self._domain(name) for nodes in fixed.values() for name in nodes}
        tried = []
        for domain, each in domains.items():
            if None not in domain and settled <= {domain}:
                if not isinstance(found := self._fill(each, fixed), Short):
                    return found
                tried.append(found)
        best = max(tried, key=lambda each: each.fit, default=Short(self._tasks[0].task, 0))
        return best._replace(cause=f"its pod affinity keeps it within one {', '.join(self._shared)}")

    def _domain(self, name: str) -> Domain:
        return tuple(self._cache.nodes[name].labels.get(key) for key in self._shared)

    def _look_at(self, spans: Sequence[Span]) -> None:
        if spans != self._spans:
            self._spans, self._seen = spans, {}

    def _taken(self, name: str) -> tuple[Amounts, float]:
        """The most that is taken of a node in the spans, and when the first of that ends."""
        if (found := self._seen.get(name)) is None:
            spans = self._spans
            uses = self._view.on_node(name, spans[0][0], spans[-1][1])
            if len(spans) > 1:
                uses = calendar.during(uses, spans)
            if len(uses) == 1:
                found = uses[0].amount, uses[0].end
            else:
                found = (calendar.peak(uses), min([use.end for use in uses])) if uses else ({}, 0)
            self._seen[name] = found
        return found

    def _slots(self, task: _Task, name: str, site: Site) -> int:
        taken = self._taken(name)[0]
        return room.how_many(site.room, taken, task.needs) if taken else site.slots

    def _ranked(self, task: _Task, preferred: Mapping[str, int]) -> list[str]:
        """Nodes that are partly booked come first, which leaves whole ones for others."""
        found = [
            (name not in preferred, site.wasteful, slots == site.slots, site.busy, slots, name)
            for name, site in task.sites.items()
            if (slots := self._slots(task, name, site))
        ]
        return [each[-1] for each in sorted(found)]

    def _fill(self, ranked: list[list[str]], fixed: Nodes) -> Nodes | Short:
        found: Nodes = {each.task.name: {} for each in self._tasks}
        planned: dict[str, Amounts] = {}
        in_domain = Counter[tuple[str, str, str | None]]()

        def add(each: _Task, name: str, wanted: int) -> int:
            labels, task = self._cache.nodes[name].labels, each.task.name
            taken = amounts.total([self._taken(name)[0], planned.get(name, {})])
            domains = {(task, key, labels.get(key)): most for key, most in each.most.items()}
            left = (most - in_domain[domain] for domain, most in domains.items())
            if count := min(wanted, room.how_many(each.sites[name].room, taken, each.needs), *left):
                found[task][name] = found[task].get(name, 0) + count
                planned[name] = amounts.total([planned.get(name, {}), amounts.times(each.needs, count)])
                in_domain.update(dict.fromkeys(domains, count))
            return count

        missing = {}
        for each in self._tasks:
            missing[each] = each.task.replicas
            for name, count in fixed.get(each.task.name, {}).items():
                wanted = min(count, missing[each]) if name in each.sites else 0
                if wanted and (added := add(each, name, wanted)) < wanted:
                    fit = each.task.replicas - wanted + added
                    return Short(each.task, fit, f"it is held on {name}, which is taken then")
                missing[each] -= wanted
        for each, names in zip(self._tasks, ranked, strict=True):
            for name in names:
                if not missing[each]:
                    break
                missing[each] -= add(each, name, missing[each])
            if missing[each]:
                return Short(each.task, each.task.replicas - missing[each])
        return found

    def explain(self, short: Short) -> str:
        """What it is short of, in the spans of the last `place`."""
        task = next(each for each in self._tasks if each.task is short.task)
        one, lacking = amounts.subtract(task.needs, {"pods": amounts.ONE}), task.task.replicas - short.fit
        cause = short.cause or (self._scarcest(task, lacking) if task.sites else self._no_site(task))
        members = f"{task.task.replicas} members of task {task.task.name}, each with {amounts.describe(one)}"
        return f"The nodes have room for {short.fit} of the {members}: {cause}"

    def _scarcest(self, task: _Task, lacking: int) -> str:
        slots = Counter[str]()
        for name, site in islice(task.sites.items(), 100):
            for resource, value in task.needs.items():
                slots[resource] += room.how_many(site.room, self._taken(name)[0], {resource: value})
        scarcest = min(slots, key=lambda resource: (slots[resource], resource))
        short = f"short of {amounts.describe({scarcest: task.needs[scarcest] * lacking})}"
        return f"{short}, on nodes that differ in {', '.join(task.most)} as it asks" if task.most else short

    def _no_site(self, task: _Task) -> str:
        cache, pod, rooms = self._cache, owner(self._cache, task.task.member), room.rooms(self._cache)

        def cause(node: Node) -> str:
            small = (n for n, v in task.needs.items() if not room.how_many(rooms[node.name], {}, {n: v}))
            if name := next(small, ""):
                return f"on a node with too little {name}, less its DaemonSets"
            unfit_reason = filters.by_node(pod, node) or volumes.unfit_reason(cache, pod, node)
            return unfit_reason.summary if unfit_reason else ""

        causes = Counter(map(cause, islice(cache.nodes.values(), 500)))
        return f"it would be {', or '.join(sorted(causes))}" if causes else "the cluster has no nodes"

    def earliest(self, start: float, length: float, last: float) -> float | None:
        """The first time from `start` at which each task by itself has room for so long."""
        for task in self._tasks:
            if (found := self._earliest(task, start, length, last)) is None:
                return None
            start = found
        return start

    def _earliest(self, task: _Task, start: float, length: float, last: float) -> float | None:
        """A node gains room only when something ends there, so only then is it looked at again."""
        if sum(site.slots for site in task.sites.values()) < task.task.replicas:
            return None
        slots: dict[str, int] = {}
        due: dict[str, float] = {}
        ends: list[tuple[float, str]] = []
        total = 0

        def look(names: Iterable[str]) -> None:
            nonlocal total
            self._look_at([(start, start + length)])
            for name in names:
                site = task.sites[name]
                count = self._slots(task, name, site)
                total += count - slots.pop(name, 0)
                if count:
                    slots[name] = count
                if count < site.slots and due.get(name) != (end := self._seen[name][1]):
                    due[name] = end
                    heapq.heappush(ends, (end, name))

        look(task.sites)
        for _ in range(MOST_LOOKS):
            if total >= task.task.replicas:
                look([*slots])  # They may have lost room since they were looked at.
                if total >= task.task.replicas:
                    return start
            if not ends or ends[0][0] > last:
                break
            start, freed = ends[0][0], []
            while ends and ends[0][0] == start:
                freed.append(heapq.heappop(ends)[1])
            look(freed)
        return None

    def next_end(self) -> float | None:
        """When something first ends on a node that the last `place` looked at."""
        return min((end for _, end in self._seen.values() if end), default=None)
