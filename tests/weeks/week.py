"""One week: a random cluster, random steps, the teams' pods, and the moments at which the oracle looks."""

import asyncio
import contextlib
import heapq
import itertools
import logging
import traceback
from collections import Counter
from functools import partial
from random import Random

from tests.fake.api_server import ApiServer, stamp
from tests.fake.virtual_time import Restless, VirtualLoop
from tests.weeks import manifests, replica, steps, windows
from tests.weeks.control_plane import ControlPlane
from tests.weeks.oracle import PATIENCE, Fault, Oracle, condition, is_confirmed
from tests.weeks.room import OF_CLASS, title
from tests.weeks.rules import labels_of, requests
from tests.weeks.windows import DAY, HOUR, MINUTE, moment

MONDAY = moment("2027-01-18T00:00:00Z")
STEPS = 16
# In one week of so many, nearly all steps are requests for the same day, so that windows must move.
CROWDED_EVERY = 5
MOST_ROUNDS = 25_000
MOST_WRITES_A_MINUTE = 600
INSISTS = {"scheduling.koordinator.sh/reservation-affinity": "{}"}


class Week(logging.Handler):
    """`without` has the kinds of step, the features and the numbers of the steps that are left out."""

    def __init__(self, seed, without=()):
        super().__init__()
        self.seed, self._without, self.story = seed, set(without), []
        self._loop = VirtualLoop(MONDAY, MOST_ROUNDS)
        self.server = ApiServer(self._loop.time)
        self.oracle = Oracle(self.server)
        random = self._random("values")
        self.values = {"hold_host_ports": random.random() < 0.8, "preemption_enabled": random.random() < 0.4}
        self._lag = random.choice([0, 0.01, 0.1])
        self._agenda, self._order = [], itertools.count()
        self._watched_edges, self._jobs = set(), {}
        self._quiet_at, self._writes = MONDAY, Counter()

    @property
    def now(self):
        return self._loop.now

    def has(self, feature):
        return feature not in self._without

    def plan(self, at, act):
        heapq.heappush(self._agenda, (at, next(self._order), act))

    async def restart(self, downtime):
        await self.replica.kill()
        await asyncio.sleep(downtime)
        self.replica = replica.Replica(self.server, self._lag, **self.values)

    def play(self):
        """Until the week ends, or the oracle finds a fault."""
        log = logging.getLogger("dibs")
        self._loop.set_exception_handler(
            lambda _, context: self._crash(context["message"], context.get("exception"))
        )
        with replica.simulated(self._loop, self._random("names")), contextlib.ExitStack() as closers:
            log.addHandler(self)
            closers.callback(log.removeHandler, self)
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                try:
                    runner.run(self._run())
                except Restless as error:
                    self.oracle.faults.append(Fault(self.now, "no rest", str(error)))
        return self

    def emit(self, record):
        if record.exc_info:
            self._crash(record.getMessage(), record.exc_info[1])

    def _crash(self, message, error):
        trace = "".join(traceback.format_exception(error, limit=-4)) if error else ""
        self.oracle.faults.append(Fault(self.now, "exception", f"{message}\n{trace}"))

    def _random(self, purpose):
        """Each purpose has its own sequence, so that leaving out one step changes no other."""
        return Random(f"{self.seed} {purpose}")

    def _tell(self, line, at=None):
        self.story.append(f"{stamp(at or self.now)[5:-1]} {line}")

    async def _run(self):
        self._set_up()
        self.replica = replica.Replica(self.server, self._lag, **self.values)
        try:
            while self._agenda and self._agenda[0][0] < MONDAY + 7 * DAY and not self.oracle.faults:
                at, _, act = heapq.heappop(self._agenda)
                await asyncio.sleep(max(at - self.now, 0))
                self._loop.release_routines(PATIENCE)
                if line := await act():
                    self._tell(line)
                    self._quiet_at = self.now + PATIENCE
                    self.plan(self._quiet_at + 1, self._look)
                    self._plan_looks()
        finally:
            await self.replica.kill()

    def _set_up(self):
        random = self._random("cluster")
        ControlPlane(self.server, self._random("scheduler"))
        with_devices = random.random() < 0.3 and self.has("devices")
        for raw in (
            *manifests.cluster(random, self.values["hold_host_ports"]),
            *manifests.nodes(random, with_devices),
        ):
            self.server.apply(raw)
        self._tell(f"dibs has {self.values}")
        for node in self.server.all("nodes"):
            gpus, labels = node["status"]["allocatable"].get(manifests.GPU, "4 DRA"), labels_of(node)
            self._tell(
                f"{', '.join(labels.values())}, {gpus} GPUs{', tainted' * bool(node['spec']['taints'])}"
            )
        for raw in self.server.all("reservationqueues") + self.server.all("resourcequotas"):
            if limit := raw["spec"].get("limit") or raw["spec"].get("hard"):
                self._tell(f"{raw['kind']} {title(raw)} allows {limit}")
        self.server.watchers += [self._tell_answer, self._tell_placement, self._count_write]
        is_crowded = self.seed % CROWDED_EVERY == 3
        weights = steps.WHEN_CROWDED if is_crowded else steps.WEIGHTS
        for number in range(STEPS):
            random = self._random(f"step {number}")
            (step,) = random.choices(list(weights), weights.values())
            day = random.choice([0, 0, 0, 1, 1, 1, 2, 2, 3]) * (not is_crowded)
            hour = random.choice([5, 7, 7, 9, 11, 11, 15, 18])
            at = MONDAY + day * DAY + hour * HOUR + random.choice([10, 20, 40, 50, 57]) * MINUTE + number / 2
            if self.has(step.__name__) and self.has(str(number)):
                self.plan(at, partial(step, self, random, f"s{number}"))

    def _count_write(self, plural, old, new):
        self._writes[minute := self.now // MINUTE] += 1
        if self._writes[minute] == MOST_WRITES_A_MINUTE:
            self._loop.give_up(f"{MOST_WRITES_A_MINUTE} writes in a minute, the last to {title(new or old)}")

    def _tell_answer(self, plural, old, new):
        if (
            plural == "bookings"
            and new
            and (said := condition(new)).get("reason") != condition(old).get("reason")
        ):
            self._tell(f"    {title(new)}: {said.get('reason')}. {said.get('message')}")

    def _tell_placement(self, plural, old, new):
        if plural == "reservations":
            before, after = ((raw or {}).get("status", {}).get("nodeName") for raw in (old, new))
            if before != after:
                self._tell(f"      {title(old or new)} {f'is on {after}' if after else f'leaves {before}'}")

    def _plan_looks(self):
        """Look at each window when it has begun, and let its team leave at its end."""
        for booking in self.server.all("bookings"):
            for start, end in windows.windows(
                self.oracle.asked(booking), [(self.now - DAY, MONDAY + 7 * DAY)]
            ):
                edges = {(start + PATIENCE + 1, self._look), (start + 1, self._wake), (end, self._end_jobs)}
                for at, act in sorted(edges - self._watched_edges, key=lambda edge: edge[0]):
                    self._watched_edges.add((at, act))
                    if at > self.now:
                        self.plan(at, act)

    async def _wake(self):
        """Only the routine timers have work here."""

    async def _look(self):
        if self.now >= self._quiet_at:
            self.oracle.check()
            await self._end_jobs()
            await self._start_jobs()

    async def _start_jobs(self):
        """In some windows the team submits its pods, unless those of the window before still run."""
        for booking in filter(is_confirmed, self.server.all("bookings") if self.has("owners") else ()):
            window, task = self.oracle.open_window(booking), self.oracle.promised(booking)["spec"]["tasks"][0]
            template, team = task["template"], booking["metadata"]["namespace"]
            job = team, labels_of(template)["app"]
            by_class_name = any(name.endswith(OF_CLASS) for name in requests(template["spec"]))
            if (
                not window
                or job in self._jobs
                or by_class_name
                or self._random(f"{job} {window[0]}").random() < 0.6
            ):
                continue
            self._jobs[job] = task
            self._tell(f"  {title(booking)} gets its pods")
            for number in range(task["replicas"]):
                name = f"{job[1]}-{next(self._order)}-{number}"
                metadata = template["metadata"] | {"name": name, "namespace": team, "annotations": INSISTS}
                spec = template["spec"] | {"schedulerName": "dibs"}
                self.server.apply(
                    await self.replica.admit({"kind": "Pod", "metadata": metadata, "spec": spec})
                )
            self._quiet_at = self.now + PATIENCE
            self.plan(self._quiet_at + 1, self._look)

    async def _end_jobs(self):
        """A team stops its pods once no confirmed window of theirs is open."""
        wanted = set()
        for booking in filter(is_confirmed, self.server.all("bookings")):
            if self.oracle.open_window(booking):
                template = self.oracle.promised(booking)["spec"]["tasks"][0]["template"]
                wanted.add((booking["metadata"]["namespace"], labels_of(template)["app"]))
        for job in sorted(self._jobs.keys() - wanted):
            del self._jobs[job]
            for pod in self.server.all("pods"):
                if (pod["metadata"]["namespace"], labels_of(pod).get("app")) == job:
                    self.server.delete("pods", pod)
