"""Random bursts under random faults, in memory. `DIBS_BURST_SEEDS=500` plays more of them."""

import asyncio
import itertools
import os
from functools import partial

import pytest

from tests.faults.batches import faults
from tests.faults.batches.lab import play
from tests.faults.batches.scenes import UNSEEN_PODS, Kind, Scene

SEEDS = int(os.environ.get("DIBS_BURST_SEEDS", 10))
STEPS = 12


class Story:
    def __init__(self, lab):
        self._lab, self._random, self._numbers = lab, lab.random, itertools.count()
        choose = lab.random.choice
        kind = Kind(
            reusable=choose([(6,), (3, 4), (2, 2, 3)]),
            once=choose([(), (), (2, 2)]),
            members=choose([0, 0, 2]),
            spare_slots=choose([None, 24, 16]),
        )
        self.scene = Scene(lab, kind, "n")
        lab.minor = choose(["34", "34", "30"])
        lab.downtime = choose([1, 15])
        lab.lags = choose([{}, {}, *faults.LATE.values()])

    def scale_up(self):
        for _ in range(self._random.randint(1, 6)):
            self.scene.owners.append(name := f"n-owner-{next(self._numbers)}")
            self._lab.create(self.scene.owner(name, self._random.choice([1, 1, 2])))

    def scale_down(self):
        for name in self._some(self.scene.owners):
            self._lab.delete("Pod", name)

    def some_stop(self):
        covered = self.scene.covered()
        for pod in self._some([pod for pod in self.scene.pods(None) if pod.leaving and pod.uid in covered]):
            self._lab.delete("Pod", pod.name, grace=0)

    def tiny_strangers_come(self):
        """No more than dibs leaves slots for, until its watch has had the time to bring them."""
        self._lab.scheduler.delay = self._random.choice([0, 1])
        for _ in range(self._random.choice([2, 10, UNSEEN_PODS])):
            self._lab.create(self.scene.stranger(f"tiny-{next(self._numbers)}", {}))
        return 0.5

    def tiny_strangers_go(self):
        for pod in self.scene.pods(None):
            if not pod.requests:
                self._lab.delete("Pod", pod.name, grace=0)

    def fault(self):
        fault = self._random.choice([faults.kill, faults.kill, faults.fail, faults.lose_reply])
        number = len(self._lab.writes) + self._random.randint(1, 10)
        self._lab.faults[number] = partial(fault, self._lab, self.scene)

    def _some(self, items):
        return self._random.sample(items, self._random.randint(len(items) // 2, len(items)))


WEIGHTS = {
    Story.scale_up: 5,
    Story.scale_down: 3,
    Story.some_stop: 3,
    Story.fault: 4,
    Story.tiny_strangers_come: 2,
    Story.tiny_strangers_go: 1,
}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_room_is_lost_no_pod_is_rejected_and_all_who_fit_get_in(seed):
    async def script(lab):
        scene = (story := Story(lab)).scene
        lab.kill()  # The next process learns the story's version of Kubernetes.
        await lab.play(scene.prepare())
        lab.create(scene.stranger("small", {"cpu": 1}))
        for step in lab.random.choices(list(WEIGHTS), WEIGHTS.values(), k=STEPS):
            least = step(story) or 0
            lab.writes.append(f"({step.__name__})")
            await asyncio.sleep(least + lab.random.choice([0, 0.005, 0.02, 0.1, 0.5, 3]))
            await lab.until(lambda: True)
        story.tiny_strangers_go()
        await lab.rest(scene.has_served_all, scene.nudge)
        assert scene.kind.once or not scene.thieves(), lab.report("a stranger got in")

    play(script, seed=seed)
