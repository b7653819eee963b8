"""Which change in the cache concerns the pods in a window's way, and their notices."""

from dataclasses import dataclass

from dibs.control.bookings.calendar import CalendarController
from dibs.control.workqueue import WorkQueue
from dibs.model import Cache, Pod, Reservation
from dibs.model.bookings.calendar import Entry
from dibs.model.classes import Budget
from dibs.model.store import latest
from dibs.model.workloads import Workload


@dataclass
class NoticeTriggers:
    cache: Cache
    calendar: CalendarController
    notices: WorkQueue
    sets: WorkQueue
    holders: WorkQueue

    def listen(self) -> None:
        self.cache.pods.listeners.append(self._pod_changed)
        self.cache.budgets.listeners.append(self._budget_changed)
        self.cache.jobs.listeners.append(self._job_changed)
        self.cache.reservations.listeners.append(self._reservation_changed)
        self.cache.calendar.listeners.append(self._entry_changed)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        cache, pod = self.cache, latest(old, new)
        matters_to_budget = old and new and old.health is not new.health and cache.budgets.near([pod])
        if not pod.node or (_for_windows(old) == _for_windows(new) and not matters_to_budget):
            return
        self.calendar.note_crowd(pod.node)
        if cache.pods.noticed[pod.node]:
            self.notices.enqueue(pod.node)
        if (old and old.leave_by) != (new and new.leave_by):
            for bridge in cache.pods.bridges[pod.node].values():
                if (member := cache.reservations.get(bridge.holder)) and member.set:
                    self.holders.enqueue(member.uid)
                    self.sets.enqueue(member.set)

    def _budget_changed(self, old: Budget | None, new: Budget | None) -> None:
        if (old and old._replace(version=0)) != (new and new._replace(version=0)):
            self.calendar.note_crowd()

    def _job_changed(self, old: Workload | None, new: Workload | None) -> None:
        before = (old.deadline, old.spare_evictions) if old else (0, None)
        if new and (new.deadline, new.spare_evictions) != before:
            for node in self.cache.nodes_of_job(new):
                self.calendar.note_crowd(node)

    def _reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        if old and old.node and (old.live, old.deadline) != (new and (new.live, new.deadline)):
            self.calendar.note_crowd(old.node)

    def _entry_changed(self, key: str, old: Entry | None, new: Entry | None) -> None:
        if new is None:
            self.cache.calendar.crowded.pop(key, None)
        for node in old.nodes if old else ():
            if self.cache.pods.noticed[node]:
                self.notices.enqueue(node)
            if self.cache.pods.on_node[node]:  # Another window may have waited beside this one.
                self.calendar.note_crowd(node)


def _for_windows(pod: Pod | None) -> object:
    if pod is None or pod.finished or not pod.node:
        return None
    stay = pod.ends_at, pod.safe_to_evict, pod.leave_by, pod.lapse, pod.membership
    return pod.requests, pod.labels, pod.workloads, stay
