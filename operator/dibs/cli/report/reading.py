"""Reads the records of some days, and adds what has accrued since they were written."""

import time
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import NamedTuple

from dibs.api import names
from dibs.cli import errors, snapshot
from dibs.cli.errors import Failure
from dibs.cluster import kinds
from dibs.cluster.accounting import PRESENT, Archive, Unreadable
from dibs.cluster.client import ApiError, Client, ignoring
from dibs.control.workqueue import parallelize
from dibs.model import pods
from dibs.model.accounting import records
from dibs.model.accounting.ledger import Ledger
from dibs.model.accounting.records import Figures, StartsByAccount

# A Lease that is older than this shows that no operator runs, even if the clocks differ a little.
ABANDONED_SECONDS = 300


class Reading(NamedTuple):
    days: dict[date, Figures]  # each one that was asked for, in order
    until: float
    starts: Mapping[date, StartsByAccount] = {}


async def read(client: Client, namespace: str | None, days: list[date]) -> Reading:
    if not namespace:
        found = await snapshot.installed(client)
        namespace = found.namespace if found else names.RELEASE_NAMESPACE
    try:
        return await _read(Archive(client, namespace), days)
    except Unreadable as error:
        raise Failure(str(error)) from error
    except ApiError as error:
        if error.code != 403:
            raise
        raise Failure(
            f"you may not read the ConfigMaps {PRESENT}* in {namespace}: ask for the ClusterRole "
            "dibs-report-viewer there, or give --release-namespace if dibs is elsewhere"
        ) from error


async def _read(archive: Archive, days: list[date]) -> Reading:
    present = await archive.present()
    if present is None:
        errors.warn(
            f"there are no records in {archive.namespace}: nothing was reserved yet, "
            "or dibs is elsewhere and you need --release-namespace"
        )
    ledger = Ledger(present)
    stored_before = records.day_of(ledger.now) if present else date.max
    ledger.advance(await _watched_until(archive) if ledger.rates else time.time())

    async def fetch(day: date) -> None:
        if record := await archive.day(day):
            ledger.add(record)

    await parallelize(fetch, [day for day in days if day < stored_before])
    return Reading({day: ledger.days[day] for day in days}, ledger.now, ledger.starts)


async def _watched_until(archive: Archive) -> float:
    """Now, unless dibs is gone. If it went without its cleanup, the stored rates would add up for ever."""
    with ignoring(403, 404):
        lease = await archive.client.get(kinds.LEASES.path(archive.namespace, names.LEASE))
        if 0 < (renewed := pods.timestamp(lease["spec"].get("renewTime"))) < time.time() - ABANDONED_SECONDS:
            last = datetime.fromtimestamp(renewed, UTC)
            errors.warn(f"dibs has not run since {last:%Y-%m-%d %H:%M} UTC, so the figures end there")
            return renewed
    return time.time()
