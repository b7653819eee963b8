"""The days that `dibs report` covers, and how it prints them."""

import csv
import json
from datetime import date

import pytest

from dibs.cli.errors import Failure
from dibs.cli.report import hours, period, view
from dibs.cli.report.command import Format
from dibs.cli.report.reading import Reading
from dibs.model.accounting.records import Account, Key, Starts, Usage
from dibs.model.pods import timestamp

NOW, HOUR = timestamp("2027-03-10T09:00:00Z"), 3600
A, B = Key("research", "team-a", "nvidia.com/gpu"), Key("", "team-b", "nvidia.com/gpu")


@pytest.mark.parametrize(
    ("since", "until", "first", "last"),
    [
        ("7d", "today", "2027-03-03", "2027-03-10"),
        ("24h", "today", "2027-03-09", "2027-03-10"),
        ("90m", "2028-01-01", "2027-03-10", "2027-03-10"),
        ("1w1d12h", "yesterday", "2027-03-01", "2027-03-09"),
        ("2027-02-01", "2027-02-28", "2027-02-01", "2027-02-28"),
        ("2027-03-02T01:00+02:00", "0d", "2027-03-01", "2027-03-10"),
        ("last Monday", "Tue 2027-03-09 00:30 CET", "2027-03-08", "2027-03-08"),
        ("0001-01-01", "9999-12-31T23:00-05:00", "2026-12-10", "2027-03-10"),
        ("365d", "today", "2026-12-10", "2027-03-10"),
    ],
)
def test_the_days_of_a_report(since, until, first, last):
    days = period.days(since, until, NOW)
    assert (str(days[0]), str(days[-1])) == (first, last)


@pytest.mark.parametrize(
    ("since", "until", "words"),
    [
        *(
            (bad, "today", "is not a time: write one such as 7d")
            for bad in ("", "7", "-1d", "soon", "2027-02-30")
        ),
        ("9" * 20 + "d", "today", "too long"),
        ("2027-03-11", "today", "in the future"),
        ("1d", "2d", "before the first day"),
        ("200d", "100d", "keeps 90 days"),
    ],
)
def test_days_that_cannot_be_reported(since, until, words):
    with pytest.raises(Failure, match=words):
        period.days(since, until, NOW)


def printed(capsys, form, *days, queue=None, namespace=None):
    reading = Reading({date(2027, 3, 9 + number): each for number, each in enumerate(days)}, NOW)
    view.show(hours.report(reading, queue, namespace), form)
    return capsys.readouterr().out


def test_the_table_adds_the_days_up_and_scales_the_bars_by_resource(capsys):
    memory = {A._replace(resource="memory"): Usage(2**30 * 36, 0)}
    first = {A: Usage(60 * HOUR, 60 * HOUR), B: Usage(50 * HOUR, 10 * HOUR)}
    assert printed(capsys, None, first, {A: Usage(40 * HOUR, 15 * HOUR), **memory}).splitlines()[:6] == [
        "Resource-hours from 2027-03-09 to 2027-03-10, counted in whole UTC days",
        "",
        "QUEUE      NAMESPACE   RESOURCE                                RESERVED   USED   IDLE    IDLE%",
        "-          team-b      nvidia.com/gpu   ##========..........   50.0       10.0   40.0    80%",
        "research   team-a      memory (GiB)     ====================   0.010      0.0    0.010   100%",
        "research   team-a      nvidia.com/gpu   ###############=====   100.0      75.0   25.0    25%",
    ]


def test_the_table_has_a_column_for_unprotected_pods_where_there_were_some(capsys):
    head, row = printed(capsys, None, {A: Usage(0, 0, 8 * HOUR)}).splitlines()[2:4]
    assert (head.split()[-1], row.split()[-1]) == ("OUTSIDE", "8.0")


@pytest.mark.parametrize("only", [{"queue": ""}, {"namespace": "team-b"}])
def test_json_is_exact_and_has_only_what_was_asked_for(capsys, only):
    found = json.loads(
        printed(capsys, Format.JSON, {A: Usage(1, 1), B: Usage(0.5, 0.125, 2, 0.25, 3)}, **only)
    )
    row = {"queue": "", "namespace": "team-b", "resource": B.resource}
    row |= {"reservedHours": 0.5 / HOUR, "usedHours": 0.125 / HOUR, "idleHours": 0.125 / HOUR}
    row |= {"outsideHours": 2 / HOUR, "lentHours": 0.25 / HOUR, "borrowedHours": 3 / HOUR}
    assert (found["totals"], found["days"]) == ([row], [{"day": "2027-03-09", **row}])


def test_the_table_has_lent_and_borrowed_hours_only_if_a_row_does(capsys):
    assert "LENT" not in printed(capsys, None, {A: Usage(HOUR, 0)})
    table = printed(capsys, None, {A: Usage(4 * HOUR, HOUR, lent=2 * HOUR), B: Usage(borrowed=2 * HOUR)})
    head, borrower, lender = (line.split() for line in table.splitlines()[2:5])
    assert head[-6:] == ["RESERVED", "USED", "IDLE", "IDLE%", "LENT", "BORROWED"]
    assert lender[-6:] == ["4.0", "1.0", "1.0", "25%", "2.0", "0.0"]
    assert borrower[-6:] == ["0.0", "0.0", "0.0", "0%", "0.0", "2.0"]


def test_the_table_and_csv_go_by_model_and_json_also_has_the_sums(capsys):
    day = {A: Usage(HOUR, 0), A._replace(model="H100"): Usage(2 * HOUR, HOUR)}
    rows = [line.split() for line in printed(capsys, None, day).splitlines()[2:5]]
    assert [(row[3], row[-4]) for row in rows] == [("MODEL", "RESERVED"), ("-", "1.0"), ("H100", "2.0")]
    rows = csv.DictReader(printed(capsys, Format.CSV, day).splitlines())
    assert [(row["model"], row["reservedHours"]) for row in rows] == [("", "1.0"), ("H100", "2.0")]
    found = json.loads(printed(capsys, Format.JSON, day))
    for part in ("totals", "days"):
        assert [row["reservedHours"] for row in found[part]] == [3]
        assert {row["model"]: row["reservedHours"] for row in found["models"][part]} == {"": 1, "H100": 2}


def test_names_stay_text(capsys):
    odd = {Key("=1+1", '[red]"a",\x1b[2J', "\t@x"): Usage(HOUR, 0), Key("007", " -a", "cpu"): Usage(HOUR, 0)}
    assert '=1+1    [red]"a",\\x1b[2J   \\t@x' in printed(capsys, None, odd)
    figures = ("reserved", "used", "idle", "outside", "lent", "borrowed")
    assert list(csv.reader(printed(capsys, Format.CSV, odd).splitlines(), quoting=csv.QUOTE_NONNUMERIC)) == [
        ["day", "queue", "namespace", "resource", *(f"{each}Hours" for each in figures), "model"],
        ["2027-03-09", "007", "' -a", "cpu", 1, 0, 1, 0, 0, 0, ""],
        ["2027-03-09", "'=1+1", '[red]"a",\\x1b[2J', "\\t@x", 1, 0, 1, 0, 0, 0, ""],
    ]


def test_the_starts_of_the_days_are_added_up_even_if_nothing_was_ever_held(capsys):
    own, other = Account("research", "team-a"), Account("", "team-b")
    starts = {
        date(2027, 3, 8): {own: Starts(later=9)},
        date(2027, 3, 9): {own: Starts(on_time=2, never=1).plus(Starts.after(250)), other: Starts(never=1)},
        date(2027, 3, 10): {own: Starts.after(20)},
    }
    report = hours.report(Reading({date(2027, 3, 9): {}, date(2027, 3, 10): {}}, NOW, starts), None, "team-a")
    view.show(report, None)
    title, _, _, row = capsys.readouterr().out.splitlines()[2:]
    assert title == "2 of 5 windows started on time: they were assembled within 5 s"
    assert row.split() == ["research", "team-a", "5", "2", "1", "1", "0", "0", "1", "4m10s"]
    assert [(day["day"], day["windows"]) for day in report["starts"]["days"]] == [
        ("2027-03-09", 4),
        ("2027-03-10", 1),
    ]
