"""The real command, leader and webhook, on an API server in memory and a virtual clock."""

import asyncio
import contextlib
from collections import Counter
from random import Random

from dibs.api import names
from dibs.cli.book import drafting
from dibs.cli.connection import Connection
from dibs.cli.reserve import for_workload
from dibs.cli.targets import Resource
from dibs.cluster.client import ApiError
from dibs.cluster.kinds import Kind
from dibs.model import amounts
from tests import builders
from tests.fake.api_server import ApiServer, copied, merged, plural_of
from tests.fake.virtual_time import VirtualLoop
from tests.kinds.workloads import GPU
from tests.weeks import manifests, replica, rules
from tests.weeks.conditions import condition
from tests.weeks.control_plane import ControlPlane
from tests.weeks.week import MONDAY, MOST_ROUNDS

NODE = {"cpu": "16", "memory": "64Gi", "ephemeral-storage": "100Gi", GPU: "8", "pods": "110"}


def reference(parent):
    identity = {key: parent["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": parent["apiVersion"], "kind": parent["kind"], **identity, "controller": True}


class UserClient(replica.MemoryClient):
    """It may not read the plurals in `forbidden`."""

    def __init__(self, server):
        super().__init__(server)
        self.forbidden = set()

    async def call(self, method, path, body=None, kind="", query=None, **_):
        if self.forbidden.intersection(path.split("/")):
            raise ApiError(403, "forbidden", reason="Forbidden")
        if body and "generateName" in body["metadata"]:
            body = merged(body, {"metadata": {"name": "trial"}})
        found = await super().call(method, path, body, kind, query)
        if selector := (query or {}).get("labelSelector"):
            key, _, value = selector.partition("=")
            found["items"] = [each for each in found["items"] if rules.labels_of(each).get(key) == value]
        return found


class Cluster:
    def __init__(self, runner, pools):
        self._runner, self.namespace, self._started = runner, "vision", []
        self.server = ApiServer(runner.get_loop().time)
        self.user = UserClient(self.server)
        for raw in manifests.cluster(Random(0), host_ports=True):
            if raw["kind"] in ("Namespace", "PriorityClass"):
                self.server.apply(raw)
        self.server.apply(builders.queue("teams", namespaces=list(manifests.TEAMS)))
        for number, pool in enumerate(pools):
            node = merged(
                manifests.node(f"n{number}", "east", "big", 8), {"metadata": {"labels": {"pool": pool}}}
            )
            node["status"] |= {"allocatable": NODE, "capacity": NODE}
            self.server.apply(node)
        self._run(self._begin)

    def _begin(self):
        ControlPlane(self.server, Random(0))
        self.dibs = replica.Replica(self.server, 0.01)

    def _run(self, act, *arguments):
        """The server's watchers need a running loop."""

        async def inside():
            return act(*arguments)

        return self._runner.run(inside())

    def let_pass(self, seconds):
        self._runner.run(asyncio.sleep(seconds))  # Virtual time.

    def make(self, manifest, parent=None):
        metadata = {} if manifest["kind"].startswith("Cluster") else {"namespace": self.namespace}
        manifest = merged(
            manifest, {"metadata": metadata | {"ownerReferences": parent and [reference(parent)]}}
        )
        known = self.server.find(plural_of(manifest["kind"]), rules.name_of(manifest), self.namespace)
        return known or self._run(self.server.apply, manifest)

    def draft(self, made, **options):
        resource = Resource(
            made["kind"].lower(), Kind(f"/apis/{made['apiVersion']}", plural_of(made["kind"]))
        )
        visit, options = Connection(self.user, self.namespace), {"replicas": None, "every": True} | options
        return self._runner.run(for_workload.draft(visit, resource, rules.name_of(made), ttl="0", **options))

    def book(self, made, start=0):
        """Return the reason of the answer, once a booking for now has had the time to assemble."""
        booking = drafting.named(
            drafting.from_reservation(self.draft(made)), self.namespace, rules.name_of(made)
        )
        self.make(drafting.scheduled(booking, self.server.clock() + start, drafting.Terms(3600)))
        self.let_pass(20)
        return condition(self.server.find("bookings", rules.name_of(made), self.namespace)).get("reason")

    def reserve(self, made):
        self._run(self.server.apply, self.draft(made))
        self.let_pass(20)

    def restart(self):
        self._runner.run(self.dibs.kill())
        self.dibs = self._run(replica.Replica, self.server, 0.01)
        self.let_pass(60)

    def delete_node(self, name):
        self._run(self.server.delete, "nodes", self.server.find("nodes", name))

    def fill(self):
        """Give all that is not held to other pods, so that an owner has nothing but its member."""
        for node in self.server.all("nodes"):
            name = rules.name_of(node)
            used = (rules.requests(pod["spec"]) for pod in self.server.all("pods") if _node(pod) == name)
            free = rules.allocatable(node) - sum(used, Counter())
            rest = {key: f"{value}m" for key, value in free.items() if key != "pods"}
            self._run(
                self.server.apply, builders.pod(f"filler-{name}", rest, namespace="batch", nodeName=name)
            )
        self.let_pass(1)

    def start(self, pod, parent, webhook=None):
        """As in the API server, dibs's webhook comes before the controller's, and again after it."""
        metadata = {"namespace": self.namespace, "ownerReferences": [reference(parent)]}
        pod = merged(
            pod, {"metadata": metadata, "spec": {"schedulerName": "default-scheduler", "priority": 0}}
        )
        pod = copied(self._runner.run(self.dibs.admit(pod)))
        if webhook:
            webhook(pod)
            pod = self._runner.run(self.dibs.admit(pod))
        self._started.append(made := self._run(self.server.apply, pod))
        self.let_pass(2)
        return made

    def now(self, pod):
        return self.server.find("pods", rules.name_of(pod), pod["metadata"]["namespace"])

    def labels_at(self, pod):
        node = self.server.find("nodes", _node(self.now(pod)))
        return node and rules.labels_of(node)

    def pods(self):
        """Those of the present namespace that the controllers have made."""
        ours = (each for each in self._started if each["metadata"]["namespace"] == self.namespace)
        return list(filter(None, map(self.now, ours)))

    def misfits(self):
        """What keeps the pods from being owners one for one, each of a member of just its size."""
        members = {each["metadata"]["uid"]: each for each in self.server.all("reservations")}
        found = []
        for pod in self.pods():
            taken = (
                uid for uid in members if f'"{uid}"' in rules.annotations_of(pod).get(names.ALLOCATED, "")
            )
            if not (member := members.pop(next(taken, ""), None)):
                found.append(f"{rules.name_of(pod)} is no owner: {pod['status']}")
                continue
            held = amounts.requested(member["spec"]["template"]["spec"])
            if held != {**amounts.requested(pod["spec"]), "pods": amounts.ONE}:
                found.append(f"{rules.name_of(pod)} has a member of {amounts.describe(held)}")
        ours = (
            each
            for each in members.values()
            if each["spec"]["template"]["metadata"]["namespace"] == self.namespace
        )
        return [*found, *(f"{rules.name_of(each)} is idle" for each in ours)]


def _node(pod):
    return pod["spec"].get("nodeName", "")


@contextlib.contextmanager
def running(pools="aaaaaa"):
    """A node for each letter, which is its label `pool`."""
    loop = VirtualLoop(MONDAY, MOST_ROUNDS)
    with replica.simulated(loop, Random(0)), asyncio.Runner(loop_factory=lambda: loop) as runner:
        cluster = Cluster(runner, pools)
        try:
            cluster.let_pass(1)
            yield cluster
        finally:
            runner.run(cluster.dibs.kill())
