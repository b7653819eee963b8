"""The kinds that dibs follows from a pod up to its workload, and which workloads need which of them.

Pods count as links too: Spark's executors belong to the driver pod, and a LeaderWorkerSet's workers to a
StatefulSet of their leader pod. A kind may be installed or removed while dibs runs. One of extraControllers
must be namespaced, and may have no wildcard and not be of the core group, which has Secrets. If the cluster
lacks its version, dibs takes one that is served.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

API_VERSION = re.compile(r"[a-z0-9][-a-z0-9.]*/v[a-z0-9]+")
WORD = re.compile(r"[A-Za-z][-A-Za-z0-9]*")


class GroupKind(NamedTuple):
    group: str
    kind: str

    @classmethod
    def of(cls, api_version: str, kind: str) -> "GroupKind":
        return cls(api_version.rpartition("/")[0], kind)

    def __str__(self) -> str:
        return f"{self.kind}.{self.group}".rstrip(".")


class Controller(NamedTuple):
    api_version: str
    kind: str
    resource: str

    @classmethod
    def parse(cls, raw: Mapping[str, str]) -> "Controller":
        """An entry of the chart value extraControllers. The core group, which has Secrets, is ruled out."""
        found = cls(*(raw.get(key, "") for key in ("apiVersion", "kind", "resource")))
        if not (API_VERSION.fullmatch(found.api_version) and all(map(WORD.fullmatch, found[1:]))):
            raise ValueError(f"{dict(raw)} needs an apiVersion such as example.com/v1, a kind and a resource")
        return found

    @property
    def key(self) -> GroupKind:
        return GroupKind.of(self.api_version, self.kind)

    def as_json(self) -> dict[str, str]:
        return {"apiVersion": self.api_version, "kind": self.kind, "resource": self.resource}


POD = Controller("v1", "Pod", "pods")
JOB = Controller("batch/v1", "Job", "jobs")
STATEFUL_SET = Controller("apps/v1", "StatefulSet", "statefulsets")
REPLICA_SET = Controller("apps/v1", "ReplicaSet", "replicasets")
DEPLOYMENT = Controller("apps/v1", "Deployment", "deployments")
CRON_JOB = Controller("batch/v1", "CronJob", "cronjobs")
JOB_SET = Controller("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets")
LEADER_WORKER_SET = Controller("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkersets")
RAY_CLUSTER = Controller("ray.io/v1", "RayCluster", "rayclusters")
RAY_JOB = Controller("ray.io/v1", "RayJob", "rayjobs")
REVISION = Controller("serving.knative.dev/v1", "Revision", "revisions")
CONFIGURATION = Controller("serving.knative.dev/v1", "Configuration", "configurations")
KNATIVE_SERVICE = Controller("serving.knative.dev/v1", "Service", "services")

_DEPLOYED = (DEPLOYMENT, REPLICA_SET)
_KNATIVE = (KNATIVE_SERVICE, CONFIGURATION, REVISION, *_DEPLOYED)
# Of these only the metadata is watched. The chart's controllers.yaml has the rights.
WATCHED = (*_KNATIVE, CRON_JOB, JOB_SET, LEADER_WORKER_SET, RAY_CLUSTER, RAY_JOB)

# A pod's own references show whether it belongs to one of these.
BUILT_IN = ("Deployment", "ReplicaSet", "StatefulSet", "Job", "DaemonSet")
_MAKE_PODS = ("JAXJob", "PaddleJob", "PyTorchJob", "TFJob", "XGBoostJob", "SparkApplication", "Workflow")
# By the kind of a workload: what can stand between it and its pods, apart from other pods.
BETWEEN: dict[str, tuple[Controller, ...]] = {
    **dict.fromkeys((*BUILT_IN, "Pod", "ReplicationController", "RayCluster", *_MAKE_PODS), ()),
    **dict.fromkeys(("CronJob", "JobSet", "MPIJob"), (JOB,)),
    "TrainJob": (JOB_SET, JOB),
    # A worker belongs to a StatefulSet, that to the leader pod, and that to a second StatefulSet.
    "LeaderWorkerSet": (STATEFUL_SET,),
    "RayService": (RAY_CLUSTER,),
    "RayJob": (RAY_CLUSTER, JOB),
    "RayCronJob": (RAY_JOB, RAY_CLUSTER, JOB),
    "Rollout": (REPLICA_SET,),
    "Revision": _DEPLOYED,
    "Service": _KNATIVE[1:],
    "InferenceService": _KNATIVE,
    "LLMInferenceService": (LEADER_WORKER_SET, STATEFUL_SET, *_DEPLOYED),
}
