"""Keeping a reservation off the nodes whose maintenance falls within its life, if another node will do.

A new reservation is steered away from those nodes. An idle one that is on such a node moves, by the steps
in `moving.py`, as soon as there is room on a node that stays up for the rest of its life. Where every node
has its turn, there is no such node, so shortly before the downtime any node will do that outlasts it.
A move always ends on a node whose downtime begins later, so no reservation goes back and forth.

A new reservation takes such a node only if no other has room, but one that preempts or gathers chooses its
node without regard to maintenance. A reservation that expires before the downtime stays, and so does one that
must adopt a pod. One that has no lasting node to go to has the warning until the last hour before the
downtime. A move needs room that is free now, and makes no autoscaler add a node until the old one is
cordoned.
"""

from collections.abc import Iterator
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from dibs.model import Cache, Maintenance, Node, PendingPod, Reservation, ReservationInfo, steering, terms
from dibs.model.custom_resource import LATEST, instant
from dibs.scheduling import membership
from dibs.scheduling.capacity import until
from dibs.scheduling.context import Context
from dibs.scheduling.fit import resources
from dibs.scheduling.pod.avoiding import MOST_NAMED_NODES, Steered
from dibs.scheduling.reservation import asks

LAST_CALL_SECONDS = 3600


class Obstacle(StrEnum):
    """Why a reservation cannot move."""

    PINNED = "Pinned"
    IN_USE = "InUse"
    NO_ROOM = "NoRoom"


_ADVICE = {
    Obstacle.PINNED: "The reservation is tied to that node, and cannot move",
    Obstacle.IN_USE: "The reservation cannot move while its owners run there",
    Obstacle.NO_ROOM: "The reservation moves once a node that stays up has room for it",
}


class Downtime(NamedTuple):
    start: float
    end: float
    maintenance: Maintenance


class Refuge(NamedTuple):
    """The nodes that a reservation keeps off, and some of those that it could have instead."""

    shunned: set[str]
    usable: list[str]


def within_life(
    cache: Cache, reservation: Reservation, maintenance: Maintenance, now: float
) -> Downtime | None:
    """The present or next window of the maintenance, if the reservation lives to see it."""
    window = maintenance.times.window(now) if maintenance.times else None
    end = until.of_reservation(cache, reservation)
    return Downtime(*window, maintenance) if window and window.start < end else None


def ahead_of(cache: Cache, info: ReservationInfo, now: float) -> Downtime | None:
    """The first downtime of the reservation's node within the reservation's life."""
    covering = cache.maintenance.on_node(info.node) if info.node else ()
    downtimes = (within_life(cache, info.reservation, maintenance, now) for maintenance in covering)
    return min(filter(None, downtimes), key=lambda down: (down.start, down.maintenance.name), default=None)


def tie(info: ReservationInfo) -> Obstacle | None:
    """What keeps the reservation on its node, whatever room there is elsewhere."""
    if info.reservation.pinned or info.reservation.must_adopt:
        return Obstacle.PINNED
    return Obstacle.IN_USE if info.owners else None


def horizons(cache: Cache, reservation: Reservation, downtime: Downtime, now: float) -> list[float]:
    """Until when another node must stay up to be worth the move, the better choice first."""
    end = until.of_reservation(cache, reservation)
    return [end, downtime.end] if downtime.start - LAST_CALL_SECONDS <= now and downtime.end < end else [end]


def down_before(cache: Cache, horizon: float, now: float) -> set[str]:
    """The nodes that are down at some time between now and the horizon."""
    return {
        name
        for maintenance in cache.maintenance.values()
        if maintenance.times and (window := maintenance.times.window(now)) and window.start < horizon
        for name in cache.nodes_under(maintenance)
    }


def usable_nodes(cache: Cache, reservation: Reservation, shunned: set[str], now: float) -> Iterator[Node]:
    """The other nodes that have room for the reservation now, and that it may have."""
    node_filter = asks.NodeFilter(cache, reservation, now)
    roomy = resources.nodes_for(cache, cache.with_share(reservation)).values()
    return (node for node in roomy if node.name not in shunned and not node_filter.turned_down(node))


def awaits_replanning(cache: Cache, uid: str, at: float) -> bool:
    """Whether the calendar has yet to move a set that it plans on a node which is down at this time."""
    rsvset, entry = cache.sets.get(uid), cache.calendar.entries.get(uid)
    if not (rsvset and entry and rsvset.live and (stored := rsvset.confirmation)):
        return False
    is_confirmed_then = not entry.lost and at < (stored.checked or LATEST)
    return is_confirmed_then and not rsvset.spec_error


def waits_for_calendar(cache: Cache, info: ReservationInfo, now: float) -> bool:
    """Whether bookings must still leave the nodes of its maintenance. They have first call on the room."""
    if info.reservation.set in cache.calendar.entries or not (downtime := ahead_of(cache, info, now)):
        return False
    start, timelines = max(downtime.start, now), cache.calendar.nodes
    booked = timelines.keys() & cache.nodes_under(downtime.maintenance).keys()
    uses = (use for name in booked for use in timelines[name].between(start, downtime.end))
    return any(awaits_replanning(cache, use.key, max(use.start, start)) for use in uses)


def way_out(cache: Cache, info: ReservationInfo, now: float) -> Refuge | None:
    """Where the reservation can go, if maintenance gives it cause to move."""
    if (downtime := ahead_of(cache, info, now)) is None or tie(info) or waits_for_calendar(cache, info, now):
        return None
    return _refuge(cache, info.reservation, horizons(cache, info.reservation, downtime, now), now)


def preferred(cache: Cache, info: ReservationInfo, ctx: Context) -> Refuge | None:
    """Where a reservation that needs a node goes first. None if it takes any node."""
    if not cache.maintenance:
        return None
    reservation, now = info.reservation, ctx.now
    end = until.of_reservation(cache, reservation)
    if own := membership.own_node(cache, reservation):
        # The calendar has promised it a node that stays up, so it settles for no other.
        shunned = down_before(cache, end, now)
        return Refuge(shunned, [] if own in shunned else [own]) if shunned else None
    if (rsvset := cache.sets.get(reservation.set)) and rsvset.confirmation and rsvset.confirmation.lost:
        # A hold on a node that goes down would keep the set from the nodes that the calendar finds later.
        return Refuge(shunned, []) if (shunned := down_before(cache, end, now)) else None
    if ctx.memory.ask_refused or any(ask.unschedulable for ask in (*info.asks, *info.moving)):
        return None
    return _refuge(cache, reservation, [end, min(end, now + LAST_CALL_SECONDS)], now)


def steer(pod: PendingPod, refuge: Refuge) -> Steered:
    """The pod, kept off the shunned nodes. If those are too many to name, it names usable nodes instead."""
    # Each of the pod's own terms gets a copy of the names.
    most = max(MOST_NAMED_NODES // len(terms.node_terms(pod.spec) or [{}]), 1)
    if len(refuge.shunned) <= most or not refuge.usable:
        off = (steering.by_name("NotIn", name)["matchFields"][0] for name in sorted(refuge.shunned))
        allowed = [{"matchFields": list(off)}]
    else:
        allowed = [steering.by_name("In", name) for name in sorted(refuge.usable[:most])]
    return Steered(steering.narrowed(pod, allowed), str(allowed))


def warning(cache: Cache, info: ReservationInfo, now: float) -> str:
    """What to tell a reservation that cannot get out of the way of maintenance."""
    if info.node is None or (downtime := ahead_of(cache, info, now)) is None:
        return ""
    if not tie(info) and waits_for_calendar(cache, info, now):
        return ""
    if way_out(cache, info, now) and not any(ask.unschedulable for ask in info.moving):
        return ""
    return (
        f"Node {info.node.name} is down for maintenance {downtime.maintenance.name} from "
        f"{instant(downtime.start)} to {instant(downtime.end)}. {_ADVICE[tie(info) or Obstacle.NO_ROOM]}"
    )


def deadlines(cache: Cache, info: ReservationInfo, now: float) -> list[float]:
    """When time alone changes where the reservation may go, or what it is told."""
    downtime = ahead_of(cache, info, now)
    return [downtime.start - LAST_CALL_SECONDS, downtime.end] if downtime else []


def _refuge(cache: Cache, reservation: Reservation, horizons: list[float], now: float) -> Refuge | None:
    for horizon in dict.fromkeys(horizons):
        if not (shunned := down_before(cache, horizon, now)):
            return None
        if usable := list(islice(usable_nodes(cache, reservation, shunned, now), MOST_NAMED_NODES)):
            return Refuge(shunned, [node.name for node in usable])
    return None
