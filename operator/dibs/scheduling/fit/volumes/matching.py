"""Which volume a claim has, or would get on a node.

An unbound WaitForFirstConsumer claim gets its volume as it would from kube-scheduler, before the handover
begins:

- If a volume names it in claimRef, the pod goes only to a node that can use that volume.
- Otherwise it gets the smallest free volume that the node can use, and whose class, size, access modes,
  volume mode, attributes class and selector match.
- Otherwise, if the class has a provisioner that may use the node, dibs selects the node and waits for the
  volume. If the provisioner gives up, dibs tries another reservation, or that node again later.

A class in the annotation volume.beta.kubernetes.io/storage-class wins over storageClassName. dibs is stricter
than kube-scheduler in one way: it checks a free volume's zone labels and attach limit before binding it.
"""

from collections.abc import Iterable, Iterator

from dibs.api import Json, names, selectors
from dibs.api.selectors import Requirement
from dibs.model import Cache, Node, Pod, Volume, VolumeClaim, pods, storage
from dibs.model.storage import ZONE_LABELS

# Lists of node selector terms. A node must meet one term of each.
Demands = list[list[Json]]


def claims_of(cache: Cache, pod: Pod) -> list[VolumeClaim]:
    """The pod's claims that exist, and those that its ephemeral volumes will get."""
    found = {key: cache.volume_claims.get(key) for key in pod.claims}
    for volume in (pod.spec.get("volumes") or ()) if found else ():
        if volume.get("ephemeral"):
            key = pods.claim_of(volume, pod.namespace, pod.name)
            if key in found and found[key] is None:
                found[key] = _claim_to_be(cache, key, volume["ephemeral"].get("volumeClaimTemplate") or {})
    return [claim for claim in found.values() if claim]


def _claim_to_be(cache: Cache, key: str, template: Json) -> VolumeClaim:
    namespace, name = key.split("/", 1)
    annotations = (template.get("metadata") or {}).get("annotations")
    raw = {
        "metadata": {"namespace": namespace, "name": name, "annotations": annotations},
        "spec": template.get("spec") or {},
    }
    claim = VolumeClaim.parse(raw)
    defaults = [each for each in cache.storage_classes.values() if each.default]
    if defaults and storage.class_of(raw) is None:
        newest = min(defaults, key=lambda each: (-each.created, each.name))
        return claim._replace(storage_class=newest.name)
    return claim


def volume_of(cache: Cache, claim: VolumeClaim) -> Volume | None:
    """The volume that the claim names, or else one that names the claim and so is about to be bound to it."""
    if claim.volume:
        return cache.volumes.get(claim.volume)
    named = (
        volume
        for volume in cache.volumes.claimed[claim.key].values()
        if volume.claim_uid in ("", claim.uid) and not volume.deleting and volume.traits.satisfy(claim.traits)
    )
    return min(named, key=lambda volume: (not volume.claim_uid, volume.name), default=None)


def unsettled(cache: Cache, claim: VolumeClaim) -> bool:
    """Whether the claim has neither a volume nor a node to have one made on."""
    return not (claim.volume or claim.selected_node or volume_of(cache, claim))


def _suiting(claim: VolumeClaim, volumes: Iterable[Volume]) -> Iterator[Volume]:
    for volume in volumes:
        if volume.traits.satisfy(claim.traits) and selectors.matches(claim.selector, volume.labels):
            yield volume


def free_for(cache: Cache, claim: VolumeClaim) -> Iterator[Volume]:
    """The free volumes that match the claim, wherever they are."""
    return _suiting(claim, cache.volumes.free[claim.storage_class].values())


def choose(cache: Cache, claims: list[VolumeClaim], node: Node) -> dict[str, Volume]:
    """By claim, its volume, or the free one that it gets on this node. The smallest go to the smallest."""
    chosen: dict[str, Volume] = {}
    for claim in sorted(claims, key=lambda each: each.traits.size):
        volume = volume_of(cache, claim)
        if unsettled(cache, claim):
            near = cache.volumes.free_near(claim.storage_class, node.labels.get(names.HOSTNAME, ""))
            usable = (v for v in _suiting(claim, near) if v not in chosen.values() and meets(node, reach(v)))
            volume = min(usable, key=lambda each: (each.traits.size, each.name), default=None)
        if volume:
            chosen[claim.key] = volume
    return chosen


def to_bind(cache: Cache, pod: Pod, node: Node) -> tuple[tuple[Volume, VolumeClaim], ...]:
    """The existing volumes that have yet to be bound to the pod's claims, for it to run on this node."""
    claims = [claim for claim in claims_of(cache, pod) if not (claim.volume or claim.selected_node)]
    chosen = choose(cache, claims, node)
    return tuple(
        (volume, claim) for claim in claims if (volume := chosen.get(claim.key)) and not volume.claim_uid
    )


def meets(node: Node, demands: Demands) -> bool:
    return all(selectors.any_term(demand, node.name, node.labels) for demand in demands)


def reach(volume: Volume) -> Demands:
    zones = [_in_zones(key, value) for key, value in volume.labels.items() if key in ZONE_LABELS]
    return zones if volume.terms is None else [volume.terms, *zones]


def _in_zones(label: str, value: str) -> list[Json]:
    zones = tuple(value.split("__"))
    # A node with no zone or region label at all is in a cluster of one zone.
    ways = [[Requirement(label, "In", zones)], [Requirement(each, "DoesNotExist") for each in ZONE_LABELS]]
    if (successor := ZONE_LABELS[label]) != label:
        ways.append([Requirement(label, "DoesNotExist"), Requirement(successor, "In", zones)])
    return [{"matchExpressions": [each.raw() for each in way]} for way in ways]
