"""The writes to ResourceClaims. Each is safe to repeat, and its reply goes into the cache at once.

A driver's configuration is opaque JSON, which the API server stores in the bytes that it was sent in. A patch
encodes it anew, and is refused for changing an immutable field unless the bytes come out the same.
So a claim that has configuration is replaced instead, in protobuf, where those bytes pass untouched.
"""

from contextlib import suppress
from dataclasses import dataclass

from dibs.api import Json, names
from dibs.cluster import kinds, protobuf
from dibs.cluster.client import MERGE, ApiError, Client, ignoring
from dibs.control.writers import conflicts
from dibs.control.writers.placeholders import PlaceholderWriter
from dibs.model import Cache, Pod
from dibs.model.devices.claims import KUBERNETES_FINALIZER, Claim
from dibs.scheduling.actions import ClaimAction
from dibs.scheduling.devices import actions

# By this annotation, quotas and kube-scheduler know the claim for a pod's extended resources.
EXTENDED = "resource.kubernetes.io/extended-resource-claim"
FREE = {"allocation": None, "reservedFor": None}
# The numbers of a claim's fields in protobuf: its status, that one's consumers, and the fields of each.
STATUS, RESERVED_FOR = 3, 2
CONSUMER = {"resource": 3, "name": 4, "uid": 5}


@dataclass
class ClaimWriter:
    client: Client
    cache: Cache
    placeholders: PlaceholderWriter

    async def write(self, action: ClaimAction) -> None:
        match action:
            case actions.CreateClaim(key, pod, devices):
                await self._create(key, pod, devices, {})
            case actions.CheckClaim(key, pod):
                await self._read(key)
                if not ((claim := self.cache.devices.claims.get(key)) and claim.allocated):
                    await self.placeholders.delete(pod)
            case actions.EndProbe(claim, pod):
                with suppress(ApiError):  # A failure here must not keep the probe.
                    path = f"{_path(claim.key)}/status"
                    await self.client.patch(path, {"status": {"allocation": {}}})
                    await self.client.patch(path, {"status": FREE})
                await self.placeholders.delete(pod)
            case actions.WriteRecord(claim, holder, record):
                annotations = {names.HOLDER: holder, names.DEVICES: record.dump()}
                # Without its pod as owner and without Kubernetes' finalizer, it stays allocated.
                metadata = {
                    "annotations": annotations,
                    "ownerReferences": None,
                    "finalizers": _others(claim),
                }
                await self._patch(claim, metadata)
            case actions.DeleteClaim(claim):
                with ignoring(*conflicts.CHANGED_OR_GONE):
                    await self.client.delete(_path(claim.key), claim.uid)
                await self._read(claim.key)
            case actions.CreateExtendedClaim(key, pod, holder, devices):
                # kube-scheduler deletes such a claim of its own pod, taking it for a leftover.
                known = {EXTENDED: "true"} if self.cache.config.only_dibs_binds(pod) else {}
                marks = {
                    "annotations": {names.HOLDER: holder, **known},
                    "finalizers": [names.DEVICES_FINALIZER],
                }
                await self._create(key, pod, devices, marks)
            case actions.NameExtendedClaim(pod, status):
                patch = {
                    "metadata": {"resourceVersion": str(pod.version)},
                    "status": {"extendedResourceClaimStatus": status},
                }
                path = kinds.PODS.path(pod.namespace, pod.name)
                await conflicts.patch(self.client, self.cache.pods, path, pod.uid, patch, MERGE, "/status")
            case actions.Mark(claim, holder):
                await self._set_marks(claim, holder, [*_others(claim), names.DEVICES_FINALIZER])
            case actions.Unmark(claim):
                await self._unmark(claim)
            case actions.Deallocate(claim):
                await self._deallocate(claim)
            case actions.Allocate(claim, allocation, consumer):
                consumers = [_consumer(consumer)] if consumer else None
                await self._patch(claim, {}, {"allocation": allocation, "reservedFor": consumers})
            case actions.AddConsumer(claim, pod):
                await self._add_consumer(claim, _consumer(pod))

    async def _create(self, key: str, pod: Pod, devices: Json, more: Json) -> None:
        namespace, name = key.split("/")
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
        metadata = {"name": name, "labels": names.MADE_BY_DIBS, "ownerReferences": [owner], **more}
        with ignoring(409):
            manifest = {"metadata": metadata, "spec": {"devices": devices}}
            made = await self.client.create(kinds.RESOURCE_CLAIMS.path(namespace), manifest)
            return self.cache.devices.claims.assume(made)
        return await self._read(key)

    async def _unmark(self, claim: Claim) -> None:
        left_to_kubernetes = KUBERNETES_FINALIZER in claim.finalizers or (
            claim.allocated and not claim.deleting
        )
        finalizers = [*_others(claim), *([KUBERNETES_FINALIZER] if left_to_kubernetes else [])]
        written = await self._set_marks(claim, None, finalizers)
        if written and claim.deleting and not finalizers:
            await self._read(claim.key)  # The reply shows it as it was before it went.

    async def _set_marks(self, claim: Claim, holder: str | None, finalizers: list[str]) -> bool:
        if not claim.has_config:
            return await self._patch(claim, {"annotations": {names.HOLDER: holder}, "finalizers": finalizers})

        def mark(metadata: bytes) -> bytes:
            metadata = protobuf.with_entry(metadata, protobuf.ANNOTATIONS, names.HOLDER, holder)
            return protobuf.replaced(metadata, protobuf.FINALIZERS, finalizers)

        return await self._replace(claim, protobuf.METADATA, mark)

    async def _add_consumer(self, claim: Claim, consumer: Json) -> bool:
        if not claim.has_config:
            return await self._patch(claim, {}, {"reservedFor": [*claim.consumers, consumer]})
        entry = protobuf.encode({number: consumer[field] for field, number in CONSUMER.items()})
        return await self._replace(
            claim, STATUS, lambda status: status + protobuf.encode({RESERVED_FOR: entry})
        )

    async def _deallocate(self, claim: Claim) -> None:
        """kube-scheduler then takes its devices for free, so any other claim that has one is written anew."""
        sharing = self.cache.devices.claims.sharing(claim)
        if not await self._patch(claim, {}, FREE):
            return
        for other in sharing:
            raw = await self.client.find(_path(other.key))
            if raw and "allocation" in raw["status"] and "deletionTimestamp" not in raw["metadata"]:
                for status in (FREE, {key: raw["status"].get(key) for key in FREE}):
                    patch = {"metadata": {"uid": other.uid}, "status": status}
                    reply = await self.client.patch(f"{_path(other.key)}/status", patch)
                self.cache.devices.claims.assume(reply)

    async def _patch(self, claim: Claim, metadata: Json, status: Json | None = None) -> bool:
        """Only if the claim is as dibs saw it, since kube-scheduler writes to the same ones."""
        patch: Json = {"metadata": {"resourceVersion": str(claim.version), **metadata}}
        patch, part = ({**patch, "status": status}, "/status") if status else (patch, "")
        claims = self.cache.devices.claims
        return await conflicts.patch(self.client, claims, _path(claim.key), claim.key, patch, MERGE, part)

    async def _replace(self, claim: Claim, number: int, edit: protobuf.Edit) -> bool:
        """Edit its metadata or its status, on the same condition."""

        def as_seen(metadata: bytes) -> bytes:
            return protobuf.replaced(metadata, protobuf.RESOURCE_VERSION, [str(claim.version)])

        edits, part = [(number, edit), (protobuf.METADATA, as_seen)], "/status" if number == STATUS else ""
        with ignoring(*conflicts.CHANGED_OR_GONE):
            self.cache.devices.claims.assume(await self.client.replace(_path(claim.key), edits, part))
            return True
        await self._read(claim.key)
        return False

    async def _read(self, key: str) -> None:
        await conflicts.read_again(self.client, self.cache.devices.claims, _path(key), key)


def _path(key: str) -> str:
    return kinds.RESOURCE_CLAIMS.path(*key.split("/"))


def _others(claim: Claim) -> list[str]:
    return [each for each in claim.finalizers if each not in (KUBERNETES_FINALIZER, names.DEVICES_FINALIZER)]


def _consumer(pod: Pod) -> Json:
    return {"resource": "pods", "name": pod.name, "uid": pod.uid}
