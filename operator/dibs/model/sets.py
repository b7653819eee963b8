"""Slim records of reservation sets."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from typing import NamedTuple

import orjson
from pydantic import ValidationError

from dibs.api import Json, durations, limits, names
from dibs.api.booking import Confirmation, Waiting, nodes_at
from dibs.api.reservation import Phase, ReservationStatus
from dibs.api.reservation_set import ReservationSetSpec, ReservationSetStatus
from dibs.model import bounds, pods, reservations, schedules, steering, terms
from dibs.model.amounts import Amounts
from dibs.model.bookings import places
from dibs.model.custom_resource import DEFAULT_TTL, CustomResource, deadline, seconds, spec_error
from dibs.model.owner_matcher import Rule
from dibs.model.reservations import Reservation
from dibs.model.schedules import Schedule, Times, Window

# The annotations of a set that its members get too. Others are there for tools that manage the set.
INHERITED = (
    names.PREEMPTIBLE,
    names.MOVABLE,
    names.ADOPT,
    names.PACK,
    names.PROTECT_OWNERS,
    names.RECLAIM_WITHIN,
    names.RESTRICTED_OPTIONS,
    *names.UNSUPPORTED,
)


class Task(NamedTuple):
    name: str
    replicas: int
    manifest: Json  # of any of its members, without the name and the slot
    member: Reservation  # that manifest, parsed
    revision: str  # a digest of all but the template, which a member keeps for life


@dataclass(slots=True)
class ReservationSet(CustomResource):
    KIND = "ReservationSet"

    status: ReservationSetStatus
    window_start: str = ""  # of the window that its status is about, if it has a schedule
    tasks: list[Task] = field(default_factory=list)
    min_available: int = 0
    timeout: float = 0
    replenish: bool = False
    once: bool = True
    deadline: float | None = None
    schedule: Schedule | None = None
    idle_timeout: float = 0
    place: places.Place = places.NO_PLACE
    calendar_digest: str = ""  # of all that the calendar checks
    confirmation: Confirmation | None = None  # after an edit, it is about another digest for a moment
    # The spec as JSON, if the set's confirmation is to keep a copy.
    spec_text: str | None = field(default=None, compare=False)
    edit: "ReservationSet | None" = None  # what its spec says now, while the confirmed spec stays in force
    spec_error: str = ""  # why the spec cannot be used, until it is mended
    internal_error: str = ""  # what dibs has raised on it, through no fault of the spec

    @property
    def booking(self) -> str:
        """The uid of the Booking that it stands behind, if any."""
        return self.labels.get(names.BOOKING_UID, "")

    @property
    def title(self) -> str:
        """As its users know it."""
        return f"booking {self.labels.get(names.BOOKING)}" if self.booking else f"set {self.name}"

    @property
    def times(self) -> Times | None:
        return Times(self.schedule, self.deadline) if self.schedule else None

    @property
    def confirmed(self) -> bool:
        return self.confirmation is not None and not self.confirmation.lost

    @property
    def keeps_rest(self) -> bool:
        """Whether it has lost a part of its nodes, and goes on with the others."""
        return self.confirmation is not None and self.confirmation.keeps_rest

    @property
    def confirmed_until(self) -> float | None:
        """The end of the last confirmed window, if the schedule recurs."""
        stored = self.confirmation
        stands = stored and stored.digest == self.calendar_digest and not (stored.lost or stored.lapsed)
        return stored.checked if stored and stands else None

    @property
    def stands_aside(self) -> bool:
        """Whether another was given the room of its present or next window, so that it holds nothing."""
        return self.confirmation is not None and bool(self.confirmation.displaced and self.confirmation.lost)

    @property
    def confirmed_nodes(self) -> dict[str, dict[str, int]]:
        """By task and node: how many members the calendar has room for there, in the present window."""
        plan = self.confirmation.plan if self.confirmation and (self.confirmed or self.keeps_rest) else None
        return nodes_at(plan, pods.timestamp(self.window_start) if plan[1:] else 0) if plan else {}

    def with_lead(self, lead: float | None) -> "ReservationSet":
        """The same set, with a lead time no longer than this."""
        if lead is None or not self.schedule or lead >= self.schedule.lead:
            return self
        return replace(self, schedule=replace(self.schedule, lead=lead))

    @property
    def shares(self) -> dict[str, dict[str, int]]:
        """By task: the CPU and memory that come with the devices of one member."""
        return {task.name: dict(task.member.share) for task in self.tasks if task.member.share}

    def with_shares(self, shares: Mapping[str, Amounts]) -> "ReservationSet":
        if shares == self.shares:
            return self
        members = (replace(task.member, share=pods.shared(shares.get(task.name))) for task in self.tasks)
        tasks = [task._replace(member=member) for task, member in zip(self.tasks, members, strict=True)]
        return replace(self, tasks=tasks)

    @property
    def replicas(self) -> int:
        return sum(task.replicas for task in self.tasks)

    def gpu_model(self, label: str) -> str:
        return gpu_model((task.manifest.get("spec", {}) for task in self.tasks), label)

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(rule for task in self.tasks for rule in task.member.rules)

    @property
    def assembled(self) -> bool:
        return self.condition("Assembled").status == "True"

    def is_whole_in(self, window: Window) -> bool:
        """Whether it has assembled for this window, and lacks no member."""
        current = self.status.current_window
        is_open = current is not None and window.start - 1 < seconds(current.end) and self.window_start
        return bool(is_open and self.assembled and not self.status.pending)

    @property
    def waiting(self) -> Waiting | None:
        """What it waits for while it is tentative. Its status can show first that it has got its room."""
        has_room = self.phase == Phase.SUCCEEDED or (self.assembled and not self.status.pending)
        return self.confirmation.waiting if self.confirmation and not has_room else None

    @property
    def read_by_members(self) -> tuple[object, ...]:
        """All that its members' decisions read of it."""
        status = self.status
        decided = status.may_preempt, status.too_big, status.topology_domain, status.task_domains
        digests = [task.member.digest for task in self.tasks]
        return (
            self.live,
            self.window_start,
            self.condition("Assembled").reason,
            decided,
            digests,
            self.shares,
            (self.confirmed_nodes, self.keeps_rest),
            self.waiting and self.waiting.nodes,
            self.schedule,
            self.deadline,
        )

    def used_indexes(self, task: str) -> set[int]:
        text = next((each.used_indexes for each in self.status.tasks or () if each.name == task), "")
        spans = re.findall(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", text or "")
        used = (index for first, last in spans for index in range(int(first), int(last or first) + 1))
        return set(islice(used, limits.MEMBERS))


def gpu_model(tasks: Iterable[Json], label: str) -> str:
    """The model that the tasks' templates select by this node label. Empty if they name none, or several."""
    specs = (task.get("template", {}).get("spec") for task in tasks)  # The API server does not check these.
    selectors = (spec.get("nodeSelector") for spec in specs if isinstance(spec, dict))
    named = {str(each[label]) for each in selectors if isinstance(each, dict) and each.get(label)}
    return named.pop() if len(named) == 1 else ""


def spans(indexes: Iterable[int]) -> str:
    runs = (
        [index for _, index in run] for _, run in groupby(enumerate(sorted(indexes)), lambda e: e[1] - e[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def parse(raw: Json) -> ReservationSet:
    """As with a Booking, an edit of a confirmed set takes effect only once the calendar has confirmed it."""
    stated = _parse(raw)
    stored = stated.confirmation
    is_edited = stored and (stored.digest != stated.calendar_digest or stated.spec_error)
    if not (stored and stored.spec and is_edited and "schedule" in raw["spec"]):
        return stated
    with suppress(ValueError, LookupError, TypeError):  # Someone has changed the annotation.
        confirmed = _parse({**raw, "spec": orjson.loads(stored.spec)})
        if confirmed.calendar_digest == stored.digest and confirmed.live:
            return replace(confirmed, edit=stated)
    return stated


def _parse(raw: Json) -> ReservationSet:
    found = ReservationSet.begin(raw, ReservationSetStatus)
    if window := found.status.current_window:
        found.window_start = window.as_json()["start"]
    annotations = raw["metadata"].get("annotations") or {}
    found.place = places.read(found, found.status.place_in_line, annotations)
    if names.CONFIRMATION in annotations:
        with suppress(ValidationError):  # The calendar then decides anew.
            stored = Confirmation.model_validate_json(annotations[names.CONFIRMATION])
            found.confirmation = stored if stored.uid == (found.booking or found.uid) else None
    try:
        _read(found, raw["spec"], annotations)
    except Exception as error:
        found.spec_error = spec_error(error)
        found.internal_error = "" if isinstance(error, ValueError) else repr(error)
        # A member whose task is missing would be deleted.
        blank, spec = Reservation.begin({**raw, "status": {}}, ReservationStatus), raw["spec"]
        empty = (Task(task["name"], replicas_of(spec, task), {}, blank, "") for task in spec["tasks"])
        found.tasks = found.tasks or [*empty]
    if "schedule" in raw["spec"] and not found.booking:
        text = orjson.dumps(raw["spec"], option=orjson.OPT_SORT_KEYS)
        found.spec_text = text.decode() if len(text) <= limits.BOOKING_BYTES else None
    is_confirmed = found.confirmation and (
        found.booking or found.confirmation.digest == found.calendar_digest
    )
    if not (found.confirmation and is_confirmed):
        return found
    return found.with_lead(found.confirmation.lead).with_shares(found.confirmation.shares or {})


def replicas_of(spec: Json, task: Json) -> int:
    return next((each["replicas"] for each in (spec, task) if each.get("replicas") is not None), 1)


def _read(found: ReservationSet, stored: Json, annotations: Json) -> None:
    raw, error = bounds.read(stored)
    # Templates and owners are validated as those of a member, so that an error names its task.
    bare = [{"name": task["name"], "template": {}} for task in raw["tasks"]]
    spec = ReservationSetSpec.model_validate({**raw, "tasks": bare, "owners": None, "schedule": None})
    found.replenish, found.once = spec.replenish, spec.allocate_once
    replicas = sum(replicas_of(raw, task) for task in raw["tasks"])
    # Such a Booking would stay open if it lost the same nodes after its start.
    by_default = min(replicas, 1) if found.booking and found.keeps_rest and not found.once else replicas
    found.min_available = by_default if spec.min_available is None else spec.min_available
    found.timeout = durations.parse(spec.assembly_timeout)
    found.idle_timeout = durations.parse(spec.idle_timeout or 0)
    found.deadline = deadline(spec, found.created, 0 if "schedule" in raw else DEFAULT_TTL)
    found.tasks = [_task(found, raw, annotations, task) for task in raw["tasks"]]
    found.schedule = schedules.parse(raw["schedule"]) if "schedule" in raw else None
    causes = ((task.name, task.member.fatal_error or task.member.spec_error) for task in found.tasks)
    in_tasks = (
        f"task {name}: {text.replace('spec.template', 'its template')}" for name, text in causes if text
    )
    found.spec_error = (
        error or next(in_tasks, "") or _too_many(found) or _shared_twice(found) or found.job_error
    )
    if schedule := found.schedule:
        when = schedule.starts_at, schedule.duration, schedule.lead, found.deadline
        cron = [raw["schedule"].get(key) for key in ("cron", "timeZone")]
        what = [(task.name, task.replicas, task.member.digest, task.member.yields) for task in found.tasks]
        # Stored confirmations have the digest, so it must stay the same for a schedule that skips nothing.
        skipped = [[(skip.start, skip.end) for skip in schedule.skips]] if schedule.skips else []
        checked = [when, cron, what, found.queue, found.replenish, *skipped]
        found.calendar_digest = reservations.digest_of(checked)


def _too_many(rsvset: ReservationSet) -> str:
    if rsvset.replicas > limits.MEMBERS:
        return f"its tasks have {rsvset.replicas} members in all, and the limit is {limits.MEMBERS}"
    together = sum(task.replicas * bounds.size(task.manifest) for task in rsvset.tasks)
    return bounds.too_large("its members", together, limits.MEMBERS_BYTES)


def _shared_twice(rsvset: ReservationSet) -> str:
    members: dict[str, int] = {}
    for task in rsvset.tasks:
        for claim in {named.source for named in task.member.template.pending.resource_claims if named.shared}:
            members[claim] = members.get(claim, 0) + task.replicas
            if members[claim] > 1:
                return (
                    f"several members name ResourceClaim {claim}, which can take the devices of only one. "
                    "Give one member room for all the pods that share it"
                )
    return ""


def _task(rsvset: ReservationSet, spec: Json, annotations: Json, task: Json) -> Task:
    manifest: Json = {
        "apiVersion": names.API_VERSION,
        "kind": Reservation.KIND,
        "metadata": {
            "labels": {**rsvset.labels, names.SET: rsvset.name, names.TASK: task["name"]},
            "annotations": {key: annotations[key] for key in INHERITED if key in annotations},
            "ownerReferences": [{**rsvset.reference, "controller": True, "blockOwnerDeletion": True}],
        },
        "spec": {
            "template": task["template"],
            "owners": task.get("owners") or spec["owners"],
            "ttl": "0s",
            "allocateOnce": rsvset.once,
            **({"allocatePolicy": spec["allocatePolicy"]} if "allocatePolicy" in spec else {}),
        },
    }

    def parsed() -> Reservation:
        identity = {"uid": rsvset.uid, "name": rsvset.name, "resourceVersion": "0"}
        return reservations.parse({**manifest, "metadata": {**manifest["metadata"], **identity}})

    if "nodeNames" in task and not (plain := parsed()).fatal_error:
        # Each node gets a copy of each term.
        copies = len(task["nodeNames"]) * bounds.size(terms.node_terms(plain.template.spec))
        if cause := bounds.too_large("its node affinity, once for each of its nodeNames,", copies):
            raise ValueError(f"task {task['name']}: {cause}")
        among = steering.narrowed(plain.template, [steering.by_name("In", n) for n in task["nodeNames"]])
        pod_spec = {**task["template"]["spec"], "affinity": among.spec["affinity"]}
        manifest["spec"]["template"] = {**task["template"], "spec": pod_spec}
    revision = reservations.digest_of([manifest["metadata"], {**manifest["spec"], "template": None}])
    return Task(task["name"], replicas_of(spec, task), manifest, parsed(), revision)
