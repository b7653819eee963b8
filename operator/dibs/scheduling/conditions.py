"""The conditions in the status of dibs's kinds."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

from dibs.api.reservation import Condition
from dibs.model import CustomResource
from dibs.model.custom_resource import Status

MESSAGE_LENGTH = 2000
# The type of a condition that is there only while a spec will not do what it says.
WARNING = "Warning"
CONFIRMED = "Confirmed"
# The type of a condition that is there only while pods stand in a booking's way.
BLOCKED = "Blocked"
# The type of a condition that is there only if a booking names a workload.
STARTED = "Started"


class Reason(StrEnum):
    """The reasons of the conditions. Each docstring is an entry in docs/reference/reasons.md."""

    # Of a Reservation's Ready condition. Only Available goes with True.
    AVAILABLE = "Available"
    """The room is held, and an owner could run in it."""
    PLACING = "Placing"
    """Pending: kube-scheduler has not answered yet."""
    UNSCHEDULABLE = "Unschedulable"
    """Pending: it fits on no node. The message is kube-scheduler's."""
    HOLD_REFUSED = "HoldRefused"
    """If Pending: the API server or the node refused its hold, or dibs cannot hold the device that it got;
    dibs tries again at least every 30 s. If Available, also on a set: the room is held, but the cluster
    refuses bridges or holds, so no owner can be let in. As Confirmed=False: the API server refused a dry run
    of a member's ask, as for a bad toleration or label value or by a policy, or the template has a host port
    while holds.hostPorts is off; dibs tries again every minute."""
    RESOURCE_NOT_LISTED = "ResourceNotListed"
    """Pending: kube-scheduler chose a node that gets a resource from devices that are not its own."""
    HOLD_LOST = "HoldLost"
    """Pending: its hold is gone, and it is being placed again, on the same node if possible."""
    PREEMPTING = "Preempting"
    """Pending: pods of lower priority are leaving for it."""
    PREEMPTED = "Preempted"
    """Pending: a more important pod took its room."""
    SHORTFALL = "Shortfall"
    """Available, but a part is not held. dibs takes that back when it is free, or moves the reservation if it
    is idle. A member of a confirmed window closes its node for it, and evicts as for the whole. On a set: it
    takes owners, but has fewer members than it should."""
    NODE_UNAVAILABLE = "NodeUnavailable"
    """If Pending: its node is gone, and it is being placed again. If Available: its node would not take an
    owner, or a device has gone."""
    GATHERING = "Gathering"
    """Waiting: it keeps new pods off a node until enough others have left."""
    NOTHING_TO_ADOPT = "NothingToAdopt"
    """Pending: it waits for a pod to adopt."""
    MISSING_CLASS = "MissingClass"
    """Pending: a class that its template names does not exist."""
    UNUSABLE_CLAIM = "UnusableClaimTemplate"
    """Pending: a ResourceClaimTemplate is missing, or asks for what dibs cannot reserve."""
    INVALID_SPEC = "InvalidSpec"
    """On any kind, the message names what to fix. If Pending: a label or annotation is wrong, or the object
    exceeds a limit. If Available: the room is held, but a broken annotation, a mistyped field or an edit
    beyond a limit keeps owners out. If Failed: its template is unusable."""
    SUCCEEDED = "Succeeded"
    """Its one owner was bound."""
    EXPIRED = "Expired"
    """Its time ran out, and its owners keep running. On a MaintenanceWindow: no window is left."""
    JOB_ENDED = "JobEnded"
    """Expired: the Job that dibs.dev/until-job names has ended."""
    NODE_DELETED = "NodeDeleted"
    """Failed: the node to which it is pinned is gone."""
    DELETING = "Deleting"
    """Pending: it is being deleted, or replaced after an edit of its set."""
    UNINSTALLED = "Uninstalled"
    """On any kind: dibs was uninstalled."""
    # Of queues, and of what waits for one.
    OPEN = "Open"
    """The queue is Ready."""
    OVER_LIMIT = "OverLimit"
    """A reservation or set waits for its queue's limit. The message gives what it needs, and the limits. Only
    the first in line also says how much is taken, so that a change in the queue rewrites few objects. As
    Confirmed=False, it is like NoRoom."""
    QUEUE_REQUIRED = "QueueRequired"
    """The chart requires a queue: add the label dibs.dev/queue."""
    QUEUE_MISSING = "QueueMissing"
    """The queue that the label names does not exist."""
    PARENT_MISSING = "ParentMissing"
    """The queue's `parent` does not exist, so nothing more is admitted."""
    CYCLE = "Cycle"
    """The queue is its own ancestor, so nothing more is admitted."""
    # Of a set's Ready condition.
    SCHEDULED = "Scheduled"
    """It waits for the lead time of its next window. On Started: the window has not begun. The message there
    says if a Job is missing, has finished or is not suspended, and `dibs why` says that of any kind."""
    ASSEMBLING = "Assembling"
    """The message has the counts, and the most common reason why members are not held."""
    MEMBER_REFUSED = "MemberRefused"
    """The API server refused a member. The message names what to fix."""
    TIMED_OUT = "AssemblyTimedOut"
    """It did not assemble in time, gave everything back, and tries again at `status.retryAt`."""
    YIELDED = "Yielded"
    """It gave everything back for another set, and tries again at `status.retryAt`."""
    WINDOW_USED = "WindowUsed"
    """Owners took every member of this window."""
    IDLE = "Idle"
    """Nobody used it for its `idleTimeout`."""
    # Of the Confirmed condition.
    CONFIRMED = "Confirmed"
    """True: the room is promised. It stays True once the Booking has ended, and the message then says so."""
    TENTATIVE = "Tentative"
    """Unknown: it has its place, but waits for pods in its way. `status.firstFreeAt` is the first later
    `startsAt` that would be firm, if one is known."""
    AUTOSCALED = "Autoscaled"
    """True: an autoscaler backs the queue, so only its limits were checked. No node is closed for it."""
    IN_USE = "InUse"
    """False: owners of the booking that it would replace run in that time, and dibs stops none for this. A
    Booking that is left in place gets the room once they have gone."""
    EDIT_REFUSED = "EditRefused"
    """True, or Unknown while it is tentative: the last edit is refused, and what was confirmed stands. See
    `window`, `booked` and `confirmedGeneration` in its status."""
    NO_ROOM = "NoRoom"
    """False: the message names what is short. `status.firstFreeAt` is the first later `startsAt` that fits
    with nothing moved, if there is one within a year. Where the cluster has over 54 recurring windows a day,
    the search covers about 20,000 of them, and at least 8 days."""
    NO_QUEUE = "NoQueue"
    """False: no queue lists the namespace."""
    SEVERAL_QUEUES = "SeveralQueues"
    """False: more than one queue lists the namespace."""
    TOO_LONG = "TooLong"
    """False: it is longer than the queue's `maxDuration`. The lead time beyond 5 minutes counts, as owners
    may join in it. So does the time since an owner joined, whatever an edit says."""
    TOO_FAR_AHEAD = "TooFarAhead"
    """False: it is further ahead than the queue's `maxAdvance`."""
    OVER_QUOTA = "OverQuota"
    """False: like NoRoom, but for the namespace's ResourceQuota."""
    TOO_LARGE = "TooLarge"
    """False: it passes one of the calendar's limits on size."""
    TOO_MANY = "TooMany"
    """False: its namespace has as many Bookings or members as the calendar allows."""
    TOO_FREQUENT = "TooFrequent"
    """False: its schedule recurs more often than the calendar allows."""
    INTERNAL_ERROR = "InternalError"
    """False: dibs has failed on it, and the operator's log has the details. dibs tries again every 30 s, or
    after an edit if it could not read the object."""
    EVICT_REQUIRED = "EvictRequired"
    """False: the queue requires `atEnd: Evict`."""
    NOT_CONFIRMABLE = "NotConfirmable"
    """False: dibs cannot count its devices. Or it asks for what nodes lend by colocation, before its lead
    time has begun or in a recurring schedule."""
    RESTORING = "Restoring"
    """False: it was restored from a backup without a confirmation, and waits 30 s for older ones to
    return."""
    SET_REFUSED = "SetRefused"
    """False: the API server refused its set. Here and with InvalidSpec, the message names what to fix, such
    as a PersistentVolumeClaim, claim template or class that does not exist. dibs decides again when that is
    made."""
    WINDOW_LOST = "WindowLost"
    """True: a later window of its recurring schedule no longer fits, and the message says why. It is
    confirmed up to `status.confirmedUntil`."""
    CAPACITY_LOST = "CapacityLost"
    """False: it was confirmed, but nodes have gone."""
    # Of a Booking's Blocked and Ready conditions.
    PODS_IN_THE_WAY = "PodsInTheWay"
    """Blocked=True: it is Tentative because of pods. The message names those of its own namespace, and an
    administrator's `why` names the others."""
    MAY_OVERSTAY = "MayOverstay"
    """Blocked=False: no pod is in its way now, but an earlier window there has `atEnd: Keep`, and the queue's
    `evict` is not Any."""
    NOT_CONFIRMED = "NotConfirmed"
    """Ready=False: it holds nothing, as it is not confirmed."""
    # Of a Booking's Started condition. It can also be Scheduled.
    WAITING_FOR_ROOM = "WaitingForRoom"
    """Too little is held, or the edit that names the workload is not confirmed. A tentative or lost booking
    starts its workload as soon as it is Ready."""
    RESUMED = "Resumed"
    """True: dibs has started the workload. While pods of it are outside or unprotected in the window, the
    message counts them after `Not protected:`, with a command to run, and the Booking gets the Warning Event
    Unprotected."""
    NOT_SUSPENDED = "NotSuspended"
    """True: like Resumed, but the workload needed no start."""
    SUSPENDED_AGAIN = "SuspendedAgain"
    """The workload was suspended after dibs had started it, and stays so until the next window."""
    NO_WORKLOAD = "NoWorkload"
    """The workload does not exist. Apply it, and it starts in what is left of the window."""
    FINISHED_BEFORE = "FinishedBefore"
    """The workload had finished already. Apply it anew, and it starts in what is left of the window."""
    NOT_STARTABLE = "NotStartable"
    """dibs cannot start the workload. The message has the cause."""
    START_REFUSED = "StartRefused"
    """The API server refused the start. The message has the cause, and dibs tries again every 10 s."""
    NEVER_STARTED = "NeverStarted"
    """The booking ended before it had its room."""
    # Of a MaintenanceWindow's Ready condition.
    CLEAR = "Clear"
    """Nothing is in the way."""
    MOVING = "Moving"
    """Moves are under way, so `displaced` may still grow. The status is written once a second at most."""
    DISPLACING = "Displacing"
    """All that can move has moved, and `displaced` lists the rest."""
    # Of the Warning condition.
    MAINTENANCE = "Maintenance"
    """A reservation, or a member of this set, cannot move away from maintenance."""
    NO_SUCH_NODE = "NoSuchNode"
    """A name or the selector of a MaintenanceWindow matches no node."""
    FRACTION = "FractionOfDevice"
    """A template asks for a fraction of a device, such as `nvidia.com/gpu: 0.5`, and the total is rounded up.
    The admission policy dibs-mistakes refuses this at `kubectl apply`, but an object that has it already can
    still be edited and deleted."""
    EXPIRES_FIRST = "ExpiresBeforeWindow"
    """`ttl` or `expires` ends before `startsAt`, which dibs-mistakes refuses too, or before the next window
    of a `cron`. A `ttl` counts from creation."""
    IDLE_SKIP = "SkipNamesNoWindow"
    """An entry of `schedule.skip` names no window, as with a wrong year or time zone."""
    PRIORITY_CAPPED = "PriorityCapped"
    """Its priority counts as the queue's `maxPriority`. The higher one came from a priorityClassName, or was
    stored before the queue had that limit."""
    CLAIM_CHANGED = "ClaimTemplateChanged"
    """A claim template or a shared claim was deleted or replaced while devices are held. The reservation
    keeps what it has: delete it and apply it again to follow."""
    UNSEEN_CONTROLLER = "ControllerNotFollowed"
    """The message names a kind that dibs cannot list although a known workload needs it. For another
    workload, it names the kinds in that namespace beyond which dibs cannot see. There is no Warning before
    the workload has a pod."""
    UNKNOWN_RESOURCE = "UnknownResource"
    """A queue's limit names a resource that no node has, such as a misspelt one, and still applies. The
    Warning goes when such a node comes. cpu, memory and pods never cause it."""
    UNLIMITED_DEVICES = "UnlimitedDevices"
    """A queue limits a device plugin's GPUs while nodes also have GPUs of a DRA class that its limit does not
    cover, or the other way round. dibs takes any name with `gpu` in it for a GPU."""
    EXTENSION_CUT = "ExtensionCutShort"
    """Its extension met a booked limit of its queue, so it ends earlier than its spec says. This is also the
    reason of Ready once it has Expired."""


class Answer(NamedTuple):
    """What the calendar says of a booking or a set."""

    confirmed: bool  # it has its place in the calendar
    reason: str
    message: str
    first_free: float = 0
    tentative: bool = False

    def condition(self, about: CustomResource, now: float) -> Condition:
        status = None if self.tentative else self.confirmed
        return condition(about, CONFIRMED, status, self.reason, self.message, now)


class Cut(NamedTuple):
    """When a reservation or a set ends although its spec says later, and why."""

    end: float
    message: str


def timestamp(seconds: float | None) -> datetime | None:
    """In whole seconds, as the API has them. None for 0."""
    return datetime.fromtimestamp(int(seconds), UTC) if seconds else None


def condition(
    about: CustomResource, kind: str, true: bool | None, reason: str, message: str, now: float
) -> Condition:
    old, message = about.condition(kind), message[:MESSAGE_LENGTH]
    status = "Unknown" if true is None else "True" if true else "False"
    same = (old.status, old.reason, old.message) == (status, reason, message)
    if same and old.observed_generation == (about.generation or None):
        return old
    since = old.last_transition_time if old.status == status else None
    return Condition(
        type=kind,
        status=status,
        reason=str(reason),
        message=message,
        last_probe_time=old.last_probe_time if same else timestamp(now),
        last_transition_time=since or timestamp(now),
        observed_generation=about.generation or None,
    )


def warning(about: CustomResource, messages: dict[Reason, str], now: float) -> list[Condition]:
    """The Warning condition, with the first reason that has a message, or nothing."""
    found = {reason: message for reason, message in messages.items() if message}
    return [condition(about, WARNING, True, first, ". ".join(found.values()), now) for first in [*found][:1]]


def acknowledged(ended: CustomResource) -> Status | None:
    """The status with which it ended, for its present generation, unless it says that already."""
    if (ended.status.observed_generation or 0) == ended.generation:
        return None
    observed = {"observed_generation": ended.generation}
    conditions = [each.model_copy(update=observed) for each in ended.status.conditions or ()]
    return ended.status.model_copy(update={**observed, "conditions": conditions})
