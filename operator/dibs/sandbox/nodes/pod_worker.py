"""The life of one pod on a simulated node.

Pods are admitted in order, with their init containers, sidecars, overhead and pod-level resources. One that
does not fit fails with OutOfcpu, OutOfpods, OutOf<resource> or NodePorts, as does one that requests an
extended resource which the node lacks and DRA does not serve. No device is prepared.

A pod that is deleted gracefully reports its containers terminated, 0.3 s later the phase Succeeded, and is
then removed. With run-seconds, the containers end that long after the annotation is seen, and the phase
follows 1 s later. Under the restart policy Always, dibs takes that for a restart, and does not cover the
pod's room. A resize waits until it fits. A mirror pod is neither run nor counted, and is deleted after 1 to 2
s.
"""

import asyncio
import math
import random
from collections.abc import Callable
from contextlib import suppress

from dibs.sandbox.api import Json
from dibs.sandbox.nodes import statuses
from dibs.sandbox.nodes.admission import Ledger, Rejection
from dibs.sandbox.nodes.client import Client

MIRROR = "kubernetes.io/config.mirror"
RUN_SECONDS = "sandbox.dibs.dev/run-seconds"
FAILS = "sandbox.dibs.dev/fails"
RESIZE_SECONDS = "sandbox.dibs.dev/resize-seconds"
STOP_SECONDS = "sandbox.dibs.dev/stop-seconds"

# From the exit of the containers to the terminal phase. A real kubelet takes about 1.1 s.
TEARDOWN_AFTER_FINISHING = 1.0
TEARDOWN_AFTER_DELETION = 0.3


class PodWorker:
    """Admits its pod on creation, so in the order of the watch, and does the slow rest in a task."""

    def __init__(self, client: Client, ledger: Ledger, pod: Json, tasks: asyncio.TaskGroup) -> None:
        self._client = client
        self._ledger = ledger
        self._pod = pod
        self._changed = asyncio.Event()
        metadata = pod["metadata"]
        self._uid = metadata["uid"]
        self._path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        self._task = tasks.create_task(self._live(self._admit()))

    def update(self, pod: Json) -> None:
        self._pod = pod
        self._changed.set()
        if self._ended():
            self._ledger.release(self._uid)

    def forget(self) -> None:
        self._task.cancel()
        self._ledger.release(self._uid)

    def _admit(self) -> Rejection | None:
        if self._annotation(MIRROR) is not None or self._ended():
            return None
        spec, status = self._pod["spec"], self._pod["status"]
        mappings = status.get("extendedResourceClaimStatus", {}).get("requestMappings", ())
        by_dra = {each["resourceName"] for each in mappings}
        if status["phase"] == "Pending" and (rejection := self._ledger.objection(spec, by_dra)):
            return rejection
        self._ledger.add(self._uid, spec)
        return None

    async def _live(self, rejection: Rejection | None) -> None:
        if self._annotation(MIRROR) is not None:
            await asyncio.sleep(random.uniform(1, 2))
        else:
            await (self._report(statuses.rejected(rejection)) if rejection else self._run())
            await self._until(self._deleted)
        await self._client.delete(self._path, self._uid)

    async def _run(self) -> None:
        if self._pod["status"]["phase"] == "Pending":
            await self._report(statuses.running(self._pod["spec"]))
        while not self._stopping():
            await self._until(lambda: self._stopping() or self._resizing())
            await self._until(self._stopping, self._seconds(RESIZE_SECONDS) or 1)
            if (
                not self._stopping()
                and self._resizing()
                and self._ledger.resize(self._uid, self._pod["spec"])
            ):
                await self._report(statuses.resized(self._pod["spec"]))
        await self._until(self._deleted, self._seconds(RUN_SECONDS))
        teardown = TEARDOWN_AFTER_FINISHING
        if self._deleted():
            grace = self._pod["metadata"].get("deletionGracePeriodSeconds", 0)
            await self._until(self._ended, min(self._seconds(STOP_SECONDS) or 0, grace))
            teardown = TEARDOWN_AFTER_DELETION
        fails = self._annotation(FAILS) == "true"
        await self._report(statuses.containers_exited(self._pod["spec"], int(fails)))
        await self._until(self._ended, teardown)
        # Whoever sees the terminal phase may bind a successor at once, so the room must be free first.
        self._ledger.release(self._uid)
        await self._report({"phase": "Failed" if fails else "Succeeded"})

    async def _report(self, status: Json) -> None:
        if not self._ended():
            await self._client.patch_status(self._path, self._uid, status)

    async def _until(self, condition: Callable[[], bool], seconds: float | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    self._changed.clear()
                    await self._changed.wait()

    def _stopping(self) -> bool:
        return self._deleted() or self._seconds(RUN_SECONDS) is not None

    def _resizing(self) -> bool:
        return self._ledger.differs(self._uid, self._pod["spec"])

    def _deleted(self) -> bool:
        return "deletionTimestamp" in self._pod["metadata"]

    def _ended(self) -> bool:
        return self._pod["status"]["phase"] in ("Succeeded", "Failed")

    def _annotation(self, name: str) -> str | None:
        value: str | None = self._pod["metadata"].get("annotations", {}).get(name)
        return value

    def _seconds(self, annotation: str) -> float | None:
        try:
            seconds = float(self._annotation(annotation) or "")
        except ValueError:
            return None
        return seconds if math.isfinite(seconds) else None
