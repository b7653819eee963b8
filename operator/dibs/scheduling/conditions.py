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
    """The reasons of the conditions."""

    AVAILABLE = "Available"
    PLACING = "Placing"
    UNSCHEDULABLE = "Unschedulable"
    HOLD_REFUSED = "HoldRefused"
    RESOURCE_NOT_LISTED = "ResourceNotListed"
    HOLD_LOST = "HoldLost"
    PREEMPTING = "Preempting"
    PREEMPTED = "Preempted"
    SHORTFALL = "Shortfall"
    NODE_UNAVAILABLE = "NodeUnavailable"
    GATHERING = "Gathering"
    NOTHING_TO_ADOPT = "NothingToAdopt"
    MISSING_CLASS = "MissingClass"
    UNUSABLE_CLAIM = "UnusableClaimTemplate"
    INVALID_SPEC = "InvalidSpec"
    SUCCEEDED = "Succeeded"
    EXPIRED = "Expired"
    JOB_ENDED = "JobEnded"
    NODE_DELETED = "NodeDeleted"
    DELETING = "Deleting"
    UNINSTALLED = "Uninstalled"
    # Of queues, and of what waits for one.
    OPEN = "Open"
    OVER_LIMIT = "OverLimit"
    QUEUE_REQUIRED = "QueueRequired"
    QUEUE_MISSING = "QueueMissing"
    PARENT_MISSING = "ParentMissing"
    CYCLE = "Cycle"
    # Of sets.
    SCHEDULED = "Scheduled"
    ASSEMBLING = "Assembling"
    MEMBER_REFUSED = "MemberRefused"
    TIMED_OUT = "AssemblyTimedOut"
    YIELDED = "Yielded"
    WINDOW_USED = "WindowUsed"
    IDLE = "Idle"
    # Of the Confirmed condition.
    CONFIRMED = "Confirmed"
    TENTATIVE = "Tentative"
    AUTOSCALED = "Autoscaled"
    IN_USE = "InUse"
    EDIT_REFUSED = "EditRefused"
    NO_ROOM = "NoRoom"
    NO_QUEUE = "NoQueue"
    SEVERAL_QUEUES = "SeveralQueues"
    TOO_LONG = "TooLong"
    TOO_FAR_AHEAD = "TooFarAhead"
    OVER_QUOTA = "OverQuota"
    TOO_LARGE = "TooLarge"
    TOO_MANY = "TooMany"
    TOO_FREQUENT = "TooFrequent"
    INTERNAL_ERROR = "InternalError"
    EVICT_REQUIRED = "EvictRequired"
    NOT_CONFIRMABLE = "NotConfirmable"
    RESTORING = "Restoring"
    SET_REFUSED = "SetRefused"
    WINDOW_LOST = "WindowLost"
    CAPACITY_LOST = "CapacityLost"
    # Of the Blocked condition, and of Ready for a booking that holds nothing.
    PODS_IN_THE_WAY = "PodsInTheWay"
    MAY_OVERSTAY = "MayOverstay"
    NOT_CONFIRMED = "NotConfirmed"
    # Of the Started condition, which can also be Scheduled.
    WAITING_FOR_ROOM = "WaitingForRoom"
    RESUMED = "Resumed"
    NOT_SUSPENDED = "NotSuspended"
    SUSPENDED_AGAIN = "SuspendedAgain"
    NO_WORKLOAD = "NoWorkload"
    FINISHED_BEFORE = "FinishedBefore"
    NOT_STARTABLE = "NotStartable"
    START_REFUSED = "StartRefused"
    NEVER_STARTED = "NeverStarted"
    # Of maintenance windows.
    CLEAR = "Clear"
    MOVING = "Moving"
    DISPLACING = "Displacing"
    # Of the Warning condition.
    MAINTENANCE = "Maintenance"
    NO_SUCH_NODE = "NoSuchNode"
    FRACTION = "FractionOfDevice"
    EXPIRES_FIRST = "ExpiresBeforeWindow"
    IDLE_SKIP = "SkipNamesNoWindow"
    PRIORITY_CAPPED = "PriorityCapped"
    CLAIM_CHANGED = "ClaimTemplateChanged"
    UNSEEN_CONTROLLER = "ControllerNotFollowed"
    UNKNOWN_RESOURCE = "UnknownResource"
    UNLIMITED_DEVICES = "UnlimitedDevices"
    EXTENSION_CUT = "ExtensionCutShort"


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
