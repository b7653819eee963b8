"""Each team's limits and daily usage, as `dibs report` has them."""

import time
from collections import defaultdict
from datetime import timedelta

from pydantic import Field

from dibs.api import Json
from dibs.cli.calendar import view
from dibs.cli.connection import Connection
from dibs.cli.report import hours, limits, reading
from dibs.cli.ui import inputs
from dibs.model.accounting import records

PARTS = ("reserved", "used", "lent", "idle")


class Asked(inputs.InNamespace):
    days: int = Field(ge=1, le=records.KEPT_DAYS)  # the last of them is today


async def standing(cluster: Connection, asked: Asked) -> Json:
    today = records.day_of(time.time())
    days = [today - timedelta(back) for back in reversed(range(asked.days))]
    found = await reading.read(cluster, days, with_limits=True)
    if not found.only_namespace:
        found = found._replace(limits={**await reading.limits_of_all_teams(cluster.client), **found.limits})
    report = hours.report(found, None, None)
    reserved = [row["resource"] for row in report["totals"]]
    limited = [amount.resource for stated in found.limits.values() for amount in stated.amounts or ()]
    resource = view.choose({"windows": [{"resources": reserved}], "capacity": limited}, None)
    usage = _by_team(report["models"]["days"], resource)
    return {
        "teams": [
            {
                "namespace": name,
                "queue": report["limits"].get(name, {}).get("queue", ""),
                "limits": [line._asdict() for line in limits.lines(report["limits"].get(name, {}))],
                "resource": resource,
                "days": usage[name],
            }
            for name in sorted(filter(None, {*usage, *found.limits, found.only_namespace}))
        ]
    }


def _by_team(rows: list[Json], resource: str) -> defaultdict[str, list[Json]]:
    """One row for each day and model, also where a namespace has reserved in several queues."""
    sums = defaultdict[tuple[str, str, str], dict[str, float]](lambda: dict.fromkeys(PARTS, 0))
    for row in rows:
        if row["resource"] == resource:
            for part in PARTS:
                sums[row["namespace"], row["day"], row["model"]][part] += row[f"{part}Hours"]
    teams = defaultdict[str, list[Json]](list)
    for (namespace, day, model), parts in sorted(sums.items()):
        teams[namespace].append({"day": day, "model": model, **parts})
    return teams
