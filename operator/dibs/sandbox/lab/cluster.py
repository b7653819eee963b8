"""The lab's nodes, queues and teams."""

from functools import partial

from dibs.api import names
from dibs.sandbox.api import Json
from dibs.sandbox.nodes import manifest
from dibs.sandbox.operator_process import TOKEN_SECONDS
from dibs.sandbox.sandbox import Sandbox
from dibs.sandbox.waiting import wait_for

GPU = "nvidia.com/gpu"
MODEL_LABEL = "nvidia.com/gpu.product"
A100, H100 = "A100", "H100"
NODES = {A100: 4, H100: 3}
RESOURCES = {"cpu": "96", "memory": "1Ti", "pods": "110", GPU: "8"}
LIMITS = {"vision": 32, "speech": 32, "search": 16}
TEAMS = tuple(LIMITS)
OWN_API = f"/apis/{names.OWN_API_VERSION}"
RBAC = "rbac.authorization.k8s.io"


def build(box: Sandbox) -> None:
    for model, count in NODES.items():
        for number in range(1, count + 1):
            node = manifest.node(f"{model.lower()}-{number}", RESOURCES)
            node["metadata"]["labels"][MODEL_LABEL] = model
            box.api.call("POST", "/api/v1/nodes", node)
    _add_queue(box, "lab", {"maxDuration": "168h", "maxAdvance": "2160h", "atEnd": "Evict"})
    for team, limit in LIMITS.items():
        box.api.call("POST", "/api/v1/namespaces", {"metadata": {"name": team}})
        _add_queue(box, team, {"parent": "lab", "namespaces": [team], "limit": {GPU: limit}})
        add_user(box, team, namespace=team, role="edit")


def add_user(box: Sandbox, name: str, namespace: str, role: str) -> None:
    """A context of this name, whose user has the built-in role in that namespace and no other rights."""
    accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
    box.api.call("POST", accounts, {"metadata": {"name": name}})
    binding = {
        "metadata": {"name": name},
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
    }
    box.api.call("POST", f"/apis/{RBAC}/v1/namespaces/{namespace}/rolebindings", binding)
    grant = box.api.call("POST", f"{accounts}/{name}/token", {"spec": {"expirationSeconds": TOKEN_SECONDS}})
    box.control_plane.add_context(name, namespace, grant["status"]["token"])
    wait_for(partial(_may_list_bookings, box, name, namespace), f"the role of {name} to be in force")


def _may_list_bookings(box: Sandbox, account: str, namespace: str) -> bool:
    asked = {"namespace": namespace, "verb": "list", "group": names.OWN_GROUP, "resource": "bookings"}
    review = {"spec": {"user": f"system:serviceaccount:{namespace}:{account}", "resourceAttributes": asked}}
    answered = box.api.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
    return bool(answered["status"]["allowed"])


def _add_queue(box: Sandbox, name: str, spec: Json) -> None:
    wait_until(box, create(box, "ReservationQueue", {"name": name}, spec), "Ready")


def create(box: Sandbox, kind: str, metadata: Json, spec: Json) -> str:
    """Make an object of one of dibs's kinds, and return its path."""
    scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    path = f"{OWN_API}{scope}/{kind.lower()}s"
    body = {"apiVersion": names.OWN_API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}
    box.api.call("POST", path, body)
    return f"{path}/{metadata['name']}"


def wait_until(box: Sandbox, path: str, condition: str, status: str = "True") -> None:
    def holds() -> bool:
        conditions = box.api.call("GET", path).get("status", {}).get("conditions", [])
        return any((each["type"], each["status"]) == (condition, status) for each in conditions)

    wait_for(holds, f"{condition}={status} on {path}")
