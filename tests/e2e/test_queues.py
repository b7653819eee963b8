"""ReservationQueues: how much, in which order, where, and by whom."""

import json

import pytest

from dibs.api import names
from tests.builders import owner, queue, reservation, reservation_set, task
from tests.harness.scene import Scene, condition
from tests.harness.waiting import until

GROUP = "volcano.sh/nodegroup-name"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def queues(kube):
    return Scene(kube, "ReservationQueue")


def within(name):
    return {"labels": {names.QUEUE: name}}


def test_limits_hold_up_the_tree_and_those_who_wait_go_ahead_in_order(kube, scene, queues, terminal):
    kube.add_node("n1", resources={"cpu": 16})
    kube.apply(queue("org", {"cpu": 4}), queue("a", parent="org"), queue("b", {"cpu": 3}, parent="org"))
    scene.reserve("first", {"cpu": 3}, app="first", **within("a"))
    for name, cpu, saying in (
        ("huge", 5, "queue b has 0 of its limit of 3 taken. It can never fit"),
        ("second", 3, "It needs cpu 3, and queue org has 3 of its limit of 4 taken"),
        ("third", 1, "but second comes first"),
    ):
        kube.create(reservation(name, {"cpu": cpu}, **within("b")))
        assert saying in scene.reaches(name, "Pending", "OverLimit")["message"]
    queues.shows("org", usage="cpu 3/4")
    queues.shows("b", waiting=3)
    scene.holds(("n1", {"cpu": "3"}))
    assert "but second comes first" in terminal.out("dibs why rsvq/org")
    assert "but second comes first" in terminal.out("dibs why rsv/third")
    assert "org - Open 0 cpu ===============..... 3 4" in " ".join(terminal.out("dibs top").split())
    assert kube.operator.metrics()['dibs_queue_waiting{queue="b"}'] == 3

    kube.operator.kill()
    kube.operator.start()
    assert scene.join(owner("o", {"cpu": 3}, app="first")) == "first"
    scene.reaches("second", "Available")
    queues.shows("b", usage="cpu 3/3", waiting=2)
    kube.patch("ReservationQueue", "b", {"spec": {"limit": {"cpu": 4}}})
    scene.reaches("third", "Available")

    kube.patch("ReservationQueue", "org", {"spec": {"limit": {"cpu": 1}}})
    queues.shows("org", usage="cpu 4/1")
    scene.holds(("n1", {"cpu": "3"}), ("n1", {"cpu": "1"}))


def test_a_set_is_admitted_whole_or_not_at_all(kube, scene, sets, queues):
    kube.add_node("n1")
    kube.create(queue("team", {"cpu": 3}))
    scene.reserve("r", **within("team"))
    kube.create(reservation_set("gang", task("work", 3), **within("team")))
    assert "needs cpu 3" in sets.reaches("gang", "Pending", "OverLimit")["message"]
    assert len(kube.list("Reservation")) == 1

    kube.delete("Reservation", "r")
    sets.reaches("gang", "Available")
    queues.shows("team", usage="cpu 3/3", waiting=0)
    kube.kubectl("scale", "rsvset/gang", "--replicas=4")
    sets.reaches("gang", "Available", "OverLimit")
    scene.holds(*[("n1", {"cpu": "1"})] * 3)
    assert scene.join(owner("o"))


def test_node_groups_are_inherited_and_required_anti_affinity_wins(kube, scene):
    for name in ("red", "green", "blue"):
        kube.add_node(name, {GROUP: name})
    kube.add_node("plain")
    rules = {
        "nodeGroupAffinity": {REQUIRED: ["red", "green", "blue"], PREFERRED: ["blue", "red"]},
        "nodeGroupAntiAffinity": {REQUIRED: ["red"]},
    }
    kube.apply(queue("org", affinity=rules), queue("team", parent="org"), queue("free"))
    whole = {"cpu": 4}
    assert [scene.reserve(name, whole, **within("team")) for name in ("r1", "r2")] == ["blue", "green"]
    kube.create(reservation("r3", whole, **within("team")))
    scene.reaches("r3", "Pending", "Unschedulable")
    kube.create(reservation("pinned", template={"nodeName": "red"}, **within("team")))
    scene.reaches("pinned", "Pending", "Unschedulable")
    assert scene.reserve("r4", whole, template={"nodeName": "red"}, **within("free")) == "red"

    kube.patch("ReservationQueue", "team", {"spec": {"affinity": {}}})
    scene.shows("r3", nodeName="plain")


def test_a_missing_queue_a_missing_parent_and_a_cycle_are_reported(kube, scene, sets):
    kube.add_node("n1")
    kube.create(reservation("r", **within("a")))
    kube.create(reservation_set("s", **within("a")))
    scene.reaches("r", "Pending", "QueueMissing")
    sets.reaches("s", "Pending", "QueueMissing")
    for made, reason in ((queue("a", parent="b"), "ParentMissing"), (queue("b", parent="a"), "Cycle")):
        kube.create(made)
        scene.reaches("r", "Pending", reason)
        until(
            lambda r=reason: condition(kube.get("ReservationQueue", "a"), "Ready").get("reason") == r, reason
        )
    scene.reserve("unqueued")

    kube.patch("ReservationQueue", "b", {"spec": {"parent": None}})
    scene.reaches("r", "Available")
    sets.reaches("s", "Available")


@pytest.mark.slow
def test_settings_require_a_queue_and_name_the_node_label(kube, scene, configure):
    kube.add_node("n1", {"pool": "x"})
    kube.add_node("n2", {"pool": "y"})
    configure("queues.required=true", "queues.nodeGroupLabel=pool")
    kube.create(queue("team", affinity={"nodeGroupAffinity": {REQUIRED: ["y"]}}))
    kube.create(reservation("r"))
    scene.reaches("r", "Pending", "QueueRequired")
    kube.kubectl("label", "rsv/r", f"{names.QUEUE}=team")
    scene.shows("r", phase="Available", nodeName="n2")


def test_naming_a_queue_needs_the_verb_use(kube, scene, sets):
    kube.add_node("n1")
    kube.apply(queue("ours"), queue("theirs"))
    rules = [
        {"apiGroups": ["*"], "resources": ["reservations", "reservationsets"], "verbs": ["*"]},
        {
            "apiGroups": ["dibs.dev"],
            "resources": ["reservationqueues"],
            "resourceNames": ["ours"],
            "verbs": ["use"],
        },
    ]
    head = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "tenant"}}
    kube.apply({**head, "kind": "ClusterRole", "rules": rules})
    kube.kubectl("create", "clusterrolebinding", "tenant", "--clusterrole=tenant", "--user=tenant")

    def refusal(*words, manifest=None):
        return kube.kubectl(*words, "--as=tenant", stdin=json.dumps(manifest), check=False).stderr

    try:
        for make in (reservation, reservation_set):
            assert 'the verb "use"' in refusal("create", "-f-", manifest=make("x", **within("theirs")))
            assert refusal("create", "-f-", manifest=make("x", **within("ours"))) == ""
        scene.reaches("x", "Available")
        sets.reaches("x", "Available")
        for target in ("rsv/x", "rsvset/x"):
            assert "while capacity is held" in refusal("label", target, f"{names.QUEUE}-")
        forged = reservation("forged")
        group = {"apiVersion": "dibs.dev/v1alpha1", "kind": "ReservationSet", "name": "x", "controller": True}
        forged["metadata"]["ownerReferences"] = [
            group | {"uid": kube.get("ReservationSet", "x")["metadata"]["uid"]}
        ]
        assert "only dibs makes" in refusal("create", "-f-", manifest=forged)
    finally:
        kube.kubectl("delete", "clusterrolebinding,clusterrole", "tenant")
