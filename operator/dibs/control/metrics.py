"""Prometheus metrics. Only the leader reports on reservations, so that a sum over replicas is right."""

import time
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from dibs.api.reservation import Phase
from dibs.model import amounts, offers
from dibs.model.amounts import Amounts
from dibs.model.holding import Holding
from dibs.model.nodes import Node
from dibs.model.queues import Queue
from dibs.model.reported import Reported
from dibs.model.state import State
from dibs.scheduling import tenancy

AMOUNTS: dict[str, tuple[str, Callable[[Holding], Amounts]]] = {
    "reserved": ("What placed reservations are for", lambda held: held.amount),
    "held": ("What holds keep idle", lambda held: held.kept),
    "used": ("What owners use of it", lambda held: amounts.least(held.allocated, held.amount)),
    "shortfall": ("What Available reservations do not hold now", lambda held: held.shortfall),
}
HANDOVER_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
WEBHOOK_BUCKETS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.05, 0.25, 1, 2)


class Metrics(Collector):
    def __init__(self, state: State, leading: Callable[[], bool]) -> None:
        self.registry = registry = CollectorRegistry()
        self.handovers = Histogram(
            "dibs_handover_seconds",
            "From choosing a reservation for an owner to binding it.",
            buckets=HANDOVER_BUCKETS,
            registry=registry,
        )
        self.admissions = Histogram(
            "dibs_webhook_seconds",
            "The webhook's time for one pod.",
            ["outcome"],
            buckets=WEBHOOK_BUCKETS,
            registry=registry,
        )
        self.api_errors = Counter(
            "dibs_api_errors", "Failed API calls. Code 0 is no answer.", ["method", "code"], registry=registry
        )
        self.evictions = Counter(
            "dibs_evictions", "Pods that were evicted for dibs.", ["cause"], registry=registry
        )
        for cause in ("reservation", "owner", "reclaim", "pressure"):
            self.evictions.labels(cause)
        self.checks = Gauge("dibs_check_passed", "1 if the cluster suits dibs.", ["check"], registry=registry)
        self._idle = Counter(
            "dibs_idle_resource_seconds", "What holds kept idle, over time.", ["resource"], registry=registry
        )
        Gauge("dibs_leader", "1 on the replica that holds the Lease.", registry=registry).set_function(
            leading
        )
        ProcessCollector(registry=registry)
        self._state = state
        self._leading = leading
        self._sampled_at = time.monotonic()
        registry.register(self)

    def note_api_error(self, method: str, code: int) -> None:
        # Not finding an object, or losing a race for it, is part of the normal work.
        if code not in (404, 409):
            self.api_errors.labels(method, code).inc()

    def sample(self) -> None:
        seconds, self._sampled_at = time.monotonic() - self._sampled_at, time.monotonic()
        for resource, value in _sum(self._available(), AMOUNTS["held"][1]).items():
            self._idle.labels(resource).inc(value * seconds)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        state, leading = self._state, self._leading()
        everything = list(state.reservations.values()) if leading else []
        yield _family("dibs_reservations", "Reservations by phase.", "phase", self._phases(everything))
        yield _family("dibs_reservation_sets", "Sets by phase.", "phase", self._phases(state.sets.values()))
        yield from _of_queues(list(state.queues.values()) if leading else [])
        yield from _of_lending(state, [n for n in state.nodes.values() if n.offer] if leading else [])
        reasons = Tally(
            r.condition("Ready").get("reason", "Placing") for r in everything if r.live and not r.ready
        )
        yield _family("dibs_reservations_not_ready", "Live ones that are not Ready.", "reason", dict(reasons))
        waiting = [
            pod.wish.reason or "New"
            for pod in state.waiting.values()
            if pod.wish and state.only_dibs_binds(pod)
        ]
        yield _family(
            "dibs_waiting_pods", "Pods that wait for dibs.", "reason", dict(Tally(waiting if leading else []))
        )
        available = self._available()
        resources = dict.fromkeys(_sum(available, AMOUNTS["reserved"][1]), 0.0)
        for name, (meaning, part) in AMOUNTS.items():
            values = {**resources, **_sum(available, part)}
            yield _family(
                f"dibs_{name}_resources", f"{meaning}, in cores, bytes or units.", "resource", values
            )

    def _phases(self, some: Iterable[Reported]) -> dict[str, float]:
        found = Tally(each.phase or "Pending" for each in some)
        return {phase: found[phase] for phase in get_args(Phase) if self._leading()}

    def _available(self) -> list[Holding]:
        everything = self._state.reservations.values() if self._leading() else ()
        return [self._state.holding(each.uid) for each in everything if each.phase == "Available"]


def _of_queues(queues: list[Queue]) -> Iterator[GaugeMetricFamily]:
    waiting = {queue.name: queue.status.get("waiting", 0) for queue in queues}
    yield _family("dibs_queue_waiting", "Reservations and sets that wait for their turn.", "queue", waiting)
    limit, admitted = (
        GaugeMetricFamily(f"dibs_queue_{name}_resources", meaning, labels=["queue", "resource"])
        for name, meaning in (("limit", "A queue's limit."), ("admitted", "What is taken of that limit."))
    )
    for queue in queues:
        for resource, value in queue.limit.items():
            limit.add_metric([queue.name, resource], value / amounts.ONE)
        for resource, value in amounts.parse(queue.status.get("admitted")).items():
            admitted.add_metric([queue.name, resource], value / amounts.ONE)
    yield from (limit, admitted)


def _of_lending(state: State, nodes: list[Node]) -> Iterator[GaugeMetricFamily]:
    offered, lent, bases = [], [], []
    for node in nodes:
        assert node.offer
        offered.append(offers.native(node.offer.names, node.allocatable))
        lent.append(tenancy.of(state, node.name, node.offer.names).lent)
        bases.append(node.offer.basis)
    yield _family(
        "dibs_lending_nodes", "Nodes that lend, by their figure's basis.", "basis", dict(Tally(bases))
    )
    for name, meaning, parts in (
        ("lendable", "What nodes offer", offered),
        ("lent", "What borrowers have", lent),
    ):
        total = amounts.total(parts)
        values = {resource: total.get(resource, 0) / amounts.ONE for resource in offers.UNIT if nodes}
        yield _family(f"dibs_{name}_resources", f"{meaning}, in cores or bytes.", "resource", values)


def _sum(holdings: list[Holding], part: Callable[[Holding], Amounts]) -> dict[str, float]:
    total = amounts.resources(amounts.total(map(part, holdings)))
    return {name: value / amounts.ONE for name, value in total.items()}


def _family(name: str, meaning: str, label: str, values: dict[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
