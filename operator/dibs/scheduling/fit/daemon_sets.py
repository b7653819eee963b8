"""Room for the DaemonSet pods that a node is about to get. They may evict an owner to get in.

A bound pod always counts. A Pending one counts if it fits beside the node's pods or is nominated there, and
not if it is gated or names another scheduler. If it has volume claims, device claims or rules about other
pods, it counts only if another pod of the DaemonSet is bound, and until kube-scheduler finds it
unschedulable.

A pod that does not exist yet counts like a Pending one, at the size of the bound pods, or of the template
while no node has matched. One that admission refuses does not count, except on a node that has just come to
match, until the controller has tried that node.
"""

from dibs.api import names
from dibs.model import Amounts, Cache, Node, Pod, Reservation, daemon_pods, terms
from dibs.scheduling.fit import node_rules, resources
from dibs.scheduling.fit.reasons import UnfitReason


def _has_rules_beyond_its_node(pod: Pod) -> bool:
    """Whether other pods, volumes or device claims decide if the pod can be bound."""
    attracted = terms.section(pod.spec, "podAffinity").get(terms.REQUIRED)
    fields = ("topologySpreadConstraints", "resourceClaims")
    return bool(attracted or pod.repels or pod.claims or pod.group or any(map(pod.spec.get, fields)))


def _needs_only_room(cache: Cache, pod: Pod, node: Node) -> bool:
    """Whether kube-scheduler can be expected to bind the daemon pod, if the node has room."""
    if pod.deleting or pod.spec.get("schedulingGates") or not cache.config.is_kube_scheduler(pod.scheduler):
        return False
    if node_rules.unfit_reason(pod, node):
        return False
    if not _has_rules_beyond_its_node(pod):
        return True
    return not pod.unschedulable and cache.daemon_pods.has_bound_pod(daemon_pods.daemon_set_of(pod))


def _coming(cache: Cache, node: Node, occupants: list[Pod]) -> list[Pod]:
    """The daemon pods that are not bound yet, and that fit beside `occupants` or are preempting there."""
    daemons, coming = cache.daemon_pods, list[Pod]()
    for pod in (*daemons.unbound[node.name].values(), *daemons.expected_on(node)):
        if pod.nominated == node.name and not pod.deleting:
            staying = [other for other in occupants if other.permanent]
        elif _needs_only_room(cache, pod, node) and not cache.pods.closed(node.name):
            staying = occupants
        else:
            continue
        if not resources.shortage(node, [*staying, *coming], pod.requests):
            coming.append(pod)
    return coming


def unfit_reason(cache: Cache, node: Node, reservation: Reservation, amount: Amounts) -> UnfitReason | None:
    """Whether a hold of this amount would take the room of such a pod."""
    if not cache.daemon_sets:
        return None
    others = [pod for pod in resources.occupants(cache, node) if pod.holder != reservation.uid]
    coming = _coming(cache, node, others)
    if not (coming and (short := resources.shortage(node, [*others, *coming], amount))):
        return None
    # A team reads what its Booking's members report, and may not learn another namespace's names.
    name = "" if names.BOOKING_UID in reservation.labels else f"{daemon_pods.daemon_set_of(coming[0])}: "
    return UnfitReason("keeping room for a DaemonSet", f"{name}{short}")


def counted_pods(cache: Cache, node: Node) -> list[Pod]:
    """The node's static and daemon pods, with those that it is about to get."""
    occupants = resources.occupants(cache, node)
    return [*(pod for pod in occupants if pod.permanent), *_coming(cache, node, occupants)]


def room(cache: Cache, node: Node) -> Amounts:
    """What the node has for other pods than those of DaemonSets and static ones."""
    return resources.free(node, counted_pods(cache, node))
