"""Booking: the namespaced face of a ReservationSet, with a yes or a no at once."""

from itertools import pairwise
from typing import Self

from pydantic import ConfigDict, Field

from dibs.api import names, suspension
from dibs.api.fields import Amounts, Model, checks, rule
from dibs.api.kinds import READY, Column, Kind
from dibs.api.owners import MAX_OWNERS, Owner
from dibs.api.reservation import Conditions
from dibs.api.reservation_set import (
    CONFIRMED,
    NAME_FITS_A_LABEL,
    RULES_BUT_OWNERS,
    ReservationSetSpec,
    ReservationSetStatus,
    Window,
)

_SUSPENDABLE = rule(
    " || ".join(
        f"(self.kind == '{kind}' && self.apiVersion.startsWith('{group}/'))"
        for group, kind in suspension.PATHS
    ),
    "must be of a kind that dibs can start: "
    + ", ".join(f"{kind}.{group}" for group, kind in suspension.PATHS),
)


class WorkloadReference(Model):
    """A workload of the Booking's namespace. It need not exist yet."""

    model_config = ConfigDict(json_schema_extra=checks(_SUSPENDABLE))

    api_version: str = Field(max_length=100, pattern="^[a-z][-a-z0-9.]*/v[a-z0-9]+$")
    """Such as batch/v1."""
    kind: str = Field(max_length=63, pattern="^[A-Za-z]+$")
    """Such as Job."""
    name: str = Field(max_length=253, pattern="^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")
    """Its name."""


class BookingSpec(ReservationSetSpec):
    """What to book, and when. Without a schedule it is for now, until ttl or expires."""

    model_config = ConfigDict(json_schema_extra=checks(*RULES_BUT_OWNERS))

    owners: list[Owner] | None = Field(None, min_length=1, max_length=MAX_OWNERS)
    """Which pods of this namespace may use the members of a task that names no owners. By default, all."""
    workload: WorkloadReference | None = None
    """A workload of this namespace that dibs starts: it lifts the workload's `suspend` once a window has
    begun and its room is held, and suspends the workload if it is created before that. Only a user who may
    patch the workload can write or edit a spec with this field. A Job that completes or fails in the
    window ends the Booking, unless it had finished when it was booked. If the workload does not exist in
    the window, the Booking waits for it, so set idleTimeout if it may never come. A Booking for a Job that
    dibs does not start, such as Kueue's, ends 30 s after its start if the Job is missing. If the Booking
    is deleted or dibs is uninstalled, the workload stays suspended."""


class BookingStatus(ReservationSetStatus):
    """What dibs last saw."""

    conditions: Conditions = None
    """Confirmed (the room is promised; Unknown while it is tentative), and Assembled, Ready and Warning as
    on a ReservationSet. Blocked is there only while pods stand in its way, and Started only with
    spec.workload."""
    queue: str | None = None
    """The ReservationQueue that it counts against."""
    confirmed_generation: int | None = None
    """The metadata.generation that is confirmed. It is an earlier one while an edit does not fit."""
    booked: Amounts | None = None
    """What is confirmed, for all members together."""
    share: Amounts | None = None
    """The CPU and memory that come with its devices, for all members together. If no task with devices
    names cpu, each member with devices gets its devices' part of nine tenths of what DaemonSets leave of
    the smallest node that suits it, rounded down. The same goes for memory. The share is fixed at the yes
    or at an edit of a template, and shrinks only if the Booking would otherwise be lost. It counts in the
    calendar and the report, but against no limit or quota. Autoscaled queues, lent resources and scheduled
    sets get none. Bookings of two unrelated kinds of device on one node would each want its CPUs, so the
    second must name cpu and memory."""
    missing: Amounts | None = None
    """What of that is neither held nor used, once the lead time has begun."""
    window: Window | None = None
    """The present or next window of what is confirmed, or else of what is asked for."""


class Booking(Model):
    """A Booking reserves room for the pods of its namespace, for a time that the calendar confirms.

    Its spec and phases are those of a ReservationSet, with these differences. Its owners, claims, claim
    templates, dibs.dev/until-job and required pod affinity are confined to its namespace, and naming
    another is an error, except for exclusive topology. Its queue is the one that lists its namespace, and
    its own labels mean nothing. It may not have replenish, dibs.dev/preemptible or dibs.dev/adopt. A
    Booking that has Succeeded can still be extended while its owners run, and once they have finished, the
    rest of its time is free. Deleting it or its namespace frees its room and stops no owner.

    A spec may have 64 KiB, counted as its JSON plus 16 bytes for each value, with the owners in each task.
    The API server refuses one whose JSON alone is larger. A plain one has about 0.6 KiB. A schedule may have
    96 windows a day. A namespace may have 500 live Bookings, 1 MiB of specs with those that were confirmed
    and have ended, 2,400 confirmed windows a day, and 2,000 members or 3 MiB of members at one time. What is
    confirmed stays so whatever its size, and can still be shortened.
    """

    model_config = ConfigDict(json_schema_extra=checks(NAME_FITS_A_LABEL))

    spec: BookingSpec
    """What to book, and when. Without a schedule it is for now, until ttl or expires, and with ttl: 0 its
    window is 100 years long."""
    status: BookingStatus | None = None
    """Whether it is confirmed, and how many members are held and used. Written by dibs."""


Nodes = dict[str, dict[str, int]]  # by task and node: how many members
Plan = list[tuple[float, Nodes]]  # the nodes from each of these times on. The first time is 0


def nodes_at(plan: Plan, time: float) -> Nodes:
    return next(nodes for start, nodes in reversed(plan) if start <= time)


class Waiting(Model):
    """What a tentative window waits for. With no pods, dibs may evict nobody and does not hold it yet."""

    pods: list[str] = Field(default_factory=list)
    """As namespace/name: the first few of those in its way, with its own namespace's first."""
    count: int = 0
    """How many pods are in its way."""
    nodes: list[str] = Field(default_factory=list)
    """The nodes on which they leave it too little room."""
    queue: str = ""
    """The queue of whose limit they leave it too little, if that is how they are in its way."""
    until: float | None = None
    """When all of them will have gone, if that is known."""
    first_firm: float | None = None
    """The first later start at which no such pod would be in its way, if one is known."""
    is_stuck: bool = False
    """Whether no evictions would give it `minAvailable` members, so that nobody is evicted for it."""


class Confirmation(Model):
    """The annotation dibs.dev/confirmation on a ReservationSet: what the calendar has promised it."""

    uid: str
    """Of the set, or of its Booking, so that a copy is void."""
    digest: str
    """Of the parts of the spec that the calendar has checked."""
    since: float
    """When it was first confirmed. If nodes go, the newest gives way."""
    asked_at: float | None = None
    """When it last asked for other room or for more. Pods that were bound before were there first."""
    waiting: Waiting | None = None
    """Set while its present or next window is tentative."""
    shapes: dict[str, dict[str, int]]
    """By task: what one member takes, in thousandths."""
    shares: dict[str, dict[str, int]] | None = None
    """By task: the part of its shape that is the CPU and memory which come with a Booking's devices."""
    nodes: Nodes | None = None
    """By task and node: how many members go there. Absent if only a queue's limits have decided."""
    later_nodes: Plan | None = None
    """For a recurring schedule whose windows do not all have the same nodes: from when it has which."""
    lead: float | None = None
    """A lead time that is shorter than the spec's, as the window follows another of its namespace."""
    checked: float | None = None
    """For a recurring schedule: the end of the last window that is confirmed."""
    clash: str = ""
    """Why the window after that is not, if it has been checked."""
    limits: dict[str, dict[str, int]] | None = None
    """For a recurring schedule, by queue or quota: the limit at the yes. A lower one takes nothing away."""
    until: float | None = None
    """For a recurring schedule under a maxAdvance: the end of the last window that is claimed."""
    lapsed: str = ""
    """If no claimed window is left: the reason why the next is not confirmed. `lost` has the message."""
    size: int = 0
    """What the set counts against the bytes of its Booking's namespace."""
    lost: str = ""
    """Why it no longer fits, if so."""
    partial: bool = False
    """Whether it is lost only for want of nodes."""
    spec: str | None = None
    """Of a set with no Booking, as JSON. It stays in force while an edit is not confirmed."""
    displaced: str = ""
    """Why it has given up room for another, until it has all its windows again."""
    replaced: str = ""
    """NAMESPACE/NAME of the Booking whose room it was given."""
    generation: int = 0
    """Of the Booking."""
    revision: str = ""
    """A digest of all that the set has from the Booking."""

    @property
    def plan(self) -> Plan | None:
        return None if self.nodes is None else [(0, self.nodes), *(self.later_nodes or ())]

    @property
    def keeps_rest(self) -> bool:
        """Whether it is lost, but still has its share of the limits and what is left of its nodes."""
        return bool(self.lost) and self.partial and not (self.displaced or self.lapsed)

    def with_plan(self, plan: Plan) -> Self:
        """The same confirmation on these nodes."""
        changes = [later for earlier, later in pairwise(plan) if later[1] != earlier[1]]
        return self.model_copy(update={"nodes": plan[0][1], "later_nodes": changes or None})


KIND = Kind(
    model=Booking,
    group=names.OWN_GROUP,
    version=names.VERSION,
    plural="bookings",
    scope="Namespaced",
    short_names=(),
    scalable=True,
    columns=(
        Column("Confirmed", f"{CONFIRMED}.status"),
        Column("Reason", f"{CONFIRMED}.reason"),
        Column("Phase", ".status.phase"),
        Column("Start", ".status.window.start"),
        Column("End", ".status.window.end"),
        Column("Replicas", ".status.replicas", type="integer"),
        Column("Held", ".status.available", type="integer"),
        Column("First-Free", ".status.firstFreeAt"),
        Column("Blocked", '.status.conditions[?(@.type=="Blocked")].reason'),
        Column("Age", ".metadata.creationTimestamp", type="date"),
        Column("Queue", ".status.queue", wide=True),
        Column("Used", ".status.used", type="integer", wide=True),
        Column("In-Use", ".status.inUse", type="integer", wide=True),
        Column("Lending", ".status.lending", type="integer", wide=True),
        Column("Ready", f"{READY}.reason", wide=True),
        Column("Message", f"{CONFIRMED}.message", wide=True),
    ),
)
