"""An owner's claims: getting them ready for devices, and leaving them to Kubernetes again.

An owner's devices get its own driver configuration and that of the class. dibs creates a claim outside the
holds' namespace only for an owner's extended resources, as kube-scheduler would. A reusable reservation gets
each device back when its owner has left, even by force. When a reservation ends or dibs is uninstalled, idle
devices are freed, and those of a running owner are freed with that pod.
"""

from dibs.api import Role
from dibs.model import Node, PendingPod
from dibs.model.devices import held, slices
from dibs.model.devices.claims import KUBERNETES_FINALIZER, Assignment, Claim
from dibs.scheduling.actions import Action, ClaimAction, Delete, ForgetPod
from dibs.scheduling.devices import actions
from dibs.scheduling.devices.holding import Holding
from dibs.scheduling.fit.devices import filter as device_filter
from dibs.scheduling.fit.devices import matching
from dibs.scheduling.fit.reasons import UnfitReason


def prepare(holding: Holding, pod: PendingPod, node: Node) -> Action | None:
    """The next write before the pod's claims can be allocated."""
    cache = holding.cache
    if device_filter.unready(cache, pod) or device_filter.by_node(cache, pod, node):
        return ForgetPod(pod)
    demands = matching.demands(pod, node)
    usable = (s for s in holding.states if s.node == node.name and not s.device.flaw(node))
    chosen = matching.choose([each for each in usable if not each.consumers], demands)
    if isinstance(chosen, UnfitReason):
        stand_in = next((each for each in holding.placeholders if each.role is Role.STAND_IN), None)
        return Delete(stand_in) if stand_in else ForgetPod(pod, chosen)
    if action := _extended(holding, pod, node):
        return action
    for claim in claims_of(holding, pod, node):
        if not (claim.allocated or claim.marked):
            return actions.Mark(claim, holding.uid)
        if claim.allocated and not claim.reserved_for(pod.uid):
            return actions.AddConsumer(claim, pod)
    # A device that is still on its way back from the last owner is assigned once it has arrived.
    return None if any(each.state.device.to for each in chosen) else _assign(holding, pod, chosen)


def claims_of(holding: Holding, pod: PendingPod, node: Node) -> list[Claim]:
    made = holding.cache.devices.claims.get(matching.extended_key(pod)) if node.by_dra else None
    return [*device_filter.existing(holding.cache, pod), *filter(None, [made])]


def _extended(holding: Holding, pod: PendingPod, node: Node) -> Action | None:
    needs, mappings = matching.extended(pod, node)
    key, devices = matching.extended_key(pod), holding.cache.devices
    if needs and key not in devices.claims:
        stated = [
            {"name": need.request, "exactly": {"deviceClassName": served.name, "count": need.number}}
            for need in needs
            if (served := slices.serving(devices.classes, need.resource))
        ]
        return actions.CreateExtendedClaim(key, pod, holding.uid, {"requests": stated})
    if needs and pod.pending.extended_claim != key:
        status = {"resourceClaimName": key.partition("/")[2], "requestMappings": mappings}
        return actions.NameExtendedClaim(pod, status)
    return None


def _assign(holding: Holding, pod: PendingPod, chosen: list[matching.Choice]) -> Action | None:
    claims = holding.cache.devices.claims
    to = {c.state.device.id: Assignment(c.claim, claims[c.claim].uid, c.request, pod.uid) for c in chosen}
    for claim, record in claims.held(holding.uid):
        devices = tuple(each._replace(to=to.get(each.id, each.to)) for each in record.devices)
        if devices != record.devices:
            return actions.WriteRecord(claim, holding.uid, record._replace(devices=devices))
    return None


def let_go(holding: Holding) -> ClaimAction | None:
    """For the marked claims that no device is assigned to any more."""
    cache = holding.cache
    assigned = {each.assigned.key for each in holding.states if each.assigned}
    for claim in cache.devices.claims.of_holder[holding.uid].values():
        if claim.record or claim.key in assigned:
            continue
        if claim.allocated and KUBERNETES_FINALIZER not in claim.finalizers:
            if not any(pod.node for pod in held.consumers(cache.pods, claim, "", "")):
                return actions.Deallocate(claim)
            if claim.deleting:
                continue  # It can get no other finalizer, and must keep its devices while a pod runs.
        pod = cache.pods.get(claim.pod)
        unused = claim.made_by_dibs and not claim.allocated
        if unused and pod and pod.pending and not pod.node and pod.pending.extended_claim == claim.key:
            return actions.NameExtendedClaim(pod, None)
        return actions.DeleteClaim(claim) if unused and not claim.deleting else actions.Unmark(claim)
    return None
