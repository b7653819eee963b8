"""The webhook's handler, in this process, with 5,000 reservations."""

import asyncio
import time
from statistics import median, quantiles

import orjson

from benchmarks import fake_objects
from benchmarks.cluster import Invalid
from benchmarks.fake_cluster import REPLICAS, FakeCluster
from benchmarks.figures import Figure, Result
from dibs.api import names
from dibs.api.names import Json
from dibs.cluster.pacing import paced
from dibs.control import garbage
from dibs.control.metrics import Metrics
from dibs.control.settings import Settings
from dibs.control.webhook.router import Router
from dibs.model.cache import Cache
from dibs.model.config import Config

RESERVATIONS = f"/apis/{names.API_VERSION}/reservations"
STRANGER, ONE, ALL = "a stranger", "an owner of one", "an owner of all"
# Its reservations are as many, but none has its size.
MISFIT = "an odd-sized owner of all"


async def load(cluster: FakeCluster, everyone_owns: bool) -> Cache:
    cache = Cache(Config())
    tables = {"/api/v1/nodes": cache.nodes, "/api/v1/pods": cache.pods, RESERVATIONS: cache.reservations}
    for path, table in tables.items():
        count, item = cluster.collections[path]
        async for number in paced(range(count)):
            raw = orjson.loads(item(number))
            if everyone_owns and path == RESERVATIONS:
                raw["spec"]["owners"] = [{"object": {}}]
            table.take(raw)
    return cache


def newcomer(cluster: FakeCluster, workload: int, case: str) -> Json:
    """One of the workload's pods: as it is, or with the label and the size that its reservation is for."""
    raw = orjson.loads(cluster.pod(workload * REPLICAS))
    del raw["spec"]["nodeName"], raw["status"]
    if case != STRANGER:
        template = fake_objects.reservation(workload, workload)["spec"]["template"]
        raw["metadata"]["labels"].update(template["metadata"]["labels"])
        raw["spec"]["containers"][0]["resources"] = template["spec"]["containers"][0]["resources"]
    if case == MISFIT:
        raw["spec"]["containers"][0]["resources"]["requests"]["cpu"] = f"{50 * (workload % 40) + 25}m"
    return raw


async def admit_all(cluster: FakeCluster, cache: Cache, case: str, count: int, result: Result) -> None:
    """No pod ever arrives, so each one that is routed keeps its claim to the room."""
    router = Router(None, cache, Settings(), lambda: "", Metrics(cache, lambda: True))
    times, routed = [], 0
    for number in range(count):
        raw = newcomer(cluster, number, case)
        began = time.perf_counter()
        await asyncio.sleep(0)  # A collection that is due comes first, and counts.
        routed += bool(await router.admit(raw, False, []))
        times.append(1000 * (time.perf_counter() - began))
    if (routed > 0) == (case == STRANGER):
        raise Invalid(f"{routed} of {len(times)} were routed as {case}")
    result.samples[case] = {"milliseconds": times, "routed": routed}
    result.figures.append(Figure(f"Median, {case}", median(times), "ms"))
    result.figures.append(Figure(f"p99, {case}", quantiles(times, n=100)[-1], "ms", "under", 2))


async def run(quick: bool, runs: int) -> list[Result]:
    size, pods = (50, 1500) if quick else (5000, 150_000)
    cluster = FakeCluster(size, pods, size)
    results = [Result([]) for _ in range(runs)]
    async with asyncio.TaskGroup() as group:
        collecting = group.create_task(garbage.Collector().run(asyncio.Event()))
        apart, shared = await load(cluster, False), await load(cluster, True)
        for result in results:
            for case, cache in ((STRANGER, apart), (ONE, apart), (ALL, shared), (MISFIT, shared)):
                await admit_all(cluster, cache, case, min(size, 1000), result)
        collecting.cancel()
    for result in results:
        p99 = {each.name.removeprefix("p99, "): each.value for each in result.figures}
        for case in (ALL, MISFIT):
            result.figures.append(Figure(f"p99, {case} / {ONE}", p99[case] / p99[ONE], "x", "at most", 1.5))
    return results
