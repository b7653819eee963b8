"""The settings that decisions depend on. The commands read them from the operator's Deployment."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from dibs.api import names
from dibs.model.pods import Pod
from dibs.model.reservations import Reservation


@dataclass(frozen=True)
class Config:
    holds_namespace: str = names.HOLDS_NAMESPACE
    scheduler_names: Collection[str] = names.SCHEDULERS
    kube_scheduler_names: Collection[str] = names.KUBE_SCHEDULERS
    holds_movable: bool = False
    protect_owners: bool = False
    preemption_enabled: bool = False
    queue_required: bool = False
    node_group_label: str = names.NODE_GROUP_LABEL
    gpu_model_label: str = names.GPU_MODEL_LABEL
    extra_controllers: Collection[Mapping[str, str]] = ()

    def only_dibs_binds(self, pod: Pod) -> bool:
        return pod.scheduler in self.scheduler_names

    def is_kube_scheduler(self, name: str) -> bool:
        listed = name == names.DEFAULT_SCHEDULER or name in self.kube_scheduler_names
        return listed and name not in self.scheduler_names

    def protects(self, reservation: Reservation) -> bool:
        return self.protect_owners if reservation.protects is None else reservation.protects

    def movable(self, reservation: Reservation) -> bool:
        """Whether node autoscalers may evict the reservation's holds."""
        return self.holds_movable if reservation.movable is None else reservation.movable
