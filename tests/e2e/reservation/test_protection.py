"""Owners that no stranger can preempt."""

import json

import pytest

from tests.builders import owner, pod, reservation_set, task
from tests.harness.expect import S, at_once
from tests.harness.waiting import until

PROTECT = {"dibs.dev/protect-owners": "true"}
REQUIRES_RESERVATION = {S + "reservation-affinity": "{}"}


def plain(name, requests=None, **fields):
    return owner(name, requests, schedulerName="default-scheduler", **fields)


def priority_of(made):
    return tuple(made["spec"].get(key) for key in ("priorityClassName", "priority", "preemptionPolicy"))


def test_a_hundred_strangers_of_a_very_high_class_evict_no_owner(kube, expect, sets):
    kube.add_node("n1")
    manifest = reservation_set("s", task(replicas=2, requests={"cpu": 2}), allocateOnce=False)
    manifest["metadata"]["annotations"] = PROTECT
    kube.create(manifest)
    sets.reaches("s", "Available")
    for each in (plain("routed", {"cpu": 2}), owner("explicit", {"cpu": 2})):
        assert priority_of(kube.create(each)) == ("dibs-owner", 10**9, "Never")
        assert expect.joined(each["metadata"]["name"])

    high = expect.priority(10**8)
    at_once(lambda number: expect.stranger(f"s{number}", priorityClassName=high), range(100))
    assert kube.audit.evicted() == {}


@pytest.mark.parametrize("own", [None, 7])
def test_a_pod_that_names_the_class_itself_gains_nothing(kube, expect, own):
    name = own and expect.priority(own)
    claim = {"dibs.dev/own-priority": json.dumps({"priorityClassName": name, "priority": 10**9})}
    made = kube.create(pod("copy", annotations=claim, priorityClassName="dibs-owner"))
    assert priority_of(made) == (name, own or 0, "PreemptLowerPriority")


def test_their_own_priority_orders_them_inside_and_outside(kube, expect):
    low, high = expect.priority(1), expect.priority(2)
    kube.add_node("n1")
    expect.reserve("r", {"cpu": 4}, allocateOnce=False, annotations=PROTECT)
    expect.join(plain("first", {"cpu": 4}))
    for name, own in (("low", low), ("high", high)):
        made = kube.create(plain(name, {"cpu": 4}, annotations=REQUIRES_RESERVATION, priorityClassName=own))
        assert made["spec"]["priorityClassName"] == "dibs-owner"
        expect.waits(name, "WaitingForReservation")
    kube.delete("Pod", "first")
    assert expect.joined("high") == "r"

    kube.create(owner("outside", {"cpu": 4}, priorityClassName=low))
    (stand_in,) = until(lambda: expect.own_pods("stand-in"), "it has a stand-in")
    assert priority_of(stand_in) == (low, 1, "PreemptLowerPriority")


def test_while_dibs_is_down_nobody_gets_the_class_and_an_owner_is_told(kube, expect):
    kube.add_node("n1")
    expect.reserve("r", annotations=PROTECT)
    kube.operator.stop()
    assert "unprotect.dibs.dev" in expect.refusal(pod("forger", priorityClassName="dibs-owner"))
    kube.create(owner("o"))

    kube.operator.start()
    assert expect.joined("o") == "r"
    expect.event("o", "Unprotected")


@pytest.mark.values("protectOwners=true")
def test_a_chart_value_makes_it_the_default(kube, expect):
    kube.add_node("n1")
    expect.reserve("default")
    expect.reserve("opted-out", app="other", annotations={"dibs.dev/protect-owners": "false"})
    assert kube.create(plain("a"))["spec"]["priorityClassName"] == "dibs-owner"
    assert "priorityClassName" not in kube.create(plain("b", app="other"))["spec"]
