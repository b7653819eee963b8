"""The handover: how a hold's room passes to an owner with no instant in which a stranger could take it.

To delete the hold and then bind the owner would let a stranger in between the two. To bind first would
make the kubelet reject the owner. So a bridge covers the room. kube-scheduler counts it like any
bound pod, and the kubelet does not, because it has the annotation of a mirror pod:

    step                   kube-scheduler counts   the kubelet counts
    1. create the bridge   hold + bridge           hold
    2. delete the hold     bridge                  nothing
    3. bind the owner      bridge + owner          owner
    4. hold the remainder  bridge + owner + hold   owner + hold
    5. release the bridge  owner + hold            owner + hold

kube-scheduler never sees the room free, and the kubelet never sees it twice. Without step 3, the same
steps put a hold in the place of an ask, or of an owner that has left. With allocateOnce, step 4 is to
write Succeeded (`reservation_plan.end`), and `teardown` then takes step 5.

The bridge is the only record: it names the pods that it covers and the owner, and the hold of step 4 is
named after it. So `next_step` can tell after a crash too how far the handover has got.
"""

from collections.abc import Sequence

from dibs.api import Purpose, Role
from dibs.model import Amounts, Cache, Node, Placeholder, Pod, Reservation, amounts, pods
from dibs.scheduling import actions, membership
from dibs.scheduling.actions import Action, Bind, Create, Delete, ForgetPod, MarkBridgeDone, ReleaseBridge
from dibs.scheduling.context import Context
from dibs.scheduling.fit import filters, resources, volumes
from dibs.scheduling.reservation import asks

Holder = Reservation | Pod  # a pod is the holder of its stand-in


def create_bridge(holder: Holder, outgoing: Sequence[Pod], owner: Pod | None = None) -> Create:
    """Step 1. `prepare_handover.advance` calls it once the owner has all that it needs."""
    covers = tuple(pod.uid for pod in outgoing)
    return Create(
        role=Role.BRIDGE,
        holder=holder,
        seed=" ".join(sorted(covers)),
        requests=amounts.of(outgoing),
        like=holder.template if isinstance(holder, Reservation) else holder,
        node=outgoing[0].node,
        purpose=Purpose.HANDOVER if owner else Purpose.SWAP,
        for_pod=owner.uid if owner else "",
        covers=covers,
        replaces=tuple(uid for pod in outgoing if pod.role is Role.ASK for uid in pod.replaces),
    )


def next_step(
    cache: Cache, holder: Holder, bridge: Placeholder, wanted: Amounts, ctx: Context
) -> Action | None:
    """Steps 2 to 5. `wanted` is the amount that still needs a hold."""
    node = covered_node(cache, bridge)
    if node is None or bridge.done_at or remainder_held(cache, holder, bridge):
        return release_bridge(bridge, ctx)
    holds = pods.placeholders(covered(cache, bridge))
    if owner := cache.assumed.by_holder[holder.uid].get(bridge.for_pod):
        own = cache.matcher.reservations_of(owner, holder.uid, owner.uid)
        if filters.unfit_reason(cache, owner, node, own):
            return ForgetPod(owner)
        return _delete_hold(bridge, holds, owner) or _bind_owner(cache, holder, owner, node)
    bound = cache.pods.on_node[node.name].get(bridge.for_pod)
    if bridge.for_pod and not bound and len(holds) == len(bridge.covers):
        return ReleaseBridge(bridge)  # The owner has gone before step 2, so there is nothing to undo.
    left = amounts.left_of(bridge.requests, bound.requests) if bound else bridge.requests
    return (
        _delete_hold(bridge, holds)
        or hold_remainder(cache, holder, bridge, node, amounts.min_each(left, wanted))
        or release_bridge(bridge, ctx)
    )


def _delete_hold(bridge: Placeholder, holds: list[Placeholder], owner: Pod | None = None) -> Delete | None:
    """Step 2, for one hold or top-up at a time.

    The owner and the remainder take two of the node's pod slots, and the bridge keeps only one. So a hold
    whose room the owner does not need stays until the owner is bound.
    """
    if owner and len(holds) < len(bridge.covers) and not any(amounts.ports(each.requests) for each in holds):
        cleared = amounts.subtract(bridge.requests, amounts.of(holds))
        if not resources.lacking(owner.requests, cleared):
            return None
    return Delete(holds[0]) if holds else None


def _bind_owner(cache: Cache, holder: Holder, owner: Pod, node: Node) -> Bind | ForgetPod:
    """Step 3, unless the kubelet would reject the owner."""
    if unfit_reason := resources.shortage(node, resources.occupants(cache, node), owner.requests):
        return ForgetPod(owner, unfit_reason)
    return Bind(owner, node.name, holder if isinstance(holder, Reservation) else None)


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


def covered(cache: Cache, bridge: Placeholder) -> list[Pod]:
    """The pods under the bridge that are still there."""
    return [pod for pod in map(cache.pods.get, bridge.covers) if pod and not pod.finished]


def covered_node(cache: Cache, bridge: Placeholder) -> Node | None:
    """The bridge's node, unless a pod left before the bridge came: a stranger may then have the room."""
    departed = cache.pods.departed[bridge.holder]
    late = any(departed.get(uid, bridge.first_seen) < bridge.first_seen for uid in bridge.covers)
    node = cache.nodes.get(bridge.node)
    return None if late or bridge.finished or node is None or not node.takes_holds else node


def remainder_held(cache: Cache, holder: Holder, bridge: Placeholder) -> bool:
    name = actions.pod_name(holder, Role.HOLD, bridge.uid)
    return any(pod.name == name and pod.role for pod in cache.pods.of_holder[holder.uid].values())
