"""After an edit of a set's template, each idle member hands its room to the member that replaces it."""

from dataclasses import replace

from dibs.model import Cache, Reservation, ReservationInfo
from dibs.scheduling import membership
from dibs.scheduling.actions import Create
from dibs.scheduling.context import Context
from dibs.scheduling.reservation import asks, handover


def can_hand_on(cache: Cache, member: Reservation, successor: Reservation, now: float) -> bool:
    """Whether an outdated member holds room on a node that suits the new template."""
    info = cache.info(member.uid)
    if not (info.node and (info.holds_and_borrowers or info.bridges)):
        return False
    return not asks.unfit(cache, successor, info.node, now, instead_of=member.uid)


def inherit(cache: Cache, info: ReservationInfo, ctx: Context) -> Create | None:
    """The bridge under which the predecessor's holds become this member's. It needs no admission."""
    member, slot = info.reservation, info.reservation.slot
    if info.node or info.bridges or slot is None or not membership.current(cache, member):
        return None
    for other in cache.reservations.in_slot[member.set, slot.task, slot.index].values():
        theirs = cache.info(other.uid)
        idle = theirs.holds and not (theirs.bridges or theirs.borrowers or cache.assumed.by_holder[other.uid])
        if idle and membership.outdated(cache, other) and can_hand_on(cache, other, member, ctx.now):
            return replace(handover.create_bridge(member, theirs.holds), replaces=())
    return None
