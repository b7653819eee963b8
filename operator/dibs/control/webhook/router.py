"""The webhook's answer for one pod. Whatever goes wrong, the pod is admitted as it came."""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable
from functools import partial
from urllib.parse import quote

from dibs.api import Json, names
from dibs.cluster import kinds
from dibs.cluster.client import Client
from dibs.control.metrics import Metrics
from dibs.control.settings import Settings
from dibs.control.webhook import ancestors
from dibs.model import Cache, Pod, pod_groups, pods, protection
from dibs.model.routed_pods import RoutedPods
from dibs.scheduling.colocation import limits
from dibs.scheduling.fit import filters
from dibs.scheduling.fit.pod_groups import store_of
from dibs.scheduling.lending import loans
from dibs.scheduling.pod import owner_class, routing
from dibs.scheduling.pod.routing import Route
from dibs.scheduling.protection import denials, job_sets

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 1


class Router:
    def __init__(
        self,
        client: Client,
        cache: Cache,
        settings: Settings,
        out_of_step: Callable[[], str],
        metrics: Metrics,
    ) -> None:
        self._admissions = metrics.admissions
        self.routed_pods = RoutedPods(cache)
        self._client = client
        self._cache = cache
        self._out_of_step = out_of_step
        self._colocation = settings.colocation
        self._scheduler = settings.scheduler_names[0]
        self._skipped = {"kube-system", settings.namespace, settings.holds_namespace}
        cache.pods.listeners.append(lambda old, new: self.routed_pods.follow(old, new, time.time()))

    async def admit(self, raw: Json, dry_run: bool, warnings: list[str]) -> Json:
        """A merge patch for the pod."""
        if names.PROBE in raw["metadata"].get("labels", ()):
            return {"metadata": {"annotations": {names.PROBE: "reached"}}}
        began = time.perf_counter()
        try:
            capped = self._cap(raw["spec"], warnings)
            patch = await self._admit({**raw, "spec": raw["spec"] | capped}, dry_run, warnings)
            outcome = "routed" if patch else "left"
            if capped:
                patch["spec"] = patch.get("spec", {}) | capped
        except Exception:
            log.exception("Admitting a pod unchanged")
            patch, outcome = {}, "error"
        self._admissions.labels(outcome).observe(time.perf_counter() - began)
        return patch

    def _cap(self, spec: Json, warnings: list[str]) -> Json:
        capped = limits.patch(self._colocation.batch_names, spec) if self._colocation.on("Resources") else {}
        if capped and spec.get("resources"):
            warnings.append("dibs gives this borrower no limits, as it has pod-level resources")
            return {}
        return capped

    async def _admit(self, raw: Json, dry_run: bool, warnings: list[str]) -> Json:
        cache, pod = self._cache, self._cache.devices.of_pod(pods.parse(raw))
        if pod.namespace in self._skipped or pod.pending is None:
            return {}
        routing_id = pod.pending.routing_id
        routed_before = routing_id and names.ROUTED in pod.labels
        if routed_before and pod.scheduler == self._scheduler and filters.declined(cache, pod):
            # Called again after another webhook's change, which has made it a pod that dibs declines.
            unrouted = _patch(pod.pending.routed_from or names.DEFAULT_SCHEDULER, None)
            return _merged(unrouted, pod_groups.rejoin(pod.group), _own_class(pod))
        if self._out_of_step():
            return _own_class(pod) if denials.ranked_by_kueue(pod) else {}
        pod = await ancestors.added(self._client, cache, pod, PATIENCE_SECONDS)
        names_dibs = cache.config.only_dibs_binds(pod)
        if not (
            (names_dibs or cache.config.is_kube_scheduler(pod.scheduler)) and routing.concerns(cache, pod)
        ):
            return _own_class(pod)
        await self._fetch_claims(pod)
        await self._fetch_group(pod)
        pod = await self._with_resource_claims(pod)
        # At a second call, the pod must not count as being ahead of itself.
        pod.uid, now = (names_dibs and routing_id) or uuid.uuid4().hex, time.time()
        others = partial(self.routed_pods.ahead_of, pod, now=now)
        route = Route(True) if names_dibs else routing.decide(cache, pod, others, now)
        if route.warning:
            warnings.append(route.warning)
        if not route.to_dibs:
            return _own_class(pod)
        protector = owner_class.granted_by(cache, pod, others, now, route.reservation)
        if (expected_in := route.reservation or (protector and protector.uid)) and not dry_run:
            self.routed_pods.add(pod.uid, expected_in, pod, now)
        priority = protection.protect(pod.spec, protector.queue) if protector else _own_class(pod)
        if borrows := not protector and loans.is_wanted(cache, pod) and not loans.obstacle(cache, pod):
            priority = protection.protect_loan(pod.spec)
        own_priority = job_sets.own_priority(cache, raw, pod, protector)
        changes = _merged(priority, own_priority, pod_groups.leave(pod.group))
        if names_dibs:
            return _merged(
                changes,
                {"metadata": {"annotations": {names.ROUTED: pod.uid}}} if protector or borrows else {},
            )
        scheduler = pod.spec.get("schedulerName")
        routed = _patch(self._scheduler, pod.uid, None if scheduler == names.DEFAULT_SCHEDULER else scheduler)
        return _merged(routed, changes)

    def unprotect(self, raw: Json) -> Json:
        """A merge patch for a pod that comes with the owners' class, as the copy of an owner does."""
        name = protection.recorded(raw["metadata"].get("annotations") or {}).class_name
        if name not in self._cache.priority_classes:
            defaults = {key: each.value for key, each in self._cache.priority_classes.items() if each.default}
            name = min(defaults, key=defaults.__getitem__, default=None)
        if name is None:
            return protection.unprotect(protection.Priority())
        own = self._cache.priority_classes[name]
        policy = "PreemptLowerPriority" if own.preempts else "Never"
        return protection.unprotect(protection.Priority(name, own.value, policy))

    async def _fetch_claims(self, pod: Pod) -> None:
        """A StatefulSet makes a claim just before its pod, too late for the watch."""
        for key in routing.stated_claims(pod):
            if key not in self._cache.volume_claims:
                async with asyncio.timeout(PATIENCE_SECONDS):
                    if raw := await self._client.find(kinds.VOLUME_CLAIMS.path(*key.split("/", 1))):
                        self._cache.volume_claims.assume(raw)

    async def _fetch_group(self, pod: Pod) -> None:
        """A Job makes its PodGroup just before its pods, too late for the watch."""
        store, key = store_of(self._cache, pod), pod_groups.source_of(pod.group)
        if pod.group and store.listed and key not in store:
            kind = kinds.GROUP_WORKLOADS if pod_groups.part_of(pod.group) else kinds.POD_GROUPS
            path = kind._replace(prefix=store.prefix).path(
                pod.namespace, quote(key.partition("/")[2], safe="")
            )
            async with asyncio.timeout(PATIENCE_SECONDS):
                if raw := await self._client.find(path):
                    store.assume(raw)

    async def _with_resource_claims(self, pod: Pod) -> Pod:
        """A claim or its template that is applied together with the pod can be too late for the watch."""
        devices = self._cache.devices
        for each in pod.pending.resource_claims if pod.pending and devices.claims.listed else ():
            if each.spec is None:
                kind = kinds.RESOURCE_CLAIMS if each.shared else kinds.CLAIM_TEMPLATES
                name = quote(each.source.partition("/")[2], safe="")
                async with asyncio.timeout(PATIENCE_SECONDS):
                    if raw := await self._client.find(kind.path(pod.namespace, name)):
                        (devices.claims if each.shared else devices.templates).assume(raw)
        return devices.of_pod(pod)


def _own_class(pod: Pod) -> Json:
    """Takes back the class of an earlier call, if another webhook has changed the pod since."""
    own = protection.Priority.of(pod.spec)
    return protection.unprotect(own) if pod.has_owner_class else {}


def _merged(*patches: Json) -> Json:
    """Several merge patches as one."""
    merged: Json = {}
    for key, value in (item for patch in patches for item in patch.items()):
        merged[key] = _merged(merged[key], value) if isinstance(merged.get(key), dict) else value
    return merged


def _patch(scheduler: str, routing_id: str | None, former: str | None = None) -> Json:
    annotations = {names.ROUTED: routing_id, names.ROUTED_FROM: former}
    marks = {"labels": {names.ROUTED: routing_id and "true"}, "annotations": annotations}
    return {"metadata": marks, "spec": {"schedulerName": scheduler}}
