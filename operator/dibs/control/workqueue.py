"""A work queue, as in client-go: one reconcile at a time for each key, and a bounded number at once."""

import asyncio
import itertools
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from operator import length_hint
from typing import TypeVar

from dibs.cluster.client import ApiError
from dibs.scheduling import backoff

log = logging.getLogger(__name__)
T = TypeVar("T")
Reconcile = Callable[[str], Awaitable[float]]  # returns the time at which to reconcile the key again
PARALLEL = 16
URGENT, ORDINARY = 0, 1
# Timers run on the monotonic clock, so a long one would miss a step of the wall clock.
LONGEST_TIMER = 600
# Kopf holds back an object's later events until its handler returns, so a handler waits no longer than this.
HANDLER_SECONDS = 0.25


class Stale(Exception):
    """The cluster is ahead of the cache. The watch will bring the change."""


class WorkQueue:
    """Keys are dropped unless `run` is running, which it is only on the leader."""

    def __init__(self, workers: int, observe_seconds: Callable[[float], None] = lambda _: None) -> None:
        self.busy: set[str] = set()
        # If keys have groups, the groups take turns among the keys that are equally urgent.
        self.group_of: Callable[[str], str] | None = None
        self._workers = workers
        self._observe_seconds = observe_seconds
        self._tasks: asyncio.TaskGroup | None = None
        self._queue: asyncio.PriorityQueue[tuple[int, int, int, str]] = asyncio.PriorityQueue()
        self._order = itertools.count()
        self._turns: dict[tuple[int, str], int] = {}  # by urgency and group: the turn of its last key
        self._turn = {URGENT: 0, ORDINARY: 0}  # by urgency: the turn that is being served
        self._due: dict[str, int] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._failures: dict[str, int] = {}
        self._pausing = asyncio.Lock()

    def depth(self) -> int:
        return len(self._due)

    def enqueue(self, key: str, urgency: int = ORDINARY) -> None:
        if self._tasks and urgency < self._due.get(key, math.inf):
            self._due[key] = urgency
            if key not in self.busy:
                self._queue.put_nowait((urgency, self._next_turn(key, urgency), next(self._order), key))

    def _next_turn(self, key: str, urgency: int) -> int:
        """A group that has no key in the queue goes before those that have."""
        if self.group_of is None:
            return 0
        group = urgency, self.group_of(key)
        self._turns[group] = max(self._turns.get(group, -1) + 1, self._turn[urgency] - 1)
        return self._turns[group]

    async def run_if_queued(self, reconcile: Reconcile, key: str) -> None:
        """Reconcile an enqueued key at once. While all workers are busy, it stays in the queue."""
        if self._tasks and len(self.busy) < self._workers and self._claim(key):
            task = self._tasks.create_task(self._process(reconcile, key))
            await asyncio.wait([task], timeout=HANDLER_SECONDS)

    async def pause(self) -> None:
        """Yield to the event loop during long work. The lock lets one caller resume in each iteration."""
        async with self._pausing:
            await asyncio.sleep(0)

    async def drain(self) -> None:
        """Let the reconciles under way end, and begin no more."""
        self._tasks = None
        self._due.clear()
        while self.busy:
            await asyncio.sleep(0.01)

    async def run(self, reconcile: Reconcile, keys: Iterable[str] = ()) -> None:
        self._queue = asyncio.PriorityQueue()
        try:
            async with asyncio.TaskGroup() as self._tasks:
                for key in keys:
                    self.enqueue(key)
                for _ in range(self._workers):
                    self._tasks.create_task(self._work(reconcile))
                try:
                    await asyncio.Future()
                finally:
                    self._tasks = None
        finally:
            for timer in self._timers.values():
                timer.cancel()
            for each in (self._due, self._timers, self._failures, self.busy):
                each.clear()

    async def _work(self, reconcile: Reconcile) -> None:
        while True:
            urgency, turn, _, key = await self._queue.get()
            self._turn[urgency] = max(self._turn[urgency], turn)
            if self._queue.empty():
                self._turns.clear()
            if self._claim(key):
                await self._process(reconcile, key)
                await asyncio.sleep(0)

    def _claim(self, key: str) -> bool:
        if key in self.busy or self._due.pop(key, None) is None:
            return False
        if timer := self._timers.pop(key, None):
            timer.cancel()
        self.busy.add(key)
        return True

    async def _process(self, reconcile: Reconcile, key: str) -> None:
        began = time.monotonic()
        try:
            until = await reconcile(key)
            self._failures.pop(key, None)
        except Exception as error:  # One bad object must not stall the rest.
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            expected = isinstance(error, ApiError)
            if not (isinstance(error, Stale) and failures < 5):
                log.warning("Will try again: %s", error, exc_info=not expected, extra={"uid": key})
            until = time.time() + backoff.delay(failures, 0.1, 2 if expected else 10)
        self._observe_seconds(time.monotonic() - began)
        self.busy.discard(key)
        if key in self._due:
            self.enqueue(key, self._due.pop(key))
        elif until < math.inf:
            delay = min(until - time.time(), LONGEST_TIMER)
            self._timers[key] = asyncio.get_running_loop().call_later(delay, self.enqueue, key, URGENT)


async def parallelize(act: Callable[[T], Awaitable[object]], items: Iterable[T]) -> None:
    """Act on several items at once. An error stops its worker, and is raised when all have stopped."""
    pending, workers = iter(items), min(length_hint(items, PARALLEL), PARALLEL)

    async def work() -> None:
        for item in pending:
            await act(item)

    for outcome in await asyncio.gather(*(work() for _ in range(workers)), return_exceptions=True):
        if outcome:
            raise outcome
