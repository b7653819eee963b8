"""The writes to users' pods, their claims and their volumes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import orjson

from dibs.api import Json, names
from dibs.cluster import kinds
from dibs.cluster.client import MERGE, STRATEGIC, ApiError, Client
from dibs.control.writers import conflicts
from dibs.control.writers.events import Events
from dibs.model import Cache, Pod, Reservation, Volume, VolumeClaim, pods
from dibs.model.custom_resource import instant
from dibs.model.memberships import Membership
from dibs.model.protection import Lapse
from dibs.model.storage import BOUND_BY_CONTROLLER
from dibs.scheduling.capacity import until
from dibs.scheduling.protection import denials


def _membership(cache: Cache, pod: Pod, reservation: Reservation | None) -> Membership | None:
    if pod.borrows or not (reservation and reservation.slot and (rsvset := cache.sets.get(reservation.set))):
        return None
    start = pods.timestamp(reservation.slot.window_start)
    has_window = rsvset.times and rsvset.times.window(start)
    start, end = (start, until.of_set(rsvset, start)) if has_window else (0, 0)
    return Membership(rsvset.uid, reservation.queue, start, end, pod.requires_reservation)


def _owner_annotations(pod: Pod, reservation: Reservation, membership: Membership | None) -> Json:
    allocated = {
        # A borrower's team may not learn the name of another's booking.
        **({"borrowed": True} if pod.borrows else {"name": reservation.name}),
        "uid": reservation.uid,
        **(membership._asdict() if membership else {}),
        **({"nodeCreated": pod.node_created} if pod.node_created else {}),
    }
    return {names.ALLOCATED: orjson.dumps(allocated).decode(), names.OWNER_UID: pod.uid}


@dataclass
class Binder:
    client: Client
    cache: Cache
    events: Events

    async def bind(self, pod: Pod, node: str, reservation: Reservation | None) -> bool:
        """Return False if the pod has gone, or someone else has bound it."""
        membership = _membership(self.cache, pod, reservation)
        annotations = _owner_annotations(pod, reservation, membership) if reservation else {}
        binding = {
            "metadata": {"name": pod.name, "uid": pod.uid, "annotations": annotations},
            "target": {"kind": "Node", "name": node},
        }
        try:
            # Only a new plan repeats it, as the node's spare pod slots may have gone by then.
            await self.client.call(
                "POST", kinds.PODS.path(pod.namespace, pod.name, "binding"), binding, attempts=1
            )
        except ApiError:
            # The pod may be gone, or bound: by kube-scheduler, or by this call with its reply lost.
            await conflicts.read_pod_again(self.client, self.cache, pod)
            if pod.uid in self.cache.pods.waiting:
                raise
            now = self.cache.pods.get(pod.uid)
            if not (now and reservation and now.reservation == reservation.uid):
                return False
        if (now := self.cache.pods.get(pod.uid)) and not now.node:
            holder = reservation.uid if reservation else ""
            self.cache.pods.put(
                pod.uid, replace(now, node=node, holder=holder, membership=membership, borrows=pod.borrows)
            )
        within = f", in reservation {reservation.name}" if reservation else ", outside any reservation"
        if reservation and pod.borrows:
            within = ", in reserved room that it must leave when an owner comes"
        self.events.record(pod, "Scheduled", f"Successfully assigned {pod.title} to {node}{within}")
        if reservation and not pod.borrows:
            self._warn_if_unprotected(pod, reservation)
        return True

    def announce(self, joined: Sequence[Pod], reservation: Reservation | None) -> None:
        """One Event for the owners that were bound together. With allocateOnce, the phase says it."""
        titles = ", ".join(sorted(pod.title for pod in joined))
        if joined and reservation and joined[0].borrows:
            self.events.record(reservation, "Lent", f"Lent room to {titles}")
        elif joined and reservation and not reservation.once:
            message = f"{len(joined)} pods joined: {titles}" if joined[1:] else f"Pod {titles} joined"
            self.events.record(reservation, "Allocated", message)

    async def adopt(self, pod: Pod, reservation: Reservation, replaces: tuple[str, ...]) -> None:
        node = self.cache.nodes.get(pod.node)
        # It may have borrowed from a reservation that has ended.
        pod = replace(pod, borrows=False, node_created=node.created if node else 0)
        joined = _owner_annotations(pod, reservation, _membership(self.cache, pod, reservation))
        annotations = {**joined, names.REPLACES: " ".join(replaces) or None}
        if await self._patch_status(pod, {"annotations": annotations}, {}):
            self._warn_if_unprotected(pod, reservation)
            self.events.record(pod, "Adopted", f"Reservation {reservation.name} counts this pod as an owner")
            self.events.record(reservation, "Allocated", f"Adopted pod {pod.title}")

    async def end_loan(self, pod: Pod) -> None:
        if await self._patch_status(
            pod, {"annotations": dict.fromkeys([names.ALLOCATED, names.OWNER_UID])}, {}
        ):
            message = "The reservation that lent its room has left the node, so it runs on as an ordinary pod"
            self.events.record(pod, "LoanEnded", message)

    async def update_membership(self, pod: Pod, membership: Membership) -> None:
        """The cache has only a part of the owner's annotation, so that is read first."""
        raw = await self.client.find(kinds.PODS.path(pod.namespace, pod.name))
        if raw and int(raw["metadata"]["resourceVersion"]) == pod.version:
            allocated = {
                **orjson.loads(raw["metadata"]["annotations"][names.ALLOCATED]),
                **membership._asdict(),
            }
            annotations = {names.ALLOCATED: orjson.dumps(allocated).decode()}
            await self._patch_status(pod, {"annotations": annotations}, {})
        else:
            await conflicts.read_pod_again(self.client, self.cache, pod)

    async def set_notice(self, pod: Pod, leave_by: float) -> bool:
        """0 withdraws the notice. Return False if the pod has changed or gone."""
        annotations = {names.LEAVE_BY: instant(leave_by) if leave_by else None}
        return await self._patch_status(pod, {"annotations": annotations}, {})

    def _warn_if_unprotected(self, pod: Pod, reservation: Reservation) -> None:
        if (
            self.cache.config.protects(reservation)
            and not pod.has_owner_class
            and pod.priority < names.HIGHEST_PRIORITY
        ):
            message = (
                f"Reservation {reservation.name} protects its owners, but the webhook did not give this pod "
                f"the class {names.OWNER_CLASS}, so a higher priority can preempt it: "
                f"{denials.why_not_granted(self.cache, pod, reservation)}"
            )
            self.events.record(pod, "Unprotected", message, warning=True)

    async def mark_protection(self, pod: Pod, lapse: str, message: str) -> None:
        """Without a lapse, the class protects the pod again."""
        condition = {
            "type": names.PROTECTED,
            "status": str(not lapse),
            "reason": lapse or "InReservation",
            "message": message,
            "lastTransitionTime": instant(time.time()),
        }
        if await self._patch_status(pod, {}, {"conditions": [condition]}) and lapse not in (
            "",
            Lapse.NO_LOAN,
        ):
            self.events.record(pod, "Unprotected", message, warning=True, once=True)

    async def explain(self, pod: Pod, reason: str, message: str) -> None:
        condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
        if not (pod.pending and pod.pending.reason):
            condition["lastTransitionTime"] = instant(time.time())
        if await self._patch_status(pod, {}, {"conditions": [condition]}):
            self.events.record(pod, reason, message, warning=True, once=True)

    async def bind_volumes(self, pairs: Sequence[tuple[Volume, VolumeClaim]]) -> None:
        """Name each claim in its volume. Kubernetes' volume controller completes the binding."""
        volumes = self.cache.volumes
        # The volumes count as taken from now on, so that no plan made during the writes picks them.
        taken = [volume._replace(claim=claim.key, claim_uid=claim.uid) for volume, claim in pairs]
        for each in taken:
            volumes.put(each.name, each)
        try:
            for volume, claim in pairs:
                if not await self._bind_volume(volume, claim):
                    break
        finally:
            for (volume, _), each in zip(pairs, taken, strict=True):
                if volumes.get(volume.name) is each:
                    volumes.put(volume.name, volume)

    async def _bind_volume(self, volume: Volume, claim: VolumeClaim) -> bool:
        """Only if the volume is as dibs saw it, since kube-scheduler picks from the same ones."""
        namespace, name = claim.key.split("/")
        kind = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
        # With the annotation, the controller frees the volume again if the claim ends up with another.
        annotations = {} if volume.claim else {BOUND_BY_CONTROLLER: "yes"}
        patch = {
            "metadata": {"resourceVersion": str(volume.version), "annotations": annotations},
            "spec": {"claimRef": {**kind, "namespace": namespace, "name": name, "uid": claim.uid}},
        }
        path = kinds.VOLUMES.path(name=volume.name)
        return await conflicts.patch(self.client, self.cache.volumes, path, volume.name, patch, MERGE)

    async def select_node(self, claim: VolumeClaim, node: str) -> None:
        metadata = {"resourceVersion": str(claim.version), "annotations": {names.SELECTED_NODE: node}}
        path = kinds.VOLUME_CLAIMS.path(*claim.key.split("/"))
        self.cache.volume_claims.assume(await self.client.patch(path, {"metadata": metadata}))

    async def _patch_status(self, pod: Pod, metadata: Json, fields: Json) -> bool:
        """Only if the pod is as dibs saw it, so that one bound meanwhile is never called unscheduled."""
        patch = {"metadata": {"resourceVersion": str(pod.version), **metadata}, "status": fields}
        path = kinds.PODS.path(pod.namespace, pod.name)
        return await conflicts.patch(self.client, self.cache.pods, path, pod.uid, patch, STRATEGIC, "/status")
