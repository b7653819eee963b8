"""Devices change hands on many nodes at once, against strangers that request nothing else.

`DIBS_DEVICE_HANDOVERS=400 ./dev test tests/faults/test_devices.py` is the long run.
"""

import math
import os
import random
import threading
import time
from contextlib import contextmanager

import pytest

from tests.builders import claiming, owner, reservation
from tests.harness import mutants
from tests.harness.expect import S, at_once
from tests.harness.proxy import DROP, HOLD
from tests.harness.waiting import until

HANDOVERS = int(os.environ.get("DIBS_DEVICE_HANDOVERS", 24))
# No fewer than the writes of a handover, so that each of them is the last before a kill on some node.
STEPS = 24
NODES = [f"n{number:02}" for number in range(min(HANDOVERS, 40))]
WAVES = range(HANDOVERS // len(NODES))
SECONDS = 120
pytestmark = pytest.mark.timeout(max(300, 3 * HANDOVERS))


class Fleet:
    """Each node has a reusable reservation for its two GPUs, and there are as many strangers as nodes."""

    def __init__(self, gpus, nodes=NODES):
        self.kube, self.nodes, self._peek = gpus.kube, nodes, gpus.kube.audit.peek
        at_once(lambda name: gpus.add_node(name, 2), nodes)
        pinned = {name: {"nodeName": name, **claiming("two")} for name in nodes}
        at_once(
            self.kube.create,
            [reservation(n, {}, app=n, template=pinned[n], allocateOnce=False) for n in nodes],
        )
        self.wait(lambda name: self.rests(name, 0), "are held")
        at_once(gpus.stranger, [f"stranger-{name}" for name in nodes])

    def arrive(self, wave):
        def manifest(number, name):
            # Every other owner leaves a device held.
            fields = {
                "annotations": {S + "reservation-affinity": "{}"},
                **claiming(("tuned", "two")[(number + wave) % 2]),
            }
            return owner(f"{name}-owner", {}, app=name, **fields)

        at_once(self.kube.create, [manifest(*each) for each in enumerate(self.nodes)])

    def leave(self, wave):
        """Every third goes by force."""
        graces = {name: None if (number + wave) % 3 else 0 for number, name in enumerate(self.nodes)}
        at_once(lambda name: self.kube.delete("Pod", f"{name}-owner", grace=graces[name]), self.nodes)

    def rests(self, name, owners):
        held, pods = self._peek("Reservation", name), self.kube.audit.peek_pods()
        moving = any(each.role in ("bridge", "probe") and each.name.startswith(name) for each in pods)
        there = self._peek("Pod", f"{name}-owner")
        return held and held.ready and len(held.owners) == owners == bool(there) and not moving

    def robbed(self):
        return [each.name for each in self.kube.audit.peek_pods() if each.node and "stranger" in each.name]

    def wait(self, check, what):
        __tracebackhide__ = True

        def behind():
            assert not self.robbed(), "a device was lost"
            return [name for name in self.nodes if not check(name)]

        until(lambda: not behind(), lambda: f"{behind()} {what}", SECONDS)

    def turns(self):
        """Each function that sets all nodes in motion, with the number of owners that each then has."""
        return [(lambda step=step, wave=wave: step(wave), n) for wave in WAVES for step, n in self._steps()]

    def _steps(self):
        return (self.arrive, 1), (self.leave, 0)

    def settle(self, owners):
        self.wait(lambda name: self.rests(name, owners), "come to rest")
        self.kube.audit.settle(SECONDS)
        assert not self.robbed()


def test_a_kill_after_any_write_loses_no_device(kube, gpus, proxy, launch):
    def writes(name):
        return lambda call: call.sort == "write" and call.name.startswith(name)

    launch()
    fleet = Fleet(gpus)
    for turn, (begin, owners) in enumerate(fleet.turns()):
        rules, start = {}, time.monotonic()
        for number, name in enumerate(NODES):
            step = (number + turn // 2) % STEPS + 1
            rules[name] = proxy.after(writes(name), HOLD, step)
            proxy.before(writes(name), HOLD, step + 1, math.inf)
        begin()
        fleet.wait(lambda name, r=rules, n=owners: r[name].hits or fleet.rests(name, n), "reach their step")
        assert not all(rule.hits for rule in rules.values()), f"there are more than {STEPS} steps"
        kube.operator.kill()
        proxy.release(DROP)
        assert len(proxy.writes(start)) > len(NODES)
        launch()
        fleet.settle(owners)


@contextmanager
def meanwhile(upset):
    def repeat():
        while not over.is_set():
            upset()

    over = threading.Event()
    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@pytest.mark.parametrize("upset", ["stalled", "restarted"])
def test_no_device_is_lost_while_kube_scheduler_is(upset, kube, gpus):
    scheduler, dice = kube.control_plane.scheduler, random.Random(1)

    def stalled():
        scheduler.pause()
        time.sleep(dice.uniform(0.1, 0.6))
        scheduler.resume()
        time.sleep(dice.uniform(0.01, 0.15))

    def restarted():
        scheduler.kill()
        scheduler.start()
        time.sleep(dice.uniform(1, 2.5))

    fleet = Fleet(gpus)
    with meanwhile({"stalled": stalled, "restarted": restarted}[upset]):
        for begin, owners in fleet.turns():
            begin()
            fleet.settle(owners)


def frees(call):
    return call.writes("resourceclaims") and call.subresource == "status"


def test_the_node_stays_closed_until_kube_scheduler_has_seen_each_side_of_the_move(
    kube, expect, gpus, proxy, launch
):
    scheduler = kube.control_plane.scheduler
    launch()
    fleet = Fleet(gpus, ["n"])
    scheduler.pause()
    fleet.arrive(1)
    expect.waits("n-owner", "WaitingForResourceClaims", "once kube-scheduler answers")
    assert gpus.held() == ["n/gpu-0", "n/gpu-1"]

    proxy.before(frees, lambda _: scheduler.pause())
    scheduler.resume()
    assert expect.joined("n-owner") == "n"
    expect.shows(
        "n",
        currentOwners=[
            {key: kube.get("Pod", "n-owner")["metadata"][key] for key in ("namespace", "name", "uid")}
        ],
    )
    assert [each["metadata"]["annotations"]["dibs.dev/purpose"] for each in expect.own_pods("bridge")] == [
        "devices"
    ]
    scheduler.resume()
    fleet.settle(1)


def test_on_a_node_that_is_not_closed_the_device_is_lost(kube, gpus, proxy, launch):
    launch(argv=mutants.command("never_closes"))
    fleet = Fleet(gpus, ["n"])
    proxy.after(frees, HOLD)
    fleet.arrive(1)

    until(fleet.robbed, "the stranger has a device", 30)
    assert [each.partition(":")[0] for each in kube.audit.violations()] == ["stolen"]
    kube.audit.allow("stolen")


def test_a_binding_that_is_refused_gives_the_devices_back(kube, expect, gpus, proxy, launch):
    launch()
    fleet = Fleet(gpus, ["n"])
    refusing = proxy.always(lambda call: call.writes("binding"), 403)
    fleet.arrive(0)
    expect.waits("n-owner", "WaitingForReservation", "refused a binding")
    gpus.holds("n/gpu-0", "n/gpu-1")
    refusing.release()
    fleet.settle(1)


def test_pods_that_find_the_node_closed_run_once_it_is_open(kube, expect, gpus, proxy, launch):
    launch()
    gpus.add_node("n", 2)
    kube.add_node("no-gpus")
    gpus.reserve("r", "one", allocateOnce=False)
    kube.audit.settle()
    # The second probe comes after the last write to a claim that could make kube-scheduler try again.
    probing = proxy.before(lambda call: call.role == "probe", HOLD, 2)
    kube.create(owner("o", **claiming("one")))
    probing.wait()
    expect.stranger("wants-cpu", nodeSelector={"kubernetes.io/hostname": "n"})
    gpus.stranger("wants-gpu")
    probing.release()
    assert [expect.runs(name) for name in ("wants-cpu", "wants-gpu")] == ["n", "n"]
