"""What an administrator and a team give to Kueue. Kueue itself takes these too."""

from tests import builders
from tests.harness.kueue.api import HOSTNAME, QUEUE_NAME, VERSION

GPU = "nvidia.com/gpu"
CHECK = "dibs"


def _object(kind, name, namespace=None, **fields):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": VERSION, "kind": kind, "metadata": metadata, **fields}


def admission_check(name=CHECK, controller="dibs.dev/reservation"):
    return _object("AdmissionCheck", name, spec={"controllerName": controller})


def topology(name="hosts"):
    return _object("Topology", name, spec={"levels": [{"nodeLabel": HOSTNAME}]})


def flavor(name, **spec):
    return _object("ResourceFlavor", name, spec=spec)


def cluster_queue(name, quotas, checks=(CHECK,), resource=GPU, **spec):
    """`quotas` has each flavor's amount of the one resource. A higher priority preempts a lower one."""
    flavors = [
        {"name": each, "resources": [{"name": resource, "nominalQuota": str(quota)}]}
        for each, quota in quotas.items()
    ]
    if checks:
        spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": each} for each in checks]}
    fixed = {"namespaceSelector": {}, "preemption": {"withinClusterQueue": "LowerPriority"}}
    groups = [{"coveredResources": [resource], "flavors": flavors}]
    return _object("ClusterQueue", name, spec={**fixed, "resourceGroups": groups, **spec})


def local_queue(namespace, cluster_queue, name="main"):
    return _object("LocalQueue", name, namespace, spec={"clusterQueue": cluster_queue})


def priority_class(name, value):
    return _object("WorkloadPriorityClass", name, value=value)


def job(name, requests, pods=1, queue="main", job_labels=None, **fields):
    """`fields` are those of its pods."""
    manifest = builders.workload("Job", name, builders.pod(name, requests, **fields), pods)
    manifest["metadata"]["labels"] = {QUEUE_NAME: queue, **(job_labels or {})}
    return manifest
