"""Owners and borrowers of random sizes under random faults. `DIBS_LENDING_SEEDS=500` plays more of them."""

import itertools
import os
from functools import partial
from unittest import mock

import pytest

from dibs.scheduling.lending import victims
from tests.faults.batches import faults
from tests.faults.batches.lab import play
from tests.lending.scene import GPU, GRACE, SLOW, WITHIN, Scene

SEEDS = int(os.environ.get("DIBS_LENDING_SEEDS", 5))
STEPS, NODES, GPUS = 14, 2, 6


class Story:
    def __init__(self, lab):
        self.scene, self._lab, self._random, self._numbers = Scene(lab), lab, lab.random, itertools.count()
        self.had_room = []  # the owners that the reservations had room for when they came

    async def borrowers_come(self):
        for _ in range(self._random.randint(1, 5)):
            await self.scene.borrower(
                f"b{next(self._numbers)}",
                self._random.choice([1, 1, 2, 3]),
                grace=self._random.choice([5, GRACE]),
                annotations=self._random.choice([None, SLOW]),
                priorityClassName=self._random.choice([None, None, "low", "high"]),
            )

    async def owners_come(self):
        """Each reservation is as large as its node, and each owner names its node."""
        for _ in range(self._random.randint(1, 3)):
            node, gpus = f"n{self._random.randrange(NODES)}", self._random.choice([1, 1, 2, 4])
            place = {"kubernetes.io/hostname": node}
            owners = (pod for pod in self._pods("o") if pod["spec"]["nodeSelector"] == place)
            taken = sum(int(pod["spec"]["containers"][0]["resources"]["limits"][GPU]) for pod in owners)
            if taken + gpus <= GPUS:
                self.had_room.append(name := f"o{next(self._numbers)}")
                await self.scene.owner(name, gpus, nodeSelector=place)

    async def some_leave(self):
        """Not while dibs may be down, as no bridge could then keep their room."""
        self._lab.faults.clear()
        await self.scene.rest()
        for pod in (*self._pods("b"), *self._pods("o")):
            if pod["spec"].get("nodeName") and self._random.random() < 0.3:
                self._lab.delete("Pod", pod["metadata"]["name"])
        await self.scene.rest()

    async def fault(self):
        fault = self._random.choice([faults.kill, faults.fail, faults.lose_reply])
        number = len(self._lab.writes) + self._random.randint(1, 15)
        self._lab.faults[number] = partial(fault, self._lab, self.scene)

    def _pods(self, prefix):
        pods = (pod for pod in self._lab.server.all("pods") if pod["metadata"]["namespace"] == "default")
        return [pod for pod in pods if pod["metadata"]["name"].startswith(prefix)]


WEIGHTS = {Story.borrowers_come: 5, Story.owners_come: 4, Story.some_leave: 2, Story.fault: 3}


async def tell(lab):
    scene = (story := Story(lab)).scene
    scene.add_nodes(NODES, GPUS)
    for number in range(NODES):
        await scene.reserve(f"r{number}", GPUS)
    await scene.stranger()
    for step in lab.random.choices(list(WEIGHTS), WEIGHTS.values(), k=STEPS):
        await step(story)
        lab.writes.append(f"({step.__name__})")
        end = scene.now + lab.random.choice([0, 0.02, 0.5, 3, 15])
        await lab.until(lambda end=end: scene.now >= end)
    await scene.rest(lambda: all(name in scene.bound_at for name in story.had_room))
    late = [name for name in story.had_room if scene.waited(name) > WITHIN]
    assert not (late or scene.node("stranger")), lab.report(f"{late} were late, or the stranger got in")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_owners_are_in_time_no_stranger_gets_in_and_no_borrower_goes_in_vain(seed):
    play(tell, seed=seed)


def test_the_auditor_sees_a_borrower_that_goes_in_vain():
    def everyone(cache, info, owners):
        return [pod for pod in info.borrowers if owners and not pod.leaving]

    with mock.patch.object(victims, "choose", everyone), pytest.raises(AssertionError, match="no owner took"):
        for seed in range(SEEDS):
            play(tell, seed=seed)
