"""A story that a test writes itself: the real leader, webhook and `dibs book`, on the cluster in memory."""

import asyncio
import functools
import inspect
import math
from random import Random
from unittest import mock

from dibs.cli.book import asking
from dibs.cli.book.starting import Starter
from dibs.cli.connection import Connection
from dibs.cluster.client import ApiError
from tests import builders
from tests.fake.api_server import ApiServer, merged, plural_of, stamp
from tests.fake.virtual_time import VirtualLoop
from tests.weeks import jobs, manifests, replica
from tests.weeks.conditions import allocation_of, condition
from tests.weeks.control_plane import ControlPlane
from tests.weeks.manifests import GPU
from tests.weeks.week import MONDAY, MOST_ROUNDS
from tests.weeks.windows import HOUR

TEAM = "vision"


class User(replica.MemoryClient):
    """Has every right, but the pairs of a verb and a resource in `lacks`."""

    def __init__(self, server):
        super().__init__(server)
        self.lacks = set()

    async def call(self, method, path, body=None, *more, **named):
        if path.endswith("selfsubjectaccessreviews"):
            asked = body["spec"]["resourceAttributes"]
            return {"status": {"allowed": (asked["verb"], asked["resource"]) not in self.lacks}}
        if method == "GET" and ("list", path.rpartition("/")[2]) in self.lacks:
            raise ApiError(403, "forbidden", reason="Forbidden")
        if method == "POST" and "generateName" in body["metadata"]:
            body = merged(body, {"metadata": {"name": "trial"}})
        return await super().call(method, path, body, *more, **named)


def job(pods=2, gpus=8, suspend=False, **fields):
    like = builders.pod("train", {GPU: gpus}, namespace=TEAM, **fields)
    return merged(builders.workload("Job", "train", like, pods), {"spec": {"suspend": suspend}})


def booking(start=1, hours=1, members=2, kind="Job", name="tue", **schedule):
    """As `dibs book` drafts it for the workload `train`. `start` is in hours from the story's beginning."""
    return builders.booking(
        name,
        builders.task("pods", members, {GPU: 8, "pods": 1}),
        namespace=TEAM,
        annotations={"dibs.dev/until-job": f"{TEAM}/train"} if kind == "Job" else None,
        owners=[{"controller": {"kind": kind, "name": "train"}}],
        allocateOnce=False,
        schedule={"startsAt": stamp(MONDAY + start * HOUR), "duration": f"{hours}h", **schedule},
    )


class Evening:
    """Two nodes of 8 GPUs, and a team that may book them."""

    def __init__(self, loop):
        self._loop, self.server = loop, ApiServer(loop.time)
        self.user = User(self.server)
        ControlPlane(self.server, Random(0))
        jobs.JobController(self.server, lambda pod: self.replica.admit(pod))
        for raw in manifests.cluster(Random(0), host_ports=False):
            if raw["kind"] in ("Namespace", "PriorityClass"):
                self.server.apply(raw)
        self.server.apply(builders.queue(TEAM, namespaces=[TEAM]))
        for name in ("n1", "n2"):
            self.server.apply(manifests.node(name, "east", "big", 8))
        self.replica = replica.Replica(self.server, 0.01)

    async def wait(self, seconds=3):
        self._loop.release_routines(seconds)
        await asyncio.sleep(seconds)

    async def reach(self, hours):
        """Let that time come, and then the few seconds that a start takes."""
        await asyncio.sleep(MONDAY + hours * HOUR - self._loop.time())
        await self.wait()

    async def restart(self):
        await self.replica.kill()
        self.replica = replica.Replica(self.server, 0.01)
        await self.wait()

    async def apply(self, workload):
        made = self.server.apply(await self.replica.admit_workload(workload))
        await self.wait()
        return made

    async def book(self, manifest=None, plural="jobs", at_once=False):
        """Return what the command says of the workload, or None after a no."""
        cluster = Connection(self.user, TEAM)
        starter = await Starter.of(cluster, self.get(plural))
        ask = functools.partial(asking.ask, cluster, starter.named_in(manifest or booking()), math.inf)
        answer = await starter.around(ask, at_once, self._loop.time() + 30)
        await self.wait()
        return " ".join(starter.lines) if answer.kept else None

    async def edit(self, raw, **patch):
        self.server.patch(plural_of(raw["kind"]), raw, **patch)
        await self.wait()

    async def delete(self, raw):
        self.server.delete(plural_of(raw["kind"]), raw)
        await self.wait()

    async def finish_job(self):
        ended = {"type": "Complete", "status": "True", "lastTransitionTime": stamp(self._loop.time())}
        await self.edit(self.get(), status={"conditions": [ended]})

    async def fill(self, *nodes):
        """With pods that dibs may not evict."""
        pods = [builders.pod(f"on-{node}", {GPU: 8}, namespace="batch", nodeName=node) for node in nodes]
        made = [self.server.apply(pod) for pod in pods]
        await self.wait()
        return made

    def get(self, plural="jobs", name="train"):
        return self.server.find(plural, name, TEAM)

    @property
    def booking(self):
        return self.get("bookings", "tue")

    @property
    def started(self):
        return condition(self.booking, "Started").get("reason")

    def pods(self):
        return jobs.pods_of(self.server, self.get())

    def protected_inside(self):
        inside = (pod for pod in self.pods() if allocation_of(pod) and pod["status"]["phase"] == "Running")
        return sum(pod["spec"].get("priorityClassName") == "dibs-owner" for pod in inside)


def story(test):
    """Make a test of a coroutine function. Its parameter `evening` is no fixture."""

    def run(**parameters):
        async def play():
            evening = Evening(loop)
            try:
                await evening.wait()
                await test(evening, **parameters)
            finally:
                await evening.replica.kill()

        loop = VirtualLoop(MONDAY, MOST_ROUNDS)
        with (
            replica.simulated(loop, Random(0)),
            mock.patch("signal.signal"),
            asyncio.Runner(loop_factory=lambda: loop) as runner,
        ):
            runner.run(play())

    run.__signature__ = inspect.Signature([*inspect.signature(test).parameters.values()][1:])
    return run
