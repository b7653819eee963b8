"""Keeps Bookings and Workloads' sets off the control plane, unless their queue names the node's group.

A control-plane node has the label or the taint node-role.kubernetes.io/control-plane or /master, and any
NoSchedule or NoExecute taint. Without such a taint it is a worker, as on a cluster of one node, and the
node.kubernetes.io/ taints of a cordon or a condition do not change that. A Booking that has such a node
already moves, or else has CapacityLost: a member keeps its hold until it has room elsewhere, and owners stay.
"""

from collections.abc import Mapping

from dibs.api import names, selectors
from dibs.api.selectors import Requirement
from dibs.model import Cache, Node, PendingPod, Reservation, queues, steering, terms
from dibs.scheduling.fit.node_rules import NOT_SELECTED
from dibs.scheduling.fit.reasons import UnfitReason

NOT_NAMED = UnfitReason("on a control-plane node, whose node group its queue does not name")


def unfit_reason(cache: Cache, reservation: Reservation, node: Node) -> UnfitReason | None:
    if names.BOOKING_NAMESPACE not in reservation.labels or not node.is_control_plane:
        return None
    rules = queues.ancestors(cache.queues, reservation.queue).affinity.get("nodeGroupAffinity") or {}
    named = [*(rules.get(terms.REQUIRED) or ()), *(rules.get(terms.PREFERRED) or ())]
    if node.labels.get(cache.config.node_group_label) in named:
        return None
    # To name the group would not help a template that rules the node out by itself.
    return (
        NOT_NAMED if terms.selects_node(reservation.template.spec, node.name, node.labels) else NOT_SELECTED
    )


def barred_nodes(cache: Cache, reservation: Reservation) -> list[str]:
    """The control-plane nodes that the reservation may not have."""
    if names.BOOKING_NAMESPACE not in reservation.labels:
        return []
    nodes: Mapping[str, Node] = cache.scans.of(
        "control plane", lambda node: node if node.is_control_plane else None, at_once=True
    )
    return sorted(name for name, node in nodes.items() if unfit_reason(cache, reservation, node))


def steer(cache: Cache, reservation: Reservation, pod: PendingPod) -> PendingPod:
    """The pod, kept off the barred nodes that it tolerates. Karpenter ignores a pod that names a node."""

    def tolerates(node: Node) -> bool:
        # Admission may add a toleration for each extended resource that the pod requests.
        taints = (taint for taint in node.taints if taint["key"] not in pod.requests)
        return not selectors.untolerated(taints, pod.spec.get("tolerations") or ())

    reachable = [name for name in barred_nodes(cache, reservation) if tolerates(cache.nodes[name])]
    elsewhere = [Requirement("metadata.name", "NotIn", (name,)).raw() for name in reachable]
    return steering.narrowed(pod, [{"matchFields": elsewhere}]) if elsewhere else pod
