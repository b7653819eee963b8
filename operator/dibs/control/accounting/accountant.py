"""Enters each change into the ledger at the time that it is seen, and stores the ledger now and then.

A write comes 2 s after a change, with all that has changed meanwhile. For a record above 40 KB, it waits a
second for each 20 KB. The first write of a day also stores the days that are over.

The leader keeps a copy of each record, and makes a deleted one again: the present within 5 s, and a day's
within 45 s. Once it finds one gone, it checks them all. These checks are reads. A record that is deleted
while no replica leads, or just before the leader is killed, is lost.

A present record that is restored from a backup is added to what the leader has counted, within 5 s. The
leader tells it from its own by `histories`, so a second restore adds nothing. Its rates apply from its
`since` until the new cluster began to count. An uninstall clears the rates and keeps the history, and after a
removal without the cleanup, a reinstall counts the gap at the stored rates.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from dibs.cluster.accounting import DAYS, PRESENT, Archive, Unreadable
from dibs.cluster.client import ApiError
from dibs.cluster.pacing import paced
from dibs.control.workqueue import WorkQueue
from dibs.model import Cache, Node, Pod, Reservation, ReservationSet
from dibs.model.accounting.ledger import Ledger
from dibs.model.accounting.records import NOTHING, Account, Figures, Key, Progress, Starts
from dibs.model.devices.claims import Claim
from dibs.model.store import changes, latest
from dibs.scheduling import backoff
from dibs.scheduling.accounting.rates import Rates
from dibs.scheduling.accounting.starts import Judge

log = logging.getLogger(__name__)

# The wait between a change and its write. It is longer for a large record, as etcd keeps each version.
PAUSE_SECONDS = 2
BYTES_PER_SECOND = 20_000
LONGEST_RETRY_SECONDS = 60
# How often the leader checks that the present record exists, and how many days' records it checks with it.
EXISTS_SECONDS = 5
DAYS_A_CHECK = 10


class Accountant:
    def __init__(
        self, cache: Cache, archive: Archive, observe: Callable[[Account, Starts], None] = lambda *_: None
    ) -> None:
        """`observe` gets each start once it is stored, as the next leader judges an unstored one again."""
        self._cache, self._archive, self._observe = cache, archive, observe
        self._judge: Judge | None = None
        self._sets = WorkQueue(1)
        self._unsaved_starts: list[tuple[Account, Starts]] = []
        self._ledger = Ledger(None)
        self._leading, self._leading_since = False, 0.0
        self._changed_at: dict[
            str, float
        ] = {}  # by reservation, borrower, or pod whose protection has lapsed
        self._changed, self._unsaved, self._saving = asyncio.Event(), asyncio.Event(), asyncio.Lock()
        self._size = 0
        self.copied = asyncio.Event()  # set while the archive has a copy of each record
        self._restored_backup = False  # its days may come after its present, and are then still to be copied
        cache.pods.listeners.append(self._pod_changed)
        cache.reservations.listeners.append(self._reservation_changed)
        cache.sets.listeners.append(self._set_changed)
        cache.nodes.listeners.append(self._node_changed)
        cache.devices.claims.listeners.append(self._claim_changed)

    def rates(self) -> Figures:
        return self._ledger.rates

    async def run(self) -> None:
        """For as long as this replica leads."""
        self._leading_since = time.time()
        self._ledger, self._leading = await _load_patiently(self._archive), True
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._enter_changes())
                group.create_task(self._sets.run(self._enter_starts, self._cache.sets))
                group.create_task(self._keep_saving())
                group.create_task(self._keep_restoring())
        finally:
            self._ledger, self._leading = Ledger(None), False
            self._judge, self._unsaved_starts = None, []
            self._changed_at.clear()
            self._unsaved.clear()
            self.copied.clear()
            self._archive.copies.clear()  # Another leader may write newer records.

    async def flush(self) -> bool:
        """Store what has changed or was deleted, if anything, and return whether all is stored."""
        restored = await self._restore([PRESENT])
        return await self._save() and restored

    async def _save(self) -> bool:
        async with self._saving:
            if not self._unsaved.is_set():
                return True
            ledger = self._ledger
            try:
                await self._add_restored()
                self._unsaved.clear()
                if self._judge and not self._sets.depth():
                    self._judge.forget_ended(time.time())
                days, present = ledger.to_store(time.time())
                starts = list(self._unsaved_starts)
                self._size = await self._archive.write(days, present)
            except ApiError as error:
                log.warning("Cannot store the accounting records: %s", error)
                self._unsaved.set()
                return False
            ledger.forget_before(present.since.date())
            del self._unsaved_starts[: len(starts)]
            for start in starts:
                self._observe(*start)
            return True

    async def _add_restored(self) -> None:
        """Add the history of a present record that comes from a backup. The caller holds the lock."""
        ledger = self._ledger
        try:
            restored = await self._archive.replaced_present() if self._leading else None
        except Unreadable:
            self._unsaved.set()
            return
        if restored is None:
            return
        self._unsaved.set()
        now = time.time()
        if (missing := ledger.missing_from(restored, now)) is None:
            return
        # A day that the ledger has stored and forgotten is written again, so it must be whole.
        forgotten = []
        for day in filter(ledger.has_forgotten, (record.day for record in missing)):
            with suppress(Unreadable):
                forgotten.append(await self._archive.day(day))
        for record in filter(None, [*forgotten, *missing]):
            ledger.add(record)
        ledger.histories = [*(ledger.histories or [now]), *restored.histories]
        self._restored_backup = True
        log.info("Added the accounting records of a backup")

    async def _enter_changes(self) -> None:
        ledger, rates, at = self._ledger, Rates(self._cache), time.time()
        # Only the whole sum can be compared with what the last leader has stored.
        pods = self._cache.pods
        lapsed = (uid for node in pods.lapsed for uid in pods.lapsed[node])
        async for uid in paced([*pods.of_holder, *lapsed, *self._borrowers_in(pods.of_holder)]):
            _update(rates, uid)
        if sum(ledger.set_rate(key, rates.of(key), at) for key in rates.keys() | ledger.rates.keys()):
            self._unsaved.set()
        while await self._changed.wait():
            self._changed.clear()
            due, self._changed_at = self._changed_at, {}
            async for uid, at in paced(due.items()):
                if sum(ledger.set_rate(key, rates.of(key), at) for key in _update(rates, uid)):
                    self._unsaved.set()

    async def _enter_starts(self, uid: str) -> float:
        ledger, now = self._ledger, time.time()
        if self._judge is None:
            if not (uid in self._cache.sets and self._cache.sets[uid].confirmation):
                return math.inf  # A cluster without windows needs no record of them.
            if ledger.progress is None:
                ledger.progress = Progress(began=self._leading_since)
                self._unsaved.set()
            self._judge = Judge(self._cache, ledger.progress)
        starts, look_at = self._judge.update(uid, now)
        if starts:
            ledger.count_starts(starts, now)
            self._unsaved_starts += starts
            self._unsaved.set()
        return look_at

    async def _keep_saving(self) -> None:
        failures = 0
        while await self._unsaved.wait():
            pause = backoff.delay(failures, PAUSE_SECONDS, LONGEST_RETRY_SECONDS)
            await asyncio.sleep(max(pause, self._size / BYTES_PER_SECOND))
            failures = 0 if await self._save() else failures + 1

    async def _keep_restoring(self) -> None:
        while not await self._copy_days():
            await asyncio.sleep(LONGEST_RETRY_SECONDS)
        self.copied.set()
        while True:
            backup_came, self._restored_backup = self._restored_backup, False
            for first in range(0, len(DAYS), DAYS_A_CHECK):
                await asyncio.sleep(EXISTS_SECONDS)
                await self._restore([PRESENT, *DAYS[first : first + DAYS_A_CHECK]])
            if backup_came and not await self._copy_days():
                self._restored_backup = True

    async def _copy_days(self) -> bool:
        """Read the days that earlier leaders have stored, and return whether that has worked."""
        try:
            for name in DAYS:
                await self._restore_one(name)
        except ApiError as error:
            log.warning("Cannot read the accounting records: %s", error)
            return False
        return True

    async def _restore(self, names: Iterable[str]) -> bool:
        """Take in a backup, make the deleted records again, and return whether that has worked."""
        try:
            async with self._saving:
                await self._add_restored()
            for name in names:
                if name in self._archive.copies and await self._restore_one(name):
                    for other in list(self._archive.copies):  # They are seldom deleted alone.
                        await self._restore_one(other)
                    break
        except ApiError as error:
            log.warning("Cannot check or restore the accounting records: %s", error)
            return False
        return True

    async def _restore_one(self, name: str) -> bool:
        async with self._saving:
            if restored := await self._archive.restore(name):
                log.warning("The ConfigMap %s was deleted, and is made again", name)
            return restored

    def _borrowers_in(self, holders: Iterable[str]) -> list[str]:
        of_holder = self._cache.pods.of_holder
        return [pod.uid for uid in holders for pod in of_holder[uid].values() if pod.borrows]

    def _note(self, holders: Iterable[str]) -> None:
        uids = [*filter(None, holders)] if self._leading else []
        for uid in (*uids, *self._borrowers_in(uids)):
            self._changed_at.setdefault(uid, time.time())
            self._changed.set()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (old and old.holder) or (new and new.holder):
            self._note(pod.holder for pod, _ in changes(old, new))
        if any(pod.lapse or pod.borrows for pod, _ in changes(old, new)):
            self._note([latest(old, new).uid])

    def _reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        self._note([latest(old, new).uid])

    def _set_changed(self, old: ReservationSet | None, new: ReservationSet | None) -> None:
        self._sets.enqueue(latest(old, new).uid)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old != new:
            pods = self._cache.pods.on_node[latest(old, new).name].values()
            self._note([*(pod.holder for pod in pods), *(pod.uid for pod in pods if pod.lapse)])

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        self._note(uid for claim, _ in changes(old, new) for uid in self._cache.devices.holders_of(claim))


async def close(archive: Archive) -> None:
    """For an uninstall: the history stays, and nothing more adds up."""
    ledger, now = await _load(archive), time.time()
    progress, ledger.progress = ledger.progress, None
    if sum(ledger.set_rate(key, NOTHING, now) for key in list(ledger.rates)) or progress:
        await archive.write(*ledger.to_store(now))


def _update(rates: Rates, uid: str) -> set[Key]:
    try:
        return rates.update(uid)
    except Exception:  # One bad object must not stop the leader.
        log.exception("Cannot account for a reservation", extra={"uid": uid})
        return set()


async def _load(archive: Archive) -> Ledger:
    try:
        return Ledger(await archive.present())
    except Unreadable as error:
        log.warning("Accounting goes on without its latest record: %s", error)
        return Ledger(None)


async def _load_patiently(archive: Archive) -> Ledger:
    failures = 0
    while True:
        try:
            return await _load(archive)
        except ApiError as error:
            log.warning("Cannot read the accounting records: %s", error)
            await asyncio.sleep(backoff.delay(failures, PAUSE_SECONDS, LONGEST_RETRY_SECONDS))
            failures += 1
