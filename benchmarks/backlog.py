"""What reservations and pods that wait cost an unrelated owner, and the operator at rest."""

import asyncio
import time
from statistics import median, quantiles
from typing import NamedTuple

from benchmarks import cluster, contestants, timing, usage, writes
from benchmarks.cluster import PATIENCE_SECONDS, Cluster, Invalid, in_lanes
from benchmarks.contestants import PODS, REQUIRES_RESERVATION, RESERVATIONS, BareScript, Dibs, Slot, pod
from benchmarks.figures import Figure, Result, progress
from dibs.cluster import kinds
from dibs.sandbox.nodes import manifest

# Nothing that is timed goes through kube-scheduler, so it may turn the backlog down faster.
SCHEDULER_QPS = 1000
FULL = {"pool": "full"}
GAP_SECONDS = 0.02
# An operator that is slow, or never rests, gets its figures all the same.
SAMPLING_SECONDS = 20
SETTLING_SECONDS = 60


class Size(NamedTuple):
    waiting: int
    full_nodes: int
    samples: int
    rest_seconds: int


class Backlog(NamedTuple):
    name: str
    pods: bool  # for each reservation, a pod that requires one
    template: dict[str, int]
    values: list[str]


BACKLOGS = (
    Backlog("Waiting pods", True, {}, []),
    Backlog("Priorities", False, {"priority": 100}, ["preemption.enabled=true"]),
)


class Unrelated(Dibs):
    """Owners of the reusable reservation that has the name of their slot's node."""

    async def submit(self, slot: Slot) -> None:
        labels = {"labels": {"app": slot.node}}
        await self.cluster.call("POST", PODS, pod(slot.name, slot.cpu, labels, schedulerName="dibs"))

    async def settle(self, slot: Slot) -> None:
        await self.joins(slot.name)


async def fill(live: Cluster, count: int) -> None:
    """Add nodes of which a priority of 100 could free one half."""

    async def add(name: str) -> None:
        node = manifest.node(name)
        del node["metadata"]["labels"][manifest.LABEL]
        node["metadata"]["labels"].update(FULL)
        await live.call("POST", kinds.NODES.path(), node)
        await live.call("POST", PODS, pod(f"{name}-low", "4", nodeName=name))
        await live.call("POST", PODS, pod(f"{name}-high", "4", nodeName=name, priorityClassName="high"))

    await live.call("POST", kinds.PRIORITY_CLASSES.path(), {"metadata": {"name": "high"}, "value": 1000})
    await asyncio.sleep(0.2)  # Admission reads the classes from a cache.
    await in_lanes(add, [f"full-{n}" for n in range(count)])


async def add_reservation(live: Cluster, backlog: Backlog, name: str) -> None:
    body = contestants.reservation(
        Slot(name, "8"), "backlog", "backlog", nodeSelector=FULL, **backlog.template
    )
    await live.call("POST", RESERVATIONS, body)


async def pile_up(live: Cluster, backlog: Backlog, count: int) -> None:
    async def add_pod(name: str) -> None:
        metadata = {"labels": {"app": "backlog"}, **REQUIRES_RESERVATION}
        await live.call("POST", PODS, pod(name, "8", metadata, schedulerName="dibs"))

    def told_to_wait() -> int:
        return sum("nodeName" not in p["spec"] and "conditions" in p["status"] for p in live.pods.values())

    async def answered(wanted: int) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while told_to_wait() < wanted:
            live.sandbox.operator.check()
            if time.monotonic() > deadline:
                raise Invalid(f"only {told_to_wait()} of {wanted} asks and pods were told to wait")
            await asyncio.sleep(0.5)
        await settle(live)

    began, waiting = time.monotonic(), [f"waits-{n}" for n in range(count)]
    await in_lanes(lambda name: add_reservation(live, backlog, name), waiting)
    await answered(count)
    if backlog.pods:
        await in_lanes(add_pod, waiting)
        await answered(2 * count)
    progress(f"{backlog.name}: {count} wait after {time.monotonic() - began:.0f} s")


async def busy(live: Cluster, seconds: float) -> float:
    """The percentage of a core that the operator uses in the time to come."""
    pid = live.sandbox.operator.pid
    before = usage.cpu_seconds(pid)
    await asyncio.sleep(seconds)
    return 100 * (usage.cpu_seconds(pid) - before) / seconds


async def settle(live: Cluster) -> None:
    deadline = time.monotonic() + SETTLING_SECONDS
    while await busy(live, 1) > 3 and time.monotonic() < deadline:
        pass


async def sample(way: contestants.Scheduler, room: list[Slot]) -> list[float]:
    times, deadline = [], time.monotonic() + SAMPLING_SECONDS
    for slot in room:
        times.append(await timing.one(way, slot, GAP_SECONDS))
        if len(times) >= timing.WARM_UP + 2 and time.monotonic() > deadline:
            break
    return times[timing.WARM_UP :]


async def handovers(live: Cluster, number: int, samples: int) -> dict[str, list[float]]:
    """By dibs on one node, and then by the bare script on the next."""

    def room(count: int, node: int) -> list[Slot]:
        return [slot._replace(node=f"node-{node}") for slot in timing.slots(timing.WARM_UP + count, 1, 10)]

    times = {Dibs.name: await sample(Unrelated(live), room(samples, 2 * number + 1))}
    script, slots = BareScript(live), room(max(samples // 5, 2), 2 * number + 2)
    await script.prepare(slots)
    times[script.name] = await sample(script, slots)
    progress(", ".join(f"{name}: {median(each):.1f} ms" for name, each in times.items()))
    return times


async def at_rest(
    live: Cluster, backlog: Backlog, number: int, seconds: int, seen: list[str]
) -> list[Figure]:
    if number:  # The run before has added a reservation.
        await asyncio.sleep(writes.ACCOUNTED_SECONDS)
    seen.clear()
    percent = await busy(live, seconds)
    idle = len(seen) - len(writes.to("leases", seen))
    seen.clear()
    await add_reservation(live, backlog, f"one-more-{number}")
    await asyncio.sleep(1)
    await settle(live)
    return [
        Figure("operator's CPU at rest", percent, "%", "under", 3),
        Figure(f"writes in {seconds} s at rest", idle, "", "at most", 0),
        Figure("pod writes for one more reservation", len(writes.to("pods", seen))),
    ]


def compare(quiet: dict[str, list[float]], beside: dict[str, list[float]]) -> list[Figure]:
    medians = [median(each[Dibs.name]) for each in (quiet, beside)]
    tails = [quantiles(each[Dibs.name], n=100, method="inclusive")[-1] for each in (quiet, beside)]
    control = median(beside[BareScript.name]) / median(quiet[BareScript.name])
    return [
        Figure("median, quiet", medians[0], "ms"),
        Figure("p99, quiet", tails[0], "ms"),
        Figure("median / quiet", medians[1] / medians[0], "x", "at most", 1.5),
        Figure("p99 / quiet", tails[1] / tails[0], "x", "at most", 3),
        Figure("median / quiet, bare script (the control)", control, "x"),
    ]


async def measure(backlog: Backlog, size: Size, results: list[Result]) -> None:
    """Add to each run's result. Every measurement has nodes of its own, so all begin alike."""
    runs, seen = len(results), []
    async with cluster.start(4 * runs, SCHEDULER_QPS, values=backlog.values) as live:
        operator = live.sandbox.operator
        await fill(live, size.full_nodes)
        await asyncio.to_thread(operator.start)
        async with live.watching():
            for node in (f"node-{2 * n + 1}" for n in range(2 * runs)):
                await contestants.reserve(live, [Slot(node, "4")], node, once=False, nodeName=node)
            await settle(live)
            quiet = [await handovers(live, n, size.samples) for n in range(runs)]
            await pile_up(live, backlog, size.waiting)
            beside = [await handovers(live, runs + n, size.samples) for n in range(runs)]
        await asyncio.to_thread(operator.stop)
        async with writes.proxy(live, seen) as url:
            await asyncio.to_thread(operator.start, server=url)
            await asyncio.sleep(1)
            await settle(live)
            for n, result in enumerate(results):
                found = compare(quiet[n], beside[n]) + await at_rest(
                    live, backlog, n, size.rest_seconds, seen
                )
                result.figures += [each._replace(name=f"{backlog.name}: {each.name}") for each in found]
                result.samples[backlog.name] = {"quiet_milliseconds": quiet[n], "milliseconds": beside[n]}
            await asyncio.to_thread(operator.stop)


async def run(quick: bool, runs: int) -> list[Result]:
    size = Size(10, 2, 3, 1) if quick else Size(2000, 200, 100, 10)
    results = [Result([]) for _ in range(runs)]
    for backlog in BACKLOGS:
        await measure(backlog, size, results)
    return results
