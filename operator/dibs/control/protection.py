"""Marks the pods that the class dibs-owner does not protect, and preempts them for kube-scheduler."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from dibs.control.controllers import loop
from dibs.control.controllers.rechecks import Rechecks
from dibs.control.workqueue import WorkQueue
from dibs.control.writers.binder import Binder
from dibs.control.writers.evictor import Evictor
from dibs.model import Cache, Pod, Queue, Reservation, ReservationSet
from dibs.model.store import changes, latest
from dibs.scheduling.actions import Recheck, RequeueAt
from dibs.scheduling.protection import lapses, preemption
from dibs.scheduling.protection.lapses import MarkPod
from dibs.scheduling.protection.preemption import Preemption

# The key under which it preempts. Each other key is the `owner_group` of some pods.
PREEMPT = "preempt"
RECHECK = Recheck(PREEMPT, 1)


@dataclass(frozen=True)
class Preempt:
    preemption: Preemption
    despite_budget: bool


@dataclass
class ProtectionController:
    cache: Cache
    binder: Binder
    evictor: Evictor
    synced: asyncio.Event
    queue: WorkQueue
    clock: Callable[[], float] = time.time

    def __post_init__(self) -> None:
        self._guarded: set[str] = set()  # the victims whose eviction was refused, since dibs last had none
        self._lapsed_at: dict[str, float] = {}  # by pod, for those that have lapsed under this process
        self._rechecks = Rechecks[str](self.cache, self.queue.enqueue)
        self.cache.pods.listeners.append(self._pod_changed)
        self.cache.reservations.listeners.append(self._reservation_changed)
        self.cache.sets.listeners.append(self._set_changed)
        self.cache.queues.listeners.append(self._queue_changed)

    async def run(self) -> None:
        await self.queue.run(self.reconcile, [*self.cache.pods.with_owner_class, PREEMPT])

    async def reconcile(self, key: str) -> float:
        wait, _ = await loop.run(key, self.plan, self.execute, self.synced, self.queue)
        self._rechecks.note(key, wait.recheck)
        return wait.until

    def plan(self, key: str) -> MarkPod | Preempt | RequeueAt:
        cache, now = self.cache, self.clock()
        if key != PREEMPT:
            return lapses.next_action(cache, key, now)
        if due := preemption.next_preemption(cache, self._guarded, now):
            # Other holds of its set may be on their way out, and their room would do for the preemptor.
            if now < (settled_at := self._lapsed_at.get(due.victim.uid, 0) + preemption.SETTLE_SECONDS):
                return RequeueAt(settled_at)
            return Preempt(due, due.victim.uid in self._guarded)
        self._guarded.clear()
        settled = (pod.created + preemption.SETTLE_SECONDS for pod in preemption.preemptors(cache))
        until = min((moment for moment in settled if moment > now), default=math.inf)
        return RequeueAt(until, RECHECK if any(cache.pods.lapsed) else None)

    async def execute(self, _: str, action: MarkPod | Preempt) -> None:
        if isinstance(action, MarkPod):
            message = lapses.message(action.pod, action.lapse) if action.lapse else ""
            await self.binder.mark_protection(action.pod, action.lapse or "", message)
            return
        victim, preemptor = action.preemption
        # The victim's team may not see another's pods.
        named = f"pod {preemptor.name}" if preemptor.namespace == victim.namespace else "a pod"
        message = f"Preempted on {victim.node} for {named} of priority {preemptor.priority}. "
        message += lapses.message(victim, victim.lapse)
        if action.despite_budget:
            await self.evictor.delete(victim, "unprotected", "Preempted", message)
        elif not await self.evictor.evict(victim, "unprotected", "Preempted", message):
            self._guarded.add(victim.uid)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod, _ in changes(old, new):
            if pod.has_owner_class and pod.node:
                self.queue.enqueue(pod.owner_group)
        if old and not new:
            self._lapsed_at.pop(old.uid, None)
        if old and new and new.lapse and old.protected and old.holder:
            self._lapsed_at[new.uid] = self.clock()
        if new and new.lapse and not (old and old.lapse):
            self.queue.enqueue(PREEMPT)

    def _reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        if self.cache.pods.with_owner_class[uid := latest(old, new).uid]:
            self.queue.enqueue(uid)

    def _set_changed(self, old: ReservationSet | None, new: ReservationSet | None) -> None:
        if _end_of_protection(old) != _end_of_protection(new):
            for pod in self.cache.pods.of_set[latest(old, new).uid].values():
                self._pod_changed(pod, pod)

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if (old and (old.parent, old.evicts)) != (new and (new.parent, new.evicts)):
            for owner_group in self.cache.pods.with_owner_class:
                self.queue.enqueue(owner_group)


def _end_of_protection(rsvset: ReservationSet | None) -> object:
    return rsvset and (rsvset.times, rsvset.status.expires_at, rsvset.spec_error, rsvset.queue)
