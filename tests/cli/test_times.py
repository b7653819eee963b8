"""Times and lengths as people type them, and as dibs prints them."""

import json
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from dibs.cli import times
from dibs.cli.errors import Failure
from dibs.cli.main import app
from dibs.model.custom_resource import instant

NOW = datetime.fromisoformat("2027-03-01T14:20:30+01:00").timestamp()  # a Monday
HOUR, DAY = 3600, 86400


@pytest.fixture(autouse=True)
def live_in(monkeypatch):
    with monkeypatch.context() as patched:

        def move(zone):
            patched.setenv("TZ", zone)
            time.tzset()

        move("Europe/Berlin")
        yield move
    time.tzset()


def echoed(text, now=NOW, **options):
    read = times.parse("--at", text, now, **options)
    return times.shown(read.timestamp(), read.tzinfo)


def refusal(read, text):
    with pytest.raises(Failure) as raised:
        read("--flag", text)
    assert str(raised.value).startswith("--flag: ")
    return str(raised.value)


def table(rows):
    return [(typed, meant) for meant, spellings in rows.items() for typed in spellings.split("|")]


SPELLINGS = {
    "Tue 2027-03-02 09:00 CET": "next Tuesday 9:00|09:00|9:00|9am|at 9 a.m.|tomorrow 9am|Tomorrow at 9 AM"
    "|9am tomorrow|Tuesday 9:00|tues 9am|9:00 on Tue|this Tuesday, 09:00|  tomorrow   9:00 |tomorrow 09"
    "|2 March 9:00|March 2nd, 9am|the 2nd of March 9am|Tue 02 Mar 9:00|2-Mar-2027 9:00|Mar 2, 2027 at 9:00 AM"
    "|2027/03/02 09:00|2027-3-2 9:00|2027-03-02 9am|Tue 02.03.2027 9:00|Tue 2027-03-02 09:00 CET"
    "|tomorrow 9am cet|tomorrow 9am Europe/Berlin|2027-03-02T09:00|20270302T0900|2027-03-02 09:00:00.5",
    "Tue 2027-03-02 00:00 CET": "tomorrow|Tuesday|Tue 02 Mar|midnight|tomorrow 12am|2027-03-02",
    "Tue 2027-03-02 12:00 CET": "noon|tomorrow noon|12pm",
    "Mon 2027-03-01 21:30 CET": "21:30|9:30pm|today 9:30 PM|Monday 21:30|1 March 21:30",
    "Mon 2027-03-08 00:00 CET": "Monday",
    "Mon 2027-03-01 00:00 CET": "today|this Monday|Mon 01 Mar|1 March 2027",
    "Wed 2028-03-01 00:00 CET": "March 1",
    "Wed 2028-03-01 09:00 CET": "March 1 9:00",
    "Tue 2027-03-02 17:00 CET": "tomorrow at 17|at 17 on Tuesday",
    "Mon 2027-03-01 14:20 CET": "14:20",
    "Mon 2027-03-01 14:20:30 CET": "now|NOW|in 0s",
    "Mon 2027-03-01 16:20:30 CET": "in 2h|In 2 Hours|+2h|now+2h|2 hours from now|in 1h60m",
    "Mon 2027-03-01 13:20:30 CET": "an hour ago",
    "Mon 2027-03-01 09:00 CET": "today 9:00|this Monday 9:00",
    "Mon 2027-03-08 09:00 CET": "Monday 9:00|next Monday 9:00",
    "Mon 2027-03-08 21:00 CET": "next Monday 21:00",
    "Mon 2027-02-22 00:00 CET": "last Monday",
    "Thu 2027-03-25 09:00 CET": "25.03.2027 09:00|25/3/2027 9am|3/25/2027 9am|25.3. 9:00|3/25 9:00",
    "Wed 2027-03-03 00:00 CET": "03.03.2027",
    "Mon 2027-03-29 15:20:30 CEST": "in 4w",
    "Tue 2028-02-29 00:00 CET": "29 Feb",
    "Mon 2028-01-10 00:00 CET": "Jan 10",
    "Tue 2027-03-02 09:00 UTC": "tomorrow 9am UTC|09:00 utc|Tue, 02 Mar 2027 09:00:00 Z|2027-03-02T09:00:00Z",
    "Tue 2027-03-02 09:00 UTC+02:00": "tomorrow 9:00 UTC+2|9am GMT+2|Tue 9:00 +0200|2027-03-02 09:00+02:00",
    "Tue 2027-03-02 09:00 UTC-03:30": "Tue 9:00 -03:30|2027-03-02T09:00-03:30|2027-03-02 09:00:00-03:30",
    "Mon 2027-03-01 09:00 EST": "9am America/New_York|9am EST",
    "Wed 2027-03-03 09:00 NZDT": "tomorrow 9am Pacific/Auckland|tomorrow 9am NZDT",
    "Fri 2027-07-02 09:00 CEST": "2027-07-02 09:00 CET|2027-07-02 09:00 CEST",
    "Fri 2027-07-02 09:00 UTC+08:00": "2027-07-02 09:00 Asia/Shanghai",
}


@pytest.mark.parametrize(("typed", "meant"), table(SPELLINGS))
def test_a_time(typed, meant):
    assert echoed(typed) == meant


@pytest.mark.parametrize(
    ("typed", "meant"),
    table(
        {
            "Fri 2027-02-26 00:00 UTC": "Friday|last Friday|26 Feb",
            "Sun 2027-02-28 18:00 UTC": "18:00|yesterday 6pm",
            "Mon 2027-02-22 13:20:30 UTC": "7d|1W|a week ago",
            "Mon 2027-03-01 00:00 UTC": "Monday|March 1",
            "Thu 2026-12-24 00:00 UTC": "Dec 24",
        }
    ),
)
def test_a_time_in_the_past(typed, meant):
    assert echoed(typed, zone=UTC, past=True) == meant


@pytest.mark.parametrize(
    ("typed", "saying"),
    [
        ("02.03.2027", "ambiguous: write 2027-02-03 for 3 February or 2027-03-02 for 2 March"),
        ("4/5/2027 9am UTC", "2027-04-05 for 5 April or 2027-05-04 for 4 May"),
        ("2027-10-31 02:30", "write 2027-10-31T02:30+02:00 or 2027-10-31T02:30+01:00"),
        ("31 Oct 2027 2:30am Europe/Berlin", "write 2027-10-31T02:30+02:00 or 2027-10-31T02:30+01:00"),
        ("28 March 2027 2:30", "the clocks skip it"),
        ("2027-03-28 02:30 CET", "the clocks skip it"),
        ("Friday midnight", '"friday 00:00" for the start of that day, or name the next day'),
        ("Wed 2027-03-02 09:00", "2027-03-02 is a Tuesday"),
        ("2027-03-02 09:00 IST", "UTC+01:00 or UTC+02:00 or UTC+05:30"),
        ("2027-07-02 09:00 PST", "UTC-08:00 or UTC+08:00"),  # In July, only Manila has it.
        ("2027-01-02 09:00 CEST", "no clock shows CEST"),
        ("2027-03-02 09:00 Europe/Bonn", '"Europe/Bonn" is not a time of day, nor a zone'),
        ("2027-03-02T09:00Z UTC", "both an offset and a zone"),
        ("9999-12-31 23:00", "out of range"),
        ("0001-01-01 CET", "out of range"),
        ("tomorrow at 9", "ambiguous: write 09:00 or 21:00"),
        ("tomorrow 9", "ambiguous: write 09:00 or 21:00"),
        ("at 12 on Friday UTC", "ambiguous: write 00:00 or 12:00"),
        ("tomorrow 9:00-11:00", 'a range: write its start, "tomorrow 9:00", or '),
        ("2027-03-02 22:00-06:00", '"2027-03-02 22:00", or 2027-03-02T22:00-06:00 if you mean an offset'),
        ("tomorrow 09-11", "a range"),
        ("tomorrow 9:00-17:00", 'a range: write its start, "tomorrow 9:00"'),
        ("in 1:30", "write 1h30m or 1m30s"),
        ("in 2", "is not a length of time"),
    ],
)
def test_a_time_that_is_not_certain_is_refused(typed, saying):
    assert saying in refusal(times.parse, typed)


GARBAGE = (
    "| |8|8h|2027|may|March 2027|March 45|31 February|2027-02-30|2027-13-02|13/13/2027|02.03.27|9.30|9-17"
    "|13am|0pm|25:00|9:60|9:5|someday at 9|tomorrow 25:00|tomorrow 09.30|tomorow 9:00|not tomorrow|next"
    "|tomorrow morning|next week|next tomorrow|9:00 10:00|9:00-17:00|9:00 -17:00"
    "|Monday Tuesday|node 5|at|UTC|Tuesday 9|9:00 ../Berlin|9:00 Europe|9:00 \0|2027-03-02 09:00 XYZ"
    "|2027-03-02 09:00 UTC UTC|1800000000"
)


@pytest.mark.parametrize("typed", GARBAGE.split("|"))
def test_garbage_is_no_time(typed):
    assert "is not a time" in refusal(times.parse, typed)


WORDS = "next|Tue|today|in|ago|31|9:00|9pm|24:00|May|2027|0001-01-01|9999-12-31|2/3|+14|-12|CET|EDT|2h|,|."


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(WORDS.split("|")), max_size=4).map(" ".join), st.booleans())
def test_any_text_is_a_time_or_gets_a_message(text, past):
    try:
        assert isinstance(times.parse("--at", text, NOW, past=past), datetime)
    except Failure as error:
        assert str(error).startswith("--at: ")


ZONES = [
    *("UTC", "Europe/Berlin", "Europe/London", "Europe/Dublin", "Europe/Moscow", "Africa/Algiers"),
    *("America/Chicago", "America/New_York", "America/Havana", "America/Sao_Paulo", "Asia/Shanghai"),
    *("Asia/Kolkata", "Asia/Kathmandu", "Australia/Lord_Howe", "Pacific/Guam"),
]
# Both seasons, and both turns of the hours that Europe, the United States and Lord Howe Island repeat.
MOMENTS = [
    datetime.fromisoformat(start).timestamp() + half_hours * 1800
    for start in ("2027-01-05T09:00:07Z", "2027-04-03T14:15Z", "2027-10-31T00:00Z", "2027-11-07T05:00Z")
    for half_hours in range(5)
]


@pytest.mark.parametrize("home", ZONES)
def test_what_dibs_prints_can_be_typed_back(live_in, home):
    live_in(home)
    for zone in (None, datetime.fromisoformat("2027-01-01T00:00-03:30").tzinfo, *map(ZoneInfo, ZONES)):
        for moment in MOMENTS:
            for printed in (times.shown(moment, zone), times.typed(moment, zone), instant(moment)):
                assert times.parse("--at", printed).timestamp() == moment, (printed, zone)


def test_a_length_from_now_may_end_in_the_hour_that_is_repeated():
    now = datetime.fromisoformat("2027-10-31T02:30+02:00").timestamp()
    assert echoed("in 1h", now) == "Sun 2027-10-31 02:30 CET"


LENGTHS = {
    8 * HOUR: "8h|8H|8 h|8 hours|8hrs|08:00:00| 8h ",
    7 * DAY: "1w|1W|7d|a week|168h",
    5400: "90m|90 min|1.5h|1h30m|30m1h|1H30M|1h 30m|1 hour and 30 minutes|+90m",
    60 * HOUR: "2d12h|2.5 days|2 days, 12 hours|2-12:00:00",
    0.5: "500ms|0.5 seconds",
    0: "0|0s|0 days",
}


@pytest.mark.parametrize(("typed", "seconds"), table(LENGTHS))
def test_a_length(typed, seconds):
    assert times.seconds("--for", typed) == seconds


@pytest.mark.parametrize(
    ("typed", "saying"),
    table(
        {
            "is not a length of time": "|8|h|-1h|1h30|1,5h|1.2.3h|8x|8h later|:30|1h/2m|1 month|1y|nan|1e3s",
            "write 1h30m or 1m30s": "1:30",
            "write 3m for minutes, and months in days": "3M",
            "is too long": f"2562048h|99999w|{'9' * 40} days",
        }
    ),
)
def test_a_length_that_is_not_certain_is_refused(typed, saying):
    assert saying in refusal(times.seconds, typed)


@pytest.mark.parametrize(
    ("typed", "stored"), [("90m", "90m"), ("0", "0"), ("1w", "168h"), ("8H", "8h"), ("0.2 seconds", "1s")]
)
def test_a_manifest_gets_a_length_in_the_syntax_of_kubernetes(typed, stored):
    assert times.for_manifest("--ttl", typed) == stored


def test_a_start_in_words_is_echoed(monkeypatch, capsys):
    monkeypatch.setattr(time, "time", lambda: NOW)
    start, _ = times.start_of_window("next Tuesday 9:00", HOUR)
    assert times.start_of_window("2027-03-02 09:00", HOUR) == (start, None)
    assert capsys.readouterr() == ("", 'dibs: "next Tuesday 9:00" is Tue 2027-03-02 09:00 CET\n')


def test_winter_time_on_a_summer_day_is_echoed(monkeypatch, capsys):
    monkeypatch.setattr(time, "time", lambda: NOW)
    times.start_of_window("2027-03-02 09:00 CET", HOUR)
    times.start_of_window("2027-07-02 09:00 CET", HOUR)
    assert capsys.readouterr().err == 'dibs: "2027-07-02 09:00 CET" is Fri 2027-07-02 09:00 CEST\n'


BOOK = "book --gpus 8 --for 1h"
TIME_FLAGS = [
    f"{BOOK} --at",
    "maintain n1 --for 1h --at",
    "calendar --from",
    "report --since",
    "report --until",
]
LENGTH_FLAGS = [
    *(f"{BOOK} {flag}" for flag in ("--for", "--lead-time", "--idle-timeout", "--timeout")),
    *("maintain n1 --for", "maintain n1 --for 1h --timeout", "reserve job/a --ttl", "move pod/a --timeout"),
]


@pytest.mark.parametrize(
    ("line", "good", "ambiguous"),
    [
        *((line, "Now", "02.03.2027") for line in TIME_FLAGS),
        *((line, "1 Week", "1:30") for line in LENGTH_FLAGS),
    ],
)
def test_every_command_reads_alike(line, good, ambiguous, tmp_path):
    def said(value):
        return CliRunner().invoke(app, [*line.split(), value, f"--kubeconfig={tmp_path}/none"]).stderr

    assert "cannot use the kubeconfig" in said(good)
    assert f"{line.split()[-1]}: {json.dumps(ambiguous)} is ambiguous" in said(ambiguous)


def test_a_start_that_has_passed_is_noted_with_what_is_left(capsys):
    times.start_of_window(times.typed(time.time() - 120), 3600)
    assert "has passed" not in capsys.readouterr().err
    times.start_of_window(times.typed(time.time() - 1770), 3600)
    assert "has passed, so only 30m of the window is left" in capsys.readouterr().err
