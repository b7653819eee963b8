"""Which change in the cache enqueues which Workloads."""

from collections.abc import Iterable
from dataclasses import dataclass

from dibs.api import kueue, names
from dibs.control.kueue.controller import WorkloadController
from dibs.model import Cache, Pod, Reservation, ReservationSet
from dibs.model.kueue.cache import workloads_of
from dibs.model.kueue.records import AdmissionCheck, Workload
from dibs.model.store import latest


@dataclass
class KueueTriggers:
    cache: Cache
    controller: WorkloadController

    def listen(self) -> None:
        cache = self.cache
        for store in cache.kueue.stores:
            store.list_listeners.append(self._everything)
        cache.kueue.checks.listeners.append(self._check_changed)
        cache.kueue.workloads.listeners.append(self._workload_changed)
        cache.pods.listeners.append(self._pod_changed)
        cache.reservations.listeners.append(self._reservation_changed)
        cache.sets.listeners.append(self._set_changed)

    def _enqueue(self, uids: Iterable[str]) -> None:
        for uid in uids:
            self.controller.queue.enqueue(uid)

    def _everything(self) -> None:
        self._enqueue(self.controller.keys())

    def _check_changed(self, old: AdmissionCheck | None, new: AdmissionCheck | None) -> None:
        if latest(old, new).is_ours:
            self._everything()

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if any(each and each.checks for each in (old, new)):
            self._enqueue([latest(old, new).uid])

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._enqueue(uid for uid in workloads_of(latest(old, new)) if uid in self.cache.kueue.workloads)

    def _reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        member = latest(old, new)
        if kueue.WORKLOAD_UID not in member.labels:  # A Workload's own set speaks for its members.
            self._enqueue(self.cache.kueue.unadmitted[member.template.namespace])

    def _set_changed(self, old: ReservationSet | None, new: ReservationSet | None) -> None:
        rsvset, known = latest(old, new), self.cache.kueue
        if uid := rsvset.labels.get(kueue.WORKLOAD_UID):
            self._enqueue([uid])
        elif rsvset.schedule and _promise(old) != _promise(new):
            namespace = rsvset.labels.get(names.BOOKING_NAMESPACE)
            self._enqueue(uid for uid, each in known.workloads.items() if namespace in (None, each.namespace))


def _promise(rsvset: ReservationSet | None) -> object:
    """What of a scheduled set bears on the Workloads that it is for."""
    return rsvset and (rsvset.live, rsvset.times, rsvset.rules, rsvset.assembled)
