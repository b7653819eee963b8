"""The next action for one holder's devices: a reservation's, a stand-in's, or those of one that has gone."""

from dibs.api import Role
from dibs.model import Cache, Node, PendingPod, pods
from dibs.model.devices import held
from dibs.scheduling.actions import Action, ClaimAction, Create, ForgetPod, ReleaseBridge, RequeueAt
from dibs.scheduling.context import Context
from dibs.scheduling.devices import asks, closing, moves, owners, records
from dibs.scheduling.devices.holding import Holding
from dibs.scheduling.fit.devices import matching
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.pod.schedule import Outcome
from dibs.scheduling.reservation import bridges, handover, prepare_handover

# kube-scheduler usually answers a probe within milliseconds. Reporting the wait would only cost a write.
ANSWER_SECONDS = 3


def advance(cache: Cache, uid: str, ctx: Context) -> Action | None:
    """None lets the core go on, which binds an owner. A `RequeueAt` holds it back."""
    if not _involved(cache, uid):
        return None
    holding = Holding(cache, uid, ctx)
    action = asks.advance(holding) or records.advance(holding) or _hand_over(holding) or _take_back(holding)
    if action and ctx.backing_off and isinstance(action, Create | ClaimAction):
        return _back_off(holding)
    return action


def _involved(cache: Cache, uid: str) -> bool:
    if cache.devices.claims.of_holder[uid] or cache.pods.closing[uid]:
        return True
    own = pods.placeholders(cache.pods.of_holder[uid].values())
    nodes = filter(None, (cache.nodes.get(pod.node) for pod in own))
    if any(pod.resource_claims for pod in own) or any(node.by_dra for node in nodes):
        return True
    return any(pod.pending.resource_claims for pod in cache.assumed.by_holder[uid].values())


def _hand_over(holding: Holding) -> Action | None:
    """Between steps 1 and 2 of a handover: until the owner's claims are allocated, it must not be bound."""
    if (pod := holding.arriving) is None:
        return None
    if (node := holding.cache.nodes.get(holding.cache.assumed.by_holder[holding.uid][pod.uid].node)) is None:
        return None
    action = owners.prepare(holding, pod, node)
    if not _lacks_devices(holding, pod, node) or (action and not isinstance(action, ClaimAction)):
        return action
    # The owner's claims are got ready while kube-scheduler looks at the probe.
    closed = closing.close(holding, node.name)
    if closed is closing.WAIT:
        return action or _explain(holding, pod, node)
    step = moves.next_step(holding)
    return closed or action or (step.action if step else ForgetPod(pod))


def _lacks_devices(holding: Holding, pod: PendingPod, node: Node) -> bool:
    claims = holding.cache.devices.claims
    empty = any(not claim.allocated for claim in owners.claims_of(holding, pod, node))
    return empty or any(demand.claim not in claims for demand in matching.demands(pod, node))


def _explain(holding: Holding, pod: PendingPod, node: Node) -> Action:
    if (wait := _wait(holding, node.name)) != closing.WAIT:
        return wait
    message = f"its devices on {node.name} are reserved, and move to it once kube-scheduler answers"
    return prepare_handover.pod_condition(holding.cache, pod, Outcome.CLAIMS, message) or wait


def _wait(holding: Holding, node: str) -> RequeueAt:
    """With no end once the wait is worth reporting."""
    due = bridge.created + ANSWER_SECONDS if (bridge := closing.bridge_on(holding, node)) else 0
    return RequeueAt(due) if holding.ctx.now < due else closing.WAIT


def _take_back(holding: Holding) -> Action | None:
    """Any other move, and the end of each."""
    if holding.arriving:
        return None
    # A bridge usually becomes a hold while kube-scheduler looks at a probe. If not, `_reopen` makes one.
    unbridged = (each.node for each in holding.states if not holding.has(Role.BRIDGE, each.node))
    bare = next((node for node in unbridged if records.awaits_hold(holding, node)), "")
    step = moves.next_step(holding)
    if (node := bare or (step and step.node)) and (closed := closing.close(holding, node)):
        if closed is not closing.WAIT:
            return closed
        return _wait(holding, node) if bare else None  # With no hold, the core would look for another node.
    hold = _hold(holding, bare) if bare else None
    return hold or (step.action if step else owners.let_go(holding) or _reopen(holding))


def _reopen(holding: Holding) -> Action | None:
    """Idle devices get a hold before their node opens.

    A bridge is not enough. One that proves to have come after its owner left goes without leaving a hold, and
    on an open node the devices would be given up with it.
    """
    action = closing.reopen(holding)
    if isinstance(action, ReleaseBridge) and records.awaits_hold(holding, action.bridge.node):
        return _hold(holding, action.bridge.node) or action
    return action


def _hold(holding: Holding, node: str) -> Action | None:
    """The rest of the share has to be asked for again, but the devices are back already."""
    if (bridge := closing.bridge_on(holding, node)) is None:
        return None
    idle = held.amount(each for each in holding.states if each.node == node and not holding.needed(each))
    if bridges.remainder_held(holding.cache, bridge):
        return None
    return handover.hold_remainder(holding.cache, holding.holder, bridge, holding.cache.nodes[node], idle)


def _back_off(holding: Holding) -> Action:
    """After a failed write. A node stays closed for a refused one only while a device is in no claim."""
    memory = holding.ctx.memory
    if pod := holding.arriving:
        return ForgetPod(pod, UnfitReason("failing to hand over", memory.last_error))
    if memory.refusals and all(each.ours for each in holding.states):
        for bridge in (each for each in holding.closing if each.node):
            return ReleaseBridge(bridge)
    return RequeueAt(memory.retry_at)
