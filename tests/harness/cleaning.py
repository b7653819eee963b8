"""Puts the shared sandbox back as it started, without waiting for any controller."""

from contextlib import suppress

from dibs.cluster import protobuf
from dibs.sandbox.errors import ApiError
from dibs.sandbox.operator_process import NAMESPACE
from tests.builders import pod
from tests.harness.expect import HOLDS, Expect
from tests.harness.waiting import until

DRA = ("ResourceClaim", "ResourceClaimTemplate", "ResourceSlice", "DeviceClass")
# Whatever makes pods comes before the pods.
KINDS = (
    "ValidatingAdmissionPolicyBinding",
    "ValidatingAdmissionPolicy",
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
    "CronJob",
    "Job",
    "Deployment",
    "ReplicaSet",
    "StatefulSet",
    "DaemonSet",
    "Booking",
    "MaintenanceWindow",
    "ReservationSet",
    "ReservationQueue",
    "Reservation",
    "Pod",
    "Node",
    *DRA,
    "PodDisruptionBudget",
    "ResourceQuota",
    "LimitRange",
    "PersistentVolumeClaim",
    "PersistentVolume",
    "StorageClass",
    "RuntimeClass",
    "PriorityClass",
    "RoleBinding",
    "Role",
    "Namespace",
)
ADMISSION = (*KINDS[:4], "ResourceQuota", "LimitRange")
# These may appear while the sweep goes on.
MADE_BY_CONTROLLERS = (
    "Job",
    "ReplicaSet",
    "ReservationSet",
    "Reservation",
    "Pod",
    "ResourceClaim",
    "PersistentVolumeClaim",
)
IN_BULK = (
    "Reservation",
    "Pod",
    "Node",
    "ResourceClaim",
    "PersistentVolumeClaim",
    "PersistentVolume",
    "Event",
)
FORCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}


def _unfinalized(metadata):
    return protobuf.replaced(metadata, protobuf.FINALIZERS, [])


class Cleaner:
    def __init__(self, kube):
        self._kube = kube
        self._kinds = [kind for kind in KINDS if kind not in DRA or kube.sandbox.kubernetes >= "1.34"]
        self._original = {item["metadata"]["uid"] for kind in self._kinds for item in kube.list(kind)}
        self._labels = {
            item["metadata"]["name"]: item["metadata"]["labels"] for item in kube.list("Namespace")
        }

    def keep_labels_of(self, namespace):
        self._labels[namespace] = self._kube.get("Namespace", namespace)["metadata"]["labels"]

    def revive_cluster(self):
        sandbox = self._kube.sandbox
        for process in sandbox.group.members:
            process.resume()
            if process not in sandbox.operators and not process.running:
                process.start()

    def clean(self):
        """An operator that the test has meddled with is left stopped."""
        kube = self._kube
        operator, *replicas = kube.sandbox.operators
        replace = operator.customised or not operator.running or any(each.running for each in replicas)
        if replace:
            for each in kube.sandbox.operators:
                each.kill()
        found = {kind for kind in dict.fromkeys([*ADMISSION, *self._kinds]) if self._sweep(kind)}
        again = [kind for kind in self._kinds if kind in found or kind in MADE_BY_CONTROLLERS]
        until(lambda: not sum(map(self._sweep, again)), lambda: f"{self._left()} are gone", 60)
        self._sweep("Event")
        self._restore_namespace_labels()
        if found.intersection(ADMISSION):
            until(self._takes_bridges, "the test's admission rules are out of force")
        if replace:
            kube.delete("Lease", "dibs", NAMESPACE)  # Or the next one waits for the dead leader.

    def _left(self):
        found = ((kind, item["metadata"]) for kind in self._kinds for item in self._kube.list(kind))
        return [f"{kind} {metadata['name']}" for kind, metadata in found if not self._keeps(kind, metadata)]

    def _takes_bridges(self):
        trial = pod("trial", namespace=HOLDS, annotations={"kubernetes.io/config.mirror": ""}, nodeName="n")
        trial["spec"]["securityContext"] = {
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        confined = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        trial["spec"]["containers"][0]["securityContext"] = confined
        return not Expect(self._kube).refusal(trial)

    def _sweep(self, kind):
        """Delete what the test left of one kind, and return how much that was."""
        kube = self._kube
        left = [item["metadata"] for item in kube.list(kind) if not self._keeps(kind, item["metadata"])]
        if kind in IN_BULK:
            for namespace in {metadata.get("namespace") for metadata in left}:
                kube.api.call("DELETE", kube.path(kind, namespace=namespace), FORCE)
        for metadata in left:
            name, namespace = metadata["name"], metadata.get("namespace")
            if kind not in IN_BULK:
                kube.delete(kind, name, namespace, grace=0)
            with suppress(ApiError):  # It may be gone by now; if not, the next sweep finds it.
                if metadata.get("finalizers") and kind == "ResourceClaim":
                    # A patch would write its driver's configuration anew, which may not change.
                    kube.api.replace(kube.path(kind, name, namespace), [(protobuf.METADATA, _unfinalized)])
                elif metadata.get("finalizers"):
                    kube.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)
                if kind == "Namespace":
                    emptied = {**kube.get(kind, name), "spec": {"finalizers": []}}
                    kube.api.call("PUT", f"{kube.path(kind, name)}/finalize", emptied)
        return len(left)

    def _keeps(self, kind, metadata):
        part_of_dibs = metadata.get("labels", {}).get("app.kubernetes.io/managed-by") in ("dibs", "Helm")
        return (part_of_dibs and metadata["name"].startswith("dibs")) or metadata["uid"] in self._original

    def _restore_namespace_labels(self):
        for namespace in self._kube.list("Namespace"):
            name, labels = namespace["metadata"]["name"], namespace["metadata"]["labels"]
            if labels != self._labels[name]:
                restored = {**dict.fromkeys(labels), **self._labels[name]}
                self._kube.patch("Namespace", name, {"metadata": {"labels": restored}})
