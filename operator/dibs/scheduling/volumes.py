"""What a pod's volumes demand of its node."""

from dataclasses import replace

from dibs.api import selectors
from dibs.api.names import Json
from dibs.api.selectors import Requirement
from dibs.model import pods, steering
from dibs.model.classes import IN_TREE_DISKS, ZONE_LABELS, StorageClass, VolumeClaim
from dibs.model.nodes import Node
from dibs.model.pods import Pod
from dibs.model.state import State
from dibs.scheduling.objections import Objection

NO_PROVISIONER = "kubernetes.io/no-provisioner"


def unsupported(state: State, pod: Pod) -> str:
    for volume in pod.spec.get("volumes") or ():
        if source := next(iter(IN_TREE_DISKS & volume.keys()), None):
            return (
                f"dibs cannot check the attach limits of volume {volume['name']} ({source}): use a CSI driver"
            )
        if not pods.is_claim(volume):
            continue
        key = pods.claim_of(volume, pod.namespace, pod.name)
        claim = state.volume_claims.get(key)
        if claim and (bound := state.volumes.get(claim.volume)) and bound.in_tree:
            return f"dibs cannot check the attach limits of in-tree volume {claim.volume}: use a CSI driver"
        storage = _class_to_be(state, claim, volume)
        if storage and storage.waits and storage.provisioner.startswith("kubernetes.io/"):
            kind = (
                "a volume that was made in advance"
                if storage.provisioner == NO_PROVISIONER
                else "an in-tree volume"
            )
            return f"dibs cannot pick {kind} for claim {key}: bind the claim first"
    return ""


def _class_to_be(state: State, claim: VolumeClaim | None, volume: Json) -> StorageClass | None:
    """The class that the volume will come from, unless it has one already."""
    if claim:
        return None if claim.volume else state.storage_classes.get(claim.storage_class)
    if "ephemeral" not in volume:
        return None
    name = volume["ephemeral"]["volumeClaimTemplate"]["spec"].get("storageClassName")
    return next(
        (
            each
            for key, each in state.storage_classes.items()
            if key == name or (name is None and each.default)
        ),
        None,
    )


def unready(state: State, pod: Pod) -> str:
    """What the pod has to wait for, whatever its node."""
    ephemeral = [
        pods.claim_of(v, pod.namespace, pod.name) for v in pod.spec.get("volumes") or () if "ephemeral" in v
    ]
    for key in pod.claims:
        if (claim := state.volume_claims.get(key)) is None:
            return f"claim {key} does not exist"
        if claim.deleting:
            return f"claim {key} is being deleted"
        if key in ephemeral and claim.controller != pod.uid:
            return f"claim {key} was not made for this pod"
        storage = state.storage_classes.get(claim.storage_class)
        if not claim.bound and (claim.volume or not (storage and storage.waits)) and not claim.selected_node:
            return f"claim {key} is not bound"
        if claim.single_pod and (
            user := next((p for p in state.mounting[key].values() if p.uid != pod.uid), None)
        ):
            return f"claim {key} is ReadWriteOncePod and in use by {user.title}"
    return ""


def unbound(state: State, pod: Pod) -> list[VolumeClaim]:
    claims = [state.volume_claims[key] for key in pod.claims if key in state.volume_claims]
    return [claim for claim in claims if not (claim.bound and claim.volume in state.volumes)]


def with_bound_claims(state: State, template: Pod) -> Pod:
    """A template's other claims say nothing about a node yet."""
    claims = [state.volume_claims.get(key) for key in template.claims]
    return replace(template, claims=tuple(claim.key for claim in claims if claim and claim.bound))


def _demands(state: State, key: str) -> list[list[Json]]:
    """Lists of node selector terms. The node must meet one term of each."""
    if (claim := state.volume_claims.get(key)) is None:
        return []
    if volume := state.volumes.get(claim.volume):
        found = [volume.terms] if volume.terms else []
        return found + [_in_zones(label, tuple(zones)) for label, zones in volume.zones.items()]
    if claim.selected_node:
        return [[steering.by_name("In", claim.selected_node)]]
    storage = state.storage_classes.get(claim.storage_class)
    return [storage.terms] if storage and storage.terms else []


def _in_zones(label: str, zones: tuple[str, ...]) -> list[Json]:
    # A node with no zone or region label at all is in a cluster of one zone.
    ways = [[Requirement(label, "In", zones)], [Requirement(each, "DoesNotExist") for each in ZONE_LABELS]]
    if (successor := ZONE_LABELS[label]) != label:
        ways.append([Requirement(label, "DoesNotExist"), Requirement(successor, "In", zones)])
    return [{"matchExpressions": [each.raw() for each in way]} for way in ways]


def steer(state: State, pod: Pod) -> Pod:
    """The pod with its volumes' topology as node affinity, since a hold mounts nothing."""
    for key in pod.claims:
        for demand in _demands(state, key):
            pod = steering.narrowed(pod, demand)
    return pod


def objection(state: State, pod: Pod, node: Node) -> Objection | None:
    for key in pod.claims:
        if not all(selectors.any_term(demand, node.name, node.labels) for demand in _demands(state, key)):
            return Objection("out of reach of a volume", f"claim {key}")
    if pod.claims and (attach := state.attach_limits.get(node.name)):
        others = (*state.on_node[node.name].values(), *state.expected[node.name].values())
        attached = {key for other in others if other.uid != pod.uid for key in other.claims}
        for driver, limit in attach.limits.items():
            new = {key for key in pod.claims if key not in attached and _driver(state, key) == driver}
            if new and len(new) + sum(_driver(state, key) == driver for key in attached) > limit:
                return Objection("at the node's limit of volumes", f"{limit} of {driver}")
    return None


def _driver(state: State, key: str) -> str:
    if (claim := state.volume_claims.get(key)) is None:
        return ""
    if volume := state.volumes.get(claim.volume):
        return volume.driver
    storage = state.storage_classes.get(claim.storage_class)
    return storage.provisioner if storage else ""
