"""One replica's parts, put together, and their life from start to stop."""

import asyncio
import logging
import socket
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any

from kubernetes.aio.client.configuration import Configuration

from dibs.cluster.client import Client
from dibs.cluster.informers import Informers
from dibs.cluster.lease import Lease
from dibs.control import garbage, lag, probes
from dibs.control.leader import Leader
from dibs.control.metrics import Metrics
from dibs.control.monitor import Monitor
from dibs.control.preflight import Checks
from dibs.control.settings import Settings
from dibs.control.webhook.router import Router
from dibs.control.webhook.server import Webhook
from dibs.control.webhook.suspender import Suspender
from dibs.model import Cache

log = logging.getLogger(__name__)

CHORES_SECONDS = 10
# So many nodes are looked at before the event loop gets a round.
SCAN_BATCH = 100


class Operator:
    def __init__(self, settings: Settings, configuration: Configuration) -> None:
        self.settings = settings
        self.cache = cache = Cache(settings.config, SCAN_BATCH)
        self._metrics: Metrics = Metrics(cache, lambda: self._lease.held)
        self.client = Client(configuration, on_error=self._metrics.note_api_error)
        # While this process listens on that address, no earlier one can. So a restart need not wait.
        identity = f"{socket.gethostname()} {settings.http_address}"
        self._lease = Lease(self.client, settings.namespace, identity)
        # The leader's writes have a client of their own, so that the Lease never queues behind them.
        self._writer = Client(
            configuration, settings.api_qps, fence=self._lease.fence, on_error=self._metrics.note_api_error
        )
        self._informers = Informers(self.client, cache)
        self.hear, self.list_anew = self._informers.hear, self._informers.list_anew
        self.leader = Leader(self._writer, self._lease, self._informers, settings, self._metrics)
        self._checks = Checks(self.client, cache, settings)
        self._monitor = Monitor(self._checks, self._metrics, self.leader.reservations)
        self.router = Router(self.client, cache, settings, self._out_of_step, self._metrics)
        suspender = Suspender(cache, self._out_of_step)
        self.webhook = (
            Webhook(self.client, settings, self.router, suspender) if settings.webhook_enabled else None
        )
        if self.webhook:
            cache.pods.listeners.append(self.webhook.follow)
        self._tasks: list[asyncio.Task[None]] = []
        self._closers = AsyncExitStack()

    async def start(self) -> None:
        async with AsyncExitStack() as closers:
            for client in (self.client, self._writer):
                closers.push_async_callback(client.close)
            server = await probes.serve(
                self.settings.http_address, self.unhealthy, self.unready, self._metrics
            )
            closers.push_async_callback(server.cleanup)
            if self.webhook:
                await self.webhook.certificates.refresh()
            self._closers = closers.pop_all()
        self._spawn("the watches", self._informers.run())
        self._spawn("leading", self._lead())
        self._spawn("the checks", self._check())
        self._spawn("measuring the lag", lag.measure(self._metrics.lag.observe))
        self._spawn("collecting garbage", garbage.Collector().run(self._informers.synced))
        self._spawn("the chores", self._do_chores())
        if self.webhook:
            self._spawn("the webhook", self.webhook.run())

    async def stop(self) -> None:
        await self.leader.drain()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._lease.release()
        await self._closers.aclose()

    def unhealthy(self) -> str:
        ended = (f"the task for {task.get_name()} has ended" for task in self._tasks if task.done())
        return next(ended, "") or self._informers.stuck()

    def unready(self) -> str:
        deaf = self.webhook and not self.webhook.listening
        return self.unhealthy() or self._out_of_step() or ("the webhook is not listening yet" if deaf else "")

    def _out_of_step(self) -> str:
        return self._monitor.unready() if self._informers.synced.is_set() else "not in step with the cluster"

    def _spawn(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled():
                log.error("The task for %s has ended", name, exc_info=task.exception())

        self._tasks.append(asyncio.create_task(work, name=name))
        self._tasks[-1].add_done_callback(ended)

    async def _lead(self) -> None:
        await self._monitor.await_own_crd()
        await self._informers.synced.wait()
        self.cache.tolerates_extended = await self._checks.tolerates_extended()
        # It leads even where pods are refused, so that each reservation says so and still expires.
        await self.leader.run()

    async def _check(self) -> None:
        # A hold's uid depends on its namespace.
        await self._informers.synced.wait()
        await self._monitor.run(webhook=self.webhook is not None)

    async def _do_chores(self) -> None:
        while True:
            await asyncio.sleep(CHORES_SECONDS)
            await self._metrics.sample()
            self.cache.scans.sweep()
            if not self._lease.held:
                self.leader.reservations.sweep()
