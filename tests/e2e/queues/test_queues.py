"""ReservationQueues: how much, in which order, where, and by whom."""

import pytest

from dibs.api import names
from tests.builders import owner, pod, queue, reservation, reservation_set, task
from tests.harness.expect import Expect, condition
from tests.harness.waiting import until

GROUP = "volcano.sh/nodegroup-name"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def queues(kube):
    return Expect(kube, "ReservationQueue")


def within(name):
    return {"labels": {names.QUEUE: name}}


def test_limits_hold_up_the_tree_and_those_who_wait_go_ahead_in_order(kube, expect, queues, terminal):
    kube.add_node("n1", resources={"cpu": 16})
    kube.apply(queue("org", {"cpu": 4}), queue("a", parent="org"), queue("b", {"cpu": 3}, parent="org"))
    expect.reserve("first", {"cpu": 3}, app="first", **within("a"))
    for name, cpu, saying in (
        ("huge", 5, "queue b has a limit of 3. It can never fit"),
        ("second", 3, "It needs cpu 3, and queue org has 3 of its limit of 4 taken"),
        ("third", 1, "It needs cpu 1 of the limit of 3 in queue b, cpu 1 of the limit of 4 in queue org"),
    ):
        kube.create(reservation(name, {"cpu": cpu}, **within("b")))
        assert saying in expect.reaches(name, "Pending", "OverLimit")["message"]
    queues.shows("org", usage="cpu 3/4")
    queues.shows("b", waiting=3)
    expect.holds(("n1", {"cpu": "3"}))
    assert "but second comes first" in terminal.out("dibs why rsvq/org")
    assert "Others come first" in terminal.out("dibs why rsv/third")
    assert "org - Open 0 cpu ===============..... 3 4" in " ".join(terminal.out("dibs top").split())
    assert kube.operator.metrics()['dibs_queue_waiting{queue="b"}'] == 3

    kube.operator.kill()
    kube.operator.start()
    assert expect.join(owner("o", {"cpu": 3}, app="first")) == "first"
    expect.reaches("second", "Available")
    queues.shows("b", usage="cpu 3/3", waiting=2)
    kube.patch("ReservationQueue", "b", {"spec": {"limit": {"cpu": 4}}})
    expect.reaches("third", "Available")

    kube.patch("ReservationQueue", "org", {"spec": {"limit": {"cpu": 1}}})
    queues.shows("org", usage="cpu 4/1")
    expect.holds(("n1", {"cpu": "3"}), ("n1", {"cpu": "1"}))


def test_a_set_is_admitted_whole_or_not_at_all(kube, expect, sets, queues):
    kube.add_node("n1")
    kube.create(queue("team", {"cpu": 3}))
    expect.reserve("r", **within("team"))
    kube.create(reservation_set("gang", task("work", 3), **within("team")))
    assert "needs cpu 3" in sets.reaches("gang", "Pending", "OverLimit")["message"]
    assert len(kube.list("Reservation")) == 1

    kube.delete("Reservation", "r")
    sets.reaches("gang", "Available")
    queues.shows("team", usage="cpu 3/3", waiting=0)
    kube.kubectl("scale", "rsvset/gang", "--replicas=4")
    sets.reaches("gang", "Available", "OverLimit")
    expect.holds(*[("n1", {"cpu": "1"})] * 3)
    assert expect.join(owner("o"))


def test_node_groups_are_inherited_and_required_anti_affinity_wins(kube, expect):
    for name in ("red", "green", "blue"):
        kube.add_node(name, {GROUP: name})
    kube.add_node("plain")
    rules = {
        "nodeGroupAffinity": {REQUIRED: ["red", "green", "blue"], PREFERRED: ["blue", "red"]},
        "nodeGroupAntiAffinity": {REQUIRED: ["red"]},
    }
    kube.apply(queue("org", affinity=rules), queue("team", parent="org"), queue("free"))
    whole = {"cpu": 4}
    assert [expect.reserve(name, whole, **within("team")) for name in ("r1", "r2")] == ["blue", "green"]
    kube.create(reservation("r3", whole, **within("team")))
    expect.reaches("r3", "Pending", "Unschedulable")
    kube.create(reservation("pinned", template={"nodeName": "red"}, **within("team")))
    expect.reaches("pinned", "Pending", "Unschedulable")
    assert expect.reserve("r4", whole, template={"nodeName": "red"}, **within("free")) == "red"

    kube.patch("ReservationQueue", "team", {"spec": {"affinity": {}}})
    expect.shows("r3", nodeName="plain")


def test_a_missing_queue_a_missing_parent_and_a_cycle_are_reported(kube, expect, sets):
    kube.add_node("n1")
    kube.create(reservation("r", **within("a")))
    kube.create(reservation_set("s", **within("a")))
    expect.reaches("r", "Pending", "QueueMissing")
    sets.reaches("s", "Pending", "QueueMissing")
    for made, reason in ((queue("a", parent="b"), "ParentMissing"), (queue("b", parent="a"), "Cycle")):
        kube.create(made)
        expect.reaches("r", "Pending", reason)
        until(
            lambda r=reason: condition(kube.get("ReservationQueue", "a"), "Ready").get("reason") == r, reason
        )
    expect.reserve("unqueued")

    kube.patch("ReservationQueue", "b", {"spec": {"parent": None}})
    expect.reaches("r", "Available")
    sets.reaches("s", "Available")


@pytest.mark.values("queues.required=true", "queues.nodeGroupLabel=pool")
def test_settings_require_a_queue_and_name_the_node_label(kube, expect):
    kube.add_node("n1", {"pool": "x"})
    kube.add_node("n2", {"pool": "y"})
    kube.create(queue("team", affinity={"nodeGroupAffinity": {REQUIRED: ["y"]}}))
    kube.create(reservation("r"))
    expect.reaches("r", "Pending", "QueueRequired")
    kube.kubectl("label", "rsv/r", f"{names.QUEUE}=team")
    expect.shows("r", phase="Available", nodeName="n2")


def test_an_edit_of_a_set_in_use_waits_for_the_limit(kube, expect, sets, queues):
    kube.add_node("n1", resources={"cpu": 16})
    kube.create(queue("team", {"cpu": 8}))
    kube.create(reservation_set("s", task("work", 2, {"cpu": 4}), allocateOnce=False, **within("team")))
    sets.reaches("s", "Available")
    for name in ("o1", "o2"):
        assert expect.join(owner(name, {"cpu": 4}))

    kube.patch("ReservationSet", "s", {"spec": {"tasks": [task("work", 8)]}})
    assert "It needs cpu 14" in sets.reaches("s", "Available", "OverLimit")["message"]
    assert len(kube.list("Reservation")) == 2
    for name in ("o1", "o2"):
        kube.delete("Pod", name)
    expect.holds(*[("n1", {"cpu": "1"})] * 8)
    sets.reaches("s", "Available")
    queues.shows("team", usage="cpu 8/8")


def test_a_priority_above_max_priority_is_refused_or_capped(kube, expect, sets, queues):
    kube.add_node("n1")
    expect.start(pod("filler", {"cpu": 4}))
    kube.apply(queue("org"), queue("team", parent="org", maxPriority=500))
    kube.create(reservation("early", template={"priority": 400}, **within("team")))
    kube.patch("ReservationQueue", "org", {"spec": {"maxPriority": 100}})
    queues.shows("team", maxPriority=100)

    high = {"priority": 101}
    labelled = {"labels": {names.QUEUE: "team", names.PRIORITY: "101"}}
    refused = [
        reservation("r", template=high, **within("team")),
        reservation("r", **labelled),
        reservation_set("s", task("a"), task("b", template=high), **within("team")),
        reservation_set("s", **labelled),
    ]
    # The API server learns of a new kind of parameter within 30 s.
    until(lambda: expect.refusal(refused[0]), "the policy knows the queue", 45)
    for each in refused:
        assert "priority 101 is above 100, the maxPriority that applies in queue team" in expect.refusal(each)
    assert not expect.refusal(reservation("r", template={"priority": 100}, **labelled))
    assert not expect.refusal(reservation("r", template=high))
    kube.patch("Reservation", "early", {"spec": {"ttl": "1h"}})

    by_class = {"priorityClassName": expect.priority(900)}
    kube.create(reservation_set("s", task(template=by_class), **within("team")))
    for name in ("early", "s"):
        expect.event(name, "PriorityCapped", "counts as 100, the maxPriority of queue org")
    until(lambda: [each["spec"]["priority"] for each in expect.own_pods()] == [100, 100], "both ask at 100")
