"""A member of a confirmed window that lacks a part of its room keeps its node closed for that part.

kube-scheduler counts the bridge even while the node does not have the room, so what comes back, as after a
reboot, goes to no stranger. Meanwhile the member holds all that the node does have for it.
"""

from dataclasses import replace

from dibs.model import Amounts, Cache, Node, Placeholder, ReservationInfo, amounts
from dibs.model.nodes import BEING_REMOVED
from dibs.scheduling import membership
from dibs.scheduling.actions import Action, Create
from dibs.scheduling.bookings import clearing
from dibs.scheduling.context import Context
from dibs.scheduling.drain import closing, obtainable
from dibs.scheduling.fit import node_rules, resources
from dibs.scheduling.reservation import asks, bridges, departures, handover, placement


def begin(cache: Cache, info: ReservationInfo, ctx: Context) -> Create | None:
    """Close the node of a member that has some of its room, once it cannot get the rest by asking."""
    if info.closes_node or not (info.has_room and (node := _kept_node(cache, info, ctx.now))):
        return None
    if not (missing := _missing(info, node)) or _is_swapping(cache, info):
        return None
    is_refused = info.unschedulable is not None and all(ask.unschedulable for ask in info.moving)
    is_down = node.unavailable and cache.calendar.keeps_rest(info.reservation.set)
    return closing.close(info.reservation, node.name, missing) if is_refused or is_down else None


def advance(cache: Cache, info: ReservationInfo, bridge: Placeholder, ctx: Context) -> Action | None:
    """The next action under a member's bridge that closes a node."""
    member, node = info.reservation, _kept_node(cache, info, ctx.now)
    if bridge.replaces and info.node and (info.orphans or member.node != info.node.name):
        return None  # Until its status has the new node, the bridge is the only record of a move.
    if node is None or node.name != bridge.node or bridge.done_at or bridge.finished:
        return clearing.advance(cache, info, bridge, ctx)
    if not (missing := _missing(info, node)):
        return handover.release_bridge(bridge, ctx)
    if _is_swapping(cache, info):
        return None
    if not _covers(cache, bridge, missing):
        if any(_covers(cache, other, missing) for other in info.bridges if other.node == node.name):
            return handover.release_bridge(bridge, ctx)
        return replace(closing.close(member, node.name, missing), seed=bridge.uid)
    if node.unavailable or ctx.settled_at > ctx.now:
        return None
    share = obtainable.by_bridge(cache, bridge, node, ctx.now)
    if not share or resources.shortage(node, closing.ahead_of(cache, bridge, node), share):
        return None
    return handover.hold_remainder(cache, member, bridge, node, share)


def _kept_node(cache: Cache, info: ReservationInfo, now: float) -> Node | None:
    """The member's node, if that is in the plan, and the member has room there or has to make do with it."""
    member, node = info.reservation, info.node
    if node is None or node.name not in membership.confirmed_nodes(cache, member):
        return None
    if member.template.pending.resource_claims or node.serves_by_dra(info.amount):
        return None
    if node.unavailable == BEING_REMOVED or not asks.may_ask(cache, member):
        return None
    if node_rules.unfit_reason(asks.admitted_template(cache, member), node.recovered):
        return None
    if cache.calendar.keeps_rest(member.set):
        return (
            node if clearing.may_close(cache, info, node, asks.NodeFilter(cache, member, now), now) else None
        )
    return node if info.has_room else None


def _missing(info: ReservationInfo, node: Node) -> Amounts:
    """On a node that is down, no other bridge covers the room of the owners that are leaving."""
    if node.takes_holds:
        return placement.lacks(info)
    return amounts.left_of(
        info.amount, amounts.of([*info.holds_and_borrowers, *(o for o in info.owners if not o.leaving)])
    )


def _is_swapping(cache: Cache, info: ReservationInfo) -> bool:
    """Whether room is changing hands under another bridge, so that it only seems to be missing."""
    return not all(b.closes_node or b.done_at or departures.awaited(cache, info, b) for b in info.bridges)


def _covers(cache: Cache, bridge: Placeholder, missing: Amounts) -> bool:
    """Whether the bridge closes the node for so much."""
    is_open = bridge.closes_node and not bridges.is_spent(cache, bridge)
    return is_open and not amounts.subtract(missing, bridge.requests)
