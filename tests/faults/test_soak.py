"""Random handovers under random faults. The seed fixes the choices, but not how they interleave.

The long run is `DIBS_SOAK_HANDOVERS=10000 ./dev test tests/faults/test_soak.py`.
`DIBS_SOAK_SEED` picks the seed.
"""

import itertools
import math
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import pytest

from tests.builders import owner, pod, reservation
from tests.harness.proxy import DROP, GONE
from tests.harness.waiting import until

HANDOVERS = int(os.environ.get("DIBS_SOAK_HANDOVERS", 150))
SEED = int(os.environ.get("DIBS_SOAK_SEED", 1))
NODES = 12
FAULT_RATE = 0.01
# A short run needs its upsets close together, and a long one must not spend its time on restarts.
UPSET_EVERY = min(HANDOVERS // 5, 150)


class Soak:
    def __init__(self, kube):
        self.kube, self.peek = kube, kube.audit.peek
        self.over = threading.Event()
        self.counts = Counter()
        self._lock = threading.Lock()

    def count(self, *what):
        with self._lock:
            self.counts.update(what)


class Team:
    """One node of 8 CPUs, and whoever comes and goes there."""

    def __init__(self, soak, number):
        self._soak, self._kube, self._peek = soak, soak.kube, soak.peek
        self._random = random.Random(f"{SEED} {number}")
        self._node = f"n{number}"
        self._names = (f"{self._node}-{i}" for i in itertools.count())
        self._pinned = {"nodeSelector": {"team": self._node}}
        self._story = self._stranger = None

    def run(self):
        self._kube.add_node(self._node, {"team": self._node}, resources={"cpu": 8})
        stories = {self._reusable: 10, self._once: 5, self._top_up: 2, self._stand_in: 2, self._gathering: 1}
        while not self._soak.over.is_set():
            name = self._story = next(self._names)
            left = self._random.choices(list(stories), list(stories.values()))[0](name)
            if self._soak.over.is_set():
                return  # What is left is for the auditor to look at.
            self._dismiss_stranger()
            self._kube.delete("Reservation", name)
            for each in left:
                self._kube.delete("Pod", each, grace=0)

    def _once(self, name, reserved=8, kind="once", **fields):
        self._reserve(name, reserved, **fields)
        first = self._arrive(name, 8 if reserved < 8 else self._random.choice([4, 8]), kind)
        self._until(name, lambda held: held.phase == "Succeeded", "Reservation")
        return [first]

    def _top_up(self, name):
        return self._once(name, 7, "top-up", allocatePolicy="Aligned")

    def _gathering(self, name):
        blocker = self._create(pod(next(self._names), {"cpu": 8}, **self._pinned))
        self._until(blocker, lambda found: found.node)
        self._kube.create(reservation(name, {"cpu": 8}, app=name, template=self._pinned, preAllocation=True))
        self._until(name, lambda held: held.phase == "Waiting", "Reservation")
        self._summon_stranger()
        self._kube.delete("Pod", blocker)
        self._until(name, lambda held: held.ready, "Reservation")
        first = self._arrive(name, 8, "gathered")
        self._until(name, lambda held: held.phase == "Succeeded", "Reservation")
        return [first]

    def _stand_in(self, name):
        return [self._arrive(name, 8, "stand-in")]

    def _reusable(self, name):
        self._reserve(name, 8, allocateOnce=False)
        inside = {}
        for _ in range(self._random.randint(4, 16)):
            cpus = self._random.choice([4, 4, 8, 8, 8])
            while sum(inside.values()) + cpus > 8:
                self._leave(name, inside)
            if self._soak.over.is_set():
                break
            self._summon_stranger()
            inside[self._arrive(name, cpus, "reusable")] = cpus
        return inside

    def _leave(self, name, inside):
        leaver = self._random.choice(sorted(inside))
        how = self._random.choices(["deleted", "finished", "forced"], [20, 2, 1])[0]
        del inside[leaver]
        if how == "finished":
            self._kube.patch(
                "Pod", leaver, {"metadata": {"annotations": {"sandbox.dibs.dev/run-seconds": "0"}}}
            )
        else:
            self._kube.delete("Pod", leaver, grace=0 if how == "forced" else None)
        self._until(leaver, lambda found: not found or found.over, absent=True)
        if how == "finished":
            self._kube.delete("Pod", leaver)
        self._soak.count(f"owners {how}")

        self._until(name, lambda held: held.ready and len(held.owners) == len(inside), "Reservation")

    def _reserve(self, name, cpus, **fields):
        self._kube.create(reservation(name, {"cpu": cpus}, app=name, template=self._pinned, **fields))
        self._until(name, lambda held: held.ready, "Reservation")
        self._summon_stranger()

    def _arrive(self, app, cpus, kind):
        insists = {"scheduling.koordinator.sh/reservation-affinity": f'{{"name": "{app}"}}'}
        fields = {"annotations": None if kind == "stand-in" else insists, "restartPolicy": "Never"}
        name = self._create(owner(next(self._names), {"cpu": cpus}, app=app, **fields, **self._pinned))
        self._until(name, lambda found: found.node)
        self._soak.count("handovers", f"handovers: {kind}")
        return name

    def _summon_stranger(self):
        if not self._stranger:
            self._stranger = self._create(pod(f"{next(self._names)}-stranger", {"cpu": 4}, **self._pinned))

    def _dismiss_stranger(self):
        if self._stranger:
            self._kube.delete("Pod", self._stranger, grace=0)
        self._stranger = None

    def _relieve(self):
        """A stranger that has caused a shortfall leaves. The auditor says whether it could be helped."""
        held, stranger = self._peek("Reservation", self._story), self._peek("Pod", self._stranger)
        if stranger and stranger.node and held and not held.ready and held.phase != "Succeeded":
            self._soak.count("shortfalls")
            self._dismiss_stranger()

    def _create(self, manifest):
        return self._kube.create(manifest)["metadata"]["name"]

    def _until(self, name, check, kind="Pod", absent=False):
        def there():
            self._relieve()
            return ((found := self._peek(kind, name)) or absent) and check(found)

        def story():
            near = [each for each in self._kube.audit.peek_pods() if each.name.startswith(f"{self._node}-")]
            return "\n".join(map(str, [f"{name} moves on", self._kube.get(kind, name), *near]))

        until(there, story, 60)


@pytest.mark.timeout(max(300, HANDOVERS))
def test_random_handovers_under_random_faults_break_no_rule(kube, proxy, launch, capsys):
    soak, dice, start = Soak(kube), random.Random(SEED), time.monotonic()

    def unlucky(call):
        return call.sort == "write" and dice.random() < FAULT_RATE / 2

    def fault(*choices):
        soak.count(f"faults: {getattr(choice := dice.choice(choices), 'name', choice)}")
        return choice

    def kill():
        kube.operator.kill()
        launch()

    def gone():
        proxy.before(lambda call: (call.sort, call.resource) == ("watch", "pods"), GONE)
        proxy.cut("pods")

    def cut():
        proxy.cut()

    launch()
    proxy.always(unlucky, lambda _: fault(409, 429, 500, 503))
    proxy.after(unlucky, lambda _: fault(DROP), times=math.inf)
    upsets, due = itertools.cycle(random.Random(SEED).sample([kill, kill, gone, cut], 4)), UPSET_EVERY
    with ThreadPoolExecutor(NODES) as pool:
        teams = [pool.submit(Team(soak, number).run) for number in range(NODES)]
        try:
            while soak.counts["handovers"] < HANDOVERS and not wait(teams, 0.05, FIRST_EXCEPTION).done:
                if soak.counts["handovers"] >= due:
                    (upset := next(upsets))()
                    soak.count(f"upsets: {upset.__name__}")
                    due += UPSET_EVERY
                    # A long run would pile up calls, and more Events than the cleaner has time for.
                    proxy.calls.clear()
                    for namespace in ("default", "dibs-holds"):
                        kube.api.call("DELETE", kube.path("Event", namespace=namespace))
                    # A report may still be on its way. The fixture judges at the end.
                    if [each for each in kube.audit.violations() if not each.startswith("unreported")]:
                        break
        finally:
            soak.over.set()
    with capsys.disabled():
        print(f"\nSeed {SEED}, {time.monotonic() - start:.0f} s")
        print(*(f"{number:8} {what}" for what, number in sorted(soak.counts.items())), sep="\n")
    for team in teams:
        team.result()
    proxy.release()
    kube.audit.settle()
