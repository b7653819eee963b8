"""How many idle reserved GPUs a queue of borrowers keeps in use, and what borrowers cost an owner."""

import asyncio
import itertools
import time
from statistics import mean, median

from benchmarks import cluster, contestants, timing
from benchmarks.cluster import Cluster, Invalid, in_lanes
from benchmarks.contestants import NOW, PODS, RESERVATIONS, SIMULATED, Slot
from benchmarks.figures import Figure, Result
from dibs.api import names
from dibs.api.names import Json
from dibs.cluster import kinds

GPU, GPUS = "nvidia.com/gpu", 8
WORK_SECONDS, LOOK_SECONDS = 20, 0.05
RUN_SECONDS = "sandbox.dibs.dev/run-seconds"

_numbers = itertools.count(1)


def _pod(kind: str, gpus: int, metadata: Json, node: str = "") -> Json:
    place = {"nodeSelector": {names.HOSTNAME: node}} if node else SIMULATED
    name = f"{kind}-{next(_numbers)}"
    manifest = contestants.pod(
        name, "0", metadata, restartPolicy="Never", terminationGracePeriodSeconds=1, **place
    )
    manifest["spec"]["containers"][0]["resources"] = {"limits": {GPU: gpus}}
    return manifest


async def _create(live: Cluster, manifest: Json) -> str:
    await live.call("POST", PODS, manifest)
    return str(manifest["metadata"]["name"])


async def _borrow(live: Cluster, node: str = "", work: float = 0) -> str:
    notes = {RUN_SECONDS: str(work)} if work else {}
    return await _create(
        live, _pod("borrower", 1, {"labels": {names.BORROW: "true"}, "annotations": notes}, node)
    )


async def _reserve(live: Cluster, node: str, lends: bool) -> None:
    manifest = contestants.reservation(
        Slot(node, "0"), "timed", node, once=False, nodeSelector={names.HOSTNAME: node}
    )
    manifest["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {GPU: GPUS}}
    manifest["metadata"]["annotations"] = {names.RECLAIM_WITHIN: "10s"} if lends else {}
    await live.call("POST", RESERVATIONS, manifest)
    await _at_rest(live, node)


async def _at_rest(live: Cluster, node: str) -> None:
    async with asyncio.timeout(cluster.PATIENCE_SECONDS):
        while (await live.call("GET", f"{RESERVATIONS}/{node}")).get("status", {}).get(
            "phase"
        ) != "Available":
            await asyncio.sleep(LOOK_SECONDS)
    await live.until(lambda: not live.bridges, "the bridges to go")
    await asyncio.sleep(timing.GAP_SECONDS)


async def _clear(live: Cluster) -> None:
    await live.call("DELETE", kinds.RESERVATIONS.path())
    await live.call("DELETE", PODS, NOW)
    await live.until(lambda: not live.pods, "the pods to go")


def _running(live: Cluster) -> list[str]:
    borrowers = (
        (name, each) for name, each in live.pods.items() if names.BORROW in each["metadata"]["labels"]
    )
    return [name for name, each in borrowers if each["status"]["phase"] == "Running"]


async def in_use(live: Cluster, nodes: list[str], work: float) -> float:
    """The mean share of the reserved GPUs on which borrowers run, while they finish and others follow."""
    for node in nodes:
        await _reserve(live, node, lends=True)
    whole = len(nodes) * GPUS
    # The first ones finish one after the other, as in a queue that has run for a while.
    for number in range(1, whole + 1):
        await _borrow(live, work=work / 4 + work * number / whole)
    await live.until(lambda: len(_running(live)) == whole, "borrowers to fill the reservations")
    await in_lanes(lambda _: _borrow(live, work=work), range(2 * whole))
    shares, end = [], time.monotonic() + 1.25 * work
    while time.monotonic() < end:
        shares.append(100 * len(_running(live)) / whole)
        await asyncio.sleep(LOOK_SECONDS)
    await _clear(live)
    return mean(shares)


async def _owner(live: Cluster, node: str, gpus: int) -> tuple[str, float]:
    started = time.perf_counter()
    return await _create(live, _pod("owner", gpus, {"labels": {"app": node}}, node)), started


async def _leave(live: Cluster, owner: str, node: str) -> None:
    await live.until(lambda: live.pods[owner]["status"]["phase"] == "Running", f"{owner} to run")
    await _at_rest(live, node)
    await live.call("DELETE", f"{PODS}/{owner}", {"gracePeriodSeconds": 1})
    await live.until(lambda: owner not in live.pods, f"{owner} to go")
    await _at_rest(live, node)


async def _fill(live: Cluster, node: str, count: int) -> None:
    await in_lanes(lambda _: _borrow(live, node), range(count - len(_running(live))))
    await live.until(lambda: len(_running(live)) == count, "the borrowers to run")
    await _at_rest(live, node)


async def owners(live: Cluster, nodes: list[str], samples: int) -> dict[str, list[float]]:
    """Milliseconds, to an owner's binding. The first node lends, and the second does not."""
    lender, plain = nodes[:2]
    await _reserve(live, lender, lends=True)
    await _reserve(live, plain, lends=False)
    await _fill(live, lender, GPUS // 2)
    times: dict[str, list[float]] = {lender: [], plain: [], "reclaim": []}
    for node in [lender, plain, plain, lender] * (samples // 2):
        name, started = await _owner(live, node, GPUS // 4)
        times[node].append(1000 * (await timing.last_bound(live, [name]) - started))
        await _leave(live, name, node)
    if len(_running(live)) != GPUS // 2:
        raise Invalid("a borrower was evicted for an owner that fitted beside it")
    for _ in range(max(samples // 4, 1)):
        await _fill(live, lender, GPUS)
        name, _ = await _owner(live, lender, GPUS // 2)
        await live.until(lambda: len(_running(live)) == GPUS // 2, "the victims to end")
        gone = time.perf_counter()
        times["reclaim"].append(1000 * (await timing.last_bound(live, [name]) - gone))
        await _leave(live, name, lender)
    await _clear(live)
    return {
        "beside borrowers": times[lender],
        "without lending": times[plain],
        "after its victims": times["reclaim"],
    }


async def run(quick: bool, runs: int) -> list[Result]:
    nodes, results = ["node-1", "node-2"], []
    async with cluster.start(len(nodes), webhook=True) as live, live.watching():
        await asyncio.to_thread(live.sandbox.operator.start)
        for _ in range(runs):
            share = await in_use(live, nodes, 6 if quick else WORK_SECONDS)
            times = await owners(live, nodes, 2 if quick else 12)
            beside, without = (median(times[each]) for each in ("beside borrowers", "without lending"))
            figures = [
                Figure("Idle reserved GPUs in use", share, "%", "at least", 95),
                Figure(
                    "Slowest owner, after its victims",
                    max(times["after its victims"]) / 1000,
                    "s",
                    "at most",
                    2,
                ),
                Figure("Median, beside borrowers", beside, "ms"),
                Figure("Median, without lending", without, "ms"),
                Figure("Beside borrowers / without lending", beside / without, "x", "at most", 1.2),
            ]
            results.append(Result(figures, {"milliseconds": times}))
    return results
