"""A test's handle on a sandbox: real kubectl and helm, and fast raw calls that threads may share."""

import json
from urllib.parse import urlencode

from dibs.sandbox.errors import ApiError
from dibs.sandbox.nodes import manifest

NODE_RESOURCES = {"cpu": "4", "memory": "16Gi", "pods": "110"}


class Kube:
    """A refused call raises `ApiError`, which has `status` and `message`."""

    def __init__(self, sandbox, audit=None):
        self.sandbox = sandbox
        self.audit = audit
        self.api = sandbox.api
        self.kubectl = sandbox.kubectl
        self.helm = sandbox.helm
        self.operator = sandbox.operator
        self.control_plane = sandbox.control_plane
        self._kinds = {}

    def apply(self, *objects):
        done = self.kubectl("apply", "-f", "-", stdin="\n".join(map(json.dumps, objects)))
        for each in objects:
            self._settle(each)
        return done

    def create(self, obj):
        namespace = obj["metadata"].get("namespace", "default")
        created = self.api.call("POST", self.path(obj["kind"], namespace=namespace), obj)
        self._settle(created)
        return created

    def get(self, kind, name, namespace="default"):
        return self.api.find(self.path(kind, name, namespace))

    def list(self, kind, namespace=None, labels=None):
        """`labels` is a dict or a selector string. With no namespace, list them all."""
        if isinstance(labels, dict):
            labels = ",".join(f"{key}={value}" for key, value in labels.items())
        query = f"?{urlencode({'labelSelector': labels})}" if labels else ""
        listing = self.api.call("GET", self.path(kind, namespace=namespace) + query)
        return listing.get("items", [])  # Kubernetes 1.30 leaves out an empty list of some kinds.

    def patch(self, kind, name, merge_patch, namespace="default", subresource=None):
        path = self.path(kind, name, namespace) + (f"/{subresource}" if subresource else "")
        return self.api.call("PATCH", path, merge_patch)

    def delete(self, kind, name, namespace="default", grace=None):
        """Return whether there was anything to delete. As with kubectl, dependents go too."""
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": grace}
        try:
            self.api.call("DELETE", self.path(kind, name, namespace), options)
        except ApiError as error:
            if error.status != 404:
                raise
            return False
        return True

    def add_node(self, name, labels=None, taints=None, resources=None):
        """Add a simulated node. `resources` adds to the defaults, or overrides some of them."""
        amounts = {key: str(value) for key, value in {**NODE_RESOURCES, **(resources or {})}.items()}
        node = manifest.node(name, amounts)
        node["metadata"]["labels"].update(labels or {})
        return self.create({**node, "spec": {"taints": taints or []}})

    def path(self, kind, name=None, namespace=None):
        if kind not in self._kinds:
            self._kinds = self._discover()
        root, plural, namespaced = self._kinds[kind]
        scope = f"/namespaces/{namespace}" if namespaced and namespace else ""
        return f"{root}{scope}/{plural}" + (f"/{name}" if name else "")

    def _discover(self):
        groups = self.api.call("GET", "/apis")["groups"]
        roots = [f"/apis/{group['preferredVersion']['groupVersion']}" for group in groups]
        return {
            resource["kind"]: (root, resource["name"], resource["namespaced"])
            for root in (*roots, "/api/v1")  # The core group comes last, so its Event wins.
            for resource in self.api.call("GET", root)["resources"]
            if "/" not in resource["name"]
        }

    def _settle(self, obj):
        if obj["kind"] == "Namespace":
            self.sandbox.wait_for_namespace(obj["metadata"]["name"])
