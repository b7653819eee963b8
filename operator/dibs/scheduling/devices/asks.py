"""Getting devices from kube-scheduler: an ask or a stand-in has a claim, which becomes a held claim.

The ask's claim is in the holds' namespace, and has the template's requests and constraints, but never its
driver configuration. The ask has a volume that cannot be mounted, so the kubelet never prepares an idle
device. Once the claim is allocated, dibs takes Kubernetes' finalizer off, and the claim stays allocated with
no pod.

A template may not have CLASS.deviceclass.resource.k8s.io/devices among its `resources`, as no pod gets
devices by that name: that is InvalidSpec, and so is `resourceClaims` with preAllocation or dibs.dev/adopt.
For an extended resource, those two pass over the nodes where DRA serves it.
"""

from collections import Counter

import orjson

from dibs.api import Json, Purpose, Role, names
from dibs.model import Node, Placeholder
from dibs.model.devices import requests, slices
from dibs.model.devices.claims import RESULT_FIELDS, Claim, HeldDevice, Record, device_id
from dibs.model.devices.requests import Group
from dibs.scheduling.actions import Action, Delete
from dibs.scheduling.devices.actions import CheckClaim, CreateClaim, WriteRecord
from dibs.scheduling.devices.holding import Holding
from dibs.scheduling.pod import avoiding


def advance(holding: Holding) -> Action | None:
    asks = (pod for pod in holding.placeholders if pod.role in (Role.ASK, Role.STAND_IN))
    steps = (_advance(holding, ask, key) for ask in asks for key in ask.resource_claims)
    return next(filter(None, steps), None) or _inherit(holding)


def _advance(holding: Holding, ask: Placeholder, key: str) -> Action | None:
    claim, node = holding.cache.devices.claims.get(key), holding.cache.nodes.get(ask.node)
    if claim and claim.record:
        return None
    if holding.wanted.error:
        return Delete(ask)
    if claim and (feature := _unsupported(claim)):
        return Delete(ask, refusal=f"kube-scheduler chose a device with {feature}, which dibs cannot hold")
    if not ask.node:
        return _provide(holding, ask, key, claim)
    if node is None or avoiding.unlisted(node, ask.requests):
        return None  # The core turns such a node down.
    if not (claim and claim.allocated):
        return CheckClaim(key, ask)
    if cause := _out_of_reach(claim, node):
        return Delete(ask, refusal=cause)
    devices = tuple(_held(holding, claim, ask, result) for result in claim.results)
    for device in devices:
        if flaw := device.flaw(node):  # kube-scheduler may not have heard of the taint yet.
            return Delete(ask, refusal=f"kube-scheduler chose device {device.id}, which {flaw}")
    return WriteRecord(claim, holding.uid, Record(node.name, holding.wanted.groups, devices))


def _provide(holding: Holding, ask: Placeholder, key: str, claim: Claim | None) -> Action | None:
    """The claim comes after its pod, which owns it, so a crash cannot leave one behind."""
    if ask.pending and key == ask.pending.extended_claim:
        return None
    devices = requests.render(_lacking(holding, ask))
    if claim is None:
        return CreateClaim(key, ask, devices) if devices["requests"] else Delete(ask)
    return None if claim.spec == requests.parse(devices) else Delete(ask)


def _lacking(holding: Holding, ask: Placeholder) -> list[Group]:
    """All that is wanted, or on the reservation's own node what it lacks there."""
    node = holding.info.node if holding.info else None
    if node is None or ask.replaces:
        return list(holding.wanted.groups)
    # A device that has gone bad is replaced only once no owner has it.
    here = (s for s in holding.states if s.node == node.name)
    have = Counter(s.device.kind for s in here if s.consumers or not s.device.flaw(node))
    found = []
    for group in holding.wanted.groups:
        rest = []
        for request, need in zip(group.requests, requests.needs(group), strict=True):
            if (number := need.number - have[need.kind]) > 0:
                rest.append(request._replace(number=number))
            have[need.kind] = max(-number, 0)
        whole = len(rest) == len(group.requests)
        found += [group._replace(requests=(*rest,))] if whole else [Group((each,)) for each in rest]
    return found


def _unsupported(claim: Claim) -> str:
    return next(filter(None, (requests.feature_beyond(each, RESULT_FIELDS) for each in claim.results)), "")


def _out_of_reach(claim: Claim, node: Node) -> str:
    """A closed bridge guards one node, by its host name."""
    if names.HOSTNAME not in node.labels:
        return f"Node {node.name} lacks the label {names.HOSTNAME}, without which dibs cannot hold devices"
    remote = (device for device in map(device_id, claim.results) if device not in node.devices)
    return next((f"Device {each} is not local to {node.name}, so dibs cannot hold it" for each in remote), "")


def _held(holding: Holding, claim: Claim, ask: Placeholder, result: Json) -> HeldDevice:
    request = next(r for group in claim.spec.groups for r in group.requests if r.name == result["request"])
    if tolerations := orjson.loads(request.tolerations):  # Kubernetes 1.34.0 leaves them out of a result.
        result = {**result, "tolerations": tolerations}
    if claim.made_by_dibs:
        return HeldDevice(result, request.name.rpartition("-")[0], request.device_class + requests.OF_CLASS)
    # kube-scheduler has made the claim, for extended resources.
    classes = ((name, slices.serving(holding.cache.devices.classes, name)) for name in ask.requests)
    resource = next((name for name, each in classes if each and each.name == request.device_class), "")
    return HeldDevice(result, resource, resource)


def _inherit(holding: Holding) -> Action | None:
    """A set's member that takes over the holds of the one it replaces takes over the held claims too."""
    cache = holding.cache
    covered = (uid for each in holding.placeholders if each.purpose is Purpose.SWAP for uid in each.covers)
    others = {pod.holder for pod in map(cache.pods.get, covered) if pod} - {holding.uid}
    for claim, record in (each for other in others for each in cache.devices.claims.held(other)):
        if not holding.wanted.error:
            return WriteRecord(claim, holding.uid, record._replace(wanted=holding.wanted.groups))
    return None
