"""Prints the report. A name is never read as markup by a terminal, or as a formula by a spreadsheet."""

import csv
import sys

from rich.text import Text

from dibs.api import Json, names
from dibs.cli import options, output, times
from dibs.cli.errors import printable
from dibs.cli.report import limits
from dibs.cli.report.command import Format
from dibs.cli.report.hours import COLUMNS, NAMES, OUTCOMES
from dibs.cli.top.view import ASCII, BLOCKS, bar
from dibs.model.accounting.records import ON_TIME_SECONDS

IN_BYTES = ("memory", "ephemeral-storage", "hugepages-")
FORMULA_STARTS = ("=", "+", "-", "@")
# The columns that are shown only if some row has hours in them.
RARE = {
    "lentHours": "LENT is the part of RESERVED that borrowers used. The bar draws it as used.",
    "borrowedHours": "BORROWED is what the namespace's own pods used of lent room.",
    "outsideHours": f"OUTSIDE is for pods of the class {names.OWNER_CLASS} that it no longer protects.",
}


def show(report: Json, form: Format | None) -> None:
    if form is Format.CSV:
        writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(["day", *NAMES, *COLUMNS, "model"])
        writer.writerows(map(_cell, row.values()) for row in report["models"]["days"])
    elif form:
        output.dump(report, options.Format(form))
    else:
        console = output.console()
        console.print(
            render(report, BLOCKS if console.is_terminal and console.encoding.startswith("utf") else ASCII)
        )


def render(report: Json, marks: str) -> Text:
    own = report["onlyNamespace"]
    return output.paragraphs(
        *(lines for name, stated in report["limits"].items() for lines in _limits(name, stated)),
        [_hours(report, marks)],
        *_starts(report["starts"]["totals"]),
        [output.text(f"This is only namespace {own}. You may not read other teams' figures.", "dim")]
        if own
        else [],
    )


def _limits(namespace: str, stated: Json) -> list[list[Text]]:
    title = f"Limits of namespace {namespace}" + (
        f", in queue {stated['queue']}" if "queue" in stated else ""
    )
    rows = [[line.name, line.limit, line.used] for line in limits.lines(stated)]
    return [[output.text(title)], output.table(["LIMIT", "VALUE", "TAKEN NOW"], rows)]


def _starts(totals: list[Json]) -> list[list[Text]]:
    if not totals:
        return []
    windows, on_time = (sum(total[key] for total in totals) for key in ("windows", "onTime"))
    title = f"{on_time} of {windows} windows started on time: they were assembled within {ON_TIME_SECONDS} s"
    rows = [
        [
            total["queue"] or "-",
            total["namespace"],
            *(str(total[key]) for key in ("windows", *OUTCOMES)),
            times.duration(total["longestDelaySeconds"]) if total["longestDelaySeconds"] else "-",
        ]
        for total in totals
    ]
    outcomes = ["ON TIME", "WITHIN 1m", "WITHIN 10m", "WITHIN 1h", "LATER", "NEVER"]
    head = ["QUEUE", "NAMESPACE", "WINDOWS", *outcomes, "LONGEST DELAY"]
    return [[output.text(title)], output.table(head, rows)]


def _hours(report: Json, marks: str) -> Text:
    days = f"{report['firstDay']} to {report['lastDay']}, counted in whole UTC days"
    if not (totals := report["models"]["totals"]):
        return output.text(f"Nothing was reserved from {days}.")
    most: dict[str, float] = {}
    for each in totals:
        most[each["resource"]] = max(most.get(each["resource"], 0), each["reservedHours"])
    rare = [column for column in RARE if any(each[column] for each in totals)]
    rows = [_row(each, most[each["resource"]], marks, rare) for each in totals]
    head = ["QUEUE", "NAMESPACE", "RESOURCE", "", "RESERVED", "USED", "IDLE", "IDLE%"]
    if any(total["model"] for total in totals):
        head.insert(len(NAMES), "MODEL")
        for row, total in zip(rows, totals, strict=True):
            row.insert(len(NAMES), total["model"] or "-")
    legend = (
        f"{marks[0]} used  {marks[1]} idle  A full bar is the most that one row reserved of that resource."
    )
    head += [column.removesuffix("Hours").upper() for column in rare]
    legends = [output.text(line, "dim") for line in (legend, *map(RARE.__getitem__, rare))]
    title = output.text(f"Resource-hours from {days}")
    return output.paragraphs([title], output.table(head, rows), legends)


def _row(total: Json, most: float, marks: str, rare: list[str]) -> list[str | Text]:
    reserved, used, idle = (total[column] for column in COLUMNS[:3])
    resource, scale = total["resource"], 1
    if resource.startswith(IN_BYTES):
        resource, scale = f"{resource} (GiB)", 2**30
    drawn = bar(
        [round(1000 * part / (most or 1)) for part in (used + total["lentHours"], idle, most - reserved)],
        marks,
    )
    stated = [_number(each / scale) for each in (reserved, used, idle)]
    return [
        total["queue"] or "-",
        total["namespace"],
        resource,
        drawn,
        *stated,
        f"{idle / (reserved or 1):.0%}",
        *(_number(total[column] / scale) for column in rare),
    ]


def _number(hours: float) -> str:
    return f"{hours:.3f}" if 0 < hours < 1 else f"{hours:.1f}"


def _cell(value: str | float) -> str | float:
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text
