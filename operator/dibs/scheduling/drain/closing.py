"""Closing a node with a bridge, and taking its room once enough pods have left.

kube-scheduler counts the bridge, so it gives the room that comes free to no new pod. Gathering, preemption
and the members of a confirmed window differ only in the node that they choose, and in whom they evict.
"""

import math
from collections.abc import Callable

from dibs.api import Purpose, Role
from dibs.model import Amounts, Cache, Node, Placeholder, Pod, Reservation, ReservationInfo, amounts, pods
from dibs.scheduling.actions import Action, Create, Evict, ReleaseBridge
from dibs.scheduling.context import Context
from dibs.scheduling.fit import resources
from dibs.scheduling.reservation import asks, bridges, handover, placement

# The pods to evict now for so much room on a node. None gives the node up.
Victims = Callable[[Node, Amounts], list[Pod] | None]


def close(holder: Reservation, node: str, needs: Amounts, purpose: Purpose = Purpose.GATHERING) -> Create:
    return Create(Role.BRIDGE, holder, node, needs, holder.template, node, purpose=purpose)


def advance(
    cache: Cache, info: ReservationInfo, bridge: Placeholder, ctx: Context, victims: Victims
) -> Action | None:
    """The next action under a bridge that closes a node: evict, wait, hold the room, or open the node."""
    reservation, node = info.reservation, bridges.covered_node(cache, bridge)
    share = amounts.min_each(bridge.requests, placement.lacks(info))
    done = not share or bridges.is_spent(cache, bridge)
    if done or node is None or node != info.node:
        return handover.release_bridge(bridge, ctx)
    if asks.is_outdated(cache, reservation, bridge) or (going := victims(node, share)) is None:
        return ReleaseBridge(bridge)
    if ctx.settled_at > ctx.now:
        return None
    if going:
        return Evict(going[0], reservation, f"reservation {reservation.name}")
    # Only kube-scheduler allocates devices. The rest of the share is held once it has.
    if node.serves_by_dra(share) or resources.shortage(node, ahead_of(cache, bridge, node), share):
        return None
    return handover.hold_remainder(cache, reservation, bridge, node, share)


def ahead_of(cache: Cache, bridge: Placeholder, node: Node) -> list[Pod]:
    """The pods whose room on the node is not for this bridge.

    Other bridges count, as room that is changing hands only looks free. Those that close the node and are
    served later do not: they count this one, so two never take the same room.
    """
    own_turn = _turn(cache, bridge)

    def gives_way(other: Placeholder) -> bool:
        return other.holder == bridge.holder or (not other.done_at and _turn(cache, other) > own_turn)

    here = cache.pods.bridges[node.name].values()
    later = {other.uid for other in here if other.closes_node and gives_way(other)}
    return [pod for pod in cache.pods.on_node[node.name].values() if pod.uid not in later]


def waiting_on(cache: Cache, node: str) -> list[Placeholder]:
    """The bridges that close the node and have yet to get their room, in the order in which they do."""
    closing = (bridge for bridge in cache.pods.bridges[node].values() if bridge.closes_node)
    return sorted((b for b in closing if not b.done_at), key=lambda bridge: _turn(cache, bridge))


def _turn(cache: Cache, bridge: Placeholder) -> tuple[float, float, int]:
    """The window that starts first is served first, and otherwise the bridge that came first.

    A window that has lost a part comes after all others, as it may wait for room that the node does not have.
    """
    holder = cache.reservations.get(bridge.holder)
    start = pods.timestamp(holder.slot.window_start) if holder and holder.slot else 0
    entry = cache.calendar.entries.get(holder.set) if holder else None
    return entry.since if entry and entry.lost else 0, start or math.inf, bridge.first_seen


def is_closed(cache: Cache, node: str) -> bool:
    """Whether a bridge or a nominated pod waits for room to come free on the node."""
    return bool(cache.pods.nominated[node]) or cache.pods.closed(node)


def preempted_for(cache: Cache, node: str) -> set[str]:
    """The reservations for which kube-scheduler has evicted pods on this node, or may at any moment."""
    preempting = cache.pods.preempting.values()
    return {ask.holder for ask in preempting if node in ([ask.nominated] if ask.nominated else ask.preempts)}


def is_displaced(cache: Cache, bridge: Placeholder) -> bool:
    """Whether another bridge closed the node first, or a preemptor wants it. Only windows share a node."""
    if preempted_for(cache, bridge.node) - {bridge.holder}:
        return True
    others = (other for other in cache.pods.bridges[bridge.node].values() if other.holder != bridge.holder)
    return any(other.closes_node and other.first_seen < bridge.first_seen for other in others)
