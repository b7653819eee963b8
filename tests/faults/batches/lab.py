"""The real leader on the API server in memory, watched by the auditor. It can meet a fault at any write.

kube-scheduler acts between any two writes, and the kubelet rejects a pod that does not fit.
"""

import asyncio
import itertools
import math
from collections import Counter, defaultdict, deque
from random import Random
from types import SimpleNamespace
from unittest import mock

from dibs.cluster.client import ApiError
from tests.fake.api_server import ApiServer, Refusal, copied, plural_of
from tests.fake.cluster import node
from tests.fake.virtual_time import VirtualLoop
from tests.faults.batches import scenes
from tests.harness import audit
from tests.weeks import manifests, replica, rules
from tests.weeks.control_plane import ControlPlane
from tests.weeks.kube_scheduler import KubeScheduler
from tests.weeks.week import MONDAY

MIRROR = "kubernetes.io/config.mirror"
CLASSES = {
    **manifests.CLASSES,
    scenes.STRANGER_CLASS: scenes.STRANGER_PRIORITY,
    scenes.OWNER_CLASS: scenes.OWNER_PRIORITY,
}
AUDITED = {path.rpartition("/")[2]: path for path in audit.FACTS}
WRITE_SECONDS = (0.001, 0.004)  # So writes that are sent together arrive in any order.
SECONDS = 120


class Auditor(audit.Auditor):
    """The server tells it of each change at once."""

    def __init__(self, server):
        super().__init__(SimpleNamespace(find=lambda _: True))
        self._server = server
        server.watchers.append(self._changed)
        self.strict()

    def catch_up(self):
        return self._server.version

    def _follow(self, path):
        """There is no stream."""

    def _changed(self, plural, old, new):
        if plural in AUDITED:
            self._note(AUDITED[plural], new or old, gone=new is None)


class Scheduler(KubeScheduler):
    """With a `delay`, a stranger counts on its node for so long before anyone else can see it there."""

    def __init__(self, server):
        view = SimpleNamespace(all=self._all, patch=self._patch, find=server.find, scheduled=server.scheduled)
        super().__init__(view, Random(0))
        self.delay, self.paused, self._real, self._assumed = 0, False, server, {}

    def run(self):
        if not self.paused:
            super().run()

    def _all(self, plural):
        return [self._assumed.get(raw["metadata"]["uid"], raw) for raw in self._real.all(plural)]

    def _patch(self, plural, pod, **patch):
        def bind():
            self._assumed.pop(pod["metadata"]["uid"], None)
            self._real.patch(plural, pod, **patch)

        if not (self.delay and "spec" in patch) or rules.is_placeholder(pod):
            return bind()
        self._assumed[pod["metadata"]["uid"]] = pod | {"spec": pod["spec"] | patch["spec"]}
        loop = asyncio.get_running_loop()
        return loop.call_at(loop.time() + self.delay, bind)


class Client(replica.MemoryClient):
    def __init__(self, lab):
        super().__init__(lab.server)
        self._lab = lab

    async def call(self, method, path, body=None, kind="", query=None, **_):
        lab = self._lab
        if path == "/version":
            return {"minor": lab.minor}
        if method == "GET" or "dryRun" in (query or {}) or path.endswith("/events"):
            return await super().call(method, path, body, kind, query)
        await asyncio.sleep(lab.random.uniform(*WRITE_SECONDS))
        if self.writes_left <= 0:
            await asyncio.Future()

        def write():
            if path.removesuffix("/binding").rpartition("/")[2] in lab.unbindable and method == "POST":
                raise ApiError(403, "not today", reason="Forbidden")
            try:
                return copied(lab.server.request(method, path, copied(body), kind, False))
            except Refusal as refusal:
                raise ApiError(refusal.code, str(refusal), reason=refusal.reason) from None
            finally:
                lab.scheduler.run()

        made = body["metadata"]["name"] if path.endswith("/pods") else ""
        lab.writes.append(f"{method} {'/'.join(path.split('/')[-2:])} {made}".strip())
        fault = lab.faults.pop(len(lab.writes), None)
        reply = fault(write) if fault else write()
        await (
            asyncio.sleep(lab.random.uniform(*WRITE_SECONDS)) if self.writes_left > 0 else asyncio.Future()
        )
        return reply


class Watches(replica.Watches):
    """Each kind has its own lag, and nothing comes while the process is paused."""

    def __init__(self, client, cache, server, lab):
        super().__init__(client, cache, server, 0)
        self._lab, self._late = lab, defaultdict(deque)

    def _changed(self, plural, old, new):
        if not self._listed:
            super()._changed(plural, old, new)
        elif plural in self._stores:
            self._late[plural].append((new or old, new is None))
            self._loop.call_at(self._loop.time() + self._lab.lags.get(plural, 0.002), self._bring, plural)

    def _bring(self, plural):
        if self._lab.paused:
            self._lab.paused.append(lambda: self._bring(plural))
        else:
            raw, gone = self._late[plural].popleft()
            self._stores[plural].observe(copied(raw), gone=gone)


class Lab:
    """To a scene it is what `kube` is on a real cluster."""

    def __init__(self, loop, seed=0, minor="34", lags=None, downtime=1):
        self.random, self.minor, self.lags, self.downtime = Random(seed), minor, lags or {}, downtime
        self.server, self._loop = ApiServer(loop.time), loop
        self.audit, self.scheduler = Auditor(self.server), Scheduler(self.server)
        self.writes, self.paused, self.unbindable = [], [], set()
        self.faults = {}  # by the number of a write: what is called in its place, with the write
        ControlPlane(self.server, Random(0))._scheduler = self.scheduler
        self.server.watchers.append(self._admit)
        self.server.eviction_watchers.append(self._mark_evicted)
        for name in ("default", "dibs-holds"):
            self.server.apply(manifests.thing("Namespace", name))
        for name, value in CLASSES.items():
            self.server.apply(manifests.thing("PriorityClass", name, value=value, preemptionPolicy="Never"))
        self._start()

    def create(self, manifest):
        return self.server.apply(manifest)

    def delete(self, kind, name, grace=None):
        if found := self.server.find(plural_of(kind), name, "default" * (kind == "Pod")):
            self.server.delete(plural_of(kind), found, grace)

    def add_node(self, name, labels, resources):
        self.create(node(name, {key: str(value) for key, value in resources.items()}, labels=labels))

    def pause(self):
        self.paused = [lambda: None]

    def resume(self):
        waiting, self.paused = self.paused, []
        for bring in waiting:
            bring()

    def kill(self):
        """No write gets through from this moment on. `until` starts the next process."""
        self.dibs.client.writes_left = 0

    async def play(self, stage):
        for reached in stage:
            await self.until(reached)

    async def until(self, reached, meanwhile=lambda: None):
        deadline = self._loop.time() + SECONDS
        for pause in itertools.chain([0.02] * 10, itertools.repeat(0.25)):
            if self.dibs.client.writes_left <= 0:
                await self.dibs.kill()
                meanwhile()
                self._loop.call_at(self._loop.time() + self.downtime, (over := asyncio.Event()).set)
                await over.wait()
                self._start()
            meanwhile()
            assert not self.audit.violations(quiet=False), self.report("a rule is broken")
            if reached():
                return
            assert self._loop.time() < deadline, self.report("it does not get there")
            self._loop.release_routines(SECONDS)
            await asyncio.sleep(pause)

    async def rest(self, reached, meanwhile=lambda: None):
        """Wait until that is so, all is tidy, and it has stayed so for longer than any lag."""
        since = math.inf

        def lasts():
            nonlocal since
            since = min(since, self._loop.time()) if reached() and not self.audit.untidy() else math.inf
            return self._loop.time() > since + 2 * max([0.1, self.scheduler.delay, *self.lags.values()])

        await self.until(lasts, meanwhile)
        assert not self.audit.violations(), self.report("a rule is broken")

    def report(self, what):
        pods = (f"{pod.name} on {pod.node}: {dict(pod.requests)}" for pod in self.audit.peek_pods())
        states = (f"{each.name} is {each.phase}, {each.reason}" for each in self.audit.peek_reservations())
        writes = (f"{number} {write}" for number, write in enumerate(self.writes[:100], 1))
        return "\n".join([what, *self.audit.violations(), *self.audit.untidy(), *states, *pods, *writes])

    def _start(self):
        with mock.patch.multiple(replica, MemoryClient=lambda _: Client(self), Watches=Watches):
            self.dibs = replica.Replica(self.server, self)

    def _admit(self, plural, old, new):
        if plural != "pods" or not (name := new and new["spec"].get("nodeName")):
            return
        if old and old["spec"].get("nodeName"):
            return
        if MIRROR in rules.annotations_of(new):
            self._loop.call_later(0.01, self._delete_mirror, new)
            return
        here = (pod for pod in self.server.all("pods") if pod["spec"].get("nodeName") == name)
        used = sum(
            (rules.requests(p["spec"]) for p in here if MIRROR not in rules.annotations_of(p)), Counter()
        )
        if short := used - rules.allocatable(self.server.find("nodes", name)):
            status = {"phase": "Failed", "reason": f"OutOf{min(short)}", "message": "Pod was rejected"}
            self._loop.call_soon(lambda: self.server.patch("pods", new, status=status))

    def _mark_evicted(self, pod):
        mark = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
        self.server.patch("pods", pod, status={"conditions": [*pod["status"].get("conditions", ()), mark]})

    def _delete_mirror(self, pod):
        found = self.server.find("pods", rules.name_of(pod), pod["metadata"]["namespace"])
        if found and found["metadata"]["uid"] == pod["metadata"]["uid"]:
            self.server.delete("pods", found, 0)


def play(script, **options):
    """Run `script(lab)` on a virtual clock, and return its result."""
    loop = VirtualLoop(MONDAY, 200_000)

    async def run():
        lab = Lab(loop, **options)
        try:
            return await script(lab)
        finally:
            await lab.dibs.kill()

    with replica.simulated(loop, Random(0)), asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(run())
