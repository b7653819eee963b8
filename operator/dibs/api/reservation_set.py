"""ReservationSet: many reservations as one, all or nothing, now or on a schedule."""

from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, ConfigDict, Field, model_validator

from dibs.api import names
from dibs.api.fields import Amounts, Duration, Model, checks, rule
from dibs.api.kinds import READY, Column, Kind
from dibs.api.owners import MAX_OWNERS, Owner
from dibs.api.place_in_line import PlaceInLine
from dibs.api.reservation import AllocatePolicy, Conditions, Phase
from dibs.api.template import PodTemplate

CONFIRMED = '.status.conditions[?(@.type=="Confirmed")]'
MAX_TASKS = 16
MAX_REPLICAS = 5000
MAX_SKIPS = 100
CRON_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")


def _cron_field(value: str) -> str:
    item = rf"([*?]|({value})(-({value}))?)(/0*[1-9][0-9]*)?"
    return rf"{item}(,{item})*"


_CRON_FIELDS = (
    "[0-5]?[0-9]",
    "[01]?[0-9]|2[0-3]",
    "0?[1-9]|[12][0-9]|3[01]",
    "|".join(["0?[1-9]|1[0-2]", *MONTHS]),
    "|".join(["0?[0-7]", *WEEKDAYS]),
)
_CRON = rule(
    rf"self.matches(r'(?i)^\s*({'|'.join(CRON_MACROS)}|"
    + r"\s+".join(map(_cron_field, _CRON_FIELDS))
    + r")\s*$')",
    "must be minute, hour, day of month, month and day of week, such as '0 2 * * mon-fri', or @daily."
    " In place of @every, name the times, as in '0 */6 * * *'. In place of TZ=, set timeZone",
)
# CEL fails on a zone that it does not know.
TIME_ZONE = rule(
    "self.matches('^[A-Z]') && self != 'Local' && timestamp('2030-01-01T00:00:00Z').getHours(self) >= 0",
    "must be an IANA time zone, such as Europe/Berlin or UTC",
)
_DATE_OR_TIME = (
    "[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ][0-9]{2}:[0-9]{2}(:[0-9]{2}([.]0+)?)?([Zz]|[+-][0-9]{2}:[0-9]{2})?)?"
)
SKIP_RANGE = " *(?:/|[.][.]) *"
_SKIP = rule(
    f"self.matches('^{_DATE_OR_TIME}({SKIP_RANGE}{_DATE_OR_TIME})?$')",
    "must be a date such as 2030-03-19, a window's start such as 2030-03-19T07:45,"
    " or a range such as 2030-03-18/2030-03-22",
)
_TOTAL = "(has(self.replicas) ? self.replicas : self.tasks.map(t, t.replicas).sum())"
_HAS_OWNERS = rule(
    "has(self.owners) || self.tasks.all(t, has(t.owners))",
    "is needed unless every task has its own",
    "owners",
)
RULES_BUT_OWNERS = (
    rule(
        "!has(self.replicas) || size(self.tasks) == 1", "only a set with one task can be scaled", "replicas"
    ),
    rule(f"!has(self.minAvailable) || self.minAvailable <= {_TOTAL}", "exceeds the replicas", "minAvailable"),
    rule(
        "!has(self.replicas) || self.tasks[0].replicas in [self.replicas, oldSelf.tasks[0].replicas]",
        "the set was scaled, so spec.replicas overrides the task's: change that, or remove it",
        "tasks",
    ),
    rule("!self.?replenish.orValue(false) || self.allocateOnce", "needs allocateOnce", "replenish"),
)
_SCHEDULE_RULES = (
    rule("has(self.startsAt) || has(self.cron)", "needs startsAt or cron"),
    rule("has(self.cron) || !has(self.skip) || size(self.skip) == 0", "is allowed only with cron", "skip"),
    rule(
        "has(self.cron) == has(self.timeZone)", "is required with cron, and allowed only with it", "timeZone"
    ),
    rule(
        "type(self.duration) == string && self.duration.matches('[1-9]')", "must be more than 0", "duration"
    ),
)
NAME_FITS_A_LABEL = rule("size(self.metadata.name) <= 63", "the name may have 63 characters at most")


class Task(Model):
    """Members of one shape."""

    name: str = Field(max_length=63, pattern="^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")
    """Tells the task from the others. A DNS label."""
    replicas: int = Field(1, ge=0, le=MAX_REPLICAS)
    """How many members it has, up to 5,000. Scaling down removes idle members first."""
    template: PodTemplate
    """The amount and placement of each member, as on a Reservation. An edit to either replaces the idle
    members, and where a member's node suits the new template, its replacement gets the room with no gap.
    An edit to any other part, such as the image, leaves the members as they are."""
    owners: list[Owner] | None = Field(None, min_length=1, max_length=MAX_OWNERS // 4)
    """Who may use its members, in place of spec.owners."""
    node_names: list[Annotated[str, Field(min_length=1, max_length=253)]] | None = Field(
        None, min_length=1, max_length=1000
    )
    """The nodes among which kube-scheduler chooses."""


class Schedule(Model):
    """When the set holds its members."""

    model_config = ConfigDict(json_schema_extra=checks(*_SCHEDULE_RULES))

    starts_at: AwareDatetime | None = None
    """The start of the only window. With cron: no window starts before this time."""
    cron: str | None = Field(None, max_length=128, json_schema_extra=checks(_CRON))
    """The start of each window, written as for a CronJob, such as '0 2 * * *'. The macros @hourly, @daily,
    @midnight, @weekly, @monthly, @yearly and @annually work. @every, TZ= and CRON_TZ= are refused. Days of
    the week are 0 to 6 from Sunday, or sun to sat, and 7 is Sunday too. A day must match either the day of
    month or the day of week, unless one of them is `*` or `?`: so `0 2 */2 * mon` means odd days and
    Mondays. When the clocks change, starts in a skipped hour become one start, at the change. A start in a
    repeated hour happens once, unless the schedule names every hour."""
    time_zone: str | None = Field(None, max_length=64, json_schema_extra=checks(TIME_ZONE))
    """The IANA zone in which cron is read, such as Europe/Berlin. Required with cron."""
    skip: list[Annotated[str, Field(max_length=80, json_schema_extra=checks(_SKIP))]] | None = Field(
        None, max_length=MAX_SKIPS
    )
    """With cron: up to 100 entries for windows to leave out, by their start. Each is a date (2030-03-19),
    a time (2030-03-19T07:45 or 2030-03-19 07:45) or an inclusive range (2030-03-18/2030-03-22 or
    2030-03-18..2030-03-22), in timeZone unless it has an offset. Skipping an open window ends it at once.
    A date that does not exist is InvalidSpec."""
    duration: Duration
    """How long a window lasts, in elapsed time. At its end the idle members go. Each window begins with no
    member used. If it ends within the next window or that one's lead time, the members that have not ended
    carry over with their owners, also with DRA devices. With allocateOnce, an owner that runs on into a
    window that follows without a break keeps its member's place there until it leaves."""
    lead_time: Duration = "5m"
    """How long before the start dibs begins to clear the nodes and hold the members. Owners may join as
    soon as enough are held. If members are missing at the start, the set gets the Warning Event NotWhole."""
    at_end: Literal["Keep", "Evict"] | None = None
    """What happens to owners at the end of a window: Keep, unless the queue requires Evict. With Keep they
    run on unprotected, and count against their queue until they leave, so their team cannot book that part
    of its limit for any later time. With Evict they get the Event WindowEnding 10 minutes before the end,
    which the Event WindowChanged withdraws. They are evicted at the end, with their grace period and
    within their PodDisruptionBudget. Evict needs no chart value. If an open window is skipped, Evict
    applies at once, without notice."""


class ReservationSetSpec(Model):
    """Which reservations to keep, and when."""

    model_config = ConfigDict(json_schema_extra=checks(_HAS_OWNERS, *RULES_BUT_OWNERS))

    tasks: list[Task] = Field(
        min_length=1,
        max_length=MAX_TASKS,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    )
    """Up to 16 shapes of member, with up to 10,000 members in all. A member is a Reservation named
    SET-TASK-INDEX-HASH, and is idle while it has no owner. It has the set's labels, dibs.dev/set and
    dibs.dev/task, and the set's annotations for yielding, autoscalers, adoption, protection and restricted
    options. A deleted member is made again if it was idle, but not if it was used."""
    # The scale subresource refuses a null here. One that is not nullable is at least pruned from a create.
    replicas: int | None = Field(None, ge=0, le=MAX_REPLICAS, json_schema_extra={"nullable": False})
    """Overrides the replicas of the only task. kubectl scale sets it. A HorizontalPodAutoscaler cannot
    scale a ReservationSet, as that is cluster-scoped."""
    owners: list[Owner] | None = Field(None, min_length=1, max_length=MAX_OWNERS)
    """Who may use the members of a task that names no owners of its own."""
    min_available: int | None = Field(None, ge=0)
    """No member takes an owner until this many are held. All of them by default. Once an owner has joined,
    the other members take owners even if one is lost. An assembled set that is scaled up keeps what it
    holds, and goes on taking owners."""
    assembly_timeout: Duration = "5m"
    """If minAvailable members are not held in this time, the set gives everything back. It tries again
    after 5 s, and then after twice as long each time, up to 5 minutes. If it gave way to a set that ranks
    higher, by its templates' highest priority and then by age, the first wait is 20 s. 0 means no timeout.
    It does not apply to a window that is confirmed on nodes."""
    idle_timeout: Duration | None = None
    """If it is assembled and has no owner for this long after its start, it is Expired with the reason
    Idle. A recurring schedule gives up only that window. 0, the default, means never."""
    replenish: bool = False
    """If true, each member that an owner uses is replaced, so that there is always spare room. The
    calendar cannot confirm such a set, and a Booking may not have this field."""
    allocate_once: bool = True
    """If true, a member's first owner uses it up. In a window, an owner that finishes early then frees its
    room for any pod until the next lead time, and an owner whose node dies gets no second member. If
    false, owners come and go."""
    allocate_policy: AllocatePolicy | None = None
    """As on a Reservation, for each member."""
    ttl: Duration | None = None
    """How long it lasts from its creation; 0 sets no limit. With no ttl, expires or schedule, 24h. Members
    have no time limit of their own."""
    expires: AwareDatetime | None = None
    """When the set ends. With a ttl too, the earlier applies."""
    schedule: Schedule | None = None
    """Holds the members only during a window, which the calendar confirms. After downtime, dibs resumes a
    window that is still open and skips those that have ended. An edit is checked like a new request,
    unless it only shortens the window, skips a window, moves the first day later or changes the owners.
    While owners run, an edit must keep the start of their window and the size of their members, so scaling
    down gives up only idle members. Once a member is used up, allocateOnce must stay. While an edit is
    refused, the confirmed spec stays in force."""


class Counts(Model):
    replicas: int | None = None
    """How many members there should be."""
    available: int | None = None
    """Members that are held now."""
    pending: int | None = None
    """Members that are wanted but not held."""
    used: int | None = None
    """Members that an owner has taken, and that are not replaced."""
    failed: int | None = None
    """Members whose only node is gone."""


class TaskStatus(Counts):
    """The members of one task."""

    name: str | None = None
    """The task's name."""
    used_indexes: str | None = None
    """The record of which members were used, such as 0-3,7. They are never made again."""


class Window(Model):
    """A span of the schedule."""

    start: AwareDatetime | None = None
    """When it begins. A set should be whole by then."""
    end: AwareDatetime | None = None
    """When it ends. A set's idle members go then."""

    @model_validator(mode="after")
    def _has_both_ends(self) -> Self:
        if not (self.start and self.end):
            raise ValueError("a window needs a start and an end")
        return self


class ReservationSetStatus(Counts):
    """What dibs last saw."""

    observed_generation: int | None = None
    """The metadata.generation that this status is about."""
    phase: Phase | None = None
    """Pending: no member of the present template is held. Waiting: some are, but too few. Available:
    owners may take members. Succeeded: all were used, which never happens with cron or replenish, and does
    if you scale down to the used members. Expired: its time, its only window or its idleTimeout is over.
    Failed: too many members were pinned to nodes that have been deleted. The last three are final, and a
    later edit only prints a warning."""
    conditions: Conditions = None
    """Assembled (members may take owners) and Ready (at least minAvailable are held or used).
    With a schedule, Confirmed (the room is promised).
    Warning is there only while the spec will not do what it says."""
    in_use: int | None = None
    """Members that have owners now. Only a set with allocateOnce: false has this."""
    lent: Amounts | None = None
    """What borrowers have of its members."""
    lending: int | None = None
    """Members that have borrowers now. Only a set that lends has this."""
    min_available: int | None = None
    """The minAvailable that applies."""
    selector: str | None = None
    """The label selector of its members. It names their queue, by which a request to scale is judged."""
    tasks: list[TaskStatus] | None = None
    """The counts for each task."""
    assembling_since: AwareDatetime | None = None
    """When the present attempt began."""
    failed_attempts: int | None = None
    """How often in a row it has given everything back."""
    retry_at: AwareDatetime | None = None
    """When the next attempt begins."""
    may_preempt: bool | None = None
    """Whether, by dibs's estimate, evictions would let minAvailable members fit. Otherwise the set evicts
    nobody. Sets preempt one after the other. The estimate puts each member on the first node that suits
    its requests, node rules, spread and anti-affinity. It can be wrong either way, and assemblyTimeout
    then ends the attempt."""
    too_big: bool | None = None
    """Whether minAvailable members would not fit on today's nodes, or in the one zone or rack that they
    must share, even if those were empty. The set's asks and holds then have priority -10: autoscalers
    still see what it lacks, and its holds give way to any pod or reservation above that."""
    topology_domain: dict[str, str] | None = None
    """The node labels of the zone or rack in which a gang that must stay together assembles. dibs picks
    one that fits the gang whole: with free room, or else by preempting, or else once pods have left."""
    task_domains: dict[str, dict[str, str]] | None = None
    """The same by task, for tasks that each stay together and repel each other."""
    current_window: Window | None = None
    """The window whose lead time has begun."""
    started: bool | None = None
    """Whether that window's start has passed."""
    next_window: Window | None = None
    """The first window that has yet to start. Absent if the set expires before it."""
    expires_at: AwareDatetime | None = None
    """When the set expires; absent if it never does."""
    place_in_line: PlaceInLine | None = None
    """Only after a restore from a backup, or for a Booking that replaces another: what dibs has granted."""
    idle_since: AwareDatetime | None = None
    """With an idleTimeout: since when it has had no owner."""
    first_free_at: AwareDatetime | None = None
    """After a no: the first later startsAt that fits with nothing moved, if there is one within a year.
    While it is tentative: the first that would be firm, if one is known. For a recurring schedule: the
    first window from which all fit."""
    confirmed_until: AwareDatetime | None = None
    """For a recurring schedule: the end of the last confirmed window. Absent if all or none are. dibs
    checks a year ahead, or to the schedule's end or the queue's maxAdvance, and moves this on each day.
    Later requests respect all the windows that the schedule claims, at any date."""


class ReservationSet(Model):
    """A ReservationSet owns Reservations, as a ReplicaSet owns pods."""

    model_config = ConfigDict(json_schema_extra=checks(NAME_FITS_A_LABEL))

    spec: ReservationSetSpec
    """Which reservations to keep, and when."""
    status: ReservationSetStatus | None = None
    """How many members are held and used. Written by dibs."""


KIND = Kind(
    model=ReservationSet,
    group=names.OWN_GROUP,
    version=names.VERSION,
    plural="reservationsets",
    scope="Cluster",
    short_names=("rsvset",),
    scalable=True,
    columns=(
        Column("Phase", ".status.phase"),
        Column("Reason", f"{READY}.reason"),
        Column("Replicas", ".status.replicas", type="integer"),
        Column("Held", ".status.available", type="integer"),
        Column("Used", ".status.used", type="integer"),
        Column("Next", ".status.nextWindow.start"),
        Column("Expires", ".status.expiresAt"),
        Column("In-Use", ".status.inUse", type="integer"),
        Column("Window-End", ".status.currentWindow.end"),
        Column("Confirmed", f"{CONFIRMED}.status"),
        Column("Lending", ".status.lending", type="integer"),
        Column("Age", ".metadata.creationTimestamp", type="date"),
        Column("Min", ".status.minAvailable", type="integer", wide=True),
        Column("Next-End", ".status.nextWindow.end", wide=True),
        Column("Message", f"{READY}.message", wide=True),
    ),
)
