"""Getting ready for a handover: the owner's volumes, and what it needs beyond the holds."""

from collections.abc import Sequence

from dibs.api import Role, names
from dibs.model import Cache, PendingPlaceholder, Pod, ReservationInfo, amounts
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
from dibs.scheduling.pod import eligibility
from dibs.scheduling.pod.schedule import Outcome
from dibs.scheduling.reservation import asks, handover

TOP_UP_SECONDS = 10


def advance(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    uid = info.reservation.uid
    assumed = cache.assumed.by_holder[uid]
    for top_up in info.top_ups:
        if top_up.for_pod not in assumed:
            return Delete(top_up)
    for pod in assumed.values():
        own = cache.matcher.reservations_of(pod, pod.uid)
        moved = info.node is None or info.node.name != pod.node
        if moved or uid not in own or volumes.unready(cache, pod):
            return ForgetPod(pod)
        fit = filters.Filter(cache, pod, own)
        if eligibility.unfit_reason(cache, info, pod, info.ahead_of(pod, ()), fit, ctx.now):
            return ForgetPod(pod)
        if ctx.backing_off:
            detail = f"{Reason.HOLD_REFUSED}: {ctx.memory.last_error}"
            return ForgetPod(pod, UnfitReason("failing to hand over", detail))
        if not volumes.unbound(cache, pod):
            return _hand_over(cache, info, pod, ctx)
        if action := provision(cache, pod, ctx):
            return action
    return None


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


def _hand_over(cache: Cache, info: ReservationInfo, pod: Pod, ctx: Context) -> Action:
    top_ups = [each for each in info.top_ups if each.for_pod == pod.uid]
    for top_up in top_ups:
        if isinstance(top_up, PendingPlaceholder) and not top_up.node:
            return _await(cache, top_up, pod, ctx)
    # Host ports go first, as the owner may need them. A top-up that is only a pod slot goes last.
    outgoing = sorted([*info.holds, *top_ups], key=lambda p: (not amounts.ports(p.requests), not p.requests))
    have = amounts.of(outgoing)
    missing = amounts.subtract(amounts.resources(pod.requests), have)
    if missing or not outgoing or _needs_slot(info, pod, outgoing):
        priority = min(pod.priority, names.HIGHEST_PRIORITY)
        seed = " ".join([pod.uid, *(each.uid for each in top_ups)])
        like = asks.only_at(pod.node, [{"operator": "Exists"}])
        return Create(Role.TOP_UP, info.reservation, seed, missing, like, priority=priority, for_pod=pod.uid)
    return handover.create_bridge(info.reservation, outgoing, pod)


def _needs_slot(info: ReservationInfo, pod: Pod, outgoing: Sequence[Pod]) -> bool:
    """Whether a top-up must keep one of the node's pod slots for the remainder's hold."""
    remains = amounts.min_each(amounts.of(outgoing), info.wanted)
    if info.reservation.once or not amounts.left_of(remains, pod.requests):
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
