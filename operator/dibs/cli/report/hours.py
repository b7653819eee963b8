"""The report as data: resource-hours and starts for each day, and for all the days together."""

from datetime import UTC, datetime

from dibs.api import Json
from dibs.cli.report.reading import Reading
from dibs.model.accounting import records
from dibs.model.accounting.records import NOTHING, Account, Figures, Key, Starts, StartsByAccount, Usage

NAMES = ("queue", "namespace", "resource")
COLUMNS = ("reservedHours", "usedHours", "idleHours", "outsideHours", "lentHours", "borrowedHours")
OUTCOMES = ("onTime", "within1m", "within10m", "within1h", "later", "never")


def report(reading: Reading, queue: str | None, namespace: str | None) -> Json:
    def is_wanted(whose: Key | Account) -> bool:
        return queue in (None, whose.queue) and namespace in (None, whose.namespace)

    totals: Figures = {}
    start_totals: StartsByAccount = {}
    by_day, models_by_day, starts_by_day = list[Json](), list[Json](), list[Json]()
    for day, figures in reading.days.items():
        wanted = {key: usage for key, usage in figures.items() if is_wanted(key)}
        for key, usage in wanted.items():
            totals[key] = totals.get(key, NOTHING).plus(usage)
        by_day += ({"day": str(day), **row} for row in _rows(wanted))
        models_by_day += ({"day": str(day), **row} for row in _model_rows(wanted))
        starts = sorted(row for row in reading.starts.get(day, {}).items() if is_wanted(row[0]))
        records.add_starts(start_totals, starts)
        starts_by_day += ({"day": str(day), **_starts_row(*row)} for row in starts)
    return {
        "firstDay": str(min(reading.days)),
        "lastDay": str(max(reading.days)),
        "asOf": datetime.fromtimestamp(reading.until, UTC).isoformat(timespec="milliseconds"),
        "totals": _rows(totals),
        "days": by_day,
        "starts": {
            "totals": [_starts_row(*row) for row in sorted(start_totals.items())],
            "days": starts_by_day,
        },
        "models": {"totals": _model_rows(totals), "days": models_by_day},
        "limits": {
            name: limits.as_json()
            for name, limits in sorted(reading.limits.items())
            if is_wanted(Account(limits.queue or "", name))
        },
        "onlyNamespace": reading.only_namespace or None,
    }


def _rows(figures: Figures) -> list[Json]:
    return [_row(key, usage) for key, usage in sorted(records.of_all_models(figures.items()).items())]


def _model_rows(figures: Figures) -> list[Json]:
    return [{**_row(key, usage), "model": key.model} for key, usage in sorted(figures.items())]


def _starts_row(account: Account, starts: Starts) -> Json:
    counts = dict(zip(OUTCOMES, starts.counts.values(), strict=True))
    windows = sum(counts.values())
    return {**account._asdict(), "windows": windows, **counts, "longestDelaySeconds": starts.longest_delay}


def _row(key: Key, usage: Usage) -> Json:
    hours = (
        seconds / 3600
        for seconds in (usage.reserved, usage.used, usage.idle, usage.outside, usage.lent, usage.borrowed)
    )
    return dict(zip((*NAMES, *COLUMNS), (*key[: len(NAMES)], *hours), strict=True))
