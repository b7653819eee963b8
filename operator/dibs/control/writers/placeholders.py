"""The writes to dibs's own pods. Each is safe to repeat, and its reply goes into the cache at once."""

import asyncio
from contextlib import suppress

from dibs.api import Json, Role, names
from dibs.cluster import kinds
from dibs.cluster.client import UNREACHABLE, ApiError, Client, ignoring
from dibs.control.settings import Settings
from dibs.control.workqueue import Stale
from dibs.control.writers import conflicts, placeholder_spec
from dibs.model import Cache, Placeholder, Pod, amounts, pods
from dibs.model.custom_resource import instant
from dibs.scheduling.actions import Create


class Refused(Exception):
    """A hold or bridge cannot be had as it is wanted."""

    def __init__(self, message: str, error: ApiError | None = None) -> None:
        super().__init__(message)
        self.transient = error is not None and error.transient
        self.denied = error is None or error.refused  # by admission, and not for a server's trouble


class PlaceholderWriter:
    def __init__(self, client: Client, cache: Cache, settings: Settings) -> None:
        self._client = client
        self._cache = cache
        self._settings = settings

    async def create(self, action: Create) -> None:
        if (ports := amounts.ports(action.requests)) and not self._settings.hold_host_ports:
            raise Refused(f"To reserve {ports[0]}, dibs needs the chart value holds.hostPorts=true")
        manifest = placeholder_spec.pod(action, self._cache, self._settings)
        try:
            raw = await self._post(action, manifest)
        except ApiError as error:
            if error.code == UNREACHABLE:
                raise
            # The name varies from one attempt to the next, and would make each refusal look new.
            cause = str(error).replace(f' "{action.name}"', "")
            raise Refused(f"The API server refused the {action.role}: {cause}", error) from error
        mutation = placeholder_spec.mutation(action, raw, self._settings)
        mutation = mutation or placeholder_spec.reclassed(action, raw)
        if not action.dry_run:
            self._cache.pods.assume(raw)
            if mutation:
                await (self.release if action.role is Role.BRIDGE else self.delete)(pods.parse(raw))
        if mutation:
            raise Refused(mutation)

    async def _post(self, action: Create, manifest: Json) -> Json:
        namespace = self._settings.holds_namespace
        if wanted := placeholder_spec.own_class(action):
            await self._provide_class(wanted, manifest)
        query = {"dryRun": "All"} if action.dry_run else {}
        with ignoring(409):
            return await self._client.create(kinds.PODS.path(namespace), manifest, **query)
        if found := await self._client.find(kinds.PODS.path(namespace, action.name)):
            return found
        raise Stale(f"{action.name} came and went")

    async def _provide_class(self, wanted: Json, manifest: Json) -> None:
        if wanted["metadata"]["name"] in self._cache.priority_classes:
            return
        with ignoring(409):
            await self._client.create(kinds.PRIORITY_CLASSES.path(), wanted)
        # Admission learns of the class through a watch of its own.
        for pause in (0.02, 0.1, 0.5):
            with suppress(ApiError):
                await self._client.create(
                    kinds.PODS.path(self._settings.holds_namespace), manifest, dryRun="All"
                )
                return
            await asyncio.sleep(pause)

    async def delete(self, pod: Pod) -> None:
        try:
            raw = await self._client.delete(_path(pod), pod.uid, gracePeriodSeconds=0)
        except ApiError as error:
            if error.code in conflicts.CHANGED_OR_GONE:  # 409 is a failed uid precondition
                # Only the watch can tell whether it went before its bridge came.
                raise Stale(f"{pod.name} is gone already") from error
            raise
        if raw["metadata"].get("finalizers"):
            self._cache.pods.assume(raw)
        else:
            self._cache.pods.assume_gone(pod.uid)

    async def mark_done(self, bridge: Placeholder, at: float) -> None:
        annotations = {names.SPENT: instant(at, "milliseconds")}
        if raw := await self._patch(bridge, {"annotations": annotations}):
            self._cache.pods.assume(raw)

    async def label(self, pod: Pod, labels: dict[str, str]) -> None:
        if raw := await self._patch(pod, {"labels": labels}):
            self._cache.pods.assume(raw)

    async def release(self, bridge: Pod) -> None:
        """Delete first: after a crash, a live bridge with no finalizer would be trusted but could vanish."""
        if not bridge.deleting:
            await self.delete(bridge)
        # Clearing managedFields spares the API server most of its work on this write.
        raw = await self._patch(bridge, {"finalizers": None, "managedFields": [{}]})
        if raw and raw["metadata"].get("deletionGracePeriodSeconds"):
            await self.delete(bridge)
        self._cache.pods.assume_gone(bridge.uid)

    async def _patch(self, pod: Pod, metadata: Json) -> Json | None:
        with ignoring(404):
            return await self._client.patch(_path(pod), {"metadata": {"uid": pod.uid, **metadata}})
        self._cache.pods.assume_gone(pod.uid)
        return None


def _path(pod: Pod) -> str:
    return kinds.PODS.path(pod.namespace, pod.name)
