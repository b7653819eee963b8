"""The pods that teams run in their windows."""

import itertools
from functools import partial

from tests.fake import pod_groups
from tests.fake.api_server import merged
from tests.weeks import chains, workloads
from tests.weeks.conditions import has_place
from tests.weeks.room import OF_CLASS, title
from tests.weeks.rules import AFFINITY, BOOKING, labels_of, name_of, requests

# A team submits the pods that ask for a window so long before its lead time.
EARLY = 20


class Teams:
    def __init__(self, week):
        self._week, self._numbers = week, itertools.count()
        self._jobs = {}  # by namespace and app: the workload, and for how long it overstays
        self._served = set()  # each job with the start of a window in which it has run

    async def submit_early(self):
        """Pods that ask for their window are submitted before it, and wait."""
        await self._submit(partial(self._week.oracle.due_window, ahead=EARLY), ("label", "affinity"))

    async def submit(self):
        """Other pods come once their window has begun. Return whether any did."""
        return await self._submit(self._week.oracle.open_window, ("affinity, late", "not asking"))

    async def withdraw(self):
        """A team stops its pods, at once or too late, when no window of theirs is open or near."""
        wanted = {self._job(raw) for raw in self._bookings() if self._week.oracle.open_window(raw)}
        near = {self._job(raw) for raw in self._bookings() if self._week.oracle.due_window(raw, EARLY)}
        for job in sorted(self._jobs.keys() - wanted):
            workload, overstay = self._jobs[job]
            if job in near and not any(pod["spec"].get("nodeName") for pod in workload.pods()):
                continue
            del self._jobs[job]
            self._week.plan(self._week.now + overstay, workload.stop)

    def _bookings(self):
        """Those that start a Job are left to jobs.py."""
        bookings = self._week.server.all("bookings") if self._week.has("owners") else ()
        return [raw for raw in bookings if has_place(raw) and "workload" not in raw["spec"]]

    def _task(self, booking):
        return self._week.oracle.promised(booking)["spec"]["tasks"][0]

    def _job(self, booking):
        return booking["metadata"]["namespace"], labels_of(self._task(booking)["template"])["app"]

    async def _submit(self, window_of, ways):
        week, before = self._week, len(self._jobs)
        for booking in self._bookings():
            window, job, task = window_of(booking), self._job(booking), self._task(booking)
            by_class_name = any(name.endswith(OF_CLASS) for name in requests(task["template"]["spec"]))
            if not window or job in self._jobs or (job, window[0]) in self._served or by_class_name:
                continue
            random = week.random(f"{job} {window[0]}")
            way = random.choice([None, "label", "label", "affinity", "affinity, late", "not asking"])
            if way in ways:
                self._served.add((job, window[0]))
                await self._start(booking, window, way, random)
        return len(self._jobs) > before

    async def _start(self, booking, window, way, random):
        week, task, (team, app) = self._week, self._task(booking), self._job(booking)
        asking = {"label": {"labels": {BOOKING: name_of(booking)}}, "not asking": {}}.get(
            way, {"annotations": {AFFINITY: "{}"}}
        )
        metadata = {"name": f"{app}-job{next(self._numbers)}", "namespace": team, **asking}
        template = merged(task["template"], {"kind": "Pod", "metadata": metadata})
        part, how = workloads.stopping(random, week.UNIT)
        controller, overstay = random.choice([None, "ReplicaSet"]), random.choice([0, 0, 2, 20]) * week.UNIT
        if task["replicas"] > 1 and way != "not asking" and random.random() < 0.3:
            week.server.apply(pod_groups.pod_group(metadata["name"], task["replicas"], team))
            part, how = merged(part, {"spec": pod_groups.grouped(metadata["name"])}), f"{how}, as a gang"
        workload = workloads.Workload(week, merged(template, part), task["replicas"], controller)
        if above := booking["spec"]["owners"][0].get("controller"):
            workload, controller = (
                chains.Served(week, merged(template, part), task["replicas"], above),
                above["kind"],
            )
        self._jobs[team, app] = workload, overstay
        week.tell(
            f"  {title(booking)} gets the pods {workload.name}: {way}, {controller or 'bare'}, {how}, "
            f"overstays for {overstay} s"
        )
        await workload.start()
        week.oracle.punctuality.expect(booking, window, workload.pods())
