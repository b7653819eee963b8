"""What only the leader does, for as long as it holds the Lease."""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import Callable, Coroutine
from functools import partial

from dibs.cluster.accounting import Archive
from dibs.cluster.client import ApiError, Client
from dibs.cluster.informers import Informers
from dibs.cluster.lease import Lease, LeaseLost
from dibs.control import migration
from dibs.control.accounting.accountant import Accountant
from dibs.control.accounting.standings import StandingPublisher
from dibs.control.bookings.backlog import Backlog
from dibs.control.bookings.free import FreePublisher
from dibs.control.bookings.maintenance import MaintenanceController
from dibs.control.bookings.wiring import Bookings
from dibs.control.colocation import leftovers
from dibs.control.colocation.lender import Lender
from dibs.control.colocation.qos_controller import QosController
from dibs.control.controllers.pod_scheduler import PodScheduler
from dibs.control.controllers.reservation import WORKERS, ReservationController
from dibs.control.controllers.reservation_queue import ALL, QueueController
from dibs.control.controllers.reservation_set import SetController
from dibs.control.devices.writer import ClaimWriter
from dibs.control.executor import Executor
from dibs.control.kueue.controller import WorkloadController
from dibs.control.kueue.triggers import KueueTriggers
from dibs.control.kueue.writer import KueueWriter
from dibs.control.metrics import Metrics
from dibs.control.protection import ProtectionController
from dibs.control.settings import Settings
from dibs.control.triggers import Triggers
from dibs.control.writers.binder import Binder
from dibs.control.writers.events import Events
from dibs.control.writers.evictor import Evictor
from dibs.control.writers.placeholders import PlaceholderWriter
from dibs.control.writers.status import StatusWriter

log = logging.getLogger(__name__)

# Before this minor version, informers reorder the events of different pods.
ORDERED_INFORMERS = 33
LINGER_SECONDS = 1
DRAIN_SECONDS = 10
FLUSH_SECONDS = 0.5


class Leader:
    def __init__(
        self, client: Client, lease: Lease, informers: Informers, settings: Settings, metrics: Metrics
    ) -> None:
        self._client, self._lease, self._informers, self._settings = client, lease, informers, settings
        cache, synced, retention = informers.cache, informers.synced, settings.retention
        holders, sets = metrics.work_queue("reservations", WORKERS), metrics.work_queue("sets", 4)

        self._events = events = Events(client, lambda: bool(holders.busy) or cache.calendar.answering)
        self._placeholders = PlaceholderWriter(client, cache, settings)
        binder, statuses = Binder(client, cache, events), StatusWriter(client, cache, events)
        evictor = Evictor(client, cache, events, metrics)

        self._scheduler = PodScheduler(cache, binder, events, synced, holders, metrics.handovers.observe)
        claims = ClaimWriter(client, cache, self._placeholders)
        executor = Executor(cache, self._placeholders, binder, claims, statuses, evictor, self._scheduler)
        self.reservations = ReservationController(executor, holders, synced, retention)
        self.queues = QueueController(cache, statuses, synced, holders, sets)
        self.sets = SetController(client, cache, statuses, events, synced, retention, sets, self.queues)
        Triggers(cache, self.reservations, self._scheduler, self.sets, self.queues).listen()
        self.bookings = Bookings(self.sets, evictor, self._placeholders, holders, metrics.work_queue)
        self.maintenance = MaintenanceController(
            cache, statuses, synced, retention, metrics.work_queue("maintenance", 1), self.bookings.calendar
        )
        self._protection = ProtectionController(
            cache, binder, evictor, synced, metrics.work_queue("protection", 4)
        )
        self._kueue = WorkloadController(
            cache, KueueWriter(client, cache), statuses, synced, metrics.work_queue("kueue", 1)
        )
        KueueTriggers(cache, self._kueue).listen()
        self._free = FreePublisher(client, cache, synced)

        archive = Archive(client, settings.namespace)
        self._accountant = Accountant(cache, archive, metrics.note_starts)
        self._standings = StandingPublisher(client, cache, archive, self._accountant.copied)
        metrics.rates = self._accountant.rates

        config = settings.colocation
        self._colocation: list[Callable[[], Coroutine[None, None, None]]] = [
            partial(leftovers.sweep, client, cache, config)
        ]
        if config.on("OverSubscription") or config.on("Eviction"):
            self._colocation.append(Lender(client, cache, config, evictor, synced).run)
        if config.policies:
            self._colocation.append(QosController(client, cache, config.policies, events, synced).run)

    async def run(self) -> None:
        while True:
            await self._informers.synced.wait()
            await self._lease.acquire()
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._lease.keep())
                    linger = await self._catch_up()
                    log.info("Leading")
                    await self.queues.begin()
                    cache = self._informers.cache
                    backlog = Backlog(cache, time.time())
                    # Reservations first: they restore the assumed pods, which the scheduler must leave alone.
                    group.create_task(self.reservations.run(linger))
                    group.create_task(self._scheduler.run())
                    group.create_task(self.sets.queue.run(self.sets.reconcile, backlog.urgent(cache.sets)))
                    group.create_task(self.queues.queue.run(self.queues.reconcile, [ALL]))
                    group.create_task(self.bookings.run(backlog))
                    group.create_task(self.maintenance.run())
                    group.create_task(self._protection.run())
                    group.create_task(self._kueue.run())
                    group.create_task(self._free.run())
                    group.create_task(self._events.run())
                    group.create_task(self._accountant.run())
                    group.create_task(self._standings.run())
                    for run in self._colocation:
                        group.create_task(run())
            except* LeaseLost as lost:
                log.warning("Lost the Lease, and standing by: %s", lost.exceptions[0])

    async def drain(self) -> None:
        """Finish the handovers under way, and begin no more."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                await self.reservations.drain()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FLUSH_SECONDS):
                await asyncio.gather(self._events.flush(), self._accountant.flush())

    async def _catch_up(self) -> float:
        """Return how long a bridge must stay after its work is done."""
        while True:
            try:
                minor = int(re.sub(r"\D", "", (await self._client.get("/version"))["minor"]))
                await self._informers.catch_up()
                await migration.migrate(self._placeholders, self._informers.cache, self._settings.hold_labels)
                return LINGER_SECONDS if minor < ORDERED_INFORMERS else 0
            except ApiError as error:
                log.warning("Cannot catch up with the cluster: %s", error)
                await asyncio.sleep(1)
