"""Slim records of the smaller kinds that bear on where a pod may run."""

from typing import NamedTuple

from dibs.api import names, selectors
from dibs.api.names import Json
from dibs.api.selectors import Labels, Selector
from dibs.model import amounts
from dibs.model.amounts import Amounts
from dibs.model.pods import Pod

ZONE_LABELS = {
    "topology.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
# Volume sources that a node attaches without a CSI driver's name to count them by.
IN_TREE_DISKS = frozenset(
    [
        "awsElasticBlockStore",
        "azureDisk",
        "cinder",
        "gcePersistentDisk",
        "iscsi",
        "portworxVolume",
        "rbd",
        "vsphereVolume",
    ]
)


def _version(raw: Json) -> int:
    return int(raw["metadata"].get("resourceVersion") or 0)


class Namespace(NamedTuple):
    version: int
    name: str
    labels: Labels

    @classmethod
    def parse(cls, raw: Json) -> "Namespace":
        return cls(_version(raw), raw["metadata"]["name"], raw["metadata"].get("labels") or {})


class PriorityClass(NamedTuple):
    version: int
    value: int
    preempts: bool

    @classmethod
    def parse(cls, raw: Json) -> "PriorityClass":
        return cls(_version(raw), raw["value"], raw.get("preemptionPolicy") != "Never")


class RuntimeClass(NamedTuple):
    version: int
    overhead: Amounts
    node_selector: Labels
    tolerations: list[Json]

    @classmethod
    def parse(cls, raw: Json) -> "RuntimeClass":
        scheduling = raw.get("scheduling") or {}
        overhead = amounts.less(amounts.parse((raw.get("overhead") or {}).get("podFixed")), {})
        return cls(
            _version(raw), overhead, scheduling.get("nodeSelector") or {}, scheduling.get("tolerations") or []
        )


class VolumeClaim(NamedTuple):
    version: int
    key: str
    volume: str
    bound: bool
    storage_class: str
    selected_node: str
    single_pod: bool
    deleting: bool
    controller: str

    @classmethod
    def parse(cls, raw: Json) -> "VolumeClaim":
        meta, spec = raw["metadata"], raw["spec"]
        notes = meta.get("annotations") or {}
        return cls(
            version=_version(raw),
            key=f"{meta['namespace']}/{meta['name']}",
            volume=spec.get("volumeName") or "",
            bound=bool(spec.get("volumeName")) and "pv.kubernetes.io/bind-completed" in notes,
            storage_class=spec.get("storageClassName") or "",
            selected_node=notes.get(names.SELECTED_NODE, ""),
            single_pod="ReadWriteOncePod" in (spec.get("accessModes") or ()),
            deleting="deletionTimestamp" in meta,
            controller=next((r["uid"] for r in meta.get("ownerReferences") or () if r.get("controller")), ""),
        )


class Volume(NamedTuple):
    version: int
    terms: list[Json] | None
    zones: dict[str, list[str]]
    driver: str
    in_tree: bool

    @classmethod
    def parse(cls, raw: Json) -> "Volume":
        spec, labels = raw["spec"], raw["metadata"].get("labels") or {}
        return cls(
            version=_version(raw),
            terms=((spec.get("nodeAffinity") or {}).get("required") or {}).get("nodeSelectorTerms"),
            zones={key: value.split("__") for key, value in labels.items() if key in ZONE_LABELS},
            driver=(spec.get("csi") or {}).get("driver", ""),
            in_tree=not IN_TREE_DISKS.isdisjoint(spec),
        )


class StorageClass(NamedTuple):
    version: int
    provisioner: str
    waits: bool
    terms: list[Json] | None
    default: bool

    @classmethod
    def parse(cls, raw: Json) -> "StorageClass":
        terms = [
            {
                "matchExpressions": [
                    {**each, "operator": "In"} for each in term.get("matchLabelExpressions") or ()
                ]
            }
            for term in raw.get("allowedTopologies") or ()
        ]
        notes = raw["metadata"].get("annotations") or {}
        return cls(
            version=_version(raw),
            provisioner=raw["provisioner"],
            waits=raw.get("volumeBindingMode") == "WaitForFirstConsumer",
            terms=terms or None,
            default=notes.get("storageclass.kubernetes.io/is-default-class") == "true",
        )


class AttachLimits(NamedTuple):
    """A CSINode: how many volumes of each driver the node takes."""

    version: int
    limits: dict[str, int]

    @classmethod
    def parse(cls, raw: Json) -> "AttachLimits":
        drivers = raw["spec"].get("drivers") or ()
        counts = {each["name"]: (each.get("allocatable") or {}).get("count") for each in drivers}
        return cls(_version(raw), {driver: count for driver, count in counts.items() if count is not None})


class Budget(NamedTuple):
    """A PodDisruptionBudget."""

    version: int
    namespace: str
    name: str
    selector: Selector | None
    allowed: int

    @classmethod
    def parse(cls, raw: Json) -> "Budget":
        meta, status, stated = raw["metadata"], raw.get("status") or {}, raw["spec"].get("selector")
        current = status.get("observedGeneration", 0) >= meta.get("generation", 0)
        selector = None if stated is None else selectors.parse(stated)
        allowed = status.get("disruptionsAllowed", 0) if current else 0
        return cls(_version(raw), meta["namespace"], meta["name"], selector, allowed)

    def covers(self, pod: Pod) -> bool:
        here = pod.namespace == self.namespace
        return here and self.selector is not None and selectors.matches(self.selector, pod.labels)
