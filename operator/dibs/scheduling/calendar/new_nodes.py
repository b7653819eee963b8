"""Keeps a node that may only be replacing another from the requests and lost windows that wait for room.

A rolling upgrade adds a node shortly before it removes one. A booking that was confirmed on the extra room
would be lost again each time. A window that begins soon cannot wait, and gets a new node at once.

A node that comes while a request, or a lost or tentative booking, waits counts after 10 minutes, or once
another node is deleted. For windows more than a day ahead, the wait lasts up to 2 hours while another node is
being drained. "Soon" is a lead time within 2 hours, and such a window's answer can flip.
"""

from collections.abc import Sequence

from dibs.model import Booking, Cache, Node, ReservationSet, nodes
from dibs.model.custom_resource import LATEST
from dibs.model.schedules import Span
from dibs.scheduling.capacity.outages import SETTLE_SECONDS
from dibs.scheduling.conditions import Reason

# While another node is being drained, a node counts as new for so long.
DRAIN_SECONDS = 2 * 3600


def can_wait(spans: Sequence[Span], now: float) -> bool:
    """Whether the first of these spans begins long after a node that is new now has settled."""
    return spans[0][0] > now + DRAIN_SECONDS


def withheld(cache: Cache, rsvset: ReservationSet, now: float) -> tuple[list[str], float]:
    """The new nodes that came while this request or another waited, and when to look at them again."""
    if not (young := _extra(cache, now)):
        return [], LATEST
    if not any(node.unavailable in (nodes.CORDONED, nodes.BEING_REMOVED) for node in cache.nodes.values()):
        young = [node for node in young if node.created > now - SETTLE_SECONDS]
    askers = (cache.bookings.get(uid) or cache.sets.get(uid) for uid in cache.calendar.refusals)
    refusals = cache.calendar.refusals
    waiting = (_arrival(a) for a in askers if a and refusals[a.uid].reason == Reason.NO_ROOM) if young else ()
    lost = (cache.calendar.entries[uid].since for uid in cache.calendar.lost | cache.calendar.clashing)
    since = min([_arrival(cache.bookings.get(rsvset.booking) or rsvset), *waiting, *lost])
    settling = {node.name: node.created + SETTLE_SECONDS for node in young if node.created > since}
    again = (time if time > now else now + SETTLE_SECONDS for time in settling.values())
    return sorted(settling), min(again, default=LATEST)


def withheld_from(cache: Cache, rsvset: ReservationSet, spans: Sequence[Span], now: float) -> list[str]:
    """The new nodes that the set does not get for these spans."""
    return withheld(cache, rsvset, now)[0] if can_wait(spans, now) else []


def _extra(cache: Cache, now: float) -> list[Node]:
    """The young nodes, without one for each node that has gone since they came."""
    young = [node for node in cache.nodes.values() if node.created > now - DRAIN_SECONDS]
    young.sort(key=lambda node: node.created, reverse=True)
    for gone_at in cache.calendar.nodes_gone_at:
        if young and young[-1].created <= gone_at:
            young.pop()
    return young


def _arrival(request: Booking | ReservationSet) -> float:
    return request.place.restored_at or request.created
