"""Reads the bookings and maintenance that the user may list, and what the leader says is free."""

from typing import NamedTuple

from pydantic import ValidationError

from dibs.api import names
from dibs.cli import snapshot
from dibs.cli.connection import Connection
from dibs.cluster import kinds
from dibs.cluster.client import ApiError, ignoring
from dibs.cluster.installation import Installation
from dibs.model import Cache
from dibs.model.bookings.outlook import KEY, Outlook


class Reading(NamedTuple):
    cache: Cache
    outlook: Outlook | None
    only_namespace: str  # if only its bookings were read
    warnings: list[str]


async def read(cluster: Connection, only_own: bool) -> Reading:
    cache, everyone = Installation().blank_cache(), False
    if not only_own:
        with ignoring(403):
            await snapshot.fill(cluster.client, kinds.BOOKINGS, cache.bookings)
            everyone = True
            await snapshot.fill(cluster.client, kinds.SETS, cache.sets)
    if not everyone:
        await snapshot.fill(cluster.client, kinds.BOOKINGS, cache.bookings, cluster.namespace)
    await snapshot.fill_if_allowed(cluster.client, kinds.MAINTENANCE, cache.maintenance)
    where = "" if everyone else cluster.namespace
    await snapshot.fill_if_allowed(cluster.client, kinds.CLAIM_TEMPLATES, cache.devices.templates, where)
    outlook, warnings = await _outlook(cluster)
    return Reading(cache, outlook, where, warnings)


async def _outlook(cluster: Connection) -> tuple[Outlook | None, list[str]]:
    try:
        found = await cluster.client.get(kinds.CONFIG_MAPS.path(names.PUBLIC_NAMESPACE, names.CALENDAR))
        return Outlook.model_validate_json(found["data"][KEY]), []
    except ApiError as error:
        if error.code == 401:
            raise
        return None, [f"what is free is left out: {error}"]
    except (KeyError, ValidationError):
        return None, ["what is free is left out, as dibs has not published it. Is it running?"]
