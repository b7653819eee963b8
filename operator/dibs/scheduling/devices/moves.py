"""The move: how devices pass between two claims with no instant in which a stranger could get one.

An allocation cannot be edited, and kube-scheduler keeps allocated devices as a set, so a device that two
claims have is free as soon as either gives it up. So each claim that changes is deallocated first:

    1. close the node, and wait until kube-scheduler knows (`closing`)
    2. deallocate each claim that has other devices than the records give it
    3. allocate the owner's claim, and the held claim with what is left
    4. wait until kube-scheduler knows, and release the closed bridge

The same steps bring devices back from an owner that has left. The records say where each device belongs,
so after a crash the steps go on from where they were.
"""

from typing import NamedTuple

from dibs.api import Json
from dibs.model import Pod, steering
from dibs.model.devices.claims import Claim, device_id
from dibs.model.devices.held import State
from dibs.model.devices.requests import covers
from dibs.scheduling.actions import Action
from dibs.scheduling.devices.actions import Allocate, Deallocate
from dibs.scheduling.devices.holding import Holding


class Step(NamedTuple):
    action: Action
    node: str  # that must be closed first; empty if the devices are given up for good


class Target(NamedTuple):
    claim: Claim
    node: str
    results: list[Json]
    consumer: Pod | None = None


def next_step(holding: Holding) -> Step | None:
    targets, claims = _targets(holding), holding.cache.devices.claims
    recorded = {each.device.id for each in holding.states}
    for claim, node, results, _ in targets:
        if claim.allocated and set(claim.devices) != set(map(device_id, results)):
            stay_taken = not recorded.isdisjoint(claim.devices) or claims.sharing(claim)
            return Step(Deallocate(claim), node if stay_taken and node in holding.cache.nodes else "")
    for target in targets:
        if target.results and not target.claim.allocated:
            return Step(Allocate(target.claim, _allocation(holding, target), target.consumer), target.node)
    return None


def _targets(holding: Holding) -> list[Target]:
    """What each claim should have. Owners' claims come first, as a pod waits for them."""
    assigned: dict[str, list[State]] = {}
    for state in holding.states:
        if state.assigned:
            assigned.setdefault(state.assigned.key, []).append(state)
    found = [target for states in assigned.values() if (target := _of_owner(holding, states))]
    for claim, record in holding.cache.devices.claims.held(holding.uid):
        own = (each for each in holding.states if each.home is claim and not holding.needed(each))
        found.append(Target(claim, record.node, [each.device.result for each in own]))
    return found


def _of_owner(holding: Holding, states: list[State]) -> Target | None:
    first = states[0]
    if not (first.assigned and first.device.to):
        return None
    if not holding.needed(first):
        return Target(first.assigned, first.node, [])
    whole = len(states) == sum(each.number for group in first.assigned.spec.groups for each in group.requests)
    results = [{**to.result, "request": to.to.request} for to in (each.device for each in states) if to.to]
    consumer = holding.cache.pods.get(first.device.to.pod)
    return Target(first.assigned, first.node, results, consumer) if whole and not first.handed_over else None


def _allocation(holding: Holding, target: Target) -> Json:
    """As kube-scheduler would write it. A held claim is never prepared, so it gets no configuration."""
    claim, classes = target.claim, holding.cache.devices.classes
    requests = [] if claim.record else [each for group in claim.spec.groups for each in group.requests]
    config = [
        {"source": "FromClass", "requests": [request.name], **each}
        for request in requests
        if request.device_class in classes
        for each in classes[request.device_class].config
    ]
    own = (each for each in claim.config if any(covers(each, request) for request in requests))
    config += [{"source": "FromClaim", **each} for each in own]
    return {
        "devices": {"results": target.results, "config": config},
        "nodeSelector": {"nodeSelectorTerms": [steering.by_name("In", target.node)]},
    }
