import pytest

from tests.harness.pods import container, outcome, pod
from tests.harness.real_node.node import DEVICE
from tests.harness.waiting import until

RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 65535,
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "seccompProfile": {"type": "RuntimeDefault"},
    "capabilities": {"drop": ["ALL"]},
}


@pytest.mark.slow
def test_the_real_node_runs_restricted_pods_hands_out_devices_and_rejects_what_does_not_fit(kube, real_node):
    kube.audit.allow("rejected")
    kube.patch(
        "Namespace", "default", {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    )

    def create(name, requests, node=None, **fields):
        containers = [container(requests, securityContext=RESTRICTED, **fields)]
        kube.create(pod(name, node, containers=containers, restartPolicy="Never"))

    create("pause", {DEVICE: "1"})
    create("task", {DEVICE: "1"}, command=["sh", "-c", 'test -n "$DEVICES"'])
    create("huge", {"cpu": "1000"}, real_node)

    assert outcome(kube, "pause", 30) == "Running"
    until(lambda: outcome(kube, "task") == "Succeeded", "the task has found its device", 30)
    assert outcome(kube, "huge") == "OutOfcpu"
    assert kube.audit.rejected() == {"huge": "OutOfcpu"}
    kube.delete("Pod", "pause")
    until(lambda: not kube.get("Pod", "pause"), "the pause pod has stopped")
