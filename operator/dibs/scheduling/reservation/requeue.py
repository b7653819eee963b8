"""When to reconcile a reservation again, although no event about it has come."""

import math
from collections.abc import Hashable

from dibs.model import Cache, ReservationInfo, pods, terms
from dibs.model.custom_resource import seconds
from dibs.scheduling import membership
from dibs.scheduling.actions import Recheck
from dibs.scheduling.conditions import WARNING, Reason
from dibs.scheduling.context import Context
from dibs.scheduling.lending import terms as lending_terms
from dibs.scheduling.reservation import asks, downtime, job_end, phase, tenure

SECONDS = 2
# For what means looking at every node.
SCAN_SECONDS = 5
PREEMPTION_SECONDS = 0.5


def next_deadline(cache: Cache, info: ReservationInfo, ctx: Context) -> float:
    reservation, memory = info.reservation, ctx.memory
    times = [
        reservation.deadline or 0,
        seconds(reservation.status.expires_at),
        job_end.due(cache, reservation),
        lending_terms.begins_at(cache, reservation),
    ]
    times += [memory.retry_at, memory.ask_at, memory.nomination_due, *memory.unevictable.values()]
    times += [bridge_due(cache, reservation.uid, ctx), *(a.created + phase.ANSWER_SECONDS for a in info.asks)]
    times += tenure.deadlines(cache, reservation)
    times += downtime.deadlines(cache, info, ctx.now)
    if info.closes_node:
        times.append(ctx.settled_at)
    if info.preempting or info.nominees:
        times.append(ctx.now + PREEMPTION_SECONDS)
    return min((each for each in times if each > ctx.now), default=math.inf)


def bridge_due(cache: Cache, holder: str, ctx: Context) -> float:
    """When the first of its bridges that are done may be released."""
    own = pods.placeholders(cache.pods.of_holder[holder].values())
    return min((each.done_at for each in own if each.done_at), default=math.inf) + ctx.linger


def recheck(cache: Cache, info: ReservationInfo, ctx: Context, makes_room: bool) -> Recheck | None:
    """For a reservation that waits for something anywhere in the cluster, such as room on any node."""
    reservation, pending = info.reservation, (*info.asks, *info.moving)
    steered = ctx.memory.new_nodes or terms.section(reservation.template.spec, "podAffinity")
    if (
        (info.holds and membership.in_too_big_gang(cache, reservation))  # for a pod to give way to
        or (info.shortfall and info.node and not info.asks)  # for a preemptor to settle
        or any(steered or ask.avoid for ask in pending)  # for a node to become usable
        or downtime.waits_for_calendar(cache, info, ctx.now)
    ):
        return Recheck((SECONDS, _key(cache, info, ctx)), SECONDS)
    if info.shortfall and (reservation.gathers or makes_room):
        return Recheck(_key(cache, info, ctx), SCAN_SECONDS)
    # For a booking to go, or for room on a node that stays up or that its owners are on.
    warned = reservation.condition(WARNING).reason in (Reason.EXTENSION_CUT, Reason.MAINTENANCE)
    if warned or info.left_behind or tenure.gives_way_at(cache, reservation):
        return Recheck(reservation.uid, SCAN_SECONDS)
    return None


def _key(cache: Cache, info: ReservationInfo, ctx: Context) -> Hashable:
    """Reservations that have never had a node differ only in what they ask for."""
    reservation = info.reservation
    past = reservation.last_node or ctx.memory.avoid or ctx.memory.last_error
    if past or info.node or info.bridges or info.preempting or reservation.pre_allocates:
        return reservation.uid
    return (
        cache.signature(asks.as_admitted(cache, reservation)),
        (asks.priority(cache, reservation), reservation.gathers, reservation.set),
        *((ask.unschedulable, ask.avoid) for ask in info.asks),
    )
