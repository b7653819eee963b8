"""A gang on a real API server.

Kubernetes 1.34 has no PodGroup and drops a pod's schedulingGroup. So a CRD of another API group plays the
kind, and the pods name their group as they do once the webhook has taken them out of it.
"""

import sys

import pytest

from dibs.api import names
from tests.builders import pod, workload
from tests.fake.pod_groups import pod_group
from tests.harness.booking_teams import GPU, soon
from tests.harness.waiting import until

pytestmark = pytest.mark.slow

GROUP = "scheduling.test.k8s.io"
SERVED = f"/apis/{GROUP}/v1beta1"
OPERATOR = f"""
from dibs.cluster import kinds
kinds.POD_GROUPS = kinds.POD_GROUPS._replace(prefix="/apis/{GROUP}/v1")
from dibs.control.main import main
raise SystemExit(main())
"""


@pytest.fixture
def pod_groups(kube, tmp_path):
    (script := tmp_path / "with_pod_groups.py").write_text(OPERATOR)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": GROUP,
        "scope": "Namespaced",
        "names": {"kind": "PodGroup", "plural": "podgroups"},
        "versions": [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}],
    }
    metadata = {"name": f"podgroups.{GROUP}", "annotations": {"api-approved.kubernetes.io": "unapproved"}}
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    kube.create(head | {"metadata": metadata, "spec": spec})
    rules = kube.get("ClusterRole", "dibs")["rules"]
    (granted,) = (rule for rule in rules if "podgroups" in rule["resources"])
    # An edit of the chart's own role would make a later `helm upgrade` conflict.
    named = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "pod-groups"}}
    binding = kube.get("ClusterRoleBinding", "dibs")
    bound = {"subjects": binding["subjects"], "roleRef": binding["roleRef"] | {"name": "pod-groups"}}
    kube.create(named | {"kind": "ClusterRole", "rules": [granted | {"apiGroups": [GROUP]}]})
    kube.create(named | {"kind": "ClusterRoleBinding"} | bound)
    try:
        until(lambda: kube.api.find(f"{SERVED}/podgroups"), "PodGroups are served")
        kube.operator.kill()
        kube.operator.start(argv=[sys.executable, "-P", str(script)])
        until(
            lambda: kube.operator.metrics().get('dibs_check_passed{check="webhook"}'), "pods are routed", 30
        )
        yield
    finally:
        kube.operator.kill()
        kube.delete("ClusterRoleBinding", "pod-groups")
        kube.delete("ClusterRole", "pod-groups")
        kube.delete("CustomResourceDefinition", metadata["name"])
        until(lambda: not kube.api.find(SERVED), "PodGroups are gone", 30)


def test_a_jobs_gang_starts_in_its_booking_only_when_it_is_whole(kube, expect, teams, pod_groups):
    teams.set_up(3, "vision")
    teams.book("vision", "train", 24, soon(0), 600)
    teams.answer("vision", "train", "Available", "Ready")
    gang = pod_group("train", 3, "vision") | {"apiVersion": f"{GROUP}/v1beta1"}
    kube.api.call("POST", f"{SERVED}/namespaces/vision/podgroups", gang)
    job = workload(
        "Job", "train", pod("w", {GPU: 8}, namespace="vision", annotations={names.POD_GROUP: "train"}), 3
    )
    kube.create(job | {"spec": job["spec"] | {"parallelism": 2}})

    def made(count):
        return until(
            lambda: len(found := kube.list("Pod", "vision")) == count and found, f"{count} pods exist"
        )

    for each in made(2):
        expect.waits(each["metadata"]["name"], "WaitingForReservation", "its gang needs 3 pods", "vision")
    kube.patch("Job", "train", {"spec": {"parallelism": 3}}, "vision")
    for each in made(3):
        expect.runs(each["metadata"]["name"], "vision")
        assert expect.joined(each["metadata"]["name"], "vision")
        assert each["spec"]["priorityClassName"] == "dibs-owner"
