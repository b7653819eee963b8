"""The stores of Kueue's kinds, and which pods and sets belong to each Workload."""

from collections.abc import Iterator
from typing import Any

from dibs.api import Json, kueue
from dibs.api.kueue import State
from dibs.model.index import Index
from dibs.model.kueue import records
from dibs.model.kueue.records import AdmissionCheck, Flavor, LocalQueue, Workload
from dibs.model.pods import Pod
from dibs.model.sets import ReservationSet
from dibs.model.store import Store, by_uid, changes


def workloads_of(pod: Pod) -> Iterator[str]:
    """The uids in the labels that Kueue has given the pod for dibs."""
    return (key.removeprefix(kueue.POD_SET_OF) for key in pod.labels if key.startswith(kueue.POD_SET_OF))


class Kueue:
    def __init__(self, pods: Store[Pod], sets: Store[ReservationSet]) -> None:
        self.workloads = Store(records.parse, by_uid)
        self.checks = Store(AdmissionCheck.parse)
        self.flavors = Store(Flavor.parse)
        self.local_queues = Store(LocalQueue.parse)
        # These two are by the Workload's uid.
        self.pods: Index[str, Pod] = Index()  # that have not finished
        self.sets: Index[str, ReservationSet] = Index()
        self.unadmitted: Index[str, Workload] = Index()  # by namespace: those with checks that do not run
        # By Workload: the version to which Ready was sent. Without a reply, that may still have been stored.
        self.sent_ready: dict[str, int] = {}
        self.workloads.listeners.append(self._workload_changed)
        pods.listeners.append(self._pod_changed)
        sets.listeners.append(self._set_changed)

    @property
    def stores(self) -> list[Store[Any]]:
        return [self.workloads, self.checks, self.flavors, self.local_queues]

    @property
    def is_served(self) -> bool:
        """Whether an AdmissionCheck names dibs."""
        return any(check.is_ours for check in self.checks.values())

    def is_ours(self, entry: Json) -> bool:
        return entry["name"] in self.checks and self.checks[entry["name"]].is_ours

    def own_entries(self, workload: Workload) -> list[Json]:
        """Those of its status.admissionChecks that dibs answers. It gives them all the same answer."""
        return [*filter(self.is_ours, workload.checks)]

    def asks_quota_of(self, workload: Workload, cluster_queue: str) -> bool:
        local = self.local_queues.get(workload.local_queue)
        return local is not None and local.cluster_queue == cluster_queue

    def is_promised_room(self, workload: Workload) -> bool:
        ready = (each for each in self.own_entries(workload) if each["state"] == State.READY)
        is_told = any(each.get("podSetUpdates") for each in ready)
        return workload.has_quota and (is_told or self.sent_ready.get(workload.uid) == workload.version)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        for workload, present in changes(old, new):
            waits = bool(workload.checks) and not workload.condition("Admitted")
            self.unadmitted.put(workload.namespace, workload.uid, workload, present and waits)
            self.sent_ready.pop(workload.uid, None)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod, present in changes(old, new):
            for uid in workloads_of(pod):
                self.pods.put(uid, pod.uid, pod, present and not (pod.finished or pod.role))

    def _set_changed(self, old: ReservationSet | None, new: ReservationSet | None) -> None:
        for rsvset, present in changes(old, new):
            if uid := rsvset.labels.get(kueue.WORKLOAD_UID):
                self.sets.put(uid, rsvset.uid, rsvset, present)
