"""On which nodes a set's members fit at given times. The tightest fit goes first."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import permutations
from typing import NamedTuple

from dibs.model import Amounts, Cache, ReservationSet, amounts
from dibs.model.bookings import calendar
from dibs.model.bookings.calendar import Use
from dibs.model.schedules import Span
from dibs.scheduling.calendar.sites import Site, Sites
from dibs.scheduling.capacity import room
from dibs.scheduling.capacity.room import Room
from dibs.scheduling.drain import blockers
from dibs.scheduling.sets.fit_estimate import shared_topology

Nodes = dict[str, dict[str, int]]  # by task and node: how many members
Domain = tuple[str | None, ...]
# Like kube-scheduler, it compares only so many more nodes than it needs.
SAMPLE = 100
# On a node with more recurring schedules, their times are looked at only if their sum leaves too little room.
FEW_SCHEDULES = 8


class Short(NamedTuple):
    sites: Sites  # of the task that does not fit
    fit: int  # how many of its members do
    cause: str = ""


class Fit:
    """For one set, while the cache stays as it is."""

    def __init__(self, cache: Cache, rsvset: ReservationSet, view: Room, now: float) -> None:
        self.view, self.tasks = view, [Sites(cache, task) for task in rsvset.tasks if task.replicas]
        if self.tasks[1:]:  # The one with the least choice goes first.
            self.tasks.sort(key=lambda each: each.slots)
        self._cache, self._shared = cache, shared_topology(cache, rsvset)
        self._stuck = blockers.stuck(cache, rsvset, now)
        self._spans: Sequence[Span] = ()
        self._peaks: dict[str, Amounts] = {}  # in those spans, by node that has recurring windows
        # By task: the other tasks that anti-affinity keeps out of its domains, each with the node label.
        self._apart: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for one, other in permutations(rsvset.tasks, 2):
            for term in one.member.template.repels:
                if term.selects(other.member.template.labels):
                    self._apart[one.name].add((other.name, term.topology_key))
                    self._apart[other.name].add((one.name, term.topology_key))

    @property
    def simple(self) -> bool:
        """Whether any nodes will do that have enough slots between them."""
        return not (self.tasks[1:] or self._shared or any(each.most for each in self.tasks))

    def place(self, spans: Sequence[Span], fixed: Nodes, preferred: Nodes) -> Nodes | Short:
        """Nodes that have room in all of these spans. The members in `fixed` stay where they are."""
        self._spans, self._peaks = spans, {}
        ranked = [self._ranked(each, preferred.get(each.task.name, {})) for each in self.tasks]
        if self.simple and ranked and (fit := sum(ranked[0].values())) < self.tasks[0].task.replicas:
            return Short(self.tasks[0], fit)
        if not (self._shared and self.tasks):
            return self._fill(ranked, fixed)
        domains: dict[Domain, list[dict[str, int]]] = defaultdict(lambda: [{} for _ in ranked])
        for place, nodes in enumerate(ranked):
            for name, slots in nodes.items():
                domains[self._domain(name)][place][name] = slots
        settled = {self._domain(name) for nodes in fixed.values() for name in nodes}
        tried = []
        for domain, each in domains.items():
            if None not in domain and settled <= {domain}:
                if not isinstance(found := self._fill(each, fixed), Short):
                    return found
                tried.append(found)
        best = max(tried, key=lambda each: each.fit, default=Short(self.tasks[0], 0))
        return best._replace(cause=f"its pod affinity keeps it within one {', '.join(self._shared)}")

    def _domain(self, name: str) -> Domain:
        return tuple(self._cache.nodes[name].labels.get(key) for key in self._shared)

    def _uses(self, name: str) -> list[Use]:
        """Enough of what is taken on the node in the spans to tell the most that is."""
        spans, timeline = self._spans, self._cache.calendar.nodes.get(name)
        if not (timeline and timeline.recurring):
            uses = self.view.on_node(name, spans[0][0], spans[-1][1])
            return calendar.during(uses, spans) if len(spans) > 1 else uses
        if name not in self._peaks:
            asked = [timeline], partial(self.view.on_node, name), spans
            most = calendar.all_at_once(*asked) if len(timeline.recurring) > FEW_SCHEDULES else None
            whole = amounts.total(amounts.times(sites.needs, sites.task.replicas) for sites in self.tasks)
            ample = most and room.how_many(room.rooms(self._cache)[name], most, whole)
            self._peaks[name] = most if most and ample else calendar.peak_during(*asked)
        return [Use(spans[0][0], spans[-1][1], self._peaks[name], "")] if self._peaks[name] else []

    def _ranked(self, sites: Sites, preferred: Mapping[str, int]) -> dict[str, int]:
        """By node, the slots. Nodes that are partly booked come first, which leaves whole ones for others."""
        first = [sites.by_name[name] for name in preferred if name in sites.by_name]
        rest = [site for site in sites.in_order if site.name not in preferred] if first else sites.in_order
        found, lacking, spare = [], sites.task.replicas, SAMPLE if self.simple else len(sites.by_name)
        for site in (*first, *rest):
            if slots := sites.throughout(site, self._uses(site.name)):
                found.append((site, slots))
                if (lacking := lacking - slots) < 0 and (spare := spare - 1) < 0:
                    break

        def rank(each: tuple[Site, int]) -> tuple[object, ...]:
            site, slots = each
            stuck = site.busy and self._stuck(site.name, sites.needs)
            return site.name not in preferred, stuck, site.wasteful, slots == site.slots, site.busy, slots

        return {site.name: slots for site, slots in (found if lacking > 0 else sorted(found, key=rank))}

    def _fill(self, ranked: list[dict[str, int]], fixed: Nodes) -> Nodes | Short:
        found: Nodes = {each.task.name: {} for each in self.tasks}
        planned: dict[str, Amounts] = {}
        in_domain = Counter[tuple[str, str, str | None]]()
        occupied: set[tuple[str, str, str | None]] = set()

        def add(each: Sites, name: str, wanted: int) -> int:
            labels, task = self._cache.nodes[name].labels, each.task.name
            taken = amounts.total([calendar.peak(self._uses(name)), planned.get(name, {})])
            domains = {(task, key, labels.get(key)): most for key, most in each.most.items()}
            if any((other, key, labels.get(key)) in occupied for other, key in self._apart[task]):
                return 0
            left = (most - in_domain[domain] for domain, most in domains.items())
            if count := min(wanted, room.how_many(each.by_name[name].room, taken, each.needs), *left):
                found[task][name] = found[task].get(name, 0) + count
                planned[name] = amounts.total([planned.get(name, {}), amounts.times(each.needs, count)])
                in_domain.update(dict.fromkeys(domains, count))
                occupied.update((task, key, labels[key]) for _, key in self._apart[task] if key in labels)
            return count

        missing = {each: each.task.replicas for each in self.tasks}
        for each in self.tasks:
            for name, count in fixed.get(each.task.name, {}).items():
                wanted = min(count, missing[each])
                if wanted and name not in each.by_name:
                    return Short(
                        each, each.task.replicas - wanted, f"it is in use on {name}, which no longer suits it"
                    )
                if wanted and (added := add(each, name, wanted)) < wanted:
                    fit = each.task.replicas - wanted + added
                    return Short(each, fit, f"it is held on {name}, which is taken then")
                missing[each] -= wanted
        for each, names in zip(self.tasks, ranked, strict=True):
            for name in names:
                if not missing[each]:
                    break
                missing[each] -= add(each, name, missing[each])
            if missing[each]:
                return Short(each, each.task.replicas - missing[each])
        return found

    def explain(self, short: Short) -> str:
        """What it is short of, in the spans of the last `place`."""
        sites, task = short.sites, short.sites.task
        one = amounts.describe(amounts.subtract(sites.needs, {"pods": amounts.ONE}))
        cause = short.cause or (self._scarcest(short) if sites.by_name else sites.why_none())
        if task.replicas == 1:
            return f"No node has room for the member of task {task.name}, with {one}: {cause}"
        members = f"{task.replicas} members of task {task.name}, each with {one}"
        return f"The nodes have room for {short.fit} of the {members}: {cause}"

    def _scarcest(self, short: Short) -> str:
        sites, slots = short.sites, Counter[str]()
        for site in sites.in_order[:SAMPLE]:
            taken = calendar.peak(self._uses(site.name))
            for resource, value in sites.needs.items():
                slots[resource] += room.how_many(site.room, taken, {resource: value})
        scarcest = min(slots, key=lambda resource: (slots[resource], "/" not in resource, resource))
        lacking = sites.needs[scarcest] * (sites.task.replicas - short.fit)
        said = f"short of {amounts.describe({scarcest: lacking})}"
        sampled = ((self._cache.nodes[site.name].capacity, site.room) for site in sites.in_order[:SAMPLE])
        if share := max(whole.get(scarcest, 0) - left.get(scarcest, 0) for whole, left in sampled):
            said += f", as DaemonSets take up to {amounts.describe({scarcest: share})} of a node"
        return f"{said}, on nodes that differ in {', '.join(sites.most)} as it asks" if sites.most else said
