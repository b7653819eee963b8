"""The exact steps when several pods change hands at once. `tests/faults/batches` adds the faults."""

import asyncio

import pytest

from dibs.api import names
from dibs.scheduling.actions import AwaitWatch, RequeueAt
from dibs.scheduling.reservation import departures, pod_slots, sharing
from tests.builders import claiming, owner, pod, reservation, reservation_set, task
from tests.fake.cluster import affinity, node, with_port
from tests.fake.dra import DraSimulation
from tests.fake.simulation import Simulation
from tests.scheduling.reservation.test_plan import AVAILABLE, SUCCEEDED, cpu, node_of, placed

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


def neighbours(*called, linger=0, change=lambda manifest: manifest, **spec):
    wanted = [change(reservation(name, app=name, **spec)) for name in called]
    cluster = Simulation(node(), *wanted, linger=linger)
    cluster.settle()
    cluster.settle(linger)
    cluster.add(*(owner(f"{name}-owner", app=name, annotations=INSISTS) for name in called))
    cluster.log.clear()
    return cluster


def in_turn(*called):
    return [
        step for name in called for step in ("delete hold", f"bind {name}-owner to n1", SUCCEEDED, "release")
    ]


def bridges(cluster):
    return [raw for raw in cluster.objects.values() if names.MIRROR in raw["metadata"].get("annotations", ())]


def test_reservations_on_one_node_share_a_bridge_and_the_last_releases_it():
    cluster = neighbours("p", "q", "r")
    cluster.run_until("bind r-owner to n1")
    assert len(bridges(cluster)) == 1
    cluster.settle()
    assert (cluster.log, bridges(cluster)) == (["bridge cpu 3", *in_turn("p", "q", "r")], [])


def test_each_counts_only_its_own_part_of_the_bridge():
    cluster = neighbours("p", "q")
    cluster.run_until("bridge cpu 2")
    for name in "pq":
        (part,) = cluster.cache.info(name).bridges
        assert (part.holder, part.requests, part.for_pods) == (name, {"cpu": 1000}, (f"{name}-owner",))


def test_asks_on_one_node_become_holds_under_one_bridge():
    cluster = Simulation(node(), reservation("p"), reservation("q"))
    for name in "pq":
        cluster.carry_out(name, cluster.next_action(name))
    swap = ["delete ask", "hold cpu 1", "release", AVAILABLE]
    assert cluster.settle() == ["bridge cpu 2", *swap, *swap]


def test_on_an_old_cluster_a_shared_bridge_lingers_after_the_last_turn():
    cluster = neighbours("p", "q", linger=1)
    cluster.settle()
    assert (cluster.phase("q")[0], len(bridges(cluster))) == ("Succeeded", 1)
    assert (cluster.settle(1), bridges(cluster)) == (["release"], [])


def test_one_that_is_stuck_in_its_turn_keeps_the_next_waiting_only_so_long():
    cluster = neighbours("p", "q")
    cluster.run_until("delete hold")
    assert cluster.next_action("q") == RequeueAt(cluster.now + sharing.TURN_SECONDS)
    cluster.now += sharing.TURN_SECONDS
    asyncio.run(cluster.reservations.reconcile("q"))
    assert (node_of(cluster, "q-owner"), node_of(cluster, "p-owner"), len(bridges(cluster))) == ("n1", "", 1)


def test_a_shared_bridge_that_is_refused_is_tried_again_in_parts():
    cluster = neighbours("p", "q")
    cluster.client.refused_roles.add("bridge")
    cluster.run_until("bridge cpu 2")
    cluster.client.refused_roles.clear()
    assert cluster.settle() == ["bridge cpu 1", *in_turn("p"), "bridge cpu 1", *in_turn("q")]


def repelling(manifest):
    manifest["spec"]["template"]["spec"]["affinity"] = affinity("podAntiAffinity", "other")
    return manifest


def labelled(manifest):
    manifest["spec"]["template"]["metadata"] = {"labels": {"role": manifest["metadata"]["name"]}}
    return manifest


@pytest.mark.parametrize(
    "change", [repelling, labelled, lambda each: with_port(each, ord(each["metadata"]["name"]))]
)
def test_a_bridge_that_is_particular_to_its_holder_is_not_shared(change):
    steps = neighbours("p", "q", change=change).settle()
    assert sum(each.startswith("bridge") for each in steps) == 2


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


def test_nobody_waits_for_a_turn_behind_an_owner_with_claims():
    cluster = DraSimulation(gpus=1)
    cluster.add(reservation("p", app="p"), reservation("q", app="q"))
    cluster.settle()
    cluster.add_with_gpu(pod("user", {}))
    cluster.schedule()
    cluster.add(owner("p-owner", app="p", annotations=INSISTS, **claiming(shared="user-gpu")))
    cluster.add(owner("q-owner", app="q", annotations=INSISTS))
    cluster.scheduler.decide()
    assert [cluster.next_action(name).requests for name in "pq"] == [{"cpu": 1000}] * 2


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


def test_a_new_term_as_leader_takes_up_the_parts_that_another_leader_has_begun():
    cluster = neighbours("p", "q")
    cluster.run_until("bridge cpu 2")
    cluster.now += sharing.TURN_SECONDS
    assert cluster.carry_out("q", cluster.next_action("q")) == "release"
    cluster.delete(cluster.cache.info("q").holds[0].uid)
    cluster.add(pod("stranger", cpu(3), priority=100))
    list(cluster.reservations.resume(0))
    cluster.settle()
    assert "report Pending/HoldLost" not in cluster.log
    assert (node_of(cluster, "q-owner"), node_of(cluster, "stranger")) == ("n1", "")


def test_a_part_that_a_restart_brings_back_binds_nobody_into_room_that_has_been_given_away():
    cluster = neighbours("p", "q", allocateOnce=False, allocatePolicy="Restricted")
    cluster.run_until("bridge cpu 2")
    cluster.cache.assumed.forget("q-owner")
    cluster.add(owner("other", app="q", annotations=INSISTS))
    cluster.cache.assumed.assume(cluster.cache.pods["other"], "q", "n1")
    asyncio.run(cluster.reservations.reconcile("q"))
    assert node_of(cluster, "other") == "n1"
    cluster.restart()
    cluster.settle()
    assert (node_of(cluster, "q-owner"), bridges(cluster)) == ("", [])


def test_the_ask_that_a_member_inherits_is_not_covered_twice():
    cluster = Simulation(node(), reservation_set("s"))
    cluster.run_until("ask cpu 1")
    cluster.schedule()
    (old,) = cluster.cache.reservations
    edited = reservation_set("s", task(requests=cpu(2)))["spec"]
    cluster.patch("s", metadata={"generation": 2}, spec=edited)
    asyncio.run(cluster.sets.reconcile("s"))
    (new,) = cluster.cache.reservations.keys() - {old}
    bridge = cluster.next_action(new)
    assert (bridge.covers, bridge.requests) == ((cluster.the("ask").uid,), {"cpu": 1000})
