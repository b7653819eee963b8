"""Which of a reservation's devices an owner's claims get.

Selectors are compared as text, in any order, and constraints must be on the same list of requests. Requests
without constraints draw on all reserved devices of their kind. Under Aligned too, an owner gets no more
devices than are left. An owner's claim that is allocated already takes no reserved device, and the pod can
join on any node that the claim reaches.

A request with alternatives is matched by its first. An owner that requires a reservation joins at once, any
other only if kube-scheduler finds it none, and a pod with schedulerName dibs gets no alternative but the
first.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dibs.api import Json
from dibs.model import Node, Pod, amounts
from dibs.model.devices import requests
from dibs.model.devices.held import State
from dibs.model.devices.pod_claims import ExtendedRequest
from dibs.model.devices.requests import Group, Need
from dibs.scheduling.fit import reasons
from dibs.scheduling.fit.reasons import UnfitReason


class Demand(NamedTuple):
    """What one group of a claim's requests needs."""

    claim: str
    needs: tuple[Need, ...]
    constrained: bool = False


class Choice(NamedTuple):
    state: State
    claim: str
    request: str


def extended_key(pod: Pod) -> str:
    """Of the claim that dibs makes for a pod's extended resources."""
    return f"{pod.namespace}/{pod.name[:40].rstrip('.-')}-extended-resources-{pod.uid[:8]}"


def extended(pod: Pod, node: Node) -> tuple[list[Need], list[Json]]:
    """The requests of that claim on this node, and their mappings to the pod's containers."""
    needs: list[Need] = []
    mappings = []
    for each in pod.pending.extended if pod.pending else ():
        if each.resource in node.by_dra:
            if (need := _reusable(needs, each)) is None:
                needs.append(need := Need(f"request-{len(needs)}", each.resource, each.resource, each.number))
            mappings.append(
                {"containerName": each.container, "resourceName": each.resource, "requestName": need.request}
            )
    return needs, mappings


def _reusable(needs: list[Need], asked: ExtendedRequest) -> Need | None:
    """An init container ends before the others start, so it can have their devices."""
    enough = (each for each in needs if each.resource == asked.resource and each.number >= asked.number)
    return None if asked.lasts else next(enough, None)


def demands(pod: Pod, node: Node) -> list[Demand]:
    """Those of the pod's claims that are not allocated."""
    found = [Demand(extended_key(pod), (need,)) for need in extended(pod, node)[0]]
    claims = pod.pending.resource_claims if pod.pending else ()
    for key, each in {each.key or f"{pod.uid} {each.name}": each for each in claims}.items():
        groups = each.spec.groups if each.spec and not each.allocation else ()
        found += [Demand(key, requests.needs(group), bool(group.constraints)) for group in groups]
    return found


def choose(devices: Sequence[State], wanted: Sequence[Demand]) -> list[Choice] | UnfitReason:
    """Devices for these demands, beyond those that are assigned to their claims already."""
    claims = {demand.claim for demand in wanted}
    have = Counter((to.claim, to.request) for each in devices if (to := each.device.to))
    free = [each for each in devices if not (each.device.to and each.device.to.claim in claims)]
    free.sort(key=lambda each: each.device.to is not None)
    chosen: list[Choice] = []
    for demand in wanted:
        needs = [n._replace(number=max(n.number - have[demand.claim, n.request], 0)) for n in demand.needs]
        sources = _groups(free) if demand.constrained else [free]
        source = next((each for each in sources if not _short(each, needs)), None)
        if source is None:
            return _short(max(sources, key=len), needs) or UnfitReason("short of devices")
        for need in needs:
            taken = [each for each in source if each.device.kind == need.kind][: need.number]
            chosen += [Choice(each, demand.claim, need.request) for each in taken]
            free = [each for each in free if each not in taken]
    return chosen


def _groups(devices: Iterable[State]) -> list[list[State]]:
    """Constraints hold only among devices that kube-scheduler allocated together."""
    found: dict[tuple[str, str], list[State]] = {}
    for each in devices:
        found.setdefault((each.home.key, each.device.group), []).append(each)
    return list(found.values()) or [[]]


def _short(devices: Sequence[State], needs: Iterable[Need]) -> UnfitReason | None:
    for need in needs:
        if (left := sum(each.device.kind == need.kind for each in devices)) < need.number:
            return reasons.short(need.resource, need.number * amounts.ONE, left * amounts.ONE)
    return None


def difference(asked: Group, reserved: Sequence[Group]) -> str:
    """How a group of an owner's requests differs from all that are reserved, if it does."""
    if any(requests.needs(each)[0].kind == requests.needs(asked)[0].kind for each in reserved):
        return ""
    mine = _aspects(asked)
    if not reserved:
        return f"it asks for class {mine['class']}, and no claim is reserved"
    nearest = max(map(_aspects, reserved), key=lambda theirs: [theirs[key] == mine[key] for key in mine])
    aspect = next((key for key in mine if mine[key] != nearest[key]), "constraints")
    return f"{aspect}: it asks for {mine[aspect]}, and the reservation for {nearest[aspect]}"


def _aspects(group: Group) -> dict[str, str]:
    def listed(texts: Iterable[str]) -> str:
        return ", ".join(texts) or "none"

    def among(places: tuple[int, ...]) -> str:
        return "" if len(places) == len(group.requests) else f" among {len(places)} of its requests"

    return {
        "class": listed(each.device_class for each in group.requests),
        "selectors": listed(f"`{text}`" for each in group.requests for text in each.selectors),
        "tolerations": listed(each.tolerations for each in group.requests if each.tolerations != "[]"),
        "constraints": listed(f"{field} {name}{among(places)}" for field, name, places in group.constraints),
    }
