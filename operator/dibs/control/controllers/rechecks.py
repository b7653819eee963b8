"""Requeues objects that wait for a change anywhere in the cluster, such as room on any node.

After a change, one of each group that waits for the same thing is enqueued, and more if it made progress.

That happens at most every 2 to 5 s, so a quiet cluster costs nothing. A preemption under way is looked at
twice a second.
"""

import asyncio
import time
from collections.abc import Callable, Hashable
from itertools import islice
from typing import Generic, TypeVar

from dibs.model import Cache
from dibs.scheduling.actions import Recheck

T = TypeVar("T", bound=Hashable)
# A change seldom comes alone.
DELAY_SECONDS = 0.1
# With very many groups each is enqueued less often, so that they take a bounded share of the time.
SECONDS_PER_GROUP = 0.01


class Rechecks(Generic[T]):
    def __init__(self, cache: Cache, enqueue: Callable[[T], None]) -> None:
        self._enqueue = enqueue
        self._groups: dict[Recheck, dict[T, None]] = {}
        self._group_of: dict[T, Recheck] = {}
        self._enqueued: set[T] = set()
        self._current: dict[Recheck, float] = {}  # when each was planned, if nothing has changed since
        self._timers: dict[Recheck, asyncio.TimerHandle] = {}
        for store in cache.stores:
            store.listeners.append(self._changed)

    def note(self, waiter: T, group: Recheck | None, acted: bool = False) -> None:
        """Take in the outcome of a plan that was made just now."""
        before = self._group_of.get(waiter)
        if before and before != group:
            self._leave(waiter, before)
        if group and before != group:
            if group not in self._groups:
                self._current[group] = time.monotonic()
            self._groups.setdefault(group, {})[waiter] = None
            self._group_of[waiter] = group
        if waiter in self._enqueued:
            self._enqueued.remove(waiter)
            if before and (acted or before != group):
                self._enqueue_some(before, 2)

    def _leave(self, waiter: T, group: Recheck) -> None:
        del self._group_of[waiter], self._groups[group][waiter]
        if not self._groups[group]:
            del self._groups[group]
            self._current.pop(group, None)
            if timer := self._timers.pop(group, None):
                timer.cancel()

    def _changed(self, old: object, new: object) -> None:
        if not self._current or old == new:
            return
        loop, now = asyncio.get_running_loop(), time.monotonic()
        spacing = SECONDS_PER_GROUP * len(self._groups)
        for place, (group, planned_at) in enumerate(self._current.items()):
            soonest = DELAY_SECONDS + SECONDS_PER_GROUP * place
            delay = max(planned_at + max(group.seconds, spacing) - now, soonest)
            self._timers[group] = loop.call_later(delay, self._fire, group)
        self._current.clear()

    def _fire(self, group: Recheck) -> None:
        del self._timers[group]
        self._current[group] = time.monotonic()
        self._enqueue_some(group, 1)

    def _enqueue_some(self, group: Recheck, count: int) -> None:
        """Rotate the waiters, so that one that is stuck cannot block its group."""
        waiters = self._groups.get(group, {})
        for waiter in list(islice(waiters, count)):
            waiters[waiter] = waiters.pop(waiter)
            self._enqueued.add(waiter)
            self._enqueue(waiter)
