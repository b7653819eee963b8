"""The one place where dibs evicts. It uses the Eviction API, so budgets and grace periods hold."""

import asyncio
import logging
import time
from collections import deque
from typing import NamedTuple

from dibs.api import Json
from dibs.cluster import kinds
from dibs.cluster.client import ApiError, Client, ignoring
from dibs.control.metrics import Metrics
from dibs.control.writers import conflicts
from dibs.control.writers.events import Events, log_about
from dibs.model import Cache, Placeholder, Pod

log = logging.getLogger(__name__)

# kube-scheduler marks a victim and nominates its preemptor within this time of each other.
ATTRIBUTION_SECONDS = 1


class Nomination(NamedTuple):
    at: float
    node: str
    pod: Pod


def _shortened(pod: Pod, grace: int | None) -> Json:
    return {} if grace in (None, pod.grace) else {"gracePeriodSeconds": grace}


async def request(client: Client, pod: Pod, grace: int | None = None, **query: str) -> None:
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name},
        "deleteOptions": {"preconditions": {"uid": pod.uid}, **_shortened(pod, grace)},
    }
    path = kinds.PODS.path(pod.namespace, pod.name, "eviction")
    await client.call("POST", path, eviction, query=query, attempts=1)


async def refused(client: Client, pod: Pod, error: ApiError) -> bool:
    """Whether an eviction that ended in this error was turned down. If not, it may yet take effect."""
    if not error.ambiguous:
        return error.refused
    # Two budgets on one pod give the same reply as an error of etcd. They give it again while etcd answers.
    try:
        await client.get(kinds.PODS.path(pod.namespace, pod.name))
    except ApiError:
        return False
    try:
        await request(client, pod, dryRun="All")
    except ApiError as again:
        return again.ambiguous
    return False


class Evictor:
    def __init__(self, client: Client, cache: Cache, events: Events, metrics: Metrics) -> None:
        self._client = client
        self._cache = cache
        self._events = events
        self._evictions = metrics.evictions
        self._nominations: deque[Nomination] = deque(maxlen=1000)
        if cache.config.preemption_enabled:
            cache.pods.listeners.append(self._pod_changed)

    async def evict(self, pod: Pod, cause: str, reason: str, message: str, grace: int | None = None) -> bool:
        """Return whether the pod is on its way out. The Event comes first, so that a crash cannot lose it."""
        refusal = None
        try:
            await request(self._client, pod, dryRun="All")
            await self._events.write(pod, reason, message)
            await request(self._client, pod, grace)
            self._evictions.labels(cause).inc()
            log_about(pod, reason, message)
        except ApiError as error:
            if not await refused(self._client, pod, error):
                raise
            refusal = error
        # The code does not tell whether the pod is gone, as a webhook may deny with 404 or 409 too.
        await conflicts.read_pod_again(self._client, self._cache, pod)
        if not (refusal and (now := self._cache.pods.get(pod.uid))):
            return True
        if now.must_yield:
            try:
                await self.delete(pod, cause, reason, message, grace)
                return True
            except ApiError as error:
                if not error.refused:
                    raise
                refusal = error
        elif now.deleting:
            return True
        log.warning("Cannot evict: %s", refusal, extra={"pod": pod.title})
        return False

    async def delete(self, pod: Pod, cause: str, reason: str, message: str, grace: int | None = None) -> None:
        """Preempt as kube-scheduler does, with the grace period and whatever a budget says."""
        await self._events.write(pod, reason, message)
        with ignoring(*conflicts.CHANGED_OR_GONE):
            await self._client.delete(
                kinds.PODS.path(pod.namespace, pod.name), pod.uid, **_shortened(pod, grace)
            )
            self._evictions.labels(cause).inc()
            log_about(pod, reason, message)
        await conflicts.read_pod_again(self._client, self._cache, pod)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """kube-scheduler's Event on a victim names only an ask's uid, so add one with the reservation."""
        if not (old and new and self._events.sending):
            return
        if new.nominated and old.nominated != new.nominated:
            self._nominations.append(Nomination(time.monotonic(), new.nominated, new))
        elif new.node and not old.node and isinstance(new, Placeholder) and new.preempts:
            self._nominations.append(Nomination(time.monotonic(), new.node, new))
        if new.preempted and not old.preempted:
            asyncio.get_running_loop().call_later(ATTRIBUTION_SECONDS, self._attribute, new)

    def _attribute(self, victim: Pod) -> None:
        since = time.monotonic() - 5 * ATTRIBUTION_SECONDS
        near = [each.pod for each in self._nominations if each.node == victim.node and each.at > since]
        stronger = (pod for pod in near if pod.priority > victim.priority)
        preemptor = min(stronger, key=lambda pod: abs(pod.version - victim.version), default=None)
        if isinstance(preemptor, Placeholder) and preemptor.preempts:
            message = f"Preempted on {victim.node} for reservation {preemptor.holder_name}"
            self._events.record(victim, "Preempted", message, once=True)
            self._evictions.labels("reservation").inc()
