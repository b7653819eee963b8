"""Slim records of reservations."""

import hashlib
import re
from dataclasses import dataclass, field, fields, replace

import orjson
from pydantic import ValidationError

from dibs.api import Json, durations, limits, names, selectors
from dibs.api.annotations import RestrictedOptions, describe, read
from dibs.api.reservation import PreAllocationPolicy, ReservationSpec, ReservationStatus
from dibs.api.selectors import Labels
from dibs.model import amounts, bounds, custom_resource, owner_matcher, pods, steering, template_schema, terms
from dibs.model.amounts import Amounts
from dibs.model.custom_resource import CustomResource
from dibs.model.devices.requests import OF_CLASS
from dibs.model.owner_matcher import Rule
from dibs.model.pods import PendingPod, Placeholder, Pod

NATIVE = re.compile(r"cpu|memory|ephemeral-storage|hugepages-.+")
INTEGER = re.compile(r"[+-]?\d{1,18}")
# Besides its amounts, affinity and volumes, these are the fields of a template's spec that dibs uses.
PLACEMENT = (
    "nodeName",
    "nodeSelector",
    "tolerations",
    "topologySpreadConstraints",
    "runtimeClassName",
    "priority",
    "priorityClassName",
    "preemptionPolicy",
)
STRAY = (
    "It is a copy of a set's member, as from a backup, and a set makes its own members. "
    f"To use it alone, leave out the annotation {names.INDEX}"
)
BLANK_POD = pods.parse_template({}, {})
OF_ANY_KIND = [each.name for each in fields(CustomResource)]


@dataclass(slots=True, frozen=True)
class Slot:
    """A member's place in its set."""

    task: str
    index: int
    window_start: str
    revision: str


@dataclass(slots=True)
class Reservation(CustomResource):
    KIND = "Reservation"
    API_VERSION = names.API_VERSION

    status: ReservationStatus
    set: str = ""  # the uid of the set that it is a member of
    slot: Slot | None = None
    template: PendingPod = field(default_factory=lambda: BLANK_POD)
    floors: tuple[str, ...] = ()  # the resources that only its init containers request
    # Of a task's model member: the CPU and memory that come with its devices. Read it by `Cache.share`.
    share: Amounts = field(default_factory=lambda: pods.shared(None))
    digest: str = ""  # of the parts of the template that dibs uses
    whole_digest: str = field(default="", compare=False)  # of its whole spec, as on the pods of dibs 0.1
    pinned: str = ""
    rules: tuple[Rule, ...] = ()
    deadline: float | None = None
    once: bool = True
    restricted: frozenset[str] | None = None  # None unless the policy is Restricted; empty means all
    max_owners: int | None = None
    unschedulable: bool = False
    taints: tuple[Json, ...] = ()
    order: int = 0
    gathers: bool = False
    adopts_many: bool = False
    cluster_mode: bool = False
    adopts: str = ""  # "new" or "all", from dibs.dev/adopt
    protects: bool | None = None
    packs: bool = False  # it prefers the nodes that its set's other members are on
    must_adopt: bool = False
    movable: bool | None = None
    yields: bool = False  # its holds stay at its own priority
    reclaim_within: float | None = None  # from the annotation
    fatal_error: str = ""  # why the spec can never be used
    spec_error: str = ""  # why it cannot be used, until that is mended
    fraction: str = ""  # a warning, if the template asks for a part of a device
    # A digest of all that was read but the status, or empty if another status could change how that reads.
    source: str = field(default="", compare=False)
    # These repeat parts of the status, for the loops over all members of a set.
    held_until: float = 0
    warning: str = ""  # the reason of the Warning condition

    def matches_template(self, pod: Placeholder) -> bool:
        """Whether one of its holds or bridges was made from the template as it is now."""
        return pod.template in (self.digest, self.whole_digest)

    @property
    def booking_name(self) -> str:
        """The name of the Booking that this is a member of, if any."""
        return self.labels.get(names.BOOKING, "") if names.BOOKING_UID in self.labels else ""

    @property
    def known_as(self) -> tuple[str, ...]:
        """The names by which a pod's reservation affinity can ask for this reservation."""
        return (self.name, self.booking_name) if self.booking_name else (self.name,)

    @property
    def pre_allocates(self) -> bool:
        """Whether it makes owners of running pods when it gets a node."""
        return self.gathers and self.restricted is not None

    @property
    def node(self) -> str:
        return self.status.node_name or ""

    @property
    def last_node(self) -> str:
        return self.node or self.status.previous_node_name or ""

    @property
    def site(self) -> str:
        """The node whose changes concern it."""
        return self.status.nominated_node_name or self.last_node

    @property
    def nominees(self) -> list[str]:
        return [each.uid or "" for each in self.status.nominations or ()]


def parse(raw: Json, before: Reservation | None = None) -> Reservation:
    """Most versions bring only a new status, so the rest is taken from the record `before` if it can be."""
    meta, reservation = raw["metadata"], Reservation.begin(raw, ReservationStatus)
    source = digest_of([meta.get(key) for key in ("generation", "labels", "annotations", "ownerReferences")])
    # Without a node, a template is read more strictly.
    if before and before.source == source and (reservation.node or not before.node):
        reservation = replace(before, **{name: getattr(reservation, name) for name in OF_ANY_KIND})
    else:
        _read_all_but_status(reservation, raw)
        valid = not (reservation.fatal_error or reservation.spec_error)
        orphaned = not reservation.set and names.INDEX in (meta.get("annotations") or {})
        reservation.source = source if reservation.generation and valid and not orphaned else ""
    reservation.held_until = custom_resource.seconds(reservation.status.held_until)
    reservation.warning = reservation.condition("Warning").reason or ""
    return reservation


def _read_all_but_status(reservation: Reservation, raw: Json) -> None:
    meta = raw["metadata"]
    annotations = meta.get("annotations") or {}
    for parent in meta.get("ownerReferences") or ():
        if (parent["apiVersion"], parent["kind"]) == (names.OWN_API_VERSION, "ReservationSet"):
            reservation.set = parent["uid"]
    if reservation.set and INTEGER.fullmatch(index := annotations.get(names.INDEX, "")) and int(index) >= 0:
        window_start, revision = annotations.get(names.ROUND, ""), annotations.get(names.REVISION, "")
        reservation.slot = Slot(reservation.labels.get(names.TASK, ""), int(index), window_start, revision)
    try:
        _read_spec(reservation, raw["spec"])
    except ValidationError as error:
        reservation.fatal_error = f"spec.{describe(error)}"
    except ValueError as error:
        reservation.fatal_error = str(error)
    except KeyError as error:
        reservation.fatal_error = f"the spec lacks a required field: {error}"
    except Exception as error:
        # The API server does not check the parts of the template that the schema leaves open.
        reservation.fatal_error = f"spec.template is not a valid pod template: {error}"
    # A member has no end of its own. One that `kubectl delete --cascade=orphan` has left goes on.
    if not reservation.set and names.INDEX in annotations and reservation.unanswered:
        reservation.fatal_error = STRAY
    try:
        _read_metadata(reservation, annotations)
    except ValueError as error:
        reservation.spec_error = str(error)


def digest_of(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


def _read_spec(reservation: Reservation, stored: Json) -> None:
    raw, reservation.spec_error = bounds.read(stored)
    reservation.spec_error = reservation.spec_error or bounds.too_large("spec", bounds.size(raw))
    spec = ReservationSpec.model_validate(raw)
    policy = spec.pre_allocation_policy or PreAllocationPolicy()
    reservation.deadline = custom_resource.deadline(spec, reservation.created)
    reservation.rules = tuple(owner_matcher.parse(entry, reservation.booking_name) for entry in raw["owners"])
    reservation.once = spec.allocate_once
    reservation.restricted = frozenset() if spec.allocate_policy == "Restricted" else None
    reservation.unschedulable = spec.unschedulable
    reservation.taints = tuple(raw.get("taints") or ())
    reservation.gathers = spec.pre_allocation
    reservation.cluster_mode, reservation.adopts_many = policy.mode == "Cluster", policy.enable_multiple
    _read_template(reservation, raw["template"].get("metadata") or {}, raw["template"].get("spec") or {})
    whole = limits.shallow(stored["template"])
    meta = whole.get("metadata") or {}
    reservation.whole_digest = digest_of([meta.get("namespace"), meta.get("labels"), whole.get("spec")])


def _read_template(reservation: Reservation, meta: Json, spec: Json) -> None:
    if typo := template_schema.typo(spec):
        if not reservation.node:
            raise ValueError(typo)
        reservation.spec_error = typo  # It came with an edit, which must not cost the hold.
    template_schema.check(spec)
    labels = {**(meta.get("labels") or {}), **reservation.labels}
    volumes = [
        {"name": volume.get("name") or "", source: volume[source]}
        for volume in spec.get("volumes") or ()
        for source in ("persistentVolumeClaim", "ephemeral")
        if volume.get(source)
    ]
    metadata = {"uid": reservation.uid, "namespace": meta.get("namespace"), "labels": labels}
    template = pods.parse_template(metadata, {**spec, "volumes": volumes})
    # Of a shared claim, only its requests count: where it is allocated now says nothing about later.
    unmade = tuple(replace(claim, key="") for claim in template.pending.resource_claims)
    template = replace(template, pending=replace(template.pending, resource_claims=unmade))
    requests = dict(template.requests)
    if "pods" in requests:
        reservation.max_owners = requests.pop("pods") // amounts.ONE
    if not (requests or template.pending.resource_claims):
        raise ValueError("spec.template reserves nothing: give a container resources.requests")
    uses = ((each.get("resources") or {}).get("claims") for each in spec.get("containers") or ())
    if any(uses) and not template.pending.resource_claims:
        raise ValueError("spec.template: a container uses a claim, but there are no resourceClaims")
    if excess := limits.excess(requests):
        raise ValueError(f"spec.template asks for {excess}")
    for name in amounts.resources(requests):
        if cause := limits.bad_name(name):
            raise ValueError(f"spec.template: {cause}")
        if "/" not in name and not NATIVE.fullmatch(name):
            raise ValueError(f'spec.template: the resource "{name}" needs a domain, as in example.com/{name}')
        if name.endswith(OF_CLASS) and not (reservation.node or template.pending.resource_claims):
            raise ValueError(
                f"spec.template asks for {name}, which only limits and reports use. Put a "
                f"ResourceClaimTemplate for the class {name.removesuffix(OF_CLASS)} under resourceClaims, "
                "or request the class's extendedResourceName"
            )
    reservation.fraction = _fraction(spec)
    reservation.floors = amounts.only_at_start(spec)
    reservation.digest = digest_of(_used(template, meta, spec))
    if node := spec.get("nodeName"):
        template = steering.pinned(template, node)
    reservation.template = replace(template, requests=pods.shared(requests))
    reservation.pinned = _pinned(template.spec)


def _fraction(spec: Json) -> str:
    parts = [*(spec.get("containers") or ()), *(spec.get("initContainers") or ()), spec]
    stated = [(part.get("resources") or {}).get(key) for part in parts for key in ("requests", "limits")]
    for each in (*stated, spec.get("overhead")):
        for name, value in amounts.parse(each).items():
            if "/" in name and "kubernetes.io/" not in name and value % amounts.ONE:
                return (
                    f"The template asks for {amounts.describe({name: value})}, but a pod can have only "
                    "whole devices, so the total is rounded up"
                )
    return ""


def _used(template: Pod, meta: Json, spec: Json) -> Json:
    """What a hold takes from the template. A part that is empty counts as absent."""
    parts = {
        "namespace": template.namespace,
        "labels": meta.get("labels"),
        "requests": {name: str(value) for name, value in template.requests.items()},
        "affinity": {kind: section for kind, section in spec.get("affinity", {}).items() if section},
        "claims": [
            volume.get("ephemeral") or volume["persistentVolumeClaim"]["claimName"]
            for volume in template.spec["volumes"]
        ],
        "devices": [
            each.get("resourceClaimTemplateName") or {"shared": each.get("resourceClaimName")}
            for each in spec.get("resourceClaims") or ()
        ],
        **{key: spec.get(key) for key in PLACEMENT},
    }
    return {key: value for key, value in parts.items() if value or value == 0}


def _pinned(spec: Json) -> str:
    """The one node that the template allows, by its name or host name."""

    def only(term: Json) -> str:
        needs = selectors.requirements(
            [*(term.get("matchFields") or ()), *(term.get("matchExpressions") or ())]
        )
        named = [r for r in needs if r.key in ("metadata.name", names.HOSTNAME) and r.operator == "In"]
        return next((r.values[0] for r in named if len(r.values) == 1), "")

    allowed = {only(term) for term in terms.node_terms(spec) or ()}
    by_selector: str = (spec.get("nodeSelector") or {}).get(names.HOSTNAME, "")
    return by_selector or (allowed.pop() if len(allowed) == 1 else "")


def _read_metadata(reservation: Reservation, annotations: Json) -> None:
    labels = reservation.labels
    if INTEGER.fullmatch(order := labels.get(names.ORDER, "")):
        reservation.order = int(order)
    reservation.must_adopt = reservation.template.labels.get(names.ADOPTION_REQUIRED) == "true"
    if reservation.must_adopt and not reservation.pre_allocates:
        raise ValueError(
            f"label {names.ADOPTION_REQUIRED} needs preAllocation: true and allocatePolicy: Restricted"
        )
    if reservation.restricted is not None:
        options = read(RestrictedOptions, annotations, names.RESTRICTED_OPTIONS)
        listed = frozenset(options.resources if options else ())
        reservation.restricted = listed.intersection(reservation.template.requests)
    if names.RECLAIM_WITHIN in annotations:
        try:
            reservation.reclaim_within = durations.parse(annotations[names.RECLAIM_WITHIN])
        except ValueError as error:
            raise ValueError(f"annotation {names.RECLAIM_WITHIN}: {error}") from None
    reservation.packs = bool(_switch(annotations, names.PACK))
    reservation.protects = _switch(annotations, names.PROTECT_OWNERS)
    if (adopts := annotations.get(names.ADOPT, "")).lower() not in ("", "new", "all"):
        raise ValueError(f'annotation {names.ADOPT} must be "new" or "all", not "{adopts}"')
    reservation.adopts = adopts.lower()
    if reservation.template.pending.resource_claims and (reservation.gathers or adopts):
        way = "preAllocation" if reservation.gathers else f"the annotation {names.ADOPT}"
        raise ValueError(f"{way} does not work with resourceClaims: only kube-scheduler allocates devices")
    if reservation.job_error:
        raise ValueError(reservation.job_error)
    reservation.movable = _switch(annotations, names.MOVABLE)
    reservation.yields = bool(_switch({**labels, **annotations}, names.PREEMPTIBLE))
    if names.PRIORITY in labels and not INTEGER.fullmatch(labels[names.PRIORITY]):
        raise ValueError(f'label {names.PRIORITY} must be an integer, not "{labels[names.PRIORITY]}"')
    for key in names.UNSUPPORTED:
        if key in annotations:
            raise ValueError(
                f"annotation {key} is not supported: remove it, and state the amount in the template"
            )


def _switch(values: Labels, key: str) -> bool | None:
    if (text := values.get(key)) is not None and text.lower() not in ("true", "false"):
        raise ValueError(f'annotation {key} must be "true" or "false", not "{text}"')
    return None if text is None else text.lower() == "true"
