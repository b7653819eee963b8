"""What a plan can return. Each action is one change to the cluster, after which dibs plans again."""

import hashlib
import math
from collections.abc import Hashable
from dataclasses import dataclass

from dibs.api import Purpose, Role
from dibs.model import Amounts, PendingPod, Placeholder, Pod, Reservation, Volume, VolumeClaim
from dibs.model.custom_resource import Status
from dibs.scheduling.fit.reasons import UnfitReason


@dataclass(frozen=True)
class Create:
    """Make one of dibs's own pods."""

    role: Role
    holder: Reservation | Pod
    seed: str  # the same intent gives the same name, so a repeated write cannot make a second pod
    requests: Amounts
    like: Pod  # whose labels and scheduling facts it takes
    node: str = ""  # created already bound
    priority: int | None = None  # None is the usual one for its role
    purpose: Purpose | None = None  # of a bridge
    for_pods: tuple[str, ...] = ()
    covers: tuple[str, ...] = ()
    avoid: tuple[str, ...] = ()
    preempts: tuple[str, ...] = ()
    replaces: tuple[str, ...] = ()
    dry_run: bool = False

    @property
    def name(self) -> str:
        return pod_name(self.holder, self.role, self.seed)

    @property
    def low_priority(self) -> bool:
        """Whether it is a bridge that waits for an owner. At a high priority, its wait would evict pods."""
        return self.purpose in (Purpose.DEPARTURE, Purpose.RESIZE)


def pod_name(holder: Reservation | Pod, role: Role, seed: str) -> str:
    return holder.name.replace(".", "-")[:40].rstrip("-") + name_suffix(holder.uid, role, seed)


def name_suffix(holder: str, role: Role, seed: str) -> str:
    digest = hashlib.sha256(f"{holder} {seed}".encode()).hexdigest()
    return f"-{role}-{digest[:10]}"


@dataclass(frozen=True)
class Delete:
    pod: Placeholder
    avoid: bool = False  # and keep the next ask off its node
    yields: bool = False  # and wait before the next ask, as after a preemption
    refusal: str = ""  # and report this, and back off


@dataclass(frozen=True)
class Evict:
    pod: Pod
    reservation: Reservation
    displaced_by: str


@dataclass(frozen=True)
class Reclaim:
    """Evict borrowers, each with this grace period."""

    reservation: Reservation
    graces: tuple[tuple[Pod, int], ...]
    cause: str


@dataclass(frozen=True)
class EndLoan:
    """Make an ordinary pod of a borrower."""

    pod: Pod


@dataclass(frozen=True)
class Bind:
    pods: tuple[Pod, ...]
    node: str
    reservation: Reservation | None


@dataclass(frozen=True)
class AwaitWatch:
    """Wait a moment for the watch of pods to reach this resourceVersion."""

    version: int


@dataclass(frozen=True)
class MarkBridgeDone:
    """Mark a bridge as done with, where it has to stay a little longer."""

    bridge: Placeholder
    at: float


@dataclass(frozen=True)
class ReleaseBridge:
    bridge: Placeholder


@dataclass(frozen=True)
class AssumePod:
    """Count a pod on the node of its stand-in."""

    pod: PendingPod
    node: str


@dataclass(frozen=True)
class ForgetPod:
    """Send an assumed pod back to the scheduling queue."""

    pod: Pod
    unfit_reason: UnfitReason | None = None  # given when deciding anew would not find it


@dataclass(frozen=True)
class Adopt:
    pods: list[Pod]
    reservation: Reservation
    replaces: tuple[str, ...] = ()


@dataclass(frozen=True)
class BindVolumes:
    """Give existing volumes to a pod's claims. One action for all, so that two pods never get half each."""

    pod: Pod
    pairs: tuple[tuple[Volume, VolumeClaim], ...]


@dataclass(frozen=True)
class SelectNode:
    claim: VolumeClaim
    node: str


@dataclass(frozen=True)
class ClaimAction:
    """A write to a ResourceClaim. They are in `devices/actions.py`."""


@dataclass(frozen=True)
class UpdateStatus:
    reservation: Reservation
    status: Status


@dataclass(frozen=True)
class SetPodCondition:
    pod: Pod
    reason: str
    message: str


@dataclass(frozen=True)
class DeleteReservation:
    reservation: Reservation


@dataclass(frozen=True)
class Recheck:
    """A wait for something anywhere in the cluster: plan again once anything has changed."""

    key: Hashable  # those with the same key wait for the same thing, so one plans for all
    seconds: float  # between two such plans, at the least


@dataclass(frozen=True)
class RequeueAt:
    until: float = math.inf
    recheck: Recheck | None = None


Action = (
    Create
    | Delete
    | Evict
    | Reclaim
    | EndLoan
    | Bind
    | AwaitWatch
    | MarkBridgeDone
    | ReleaseBridge
    | AssumePod
    | ForgetPod
    | Adopt
    | BindVolumes
    | SelectNode
    | ClaimAction
    | UpdateStatus
    | SetPodCondition
    | DeleteReservation
    | RequeueAt
)
