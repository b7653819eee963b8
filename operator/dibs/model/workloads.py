"""Slim records of the controllers that dibs reads."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from dibs.api import Json
from dibs.model import pods, steering
from dibs.model.pods import Pod, Reference


class DaemonSet(NamedTuple):
    version: int
    pod: Pod  # its template, with the DaemonSet's own name and uid
    complete: bool  # its controller has seen this spec, and had a pod for every node that should have one
    has_pods: bool

    @classmethod
    def parse(cls, raw: Json) -> "DaemonSet":
        meta, template, status = raw["metadata"], raw["spec"]["template"], raw.get("status") or {}
        itself = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": meta["name"], "uid": meta["uid"]}
        as_pod = {**meta, "ownerReferences": [{**itself, "controller": True}], "annotations": None}
        pod = pods.parse_template(as_pod, template["spec"])
        if node := template["spec"].get("nodeName"):
            pod = steering.pinned(pod, node)
        observed = status.get("observedGeneration", 0) >= meta.get("generation", 1)
        existing, desired = status.get("currentNumberScheduled", 0), status.get("desiredNumberScheduled", 0)
        return cls(pod.version, pod, observed and existing >= desired and not pod.deleting, existing > 0)


class Workload(NamedTuple):
    """A Job or a StatefulSet."""

    version: int
    uid: str
    namespace: str
    name: str
    controller: Reference | None
    finished: bool
    spare_evictions: int | None = None  # how many evictions a Job survives, if fewer than it runs pods
    deadline: float = 0  # when a Job's activeDeadlineSeconds are over
    finished_at: float = 0
    suspended: bool = False

    @classmethod
    def parse(cls, raw: Json) -> "Workload":
        meta, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
        started = 0 if spec.get("suspend") else pods.timestamp(status.get("startTime"))
        above = (pods.reference(each) for each in meta.get("ownerReferences") or () if each.get("controller"))
        return cls(
            int(meta["resourceVersion"]),
            meta["uid"],
            meta["namespace"],
            meta["name"],
            next(above, None),
            has_finished(raw),
            _spare_evictions(spec, status),
            started + seconds if started and (seconds := spec.get("activeDeadlineSeconds")) else 0,
            pods.timestamp(_ending(raw).get("lastTransitionTime")),
            bool(spec.get("suspend")),
        )


def job_of(jobs: Mapping[str, Workload], pod: Pod) -> Workload | None:
    controller = next((reference for reference in pod.controllers if reference.controller), None)
    return jobs.get(f"{pod.namespace}/{controller.name}") if controller and controller.kind == "Job" else None


def _spare_evictions(spec: Json, status: Json) -> int | None:
    for rule in (spec.get("podFailurePolicy") or {}).get("rules") or ():
        on_disruption = any(on["type"] == "DisruptionTarget" for on in rule.get("onPodConditions") or ())
        if on_disruption and rule["action"] != "Count":
            return None if rule["action"] == "Ignore" else 0
    if "backoffLimitPerIndex" in spec:
        return None if spec["backoffLimitPerIndex"] else 0
    retries = spec.get("backoffLimit", math.inf) - status.get("failed", 0)
    return max(int(retries), 0) if retries < max(spec.get("parallelism", 1), 1) else None


def has_finished(job: Json) -> bool:
    return bool(_ending(job))


def _ending(job: Json) -> Json:
    status = job.get("status") or {}
    return pods.condition(status, "Complete", "True") or pods.condition(status, "Failed", "True")
