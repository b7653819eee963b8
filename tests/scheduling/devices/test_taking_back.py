"""A reusable reservation keeps the devices of owners that are deleted by force, whatever else it is doing."""

import pytest

from dibs.api import Purpose
from tests.builders import claiming, owner, pod, reservation
from tests.fake.dra import DraSimulation

AVAILABLE = "Available", "Available", "n1"


@pytest.fixture
def sim():
    """Two CPUs and both GPUs are reserved, `a` has one of each, and a stranger waits for a GPU."""
    sim = DraSimulation(gpus=2)
    sim.add(reservation("r", {"cpu": 2}, template=claiming("all"), allocateOnce=False))
    sim.settle()
    sim.add_with_gpu(pod("stranger", {}))
    sim.add_with_gpu(owner("a"))
    sim.settle()
    return sim


def force_out_before_its_bridge(sim, name):
    """Even a forced deletion first shows the pod as terminating, so dibs sends a bridge that comes late."""
    sim.terminate(name)
    bridge = sim.next_action()
    assert bridge.purpose is Purpose.DEPARTURE
    sim.force_out(name)
    sim.carry_out("r", bridge)


def settle(sim, slow_scheduler):
    """A slow kube-scheduler answers only once dibs waits for it, and a quick one before dibs's next step."""
    while slow_scheduler:
        before, sim.scheduler_stalled = sim.version, True
        sim.settle()
        sim.scheduler_stalled = False
        sim.schedule()
        if sim.version == before:
            break
    sim.settle()


def assert_keeps(sim, idle):
    assert not sim.cache.pods["stranger"].node, sim.log
    assert "report Pending/HoldLost" not in sim.log
    assert (sim.phase(), len(sim.held())) == (AVAILABLE, idle)
    assert [role for role, _, _ in sim.own_pods()] == ["hold"]


@pytest.mark.parametrize("slow_scheduler", [False, True])
@pytest.mark.parametrize("late", ["a", "b", "ab"])
def test_a_bridge_that_came_late_is_not_taken_for_a_hold(sim, late, slow_scheduler):
    sim.add_with_gpu(owner("b"))
    sim.settle()
    for name in "ab":
        force_out_before_its_bridge(sim, name) if name in late else sim.force_out(name)
    settle(sim, slow_scheduler)
    assert_keeps(sim, idle=2)


@pytest.mark.parametrize("slow_scheduler", [False, True])
def test_an_owner_can_go_during_anothers_handover(sim, slow_scheduler):
    sim.add_with_gpu(owner("b"))
    sim.run_until("bind b to n1")
    sim.force_out("a")
    settle(sim, slow_scheduler)
    assert_keeps(sim, idle=1)


@pytest.mark.parametrize("slow_scheduler", [False, True])
def test_a_bridge_that_proves_late_only_after_the_move_is_not_taken_for_a_hold(sim, slow_scheduler):
    sim.add(owner("b"))
    sim.add_with_gpu(owner("c", {}))
    sim.settle()
    sim.terminate("b")
    bridge = sim.next_action()
    sim.version = gone_at = sim.version + 1  # It goes now, but the watch brings that only below.
    sim.carry_out("r", bridge)
    sim.force_out("a")
    settle(sim, slow_scheduler)
    assert not sim.cache.pods.closing["r"], "the node does not stay closed for the owner"
    sim.cache.pods.put("b", None, gone_at)
    settle(sim, slow_scheduler)
    assert_keeps(sim, idle=1)


@pytest.mark.parametrize("slow_scheduler", [False, True])
def test_an_ask_is_not_taken_for_a_hold(sim, slow_scheduler):
    sim.add(owner("b"))
    sim.add_with_gpu(owner("c", {}))
    sim.settle()
    sim.delete("b")
    sim.run_until("ask cpu 1")
    sim.schedule()
    for name in "ac":
        sim.force_out(name)
    settle(sim, slow_scheduler)
    assert_keeps(sim, idle=2)


def test_a_hold_that_is_deleted_while_an_owner_terminates_is_asked_for_once(sim):
    sim.delete("stranger")
    sim.terminate("a")
    sim.settle()
    sim.delete(sim.the("hold").uid)
    assert sum(entry.startswith("ask") for entry in sim.settle()) == 1
    assert (sim.phase(), len(sim.held())) == (AVAILABLE, 1)
