"""An API client whose server is a cluster in memory. It does only what dibs's writers rely on."""

import copy
import re

from dibs.api import names
from dibs.cluster.client import JSON_PATCH, ApiError, Client
from dibs.model.custom_resource import instant
from tests.fake.api_server import Refusal, charged_budget
from tests.fake.cluster import merged

PATH = re.compile(r"/(?:api/v1|apis/[^/]+/[^/]+)(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?")
KINDS = {
    "pods": "Pod",
    "reservations": "Reservation",
    "reservationsets": "ReservationSet",
    "reservationqueues": "ReservationQueue",
    "bookings": "Booking",
    "maintenancewindows": "MaintenanceWindow",
    "priorityclasses": "PriorityClass",
    "persistentvolumes": "PersistentVolume",
    "persistentvolumeclaims": "PersistentVolumeClaim",
    "resourceclaims": "ResourceClaim",
    "events": "Event",
}
CHART_CLASSES = {names.HOLD_CLASS: names.HIGHEST_PRIORITY, names.BRIDGE_CLASS: -names.HIGHEST_PRIORITY}


class FakeClient(Client):
    def __init__(self, cluster):
        self._cluster = cluster
        self.refused_roles = set()  # admission denies dibs's pods of these roles
        self.denied_evictions = set()  # the uids of pods that a webhook keeps
        self.binding_conflicts = False

    async def call(self, method, path, body=None, kind="", query=None, **_):
        namespace, plural, name, subresource = PATH.fullmatch(path).groups()
        dry_run, body = "dryRun" in (query or {}), copy.deepcopy(body)
        if name is None:
            return self._create({"kind": KINDS[plural], **body}, namespace, dry_run)
        if (stored := self._find(KINDS[plural], name)) is None:
            raise ApiError(404, f"{name} not found", reason="NotFound")
        uid = stored["metadata"]["uid"]
        if subresource == "binding":
            if self.binding_conflicts:
                raise ApiError(409, "etcdserver: request timed out", reason="Conflict")
            bound = {"metadata": body["metadata"], "spec": {"nodeName": body["target"]["name"]}}
            self._cluster.patch(uid, **bound)
        elif subresource == "eviction":
            self._evict(stored, dry_run)
        elif method == "PATCH":
            self._patch(stored, body, kind)
        elif method == "DELETE":
            self._delete(
                stored, graceful=plural == "pods" and namespace != self._cluster.config.holds_namespace
            )
        return self._cluster.objects.get(uid) or merged(stored, {"metadata": {"finalizers": None}})

    def _find(self, kind, name):
        objects = self._cluster.objects.values()
        return next(
            (each for each in objects if (each["kind"], each["metadata"]["name"]) == (kind, name)), None
        )

    def _create(self, new, namespace, dry_run):
        cluster, metadata = self._cluster, new["metadata"]
        if new["kind"] == "Event":
            return new
        assert dry_run or not self._find(new["kind"], metadata["name"]), f"a repeat after {cluster.log}"
        if new["kind"] == "Pod":
            if (role := metadata["labels"][names.ROLE]) in self.refused_roles:
                raise ApiError(403, "denied by a policy", reason="Forbidden")
            metadata.update(namespace=namespace, uid=f"{role}-{cluster.version}")
            name = new["spec"]["priorityClassName"]
            if known := cluster.cache.priority_classes.get(name):
                new["spec"]["preemptionPolicy"] = "PreemptLowerPriority" if known.preempts else "Never"
            new["spec"]["priority"] = known.value if known else CHART_CLASSES.get(name, 0)
        if new["kind"] == "ResourceClaim":
            metadata["namespace"] = namespace
        if dry_run:
            return new
        cluster.add(new)
        return cluster.objects[metadata.get("uid", metadata["name"])]

    def _patch(self, stored, patch, kind):
        if kind == JSON_PATCH:
            new = copy.deepcopy(stored)
            for each in patch:
                *above, key = each["path"].split("/")[1:]
                parent = new[above[0]] if above else new
                parent.pop(key) if each["op"] == "remove" else parent.update({key: each["value"]})
        else:
            new = merged(merged({"metadata": {"annotations": {}}}, stored), patch)
        if new["metadata"]["resourceVersion"] != stored["metadata"]["resourceVersion"]:
            raise ApiError(409, "the object has been modified", reason="Conflict")
        released = stored["metadata"].get("finalizers") and not new["metadata"].get("finalizers")
        if released and "deletionTimestamp" in new["metadata"]:
            return self._cluster.delete(new["metadata"]["uid"])
        return self._cluster.store(new)

    def _delete(self, stored, graceful=False):
        uid, now = stored["metadata"]["uid"], instant(self._cluster.now)
        if graceful or stored["metadata"].get("finalizers"):
            self._cluster.patch(uid, metadata={"deletionTimestamp": now})
        else:
            self._cluster.delete(uid)

    def _evict(self, stored, dry_run):
        cache = self._cluster.cache
        victim = cache.pods[stored["metadata"]["uid"]]
        if victim.uid in self.denied_evictions:
            raise ApiError(403, "a webhook denied it", reason="Forbidden")
        budgets = [raw for raw in self._cluster.objects.values() if raw["kind"] == "PodDisruptionBudget"]
        try:
            charged_budget(budgets, stored)
        except Refusal as refusal:
            raise ApiError(refusal.code, str(refusal), reason=refusal.reason) from refusal
        if not dry_run:
            self._delete(stored, graceful=not victim.role)
        if not (dry_run or victim.role or victim.deleting):
            gone_at = instant(self._cluster.now + victim.grace)
            self._cluster.patch(victim.uid, metadata={"deletionTimestamp": gone_at})
