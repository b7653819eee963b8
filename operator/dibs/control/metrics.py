"""Prometheus metrics. Only the leader reports on reservations, so that a sum over replicas is right."""

import time
from collections import Counter as Tally
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from dibs.api.reservation import Phase
from dibs.cluster.pacing import paced
from dibs.control.accounting import metrics as accounting
from dibs.control.workqueue import WorkQueue
from dibs.model import Amounts, Cache, CustomResource, Queue, ReservationInfo, amounts, offers
from dibs.model.accounting.records import Account, Figures, Starts
from dibs.scheduling.colocation import node_pods

T = TypeVar("T")
AMOUNTS: dict[str, tuple[str, Callable[[ReservationInfo], Amounts]]] = {
    "reserved": ("What Available reservations are for", lambda info: info.amount),
    "held": ("What holds keep idle", lambda info: info.kept),
    "used": (
        "What owners use of Available reservations",
        lambda info: amounts.min_each(info.allocated, info.amount),
    ),
    "reserved_lent": ("What borrowers use of Available reservations", lambda info: info.lent),
    "shortfall": ("What Available reservations do not hold now", lambda info: info.shortfall),
}
HANDOVER_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
WEBHOOK_BUCKETS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.05, 0.25, 1, 2)
WORK_BUCKETS = (0.001, 0.005, *HANDOVER_BUCKETS)


class Metrics(Collector):
    def __init__(self, cache: Cache, leading: Callable[[], bool]) -> None:
        self.registry = registry = CollectorRegistry()
        counter, gauge = partial(Counter, registry=registry), partial(Gauge, registry=registry)
        histogram = partial(Histogram, registry=registry, buckets=WORK_BUCKETS)
        handover = "From choosing a reservation for an owner to binding it."
        self.handovers = histogram("dibs_handover_seconds", handover, buckets=HANDOVER_BUCKETS)
        self.admissions = histogram(
            "dibs_webhook_seconds",
            "The webhook's time for one pod. The outcome is routed, left or error.",
            ["outcome"],
            buckets=WEBHOOK_BUCKETS,
        )
        lag = (
            "How late the event loop runs a timer, every 50 ms on each replica. "
            "The webhook, the probes and Lease renewals are delayed by as much."
        )
        self.lag = histogram("dibs_event_loop_lag_seconds", lag)
        self._reconciles = histogram(
            "dibs_reconcile_seconds",
            "One reconcile of one object, with its API calls. "
            "For a large set, it includes a pause to batch its members' changes.",
            ["controller"],
        )
        self._depth = gauge(
            "dibs_workqueue_depth",
            "Objects that wait for a reconcile. The controller is reservations (with the pods that need a "
            "stand-in), sets, bookings, windows, notices, places, kueue or protection.",
            ["controller"],
        )
        self.api_errors = counter(
            "dibs_api_errors", "Failed API calls, 404 and 409 aside. Code 0 is no answer.", ["method", "code"]
        )
        self.evictions = counter(
            "dibs_evictions",
            "Pods that dibs evicted. The cause is reservation (room for one), owner (room inside one), "
            "window (its end), unprotected (a pod of the class dibs-owner), loan (its end), "
            "or in colocation reclaim or pressure.",
            ["cause"],
        )
        for cause in ("reservation", "owner", "window", "loan", "unprotected", "reclaim", "pressure"):
            self.evictions.labels(cause)
        self._starts = counter(
            "dibs_window_starts",
            "Confirmed windows, by how long after their start they were assembled. The outcome is "
            "on_time, within_1m, within_10m, within_1h, later or never.",
            [*Account._fields, "outcome"],
        )
        self.checks = gauge(
            "dibs_check_passed",
            "1 if the cluster suits dibs. The check crd runs at the start, pods continuously, "
            "and webhook every minute, by a dry run through it.",
            ["check"],
        )
        self._idle = counter(
            "dibs_idle_resource_seconds",
            "What holds kept idle, over time. It is sampled every 10 s.",
            ["resource"],
        )
        gauge("dibs_leader", "1 on the replica that holds the Lease.").set_function(leading)
        ProcessCollector(registry=registry)
        self.rates: Callable[[], Figures] = dict  # by queue and namespace; the leader supplies them
        self._cache = cache
        self._leading = leading
        self._sampled_at = time.monotonic()
        self._counted: list[GaugeMetricFamily] = []
        registry.register(self)

    def work_queue(self, controller: str, workers: int) -> WorkQueue:
        queue = WorkQueue(workers, self._reconciles.labels(controller).observe)
        self._depth.labels(controller).set_function(queue.depth)
        return queue

    def note_api_error(self, method: str, code: int) -> None:
        # Not finding an object, or losing a race for it, is part of the normal work.
        if code not in (404, 409):
            self.api_errors.labels(method, code).inc()

    def note_starts(self, account: Account, starts: Starts) -> None:
        for outcome, count in starts.counts.items():
            self._starts.labels(*account, outcome).inc(count)

    async def sample(self) -> None:
        seconds, self._sampled_at = time.monotonic() - self._sampled_at, time.monotonic()
        idle = Tally[str]()
        async for info in self._available():
            idle.update(info.kept)
        for resource, value in _in_units(idle).items():
            self._idle.labels(resource).inc(value * seconds)

    async def count(self) -> None:
        """Count what the next scrape reports. That takes too long for `collect`, which cannot pause."""
        parts = self._of_objects(), self._of_amounts(), self._of_lending(), self._of_namespaces()
        self._counted = [family for part in parts async for family in part]

    def collect(self) -> list[GaugeMetricFamily]:
        return self._counted

    def _if_leading(self, items: Iterable[T]) -> Iterable[T]:
        return items if self._leading() else ()

    async def _of_objects(self) -> AsyncIterator[GaugeMetricFamily]:
        cache, reasons, waiting = self._cache, Tally[str](), Tally[str]()
        async for each in paced(self._if_leading(cache.reservations.values())):
            if each.live and not each.ready:
                reasons[each.reason or "Placing"] += 1
        async for pod in paced(self._if_leading(cache.pods.waiting.values())):
            if pod.pending and cache.config.only_dibs_binds(pod):
                waiting[pod.pending.reason or "New"] += 1
        phases = self._phases(cache.reservations.values())
        yield _family("dibs_reservations", "Reservations by phase.", "phase", phases)
        yield _family("dibs_reservation_sets", "Sets by phase.", "phase", self._phases(cache.sets.values()))
        yield _family(
            "dibs_reservations_not_ready", "Live reservations that are not Ready.", "reason", reasons
        )
        yield _family("dibs_waiting_pods", "Unbound pods that only dibs can bind.", "reason", waiting)
        for family in _of_queues(list(self._if_leading(cache.queues.values()))):
            yield family

    async def _of_amounts(self) -> AsyncIterator[GaugeMetricFamily]:
        totals = {name: Tally[str]() for name in AMOUNTS}
        async for info in self._available():
            for name, (_, part) in AMOUNTS.items():
                totals[name].update(part(info))
        zeros = dict.fromkeys(totals["reserved"], 0)
        for name, (meaning, _) in AMOUNTS.items():
            values = _in_units({**zeros, **totals[name]})
            yield _family(
                f"dibs_{name}_resources", f"{meaning}, in cores, bytes or units.", "resource", values
            )

    async def _of_lending(self) -> AsyncIterator[GaugeMetricFamily]:
        offered, lent, bases = Tally[str](), Tally[str](), Tally[str]()
        async for node in paced(self._if_leading(self._cache.nodes.values())):
            if node.offer:
                offered.update(offers.native(node.offer.names, node.allocatable))
                lent.update(node_pods.of(self._cache, node.name, node.offer.names).lent)
                bases[node.offer.basis] += 1
        yield _family(
            "dibs_lending_nodes",
            "Nodes that lend by colocation. The basis is metrics, holds, or pressure, which lends nothing.",
            "basis",
            bases,
        )
        for name, meaning, total in (
            ("lendable", "What nodes offer by colocation", offered),
            ("lent", "What borrowers have by colocation", lent),
        ):
            values = {resource: total[resource] / amounts.ONE for resource in offers.UNIT if bases}
            yield _family(f"dibs_{name}_resources", f"{meaning}, in cores or bytes.", "resource", values)

    async def _of_namespaces(self) -> AsyncIterator[GaugeMetricFamily]:
        async for family in accounting.of_rates(self._if_leading(self.rates().items())):
            yield family
        yield await accounting.of_bookings(self._if_leading(self._cache.bookings.values()))
        yield await accounting.of_lost(self._cache, self._if_leading(self._cache.calendar.entries))
        yield await accounting.of_tentative(self._cache, self._if_leading(self._cache.calendar.tentative))

    def _phases(self, some: Iterable[CustomResource]) -> dict[str, float]:
        found = Tally(each.phase or "Pending" for each in some)
        return {phase: found[phase] for phase in self._if_leading(Phase)}

    async def _available(self) -> AsyncIterator[ReservationInfo]:
        reservations = self._cache.reservations
        async for uid in paced(self._if_leading(reservations)):
            if uid in reservations and reservations[uid].phase == Phase.AVAILABLE:
                yield self._cache.info(uid)


def _of_queues(queues: list[Queue]) -> Iterator[GaugeMetricFamily]:
    waiting = {queue.name: (queue.status.waiting or 0) for queue in queues}
    yield _family("dibs_queue_waiting", "Reservations and sets that wait for their turn.", "queue", waiting)
    limit, admitted = (
        GaugeMetricFamily(f"dibs_queue_{name}_resources", meaning, labels=["queue", "resource"])
        for name, meaning in (
            ("limit", "A queue's limit."),
            ("admitted", "What is taken of a queue's limit."),
        )
    )
    for queue in queues:
        for resource, value in queue.limit.items():
            limit.add_metric([queue.name, resource], value / amounts.ONE)
        for resource, value in amounts.parse(queue.status.admitted).items():
            admitted.add_metric([queue.name, resource], value / amounts.ONE)
    yield from (limit, admitted)


def _in_units(total: Amounts) -> dict[str, float]:
    return {name: value / amounts.ONE for name, value in amounts.resources(total).items()}


def _family(name: str, meaning: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
