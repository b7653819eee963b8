"""How long one team waits for its answer, beside other teams' many refused or hourly Bookings."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from statistics import median

import orjson

from benchmarks import cluster
from benchmarks.cluster import Cluster, Invalid
from benchmarks.figures import Figure, Result, progress
from dibs.api import Json
from dibs.model.custom_resource import instant

API, HOUR, GPU = "/apis/dibs.dev/v1alpha1", 3600, "nvidia.com/gpu"
NODES, NOISY, TIMED = 4, ("noisy-1", "noisy-2", "noisy-3"), "timed"
SAMPLES, GAP_SECONDS = 20, 0.1
# It names CPU, as its share of the node would leave too little for the timed Bookings.
GPUS_OF_A_NODE = {GPU: 8, "cpu": "100m"}


def booking(
    namespace: str, name: str, schedule: Json, limits: Json, replicas: int = 1, **pod: object
) -> Json:
    template = {"spec": {"containers": [{"resources": {"limits": limits}}], **pod}}
    return {
        "apiVersion": "dibs.dev/v1alpha1",
        "kind": "Booking",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "tasks": [{"name": "work", "replicas": replicas, "template": template}],
            "schedule": schedule,
        },
    }


class Teams:
    """Makes Bookings, and notes from one watch when each gets its answer."""

    def __init__(self, live: Cluster) -> None:
        self.live = live
        self.reasons: dict[str, str] = {}  # by name
        self._answered_at: dict[str, float] = {}
        self._changed = asyncio.Event()

    async def add(self, namespace: str, **queue: object) -> None:
        """With a queue of its own, if that has any fields."""
        await self.live.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        if queue:
            head = {"apiVersion": "dibs.dev/v1alpha1", "kind": "ReservationQueue"}
            spec = {"namespaces": [namespace], **queue}
            body = {**head, "metadata": {"name": namespace}, "spec": spec}
            await self.live.call("POST", f"{API}/reservationqueues", body)

    async def create(self, manifest: Json) -> None:
        await self.live.call(
            "POST", f"{API}/namespaces/{manifest['metadata']['namespace']}/bookings", manifest
        )

    def answered(self, manifests: Iterable[Json]) -> bool:
        return all(manifest["metadata"]["name"] in self.reasons for manifest in manifests)

    async def wait_for(self, manifests: list[Json], *reasons: str) -> None:
        async with asyncio.timeout(cluster.PATIENCE_SECONDS):
            while not self.answered(manifests):
                self._changed.clear()
                await self._changed.wait()
        if odd := {self.reasons[manifest["metadata"]["name"]] for manifest in manifests} - {*reasons}:
            raise Invalid(f"a Booking got the answer {odd.pop()}")

    async def time_answer(self, manifest: Json) -> float:
        name, began = manifest["metadata"]["name"], time.perf_counter()
        await self.create(manifest)
        await self.wait_for([manifest], "Confirmed")
        await self.live.call(
            "DELETE", f"{API}/namespaces/{manifest['metadata']['namespace']}/bookings/{name}"
        )
        await asyncio.sleep(GAP_SECONDS)
        return self._answered_at[name] - began

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        version = (await self.live.call("GET", f"{API}/bookings"))["metadata"]["resourceVersion"]
        async with asyncio.TaskGroup() as group:
            watch = group.create_task(self._watch(version))
            yield
            watch.cancel()

    async def _watch(self, version: str) -> None:
        while True:
            path = f"{API}/bookings?watch=1&resourceVersion={version}"
            async with self.live.session.get(path, read_bufsize=2**20) as reply:
                async for line in reply.content:
                    if (event := orjson.loads(line)).get("type") in (None, "ERROR"):
                        raise Invalid(f"the watch of Bookings failed: {event}")
                    metadata, status = event["object"]["metadata"], event["object"].get("status")
                    version = metadata["resourceVersion"]
                    if status:
                        self.reasons.setdefault(metadata["name"], status["conditions"][0]["reason"])
                        self._answered_at.setdefault(metadata["name"], time.perf_counter())
                        self._changed.set()


async def _one_run(quick: bool) -> Result:
    tomorrow = {"startsAt": instant(time.time() + 24 * HOUR), "duration": "1h"}
    numbers, count = itertools.count(), 3 if quick else SAMPLES

    def noisy(schedule: Json, limits: Json, replicas: int = 1) -> Json:
        return booking(
            NOISY[(number := next(numbers)) % len(NOISY)], f"b{number}", schedule, limits, replicas
        )

    def hourly(minute: int) -> Json:
        return noisy(
            {"cron": f"{minute % 60} * * * *", "timeZone": "UTC", "duration": "20m"}, {"cpu": "100m"}
        )

    async with cluster.start(NODES) as live:
        teams = Teams(live)
        for namespace in (*NOISY, TIMED):
            await teams.add(namespace, limit={"cpu": 64, GPU: 64}, maxDuration="48h")
        await asyncio.to_thread(live.sandbox.operator.start)

        async def sample(enough: Callable[[int], bool]) -> list[float]:
            times: list[float] = []
            while not (times and enough(len(times))):
                times.append(
                    await teams.time_answer(booking(TIMED, f"b{next(numbers)}", tomorrow, {"cpu": 1}))
                )
            return times

        async def after_submitting(manifests: list[Json], reason: str) -> list[float]:
            await cluster.in_lanes(teams.create, manifests)
            began = time.monotonic()
            times = await sample(lambda _: teams.answered(manifests))
            await teams.wait_for(manifests, reason)
            progress(
                f"{len(manifests)} answered after {time.monotonic() - began:.1f} s, {len(times)} samples"
            )
            return times

        async with teams.watching():
            await teams.create(whole := noisy(tomorrow, GPUS_OF_A_NODE, NODES))
            await teams.wait_for([whole], "Confirmed")
            await sample(lambda taken: taken >= 3)  # to warm up
            samples = {"quiet": await sample(lambda taken: taken >= count)}
            many = [hourly(minute) for minute in range(6 if quick else 100)]
            samples["100 hourly, just submitted"] = await after_submitting(many, "Confirmed")
            for manifest in many:
                path = "{namespace}/bookings/{name}".format(**manifest["metadata"])
                await live.call("DELETE", f"{API}/namespaces/{path}")
            many = [noisy(tomorrow, GPUS_OF_A_NODE) for _ in range(30 if quick else 1000)]
            samples["1,000 refused, just submitted"] = await after_submitting(many, "NoRoom")
            samples["1,000 refused"] = await sample(lambda taken: taken >= count)

    quiet = median(samples["quiet"])
    figures = [Figure("Quiet, median", quiet * 1000, "ms")]
    for name, times in list(samples.items())[1:]:
        figures.append(Figure(f"Beside {name}: median / quiet", median(times) / quiet, "", "at most", 3))
        figures.append(Figure(f"Beside {name}: slowest", max(times), "s", "under", 2))
    return Result(figures, samples)


async def run(quick: bool, runs: int) -> list[Result]:
    return [await _one_run(quick) for _ in range(runs)]
