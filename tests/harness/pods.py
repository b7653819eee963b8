"""Plain pods for testing the sandbox and the harness themselves."""

from tests.harness.waiting import until

PAUSE = "registry.k8s.io/pause:3.10"


def container(requests=None, name="main", **fields):
    resources = {"requests": requests or {}, "limits": requests or {}}
    return {"name": name, "image": PAUSE, "resources": resources, **fields}


def pod(name, node=None, requests=None, metadata=None, **spec):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, **(metadata or {})},
        "spec": {"nodeName": node, "containers": [container(requests)], **spec},
    }


def outcome(kube, name, seconds=15):
    """Wait for the node's verdict on a pod: its phase, or the reason for which it was rejected."""

    def verdict():
        status = kube.get("Pod", name)["status"]
        return status["phase"] != "Pending" and status.get("reason", status["phase"])

    return until(verdict, f"{name} runs or is rejected", seconds)
