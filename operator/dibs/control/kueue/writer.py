"""The writes to Kueue's objects, and to the sets that are made for them. Each names the version it is for."""

import math
from dataclasses import dataclass

from dibs.api import Json, kueue
from dibs.api.kueue import State
from dibs.cluster import kinds
from dibs.cluster.client import JSON_PATCH, ApiError, Client, ignoring
from dibs.control.writers import conflicts
from dibs.model import Cache, ReservationSet
from dibs.model.custom_resource import instant
from dibs.model.kueue.records import AdmissionCheck, Workload
from dibs.scheduling.conditions import MESSAGE_LENGTH
from dibs.scheduling.kueue.actions import Tell

LONGEST_DELAY = 2**31 - 1


def _patch(version: int, values: Json) -> list[Json]:
    """A JSON patch that puts these values at their paths, and removes those that are None."""
    changes = (
        {"op": "remove", "path": path} if value is None else {"op": "add", "path": path, "value": value}
        for path, value in values.items()
    )
    return [{"op": "replace", "path": "/metadata/resourceVersion", "value": str(version)}, *changes]


@dataclass
class KueueWriter:
    client: Client
    cache: Cache

    async def set_active(self, check: AdmissionCheck, active: bool, message: str, now: float) -> bool:
        """Return False, with the cache brought up to date, if the check has changed or gone."""
        wanted = {"type": "Active", "status": str(active), "observedGeneration": check.generation}
        if any(wanted.items() <= each.items() for each in check.conditions):
            return True
        said = {"reason": "Active" if active else "Uninstalled", "message": message}
        others = [each for each in check.conditions if each["type"] != "Active"]
        status = {"conditions": [*others, wanted | said | {"lastTransitionTime": instant(now)}]}
        path, patch = kinds.ADMISSION_CHECKS.path(name=check.name), _patch(check.version, {"/status": status})
        store = self.cache.kueue.checks
        return await conflicts.patch(self.client, store, path, check.name, patch, JSON_PATCH, "/status")

    async def tell(self, answer: Tell, now: float) -> None:
        workload, said = (
            answer.workload,
            Json(state=str(answer.state), message=answer.message[:MESSAGE_LENGTH]),
        )
        if answer.retry_at:
            said["requeueAfterSeconds"] = min(math.floor(answer.retry_at) - math.floor(now), LONGEST_DELAY)
        if answer.labels_pods:
            updates = (
                {"name": each.name, "labels": {workload.pod_label: each.name}} for each in workload.pod_sets
            )
            said["podSetUpdates"] = [*updates]
            self.cache.kueue.sent_ready[workload.uid] = workload.version

        def answered(entry: Json) -> Json:
            kept = ("name", "retryCount", *["lastTransitionTime"] * (entry["state"] == answer.state))
            return {"lastTransitionTime": instant(now), **{k: entry[k] for k in kept if k in entry}, **said}

        checks = [answered(each) if self.cache.kueue.is_ours(each) else each for each in workload.checks]
        await self._write(workload, {"/status/admissionChecks": checks})

    async def evict(self, workload: Workload, now: float) -> None:
        """Write what Kueue writes for a Retry. Its controller for the Job then frees the quota."""

        def reset(entry: Json) -> Json:
            kept: Json = {
                key: entry[key] for key in ("name", "message", "requeueAfterSeconds") if key in entry
            }
            retried = {"retryCount": entry.get("retryCount", 0) + 1} if entry["state"] == State.RETRY else {}
            return {**kept, **retried, "state": str(State.PENDING), "lastTransitionTime": instant(now)}

        evicted = {
            "type": "Evicted",
            "status": "True",
            "reason": kueue.EVICTED_BY_CHECK,
            "message": self.cache.kueue.own_entries(workload)[0].get("message", ""),
            "lastTransitionTime": instant(now),
        }
        checks = [each if each["state"] == State.PENDING else reset(each) for each in workload.checks]
        conditions = [*(each for each in workload.conditions if each["type"] != "Evicted"), evicted]
        await self._write(workload, {"/status/admissionChecks": checks, "/status/conditions": conditions})

    async def set_requeue_time(self, workload: Workload, time: float | None) -> None:
        await self._write(workload, {"/status/requeueState/requeueAt": instant(time) if time else None})

    async def _write(self, workload: Workload, values: Json) -> None:
        store, path = self.cache.kueue.workloads, kinds.WORKLOADS.path(workload.namespace, workload.name)
        try:
            patch = _patch(workload.version, values)
            await conflicts.patch(self.client, store, path, workload.uid, patch, JSON_PATCH, "/status")
        except ApiError:
            # A patch is applied before its version is compared, so it can fail on a field that has gone.
            await conflicts.read_again(self.client, store, path, workload.uid)
            if store.get(workload.uid) is workload:
                raise

    async def create_set(self, manifest: Json) -> None:
        with ignoring(409):
            self.cache.sets.take(await self.client.create(kinds.SETS.path(), manifest))
            return
        self.cache.sets.take(await self.client.get(kinds.SETS.path(name=manifest["metadata"]["name"])))

    async def edit_set(self, rsvset: ReservationSet, values: Json) -> None:
        path, patch = kinds.SETS.path(name=rsvset.name), _patch(rsvset.version, values)
        await conflicts.patch(self.client, self.cache.sets, path, rsvset.uid, patch, JSON_PATCH)
