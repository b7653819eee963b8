"""Long work in slices, as the webhook, the probes and the Lease share the event loop with it."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
SLICE_SECONDS = 0.005


class Pace:
    """`pause` tells for how long to leave the event loop to others after a slice."""

    def __init__(self, pause: Callable[[], float] = lambda: 0) -> None:
        self._pause, self._pause_at = pause, time.monotonic() + SLICE_SECONDS
        self.paused = 0.0  # in seconds, so far

    async def keep(self) -> None:
        """Let other tasks run, if the slice is over."""
        if (began := time.monotonic()) >= self._pause_at:
            await asyncio.sleep(self._pause())
            self.paused += time.monotonic() - began
            self._pause_at = time.monotonic() + SLICE_SECONDS


async def paced(items: Iterable[T], pace: Pace | None = None) -> AsyncIterator[T]:
    """The items as they are now. Other tasks run between slices, and may change where they came from."""
    pace, rest = pace or Pace(), deque(items)
    del items  # so that a page of a list is freed item by item
    while rest:
        yield rest.popleft()
        await pace.keep()
