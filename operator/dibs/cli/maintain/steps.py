"""Drafts a MaintenanceWindow, and either works out what it would do or makes it."""

import asyncio
import re
import time

from dibs.api import Json, names
from dibs.cli import errors, snapshot, targets, times
from dibs.cli.connection import Connection
from dibs.cli.maintain import preview
from dibs.cluster import kinds
from dibs.cluster.client import ignoring
from dibs.cluster.installation import Installation
from dibs.model import Cache, Maintenance, maintenance
from dibs.model.custom_resource import instant
from dibs.scheduling.calendar.maintenance import conflicts, plan
from dibs.scheduling.conditions import Reason

POLL_SECONDS = 0.2
UNCHECKED = "you may not list nodes, so they cannot be checked"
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


def _put(cache: Cache, manifest: Json) -> Maintenance:
    cache.maintenance.take(
        {**manifest, "metadata": {**manifest["metadata"], "uid": "draft", "resourceVersion": "1"}}
    )
    return cache.maintenance["draft"]


async def check_nodes(cluster: Connection, manifest: Json) -> None:
    """A window on no node is Clear at once, which is the signal to drain."""
    anyway = "add --allow-missing to go on all the same"
    if (cause := await unmatched(cluster, manifest)) == UNCHECKED:
        raise errors.Failure(f"{cause}: {anyway}")
    if cause:
        raise errors.Failure(f"{cause}. Mend that, or {anyway}")


async def unmatched(cluster: Connection, manifest: Json) -> str:
    """What is wrong with its nodes, if anything."""
    cache = Installation().blank_cache()
    if not await snapshot.fill_if_allowed(cluster.client, kinds.NODES, cache.nodes):
        return UNCHECKED
    drafted = _put(cache, manifest)
    if not (warning := plan.unmatched(cache, drafted)):
        return ""
    return (
        warning.replace("No", "no", 1) if drafted.node_names else "--node-selector: no node has these labels"
    )


async def look(cluster: Connection, manifest: Json) -> list[Json]:
    """Who is in the way before the window is made."""
    with ignoring(403):
        return in_the_way((await snapshot.take(cluster.client)).cache, manifest, time.time())
    errors.warn("what moves is left out, as you may not list reservations and pods")
    return []


def in_the_way(cache: Cache, manifest: Json, now: float) -> list[Json]:
    """This changes the cache."""
    return [conflict.identity for conflict in conflicts.current(cache, _put(cache, manifest), now)]


def moved(before: list[Json], stored: Json) -> list[Json]:
    """Those who were in the way and no longer are. Nobody, unless the status names all who still are."""
    window = maintenance.parse(stored)
    staying = [row.as_json() for row in window.status.displaced or ()]
    if (
        window.reason not in (Reason.CLEAR, Reason.DISPLACING)
        or len(staying) != window.status.displaced_count
    ):
        return []
    return [who for who in before if not any(who.items() <= row.items() for row in staying)]


async def with_firmness(cluster: Connection, moved: list[Json]) -> list[Json]:
    """The same rows, each with whether it is tentative where it is now."""
    cache = Installation().blank_cache()
    if moved:
        await snapshot.fill_if_allowed(cluster.client, kinds.SETS, cache.sets)
    subjects = (conflicts.Conflict(0, rsvset, None) for rsvset in cache.sets.values())
    tentative = [subject.identity for subject in subjects if subject.waits_for_pods]
    return [{**who, "tentative": who in tentative} for who in moved]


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
    drafted = _put(cache, manifest)
    expected = preview.expected(cache, drafted, now)
    return {
        "maintenanceWindow": manifest,
        "nodes": sorted(cache.nodes_under(drafted)),
        "warning": plan.unmatched(cache, drafted),
        "moved": [
            {**conflict.identity, "at": instant(conflict.at), "tentative": conflict.waits_for_pods}
            for conflict in expected
            if not conflict.obstacle
        ],
        "displaced": [conflict.displaced.as_json() for conflict in expected if conflict.obstacle],
    }


async def create(cluster: Connection, manifest: Json, deadline: float) -> Json:
    return await settled(cluster, await cluster.create(manifest), deadline)


async def settled(cluster: Connection, stored: Json, deadline: float) -> Json:
    """Return the object once all that can move has moved, or else at the deadline by `time.monotonic`."""
    while maintenance.parse(stored).reason in ("", Reason.MOVING) and time.monotonic() < deadline:
        await asyncio.sleep(POLL_SECONDS)
        stored = await cluster.get(targets.MAINTENANCE, stored["metadata"]["name"])
    return stored


async def cancel(cluster: Connection, name: str, uid: str = "") -> str:
    """Return what to tell the user. With a uid, a newer window of that name is left alone."""
    if not uid:
        uid = (await cluster.get(targets.MAINTENANCE, name))["metadata"]["uid"]
    with ignoring(404, 409):
        await cluster.client.delete(targets.MAINTENANCE.path("", name), uid)
    return f"maintenancewindow/{name} is cancelled, and its nodes are back in the calendar"
