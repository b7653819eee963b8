"""Keeps a Standing in each team's namespace: a copy of its limits, and of its rows of the stored accounts.

The copy has rates, as the accounts do, so it is written only when a reader would get other figures from it.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections import Counter

from dibs.api import Json, names, standing
from dibs.cluster import kinds, standings
from dibs.cluster.accounting import PRESENT, Archive, Unreadable
from dibs.cluster.client import JSON, JSON_PATCH, ApiError, Client, ignoring
from dibs.cluster.pacing import paced
from dibs.cluster.standings import Content
from dibs.control.bookings import backlog
from dibs.control.workqueue import WorkQueue
from dibs.model import Cache
from dibs.model.accounting import history, records
from dibs.model.accounting.history import History
from dibs.model.accounting.records import KEPT_DAYS, Day, Present
from dibs.model.classes import Namespace
from dibs.model.store import latest
from dibs.scheduling import backoff
from dibs.scheduling.accounting import standing as team_limits

log = logging.getLogger(__name__)

# The wait between a change and the look at whom it concerns.
PAUSE_SECONDS = 1
# Each worker rests after a write, and longer after a large one, as etcd keeps each version.
WORKERS, REST_SECONDS, BYTES_PER_SECOND = 4, 1, 10_000
# A namespace whose admission hangs keeps a worker for this long, and is then tried ever more rarely.
WRITE_SECONDS, LONGEST_RETRY_SECONDS = 5, 300
# How often the leader lists the Standings' versions, to find those that someone has edited or deleted.
RECHECK_SECONDS = 60


class StandingPublisher:
    def __init__(self, client: Client, cache: Cache, archive: Archive, copied: asyncio.Event) -> None:
        """`copied` is set once the archive has a copy of each record."""
        self._client, self._cache, self._archive, self._copied = client, cache, archive, copied
        self._queue, self._changed = WorkQueue(WORKERS), asyncio.Event()
        self._copies: dict[str, bytes] = {}  # by name: the records that the next two come from
        self._presents: dict[str, Present] = {}  # by namespace
        self._days: dict[str, dict[str, str]] = {}  # by the record's name, then by namespace, as JSON
        self._limits: dict[str, standing.Limits] = {}  # by each namespace that a queue lists
        # By each namespace that may have a Standing: its resourceVersion when it was last right, if ever.
        self._versions: dict[str, str] = {}
        self._failures = Counter[str]()  # by namespace
        self._served = False  # whether the Standings could be listed. If not, the CRD may be missing.
        archive.listeners.append(self._changed.set)
        cache.queues.listeners.append(lambda *_: self._changed.set())
        cache.namespaces.listeners.append(self._namespace_changed)

    async def run(self) -> None:
        """For as long as this replica leads."""
        await self._copied.wait()
        try:
            await self._survey()
            async with asyncio.TaskGroup() as group:
                group.create_task(self._queue.run(self._reconcile))
                group.create_task(self._keep_rechecking())
                while await self._changed.wait():
                    await asyncio.sleep(PAUSE_SECONDS)
                    for namespace in await self._survey():
                        self._enqueue(namespace)
        finally:
            self._copies, self._presents, self._days, self._limits, self._versions = {}, {}, {}, {}, {}
            self._failures.clear()

    def _enqueue(self, namespace: str) -> None:
        if namespace not in self._failures:  # Its retry will write all that has changed by then.
            self._queue.enqueue(namespace)

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if not (old and new):
            self._queue.enqueue(latest(old, new).name)

    async def _survey(self) -> set[str]:
        """Take in the queues and the records, and return the namespaces for which they have changed."""
        self._changed.clear()
        cache, pace = self._cache, backlog.giving_way(self._cache)
        listed = paced(team_limits.queues_by_namespace(cache).items(), pace)
        limits = {namespace: team_limits.limits(cache, listing) async for namespace, listing in listed}
        changed = {name for name in {*limits, *self._limits} if limits.get(name) != self._limits.get(name)}
        self._limits = limits
        # The present comes last, as it is written: it leaves out the days that are over.
        copies = sorted(self._archive.copies.items(), key=lambda copy: copy[0] == PRESENT)
        async for name, copy in paced(copies, pace):
            if self._copies.get(name) != copy:
                self._copies[name] = copy
                with contextlib.suppress(Unreadable):
                    changed |= (
                        await self._take_present(copy) if name == PRESENT else self._take_day(name, copy)
                    )
        return changed

    async def _take_present(self, copy: bytes) -> set[str]:
        old, now = self._presents, time.time()
        new = self._presents = history.split_present(self._archive.parse_copy(PRESENT, copy, Present))
        return {
            name
            async for name in paced(old.keys() | new.keys(), backlog.giving_way(self._cache))
            if not History(present=old.get(name)).agrees_with(History(present=new.get(name)), now)
        }

    def _take_day(self, name: str, copy: bytes) -> set[str]:
        old, parts = self._days.get(name, {}), history.split_day(self._archive.parse_copy(name, copy, Day))
        self._days[name] = {team: part.model_dump_json(exclude_defaults=True) for team, part in parts.items()}
        return old.keys() | parts.keys()

    async def _keep_rechecking(self) -> None:
        complaint = ""
        while True:
            try:
                stored = await standings.versions(self._client)
            except ApiError as error:
                cause = "the CRD is missing: apply crds/" if error.code == 404 else str(error)
                if cause != complaint:
                    log.warning("Cannot show teams their limits and usage: %s", cause)
                self._served, complaint = False, cause
            else:
                known = self._versions if self._served else {}
                self._versions = dict.fromkeys([*stored, *self._versions], "") | known
                self._served, complaint = True, ""
                for name in sorted({*stored, *self._limits, *self._presents}.union(*self._days.values())):
                    if name not in stored or stored[name] != self._versions.get(name):
                        self._enqueue(name)
            await asyncio.sleep(RECHECK_SECONDS)

    def _wanted(self, namespace: str) -> Content | None:
        today = records.day_of(time.time())
        parts = (Day.model_validate_json(day[namespace]) for day in self._days.values() if namespace in day)
        days = sorted(
            (part for part in parts if (today - part.day).days <= KEPT_DAYS), key=lambda part: part.day
        )
        present = self._presents.get(namespace)
        if namespace not in self._cache.namespaces or not (namespace in self._limits or present or days):
            return None
        return Content(self._limits.get(namespace, team_limits.NO_QUEUE), History(present=present, days=days))

    async def _reconcile(self, namespace: str) -> float:
        await asyncio.sleep(backlog.ANSWERING_PAUSE_SECONDS if self._cache.calendar.answering else 0)
        try:
            size = await self._publish(namespace) if self._served else 0
        except ApiError as error:
            if not (failures := self._failures[namespace]):
                log.warning("Cannot write the Standing of namespace %s: %s", namespace, error)
            self._failures[namespace] += 1
            return time.time() + backoff.delay(failures, WRITE_SECONDS, LONGEST_RETRY_SECONDS)
        del self._failures[namespace]
        if size:
            await asyncio.sleep(max(REST_SECONDS, size / BYTES_PER_SECOND))
        return math.inf

    async def _publish(self, namespace: str) -> int:
        """Return about how many bytes were written."""
        path, wanted = standings.path(namespace), self._wanted(namespace)
        if wanted is None:
            if namespace in self._versions:
                with ignoring(404):
                    await self._client.delete(path)
            self._versions.pop(namespace, None)
            return 0
        stored, size = await self._client.find(path), 0
        if not (stored and _agrees(stored, wanted)):
            fields = wanted.as_json()
            size = len(fields["usage"]["records"])
            stored = await self._write(namespace, fields, exists=bool(stored))
        self._versions[namespace] = stored["metadata"]["resourceVersion"]
        return size

    async def _write(self, namespace: str, fields: Json, exists: bool) -> Json:
        body: object
        if exists:
            method, path, kind = "PATCH", standings.path(namespace), JSON_PATCH
            body = [{"op": "add", "path": f"/{name}", "value": value} for name, value in fields.items()]
        else:
            method, path, kind = "POST", kinds.STANDINGS.path(namespace), JSON
            metadata = {"name": standing.NAME, "labels": names.MADE_BY_DIBS}
            body = {"apiVersion": names.OWN_API_VERSION, "kind": "Standing", "metadata": metadata, **fields}
        return await self._client.call(method, path, body, kind, timeout=WRITE_SECONDS, attempts=1)


def _agrees(raw: Json, wanted: Content) -> bool:
    try:
        stored = Content.parse(raw)
    except Unreadable:
        return False
    return stored.limits == wanted.limits and stored.history.agrees_with(wanted.history, time.time())
