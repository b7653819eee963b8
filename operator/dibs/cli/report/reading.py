"""Reads the records of some days, and adds what has accrued since they were written.

A user who may not read the records of all teams gets the copy in the Standing of their own namespace.
"""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import NamedTuple

from dibs.api import names, standing
from dibs.api.standing import Limits
from dibs.cli import snapshot, targets
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cluster import kinds, standings
from dibs.cluster.accounting import PRESENT, Archive, Unreadable
from dibs.cluster.client import ApiError, Client, ignoring
from dibs.cluster.standings import Content
from dibs.control.workqueue import parallelize
from dibs.model import pods
from dibs.model.accounting import records
from dibs.model.accounting.history import History
from dibs.model.accounting.records import Figures, StartsByAccount

# A Lease that is older than this shows that no operator runs, even if the clocks differ a little.
ABANDONED_SECONDS = 300


class Reading(NamedTuple):
    days: dict[date, Figures]  # each one that was asked for, in order
    until: float
    starts: Mapping[date, StartsByAccount] = {}
    limits: Mapping[str, Limits] = {}  # by namespace
    only_namespace: str = ""  # if the user may read no other
    warnings: Sequence[str] = ()


async def read(
    cluster: Connection, days: list[date], release_namespace: str | None = None, with_limits: bool = False
) -> Reading:
    """`with_limits` adds those of the connection's namespace, which a team gets in any case."""
    if not release_namespace:
        found = await snapshot.installed(cluster.client)
        release_namespace = found.namespace if found else names.RELEASE_NAMESPACE
    try:
        with ignoring(403):
            everyone = await _of_all_teams(Archive(cluster.client, release_namespace), days)
            return everyone._replace(limits=await _own_limits(cluster)) if with_limits else everyone
        return await _of_own_team(cluster, days)
    except Unreadable as error:
        raise Failure(str(error)) from error
    except ApiError as error:
        if error.code != 403:
            raise
        raise Failure(
            f'you may not get standings in namespace "{cluster.namespace}": name your team\'s namespace, '
            f"or ask for the role view there. To read the ConfigMaps {PRESENT}* of all teams in "
            f"{release_namespace}, ask for the ClusterRole dibs-report-viewer there, "
            "or give --release-namespace if dibs is elsewhere"
        ) from error


async def limits_of_all_teams(client: Client) -> dict[str, Limits]:
    """Empty for a user who may not list the Standings."""
    limits = {}
    with ignoring(403, 404):
        for raw in await client.items(kinds.STANDINGS.path(), fieldSelector=f"metadata.name={standing.NAME}"):
            limits[raw["metadata"]["namespace"]] = Limits.model_validate(raw["limits"])
    return limits


async def _own_standing(cluster: Connection) -> Content | None:
    raw = await cluster.client.find(standings.path(targets.checked(cluster.namespace)))
    return Content.parse(raw) if raw else None


async def _own_limits(cluster: Connection) -> dict[str, Limits]:
    """The figures do not depend on these, so they are left out where they cannot be had."""
    with ignoring(403), suppress(Failure, Unreadable):
        if own := await _own_standing(cluster):
            return {cluster.namespace: own.limits}
    return {}


async def _of_own_team(cluster: Connection, days: list[date]) -> Reading:
    name, own = cluster.namespace, await _own_standing(cluster)
    reading = _added_up(own.history if own else History(), days, time.time())._replace(only_namespace=name)
    if own is None:
        absent = f'namespace "{name}" has no Standing: no queue lists it, or dibs has not written one yet'
        return reading._replace(warnings=[absent])
    return reading._replace(limits={name: own.limits})


async def _of_all_teams(archive: Archive, days: list[date]) -> Reading:
    history, until, warnings = History(present=await archive.present()), time.time(), []
    if (present := history.present) is None:
        warnings.append(
            f"there are no records in {archive.namespace}: nothing was reserved yet, "
            "or dibs is elsewhere and you need --release-namespace"
        )
    elif present.rates and (last := await _abandoned_at(archive)):
        until, since = last, datetime.fromtimestamp(last, UTC)
        warnings.append(f"dibs has not run since {since:%Y-%m-%d %H:%M} UTC, so the figures end there")

    async def fetch(day: date) -> None:
        if record := await archive.day(day):
            history.days.append(record)

    stored_before = records.day_of(present.since.timestamp()) if present else date.max
    await parallelize(fetch, [day for day in days if day < stored_before])
    return _added_up(history, days, until)._replace(warnings=warnings)


def _added_up(history: History, days: list[date], until: float) -> Reading:
    ledger = history.ledger(until)
    return Reading({day: ledger.days[day] for day in days}, ledger.now, ledger.starts)


async def _abandoned_at(archive: Archive) -> float | None:
    """When dibs last ran, if it is gone. Without its cleanup, the stored rates would add up for ever."""
    with ignoring(403, 404):
        lease = await archive.client.get(kinds.LEASES.path(archive.namespace, names.LEASE))
        if 0 < (renewed := pods.timestamp(lease["spec"].get("renewTime"))) < time.time() - ABANDONED_SECONDS:
            return renewed
    return None
