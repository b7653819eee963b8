"""The windows and spans of a schedule: its first day, its skips, and a whole year of them."""

import random
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from dibs.model import schedules
from dibs.model.custom_resource import LATEST, instant
from dibs.model.pods import timestamp
from dibs.model.schedules import DAY, Times
from tests.builders import reservation_set, task
from tests.fake.cluster import FakeCluster

NEW_YEAR = timestamp("2027-01-01T00:00:00Z")
PACIFIC = "America/Los_Angeles"  # Its clocks go forward on 14 March 2027.


def times(cron="45 7 * * *", zone=PACIFIC, duration="1h", lead="0s", expires=None, **more):
    raw = {"cron": cron, "timeZone": zone, "duration": duration, "leadTime": lead, **more}
    return Times(schedules.parse(raw), expires and timestamp(expires))


def starts(schedule, after, before):
    while (window := schedule.starting_after(after)) and (after := window.start) < before:
        yield after


def missing_in_march(skip, cron="45 7 * * *"):
    march = timestamp("2027-03-01T00:00:00Z"), timestamp("2027-04-01T00:00:00Z")
    skipping = times(cron, skip=[skip])
    missing = sorted({*starts(times(cron).schedule, *march)} - {*starts(skipping.schedule, *march)})
    assert [window.start for window in skipping.skipped(*march)] == missing
    assert skipping.idle_skips == ([] if missing else [skip])
    return [datetime.fromtimestamp(start, ZoneInfo(PACIFIC)).day for start in missing]


@pytest.mark.parametrize(
    ("skip", "days"),
    [
        ("2027-03-16", [16]),
        ("2027-03-16T07:45", [16]),
        ("2027-03-16 07:45:00", [16]),
        ("2027-03-16t14:45:00.000z", [16]),
        ("2027-03-16T07:45:00-07:00", [16]),
        ("2027-03-13/2027-03-15", [13, 14, 15]),
        ("2027-03-13T08:00 .. 2027-03-15T07:45", [14, 15]),
        ("2027-03-16T07:45:00Z", []),
        ("2027-03-16T08:00", []),
    ],
)
def test_a_skip_names_windows_by_their_start(skip, days):
    assert missing_in_march(skip) == days


def test_a_date_is_the_whole_day_in_the_time_zone_and_a_time_may_be_one_that_the_clocks_skip():
    assert missing_in_march("2027-03-14", "0 0,23 * * *") == [14, 14]
    assert missing_in_march("2027-03-14T02:30", "30 2 * * *") == [14]


@pytest.mark.parametrize(
    ("skip", "error"),
    [
        ("2027-02-30", "2027-02-30 is not a date"),
        ("2027-03-01T25:00", "is not a date or a time"),
        ("9999-12-31", "is not a date"),
        ("2027-03-02/2027-03-01", "runs backwards"),
    ],
)
def test_a_skip_that_is_no_date_is_an_error(skip, error):
    with pytest.raises(ValueError, match=f"spec.schedule.skip: .*{error}"):
        times(skip=[skip])


def test_a_skip_outside_the_term_names_no_window():
    skip = ["2026-03-16", "2027-03-16", "2028-03-16"]
    term = times(startsAt="2027-01-19T00:00:00Z", expires="2027-04-30T00:00:00Z", skip=skip)
    assert term.idle_skips == ["2026-03-16", "2028-03-16"]


@pytest.mark.parametrize(("first", "day"), [("19T15:45:00", 19), ("19T15:45:00.5", 20), ("19T16:00:00", 20)])
def test_no_window_starts_before_the_first_day(first, day):
    window = times(startsAt=f"2027-01-{first}Z").window(NEW_YEAR)
    assert instant(window.start) == f"2027-01-{day}T15:45:00Z"


def test_a_year_of_the_densest_schedule_of_a_booking_is_exact():
    spans = times("*/15 * * * *", "UTC", "5m", "1m").spans(NEW_YEAR - 60, NEW_YEAR + 366 * DAY - 60)
    assert spans == [(NEW_YEAR + 900 * n - 60, NEW_YEAR + 900 * n + 300) for n in range(366 * 96)]


@pytest.mark.parametrize(("cron", "duration"), [("* * * * *", "10s"), ("* * * * *", "1h"), ("@daily", "1h")])
def test_the_spans_of_all_time_are_bounded_and_leave_nothing_out(cron, duration):
    spans = times(cron, duration=duration).spans(NEW_YEAR, LATEST)
    assert len(spans) <= schedules.MOST_SPANS + 1440 and spans[-1][1] == LATEST


def random_times(rng):
    def day():
        return instant(NEW_YEAR + rng.randint(60, 100) * DAY)[:10]

    ranges = ["/".join(sorted([day(), day()])) for _ in range(rng.randint(0, 1))]
    return times(
        rng.choice(["30 23 * * *", "0 */6 * * *", "30 2 * * tue,sun", "0,30 * * * *", "0 0 1,28 * *"]),
        rng.choice(["UTC", PACIFIC, "America/Nuuk", "Australia/Lord_Howe"]),
        rng.choice(["10m", "30m", "5h", "30h", "100h"]),
        rng.choice(["0s", "5m", "26h"]),
        skip=[*ranges, *(day() + rng.choice(["", "T23:30", "T06:00"]) for _ in range(rng.randint(0, 4)))],
        **rng.choice([{}, {"startsAt": f"{day()}T05:00:00Z"}]),
    )


@pytest.mark.parametrize("seed", range(4))
def test_spans_are_the_windows_one_by_one_and_days_of_one_kind_have_the_same(seed):
    rng, first, count = random.Random(seed), int(NEW_YEAR // DAY) + 55, 60
    start, end = first * DAY, (first + count) * DAY
    for some in (random_times(rng) for _ in range(25)):
        schedule = some.schedule
        opening = starts(schedule, start - 5 * DAY, end + 2 * DAY)
        one_by_one = schedules.joined((at - schedule.lead, at + schedule.duration) for at in opening)
        assert some.spans(start, end) == schedules.clipped(one_by_one, start, end)
        of_kind = {}
        for day, kind in enumerate(schedules.kinds_of_days(schedule.rhythm, first, count), first):
            spans = some.spans(day * DAY, (day + 1) * DAY)
            assert spans == schedules.clipped(one_by_one, day * DAY, (day + 1) * DAY)
            pattern = [(begins - day * DAY, ends - day * DAY) for begins, ends in spans]
            assert of_kind.setdefault(kind, pattern) == pattern


@pytest.mark.parametrize(
    ("before", "after", "within"),
    [
        ({}, {"skip": ["2027-03-16"]}, True),
        ({"skip": ["2027-03-16"]}, {"skip": ["2027-03-16T07:45"]}, True),
        ({"skip": ["2026-03-16", "2027-03-16T09:00"]}, {}, True),
        ({"skip": ["2027-03-16"]}, {"expires": "2027-03-16T00:00:00Z"}, True),
        ({}, {"startsAt": "2027-02-01T00:00:00Z"}, True),
        ({"startsAt": "2026-02-01T00:00:00Z"}, {}, True),
        ({"skip": ["2027-03-16"]}, {}, False),
        ({"skip": ["2027-03-16/2027-03-18"]}, {"skip": ["2027-03-16", "2027-03-18"]}, False),
        ({"startsAt": "2027-02-01T00:00:00Z"}, {"startsAt": "2027-01-31T00:00:00Z"}, False),
        ({}, {"skip": ["2027-03-16"], "duration": "2h"}, False),
    ],
)
def test_an_edit_is_within_what_it_had_unless_it_brings_a_coming_window_back(before, after, within):
    assert times(**after).is_within(times(**before), NEW_YEAR) == within


@pytest.mark.parametrize(
    ("schedule", "digest"),
    [
        ({"cron": "0 9 * * *", "timeZone": "Europe/Berlin"}, "5007a02b87b2eb00"),
        ({"cron": "0 9 * * *", "timeZone": "Europe/Berlin", "skip": []}, "5007a02b87b2eb00"),
        ({"startsAt": "2030-01-01T00:00:00Z"}, "9a68b4ff94dc378d"),
    ],
)
def test_the_digest_is_the_one_that_stored_confirmations_have(schedule, digest):
    manifest = reservation_set("s", task("work", 2), schedule={**schedule, "duration": "1h"})
    assert FakeCluster(manifest).cache.sets["s"].calendar_digest == digest
