"""The nodes that suit a task, and how many of its members each takes beside what is booked there."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import orjson

from dibs.model import Amounts, Cache, Node, PendingPod, Reservation, ReservationSet, amounts, terms
from dibs.model.bookings import occupancy
from dibs.model.bookings.occupancy import Use
from dibs.model.devices import stock
from dibs.model.sets import Task
from dibs.model.terms import Term
from dibs.scheduling.capacity import room
from dibs.scheduling.fit import control_plane, gang, node_rules, volumes
from dibs.scheduling.fit.pod_affinity import PodAffinity
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.fit.spread import Spread
from dibs.scheduling.queues import quota
from dibs.scheduling.reservation import asks


class Site(NamedTuple):
    """A node that suits a task. They sort from the best to the worst."""

    troubled: bool  # it is cordoned or not Ready now, or has unhealthy devices
    wasteful: bool  # it has devices that the task does not need
    busy: bool  # its pods leave room for no member now
    slots: int  # how many members it takes when it is empty
    name: str
    room: Amounts


def owner(cache: Cache, member: Reservation) -> PendingPod:
    """A pod like the template, in its queue's node groups."""
    return quota.steer(cache, member, asks.admitted_template(cache, member))


def partner_terms(cache: Cache, rsvset: ReservationSet) -> tuple[Term, ...]:
    """The set's terms of required affinity that its own members do not meet, so that other pods must."""
    templates = (task.member.template for task in rsvset.tasks)
    return tuple(
        term
        for pod in templates
        if not gang.self_affinity(cache, pod)
        for term in terms.required(pod.spec, "podAffinity", pod.namespace, pod.labels)
    )


def of(cache: Cache, member: Reservation) -> Mapping[str, Site]:
    pod, needs, rooms = owner(cache, member), room.shape(cache, member), room.rooms(cache)
    alike: dict[int, tuple[bool, int]] = {}  # Nodes of one size share one object for their room.

    def ask(node: Node) -> Site | None:
        whole = rooms[node.name]
        if id(whole) not in alike:
            wasteful = any("/" in name and name not in needs for name in whole)
            alike[id(whole)] = wasteful, room.how_many(whole, {}, needs)
        wasteful, slots = alike[id(whole)]
        recovered = node.recovered
        if not slots or node_rules.unfit_reason(pod, recovered):
            return None
        used = cache.pods.used(node.name) if cache.pods.on_node[node.name] else None
        busy = used is not None and not room.how_many(node.capacity, used, needs)
        return Site(recovered is not node, wasteful, busy, slots, node.name, whole)

    rules = pod.spec.get("nodeSelector"), terms.node_terms(pod.spec), pod.spec.get("tolerations")
    key = "sites", orjson.dumps(rules), pod.pending.features, *needs.items(), room.daemons_key(cache)
    found = cache.scans.of(key, ask, at_once=True)
    if not pod.claims:
        return found
    return {n: site for n, site in found.items() if not volumes.out_of_reach(cache, pod, cache.nodes[n])}


class Sites:
    """Those of one task, while the cache stays as it is."""

    def __init__(self, cache: Cache, task: Task) -> None:
        self.task, self.needs, self.by_name = task, room.shape(cache, task.member), of(cache, task.member)
        self.pod, self._cache = owner(cache, task.member), cache
        self._beside: dict[tuple[int, int], tuple[int, Amounts]] = {}

    @cached_property
    def in_order(self) -> list[Site]:
        return sorted(self.by_name.values())

    @cached_property
    def slots(self) -> int:
        return sum(map(attrgetter("slots"), self.by_name.values()))

    @cached_property
    def spread(self) -> Spread:
        return Spread(self._cache, self.pod, later=True)

    @cached_property
    def together(self) -> set[str]:
        """The node labels in which the members must agree."""
        return gang.self_affinity(self._cache, self.pod)

    @cached_property
    def apart(self) -> set[str]:
        """The node labels in which the members must differ."""
        return gang.repelling_keys(self._cache, self.pod, self.pod)

    @cached_property
    def has_pod_rules(self) -> bool:
        attracted = terms.section(self.pod.spec, "podAffinity").get(terms.REQUIRED)
        return bool(attracted or self.apart or self.spread.keys)

    @cached_property
    def _affinity(self) -> PodAffinity:
        return PodAffinity(self._cache, self.pod, asks.Everyone())

    def lacks_partners(self, node: Node, has_begun: bool) -> UnfitReason | None:
        """Whether required affinity rules the node out. Today's pods do not bind a later run of theirs."""
        return self._affinity.not_attracted(node) if has_begun or not self.together else None

    def unmet_rule(self, has_begun: bool) -> str:
        """Why affinity or spread rules out every node for even the first member, if so."""
        self.spread.reset()
        unfit_reason = None
        for node in map(self._cache.nodes.__getitem__, self.by_name):
            if not (unfit_reason := self.lacks_partners(node, has_begun) or self.spread.unfit_reason(node)):
                return ""
        return f"it would be {unfit_reason.summary} ({unfit_reason.detail})" if unfit_reason else ""

    def beside(self, site: Site, taken: Amounts) -> int:
        """Equal amounts are mostly one object. It is kept here, so that no other gets its id."""
        if (known := self._beside.get(key := (id(site.room), id(taken)))) is None:
            known = self._beside[key] = room.how_many(site.room, taken, self.needs), taken
        return known[0]

    def throughout(self, site: Site, uses: Sequence[Use]) -> int:
        """How many members fit for as long as these uses go on."""
        fewest = site.slots
        for use in uses:
            if not (fewest := self.beside(site, use.amount)):
                return 0
        return room.how_many(site.room, occupancy.peak(uses), self.needs) if len(uses) > 1 else fewest

    def why_none(self) -> str:
        cache, member = self._cache, self.task.member
        pod, rooms = self.pod, room.rooms(cache)
        nodes = [node.recovered for node in cache.nodes.values()]
        for name in self.needs:
            if rooms and not any(room.how_many(n.capacity, {}, {name: 1}) for n in nodes):
                return f"no node has any {name}"

        def lacking(whole: Amounts) -> str:
            return next(
                (n for n, value in self.needs.items() if not room.how_many(whole, {}, {n: value})), ""
            )

        causes: set[str] = set()
        taken: dict[str, int] = {}  # by resource: the most that DaemonSets take of a node that would do
        for node in nodes[:500]:
            if name := lacking(stock.attached(node.capacity, node.stock)):
                causes.add(f"on a node with too little {name}")
            elif unfit_reason := (
                control_plane.unfit_reason(cache, member, node)
                or node_rules.unfit_reason(pod, node)
                or volumes.out_of_reach(cache, pod, node)
            ):
                causes.add(unfit_reason.summary)
            elif name := lacking(rooms[node.name]):
                taken[name] = max(taken.get(name, 0), node.capacity[name] - rooms[node.name].get(name, 0))
        # The nearest misses come first, and the nodes that the template never asked for last.
        said = [
            f"on a node with too little {name}, as DaemonSets take {amounts.describe({name: value})} of it"
            for name, value in sorted(taken.items())
        ]
        said += sorted(causes, key=lambda cause: (cause == node_rules.NOT_SELECTED.summary, cause))
        return f"it would be {', or '.join(said)}" if said else "the cluster has no nodes"
