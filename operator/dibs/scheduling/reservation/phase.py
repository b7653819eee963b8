"""Which phase a reservation is in, and why."""

from dibs.api import names
from dibs.api.reservation import Phase
from dibs.model import Cache, Node, Pod, ReservationInfo, amounts
from dibs.model.chains import gaps
from dibs.model.custom_resource import LATEST, instant
from dibs.scheduling import membership
from dibs.scheduling.capacity import left_behind
from dibs.scheduling.conditions import Reason
from dibs.scheduling.context import Context
from dibs.scheduling.fit.devices import filter as device_filter
from dibs.scheduling.lending import terms
from dibs.scheduling.queues import extensions, quota
from dibs.scheduling.reservation import asks, downtime, job_end, moving, placement, status, tenure
from dibs.scheduling.reservation.status import PhaseResult

# kube-scheduler usually answers within milliseconds. Reporting the wait would only cost a write.
ANSWER_SECONDS = 2
REPLACED = "Its set's template was edited, so it takes no owner and is being replaced"


def first_owner(info: ReservationInfo, ctx: Context) -> Pod | None:
    return (info.used_by or ctx.memory.first_owner) if info.reservation.once else None


def ending(cache: Cache, info: ReservationInfo, ctx: Context) -> PhaseResult | None:
    reservation = info.reservation
    cut = extensions.of_reservation(cache, reservation, ctx.now)
    if owner := first_owner(info, ctx):
        message = f"Handed over to pod {owner.title}"
        return PhaseResult(Phase.SUCCEEDED, Reason.SUCCEEDED, message, owner.node, cut=cut)
    if cut and ctx.now >= cut.end:
        return PhaseResult(Phase.EXPIRED, Reason.EXTENSION_CUT, cut.message, reservation.node, cut=cut)
    if reservation.deadline is not None and ctx.now >= reservation.deadline:
        message = f"Expired at {instant(reservation.deadline)}"
        return PhaseResult(Phase.EXPIRED, Reason.EXPIRED, message, reservation.node)
    if message := job_end.message(cache, reservation, ctx.now):
        return PhaseResult(Phase.EXPIRED, Reason.JOB_ENDED, message, reservation.node)
    if reservation.fatal_error:
        message = f"{reservation.fatal_error}. Delete the reservation and apply it again.".replace("?.", "?")
        return PhaseResult(Phase.FAILED, Reason.INVALID_SPEC, message)
    node = reservation.last_node
    # Without a node, the template may have been edited since. A host name may lack the node name's domain.
    pinned_there = reservation.node or reservation.pinned.partition(".")[0] == node.partition(".")[0]
    if node and node not in cache.nodes and reservation.pinned and pinned_there:
        message = f"Node {node}, to which the template is pinned, was deleted"
        return PhaseResult(Phase.FAILED, Reason.NODE_DELETED, message, node)
    return None


def current(
    cache: Cache, info: ReservationInfo, ctx: Context, making_room: PhaseResult | None
) -> PhaseResult | None:
    """The phase and reason of a live reservation. None until kube-scheduler or its queue has answered.

    `making_room` is what to report while it preempts or gathers.
    """
    node = info.node if info.has_room else None
    will_do = not info.shortfall or cache.calendar.keeps_rest(info.reservation.set)
    if node and (info.reservation.phase == Phase.AVAILABLE or will_do):
        found = _placed(cache, info, node, ctx)._replace(downtime=downtime.warning(cache, info, ctx.now))
    elif making_room:
        found = making_room
    elif pending := _pending(cache, info, ctx):
        found = PhaseResult(Phase.PENDING, *pending, node.name if node else "")
    else:
        return None
    if info.reservation.set:  # A set warns for its members.
        return found
    return found._replace(
        capped=asks.capped(cache, info.reservation),
        gap=gaps.warning(cache.chains, info.reservation.rules),
        cut=extensions.of_reservation(cache, info.reservation, ctx.now),
    )


def _placed(cache: Cache, info: ReservationInfo, node: Node, ctx: Context) -> PhaseResult:
    needed = tenure.needed_from(cache, info.reservation, node, ctx.now)
    within = f"{wait}s" if (wait := terms.longest_wait(cache, info, ctx.now)) else ""
    if cause := moving.unusable(cache, info, node):
        waits = any(ask.unschedulable for ask in info.moving)
        then = ". It moves once another node has room" if waits else ""
        reason, message = Reason.NODE_UNAVAILABLE, cause + then
    elif info.shortfall:
        cause = ctx.memory.last_error or info.unschedulable or "dibs takes it back when it is free"
        reason, message = (
            Reason.SHORTFALL,
            f"Not held on {node.name}: {amounts.describe(info.shortfall)}. {cause}",
        )
    elif info.reservation.spec_error:
        reason, message = Reason.INVALID_SPEC, f"Held, but it takes no owner: {info.reservation.spec_error}"
    elif refusal := ctx.memory.bridge_refusal or cache.refusal:
        reason, message = Reason.HOLD_REFUSED, f"Held on {node.name}, but no owner can be let in: {refusal}"
    else:
        reason, message = Reason.AVAILABLE, f"Holds {amounts.describe(info.amount)} on {node.name}"
        message += f" {tenure.notice(needed)}" if needed < LATEST else ""
        message += f". {status.lending_notice(within)}" if within else ""
        message += f". {REPLACED}" if membership.outdated(cache, info.reservation) else ""
    message += left_behind.remark(cache, info)
    held_until = tenure.held_until(cache, info.reservation, needed)
    return PhaseResult(
        Phase.AVAILABLE, reason, message, node.name, held_until=held_until, reclaim_within=within
    )


def _pending(cache: Cache, info: ReservationInfo, ctx: Context) -> tuple[Reason, str] | None:
    reservation = info.reservation
    if membership.outdated(cache, reservation):
        return Reason.DELETING, REPLACED
    gave_way = ctx.memory.hold_preempted or reservation.reason == Reason.PREEMPTED
    failing = reservation.spec_error or ctx.memory.last_error
    if gave_way and not failing and membership.is_preemptible(cache, reservation):
        refusal = next((f" {ask.pending.message}" for ask in info.asks if ask.pending.message), "")
        message = f"Its hold on {reservation.last_node} gave way to a higher priority.{refusal}"
        return Reason.PREEMPTED, message
    if reservation.phase == Phase.AVAILABLE:
        node = cache.nodes.get(reservation.node)
        if cause := node.unavailable if node else "gone":
            return Reason.NODE_UNAVAILABLE, f"Node {reservation.node} is {cause}; placing it anew"
        if 0 < tenure.gives_way_at(cache, reservation) <= ctx.now:
            return (
                Reason.HOLD_LOST,
                f"Its room on {reservation.node} went to a confirmed window; asking again",
            )
        return Reason.HOLD_LOST, f"The hold on {reservation.node} is gone; asking for it again"
    if reservation.spec_error:
        return Reason.INVALID_SPEC, reservation.spec_error
    if error := device_filter.template_error(cache, reservation) or cache.devices.in_use(reservation):
        return Reason.UNUSABLE_CLAIM, error
    if missing := asks.missing_class(cache, reservation):
        return Reason.MISSING_CLASS, missing
    if not quota.admitted(cache, reservation):
        wait = cache.admissions.waits.get(reservation.uid)
        return (Reason(wait[0]), wait[1]) if wait else None
    if ctx.memory.last_error:
        return Reason.HOLD_REFUSED, ctx.memory.last_error
    if reservation.must_adopt and not info.asks:
        by_label = f"has the label {names.PRE_ALLOCATABLE}"
        wanted = by_label if reservation.cluster_mode else "matches an owner's labelSelector"
        return Reason.NOTHING_TO_ADOPT, f"No running pod {wanted} and fits"
    for ask in info.asks:
        if ask.pending.message:
            avoided = placement.avoided(cache, info, ctx)
            reason = Reason.RESOURCE_NOT_LISTED if avoided.unlisted else Reason.UNSCHEDULABLE
            return reason, asks.refusal(ask, avoided) + device_filter.no_victims(cache, reservation)
        if ctx.now < ask.created + ANSWER_SECONDS:
            return None
    return Reason.PLACING, "Waiting for kube-scheduler to place the hold"
