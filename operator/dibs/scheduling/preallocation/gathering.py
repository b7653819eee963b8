"""Closing a node until enough pods have left it (`preAllocation`). Nothing is evicted."""

from collections.abc import Iterable
from typing import NamedTuple

from dibs.api import Purpose, Role
from dibs.api.reservation import Phase
from dibs.model import Amounts, Cache, Node, Placeholder, Pod, Reservation, ReservationInfo, amounts
from dibs.scheduling.actions import Action, Adopt, Create, ReleaseBridge
from dibs.scheduling.conditions import Reason
from dibs.scheduling.context import Context
from dibs.scheduling.fit import node_rules, resources
from dibs.scheduling.preallocation import adoption
from dibs.scheduling.reservation import asks, handover
from dibs.scheduling.reservation.status import PhaseResult


class Option(NamedTuple):
    distance: tuple[float, int]
    node: str
    needs: Amounts
    adopted: list[Pod]


def begin(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    reservation = info.reservation
    busy = reservation.phase == Phase.AVAILABLE or info.bridges or info.preempting
    if not reservation.gathers or info.unschedulable is None or busy:
        return None
    node_filter = asks.NodeFilter(cache, reservation, ctx.now)
    for _, name, needs, adopted in sorted(_options(cache, info), key=lambda option: option[:2]):
        if _preempted_for(cache, name):
            continue
        if adopted:
            return Adopt(adopted, reservation)
        if info.owners or not node_filter.unfit(cache.nodes[name]):
            return close(reservation, name, needs)
    return None


def close(holder: Reservation, node: str, needs: Amounts, purpose: Purpose = Purpose.GATHERING) -> Create:
    return Create(Role.BRIDGE, holder, node, needs, holder.template, node, purpose=purpose)


def _options(cache: Cache, info: ReservationInfo) -> Iterable[Option]:
    """The nodes that nobody has closed, and on which the room can come free."""
    owner = asks.as_admitted(cache, info.reservation)

    def ask(node: Node) -> Option | None:
        if _closed(cache, node) or node.serves_by_dra(info.amount) or node_rules.unfit_reason(owner, node):
            return None
        adopted = adoption.choose(cache, info, node)
        needs = amounts.left_of(info.shortfall, amounts.of(adopted))
        if _never_free(cache, node, needs, adopted):
            return None
        return Option(_distance(cache, node, needs), node.name, needs, adopted)

    if info.node:
        return filter(None, [ask(info.node)])
    key = "gathering", cache.signature(owner), frozenset(info.shortfall.items()), adoption.scan_key(info)
    return cache.scans.of(key, ask).values()


def vacant(cache: Cache, node: Node) -> bool:
    """Whether nobody else waits for room to come free there."""
    return not (_closed(cache, node) or _preempted_for(cache, node.name))


def _closed(cache: Cache, node: Node) -> bool:
    return bool(cache.pods.nominated[node.name]) or cache.pods.closed(node.name)


def _preempted_for(cache: Cache, node: str) -> set[str]:
    """The reservations for which kube-scheduler has evicted pods on this node, or may at any moment."""
    preempting = cache.pods.preempting.values()
    return {ask.holder for ask in preempting if node in ([ask.nominated] if ask.nominated else ask.preempts)}


def _hopeless(cache: Cache, info: ReservationInfo, node: Node, needs: Amounts, now: float) -> bool:
    """Whether the room can never come free there, or would be of no use."""
    reservation = info.reservation
    owner = asks.as_admitted(cache, reservation)
    unfit = node_rules.unfit_reason(owner, node) if info.owners else asks.unfit(cache, reservation, node, now)
    return bool(unfit) or _never_free(cache, node, needs, [])


def _never_free(cache: Cache, node: Node, needs: Amounts, adopted: list[Pod]) -> bool:
    def stays(pod: Pod) -> bool:
        owned = cache.reservations.get(pod.reservation) if pod.reservation else None
        return pod.permanent or pod.role is not None or (owned is not None and owned.live)

    return bool(resources.shortage(node, [*filter(stays, resources.occupants(cache, node)), *adopted], needs))


def _distance(cache: Cache, node: Node, needs: Amounts) -> tuple[float, int]:
    """How much has yet to come free, and how many pods share the node."""
    pods = resources.occupants(cache, node)
    missing = amounts.subtract(amounts.resources(needs), resources.free(node, pods))
    return max((value / needs[name] for name, value in missing.items()), default=0), len(pods)


def _others(cache: Cache, info: ReservationInfo, node: str) -> list[Pod]:
    """Bridges count here: room that is changing hands only looks free."""
    own = {bridge.uid for bridge in info.bridges if bridge.closes_node}
    return [pod for pod in cache.pods.on_node[node].values() if pod.uid not in own]


def advance(
    cache: Cache, info: ReservationInfo, bridge: Placeholder, wanted: Amounts, ctx: Context
) -> Action | None:
    share = amounts.min_each(bridge.requests, wanted)
    if not (share and (node := under_way(cache, info, bridge))):
        return handover.release_bridge(bridge, ctx)
    if (
        displaced(cache, info, bridge)
        or not info.reservation.gathers
        or _hopeless(cache, info, node, share, ctx.now)
    ):
        return ReleaseBridge(bridge)
    return None if ctx.settled_at > ctx.now else take(cache, info, bridge, node, share)


def under_way(cache: Cache, info: ReservationInfo, bridge: Placeholder) -> Node | None:
    """The node that the bridge closes, unless the reservation has left it or has taken the room."""
    node = handover.covered_node(cache, bridge)
    done = bridge.done_at or handover.remainder_held(cache, info.reservation, bridge)
    return node if node == info.node and not done else None


def displaced(cache: Cache, info: ReservationInfo, bridge: Placeholder) -> bool:
    """Whether another bridge closed the node first, a preemptor wants it, or the template has changed."""
    if _preempted_for(cache, bridge.node) - {info.reservation.uid}:
        return True
    others = [each for each in cache.pods.bridges[bridge.node].values() if each.holder != bridge.holder]
    beaten = any(pod.closes_node and pod.first_seen < bridge.first_seen for pod in others)
    return beaten or asks.is_outdated(cache, info.reservation, bridge)


def take(
    cache: Cache, info: ReservationInfo, bridge: Placeholder, node: Node, share: Amounts
) -> Create | None:
    """Hold the room, once it is there."""
    if resources.shortage(node, _others(cache, info, node.name), share):
        return None
    return handover.hold_remainder(cache, info.reservation, bridge, node, share)


def phase(cache: Cache, info: ReservationInfo) -> PhaseResult | None:
    if not (info.node and info.closes_node and info.shortfall):
        return None
    node, free = info.node.name, resources.free(info.node, _others(cache, info, info.node.name))
    missing = amounts.describe(amounts.subtract(amounts.resources(info.shortfall), free))
    waits = f"pods have yet to free {missing}" if missing else "the room is about to be taken"
    return PhaseResult(Phase.WAITING, Reason.GATHERING, f"Keeping new pods off {node}: {waits}", node)
