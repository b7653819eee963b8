"""How many of a node's pod slots dibs can use without asking kube-scheduler for them.

kube-scheduler counts a pod on a node before it binds it, so a slot that looks free may be given away. But it
can be so only to a pod that is still unbound, and that fits into what the node has free.

dibs counts those pods, adds 16 for the ones that it has not seen yet, and uses the slots beyond that, of
which the bridge keeps one. It counts again before it binds, once its watch has reached the bridge. With no
slot to spare, owners go one at a time, each with a top-up that asks kube-scheduler for the slot.
"""

from dibs.api import Purpose
from dibs.model import Amounts, Cache, Node, amounts
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.reservation import bridges

# For the pods that are created while dibs binds, which it has not seen yet.
MARGIN = 16
NOT_SPARE = UnfitReason("waiting for a pod slot", transient=True)


def spare(cache: Cache, node: Node, holder: str) -> int:
    """For the pods that are assumed into this holder."""
    pods = cache.pods
    left = node.capacity.get("pods", 0) // amounts.ONE - _taken(cache, node.name, holder) - MARGIN
    free = _free(cache, node)
    for requests in pods.unbound:
        if left <= 0:
            break
        fitting = (free.get(name, 0) // value for name, value in requests if name in node.allocatable)
        left -= min([len(pods.unbound[requests]), *fitting])
    return max(left, 0)


def _taken(cache: Cache, node: str, holder: str) -> int:
    pods, assumed = cache.pods, cache.assumed
    others_coming = len(pods.nominated[node]) + len(assumed.on_node[node]) - len(assumed.by_holder[holder])
    return len(pods.on_node[node]) + others_coming


def _free(cache: Cache, node: Node) -> Amounts:
    """Room that is changing hands under a bridge only looks free."""
    here = cache.pods.bridges[node.name].values()
    changing = (bridges.vacant(cache, each) for each in here if each.purpose is not Purpose.RESIZE)
    return amounts.subtract(node.allocatable, amounts.total([cache.pods.used(node.name), *changing]))
