"""dibs's controllers and writers on a cluster in memory, one action at a time.

A toy kube-scheduler fills any room at once, and never preempts.
"""

import asyncio
from collections import Counter, defaultdict
from unittest.mock import Mock

from dibs.api import names
from dibs.api.names import Role
from dibs.control.bookings.wiring import Bookings
from dibs.control.controllers.pod_scheduler import PodScheduler
from dibs.control.controllers.reservation import ReservationController
from dibs.control.controllers.reservation_queue import QueueController
from dibs.control.controllers.reservation_set import SetController
from dibs.control.devices.writer import ClaimWriter
from dibs.control.executor import Executor
from dibs.control.protection import PREEMPT, Preempt, ProtectionController
from dibs.control.settings import Settings
from dibs.control.triggers import Triggers
from dibs.control.workqueue import WorkQueue
from dibs.control.writers.binder import Binder
from dibs.control.writers.events import Events
from dibs.control.writers.evictor import Evictor
from dibs.control.writers.placeholders import PlaceholderWriter
from dibs.control.writers.status import StatusWriter
from dibs.model import amounts, terms
from dibs.model.custom_resource import instant
from dibs.scheduling import actions
from dibs.scheduling.bookings.booking_plan import BookingAction
from dibs.scheduling.bookings.ending import EndingAction
from dibs.scheduling.drain.notices import SetNotices
from dibs.scheduling.pod import schedule
from dibs.scheduling.pod.schedule import Outcome
from dibs.scheduling.protection.lapses import MarkPod
from tests.fake.client import FakeClient
from tests.fake.cluster import HOLDS, FakeCluster

MOST_STEPS = 150
RETENTION = 3600
SETTINGS = Settings(holds_namespace=HOLDS, hold_host_ports=True)
FULL = "0/1 nodes are available."


def load(pods):
    return sum((Counter({**each.requests, "pods": 1000}) for each in pods), Counter())


class Scheduler(PodScheduler):
    """Without its loop: `decide` goes through all pods at once, and a back-off never ends."""

    def __init__(self, cache, clock):
        super().__init__(cache, None, None, None, None, None)
        self._results, self._failed, self._now = {}, defaultdict(dict), clock

    def decide(self):
        cache, self._results = self.cache, {}
        for uid, each in cache.pods.waiting.items():
            if uid not in cache.assumed.holder_of:
                self._results[uid] = result = schedule.decide(
                    cache, each, self._now(), self._failed[uid], True
                )
                if result.gang:
                    for seat in result.gang:
                        cache.assumed.assume(*seat)
                elif result.outcome is Outcome.JOIN:
                    cache.assumed.assume(each, result.info.reservation.uid, result.info.node.name)
                elif result.info:
                    cache.assumed.propose(each, result.info.reservation.uid)

    def result(self, uid):
        return self._results.get(uid)

    def take_back(self, pod, holder, unfit_reason):
        self.cache.assumed.forget(pod.uid)
        if unfit_reason:
            self._failed[pod.uid][holder] = unfit_reason


class Simulation(FakeCluster):
    def __init__(self, *manifests, linger=0, **config):
        self.linger, self.log, self.client = linger, [], FakeClient(self)
        super().__init__(*manifests, **config)

    def restart(self):
        super().restart()
        cache, client, synced, clock = self.cache, self.client, asyncio.Event(), lambda: self.now
        synced.set()
        holders, sets, events = WorkQueue(1), WorkQueue(1), Events(client)
        statuses, self.scheduler = StatusWriter(client, cache, events), Scheduler(cache, clock)
        placeholders = PlaceholderWriter(client, cache, SETTINGS)
        writers = (
            placeholders,
            Binder(client, cache, events),
            ClaimWriter(client, cache, placeholders),
            statuses,
        )
        evictor = Evictor(client, cache, events, Mock())
        executor = Executor(cache, *writers, evictor, self.scheduler, clock, memory=self.memory)
        self.reservations = ReservationController(executor, holders, synced, RETENTION)
        self.queues = QueueController(cache, statuses, synced, holders, sets, clock)
        self.sets = SetController(
            client, cache, statuses, events, synced, RETENTION, sets, self.queues, clock
        )
        Triggers(cache, self.reservations, self.scheduler, self.sets, self.queues).listen()
        self.bookings = Bookings(
            self.sets, evictor, placeholders, holders, lambda _, workers: WorkQueue(workers)
        )
        self.protection = ProtectionController(cache, writers[1], evictor, synced, WorkQueue(1), clock)
        list(self.reservations.resume(self.linger))
        asyncio.run(self.queues.begin())
        self.bookings.calendar.begin()

    def next_action(self, uid="r"):
        return self.reservations.plan(uid)

    def admit(self):
        self.queues.enqueue(*self.cache.sets)
        for uid in self.cache.pods.of_set:
            self.queues.enqueue_overstayers(uid)
        return asyncio.run(self.queues.run_cycle())

    def pods_on(self, name):
        return [each for each in self.cache.pods.values() if each.node == name and not each.finished]

    def fits(self, name, pods):
        room = self.cache.nodes[name].allocatable
        return all(used <= room.get(key, 1000 * ("/TCP" in key)) for key, used in load(pods).items())

    def own_pods(self):
        return sorted(
            (str(each.role), amounts.describe(each.requests), each.node)
            for each in self.cache.pods.values()
            if each.role
        )

    def schedule(self):
        """What kube-scheduler would do. Among equals strangers go first, which is the worst for dibs."""
        pending = [each for each in self.cache.pods.values() if not each.node]
        for each in sorted(pending, key=lambda each: (-each.priority, each.role is not None)):
            if each.scheduler != names.DEFAULT_SCHEDULER:
                continue
            for name, target in self.cache.nodes.items():
                allowed = not target.unavailable and terms.selects_node(each.spec, name, target.labels)
                if (
                    allowed
                    and not self._repelled(each, name)
                    and self.fits(name, [*self.pods_on(name), each])
                ):
                    self.patch(each.uid, spec={"nodeName": name}, status={"conditions": []})
                    break
            else:
                if not each.unschedulable:
                    self._explain(each, "Unschedulable", FULL)

    def _repelled(self, waiting, name):
        return any(
            term.selects(other.labels) and other.namespace in term.namespaces
            for term in waiting.repels
            for other in self.pods_on(name)
        )

    def _explain(self, waiting, reason, message):
        condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
        self.patch(waiting.uid, status={"conditions": [condition]})

    async def answer_all(self):
        """Let the calendar answer all that waits."""
        for _ in range(MOST_STEPS * 100):
            await self.queues.run_cycle()
            if not await self.bookings.calendar.step():
                return
        raise AssertionError("the calendar does not rest")

    def _plans(self):
        cache = self.cache
        if cache.bookings or any(each.schedule or each.confirmation for each in cache.sets.values()):
            asyncio.run(self.answer_all())
        if cache.queues or cache.sets or cache.config.queue_required:
            self.admit()
        for uid in list(cache.sets):
            yield uid, self.sets.plan(uid)
        for uid in dict.fromkeys([*cache.bookings, *cache.sets.of_booking]):
            yield uid, self.bookings.bookings.plan(uid)
        for uid in [*cache.pods.of_set, *cache.admissions.to_free]:
            yield uid, self.bookings.endings.plan(uid)
        for name in sorted({*cache.pods.noticed}.union(*cache.calendar.crowded.values())):
            yield name, self.bookings.notices.plan(name)
        for key in [*cache.pods.with_owner_class, PREEMPT]:
            yield key, self.protection.plan(key)
        self.scheduler.decide()
        for uid in dict.fromkeys([*cache.reservations, *cache.pods.of_holder, *cache.pods.waiting]):
            yield uid, self.reservations.plan(uid)

    def step(self):
        """Let the scheduler work, then take one step of dibs's. False if dibs has nothing to do."""
        self.schedule()
        for holder, step in self._plans():
            if not isinstance(step, actions.RequeueAt):
                self.log.append(self.carry_out(holder, step))
                for name in self.cache.nodes:
                    counted = [each for each in self.pods_on(name) if each.role is not Role.BRIDGE]
                    assert self.fits(name, counted), f"{name} is overbooked after {self.log}"
                return True
        return False

    def settle(self, seconds=0):
        """Let time pass, run until dibs rests, and tell what it did."""
        self.now += seconds
        start = len(self.log)
        while self.step():
            assert len(self.log) < start + MOST_STEPS, f"no rest: {self.log[-20:]}"
        return self.log[start:]

    def run_until(self, entry):
        while self.log[-1:] != [entry]:
            assert self.step() and len(self.log) < MOST_STEPS, f"no {entry!r} in {self.log}"

    def terminate(self, uid):
        self.patch(uid, metadata={"deletionTimestamp": instant(self.now)})

    def carry_out(self, holder, action):
        """Execute the action, and return a few words for it."""
        if isinstance(action, EndingAction):
            executor = self.bookings.endings
        elif isinstance(action, SetNotices):
            executor = self.bookings.notices
        elif isinstance(action, MarkPod | Preempt):
            executor = self.protection
        elif isinstance(action, BookingAction):
            executor = self.bookings.bookings
        else:
            executor = self.sets if holder in self.cache.sets else self.reservations.executor
        asyncio.run(executor.execute(holder, action))
        match action:
            case actions.Create(role, requests=requests):
                return f"{'low ' * action.low_priority}{role} {amounts.describe(requests) or 'slot'}"
            case actions.Delete(gone):
                return f"delete {gone.role}"
            case actions.Evict(victim):
                return f"evict {victim.name}"
            case actions.Bind(coming, name):
                return f"bind {', '.join(each.name for each in coming)} to {name}"
            case actions.MarkBridgeDone():
                return "spend"
            case actions.ReleaseBridge():
                return "release"
            case actions.AssumePod(_, name):
                return f"commit to {name}"
            case actions.ForgetPod(refused):
                return f"refuse {refused.name}"
            case actions.Adopt(adopted):
                return f"adopt {', '.join(each.name for each in adopted)}"
            case actions.BindVolumes(_, pairs):
                return f"bind {', '.join(volume.name for volume, _ in pairs)}"
            case actions.SelectNode(_, name):
                return f"select {name}"
            case actions.UpdateStatus():
                return "report {}/{}".format(*self.phase(holder))
            case actions.SetPodCondition(_, reason):
                return f"explain {reason}"
            case actions.DeleteReservation():
                return "remove"
        return type(action).__name__

    def the(self, role):
        (found,) = (each for each in self.cache.pods.values() if each.role == role)
        return found
