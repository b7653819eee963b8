"""A movable hold must not mislead Karpenter, which removes a node if its pods would fit elsewhere."""

import pytest

from dibs.api import names
from dibs.model import terms
from tests.builders import claiming, owner, queue, reservation
from tests.fake.cluster import REQUIRED, ZONE, affinity, expression, merged, node
from tests.fake.dra import DraSimulation
from tests.fake.simulation import Simulation
from tests.harness.storage import mounting
from tests.scheduling.fit.test_volume_matching import claim, offered

NODES = [node(name, labels={ZONE: zone}) for name, zone in (("n1", "a"), ("n2", "a"), ("n3", "b"))]
IN_ZONE = {"nodeSelectorTerms": [{"matchExpressions": [expression(ZONE, "In", "a")]}]}


def by_name(operator, name):
    term = {"matchFields": [expression("metadata.name", operator, name)]}
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}


def hold(cluster):
    cluster.settle()
    return cluster.objects[cluster.the("hold").uid]["spec"]


def as_karpenter_sees(cluster):
    """The nodes that the hold seems to suit. Karpenter reads only the matchExpressions of a term."""
    spec = hold(cluster)
    stated = [term.get("matchExpressions") for term in terms.node_terms(spec) or [{}]]
    needed = {"nodeSelectorTerms": [{"matchExpressions": each} for each in stated]} if all(stated) else None
    seen = merged(spec, {"affinity": {"nodeAffinity": {REQUIRED: needed}}})
    return [name for name, each in cluster.cache.nodes.items() if terms.selects_node(seen, name, each.labels)]


@pytest.mark.parametrize(
    ("template", "suits"),
    [
        ({}, ["n1", "n2", "n3"]),
        ({"nodeSelector": {ZONE: "a"}}, ["n1", "n2"]),
        ({"affinity": {"nodeAffinity": {REQUIRED: IN_ZONE}}}, ["n1", "n2"]),
        (mounting("data"), ["n1", "n2"]),
        ({"nodeName": "n2"}, ["n2"]),
        (by_name("In", "n2"), ["n2"]),
    ],
)
def test_it_seems_to_suit_only_the_nodes_that_its_reservation_could_have(template, suits):
    bound = claim(notes={"pv.kubernetes.io/bind-completed": "yes"}, volumeName="pv")
    volume = merged(offered(phase="Bound"), {"spec": {"nodeAffinity": {"required": IN_ZONE}}})
    cluster = Simulation(*NODES, bound, volume, reservation("r", template=template), holds_movable=True)
    assert as_karpenter_sees(cluster) == suits


def test_it_has_its_queues_nodes_too():
    team = queue("team", affinity={"nodeGroupAffinity": {REQUIRED: ["big"]}})
    big = node("big", labels={names.NODE_GROUP_LABEL: "big"})
    queued = reservation("r", labels={names.QUEUE: "team"}, annotations={names.MOVABLE: "true"})
    assert as_karpenter_sees(Simulation(*NODES, big, team, queued)) == ["big"]


def test_it_has_the_rules_about_other_pods():
    spread = {"maxSkew": 1, "topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "app"}}}
    rules = {"affinity": affinity("podAffinity", "db", ZONE), "topologySpreadConstraints": [spread]}
    database = owner("db", app="db", nodeName="n2")
    spec = hold(Simulation(*NODES, database, reservation("r", template=rules), holds_movable=True))
    assert spec["affinity"]["podAffinity"][REQUIRED][0]["labelSelector"]["matchExpressions"][0]["values"] == [
        "db"
    ]
    assert spec["topologySpreadConstraints"][0]["topologyKey"] == ZONE


def test_one_whose_devices_are_held_by_claims_suits_no_other_node():
    cluster = DraSimulation(2, holds_movable=True)
    cluster.add(reservation("r", template=claiming("all")))
    cluster.settle()
    cluster.settle(seconds=5)
    cluster.add(node("without-gpus"))
    assert cluster.held() == cluster.gpus and as_karpenter_sees(cluster) == ["n1"]


def test_a_hold_that_stays_has_nothing_for_which_the_kubelet_could_reject_it():
    spec = hold(Simulation(*NODES, reservation("r", template={"nodeSelector": {ZONE: "a"}})))
    assert not spec.keys() & {"nodeSelector", "affinity"}


def test_nor_has_a_movable_one_on_a_node_that_has_lost_the_label():
    wanted = reservation("r", {"cpu": 3}, template={"nodeSelector": {ZONE: "a"}}, allocateOnce=False)
    cluster = Simulation(NODES[0], wanted, holds_movable=True)
    cluster.settle()
    cluster.add(owner("first"))
    assert hold(cluster)["nodeSelector"] == {ZONE: "a"}
    cluster.patch("n1", metadata={"labels": {ZONE: None}})
    cluster.add(owner("second"))
    assert "nodeSelector" not in hold(cluster) and cluster.cache.pods["second"].reservation == "r"
