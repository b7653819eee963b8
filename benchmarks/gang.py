"""A large set, beside as many plain pods."""

import asyncio
import time
from statistics import median

from benchmarks import cluster, timing
from benchmarks.cluster import PATIENCE_SECONDS, Cluster
from benchmarks.contestants import NOW, SIMULATED, Scheduler, pod
from benchmarks.figures import Figure, Result, progress
from dibs.api import names
from dibs.cluster import kinds

PER_NODE = 5


async def assemble(live: Cluster, name: str, count: int) -> float:
    """Seconds from creating the set until it is Available."""
    await asyncio.to_thread(live.sandbox.operator.start)
    await asyncio.sleep(timing.REFILL_SECONDS)
    template = {"spec": {"containers": pod(name, "1")["spec"]["containers"], **SIMULATED}}
    spec = {
        "owners": [{"labelSelector": {"matchLabels": {"app": name}}}],
        "tasks": [{"name": "work", "replicas": count, "template": template}],
    }
    head = {"apiVersion": names.OWN_API_VERSION, "kind": "ReservationSet", "metadata": {"name": name}}
    path, started = kinds.SETS.path(name=name), time.perf_counter()
    await live.call("POST", kinds.SETS.path(), {**head, "spec": spec})
    async with asyncio.timeout(PATIENCE_SECONDS):
        while (await live.call("GET", path)).get("status", {}).get("phase") != "Available":
            await asyncio.sleep(0.1)
    seconds = time.perf_counter() - started
    progress(f"set of {count}: {seconds:.2f} s")
    await live.until(lambda: len(live.pods) == count, "the bridges to go")
    await asyncio.to_thread(live.sandbox.operator.stop)
    await live.call("DELETE", kinds.PODS.path(names.HOLDS_NAMESPACE), NOW)
    await live.call("DELETE", kinds.RESERVATIONS.path())
    await live.call("DELETE", path)
    await live.until(lambda: not live.pods, "the holds to go")
    return seconds


async def run(quick: bool) -> Result:
    nodes, rounds = (4, 1) if quick else (100, 3)
    count = PER_NODE * nodes
    plain, sets = [], []
    async with cluster.start(nodes) as live, live.watching():
        for number in range(rounds):
            plain.append(count / await timing.burst(Scheduler(live), timing.slots(count, nodes, 1000)))
            sets.append(await assemble(live, f"gang-{number}", count))
    figures = [
        Figure(f"{count} plain pods bound", median(plain), "s"),
        Figure(f"Set of {count} Available", median(sets), "s"),
        Figure("Set / plain pods", median(sets) / median(plain), "x", "at most", 2),
    ]
    return Result(figures, {"plain_seconds": plain, "set_seconds": sets})
