"""One process of dibs: the real leader and webhook, on the API server in memory and the loop's clock."""

import asyncio
import base64
import collections
import contextlib
import math
import time
from unittest import mock

import jsonpatch

from dibs.cluster.client import ApiError, Client
from dibs.cluster.informers import Informers
from dibs.control import leader, workqueue
from dibs.control.bookings import free as publisher
from dibs.control.metrics import Metrics
from dibs.control.settings import Settings
from dibs.control.webhook.router import Router
from dibs.control.webhook.suspender import Suspender
from dibs.model import Cache
from dibs.scheduling.bookings import blocked
from dibs.scheduling.calendar import free
from tests.fake.api_server import Refusal, copied, merged

WALL_CLOCK = time.time


class Idle:
    """In place of the Lease, which is always held, and of the parts that only report."""

    def __init__(self, *_):
        self.rates, self.copied = dict, None

    async def acquire(self):
        """Return at once."""

    async def run(self):
        await asyncio.Future()

    keep = run


@contextlib.contextmanager
def simulated(loop, random):
    """Give dibs the loop's clock and seeded names. No timer is cut short, as that can hide a lost trigger."""
    with (
        mock.patch.multiple(time, time=loop.time, monotonic=loop.time),
        mock.patch("secrets.token_hex", lambda size: random.randbytes(size).hex()),
        mock.patch.object(workqueue, "LONGEST_TIMER", math.inf),
        # The calendar's looks for what no event has told it cost most of the time, so they are rarer.
        mock.patch.multiple(blocked, LOOKS_UNTIL_START=2, LOOK_SECONDS=(60, math.inf)),
        mock.patch.multiple(leader, FreePublisher=Idle, Accountant=Idle, StandingPublisher=Idle),
    ):
        yield


def _replace_clocks(part, seen):
    """The controllers have the wall clock as a default argument, which no patch of `time` reaches."""
    if type(part).__module__.startswith("dibs.control") and id(part) not in seen:
        seen.add(id(part))
        for name, value in list(getattr(part, "__dict__", {}).items()):
            if value is WALL_CLOCK:
                setattr(part, name, time.time)
            else:
                _replace_clocks(value, seen)


class MemoryClient(Client):
    def __init__(self, server):
        self._server = server
        self.writes_left = math.inf  # after so many writes the process hangs, as if it had been killed

    async def call(self, method, path, body=None, kind="", query=None, **_):
        await (asyncio.sleep(0) if self.writes_left > 0 else asyncio.Future())
        if path == "/version":
            return {"minor": "34"}
        if path.startswith("/apis/scheduling.k8s.io/v1alpha1"):  # Its plural is that of Kueue's Workloads.
            raise ApiError(404, "the server could not find the requested resource", reason="NotFound")
        self.writes_left -= method != "GET"
        try:
            return copied(self._server.request(method, path, copied(body), kind, "dryRun" in (query or {})))
        except Refusal as refusal:
            raise ApiError(refusal.code, str(refusal), reason=refusal.reason) from None


class Watches(Informers):
    """The real lists. After them, each change comes straight from the server, a little late."""

    def __init__(self, client, cache, server, lag):
        super().__init__(client, cache)
        self._server, self._lag, self._events = server, lag, collections.deque()
        self._stores = {informer.kind.plural: informer.store for informer in self.informers}
        self._listed, self._loop = False, asyncio.get_running_loop()

    async def run(self):
        self._server.watchers.append(self._changed)
        try:
            await self.list_once()
            self._listed = True
            self._deliver()
            await asyncio.Future()
        finally:
            self._server.watchers.remove(self._changed)

    async def catch_up(self):
        """The lists are newer than any write of the last leader."""

    def _changed(self, plural, old, new):
        if plural in self._stores:
            if self._listed and not self._events:
                self._loop.call_later(self._lag, self._deliver)
            self._events.append((self._stores[plural], new or old, new is None))

    def _deliver(self):
        while self._events:
            store, raw, gone = self._events.popleft()
            store.observe(copied(raw), gone=gone)


class Replica:
    def __init__(self, server, lag, **values):
        settings, self.client = Settings.model_construct(**values), MemoryClient(server)
        cache = self.cache = Cache(settings.config)
        metrics, watches = Metrics(cache, lambda: True), Watches(self.client, cache, server, lag)
        leading = leader.Leader(self.client, Idle(), watches, settings, metrics)
        self._router = Router(self.client, cache, settings, lambda: "", metrics)
        self._suspender = Suspender(cache, lambda: "")
        self._outlook = None
        _replace_clocks(leading, set())
        self._tasks = [asyncio.create_task(watches.run()), asyncio.create_task(leading.run())]

    async def admit(self, pod):
        """The pod as the webhook leaves it."""
        return merged(pod, await self._router.admit(copied(pod), False, []))

    async def admit_workload(self, workload):
        """The workload as the webhook leaves it."""
        review = {"apiVersion": "v1", "kind": "AdmissionReview", "request": {"uid": "u", "object": workload}}
        patch = (await self._suspender.review(review))["response"].get("patch")
        return jsonpatch.apply_patch(workload, base64.b64decode(patch).decode()) if patch else workload

    async def published(self):
        """What the leader has in its ConfigMap. It adds up only when asked, as each time is costly."""
        exact = await publisher.add_up(self.cache, time.time())
        self._outlook = free.to_publish(self._outlook, exact) or self._outlook
        return self._outlook.as_text()

    async def kill(self):
        """Raises what has ended the process, if it has ended by itself."""
        self.client.writes_left = 0
        for task in self._tasks:
            task.cancel()
        for outcome in await asyncio.gather(*self._tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome
