"""The objects that each project's controllers put between a workload and its pods."""

from tests import builders

API_VERSIONS = {
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet"), "apps/v1"),
    **dict.fromkeys(("CronJob", "Job"), "batch/v1"),
    **dict.fromkeys(("RayCluster", "RayCronJob", "RayJob", "RayService"), "ray.io/v1"),
    **dict.fromkeys(("Configuration", "Revision", "Service"), "serving.knative.dev/v1"),
    "InferenceService": "serving.kserve.io/v1beta1",
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
    "LLMInferenceService": "serving.kserve.io/v1alpha2",
    "MPIJob": "kubeflow.org/v2beta1",
    "Pod": "v1",
    "Rollout": "argoproj.io/v1alpha1",
    "SparkApplication": "sparkoperator.k8s.io/v1beta2",
    "TrainJob": "trainer.kubeflow.org/v1alpha1",
}
KNATIVE = "Service Configuration Revision Deployment ReplicaSet"
# From the workload down to the pod's own controller.
CHAINS = [
    each.split()
    for each in (
        "RayJob RayCluster",
        "RayJob Job",
        "RayService RayCluster",
        "RayCronJob RayJob RayCluster",
        "JobSet Job",
        "TrainJob JobSet Job",
        "MPIJob Job",
        "CronJob Job",
        "SparkApplication Pod",
        "Rollout ReplicaSet",
        KNATIVE,
        f"InferenceService {KNATIVE}",
        "InferenceService Deployment ReplicaSet",
        "LeaderWorkerSet StatefulSet",
        "LeaderWorkerSet StatefulSet Pod StatefulSet",
        "LLMInferenceService Deployment ReplicaSet",
        "LLMInferenceService LeaderWorkerSet StatefulSet Pod StatefulSet",
    )
]


def thing(kind, name, namespace="default"):
    if kind == "Pod":
        return builders.pod(name, {}, namespace=namespace, schedulerName="another")
    head = {"apiVersion": API_VERSIONS.get(kind, "example.com/v1"), "kind": kind}
    return head | {"metadata": {"name": name, "namespace": namespace}}


def below(parent, manifest):
    """The manifest, with this stored object as its controller."""
    reference = {key: parent[key] for key in ("apiVersion", "kind")}
    reference |= {key: parent["metadata"][key] for key in ("name", "uid")}
    references = [reference | {"controller": True, "blockOwnerDeletion": True}]
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": references}}


def grow(create, parent, kinds, stem=None):
    """Create an object of each kind, each below the one before it. Return the last."""
    stem, namespace = stem or parent["metadata"]["name"], parent["metadata"]["namespace"]
    for depth, kind in enumerate(kinds):
        parent = create(below(parent, thing(kind, f"{stem}-x{depth}", namespace)))
    return parent
