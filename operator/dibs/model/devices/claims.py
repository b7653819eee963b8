"""Slim records of ResourceClaims and their templates.

A held claim is one of dibs's own that keeps a reservation's devices allocated, with no pod. Its annotation
lists every device that kube-scheduler granted, and the owner's claim to which each is assigned, if any.
"""

from dataclasses import dataclass
from typing import NamedTuple

import orjson

from dibs.api import Json, names, selectors
from dibs.model.classes import version_of
from dibs.model.devices import requests
from dibs.model.devices.requests import Group, Spec
from dibs.model.index import Index
from dibs.model.nodes import Node
from dibs.model.store import Store, by_name, changes

# With this finalizer, Kubernetes deallocates a claim once no pod uses it.
KUBERNETES_FINALIZER = "resource.kubernetes.io/delete-protection"
RESULT_FIELDS = {"request", "driver", "pool", "device", "tolerations"}
MOST_CONSUMERS = 256


class Assignment(NamedTuple):
    claim: str  # namespace/name
    claim_uid: str
    request: str
    pod: str  # the uid of the owner that it was made for


class HeldDevice(NamedTuple):
    result: Json  # as kube-scheduler wrote it
    kind: str  # of the request that it was allocated for
    resource: str
    to: Assignment | None = None

    @property
    def id(self) -> str:
        return device_id(self.result)

    def flaw(self, node: Node) -> str:
        """Why kube-scheduler would not allocate it now, if so."""
        if (taints := node.devices.get(self.id)) is None:
            return f"has gone from the ResourceSlices of {node.name}"
        taint = selectors.untolerated(taints, self.result.get("tolerations") or ())
        return taint and f"has the taint {taint}"

    @property
    def group(self) -> str:
        """The constraints of its claim hold among the devices that have the same."""
        return str(self.result["request"]).rpartition("-")[2]


class Record(NamedTuple):
    """The annotation of a held claim."""

    node: str
    wanted: tuple[Group, ...]  # all that the reservation is for, whatever becomes of its claim templates
    devices: tuple[HeldDevice, ...]

    def dump(self) -> str:
        devices = [{**each._asdict(), "to": each.to and each.to._asdict()} for each in self.devices]
        wanted = [requests.render([group]) for group in self.wanted]
        return orjson.dumps({"node": self.node, "wanted": wanted, "devices": devices}).decode()

    @classmethod
    def load(cls, text: str) -> "Record":
        raw = orjson.loads(text)
        devices = (HeldDevice(**{**d, "to": d["to"] and Assignment(**d["to"])}) for d in raw["devices"])
        wanted = (group for each in raw["wanted"] for group in requests.parse(each).groups)
        return cls(raw["node"], tuple(wanted), tuple(devices))


@dataclass(slots=True, frozen=True)
class Claim:
    key: str  # namespace/name
    uid: str
    version: int
    created: str
    spec: Spec
    granted: Spec  # the same, with the alternatives that its allocation is for
    config: tuple[Json, ...]  # for drivers
    has_config: bool  # in its spec or its allocation
    allocated: bool
    results: tuple[Json, ...]
    node_terms: tuple[Json, ...] | None  # the nodes that its allocation reaches; None is all
    consumers: tuple[Json, ...]  # status.reservedFor
    finalizers: tuple[str, ...]
    deleting: bool
    pod: str  # the uid of its owner
    made_by_dibs: bool
    holder: str  # of a held claim, and of an owner's claim that has dibs's finalizer
    record: Record | None  # of a held claim

    @property
    def devices(self) -> list[str]:
        """Those that it has to itself."""
        return [device_id(r) for r in self.results if not (r.get("adminAccess") or r.get("shareID"))]

    @property
    def marked(self) -> bool:
        return names.DEVICES_FINALIZER in self.finalizers

    @property
    def stands_alone(self) -> bool:
        """Whether it was made for no one pod, so that a template may name it."""
        return not (self.pod or self.made_by_dibs)

    def class_of(self, device: str) -> str:
        """Return the class by which it has one of its devices. Empty for a request that dibs cannot read."""
        asked = next(result["request"] for result in self.results if device_id(result) == device)
        stated = (request for group in self.granted.groups for request in group.requests)
        return next((request.device_class for request in stated if request.name == asked), "")

    def reserved_for(self, pod: str) -> bool:
        return any(each["uid"] == pod for each in self.consumers)


def device_id(result: Json) -> str:
    return f"{result['driver']}/{result['pool']}/{result['device']}"


def parse(raw: Json, holds_namespace: str) -> Claim:
    meta, status = raw["metadata"], raw.get("status") or {}
    annotations, devices = meta.get("annotations") or {}, raw["spec"].get("devices") or {}
    allocation, finalizers = status.get("allocation"), tuple(meta.get("finalizers") or ())
    reach = (allocation or {}).get("nodeSelector")
    given = (allocation or {}).get("devices") or {}
    spec, results = requests.parse(devices), tuple(given.get("results") or ())
    record = annotations.get(names.DEVICES) if meta["namespace"] == holds_namespace else None
    # A claim that has lost the annotation stands for itself, so that the finalizer still comes off.
    known = record or names.DEVICES_FINALIZER in finalizers
    return Claim(
        key=by_name(meta),
        uid=meta["uid"],
        version=version_of(raw),
        created=meta.get("creationTimestamp", ""),
        spec=spec,
        granted=requests.parse(devices, [r["request"] for r in results]) if spec.has_alternatives else spec,
        config=tuple(devices.get("config") or ()),
        has_config=bool(devices.get("config") or given.get("config")),
        allocated=allocation is not None,
        results=results,
        node_terms=tuple(reach["nodeSelectorTerms"]) if reach else None,
        consumers=tuple(status.get("reservedFor") or ()),
        finalizers=finalizers,
        deleting="deletionTimestamp" in meta,
        pod=next((each["uid"] for each in meta.get("ownerReferences") or () if each["kind"] == "Pod"), ""),
        made_by_dibs=names.MADE_BY_DIBS.items() <= (meta.get("labels") or {}).items(),
        holder=(annotations.get(names.HOLDER) or meta["uid"]) if known else "",
        record=Record.load(record) if record else None,
    )


class ClaimStore(Store[Claim]):
    def __init__(self, holds_namespace: str) -> None:
        super().__init__(lambda raw: parse(raw, holds_namespace))
        self.of_holder: Index[str, Claim] = Index()
        self.having: Index[str, Claim] = Index()  # by allocated device
        self.of_consumer: Index[str, Claim] = Index()  # by the uid of each pod that it is reserved for
        self.recording: Index[str, Claim] = Index()  # the held claims, by each device of their record
        self.listeners.append(self._reindex)

    def held(self, holder: str) -> list[tuple[Claim, Record]]:
        """The newest first."""
        found = [(each, each.record) for each in self.of_holder[holder].values() if each.record]
        return sorted(found, key=lambda pair: (pair[0].created, pair[0].key), reverse=True)

    def assigned(self, device: HeldDevice) -> Claim | None:
        found = self.get(device.to.claim) if device.to else None
        return found if found and device.to and found.uid == device.to.claim_uid else None

    def sharing(self, claim: Claim) -> list[Claim]:
        """The other claims that have one of its devices. The API server does not refuse that."""
        others = {key: each for device in claim.devices for key, each in self.having[device].items()}
        return [each for key, each in others.items() if key != claim.key]

    def _reindex(self, old: Claim | None, new: Claim | None) -> None:
        for claim, present in changes(old, new):
            self.of_holder.put(claim.holder, claim.key, claim, present and bool(claim.holder))
            for device in claim.devices:
                self.having.put(device, claim.key, claim, present)
            for consumer in claim.consumers:
                self.of_consumer.put(consumer["uid"], claim.key, claim, present)
            for held in claim.record.devices if claim.record else ():
                self.recording.put(held.id, claim.key, claim, present)


class ClaimTemplate(NamedTuple):
    version: int
    key: str
    spec: Spec

    @classmethod
    def parse(cls, raw: Json) -> "ClaimTemplate":
        spec = requests.parse(raw["spec"]["spec"].get("devices") or {})
        return cls(version_of(raw), by_name(raw["metadata"]), spec)
