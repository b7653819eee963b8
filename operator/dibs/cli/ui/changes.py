"""Tells the page when to read again. It follows only what the user may read, and passes none of it on."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn

from dibs.api import Json, names
from dibs.cli.connection import Connection
from dibs.cli.ui.logins import PATIENCE_SECONDS
from dibs.cluster import kinds
from dibs.cluster.client import METADATA, METADATA_LIST, ApiError, Client, ignoring

HEARTBEAT_SECONDS = 5
GATHER_SECONDS = 0.3  # a burst of changes within this is one line
POLL_SECONDS = 2
WATCH_SECONDS = 60
UNWATCHED_SECONDS = 10  # how often the page reads again what its user may list but not watch


async def follow(cluster: Connection, tell: Callable[[Json], Awaitable[None]]) -> None:
    """Until `tell` raises, or the cluster is lost or refuses the login. No watch outlives it."""
    client, changed = cluster.client, asyncio.Event()
    in_namespace = [cluster.namespace] if cluster.namespace else []
    sources = (
        [kinds.BOOKINGS.path(each) for each in ("", *in_namespace)],
        [kinds.PODS.path(each) for each in in_namespace],
        [kinds.SETS.path()],
        [kinds.MAINTENANCE.path()],
    )
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_poll_what_is_free(client, changed))
            tasks.create_task(_report(changed, tell))
            for paths in sources:
                tasks.create_task(_follow_first(client, paths, changed))
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


async def _report(changed: asyncio.Event, tell: Callable[[Json], Awaitable[None]]) -> NoReturn:
    while True:
        try:
            async with asyncio.timeout(HEARTBEAT_SECONDS):
                await changed.wait()
        except TimeoutError:
            await tell({"changed": False})
        else:
            await asyncio.sleep(GATHER_SECONDS)
            changed.clear()
            await tell({"changed": True})


async def _poll_what_is_free(client: Client, changed: asyncio.Event) -> NoReturn:
    """Teams may not watch it. This also finds an expired login or a lost cluster, which a watch outlasts."""
    path, known = kinds.CONFIG_MAPS.path(names.PUBLIC_NAMESPACE, names.CALENDAR), ""
    while True:
        with ignoring(403, 404, 429):
            found = await client.call("GET", path, timeout=PATIENCE_SECONDS, attempts=1, accept=METADATA)
            if known != (known := found["metadata"]["resourceVersion"]):
                changed.set()
        await asyncio.sleep(POLL_SECONDS)


async def _follow_first(client: Client, paths: list[str], changed: asyncio.Event) -> None:
    """The first of these lists that the user may read."""
    for path in paths:
        with ignoring(403, 404):
            await _follow(client, path, changed)


async def _follow(client: Client, path: str, changed: asyncio.Event) -> NoReturn:
    while True:
        page = await client.call("GET", path, query={"limit": "1"}, accept=METADATA_LIST)
        version = page["metadata"]["resourceVersion"]
        changed.set()  # The page may have read it before this version.
        try:
            while True:
                async for event in client.watch(path, version, WATCH_SECONDS, METADATA):
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        changed.set()
                await asyncio.sleep(GATHER_SECONDS)
        except ApiError as error:
            await asyncio.sleep(UNWATCHED_SECONDS if error.code == 403 else POLL_SECONDS)
