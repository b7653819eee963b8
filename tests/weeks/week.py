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
from tests.weeks import manifests, replica, steps, teams, windows, workloads
from tests.weeks.conditions import condition
from tests.weeks.control_plane import ControlPlane
from tests.weeks.evictions import LEAVE_BY
from tests.weeks.oracle import PATIENCE, Fault, Oracle
from tests.weeks.published import MODEL_LABEL, Published
from tests.weeks.punctuality import ON_TIME
from tests.weeks.room import title
from tests.weeks.rules import annotations_of, is_placeholder, labels_of
from tests.weeks.windows import DAY, HOUR, MINUTE, moment

MONDAY = moment("2027-01-18T00:00:00Z")
# The steps after these bring ordinary pods.
MIXED_STEPS = 16
# In one week of so many, nearly all steps are requests for the same day, so that windows must move.
CROWDED_EVERY = 5
# The queues' spec.evict, unless one is given. None leaves it to the default.
EVICT = (None, None, "Never", "Later", "Any")
MOST_ROUNDS = 25_000


class Week(logging.Handler):
    """`without` has the kinds of step, the features and the numbers of the steps that are left out."""

    # How long the story lasts, and the unit of its pods' lives.
    LENGTH, UNIT = 7 * DAY, HOUR
    STEPS = MIXED_STEPS + 2
    MOST_WRITES_A_MINUTE = 600

    def __init__(self, seed, without=(), evict=None):
        super().__init__()
        self.seed, self._without, self.story = seed, set(without), []
        self._loop = VirtualLoop(MONDAY, MOST_ROUNDS)
        self.server = ApiServer(self._loop.time)
        random = self.random("values")
        self.values = {"hold_host_ports": random.random() < 0.8, "preemption_enabled": random.random() < 0.4}
        self.values["gpu_model_label"] = MODEL_LABEL
        self._lag = random.choice([0, 0.01, 0.1])
        self._policy = {
            "evict": evict or random.choice(EVICT),
            "minNotice": self.random("notice").choice([None, "2m"]),
            "showHolders": self.random("holders").choice([None, True]),
        }
        self.oracle = Oracle(self.server, self.values["preemption_enabled"])
        self._published = Published(self.server, self.oracle)
        self._agenda, self._order = [], itertools.count()
        self._watched_edges, self._teams = set(), teams.Teams(self)
        self._lead_times = set()  # the start and end of each
        self._quiet_at, self._writes = MONDAY, Counter()

    @property
    def now(self):
        return self._loop.now

    def has(self, feature):
        return feature not in self._without

    def plan(self, at, act):
        heapq.heappush(self._agenda, (at, next(self._order), act))

    def pause_scheduler(self, seconds):
        self.oracle.punctuality.note_outage(seconds)
        self.oracle.loans.excuse()
        self._control_plane.pause_scheduler(seconds)

    async def restart(self, downtime):
        self.oracle.punctuality.note_outage(downtime)
        self.oracle.evictions.note_restart()
        self.oracle.loans.excuse()
        await self.replica.kill()
        await asyncio.sleep(downtime)
        self.replica = replica.Replica(self.server, self._lag, **self.values)

    def play(self):
        """Until the week ends, or the oracle finds a fault."""
        log = logging.getLogger("dibs")
        self._loop.set_exception_handler(
            lambda _, context: self._crash(context["message"], context.get("exception"))
        )
        with replica.simulated(self._loop, self.random("names")), contextlib.ExitStack() as closers:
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

    def random(self, purpose):
        """Each purpose has its own sequence, so that leaving out one step changes no other."""
        return Random(f"{self.seed} {purpose}")

    def tell(self, line, at=None):
        self.story.append(f"{stamp(at or self.now)[5:-1]} {line}")

    async def _run(self):
        self._set_up()
        self.replica = replica.Replica(self.server, self._lag, **self.values)
        try:
            while self._agenda and self._agenda[0][0] < MONDAY + self.LENGTH and not self.oracle.faults:
                at, _, act = heapq.heappop(self._agenda)
                await asyncio.sleep(max(at - self.now, 0))
                starts = [start for begin, start in self._lead_times if begin - teams.EARLY <= self.now]
                self._loop.release_routines(max([self.now, *starts]) - self.now + PATIENCE)
                if line := await act():
                    self.tell(line)
                    self._quiet_at = self.now + PATIENCE
                    self.plan(self._quiet_at + 1, self._look)
                    self._plan_looks()
        finally:
            await self.replica.kill()

    def _cluster(self, random):
        with_devices = random.random() < 0.3 and self.has("devices")
        yield from manifests.cluster(random, self.values["hold_host_ports"])
        yield from manifests.nodes(random, with_devices)

    def _step(self, number, random):
        """When the step with this number is taken, and what it is."""
        is_crowded = self.seed % CROWDED_EVERY == 3
        weights = steps.WHEN_CROWDED if is_crowded else steps.WEIGHTS
        (step,) = random.choices(list(weights), weights.values())
        day = random.choice([0, 0, 0, 1, 1, 1, 2, 2, 3]) * (not is_crowded)
        hour = random.choice([5, 7, 7, 9, 11, 11, 15, 18])
        at = MONDAY + day * DAY + hour * HOUR + random.choice([10, 20, 40, 50, 57]) * MINUTE + number / 2
        return at, step if number < MIXED_STEPS else workloads.run_strangers

    def _set_up(self):
        self._control_plane = ControlPlane(self.server, self.random("scheduler"))
        for raw in self._cluster(self.random("cluster")):
            self.server.apply(raw)
        self.server.patch(
            "reservationqueues", self.server.find("reservationqueues", "all"), spec=self._policy
        )
        self.tell(f"dibs has {self.values}, and the queues have {self._policy}")
        for node in self.server.all("nodes"):
            gpus, labels = node["status"]["allocatable"].get(manifests.GPU, "4 DRA"), labels_of(node)
            self.tell(
                f"{', '.join(labels.values())}, {gpus} GPUs{', tainted' * bool(node['spec']['taints'])}"
            )
        for raw in self.server.all("reservationqueues") + self.server.all("resourcequotas"):
            if limit := raw["spec"].get("limit") or raw["spec"].get("hard"):
                self.tell(f"{raw['kind']} {title(raw)} allows {limit}")
        self.server.watchers += [self._tell_answer, self._tell_placement, self._tell_pod, self._count_write]
        self.server.eviction_watchers.append(lambda pod: self.tell(f"        {title(pod)} is evicted"))
        for number in range(self.STEPS):
            at, step = self._step(number, random := self.random(f"step {number}"))
            if step and self.has(step.__name__) and self.has(str(number)):
                self.plan(at, partial(step, self, random, f"s{number}"))

    def _count_write(self, plural, old, new):
        self._writes[minute := self.now // MINUTE] += 1
        if self._writes[minute] == self.MOST_WRITES_A_MINUTE:
            self._loop.give_up(f"{self._writes[minute]} writes in a minute, the last to {title(new or old)}")

    def _tell_answer(self, plural, old, new):
        if (
            plural == "bookings"
            and new
            and (said := condition(new)).get("reason") != condition(old).get("reason")
        ):
            self.tell(f"    {title(new)}: {said.get('reason')}. {said.get('message')}")

    def _tell_placement(self, plural, old, new):
        if plural == "reservations":
            before, after = ((raw or {}).get("status", {}).get("nodeName") for raw in (old, new))
            if before != after:
                self.tell(f"      {title(old or new)} {f'is on {after}' if after else f'leaves {before}'}")

    def _tell_pod(self, plural, old, new):
        if plural != "pods" or is_placeholder(new or old):
            return
        before, after = ((raw or {}).get("spec", {}).get("nodeName") for raw in (old, new))
        if before != after:
            self.tell(f"        {title(old or new)} {f'is on {after}' if after else f'has left {before}'}")
        elif (
            old and new and (notice := annotations_of(new).get(LEAVE_BY)) != annotations_of(old).get(LEAVE_BY)
        ):
            self.tell(f"        {title(new)} {f'is to leave by {notice}' if notice else 'may stay'}")

    def _plan_looks(self):
        """Let each window's team come and go, and look at the window when it has begun."""
        for booking in self.server.all("bookings"):
            period = [(self.now - DAY, MONDAY + self.LENGTH)]
            for start, end in windows.windows(self.oracle.asked(booking), period):
                if (edges := (title(booking), start, end, windows.lead_time(booking))) in self._watched_edges:
                    continue
                self._watched_edges.add(edges)
                self._lead_times.add((lead_start := start - windows.lead_time(booking), start))
                for at, act in (
                    (max(lead_start - teams.EARLY, self.now + 2), self._teams.submit_early),
                    (start + ON_TIME, partial(self._check_start, title(booking), start, lead_start)),
                    (start + PATIENCE + 1, self._look),
                    (end, self._teams.withdraw),
                ):
                    if at > self.now:
                        self.plan(at, act)

    async def _check_start(self, name, start, lead_start):
        if self.now < (deadline := self.oracle.punctuality.deadline(start, lead_start)):
            self.plan(deadline, partial(self._check_start, name, start, lead_start))
        elif booking := self.server.find("bookings", *reversed(name.split("/"))):
            self.oracle.punctuality.check(booking, start)

    async def _look(self):
        if self.now >= self._quiet_at:
            self.oracle.check()
            self._published.check(await self.replica.published())
            await self._teams.withdraw()
            if await self._teams.submit():
                self._quiet_at = self.now + PATIENCE
                self.plan(self._quiet_at + 1, self._look)
