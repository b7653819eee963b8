"""Gives notice to the pods of one node that a window will evict, and withdraws it."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from dibs.control.controllers import loop
from dibs.control.workqueue import WorkQueue, parallelize
from dibs.control.writers.binder import Binder
from dibs.control.writers.events import Events
from dibs.model import Cache
from dibs.scheduling.actions import RequeueAt
from dibs.scheduling.drain import notices
from dibs.scheduling.drain.notices import Notice, SetNotices


@dataclass
class NoticeController:
    cache: Cache
    binder: Binder
    events: Events
    synced: asyncio.Event
    queue: WorkQueue
    clock: Callable[[], float] = time.time

    async def run(self) -> None:
        await self.queue.run(self.reconcile, [*self.cache.pods.noticed])

    async def reconcile(self, node: str) -> float:
        wait, _ = await loop.run(node, self.plan, self.execute, self.synced, self.queue)
        return wait.until

    def plan(self, node: str) -> SetNotices | RequeueAt:
        return notices.next_action(self.cache, node, self.clock())

    async def execute(self, _: str, action: SetNotices) -> None:
        await parallelize(self._write, action.notices)

    async def _write(self, notice: Notice) -> None:
        if await self.binder.set_notice(notice.pod, notice.leave_by):
            reason = "LeaveBy" if notice.leave_by else "NoticeWithdrawn"
            self.events.record(notice.pod, reason, notice.message, warning=bool(notice.leave_by))
