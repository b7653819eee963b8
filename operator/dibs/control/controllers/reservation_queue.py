"""Reconciles all ReservationQueues at once: it runs the admission cycle, and writes their status."""

import asyncio
import functools
import itertools
import math
import time
from collections import Counter
from collections.abc import Callable

from dibs.control.workqueue import WorkQueue, parallelize
from dibs.control.writers.status import StatusWriter
from dibs.model import Cache, Node, Reservation, queues
from dibs.scheduling.admission import admit, demands
from dibs.scheduling.admission.demands import Demand

ALL = "queues"  # the only key of its work queue
# An admission cycle goes through all demands, so it may take only this share of the time.
TIME_SHARE = 0.2
# After this long, the reading of demands lets other tasks run.
SLICE_SECONDS = 0.01


def _resources(node: Node | None) -> Counter[str]:
    """What a node lends counts even while that is 0, as it comes and goes with the load."""
    if node is None:
        return Counter()
    lent = node.offer.names.values() if node.offer else ()
    return Counter(name for name, amount in node.capacity.items() if amount or name in lent)


def _has_shrunk(old: queues.Admission, new: queues.Admission | None) -> bool:
    return new is None or new.until < old.until or not new.covers(old.queue, old.amount)


class QueueController:
    def __init__(
        self,
        cache: Cache,
        statuses: StatusWriter,
        synced: asyncio.Event,
        holders: WorkQueue,
        sets: WorkQueue,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.queue = WorkQueue(1)
        self._cache, self._statuses, self._synced = cache, statuses, synced
        self._holders, self._sets, self._clock = holders, sets, clock
        # After a cycle: called with each set in its `to_free`, and called if pods take less of a queue.
        self.on_overstayers: list[Callable[[str], None]] = []
        self.on_released: list[Callable[[], None]] = []
        self._demands: dict[str, Demand] = {}
        self._at_window_edge = False  # a window may have opened or ended since the last cycle
        self._stale: set[str] = set()  # the reservations and sets whose demand may have changed
        self._found: admit.AdmissionCycle | None = None  # None once a demand or a queue has changed
        self._aliases = cache.device_aliases  # as the demands were read
        self._on_nodes = sum(map(_resources, cache.nodes.values()), Counter[str]())  # nodes, by resource

    def enqueue(self, *uids: str) -> None:
        """Read the demands of these reservations or sets again."""
        cache = self._cache
        for uid in uids:
            asker = cache.reservations.get(uid) or cache.sets.get(uid)
            if uid in self._demands or (asker and (cache.config.queue_required or asker.queue)):
                self._stale.add(uid)
                self.enqueue_pods(uid)
                if isinstance(asker, Reservation) and asker.set in cache.sets:
                    self._stale.add(asker.set)
                self.queue.enqueue(ALL)
            else:
                self._stale.discard(uid)

    def enqueue_pods(self, *owner_groups: str) -> None:
        """Read again what these pods take of a queue by themselves."""
        pods = self._cache.pods
        for uid in owner_groups:
            running = any(not pod.role for pod in pods.of_holder[uid].values()) or pods.with_owner_class[uid]
            for key in demands.keys_of_pods(uid):
                if running or key in self._demands:
                    self._stale.add(key)
                    self.queue.enqueue(ALL)
                else:
                    self._stale.discard(key)  # A standby never reads them.

    def enqueue_overstayers(self, rsvset: str) -> None:
        self.enqueue_pods(*{pod.holder for pod in self._cache.pods.of_set[rsvset].values()})

    async def begin(self) -> None:
        """Run this before any reconcile, or reservations would delete their asks as not admitted."""
        self._cache.admissions.replace({}, {}, {}, {})
        self._demands, self._found = {}, None
        self._cache.admissions.unread = self._stale = set(demands.everyone(self._cache))
        await self.run_cycle()

    async def run_cycle(self) -> admit.AdmissionCycle:
        pause_at = time.monotonic() + SLICE_SECONDS
        for uid in list(self._stale):
            self._read(uid)
            if time.monotonic() > pause_at:
                await asyncio.sleep(0)
                pause_at = time.monotonic() + SLICE_SECONDS
        # From here on nothing else runs, so the decision is about one moment.
        for uid in list(self._stale):
            self._read(uid)
        if self._at_window_edge:
            self._read_ended_windows()
        if self._found is None:
            self._found = admit.decide(self._cache, self._demands.values(), self._clock())
            self._publish(self._found)
        return self._found

    def _read(self, uid: str) -> None:
        self._stale.discard(uid)
        demand = demands.of(self._cache, uid, self._clock())
        if demand != (before := self._demands.pop(uid, None)):
            self._found = None
        if demand:
            self._demands[uid] = demand
        self._at_window_edge |= demands.marks_window_edge(before, demand)

    def _read_ended_windows(self) -> None:
        """Overstayers take the place of their members in one cycle, whichever timer fires first."""
        for key in demands.of_ended_windows(self._cache, self._clock()):
            self._read(key)
        self._at_window_edge = False

    def _publish(self, found: admit.AdmissionCycle) -> None:
        admissions = self._cache.admissions
        granted, waits = admissions.granted, admissions.waits
        admissions.replace(found.admissions | found.shares, dict(found.waits), found.admitted, found.to_free)
        admissions.unevictable = {uid for uid in admissions.unevictable if uid in self._cache.pods}
        for uid, admission in admissions.granted.items():
            if granted.get(uid) != admission or waits.get(uid) != admissions.waits.get(uid):
                self._enqueue_asker(uid)
        for uid, listener in itertools.product(found.to_free, self.on_overstayers):
            listener(uid)
        if any(
            demands.of_pods(key) and _has_shrunk(was, admissions.granted.get(key))
            for key, was in granted.items()
        ):
            for released in self.on_released:
                released()

    def _enqueue_asker(self, uid: str) -> None:
        if not demands.of_pods(uid):
            (self._sets if uid in self._cache.sets else self._holders).enqueue(uid)

    async def reconcile(self, _: str) -> float:
        await self._synced.wait()
        cache, began = self._cache, time.monotonic()
        found, now = await self.run_cycle(), self._clock()
        wanted = (
            (each, admit.queue_status(cache, each, found, self._on_nodes, now))
            for each in cache.queues.values()
        )
        changed = [(queue, status) for queue, status in wanted if queue.status != status]
        spent = time.monotonic() - began
        await parallelize(lambda pair: self._statuses.write(*pair), changed)
        await asyncio.sleep(min(spent / TIME_SHARE, 1))
        return math.inf

    def note_unevictable(self, overstayer: str) -> None:
        """No confirmed set waits for this pod any longer."""
        if overstayer not in self._cache.admissions.unevictable:
            self._cache.admissions.unevictable.add(overstayer)
            self.note_queue(edited=True)

    def note_node(self, old: Node | None, new: Node | None) -> None:
        before = set(self._on_nodes)
        self._on_nodes += _resources(new)
        self._on_nodes -= _resources(old)
        if before != set(self._on_nodes):
            self.queue.enqueue(ALL)

    def note_queue(self, edited: bool) -> None:
        self.queue.enqueue(ALL)
        if edited:
            self._found = None
        if self._aliases != self._cache.device_aliases:
            self._aliases = self._cache.device_aliases
            self._stale.update(demands.everyone(self._cache))

    def enqueue_within(self, queue: str) -> None:
        @functools.cache
        def within(name: str) -> bool:
            line = queues.ancestors(self._cache.queues, name)
            return queue in (line.missing, *(each.name for each in line.queues))

        self.enqueue_where(lambda each: within(each.queue))

    def enqueue_where(self, concerns: Callable[[Reservation], bool]) -> None:
        """Their demands, their asks and their warnings may all be out of date."""
        members = (task.member for rsvset in self._cache.sets.values() for task in rsvset.tasks)
        # A task's member template has the uid of its set.
        for each in filter(concerns, (*self._cache.reservations.queued.values(), *members)):
            self.enqueue(each.uid)
            self._enqueue_asker(each.uid)
