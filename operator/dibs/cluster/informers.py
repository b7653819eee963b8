"""List-and-watch: keeps the cache in step with the cluster.

When a watch has had no answer for 45 s, dibs decides nothing until it has listed that kind again, or if the
watch still fails, until it is back. /healthz fails once a watch has had no answer for 3 minutes, or fails
again after a new list. A new leader waits up to 10 s for its watch to show the previous leader's writes, and
then logs which pods are missing and lists all pods again. Pods and nodes do not come through Kopf, which
spends about a millisecond on each object.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from dibs.cluster import kinds
from dibs.cluster.client import JSON, METADATA, METADATA_LIST, ApiError, Client, ignoring
from dibs.cluster.kinds import Kind
from dibs.cluster.pacing import paced
from dibs.model import Cache, Store
from dibs.model.store import Unread

log = logging.getLogger(__name__)

WATCH_SECONDS = 20
RELIST_SECONDS = 60
# With no answer for this long, nothing is decided; and for this long, the process should be replaced.
STALE_SECONDS = 45
STUCK_SECONDS = 180
CHECK_SECONDS = 1
CATCH_UP_SECONDS = 10
# The longest that a start waits for the first list of another project's kind.
FIRST_LIST_SECONDS = 10
# An API server that has just started answers 403 or 404 until it has loaded its roles and CRDs.
WARM_UP_SECONDS = 5
DENIALS = {403: Unread.FORBIDDEN, 404: Unread.ABSENT}


class Informer:
    def __init__(self, client: Client, kind: Kind, store: Store[Any], on_sync: Callable[[], None]) -> None:
        self.client = client
        self.kind = kind
        self.store = store
        self.only_metadata = False
        self.namespace = ""  # the only one to read, if any
        self.synced = False
        self.heard_at = time.monotonic()  # when the server last answered, to a list or a watch
        self._followed_at = self.heard_at  # when the watch last did, or was due to begin
        self._lapses = 0  # how often since then it has fallen out of step
        self._on_sync = on_sync
        self._version = ""
        self._attempt: asyncio.Timeout | None = None
        store.on_error = self._listener_failed

    @property
    def dead(self) -> bool:
        """Whether the watch has failed even after a new list. Lists alone are no ground for decisions."""
        return self._lapses > 1

    @property
    def in_step(self) -> bool:
        return self.synced and not self.dead

    @property
    def stuck(self) -> bool:
        return self.dead or self.heard_at < time.monotonic() - STUCK_SECONDS

    def hear(self) -> None:
        """Note a sign of life from the watch."""
        self.heard_at = self._followed_at = time.monotonic()
        if self._lapses:
            self._lapses = 0
            self._on_sync()

    def check(self) -> None:
        if self.synced and time.monotonic() > self._followed_at + STALE_SECONDS:
            log.warning("The watch of %s has had no answer for %g s", self.kind.plural, STALE_SECONDS)
            self._lapses += 1
            self.start_over()

    def start_over(self) -> None:
        """Give up the list or the watch under way, and list again."""
        self._set_synced(False)
        if self._attempt and not self._attempt.expired():
            self._attempt.reschedule(0)

    async def list(self) -> None:
        await self._list(self.kind)

    async def _list(self, served: Kind) -> None:
        listed: set[str] = set()
        async for page in self.client.pages(
            served.path(self.namespace), METADATA_LIST if self.only_metadata else JSON
        ):
            self.heard_at = time.monotonic()
            async for item in paced(page.pop("items", None) or ()):
                listed.add(self.store.key(item["metadata"]))
                self.store.take(item)
        self._version, self.store.prefix = page["metadata"]["resourceVersion"], served.prefix
        self.store.keep_only(listed, int(self._version))
        if not self.synced:
            self._followed_at = time.monotonic()
            self._set_synced(True)

    async def run(self) -> None:
        failures = 0
        while True:
            try:
                await self._try()
                failures = 0
                continue
            except ApiError as error:
                if error.code == 410 or "Too large resource version" in str(error):
                    log.info("Listing %s again: %s", self.kind.plural, error)
                    self._set_synced(False)
                elif failures in (1, 10):
                    log.warning("Cannot watch %s: %s", self.kind.plural, error)
            except Exception:
                if failures in (0, 10):
                    log.exception("The watch of %s has failed, and starts over", self.kind.plural)
                self._lapses += 1
                self._set_synced(False)
            await asyncio.sleep(min(0.1 * failures, 1))
            failures += 1

    async def _try(self) -> None:
        """Until the server ends the watch, or `start_over` does."""
        try:
            async with asyncio.timeout(None) as self._attempt:
                if not self.synced:
                    await self.list()
                await self._follow()
        except TimeoutError:
            self._set_synced(False)
        finally:
            self._attempt = None

    def _listener_failed(self, key: str, error: Exception) -> None:
        log.error("Cannot act on a change to %s %s", self.kind.plural, key, exc_info=error)

    def _set_synced(self, synced: bool) -> None:
        self.synced = synced
        self._on_sync()

    async def _follow(self) -> None:
        served = self.kind._replace(prefix=self.store.prefix)
        accept = METADATA if self.only_metadata else JSON
        async for event in self.client.watch(
            served.path(self.namespace), self._version, WATCH_SECONDS, accept
        ):
            self._version = event["object"]["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                self.store.observe(event["object"], gone=event["type"] == "DELETED")
            self.hear()
        self.hear()


class Lister(Informer):
    """Makes the lists of a kind that Kopf watches. Kopf's own lists are unpaged, and can miss a deletion."""

    def __init__(self, client: Client, kind: Kind, store: Store[Any], on_sync: Callable[[], None]) -> None:
        super().__init__(client, kind, store, on_sync)
        self.behind = asyncio.Event()  # set while Kopf's watch may have begun after the last list

    async def _follow(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(RELIST_SECONDS):
                await self.behind.wait()
        self.behind.clear()
        try:
            await self.list()
        except ApiError:
            self.behind.set()
            raise


class OptionalInformer(Informer):
    """For a kind that may be absent or forbidden, and may come and go. Its store says how things stand.

    Nor does dibs stop when another project's kind fails, as it does while its conversion webhook is down.
    """

    def __init__(self, client: Client, kind: Kind, store: Store[Any], on_sync: Callable[[], None]) -> None:
        super().__init__(client, kind, store, on_sync)
        self._awaited_until = time.monotonic() + FIRST_LIST_SECONDS
        self._denied_since = 0.0  # when a kind that was being read first got a 403 or a 404

    @property
    def in_step(self) -> bool:
        if self.kind.built_in:
            return super().in_step
        return self.store.listed or bool(self.store.unread) or time.monotonic() > self._awaited_until

    @property
    def stuck(self) -> bool:
        return self.kind.built_in and super().stuck

    async def list(self) -> None:
        try:
            if not (await self._list_any(self.kind.versions()) or await self._list_any(await self._served())):
                raise ApiError(404, "the cluster does not serve them")
        except ApiError as error:
            if error.code == 410 or (error.code not in DENIALS and self.kind.built_in):
                raise
            self._do_without(error)

    async def _list_any(self, versions: Sequence[Kind]) -> bool:
        for version in versions:
            with ignoring(404):
                await self._list(version)
                return True
        return False

    async def _served(self) -> Sequence[Kind]:
        """Metadata is the same in every version, so for that any which the cluster serves will do."""
        group = await self.client.find(f"/apis/{self.kind.group}") if self.only_metadata else None
        versions = group["versions"] if group else ()
        return [self.kind._replace(prefix=f"/apis/{each['groupVersion']}") for each in versions]

    async def _follow(self) -> None:
        if not self.store.listed:
            await self._rest()
            await self.list()
            return
        try:
            await super()._follow()
        except ApiError as error:
            if error.code == 403:
                self._do_without(error)
                return
            if error.code == 404:  # It has gone, or another version has taken this one's place.
                await self.list()
            else:
                self._denied_since = 0
            raise
        self._denied_since = 0

    async def _rest(self) -> None:
        self.store.missed = False
        for _ in range(2 if self.store.unread is Unread.FAILING else 20):
            await asyncio.sleep(WATCH_SECONDS / 20)
            if self.store.missed and self.store.unread is Unread.ABSENT:
                return

    def _do_without(self, error: ApiError) -> None:
        why = DENIALS.get(error.code, Unread.FAILING)
        if self.store.listed and error.code in DENIALS:
            self._denied_since = self._denied_since or time.monotonic()
            if time.monotonic() < self._denied_since + WARM_UP_SECONDS:
                raise error
        if why not in (Unread.ABSENT, self.store.unread):
            log.info("Doing without %s.%s: %s", self.kind.plural, self.kind.group, error)
        self.store.unlist(why)
        self.hear()
        self._set_synced(True)


class Informers:
    """All the informers. Nothing is decided unless `synced` is set."""

    def __init__(self, client: Client, cache: Cache) -> None:
        stores: dict[Kind, Store[Any]] = {
            kinds.PODS: cache.pods,
            kinds.NODES: cache.nodes,
            kinds.NAMESPACES: cache.namespaces,
            kinds.PRIORITY_CLASSES: cache.priority_classes,
            kinds.RUNTIME_CLASSES: cache.runtime_classes,
            kinds.VOLUME_CLAIMS: cache.volume_claims,
            kinds.VOLUMES: cache.volumes,
            kinds.STORAGE_CLASSES: cache.storage_classes,
            kinds.CSI_NODES: cache.attach_limits,
            kinds.DAEMON_SETS: cache.daemon_sets,
            kinds.STATEFUL_SETS: cache.stateful_sets,
            kinds.JOBS: cache.jobs,
            kinds.RESOURCE_QUOTAS: cache.resource_quotas,
            kinds.BUDGETS: cache.budgets,
        }
        self.cache = cache
        self._client = client
        self.synced = asyncio.Event()
        own: dict[Kind, Store[Any]] = {
            kinds.BOOKINGS: cache.bookings,
            kinds.RESERVATIONS: cache.reservations,
            kinds.SETS: cache.sets,
            kinds.QUEUES: cache.queues,
            kinds.MAINTENANCE: cache.maintenance,
        }
        optional: dict[Kind, Store[Any]] = {
            kinds.POD_GROUPS: cache.pod_groups,
            kinds.GROUP_WORKLOADS: cache.group_workloads,
            **dict(zip(kinds.DRA, cache.devices.stores, strict=True)),
            kinds.TAINT_RULES: cache.devices.taint_rules,
            **dict(zip(kinds.KUEUE, cache.kueue.stores, strict=True)),
        }
        self.informers = [
            *(Lister(client, kind, store, self._check) for kind, store in own.items()),
            *(Informer(client, kind, store, self._check) for kind, store in stores.items()),
            *(OptionalInformer(client, kind, store, self._check) for kind, store in optional.items()),
        ]
        self._by_plural = {informer.kind.plural: informer for informer in self.informers}
        for each in cache.chains.watched:
            informer = OptionalInformer(
                client, kinds.of_controller(each), cache.chains.stores[each.key], self._check
            )
            informer.only_metadata = True
            self.informers.append(informer)

    def hear(self, plural: str) -> None:
        """Note a sign of life from one of Kopf's watches."""
        self._by_plural[plural].hear()

    def list_anew(self, plural: str) -> None:
        """Note that one of Kopf's watches begins anew, and will not bring what has happened before."""
        if isinstance(informer := self._by_plural[plural], Lister):
            informer.behind.set()

    def _check(self) -> None:
        if all(informer.in_step for informer in self.informers):
            self.synced.set()
        else:
            self.synced.clear()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for informer in self.informers:
                    group.create_task(informer.run())
                while True:
                    await asyncio.sleep(CHECK_SECONDS)
                    for informer in self.informers:
                        informer.check()
                    self._check()
        finally:
            self.synced.clear()

    async def list_once(self, *only: Kind) -> None:
        for informer in self.informers:
            if not only or informer.kind in only:
                await informer.list()

    async def catch_up(self) -> None:
        """Wait until the last leader's writes have arrived.

        Each handover changes the set of dibs's own pods, and one watch brings all pods in order.
        """
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while behind := await self._behind():
            if time.monotonic() > deadline:
                log.warning(
                    "Listing all pods again, as after %g s the watch still lacks the news of %d in %s: %s",
                    *(
                        CATCH_UP_SECONDS,
                        len(behind),
                        self.cache.config.holds_namespace,
                        ", ".join(behind[:5]),
                    ),
                )
                self._by_plural[kinds.PODS.plural].start_over()
                await self.synced.wait()
                break
            await asyncio.sleep(0.2)
        await self.list_once(*kinds.OWN)
        if self.cache.kueue.is_served:  # The room that a Workload is promised shows only in its status.
            await self.list_once(kinds.WORKLOADS)
        if (
            self.cache.devices.slices or self.cache.devices.claims
        ):  # A move of devices is made of writes to claims.
            self._by_plural[kinds.RESOURCE_CLAIMS.plural].start_over()
            await self.synced.wait()

    async def _behind(self) -> list[str]:
        """The names of dibs's own pods whose coming or going the cache lacks."""
        namespace = self.cache.config.holds_namespace
        listed = {
            (item["metadata"]["name"], item["metadata"]["uid"])
            async for page in self._client.pages(kinds.PODS.path(namespace))
            for item in page.get("items") or ()
        }
        await asyncio.sleep(0.02)
        known = {(pod.name, pod.uid) for pod in self.cache.pods.values() if pod.namespace == namespace}
        return sorted(name for name, _ in listed ^ known)

    def stuck(self) -> str:
        silent = [each.kind.plural for each in self.informers if each.stuck]
        return f"the watch of {', '.join(silent)} is stuck" if silent else ""
