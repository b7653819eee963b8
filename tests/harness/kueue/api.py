"""Kueue's names, and definitions of its kinds that check only what dibs writes."""

GROUP = "kueue.x-k8s.io"
VERSION = f"{GROUP}/v1beta2"
QUEUE_NAME = f"{GROUP}/queue-name"
PRIORITY_CLASS = f"{GROUP}/priority-class"
PREFERRED_TOPOLOGY = f"{GROUP}/podset-preferred-topology"
ANY_TOPOLOGY = f"{GROUP}/podset-unconstrained-topology"
ADMISSION_GATE, TOPOLOGY_GATE = f"{GROUP}/admission", f"{GROUP}/topology"
HOSTNAME = "kubernetes.io/hostname"

PLURALS = {
    "Workload": "workloads",
    "LocalQueue": "localqueues",
    "ClusterQueue": "clusterqueues",
    "ResourceFlavor": "resourceflavors",
    "AdmissionCheck": "admissionchecks",
    "Topology": "topologies",
    "WorkloadPriorityClass": "workloadpriorityclasses",
}
NAMESPACED = ("Workload", "LocalQueue")

TEXT, TIME = {"type": "string"}, {"type": "string", "format": "date-time"}
COUNT = {"type": "integer", "format": "int32", "minimum": 0}
TEXTS = {"type": "object", "additionalProperties": TEXT}


def _open(**properties):
    return {"type": "object", "x-kubernetes-preserve-unknown-fields": True, "properties": properties}


def _keyed(key, required, **properties):
    """A list that server-side apply merges by one key. Fields that are not named here are dropped."""
    item = {"type": "object", "required": [key, *required], "properties": {key: TEXT, **properties}}
    return {
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": [key],
        "items": item,
    }


CONDITIONS = _keyed(
    "type",
    ["status", "reason", "message", "lastTransitionTime"],
    status=TEXT,
    reason=TEXT,
    message=TEXT,
    lastTransitionTime=TIME,
    observedGeneration={"type": "integer"},
)
CHECKS = _keyed(
    "name",
    ["state", "message", "lastTransitionTime"],
    state={**TEXT, "enum": ["Pending", "Ready", "Retry", "Rejected"]},
    message={**TEXT, "maxLength": 32768},
    lastTransitionTime=TIME,
    requeueAfterSeconds=COUNT,
    retryCount=COUNT,
    podSetUpdates=_keyed(
        "name",
        [],
        labels=TEXTS,
        annotations=TEXTS,
        nodeSelector=TEXTS,
        tolerations={"type": "array", "items": _open()},
    ),
)


def path(kind, name=None, namespace=None):
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/apis/{VERSION}{scope}/{PLURALS[kind]}" + (f"/{name}" if name else "")


def definition(kind):
    schema = _open(status=_open(conditions=CONDITIONS, admissionChecks=CHECKS))
    version = {"name": "v1beta2", "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{PLURALS[kind]}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced" if kind in NAMESPACED else "Cluster",
            "names": {"kind": kind, "plural": PLURALS[kind]},
            "versions": [{**version, "schema": {"openAPIV3Schema": schema}}],
        },
    }
