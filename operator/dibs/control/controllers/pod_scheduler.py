"""The scheduler loop: it assumes pending pods into reservations, highest priority first.

It binds nothing. The reservation's reconcile finds the assumed pod, and hands the room over.
"""

import asyncio
import heapq
import logging
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from dibs.cluster.pacing import Pace, paced
from dibs.control.controllers.rechecks import Rechecks
from dibs.control.controllers.scheduling_queue import LENDERS, Group, QueuedPod, SchedulingQueue
from dibs.control.workqueue import ORDINARY, URGENT, WorkQueue
from dibs.control.writers.binder import Binder
from dibs.control.writers.events import Events
from dibs.model import Cache, Pod, Reservation
from dibs.model.owner_matcher import Rule
from dibs.scheduling.actions import Recheck
from dibs.scheduling.conditions import Reason
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.pod import notices, schedule
from dibs.scheduling.pod.schedule import Outcome, ScheduleResult
from dibs.scheduling.reservation import prepare_handover

log = logging.getLogger(__name__)

# A reservation that was applied together with its pod may reach dibs a little later than the pod.
GRACE_SECONDS = 0.25
# How long a new pod waits for a reservation that is being placed.
PATIENCE_SECONDS = 5
# For changes far from the reservation, such as a pod that leaves its zone.
RECHECK_SECONDS = 5
EXPLAIN_SECONDS = 1
# For so long, a pod that would get only the brief message waits for it behind reconciles. A large gang
# is then bound without a write for each pod to say that it waits.
BRIEF_SECONDS = 60
# For a pod that matches more reservations than this, only those that have changed are tried again.
MANY = 50
EXPLAINED = (Outcome.WAIT, Outcome.PREEMPT, Outcome.VOLUMES, Outcome.CLAIMS, Outcome.DECLINE)


@dataclass
class PodScheduler:
    cache: Cache
    binder: Binder
    events: Events
    synced: asyncio.Event
    holders: WorkQueue
    observe_handover: Callable[[float], None]

    def __post_init__(self) -> None:
        self._backlog = SchedulingQueue(self.cache)
        # Due in the next pass: pods, groups, and reservations with the rules and name that find their groups.
        self._due: set[str] = set()
        self._due_groups: set[Group] = set()
        self._changed: dict[str, set[Rule | str]] = {}
        self._work: asyncio.Event | None = None  # None unless the loop runs
        self._label_keys = 0
        self._explainers = WorkQueue(4)
        self._rechecks = Rechecks[Group](self.cache, self._enqueue_group)

    def result(self, uid: str) -> ScheduleResult | None:
        return queued.result if (queued := self._backlog.pods.get(uid)) else None

    def enqueue(self, *pods: str) -> None:
        if self._work:
            self._due.update(pods)
            self._work.set()

    def enqueue_anew(self, pods: Iterable[str]) -> None:
        """After a change that is not one of a reservation, so that all reservations are tried again."""
        for uid in pods if self._work else ():
            self.enqueue(uid)
            if (queued := self._backlog.pods.get(uid)) and queued.group:
                queued.group.changed = None

    def enqueue_owners(self, rules: Iterable[Rule]) -> None:
        self.enqueue_anew(pod.uid for rule in rules for pod in self.cache.matcher.waiting_for(rule))

    def reconsider(self, *reservations: str) -> None:
        """Try these reservations again for the pods that wait for them."""
        for reservation in filter(None, map(self.cache.reservations.get, reservations)):
            self._note_change(reservation)

    def note_pod(self, old: Pod | None, new: Pod | None) -> None:
        queued = self._forget(old.uid) if old and old.uid not in self.cache.pods.waiting else None
        if queued and queued.assumed_at and new and new.reservation and not new.borrows:
            self.observe_handover(time.time() - queued.assumed_at)
        if self._label_keys != len(self.cache.placed.repelled_keys):
            # Some anti-affinity uses a new label key, so regroup all waiting pods.
            self._label_keys = len(self.cache.placed.repelled_keys)
            self.enqueue(*self.cache.pods.waiting)
        if self._work and new and (notice := notices.of(self.cache, old, new)):
            self.events.record(new, *notice, warning=True, once=True)

    def note_reservation(self, old: Reservation | None, new: Reservation | None) -> None:
        if old and new and old.reason == Reason.HOLD_REFUSED and new.ready:
            for group in self._backlog.followers([*new.rules, *new.known_as]):
                # A pod that is backing off is alone in its group.
                self._backlog.pods[group.queue[0][-1]].failed.forget(new.uid)
        for reservation in filter(None, (old, new)):
            self._note_change(reservation)
        # A new owner rule can split a group, so regroup the pods that it matches.
        added = set(new.rules).difference(old.rules if old else ()) if new and self._work else ()
        self.enqueue_owners(rule for rule in added if len(self.cache.matcher.having(rule)) == 1)

    def take_back(self, pod: Pod, holder: str, unfit_reason: UnfitReason | None) -> None:
        self.cache.assumed.forget(pod.uid)
        if waiting := self.cache.pods.waiting.get(pod.uid):
            queued = self._backlog.add(waiting, time.time())
            queued.result = None
            queued.failed.add(holder, unfit_reason, time.time())
            self._leave(pod.uid)
            self.enqueue(pod.uid)
        self.reconsider(holder)

    async def run(self) -> None:
        self._work = asyncio.Event()
        self.enqueue(*self.cache.pods.waiting)
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._explainers.run(self._explain, self.cache.pods.waiting))
                while await self._work.wait():
                    await self.synced.wait()
                    self._work.clear()
                    await self._pass()
        finally:
            self._work = None
            for uid in list(self._backlog.pods):
                self._forget(uid)

    async def _pass(self) -> None:
        """Go through the groups that something has happened to, pod by pod in the order of their priority."""
        due, groups, changed = self._due, self._due_groups, self._changed
        self._due, self._due_groups, self._changed = set(), set(), {}
        waiting = filter(None, map(self.cache.pods.waiting.get, due))
        async for pod in paced(sorted(waiting, key=lambda pod: (pod.created, pod.version))):
            if group := self._add_to_group(pod.uid):
                groups.add(group)
        async for uid, subjects in paced(changed.items()):
            for group in self._backlog.followers(subjects):
                groups.add(group)
                if group.changed is not None:
                    group.changed = {*group.changed, uid} if len(group.changed) < MANY else None
        heapq.heapify(heap := [(group.queue[0], id(group), group) for group in groups if group.queue])
        pace = Pace()
        while heap:
            group = heapq.heappop(heap)[2]
            if group.queue and self._schedule_first(group) and group.queue:
                heapq.heappush(heap, (group.queue[0], id(group), group))
            await pace.keep()

    def _add_to_group(self, uid: str) -> Group | None:
        if (pod := self.cache.pods.waiting.get(uid)) is None or self._leave_if_assumed(uid):
            return None
        queued = self._backlog.add(pod, now := time.time())
        before = queued.group
        group = self._backlog.enter(pod, now < queued.since + PATIENCE_SECONDS, now)
        self._drop_if_empty(before)
        if queued.timer:
            queued.timer.cancel()
        times = queued.since + GRACE_SECONDS, queued.since + PATIENCE_SECONDS, queued.failed.next_end(now)
        if (when := min(each for each in times if each > now)) < math.inf:
            queued.timer = asyncio.get_running_loop().call_later(when - now, self.enqueue, uid)
        return group

    def _schedule_first(self, group: Group) -> bool:
        """Decide on a group's first pod. Return whether it has left the group, so that the next is due."""
        cache, uid = self.cache, group.queue[0][-1]
        if self._leave_if_assumed(uid):
            return True
        pod, queued = cache.pods.waiting[uid], self._backlog.pods[uid]
        try:
            result = self._decide(group, pod, queued)
        except Exception:
            log.exception("Cannot decide on a pod", extra={"pod": pod.title})
            self._rechecks.note(group, Recheck(group, RECHECK_SECONDS))
            return False
        if result.gang:
            return self._assume_gang(result)
        if (info := result.info) and info.node:
            if info.reservation.uid in self._changed:
                return False  # In the next pass, a more important pod gets its chance first.
            self.holders.enqueue(info.reservation.uid, URGENT)
            if result.outcome in (Outcome.JOIN, Outcome.BORROW):
                cache.assumed.assume(
                    pod, info.reservation.uid, info.node.name, result.outcome is Outcome.BORROW
                )
                queued.assumed_at = time.time()
                self._publish(uid, result)
                return self._leave_if_assumed(uid)
            cache.assumed.propose(pod, info.reservation.uid)
        if (result.info or result.non_preempting) and not group.alone:
            queued.alone = True
            self._publish_to_group(self._add_to_group(uid) or group, result)
            return True
        self._publish_to_group(group, result)
        return False

    def _assume_gang(self, result: ScheduleResult) -> bool:
        """In one step, so that no other pod takes the room of one of them. Return whether that is done."""
        if any(seat.reservation in self._changed for seat in result.gang):
            self.enqueue(*(seat.pod.uid for seat in result.gang))
            return False
        for pod, reservation, node in result.gang:
            self.cache.assumed.assume(pod, reservation, node)
            self.holders.enqueue(reservation, URGENT)
            self._backlog.add(pod, time.time()).assumed_at = time.time()
            self._publish(pod.uid, ScheduleResult(Outcome.JOIN))
            self._leave(pod.uid)
        return True

    def _decide(self, group: Group, pod: Pod, queued: QueuedPod) -> ScheduleResult:
        cache, last, now = self.cache, group.result, time.time()
        failed = queued.failed.active(now)
        # Try only the reservations that have changed, unless that could send a new pod to a stand-in.
        stands = last and not group.alone and (last.outcome is Outcome.WAIT or not group.fresh)
        many = sum(len(cache.matcher.having(rule)) for rule in cache.matcher.rules_of(pod)) > MANY
        if last and stands and many and group.changed is not None and not (pod.group or pod.is_borrower):
            found = schedule.decide(cache, pod, now, failed, group.patient, among=group.changed)
            if found.outcome is Outcome.JOIN:
                return found
            if not (found.info or found.non_preempting or found.transient or last.transient):
                return last
        return schedule.decide(cache, pod, now, failed, group.patient)

    def _publish_to_group(self, group: Group, result: ScheduleResult) -> None:
        """Give the result to those pods of the group for which it is new."""
        last, result = group.result, result._replace(info=None)
        brief = result._replace(message=result.brief or result.message)
        same = last and last._replace(message=last.brief or last.message) == brief
        changed = group.fresh | (group.detailed if last != result else set())
        group.result, group.changed, group.fresh = result, set(), set()
        grace_began = time.time() - GRACE_SECONDS
        for uid in changed if same else [order[-1] for order in group.queue]:
            due = result.outcome is Outcome.LEAVE or self._backlog.pods[uid].since <= grace_began
            if due and uid not in self.cache.assumed.holder_of:
                self._publish(uid, result if uid in group.detailed else brief)
        left = result.outcome is Outcome.LEAVE
        self._rechecks.note(group, None if left else Recheck(group, RECHECK_SECONDS))

    def _publish(self, uid: str, result: ScheduleResult) -> None:
        self._backlog.pods[uid].result = result._replace(info=None)
        if result.outcome is Outcome.STAND_IN or self.cache.pods.of_holder[uid]:
            self.holders.enqueue(uid, ORDINARY)
        if result.outcome in EXPLAINED:
            self._explainers.enqueue(uid)

    def _leave_if_assumed(self, uid: str) -> bool:
        if assumed := uid in self.cache.assumed.holder_of:
            self._leave(uid)
        return assumed

    def _leave(self, uid: str) -> None:
        if queued := self._backlog.pods.get(uid):
            group = queued.group
            self._backlog.leave(uid)
            self._drop_if_empty(group)

    def _drop_if_empty(self, group: Group | None) -> None:
        if group and not group.queue:
            self._rechecks.note(group, None)

    def _forget(self, uid: str) -> QueuedPod | None:
        self._leave(uid)
        if (queued := self._backlog.pods.pop(uid, None)) and queued.timer:
            queued.timer.cancel()
        return queued

    async def _explain(self, uid: str) -> float:
        pod, queued = self.cache.pods.waiting.get(uid), self._backlog.pods.get(uid)
        if not (pod and queued and queued.result and queued.result.outcome in EXPLAINED):
            return math.inf
        outcome, message = queued.result.outcome, queued.result.message
        if time.time() < queued.explained_at + EXPLAIN_SECONDS:
            return queued.explained_at + EXPLAIN_SECONDS
        if (
            message == queued.result.brief
            and self.holders.busy
            and time.time() < queued.since + BRIEF_SECONDS
        ):
            return time.time() + EXPLAIN_SECONDS
        if prepare_handover.pod_condition(self.cache, pod, outcome, message):
            queued.explained_at = time.time()
            await self.binder.explain(pod, outcome, message)
        elif not self.cache.config.only_dibs_binds(pod) and message != queued.explained:
            # Its condition is kube-scheduler's to write.
            queued.explained, queued.explained_at = message, time.time()
            self.events.record(pod, outcome, message, warning=True, once=True)
        return math.inf

    def _enqueue_group(self, group: Group) -> None:
        if self._work:
            group.changed = None
            self._due_groups.add(group)
            self._work.set()

    def _note_change(self, reservation: Reservation) -> None:
        if self._work and self.cache.pods.waiting:
            subjects = self._changed.setdefault(reservation.uid, set())
            subjects.update(reservation.rules, reservation.known_as)
            subjects.update([LENDERS] if reservation.status.reclaim_within else ())
            self._work.set()
