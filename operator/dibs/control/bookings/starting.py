"""Starts the workload that a Booking names, and keeps the condition Started."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus

from dibs.api import suspension
from dibs.api.booking import WorkloadReference
from dibs.cluster.client import ApiError, Client
from dibs.cluster.kinds import Kind
from dibs.control.workqueue import URGENT, WorkQueue
from dibs.control.writers.events import Events
from dibs.control.writers.status import StatusWriter
from dibs.model import Booking, Cache, Pod, ReservationSet
from dibs.model.schedules import Window
from dibs.model.store import latest
from dibs.model.workloads import Workload
from dibs.scheduling.bookings import exposure, starting
from dibs.scheduling.bookings.starting import Outcome, Start
from dibs.scheduling.conditions import Reason

# In an open window dibs looks so often at a workload whose start was refused, or that is no Job.
POLL_SECONDS = 10


@dataclass
class StartController:
    client: Client
    cache: Cache
    statuses: StatusWriter
    events: Events
    synced: asyncio.Event
    queue: WorkQueue
    clock: Callable[[], float] = time.time

    def __post_init__(self) -> None:
        self.cache.bookings.listeners.append(lambda _, new: self._enqueue(new))
        self.cache.sets.listeners.append(self._set_changed)
        self.cache.jobs.listeners.append(self._job_changed)
        self.cache.pods.listeners.append(self._pod_changed)

    def _enqueue(self, booking: Booking | None) -> None:
        if booking and booking.workload:
            self.queue.enqueue(booking.uid, URGENT)

    def _set_changed(self, old: ReservationSet | None, new: ReservationSet | None) -> None:
        self._enqueue(self.cache.bookings.get(latest(old, new).booking))

    def _job_changed(self, old: Workload | None, new: Workload | None) -> None:
        job = latest(old, new)
        for uid in self.cache.bookings.by_workload["batch", "Job", job.namespace, job.name]:
            self.queue.enqueue(uid)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = latest(old, new)
        if self.cache.bookings.in_namespace[pod.namespace] and (
            exposure.what_matters(old) != exposure.what_matters(new)
        ):
            for uid in exposure.naming(self.cache, pod):
                self.queue.enqueue(uid)

    async def run(self) -> None:
        await self.queue.run(self.reconcile, [uid for uid, b in self.cache.bookings.items() if b.workload])

    async def reconcile(self, uid: str) -> float:
        await self.synced.wait()
        booking, now = self.cache.bookings.get(uid), self.clock()
        # The calendar's answer comes first: a Booking that has a condition passes for answered.
        if not (booking and booking.workload) or booking.deleting or booking.unanswered:
            return math.inf
        path, until = _path(booking.namespace, booking.workload), starting.next_look(self.cache, booking, now)
        outcome: Outcome | None
        if window := starting.open_window(self.cache, booking, now):
            outcome = await self._start(booking, window, path)
            if booking.workload.kind != "Job" or outcome.reason is Reason.START_REFUSED:
                until = min(until, now + POLL_SECONDS)
        elif booking.ended and starting.promises_a_start(booking):
            outcome = starting.last_word(booking, await self.client.find(path))
        else:
            outcome = starting.while_closed(self.cache, booking, now)
        outcome = exposure.told(self.cache, booking, outcome, now)
        # If the Booking has changed meanwhile, the write fails and that change brings the next reconcile.
        if outcome and (status := starting.render(booking, outcome, now)) != booking.status:
            written = await self.statuses.write(booking, status)
            if written and outcome.reason is Reason.NEVER_STARTED:  # The writer is silent after an end.
                self.events.record(booking, *outcome, warning=True)
            if written and exposure.is_news(booking, outcome):
                self.events.record(booking, exposure.EVENT, outcome.message, warning=True)
        return until

    async def _start(self, booking: Booking, window: Window, path: str) -> Outcome:
        try:
            step = starting.while_open(booking, window, await self.client.find(path))
            if isinstance(step, Start):
                step = starting.while_open(booking, window, await self.client.patch(path, step.patch))
        except ApiError as error:
            if error.code in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT) or not error.refused:
                raise
            return starting.refused(booking, str(error))
        return starting.refused(booking, "a webhook undoes the change") if isinstance(step, Start) else step


def _path(namespace: str, workload: WorkloadReference) -> str:
    return Kind(f"/apis/{workload.api_version}", suspension.plural(workload.kind)).path(
        namespace, workload.name
    )
