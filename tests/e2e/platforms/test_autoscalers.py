"""dibs beside a node autoscaler, which the tests play."""

import json

import pytest

from tests.builders import owner, pod, reservation
from tests.fake.cluster import affinity
from tests.harness.expect import HOLDS, condition
from tests.harness.waiting import until
from tests.harness.webhooks import patch, webhook

APP = {"labels": {"app": "app"}}
HOSTNAME = "kubernetes.io/hostname"
REPELS = {"affinity": affinity("podAntiAffinity", "app")}
ONE_TO_A_NODE = {
    "topologySpreadConstraints": [
        {
            "maxSkew": 1,
            "topologyKey": HOSTNAME,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": "app"}},
        }
    ]
}


def scales_up(expect):
    """The pods for which Karpenter would add a node: refused ones whose node affinity names no node."""
    return [
        each
        for each in expect.own_pods()
        if condition(each, "PodScheduled").get("reason") == "Unschedulable"
        and not any(
            word in json.dumps(each["spec"].get("affinity", {}).get("nodeAffinity", {}))
            for word in ("matchFields", HOSTNAME)
        )
    ]


def autoscale(expect, add_node, done):
    """Add a node for each such pod, once, until `done`. Return how many that were."""
    served = set()

    def step():
        for each in scales_up(expect):
            if (uid := each["metadata"]["uid"]) not in served:
                served.add(uid)
                add_node(f"new-{len(served)}")
        assert len(served) < 10, "the cluster grows without bound"
        return done()

    until(step, "the autoscaler is done", 30)
    return len(served)


def says(expect, words):
    return words in condition(expect.kube.get("Reservation", "r"), "Ready").get("message", "")


@pytest.mark.parametrize(
    ("resident", "template"), [(REPELS, {}), (APP, ONE_TO_A_NODE)], ids=["anti-affinity", "spread"]
)
def test_a_node_is_added_although_one_is_avoided(kube, expect, resident, template):
    kube.add_node("old")
    kube.add_node("tiny", resources={"cpu": 1})
    expect.start(pod("resident", nodeName="old", **resident))
    kube.create(reservation("r", {"cpu": 2}, template=template, template_metadata=APP))

    assert autoscale(expect, kube.add_node, lambda: says(expect, "Holds")) == 1
    assert expect.status("r")["nodeName"] == "new-1"


@pytest.mark.parametrize("fate", ["deleted", "taken"])
def test_a_node_is_added_for_a_reservation_whose_last_node_was(kube, expect, fate):
    kube.add_node("old")
    expect.reserve("r", {"cpu": 4})
    expect.holds(("old", {"cpu": "4"}))
    if fate == "deleted":
        kube.delete("Node", "old")
    else:
        expect.stranger(requests={"cpu": 4}, priorityClassName=expect.priority(10))
        kube.delete("Pod", expect.own_pods()[0]["metadata"]["name"], HOLDS, grace=0)

    assert autoscale(expect, kube.add_node, lambda: says(expect, "on new-1")) == 1


@pytest.mark.parametrize("alike", [True, False], ids=["like agents", "unlike agents"])
def test_new_nodes_that_are_of_no_use_stop_at_three_and_a_node_that_suits_is_still_taken(kube, expect, alike):
    def add_node_with_a_repelling_agent(name):
        kube.create(
            pod(f"agent-{name}", {}, labels={"agent": "any" if alike else name}, nodeName=name, **REPELS)
        )
        kube.add_node(name)

    kube.create(reservation("r", template_metadata=APP))
    assert autoscale(expect, add_node_with_a_repelling_agent, lambda: says(expect, "asks no autoscaler")) == 3
    assert not scales_up(expect)

    for name in ("new-1", "new-2", "new-3"):
        kube.delete("Node", name)
    until(lambda: not says(expect, "keeps it off"), "the nodes' removal is seen")
    assert not scales_up(expect)

    kube.add_node("suitable")
    expect.reaches("r", "Available")


def test_a_stand_in_that_gets_a_toleration_which_its_pod_lacks_stops_too(kube, expect):
    def tolerate(request):
        toleration = {"op": "add", "path": "/spec/tolerations/-", "value": {"operator": "Exists"}}
        return patch(toleration) if request["namespace"] == HOLDS else None

    def stopped():
        return "asks no autoscaler" in condition(kube.get("Pod", "o"), "PodScheduled").get("message", "")

    def cluster_autoscaler():
        """Unlike Karpenter, it adds a node for a pod that only rules nodes out by name."""
        for each in expect.own_pods("stand-in"):
            refused = condition(each, "PodScheduled").get("reason") == "Unschedulable"
            if refused and '"In"' not in json.dumps(each["spec"].get("affinity", {})):
                name = f"new-{each['metadata']['uid']}"
                if not kube.get("Node", name):
                    kube.add_node(name, taints=[{"key": "dedicated", "effect": "NoSchedule"}])
        return stopped()

    with webhook(kube, tolerate, mutating=True):
        kube.create(owner("o"))
        until(cluster_autoscaler, "the stand-in is confined", 30)
    assert len(kube.list("Node")) == 3


def test_a_hold_asks_the_descheduler_too_to_leave_it(kube, expect):
    kube.add_node("n1")
    expect.reserve("r")
    (hold,) = expect.own_pods("hold")
    assert "descheduler.alpha.kubernetes.io/prefer-no-eviction" in hold["metadata"]["annotations"]


def test_a_movable_hold_runs_with_its_constraints_and_hands_over(kube, expect):
    kube.add_node("n1", {"pool": "a100"})
    term = {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}
    needed = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    rules = {"nodeSelector": {"pool": "a100"}, "affinity": {"nodeAffinity": needed}, **ONE_TO_A_NODE}
    movable = {"dibs.dev/movable": "true"}
    expect.reserve("r", {"cpu": 2}, template=rules, template_metadata=APP, annotations=movable)
    (hold,) = until(lambda: expect.own_pods("hold"), "it has a hold")
    expect.runs(hold["metadata"]["name"], HOLDS)
    assert hold["spec"]["nodeSelector"] == {"pool": "a100"} and hold["spec"]["affinity"] == rules["affinity"]
    assert hold["spec"]["topologySpreadConstraints"]
    assert expect.join(owner("o")) == "r"
