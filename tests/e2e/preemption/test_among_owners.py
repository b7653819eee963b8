"""Inside a reusable reservation, owners of higher priority evict those of lower."""

import pytest

from tests.builders import owner, pod
from tests.harness.expect import S, at_once
from tests.harness.waiting import until

pytestmark = pytest.mark.values("preemption.enabled=true")

REQUIRES_RESERVATION = {S + "reservation-affinity": "{}"}
GPU = "nvidia.com/gpu"


def fill(expect, count, stop="0", **fields):
    """Owners o0, o1, ... of 1 CPU, with priorities 0, 1, ..."""
    for i in range(count):
        notes = {"sandbox.dibs.dev/stop-seconds": stop}
        assert expect.join(owner(f"o{i}", annotations=notes, priorityClassName=expect.priority(i), **fields))


def urgent(expect, name, requests=None, priority=100, **fields):
    return owner(
        name,
        requests,
        priorityClassName=expect.priority(priority),
        **{"annotations": REQUIRES_RESERVATION, **fields},
    )


def evicted(kube):
    found = kube.audit.evicted()
    assert set(found.values()) <= {"EvictionByEvictionAPI"}
    return sorted(found)


def nominees(expect):
    return [each["name"] for each in expect.status("r").get("nominations", [])]


@pytest.mark.parametrize(
    ("policy", "fields"),
    [
        ("Restricted", {}),
        ("Aligned", {"annotations": None}),
        ("Aligned", {"annotations": None, "schedulerName": "default-scheduler"}),
    ],
    ids=["insisting", "with no room outside", "unedited"],
)
def test_three_owners_of_2_cpus_evict_exactly_six_and_all_run(kube, expect, policy, fields):
    kube.add_node("n1", resources={"cpu": 8})
    expect.reserve("r", {"cpu": 8}, allocateOnce=False, allocatePolicy=policy)
    fill(expect, 8, stop="0.5")
    expect.stranger(priorityClassName=expect.priority(1000, preempts=False))
    at_once(kube.create, [urgent(expect, name, {"cpu": 2}, **fields) for name in "abc"])

    assert [expect.joined(name) for name in "abc"] == ["r"] * 3
    expect.holds()
    expect.shows("r", allocated={"cpu": "8"}, nominations=None)
    assert evicted(kube) == [f"o{i}" for i in range(6)]
    assert "stranger" not in kube.audit.bound()
    assert expect.event("o0", "Preempted").startswith("Preempted in reservation r for pod default/")


def test_freed_room_waits_for_its_nominee_even_across_a_restart(kube, expect):
    kube.add_node("n1", resources={"cpu": 2})
    expect.reserve("r", {"cpu": 2}, allocateOnce=False)
    expect.join(owner("quick", terminationGracePeriodSeconds=0))
    expect.join(owner("slow", annotations={"sandbox.dibs.dev/stop-seconds": "30"}))
    expect.stranger(priorityClassName=expect.priority(1000, preempts=False))
    kube.create(urgent(expect, "nominee", {"cpu": 2}))
    expect.waits("nominee", "Preempting", "waiting for owners to leave reservation r")
    expect.gone("quick")
    until(lambda: len(evicted(kube)) == 2 and expect.own_pods("hold"), "the freed CPU is held")
    kube.operator.restart()

    for name, priority in (("equal", 100), ("lower", 0)):
        kube.create(urgent(expect, name, priority=priority))
        expect.waits(name, "WaitingForReservation", "short of cpu")
    assert nominees(expect) == ["nominee"]
    assert "Still leaving: default/slow. Nominees ahead of it: none" in expect.dibs("why", "pod/nominee")

    kube.delete("Pod", "slow", grace=0)
    assert expect.joined("nominee") == "r"
    assert not {"stranger", "equal", "lower"} & kube.audit.bound().keys()
    assert evicted(kube) == ["quick", "slow"]


def test_a_higher_priority_takes_a_nomination_over(kube, expect):
    kube.add_node("n1", resources={"cpu": 1})
    expect.reserve("r", allocateOnce=False)
    fill(expect, 1, stop="30")
    kube.create(urgent(expect, "first"))
    until(lambda: nominees(expect) == ["first"], "it is nominated")
    kube.create(urgent(expect, "higher", priority=200))
    until(lambda: nominees(expect) == ["higher"], "the nomination has changed hands")

    kube.delete("Pod", "o0", grace=0)
    assert expect.joined("higher") == "r"
    expect.waits("first", "WaitingForReservation")
    assert evicted(kube) == ["o0"]


@pytest.mark.parametrize("what", ["nominee", "reservation"])
def test_a_nomination_goes_with_its_nominee_or_its_reservation(kube, expect, what):
    kube.add_node("n1", resources={"cpu": 1})
    expect.reserve("r", allocateOnce=False)
    fill(expect, 1, stop="30")
    kube.create(urgent(expect, "nominee"))
    until(lambda: evicted(kube), "its victim is leaving")

    if what == "nominee":
        kube.delete("Pod", "nominee")
    else:
        kube.patch("Reservation", "r", {"spec": {"ttl": "1ms"}})
        expect.waits("nominee", "WaitingForReservation")
    expect.shows("r", nominations=None)
    kube.delete("Pod", "o0", grace=0)
    expect.holds(*([("n1", {"cpu": "1"})] if what == "nominee" else []))


def test_room_beyond_an_aligned_reservation_is_kept_for_the_nominee_too(kube, expect):
    kube.add_node("n1")
    expect.reserve("r", allocateOnce=False)
    fill(expect, 4, stop="0.3")
    expect.stranger(priorityClassName=expect.priority(1000, preempts=False))

    assert expect.join(urgent(expect, "nominee", {"cpu": 2})) == "r"
    assert evicted(kube) == ["o0", "o1"]
    assert "stranger" not in kube.audit.bound()


def test_nothing_is_evicted_if_the_pod_has_somewhere_else_to_go(kube, expect):
    kube.add_node("n1")
    expect.reserve("r", {"cpu": 2}, allocateOnce=False, allocatePolicy="Restricted")
    fill(expect, 2)
    expect.reserve("other")

    assert expect.join(urgent(expect, "elsewhere")) == "other"
    assert expect.join(urgent(expect, "outside", annotations=None)) is None
    assert evicted(kube) == []


def test_nothing_is_evicted_in_vain_or_against_the_rules(kube, expect):
    kube.add_node("n1", resources={GPU: 1})
    expect.reserve("r", {"cpu": 4}, allocateOnce=False, allocatePolicy="Restricted")
    expect.join(owner("lowly", {"cpu": 1, GPU: 1}))
    expect.join(owner("equal", priorityClassName=expect.priority(100)))
    expect.join(owner("shielded", labels={S + "disable-preemptible": "true"}))
    expect.join(owner("budgeted", labels={"budget": "yes"}))
    expect.budget({"budget": "yes"}, minAvailable=1)
    hopeless = [
        urgent(expect, "too-big", {"cpu": 2}),
        urgent(expect, "wants-an-unrestricted-resource", {GPU: 1}),
        urgent(expect, "wrong-node", nodeSelector={"pool": "other"}),
        owner(
            "polite", annotations=REQUIRES_RESERVATION, priorityClassName=expect.priority(100, preempts=False)
        ),
    ]
    for each in hopeless:
        expect.waits(kube.create(each)["metadata"]["name"], "WaitingForReservation")
    assert evicted(kube) == []

    assert expect.join(urgent(expect, "fits")) == "r"
    assert evicted(kube) == ["lowly"]


def test_when_the_api_refuses_an_eviction_the_next_victim_is_taken(kube, expect):
    kube.add_node("n1", resources={"cpu": 2})
    expect.reserve("r", {"cpu": 2}, allocateOnce=False)
    fill(expect, 2)
    expect.forbid("pods/eviction", "request.name == 'o0'", "not this one")
    trial = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "o0"}}
    until(lambda: expect.refusal(trial, "/api/v1/namespaces/default/pods/o0/eviction"), "it is in force")

    assert expect.join(urgent(expect, "nominee")) == "r"
    expect.holds()
    assert evicted(kube) == ["o1"]


@pytest.mark.slow
def test_with_preemption_off_nobody_is_evicted(kube, expect):
    kube.operator.kill()
    kube.operator.start({"DIBS_PREEMPTION_ENABLED": "false"})
    kube.add_node("n1", resources={"cpu": 2})
    expect.reserve("r", allocateOnce=False)
    fill(expect, 1)
    expect.start(pod("lowly"))

    kube.create(urgent(expect, "nominee"))
    expect.waits("nominee", "WaitingForReservation", "short of cpu")
    assert evicted(kube) == []
