"""The owners of one set at the end of their window: it records that end, warns, evicts, and tells queues."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from dibs.control.controllers import loop
from dibs.control.controllers.reservation_queue import QueueController
from dibs.control.workqueue import WorkQueue, parallelize
from dibs.control.writers.binder import Binder
from dibs.control.writers.events import Events
from dibs.control.writers.evictor import Evictor
from dibs.model import Cache, Pod
from dibs.model.custom_resource import instant
from dibs.scheduling.actions import RequeueAt
from dibs.scheduling.bookings import ending
from dibs.scheduling.bookings.ending import (
    EndingAction,
    EvictOverstayers,
    EvictOwners,
    UpdateOwners,
    WarnOwners,
    WithdrawWarnings,
)

# An eviction that a disruption budget has refused is tried again after this long.
RETRY_SECONDS = 5


@dataclass
class EndingController:
    cache: Cache
    evictor: Evictor
    binder: Binder
    events: Events
    synced: asyncio.Event
    queue: WorkQueue
    queues: QueueController
    holders: WorkQueue
    clock: Callable[[], float] = time.time

    def __post_init__(self) -> None:
        self._warned: dict[str, dict[str, float]] = defaultdict(dict)  # by set and pod: the end it was told
        self._refused: dict[str, dict[str, float]] = defaultdict(dict)  # by set and pod: when to try again

    async def run(self) -> None:
        await self.queue.run(self.reconcile, [*self.cache.pods.of_set, *self.cache.admissions.to_free])

    async def reconcile(self, uid: str) -> float:
        if uid in self.cache.admissions.to_free:
            await self.queues.run_cycle()
        wait, _ = await loop.run(uid, self.plan, self.execute, self.synced, self.queue)
        self.queues.enqueue_overstayers(uid)
        for member in ending.adopters(self.cache, uid, self.clock()):
            self.holders.enqueue(member.uid)
        here = self.cache.pods.of_set[uid]
        if warned := {pod: end for pod, end in self._warned.pop(uid, {}).items() if pod in here}:
            self._warned[uid] = warned
        if refused := self._refused.pop(uid, {}):
            self._refused[uid] = refused
        return min([wait.until, *refused.values()])

    def plan(self, uid: str) -> EndingAction | RequeueAt:
        now = self.clock()
        self._refused[uid] = {pod: at for pod, at in self._refused[uid].items() if now < at}
        return ending.next_action(self.cache, uid, self._warned[uid], self._refused[uid], now)

    async def execute(self, uid: str, action: EndingAction) -> None:
        async def evict(pod: Pod, message: str) -> None:
            if not await self.evictor.evict(pod, "window", "WindowEnded", message):
                self._refused[uid][pod.uid] = self.clock() + RETRY_SECONDS
                self.queues.note_unevictable(pod.uid)

        match action:
            case EvictOwners(ends):
                await parallelize(lambda each: evict(each[0], ending.notice(each[1], self.clock())), ends)
            case EvictOverstayers(pods):
                await parallelize(lambda pod: evict(pod, ending.LIMIT_NEEDED), pods)
                await self.queues.run_cycle()
            case UpdateOwners(memberships):
                await parallelize(lambda each: self.binder.update_membership(*each), memberships)
            case WarnOwners(ends):
                for pod, end in ends:
                    self.events.record(pod, "WindowEnding", ending.notice(end, self.clock()), warning=True)
                    self._warned[uid][pod.uid] = end
            case WithdrawWarnings(ends):
                for pod, end in ends:
                    self.events.record(
                        pod, "WindowChanged", f"dibs no longer evicts this pod at {instant(end)}"
                    )
                    del self._warned[uid][pod.uid]
