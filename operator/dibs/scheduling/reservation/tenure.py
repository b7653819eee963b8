"""Until when a reservation keeps its room, where a confirmed window needs that room before its end.

A reservation with no end may provisionally hold room that is booked for later. Another comes to this by an
extension, or on a node that has shrunk. `status.heldUntil` records the time, so the one that took booked
room is the one that gives way.

A provisional hold takes only free room, never by preempting or gathering, and no room that is booked within
10 minutes. Nobody can book that room for an earlier time. A set's message has the earliest time of its
members. A pod that has used up a provisional reservation is an ordinary pod on a booked node.
"""

from dibs.api import Purpose
from dibs.model import Cache, Node, Reservation, ReservationInfo
from dibs.model.custom_resource import LATEST, instant, seconds
from dibs.scheduling.actions import Action
from dibs.scheduling.capacity import guard, until
from dibs.scheduling.context import Context
from dibs.scheduling.lending import reclaim


def needed_from(cache: Cache, reservation: Reservation, node: Node, now: float) -> float:
    """When a confirmed window needs the reservation's room, or its share of a limit. LATEST if none does."""
    return min(guard.needed_from(cache, reservation, node, now), share_granted_until(cache, reservation))


def share_granted_until(cache: Cache, reservation: Reservation) -> float:
    admission = cache.admissions.granted.get(reservation.set or reservation.uid)
    return (
        (admission.until or LATEST) if admission and until.may_be_provisional(cache, reservation) else LATEST
    )


def held_until(cache: Cache, reservation: Reservation, needed: float) -> float:
    """The value of `status.heldUntil`, or 0. A member has no `expiresAt`, so this has its set's end."""
    unconfirmed = reservation.set and not cache.calendar.stands(reservation.set)
    end = min(needed, until.of_reservation(cache, reservation)) if unconfirmed else needed
    return end if end < LATEST else 0


def gives_way_at(cache: Cache, reservation: Reservation) -> float:
    """The time at which the reservation has said that it gives way, or 0."""
    said = seconds(reservation.status.held_until)
    return said if said and said < until.of_reservation(cache, reservation) else 0


def notice(needed: float) -> str:
    return f"until {instant(needed)}, when a confirmed window needs the room. It then asks for room again"


def give_way(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    """Give up the hold once its time has come. Owners stay."""
    reservation, node, now = info.reservation, info.node, ctx.now
    if not (node and info.holds_and_borrowers and 0 < gives_way_at(cache, reservation) <= now):
        return None
    if share_granted_until(cache, reservation) <= now:
        return reclaim.give_up(info)
    if guard.needed_from(cache, reservation, node, now) > now:
        return None
    # With owners it would ask for the same node again, which only a closed node refuses.
    stays = info.owners and not _is_closed_for_window(cache, node)
    return None if stays else reclaim.give_up(info, avoid=True)


def _is_closed_for_window(cache: Cache, node: Node) -> bool:
    bridges = (b for b in cache.pods.bridges[node.name].values() if b.purpose is Purpose.GATHERING)
    holders = filter(None, (cache.reservations.get(bridge.holder) for bridge in bridges))
    return any(cache.calendar.stands(holder.set) for holder in holders)


def deadlines(cache: Cache, reservation: Reservation) -> list[float]:
    return [due] if (due := gives_way_at(cache, reservation)) else []
