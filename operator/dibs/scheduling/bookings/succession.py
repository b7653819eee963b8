"""The edge between two windows: room is given up only once the next window has closed the node.

Room that came free any earlier would go to a waiting pod. So whatever ends on a node keeps its holds, and
owners are not evicted, for as long as a confirmed window there is on its way to closing. That wait has no
timeout. It ends when the window has closed its nodes, or when something shows that it cannot.

An owner may also leave by itself at the edge, so a bridge covers its room from shortly before.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

from dibs.api import Purpose, Role
from dibs.model import Cache, Pod, Reservation, ReservationInfo, ReservationSet, pods
from dibs.model.bookings.calendar import ASSUMED
from dibs.model.custom_resource import LATEST, instant
from dibs.scheduling.actions import Action, RequeueAt
from dibs.scheduling.bookings import clearing
from dibs.scheduling.capacity import successors, until
from dibs.scheduling.context import Context
from dibs.scheduling.devices import windows
from dibs.scheduling.reservation import asks, departures, tenure

POLL_SECONDS = 0.05
# An owner's room is covered from this long before the next window. The bridge makes its node look fuller.
COVER_SECONDS = 30


def awaited(cache: Cache, nodes: Iterable[str], own: str, now: float) -> set[str]:
    """Return those of the nodes that a window, other than one of the set `own`, has yet to close."""
    keys = {node: _windows_at(cache, node, now) - {own} for node in set(nodes)}
    coming = {key for key in set[str]().union(*keys.values()) if _has_yet_to_close(cache, key, now)}
    return {node for node, here in keys.items() if here & coming}


def dispensable(cache: Cache, members: list[Reservation], own: str, now: float) -> list[Reservation]:
    """Return the members of the set `own` whose room no other window is about to take over."""
    nodes = awaited(cache, (member.node for member in members), own, now)
    return [member for member in members if member.node not in nodes]


def _windows_at(cache: Cache, node: str, moment: float) -> set[str]:
    timeline = cache.calendar.nodes.get(node)
    uses = timeline.between(moment, moment + POLL_SECONDS) if timeline else ()
    return {use.key for use in uses if cache.calendar.stands(use.key) or cache.calendar.keeps_rest(use.key)}


def _has_yet_to_close(cache: Cache, key: str, now: float) -> bool:
    if (rsvset := cache.sets.get(key)) is None:
        return key.startswith(ASSUMED)  # Its confirmation is being stored.
    window = rsvset.schedule.current(now + POLL_SECONDS) if rsvset.schedule else None
    if not (window and rsvset.live) or rsvset.spec_error:
        return False
    if rsvset.window_start != instant(window.start):
        return True
    if key in cache.admissions.waits or cache.calendar.denied.get(key) == rsvset.window_start:
        return False
    members = [member for member in cache.reservations.members[key].values() if member.live]
    return _lacks_members(rsvset, members) or any(_will_close(cache, member, now) for member in members)


def _lacks_members(rsvset: ReservationSet, live: list[Reservation]) -> bool:
    return len(live) + (rsvset.status.used or 0) + (rsvset.status.failed or 0) < rsvset.replicas


def _will_close(cache: Cache, member: Reservation, now: float) -> bool:
    info = cache.info(member.uid)
    if info.closes_node:
        return windows.awaits_scheduler(info)
    if info.has_room or member.spec_error or asks.missing_class(cache, member):
        return False
    return bool(info.holds) or clearing.can_close(cache, info, now)


def owners_to_cover(cache: Cache, info: ReservationInfo, now: float) -> list[Pod]:
    """Return the owners whose room another window is about to take over."""
    if not (info.owners and info.node and _is_at_edge(cache, info.reservation, info.node.name, now)):
        return []
    return [owner for owner in info.owners if not successors.carries_over(cache, owner, now)]


def _is_at_edge(cache: Cache, member: Reservation, node: str, now: float) -> bool:
    if not member.set or now < (end := until.of_reservation(cache, member)) - COVER_SECONDS:
        return False
    if now < end:
        return bool(_windows_at(cache, node, end) - _windows_at(cache, node, end - 2 * POLL_SECONDS))
    return bool(awaited(cache, [node], member.set, now))


def keep_room(cache: Cache, uid: str, ctx: Context) -> Action | None:
    """For a reservation that has ended. None lets it give everything back."""
    reservation, now = cache.reservations.get(uid), ctx.now
    if reservation is None or reservation.deleting or cache.assumed.by_holder[uid]:
        return None
    info, own = cache.info(uid), pods.placeholders(cache.pods.of_holder[uid].values())
    if cache.pods.closing[uid] or any(bridge.purpose is Purpose.HANDOVER for bridge in info.bridges):
        return None
    # No held claim stands for an owner's devices any more, so the bridge has to keep them.
    owners = [
        replace(pod, requests=cache.devices.with_claims([pod])) for pod in owners_to_cover(cache, info, now)
    ]
    if cover := ctx.first(departures.cover(cache, replace(info, owners=owners), owners, now)):
        return cover
    covered = (pod.node for pod in own if pod.purpose is Purpose.DEPARTURE)
    held = (pod.node for pod in own if pod.role is Role.HOLD and not pod.finished)
    if any(_is_at_edge(cache, reservation, node, now) for node in covered):
        return RequeueAt(max(until.of_reservation(cache, reservation), now + POLL_SECONDS))
    return RequeueAt(now + POLL_SECONDS) if awaited(cache, held, reservation.set, now) else None


def give_way(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    """Give up room that a confirmed window needs, once that window has closed the node."""
    return None if _waits_to_give_way(cache, info, ctx.now) else tenure.give_way(cache, info, ctx)


def _waits_to_give_way(cache: Cache, info: ReservationInfo, now: float) -> bool:
    reservation = info.reservation
    if not (info.node and info.holds_and_borrowers and 0 < tenure.gives_way_at(cache, reservation) <= now):
        return False
    return bool(awaited(cache, [info.node.name], reservation.set, now))


def due(cache: Cache, uid: str, now: float) -> float:
    """Return when this module has something to do for the reservation, although no event has come."""
    if (reservation := cache.reservations.get(uid)) is None:
        return math.inf
    if _waits_to_give_way(cache, info := cache.info(uid), now):
        return now + POLL_SECONDS
    end = until.of_reservation(cache, reservation) if reservation.set and info.owners else 0
    return next((time for time in (end - COVER_SECONDS, end) if now < time < LATEST), math.inf)
