"""Reconciles one holder: a reservation, or a pod that has a stand-in."""

import asyncio
from collections.abc import Iterator

from dibs.api import Role
from dibs.control.controllers import loop
from dibs.control.controllers.rechecks import Rechecks
from dibs.control.executor import Executor
from dibs.control.workqueue import URGENT, WorkQueue
from dibs.model import Pod
from dibs.scheduling.actions import Action, RequeueAt
from dibs.scheduling.context import Context
from dibs.scheduling.lending import loans
from dibs.scheduling.plans import reservation_plan, stand_ins

WORKERS = 16
# A preemptor is nominated right after its victims are deleted.
NOMINATION_SECONDS = 2


class ReservationController:
    def __init__(self, executor: Executor, queue: WorkQueue, synced: asyncio.Event, retention: float) -> None:
        self.queue = queue
        self.executor = executor
        self._cache, self._scheduler, self._memory = executor.cache, executor.scheduler, executor.memory
        self._synced = synced
        self._retention = retention
        self._linger = 0.0
        self._draining = False
        self._rechecks = Rechecks[str](self._cache, queue.enqueue)

    async def reconcile(self, uid: str) -> float:
        wait, acted = await loop.run(uid, self.plan, self.executor.execute, self._synced, self.queue)
        self._rechecks.note(uid, wait.recheck, acted)
        self._drop_memory(uid)
        if acted:
            self._scheduler.reconsider(uid)
        return wait.until

    def plan(self, uid: str) -> Action:
        cache, memory = self._cache, self._memory[uid]
        ctx = Context(self.executor.clock(), memory, self._linger, self._retention)
        if self._draining and not self._bridged(uid):
            return RequeueAt()
        if uid not in cache.reservations:
            return stand_ins.next_action(cache, uid, self._scheduler.result(uid), ctx)
        memory.closed_at = (memory.closed_at or ctx.now) if cache.info(uid).closes_node else None
        return reservation_plan.next_action(cache, uid, ctx)

    async def run(self, linger: float) -> None:
        try:
            await self.queue.run(self.reconcile, self.resume(linger))
        finally:
            for uid in [*self._cache.assumed.holder_of, *self._cache.assumed.proposed]:
                self._cache.assumed.forget(uid)

    def resume(self, linger: float) -> Iterator[str]:
        """Assume the owners of unfinished bridges again, and yield every uid that is to be reconciled."""
        cache, self._linger = self._cache, linger
        for bridge in [each for node in cache.pods.bridges for each in cache.pods.bridges[node].values()]:
            uids = () if bridge.done_at else (*bridge.for_pods, *bridge.awaited_by)
            for owner in filter(None, map(cache.pods.waiting.get, uids)):
                cache.assumed.assume(
                    owner, bridge.holder, bridge.node, loans.would_borrow(cache, owner, bridge.holder)
                )
            self.queue.enqueue(bridge.holder, URGENT)
        yield from (*cache.reservations, *cache.pods.of_holder)
        yield from (*cache.pods.closing, *cache.devices.claims.of_holder)

    async def drain(self) -> None:
        """Finish the handovers that are running. The next leader picks up any other bridge."""
        self._draining = True
        await self.queue.drain()

    def note_refusal(self, refusal: str) -> None:
        """Take in the outcome of a dry run of holds and bridges. A change concerns every holder."""
        if refusal != self._cache.refusal:
            self._cache.record_refusal(refusal)
            for memory in self._memory.values():
                memory.retry_at = 0
            for uid in (*self._memory, *self._cache.reservations):
                self.queue.enqueue(uid)

    def note_owner(self, owner: Pod) -> None:
        """Record the first owner of an allocateOnce reservation, and a preemption: the pod may soon go."""
        if (reservation := self._cache.reservations.get(owner.reservation)) and reservation.live:
            memory = self._memory[reservation.uid]
            if reservation.once and not owner.borrows:
                memory.first_owner = memory.first_owner or owner
            if owner.preempted:
                memory.nomination_due = self.executor.clock() + NOMINATION_SECONDS
                memory.owner_preempted_on = owner.node

    def note_edit(self, uid: str) -> None:
        """An edit may have mended what was refused, so it ends the back-off."""
        if memory := self._memory.get(uid):
            memory.last_error, memory.retry_at = "", 0
            memory.reset_node_search()

    def sweep(self) -> None:
        """A standby never reconciles, so this drops its memory of deleted holders."""
        for uid in {*self._cache.pods.departed, *self._memory}:
            self._drop_memory(uid)

    def _bridged(self, uid: str) -> bool:
        pods = self._cache.pods
        return bool(pods.closing[uid]) or any(pod.role is Role.BRIDGE for pod in pods.of_holder[uid].values())

    def _drop_memory(self, uid: str) -> None:
        cache, reservation = self._cache, self._cache.reservations.get(uid)
        if not self._bridged(uid):
            cache.pods.departed.drop(uid)
        if (memory := self._memory.get(uid)) and memory.selected:
            memory.selected &= {key for pod in cache.assumed.by_holder[uid].values() for key in pod.claims}
        live = reservation.live if reservation else uid in cache.pods.waiting
        if not (live or cache.devices.claims.of_holder[uid] or cache.pods.closing[uid]):
            self._memory.pop(uid, None)
