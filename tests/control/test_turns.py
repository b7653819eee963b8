"""Namespaces take turns, in the calendar's line and in a work queue."""

import asyncio
import math

from dibs.control.bookings.line import BUSY_SHARE, FREE_TURNS, Line
from dibs.control.workqueue import WorkQueue


def test_busy_namespaces_alternate_and_are_not_starved_by_the_others():
    line = Line()
    for number in range(100):
        line.push(f"{(namespace := 'ab'[number // 50])}{number}", namespace, (number,))
    first = [line.pop()[0] for _ in range(2 * FREE_TURNS + 4)]
    assert first[:FREE_TURNS] == ["a"] * FREE_TURNS and first[-4:] in (["a", "b"] * 2, ["b", "a"] * 2)
    for number in range(100):
        line.push(f"c{number}", f"c{number}", (100,))
    assert sum(line.pop()[0] != "c" for _ in range(4 * BUSY_SHARE)) == 4


def test_a_key_of_another_group_passes_a_backlog():
    async def run():
        queue, done, drained = WorkQueue(1), [], asyncio.Event()
        queue.group_of = lambda key: key[0]

        async def reconcile(key):
            done.append(key)
            if key == "a5":
                queue.enqueue("b0")
            if len(done) == 21:
                drained.set()
            return math.inf

        running = asyncio.create_task(queue.run(reconcile, [f"a{number}" for number in range(20)]))
        await drained.wait()
        running.cancel()
        return done

    assert asyncio.run(run())[5:8] == ["a5", "b0", "a6"]
