"""A pod's signature: all that a decision reads of it. Pods with the same signature get the same answer."""

from collections.abc import Container, Hashable

import orjson

from dibs.api import names
from dibs.model.pods import PendingPod

# The fields of a spec that differ between a workload's replicas. Of volumes, only kinds and claims count.
PER_REPLICA = ("hostname", "subdomain", "volumes")
READ_BY_DIBS = (names.IGNORED, names.BORROW, names.OPERATING_MODE, names.BOOKING)


def of(pod: PendingPod, selected: Container[str]) -> Hashable:
    """A label counts only if the pod's own spec names its key, or if the key is among `selected`."""
    pending, volumes = pod.pending, pod.spec.get("volumes") or ()
    spec = orjson.dumps({key: value for key, value in pod.spec.items() if key not in PER_REPLICA}).decode()
    labels = (
        (key, value)
        for key, value in pod.labels.items()
        if key in selected or key in READ_BY_DIBS or f'"{key}"' in spec
    )
    return (
        pod.namespace,
        spec,
        frozenset(labels),
        frozenset(pod.requests.items()),
        pod.claims,
        pod.has_owner_class and pod.is_borrower,
        pod.group and (pod.group, pod.unschedulable),
        frozenset(kind for volume in volumes for kind in volume),
        pending.affinity and pending.affinity.model_dump_json(),
        pending.exact,
        pending.spec_error,
        pending.features,
        pending.resource_claims,
        pending.extended,
    )
