"""What a pod's ResourceClaims demand of dibs, of a node, and of a reservation."""

from collections.abc import Collection, Container

import orjson

from dibs.api import selectors
from dibs.model import Amounts, Cache, Node, PendingPod, Pod, Reservation, ReservationInfo, amounts, steering
from dibs.model.devices import requests
from dibs.model.devices.cache import unallocated
from dibs.model.devices.claims import MOST_CONSUMERS, Claim
from dibs.model.devices.pod_claims import PodClaim
from dibs.scheduling.fit import resources
from dibs.scheduling.fit.devices import matching
from dibs.scheduling.fit.reasons import UnfitReason


def _named(pod: Pod) -> tuple[PodClaim, ...]:
    return pod.pending.resource_claims if pod.pending else ()


def existing(cache: Cache, pod: Pod) -> list[Claim]:
    keys = dict.fromkeys(each.key for each in _named(pod))
    return [claim for claim in map(cache.devices.claims.get, keys) if claim]


def template_error(cache: Cache, reservation: Reservation) -> str:
    return cache.devices.wanted(reservation).error if _named(reservation.template) else ""


def no_victims(cache: Cache, reservation: Reservation) -> str:
    """A sentence for one that would preempt but for its claims."""
    spec = reservation.template.spec
    has_priority = spec.get("priorityClassName") or spec.get("priority") is not None
    would = cache.config.preemption_enabled and has_priority and _named(reservation.template)
    return " dibs evicts no pod for a reservation with resourceClaims." if would else ""


def declined(cache: Cache, pod: Pod) -> str:
    """Why dibs will not bind this pod anywhere, if so."""
    if not (named := _named(pod)):
        return ""
    if not cache.devices.claims.listed:
        return "dibs cannot allocate resourceClaims without reading resource.k8s.io/v1"
    for each in named:
        if each.spec and each.spec.unsupported and not each.allocation:
            return f"its claim {each.name} uses {each.spec.unsupported}, which dibs cannot allocate"
    for claim in existing(cache, pod):
        if any(result.get("bindingConditions") for result in claim.results):
            return f"its claim {claim.key} has binding conditions, which dibs cannot wait for"
    cause = requests.too_many(unallocated(named))
    return cause and f"its claims ask for {cause}"


def missing(pod: Pod) -> str:
    """What a pod names that does not exist."""
    for each in _named(pod):
        if each.spec is None:
            return f"{each.source_kind} {each.source} does not exist"
    return ""


def with_alternatives(pod: Pod) -> str:
    """The name of a claim for which kube-scheduler could find other devices than dibs would ask for."""
    open_claims = (each for each in _named(pod) if not each.allocation)
    return next((each.name for each in open_claims if each.spec and each.spec.has_alternatives), "")


def unready(cache: Cache, pod: Pod) -> str:
    """What the pod must wait for, on any node. One that is not created yet has no claims of its own."""
    if not (pod.pending and (pod.pending.resource_claims or pod.pending.extended)):
        return ""
    late = (each for each in _named(pod) if pod.version and not each.exists)
    unmade = next((f"its claim {each.name} has not been made from {each.source} yet" for each in late), "")
    return missing(pod) or unmade or _changing(cache, pod)


def _changing(cache: Cache, pod: Pod) -> str:
    """A claim that dibs is allocating for another pod, or taking back from a handover that failed."""
    made = cache.devices.claims.get(matching.extended_key(pod))
    for claim in (*existing(cache, pod), *filter(None, [made])):
        if claim.deleting:
            return f"its claim {claim.key} is being deleted"
        users = (cache.pods.get(each["uid"]) for each in claim.consumers)
        in_use = any(each and each.node and not each.finished for each in users)
        if claim.marked and not in_use and cache.assumed.holder_of.get(pod.uid) != claim.holder:
            return f"devices are being moved for its claim {claim.key}"
    return ""


def by_node(cache: Cache, pod: Pod, node: Node) -> UnfitReason | None:
    if not (pod.pending and (pod.pending.resource_claims or (node.by_dra and pod.pending.extended))):
        return None
    # A reservation's template is read as a pod too, but has no claim to wait for.
    if pod.uid in cache.pods and (cause := _changing(cache, pod)):
        return UnfitReason("waiting for the pod's claim", cause, transient=True)
    for claim in existing(cache, pod):
        if claim.node_terms and not selectors.any_term(claim.node_terms, node.name, node.labels):
            return UnfitReason("on a node that the pod's allocated claim does not reach", claim.key)
        if len(claim.consumers) >= MOST_CONSUMERS and not claim.reserved_for(pod.uid):
            return UnfitReason("unable to add a pod to a claim", f"{claim.key} has {MOST_CONSUMERS}")
    return None


def by_reservation(
    info: ReservationInfo, node: Node, pod: Pod, others: Collection[Pod], is_loan: bool = False
) -> UnfitReason | None:
    """Whether the reservation has the pod's devices, once `others` have theirs. There is no top-up."""
    if not (_named(pod) or node.by_dra) or not (own := matching.demands(pod, node)):
        return None
    for group in unallocated(_named(pod)):
        if cause := matching.difference(group, info.devices.wanted):
            return UnfitReason("holding other devices than the pod's claim asks for", cause)
    ahead = [demand for other in others for demand in matching.demands(other, node)]
    if shared := {each.claim for each in own} & {each.claim for each in ahead}:
        return UnfitReason("allocating a claim that the pod shares", min(shared), transient=True)
    lent = () if is_loan else info.devices.lent
    found = matching.choose([*info.devices.idle, *lent], [*ahead, *own])
    return found if isinstance(found, UnfitReason) else None


def too_few_free(cache: Cache, node: Node, info: ReservationInfo) -> UnfitReason | None:
    """For `dibs why`: which class has too few devices on the node that the reservation could be given."""
    needs = node.devices_among(info.amount)
    if short := resources.lacking(needs, unclaimed(cache, node)):
        return short
    tainted = tainted_for(node, info)
    if not (node.stock and (short := resources.lacking(needs, unclaimed(cache, node, tainted)))):
        return None
    wanted = (device for name in needs for device in node.stock.candidates(node.stock.served[name]))
    first = next(device for device in wanted if device in tainted)
    return UnfitReason("with tainted devices", f"{first} has the taint {tainted[first]}, so it is {short}")


def tainted_for(node: Node, info: ReservationInfo) -> dict[str, str]:
    """Return the node's devices that none of the reservation's requests tolerates, each with its taint."""
    stated = (request.tolerations for group in info.devices.wanted for request in group.requests)
    tolerations = [each for text in stated for each in orjson.loads(text)]
    found = {device: selectors.untolerated(taints, tolerations) for device, taints in node.devices.items()}
    return {device: taint for device, taint in found.items() if taint}


def unclaimed(cache: Cache, node: Node, without: Container[str] = ()) -> Amounts:
    """Return, for each resource that DRA serves on the node, the devices that no claim has."""
    if (stock := node.stock) is None:
        return {}
    having = cache.devices.claims.having
    free = {device for device in node.devices if not (having[device] or device in without)}
    return {
        name: len(free.intersection(stock.candidates(stock.served[name]))) * amounts.ONE
        for name in node.by_dra
    }


def steer(cache: Cache, pod: PendingPod) -> tuple[PendingPod, str]:
    """For a stand-in: the pod, kept to the nodes that its claims reach, and text that changes with them."""
    for claim in existing(cache, pod):
        pod = steering.narrowed(pod, list(claim.node_terms)) if claim.node_terms else pod
    return pod, "".join(f"{each.allocation or each.spec}" for each in _named(pod))
