"""The real leader and webhook on the API server in memory, with one node that a test can book."""

import asyncio
from random import Random

from dibs.cli.connection import Connection
from dibs.control import leader
from dibs.control.bookings.free import FreePublisher
from tests import builders
from tests.fake import chains
from tests.fake.api_server import PATH, ApiServer, Refusal, merged, plural_of
from tests.fake.virtual_time import VirtualLoop
from tests.weeks import manifests, replica
from tests.weeks.conditions import condition
from tests.weeks.control_plane import ControlPlane
from tests.weeks.manifests import GPU
from tests.weeks.week import MONDAY

TEAM = "vision"


class Server(ApiServer):
    """It refuses the kinds in `forbidden`, and serves discovery for example.com."""

    def __init__(self, clock):
        super().__init__(clock)
        self.forbidden, self.gets = set(), []

    def request(self, method, path, *more):
        self.gets += [path] * (method == "GET")
        if path == "/apis/example.com/v1":
            kinds = {
                each["kind"] for table in self.tables.values() for each in table.values() if "kind" in each
            }
            return {"resources": [{"name": plural_of(k), "kind": k, "namespaced": True} for k in kinds]}
        if not (parts := PATH.fullmatch(path)):
            raise Refusal(404, "NotFound", path)
        if parts[2] in self.forbidden:
            raise Refusal(403, "Forbidden", f"{parts[2]} is forbidden")
        return super().request(method, path, *more)


class User(replica.MemoryClient):
    """The server in memory has no label selectors, and makes up no names."""

    async def call(self, method, path, body=None, kind="", query=None, **_):
        if "labelSelector" in (query or {}):
            return {"items": [], "metadata": {}}
        return await super().call(
            method, path, body and merged(body, {"metadata": {"name": "trial"}}), kind, query
        )


class Lab:
    def __init__(self, loop):
        self.server = Server(loop.time)
        self.user = Connection(User(self.server), TEAM)
        self.dibs = None
        ControlPlane(self.server, Random(0))
        for raw in manifests.cluster(Random(0), False):
            if raw["kind"] in ("Namespace", "PriorityClass"):
                self.server.apply(raw)
        self.server.apply(manifests.node("n1", "east", "big", 8))
        self.server.apply(builders.queue(TEAM, namespaces=[TEAM]))
        self.server.apply(manifests.thing("ConfigMap", "dibs-calendar", "kube-public"))

    async def start(self, forbidden=(), lag=0.01, **values):
        if self.dibs:
            await self.dibs.kill()
        self.server.forbidden = set(forbidden)
        self.dibs = replica.Replica(self.server, lag, **values)
        await asyncio.sleep(1)

    async def until(self, true):
        async with asyncio.timeout(60):
            while not (found := true()):
                await asyncio.sleep(0.05)
        return found

    def workload(self, kind, name="fit", namespace=TEAM):
        return self.server.apply(chains.thing(kind, name, namespace))

    def grow(self, parent, kinds):
        return chains.grow(self.server.apply, parent, kinds)

    async def book(self, kind):
        owners = [{"controller": {"kind": kind, "name": "fit"}}]
        task = builders.task("work", 1, {GPU: 8})
        self.server.apply(
            builders.booking("b", task, namespace=TEAM, owners=owners, allocateOnce=False, ttl="1h")
        )
        await self.until(lambda: self.said("Ready").get("status") == "True")

    def said(self, kind):
        return condition(self.server.find("bookings", "b", TEAM), kind)

    async def submit(self, parent, name="p", namespace=TEAM, **spec):
        pod = chains.below(parent, builders.pod(name, {GPU: 4}, namespace=namespace, **spec))
        return self.server.apply(await self.dibs.admit(pod))

    def joined(self, name="p", namespace=TEAM):
        pod = merged({"metadata": {"annotations": {}}}, self.server.find("pods", name, namespace))
        return "scheduling.koordinator.sh/reservation-allocated" in pod["metadata"]["annotations"]


def play(script):
    loop = VirtualLoop(MONDAY, 200_000)

    async def run():
        loop.release_routines(3600)
        lab = Lab(loop)
        try:
            await script(lab)
        finally:
            if lab.dibs:
                await lab.dibs.kill()

    with replica.simulated(loop, Random(0)), asyncio.Runner(loop_factory=lambda: loop) as runner:
        leader.FreePublisher = FreePublisher  # `simulated` puts the original back too.
        runner.run(run())
