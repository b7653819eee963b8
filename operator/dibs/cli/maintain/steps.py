"""Drafts a MaintenanceWindow, and either works out what it would do or makes it."""

import asyncio
import re
import time

from dibs.api import Json, names
from dibs.cli import errors, snapshot, targets, times
from dibs.cli.connection import Connection
from dibs.cli.maintain import preview
from dibs.cluster import kinds
from dibs.model import Cache, Maintenance, maintenance
from dibs.model.custom_resource import instant
from dibs.scheduling.calendar.maintenance import plan
from dibs.scheduling.conditions import Reason

POLL_SECONDS = 0.2
# A selector such as rack!=r12 would otherwise be read as the label "rack!".
LABEL = re.compile(r"[-./\w]+=[-.\w]*", re.ASCII)


def draft(name: str, nodes: list[str], labels: dict[str, str], start: float, duration: int) -> Json:
    where = {"nodeNames": list(dict.fromkeys(nodes))} if nodes else {"nodeSelector": {"matchLabels": labels}}
    return {
        "apiVersion": names.OWN_API_VERSION,
        "kind": Maintenance.KIND,
        "metadata": {"name": name},
        "spec": {**where, "schedule": {"startsAt": instant(start), "duration": times.duration(duration)}},
    }


async def rehearse(cluster: Connection, manifest: Json) -> Json:
    await cluster.create(manifest, dryRun="All")
    seen = await snapshot.take(cluster.client)
    if hidden := [kind.plural for kind in (kinds.SETS, kinds.MAINTENANCE) if kind in seen.forbidden]:
        raise errors.Failure(f"--dry-run needs the calendar, but you may not list {' or '.join(hidden)}")
    for warning in seen.warnings:
        errors.warn(warning)
    return report(seen.cache, manifest, time.time())


def report(cache: Cache, manifest: Json, now: float) -> Json:
    """What would come of the manifest. This changes the cache."""
    cache.maintenance.take(
        {**manifest, "metadata": {**manifest["metadata"], "uid": "draft", "resourceVersion": "1"}}
    )
    drafted = cache.maintenance["draft"]
    conflicts = preview.expected(cache, drafted, now)
    return {
        "maintenanceWindow": manifest,
        "nodes": sorted(cache.nodes_under(drafted)),
        "warning": plan.unmatched(cache, drafted),
        "moved": [
            {**conflict.identity, "at": instant(conflict.at)}
            for conflict in conflicts
            if not conflict.obstacle
        ],
        "displaced": [conflict.displaced.as_json() for conflict in conflicts if conflict.obstacle],
    }


async def create(cluster: Connection, manifest: Json, deadline: float) -> Json:
    """Return the object once all that can move has moved, or else at the deadline by `time.monotonic`."""
    stored = await cluster.create(manifest)
    while maintenance.parse(stored).reason in ("", Reason.MOVING) and time.monotonic() < deadline:
        await asyncio.sleep(POLL_SECONDS)
        stored = await cluster.get(targets.MAINTENANCE, manifest["metadata"]["name"])
    return stored
