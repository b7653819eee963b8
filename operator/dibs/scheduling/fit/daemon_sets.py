"""Room for the DaemonSet pods that a node still lacks. They come late, and would evict an owner to get in."""

from dibs.model import Amounts, Cache, Node, Pod
from dibs.scheduling.fit import filters, resources
from dibs.scheduling.fit.reasons import UnfitReason


def _missing(cache: Cache, node: Node, others: list[Pod]) -> list[Pod]:
    """The DaemonSets' pods that are not among `others`, and that would fit beside them."""
    present = {each.uid for pod in others if pod.permanent for each in pod.controllers}
    missing: list[Pod] = []
    for daemon in cache.daemon_sets.values():
        if daemon.pod.uid in present or daemon.pod.deleting or filters.by_node(daemon.pod, node):
            continue
        if not resources.shortage(node, [*others, *missing], daemon.pod.requests):
            missing.append(daemon.pod)
    return missing


def unfit_reason(cache: Cache, node: Node, holder: str, amount: Amounts) -> UnfitReason | None:
    """Whether a hold of this amount would take the room of such a pod."""
    if not cache.daemon_sets:
        return None
    others = [pod for pod in resources.occupants(cache, node) if pod.holder != holder]
    missing = _missing(cache, node, others)
    if missing and (short := resources.shortage(node, [*others, *missing], amount)):
        return UnfitReason("keeping room for a DaemonSet", f"{missing[0].title}: {short}")
    return None


def room(cache: Cache, node: Node) -> Amounts:
    """What the node has for other pods than those of DaemonSets and static ones."""
    permanent = [pod for pod in resources.occupants(cache, node) if pod.permanent]
    return resources.free(node, [*permanent, *_missing(cache, node, permanent)])
