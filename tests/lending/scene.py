"""Nodes whose GPUs are all reserved, and for which a stranger waits."""

import asyncio
import inspect
import json
from functools import wraps

from tests import builders
from tests.faults.batches import lab as labs
from tests.harness.facts import condition
from tests.weeks import manifests

GPU, WITHIN, GRACE = manifests.GPU, 30, 20
LENDS = {"dibs.dev/reclaim-within": f"{WITHIN}s"}
ALLOCATED = "scheduling.koordinator.sh/reservation-allocated"
# A pod takes all of its grace period to stop.
SLOW = {"sandbox.dibs.dev/stop-seconds": "3600"}


def played(test):
    """The test is a coroutine whose first argument is a scene."""

    @wraps(test, assigned=("__name__", "__doc__"))
    def run(**arguments):
        labs.play(lambda lab: test(Scene(lab), **arguments))

    signature = inspect.signature(test)
    run.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    return run


class Scene:
    def __init__(self, lab):
        self.lab, self.server = lab, lab.server
        self.bound_at, self.created_at, self.deleted_at = {}, {}, {}
        lab.server.watchers.append(self._changed)

    @property
    def now(self):
        return self.server.clock()

    def add_nodes(self, count=1, gpus=4, **resources):
        for number in range(count):
            self.lab.add_node(f"n{number}", {}, {"cpu": 16, "pods": 110, GPU: gpus} | resources)

    async def reserve(self, name="r", gpus=4, annotations=LENDS, **spec):
        spec = {"allocateOnce": False, "allocatePolicy": "Restricted", "ttl": "0s"} | spec
        self.lab.create(builders.reservation(name, gpus and {GPU: gpus}, annotations=annotations, **spec))
        await self.rest(lambda: self.ready(name).get("status") == "True")

    async def lent_out(self, *sizes, **spec):
        """One node and one reservation, with a borrower of each size. The first is the oldest."""
        self.add_nodes(gpus=4)
        await self.reserve(**spec)
        await self.stranger()
        for number, gpus in enumerate(sizes):
            await self.borrower(f"b{number}", gpus)
            await self.rest(lambda name=f"b{number}": self.lender(name))
            await asyncio.sleep(1)

    async def create(self, pod):
        """Through the webhook, which sees the pod's priority."""
        if name := pod["spec"].get("priorityClassName"):
            pod["spec"]["priority"] = labs.CLASSES[name]
        self.lab.create(await self.lab.dibs.admit(pod))

    async def borrower(self, name, gpus=1, grace=GRACE, annotations=SLOW, cpu=0, **fields):
        requests = {name: value for name, value in {GPU: gpus, "cpu": cpu}.items() if value}
        await self.create(
            builders.room_borrower(name, requests, grace=grace, annotations=annotations, **fields)
        )

    async def owner(self, name, gpus=1, cpu=0, **fields):
        requests = {name: value for name, value in {GPU: gpus, "cpu": cpu}.items() if value}
        await self.create(builders.pod(name, requests, **{"labels": {"app": "app"}} | fields))

    async def stranger(self):
        await self.create(builders.pod("stranger", {GPU: 1}, priorityClassName="high"))

    async def rest(self, reached=lambda: True):
        await self.lab.rest(reached)

    def pod(self, name):
        return self.server.find("pods", name, "default")

    def node(self, name):
        return (pod := self.pod(name)) and pod["spec"].get("nodeName")

    def lender(self, name):
        """The name of the reservation that the pod has borrowed from, if any."""
        allocated = json.loads(
            (self.pod(name) or {}).get("metadata", {}).get("annotations", {}).get(ALLOCATED, "{}")
        )
        found = (
            raw for raw in self.server.all("reservations") if raw["metadata"]["uid"] == allocated.get("uid")
        )
        return next((raw["metadata"]["name"] for raw in found if allocated.get("borrowed")), None)

    def status(self, name="r"):
        return self.server.find("reservations", name).get("status", {})

    def ready(self, name="r"):
        return condition(self.server.find("reservations", name), "Ready")

    def why(self, name):
        """What the pod's condition and Events say."""
        events = (event["message"] for event in self.server.events if event["involvedObject"]["name"] == name)
        said = condition(self.pod(name) or {}, "PodScheduled").get("message", "")
        return "\n".join([said, *events])

    def waited(self, name):
        return self.bound_at[name] - self.created_at[name]

    @property
    def evicted(self):
        return sorted(name for name in self.deleted_at if name.startswith("b"))

    def _changed(self, plural, old, new):
        if plural == "pods" and new and new["metadata"]["namespace"] != "dibs-holds":
            name = new["metadata"]["name"]
            self.created_at.setdefault(name, self.now)
            if new["spec"].get("nodeName"):
                self.bound_at.setdefault(name, self.now)
            if "deletionTimestamp" in new["metadata"]:
                self.deleted_at.setdefault(name, self.now)
