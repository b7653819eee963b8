"""The next step for a pod that only dibs can bind and that joins no reservation.

kube-scheduler places a stand-in of the pod's shape, and that is handed over like any hold.
"""

from dibs.api import names
from dibs.api.names import Role
from dibs.model import amounts
from dibs.model.nodes import Node
from dibs.model.pods import Pod
from dibs.model.state import State
from dibs.scheduling import asks, claims, filters, lifecycle, swaps, volumes
from dibs.scheduling.objections import Objection
from dibs.scheduling.steps import Commit, Create, Delete, Moment, Refuse, Rest, Step
from dibs.scheduling.verdicts import Outcome, Verdict


def next_step(state: State, uid: str, verdict: Verdict | None, moment: Moment) -> Step:
    pod = state.waiting.get(uid)
    promised = uid in state.claimants[uid]
    rest = Rest(lifecycle.lingering(state, uid, moment))
    if pod and verdict is None and uid not in state.promises:
        return rest
    wanted = promised or (verdict and verdict.outcome is Outcome.STAND_IN and uid not in state.promises)
    if pod is None or not wanted:
        return lifecycle.wind_down(state, uid, moment) or rest
    own = list(state.of_holder[uid].values())
    for bridge in own:
        if bridge.role is Role.BRIDGE:
            return swaps.advance(state, pod, bridge, {}, moment) or rest
    stand_in = next(iter(own), None)
    if promised:
        return _hand_over(state, pod, stand_in, moment)
    assert verdict
    if stand_in and stand_in.node:
        node = state.nodes.get(stand_in.node)
        if stand_in.finished or node is None or _unfit(state, pod, node):
            return Delete(stand_in, avoid=True)
        if not moment.backing_off:
            return Commit(pod, node.name)
    return _ask(state, pod, stand_in, verdict, moment)


def _unfit(state: State, pod: Pod, node: Node) -> Objection | None:
    return filters.objection(state, pod, node, {pod.uid})


def _hand_over(state: State, pod: Pod, stand_in: Pod | None, moment: Moment) -> Step:
    promised = state.promises[pod.uid].pod
    node = state.nodes.get(promised.node)
    if stand_in is None or stand_in.finished or node is None or _unfit(state, pod, node):
        return Refuse(pod)
    if moment.backing_off or volumes.unready(state, pod):
        return Refuse(pod)
    if volumes.unbound(state, pod):
        return claims.provision(state, promised, moment) or Rest()
    return swaps.begin(pod, [stand_in], pod)


def _ask(state: State, pod: Pod, stand_in: Pod | None, verdict: Verdict, moment: Moment) -> Step:
    if moment.backing_off:
        message = f"{verdict.message}. Its stand-in failed: {moment.notes.trouble}"
        return claims.explain(state, pod, Outcome.STAND_IN, message) or Rest(moment.notes.retry_at)
    known = moment.notes.avoid.union(stand_in.duty.avoid if stand_in and stand_in.duty else ())
    nodes = [state.nodes[name] for name in sorted(known) if name in state.nodes]
    avoid = {node.name: objection for node in nodes if (objection := _unfit(state, pod, node))}
    if stand_in is None:
        like = asks.steered(state, pod, avoid)
        priority = min(pod.priority, names.HIGHEST_PRIORITY) if verdict.polite else None
        requests = amounts.resources(pod.requests)
        return Create(Role.STAND_IN, pod, "", requests, like, priority=priority, avoid=tuple(avoid))
    assert stand_in.duty and stand_in.wish
    own_class = stand_in.spec.get("priorityClassName") == pod.spec.get("priorityClassName")
    polite = not own_class and stand_in.spec.get("priorityClassName", "").startswith(names.ASK_CLASS)
    if stand_in.duty.avoid != tuple(avoid) or (polite != verdict.polite and not stand_in.wish.nominated):
        return Delete(stand_in)
    rest = Rest(moment.now + lifecycle.RECHECK_SECONDS) if avoid else Rest()
    if not stand_in.wish.message:
        return rest
    message = f"{verdict.message}. {asks.refusal(stand_in, avoid)}"
    return claims.explain(state, pod, Outcome.STAND_IN, message) or rest
