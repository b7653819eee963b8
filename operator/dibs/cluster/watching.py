"""List-and-watch: keeps the state in step with the cluster."""

import asyncio
import logging
import time
from typing import Any

from dibs.cluster import kinds
from dibs.cluster.client import ApiError, Client
from dibs.cluster.kinds import Kind
from dibs.model.state import State
from dibs.model.table import Table

log = logging.getLogger(__name__)

WATCH_SECONDS = 20


class Watcher:
    def __init__(self, client: Client, kind: Kind, table: Table[Any]) -> None:
        self.client = client
        self.kind = kind
        self.table = table
        self.synced = asyncio.Event()
        self.heard_at = time.monotonic()  # when the server last answered
        self._version = ""

    async def list(self) -> None:
        listed: set[str] = set()
        async for page in self.client.pages(self.kind.path()):
            self.heard_at = time.monotonic()
            for item in page["items"]:
                listed.add(self.table.key(item["metadata"]))
                self.table.take(item)
        self._version = page["metadata"]["resourceVersion"]
        self.table.keep_only(listed, int(self._version))
        self.synced.set()

    async def run(self) -> None:
        failures = 0
        while True:
            try:
                if not self.synced.is_set():
                    await self.list()
                await self._follow()
                failures = 0
            except ApiError as error:
                if error.code == 410 or "Too large resource version" in str(error):
                    log.info("Listing %s again: %s", self.kind.plural, error)
                    self.synced.clear()
                elif failures in (1, 10):
                    log.warning("Cannot watch %s: %s", self.kind.plural, error)
                await asyncio.sleep(min(0.1 * failures, 2))
                failures += 1

    async def _follow(self) -> None:
        async for event in self.client.watch(self.kind.path(), self._version, WATCH_SECONDS):
            self.heard_at = time.monotonic()
            self._version = event["object"]["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                self.table.observe(event["object"], gone=event["type"] == "DELETED")
        self.heard_at = time.monotonic()


def watchers(client: Client, state: State) -> list[Watcher]:
    """For every kind but the reservations."""
    tables: dict[Kind, Table[Any]] = {
        kinds.PODS: state.pods,
        kinds.NODES: state.nodes,
        kinds.NAMESPACES: state.namespaces,
        kinds.PRIORITY_CLASSES: state.priority_classes,
        kinds.RUNTIME_CLASSES: state.runtime_classes,
        kinds.VOLUME_CLAIMS: state.volume_claims,
        kinds.VOLUMES: state.volumes,
        kinds.STORAGE_CLASSES: state.storage_classes,
        kinds.CSI_NODES: state.attach_limits,
    }
    return [Watcher(client, kind, table) for kind, table in tables.items()]
