"""Random stories beside Kueue: Workloads, bookings, strangers, preemptions and kills."""

import itertools
from collections import Counter
from random import Random

import pytest

from dibs.api import kueue, names
from tests import builders
from tests.fake.kueue import GPU, MONDAY, beside_kueue, pod_set
from tests.harness.facts import condition
from tests.harness.kueue import status
from tests.weeks.kubelet import RUN_SECONDS
from tests.weeks.windows import moment

STEPS, LIMIT = 24, 16
# What may take a moment after a step: a Workload's pods, a Retry, the removal of a set.
SETTLED = 14


class Story:
    def __init__(self, world, random):
        self.world, self.random, self.live = world, random, []
        self._names = (f"x{number}" for number in itertools.count())
        self.started, self._up_since = set(), world.now

    def submit(self, labels=None, team=None, shape=None):
        name, (count, gpus) = (
            next(self._names),
            shape or (self.random.randint(1, 3), self.random.choice([2, 4, 8])),
        )
        self.world.submit(name, pod_set(count, gpus, labels=labels), team=team or self.random.choice("ab"))
        self.live.append(name)

    def book(self):
        name, team, count = next(self._names), self.random.choice("ab"), self.random.randint(1, 2)
        start = int(self.world.now - MONDAY) + self.random.choice([90, 700])
        self.world.book(name, start, 200, count, team=team)
        for _ in range(self.random.randint(1, 2)):
            self.submit({names.BOOKING: name}, team, (count, 8))

    def finish(self):
        if self.live:
            self.world.finish(self.live.pop(self.random.randrange(len(self.live))))

    def preempt(self):
        for name in [name for name in self.live if self.world.state(name) == "Admitted"][:1]:
            with self.world.editing(name) as workload:
                status.evict(workload, "Preempted")

    def stranger(self):
        notes = {RUN_SECONDS: "100"}
        self.world.apply(builders.pod(next(self._names), {GPU: 4}, namespace="batch", annotations=notes))

    def kill(self):
        self.world.replica.client.writes_left = self.random.randint(0, 12)
        self.submit()
        self.world.wait(2)
        self.world.kill()
        self.world.revive()
        self._up_since = self.world.now

    def check(self):
        world, holding = self.world, set()
        for name in self.live:
            workload, state = world.workload(name), world.state(name)
            since = condition(workload, "QuotaReserved").get("lastTransitionTime")
            is_settled = since and world.now > max(moment(since), self._up_since) + SETTLED
            holding |= {workload["metadata"]["uid"]} if status.has_quota(workload) else set()
            assert not (is_settled and state in ("Pending", "Retry")), (
                f"{name} keeps quota: {workload['status']}"
            )
            if state == "Admitted" and (name, since) not in self.started:
                if len(world.nodes(name)) == workload["spec"]["podSets"][0]["count"]:
                    self.started.add((name, since))
                else:
                    admitted = moment(condition(workload, "Admitted")["lastTransitionTime"])
                    assert world.now < max(admitted, self._up_since) + 4, f"{name} has not started whole"
        assert {each["metadata"]["labels"][kueue.WORKLOAD_UID] for each in world.own_sets()} <= holding
        held = Counter()
        for member in world.server.all("reservations"):
            if member.get("status", {}).get("phase") == "Available":
                held[member["metadata"]["labels"][names.QUEUE]] += int(member["status"]["allocatable"][GPU])
        assert held["a"] <= LIMIT


def play(seed):
    """Return how many Workloads started."""
    random = Random(seed)
    with beside_kueue(nodes=3, quota=32) as world:
        world.edit("reservationqueues", "a", spec={"limit": {GPU: str(LIMIT)}})
        story = Story(world, random)
        steps = [story.submit, story.finish] * 3 + [story.book, story.preempt, story.stranger, story.kill]
        for _ in range(STEPS):
            random.choice(steps)()
            for _ in range(random.choice([1, 5, 30])):
                world.wait(2.5)
                story.check()
        return len(story.started)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_what_is_admitted_starts_whole_and_nothing_else_keeps_quota_or_room(seed):
    assert play(seed) > 1
