"""A DaemonSet and its pods, as its controller would leave them."""

from tests.builders import pod
from tests.fake.cluster import REQUIRED, expression, thing

NAMESPACE = "batch"


def counts(existing, desired, generation=1):
    return {
        "observedGeneration": generation,
        "currentNumberScheduled": existing,
        "desiredNumberScheduled": desired,
    }


def daemon_set(requests, status=None, **spec):
    template, metadata = pod("template", requests, **spec), {"namespace": NAMESPACE, "generation": 1}
    return thing("DaemonSet", "agent", metadata, spec={"template": template}, status=status or {})


def daemon_pod(node, requests, bound=True, namespace=NAMESPACE, **spec):
    terms = {"nodeSelectorTerms": [{"matchFields": [expression("metadata.name", "In", node)]}]}
    where = {"nodeName": node} if bound else {"affinity": {"nodeAffinity": {REQUIRED: terms}}}
    made = pod(f"agent-{node}", requests, namespace=namespace, **where, **spec)
    made["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "agent", "controller": True}
    ]
    return made
