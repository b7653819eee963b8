"""What the plan for a Workload can ask for."""

from collections.abc import Mapping
from dataclasses import dataclass

from dibs.api import Json
from dibs.api.kueue import State
from dibs.model import ReservationSet
from dibs.model.kueue.records import Workload
from dibs.scheduling.actions import RequeueAt


@dataclass(frozen=True)
class Tell:
    """Gives dibs's answer in the Workload's status."""

    workload: Workload
    state: State
    message: str
    retry_at: float = 0
    labels_pods: bool = False


@dataclass(frozen=True)
class EvictWorkload:
    """Does for a Retry what Kueue has put off."""

    workload: Workload


@dataclass(frozen=True)
class SetRequeueTime:
    workload: Workload
    time: float | None  # None queues it now


@dataclass(frozen=True)
class CreateSet:
    workload: Workload
    manifest: Json


@dataclass(frozen=True)
class RenewSet:
    rsvset: ReservationSet
    until: float


@dataclass(frozen=True)
class ShrinkSet:
    rsvset: ReservationSet
    replicas: Mapping[int, int]  # by the task's position


@dataclass(frozen=True)
class RemoveSet:
    rsvset: ReservationSet


WorkloadAction = (
    Tell | EvictWorkload | SetRequeueTime | CreateSet | RenewSet | ShrinkSet | RemoveSet | RequeueAt
)
