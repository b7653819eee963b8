"""The stand-in's webhook and its loop.

It manages Jobs and plain pods. A ClusterQueue has one resource group, and may preempt lower priorities.
Of a topology it knows only the nodes. It has no cohorts, no `waitForPodsReady` and no finalizers.
"""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from dibs.sandbox.errors import ApiError
from tests.harness.kueue import api, jobs, quota, status
from tests.harness.waiting import until
from tests.harness.webhooks import patch, webhook

PAUSE_SECONDS = 0.1
RULES = [
    {"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]}
    for group, resource in (("", "pods"), ("batch", "jobs"))
]
QUEUED = {"matchExpressions": [{"key": api.QUEUE_NAME, "operator": "Exists"}]}


@contextmanager
def installed(kube):
    """Kueue is there inside the block. What it would have refused of dibs's writes fails the test."""

    def hold_back(request):
        return patch(*jobs.held_back(request))

    def served():
        return len((kube.api.find(f"/apis/{api.VERSION}") or {}).get("resources", ()))

    definitions = [api.definition(kind) for kind in api.PLURALS]
    stand_in, done = StandIn(kube), threading.Event()
    try:
        for definition in definitions:
            kube.create(definition)
        until(lambda: served() == 2 * len(definitions), "each kind of Kueue is served, with its status")
        with (
            webhook(kube, hold_back, mutating=True, rules=RULES, objectSelector=QUEUED),
            ThreadPoolExecutor(1) as pool,
        ):
            loop = pool.submit(stand_in.run, done)
            try:
                yield
            finally:
                done.set()
                loop.result()
    finally:
        for definition in definitions:
            kube.delete("CustomResourceDefinition", definition["metadata"]["name"])
        until(lambda: not served(), "Kueue's kinds are gone", 30)


class StandIn:
    def __init__(self, kube):
        self._kube = kube
        self._ready = {}  # the podSetUpdates of each check that is Ready

    def run(self, done):
        while not done.wait(PAUSE_SECONDS):
            with _unless_overtaken():
                self._turn()

    def _turn(self):
        self._flavors = {
            each["metadata"]["name"]: each.get("spec", {}) for each in self._list("ResourceFlavor")
        }
        self._surroundings = cache(lambda: (self._kube.list("Node"), self._kube.list("Pod")))
        queues = self._active_queues()
        workloads = {each["metadata"]["ownerReferences"][0]["uid"]: each for each in self._list("Workload")}
        managed = {
            each["metadata"]["uid"]: {**each, "apiVersion": version, "kind": kind}
            for version, kind in (("batch/v1", "Job"), ("v1", "Pod"))
            for each in self._kube.list(kind, labels=api.QUEUE_NAME)
        }
        for uid in managed.keys() - workloads.keys():
            with _unless_overtaken():
                made = jobs.workload_of(managed[uid], lambda *named: self._kube.get(*named)["value"])
                self._kube.api.call("POST", api.path("Workload", None, made["metadata"]["namespace"]), made)
        for uid, workload in workloads.items():
            workload.setdefault("status", {})
            with _unless_overtaken():
                if uid in managed:
                    self._follow(workload, managed[uid])
                else:  # The garbage collector takes up to 30 s to notice a new kind.
                    self._kube.api.call("DELETE", self._path(workload))
        self._schedule([each for uid, each in workloads.items() if uid in managed], queues)

    def _active_queues(self):
        """The ClusterQueue of each LocalQueue, if it has its flavors and its checks are Active."""
        active = {
            each["metadata"]["name"] for each in self._list("AdmissionCheck") if status.holds(each, "Active")
        }
        usable = {}
        for queue in self._list("ClusterQueue"):
            flavors = {each["name"] for group in queue["spec"]["resourceGroups"] for each in group["flavors"]}
            whole = flavors <= self._flavors.keys() and set(_checks(queue)) <= active
            with self._editing(queue, "/status") as edited:
                status.say(edited, "Active", whole, "Ready" if whole else "Incomplete")
            usable[queue["metadata"]["name"]] = whole and queue
        return {
            (each["metadata"]["namespace"], each["metadata"]["name"]): usable.get(
                each["spec"]["clusterQueue"]
            )
            for each in self._list("LocalQueue")
        }

    def _follow(self, workload, job):
        self._validate(workload)
        if status.holds(workload, "Finished"):
            return
        if workload["spec"]["active"] and status.checks(workload, "Rejected"):
            with self._editing(workload) as edited:
                edited["spec"]["active"] = False
        with self._editing(workload, "/status") as edited:
            if jobs.is_over(job):
                status.say(edited, "Finished", True, "Succeeded")
            elif status.holds(edited, "Evicted") and status.has_quota(edited):
                if not jobs.is_active(job):
                    status.release(edited)
            else:
                status.follow_checks(edited)
        if status.holds(workload, "Evicted") or not status.holds(workload, "Admitted"):
            self._stop(job, workload)
        elif jobs.is_suspended(job):
            with self._editing(job) as edited:
                jobs.start(edited, workload, self._flavors)
        elif quota.hosts(workload):
            for pod in jobs.send_to_hosts(workload, self._surroundings()[1]):
                self._kube.api.call("PUT", self._path({**pod, "kind": "Pod"}), pod)

    def _validate(self, workload):
        name = workload["metadata"]["name"]
        ready = {each["name"]: each.get("podSetUpdates", []) for each in status.checks(workload, "Ready")}
        for check, updates in ready.items():
            assert {each["name"] for each in updates} <= {"main"}, f"{name} has no such pod set: {updates}"
            before = self._ready.get(name, {}).get(check, updates)
            assert before == updates, f"the podSetUpdates of {name} changed while Ready: {before}, {updates}"
        self._ready[name] = ready

    def _stop(self, job, workload):
        if job["kind"] == "Pod":
            if not jobs.is_suspended(job):
                self._kube.api.call("DELETE", self._path(job))
            return
        with self._editing(job) as edited:
            edited["spec"]["suspend"] = True
        if jobs.WORKLOAD in job["spec"]["template"]["metadata"].get("annotations", {}):
            with self._editing(job, "/status") as edited:
                edited["status"].pop("startTime", None)  # Or the template may not change.
            with self._editing(job) as edited:
                jobs.restore(edited, workload)

    def _schedule(self, workloads, queues):
        for workload in sorted(filter(status.waits_for_quota, workloads), key=status.place_in_queue):
            if not (queue := queues.get((workload["metadata"]["namespace"], workload["spec"]["queueName"]))):
                continue
            others = list(filter(status.has_quota, workloads))
            admission = quota.assign(workload, queue, self._flavors, others, self._surroundings)
            with self._editing(workload, "/status") as edited:
                status.list_checks(edited, _checks(queue))
                if admission:
                    status.reserve(edited, admission)
                elif not status.holds(edited, "Evicted"):
                    status.say(edited, "QuotaReserved", False, "Pending", "it does not fit")
            if (
                not admission
                and queue["spec"].get("preemption", {}).get("withinClusterQueue") == "LowerPriority"
            ):
                self._preempt(workload, queue, others)

    def _preempt(self, workload, queue, others):
        lower = [
            each
            for each in sorted(others, key=status.place_in_queue, reverse=True)
            if each["spec"]["priority"] < workload["spec"]["priority"]
            and each["status"]["admission"]["clusterQueue"] == queue["metadata"]["name"]
        ]
        for count in range(1, len(lower) + 1):
            staying = [each for each in others if each not in lower[:count]]
            if quota.assign(workload, queue, self._flavors, staying, self._surroundings):
                for victim in lower[:count]:
                    with self._editing(victim, "/status") as edited:
                        status.evict(edited, "Preempted")
                return

    @contextmanager
    def _editing(self, obj, subresource=""):
        """Store what the block changes, unless another has changed the object since it was read."""
        yield (edited := copy.deepcopy(obj))
        if edited != obj:
            obj.update(self._kube.api.call("PUT", self._path(obj) + subresource, edited))

    def _list(self, kind):
        return self._kube.api.call("GET", api.path(kind))["items"]

    def _path(self, obj):
        path = api.path if obj["kind"] in api.PLURALS else self._kube.path
        return path(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"))


def _checks(queue):
    return [
        each["name"] for each in queue["spec"].get("admissionChecksStrategy", {}).get("admissionChecks", [])
    ]


@contextmanager
def _unless_overtaken():
    """The next turn sees what has changed or gone meanwhile."""
    try:
        yield
    except ApiError as error:
        if error.status not in (404, 409):
            raise
