"""Getting from kube-scheduler what a reservation lacks, and keeping what it grants.

An ask has its reservation's priority, and is swapped for a hold once it is bound. To ask at the hold's
priority would take room that others had cleared by preemption.
"""

from dataclasses import replace

from dibs.api import Role
from dibs.model import Amounts, Cache, Placeholder, Pod, ReservationInfo, amounts, steering, terms
from dibs.scheduling import membership
from dibs.scheduling.actions import Action, Create, Delete, EndLoan, RequeueAt
from dibs.scheduling.context import Context
from dibs.scheduling.fit import resources
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.pod import avoiding
from dibs.scheduling.pod.avoiding import Avoided
from dibs.scheduling.queues import quota
from dibs.scheduling.reservation import asks, downtime, handover, tenure

PACKING_SECONDS = 3


def lacks(info: ReservationInfo) -> Amounts:
    return amounts.subtract(info.wanted, amounts.of(info.holds))


def contested(cache: Cache, node: str, ctx: Context) -> bool:
    """Whether a preemptor is on its way to the node. Taking its room would make it evict the next owner."""
    return ctx.now < ctx.memory.nomination_due or any(not p.role for p in cache.pods.nominated[node].values())


def avoided(cache: Cache, info: ReservationInfo, ctx: Context) -> Avoided:
    unfit = asks.NodeFilter(cache, info.reservation, ctx.now).turned_down
    found = avoiding.find(cache, [*info.asks, *info.moving], ctx.memory, unfit)
    if (last := info.reservation.last_node) and contested(cache, last, ctx):
        found.nodes[last] = UnfitReason("claimed by a preemptor")
    return found


def discard(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    """Drop the holds that are of no use."""
    reservation = info.reservation
    # The holds that it moves from stay until the new room has been judged, and is safe from preemption.
    if not any(hold.role is Role.ASK and hold.replaces for hold in info.holds):
        for orphan in info.orphans:
            return Delete(orphan)
        for borrower in info.former_borrowers:
            return EndLoan(borrower)
    if info.node is None:
        return None
    for hold in info.holds:
        if not info.occupants and asks.is_outdated(cache, reservation, hold):
            return Delete(hold)
        alone = len(info.holds) == 1 and not info.occupants
        if hold.role is Role.ASK and (
            info.node.unavailable
            or (alone and asks.NodeFilter(cache, reservation, ctx.now).turned_down(info.node))
        ):
            return Delete(hold, avoid=True)
    return None


def swap_ask_for_hold(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    if not (ask := next((hold for hold in info.holds if hold.role is Role.ASK), None)):
        return None
    # The bridge would make the node look full to the asks that should follow this one there.
    if ctx.now < ask.created + PACKING_SECONDS and membership.siblings_being_packed(cache, info.reservation):
        return RequeueAt(ctx.now + 0.1)
    return merge_holds(cache, info, ctx)


def merge_holds(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    """Swap the holds for one of the right priority and size."""
    if info.node is None or not info.node.takes_holds or not info.holds:
        return None
    right = (
        Role.HOLD,
        cache.config.movable(info.reservation),
        membership.is_preemptible(cache, info.reservation),
    )
    kinds = [(hold.role, hold.movable, hold.yields) for hold in info.holds]
    # Each hold keeps a pod slot too, which a nominee may need.
    merged = set(kinds) == {right} if info.nominees else kinds == [right]
    excess = amounts.subtract(info.kept, info.wanted)
    return None if merged and not excess else handover.create_bridge(info.reservation, info.holds)


def dry_run_bridge(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    """While its bridges are refused the webhook sends it no owner, so only a dry run can show a change."""
    if ctx.memory.bridge_refusal and (outgoing := info.holds or info.occupants[:1]):
        return replace(handover.create_bridge(info.reservation, outgoing), dry_run=True)
    return None


def blocked(cache: Cache, info: ReservationInfo) -> bool:
    """Whether it may not ask for a node now."""
    reservation = info.reservation
    # Beside an ask that is nominated, a second could take the room that was cleared for someone else.
    nominated = any(each.nominated for each in info.preempting)
    unusable = reservation.spec_error or asks.missing_class(cache, reservation)
    unusable = unusable or cache.devices.in_use(reservation)
    return bool(unusable) or nominated or not asks.may_ask(cache, reservation)


def ask(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    if any(bridge.uid in pod.for_pods for pod in info.asks for bridge in info.bridges):
        return None  # That one asks for the devices under a window's bridge.
    barred = blocked(cache, info) if info.node is None else not quota.admitted(cache, info.reservation)
    wanted = None if barred else _wanted(cache, info, ctx)
    for pod in info.asks:
        return None if serves(pod, wanted, info) else Delete(pod)
    return wanted


def serves(pod: Placeholder, wanted: Create | None, info: ReservationInfo) -> bool:
    """Whether an ask that waits is the one that dibs would make now."""
    if wanted is None or not info.reservation.matches_template(pod):
        return False
    # Karpenter adds no node for a pod that so much as prefers a node by name.
    last = info.reservation.last_node
    if pod.unschedulable and _prefers(pod, last) and not _prefers(wanted.like, last):
        return False
    made = pod.name, pod.requests, pod.priority, pod.avoid
    return made == (wanted.name, wanted.requests, wanted.priority, wanted.avoid)


def _prefers(pod: Pod, node: str) -> bool:
    preferred = terms.section(pod.spec, "nodeAffinity").get(terms.PREFERRED) or ()
    return any(each["preference"] == steering.by_name("In", node) for each in preferred)


def _wanted(cache: Cache, info: ReservationInfo, ctx: Context) -> Create | None:
    reservation = info.reservation
    if not (missing := lacks(info)) or ctx.now < ctx.memory.ask_at:
        return None
    if tenure.share_granted_until(cache, reservation) <= ctx.now:
        return None  # The next admission cycle takes the share back.
    if info.node and (info.occupants or info.holds):
        preempted = any(pod.preempted for pod in info.occupants)
        if info.node.unavailable or preempted or contested(cache, info.node.name, ctx):
            return None
        like = asks.only_at(info.node.name, asks.as_admitted(cache, reservation).spec["tolerations"])
        priority = asks.priority(cache, reservation)
        return Create(Role.ASK, reservation, info.node.name, missing, like, priority=priority)
    return None if reservation.must_adopt else anywhere(cache, info, missing, ctx)


def anywhere(
    cache: Cache, info: ReservationInfo, missing: Amounts, ctx: Context, refuge: downtime.Refuge | None = None
) -> Create:
    """An ask for any node that suits the reservation. With a `refuge`, only for a node of that."""
    reservation = info.reservation
    owner = asks.expected_owner(cache, reservation)
    action = Create(Role.ASK, reservation, "", missing, owner, priority=asks.priority(cache, reservation))
    avoid, unfit = avoided(cache, info, ctx), asks.NodeFilter(cache, reservation, ctx.now).turned_down
    like, seed = avoiding.steer(cache, owner, missing, avoid, unfit)
    last = cache.nodes.get(reservation.last_node)
    full = last and resources.shortage(last, resources.occupants(cache, last), missing)
    if last and last.name not in avoid.nodes and not (full or unfit(last)):
        like = steering.preferring(like, steering.by_name("In", last.name))
    groups = asks.steering_rules(cache, reservation)
    if refuge := refuge or downtime.preferred(cache, info, ctx):
        like, steered_by = downtime.steer(like, refuge)
        seed += steered_by
    return replace(action, seed=f"{groups or ''}{seed}", like=like, avoid=tuple(sorted(avoid.nodes)))
