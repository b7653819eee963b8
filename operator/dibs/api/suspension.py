"""The workloads that make no pods while a field `suspend` is true. The chart's helpers list them too."""

from typing import Any

from dibs.api import kueue
from dibs.api.names import Json

_IN_SPEC, _IN_RUN_POLICY = ("spec", "suspend"), ("spec", "runPolicy", "suspend")
_KUBEFLOW = ("JAXJob", "MPIJob", "PaddleJob", "PyTorchJob", "TFJob", "XGBoostJob")
# By group and kind. A CronJob is not here, as its `suspend` only skips runs.
PATHS: dict[tuple[str, str], tuple[str, ...]] = {
    ("batch", "Job"): _IN_SPEC,
    ("jobset.x-k8s.io", "JobSet"): _IN_SPEC,
    ("ray.io", "RayCluster"): _IN_SPEC,
    ("ray.io", "RayJob"): _IN_SPEC,
    ("sparkoperator.k8s.io", "SparkApplication"): _IN_SPEC,
    ("trainer.kubeflow.org", "TrainJob"): _IN_SPEC,
    **{("kubeflow.org", kind): _IN_RUN_POLICY for kind in _KUBEFLOW},
}


def plural(kind: str) -> str:
    return f"{kind.lower()}s"


def path(workload: Json) -> tuple[str, ...]:
    """Empty for a kind that has no such field."""
    return PATHS.get((workload["apiVersion"].partition("/")[0], workload["kind"]), ())


def _at(part: Any, *keys: str) -> Any:
    for key in keys:
        part = part.get(key) if isinstance(part, dict) else None
    return part


def is_suspended(workload: Json) -> bool:
    return _at(workload, *path(workload)) is True


def patch(workload: Json, suspend: bool) -> Json:
    """The merge patch that sets the field."""
    *above, last = path(workload)
    found: Json = {last: suspend}
    for key in reversed(above):
        found = {key: found}
    return found


def managed_by_kueue(workload: Json) -> bool:
    return bool(_at(workload, "metadata", "labels", kueue.QUEUE))


def obstacle(workload: Json) -> str:
    """Why dibs must leave its `suspend` alone, if it must."""
    if managed_by_kueue(workload):
        return "Kueue manages it"
    if not path(workload):
        return "its kind cannot be suspended"
    for above in workload["metadata"].get("ownerReferences") or ():
        if above.get("controller") and above["kind"] != "CronJob":
            return f"{above['kind']} {above['name']} controls it"
    # KubeRay fails a RayJob of these two sorts that is suspended.
    if workload["kind"] == "RayJob" and _at(workload, "spec", "clusterSelector"):
        return "a RayJob with a clusterSelector cannot be suspended"
    if workload["kind"] == "RayJob" and not _at(workload, "spec", "shutdownAfterJobFinishes"):
        return "a RayJob can be suspended only with shutdownAfterJobFinishes: true"
    return ""


def has_finished(workload: Json) -> bool:
    status = workload.get("status") or {}
    states = {said.get("type") for said in status.get("conditions") or () if said.get("status") == "True"}
    states |= {status.get("jobDeploymentStatus"), _at(status, "applicationState", "state")}  # Ray, Spark
    return not states.isdisjoint(("Complete", "Completed", "Succeeded", "Failed", "COMPLETED", "FAILED"))
