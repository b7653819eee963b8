"""Whether a pod's volumes let it run: at all, now, and on one node.

This covers volume topology, CSI attach limits and ReadWriteOncePod, but not CSIStorageCapacity. Attach limits
count the claims of the node's pods, and no inline volumes or leftover attachments. A pod is declined for an
in-tree disk that is inline, behind a claim, or among the volumes that an unbound claim could get.
"""

from collections.abc import Mapping

from dibs.model import Cache, Node, Pod, Volume, VolumeClaim, pods
from dibs.model.storage import IN_TREE_DISKS
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.fit.volumes import matching


def unsupported(cache: Cache, pod: Pod) -> str:
    disk = _in_tree_disk(cache, pod)
    return disk and f"dibs cannot check the attach limits of {disk}: use a CSI driver"


def _in_tree_disk(cache: Cache, pod: Pod) -> str:
    for inline in pod.spec.get("volumes") or ():
        if source := next(iter(IN_TREE_DISKS & inline.keys()), None):
            return f"volume {inline['name']} ({source})"
    for claim in matching.claims_of(cache, pod):
        own = matching.volume_of(cache, claim)
        possible = matching.free_for(cache, claim) if matching.unsettled(cache, claim) else [own]
        if volume := next((each for each in possible if each and each.in_tree), None):
            return f"in-tree volume {volume.name}"
        storage = None if own or claim.volume else cache.storage_classes.get(claim.storage_class)
        if (
            storage
            and storage.waits
            and storage.provisions
            and storage.provisioner.startswith("kubernetes.io/")
        ):
            return f"the in-tree volume that claim {claim.key} would get"
    return ""


def unready(cache: Cache, pod: Pod) -> str:
    """What the pod has to wait for, whatever its node."""
    ephemeral = [
        pods.claim_of(v, pod.namespace, pod.name) for v in pod.spec.get("volumes") or () if "ephemeral" in v
    ]
    for key in pod.claims:
        if (claim := cache.volume_claims.get(key)) is None:
            return f"claim {key} does not exist"
        if claim.deleting:
            return f"claim {key} is being deleted"
        if key in ephemeral and claim.controller != pod.uid:
            return f"claim {key} was not made for this pod"
        storage = cache.storage_classes.get(claim.storage_class)
        if not claim.bound and (claim.volume or not (storage and storage.waits)) and not claim.selected_node:
            return f"claim {key} is not bound"
        needs_existing = storage and not storage.provisions and matching.unsettled(cache, claim)
        if needs_existing and not any(matching.free_for(cache, claim)):
            return f"no free volume matches claim {key}, and class {claim.storage_class} has no provisioner"
        if claim.single_pod and (
            user := next((p for p in cache.placed.mounting[key].values() if p.uid != pod.uid), None)
        ):
            return f"claim {key} is ReadWriteOncePod and in use by {user.title}"
    return ""


def unbound(cache: Cache, pod: Pod) -> list[VolumeClaim]:
    claims = [cache.volume_claims[key] for key in pod.claims if key in cache.volume_claims]
    return [claim for claim in claims if not (claim.bound and claim.volume in cache.volumes)]


def unfit_reason(cache: Cache, pod: Pod, node: Node) -> UnfitReason | None:
    if not pod.claims:
        return None
    claims = matching.claims_of(cache, pod)
    chosen = matching.choose(cache, claims, node)
    drivers = {claim.key: _driver(cache, claim, chosen.get(claim.key)) for claim in claims}
    return _unserved(cache, claims, chosen, node) or _over_limit(cache, pod, node, drivers)


def out_of_reach(cache: Cache, pod: Pod, node: Node) -> UnfitReason | None:
    """Without the node's limit of volumes, which depends on the pods that it has now."""
    claims = matching.claims_of(cache, pod)
    return _unserved(cache, claims, matching.choose(cache, claims, node), node) if claims else None


def _unserved(
    cache: Cache, claims: list[VolumeClaim], chosen: Mapping[str, Volume], node: Node
) -> UnfitReason | None:
    claim = next((each for each in claims if not _served(cache, each, chosen.get(each.key), node)), None)
    return UnfitReason("out of reach of a volume", f"claim {claim.key}") if claim else None


def _served(cache: Cache, claim: VolumeClaim, volume: Volume | None, node: Node) -> bool:
    """Whether the node reaches the claim's volume, or one can be made there."""
    if volume:
        return matching.meets(node, matching.reach(volume))
    if claim.selected_node not in ("", node.name):
        return False
    if claim.volume or (storage := cache.storage_classes.get(claim.storage_class)) is None:
        return True
    return storage.provisions and matching.meets(node, [storage.terms] if storage.terms else [])


def _over_limit(cache: Cache, pod: Pod, node: Node, drivers: dict[str, str]) -> UnfitReason | None:
    if (attach := cache.attach_limits.get(node.name)) is None:
        return None
    others = (*cache.pods.on_node[node.name].values(), *cache.assumed.on_node[node.name].values())
    attached = {
        key: _driver(cache, claim, matching.volume_of(cache, claim))
        for other in others
        for key in other.claims
        if other.uid != pod.uid and (claim := cache.volume_claims.get(key))
    }
    for driver, limit in attach.limits.items():
        new = sum(each == driver for key, each in drivers.items() if key not in attached)
        if new and new + sum(each == driver for each in attached.values()) > limit:
            return UnfitReason("at the node's limit of volumes", f"{limit} of {driver}")
    return None


def _driver(cache: Cache, claim: VolumeClaim, volume: Volume | None) -> str:
    if volume:
        return volume.driver
    storage = cache.storage_classes.get(claim.storage_class)
    return storage.provisioner if storage else ""
