"""Kubernetes' Job controller, as far as suspension goes, and the oracle's rules for Jobs that are booked."""

import asyncio
import itertools

from tests.fake.api_server import merged
from tests.weeks.conditions import allocation_of, condition
from tests.weeks.punctuality import REACTION
from tests.weeks.room import title
from tests.weeks.rules import annotations_of, name_of

REACTION_SECONDS = 0.05
STARTED = "dibs.dev/started"


def pods_of(server, job):
    uid = job["metadata"]["uid"]
    owned = (pod for pod in server.all("pods") if uid in [o["uid"] for o in _owners(pod)])
    return [pod for pod in owned if "deletionTimestamp" not in pod["metadata"]]


def _owners(pod):
    return pod["metadata"].get("ownerReferences", ())


class JobController:
    """A Job has `parallelism` pods, and none while it is suspended or once it has a condition."""

    def __init__(self, server, admit):
        self._server, self._admit, self._numbers, self._mending = server, admit, itertools.count(), None
        server.watchers.append(self._changed)

    def _changed(self, plural, old, new):
        if plural == "jobs" and not new:
            for pod in pods_of(self._server, old):
                self._server.delete("pods", pod)
        if plural in ("jobs", "pods") and not self._mending:
            self._mending = asyncio.create_task(self._mend())

    async def _mend(self):
        await asyncio.sleep(REACTION_SECONDS)
        self._mending = None
        for job in self._server.all("jobs"):
            is_idle = job["spec"].get("suspend") or job.get("status", {}).get("conditions")
            for pod in pods_of(self._server, job) if is_idle else ():
                self._server.delete("pods", pod)
            while not is_idle and len(pods_of(self._server, job)) < job["spec"]["parallelism"]:
                self._server.apply(await self._admit(self._pod(job)))

    def _pod(self, job):
        meta = job["metadata"]
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": meta["name"], "uid": meta["uid"]}
        metadata = {
            "name": f"{meta['name']}-{next(self._numbers)}",
            "namespace": meta["namespace"],
            "labels": {"batch.kubernetes.io/job-name": meta["name"]},
            "ownerReferences": [owner | {"controller": True}],
        }
        return merged(job["spec"]["template"], {"apiVersion": "v1", "kind": "Pod", "metadata": metadata})


class Starts:
    """dibs resumes a Job only in a window that has room, once for each, and changes nothing else of it."""

    def __init__(self, server, oracle):
        self._server, self._oracle = server, oracle
        self._resumed = set()  # each Job's uid with the start of a window
        self._ready_at = {}  # by Booking: when it was last seen Ready, or ceased to be
        self.excused = set()  # the uids of Jobs whose user has interfered, or that came while dibs was away
        server.watchers.append(self._watch)

    def _job(self, booking):
        return self._server.find(
            "jobs", booking["spec"]["workload"]["name"], booking["metadata"]["namespace"]
        )

    def _watch(self, plural, old, new):
        if plural == "bookings" and condition(old, "Ready").get("status") == "True":
            self._ready_at[title(old)] = self._server.clock()
        if plural == "jobs" and old and new and old["spec"]["suspend"] and not new["spec"]["suspend"]:
            self._check_resumption(old, new)

    def _check_resumption(self, old, job):
        oracle = self._oracle
        booking = self._server.find("bookings", name_of(job), job["metadata"]["namespace"])
        if not (window := booking and oracle.open_window(booking)):
            return oracle.fail("started", f"{title(job)} was resumed outside a window")
        was_ready = self._ready_at.get(title(booking), 0) > self._server.clock() - REACTION
        if not (was_ready or self._has_room(booking)):
            oracle.fail("started", f"{title(job)} was resumed without room")
        if (once := (job["metadata"]["uid"], window[0])) in self._resumed:
            oracle.fail("started", f"{title(job)} was resumed twice in one window")
        if job["spec"] != old["spec"] | {"suspend": False} or STARTED not in annotations_of(job):
            oracle.fail("started", f"{title(job)} was changed, or not marked")
        self._resumed.add(once)
        oracle.counts["Jobs resumed"] += 1
        return None

    def _has_room(self, booking):
        uid, sets = booking["metadata"]["uid"], self._server.all("reservationsets")
        own = (raw for raw in sets if raw["metadata"]["labels"].get("dibs.dev/booking-uid") == uid)
        return any(condition(raw, "Ready").get("status") == "True" for raw in own)

    def check(self, booking, undisturbed):
        """Call this when dibs has had time. `undisturbed` says that no node has failed."""
        oracle, job = self._oracle, self._job(booking)
        if job is None or job["metadata"]["uid"] in self.excused:
            return
        said, pods = condition(booking, "Started"), pods_of(self._server, job)
        if (said.get("status") == "True") == job["spec"]["suspend"] and oracle.open_window(booking):
            oracle.fail("started", f"{title(job)} has suspend: {job['spec']['suspend']}, and it says {said}")
        elif oracle.open_window(booking) and self._has_room(booking) and undisturbed:
            inside = [
                p for p in pods if allocation_of(p) and p["spec"].get("priorityClassName") == "dibs-owner"
            ]
            if len(inside) < job["spec"]["parallelism"]:
                oracle.fail("started", f"{title(job)} has {len(inside)} protected pods in its window: {said}")
            oracle.counts["Jobs inside and protected"] += 1
