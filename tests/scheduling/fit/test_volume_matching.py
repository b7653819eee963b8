"""Which existing volume a claim gets, and how claims without one steer a hold."""

import pytest

from dibs.api import names
from dibs.model import terms
from dibs.scheduling.fit import volumes
from dibs.scheduling.reservation import asks
from tests.builders import owner, pod, reservation
from tests.fake.cluster import START, ZONE, FakeCluster, node, thing
from tests.fake.simulation import Simulation
from tests.harness.storage import (
    CLASS_ANNOTATION,
    DRIVER,
    NO_PROVISIONER,
    allowing,
    claim_spec,
    ephemeral,
    local,
    mounting,
    volume,
    within,
)

NODES = [node(name, labels={ZONE: zone}) for name, zone in (("n1", "a"), ("n2", "a"), ("n3", "b"))]
OURS = {"namespace": "default", "name": "data"}


def late(provisioner=DRIVER, name="late", metadata=None, **fields):
    mode = "WaitForFirstConsumer"
    return thing("StorageClass", name, metadata, provisioner=provisioner, volumeBindingMode=mode, **fields)


def claim(name="data", notes=None, **spec):
    metadata = {"namespace": "default", "annotations": notes}
    return thing("PersistentVolumeClaim", name, metadata, spec=claim_spec(**spec))


def offered(name="pv", phase="Available", **fields):
    return {**volume(name, **fields), "status": {"phase": phase}}


def picks(*objects, claims=("data",)):
    cache = FakeCluster(*NODES, late(), *objects, owner("a", **mounting(*claims))).cache
    return [each.name for each, _ in volumes.to_bind(cache, cache.pods["a"], cache.nodes["n1"])]


@pytest.mark.parametrize(
    ("asked", "offer", "matches"),
    [
        ({}, {}, True),
        ({}, {"size": "1G"}, False),
        ({}, {"storageClassName": "other"}, False),
        ({}, {"metadata": {"annotations": {CLASS_ANNOTATION: ""}}}, False),
        ({"storage_class": "other", "notes": {CLASS_ANNOTATION: "late"}}, {}, True),
        ({"mode": "ReadWriteMany"}, {}, False),
        ({}, {"accessModes": ["ReadWriteMany", "ReadWriteOnce"]}, True),
        ({"volumeMode": "Block"}, {}, False),
        ({"volumeMode": "Filesystem"}, {}, True),
        ({}, {"volumeAttributesClassName": "fast"}, False),
        ({"volumeAttributesClassName": "fast"}, {"volumeAttributesClassName": "fast"}, True),
        ({"selector": {"matchLabels": {"disk": "ssd"}}}, {}, False),
        ({"selector": {"matchLabels": {"disk": "ssd"}}}, {"metadata": {"labels": {"disk": "ssd"}}}, True),
        ({}, local("n1"), True),
        ({}, local("n2"), False),
        ({}, within({ZONE: "b"}), False),
        ({}, {"metadata": {"labels": {ZONE: "b"}}}, False),
        ({}, {"phase": "Pending"}, False),
        ({}, {"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}}, False),
        ({}, {"claimRef": OURS | {"name": "other"}}, False),
        ({}, {"claimRef": OURS | {"uid": "of-an-earlier-claim"}}, False),
        ({}, {"claimRef": OURS, "phase": "Pending"}, True),
        ({"notes": {names.SELECTED_NODE: "n1"}}, {}, False),
    ],
)
def test_a_volume_matches_a_claim_in_every_respect_or_not_at_all(asked, offer, matches):
    assert picks(claim(**asked), offered(**offer)) == (["pv"] if matches else [])


def test_the_smallest_claim_picks_first_and_no_volume_is_picked_twice():
    disks = [offered(f"{size}", size=f"{size}Gi") for size in (9, 3, 2)]
    assert picks(claim("large", size="2Gi"), claim(), *disks, claims=("large", "data")) == ["3", "2"]


def test_a_volume_that_names_the_claim_comes_before_a_smaller_one_and_a_new_one():
    named = offered("named", size="9Gi", claimRef=OURS, **local("n1"))
    assert picks(claim(), offered(), named) == ["named"]
    cluster = FakeCluster(*NODES, late(), claim(), named).reserve(on="n2")
    assert "out of reach of a volume" in cluster.decide(owner("a", **mounting("data")))[1]


def test_two_pods_never_get_half_of_their_volumes_each():
    claims = [claim(name) for name in ("a1", "a2", "b1", "b2")]
    cluster = Simulation(node(), late(NO_PROVISIONER), *claims, offered("x"), offered("y"))
    cluster.add(owner("a", **mounting("a1", "a2")), owner("b", **mounting("b1", "b2")))
    assert [entry for entry in cluster.settle() if entry.startswith("bind")] == ["bind x, y"]
    cluster.restart()
    assert not [entry for entry in cluster.settle() if entry.startswith(("bind", "select"))]


def test_a_pod_that_could_get_an_in_tree_volume_is_declined():
    cluster = FakeCluster(*NODES, late(NO_PROVISIONER), claim(), offered(iscsi={})).reserve()
    cause = "dibs cannot check the attach limits of in-tree volume pv: use a CSI driver"
    assert cluster.decide(owner("a", **mounting("data"))) == ("DECLINE", cause)


def steered(*objects, template):
    cache = FakeCluster(*NODES, *objects, reservation("r", template=template)).cache
    return cache, volumes.steer(cache, asks.expected_owner(cache, cache.reservations["r"])).spec


def default(name, year, zone):
    notes = {"storageclass.kubernetes.io/is-default-class": "true"}
    metadata = {"annotations": notes, "creationTimestamp": f"{year}-01-01T00:00:00Z"}
    return late(name=name, metadata=metadata, **allowing(ZONE, zone))


ONLY_B = late(**allowing(ZONE, "b"))
STATIC = late(NO_PROVISIONER)


@pytest.mark.parametrize("template", [mounting("data"), ephemeral()], ids=["claim", "ephemeral"])
@pytest.mark.parametrize(
    ("objects", "nodes", "names_hosts"),
    [
        ([], "n1 n2 n3", False),
        ([ONLY_B], "n3", False),
        ([ONLY_B, offered()], "n1 n2 n3", False),
        ([ONLY_B, offered(**within({ZONE: "a"}))], "n1 n2 n3", False),
        ([ONLY_B, offered(**local("n1"))], "n1 n3", True),
        ([STATIC], "", True),
        ([STATIC, offered(**within({ZONE: "a"}))], "n1 n2", False),
        ([STATIC, offered(**local("n1")), offered("other", **local("n3"))], "n1 n3", True),
    ],
)
def test_a_template_is_steered_to_the_nodes_that_pass_the_check(template, objects, nodes, names_hosts):
    cache, spec = steered(claim(), *objects, template=template)
    allowed = [name for name, each in cache.nodes.items() if terms.selects_node(spec, name, each.labels)]
    fit = [
        name
        for name, each in cache.nodes.items()
        if not asks.unfit(cache, cache.reservations["r"], each, START)
    ]
    assert (" ".join(allowed), " ".join(fit), names.HOSTNAME in str(spec)) == (nodes, nodes, names_hosts)


def test_an_existing_volume_draws_a_hold_but_never_hides_it_from_an_autoscaler():
    objects = [late(), offered(**local("n1"))]
    (pending,) = terms.section(steered(*objects, template=ephemeral())[1], "nodeAffinity")[terms.PREFERRED]
    assert pending["preference"]["matchExpressions"][0]["values"] == ["n1"]
    _, spec = steered(*objects, pod("filler", {"cpu": 4}, nodeName="n1"), template=ephemeral())
    assert not spec.get("affinity")


def test_an_ephemeral_volume_without_a_class_follows_the_newest_default():
    classes = [default("first", 2020, "a"), default("second", 2021, "b")]
    _, spec = steered(*classes, template=ephemeral(storage_class=None))
    assert terms.node_terms(spec) == [
        {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]}
    ]


def test_many_local_volumes_make_one_term():
    disks = [offered(f"pv-{i}", **local(f"host-{i}")) for i in range(50)]
    _, spec = steered(STATIC, *disks, claim(), claim("logs"), template=mounting("data", "logs"))
    (term,) = terms.node_terms(spec)
    assert [len(each["values"]) for each in term["matchExpressions"]] == [50]
