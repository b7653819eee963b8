"""The next action for one reservation: that of the first rule in `RULES` which has one and may act now."""

import math
from collections.abc import Callable

from dibs.api import Purpose
from dibs.api.reservation import Phase
from dibs.model import Cache, Placeholder, Pod, ReservationInfo
from dibs.scheduling.actions import Action, RequeueAt, UpdateStatus
from dibs.scheduling.bookings import carry_over, clearing, relocation, succession, taking_back
from dibs.scheduling.conditions import Reason
from dibs.scheduling.context import Context
from dibs.scheduling.devices import plan as devices
from dibs.scheduling.devices import windows
from dibs.scheduling.lending import reclaim
from dibs.scheduling.pod import among_owners
from dibs.scheduling.preallocation import adoption, gathering
from dibs.scheduling.preemption import for_reservation
from dibs.scheduling.reservation import (
    departures,
    handover,
    moving,
    phase,
    placement,
    prepare_handover,
    requeue,
    status,
    teardown,
)
from dibs.scheduling.reservation.status import PhaseResult
from dibs.scheduling.sets import giving_way, replacement

DELETING = PhaseResult(Phase.PENDING, Reason.DELETING, "The reservation is being deleted")


def next_action(cache: Cache, uid: str, ctx: Context) -> Action:
    reservation = cache.reservations.get(uid)
    if reservation is None or reservation.ended:
        return tear_down(cache, uid, ctx)
    info = cache.info(uid)
    if reservation.deleting:
        return _update(info, DELETING, ctx) or tear_down(cache, uid, ctx)
    action = ctx.first(rule(cache, info, ctx) for rule in RULES) or RequeueAt()
    if not isinstance(action, RequeueAt):
        return action
    makes_room = bool(info.shortfall) and (
        for_reservation.allowed(cache, info) or clearing.closes(cache, info)
    )
    until = min(action.until, requeue.next_deadline(cache, info, ctx), succession.due(cache, uid, ctx.now))
    return RequeueAt(until, requeue.recheck(cache, info, ctx, makes_room))


def tear_down(cache: Cache, uid: str, ctx: Context) -> Action:
    action = (
        succession.keep_room(cache, uid, ctx)
        or teardown.give_back(cache, uid, ctx)
        or devices.advance(cache, uid, ctx)
        or teardown.retain(cache, uid, ctx)
    )
    if not isinstance(action, RequeueAt):
        return action
    return RequeueAt(min(action.until, succession.due(cache, uid, ctx.now)), action.recheck)


def end(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    if not (result := phase.ending(cache, info, ctx)):
        return None
    owners = info.owners or [*filter(None, [phase.first_owner(info, ctx)])]
    return UpdateStatus(info.reservation, status.render(info, result, ctx.now, owners))


def cover_departures(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    return ctx.first(departures.cover(cache, info, _soon_leaving(cache, info, ctx), ctx.now))


def _soon_leaving(cache: Cache, info: ReservationInfo, ctx: Context) -> list[Pod]:
    victims = among_owners.next_victims(cache, info, ctx) + reclaim.next_victims(cache, info, ctx.now)
    return victims + succession.owners_to_cover(cache, info, ctx.now)


def move_devices(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    action = devices.advance(cache, info.reservation.uid, ctx)
    waits_long = isinstance(action, RequeueAt) and (action == RequeueAt() or ctx.backing_off)
    return (report(cache, info, ctx) if waits_long else None) or action


def finish_bridges(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    def next_step(bridge: Placeholder) -> Action | None:
        if bridge.purpose is Purpose.PREEMPTION:
            return for_reservation.clear(cache, info, bridge, ctx)
        if bridge.purpose is Purpose.GATHERING and clearing.closes(cache, info):
            return taking_back.advance(cache, info, bridge, ctx) or windows.advance(cache, info, bridge, ctx)
        if bridge.purpose is Purpose.GATHERING:
            return gathering.advance(cache, info, bridge, ctx)
        if owners := departures.awaited(cache, info, bridge):
            return departures.wait(cache, bridge, owners, _soon_leaving(cache, info, ctx), ctx)
        elsewhere = info.node is None or info.node.name != bridge.node
        outdated = not (info.reservation.node or info.owners or info.reservation.matches_template(bridge))
        wanted = {} if elsewhere or outdated else placement.lacks(info)
        return handover.next_step(cache, info.reservation, bridge, wanted, ctx)

    return ctx.first(map(next_step, sorted(info.bridges, key=lambda each: -each.priority)))


def wait_under_bridge(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    if (split_at := departures.next_split(cache, info, ctx.now)) < math.inf:
        return RequeueAt(split_at)
    waits = (b.closes_node or b.done_at or departures.awaited(cache, info, b) for b in info.bridges)
    return (
        None
        if all(waits) and not cache.pods.closing[info.reservation.uid]
        else report(cache, info, ctx) or RequeueAt()
    )


def report_loss(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    lost_node = info.reservation.phase == Phase.AVAILABLE and info.node is None
    return report(cache, info, ctx) if info.reservation.ready or lost_node else None


def report(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    making_room = for_reservation.phase(info) or gathering.phase(cache, info)
    return _update(info, phase.current(cache, info, ctx, making_room), ctx)


def _update(info: ReservationInfo, result: PhaseResult | None, ctx: Context) -> UpdateStatus | None:
    if result and (wanted := status.render(info, result, ctx.now)) != info.reservation.status:
        return UpdateStatus(info.reservation, wanted)
    return None


RULES: tuple[Callable[[Cache, ReservationInfo, Context], Action | None], ...] = (
    end,  # A final phase is written before any room is given back, so it is never held twice.
    cover_departures,  # An owner's share is lost unless the bridge is there before the owner has gone.
    reclaim.withdraw,  # A borrower that is not bound yet need not be evicted.
    reclaim.advance,  # Victims have their bridges now, and an owner's time is running.
    move_devices,  # An owner's claims are allocated before the next rule binds it.
    carry_over.advance,  # The next rule would take the owners of the window before for strangers.
    finish_bridges,  # Steps 2 to 5 of a handover. Until they are done, the node looks fuller than it is.
    wait_under_bridge,  # A bridge that is stuck on a refused write keeps the room, so skip the later rules.
    placement.discard,  # An ask on a node that is of no use must not become a hold.
    for_reservation.let_preemptors_pass,  # The next rule's bridge would cost them a victim too many.
    placement.swap_ask_for_hold,  # A bound ask can be preempted until it has become a hold.
    report_loss,  # A loss is reported before it is repaired, so Ready=True never outlasts the hold.
    succession.give_way,  # A confirmed window comes before whatever was made to last into it.
    among_owners.advance,  # Evict owners for a nominee, after cover_departures has bridged their room.
    replacement.inherit,  # The room of a set's outdated member is better than an ask for new room.
    adoption.from_outside,  # With dibs.dev/adopt, running pods are better than an ask too.
    adoption.where_it_fits,  # With preAllocation, adopting a pod comes before asking as well.
    placement.ask,  # Ask kube-scheduler for whatever is still missing.
    moving.advance,  # Another node is tried only if the ask for this one has failed, or the node has.
    relocation.advance,  # A member with owners moves too, if the calendar has found it a spare node.
    giving_way.advance,  # A gang that cannot assemble gives up holds before it thinks of evicting anyone.
    for_reservation.advance,  # Preempt once the ordinary ask is refused.
    gathering.begin,  # Closing a node is the last resort, as it keeps everyone else out.
    clearing.begin,  # A member of a confirmed set closes a node too, once the ordinary ask is refused.
    taking_back.begin,  # It also closes the node that it is on, for a part that it has lost.
    report,  # Status comes before owners, which join only a reservation that is Available.
    prepare_handover.advance,  # Get what the owners need, and then take step 1 of the handover.
    placement.merge_holds,  # Merging or shrinking holds can wait until no owner does.
    placement.dry_run_bridge,  # It only shows whether the API server takes bridges again.
    clearing.evict,  # Last, as it mostly waits for a grace period to begin.
)
