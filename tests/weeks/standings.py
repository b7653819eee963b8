"""The oracle for Standings: each has its own team's limits and accounts, and no write of one is needless."""

import json
from collections import Counter
from datetime import date, datetime

import pytest

from tests.weeks.manifests import TEAMS
from tests.weeks.windows import DAY

EPOCH = date(1970, 1, 1)


def _rows(record, field):
    """Each row under the model None, and each part of one under its model."""
    for model, rows in {None: record.get(field, []), **record.get(f"{field}_by_model", {})}.items():
        for queue, namespace, resource, *figures in rows:
            for column, figure in enumerate(figures):
                yield (namespace, queue, resource, model, column), figure


def _starts(record):
    for (queue, namespace), counts in record.get("starts", ()):
        yield from (((namespace, queue, "starts", column), count) for column, count in enumerate(counts))


def added_up(present, days, now):
    """By day, namespace and so on: all that the records count until now."""
    totals = Counter()
    since = datetime.fromisoformat(present["since"]).timestamp() if present else now
    dated = [((date.fromisoformat(record["day"]) - EPOCH).days, record) for record in days]
    for day, record in [
        *(pair for pair in dated if pair[0] < since // DAY),
        (int(since // DAY), present or {}),
    ]:
        totals.update({(day, *key): figure for key, figure in (*_rows(record, "totals"), *_starts(record))})
    for day in range(int(since // DAY), int(now // DAY) + 1):
        seconds = min(now, (day + 1) * DAY) - max(since, day * DAY)
        totals.update({(day, *key): rate * seconds for key, rate in _rows(present or {}, "rates")})
    return dict(+totals)


def usage_in(standing, now):
    records = json.loads(standing["usage"]["records"])
    return added_up(records.get("present"), records.get("days", ()), now)


def _same(one, other):
    return one == pytest.approx(other, rel=1e-6, abs=0.01)


def fault_in_write(old, new, now):
    namespace = new["metadata"]["namespace"]
    text = json.dumps([new["limits"], new["usage"]])
    # A plain reservation may name one team's queue and another namespace.
    named = {key[1] for key in usage_in(new, now + DAY)} | {
        t for t in TEAMS if t in json.dumps(new["limits"])
    }
    if others := named - {namespace}:
        return f"the Standing of {namespace} names {sorted(others)}: {text}"
    if old and old["limits"] == new["limits"]:
        before, after = ([usage_in(raw, at) for at in (now, now + DAY)] for raw in (old, new))
        if all(one == pytest.approx(other, rel=1e-12) for one, other in zip(before, after, strict=True)):
            return f"the Standing of {namespace} was written with nothing new: {text}"
    return ""


def disagreement(server, now):
    """The first Standing that differs from the stored accounts or from the queues."""
    stored = {
        raw["metadata"]["name"]: json.loads(raw["data"]["record.json"]) for raw in server.all("configmaps")
    }
    accounts = added_up(stored.pop("dibs-accounting", None), stored.values(), now)
    for name in (raw["metadata"]["name"] for raw in server.all("namespaces")):
        standing = server.find("standings", "dibs", name)
        own = {key: figure for key, figure in accounts.items() if key[1] == name}
        if not _same(shown := usage_in(standing, now) if standing else {}, own):
            return f"the Standing of {name} has {shown}, and the accounts have {own}"
        line = [server.find("reservationqueues", queue) for queue in (name, "all")] if name in TEAMS else []
        limits = {
            (
                queue["metadata"]["name"],
                resource,
                limit,
                queue["status"].get("admitted", {}).get(resource, "0"),
            )
            for queue in line
            for resource, limit in (queue["spec"].get("limit") or {}).items()
        }
        amounts = standing["limits"].get("amounts", ()) if standing else ()
        if (line and not standing) or {tuple(amount.values()) for amount in amounts} != limits:
            return f"the Standing of {name} has the limits {amounts}, and its queues have {limits}"
    return ""
