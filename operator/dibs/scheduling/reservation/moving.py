"""A reservation whose node no longer suits it, and its move to another.

It asks for the whole amount elsewhere while it keeps what it has. That ask, its bridge and the new hold
name the old holds in `replaces`, which makes the new node the reservation's, and the old holds orphans.
"""

from dataclasses import replace

from dibs.api import Purpose
from dibs.model import Cache, Node, ReservationInfo
from dibs.model.nodes import BEING_REMOVED
from dibs.scheduling.actions import Action, Create, Delete
from dibs.scheduling.context import Context
from dibs.scheduling.fit import node_rules, resources
from dibs.scheduling.lending import reclaim
from dibs.scheduling.reservation import asks, downtime, placement


def unusable(cache: Cache, info: ReservationInfo, node: Node) -> str:
    """Why the reservation's node would not take a pod like the template now, if so."""
    if node.unavailable:
        return f"Node {node.name} is {node.unavailable}"
    # A queue's node groups are left out: an edit of those moves nothing that is held.
    if unfit_reason := node_rules.unfit_reason(asks.admitted_template(cache, info.reservation), node):
        return f"It is {unfit_reason}: {node.name}"
    if info.devices.trouble:
        return info.devices.trouble
    others = resources.occupants(cache, node, without=[*info.holds, *info.top_ups])
    free = resources.free(node, others)
    short = resources.lacking(info.amount, node.capacity) or resources.lacking(info.kept, free)
    return f"Node {node.name} is {short}" if short else ""


def is_stranded(cache: Cache, info: ReservationInfo) -> bool:
    """Whether a member should leave its owners behind, if the calendar finds it another node."""
    if not (info.node and info.owners) or info.reservation.once:
        return False
    by_dra = info.reservation.template.pending.resource_claims or info.node.serves_by_dra(info.amount)
    return not by_dra and bool(unusable(cache, info, info.node))


def advance(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    is_being_removed = info.node and info.node.unavailable == BEING_REMOVED
    if is_being_removed and info.holds_and_borrowers and not info.reservation.pinned:
        # The autoscaler waits for the hold, and no owner can use it.
        return reclaim.give_up(info)
    wanted = _wanted(cache, info, ctx)
    for ask in info.moving:
        return None if placement.serves(ask, wanted, info) else Delete(ask)
    return wanted


def _wanted(cache: Cache, info: ReservationInfo, ctx: Context) -> Create | None:
    reservation = info.reservation
    if (
        not (info.node and info.holds_and_borrowers)
        or info.owners
        or reservation.pinned
        or reservation.must_adopt
    ):
        return None
    if cache.refusal or placement.blocked(cache, info) or ctx.now < ctx.memory.ask_at:
        return None
    if not all(bridge.purpose is Purpose.GATHERING for bridge in info.bridges):
        return None
    # A part that is missing is first asked for on the same node.
    refused = info.shortfall and info.unschedulable is not None
    refuge = None
    if not (
        refused or unusable(cache, info, info.node) or (refuge := downtime.way_out(cache, info, ctx.now))
    ):
        return None
    ask = placement.anywhere(cache, info, info.amount, ctx, refuge)
    old = tuple(sorted(pod.uid for pod in info.holds_and_borrowers))
    return replace(ask, seed=f"{ask.seed} {old}", replaces=old)
