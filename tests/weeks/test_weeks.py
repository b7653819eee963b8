"""A quick set of random weeks, and proof that the weeks find faults."""

import subprocess
import sys
from collections import Counter
from itertools import product

import pytest

from tests.weeks.playing import play, players
from tests.weeks.week import Week

QUICK_SEEDS = [1, 2, 3, 5, 8]
# Each of these has found a fault.
TELLING_HOURS = [
    (100, "Any"),  # a notice that began anew during the handover of another window on its node
    (88, "Any"),  # notices that flapped under one budget
    (96, "Any"),  # a member that stayed on a node after its plan had moved
    (190, "Later"),  # a closed node that was given up for room which a waiting pod then took
    (440, "Later"),  # a tentative window that closed a node ahead of a firm one
    (730, "Later"),  # a bridge that came and went without end on a dead node with DRA devices
    (1068, "Later"),  # a notice that led to nothing, beside pods that terminated for the whole window
    (1273, "Later"),  # a tentative window whose members together took the room of a firm one
]
QUICK_HOURS = [*product(range(3), ("Never", "Later", "Any")), *TELLING_HOURS]


@pytest.fixture(scope="module")
def pool():
    with players(1) as processes:
        yield processes


def all_but(*steps):
    return [str(number) for number in range(Week.STEPS) if number not in steps]


def test_dibs_keeps_its_promises_in_random_weeks(pool):
    outcomes = dict(zip(QUICK_SEEDS, pool.map(play, QUICK_SEEDS), strict=True))
    faults = {seed: outcome.faults[0] for seed, outcome in outcomes.items() if outcome.faults}
    assert not faults, "python -m tests.weeks SEED --reduce tells the story"
    counts = sum((outcome.counts for outcome in outcomes.values()), Counter())
    assert all(counts[what] for what in ("windows assembled", "lost", "noes that others caused"))


def test_windows_start_on_time_among_ordinary_pods(pool):
    outcomes = {hour: pool.submit(play, hour[0], evict=hour[1], short=True).result() for hour in QUICK_HOURS}
    faults = {hour: outcome.faults[0] for hour, outcome in outcomes.items() if outcome.faults}
    assert not faults, "python -m tests.weeks SEED --hour --evict VALUE --reduce tells the story"
    counts = sum((outcome.counts for outcome in outcomes.values()), Counter())
    assert all(counts[what] for what in ("windows on time, with pods", "evictions for a window", "tentative"))


def test_lent_room_comes_back_in_time_and_no_borrower_goes_in_vain(pool):
    outcomes = {seed: pool.submit(play, seed, short="lent hour").result() for seed in (19, 23, 25, 34)}
    faults = {seed: outcome.faults[0] for seed, outcome in outcomes.items() if outcome.faults}
    assert not faults, "python -m tests.weeks SEED --hour --lending --reduce tells the story"
    counts = sum((outcome.counts for outcome in outcomes.values()), Counter())
    assert all(counts[what] for what in ("loans", "owners that waited for borrowers", "windows on time"))


def test_each_standing_follows_its_own_teams_accounts_and_limits(pool):
    outcome = pool.submit(play, 2, short="accounts").result()
    assert not outcome.faults, "python -m tests.weeks 2 --accounts --reduce tells the story"
    assert all(outcome.counts[what] for what in ("standings written", "standings compared"))


@pytest.mark.parametrize(
    ("plant", "words"),
    [
        ("standings-not-split", " names "),
        ("standings-stay", "and the accounts have"),
        ("standings-always-written", "with nothing new"),
    ],
)
def test_a_week_finds_a_wrong_standing(pool, plant, words):
    assert words in pool.submit(play, 2, (), plant, None, "accounts").result().faults[0].message


def test_an_hour_finds_borrowers_that_do_not_leave(pool):
    assert pool.submit(play, 19, (), "borrowers-stay", None, "lent hour").result().faults[0].kind == "late"


@pytest.mark.parametrize(
    ("plant", "seed", "evict", "words"),
    [
        ("notice-not-awaited", 4, "Later", "it had no notice"),
        ("least-notice-ignored", 6, "Any", "s of notice"),
        ("first-pods-evicted", 8, "Later", "it was there first"),
        ("bare-pods-evicted", 0, "Later", "it is bare"),
        ("too-many-victims", 10, "Any", "there was room beside it"),
        ("evicted-early", 3, "Later", "it could have stayed longer"),
        ("never-tentative", 0, "Later", "was confirmed at"),
    ],
)
def test_an_hour_finds_a_planted_fault_and_none_without_it(pool, plant, seed, evict, words):
    with_fault, without_fault = (
        pool.submit(play, seed, (), name, evict, True).result() for name in (plant, None)
    )
    assert words in with_fault.faults[0].message
    assert not without_fault.faults


@pytest.mark.parametrize(
    ("plant", "seed", "steps", "kind"),
    [
        ("spread-ignored", 16, [11], "overbooked"),
        ("spread-ignored", 28, [3], "overbooked"),
        ("no-back-to-back", 72, [3, 14], "could have been a yes"),
        ("no-dry-run", 16, [1], "overbooked"),
        ("claims-unchecked", 2, [1], "overbooked"),
        ("every-device-counts", 5, [3], "overbooked"),
        ("taint-rules-ignored", 5, [1, 2, 13, 16, 17], "late"),
        ("cordon-counts-for-ever", 26, [10, 14], "lost although all fit"),
        ("windows-never-move", 28, [14, 15], "could have been a yes"),
        ("places-forgotten", 127, [1, 2, 4, 13, 15], "lost in a restore"),
        ("limits-unchecked", 2, [3, 9, 14], "limit passed"),
        ("maintenance-wakes-nobody", 39, [0, 5, 13], "overbooked"),
        ("holders-always-shown", 0, [15], "name published"),
        ("free-amount-not-renewed", 0, [0, 3], "more free than there is"),
    ],
)
def test_a_week_finds_a_planted_fault_and_none_without_it(pool, plant, seed, steps, kind):
    """After a change to the steps, `python -m tests.weeks 0 100 --plant NAME` finds another seed."""
    with_fault, without_fault = (
        pool.submit(play, seed, all_but(*steps), name).result() for name in (plant, None)
    )
    assert [finding.kind for finding in (with_fault.faults + with_fault.missed)[:1]] == [kind]
    assert not without_fault.faults + without_fault.missed


def test_a_seed_always_gives_the_same_week(pool):
    first, second = pool.map(play, [25, 25])
    assert first.story == second.story


def test_the_oracle_and_kubernetes_import_nothing_from_dibs():
    code = "import sys, tests.weeks.oracle, tests.weeks.control_plane; sys.exit('dibs' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
