"""Publishes what is free to book, for teams that may read neither nodes nor one another's bookings."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from aiolimiter import AsyncLimiter
from pydantic import ValidationError

from dibs.api import Json, names
from dibs.cluster import kinds
from dibs.cluster.client import ApiError, Client
from dibs.cluster.pacing import Pace, paced
from dibs.control.bookings import backlog
from dibs.model import Cache, Node, Pod
from dibs.model.bookings.holders import Holders
from dibs.model.bookings.outlook import KEY, Outlook, Step
from dibs.model.chains import published
from dibs.model.devices import stock
from dibs.scheduling.calendar import free, holders, staying
from dibs.scheduling.calendar.maintenance import outlook as maintenance_outlook
from dibs.scheduling.capacity import outages, room
from dibs.scheduling.fit import daemon_sets

log = logging.getLogger(__name__)

PATH = kinds.CONFIG_MAPS.path(names.PUBLIC_NAMESPACE, names.CALENDAR)
# The chart makes this Role with the ConfigMap, so it shows which release both belong to.
ROLE_PATH = (
    f"/apis/rbac.authorization.k8s.io/v1/namespaces/{names.PUBLIC_NAMESPACE}/roles/dibs-calendar-writer"
)
# Those that no upgrade changes. Helm's server-side apply would conflict with dibs over any other.
RELEASE_KEYS = {
    "labels": ("app.kubernetes.io/name", "app.kubernetes.io/instance", "app.kubernetes.io/managed-by"),
    "annotations": ("meta.helm.sh/release-name", "meta.helm.sh/release-namespace"),
}
WRITES_A_MINUTE = 12
# How often it checks that the ConfigMap exists.
EXISTS_SECONDS = 5
# It looks again this often even if nothing has changed, as someone may have emptied the ConfigMap.
RECHECK_SECONDS = 60
# After adding up it rests for this long, or for so many times as long as that took.
REST_SECONDS, REST_FACTOR = 0.5, 20


async def add_up(cache: Cache, now: float, pace: Pace | None = None) -> Outlook:
    pace = pace or Pace()
    resources, view, rules = free.resources(cache), room.Room(cache), staying.rules(cache, now)
    everywhere = free.Tallies.blank(resources, now)
    by_model = {model: free.Tallies.blank(resources, now, everywhere) for model in free.models(cache)}
    nodes: dict[str, list[Node]] = defaultdict(list)  # by model
    async for name in paced(cache.nodes, pace):
        if (node := cache.nodes.get(name)) and not node.recovered.unavailable:
            nodes[node.gpu_model].append(node)
            tally, unbooked, firm = by_model.get(node.gpu_model, everywhere)
            # Not `on_node`, which looks at what all the nodes hold in one go.
            held = view.beyond_booked(name, [use for _, use in room.held(cache, node)], tally.start)
            tally.add_node(whole := stock.attached(daemon_sets.room(cache, node.recovered), node.stock))
            maintenance = outage.maintenance if (outage := outages.of_node(cache, node)) else None
            pods = staying.uses(cache, name, rules, now)
            async for start, end in paced(tally.parts(cache.calendar.nodes.get(name), maintenance), pace):
                down = outages.uses(outage, start, end, now) if outage else []
                uses = view.booked(name, start, end) + held + down
                (unbooked if pods else tally).add_free(whole, uses, start, end)
                if pods:
                    firm.add_free(whole, uses + pods, start, end)
    async for entry in paced(cache.calendar.entries.values(), pace):
        everywhere.plain.add_times(entry.times)
    for window in cache.maintenance.values():
        if window.times:
            everywhere.plain.add_times(window.times)

    async def outlook_of(tallies: free.Tallies, among: Iterable[Node], kept: list[str]) -> Outlook:
        tally, unbooked, firm = tallies
        steps = await _collected(tally.steps(unbooked, kept), pace)
        firm_steps = await _collected(tally.steps(firm, kept), pace) if rules else steps
        exact = tally.outlook(steps, kept)
        return exact.model_copy(
            update={
                "down": maintenance_outlook.down(cache, among, exact, tally.start),
                "firm": None if firm_steps == steps else tally.outlook(firm_steps, kept),
            }
        )

    # The whole comes first, as it finds out how far all of them reach.
    exact = await outlook_of(everywhere, chain(*nodes.values()), resources)
    models = {
        model: await outlook_of(tallies, nodes[model], tallies.plain.devices)
        for model, tallies in sorted(by_model.items())
        if tallies.plain.devices
    }
    shown = await _holders(holders.Listing(cache, everywhere.plain.start, everywhere.plain.end), pace)
    label = cache.config.gpu_model_label
    return exact.model_copy(update={"model_label": label, "models": models, "holders": shown})


async def _holders(listing: holders.Listing, pace: Pace) -> Holders | None:
    async for key in paced(listing.candidates, pace):
        listing.add(key)
    while listing.take_next():
        await pace.keep()
    return listing.holders()


async def _collected(steps: Iterator[Step], pace: Pace) -> list[Step]:
    """Unlike `paced`, this pauses while the steps are worked out."""
    collected = []
    for step in steps:
        collected.append(step)
        await pace.keep()
    return collected


class FreePublisher:
    def __init__(self, client: Client, cache: Cache, synced: asyncio.Event) -> None:
        self._client, self._cache, self._synced = client, cache, synced
        self._changed = asyncio.Event()
        self._writes = AsyncLimiter(WRITES_A_MINUTE)
        self._complaint = ""
        for store in (cache.sets, cache.reservations, cache.nodes, cache.maintenance, cache.queues):
            store.listeners.append(self._note)
        cache.daemon_pods.listeners.append(lambda _: self._changed.set())
        cache.chains.listeners.append(lambda namespace: None if namespace else self._changed.set())
        cache.pods.listeners.append(self._pod_changed)

    def _note(self, old: object, new: object) -> None:
        if old != new:
            self._changed.set()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        def counted(pod: Pod | None) -> object:
            # Without a queue nobody can book, and only a DaemonSet's pod matters.
            counts = pod and pod.node and not pod.role and (pod.permanent or self._cache.queues)
            return (pod.node, pod.requests, pod.finished, pod.ends_at) if pod and counts else None

        self._note(counted(old), counted(new))

    async def run(self) -> None:
        while True:
            await self._synced.wait()
            self._changed.clear()
            began = time.monotonic()
            pace = backlog.giving_way(self._cache)
            try:
                exact = await add_up(self._cache, time.time(), pace)
                rest = REST_FACTOR * (time.monotonic() - began - pace.paused)
                await self._publish(exact)
            except Exception as error:
                rest = RECHECK_SECONDS / 10
                self._complain(error)
            await asyncio.sleep(max(rest, REST_SECONDS))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RECHECK_SECONDS):
                    await self._wait_for_change_or_deletion()

    async def _wait_for_change_or_deletion(self) -> None:
        while not self._changed.is_set():
            try:
                async with asyncio.timeout(EXISTS_SECONDS):
                    await self._changed.wait()
            except TimeoutError:
                with contextlib.suppress(ApiError):
                    if await self._client.find(PATH) is None:
                        return

    async def _publish(self, exact: Outlook) -> None:
        config_map = await self._client.find(PATH)
        stored, data = None, (config_map or {}).get("data") or {}
        with contextlib.suppress(ValidationError):
            stored = Outlook.model_validate_json(data.get(KEY, ""))
        wanted, followed = free.to_publish(stored, exact), published.write(self._cache.chains)
        if wanted or followed != data.get(published.KEY):
            outlook = {KEY: wanted.as_text()} if wanted else {}
            body = {"data": {**outlook, published.KEY: followed}}
            await (self._create(body) if config_map is None else self._client.patch(PATH, body))
            # Afterwards, so that what is written is never older than the wait.
            await self._writes.acquire()
        self._complaint = ""

    async def _create(self, body: Json) -> None:
        """Make the ConfigMap again as a part of the release, so that Helm still upgrades and removes it."""
        role = (await self._client.get(ROLE_PATH))["metadata"]
        metadata = {
            part: {key: value for key, value in (role.get(part) or {}).items() if key in keys}
            for part, keys in RELEASE_KEYS.items()
        }
        manifest = {"metadata": {"name": names.CALENDAR, **metadata}, **body}
        await self._client.create(kinds.CONFIG_MAPS.path(names.PUBLIC_NAMESPACE), manifest)
        log.warning("The ConfigMap %s was deleted, and is made again", names.CALENDAR)

    def _complain(self, error: Exception) -> None:
        if str(error) != self._complaint:
            log.warning("Cannot publish what is free: %s", error, exc_info=not isinstance(error, ApiError))
        self._complaint = str(error)
