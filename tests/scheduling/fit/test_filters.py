"""Whether a pod may run on a node: the node itself, the neighbours, and the volumes."""

import pytest

from dibs.api import names
from dibs.model import terms
from dibs.scheduling.fit import filters, volumes
from dibs.scheduling.reservation import asks
from tests.builders import owner, pod, reservation
from tests.fake.cluster import (
    HOLDS,
    REQUIRED,
    START,
    ZONE,
    FakeCluster,
    affinity,
    expression,
    node,
    thing,
    with_port,
)

TAINT = {"key": "k", "value": "v", "effect": "NoSchedule"}
RULED_OUT = "on a node that the pod's node selector or affinity rules out"


def needing(*expressions):
    return {"nodeSelectorTerms": [{"matchExpressions": list(expressions)}]}


def zones(*manifests):
    """n1 and n2 share zone a, n3 is in zone b, and n4 is in none."""
    nodes = [node(name, labels={ZONE: zone}) for name, zone in (("n1", "a"), ("n2", "a"), ("n3", "b"))]
    return FakeCluster(
        *nodes, node("n4"), thing("Namespace", "team", {"labels": {"kind": "team"}}), *manifests
    )


def unfit_reason(cluster, name="n1", own=()):
    return str(
        filters.unfit_reason(cluster.cache, cluster.cache.pods["a"], cluster.cache.nodes[name], own) or ""
    )


def allowed(cluster, own=()):
    return " ".join(name for name in cluster.cache.nodes if not unfit_reason(cluster, name, own))


@pytest.mark.parametrize(
    ("target", "spec", "expected"),
    [
        (node(), {}, ""),
        (node(ready=False), {}, "on a node that is not ready"),
        (node(unschedulable=True), {}, "on a node that is cordoned"),
        (node(taints=[TAINT]), {}, "on a node with an untolerated taint ({k: v})"),
        (node(taints=[TAINT]), {"tolerations": [TAINT]}, ""),
        (node(taints=[TAINT | {"effect": "PreferNoSchedule"}]), {}, ""),
        (node(), {"nodeSelector": {names.HOSTNAME: "n1"}}, ""),
        (node(), {"nodeSelector": {ZONE: ""}}, RULED_OUT),
        (node(), {"affinity": {"nodeAffinity": {REQUIRED: needing(expression(ZONE, "NotIn", "a"))}}}, ""),
        (node(), {"affinity": {"nodeAffinity": {REQUIRED: needing(expression(ZONE, "Exists"))}}}, RULED_OUT),
        (node(), {"affinity": {"nodeAffinity": {REQUIRED: needing()}}}, RULED_OUT),
    ],
)
def test_the_node_alone_can_rule_a_pod_out(target, spec, expected):
    assert unfit_reason(FakeCluster(target, owner("a", **spec))) == expected


def other(name="b", on="n1", app="db", **fields):
    return pod(name, labels={"app": app}, nodeName=on, **fields)


def avoiding(*args, **term):
    return {"affinity": affinity("podAntiAffinity", *args, **term)}


def seeking(*args, **term):
    return {"affinity": affinity("podAffinity", *args, **term)}


def spread(key=ZONE, **fields):
    selector = {"matchLabels": {"app": "app"}}
    constraint = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [constraint | {"labelSelector": selector} | fields]}


ALL = "n1 n2 n3 n4"
SIBLING = other(app="app")
IN_A = {"nodeSelector": {ZONE: "a"}}


@pytest.mark.parametrize(
    ("neighbours", "spec", "nodes"),
    [
        ([other()], avoiding("db"), "n2 n3 n4"),
        ([other()], avoiding("db", ZONE), "n3 n4"),
        ([other(on="n4")], avoiding("db", ZONE), ALL),
        ([other() | {"status": {"phase": "Failed"}}], avoiding("db"), ALL),
        ([other(namespace="team")], avoiding("db"), ALL),
        ([other(namespace="team")], avoiding("db", namespaces=["team"]), "n2 n3 n4"),
        ([other(namespace="team")], avoiding("db", namespaceSelector={}), "n2 n3 n4"),
        (
            [other(namespace="team"), other("c", "n2")],
            avoiding("db", namespaceSelector={"matchLabels": {"kind": "team"}}),
            "n2 n3 n4",
        ),
        ([other()], avoiding("db", labelSelector=None), ALL),
        (
            [other(), other("c", "n2", "app")],
            avoiding("", labelSelector={}, matchLabelKeys=["app"]),
            "n1 n3 n4",
        ),
        (
            [other(), other("c", "n2", "app")],
            avoiding("", labelSelector={}, mismatchLabelKeys=["app"]),
            "n2 n3 n4",
        ),
        ([other(**avoiding("app", ZONE))], {}, "n3 n4"),
        ([other(namespace="team", **avoiding("app"))], {}, ALL),
        ([other(namespace="team", **avoiding("app", namespaceSelector={}))], {}, "n2 n3 n4"),
        ([other()], seeking("db"), "n1"),
        ([other()], seeking("db", ZONE), "n1 n2"),
        ([], seeking("db"), ""),
        ([], seeking("app", ZONE), "n1 n2 n3"),
        ([SIBLING], seeking("app", ZONE), "n1 n2"),
        ([], spread(), "n1 n2 n3"),
        ([SIBLING], spread(), "n3"),
        ([SIBLING], spread(maxSkew=2), "n1 n2 n3"),
        ([SIBLING], spread(whenUnsatisfiable="ScheduleAnyway"), ALL),
        ([other(app="app", namespace="team")], spread(), "n1 n2 n3"),
        ([SIBLING, other("c", "n3", "app")], spread(), "n1 n2 n3"),
        ([SIBLING, other("c", "n3", "app")], spread(minDomains=3), ""),
        ([SIBLING], spread() | IN_A, "n1 n2"),
        ([SIBLING], spread(nodeAffinityPolicy="Ignore") | IN_A, ""),
        ([SIBLING, node("n3", labels={ZONE: "b"}, taints=[TAINT])], spread(), ""),
        (
            [SIBLING, node("n3", labels={ZONE: "b"}, taints=[TAINT])],
            spread(nodeTaintsPolicy="Honor"),
            "n1 n2",
        ),
    ],
)
def test_neighbours_leave_a_pod_these_nodes(neighbours, spec, nodes):
    assert allowed(zones(*neighbours, owner("a", **spec))) == nodes


@pytest.mark.parametrize(
    "shape", [with_port, lambda manifest: manifest | {"spec": manifest["spec"] | avoiding("app")}]
)
def test_a_promised_pod_is_a_neighbour_until_the_promise_is_withdrawn(shape):
    cluster = zones(shape(owner("a")), shape(owner("b")))
    cluster.cache.assumed.assume(cluster.cache.pods["b"], "r", "n1")
    assert allowed(cluster) == "n2 n3 n4"
    cluster.cache.assumed.forget("b")
    assert allowed(cluster) == ALL


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, f"with the host port in use (host port 0.0.0.0:80/TCP, by {HOLDS}/hold)"),
        (avoiding("app", namespaces=["default"]), f"ruled out by another pod's anti-affinity ({HOLDS}/hold)"),
    ],
)
def test_a_hold_keeps_out_strangers_but_not_its_owners(spec, expected):
    hold = pod("hold", namespace=HOLDS, labels={names.ROLE: "hold", names.HOLDER: "r"}, nodeName="n1", **spec)
    cluster = zones(hold if spec else with_port(hold), with_port(owner("a")))
    assert (unfit_reason(cluster), unfit_reason(cluster, own={"r"})) == (expected, "")


@pytest.mark.parametrize(
    ("role", "neighbours", "nodes"),
    [
        ("hold", [], "n3"),
        ("bridge", [], "n3"),
        ("top-up", [], "n1 n2 n3"),
        ("hold", [other(on="n3", app="app")], "n1 n2 n3"),
    ],
)
def test_a_reservation_spreads_among_pods_and_other_reservations_together(role, neighbours, nodes):
    alike = {"template": spread(), "template_metadata": {"labels": {"app": "app"}}}
    own = pod("own", namespace=HOLDS, labels={names.ROLE: role, names.HOLDER: "placed"}, nodeName="n1")
    cache = zones(reservation("placed", **alike), own, reservation("r", **alike), *neighbours).cache
    fit = [
        name
        for name, each in cache.nodes.items()
        if not asks.unfit(cache, cache.reservations["r"], each, START)
    ]
    assert " ".join(fit) == nodes


def mounting(name):
    return {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": name}}]}


def claim(name="data", notes=None, **spec):
    bound = {"pv.kubernetes.io/bind-completed": "yes"} if "volumeName" in spec else {}
    metadata = {"namespace": "default", "annotations": bound | (notes or {})}
    return thing("PersistentVolumeClaim", name, metadata, spec={"storageClassName": "class", **spec})


def volume(name="pv", labels=None, **spec):
    return thing("PersistentVolume", name, {"labels": labels}, spec={"csi": {"driver": "disk"}, **spec})


def storage(provisioner="disk", mode="WaitForFirstConsumer", **fields):
    return thing("StorageClass", "class", provisioner=provisioner, volumeBindingMode=mode, **fields)


BOUND = claim(volumeName="pv")


@pytest.mark.parametrize(
    ("objects", "nodes"),
    [
        ([BOUND, volume()], ALL),
        ([BOUND, volume(nodeAffinity={"required": needing(expression(ZONE, "In", "b"))})], "n3"),
        ([BOUND, volume(labels={"failure-domain.beta.kubernetes.io/zone": "b__c"})], "n3 n4"),
        ([BOUND, volume(labels={"topology.kubernetes.io/region": "east"})], "n4"),
        ([claim(), storage()], ALL),
        ([claim(notes={names.SELECTED_NODE: "n2"}), storage()], "n2"),
        (
            [
                claim(),
                storage(allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": ["a"]}]}]),
            ],
            "n1 n2",
        ),
    ],
)
def test_a_volume_limits_the_pod_and_steers_its_hold_alike(objects, nodes):
    cluster = zones(*objects, owner("a", **mounting("data")))
    steered = volumes.steer(cluster.cache, cluster.cache.pods["a"]).spec
    found = [
        name for name, each in cluster.cache.nodes.items() if terms.selects_node(steered, name, each.labels)
    ]
    assert (allowed(cluster), " ".join(found)) == (nodes, nodes)


@pytest.mark.parametrize(
    ("limit", "attached", "expected"),
    [(1, "logs", "at the node's limit of volumes (1 of disk)"), (2, "logs", ""), (1, "data", "")],
)
def test_a_node_takes_only_so_many_volumes_of_a_driver(limit, attached, expected):
    limits = thing("CSINode", "n1", spec={"drivers": [{"name": "disk", "allocatable": {"count": limit}}]})
    disks = [BOUND, volume(), claim("logs", volumeName="pv2"), volume("pv2")]
    cluster = zones(*disks, other(**mounting(attached)), owner("a", **mounting("data")))
    cluster.add(limits | {"metadata": {"name": "n1", "uid": "csi"}})
    assert unfit_reason(cluster) == expected
    assert volumes.out_of_reach(cluster.cache, cluster.cache.pods["a"], cluster.cache.nodes["n1"]) is None


def test_a_node_that_the_provisioner_gave_up_on_is_not_selected_again_at_once():
    cluster = zones(claim(), storage(), owner("a", **mounting("data"))).reserve()
    cluster.cache.assumed.assume(cluster.cache.pods["a"], "r", "n1")
    assert cluster.next_action().node == "n1"
    cluster.memory["r"].selected.add("default/data")
    refusal = "turned down by the volume's provisioner (claim default/data on n1)"
    assert str(cluster.next_action().unfit_reason) == refusal


EPHEMERAL = {"volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]}


@pytest.mark.parametrize(
    ("objects", "spec", "verdict"),
    [
        ([claim(), storage(mode="Immediate")], None, ("VOLUMES", "claim default/data is not bound")),
        ([claim(), storage()], None, ("JOIN", "r")),
        (
            [claim(volumeName="pv", accessModes=["ReadWriteOncePod"]), volume(), other(**mounting("data"))],
            None,
            ("VOLUMES", "claim default/data is ReadWriteOncePod and in use by default/b"),
        ),
        ([claim("a-v"), storage()], EPHEMERAL, ("VOLUMES", "claim default/a-v was not made for this pod")),
        (
            [claim(), storage("kubernetes.io/no-provisioner")],
            None,
            ("VOLUMES", "no free volume matches claim default/data, and class class has no provisioner"),
        ),
        (
            [BOUND, volume(rbd={})],
            None,
            ("DECLINE", "dibs cannot check the attach limits of in-tree volume pv: use a CSI driver"),
        ),
        (
            [],
            {"volumes": [{"name": "v", "iscsi": {}}]},
            ("DECLINE", "dibs cannot check the attach limits of volume v (iscsi): use a CSI driver"),
        ),
    ],
)
def test_a_pod_waits_for_its_volumes_or_is_declined(objects, spec, verdict):
    assert zones(*objects).reserve().decide(owner("a", **spec or mounting("data"))) == verdict
