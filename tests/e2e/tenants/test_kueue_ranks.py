"""No class of dibs is a rank in Kueue's queue. A minimal CRD stands in for Kueue's Workload."""

import json

import pytest

from tests.harness.waiting import until

pytestmark = pytest.mark.slow

KUEUE = "kueue.x-k8s.io"
QUEUED = {f"{KUEUE}/queue-name": "q"}
RANKED = f"{KUEUE}/priority-class"
VERSIONS = ("v1beta1", "v1beta2")
CLASSES = ("dibs-owner", "dibs-hold", "dibs-operator", "dibs-operator-nonpreempting", "dibs-preempt-1000")
REFUSAL = "Kueue may not rank a workload by the priority class"


@pytest.fixture
def workloads(kube):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"workloads.{KUEUE}"},
        "spec": {
            "group": KUEUE,
            "scope": "Namespaced",
            "names": {"kind": "Workload", "plural": "workloads"},
            "versions": [
                {"name": name, "served": True, "storage": name == VERSIONS[-1], "schema": schema}
                for name in VERSIONS
            ],
        },
    }
    kube.create(definition)
    kube.kubectl("wait", f"crd/workloads.{KUEUE}", "--for=condition=Established")
    yield
    kube.kubectl("delete", f"crd/workloads.{KUEUE}", "--timeout=30s")


def workload(version, rank, of_kueue=False, name="w"):
    group, kind = (KUEUE, "WorkloadPriorityClass") if of_kueue else ("scheduling.k8s.io", "PriorityClass")
    spec = {
        "v1beta1": {"priorityClassName": rank, "priorityClassSource": f"{group}/{kind.lower()}"},
        "v1beta2": {"priorityClassRef": {"group": group, "kind": kind, "name": rank}},
    }[version]
    head = {"apiVersion": f"{KUEUE}/{version}", "kind": "Workload", "metadata": {"name": name}}
    return {**head, "spec": spec if rank else {}}


def job(name, rank, labels):
    spec = {"restartPolicy": "Never", "priorityClassName": rank, "containers": [{"name": "m", "image": "m"}]}
    head = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "labels": labels}}
    return {**head, "spec": {"suspend": True, "template": {"spec": spec}}}


def test_a_queued_job_that_names_a_class_of_dibs_is_refused_at_once(teams):
    teams.set_up(0, "vision")
    for rank in CLASSES:
        done = teams.run("vision", "create", "-f-", manifest=job("j", rank, QUEUED))
        assert f"{REFUSAL} {rank}," in done.stderr
    teams.apply("vision", job("own-class", "dibs-team", QUEUED))
    teams.apply("vision", job("no-class", None, QUEUED))
    teams.apply("vision", job("unqueued", "dibs-owner", None))
    teams.apply("vision", job("ranked", "dibs-owner", {**QUEUED, RANKED: "low"}))
    for name, edit in (("unqueued", f"{KUEUE}/queue-name=q"), ("ranked", f"{RANKED}-")):
        assert REFUSAL in teams.run("vision", "label", "job", name, edit).stderr
    assert REFUSAL in teams.run("vision", "label", "job", "ranked", f"{RANKED}=", "--overwrite").stderr


@pytest.mark.parametrize("version", VERSIONS)
def test_no_workload_gets_a_class_of_dibs_and_one_that_has_it_can_end(kube, expect, workloads, version):
    """Kueue writes Workloads for the teams, with rights of its own."""
    path = f"/apis/{KUEUE}/{version}/namespaces/default/workloads"
    for rank in CLASSES:
        until(lambda rank=rank: f"{REFUSAL} {rank}," in expect.refusal(workload(version, rank), path), rank)
    for rank, of_kueue in (("dibs-owner", True), ("dibs-team", False), (None, False)):
        assert not expect.refusal(workload(version, rank, of_kueue), path)

    def enforce(action):
        kube.patch(
            "ValidatingAdmissionPolicyBinding", "dibs-kueue", {"spec": {"validationActions": [action]}}
        )
        until(
            lambda: bool(expect.refusal(workload(version, "dibs-owner"), path)) == (action == "Deny"), action
        )

    def edit(change):
        words = ("patch", f"workloads.{version}.{KUEUE}", "old", "--type=merge", "-p", json.dumps(change))
        return kube.kubectl(*words, check=False).stderr

    try:
        enforce("Audit")
        kube.api.call("POST", path, workload(version, "dibs-owner", name="old"))
    finally:
        enforce("Deny")
    assert REFUSAL in edit({"spec": workload(version, "dibs-hold")["spec"]})
    assert not edit({"metadata": {"finalizers": [f"{KUEUE}/resource-in-use"]}})
    kube.api.call("DELETE", f"{path}/old")
    assert not edit({"metadata": {"finalizers": None}})
    assert not kube.api.find(f"{path}/old")
