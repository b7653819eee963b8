"""The report as data: resource-hours and starts for each day, and for all the days together."""

from datetime import UTC, datetime

from dibs.api import Json
from dibs.cli.report.reading import Reading
from dibs.model.accounting import records
from dibs.model.accounting.records import NOTHING, Account, Figures, Key, Starts, StartsByAccount, Usage

COLUMNS = ("reservedHours", "usedHours", "idleHours", "outsideHours", "lentHours", "borrowedHours")
OUTCOMES = ("onTime", "within1m", "within10m", "within1h", "later", "never")


def report(reading: Reading, queue: str | None, namespace: str | None) -> Json:
    def is_wanted(whose: Key | Account) -> bool:
        return queue in (None, whose.queue) and namespace in (None, whose.namespace)

    totals: Figures = {}
    start_totals: StartsByAccount = {}
    by_day, starts_by_day = [], list[Json]()
    for day, figures in reading.days.items():
        for key, usage in sorted(figures.items()):
            if is_wanted(key):
                totals[key] = totals.get(key, NOTHING).plus(usage)
                by_day.append({"day": str(day), **_row(key, usage)})
        starts = sorted(row for row in reading.starts.get(day, {}).items() if is_wanted(row[0]))
        records.add_starts(start_totals, starts)
        starts_by_day += ({"day": str(day), **_starts_row(*row)} for row in starts)
    return {
        "firstDay": str(min(reading.days)),
        "lastDay": str(max(reading.days)),
        "asOf": datetime.fromtimestamp(reading.until, UTC).isoformat(timespec="milliseconds"),
        "totals": [_row(*each) for each in sorted(totals.items())],
        "days": by_day,
        "starts": {
            "totals": [_starts_row(*row) for row in sorted(start_totals.items())],
            "days": starts_by_day,
        },
    }


def _starts_row(account: Account, starts: Starts) -> Json:
    counts = dict(zip(OUTCOMES, starts.counts.values(), strict=True))
    windows = sum(counts.values())
    return {**account._asdict(), "windows": windows, **counts, "longestDelaySeconds": starts.longest_delay}


def _row(key: Key, usage: Usage) -> Json:
    hours = (
        seconds / 3600
        for seconds in (usage.reserved, usage.used, usage.idle, usage.outside, usage.lent, usage.borrowed)
    )
    return {**key._asdict(), **dict(zip(COLUMNS, hours, strict=True))}
