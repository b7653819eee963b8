"""How things stand under a bridge.

A bridge is created already bound, with a finalizer that keeps it counted when the kubelet deletes it. It
lasts a few writes. Before Kubernetes 1.33, informers can reorder the events of different pods, so there it
stays a second longer. If a binding fails, the hold goes back under the same bridge. dibs's own preempting
asks and swaps take turns on a node, but a victim that ends during a swap there can still cost another.

When kube-scheduler lists the pods anew, it takes in the deletions first, and so can give away room that
changed hands while it had no watch. A window waits until kube-scheduler answers again before it closes a
node, but other handovers do not.
"""

from dibs.api import Purpose, Role
from dibs.model import Amounts, Cache, Node, Placeholder, Pod, amounts
from dibs.scheduling import actions


def covered(cache: Cache, bridge: Placeholder) -> list[Pod]:
    """The pods under the bridge that are still there."""
    return [pod for pod in map(cache.pods.get, bridge.covers) if pod and not pod.finished]


def bound(cache: Cache, bridge: Placeholder) -> list[Pod]:
    """The owners that the bridge is for, as far as they are on its node."""
    return [*filter(None, map(cache.pods.on_node[bridge.node].get, bridge.for_pods))]


def covered_node(cache: Cache, bridge: Placeholder) -> Node | None:
    """The bridge's node, unless the bridge came too late. For owners that leave, too late for them all."""
    late = _too_late_for(cache, bridge)
    is_void = late and (bridge.purpose is not Purpose.DEPARTURE or len(late) == len(bridge.covers))
    node = cache.nodes.get(bridge.node)
    return None if is_void or bridge.finished or node is None or not node.takes_holds else node


def _too_late_for(cache: Cache, bridge: Placeholder) -> list[Amounts]:
    """The requests of each pod that left before the bridge came, so that a stranger may have its room."""
    departures = filter(None, map(cache.pods.departed[bridge.holder].get, bridge.covers))
    return [each.requests for each in departures if each.version < bridge.first_seen]


def vacant(cache: Cache, bridge: Placeholder) -> Amounts:
    """The room that nothing but the bridge keeps."""
    if bridge.closes_node or is_spent(cache, bridge):
        return {}
    present = amounts.of([*covered(cache, bridge), *bound(cache, bridge)])
    return amounts.left_of(bridge.requests, amounts.total([present, *_too_late_for(cache, bridge)]))


def is_spent(cache: Cache, bridge: Placeholder) -> bool:
    """Each bridge gives one hold."""
    return bool(bridge.done_at) or remainder_held(cache, bridge)


def remainder_held(cache: Cache, bridge: Placeholder) -> bool:
    suffix = actions.name_suffix(bridge.holder, Role.HOLD, bridge.uid)
    return any(pod.role and pod.name.endswith(suffix) for pod in cache.pods.of_holder[bridge.holder].values())
