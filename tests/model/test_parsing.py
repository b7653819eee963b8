"""Reading a reservation: its deadline, and what is wrong with it."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.client import V1PodSpec

from dibs.api import names
from dibs.model.custom_resource import instant
from dibs.scheduling.actions import RequeueAt
from tests.builders import owner, pod, reservation
from tests.fake.cluster import REQUIRED, START, FakeCluster, affinity, expression, node, seeded
from tests.fake.simulation import Simulation

HOUR = 3600


@pytest.mark.parametrize(
    ("spec", "lasts"),
    [
        ({}, 24 * HOUR),
        ({"ttl": "1h30m"}, 1.5 * HOUR),
        ({"ttl": "0s"}, None),
        ({"ttl": 0}, None),
        ({"expires": instant(START + 168 * HOUR)}, 168 * HOUR),
        ({"expires": instant(START + HOUR), "ttl": "0s"}, HOUR),
        ({"expires": instant(START + HOUR), "ttl": "2h"}, HOUR),
        ({"expires": instant(START + HOUR), "ttl": "1m"}, 60),
        ({"expires": "2027-01-15T11:00:00+02:00"}, HOUR),
    ],
)
def test_the_earlier_of_ttl_and_expires_applies(spec, lasts):
    assert FakeCluster(reservation("r", **spec)).cache.reservations["r"].deadline == (lasts and START + lasts)


@pytest.mark.parametrize(
    ("expires", "phase"),
    [("0001-01-01T00:00:00+14:00", "Expired"), ("9999-12-31T23:59:59-12:00", "Available")],
)
def test_the_ends_of_time_can_be_reported(expires, phase):
    cluster = Simulation(node(), reservation("r", expires=expires))
    cluster.settle()
    assert cluster.phase()[0] == phase


@pytest.mark.parametrize(
    ("requests", "template", "fatal_error"),
    [
        ({}, {}, "spec.template reserves nothing: give a container resources.requests"),
        ({"cpu": 0, "pods": 2}, {}, "spec.template reserves nothing: give a container resources.requests"),
        ({"gpu": 1}, {}, 'spec.template: the resource "gpu" needs a domain, as in example.com/gpu'),
        (
            None,
            {"affinity": {"podAffinity": {REQUIRED: [{}]}}},
            f"spec.template.spec.affinity.podAffinity.{REQUIRED}.0.topologyKey: Field required",
        ),
        (
            None,
            {"initContainers": [{"ports": [{"hostPort": "http"}]}]},
            "spec.template.spec.initContainers.0.ports.0.hostPort: Input should be a valid integer,"
            " unable to parse string as an integer",
        ),
    ],
)
def test_an_unusable_spec_fails_with_its_cause(requests, template, fatal_error):
    cluster = Simulation(node(), reservation("r", requests, template=template))
    assert cluster.settle() == ["report Failed/InvalidSpec"]
    assert cluster.message() == f"{fatal_error}. Delete the reservation and apply it again."


@pytest.mark.parametrize(
    ("part", "key", "value", "spec_error"),
    [
        ("annotations", names.RESTRICTED_OPTIONS, "{", ": Invalid JSON: EOF while parsing an object"),
        ("annotations", names.RESTRICTED_OPTIONS, '{"resource": []}', ": resource: Extra inputs are not"),
        ("annotations", names.RESTRICTED_OPTIONS, " " * 40000, " is longer than 32768 bytes"),
        ("annotations", names.MOVABLE, "yes", ' must be "true" or "false", not "yes"'),
        *(("annotations", key, "{}", " is not supported: remove it") for key in names.UNSUPPORTED),
        ("labels", names.PRIORITY, "high", ' must be an integer, not "high"'),
        ("labels", names.ADOPTION_REQUIRED, "true", " needs preAllocation: true"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_label_or_annotation_keeps_it_pending_until_mended(part, key, value, spec_error):
    cluster = Simulation(node(), reservation("r", allocatePolicy="Restricted", **{part: {key: value}}))
    assert cluster.settle() == ["report Pending/InvalidSpec"]
    assert cluster.message().startswith(f"{part[:-1]} {key}{spec_error}")
    cluster.patch("r", metadata={part: None})
    cluster.settle()
    assert cluster.phase() == ("Available", "Available", "n1")


def test_a_placed_reservation_that_gets_a_flaw_keeps_its_hold_and_takes_no_owner():
    cluster = FakeCluster(node()).reserve()
    cluster.patch("r", metadata={"annotations": {names.MOVABLE: "yes"}})
    cluster.report("r", cluster.next_action().status)
    assert (cluster.phase(), type(cluster.next_action())) == (("Available", "InvalidSpec", "n1"), RequeueAt)
    assert cluster.decide(owner("a")) == ("STAND_IN", "0/1 reservations fit: 1 with an invalid spec")


ON_NODES = {"matchExpressions": [expression("rank", "Gt", "1"), expression(names.HOSTNAME, "In", "n1")]}
OPEN_PARTS = {
    "affinity": {
        "nodeAffinity": {
            REQUIRED: {"nodeSelectorTerms": [ON_NODES]},
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": ON_NODES}],
        },
        **affinity("podAffinity", "app", namespaces=["default"], matchLabelKeys=["app"]),
        **affinity("podAntiAffinity", "foe", namespaceSelector={}),
    },
    "tolerations": [{"key": "a", "operator": "Equal", "value": "b", "effect": "NoSchedule"}],
    "topologySpreadConstraints": [
        {
            "maxSkew": 1,
            "minDomains": 1,
            "topologyKey": names.HOSTNAME,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": "app"}},
        }
    ],
    "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}],
    "initContainers": [
        {"restartPolicy": "Always", "ports": [{"hostPort": 80, "hostIP": "::1", "protocol": "TCP"}]}
    ],
}


def paths(value, path=()):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield (*path, key)
        yield from paths(value[key], (*path, key))


MISSING = object()
ODD = st.sampled_from([MISSING, None, True, -1, 0.5, "", "a:b/c", [], [1], [[]], [None], {}, {"a": {}}])


@seeded(400)
@given(st.sampled_from([path for path in paths(OPEN_PARTS) if len(path) > 1]), ODD, st.booleans())
def test_nothing_in_the_open_parts_of_a_template_makes_a_decision_raise(path, odd, adopts):
    template = parent = copy.deepcopy(OPEN_PARTS)
    for key in path[:-1]:
        parent = parent[key]
    if odd is MISSING:
        del parent[path[-1]]
    else:
        parent[path[-1]] = odd
    wanted = reservation(
        "r",
        {"cpu": 2},
        template=template,
        template_metadata={"labels": {"app": "app"}},
        allocatePolicy="Restricted",
        allocateOnce=False,
        preAllocation=adopts,
    )
    friend = pod("friend", labels={"app": "app"}, nodeName="n1")
    cluster = Simulation(node(labels={"rank": "2"}), friend, wanted)
    cluster.settle()
    cluster.delete("n1")
    cluster.settle(5)
    assert cluster.phase()[0] in ("Pending", "Failed")


def test_a_mistyped_field_of_the_template_is_named_and_no_real_one_is_taken_for_that():
    def fatal_error(key):
        return FakeCluster(reservation("r", template={key: []})).cache.reservations["r"].fatal_error

    assert "did you mean nodeSelector?" in fatal_error("nodeselector")
    assert "did you mean tolerations?" in fatal_error("toleration")
    assert [key for key in V1PodSpec.attribute_map.values() if "did you mean" in fatal_error(key)] == []


def test_a_typo_in_an_edit_of_a_placed_template_keeps_the_hold():
    cluster = FakeCluster(node()).reserve()
    cluster.patch("r", spec={"template": {"spec": {"toleration": []}}})
    cluster.report("r", cluster.next_action().status)
    assert (cluster.phase(), type(cluster.next_action())) == (("Available", "InvalidSpec", "n1"), RequeueAt)
    assert "did you mean tolerations?" in cluster.message()


@pytest.mark.parametrize(("digest", "kept"), [("2a3a1468147b1b59", True), ("0" * 16, False)])
def test_an_ask_with_the_digest_that_dibs_0_1_gave_its_template_is_kept(digest, kept):
    cluster = Simulation(reservation("r"))
    cluster.settle()
    (ask,) = cluster.cache.info("r").asks
    cluster.patch(ask.uid, metadata={"annotations": {names.TEMPLATE: digest}})
    assert isinstance(cluster.next_action(), RequeueAt) == kept
