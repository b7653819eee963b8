"""What `dibs check` concludes of Kueue's set-up, and which of its workloads cannot be booked."""

import pytest
import yaml

from dibs.cli import templates
from dibs.cli.check import cluster_queues, kueue
from dibs.cli.reserve import refusals
from tests import builders
from tests.harness.kueue.manifests import admission_check, cluster_queue, flavor, job, local_queue

POOL = {"pool": "a100"}
FLAVORS = [
    flavor("racks", nodeLabels=POOL, topologyName="hosts"),
    flavor("twin", nodeLabels=POOL),
    flavor("anywhere"),
    flavor("elsewhere", nodeLabels={"pool": "t4"}),
]
CHECKS = [admission_check(), admission_check("scale-up", "kueue.x-k8s.io/provisioning-request")]
NAMESPACES = {name: {kueue.NAME_LABEL: name} for name in ("dibs-system", "dibs-holds")}


def judged(*queues, local_queues=()):
    found = cluster_queues.judge([*queues], [*local_queues], FLAVORS, CHECKS)
    assert all(each.remedy for each in found if each.result != "passed")
    return [each.result for each in found], " ".join(each.message for each in found)


def without(*names):
    return {"matchExpressions": [{"key": kueue.NAME_LABEL, "operator": "NotIn", "values": [*names]}]}


@pytest.mark.parametrize(
    ("quotas", "spec", "result"),
    [
        ({"twin": 8}, {}, "passed"),
        ({"racks": 8, "twin": 8}, {}, "passed"),
        ({"racks": 8, "anywhere": 8}, {}, "passed"),
        ({"racks": 8, "twin": 0}, {"cohortName": "all"}, "passed"),
        ({"racks": 8}, {}, "failed"),
        ({"racks": 8, "twin": 0}, {}, "failed"),
        ({"racks": 8, "elsewhere": 8}, {}, "failed"),
        ({"racks": 8, "missing": 8}, {}, "failed"),
    ],
)
def test_a_flavor_with_a_topology_needs_a_twin_without(quotas, spec, result):
    results, said = judged(cluster_queue("gpus", quotas, **spec))
    assert results == [result]
    assert ("can use a booking on the nodes of the flavor racks" in said) == (result == "failed")


def test_a_flavor_for_other_resources_is_no_twin():
    queue = cluster_queue("gpus", {"racks": 8})
    queue["spec"]["resourceGroups"] += cluster_queue("", {"twin": 8}, resource="cpu")["spec"][
        "resourceGroups"
    ]
    assert judged(queue)[0] == ["failed"]


def test_the_twin_may_be_in_another_queue_if_every_team_has_that():
    queues = cluster_queue("gpus", {"racks": 8}), cluster_queue("booked", {"twin": 8})
    both = [local_queue("a", "gpus"), local_queue("a", "booked", "booked")]
    assert judged(*queues, local_queues=both)[0] == ["passed"]
    assert judged(*queues, local_queues=[*both, local_queue("b", "gpus")])[0] == ["failed"]


@pytest.mark.parametrize("checks", [(), ("scale-up",), ("missing",)])
def test_a_queue_that_does_not_ask_dibs_gets_warnings_only(checks):
    results, said = judged(cluster_queue("gpus", {"racks": 8}, checks))
    assert results == ["warning", "warning"] and "ClusterQueue gpus has no check of dibs, so" in said


def test_a_flavor_that_the_check_leaves_out_is_named():
    queue = cluster_queue("gpus", {"twin": 8, "elsewhere": 8})
    queue["spec"]["admissionChecksStrategy"]["admissionChecks"][0]["onFlavors"] = ["twin"]
    results, said = judged(queue)
    assert results == ["warning"] and "on the flavor elsewhere," in said


def test_a_namespace_under_the_check_needs_a_queue_of_dibs():
    queues = [cluster_queue("gpus", {"twin": 8}), cluster_queue("unchecked", {"twin": 8}, ())]
    local = [local_queue("a", "gpus"), local_queue("b", "gpus"), local_queue("c", "unchecked")]
    own = [builders.queue("parent"), builders.queue("a", namespaces=["a"])]
    (finding,) = cluster_queues.unlisted(queues, local, CHECKS, own)
    assert finding.message.startswith("no ReservationQueue lists b, so")
    assert not cluster_queues.unlisted(queues, local[:1], CHECKS, own)


def test_only_a_check_of_dibs_must_be_active():
    (finding,) = cluster_queues.inactive(CHECKS)
    assert finding.result == "failed" and "AdmissionCheck dibs is not Active" in finding.message
    active = {**CHECKS[0], "status": {"conditions": [{"type": "Active", "status": "True"}]}}
    assert not cluster_queues.inactive([active])


@pytest.mark.parametrize(
    ("manages_all", "selector", "held_back"),
    [
        (False, None, ""),
        (True, None, "dibs-system and dibs-holds"),
        (True, without("dibs-holds"), "dibs-system"),
        (True, without("dibs-system"), "dibs-holds"),
        (True, without("dibs-system", "dibs-holds"), ""),
        (True, {"matchLabels": {"queued": "true"}}, ""),
    ],
)
def test_kueue_must_manage_neither_namespace_of_dibs(manages_all, selector, held_back):
    text = yaml.safe_dump(
        {"manageJobsWithoutQueueName": manages_all, "managedJobsNamespaceSelector": selector}
    )
    finding = kueue.judge_configuration([{"data": {kueue.CONFIG_KEY: text}}], NAMESPACES)
    assert finding.result == ("failed" if held_back else "passed")
    assert finding.message.endswith(f"own pods in {held_back}") == bool(held_back)


@pytest.mark.parametrize("texts", [[], ["{"], ["words"], ["a: 1", "b: 2"]])
def test_a_configuration_that_cannot_be_told_is_not_checked(texts):
    maps = [{"data": {kueue.CONFIG_KEY: text}} for text in texts]
    assert kueue.judge_configuration(maps, NAMESPACES).result == "not checked"


def test_a_webhook_that_fails_closed_should_leave_dibs_out():
    hook = {"failurePolicy": "Fail", "namespaceSelector": without("dibs-system"), "objectSelector": {}}
    (finding,) = kueue.judge_webhook(hook, NAMESPACES)
    assert finding.result == "warning" and finding.message.endswith("own pods in dibs-holds")
    assert not kueue.judge_webhook({**hook, "failurePolicy": "Ignore"}, NAMESPACES)
    assert not kueue.judge_webhook({**hook, "namespaceSelector": without(*NAMESPACES)}, NAMESPACES)


@pytest.mark.parametrize("way", ["required", "preferred", "unconstrained", "slice-required"])
def test_a_job_whose_nodes_kueue_picks_cannot_be_booked(way):
    key = f"kueue.x-k8s.io/podset-{way}-topology"
    manifest = job("train", {"nvidia.com/gpu": 8}, annotations={key: "rack"})
    with pytest.raises(templates.Unknown, match=f"with the annotation {key}, Kueue picks"):
        refusals.check(manifest, templates.of(manifest), None)
    del manifest["metadata"]["labels"]
    refusals.check(manifest, templates.of(manifest), None)
