"""What the auditor keeps of each object, with arithmetic of its own. Amounts are Counters of thousandths."""

import json
import math
import re
import time
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

TERMINAL = ("Succeeded", "Expired", "Failed")
OF_CLASS = ".deviceclass.resource.k8s.io/devices"
UNITS = {
    **{unit: Decimal(1000) ** power for power, unit in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}


@cache
def _quantity(text):
    number, unit = re.fullmatch(r"(.*?)([numkMGTPE]|[KMGTPE]i|)", text).groups()
    return math.ceil(Decimal(number) * UNITS[unit] * 1000)


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [*map(without_nulls, value)] if isinstance(value, list) else value


def amounts(stated):
    return +Counter({name: _quantity(str(value)) for name, value in (stated or {}).items()})


def total(pods):
    return sum((pod.requests for pod in pods), Counter())


def requests(spec):
    def of(part):
        resources = part.get("resources", {})
        return amounts({**resources.get("limits", {}), **resources.get("requests", {})})

    sidecars, peak = Counter(), Counter()
    for container in spec.get("initContainers", []):
        peak |= sidecars + of(container)
        if container.get("restartPolicy") == "Always":
            sidecars += of(container)
    needed = sum(map(of, spec.get("containers", [])), sidecars) | peak
    return Counter({**needed, **of(spec)}) + amounts(spec.get("overhead"))


def counted(pod):
    """During a resize, schedulers count the larger of what a container asks for and what it has."""
    reported = {
        each["name"]: each.get("resources", {}) for each in pod["status"].get("containerStatuses", [])
    }
    had = [{"resources": reported.get(each["name"], {})} for each in pod["spec"]["containers"]]
    return requests(pod["spec"]) | requests({"containers": had})


def tolerates(toleration, taint):
    return (
        toleration.get("effect", "") in ("", taint["effect"])
        and toleration.get("key", "") in ("", taint["key"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
    )


def condition(obj, kind):
    return next((each for each in obj.get("status", {}).get("conditions", []) if each["type"] == kind), {})


def _claims(pod):
    status = pod["status"]
    stated = [*pod["spec"].get("resourceClaims", []), *status.get("resourceClaimStatuses", [])]
    stated.append(status.get("extendedResourceClaimStatus", {}))
    return [each["resourceClaimName"] for each in stated if "resourceClaimName" in each]


def by_class(stated):
    """The devices in an amount, by their class."""
    return Counter({k.removesuffix(OF_CLASS): v // 1000 for k, v in amounts(stated).items() if OF_CLASS in k})


def without_devices(stated):
    return amounts({name: value for name, value in (stated or {}).items() if OF_CLASS not in name})


@dataclass(slots=True)
class Pod:
    uid: str
    name: str
    node: str | None
    role: str | None
    holder: str  # the uid of the reservation or pod whose room this is: for a stranger, its own
    covers: list
    replaces: list  # the holds that its reservation gives up for it
    clears: bool  # dibs may evict for it
    requests: Counter
    priority: int
    own_priority: int  # what it would have without protection
    preempts: bool
    selector: dict
    refused: bool  # a scheduler has turned it away
    running: bool
    leaving: bool
    over: bool
    disrupted: str | None
    claims: list  # the names of its ResourceClaims
    gathers: bool  # it closes its node, to take the room once pods have left
    past_window: bool  # it is an owner whose window, by its annotation, has ended
    has_notice: bool  # dibs has told it when to leave
    owner_class: bool  # it has the class dibs-owner
    unprotected: bool  # dibs has marked it as one that this class does not protect
    borrows: bool  # it was bound into lent room

    @classmethod
    def read(cls, raw):
        metadata, spec, disruption = raw["metadata"], raw["spec"], condition(raw, "DisruptionTarget")
        uid, labels, notes = metadata["uid"], metadata.get("labels", {}), metadata.get("annotations", {})
        allocated = notes.get("scheduling.koordinator.sh/reservation-allocated")
        owns = allocated and notes.get("dibs.dev/owner-uid") == uid and spec.get("nodeName")
        protected = spec.get("priorityClassName") == "dibs-owner"
        own = json.loads(notes.get("dibs.dev/own-priority", "{}")) if protected else spec
        return cls(
            uid,
            metadata["name"],
            spec.get("nodeName"),
            labels.get("dibs.dev/role"),
            json.loads(allocated)["uid"] if owns else labels.get("dibs.dev/holder-uid", uid),
            notes.get("dibs.dev/covers", "").split(),
            notes.get("dibs.dev/replaces", "").split(),
            "dibs.dev/preempts" in notes,
            counted(raw),
            spec.get("priority", 0),
            own.get("priority", 0),
            spec.get("preemptionPolicy") != "Never",
            spec.get("nodeSelector", {}),
            condition(raw, "PodScheduled").get("status") == "False",
            raw["status"]["phase"] == "Running",
            "deletionTimestamp" in metadata,
            raw["status"]["phase"] in TERMINAL,
            disruption["reason"] if disruption.get("status") == "True" else None,
            _claims(raw),
            notes.get("dibs.dev/purpose") == "gathering",
            bool(owns) and 0 < json.loads(allocated).get("end", 0) <= time.time(),
            "dibs.dev/leave-by" in notes,
            protected,
            condition(raw, "dibs.dev/Protected").get("status") == "False",
            bool(owns) and "borrowed" in json.loads(allocated),
        )

    @property
    def inside(self):
        """Whether it is an owner or a borrower."""
        return not self.role and self.holder != self.uid

    @property
    def owner(self):
        return self.inside and not self.borrows


@dataclass(slots=True)
class Reservation:
    uid: str
    name: str
    group: str  # the uid of its set, or else its own
    queue: str | None
    amount: Counter
    seats: int | None  # how many owners it takes at a time
    selector: dict
    tolerations: list
    once: bool
    deleting: bool
    phase: str | None
    ready: bool
    reason: str | None
    node: str | None
    allocated: Counter
    shortfall: Counter
    owners: set
    nominees: set
    claims: bool  # its template has resourceClaims
    devices: Counter  # how many it says that it has, by class
    devices_in_use: Counter
    scheduled: bool  # it is a member of a set that has windows
    lent: Counter
    lends: bool

    @classmethod
    def read(cls, raw):
        metadata, status, ready = raw["metadata"], raw.get("status", {}), condition(raw, "Ready")
        template = raw["spec"]["template"]["spec"]
        amount = requests(template)
        seats = amount.pop("pods", 0) // 1000 or None
        sets = (each for each in metadata.get("ownerReferences", []) if each["kind"] == "ReservationSet")
        return cls(
            metadata["uid"],
            metadata["name"],
            next(sets, metadata)["uid"],
            metadata.get("labels", {}).get("dibs.dev/queue"),
            amount,
            seats,
            template.get("nodeSelector", {}),
            template.get("tolerations", []),
            raw["spec"].get("allocateOnce", True),
            "deletionTimestamp" in metadata,
            status.get("phase"),
            ready.get("status") == "True",
            ready.get("reason"),
            status.get("nodeName"),
            without_devices(status.get("allocated")),
            without_devices(status.get("shortfall")),
            {owner["uid"] for owner in status.get("currentOwners", [])},
            {nominee["uid"] for nominee in status.get("nominations", [])},
            bool(template.get("resourceClaims")),
            by_class(status.get("allocatable")),
            by_class(status.get("allocated")),
            bool(metadata.get("annotations", {}).get("dibs.dev/round")),
            without_devices(status.get("lent")),
            "reclaimWithin" in status,
        )


@dataclass(slots=True)
class Claim:
    uid: str
    name: str
    holder: str | None  # of a held claim
    recorded: list  # the devices that a held claim keeps for its reservation, wherever they are
    devices: dict  # those that are allocated to it, with their classes
    consumers: set
    marked: bool  # it has dibs's finalizer
    by_scheduler: bool  # it has Kubernetes' finalizer

    @classmethod
    def read(cls, raw):
        def device(result):
            return result["driver"], result["pool"], result["device"]

        metadata, status = raw["metadata"], raw.get("status", {})
        notes, finalizers = metadata.get("annotations", {}), metadata.get("finalizers", [])
        record = json.loads(notes.get("dibs.dev/devices", "{}"))
        requests = raw["spec"].get("devices", {}).get("requests", [])
        classes = {each["name"]: each.get("exactly", {}).get("deviceClassName") for each in requests}
        for each in requests:
            classes |= {
                f"{each['name']}/{a['name']}": a["deviceClassName"] for a in each.get("firstAvailable", [])
            }
        results = status.get("allocation", {}).get("devices", {}).get("results", [])
        exclusive = (each for each in results if not (each.get("adminAccess") or each.get("shareID")))
        return cls(
            metadata["uid"],
            metadata["name"],
            notes["dibs.dev/holder-uid"] if record else None,
            [device(each["result"]) for each in record.get("devices", [])],
            {device(each): classes.get(each["request"]) for each in exclusive},
            {each["uid"] for each in status.get("reservedFor", [])},
            "dibs.dev/devices" in finalizers,
            "resource.kubernetes.io/delete-protection" in finalizers,
        )


@dataclass(slots=True)
class Set:
    uid: str
    name: str
    ready: bool

    @classmethod
    def read(cls, raw):
        metadata = raw["metadata"]
        return cls(metadata["uid"], metadata["name"], condition(raw, "Ready").get("status") == "True")


@dataclass(slots=True)
class Queue:
    uid: str
    name: str
    parent: str | None
    limit: dict  # a resource that it does not name has no limit

    @classmethod
    def read(cls, raw):
        metadata, spec = raw["metadata"], raw.get("spec", {})
        limit = {name: _quantity(str(value)) for name, value in spec.get("limit", {}).items()}
        return cls(metadata["uid"], metadata["name"], spec.get("parent"), limit)


@dataclass(slots=True)
class Node:
    uid: str
    name: str
    labels: dict
    allocatable: Counter
    ready: bool
    cordoned: bool
    taints: list
    pressure: bool  # dibs has stopped lending there

    @classmethod
    def read(cls, raw):
        metadata = raw["metadata"]
        return cls(
            metadata["uid"],
            metadata["name"],
            metadata.get("labels", {}),
            amounts(raw["status"].get("allocatable")),
            condition(raw, "Ready").get("status") == "True",
            raw["spec"].get("unschedulable", False),
            [each for each in raw["spec"].get("taints", []) if each["effect"] != "PreferNoSchedule"],
            json.loads(metadata.get("annotations", {}).get("dibs.dev/lending", "{}")).get("basis")
            == "pressure",
        )

    def objection(self, held):
        """Why it would turn away a pod like the reservation's template, even if it were empty."""
        if self.cordoned or not self.ready:
            return "is cordoned" if self.cordoned else "is not ready"
        for taint in self.taints:
            if not any(tolerates(each, taint) for each in held.tolerations):
                return f"has the taint {taint['key']}"
        if not held.selector.items() <= self.labels.items():
            return "does not match the node selector"
        short = held.amount - self.allocatable
        return f"is short of {dict(short)}" if short else None
