"""How a gang of members of 2 CPUs fares on two nodes of 4."""

import pytest

from dibs.api import names
from tests.builders import owner, pod, reservation_set, task
from tests.fake.cluster import ZONE, affinity, node
from tests.fake.simulation import Simulation


def gang(replicas, name="s", priority=None, **spec):
    return reservation_set(name, task("work", replicas, {"cpu": 2}, template={"priority": priority}), **spec)


def filler(name, cpu, priority=0):
    return pod(f"on-{name}", {"cpu": cpu}, nodeName=name, priority=priority)


def settled(*manifests, **config):
    cluster = Simulation(node("n1"), node("n2"), *manifests, **config)
    cluster.settle()
    cluster.settle(seconds=1)  # A change of nothing but the counts is written a little later.
    return cluster


# The set, the other pods, and its phase, reason, number of held members and flags.
CASES = {
    "all fit": (gang(4), [], ("Available", "Available", 4, [])),
    "one is missing": (gang(4), [filler("n1", 2)], ("Waiting", "Assembling", 3, [])),
    "minAvailable is enough": (gang(4, minAvailable=3), [filler("n1", 2)], ("Available", "Available", 3, [])),
    "none fits": (gang(2), [filler("n1", 3), filler("n2", 3)], ("Pending", "Assembling", 0, [])),
    "too big for the nodes": (gang(5), [], ("Waiting", "Assembling", 4, ["tooBig"])),
    "evictions would do": (
        gang(4, priority=9),
        [filler("n1", 2)],
        ("Waiting", "Assembling", 3, ["mayPreempt"]),
    ),
    "evictions would not": (
        gang(4, priority=9),
        [filler("n1", 2), filler("n2", 2, priority=99)],
        ("Waiting", "Assembling", 2, []),
    ),
}


@pytest.mark.parametrize(("rsvset", "others", "expected"), CASES.values(), ids=CASES)
def test_owners_join_only_a_gang_that_is_assembled(rsvset, others, expected):
    cluster = settled(*others, rsvset, preemption_enabled=True)
    found = cluster.cache.sets["s"]
    flags = [key for key in ("tooBig", "mayPreempt") if key in found.status.as_json()]
    assert (found.phase, found.reason, found.status.available, flags) == expected
    cluster.add(owner("worker", {"cpu": 2}, annotations={names.AFFINITY: "{}"}))
    cluster.settle()
    assert bool(cluster.cache.pods["worker"].node) == (found.phase == "Available")


def test_a_gang_that_times_out_gives_everything_back_and_waits_twice_as_long_each_time():
    cluster = settled(filler("n1", 2), gang(4, assemblyTimeout="60s"))
    for pause in (5, 10):
        cluster.settle(seconds=60)
        assert (cluster.cache.sets["s"].reason, cluster.own_pods()) == ("AssemblyTimedOut", [])
        assert cluster.settle(seconds=pause - 1) == []
        cluster.settle(seconds=1)
        cluster.settle(seconds=1)
        assert cluster.cache.sets["s"].status.available == 3


def test_of_two_gangs_that_block_each_other_the_less_important_gives_way():
    cluster = settled(filler("n1", 4), gang(3, "older"))
    cluster.now += 1
    cluster.add(gang(3, "younger", priority=1))
    cluster.settle()
    cluster.delete("on-n1")
    cluster.settle()
    assert {name: each.reason for name, each in cluster.cache.sets.items()} == {
        "older": "Yielded",
        "younger": "Available",
    }


def test_no_bridge_is_in_the_way_of_a_packed_member_that_asks_late():
    packed = reservation_set("s", task("work", 4))
    packed["metadata"]["annotations"] = {names.PACK: "true"}
    cluster = Simulation(node("n1"), node("n2"), packed)
    cluster.settle()
    cluster.settle(seconds=1)
    assert [entry for entry in cluster.log if entry in ("ask cpu 1", "bridge cpu 1")][:4] == ["ask cpu 1"] * 4
    assert cluster.own_pods() == [("hold", "cpu 1", "n1")] * 4


@pytest.mark.parametrize("full", [True, False])
@pytest.mark.parametrize(("replicas", "too_big"), [(2, False), (3, True)])
def test_a_gang_that_must_share_a_zone_is_judged_zone_by_zone(replicas, too_big, full):
    together = {"priority": 9, "affinity": affinity("podAffinity", "app", ZONE)}
    workers = task("work", replicas, {"cpu": 2}, template=together)
    workers["template"]["metadata"] = {"labels": {"app": "app"}}
    zones = [node(name, labels={ZONE: name}) for name in ("n1", "n2")]
    others = [filler("n1", 4), filler("n2", 4)] if full else [filler("n2", 4)]
    cluster = Simulation(*zones, *others, reservation_set("s", workers), preemption_enabled=True)
    cluster.settle()
    found = cluster.cache.sets["s"].status
    assert (bool(found.too_big), bool(found.may_preempt)) == (too_big, not too_big)
    assert {name for ask in cluster.cache.pods.preempting.values() for name in ask.preempts} == (
        {"n1"} if full and not too_big else set()
    )


def test_a_successor_is_reconciled_when_its_predecessors_pods_change(monkeypatch):
    cluster = settled(gang(1, allocateOnce=False))
    (old,), (hold,), woken = cluster.cache.reservations, cluster.cache.pods, set()
    cluster.patch("s", spec={"tasks": [task("work", 1, {"cpu": 3})]})
    while len(cluster.cache.reservations) == 1:
        assert cluster.step()
    monkeypatch.setattr(cluster.reservations.queue, "enqueue", lambda uid, *_: woken.add(uid))
    cluster.patch(hold, status={"phase": "Running"})
    assert woken >= cluster.cache.reservations.keys() > {old}


def test_a_member_that_hands_its_room_to_its_successor_reports_no_loss():
    cluster = settled(gang(1, allocateOnce=False))
    (old,) = cluster.cache.reservations
    cluster.patch("s", spec={"tasks": [task("work", 1, {"cpu": 3})]})
    cluster.run_until("delete hold")
    ready = cluster.next_action(old).status.conditions[1]
    assert (ready.status, ready.reason) == ("False", "Deleting")
