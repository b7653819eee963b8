"""A cluster in memory with GPU nodes and two teams, for the tests of bookings."""

from dibs.api import names
from dibs.model.custom_resource import instant
from tests.builders import booking, pod, queue, task
from tests.fake.cluster import START, node, thing
from tests.fake.simulation import Simulation

GPU = "example.com/gpu"
HOUR = 3600
TENTATIVE = "Unknown", "Tentative"


def at(hours):
    return instant(START + hours * HOUR)


def window(start, hours, lead="0s", **more):
    return {"startsAt": at(start), "duration": f"{hours}h", "leadTime": lead, **more}


def gpus(count, each=8, **fields):
    return task("work", count // each, {GPU: each}, **fields)


def book(name, count, start, hours, team="a", each=8, lead="0s", at_end=None, template=None, **spec):
    schedule = window(start, hours, lead, **({"atEnd": at_end} if at_end else {}))
    return booking(name, gpus(count, each, template=template), namespace=team, schedule=schedule, **spec)


def cron(name, when, duration, count=8, team="a", **spec):
    schedule = {"cron": when, "timeZone": "UTC", "duration": duration, "leadTime": "0s"}
    return booking(name, gpus(count), namespace=team, schedule=schedule, **spec)


def gpu_node(name, count=8, **fields):
    return node(name, {GPU: str(count)}, **fields)


class Teams(Simulation):
    """The namespaces a and b each have a queue of that name, under the queue `all`."""

    def __init__(self, nodes=3, limit=None, **config):
        teams = [queue(f"{each}", limit, namespaces=[each], parent="all") for each in "ab"]
        spaces = [thing("Namespace", each, {"uid": f"namespace {each}"}) for each in ("a", "b", "batch")]
        machines = [gpu_node(f"n{number}") for number in range(1, nodes + 1)]
        super().__init__(queue("all"), *teams, *spaces, *machines, **config)

    def patch(self, uid, **patch):
        if "spec" in patch and self.objects[uid]["kind"] != "Pod":
            generation = self.objects[uid]["metadata"].get("generation", 1) + 1
            patch["metadata"] = {**patch.get("metadata", {}), "generation": generation}
        super().patch(uid, **patch)

    def delete(self, uid):
        """With the garbage collector's work."""
        super().delete(uid)
        for member in list(self.cache.reservations.members[uid]):
            self.delete(member)

    def ask(self, manifest):
        self.add(manifest)
        return self.answer(manifest["metadata"]["name"])

    def record(self, name):
        return self.cache.bookings.get(name) or self.cache.sets[name]

    def answer(self, name):
        self.settle()
        said = self.record(name).condition("Confirmed")
        return said.status, said.reason

    def says(self, name, kind="Confirmed"):
        return self.record(name).condition(kind).message or ""

    def first_free(self, name):
        found = self.record(name).status.first_free_at
        return found and (found.timestamp() - START) / HOUR

    def nodes_of(self, name):
        return self.cache.sets.of_booking[name].confirmed_nodes["work"]

    def reach(self, hours):
        """Let the time come, and then the few seconds that closing a node takes."""
        self.now = START + hours * HOUR
        return self.settle() + self.settle(3)

    def run(self, name, on, count=8, namespace="batch", **fields):
        self.add(pod(name, {GPU: count}, namespace=namespace, nodeName=on, **fields))

    def join(self, name, team="a", count=8, **fields):
        """The pod's node, if it became an owner."""
        insists = {names.AFFINITY: "{}"}
        self.add(pod(name, {GPU: count}, namespace=team, schedulerName="dibs", annotations=insists, **fields))
        self.settle()
        return self.cache.pods[name].node

    def leaving(self):
        return sorted(each.name for each in self.cache.pods.values() if each.deleting and not each.role)

    def finish_leaving(self):
        for name in self.leaving():
            self.delete(name)
        return self.settle()
