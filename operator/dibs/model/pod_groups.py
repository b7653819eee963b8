"""Kubernetes' groups of pods, which kube-scheduler places together.

A pod names a PodGroup in `schedulingGroup`. In 1.35 it names a part of a Workload in `workloadRef`, and each
replica of that part is a group. So a group's key is namespace/name, or namespace/name/part/replica.

kube-scheduler turns down all of a group if one of its pods has another scheduler or priority, and it preempts
by the group's priority. So a pod that comes to dibs leaves its group, and an annotation says which that was.
"""

import sys
from typing import NamedTuple

from dibs.api import Json, names

UNSUPPORTED = ("schedulingConstraints", "resourceClaims", "parentCompositePodGroupName")
WORKLOAD_REF = ("name", "podGroup", "podGroupReplicaKey")


class Policy(NamedTuple):
    min_count: int  # so many pods start together, or none does
    unsupported: str = ""  # a field that only kube-scheduler can honour


class Source(NamedTuple):
    """A PodGroup, or a Workload of 1.35."""

    version: int
    key: str
    policies: dict[str, Policy]  # by the name of a part. That of a PodGroup is empty

    @classmethod
    def parse(cls, raw: Json) -> "Source":
        meta, spec = raw["metadata"], raw["spec"]
        if "schedulingPolicy" in spec:
            unsupported = next((field for field in UNSUPPORTED if spec.get(field)), "")
            policies = {"": Policy(_min_count(spec["schedulingPolicy"]), unsupported)}
        else:
            policies = {part["name"]: Policy(_min_count(part["policy"])) for part in spec["podGroups"]}
        return cls(int(meta["resourceVersion"]), f"{meta['namespace']}/{meta['name']}", policies)


def _min_count(policy: Json) -> int:
    return int((policy.get("gang") or {}).get("minCount", 1))


def key_of(namespace: str, annotations: Json, spec: Json) -> str:
    """Empty for a pod of no group."""
    if stated := spec.get("schedulingGroup"):
        name = stated["podGroupName"]
    elif stated := spec.get("workloadRef"):
        name = "/".join(stated.get(field) or "" for field in WORKLOAD_REF)
    else:
        name = annotations.get(names.POD_GROUP)
    return sys.intern(f"{namespace}/{name}") if name else ""


def source_of(key: str) -> str:
    """The namespace/name of the group's PodGroup or Workload."""
    return "/".join(key.split("/")[:2])


def part_of(key: str) -> str:
    return "".join(key.split("/")[2:3])


def leave(key: str) -> Json:
    """A merge patch that takes a new pod out of its group."""
    annotations = {names.POD_GROUP: key.partition("/")[2]}
    return {"metadata": {"annotations": annotations}, "spec": dict.fromkeys(_fields(key))} if key else {}


def rejoin(key: str) -> Json:
    """A merge patch that undoes `leave`."""
    return {"metadata": {"annotations": {names.POD_GROUP: None}}, "spec": _fields(key)} if key else {}


def _fields(key: str) -> Json:
    values = key.split("/")[1:]
    if not part_of(key):
        return {"schedulingGroup": {"podGroupName": values[0]}}
    return {
        "workloadRef": {field: value for field, value in zip(WORKLOAD_REF, values, strict=False) if value}
    }
