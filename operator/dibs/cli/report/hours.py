"""The report as data: resource-hours for each day, and for all the days together."""

from datetime import UTC, datetime

from dibs.api import Json
from dibs.cli.report.reading import Reading
from dibs.model.accounting.records import NOTHING, Figures, Key, Usage

COLUMNS = ("reservedHours", "usedHours", "idleHours", "outsideHours")


def report(reading: Reading, queue: str | None, namespace: str | None) -> Json:
    totals: Figures = {}
    by_day = []
    for day, figures in reading.days.items():
        for key, usage in sorted(figures.items()):
            if queue in (None, key.queue) and namespace in (None, key.namespace):
                totals[key] = totals.get(key, NOTHING).plus(usage)
                by_day.append({"day": str(day), **_row(key, usage)})
    return {
        "firstDay": str(min(reading.days)),
        "lastDay": str(max(reading.days)),
        "asOf": datetime.fromtimestamp(reading.until, UTC).isoformat(timespec="milliseconds"),
        "totals": [_row(*each) for each in sorted(totals.items())],
        "days": by_day,
    }


def _row(key: Key, usage: Usage) -> Json:
    hours = (seconds / 3600 for seconds in (usage.reserved, usage.used, usage.idle, usage.outside))
    return {**key._asdict(), **dict(zip(COLUMNS, hours, strict=True))}
