"""`dibs check`."""

import json

import pytest
import yaml

from dibs.control.preflight import CRD
from tests.builders import pod
from tests.harness.expect import Expect
from tests.harness.proxy import Proxy
from tests.harness.terminal import Terminal
from tests.harness.waiting import until
from tests.harness.webhooks import deny, patch, webhook

GPU = "nvidia.com/gpu"


class Report:
    def __init__(self, terminal, *flags):
        done = terminal.run("dibs check -o json", *flags)
        assert not done.stderr
        report = json.loads(done.stdout)
        self.checks = report["checks"]
        failed = [each for each in self.checks if each["result"] == "failed"]
        assert (done.returncode, report["passed"]) == (int(bool(failed)), not failed)
        assert all(each["remedy"] for each in failed)

    def names(self, result):
        return {each["name"] for each in self.checks if each["result"] == result}

    def says(self, name, result=None):
        mine = (each for each in self.checks if each["name"] == name and result in (None, each["result"]))
        return "\n".join(f"{each['message']} {each['remedy']}" for each in mine)


def taint(key, value=""):
    return {"key": key, "value": value, "effect": "NoSchedule"}


def define(kube, name, kind):
    plural, _, group = name.partition(".")
    version = {
        "name": "v1alpha1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object"}},
    }
    spec = {
        "group": group,
        "scope": "Cluster",
        "names": {"plural": plural, "kind": kind},
        "versions": [version],
    }
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    kube.create({**head, "metadata": {"name": name}, "spec": spec})
    until(
        lambda: group in {each["name"] for each in kube.api.call("GET", "/apis")["groups"]},
        f"{name} is served",
    )


def test_a_sound_installation_passes_and_nothing_is_changed(kube, terminal, tmp_path):
    kube.add_node(
        "a",
        {"karpenter.sh/nodepool": "a100"},
        [taint(GPU, "present"), taint("karpenter.sh/disrupted")],
        {GPU: 8},
    )
    kube.add_node("b", taints=[taint(GPU), taint("sku", "gpu")], resources={GPU: 8})
    kube.add_node("w", {"kubernetes.io/os": "windows"})
    kube.create(pod("p", schedulerName="volcano"))
    kube.create(pod("q", schedulerName="gke.io/optimize-utilization-scheduler"))
    with Proxy(kube.control_plane) as proxy:
        kube.control_plane.write_kubeconfig(tmp_path / "config", kube.control_plane.token, proxy.url)
        report = Report(terminal, "--kubeconfig", tmp_path / "config")

    assert not report.names("failed") | report.names("not checked")
    assert report.names("warning") == {"nodes", "other-schedulers"}
    assert "dry run in dibs-holds, as the operator" in report.says("pods")
    assert f"pool a100: 1 node with {GPU}, tainted {GPU}=present:NoSchedule; admission" in report.says(
        "nodes", "passed"
    )
    assert f"tolerations: {json.dumps([taint('sku', 'gpu')])}" in report.says("nodes", "warning")
    assert "1 Windows node" in report.says("nodes", "warning")
    assert "volcano is the scheduler of 1 pod," in report.says("other-schedulers")
    assert "gke.io" not in report.says("other-schedulers")
    # An access review is a question that is sent by POST. The API server does not store it.
    sent = {(call.sort, call.resource) for call in proxy.calls if call.method != "GET"}
    assert sent == {("dry-run", "pods"), ("write", "selfsubjectaccessreviews")}


def test_a_dead_operator_and_the_rules_of_aks_automatic_fail(kube, terminal):
    def safeguards(request):
        spec = request["object"]["spec"]
        if {"operator": "Exists"} in spec.get("tolerations", ()):
            return deny("no wildcard tolerations")
        return deny("no custom schedulers") if spec["schedulerName"] != "default-scheduler" else None

    kube.operator.kill()
    with webhook(kube, safeguards):
        report = Report(terminal)
    assert report.names("failed") == {"pods", "scheduler-name", "leader", "webhook"}
    assert "refuses a bridge" in report.says("pods") and "no wildcard tolerations" in report.says("pods")
    assert "no custom schedulers" in report.says("scheduler-name")


def test_the_minimum_requests_of_gke_autopilot_fail(kube, terminal):
    def raise_small_requests(request):
        if request["object"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "10m":
            return patch(
                {"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "50m"}
            )
        return None

    with webhook(kube, raise_small_requests, mutating=True):
        done = terminal.run("kubectl dibs check")
    assert done.returncode == 1 and "failed: 1" in done.stdout and "\x1b" not in done.stdout
    assert "Admission changed the hold" in done.stdout and "GKE Autopilot" in done.stdout


def test_a_user_without_rights_is_told_which_are_missing(kube, terminal, tmp_path):
    token = kube.kubectl("create", "token", "default").stdout.strip()
    kube.control_plane.write_kubeconfig(tmp_path / "config", token)
    report = Report(terminal, "--kubeconfig", tmp_path / "config")
    assert (report.names("passed"), report.names("failed")) == ({"version", "kueue"}, set())
    assert "list deployments" in report.says("pods") and "list nodes" in report.says("nodes")

    kube.kubectl(
        "create",
        "rolebinding",
        "look",
        "-n=dibs-system",
        "--clusterrole=view",
        "--serviceaccount=default:default",
    )
    try:
        until(
            lambda: kube.kubectl(
                "auth", "can-i", "--list", "-n=dibs-system", "--as=system:serviceaccount:default:default"
            ).stdout.count("deployments"),
            "the user may look",
        )
        shown = yaml.safe_load(terminal.out("dibs -o yaml check --kubeconfig", tmp_path / "config"))
    finally:
        kube.delete("RoleBinding", "look", "dibs-system")
    said = {each["name"]: each["message"] for each in shown["checks"]}
    assert said["installation"] == "dibs is installed in dibs-system"
    assert "you may not create pods in dibs-holds" in said["pods"]
    assert said["leader"] == "you may not get leases in dibs-system"


@pytest.mark.slow
def test_before_installing(bare_kube):
    kube, terminal = bare_kube, Terminal(bare_kube)
    kube.add_node("n1", taints=[taint(GPU)], resources={GPU: 1})
    report = Report(terminal)
    assert (report.names("failed"), report.names("not checked")) == (set(), {"leader", "webhook"})
    assert "dry run in default, without the chart's" in report.says("pods")
    assert "admission adds the tolerations" in report.says("nodes")
    assert "no sign of" in report.says("autoscalers")
    assert 'namespace "nowhere" not found' in terminal.error("dibs check -n nowhere")

    define(kube, CRD, "Reservation")
    define(kube, "nodepools.karpenter.sh", "NodePool")
    kube.kubectl("create", "configmap", "cluster-autoscaler-status", "-n=kube-system")
    Expect(kube).namespace("strict")
    with webhook(
        kube, lambda request: deny("no nodeName") if request["object"]["spec"].get("nodeName") else None
    ):
        report = Report(terminal, "-n", "strict")
    assert report.names("failed") == {"crd", "pods"}
    assert "Koordinator" in report.says("crd") and "If only strict has that rule" in report.says("pods")
    assert "Karpenter may add" in report.says("autoscalers")
    assert "cluster-autoscaler may add" in report.says("autoscalers")
