"""Reconciles one Booking: it writes the status, and deletes the set once the Booking has gone."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from dibs.api import names
from dibs.cluster import kinds
from dibs.cluster.client import Client
from dibs.control.bookings.backlog import Backlog
from dibs.control.controllers import loop
from dibs.control.workqueue import WorkQueue
from dibs.control.writers.events import Events
from dibs.control.writers.status import StatusWriter
from dibs.model import Cache, ReservationSet
from dibs.scheduling.bookings import booking_plan
from dibs.scheduling.bookings.booking_plan import BookingAction, DeleteBooking, DeleteSet, UpdateBookingStatus
from dibs.scheduling.plans import set_plan


@dataclass
class BookingController:
    client: Client
    cache: Cache
    statuses: StatusWriter
    events: Events
    synced: asyncio.Event
    retention: float
    queue: WorkQueue
    clock: Callable[[], float] = time.time

    async def run(self, backlog: Backlog) -> None:
        await self.queue.run(
            self.reconcile, backlog.urgent([*self.cache.bookings, *self.cache.sets.of_booking])
        )

    async def reconcile(self, uid: str) -> float:
        wait, _ = await loop.run(uid, self.plan, self.execute, self.synced, self.queue)
        return wait.until

    def plan(self, uid: str) -> BookingAction:
        return booking_plan.next_action(self.cache, uid, self.clock(), self.retention)

    async def execute(self, uid: str, action: BookingAction) -> None:
        match action:
            case UpdateBookingStatus(booking, status):
                warning = booking_plan.had_notice(booking, self.clock()) and set_plan.late(
                    booking.status, status
                )
                if await self.statuses.write(booking, status) and warning:
                    self.events.record(booking, "NotWhole", warning, warning=True)
            case DeleteBooking(booking):
                await self.statuses.remove(booking)
            case DeleteSet(rsvset):
                if not await self._exists(rsvset):
                    await self.statuses.remove(rsvset)

    async def _exists(self, rsvset: ReservationSet) -> bool:
        """Whether its Booking does after all. A new leader can see a set before that set's Booking."""
        where = (rsvset.labels.get(key, "") for key in (names.BOOKING_NAMESPACE, names.BOOKING))
        raw = await self.client.find(kinds.BOOKINGS.path(*where))
        if not raw or raw["metadata"].get("uid") != rsvset.booking or "deletionTimestamp" in raw["metadata"]:
            return False
        self.cache.bookings.take(raw)
        return True
