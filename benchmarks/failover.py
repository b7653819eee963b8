"""From a signal to the leader until the standby has bound an owner."""

import asyncio
import os
import signal
import time

from benchmarks import cluster, timing
from benchmarks.contestants import Dibs
from benchmarks.figures import Figure, Result
from dibs.sandbox.waiting import wait_for

TARGETS = {signal.SIGTERM: 3, signal.SIGKILL: 20}


async def run(quick: bool) -> Result:
    rounds = 1 if quick else 3
    seconds: dict[str, list[float]] = {each.name: [] for each in TARGETS}
    async with cluster.start(2, webhook=True) as live, live.watching():
        dibs, room = Dibs(live), timing.slots(2 * rounds, 2, 1000)
        await dibs.prepare(room)
        leader, standby = live.sandbox.operator, live.sandbox.new_operator()
        for slot, sign in zip(room, [*TARGETS] * rounds, strict=True):
            await asyncio.to_thread(standby.start)
            began = time.perf_counter()
            os.kill(leader.pid, sign)
            # An owner that came sooner might still be bound by the old leader.
            await asyncio.to_thread(wait_for, lambda it=standby: it.metrics()["dibs_leader"], "a new leader")
            await timing.one(dibs, slot)
            seconds[sign.name].append(live.bound_at[slot.name] - began)
            await asyncio.to_thread(leader.stop)
            leader, standby = standby, leader
    figures = [
        Figure(f"After {sign.name}, the most of {rounds}", max(seconds[sign.name]), "s", "under", limit)
        for sign, limit in TARGETS.items()
    ]
    return Result(figures, seconds)
