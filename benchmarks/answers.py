"""From creating a Booking until it has the condition Confirmed: one at a time, and 50 at once."""

import asyncio
import time
from statistics import median

from benchmarks import cluster
from benchmarks.cluster import Cluster
from benchmarks.figures import Figure, Result
from dibs.model.custom_resource import instant

API, HOUR = "/apis/dibs.dev/v1alpha1", 3600
BOOKINGS = f"{API}/namespaces/default/bookings"
POLL_SECONDS = 0.05


async def slowest_answer(live: Cluster, names: list[str], start: float) -> float:
    """Each wants one of the 4 nodes, and 8 at a time want the same hour. So about half get a no."""

    async def create(number: int) -> None:
        template = {"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": 8}}}]}}
        when = {
            "startsAt": instant(start + number // 8 * HOUR),
            "duration": "1h",
            "leadTime": "0s",
        }
        spec = {"tasks": [{"name": "work", "template": template}], "schedule": when}
        head = {"apiVersion": "dibs.dev/v1alpha1", "kind": "Booking", "metadata": {"name": names[number]}}
        await live.call("POST", BOOKINGS, {**head, "spec": spec})

    began = time.perf_counter()
    await cluster.in_lanes(create, range(len(names)))
    async with asyncio.timeout(cluster.PATIENCE_SECONDS):
        while not all("status" in each for each in (await live.call("GET", BOOKINGS))["items"]):
            await asyncio.sleep(POLL_SECONDS)
    spent = time.perf_counter() - began
    await live.call("DELETE", BOOKINGS)
    while (await live.call("GET", f"{API}/reservationsets"))["items"]:
        await asyncio.sleep(POLL_SECONDS)
    return spent


async def run(quick: bool, runs: int) -> list[Result]:
    results, tomorrow = [], int(time.time()) + 24 * HOUR
    async with cluster.start(4) as live:
        await asyncio.to_thread(live.sandbox.operator.start)
        head = {"apiVersion": "dibs.dev/v1alpha1", "kind": "ReservationQueue", "metadata": {"name": "team"}}
        await live.call("POST", f"{API}/reservationqueues", {**head, "spec": {"namespaces": ["default"]}})
        for _ in range(runs):
            single = [await slowest_answer(live, ["one"], tomorrow) for _ in range(3 if quick else 20)]
            burst = await slowest_answer(live, [f"b{number}" for number in range(50)], tomorrow)
            figures = Figure("One, median", median(single), "s", "under", 2)
            results.append(Result([figures, Figure("The last of 50 at once", burst, "s", "under", 2)]))
    return results
