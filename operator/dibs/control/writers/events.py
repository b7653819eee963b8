"""Events, and their lines in the log. Events are sent in the background, after handovers, and can be lost."""

import asyncio
import contextlib
import hashlib
import logging
import time
from collections.abc import Callable

from dibs.api import Json
from dibs.cluster import kinds
from dibs.cluster.client import ApiError, Client
from dibs.model import CustomResource, Pod
from dibs.model.custom_resource import instant

log = logging.getLogger(__name__)

DELAY_SECONDS = 20
BACKLOG = 10_000
MESSAGE_LENGTH = 1024


About = Pod | CustomResource


def log_about(about: About, reason: str, message: str, **more: object) -> None:
    title = f"{about.namespace}/{about.name}".lstrip("/")
    subject = {"pod" if isinstance(about, Pod) else about.KIND.lower(): title}
    log.info(message, extra={**subject, "reason": reason, **more})


class Events:
    def __init__(self, client: Client, busy: Callable[[], bool] = lambda: False) -> None:
        """`busy` tells whether more urgent work is under way."""
        self.sending = False
        self._client = client
        self._busy = busy
        self._queue: asyncio.Queue[tuple[Json, bool, float]] = asyncio.Queue(BACKLOG)

    def record(
        self, about: About, reason: str, message: str, warning: bool = False, once: bool = False
    ) -> None:
        log_about(about, reason, message)
        self.post(about, reason, message, warning, once)

    def post(self, about: About, reason: str, message: str, warning: bool, once: bool = False) -> None:
        """With `once`, nothing is written if the cluster has these words already."""
        with contextlib.suppress(asyncio.QueueFull):
            event = _event(about, reason, message, warning, once)
            self._queue.put_nowait((event, once, time.monotonic() + DELAY_SECONDS))

    async def write(self, about: Pod, reason: str, message: str) -> None:
        """Post an Event now, and once."""
        await self._send(_event(about, reason, message, warning=False, once=True), once=False)

    async def run(self) -> None:
        self.sending = True
        try:
            while True:
                event, once, latest = await self._queue.get()
                try:
                    while self._busy() and time.monotonic() < latest:
                        await asyncio.sleep(0.02)
                    await self._send(event, once)
                finally:
                    self._queue.task_done()
        finally:
            self.sending = False

    async def _send(self, event: Json, once: bool) -> None:
        path = kinds.EVENTS.path(event["involvedObject"].get("namespace", "default"))
        try:
            if not (once and await self._client.find(f"{path}/{event['metadata']['name']}")):
                await self._client.create(path, event)
        except ApiError as error:
            log.debug("An Event was lost: %s", error)

    async def flush(self) -> None:
        await self._queue.join()


def _event(about: About, reason: str, message: str, warning: bool, once: bool) -> Json:
    if isinstance(about, Pod):
        target = {"apiVersion": "v1", "kind": "Pod", "namespace": about.namespace}
    else:
        target = about.reference
    now = time.time()
    digest = hashlib.sha256(f"{about.uid} {reason} {message} {once or now}".encode()).hexdigest()
    return {
        "metadata": {"name": f"{about.name[:200].rstrip('.-')}.{digest[:16]}"},
        "involvedObject": {**target, "name": about.name, "uid": about.uid},
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:MESSAGE_LENGTH],
        "source": {"component": "dibs"},
        "firstTimestamp": instant(now),
        "lastTimestamp": instant(now),
        "count": 1,
    }
