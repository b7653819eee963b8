"""What the fake API server serves. Pods are made on demand, as 150,000 of them take about a gigabyte."""

import time
from collections.abc import Callable

import orjson

from benchmarks import fake_objects
from benchmarks.fake_objects import NAMESPACES, uid
from dibs.api import names
from dibs.api.names import Json, Role
from dibs.cluster import kinds
from dibs.control.settings import Settings
from dibs.control.writers import placeholder_spec
from dibs.model.cache import Cache
from dibs.scheduling.actions import Create
from dibs.scheduling.context import Context, ReconcileMemory
from dibs.scheduling.reservation import phase, status

LISTED_VERSION = 10_000_000
REPLICAS = 30
# One replica of a rolling update: the old pod goes, and a new one is created, bound and started.
ROLLOUT = (("DELETED", "running"), ("ADDED", "created"), ("MODIFIED", "bound"), ("MODIFIED", "running"))


class FakeCluster:
    def __init__(self, nodes: int, pods: int, reservations: int, more: Json | None = None) -> None:
        """`more` has further objects, by the path of their list. Beside Bookings, the nodes have GPUs."""
        self.more = more = more or {}
        self._nodes, self._pods = nodes, pods
        self._workloads = pods // REPLICAS
        self._patterns = [self._pattern(number) for number in range(self._workloads)]
        settings = Settings()
        cache = Cache(settings.config)
        self.collections: dict[str, tuple[int, Callable[[int], bytes]]] = {}

        spaces = [*(f"team-{n}" for n in range(NAMESPACES)), settings.namespace, settings.holds_namespace]
        self._serve("/api/v1/namespaces", [orjson.dumps(fake_objects.namespace(name)) for name in spaces])
        machines = []
        for node in (fake_objects.node(number, kinds.BOOKINGS.path() in more) for number in range(nodes)):
            cache.nodes.take(node)
            machines.append(orjson.dumps(node))
        self._serve("/api/v1/nodes", machines)
        held = [self._held(number, cache, settings) for number in range(reservations)]
        self._serve(f"/apis/{names.API_VERSION}/reservations", [reservation for reservation, _ in held])
        self._serve(f"/api/v1/namespaces/{settings.holds_namespace}/pods", [hold for _, hold in held])
        for path, objects in more.items():
            self._serve(path, [*map(orjson.dumps, objects)])
        self.collections["/api/v1/pods"] = (
            reservations + pods,
            lambda number: held[number][1] if number < reservations else self.pod(number - reservations),
        )

    def event(self, number: int) -> bytes:
        replica, step = divmod(number, len(ROLLOUT))
        kind, stage = ROLLOUT[step]
        pod = self.pod(replica if kind == "DELETED" else replica + self._pods, LISTED_VERSION + number + 1)
        if stage != "running":
            young = {**orjson.loads(pod), "status": {"phase": "Pending", "qosClass": "Burstable"}}
            if stage == "created":
                del young["spec"]["nodeName"]
            pod = orjson.dumps(young)
        return b'{"type":"%b","object":%b}\n' % (kind.encode(), pod)

    def mean_pod_bytes(self) -> float:
        return sum(len(self.pod(number * REPLICAS)) for number in range(self._workloads)) / self._workloads

    def _serve(self, path: str, items: list[bytes]) -> None:
        self.collections[path] = (len(items), items.__getitem__)

    def _pattern(self, workload: int) -> bytes:
        """A workload's pod, with gaps for what differs between its replicas."""
        gaps = {key: f"%({key})b" for key in ("replica", "uid", "version", "node", "address")}
        return orjson.dumps(fake_objects.pod(workload, **gaps))

    def pod(self, number: int, version: int = 0) -> bytes:
        return self._patterns[number // REPLICAS % self._workloads] % {
            b"replica": b"%d" % number,
            b"uid": uid(f"pod {number}").encode(),
            b"version": b"%d" % (version or number + 1),
            b"node": fake_objects.node_name(number % self._nodes).encode(),
            b"address": b"10.%d.%d.%d" % tuple(number.to_bytes(3)),
        }

    def _held(self, number: int, cache: Cache, settings: Settings) -> tuple[bytes, bytes]:
        """An Available reservation and its hold, as dibs itself would have left them."""
        raw: Json = fake_objects.reservation(number, number % self._workloads)
        cache.reservations.take(raw)
        reservation = cache.reservations[raw["metadata"]["uid"]]
        template, node = reservation.template, fake_objects.node_name(number % self._nodes)
        step = Create(Role.HOLD, reservation, "", template.requests, template, node)
        hold = placeholder_spec.pod(step, cache, settings)
        hold["metadata"].update(fake_objects.identity(step.name), namespace=settings.holds_namespace)
        hold["spec"]["priority"] = names.HIGHEST_PRIORITY
        hold["status"] = fake_objects.running(hold["spec"], "10.255.0.1")
        cache.pods.take(fake_objects.managed(hold, "dibs"))
        info, ctx = cache.info(reservation.uid), Context(time.time(), ReconcileMemory())
        raw["status"] = status.render(info, phase.current(cache, info, ctx, None), ctx.now).as_json()
        assert raw["status"]["phase"] == "Available"
        return orjson.dumps(fake_objects.managed(raw, "kubectl")), orjson.dumps(hold)
