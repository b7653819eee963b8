"""Carries out one action of a reservation's or a pod's plan: the write, and what to remember of it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import assert_never

from dibs.api import Role
from dibs.cluster.client import ApiError
from dibs.control.controllers.pod_scheduler import PodScheduler
from dibs.control.devices.writer import ClaimWriter
from dibs.control.workqueue import parallelize
from dibs.control.writers.binder import Binder
from dibs.control.writers.evictor import Evictor
from dibs.control.writers.placeholders import PlaceholderWriter, Refused
from dibs.control.writers.status import StatusWriter
from dibs.model import Cache, Pod, Reservation
from dibs.scheduling import actions, membership
from dibs.scheduling.actions import Action
from dibs.scheduling.context import ReconcileMemory
from dibs.scheduling.fit.reasons import UnfitReason

UNEVICTABLE_SECONDS = 30
MOST_CONFLICTS = 5
# The watch is usually a millisecond behind a reply. After a second, the reconcile backs off.
WATCH_PAUSES = (0.001, 0.002, 0.005, *[0.02] * 50)


@dataclass
class Executor:
    cache: Cache
    placeholders: PlaceholderWriter
    binder: Binder
    claims: ClaimWriter
    statuses: StatusWriter
    evictor: Evictor
    scheduler: PodScheduler
    clock: Callable[[], float] = time.time
    refused: asyncio.Event = field(default_factory=asyncio.Event)  # set when one of dibs's pods is refused
    memory: dict[str, ReconcileMemory] = field(default_factory=lambda: defaultdict(ReconcileMemory))

    async def execute(self, holder: str, action: Action) -> None:
        memory = self.memory[holder]
        match action:
            case actions.Create():
                await self._create(action, memory)
            case actions.Delete():
                await self._delete(action, memory)
            case actions.Bind():
                await self._bind(holder, action, memory)
            case actions.Evict():
                await self._evict(action, memory)
            case actions.Reclaim():
                await self._reclaim(action, memory)
            case actions.EndLoan(pod):
                await self.binder.end_loan(pod)
            case actions.AwaitWatch(version):
                await self._await_watch(version)
            case actions.MarkBridgeDone(bridge, at):
                await self.placeholders.mark_done(bridge, at)
            case actions.ReleaseBridge(bridge):
                await self.placeholders.release(bridge)
            case actions.AssumePod(pod, node):
                self.cache.assumed.assume(pod, holder, node)
            case actions.ForgetPod(pod, unfit_reason):
                memory.selected.difference_update(pod.claims)
                if unfit_reason and holder == pod.uid:
                    memory.fail(f"Node {pod.node} is {unfit_reason}", self.clock())
                self.scheduler.take_back(pod, holder, unfit_reason)
            case actions.Adopt(pods, reservation, replaces):
                for pod in pods:
                    await self.binder.adopt(pod, reservation, replaces)
            case actions.BindVolumes(pod, pairs):
                try:
                    await self.binder.bind_volumes(pairs)
                except ApiError as error:
                    refusal = UnfitReason("refused a volume by the API server", str(error))
                    await self.execute(holder, actions.ForgetPod(pod, refusal))
            case actions.SelectNode(claim, node):
                await self.binder.select_node(claim, node)
                memory.selected.add(claim.key)
            case actions.ClaimAction():
                await self._write_claim(action, memory)
            case actions.UpdateStatus(reservation, status):
                await self.statuses.write(reservation, status)
            case actions.SetPodCondition(pod, reason, message):
                await self.binder.explain(pod, reason, message)
            case actions.DeleteReservation(reservation):
                await self.statuses.remove(reservation)
            case actions.RequeueAt():
                pass
            case _:
                assert_never(action)

    async def _create(self, action: actions.Create, memory: ReconcileMemory) -> None:
        try:
            await self.placeholders.create(action)
        except Refused as error:
            memory.fail(str(error), self.clock())
            memory.refused_names.add(action.name)
            if error.denied and isinstance(action.holder, Reservation):
                self.cache.calendar.note_denial(self.cache.sets.get(action.holder.set))
            if not error.transient:
                memory.refusals += 1
                self.refused.set()
                if action.role is Role.BRIDGE:
                    memory.bridge_refusal = str(error)
            return
        memory.last_error = ""
        memory.refused_names.clear()
        avoided = filter(None, map(self.cache.nodes.get, action.avoid))
        memory.new_nodes.update(node.name for node in avoided if 0 < memory.asking_since <= node.created)
        if action.role is Role.BRIDGE:
            memory.bridge_refusal = ""
        if action.role is Role.HOLD:
            memory.owner_preempted_on, memory.hold_preempted = "", False
            memory.reset_node_search()

    async def _delete(self, action: actions.Delete, memory: ReconcileMemory) -> None:
        await self.placeholders.delete(pod := action.pod)
        if action.avoid:
            memory.avoid.add(pod.node)
            memory.note_discarded(pod.node, self.clock())
            memory.asking_since = memory.asking_since or pod.created
        if pod.unschedulable:
            memory.refused_avoiding, memory.ask_refused = pod.avoid, True
        if pod.node and pod.role is Role.STAND_IN:
            memory.vacated_at = self.clock()
        if action.yields:
            memory.give_way(self.clock())
        if pod.finished:
            memory.fail(f"Node {pod.node} failed the {pod.role}: {pod.failure}", self.clock())
        if action.refusal:
            memory.fail(action.refusal, self.clock())

    async def _write_claim(self, action: actions.ClaimAction, memory: ReconcileMemory) -> None:
        try:
            await self.claims.write(action)
        except ApiError as error:
            if not error.refused:
                raise
            memory.fail(f"The API server refused a write to a ResourceClaim: {error}", self.clock())
            memory.refusals += 1

    async def _await_watch(self, version: int) -> None:
        for pause in WATCH_PAUSES:
            if not self.cache.pods.has_watched(version):
                await asyncio.sleep(pause)

    async def _bind(self, holder: str, action: actions.Bind, memory: ReconcileMemory) -> None:
        joined: list[Pod] = []

        async def bind(pod: Pod) -> None:
            conflicts = memory.conflicts.pop(pod.uid, 0)
            try:
                if await self.binder.bind(pod, action.node, action.reservation):
                    joined.append(pod)
            except ApiError as error:
                # That is how a binding reports etcd's errors. Only one that lasts is a webhook's denial.
                if (error.reason == "Conflict" or error.ambiguous) and conflicts < MOST_CONFLICTS:
                    memory.conflicts[pod.uid] = conflicts + 1
                    raise
                if not (error.refused or error.ambiguous):
                    raise  # It may yet be applied, so the bridge stays until the answer is known.
                refusal = UnfitReason("refused a binding by the API server", str(error))
                self.scheduler.take_back(pod, holder, refusal)
                if action.reservation is None:
                    memory.fail(f"The API server refused the binding: {error}", self.clock())

        try:
            await parallelize(bind, action.pods)
        finally:
            self.binder.announce(joined, action.reservation)

    async def _evict(self, action: actions.Evict, memory: ReconcileMemory) -> None:
        victim, inside = action.pod, action.pod.reservation == action.reservation.uid
        where = f"in reservation {action.reservation.name}" if inside else f"on {victim.node}"
        if victim.role:
            self.note_preempted(victim)
        message = f"Preempted {where} for {action.displaced_by}"
        if not await self.evictor.evict(victim, "owner" if inside else "reservation", "Preempted", message):
            self._note_unevictable(victim, memory)

    async def _reclaim(self, action: actions.Reclaim, memory: ReconcileMemory) -> None:
        async def evict(entry: tuple[Pod, int]) -> None:
            borrower, grace = entry
            message = f"dibs evicts this pod with a grace period of {grace}s, as {action.cause}"
            if await self.evictor.evict(borrower, "loan", "Reclaimed", message, grace):
                self.binder.events.record(
                    action.reservation, "Reclaimed", f"Evicted {borrower.title}, as {action.cause}"
                )
            else:
                self._note_unevictable(borrower, memory)

        await parallelize(evict, action.graces)

    def _note_unevictable(self, victim: Pod, memory: ReconcileMemory) -> None:
        now = self.clock()
        memory.unevictable = {uid: until for uid, until in memory.unevictable.items() if now < until}
        memory.unevictable[victim.uid] = now + UNEVICTABLE_SECONDS
        calendar = self.cache.calendar
        calendar.unevictable = {uid: until for uid, until in calendar.unevictable.items() if now < until}
        calendar.unevictable[victim.uid] = now + 2 * UNEVICTABLE_SECONDS  # That outlasts the next try.

    def note_preempted(self, hold: Pod) -> None:
        reservation = self.cache.reservations.get(hold.holder)
        if reservation and membership.is_preemptible(self.cache, reservation):
            self.memory[reservation.uid].give_way(self.clock())
