"""Slim records of Kueue's Workloads, AdmissionChecks, ResourceFlavors and LocalQueues."""

from dataclasses import dataclass
from typing import NamedTuple

from dibs.api import Json, kueue, limits
from dibs.model import pods
from dibs.model.classes import version_of
from dibs.model.kueue import pod_sets
from dibs.model.kueue.pod_sets import PodSet
from dibs.model.reservations import digest_of


class AdmissionCheck(NamedTuple):
    version: int
    name: str
    generation: int
    is_ours: bool
    conditions: list[Json]

    @classmethod
    def parse(cls, raw: Json) -> "AdmissionCheck":
        meta, conditions = raw["metadata"], (raw.get("status") or {}).get("conditions") or []
        is_ours = raw["spec"].get("controllerName") == kueue.CONTROLLER
        return cls(version_of(raw), meta["name"], meta.get("generation", 0), is_ours, conditions)


class Flavor(NamedTuple):
    version: int
    node_labels: dict[str, str]
    tolerations: list[Json]

    @classmethod
    def parse(cls, raw: Json) -> "Flavor":
        spec = raw.get("spec") or {}
        return cls(version_of(raw), spec.get("nodeLabels") or {}, spec.get("tolerations") or [])


class LocalQueue(NamedTuple):
    version: int
    cluster_queue: str

    @classmethod
    def parse(cls, raw: Json) -> "LocalQueue":
        return cls(version_of(raw), (raw.get("spec") or {}).get("clusterQueue", ""))


@dataclass(slots=True)
class Workload:
    """Of one that is over or has no checks, only the first four fields are read."""

    uid: str
    namespace: str
    name: str
    version: int
    checks: tuple[Json, ...] = ()  # status.admissionChecks, of every controller
    conditions: tuple[Json, ...] = ()
    owner: Json | None = None  # the reference to its Job, or to whatever else makes its pods
    plain_pods: tuple[str, ...] = ()  # the uids of the pods that it was made for, if they came first
    pod_sets: tuple[PodSet, ...] = ()
    attempt: str = ""  # differs for each time that it gets quota
    local_queue: str = ""  # namespace/name of the one in which it asks for quota, unless it is deactivated
    cluster_queue: str = ""  # of which it has quota
    requeue_at: float = 0
    is_elastic: bool = False
    spec_error: str = ""

    @property
    def pod_label(self) -> str:
        return kueue.POD_SET_OF + self.uid

    def condition(self, kind: str) -> Json:
        """Empty unless it is true."""
        return pods.condition({"conditions": self.conditions}, kind, "True")

    def since(self, kind: str) -> float:
        return pods.timestamp(self.condition(kind).get("lastTransitionTime"))

    @property
    def has_quota(self) -> bool:
        """An evicted Workload keeps its quota until its pods have stopped, but has no more use for it."""
        return bool(self.condition("QuotaReserved")) and not self.condition("Evicted")


def parse(raw: Json) -> Workload:
    meta, status = raw["metadata"], raw.get("status") or {}
    workload = Workload(meta["uid"], meta["namespace"], meta["name"], version_of(raw))
    if pods.condition(status, "Finished", "True") or not status.get("admissionChecks"):
        return workload
    owners = meta.get("ownerReferences") or ()
    workload.checks, workload.conditions = (
        tuple(status["admissionChecks"]),
        tuple(status.get("conditions") or ()),
    )
    workload.owner = next((each for each in owners if each["kind"] != "Pod"), None)
    workload.plain_pods = tuple(each["uid"] for each in owners if each["kind"] == "Pod")
    workload.attempt = digest_of([workload.uid, workload.since("QuotaReserved")])
    if raw["spec"].get("active", True):
        workload.local_queue = f"{workload.namespace}/{raw['spec'].get('queueName', '')}"
    workload.cluster_queue = (status.get("admission") or {}).get("clusterQueue", "")
    workload.requeue_at = pods.timestamp((status.get("requeueState") or {}).get("requeueAt"))
    workload.is_elastic = (meta.get("annotations") or {}).get(kueue.ELASTIC) == "true"
    try:
        stated = limits.shallow(raw["spec"]["podSets"])
        workload.pod_sets = tuple(pod_sets.parse(each, status) for each in stated)
        for each in workload.pod_sets:
            pods.parse_template(each.metadata, each.spec)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        workload.pod_sets, workload.spec_error = (), f"its pod sets cannot be read: {error!r}"
    return workload
