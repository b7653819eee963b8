"""Reads the bookings and maintenance that the user may list, and what the leader says is free."""

from pydantic import ValidationError

from dibs.api import names
from dibs.cli import errors, snapshot
from dibs.cli.connection import Connection
from dibs.cluster import kinds
from dibs.cluster.client import ApiError, ignoring
from dibs.cluster.installation import Installation
from dibs.model import Cache
from dibs.model.bookings.outlook import KEY, Outlook


async def read(cluster: Connection, only_own: bool) -> tuple[Cache, Outlook | None, str]:
    """The last value is the namespace, if only its bookings were read."""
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
    return cache, await _outlook(cluster), where


async def _outlook(cluster: Connection) -> Outlook | None:
    try:
        found = await cluster.client.get(kinds.CONFIG_MAPS.path(names.PUBLIC_NAMESPACE, names.CALENDAR))
        return Outlook.model_validate_json(found["data"][KEY])
    except ApiError as error:
        errors.warn(f"what is free is left out: {error}")
    except (KeyError, ValidationError):
        errors.warn("what is free is left out, as dibs has not published it. Is it running?")
    return None
