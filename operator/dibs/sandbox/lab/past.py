"""The lab's past week, as the accounting records that a leader would have left."""

import json
import random
from collections import defaultdict
from datetime import date, timedelta

from dibs.api import names
from dibs.sandbox.api import Json
from dibs.sandbox.lab.cluster import A100, GPU, H100
from dibs.sandbox.operator_process import NAMESPACE
from dibs.sandbox.sandbox import Sandbox

DAYS = 7
KEPT_DAYS = 90
# By team and model: the GPU-hours that it reserves on a busy day, and the shares of them used and lent.
HABITS = {
    ("vision", H100): (340, 0.75, 0.15),
    ("vision", A100): (90, 0.6, 0),
    ("speech", H100): (100, 0.9, 0),
    ("speech", A100): (190, 0.9, 0),
    ("search", A100): (160, 0.45, 0),
}


def record(box: Sandbox, today: date) -> None:
    """`today` is the day in UTC. The operator reads these as it starts."""
    for day in (today - timedelta(days=back) for back in range(1, DAYS + 1)):
        name = f"dibs-accounting-{(day - date(1970, 1, 1)).days % KEPT_DAYS}"
        metadata = {"name": name, "labels": names.MADE_BY_DIBS}
        body = {"metadata": metadata, "data": {"record.json": json.dumps(_day(day))}}
        box.api.call("POST", f"/api/v1/namespaces/{NAMESPACE}/configmaps", body)


def _day(day: date) -> Json:
    chance = random.Random(day.toordinal())
    by_model, by_team = defaultdict(list), defaultdict(list)
    for (team, model), (hours, used, lent) in HABITS.items():
        reserved = round(hours * chance.uniform(0.4, 1)) * 3600
        # Reserved, used, outside, lent and borrowed, in GPU-seconds.
        figures = [reserved, round(reserved * used * chance.uniform(0.8, 1)), 0, round(reserved * lent), 0]
        by_model[model].append([team, team, GPU, *figures])
        by_team[team].append(figures)
    totals = [[team, team, GPU, *map(sum, zip(*rows, strict=True))] for team, rows in by_team.items()]
    return {"day": day.isoformat(), "totals": totals, "totals_by_model": by_model}
