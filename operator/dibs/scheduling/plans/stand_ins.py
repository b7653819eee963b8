"""The next action for a pod that only dibs can bind and that joins no reservation.

kube-scheduler places a stand-in of the pod's shape, and that is handed over like any hold.
"""

from dibs.api import Role, names
from dibs.model import Cache, PendingPlaceholder, PendingPod, Placeholder, Pod, amounts, pods, terms
from dibs.scheduling.actions import Action, AssumePod, Bind, Create, Delete, ForgetPod, Recheck, RequeueAt
from dibs.scheduling.context import Context
from dibs.scheduling.devices import plan as devices
from dibs.scheduling.fit import filters, pod_groups, volumes
from dibs.scheduling.fit.devices import filter as device_filter
from dibs.scheduling.pod import avoiding, free_room
from dibs.scheduling.pod.schedule import Outcome, ScheduleResult
from dibs.scheduling.reservation import asks, handover, prepare_handover, requeue, teardown

# After so many refusals of its stand-in or bridge, a pod is bound without them.
MOST_REFUSALS = 3
# kube-scheduler gives the room of a deleted stand-in to a waiting pod within this time.
SETTLE_SECONDS = 1
# So often a pod whose stand-in has room looks whether the rest of its gang has too.
GANG_SECONDS = 1


def next_action(cache: Cache, uid: str, result: ScheduleResult | None, ctx: Context) -> Action:
    pod, holder = cache.pods.waiting.get(uid), cache.assumed.holder_of.get(uid)
    rest = RequeueAt(requeue.bridge_due(cache, uid, ctx))
    if pod and result is None and holder is None:
        return rest
    if pod is None or not (holder == uid or (result and result.outcome is Outcome.STAND_IN and not holder)):
        return teardown.give_back(cache, uid, ctx) or devices.advance(cache, uid, ctx) or rest
    if action := devices.advance(cache, uid, ctx):
        return action
    own = pods.placeholders(cache.pods.of_holder[uid].values())
    for bridge in own:
        if bridge.role is Role.BRIDGE:
            return handover.next_step(cache, pod, bridge, {}, ctx) or rest
    stand_in = next(iter(own), None)
    if holder or result is None:
        return _hand_over(cache, pod, stand_in, ctx)
    if stand_in and stand_in.node:
        node = cache.nodes.get(stand_in.node)
        if stand_in.finished or node is None or _node_filter(cache, pod)(node):
            return Delete(stand_in, avoid=True)
        if cache.refusal or (ctx.backing_off and _refused(cache, ctx)):
            return Delete(stand_in)
        if pod_groups.lacks_stand_ins(cache, pod):
            message = f"It has room on {node.name}, and waits until the rest of its gang has room too"
            return _explain(cache, pod, message, RequeueAt(recheck=Recheck(pod.uid, GANG_SECONDS)))
        if not ctx.backing_off:
            return AssumePod(pod, node.name)
    if not _refused(cache, ctx):
        return _ask(cache, pod, stand_in, result, ctx)
    if stand_in is None:
        if ctx.now < (settled_at := ctx.memory.vacated_at + SETTLE_SECONDS):
            return RequeueAt(settled_at)
        if node := free_room.choose(cache, pod):
            return AssumePod(pod, node.name)
    # A stand-in can still bring a new node. It evicts nobody, as its room could not be kept for the pod.
    action = _ask(cache, pod, stand_in, result._replace(non_preempting=True), ctx)
    return RequeueAt(action.until, _recheck(pod)) if isinstance(action, RequeueAt) else action


def _explain(cache: Cache, pod: Pod, message: str, then: RequeueAt) -> Action:
    return prepare_handover.pod_condition(cache, pod, Outcome.STAND_IN, message) or then


def _recheck(pod: Pod) -> Recheck:
    return Recheck(pod.uid, requeue.SECONDS)


def _refused(cache: Cache, ctx: Context) -> bool:
    return bool(cache.refusal) or ctx.memory.refusals >= MOST_REFUSALS


def _node_filter(cache: Cache, pod: Pod) -> avoiding.Unfit:
    fit = filters.Filter(cache, pod, {pod.uid})
    return lambda node: fit.unfit_reason(node) or avoiding.unlisted(node, pod.requests)


def _hand_over(cache: Cache, pod: Pod, stand_in: Placeholder | None, ctx: Context) -> Action:
    assumed = cache.assumed.by_holder[pod.uid][pod.uid]
    node = cache.nodes.get(assumed.node)
    if node is None or _node_filter(cache, pod)(node) or volumes.unready(cache, pod):
        return ForgetPod(pod)
    if stand_in is None and not (_refused(cache, ctx) and free_room.fits(cache, pod, node)):
        return ForgetPod(pod)
    if stand_in and (stand_in.finished or (ctx.backing_off and _refused(cache, ctx))):
        return ForgetPod(pod)
    if stand_in and ctx.backing_off:
        # The stand-in keeps the room until its bridge is tried again.
        message = f"It has room on {node.name}. {ctx.memory.last_error}"
        return _explain(cache, pod, message, RequeueAt(ctx.memory.retry_at))
    if volumes.unbound(cache, pod):
        return prepare_handover.provision(cache, assumed, ctx) or RequeueAt()
    return handover.create_bridge(pod, [stand_in], [pod]) if stand_in else Bind((pod,), node.name, None)


def _ask(
    cache: Cache, pod: PendingPod, stand_in: Placeholder | None, result: ScheduleResult, ctx: Context
) -> Action:
    if ctx.backing_off:
        message = f"{result.message}. Its stand-in failed: {ctx.memory.last_error}"
        return _explain(cache, pod, message, RequeueAt(ctx.memory.retry_at))
    requests, unfit = amounts.resources(pod.requests), _node_filter(cache, pod)
    avoided = avoiding.find(cache, [stand_in] if stand_in else [], ctx.memory, unfit)
    near, claims = device_filter.steer(cache, pod)
    like, seed = avoiding.steer(cache, near, requests, avoided, unfit)
    seed += claims
    priority = min(pod.priority, names.HIGHEST_PRIORITY) if result.non_preempting else None
    wanted = Create(Role.STAND_IN, pod, seed, requests, like, priority=priority, avoid=tuple(avoided.nodes))
    if stand_in is None:
        return wanted
    own_class = stand_in.spec.get("priorityClassName") == pod.spec.get("priorityClassName")
    non_preempting = not own_class and stand_in.spec.get("priorityClassName", "").startswith(names.ASK_CLASS)
    outdated = stand_in.name != wanted.name or non_preempting != result.non_preempting
    if stand_in.avoid != wanted.avoid or (outdated and not stand_in.nominated):
        return Delete(stand_in)
    steered = avoided.nodes or avoided.confined or pod.claims or terms.section(pod.spec, "podAffinity")
    rest = RequeueAt(recheck=_recheck(pod) if steered else None)
    if not (isinstance(stand_in, PendingPlaceholder) and stand_in.pending.message):
        return rest
    if pod.is_borrower and result.transient:
        return rest  # The pod scheduler has yet to look for a lender.
    return _explain(cache, pod, f"{result.message}. {asks.refusal(stand_in, avoided)}", rest)
