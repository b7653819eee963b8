"""What `dibs book WORKLOAD` does and says, so that the workload starts in its window, protected.

A pod is protected only if it is created after the yes. So pods that wait already are made to come anew.
A pod that has a node is never touched.

Suspending is done with the user's rights, and removes the workload's waiting pods. It comes after the yes,
but first if the lead time has begun, and is then undone after a no. The pods of a Deployment or StatefulSet
that wait by the booking's label are deleted. For a workload that the user may not patch, `book` only books.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from dibs.api import Json, names, suspension
from dibs.cli import chains, errors
from dibs.cli.book import asking
from dibs.cli.book.asking import Answer
from dibs.cli.check import access
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cluster import kinds
from dibs.cluster.client import ApiError, ignoring
from dibs.cluster.kinds import Kind
from dibs.model import Pod

# These controllers replace a deleted pod, and do not count it as a failure.
REPLACING = ("ReplicaSet", "StatefulSet")
AGAIN = "If you delete it and apply it again, it waits for the window"


@dataclass
class Starter:
    cluster: Connection
    workload: Json
    obstacle: str  # why dibs will not start it
    lines: list[str] = field(default_factory=list)  # to follow a yes
    _suspended: bool = False  # by this command

    @classmethod
    async def of(cls, cluster: Connection, workload: Json, lacks_label: bool = False) -> "Starter":
        """`lacks_label` says that the booking is private, and the pods do not have its label yet."""
        cause = suspension.obstacle(workload)
        if not cause and lacks_label:
            cause = f"with --private its pods need the label {names.BOOKING}, which makes them wait"
        if not cause:
            group, plural = workload["apiVersion"].partition("/")[0], suspension.plural(workload["kind"])
            name = workload["metadata"]["name"]
            may = await access.allowed(cluster.client, "patch", plural, cluster.namespace, name, group)
            cause = "" if may else f"you may not patch {plural}"
        return cls(cluster, workload, cause)

    @property
    def _title(self) -> str:
        return f"{self.workload['kind']} {self.workload['metadata']['name']}"

    @property
    def _path(self) -> str:
        kind = Kind(f"/apis/{self.workload['apiVersion']}", suspension.plural(self.workload["kind"]))
        return kind.path(self.cluster.namespace, self.workload["metadata"]["name"])

    def named_in(self, booking: Json) -> Json:
        if self.obstacle:
            return booking
        reference = {key: self.workload[key] for key in ("apiVersion", "kind")}
        reference["name"] = self.workload["metadata"]["name"]
        return {**booking, "spec": {"workload": reference, **booking["spec"]}}

    async def around(self, ask: Callable[[], Awaitable[Answer]], at_once: bool, deadline: float) -> Answer:
        """Ask, and after a yes prepare the workload. `deadline` is by `time.monotonic`.

        `at_once` says that a yes could let waiting pods in right away. They must then have gone before it.
        """
        is_booked = False
        try:
            if at_once and not self.obstacle:
                await self._suspend()
                await self._await_no_pods(deadline)
            answer = await ask()
            if answer.kept and not (self.obstacle or answer.booking.workload):
                self.obstacle = "the cluster's Booking kind is too old: upgrade the dibs chart"
            is_booked = answer.kept and not self.obstacle
        finally:
            if self._suspended and not is_booked:
                await self._resume()
        if is_booked and not at_once:
            await self._suspend()
        elif answer.kept and self.obstacle:
            self.lines = await self._left_alone(answer.booking.name)
        return answer

    async def _suspend(self) -> None:
        try:
            while not (line := await self._try_to_suspend()):
                await asyncio.sleep(asking.POLL_SECONDS)
        except ApiError as error:
            line = f"{self._title} could not be suspended, so it may start early and unprotected: {error}"
        self.lines = [line]

    async def _try_to_suspend(self) -> str:
        """Return what to say, or nothing if the workload has changed meanwhile."""
        client, title = self.cluster.client, self._title
        workload = await client.get(self._path)
        said, waiting = await self._as_it_is(workload)
        if said:
            return said
        version = {"resourceVersion": workload["metadata"]["resourceVersion"]}
        with ignoring(409):
            self._suspended = True  # Before the call, which Ctrl-C can cut off after its write.
            try:
                patched = await client.patch(
                    self._path, {"metadata": version, **suspension.patch(workload, True)}
                )
            except ApiError as error:
                self._suspended = not error.refused
                raise
            self._suspended = suspension.is_suspended(patched)
            if not self._suspended:
                return f"{title} may start early and unprotected, as its version cannot be suspended"
            anew = f". That removes its {_pods(waiting)} without a node" if waiting else ""
            return f"{title} is now suspended, and dibs starts it in the window, protected{anew}"
        return ""

    async def _as_it_is(self, workload: Json) -> tuple[str, int]:
        """Why it is not to be suspended now, if it is not, and how many of its pods wait."""
        title = self._title
        if suspension.has_finished(workload):
            return f"{title} has finished. {AGAIN}, and dibs starts it then", 0
        if suspension.is_suspended(workload):
            return f"{title} is suspended, and dibs starts it in the window", 0
        found = await chains.pods_of(self.cluster, workload)
        running = sum(bool(pod.node) for pod in found.pods)
        waiting, said = len(found.pods) - running, ""
        if running:
            rest = f", and its {_pods(waiting)} without a node would join unprotected" if waiting else ""
            said = f"{title} has {_pods(running)} running, so it is left as it is{rest}. {AGAIN}"
        elif found.doubt:
            said = f"{title} is left as it is: {found.doubt}. Suspend it yourself, and dibs starts it"
        return said, waiting

    async def describe(self) -> list[str]:
        """The lines to follow a yes that was given before. The workload is left alone."""
        if self.obstacle:
            return [f"dibs does not start {self._title}, as {self.obstacle}"]
        said, _ = await self._as_it_is(self.workload)
        return [said] if said else []

    async def _await_no_pods(self, deadline: float) -> None:
        while self._suspended and (await chains.pods_of(self.cluster, self.workload)).pods:
            if time.monotonic() > deadline:
                raise Failure(f"{self._title} keeps its pods although it is suspended, so nothing is booked")
            await asyncio.sleep(asking.POLL_SECONDS)

    async def _resume(self) -> None:
        try:
            await self.cluster.client.patch(self._path, suspension.patch(self.workload, False))
        except ApiError as error:
            errors.warn(f"{self._title} is left suspended: {error}")
        else:
            errors.warn(f"{self._title} was suspended while dibs was asked, and is resumed")

    async def _left_alone(self, booking: str) -> list[str]:
        """For a workload that dibs does not start."""
        pods: list[Pod] = []
        with suppress(ApiError):  # The booking stands, and `dibs why` can tell the rest.
            pods = (await chains.pods_of(self.cluster, self.workload)).pods
        if suspension.managed_by_kueue(self.workload):
            line = f"Kueue starts {self._title}: in the window, if its ClusterQueue has dibs's AdmissionCheck"
            return [line + (". The pods that it has already go on" if pods else "")]
        lines = [f"dibs does not start {self._title}, as {self.obstacle}"]
        if suspension.is_suspended(self.workload):
            return [f"{lines[0]}. It is suspended, so somebody must resume it in the window"]
        waiting = [pod for pod in pods if not (pod.node or pod.has_owner_class)]
        if renewed := sum([await self._renew(pod) for pod in waiting]):
            lines.append(
                f"Its {_pods(renewed)} without a node will come anew, and wait for the window protected"
            )
        if left := len(waiting) - renewed:
            advice = f"give its template the label {names.BOOKING}={booking}"
            lines.append(f"Its {_pods(left)} without a node would join unprotected: for new ones, {advice}")
        return lines

    async def _renew(self, pod: Pod) -> bool:
        """Delete a pod whose successor will wait for the booking, unless it has got a node meanwhile."""
        if pod.requires_reservation and any(c.controller and c.kind in REPLACING for c in pod.controllers):
            unchanged = {"preconditions": {"uid": pod.uid, "resourceVersion": str(pod.version)}}
            with suppress(ApiError):
                await self.cluster.client.call("DELETE", kinds.PODS.path(pod.namespace, pod.name), unchanged)
                return True
        return False


def _pods(count: int) -> str:
    return f"{count} pod{'s' * (count != 1)}"
