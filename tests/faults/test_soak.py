"""Random stories under random faults. The seed fixes the choices, but not how they interleave.

The long run is `DIBS_SOAK_HANDOVERS=10000 ./dev test tests/faults/test_soak.py`.
`DIBS_SOAK_SEED` picks the seed.

Twelve teams play, while writes fail, watches break, and the leader of two replicas is killed or stopped. Most
handovers come in bursts. The other stories have single owners, DRA devices, preemption, sets, queues,
bookings, Kueue, lending, colocation, rollouts, resizes, nodes that go bad and protected owners. CI's short
run has each story at least once, and the long run takes about half an hour on 2 cores.
"""

import itertools
import math
import os
import random
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import pytest

from tests.builders import queue
from tests.faults.soak import bookings, bursts, chains, devices, handovers, lifetimes, loans, queued
from tests.faults.soak.team import IMPORTANT, MIGHTY, Soak, Team
from tests.harness import tuned
from tests.harness.gpus import Gpus
from tests.harness.proxy import DROP, GONE
from tests.harness.shared import KUBERNETES
from tests.harness.waiting import until

HANDOVERS = int(os.environ.get("DIBS_SOAK_HANDOVERS", 150))
SEED = int(os.environ.get("DIBS_SOAK_SEED", 1))
TEAMS = 12
FAULT_RATE = 0.01
# A short run needs its upsets close together, and a long one must not spend its time on restarts.
UPSET_EVERY = min(HANDOVERS // 5, 250)
VALUES = "preemption.enabled=true,colocation.enabled=true,colocation.ratio=50,colocation.intervalSeconds=1"

SLOW = [
    lifetimes.set_edits,
    lifetimes.rollout,
    chains.through_a_deployment,
    lifetimes.colocation,
    lifetimes.preemption_by_scheduler,
    lifetimes.preemption_by_dibs,
    lifetimes.preemption_by_a_gang,
    lifetimes.preemption_inside,
    lifetimes.queues,
    lifetimes.node_tainted,
    lifetimes.node_cordoned,
    lifetimes.node_shrunk,
    lifetimes.protection,
    lifetimes.protection_lapses,
    bookings.one_after_another,
    bookings.past_a_budget,
    bookings.moved_about,
    queued.admitted_whole,
    bookings.job_started,
    *([loans.devices_lent_out] if KUBERNETES >= "1.34" else []),
    *([lifetimes.resize] if KUBERNETES >= "1.33" else []),
]
QUICK = {
    handovers.reusable: 40,
    handovers.once: 15,
    handovers.top_up: 6,
    handovers.stand_in: 6,
    handovers.gathering: 3,
    loans.lent_out: 5,
    bursts.scaling: 35,
    bursts.members_on_one_node: 10,
    **({devices.shared_out: 8} if KUBERNETES >= "1.34" else {}),
}
WEIGHTS = dict.fromkeys(SLOW, 1) | QUICK


@pytest.fixture
def replicas(kube, proxy):
    """Two replicas behind the proxy."""
    if not kube.sandbox.operators[1:]:
        kube.sandbox.new_operator()
    return Replicas(kube.sandbox.operators[:2], proxy)


class Replicas:
    def __init__(self, both, proxy):
        self._both, self._proxy = both, proxy
        for each in both:
            self._start(each)

    def leader(self):
        for each in self._both:
            each.wait_ready()
        return until(lambda: [each for each in self._both if each.metrics()["dibs_leader"]], "one leads", 30)[
            0
        ]

    def kill(self):
        """The leader crashes, and takes its own Lease again."""
        (leader := self.leader()).kill()
        self._start(leader)

    def failover(self):
        """The leader is told to stop, and the other takes over."""
        (leader := self.leader()).stop(30)
        self._start(leader)

    def _start(self, replica):
        replica.start(server=self._proxy.url, argv=tuned.command({}), wait=False)


@pytest.mark.values(VALUES)
@pytest.mark.timeout(max(300, HANDOVERS))
def test_random_stories_under_random_faults_break_no_rule(kube, expect, proxy, kueue, replicas, capsys):
    soak, dice, start = Soak(kube, SEED), random.Random(SEED), time.monotonic()

    def unlucky(call):
        return call.sort == "write" and dice.random() < FAULT_RATE / 2

    def fault(*choices):
        soak.count(f"faults: {getattr(choice := dice.choice(choices), 'name', choice)}")
        return choice

    def gone():
        proxy.before(lambda call: (call.sort, call.resource) == ("watch", "pods"), GONE)
        proxy.cut("pods")

    def cut():
        proxy.cut()

    def outranking():
        return {each for each in kube.audit.untidy() if each.startswith("outranks")}

    def await_ranks():
        """The cluster is never quiet, so each pod that outranks others now must only cease to."""
        first = outranking()
        until(lambda: not first or not first & outranking(), lambda: f"none of {first} lasts", 60)

    def enough():
        told = all(soak.counts[f"stories: {story.__name__}"] for story in WEIGHTS)
        return told and soak.counts["handovers"] >= HANDOVERS and not due

    for value in (IMPORTANT, MIGHTY):
        expect.priority(value)
    if devices.shared_out in WEIGHTS:
        Gpus(expect)
    kube.create(queue("everyone", namespaces=["default"], evict="Later"))
    replicas.leader()
    queued.set_up(kueue)
    proxy.always(unlucky, lambda _: fault(409, 429, 500, 503))
    proxy.after(unlucky, lambda _: fault(DROP), times=math.inf)
    upsets = itertools.cycle(random.Random(SEED).sample([replicas.kill, replicas.failover, gone, cut], 4))
    due, broken = [*range(UPSET_EVERY // 2, HANDOVERS - UPSET_EVERY // 2, UPSET_EVERY)], []
    with ThreadPoolExecutor(TEAMS) as pool:
        # The teams begin by sharing out all the stories, so that a short run tells each.
        teams = [pool.submit(Team(soak, n).run, [*WEIGHTS][n::TEAMS], WEIGHTS) for n in range(TEAMS)]
        try:
            while not (broken or enough() or wait(teams, 0.05, FIRST_EXCEPTION).done):
                if due and due[0] <= soak.counts["handovers"]:
                    (upset := next(upsets))()
                    soak.count(f"upsets: {upset.__name__}")
                    del due[0]
                    # A long run would pile up calls, and more Events than the cleaner has time for.
                    proxy.calls.clear()
                    for namespace in ("default", "dibs-holds"):
                        kube.api.call("DELETE", kube.path("Event", namespace=namespace))
                    await_ranks()
                    broken = kube.audit.violations(quiet=False)
        finally:
            soak.over.set()
    with capsys.disabled():
        print(f"\nSeed {SEED}, {time.monotonic() - start:.0f} s")
        print(*(f"{number:8} {what}" for what, number in sorted(soak.counts.items())), sep="\n")
    failures = [team.exception() for team in teams if team.exception()]
    if failures:
        raise ExceptionGroup("some stories failed", failures)
    proxy.release()
    kube.audit.settle()
    assert not kube.audit.violations()
