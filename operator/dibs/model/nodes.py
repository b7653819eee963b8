"""Slim records of nodes."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from dibs.api import Json, names
from dibs.api.selectors import Labels
from dibs.model import amounts, offers
from dibs.model.amounts import Amounts
from dibs.model.devices.requests import class_resource
from dibs.model.devices.stock import Stock
from dibs.model.offers import Offer
from dibs.model.pods import condition, shared, timestamp

CORDONED, NOT_READY, BEING_REMOVED = "cordoned", "not ready", "being removed"
# With these, Karpenter and cluster-autoscaler mark a node that they are draining.
REMOVAL_TAINTS = ("karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler")
CONTROL_PLANE_ROLES = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
# Kubernetes puts such taints on any node that is cordoned, not Ready or under pressure.
CONDITION_TAINTS = frozenset(
    f"node.kubernetes.io/{condition}"
    for condition in (
        "unschedulable",
        "not-ready",
        "unreachable",
        "out-of-service",
        "network-unavailable",
        "memory-pressure",
        "disk-pressure",
        "pid-pressure",
    )
)


@dataclass(slots=True, frozen=True)
class Node:
    name: str
    labels: Labels
    allocatable: Amounts
    taints: tuple[Json, ...] = ()
    unavailable: str = ""  # CORDONED, NOT_READY or BEING_REMOVED
    offer: Offer | None = None
    features: tuple[str, ...] = ()  # status.declaredFeatures
    created: float = 0
    version: int = field(default=0, compare=False)
    stock: Stock | None = None  # which of its DRA devices each request can be given
    # Those of its ResourceSlices, each with its taints.
    devices: Mapping[str, tuple[Json, ...]] = field(default_factory=lambda: shared(None))
    by_dra: Amounts = field(default_factory=lambda: shared(None))  # the most that those can serve
    # Devices that a device plugin has registered, but that are not allocatable now.
    unhealthy: Amounts = field(default_factory=lambda: shared(None))
    gpu_model: str = ""  # the value of the label that the chart value gpuModelLabel names

    @property
    def trouble(self) -> str:
        """What keeps pods off the node and is likely to pass, if anything."""
        if self.unavailable:
            return "" if self.unavailable == BEING_REMOVED else self.unavailable
        return next((f"tainted {taint['key']}" for taint in self.taints if _is_of_condition(taint)), "")

    @property
    def recovered(self) -> "Node":
        """The node once its trouble has passed, and all its devices are healthy."""
        if not (self.unhealthy or ((self.unavailable or self.taints) and self.trouble)):
            return self
        return replace(
            self,
            allocatable=shared(amounts.total([self.allocatable, self.unhealthy])),
            unhealthy=shared(None),
            taints=tuple(taint for taint in self.taints if not _is_of_condition(taint)),
            unavailable="" if self.trouble else self.unavailable,
        )

    @property
    def capacity(self) -> Amounts:
        return {**self.allocatable, **self.by_dra} if self.by_dra else self.allocatable

    def serves_by_dra(self, requests: Amounts) -> bool:
        return not self.by_dra.keys().isdisjoint(requests)

    def devices_among(self, amount: Amounts) -> Amounts:
        """Return the part of the amount that DRA serves here."""
        return {name: value for name, value in amount.items() if class_resource(name) in self.by_dra}

    @property
    def is_control_plane(self) -> bool:
        """Whether it has that role and a taint that keeps pods off. Without one, it is a worker too."""
        keys = [taint["key"] for taint in self.taints]
        return any(role in self.labels or role in keys for role in CONTROL_PLANE_ROLES) and any(
            taint["effect"] != "PreferNoSchedule" and taint["key"] not in CONDITION_TAINTS
            for taint in self.taints
        )

    @property
    def takes_holds(self) -> bool:
        """A cordon is often lifted again, so it is worth keeping the room of an owner that was drained."""
        return self.unavailable in ("", CORDONED)


def _is_of_condition(taint: Json) -> bool:
    return taint["key"] in CONDITION_TAINTS and taint["effect"] != "PreferNoSchedule"


def parse(raw: Json, model_label: str = names.GPU_MODEL_LABEL) -> Node:
    meta, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
    annotations = meta.get("annotations") or {}
    ready = condition(status, "Ready", "True")
    taints, cordoned = tuple(spec.get("taints") or ()), spec.get("unschedulable")
    removed = "deletionTimestamp" in meta or any(taint["key"] in REMOVAL_TAINTS for taint in taints)
    allocatable = amounts.parse(status.get("allocatable"))
    stated = (status.get("capacity") or {}).items()
    devices = amounts.parse({name: v for name, v in stated if "/" in name and "kubernetes.io/" not in name})
    labels = {sys.intern(key): sys.intern(value) for key, value in (meta.get("labels") or {}).items()}
    return Node(
        name=sys.intern(meta["name"]),
        labels=labels,
        allocatable=shared(allocatable),
        unhealthy=shared(amounts.subtract(devices, allocatable)),
        taints=taints,
        unavailable=BEING_REMOVED if removed else NOT_READY if not ready else CORDONED if cordoned else "",
        offer=offers.parse(annotations[names.LENDING]) if names.LENDING in annotations else None,
        features=tuple(map(sys.intern, status.get("declaredFeatures") or ())),
        created=timestamp(meta.get("creationTimestamp")),
        version=int(meta["resourceVersion"]),
        gpu_model=labels.get(model_label, ""),
    )
