"""The real leader beside a Kueue in memory, on a virtual clock.

That Kueue has one quota of GPUs for all namespaces. It also stands for the controllers that make the pods.
"""

import asyncio
import contextlib
import itertools
import logging
from random import Random

from dibs.api import kueue, names
from tests import builders
from tests.fake.api_server import ApiServer, copied, merged, stamp
from tests.fake.virtual_time import VirtualLoop
from tests.harness.facts import condition
from tests.harness.kueue import manifests as kueue_manifests
from tests.harness.kueue import status
from tests.weeks import manifests, replica
from tests.weeks.control_plane import ControlPlane
from tests.weeks.manifests import GPU
from tests.weeks.rules import is_placeholder
from tests.weeks.week import MONDAY
from tests.weeks.windows import moment

JOB = {"apiVersion": "batch/v1", "kind": "Job"}
OWNER = "made-for"
CLUSTER_QUEUE = "all"
REACTION_SECONDS = 0.03


def pod_set(count=1, gpus=8, name="main", requests=None, labels=None, annotations=None, **spec):
    pod = builders.pod(name, {GPU: gpus} if requests is None else requests, **spec)
    metadata = {"labels": labels or {}, "annotations": annotations or {}}
    return {"name": name, "count": count, "template": {"metadata": metadata, "spec": pod["spec"]}}


def on_hosts(**counts):
    """A pod set's topologyAssignment, in the compact form."""
    hosts = {"individual": {"prefix": "n", "roots": [name[1:] for name in counts]}}
    part = {
        "domainCount": len(counts),
        "valuesPerLevel": [hosts],
        "podCounts": {"individual": [*counts.values()]},
    }
    return {"topologyAssignment": {"levels": [names.HOSTNAME], "slices": [part]}}


def gpus_of(workload):
    asked = (
        each["template"]["spec"]["containers"][0].get("resources", {}) for each in workload["spec"]["podSets"]
    )
    counts = (each["count"] for each in workload["spec"]["podSets"])
    return sum(int(each.get("requests", {}).get(GPU, 0)) * n for each, n in zip(asked, counts, strict=True))


class _Loop(VirtualLoop):
    """The stories are short, so every timer fires on time."""

    call_later = asyncio.BaseEventLoop.call_later


class Beside(logging.Handler):
    """Nodes of 8 GPUs, and the teams a and b, each with a queue of that name."""

    def __init__(self, runner, nodes, quota, values):
        super().__init__()
        self._runner, self._loop, self._values = runner, runner.get_loop(), values
        self.server, self.quota, self.errors = ApiServer(self._loop.time), quota, []
        self.makes_pods = True
        self._assigned, self._pod_labels, self._numbers = {}, {}, itertools.count()
        self._changed = asyncio.Event()
        self.run(self._begin(nodes))

    async def _begin(self, nodes):
        ControlPlane(self.server, Random(0))
        for raw in manifests.cluster(Random(0), host_ports=False):
            if raw["kind"] not in ("ReservationQueue", "ResourceQuota"):
                self.apply(raw)
        for team in "ab":
            self.apply(manifests.thing("Namespace", team), builders.queue(team, namespaces=[team]))
            self.apply(kueue_manifests.local_queue(team, CLUSTER_QUEUE))
        self.apply(*(manifests.node(f"n{number}", "east", "big", 8) for number in range(1, nodes + 1)))
        self.apply(kueue_manifests.admission_check(), kueue_manifests.flavor("any"))
        self.server.watchers.append(lambda *_: self._changed.set())
        self.replica = replica.Replica(self.server, 0.01, **self._values)
        self._task = asyncio.create_task(self._act())

    def emit(self, record):
        if record.exc_info:
            self.errors.append(record.exc_info[1])

    @property
    def now(self):
        return self._loop.time()

    def run(self, coroutine):
        return self._runner.run(coroutine)

    def wait(self, seconds=3):
        self.run(asyncio.sleep(seconds))
        for error in (*self.errors, self._task.done() and self._task.exception()):
            if error:
                raise error

    def reach(self, seconds):
        """Wait until so long after the story began."""
        self.wait(MONDAY + seconds - self.now)

    def kill(self):
        self.run(self.replica.kill())

    def revive(self):
        async def start():
            self.replica = replica.Replica(self.server, 0.01, **self._values)

        self.run(start())

    # What users do.

    def apply(self, *raws):
        return [self.server.apply(raw) for raw in raws]

    def edit(self, plural, name, namespace="", **patch):
        self.server.patch(plural, self.server.find(plural, name, namespace), **patch)

    def book(self, name, start, seconds=3600, count=1, gpus=8, team="a", job=None, tasks=None, **spec):
        schedule = {"startsAt": stamp(MONDAY + start), "duration": f"{seconds}s", "leadTime": "60s"}
        owners = {"owners": [{"controller": {"kind": "Job", "name": job}}]} if job else {}
        tasks = tasks or [builders.task("work", count, {GPU: gpus})]
        fields = {"schedule": schedule, "allocateOnce": False} | owners | spec
        self.apply(builders.booking(name, *tasks, namespace=team, **fields))
        self.wait()

    def submit(self, name, *pod_sets, team="a", owner=JOB, assigned=None, pod_labels=None, **metadata):
        """`assigned` adds to each pod set's admission, and `pod_labels` to the pods of each by its name."""
        self._assigned[name], self._pod_labels[name] = assigned or {}, pod_labels or {}
        metadata = {"ownerReferences": [owner | {"name": name, "uid": name, "controller": True}], **metadata}
        spec = {"podSets": [*pod_sets] or [pod_set()], "queueName": "main", "active": True, "priority": 0}
        workload = manifests.thing("Workload", name, team, spec=spec, status={})
        self.apply(merged(workload, {"metadata": metadata}))

    def submit_pods(self, name, count=1, team="a", **fields):
        """Plain pods, which Kueue has gated."""
        made = []
        for number in range(count):
            gates = [{"name": kueue.GATE}]
            pod = builders.pod(f"{name}-{number}", {GPU: 8}, namespace=team, schedulingGates=gates, **fields)
            pod = self.run(self.replica.admit(merged(pod, {"metadata": {"labels": {OWNER: name}}})))
            made += self.apply(pod)
        owners = [{"apiVersion": "v1", "kind": "Pod", **_identity(pod)} for pod in made]
        shape = {"name": "main", "count": count, "template": {"spec": made[0]["spec"]}}
        self.submit(name, shape, team=team, ownerReferences=owners)

    @contextlib.contextmanager
    def editing(self, name):
        old = self.workload(name)
        yield (new := copied(old))
        self.server.update("workloads", old, new)

    def finish(self, name):
        with self.editing(name) as workload:
            status.say(workload, "Finished", True, "Succeeded")
        for pod in self.pods(name):
            self.server.delete("pods", pod, 0)

    # What they see.

    def workload(self, name):
        return next(each for each in self.server.all("workloads") if each["metadata"]["name"] == name)

    def state(self, name):
        """Admitted, Queued, the state of the check while it has quota, or Away after a Retry."""
        workload = self.workload(name)
        if status.has_quota(workload) and not status.holds(workload, "Evicted"):
            return "Admitted" if status.holds(workload, "Admitted") else status.checks(workload)[0]["state"]
        if not workload["spec"]["active"]:
            return "Rejected"
        return "Queued" if status.waits_for_quota(workload) else "Away"

    def why(self, name):
        workload = self.workload(name)
        evicted = status.holds(workload, "Evicted") and condition(workload, "Evicted")
        return (evicted or status.checks(workload)[0])["message"]

    def pods(self, name):
        return [
            pod for pod in self.server.all("pods") if pod["metadata"].get("labels", {}).get(OWNER) == name
        ]

    def nodes(self, name):
        """Where its pods run."""
        return sorted(filter(None, (pod["spec"].get("nodeName") for pod in self.pods(name))))

    def own_sets(self):
        return [
            each
            for each in self.server.all("reservationsets")
            if kueue.WORKLOAD_UID in each["metadata"]["labels"]
        ]

    def holds(self):
        return [*filter(is_placeholder, self.server.all("pods"))]

    def joined(self, name):
        """What each of its pods has joined: a Booking by its name, `own` for its set, or None."""
        found = []
        for pod in self.pods(name):
            allocated = pod["metadata"].get("annotations", {}).get(names.ALLOCATED, "")
            members = (
                each
                for each in self.server.all("reservations")
                if f'"{each["metadata"]["uid"]}"' in allocated
            )
            found.append(
                next((each["metadata"].get("labels", {}).get(names.BOOKING, "own") for each in members), None)
            )
        return sorted(found, key=str)

    # What Kueue and the controllers do.

    async def _act(self):
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._until_next_requeue()):
                    await self._changed.wait()
            await asyncio.sleep(REACTION_SECONDS)
            self._changed.clear()
            for each in sorted(self.server.all("workloads"), key=status.place_in_queue):
                if not status.holds(each, "Finished"):
                    with self.editing(name := each["metadata"]["name"]) as workload:
                        self._follow(workload)
                    await self._mend_pods(name, self.workload(name))

    def _until_next_requeue(self):
        stated = (each["status"].get("requeueState", {}) for each in self.server.all("workloads"))
        waits = (moment(each["requeueAt"]) - self.now for each in stated if each.get("requeueAt"))
        return min((seconds for seconds in waits if seconds > 0), default=None)

    def _follow(self, workload):
        name, said = workload["metadata"]["name"], workload["status"]
        if not status.checks(workload):
            status.list_checks(workload, [kueue_manifests.CHECK])
        if status.checks(workload, "Rejected"):
            workload["spec"]["active"] = False
            status.evict(workload, "Deactivated", status.checks(workload, "Rejected")[0]["message"])
        elif status.holds(workload, "Evicted") and status.has_quota(workload):
            if not any("deletionTimestamp" not in pod["metadata"] for pod in self._started(name)):
                status.release(workload)
        elif status.waits_for_quota(workload):
            if (
                sum(map(gpus_of, [workload, *filter(status.has_quota, self.server.all("workloads"))]))
                <= self.quota
            ):
                given = {"flavors": {GPU: "any"}, **self._assigned[name]}
                assignments = [
                    {"name": s["name"], "count": s["count"], **given} for s in workload["spec"]["podSets"]
                ]
                status.reserve(workload, {"clusterQueue": CLUSTER_QUEUE, "podSetAssignments": assignments})
        elif said.get("requeueState", {}).get("requeueAt", "") <= stamp(self.now):
            status.follow_checks(workload)

    def _started(self, name):
        return [pod for pod in self.pods(name) if not pod["spec"].get("schedulingGates")]

    async def _mend_pods(self, name, workload):
        if status.holds(workload, "Evicted") or not status.holds(workload, "Admitted"):
            for pod in self._started(name):
                self.server.delete("pods", pod)
            return
        updates = {
            u["name"]: u["labels"] for each in status.checks(workload) for u in each.get("podSetUpdates", ())
        }
        owner = workload["metadata"]["ownerReferences"][0]
        done = {each["name"]: each["count"] for each in workload["status"].get("reclaimablePods", ())}
        assignments = workload["status"]["admission"]["podSetAssignments"]
        for shape, assigned in zip(workload["spec"]["podSets"], assignments, strict=True):
            role, flavor = (
                shape["name"],
                self.server.find("resourceflavors", assigned["flavors"][GPU])["spec"],
            )
            labels = {
                OWNER: name,
                "pod-set": role,
                **updates.get(role, {}),
                **self._pod_labels[name].get(role, {}),
            }
            placed = {"nodeSelector": flavor.get("nodeLabels"), "tolerations": flavor.get("tolerations")}
            added = {
                "metadata": {"labels": labels},
                "spec": {key: value for key, value in placed.items() if value},
            }
            if owner["kind"] == "Pod":
                for pod in self.pods(name):
                    self.server.patch(
                        "pods", pod, **merged(added, {}) | {"spec": added["spec"] | {"schedulingGates": []}}
                    )
                continue
            mine = (
                pod["metadata"] for pod in self.pods(name) if pod["metadata"]["labels"]["pod-set"] == role
            )
            wanted = assigned["count"] - done.get(role, 0) if self.makes_pods else 0
            for _ in range(wanted - sum("deletionTimestamp" not in each for each in mine)):
                identity = {
                    "name": f"{name}-{next(self._numbers)}",
                    "namespace": workload["metadata"]["namespace"],
                }
                metadata = identity | {"ownerReferences": [owner]}
                pod = merged(merged(shape["template"], added), {"kind": "Pod", "metadata": metadata})
                self.apply(await self.replica.admit(pod))


def _identity(raw):
    return {key: raw["metadata"][key] for key in ("name", "uid")}


@contextlib.contextmanager
def beside_kueue(nodes=2, quota=64, **values):
    loop, log = _Loop(MONDAY, 500_000), logging.getLogger("dibs")
    with replica.simulated(loop, Random(0)), asyncio.Runner(loop_factory=lambda: loop) as runner:
        log.addHandler(world := Beside(runner, nodes, quota, values))
        try:
            world.wait(1)
            yield world
        finally:
            log.removeHandler(world)
            world.kill()
