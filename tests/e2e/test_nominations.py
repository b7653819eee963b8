"""Inside a reusable reservation, owners of higher priority evict those of lower."""

import pytest

from tests.builders import owner, pod
from tests.harness.scene import S, at_once
from tests.harness.waiting import until

VALUES = ["preemption.enabled=true"]
pytestmark = pytest.mark.usefixtures("module_values")

INSISTS = {S + "reservation-affinity": "{}"}
GPU = "nvidia.com/gpu"


def fill(scene, count, stop="0", **fields):
    """Owners o0, o1, ... of 1 CPU, with priorities 0, 1, ..."""
    for i in range(count):
        notes = {"sandbox.dibs.dev/stop-seconds": stop}
        assert scene.join(owner(f"o{i}", annotations=notes, priorityClassName=scene.priority(i), **fields))


def urgent(scene, name, requests=None, priority=100, **fields):
    return owner(
        name, requests, priorityClassName=scene.priority(priority), **{"annotations": INSISTS, **fields}
    )


def evicted(kube):
    found = kube.audit.evicted()
    assert set(found.values()) <= {"EvictionByEvictionAPI"}
    return sorted(found)


def nominees(scene):
    return [each["name"] for each in scene.status("r").get("nominations", [])]


@pytest.mark.parametrize(
    ("policy", "fields"),
    [
        ("Restricted", {}),
        ("Aligned", {"annotations": None}),
        ("Aligned", {"annotations": None, "schedulerName": "default-scheduler"}),
    ],
    ids=["insisting", "with no room outside", "unedited"],
)
def test_three_owners_of_2_cpus_evict_exactly_six_and_all_run(kube, scene, policy, fields):
    kube.add_node("n1", resources={"cpu": 8})
    scene.reserve("r", {"cpu": 8}, allocateOnce=False, allocatePolicy=policy)
    fill(scene, 8, stop="0.5")
    scene.stranger(priorityClassName=scene.priority(1000, preempts=False))
    at_once(kube.create, [urgent(scene, name, {"cpu": 2}, **fields) for name in "abc"])

    assert [scene.joined(name) for name in "abc"] == ["r"] * 3
    scene.holds()
    scene.shows("r", allocated={"cpu": "8"}, nominations=None)
    assert evicted(kube) == [f"o{i}" for i in range(6)]
    assert "stranger" not in kube.audit.bound()
    assert scene.event("o0", "Preempted").startswith("Preempted in reservation r for pod default/")


def test_freed_room_waits_for_its_nominee_even_across_a_restart(kube, scene):
    kube.add_node("n1", resources={"cpu": 2})
    scene.reserve("r", {"cpu": 2}, allocateOnce=False)
    scene.join(owner("quick", terminationGracePeriodSeconds=0))
    scene.join(owner("slow", annotations={"sandbox.dibs.dev/stop-seconds": "30"}))
    scene.stranger(priorityClassName=scene.priority(1000, preempts=False))
    kube.create(urgent(scene, "nominee", {"cpu": 2}))
    scene.waits("nominee", "Preempting", "waiting for owners to leave reservation r")
    scene.gone("quick")
    until(lambda: len(evicted(kube)) == 2 and scene.own_pods("hold"), "the freed CPU is held")
    kube.operator.restart()

    for name, priority in (("equal", 100), ("lower", 0)):
        kube.create(urgent(scene, name, priority=priority))
        scene.waits(name, "WaitingForReservation", "short of cpu")
    assert nominees(scene) == ["nominee"]
    assert "Still leaving: default/slow. Nominees ahead of it: none" in scene.dibs("why", "pod/nominee")

    kube.delete("Pod", "slow", grace=0)
    assert scene.joined("nominee") == "r"
    assert not {"stranger", "equal", "lower"} & kube.audit.bound().keys()
    assert evicted(kube) == ["quick", "slow"]


def test_a_higher_priority_takes_a_nomination_over(kube, scene):
    kube.add_node("n1", resources={"cpu": 1})
    scene.reserve("r", allocateOnce=False)
    fill(scene, 1, stop="30")
    kube.create(urgent(scene, "first"))
    until(lambda: nominees(scene) == ["first"], "it is nominated")
    kube.create(urgent(scene, "higher", priority=200))
    until(lambda: nominees(scene) == ["higher"], "the nomination has changed hands")

    kube.delete("Pod", "o0", grace=0)
    assert scene.joined("higher") == "r"
    scene.waits("first", "WaitingForReservation")
    assert evicted(kube) == ["o0"]


@pytest.mark.parametrize("what", ["nominee", "reservation"])
def test_a_nomination_goes_with_its_nominee_or_its_reservation(kube, scene, what):
    kube.add_node("n1", resources={"cpu": 1})
    scene.reserve("r", allocateOnce=False)
    fill(scene, 1, stop="30")
    kube.create(urgent(scene, "nominee"))
    until(lambda: evicted(kube), "its victim is leaving")

    if what == "nominee":
        kube.delete("Pod", "nominee")
    else:
        kube.patch("Reservation", "r", {"spec": {"ttl": "1ms"}})
        scene.waits("nominee", "WaitingForReservation")
    scene.shows("r", nominations=None)
    kube.delete("Pod", "o0", grace=0)
    scene.holds(*([("n1", {"cpu": "1"})] if what == "nominee" else []))


def test_room_beyond_an_aligned_reservation_is_kept_for_the_nominee_too(kube, scene):
    kube.add_node("n1")
    scene.reserve("r", allocateOnce=False)
    fill(scene, 4, stop="0.3")
    scene.stranger(priorityClassName=scene.priority(1000, preempts=False))

    assert scene.join(urgent(scene, "nominee", {"cpu": 2})) == "r"
    assert evicted(kube) == ["o0", "o1"]
    assert "stranger" not in kube.audit.bound()


def test_nothing_is_evicted_if_the_pod_has_somewhere_else_to_go(kube, scene):
    kube.add_node("n1")
    scene.reserve("r", {"cpu": 2}, allocateOnce=False, allocatePolicy="Restricted")
    fill(scene, 2)
    scene.reserve("other")

    assert scene.join(urgent(scene, "elsewhere")) == "other"
    assert scene.join(urgent(scene, "outside", annotations=None)) is None
    assert evicted(kube) == []


def test_nothing_is_evicted_in_vain_or_against_the_rules(kube, scene):
    kube.add_node("n1", resources={GPU: 1})
    scene.reserve("r", {"cpu": 4}, allocateOnce=False, allocatePolicy="Restricted")
    scene.join(owner("lowly", {"cpu": 1, GPU: 1}))
    scene.join(owner("equal", priorityClassName=scene.priority(100)))
    scene.join(owner("shielded", labels={S + "disable-preemptible": "true"}))
    scene.join(owner("budgeted", labels={"budget": "yes"}))
    scene.budget({"budget": "yes"}, minAvailable=1)
    hopeless = [
        urgent(scene, "too-big", {"cpu": 2}),
        urgent(scene, "wants-an-unrestricted-resource", {GPU: 1}),
        urgent(scene, "wrong-node", nodeSelector={"pool": "other"}),
        owner("polite", annotations=INSISTS, priorityClassName=scene.priority(100, preempts=False)),
    ]
    for each in hopeless:
        scene.waits(kube.create(each)["metadata"]["name"], "WaitingForReservation")
    assert evicted(kube) == []

    assert scene.join(urgent(scene, "fits")) == "r"
    assert evicted(kube) == ["lowly"]


def test_when_the_api_refuses_an_eviction_the_next_victim_is_taken(kube, scene):
    kube.add_node("n1", resources={"cpu": 2})
    scene.reserve("r", {"cpu": 2}, allocateOnce=False)
    fill(scene, 2)
    scene.forbid("pods/eviction", "request.name == 'o0'", "not this one")
    trial = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "o0"}}
    until(lambda: scene.refusal(trial, "/api/v1/namespaces/default/pods/o0/eviction"), "it is in force")

    assert scene.join(urgent(scene, "nominee")) == "r"
    scene.holds()
    assert evicted(kube) == ["o1"]


@pytest.mark.slow
def test_with_preemption_off_nobody_is_evicted(kube, scene):
    kube.operator.kill()
    kube.operator.start({"DIBS_PREEMPTION_ENABLED": "false"})
    kube.add_node("n1", resources={"cpu": 2})
    scene.reserve("r", allocateOnce=False)
    fill(scene, 1)
    scene.start(pod("lowly"))

    kube.create(urgent(scene, "nominee"))
    scene.waits("nominee", "WaitingForReservation", "short of cpu")
    assert evicted(kube) == []
