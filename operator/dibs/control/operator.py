"""The operator's parts, put together, and their life from start to stop."""

import asyncio
import contextlib
import logging
import re
from collections.abc import Coroutine
from typing import Any

from aiohttp import web
from kubernetes.aio.client.configuration import Configuration

from dibs.cluster.client import Client
from dibs.cluster.watching import Mirror
from dibs.control import probes
from dibs.control.events import Events
from dibs.control.holds import Holds
from dibs.control.owners import Owners
from dibs.control.reconciler import Reconciler
from dibs.control.reports import Reports
from dibs.control.scheduler import Scheduler
from dibs.control.settings import Settings
from dibs.control.webhook.router import Router
from dibs.control.webhook.server import Webhook
from dibs.model.state import State

log = logging.getLogger(__name__)

# Before this minor version, informers reorder the events of different pods.
ORDERED_INFORMERS = 33
LINGER_SECONDS = 1
DRAIN_SECONDS = 2


class Operator:
    def __init__(self, settings: Settings, configuration: Configuration) -> None:
        self.settings = settings
        self.client = client = Client(configuration)
        self.state = state = State(settings.holds_namespace, settings.scheduler_names, settings.holds_movable)
        self.mirror = Mirror(client, state)
        self.events = Events(client)
        owners = Owners(client, state, self.events)
        self.scheduler = Scheduler(state, owners, self.events, self.mirror.synced)
        self.reconciler = Reconciler(
            state,
            self.scheduler,
            Holds(client, state, settings),
            owners,
            Reports(client, state, self.events),
            self.mirror.synced,
            settings.retention,
        )
        self.router = Router(client, state, settings, self.mirror.synced)
        self.webhook = Webhook(client, settings, self.router) if settings.webhook_enabled else None
        self._tasks: list[asyncio.Task[None]] = []
        self._server: web.AppRunner | None = None

    async def start(self) -> None:
        self._server = await probes.serve(self.settings.http_address, self.unhealthy, self.unready)
        self._spawn("watches", self.mirror.run())
        self._spawn("decisions", self._lead())
        if self.webhook:
            await self.webhook.certificates.refresh()
            self._spawn("the webhook", self.webhook.run())

    async def stop(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                while self.reconciler.workers.busy:
                    await asyncio.sleep(0.01)
                await self.events.flush()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._server:
            await self._server.cleanup()
        await self.client.close()

    def unhealthy(self) -> str:
        return next((f"the task for {task.get_name()} has ended" for task in self._tasks if task.done()), "")

    def unready(self) -> str:
        if self.webhook and not self.webhook.listening:
            return "the webhook is not listening yet"
        return self.unhealthy() or ("" if self.mirror.synced.is_set() else "not in step with the cluster yet")

    def _spawn(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled():
                log.error("The task for %s has ended", name, exc_info=task.exception())

        self._tasks.append(asyncio.create_task(work, name=name))
        self._tasks[-1].add_done_callback(ended)

    async def _lead(self) -> None:
        await self.mirror.synced.wait()
        version = await self.client.get("/version")
        old = int(re.sub(r"\D", "", version["minor"])) < ORDERED_INFORMERS
        self.reconciler.linger = LINGER_SECONDS if old else 0
        log.info("In step with the cluster", extra={"kubernetes": version["gitVersion"]})
        async with asyncio.TaskGroup() as group:
            # The reconciler first: it restores the promises that the scheduler must not make again.
            for part in (self.reconciler, self.scheduler, self.events):
                group.create_task(part.run())
