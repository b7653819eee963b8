"""The Node object of a simulated node.

A simulated Node that is created without a status gets these resources.
"""

from collections.abc import Mapping

from dibs.sandbox.api import Json

LABEL = "dibs.dev/simulated"
RESOURCES = {"cpu": "8", "memory": "32Gi", "pods": "110", "example.com/widget": "8", "nvidia.com/gpu": "8"}
READY = {"type": "Ready", "status": "True", "reason": "KubeletReady", "message": "simulated by the sandbox"}


def node(name: str, resources: Mapping[str, str] = RESOURCES) -> Json:
    labels = {LABEL: "true", "kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": dict(resources), "allocatable": dict(resources), "conditions": [READY]},
    }


def missing_status(found: Json) -> Json:
    """What a kubelet would add to a Node that was created with little more than the label."""
    status: Json = {}
    if not found["status"].get("allocatable"):
        status.update(capacity=RESOURCES, allocatable=RESOURCES)
    if not found["status"].get("conditions"):
        status.update(conditions=[READY])
    return status
