"""Rates become totals by day, wherever a restart falls."""

from collections import Counter
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dibs.model.accounting import records
from dibs.model.accounting.ledger import Ledger
from dibs.model.accounting.records import DAY_SECONDS, NOTHING, Key, Present, Usage
from dibs.model.pods import timestamp
from tests.fake.cluster import seeded

GPUS = Key("research", "team-a", "nvidia.com/gpu")
MIDNIGHT, HOUR = timestamp("2027-03-02T00:00:00Z"), 3600


def reloaded(present):
    return Ledger(Present.model_validate_json(present.model_dump_json()))


def test_a_reader_splits_an_open_rate_at_each_midnight():
    ledger = Ledger(None)
    ledger.set_rate(GPUS, Usage(16, 0), MIDNIGHT - 2 * HOUR)
    ledger.set_rate(GPUS, Usage(16, 4), MIDNIGHT - HOUR)
    days, present = ledger.to_store(MIDNIGHT - HOUR + 2)
    reader = reloaded(present)
    reader.advance(MIDNIGHT + 25 * HOUR)
    assert days == []
    assert reader.days == {
        date(2027, 3, 1): {GPUS: Usage(32 * HOUR, 4 * HOUR)},
        date(2027, 3, 2): {GPUS: Usage(16 * 24 * HOUR, 4 * 24 * HOUR)},
        date(2027, 3, 3): {GPUS: Usage(16 * HOUR, 4 * HOUR)},
    }


def test_a_record_without_models_is_read_whole_and_its_rows_stay_the_sums_over_the_models():
    stored = """{"since": "2027-03-02T01:00:00Z", "histories": [7.0], "progress": null,
        "rates": [["research", "team-a", "nvidia.com/gpu", 8.0, 4.0, 0.0, 2.0, 1.0]],
        "totals": [["research", "team-a", "nvidia.com/gpu", 100.0, 50.0, 3.0]],
        "starts": [[["research", "team-a"], [1, 0, 0, 0, 0, 0, 0]]]}"""
    ledger, h100 = Ledger(Present.model_validate_json(stored)), GPUS._replace(model="H100")
    ledger.set_rate(GPUS, NOTHING, MIDNIGHT + HOUR + 1)
    ledger.set_rate(h100, Usage(8, 4), MIDNIGHT + HOUR + 1)
    _, present = ledger.to_store(MIDNIGHT + HOUR + 2)
    assert reloaded(present).days == {date(2027, 3, 2): {GPUS: Usage(108, 54, 3, 2, 1), h100: Usage(8, 4)}}
    assert (present.rates, present.totals) == ([(*GPUS[:3], 8, 4)], [(*GPUS[:3], 116, 58, 3, 2, 1)])
    assert (present.histories, present.starts[0][1].on_time) == ([7], 1)


def test_the_same_rate_is_no_change_after_a_restart():
    ledger = Ledger(None)
    assert not ledger.set_rate(GPUS, NOTHING, MIDNIGHT)
    assert ledger.set_rate(GPUS, Usage(0.3, 0.001), MIDNIGHT)
    assert not reloaded(ledger.to_store(MIDNIGHT)[1]).set_rate(GPUS, Usage(0.3, 0.001), MIDNIGHT + HOUR)


def test_a_clock_that_is_behind_takes_nothing_back():
    ledger = Ledger(None)
    ledger.set_rate(GPUS, Usage(1, 1), MIDNIGHT)
    ledger = reloaded(ledger.to_store(MIDNIGHT + 10)[1])
    ledger.set_rate(GPUS, NOTHING, MIDNIGHT - 10)
    assert ledger.days == {date(2027, 3, 2): {GPUS: Usage(10, 10)}}


def test_after_a_quiet_year_only_90_days_are_stored():
    ledger = Ledger(None)
    ledger.set_rate(GPUS, Usage(1, 0), MIDNIGHT - 365 * DAY_SECONDS)
    days, _ = ledger.to_store(MIDNIGHT + HOUR)
    assert [each.day for each in days] == [date(2027, 3, 2) - timedelta(n) for n in range(90, 0, -1)]
    assert all(each.totals == [(*GPUS[:3], DAY_SECONDS, 0)] for each in days)


def test_a_thousand_teams_with_four_resources_fit_one_config_map():
    ledger = Ledger(None)
    for team in range(1000):
        for resource, rate in (("cpu", 96.5), ("memory", 2**40), ("ephemeral-storage", 2**40), (GPUS[2], 16)):
            model = "NVIDIA-H100-80GB-HBM3" if "/" in resource else ""
            key = Key(f"department-{team:04}", f"some-team-{team:04}-production", resource, model)
            ledger.set_rate(key, Usage(rate, rate / 2), MIDNIGHT + team / 7)
    assert len(ledger.to_store(MIDNIGHT + 23.1 * HOUR)[1].model_dump_json()) < 2**20


@seeded(100)
@given(st.lists(st.tuples(st.integers(0, 40), st.sampled_from("ab"), st.integers(0, 3), st.booleans())))
def test_the_totals_are_those_of_counting_each_hour(changes):
    ledger, now, rates, counted, stored = Ledger(None), MIDNIGHT, {}, Counter(), {}
    for hours, team, rate, restart in changes:
        for _ in range(hours):
            counted.update({(records.day_of(now), key): value * HOUR for key, value in rates.items()})
            now += HOUR
        rates[key := Key("", team, "cpu")] = rate
        ledger.set_rate(key, Usage(rate, 0), now)
        if restart:
            days, present = ledger.to_store(now)
            stored.update((each.day, each.figures) for each in days)
            ledger = reloaded(present)
    ledger.advance(now)
    days = stored | ledger.days
    found = {(day, key): usage.reserved for day, totals in days.items() for key, usage in totals.items()}
    assert found == pytest.approx(+counted)
