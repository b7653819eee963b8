"""Pods with and without a controller, and the random kinds of ordinary pod."""

import asyncio
import itertools

from tests import builders
from tests.fake.api_server import merged
from tests.weeks.kubelet import RUN_SECONDS, STOP_SECONDS, STUCK
from tests.weeks.manifests import DRIVER, GPU, thing
from tests.weeks.rules import labels_of

WORKLOAD = "workload"
REACTION_SECONDS = 0.05


class Workload:
    """Bare pods, a ReplicaSet that keeps their number, or a queue of Jobs of which one always waits."""

    def __init__(self, week, template, replicas, controller=None):
        self._week, self._replicas, self._controller = week, replicas, controller
        self.name, self._numbers, self._mending = template["metadata"]["name"], itertools.count(), None
        owner = {"apiVersion": "batch/v1" if controller == "Job" else "apps/v1", "kind": controller}
        owners = controller and [owner | {"name": self.name, "uid": self.name, "controller": True}]
        metadata = {"labels": {WORKLOAD: self.name}, "ownerReferences": owners}
        self._template = merged(template, {"metadata": metadata})

    def pods(self):
        return [pod for pod in self._week.server.all("pods") if labels_of(pod).get(WORKLOAD) == self.name]

    async def start(self):
        if self._controller:
            self._week.server.watchers.append(self._changed)
        await self._mend()

    async def stop(self):
        if self._changed in self._week.server.watchers:
            self._week.server.watchers.remove(self._changed)
        if self._mending:
            self._mending.cancel()
        for pod in self.pods():
            self._week.server.delete("pods", pod)

    def _changed(self, plural, old, new):
        if plural == "pods" and labels_of(new or old).get(WORKLOAD) == self.name and not self._mending:
            self._mending = asyncio.create_task(self._mend())

    async def _mend(self):
        await asyncio.sleep(REACTION_SECONDS)
        while self._count() < self._replicas:
            pod = merged(self._template, {"metadata": {"name": f"{self.name}-{next(self._numbers)}"}})
            self._week.server.apply(await self._week.replica.admit(pod))
        self._mending = None

    def _count(self):
        live = [pod for pod in self.pods() if "deletionTimestamp" not in pod["metadata"]]
        return sum(not (self._controller == "Job" and pod["spec"].get("nodeName")) for pod in live)


def stopping(random, unit):
    """A part of a pod with a grace period, of which the pod may use all, and words for the story."""
    grace = random.choice([0, 1, 30, 30, 30, 120, 3 * unit])
    used = random.choice([min(grace, 1), grace])
    metadata, spec = {"annotations": {STOP_SECONDS: str(used)}}, {"terminationGracePeriodSeconds": grace}
    return {"metadata": metadata, "spec": spec}, f"stops in {used} of {grace} s"


def _traits(random, unit):
    """By name: a part of a pod that bears on whether it may be evicted."""
    deadline, rank = random.choice([1, 2, 4]) * unit, random.choice(["low", "high"])
    return {
        f"a deadline of {deadline} s": {"spec": {"activeDeadlineSeconds": deadline}},
        f"{rank} priority": {"spec": {"priorityClassName": rank}},
        "not safe to evict": _noted("annotations", "cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
        "do-not-disrupt": _noted("annotations", "karpenter.sh/do-not-disrupt", "true"),
        "shielded": random.choice(
            [
                _noted("labels", "scheduling.koordinator.sh/disable-preemptible", "true"),
                _noted("labels", "quota.scheduling.koordinator.sh/preemptible", "false"),
            ]
        ),
    }


def _noted(where, key, value):
    return {"metadata": {where: {key: value}}}


async def run_strangers(week, random, name):
    """They work for a while, or until their user removes them."""
    controller = random.choice([None, "ReplicaSet", "ReplicaSet", "Job", "Job"])
    replicas = 1 if controller == "Job" else random.randint(1, 4)
    gpus = random.choice([4, 8] if controller == "Job" else [1, 2, 4, 8])
    if week.server.all("resourceslices") and random.random() < 0.7:
        template = builders.pod(name, namespace="batch", **builders.claiming(f"{DRIVER}-2"))
        words = ["a claim for 2 devices"]
    else:
        template, words = builders.pod(name, {GPU: gpus}, namespace="batch"), [f"{gpus} GPUs"]
    part, how = stopping(random, week.UNIT)
    traits = _traits(random, week.UNIT)
    chosen = random.choice([[], [], [], [*traits][:1], *(random.sample([*traits], n) for n in (1, 1, 2))])
    for addition in (part, *map(traits.get, chosen)):
        template = merged(template, addition)
    words += [how, *chosen]
    if controller == "Job":
        work = random.choice([2.1, 4.3, 9.7]) * week.UNIT
        template = merged(template, _noted("annotations", RUN_SECONDS, str(work)))
        words.append(f"works for {work:.0f} s")
    spared = random.choice([0, 1, 2]) if controller == "ReplicaSet" and random.random() < 0.3 else None
    life = random.choice([3, 8, 30, 30]) * week.UNIT
    if spared is not None:
        spec = {"selector": {"matchLabels": {WORKLOAD: name}}, "minAvailable": max(replicas - spared, 0)}
        if stuck := random.choice([None, None, "Pending", "Running", "Running"]):
            spec["unhealthyPodEvictionPolicy"] = policy = random.choice(["AlwaysAllow", "IfHealthyBudget"])
            template = merged(template, _noted("annotations", STUCK, stuck))
            words.append(f"every other one stays {stuck} and unready, under {policy}")
        week.server.apply(thing("PodDisruptionBudget", name, "batch", spec=spec))
        words.append(f"a budget that keeps {spec['minAvailable']}")
    workload = Workload(week, template, replicas, controller)
    await workload.start()

    async def remove():
        await workload.stop()
        return f"the pods of {name} are deleted"

    week.plan(week.now + life, remove)
    kind = {None: f"{replicas} bare pods", "Job": "a queue of Jobs"}.get(controller, f"{replicas} replicas")
    return f"batch/{name} comes, {kind}: {', '.join(words)}"
