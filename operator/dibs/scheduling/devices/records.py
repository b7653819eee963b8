"""Keeping each held claim's record to the devices that are still the holder's. `moves` then follows it.

For a device that is gone or tainted, the reservation asks for another on its node, and an idle one also looks
for another node. With constraints, it is Ready again only once all its devices are allocated together. If
another scheduler allocates one of its devices too, it is not Ready: it gives up an idle device, and for one
in use its message names the other claim.
"""

from collections import Counter

from dibs.api import Role
from dibs.model import amounts
from dibs.model.devices import requests
from dibs.model.devices.claims import HeldDevice
from dibs.model.devices.held import State
from dibs.scheduling.actions import Action
from dibs.scheduling.devices.actions import DeleteClaim, WriteRecord
from dibs.scheduling.devices.holding import Holding


def advance(holding: Holding) -> Action | None:
    claims, staying = holding.cache.devices.claims, _without_excess(holding)
    named = {key for pod in holding.placeholders for key in pod.resource_claims}
    for place, (claim, record) in enumerate(claims.held(holding.uid)):
        devices = tuple(_recorded(holding, each) for each in staying if each.home is claim)
        # The newest says what the reservation is for, until that leaves the node.
        info = holding.info
        read = claim.key in named or (not place and info and info.node and info.node.name == record.node)
        # kube-scheduler retries waiting pods when a claim is deallocated, but not when one is deleted.
        if not (devices or read or claim.allocated):
            return DeleteClaim(claim)
        if devices != record.devices:
            return WriteRecord(claim, holding.uid, record._replace(devices=devices))
    return None


def _recorded(holding: Holding, state: State) -> HeldDevice:
    """An assignment that is over stays on record until the owner's claim has given the device up."""
    return state.device if holding.needed(state) or state.handed_over else state.device._replace(to=None)


def _stays(holding: Holding, state: State) -> bool:
    closed = holding.closed(state.node)
    if state.node not in holding.cache.nodes or state.lost(closed):
        return False
    if holding.needed(state):
        return holding.live or closed
    # A device that is given up on a closed node would wake the pods that wait for it too soon.
    return closed or (holding.live and (holding.has_pod_on(state.node) or awaits_hold(holding, state.node)))


def awaits_hold(holding: Holding, name: str) -> bool:
    """Whether devices are coming back to a reservation that has no hold, as after a forced deletion."""
    info, node = holding.info, holding.cache.nodes.get(name)
    if info is None or node is None or not node.takes_holds or info.node not in (None, node):
        return False
    idle = [each for each in holding.states if each.node == name and not holding.needed(each)]
    returning = any(each.handed_over for each in idle) or (idle and holding.closed(name))
    return bool(returning) and not holding.has(Role.HOLD, name)


def _without_excess(holding: Holding) -> list[State]:
    """A reservation can have too many after a move within its node, or once a lost device is back."""
    staying, info = [each for each in holding.states if _stays(holding, each)], holding.info
    if info is None or (node := info.node) is None:
        return staying
    left = Counter({name: value // amounts.ONE for name, value in info.amount.items()})
    for need in (need for group in holding.wanted.groups for need in requests.needs(group)):
        left[need.kind] += need.number
    excess = []
    here = (each for each in staying if each.node == node.name)
    for each in sorted(here, key=lambda each: (not holding.needed(each), bool(each.device.flaw(node)))):
        left[each.device.kind] -= 1
        if left[each.device.kind] < 0 and not holding.needed(each):
            excess.append(each)
    return [each for each in staying if each not in excess]
