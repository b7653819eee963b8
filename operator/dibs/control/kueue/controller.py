"""Reconciles Kueue's Workloads, one at a time, so that no two are promised the same room."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from dibs.api import kueue
from dibs.cluster.client import ApiError
from dibs.control.controllers import loop
from dibs.control.kueue.writer import KueueWriter
from dibs.control.workqueue import Stale, WorkQueue
from dibs.control.writers.status import StatusWriter
from dibs.model import Cache
from dibs.model.custom_resource import instant
from dibs.scheduling.kueue import actions, plan, retries
from dibs.scheduling.kueue.actions import WorkloadAction

CHECKS = "admission checks"  # the key for all of them


@dataclass
class WorkloadController:
    cache: Cache
    writer: KueueWriter
    statuses: StatusWriter
    synced: asyncio.Event
    queue: WorkQueue
    clock: Callable[[], float] = time.time

    def keys(self) -> list[str]:
        known = self.cache.kueue
        return [CHECKS, *known.sets, *(uid for uid, workload in known.workloads.items() if workload.checks)]

    async def run(self) -> None:
        await self.queue.run(self.reconcile, self.keys())

    async def reconcile(self, uid: str) -> float:
        if uid == CHECKS:
            await self._activate()
            return math.inf
        wait, _ = await loop.run(uid, self.plan, self.execute, self.synced, self.queue)
        return wait.until

    async def _activate(self) -> None:
        await self.synced.wait()
        known, message = self.cache.kueue, f"{kueue.CONTROLLER} holds room for each Workload before it starts"
        for check in [*known.checks.values()] if all(store.listed for store in known.stores) else ():
            if check.is_ours and not await self.writer.set_active(check, True, message, self.clock()):
                raise Stale(f"AdmissionCheck {check.name} has changed")

    def plan(self, uid: str) -> WorkloadAction:
        return plan.next_action(self.cache, uid, self.clock())

    async def execute(self, uid: str, action: WorkloadAction) -> None:
        match action:
            case actions.Tell():
                await self.writer.tell(action, self.clock())
            case actions.EvictWorkload(workload):
                await self.writer.evict(workload, self.clock())
            case actions.SetRequeueTime(workload, when):
                await self.writer.set_requeue_time(workload, when)
            case actions.CreateSet():
                await self._create(action)
            case actions.RenewSet(rsvset, until):
                await self.writer.edit_set(rsvset, {"/spec/expires": instant(until)})
            case actions.ShrinkSet(rsvset, replicas):
                sizes = {f"/spec/tasks/{place}/replicas": count for place, count in replicas.items()}
                await self.writer.edit_set(rsvset, sizes)
            case actions.RemoveSet(rsvset):
                await self.statuses.remove(rsvset)

    async def _create(self, action: actions.CreateSet) -> None:
        try:
            await self.writer.create_set(action.manifest)
        except ApiError as error:
            if not error.refused:
                raise
            why, now = f"The API server refuses its set: {error}", self.clock()
            await self.writer.tell(retries.later(self.cache, action.workload, why, now), now)
