"""On which nodes a set's members fit at given times. The tightest fit goes first."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import cache as cache_calls
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

from dibs.api.booking import Nodes
from dibs.model import Amounts, Cache, Pod, ReservationSet, amounts
from dibs.model.bookings import occupancy
from dibs.model.bookings.occupancy import Timeline, Use
from dibs.model.custom_resource import instant
from dibs.model.schedules import Span, clipped
from dibs.scheduling.calendar.sites import Site, Sites
from dibs.scheduling.capacity import neighbours, outages, room
from dibs.scheduling.capacity.room import Room
from dibs.scheduling.fit import gang
from dibs.scheduling.fit.gang import Gang, GangTask, Placement

# Like kube-scheduler, it compares only so many more nodes than it needs.
SAMPLE = 100
# On a node with more recurring schedules, their times are looked at only if their sum leaves too little room.
FEW_SCHEDULES = 8
# Adding up a year of recurring windows on a node takes about as long as looking at so many other nodes.
RECURRING_EFFORT = 100
# The same for adding up what a node has beside other members of the gang.
SHARING_EFFORT = 20

Cost = Callable[[str, Sequence[Span]], tuple[float, ...]]  # of taking a node in these spans
PodUses = Callable[[str], list[Use]]  # what pods take of a node


class Short(NamedTuple):
    sites: Sites  # of the task that does not fit
    placement: Placement  # as far as the members fit
    spans: Sequence[Span]


class Fit:
    """For one set, while the cache stays as it is. `view` says whose room counts as taken.

    The `withheld` nodes count only for near windows. The set may be moving for another that is `asking`.
    Pods count only as far as `pods` gives them.
    """

    def __init__(
        self,
        cache: Cache,
        rsvset: ReservationSet,
        view: Room,
        now: float,
        withheld: Collection[str] = (),
        asking: ReservationSet | None = None,
        pods: PodUses | None = None,
    ) -> None:
        self.view, self.tasks = view, [Sites(cache, task) for task in rsvset.tasks if task.replicas]
        if self.tasks[1:]:  # The one with the least choice goes first.
            self.tasks.sort(key=lambda sites: sites.slots)
        self.effort = 0  # so far, in looks at a node with single windows
        self._cache, self._uid, self._now, self._asking = cache, rsvset.uid, now, asking
        self._outages = outages.withholding(cache, withheld, now)
        self._pods = cache_calls(pods) if pods else None
        self._spans: Sequence[Span] = ()
        self._peaks: dict[Hashable, Amounts] = {}  # in those spans, by node and by its likeness

    @cached_property
    def simple(self) -> bool:
        """Whether any nodes will do that have enough slots between them."""
        return not (self.tasks[1:] or any(sites.has_pod_rules for sites in self.tasks) or self._repellents)

    @property
    def uses_on(self) -> Callable[[str, float, float], list[Use]]:
        """Gives what is taken of a node between two times, with its outages and pods."""
        booked = self._with_outages if self._outages else self.view.on_node
        if (pods := self._pods) is None:
            return booked
        return lambda name, start, end: (
            booked(name, start, end) + occupancy.during(pods(name), [(start, end)])
        )

    def _with_outages(self, name: str, start: float, end: float) -> list[Use]:
        uses = self.view.on_node(name, start, end)
        outage = self._outages.get(name)
        return uses + outages.uses(outage, start, end, self._now) if outage else uses

    def place(
        self, spans: Sequence[Span], fixed: Nodes, preferred: Nodes, cost: Cost | None = None
    ) -> Nodes | Short:
        """Nodes that have room in all of these spans. The members in `fixed` stay where they are."""
        self._look_at(spans)
        self.effort += len(spans) // 4
        ranked = [self._ranked(sites, preferred.get(sites.task.name, {}), cost) for sites in self.tasks]
        if self.simple and ranked and not fixed:
            task = self.tasks[0].task
            if (missing := task.replicas - sum(ranked[0].values())) > 0:
                return Short(self.tasks[0], Placement({task.name: ranked[0]}, missing, task.name), spans)
        tasks = [
            self._gang_task(sites, slots, preferred.get(sites.task.name, {}))
            for sites, slots in zip(self.tasks, ranked, strict=True)
        ]
        anchors = [name for task in tasks if task.together for name in fixed.get(task.name, ())]
        needed = sum(task.count for task in tasks)
        placement = gang.place(self._cache, Gang(tasks, needed, fixed, [*self._neighbours()], anchors))
        if not placement.missing:
            return placement.nodes
        return Short(next(s for s in self.tasks if s.task.name == placement.short_task), placement, spans)

    def _look_at(self, spans: Sequence[Span]) -> None:
        self._spans, self._peaks = occupancy.Spans.of(spans), {}

    def _gang_task(self, sites: Sites, ranked: dict[str, int], preferred: Mapping[str, int]) -> GangTask:
        def slots(name: str, planned: Amounts) -> int:
            if not planned and name in ranked:
                return ranked[name]
            self.effort += SHARING_EFFORT
            taken, site = amounts.total([occupancy.peak(self._uses(name)), planned]), sites.by_name.get(name)
            return room.how_many(site.room, taken, sites.needs) if site else 0

        task, has_begun = sites.task, self._spans[0][0] <= self._now
        offers = [*((name, count) for name, count in preferred.items() if name in ranked), *ranked.items()]
        is_ruled_out = partial(sites.lacks_partners, has_begun=has_begun)
        rules = is_ruled_out, sites.spread, sites.together
        return GangTask(task.name, task.replicas, sites.pod, sites.needs, offers, slots, *rules)

    @cached_property
    def _repellents(self) -> list[tuple[str, Pod]]:
        return neighbours.repellents(self._cache, self._uid, [s.pod for s in self.tasks], self._asking)

    def _neighbours(self) -> Iterator[gang.Neighbour]:
        spans = self._spans
        for uid, template in self._repellents:
            entry = self._cache.calendar.entries.get(uid)
            for times, on_nodes in entry.stretches if entry and self.view.counts(entry) else ():
                if any(clipped(spans, *span) for span in times.spans(spans[0][0], spans[-1][1])):
                    yield from ((template, name) for name in on_nodes)

    def timelines(self, name: str) -> list[Timeline]:
        outage = self._outages.get(name)
        return [*filter(None, [self._cache.calendar.nodes.get(name), outage and outage.maintenance])]

    def _uses(self, name: str) -> list[Use]:
        """Enough of what is taken on the node in the spans to tell the most that is."""
        return self._booked(name) + self._pods(name) if self._pods else self._booked(name)

    def _booked(self, name: str) -> list[Use]:
        spans, timeline = self._spans, self._cache.calendar.nodes.get(name)
        if not ((timeline and timeline.recurring) or name in self._outages):
            uses = self.view.on_node(name, spans[0][0], spans[-1][1])
            return occupancy.during(uses, spans) if len(spans) > 1 else uses
        if name not in self._peaks:
            if (likeness := self._likeness(name)) not in self._peaks:
                self._peaks[likeness] = self._peak(name)
            self._peaks[name] = self._peaks[likeness]
        return [Use(spans[0][0], spans[-1][1], self._peaks[name], "")] if self._peaks[name] else []

    def _likeness(self, name: str) -> Hashable:
        """Equal for nodes of one size on which the same is taken. Equal amounts are mostly one object."""
        timeline, whole = self._cache.calendar.nodes.get(name), room.rooms(self._cache).get(name)
        if timeline is None or name in self._outages or self.view.holds_anything(name):
            return name
        once = ((use.key, id(use.amount)) for use in timeline.once)
        recurring = (
            (*key, times.deadline, id(amount)) for key, (times, amount) in timeline.recurring.items()
        )
        return id(whole), *once, *recurring

    def _peak(self, name: str) -> Amounts:
        self.effort += min(len(self._spans), RECURRING_EFFORT)
        timeline = self._cache.calendar.nodes.get(name)
        asked = self.timelines(name), partial(self.uses_on, name), self._spans
        most = occupancy.all_at_once(*asked) if timeline and len(timeline.recurring) > FEW_SCHEDULES else None
        whole = amounts.total(amounts.times(sites.needs, sites.task.replicas) for sites in self.tasks)
        ample = most and room.how_many(room.rooms(self._cache)[name], most, whole)
        return most if most and ample else occupancy.peak_during(*asked)

    def _ranked(self, sites: Sites, preferred: Mapping[str, int], cost: Cost | None) -> dict[str, int]:
        """By node, the slots. Nodes that are partly booked come first, which leaves whole ones for others."""
        first = [sites.by_name[name] for name in preferred if name in sites.by_name]
        rest = (site for site in sites.in_order if site.name not in preferred) if first else sites.in_order
        usable, lacking, spare = [], sites.task.replicas, SAMPLE if self.simple else len(sites.by_name)
        for site in chain(first, rest):
            self.effort += 1
            if slots := sites.throughout(site, self._uses(site.name)):
                usable.append((site, slots))
                if (lacking := lacking - slots) < 0 and (spare := spare - 1) < 0:
                    break

        def rank(offer: tuple[Site, int]) -> tuple[object, ...]:
            site, slots = offer
            first = cost(site.name, self._spans) if cost else site.name not in preferred
            return first, site.troubled, site.wasteful, slots == site.slots, site.busy, slots

        return {site.name: slots for site, slots in (usable if lacking > 0 else sorted(usable, key=rank))}

    def explain(self, short: Short) -> str:
        self._look_at(short.spans)
        sites, task = short.sites, short.sites.task
        one = amounts.describe(amounts.subtract(sites.needs, {"pods": amounts.ONE}))
        fitting = sum(short.placement.nodes.get(task.name, {}).values())
        cause = self._cause(short, task.replicas - fitting)
        if task.replicas == 1:
            return f"No node has room for the member of task {task.name}, with {one}: {cause}"
        members = f"{task.replicas} members of task {task.name}, each with {one}"
        return f"The nodes have room for {fitting} of the {members}: {cause}"

    def _cause(self, short: Short, missing: int) -> str:
        sites, node = short.sites, short.placement.blocked_node
        if node and node not in sites.by_name:
            return f"it is in use on {node}, which no longer suits it"
        if node:
            return f"it is held on {node}, which is {next(self._outages_of([node]), 'taken then')}"
        if not sites.by_name:
            return sites.why_none()
        if unmet := sites.unmet_rule(short.spans[0][0] <= self._now):
            return unmet
        if sites.together:
            said = f"its pod affinity keeps it within one {', '.join(sorted(sites.together))}"
        else:
            said = self._scarcest(sites, missing)
        if apart := sorted({*sites.apart, *sites.spread.keys}):
            said += f", on nodes that differ in {', '.join(apart)} as it asks"
        if any(self._neighbours()):
            said += ", away from other bookings as anti-affinity asks"
        out = Counter(self._outages_of(sorted(self._outages.keys() & sites.by_name.keys())))
        states = [f"{n} suitable {'node is' if n == 1 else 'nodes are'} {state}" for state, n in out.items()]
        return f"{said}, while {' and '.join(states[:3])}" if states else said

    def _outages_of(self, names: Sequence[str]) -> Iterator[str]:
        """For each of these nodes that has an outage in the spans, a few words on that."""
        spans = self._spans
        for name in names:
            outage = self._outages.get(name)
            uses = outages.uses(outage, spans[0][0], spans[-1][1], self._now) if outage else []
            for use in occupancy.during(uses, spans)[:1]:
                maintenance = self._cache.maintenance.get(use.key)
                if maintenance and maintenance.times and (down := maintenance.times.window(use.start)):
                    yield f"down for the maintenance {maintenance.name} until {instant(down.end)}"
                elif use.key == outages.WITHHELD:
                    yield "new, and may be replacing another"
                else:
                    yield self._cache.nodes[name].trouble or "short of healthy devices"

    def _scarcest(self, sites: Sites, missing: int) -> str:
        slots = Counter[str]()
        for site in sites.in_order[:SAMPLE]:
            taken = occupancy.peak(self._uses(site.name))
            for resource, value in sites.needs.items():
                slots[resource] += room.how_many(site.room, taken, {resource: value})
        scarcest = min(slots, key=lambda resource: (slots[resource], "/" not in resource, resource))
        said = f"short of {amounts.describe({scarcest: sites.needs[scarcest] * missing})}"
        sampled = ((self._cache.nodes[site.name].capacity, site.room) for site in sites.in_order[:SAMPLE])
        if (share := max(whole.get(scarcest, 0) - left.get(scarcest, 0) for whole, left in sampled)) > 0:
            said += f", as DaemonSets take up to {amounts.describe({scarcest: share})} of a node"
        return said
