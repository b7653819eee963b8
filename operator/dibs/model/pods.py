"""Slim records of pods. A cluster has very many, so equal parts are shared and the rest is dropped."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple, cast

import orjson

from dibs.api import Json, Purpose, Role, names, selectors
from dibs.api.annotations import ExactMatch, ReservationAffinity, read
from dibs.api.selectors import Labels, Selector
from dibs.model import amounts, containers, memberships, pod_groups, protection, terms
from dibs.model.amounts import Amounts
from dibs.model.devices import pod_claims
from dibs.model.devices.pod_claims import ExtendedRequest, PodClaim
from dibs.model.memberships import Membership
from dibs.model.terms import Term

# A CronJob names its Jobs after itself and the minutes since 1970.
CRON_SUFFIX_DIGITS = 8


class Reference(NamedTuple):
    api_version: str
    kind: str
    name: str
    uid: str | None  # None when it was inferred from a name
    controller: bool | None


class Health(Enum):
    """What the Eviction API reads of a pod's status."""

    STARTING = auto()  # its phase is still Pending
    UNREADY = auto()
    READY = auto()


@dataclass(slots=True, frozen=True)
class PendingInfo:
    """What a scheduler reads of a pod. To save memory, most bound pods have none."""

    spec: Json
    reason: str  # of PodScheduled=False
    message: str
    nominated: str
    routing_id: str  # from the webhook, which sees the pod before it has a uid
    affinity: ReservationAffinity | None
    exact: tuple[str, ...]
    spec_error: str
    routed_from: str  # its scheduler before the webhook changed it, unless that was the default one
    features: tuple[str, ...]  # those that its node must declare
    gang: bool  # it has Koordinator's gang annotations
    resource_claims: tuple[PodClaim, ...]
    extended: tuple[ExtendedRequest, ...]
    extended_claim: str


@dataclass(slots=True)
class Pod:
    uid: str
    namespace: str
    name: str
    version: int
    labels: Labels
    node: str
    priority: int
    requests: Amounts
    controllers: tuple[Reference, ...] = ()
    ancestors: tuple[Reference, ...] = ()  # the controllers above those
    repels: tuple[Term, ...] = ()
    claims: tuple[str, ...] = ()  # PersistentVolumeClaims, as namespace/name
    group: str = ""  # the key of its pod group
    deleting: bool = False
    finished: bool = False
    permanent: bool = False  # a DaemonSet's or a static pod, which never makes room
    preempted: bool = False  # by kube-scheduler
    level: str = ""
    original_level: str | None = None
    created: float = 0
    grace: int = 30  # terminationGracePeriodSeconds, or what its deletion has given it
    has_owner_class: bool = False  # dibs-owner; `priority` and `pending` have the pod's own
    class_queue: str | None = None  # the queue that it got that class from, if that is recorded
    class_for_borrowing: bool = False  # it got that class as a borrower
    lapse: str = ""  # a `Lapse`, while dibs has marked it as not protected by that class
    adoption_priority: int = 0
    replaces: tuple[str, ...] = ()  # the uids of the holds whose place it takes, on another node
    holder: str = ""  # the uid of its reservation; of a stand-in, the uid of its pod
    role: Role | None = None  # None for a user's pod
    # Of users' pods on a node.
    bound_at: float = 0
    ends_at: float = 0  # by its deletion or its activeDeadlineSeconds, with its grace period. 0 if unknown
    safe_to_evict: bool | None = None  # what its annotations for node autoscalers say
    leave_by: float = 0  # the notice that dibs has given it
    health: Health = Health.READY
    # Of owners and borrowers only.
    borrows: bool = False  # it was bound or is assumed into its reservation as a borrower
    membership: Membership | None = None  # if it joined a member of a set
    node_created: float = 0  # if it was adopted: the creationTimestamp that its node had then
    stopped: bool = False
    surplus: Amounts = field(default_factory=lambda: shared(None))  # what it gives up in a resize under way
    pending: PendingInfo | None = None

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def reference(self) -> Json:
        return {"namespace": self.namespace, "name": self.name, "uid": self.uid}

    @property
    def workloads(self) -> tuple[Reference, ...]:
        return self.controllers + self.ancestors

    @property
    def reservation(self) -> str:
        """The uid of the reservation that it is an owner or a borrower in."""
        return "" if self.role else self.holder

    @property
    def owner_group(self) -> str:
        """The uid of its reservation, which it shares with the other owners there, or else its own."""
        return self.holder or self.uid

    @property
    def unschedulable(self) -> bool:
        return self.pending is not None and self.pending.reason == "Unschedulable"

    @property
    def nominated(self) -> str:
        return self.pending.nominated if self.pending else ""

    @property
    def spec(self) -> Json:
        return self.pending.spec if self.pending else {}

    @property
    def scheduler(self) -> str:
        """Known only of a pod that has `pending`."""
        return (self.spec.get("schedulerName") or names.DEFAULT_SCHEDULER) if self.pending else ""

    @property
    def ignored(self) -> bool:
        return self.labels.get(names.IGNORED) == "true"

    @property
    def asks_to_borrow(self) -> bool:
        return self.labels.get(names.BORROW, "").lower() == "true"

    @property
    def is_borrower(self) -> bool:
        """Whether it would take lent room. One that waits for a reservation of its own does not."""
        return not self.role and (self.ignored or (self.asks_to_borrow and not self.requires_reservation))

    @property
    def is_on_loan(self) -> bool:
        """Whether it has lent room, until dibs marks that its reservation has ended."""
        return self.borrows and not self.lapse

    @property
    def must_yield(self) -> bool:
        """Whether no budget or label shields it: a borrower in lent room, or with notice for a window."""
        return self.is_on_loan or bool(self.leave_by and (self.borrows or self.class_for_borrowing))

    @property
    def booking(self) -> str:
        """The name of the only Booking that the pod may join, if its label names one."""
        return self.labels.get(names.BOOKING, "")

    @property
    def requires_reservation(self) -> bool:
        """Whether the pod waits for a reservation, by a reservation affinity or the label of a booking."""
        return self.pending is not None and (self.pending.affinity is not None or bool(self.booking))

    @property
    def protected(self) -> bool:
        """A borrower outside any reservation is never protected, even before dibs has marked it."""
        return self.has_owner_class and not self.lapse and bool(self.holder or not self.class_for_borrowing)

    @property
    def leaving(self) -> bool:
        return self.deleting or self.stopped


class PendingPod(Pod):
    """A pod that a node may have to be found for. A reservation's template is read as one."""

    __slots__ = ()
    pending: PendingInfo


@dataclass(slots=True, kw_only=True)
class Placeholder(Pod):
    """One of dibs's own pods: a hold of any role, or a bridge."""

    role: Role
    holder_name: str
    first_seen: int  # the resourceVersion at which dibs first saw it
    purpose: Purpose | None  # of a bridge
    for_pods: tuple[str, ...]  # a bridge's owners; any other pod is for one at most
    awaited_by: tuple[str, ...]  # of a borrower's bridge: the owners that it is evicted for
    covers: tuple[str, ...]
    avoid: tuple[str, ...]
    preempts: tuple[str, ...]  # the nodes on which pods may be evicted for it
    template: str
    movable: bool
    yields: bool
    done_at: float
    failure: str
    tolerations: tuple[Json, ...]  # as it was admitted
    resource_claims: tuple[str, ...]  # as namespace/name

    @property
    def guards_devices(self) -> bool:
        """Whether it is a closed bridge or a probe, which hold no room."""
        return self.purpose is Purpose.DEVICES or self.role is Role.PROBE

    @property
    def closes_node(self) -> bool:
        return self.purpose in (Purpose.GATHERING, Purpose.PREEMPTION)


class PendingPlaceholder(Placeholder, PendingPod):
    """An ask, a top-up or a stand-in that waits for kube-scheduler."""

    __slots__ = ()


def placeholders(pods: Iterable[Pod]) -> list[Placeholder]:
    return [pod for pod in pods if isinstance(pod, Placeholder)]


@lru_cache(maxsize=8192)
def _mapping(items: tuple[tuple[str, Any], ...]) -> dict[str, Any]:
    return {sys.intern(key): sys.intern(value) if isinstance(value, str) else value for key, value in items}


@lru_cache(maxsize=8192)
def same(value: tuple[Any, ...]) -> tuple[Any, ...]:
    return value


def shared(mapping: Any) -> dict[str, Any]:
    return _mapping(tuple(mapping.items()) if mapping else ())


def timestamp(text: str | None) -> float:
    """0 for none, and for one that the API server takes but no calendar has, such as the year 0."""
    try:
        return datetime.fromisoformat(text).timestamp() if text else 0
    except ValueError:
        return 0


def parse(raw: Json, holds_namespace: str = "") -> Pod:
    meta, spec, status = raw["metadata"], protection.own_spec(raw), raw.get("status") or {}
    annotations, labels = meta.get("annotations") or {}, shared(meta.get("labels"))
    namespace, name = sys.intern(meta.get("namespace") or "default"), meta.get("name") or ""
    controllers = same(_controllers(meta.get("ownerReferences") or [], labels))
    asks = names.AFFINITY in annotations or names.EXACT_MATCH in annotations or names.BOOKING in labels
    waits = asks or not spec.get("nodeName")
    grace = meta.get("deletionGracePeriodSeconds", spec.get("terminationGracePeriodSeconds"))
    kind: type[Pod] = PendingPod if waits else Pod
    own = {}
    if namespace == holds_namespace and labels.get(names.ROLE) in list(Role) and names.HOLDER in labels:
        kind, own = PendingPlaceholder if waits else Placeholder, _placeholder(meta, spec, status)
    pod = kind(
        uid=meta.get("uid") or "",
        namespace=namespace,
        name=name,
        version=int(meta.get("resourceVersion") or 0),
        labels=labels,
        node=sys.intern(spec.get("nodeName") or ""),
        priority=spec.get("priority") or 0,
        requests=shared(amounts.requested(spec, status)),
        controllers=controllers,
        claims=tuple(claim_of(v, namespace, name) for v in spec.get("volumes") or () if is_claim(v)),
        group=pod_groups.key_of(namespace, annotations, spec),
        deleting="deletionTimestamp" in meta,
        finished=status.get("phase") in ("Succeeded", "Failed"),
        preempted=condition(status, "DisruptionTarget", "True").get("reason") == "PreemptionByScheduler",
        permanent=names.MIRROR in annotations or any(each.kind == "DaemonSet" for each in controllers),
        level=annotations.get(names.LEVEL, ""),
        original_level=annotations.get(names.ORIGINAL_LEVEL),
        created=timestamp(meta.get("creationTimestamp")),
        grace=30 if grace is None else grace,
        has_owner_class=spec is not raw["spec"],
        pending=_pending(meta, spec, status) if waits else None,
        **own,
    )
    if own.get("purpose") is Purpose.DEVICES:
        pod.requests = shared(None)  # What a closed bridge requests and repels is only for kube-scheduler.
    elif "affinity" in spec:
        repels = terms.required(spec, "podAntiAffinity", namespace, labels)
        # The term with which a window's bridge keeps devices is for kube-scheduler too, and comes last.
        pod.repels = same(repels[:-1] if own and names.CLOSES in labels else repels)
    if pod.has_owner_class:
        pod.class_queue = protection.recorded_queue(annotations)
        pod.class_for_borrowing = protection.is_for_borrowing(annotations)
        pod.lapse = condition(status, names.PROTECTED, "False").get("reason", "")
    if names.REPLACES in annotations:
        pod.replaces = tuple(annotations[names.REPLACES].split())
    if names.PRE_ALLOCATABLE_PRIORITY in annotations:
        with suppress(ValueError):
            pod.adoption_priority = int(annotations[names.PRE_ALLOCATABLE_PRIORITY])
    if pod.node and not own:
        _read_stay(pod, meta, spec, status)
    if pod.node and not own and annotations.get(names.OWNER_UID) == pod.uid:
        allocated = annotations.get(names.ALLOCATED, "")
        pod.holder, pod.membership, pod.borrows, pod.node_created = memberships.parse(allocated)
        pod.stopped = containers.stopped(spec, status)
        pod.surplus = amounts.subtract(pod.requests, amounts.requested(spec))
    if own and (ports := annotations.get(names.PORTS)):
        # A bridge's spec has its host ports on another address.
        covered = dict.fromkeys(amounts.ports_in(ports), amounts.ONE)
        pod.requests = shared({**amounts.resources(pod.requests), **covered})
    if own and (devices := annotations.get(names.DEVICES)):
        pod.requests = shared({**pod.requests, **amounts.parse(orjson.loads(devices))})
    return pod


def _read_stay(pod: Pod, meta: Json, spec: Json, status: Json) -> None:
    """Since when a bound pod is on its node, until when, and what it says of being evicted."""
    pod.bound_at = timestamp(condition(status, "PodScheduled", "True").get("lastTransitionTime"))
    if (phase := status.get("phase")) and (phase == "Pending" or not condition(status, "Ready", "True")):
        pod.health = Health.STARTING if phase == "Pending" else Health.UNREADY
    if pod.deleting:
        pod.ends_at = timestamp(meta["deletionTimestamp"])
    elif deadline := spec.get("activeDeadlineSeconds"):
        started = timestamp(status.get("startTime")) or pod.bound_at or pod.created
        pod.ends_at = _if_on_calendar(started + deadline + pod.grace)
    if annotations := meta.get("annotations"):
        pod.leave_by = _if_on_calendar(timestamp(annotations.get(names.LEAVE_BY)))
        pod.safe_to_evict = {"true": True, "false": False}.get(annotations.get(names.SAFE_TO_EVICT, ""))
        if annotations.get(names.DO_NOT_DISRUPT, "false") != "false":
            pod.safe_to_evict = False


def _if_on_calendar(time: float) -> float:
    """0 for a time before 1970, or near the last that RFC 3339 can spell."""
    return time if 0 < time < timestamp("9999-01-01T00:00:00Z") else 0


def parse_template(metadata: Json, spec: Json) -> PendingPod:
    return cast(PendingPod, parse({"metadata": metadata, "spec": {**spec, "nodeName": ""}}))


def selected(selector: Selector, pods: Iterable[Pod]) -> Iterator[Pod]:
    """Made for a great many pods, of which a single label rules out most."""
    if needed := next((each for each in selector if each.operator == "In"), None):
        key, _, values = needed
        pods = (pod for pod in pods if pod.labels.get(key) in values)
    return (pod for pod in pods if selectors.matches(selector, pod.labels))


def surplus_of(uid: str) -> str:
    """How a bridge's list of what it covers names the part that an owner gives up in a resize."""
    return f"{uid}/surplus"


def reference(raw: Json) -> Reference:
    return Reference(raw["apiVersion"], raw["kind"], raw["name"], raw["uid"], raw.get("controller"))


def is_claim(volume: Json) -> bool:
    return "persistentVolumeClaim" in volume or "ephemeral" in volume


def claim_of(volume: Json, namespace: str, pod_name: str) -> str:
    source = volume.get("persistentVolumeClaim")
    return f"{namespace}/{source['claimName']}" if source else f"{namespace}/{pod_name}-{volume['name']}"


def _controllers(references: list[Json], labels: Labels) -> tuple[Reference, ...]:
    """The pod's owner references, and the Deployment or CronJob behind them."""
    found = []
    for each in references:
        version, kind, name = each["apiVersion"], each["kind"], each["name"]
        found.append(reference(each))
        parent, _, suffix = name.rpartition("-")
        if kind == "ReplicaSet" and suffix == labels.get("pod-template-hash"):
            found.append(Reference(version, "Deployment", parent, None, True))
        if kind == "Job" and suffix.isdigit() and len(suffix) == CRON_SUFFIX_DIGITS:
            found.append(Reference(version, "CronJob", parent, None, True))
    return tuple(found)


def condition(status: Json, kind: str, value: str) -> Json:
    conditions: list[Json] = status.get("conditions") or []
    for found in conditions:
        if found["type"] == kind and found["status"] == value:
            return found
    return {}


def _pending(meta: Json, spec: Json, status: Json) -> PendingInfo:
    annotations = meta.get("annotations") or {}
    affinity, exact, spec_error = None, None, ""
    try:
        affinity = read(ReservationAffinity, annotations, names.AFFINITY)
        exact = read(ExactMatch, annotations, names.EXACT_MATCH)
    except ValueError as error:
        spec_error = str(error)
    unscheduled, namespace = condition(status, "PodScheduled", "False"), meta.get("namespace") or "default"
    return PendingInfo(
        spec={key: value for key, value in spec.items() if key not in ("containers", "initContainers")},
        reason=unscheduled.get("reason", ""),
        message=unscheduled.get("message", ""),
        nominated=status.get("nominatedNodeName", ""),
        routing_id=annotations.get(names.ROUTED, ""),
        affinity=affinity,
        exact=tuple(exact.resource_names) if exact else (),
        spec_error=spec_error,
        routed_from=annotations.get(names.ROUTED_FROM, ""),
        features=containers.node_features(spec),
        gang=any(key.startswith(names.GANG) for key in annotations),
        resource_claims=pod_claims.of(spec, status, namespace),
        extended=pod_claims.extended(spec),
        extended_claim=pod_claims.extended_claim(status, namespace),
    )


def _placeholder(meta: Json, spec: Json, status: Json) -> Json:
    annotations, role = meta.get("annotations") or {}, Role(meta["labels"][names.ROLE])
    claims = [each.key for each in pod_claims.of(spec, status, meta["namespace"])]
    claims.append(pod_claims.extended_claim(status, meta["namespace"]))
    purpose = _purpose(annotations, spec) if role is Role.BRIDGE else None
    for_pods = tuple(annotations.get(names.FOR_POD, "").split())
    return {
        "role": role,
        "holder": meta["labels"][names.HOLDER],
        "holder_name": annotations.get(names.HOLDER_NAME, ""),
        "first_seen": int(meta.get("resourceVersion") or 0),
        "purpose": purpose,
        "for_pods": () if purpose is Purpose.DEPARTURE else for_pods,
        "awaited_by": for_pods if purpose is Purpose.DEPARTURE else (),
        "covers": tuple(annotations.get(names.COVERS, "").split()),
        "avoid": tuple(annotations.get(names.AVOID, "").split()),
        "preempts": tuple(annotations.get(names.PREEMPTS, "").split()),
        "template": annotations.get(names.TEMPLATE, ""),
        "movable": annotations.get(names.MOVABLE) == "true",
        "yields": names.PREEMPTIBLE in annotations,
        "done_at": timestamp(annotations.get(names.SPENT)),
        "failure": status.get("message") or status.get("reason") or "",
        "tolerations": tuple(spec.get("tolerations") or ()),
        "resource_claims": tuple(filter(None, claims)),
    }


def _purpose(annotations: Json, spec: Json) -> Purpose:
    """A bridge of release 0.1.0 has no annotation for its purpose, which its other fields then show."""
    if (stated := annotations.get(names.PURPOSE)) in list(Purpose):
        return Purpose(stated)
    if not (covers := annotations.get(names.COVERS)):
        return Purpose.PREEMPTION if annotations.get(names.PREEMPTS) else Purpose.GATHERING
    if spec.get("priorityClassName") == names.BRIDGE_CLASS:
        return Purpose.RESIZE if covers.endswith(surplus_of("")) else Purpose.DEPARTURE
    return Purpose.HANDOVER if annotations.get(names.FOR_POD) else Purpose.SWAP
