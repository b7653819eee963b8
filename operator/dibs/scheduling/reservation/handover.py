"""The handover: how a hold's room passes to owners with no instant in which a stranger could take it.

To delete the hold and then bind the owner would let a stranger in between the two. To bind first would
make the kubelet reject the owner. So a bridge covers the room. kube-scheduler counts it like any
bound pod, and the kubelet does not, because it has the annotation of a mirror pod:

    step                   kube-scheduler counts   the kubelet counts
    1. create the bridge   hold + bridge           hold
    2. delete the hold     bridge                  nothing
    3. bind the owners     bridge + owners         owners
    4. hold the remainder  bridge + owners + hold  owners + hold
    5. release the bridge  owners + hold           owners + hold

kube-scheduler never sees the room free, and the kubelet never sees it twice. Without step 3, the same
steps put a hold in the place of an ask, or of owners that have left. A borrower goes in as an owner does.
With allocateOnce, step 4 is to write Succeeded (`reservation_plan.end`), and `teardown` then takes step 5.

The bridge is the only record: it names the pods that it covers and the owners, and the hold of step 4 is
named after it. So `next_step` can tell after a crash too how far the handover has got.
"""

from collections.abc import Sequence

from dibs.api import Purpose, Role
from dibs.model import Amounts, Cache, Node, Placeholder, Pod, Reservation, amounts, pods
from dibs.scheduling import membership
from dibs.scheduling.actions import (
    Action,
    AwaitWatch,
    Bind,
    Create,
    Delete,
    ForgetPod,
    MarkBridgeDone,
    ReleaseBridge,
)
from dibs.scheduling.context import Context
from dibs.scheduling.fit import filters, resources, volumes
from dibs.scheduling.reservation import asks, bridges, pod_slots

Holder = Reservation | Pod  # a pod is the holder of its stand-in
BOUND_AT_ONCE = 4  # More would each need a new connection, whose handshake costs more than a binding.


def create_bridge(holder: Holder, outgoing: Sequence[Pod], owners: Sequence[Pod] = ()) -> Create:
    """Step 1. `prepare_handover.advance` calls it for all the owners that have what they need."""
    covers = tuple(pod.uid for pod in outgoing)
    return Create(
        role=Role.BRIDGE,
        holder=holder,
        seed=" ".join(sorted(covers)),
        requests=amounts.of(outgoing),
        like=holder.template if isinstance(holder, Reservation) else holder,
        node=outgoing[0].node,
        purpose=Purpose.HANDOVER if owners else Purpose.SWAP,
        for_pods=tuple(pod.uid for pod in owners),
        covers=covers,
        replaces=tuple(uid for pod in outgoing if pod.role is Role.ASK for uid in pod.replaces),
    )


def next_step(
    cache: Cache, holder: Holder, bridge: Placeholder, wanted: Amounts, ctx: Context
) -> Action | None:
    """Steps 2 to 5. `wanted` is the amount that still needs a hold."""
    node = bridges.covered_node(cache, bridge)
    if node is None or bridges.is_spent(cache, bridge):
        return release_bridge(bridge, ctx)
    holds = pods.placeholders(bridges.covered(cache, bridge))
    owners = [*filter(None, map(cache.assumed.by_holder[holder.uid].get, bridge.for_pods))]
    for owner in owners:
        own = cache.matcher.reservations_of(owner, holder.uid, owner.uid)
        if filters.unfit_reason(cache, owner, node, own):
            return ForgetPod(owner)
    if bridge.for_pods and not (owners or bridges.bound(cache, bridge)) and len(holds) == len(bridge.covers):
        return ReleaseBridge(bridge)  # The owners have gone before step 2, so there is nothing to undo.
    vacant = bridges.vacant(cache, bridge)
    share = amounts.min_each(vacant, wanted)
    if hold := _next_to_delete(bridge, holds, owners, vacant):
        return Delete(hold)
    if owners:
        needs_hold = not holds and keeps_remainder(holder, share, owners)
        return _check_slots(cache, bridge, node, owners, needs_hold) or _bind(cache, holder, owners, node)
    return hold_remainder(cache, holder, bridge, node, share) or release_bridge(bridge, ctx)


def _next_to_delete(
    bridge: Placeholder, holds: list[Placeholder], owners: Sequence[Pod], vacant: Amounts
) -> Placeholder | None:
    """Step 2, for one hold or top-up at a time.

    An owner and the remainder take two of the node's pod slots, and the bridge keeps only one. So a hold
    whose room the owners do not need stays until they are bound.
    """
    has_begun, has_ports = len(holds) < len(bridge.covers), amounts.ports(amounts.of(holds))
    is_enough = owners and has_begun and not (has_ports or resources.lacking(amounts.of(owners), vacant))
    return holds[0] if holds and not is_enough else None


def keeps_remainder(holder: Holder, share: Amounts, owners: Sequence[Pod]) -> bool:
    """Whether step 4 makes a hold, once these owners have taken theirs of the share."""
    goes_on = isinstance(holder, Reservation) and (not holder.once or all(pod.borrows for pod in owners))
    return goes_on and bool(amounts.left_of(share, amounts.of(owners)))


def _check_slots(
    cache: Cache, bridge: Placeholder, node: Node, owners: Sequence[Pod], needs_hold: bool
) -> AwaitWatch | ForgetPod | None:
    """Any pod slot beyond the bridge's must be spare, counting every pod that is older than the bridge."""
    if not (needed := len(owners) + needs_hold - 1):
        return None
    if not cache.pods.has_watched(bridge.first_seen):
        return AwaitWatch(bridge.first_seen)
    has_slots = needed <= pod_slots.spare(cache, node, bridge.holder)
    return None if has_slots else ForgetPod(owners[-1], pod_slots.NOT_SPARE)


def _bind(cache: Cache, holder: Holder, owners: Sequence[Pod], node: Node) -> Bind | ForgetPod:
    """Step 3, unless the kubelet would reject one of the owners."""
    used, owners = cache.pods.used(node.name), owners[:BOUND_AT_ONCE]
    for owner in owners:
        if unfit_reason := resources.shortage_beside(node, used, owner.requests):
            return ForgetPod(owner, unfit_reason)
        used = amounts.total([used, amounts.load([owner])])
    return Bind(tuple(owners), node.name, holder if isinstance(holder, Reservation) else None)


def hold_remainder(
    cache: Cache, holder: Holder, bridge: Placeholder, node: Node, share: Amounts
) -> Create | None:
    """Step 4. On a node that has shrunk, it holds what still fits."""
    others, ports = resources.occupants(cache, node), dict.fromkeys(amounts.ports(share), amounts.ONE)
    share = amounts.min_each(share, {**resources.free(node, others), **ports})
    if not share or not isinstance(holder, Reservation) or resources.shortage(node, others, share):
        return None
    priority = asks.priority(cache, holder) if membership.is_preemptible(cache, holder) else None
    like = asks.as_admitted(cache, holder)
    if cache.config.movable(holder):  # An autoscaler must see where its volumes are.
        like = volumes.steer(cache, like)
    return Create(Role.HOLD, holder, bridge.uid, share, like, node.name, priority, replaces=bridge.replaces)


def release_bridge(bridge: Placeholder, ctx: Context) -> Action | None:
    """Step 5. Before Kubernetes 1.33 informers reorder the events of different pods, so there it waits."""
    if ctx.linger and not bridge.done_at:
        return MarkBridgeDone(bridge, ctx.now)
    return ReleaseBridge(bridge) if ctx.now >= bridge.done_at + ctx.linger else None
