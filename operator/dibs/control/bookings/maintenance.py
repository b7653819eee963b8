"""Reconciles one MaintenanceWindow. The calendar and the reservations do their own moving."""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from dibs.control.bookings.calendar import CalendarController
from dibs.control.controllers import loop
from dibs.control.workqueue import WorkQueue
from dibs.control.writers.status import StatusWriter
from dibs.model import Cache, Maintenance, Node, Reservation
from dibs.model.bookings.calendar import Entry
from dibs.model.store import latest
from dibs.scheduling.actions import RequeueAt
from dibs.scheduling.calendar.maintenance import plan
from dibs.scheduling.calendar.maintenance.plan import (
    DeleteMaintenance,
    MaintenanceAction,
    UpdateMaintenanceStatus,
)
from dibs.scheduling.conditions import Reason

# A status takes a pass over all that is on the nodes, so a burst of moves gets one pass in this time.
REST_SECONDS = 1


@dataclass
class MaintenanceController:
    cache: Cache
    statuses: StatusWriter
    synced: asyncio.Event
    retention: float
    queue: WorkQueue
    calendar: CalendarController
    clock: Callable[[], float] = time.time
    _rests_until: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.cache.maintenance.listeners.append(self._maintenance_changed)
        self.cache.nodes.listeners.append(self._node_changed)
        self.cache.reservations.listeners.append(self._reservation_changed)
        self.cache.calendar.listeners.append(self._entry_changed)

    async def run(self) -> None:
        await self.queue.run(self.reconcile, self.cache.maintenance)

    async def reconcile(self, uid: str) -> float:
        wait, _ = await loop.run(uid, self.plan, self.execute, self.synced, self.queue)
        return wait.until

    def plan(self, uid: str) -> MaintenanceAction:
        if (now := self.clock()) < self._rests_until.get(uid, 0):
            return RequeueAt(self._rests_until[uid])
        if maintenance := self.cache.maintenance.get(uid):
            self._rests_until[uid] = now + REST_SECONDS
            # A set that has moved may have taken the nodes of a newer one, which has yet to find that out.
            is_current = maintenance.status.observed_generation == maintenance.generation
            if is_current and maintenance.reason == Reason.MOVING and self.calendar.is_rechecking:
                return RequeueAt(now + REST_SECONDS)
        return plan.next_action(self.cache, uid, now, self.retention)

    async def execute(self, uid: str, action: MaintenanceAction) -> None:
        match action:
            case UpdateMaintenanceStatus(maintenance, status):
                await self.statuses.write(maintenance, status)
            case DeleteMaintenance(maintenance):
                await self.statuses.remove(maintenance)

    def _maintenance_changed(self, old: Maintenance | None, new: Maintenance | None) -> None:
        uid = latest(old, new).uid
        if not (old and new and old.generation == new.generation):
            self._rests_until.pop(uid, None)
        self.queue.enqueue(uid)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (old and old.labels) != (new and new.labels):
            for maintenance in self.cache.maintenance.values():
                if any(map(maintenance.covers, filter(None, (old, new)))):
                    self.queue.enqueue(maintenance.uid)

    def _reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        self._enqueue_covering(reservation.site for reservation in (old, new) if reservation)

    def _entry_changed(self, uid: str, old: Entry | None, new: Entry | None) -> None:
        if any(entry and (entry.lost or entry.clashes) for entry in (old, new)):
            for maintenance_uid in self.cache.maintenance:  # It may have been crowded out from afar.
                self.queue.enqueue(maintenance_uid)
        self._enqueue_covering(name for entry in (old, new) if entry for name in entry.nodes)

    def _enqueue_covering(self, node_names: Iterable[str]) -> None:
        if self.cache.maintenance:
            for node in filter(None, map(self.cache.nodes.get, node_names)):
                for maintenance in self.cache.maintenance.on_node(node):
                    self.queue.enqueue(maintenance.uid)
