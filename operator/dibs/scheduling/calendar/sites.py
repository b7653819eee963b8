"""The nodes that suit a task, and how many of its members each takes beside what is booked there."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

import orjson

from dibs.model import Amounts, Cache, Node, PendingPod, Reservation, amounts, terms
from dibs.model.bookings import calendar
from dibs.model.bookings.calendar import Use
from dibs.model.sets import Task
from dibs.scheduling.capacity import room
from dibs.scheduling.fit import control_plane, node_rules, volumes
from dibs.scheduling.queues import quota
from dibs.scheduling.reservation import asks


class Site(NamedTuple):
    """A node that suits a task. They sort from the best to the worst."""

    wasteful: bool  # it has devices that the task does not need
    busy: bool  # its pods leave room for no member now
    slots: int  # how many members it takes when it is empty
    name: str
    room: Amounts


def owner(cache: Cache, member: Reservation) -> PendingPod:
    """A pod like the template, in its queue's node groups."""
    return quota.steer(cache, member, asks.admitted_template(cache, member))


def of(cache: Cache, member: Reservation) -> Mapping[str, Site]:
    pod, needs, rooms = owner(cache, member), room.shape(cache, member), room.rooms(cache)
    alike: dict[int, tuple[bool, int]] = {}  # Nodes of one size share one object for their room.

    def ask(node: Node) -> Site | None:
        whole = rooms[node.name]
        if id(whole) not in alike:
            wasteful = any("/" in name and name not in needs for name in whole)
            alike[id(whole)] = wasteful, room.how_many(whole, {}, needs)
        wasteful, slots = alike[id(whole)]
        if not slots or node_rules.unfit_reason(pod, node):
            return None
        used = cache.pods.used(node.name) if cache.pods.on_node[node.name] else None
        busy = used is not None and not room.how_many(node.capacity, used, needs)
        return Site(wasteful, busy, slots, node.name, whole)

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
        self._cache = cache
        self._beside: dict[tuple[int, int], tuple[int, Amounts]] = {}

    @cached_property
    def in_order(self) -> list[Site]:
        return sorted(self.by_name.values())

    @cached_property
    def slots(self) -> int:
        return sum(map(attrgetter("slots"), self.by_name.values()))

    @cached_property
    def most(self) -> dict[str, int]:
        """By node label: how many members one domain may take, under anti-affinity or a spread rule."""
        pod = self.task.member.template
        found = {term.topology_key: 1 for term in pod.repels if term.selects(pod.labels)}
        for rule in pod.spec.get("topologySpreadConstraints") or ():
            selector, key = terms.pod_selector(rule, pod.labels), rule["topologyKey"]
            if rule.get("whenUnsatisfiable") == "DoNotSchedule" and selector is not None:
                domains = len({self._cache.nodes[name].labels.get(key) for name in self.by_name}) or 1
                found.setdefault(key, max(-(-self.task.replicas // domains), rule["maxSkew"]))
        return found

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
        return room.how_many(site.room, calendar.peak(uses), self.needs) if len(uses) > 1 else fewest

    def why_none(self) -> str:
        cache, member = self._cache, self.task.member
        pod, rooms = owner(cache, member), room.rooms(cache)

        for name in self.needs:
            if rooms and not any(room.how_many(n.capacity, {}, {name: 1}) for n in cache.nodes.values()):
                return f"no node has any {name}"

        def lacking(whole: Amounts) -> str:
            return next(
                (n for n, value in self.needs.items() if not room.how_many(whole, {}, {n: value})), ""
            )

        causes: set[str] = set()
        taken: dict[str, int] = {}  # by resource: the most that DaemonSets take of a node that would do
        for node in islice(cache.nodes.values(), 500):
            if name := lacking(node.capacity):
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
