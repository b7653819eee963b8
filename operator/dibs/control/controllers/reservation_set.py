"""Reconciles one ReservationSet.

It makes or deletes 128 members at a time, and is then looked at again.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from dibs.api import Json
from dibs.cluster import kinds
from dibs.cluster.client import JSON_PATCH, UNREACHABLE, ApiError, Client, ignoring
from dibs.control.controllers import loop
from dibs.control.controllers.rechecks import Rechecks
from dibs.control.controllers.reservation_queue import QueueController
from dibs.control.workqueue import WorkQueue, parallelize
from dibs.control.writers.events import Events
from dibs.control.writers.status import StatusWriter
from dibs.model import Cache, Reservation
from dibs.model.sets import Task
from dibs.scheduling.context import Context, ReconcileMemory
from dibs.scheduling.plans import set_plan
from dibs.scheduling.plans.set_plan import CreateMembers, DeleteAll, SetAction, UpdateMembers, UpdateSetStatus
from dibs.scheduling.sets import member_summary

# Each plan looks at all of a set's members, so let their changes add up between two.
PAUSE_PER_MEMBER = 0.00025


@dataclass
class SetController:
    client: Client
    cache: Cache
    statuses: StatusWriter
    events: Events
    synced: asyncio.Event
    retention: float
    queue: WorkQueue
    queues: QueueController
    clock: Callable[[], float] = time.time

    def __post_init__(self) -> None:
        self._memory: dict[str, ReconcileMemory] = defaultdict(ReconcileMemory)
        self._rechecks = Rechecks[str](self.cache, self.queue.enqueue)

    async def reconcile(self, uid: str) -> float:
        wait, _ = await loop.run(uid, self.plan, self.execute, self.synced, self.queue)
        self._rechecks.note(uid, wait.recheck)
        if uid in self.cache.sets:
            self.queues.enqueue(uid)
        else:
            self._memory.pop(uid, None)
        await asyncio.sleep(min(PAUSE_PER_MEMBER * len(self.cache.reservations.members[uid]), 1))
        return wait.until

    def plan(self, uid: str) -> SetAction:
        ctx = Context(self.clock(), self._memory[uid], retention=self.retention)
        return set_plan.next_action(self.cache, uid, ctx)

    def note_edit(self, uid: str) -> None:
        """An edit may have mended what was refused, so it ends the back-off."""
        self._memory.pop(uid, None)

    async def execute(self, uid: str, action: SetAction) -> None:
        memory = self._memory[uid]
        try:
            match action:
                case CreateMembers(manifests):
                    await parallelize(self._create_member, manifests)
                    memory.last_error = ""
                case UpdateMembers(members, task, window_start):
                    await parallelize(lambda member: self._update_member(member, task, window_start), members)
                    memory.last_error = ""
                case DeleteAll(surplus):
                    await parallelize(self.statuses.remove, surplus)
                case UpdateSetStatus(rsvset, status):
                    memory.counted_at = self.clock()
                    warning = "" if rsvset.booking else set_plan.late(rsvset.status, status)
                    if await self.statuses.write(rsvset, status) and warning:
                        self.events.record(rsvset, "NotWhole", warning, warning=True)
        except ApiError as error:
            if error.code in (UNREACHABLE, 404, 409) or not isinstance(action, CreateMembers | UpdateMembers):
                raise
            memory.fail(f"The API server refused a member: {error}", self.clock())
            if error.refused:
                self.cache.calendar.note_denial(self.cache.sets.get(uid))

    async def _create_member(self, manifest: Json) -> None:
        with ignoring(409):
            self.cache.reservations.take(await self.client.create(kinds.RESERVATIONS.path(), manifest))
            return
        path = kinds.RESERVATIONS.path(name=manifest["metadata"]["name"])
        self.cache.reservations.assume(await self.client.get(path))

    async def _update_member(self, member: Reservation, task: Task, window_start: str) -> None:
        index = member.slot.index if member.slot else 0
        metadata, spec = task.manifest["metadata"], task.manifest["spec"]
        fields = {
            "/metadata/uid": member.uid,
            "/metadata/labels": metadata["labels"],
            "/metadata/annotations": metadata["annotations"]
            | member_summary.slot_annotations(task, index, window_start),
            **{f"/spec/{key}": spec.get(key) for key in ("owners", "allocateOnce", "allocatePolicy")},
        }
        patch = [{"op": "add", "path": path, "value": value} for path, value in fields.items()]
        # To remove a field fails if it is absent, so it is added first.
        patch += [{"op": "remove", "path": path} for path, value in fields.items() if value is None]
        raw = await self.client.patch(kinds.RESERVATIONS.path(name=member.name), patch, JSON_PATCH)
        self.cache.reservations.assume(raw)
