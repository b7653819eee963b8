"""Getting ready for a handover: which owners go in together, and what they need first.

Up to 32 owners share one bridge, one new hold and one status. They are bound four at a time, with one Event
for each four, and under load Events wait up to 20 s behind bindings. A lone owner waits for no other, and one
whose devices DRA serves goes alone.
"""

from collections.abc import Sequence

from dibs.api import Role, names
from dibs.model import Amounts, Cache, PendingPlaceholder, Pod, ReservationInfo, amounts
from dibs.scheduling import actions
from dibs.scheduling.actions import (
    Action,
    Create,
    Delete,
    ForgetPod,
    RequeueAt,
)
from dibs.scheduling.conditions import Reason
from dibs.scheduling.context import Context
from dibs.scheduling.fit import filters, resources, volumes
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.lending import loans, victims
from dibs.scheduling.pod import eligibility
from dibs.scheduling.pod.schedule import Outcome
from dibs.scheduling.reservation import asks, handover, pod_slots

TOP_UP_SECONDS = 10
MOST_OWNERS = 32  # under one bridge


def advance(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    """The batch is whoever is ready now, so a lone owner waits for no other."""
    assumed = cache.assumed.by_holder[info.reservation.uid]
    for top_up in info.top_ups:
        if assumed.keys().isdisjoint(top_up.for_pods):
            return Delete(top_up)
    batch, waiting = list[Pod](), list[Pod]()
    for pod in assumed.values():
        if refusal := _refusal(cache, info, pod, [*batch, *waiting], ctx):
            if not batch:
                return refusal
            break  # It is judged again once those before it are in.
        if volumes.unbound(cache, pod):
            if not batch and (action := provision(cache, pod, ctx)):
                return action
        elif not pod.borrows and victims.must_wait(cache, info, pod, batch, waiting):
            waiting.append(pod)
        elif _needs_devices(cache, pod):
            batch = batch or [pod]  # Devices move to one owner at a time.
            break
        else:
            batch.append(pod)
        if len(batch) == MOST_OWNERS:
            break
    if batch:
        return _hand_over(cache, info, batch, ctx)
    message = f"its room is lent, and comes back within {info.reservation.status.reclaim_within}"
    return ctx.first(pod_condition(cache, cache.pods[pod.uid], Outcome.RECLAIM, message) for pod in waiting)


def _refusal(
    cache: Cache, info: ReservationInfo, pod: Pod, batch: list[Pod], ctx: Context
) -> ForgetPod | None:
    own = cache.matcher.reservations_of(pod, pod.uid)
    moved = info.node is None or info.node.name != pod.node
    if moved or not (pod.borrows or info.reservation.uid in own) or volumes.unready(cache, pod):
        return ForgetPod(pod)
    if pod.borrows:
        unfit_reason = loans.unfit_reason(cache, info, pod, batch, ctx.now)
    else:
        fit = filters.Filter(cache, pod, own)
        unfit_reason = eligibility.unfit_reason(cache, info, pod, info.ahead_of(pod, batch), fit, ctx.now)
    if unfit_reason:
        return ForgetPod(pod)
    if ctx.backing_off:
        detail = f"{Reason.HOLD_REFUSED}: {ctx.memory.last_error}"
        return ForgetPod(pod, UnfitReason("failing to hand over", detail))
    return None


def _needs_devices(cache: Cache, pod: Pod) -> bool:
    has_claims = pod.pending is not None and bool(pod.pending.resource_claims)
    return has_claims or cache.nodes[pod.node].serves_by_dra(pod.requests)


def provision(cache: Cache, pod: Pod, ctx: Context) -> Action | None:
    """Get an assumed pod its volumes: those that exist in reach of its node, or else new ones there."""
    if pairs := volumes.to_bind(cache, pod, cache.nodes[pod.node]):
        return actions.BindVolumes(pod, pairs)
    claims = volumes.unbound(cache, pod)
    for claim in claims:
        if volumes.unsettled(cache, claim):
            if claim.key in ctx.memory.selected:
                # Removing the annotation is how a provisioner asks for another node.
                detail = f"claim {claim.key} on {pod.node}"
                return ForgetPod(pod, UnfitReason("turned down by the volume's provisioner", detail))
            return actions.SelectNode(claim, pod.node)
    message = f"waiting for the volume of claim {claims[0].key} on node {pod.node}"
    return pod_condition(cache, cache.pods[pod.uid], Outcome.VOLUMES, message)


def pod_condition(cache: Cache, pod: Pod, reason: str, message: str) -> actions.SetPodCondition | None:
    said = pod.pending is not None and (pod.pending.reason, pod.pending.message) == (reason, message)
    return (
        actions.SetPodCondition(pod, reason, message)
        if cache.config.only_dibs_binds(pod) and not said
        else None
    )


def _hand_over(cache: Cache, info: ReservationInfo, batch: list[Pod], ctx: Context) -> Action:
    """Each owner gets the top-up that it needs, and those at the front that have theirs go in."""
    spare = pod_slots.spare(cache, cache.nodes[batch[0].node], info.reservation.uid)
    left, outgoing, ready = amounts.of(info.holds), [*info.holds], list[Pod]()
    wait: Action | None = None
    for pod in batch[: max(spare, 1)]:
        top_ups = [each for each in info.top_ups if pod.uid in each.for_pods]
        have = amounts.total([left, amounts.of(top_ups)])
        missing = amounts.subtract(amounts.resources(pod.requests), have)
        left = amounts.subtract(have, pod.requests)
        if asked := next((e for e in top_ups if isinstance(e, PendingPlaceholder) and not e.node), None):
            wait = wait or _await(cache, asked, pod, ctx)
        elif missing or not (outgoing or top_ups):  # A bridge needs some pod to cover.
            if ready and len(outgoing) == len(info.holds):
                break  # Those that the holds have room for do not depend on a top-up, which may be refused.
            return _top_up(info, pod, missing, top_ups)
        elif not wait:
            outgoing += top_ups
            ready.append(pod)
    if wait and not ready:
        return wait
    # Host ports go first, as the owners may need them. A top-up that is only a pod slot goes last.
    outgoing.sort(key=lambda pod: (not amounts.ports(pod.requests), not pod.requests))
    if not spare and _needs_slot(info, ready[0], outgoing):
        return _top_up(info, ready[0], {}, [each for each in outgoing if each.role is Role.TOP_UP])
    return handover.create_bridge(info.reservation, outgoing, ready)


def _top_up(info: ReservationInfo, pod: Pod, missing: Amounts, earlier: Sequence[Pod]) -> Create:
    priority = min(pod.priority, names.HIGHEST_PRIORITY)
    seed = " ".join([pod.uid, *(each.uid for each in earlier)])
    like = asks.only_at(pod.node, [{"operator": "Exists"}])
    return Create(Role.TOP_UP, info.reservation, seed, missing, like, priority=priority, for_pods=(pod.uid,))


def _needs_slot(info: ReservationInfo, pod: Pod, outgoing: Sequence[Pod]) -> bool:
    """Whether the remainder's hold has no pod slot, unless a top-up keeps one."""
    share = amounts.min_each(amounts.of(outgoing), info.wanted)
    if not handover.keeps_remainder(info.reservation, share, [pod]):
        return False
    *first, last = outgoing
    needs_last = amounts.ports(last.requests) or resources.lacking(pod.requests, amounts.of(first))
    return not first or bool(needs_last)


def _await(cache: Cache, top_up: PendingPlaceholder, pod: Pod, ctx: Context) -> Action:
    if top_up.unschedulable:
        # A bridge makes the node look fuller than it is, so that refusal is not the last word.
        bridged = not all(each.closes_node for each in cache.pods.bridges[pod.node].values())
        needs = amounts.describe(top_up.requests) or "a pod slot"
        detail = f"{needs} on {pod.node}: {top_up.pending.message}"
        return ForgetPod(pod, UnfitReason("refused a top-up by kube-scheduler", detail, transient=bridged))
    deadline = top_up.created + TOP_UP_SECONDS
    if ctx.now >= deadline:
        return ForgetPod(pod, UnfitReason("waiting for kube-scheduler to place a top-up", transient=True))
    return RequeueAt(deadline)
