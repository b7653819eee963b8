"""A member leaves its owners on a node that has failed, and takes the node that the calendar has found.

It closes the new node with a bridge that names all its pods in `replaces`, which makes that node its own.
From then on its status says so. The old owners run on as its owners: see `capacity/left_behind.py`.
If their node recovers before the new one is in use, the member goes back in the same way.

It goes back only while it is idle and the rest of its room is free there. A member with DRA devices moves
only once its owners have gone, and one that allocateOnce has used up is not replaced.
"""

from dataclasses import replace

from dibs.model import Cache, Node, ReservationInfo, amounts
from dibs.scheduling import membership
from dibs.scheduling.actions import Create
from dibs.scheduling.bookings import clearing
from dibs.scheduling.context import Context
from dibs.scheduling.drain import closing
from dibs.scheduling.fit import resources
from dibs.scheduling.reservation import asks, moving


def advance(cache: Cache, info: ReservationInfo, ctx: Context) -> Create | None:
    member = info.reservation
    if not (info.owners or info.left_behind) or cache.assumed.by_holder[member.uid]:
        return None
    if not (clearing.closes(cache, info) and asks.may_ask(cache, member)):
        return None
    if not (bridge := _leave(cache, info, ctx) if info.owners else _go_back(cache, info, ctx.now)):
        return None
    own = cache.pods.of_holder[member.uid].values()
    replaced = tuple(sorted(pod.uid for pod in own if pod.node not in ("", bridge.node) and not pod.finished))
    return replace(bridge, seed=f"{bridge.seed} {replaced}", replaces=replaced)


def _leave(cache: Cache, info: ReservationInfo, ctx: Context) -> Create | None:
    if not (info.node and moving.is_stranded(cache, info) and _is_planned_elsewhere(cache, info, info.node)):
        return None
    chosen = clearing.choose_node(cache, info, ctx)
    return (
        closing.close(info.reservation, chosen, info.amount) if chosen not in ("", info.node.name) else None
    )


def _is_planned_elsewhere(cache: Cache, info: ReservationInfo, node: Node) -> bool:
    """Whether the plan has too few places on the node for this member. Those that can stay come first."""
    member = info.reservation
    siblings = (
        cache.info(other.uid)
        for other in cache.reservations.members[member.set].values()
        if other.live and other.slot and member.slot and other.slot.task == member.slot.task
    )
    here = sorted(
        (moving.is_stranded(cache, other), other.reservation.name)
        for other in siblings
        if other.owners and other.node == node
    )
    return here.index((True, member.name)) >= membership.confirmed_nodes(cache, member).get(node.name, 0)


def _go_back(cache: Cache, info: ReservationInfo, now: float) -> Create | None:
    """The bridge that takes an idle member back to its owners, if all the rest of its room is free there."""
    if not all(bridge.closes_node for bridge in info.bridges):
        return None
    for name in sorted({pod.node for pod in info.left_behind if not pod.deleting}):
        node, owners = cache.nodes[name], [pod for pod in info.left_behind if pod.node == name]
        rest = amounts.left_of(info.amount, amounts.of(owners))
        if not (
            resources.lacking(info.amount, node.capacity)
            or resources.shortage(node, resources.occupants(cache, node), rest)
            or closing.is_closed(cache, name)
            or asks.unfit(cache, info.reservation, node, now)
        ):
            return closing.close(info.reservation, name, rest)
    return None
