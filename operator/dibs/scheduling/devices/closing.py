"""Closing a node for a move, and knowing that kube-scheduler has caught up before and after it.

kube-scheduler learns of pods and of claims through different watches, in no fixed order. So dibs asks it:
a probe is a pod that can never be placed, and the refusal shows what kube-scheduler had seen by then.

- The first probe has affinity to the closed bridge. Once it is refused for another cause than that
  affinity, kube-scheduler knows the bridge, and no later scheduling cycle can choose the node.
- The second also names a claim that is made after the move. kube-scheduler does not try a pod before it
  knows its claim, and claims come in order, so the refusal shows that it has seen the whole move.

A closed bridge has anti-affinity to every pod, and requests the node's whole CPU and memory. Only the default
scheduler is probed. Where admission refuses probes, dibs goes by the closed bridge alone.

On 1.34, kube-scheduler does not retry a pod when another pod's anti-affinity goes. A pod that met the closed
node is retried if it requests CPU or memory, or if another node also lacks its devices. Any other, and one
that met a node closed for a window, can wait up to 5 minutes.
"""

import re

from dibs.api import Purpose, Role
from dibs.model import Placeholder
from dibs.model.reservations import BLANK_POD
from dibs.scheduling.actions import Action, Create, Delete, ReleaseBridge, RequeueAt
from dibs.scheduling.devices.actions import CreateClaim, EndProbe
from dibs.scheduling.devices.holding import Holding
from dibs.scheduling.reservation import asks

BEHIND = re.compile(r"match pod affinity|not find|not found")
WAIT = RequeueAt()


def close(holding: Holding, node: str) -> Action | None:
    """The next step, or `WAIT`. None once kube-scheduler knows that the node is closed."""
    if (bridge := bridge_on(holding, node)) is None:
        seed = f"{node} {_last_change(holding)}"
        return Create(Role.BRIDGE, holding.holder, seed, {}, BLANK_POD, node, purpose=Purpose.DEVICES)
    return _ask(holding, bridge, ())


def reopen(holding: Holding) -> Action | None:
    """Once nothing is left to move."""
    bridges = {pod.uid: pod for pod in holding.closing if pod.role is Role.BRIDGE}
    for probe in sorted(holding.closing, key=lambda pod: pod.covers):
        if probe.role is Role.PROBE and bridges.keys().isdisjoint(probe.for_pods):
            claims = filter(None, map(holding.cache.devices.claims.get, probe.resource_claims))
            return next((EndProbe(claim, probe) for claim in claims), Delete(probe))
    for bridge in bridges.values():
        moved = bridge.node in holding.cache.nodes and not bridge.finished
        step = _ask(holding, bridge, (_last_change(holding),)) if moved else None
        if step is not WAIT:
            return step or ReleaseBridge(bridge)
    return None


def bridge_on(holding: Holding, node: str) -> Placeholder | None:
    return next((pod for pod in holding.closing if pod.node == node and not pod.finished), None)


def _last_change(holding: Holding) -> str:
    """Of the claims that dibs has allocated. A change to one after a probe was made calls for another."""
    claims = (claim for each in holding.states for claim in (each.home, each.assigned) if claim)
    return str(max((claim.version for claim in claims), default=0))


def _ask(holding: Holding, bridge: Placeholder, after: tuple[str, ...]) -> Action | None:
    """None once the probe for this bridge, and for the claims as of the version in `after`, is answered."""
    like, seed = asks.only_at(bridge.node, [{"operator": "Exists"}]), f"{bridge.uid} {after}"
    wanted = Create(Role.PROBE, holding.holder, seed, {}, like, for_pods=(bridge.uid,), covers=after)
    probe = next((p for p in holding.closing if bridge.uid in p.for_pods and p.covers == after), None)
    if probe is None:
        # Where admission refuses probes, the closed bridge alone has to do.
        memory = holding.ctx.memory
        return None if memory.refusals and wanted.name in memory.refused_names else wanted
    for key in probe.resource_claims:
        if key not in holding.cache.devices.claims:
            return CreateClaim(key, probe, {})
    answered = probe.unschedulable and probe.pending and not BEHIND.search(probe.pending.message)
    return None if answered else WAIT
