"""Objects in memory, and the cache that dibs would derive from them."""

import copy
import json
from collections import defaultdict
from operator import attrgetter

from hypothesis import HealthCheck, settings

from dibs.api import names
from dibs.model.cache import Cache
from dibs.model.config import Config
from dibs.model.custom_resource import instant
from dibs.scheduling.actions import UpdateStatus
from dibs.scheduling.context import Context, ReconcileMemory
from dibs.scheduling.plans import reservation_plan
from dibs.scheduling.pod import schedule
from tests.builders import pod, reservation

START = 1_800_000_000
HOLDS = "dibs-holds"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
TABLES = {
    "Pod": "pods",
    "Reservation": "reservations",
    "ReservationSet": "sets",
    "ReservationQueue": "queues",
    "Booking": "bookings",
    "MaintenanceWindow": "maintenance",
    "Node": "nodes",
    "Namespace": "namespaces",
    "PriorityClass": "priority_classes",
    "RuntimeClass": "runtime_classes",
    "PersistentVolumeClaim": "volume_claims",
    "PersistentVolume": "volumes",
    "StorageClass": "storage_classes",
    "DaemonSet": "daemon_sets",
    "Job": "jobs",
    "StatefulSet": "stateful_sets",
    "PodDisruptionBudget": "budgets",
    "PodGroup": "pod_groups",
    "Workload": "group_workloads",
    "ResourceQuota": "resource_quotas",
    "CSINode": "attach_limits",
    "ResourceClaim": "devices.claims",
    "ResourceClaimTemplate": "devices.templates",
    "ResourceSlice": "devices.slices",
    "DeviceClass": "devices.classes",
    "DeviceTaintRule": "devices.taint_rules",
}


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=[HealthCheck.too_slow],
    )


def thing(kind, name, metadata=None, **fields):
    return {"kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def node(name="n1", allocatable=None, *, labels=None, ready=True, **spec):
    return thing(
        "Node",
        name,
        {"labels": {names.HOSTNAME: name, **(labels or {})}},
        spec=spec,
        status={
            "allocatable": {"cpu": "4", "pods": "110", **(allocatable or {})},
            "conditions": [{"type": "Ready", "status": str(ready)}],
        },
    )


def maintenance(name, *nodes, start=None, duration="8h", selector=None, **schedule):
    """A MaintenanceWindow. `start` is in seconds since 1970, and `selector` has the nodes' labels."""
    where = {"nodeNames": list(nodes)} if nodes else {"nodeSelector": {"matchLabels": selector}}
    when = {"duration": duration, **({"startsAt": instant(start)} if start else {}), **schedule}
    return thing("MaintenanceWindow", name, spec={**where, "schedule": when})


def budget(name, allowed, key="app"):
    spec, status = {"selector": {"matchLabels": {key: name}}}, {"disruptionsAllowed": allowed}
    return thing("PodDisruptionBudget", name, {"namespace": "default"}, spec=spec, status=status)


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def affinity(kind, app, key=names.HOSTNAME, **term):
    return {kind: {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **term}]}}


def with_port(manifest, number=80, **port):
    spec = manifest["spec"].get("template", manifest)["spec"]
    spec["containers"][0]["ports"] = [{"containerPort": number, "hostPort": number, **port}]
    return manifest


def ownership(holder, uid):
    return {names.ALLOCATED: json.dumps({"name": holder, "uid": holder}), names.OWNER_UID: uid}


def merged(old, patch):
    """A JSON merge patch."""
    if not (isinstance(old, dict) and isinstance(patch, dict)):
        return patch
    both = {**old, **{key: merged(old.get(key), value) for key, value in patch.items()}}
    return {key: value for key, value in both.items() if value is not None}


class FakeCluster:
    """Objects go by their uid, which is their name unless they bring one."""

    def __init__(self, *manifests, **config):
        self.config = Config(HOLDS, ["dibs"], **config)
        self.objects, self.version, self.now = {}, 0, START
        self.restart()
        self.add(*manifests)

    def restart(self):
        self.cache, self.memory = Cache(self.config), defaultdict(ReconcileMemory)
        for raw in self.objects.values():
            self._table(raw).observe(raw)

    def add(self, *manifests):
        for manifest in manifests:
            given = {"uid": manifest["metadata"]["name"], "creationTimestamp": instant(self.now)}
            self.store(merged({"metadata": given}, copy.deepcopy(manifest)))

    def patch(self, uid, **patch):
        self.store(merged(self.objects[uid], patch))

    def delete(self, uid):
        raw = self._versioned(self.objects.pop(uid))
        self._table(raw).observe(raw, gone=True)

    def _table(self, raw):
        return attrgetter(TABLES[raw["kind"]])(self.cache)

    def _versioned(self, raw):
        self.version += 1
        return merged(raw, {"metadata": {"resourceVersion": str(self.version)}})

    def store(self, raw):
        self.objects[raw["metadata"]["uid"]] = raw = self._versioned(raw)
        self._table(raw).observe(raw)

    def report(self, uid, found):
        self.store({**self.objects[uid], "status": found if isinstance(found, dict) else found.as_json()})

    def context(self, holder):
        return Context(self.now, self.memory[holder])

    def next_action(self, uid="r"):
        return reservation_plan.next_action(self.cache, uid, self.context(uid))

    def reserve(self, name="r", requests=None, *, on="n1", used=None, **fields):
        """Add a reservation that is Available, with its hold and, if some is `used`, an owner."""
        self.add(reservation(name, requests, **{"allocateOnce": False} | fields))
        if used:
            self.add(pod(f"{name}-user", used, nodeName=on, annotations=ownership(name, f"{name}-user")))
        if rest := self.cache.info(name).remainder:
            labels = {names.ROLE: "hold", names.HOLDER: name}
            requests = {resource: f"{value}m" for resource, value in rest.items()}
            notes = {names.TEMPLATE: self.cache.reservations[name].digest}
            self.add(
                pod(f"{name}-hold", requests, namespace=HOLDS, labels=labels, annotations=notes, nodeName=on)
            )
        step = self.next_action(name)
        assert isinstance(step, UpdateStatus) and step.status.phase == "Available", step
        self.report(name, step.status)
        return self

    def decide(self, manifest, patient=False, setbacks=None):
        """The outcome for a new pod, with the reservation that it joins or else the message."""
        self.add(manifest)
        waiting = self.cache.pods[manifest["metadata"]["name"]]
        verdict = schedule.decide(self.cache, waiting, self.now, setbacks or {}, patient)
        return verdict.outcome.name, verdict.info.reservation.name if verdict.info else verdict.message

    def phase(self, uid="r"):
        found = self.cache.reservations[uid]
        return found.phase or "", found.reason or None, found.node

    def message(self, uid="r"):
        return self.cache.reservations[uid].message
