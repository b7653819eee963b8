"""Owners take their reservation's room, and strangers never do."""

import pytest

from tests.builders import owner, pod, reservation
from tests.harness.scene import at_once, condition
from tests.harness.waiting import until

SLOW_TO_STOP = {"sandbox.dibs.dev/stop-seconds": "1"}


def test_the_first_owner_ends_a_reservation_and_the_rest_is_freed(kube, scene):
    kube.add_node("n1")
    scene.reserve("r", {"cpu": 4})
    scene.stranger("small", {"cpu": 1})
    scene.stranger("big", {"cpu": 2})

    assert scene.join(owner("o", {"cpu": 3})) == "r"
    assert scene.reaches("r", "Succeeded")["message"] == "Handed over to pod default/o"
    uid = kube.get("Pod", "o")["metadata"]["uid"]
    scene.shows(
        "r", allocated={"cpu": "3"}, currentOwners=[{"namespace": "default", "name": "o", "uid": uid}]
    )
    scene.runs("small")
    scene.holds()
    assert "big" not in kube.audit.bound()
    assert scene.event("o", "Scheduled") == "Successfully assigned default/o to n1, in reservation r"
    assert scene.event("r", "Succeeded")


def test_of_twenty_owners_that_race_exactly_one_gets_it(kube, scene):
    kube.add_node("n1")
    scene.reserve("r", {"cpu": 4})
    at_once(kube.create, [owner(f"o{i}", {"cpu": 4}) for i in range(20)])

    scene.reaches("r", "Succeeded")
    (winner,) = kube.audit.owners("r")
    for loser in {f"o{i}" for i in range(20)} - {winner}:
        scene.waits(loser, "WaitingForNode", "Insufficient cpu")
    assert kube.audit.owners("r") == [winner]


def test_the_owner_of_the_highest_priority_goes_first(kube, scene):
    kube.add_node("n1")
    scene.start(pod("blocker", {"cpu": 4}))
    kube.create(reservation("r", {"cpu": 4}, template={"priority": 1000}))
    scene.reaches("r", "Pending", "Unschedulable")
    for value in (1, 3, 2):
        kube.create(owner(f"o{value}", {"cpu": 4}, priorityClassName=scene.priority(value, preempts=False)))
        scene.waits(f"o{value}", "WaitingForNode", "1 not available")

    kube.delete("Pod", "blocker")
    scene.reaches("r", "Succeeded")
    assert kube.audit.owners("r") == ["o3"]


@pytest.mark.parametrize("scheduler", ["koord-scheduler", "default-scheduler"])
def test_an_owner_that_waits_is_bound_when_it_becomes_one(kube, scene, scheduler):
    kube.add_node("n1")
    scene.reserve("r", {"cpu": 4})
    kube.create(owner("o", app="other", schedulerName=scheduler))
    scene.waits("o", "Unschedulable" if scheduler == "default-scheduler" else "WaitingForNode")

    kube.patch("Pod", "o", {"metadata": {"labels": {"app": "app"}}})
    assert scene.joined("o") == "r"
    scene.holds()


def test_owners_come_and_go_and_their_share_never_reaches_a_stranger(kube, scene):
    kube.add_node("n1")
    scene.reserve("r", {"cpu": 4}, allocateOnce=False)
    scene.stranger(priorityClassName=scene.priority(1000, preempts=False))

    assert scene.join(owner("deleted", {"cpu": 1}, annotations=SLOW_TO_STOP)) == "r"
    scene.holds(("n1", {"cpu": "3"}))
    assert scene.join(owner("finishes", {"cpu": 3}, restartPolicy="Never")) == "r"
    scene.holds()
    scene.shows("r", allocated={"cpu": "4"}, usage="cpu 4/4")

    kube.delete("Pod", "deleted")
    scene.holds(("n1", {"cpu": "1"}))
    scene.shows("r", allocated={"cpu": "3"})
    scene.finish("finishes")
    scene.holds(("n1", {"cpu": "4"}))
    scene.shows("r", allocated=None, currentOwners=None)

    assert "stranger" not in kube.audit.bound()
    assert kube.audit.history("r")[-1:] == [("Available", "True", "Available")]
    assert not any(reason == "Shortfall" for *_, reason in kube.audit.history("r"))


def test_a_reservation_and_its_owners_are_counted_once(kube, scene):
    kube.add_node("n1", resources={"cpu": 32})
    scene.reserve("r", {"cpu": 8}, allocateOnce=False)
    assert scene.join(owner("o", {"cpu": 4})) == "r"

    scene.start(pod("fits", {"cpu": 24}))
    scene.stranger(requests={"cpu": "1m"})


def test_the_last_pod_slot_of_a_node_goes_to_the_owner(kube, scene):
    kube.add_node("n1", resources={"pods": 1})
    scene.reserve("r", {"cpu": 2}, allocateOnce=False)
    scene.stranger(requests={})

    kube.create(owner("leaves-a-remainder", {"cpu": 1}))
    scene.waits(
        "leaves-a-remainder", "WaitingForNode", "refused a top-up by kube-scheduler (a pod slot on n1"
    )
    kube.delete("Pod", "leaves-a-remainder")
    assert scene.join(owner("o", {"cpu": 2})) == "r"
    kube.delete("Pod", "o")
    scene.holds(("n1", {"cpu": "2"}))
    assert "stranger" not in kube.audit.bound()


def test_a_share_that_is_lost_without_a_sign_shows_as_a_shortfall_until_it_is_back(kube, scene):
    kube.add_node("n1")
    scene.reserve("r", {"cpu": 4}, allocateOnce=False)
    scene.join(owner("o", {"cpu": 3}))
    scene.holds(("n1", {"cpu": "1"}))
    scene.stranger(requests={"cpu": 3}, priorityClassName=scene.priority(10, preempts=False))

    kube.operator.pause()
    kube.delete("Pod", "o", grace=0)
    scene.runs("stranger")
    kube.operator.resume()
    assert scene.reaches("r", "Available", "Shortfall")["status"] == "False"
    scene.shows("r", shortfall={"cpu": "3"})

    kube.delete("Pod", "stranger")
    scene.reaches("r", "Available")
    scene.holds(("n1", {"cpu": "4"}))


def test_a_stranger_that_preempts_an_owner_costs_only_that_owner(kube, scene):
    kube.add_node("n1")
    scene.reserve("r", {"cpu": 4}, allocateOnce=False)
    for i in range(4):
        scene.join(owner(f"o{i}", annotations=SLOW_TO_STOP))
    scene.holds()

    scene.start(pod("stranger", priorityClassName=scene.priority(1000)))
    assert "cpu 1" in scene.reaches("r", "Available", "Shortfall")["message"]
    assert list(kube.audit.evicted().values()) == ["PreemptionByScheduler"]

    kube.delete("Pod", "stranger")
    scene.holds(("n1", {"cpu": "1"}))
    scene.reaches("r", "Available")
    assert len(kube.audit.evicted()) == 1


def test_owners_match_by_name_and_by_controller(kube, scene):
    kube.add_node("n1", resources={"cpu": 2})
    scene.reserve("by-name", owners=[{"object": {"namespace": "default", "name": "named"}}])
    scene.reserve("by-controller", owners=[{"controller": {"kind": "Deployment", "name": "web"}}])
    template = {"metadata": {"labels": {"a": "b"}}, "spec": pod("any")["spec"]}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    kube.apply({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})

    assert scene.join(pod("named")) == "by-name"
    assert "default/web-" in scene.reaches("by-controller", "Succeeded")["message"]


@pytest.mark.parametrize(
    ("change", "spec", "words"),
    [
        ({"spec": {"unschedulable": True}}, {}, "on a node that is cordoned"),
        ({"spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]}}, {}, "untolerated taint ({k: })"),
        ({}, {"nodeSelector": {"disk": "ssd"}}, "node selector or affinity rules out"),
    ],
)
def test_an_owner_is_not_bound_to_a_node_that_is_wrong_for_it(kube, scene, change, spec, words):
    kube.add_node("n1")
    scene.reserve("r", {"cpu": 4})
    kube.patch("Node", "n1", change)
    kube.create(owner("o", **spec))

    scene.waits("o", "WaitingForNode", words)
    mended = {"metadata": {"labels": {"disk": "ssd"}}, "spec": {"unschedulable": None, "taints": None}}
    kube.patch("Node", "n1", mended)
    assert scene.joined("o") == "r"


def test_a_pod_with_what_dibs_cannot_check_is_declined(kube, scene):
    kube.add_node("n1")
    scene.reserve("r")
    kube.create(owner("o", volumes=[{"name": "disk", "gcePersistentDisk": {"pdName": "d"}}]))

    assert scene.waits("o", "Declined", "attach limits") == scene.event("o", "Declined")
    scene.holds(("n1", {"cpu": "1"}))


def test_a_pod_with_no_reservation_is_placed_through_a_stand_in(kube, scene):
    kube.add_node("small", resources={"cpu": 1})
    kube.add_node("large")
    kube.create(owner("o", {"cpu": 3}))

    assert (scene.joined("o"), scene.runs("o")) == (None, "large")
    scene.holds()


def test_a_stand_in_preempts_as_its_pod_would(kube, scene):
    kube.add_node("n1")
    scene.start(pod("victim", {"cpu": 4}))

    assert scene.start(owner("o", {"cpu": 4}, priorityClassName=scene.priority(10))) == "n1"
    assert kube.audit.evicted() == {"victim": "PreemptionByScheduler"}


def test_a_stand_in_goes_with_its_pod(kube, scene):
    kube.create(owner("o"))
    scene.waits("o", "WaitingForNode", "no nodes available")
    kube.delete("Pod", "o")
    scene.holds()


def test_a_refused_binding_puts_the_hold_back(kube, scene):
    kube.add_node("n1")
    scene.reserve("r", {"cpu": 4})
    scene.stranger()
    scene.forbid("pods/binding", "request.name == 'o'", "not today")
    trial = {"metadata": {"name": "o"}, "target": {"name": "n1"}}
    until(
        lambda: "not today" in scene.refusal(trial, "/api/v1/namespaces/default/pods/o/binding"), "in force"
    )

    kube.create(owner("o", {"cpu": 4}))
    scene.waits("o", "WaitingForNode", "not today")
    until(lambda: scene.own_pods("hold") and not scene.own_pods("bridge"), "the hold is back")
    assert condition(kube.get("Reservation", "r"), "Ready")["status"] == "True"

    kube.delete("ValidatingAdmissionPolicyBinding", "forbid")
    assert scene.joined("o") == "r"
    assert "stranger" not in kube.audit.bound()


@pytest.mark.slow
def test_400_handovers_at_once_with_400_strangers_waiting(kube, scene):
    many = range(400)
    at_once(lambda i: kube.add_node(f"n{i}"), range(100))
    at_once(kube.create, [reservation(f"r{i}", app=f"a{i}", allocateOnce=i % 2 == 0) for i in many])

    def all_are(kind, check, count=400, **query):
        until(lambda: sum(map(check, kube.list(kind, **query))) == count, f"every {kind} has got there", 120)

    all_are("Reservation", lambda r: condition(r, "Ready").get("status") == "True")
    classes = [scene.priority(value, preempts=False) for value in (-5, 5)]
    at_once(kube.create, [pod(f"stranger{i}", priorityClassName=classes[i % 2]) for i in many])
    all_are("Pod", lambda p: condition(p, "PodScheduled").get("status") == "False", namespace="default")

    at_once(kube.create, [owner(f"o{i}", app=f"a{i}") for i in many])
    all_are("Pod", lambda p: p["status"]["phase"] == "Running", labels="app", namespace="default")
    all_are("Reservation", lambda r: r["status"].get("allocated") == {"cpu": "1"})
    scene.holds()

    assert not [name for name in kube.audit.bound() if name.startswith("stranger")]
    assert (kube.audit.rejected(), kube.audit.evicted()) == ({}, {})
    owners = {
        r["metadata"]["name"]: r["status"]["currentOwners"][0]["name"] for r in kube.list("Reservation")
    }
    assert owners == {f"r{i}": f"o{i}" for i in many}
