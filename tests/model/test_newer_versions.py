"""Fields of Kubernetes 1.35 and later, which no API server that the sandbox runs would store."""

import pytest

from dibs.api import selectors
from dibs.model import amounts, containers
from dibs.scheduling.fit import node_rules
from tests.builders import owner
from tests.fake.cluster import FakeCluster, node


@pytest.mark.parametrize(
    ("operator", "stated", "tolerated"),
    [
        ("Gt", "900", True),
        ("Gt", "950", False),
        ("Lt", "1000", True),
        ("Lt", "950", False),
        ("Gt", "x", False),
    ],
)
def test_gt_and_lt_compare_the_taints_value_with_the_tolerations(operator, stated, tolerated):
    taint = {"key": "sla", "value": "950", "effect": "NoSchedule"}
    assert selectors.tolerates({"key": "sla", "operator": operator, "value": stated}, taint) == tolerated


def on_exit(operator, *values):
    rule = {"action": "Restart", "exitCodes": {"operator": operator, "values": list(values)}}
    return {"restartPolicy": "Never", "restartPolicyRules": [rule]}


@pytest.mark.parametrize(
    ("policy", "container", "code", "stopped"),
    [
        ("Never", {"restartPolicy": "Always"}, 0, False),
        ("Never", {"restartPolicy": "OnFailure"}, 1, False),
        ("Never", {"restartPolicy": "OnFailure"}, 0, True),
        ("Always", {"restartPolicy": "Never"}, 1, True),
        ("Never", on_exit("In", 42), 42, False),
        ("Never", on_exit("In", 42), 1, True),
        ("Never", on_exit("NotIn", 0), 1, False),
    ],
)
def test_a_containers_own_restart_policy_and_rules_come_before_the_pods(policy, container, code, stopped):
    spec = {"restartPolicy": policy, "containers": [{"name": "c", **container}]}
    status = {"containerStatuses": [{"name": "c", "state": {"terminated": {"exitCode": code}}}]}
    assert containers.stopped(spec, status) == stopped


@pytest.mark.parametrize(("asked", "enacted", "counted"), [(2, 4, 4000), (4, 2, 4000)])
def test_a_pod_level_resize_counts_at_the_larger_figure(asked, enacted, counted):
    spec, status = ({"resources": {"requests": {"cpu": cpus}}} for cpus in (asked, enacted))
    assert amounts.requested(spec, status) == {"cpu": counted}


def test_a_pod_needs_a_node_that_declares_its_features():
    newer = node("newer")
    newer["status"]["declaredFeatures"] = ["UserNamespacesHostNetworkSupport"]
    cache = FakeCluster(node("older"), newer, owner("o", hostNetwork=True, hostUsers=False)).cache
    assert [
        name for name, each in cache.nodes.items() if not node_rules.unfit_reason(cache.pods["o"], each)
    ] == ["newer"]
