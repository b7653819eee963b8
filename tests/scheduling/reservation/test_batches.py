"""The exact steps when several pods change hands at once. `tests/faults/batches` adds the faults."""

import pytest

from dibs.api import names
from dibs.scheduling.actions import AwaitWatch
from dibs.scheduling.reservation import departures, pod_slots
from tests.builders import claiming, owner, pod, reservation
from tests.fake.cluster import node
from tests.fake.dra import DraSimulation
from tests.scheduling.reservation.test_plan import AVAILABLE, cpu, node_of, placed

INSISTS = {names.AFFINITY: "{}"}


def owners(*called, **fields):
    return [owner(name, annotations=INSISTS, **fields) for name in called]


def near_its_limit(spare):
    """So many slots are spare beside one hold."""
    return [node(allocatable={"pods": str(1 + pod_slots.MARGIN + spare)})]


def tiny(count, requests=None):
    """kube-scheduler may have given each a slot, and has bound none yet."""
    return [pod(f"tiny-{n}", requests or {}, schedulerName="slow") for n in range(count)]


def test_the_owners_that_are_ready_go_in_under_one_bridge_with_one_event():
    cluster = placed()
    cluster.add(*owners("a", "b", "c"))
    events = cluster.reservations.executor.binder.events
    recorded = []
    events.record = lambda about, reason, message: recorded.append((about.name, reason, message))
    steps = ["bridge cpu 4", "delete hold", "bind a, b, c to n1", "hold cpu 1", "release", AVAILABLE]
    assert (cluster.settle(), node_of(cluster, "stranger")) == (steps, "")
    assert [each for each in recorded if each[0] == "r"] == [
        ("r", "Allocated", "3 pods joined: default/a, default/b, default/c")
    ]


def test_owners_beyond_the_reservation_get_their_top_ups_and_then_one_bridge():
    cluster = placed(1, stranger=False)
    cluster.add(*owners("a", "b", "c"))
    assert cluster.settle() == [
        *["bridge cpu 1", "delete hold", "bind a to n1", "release", AVAILABLE],
        *["top-up cpu 1", "top-up cpu 1", "bridge cpu 2", "delete top-up", "delete top-up"],
        *["bind b, c to n1", "release", AVAILABLE],
    ]


@pytest.mark.parametrize(
    ("spare", "unbound", "bindings"),
    [
        (3, [], ["a, b, c"]),
        (2, [], ["a, b", "top-up", "c"]),
        (3, tiny(2), ["a", "top-up", "b", "top-up", "c"]),
        (3, tiny(50, cpu("100m")), ["a, b, c"]),  # The node has no CPU for these.
        (0, [], ["top-up", "a", "top-up", "b", "top-up", "c"]),
    ],
)
def test_a_pod_slot_takes_a_top_up_unless_it_is_spare(spare, unbound, bindings):
    cluster = placed(nodes=near_its_limit(spare))
    cluster.add(*unbound, *owners("a", "b", "c"))
    steps = [each for each in cluster.settle() if each.startswith(("bind", "top-up"))]
    assert steps == ["top-up slot" if each == "top-up" else f"bind {each} to n1" for each in bindings]


def test_pods_that_come_with_the_bridge_keep_the_slots_that_they_may_have():
    cluster = placed(nodes=near_its_limit(2))
    cluster.add(*owners("a", "b"))
    cluster.run_until("delete hold")
    cluster.add(*tiny(1))
    assert cluster.settle()[:5] == ["refuse b", "bind a to n1", "hold cpu 3", "release", AVAILABLE]


def test_slots_are_not_counted_until_the_watch_has_reached_the_bridge(monkeypatch):
    cluster = placed()
    cluster.add(*owners("a"))
    cluster.run_until("delete hold")
    monkeypatch.setattr(cluster.cache.pods, "_watched", (first_seen := cluster.the("bridge").first_seen) - 1)
    assert cluster.next_action() == AwaitWatch(first_seen)


def leaving(*called):
    cluster = placed(4, *owners(*called))
    for name in called:
        cluster.terminate(name)
    return cluster


def test_owners_that_leave_together_have_one_bridge_one_hold_and_one_status():
    cluster = leaving("a", "b", "c", "d")
    assert cluster.settle() == ["low bridge cpu 4"]
    for name in "abc":
        cluster.delete(name)
        assert cluster.settle() == []
    cluster.delete("d")
    assert (cluster.settle(), node_of(cluster, "stranger")) == (["hold cpu 4", "release", AVAILABLE], "")


def test_an_owner_that_lingers_does_not_keep_the_others_room_from_the_reservation():
    cluster = leaving("a", "b", "c", "d")
    cluster.settle()
    cluster.delete("a")
    assert cluster.next_action().until == cluster.now + departures.STRAGGLER_SECONDS
    steps = ["low bridge cpu 3", "hold cpu 1", "release", AVAILABLE]
    assert (cluster.settle(departures.STRAGGLER_SECONDS), node_of(cluster, "stranger")) == (steps, "")


def test_an_owner_that_comes_waits_for_no_straggler():
    cluster = leaving("a", "b", "c", "d")
    cluster.settle()
    cluster.delete("a")
    cluster.add(*owners("new"))
    cluster.settle()
    assert (node_of(cluster, "new"), node_of(cluster, "stranger")) == ("n1", "")


def test_a_bridge_that_is_late_for_one_owner_still_keeps_the_room_of_the_others():
    cluster = leaving("a", "b", "c", "d")
    bridge = cluster.next_action()
    cluster.delete("a")
    cluster.carry_out("r", bridge)
    for name in "bcd":
        cluster.delete(name)
    assert cluster.settle()[:2] == ["hold cpu 3", "release"]


@pytest.mark.parametrize("staying", ["b", "bc"])
def test_after_a_restart_the_bridge_of_those_that_linger_still_relieves_the_old_one(staying):
    cluster = leaving("a", *staying)
    cluster.settle()
    old = cluster.the("bridge")
    cluster.delete("a")
    cluster.now += departures.STRAGGLER_SECONDS
    cluster.run_until(f"low bridge cpu {len(staying)}")
    cluster.terminate(old.uid)  # The kubelet deletes mirror pods, so this one now looks the newer.
    cluster.restart()
    cluster.add(pod("news", {}, nodeName="n1"))
    assert cluster.settle()[:2] == ["hold cpu 1", "release"]
    assert (cluster.phase()[1], node_of(cluster, "stranger")) == ("Available", "")


def test_an_owner_that_the_hold_has_room_for_does_not_depend_on_anothers_top_up():
    cluster = placed(1, stranger=False)
    cluster.client.refused_roles.add("top-up")
    cluster.add(*owners("a", "b"))
    cluster.settle()
    assert (node_of(cluster, "a"), node_of(cluster, "b")) == ("n1", "")


def test_owners_with_devices_leave_under_a_bridge_each():
    cluster = DraSimulation(gpus=2)
    cluster.add(reservation("r", cpu(2), template=claiming("all"), allocateOnce=False))
    cluster.settle()
    for name in "ab":
        cluster.add_with_gpu(owner(name))
    cluster.settle()
    for name in "ab":
        cluster.terminate(name)
    assert sum(each.startswith("low bridge") for each in cluster.settle()) == 2
