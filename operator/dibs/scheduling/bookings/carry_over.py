"""A member adopts the owners that carry over from the window before. `capacity/successors.py` says which."""

from dibs.model import Cache, ReservationInfo, amounts
from dibs.scheduling import membership
from dibs.scheduling.actions import Action, Adopt
from dibs.scheduling.capacity import successors, until
from dibs.scheduling.context import Context
from dibs.scheduling.drain import closing
from dibs.scheduling.reservation import asks


def advance(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    """Close the node for the rest of the member's room, which the earlier window still holds, and adopt."""
    member = info.reservation
    if not (member.slot and asks.may_ask(cache, member)):
        return None
    node = info.node.name if info.node else membership.own_node(cache, member)
    seats = successors.seats(cache, node, ctx.now)
    coming = next((seat.coming for seat in seats if seat.member and seat.member.uid == member.uid), [])
    pods = [pod for pod in coming if until.of_owner(cache, pod) <= ctx.now]
    if not pods or not all(bridge.closes_node for bridge in info.bridges):
        return None
    rest = amounts.left_of(info.amount, amounts.of(pods))
    if rest and not (member.once or info.node or info.bridges):
        return closing.close(member, node, rest)
    return Adopt(pods, member)
