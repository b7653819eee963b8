"""One namespace's Bookings cost the others little: limits on their size and number, turns, and no repeats."""

import asyncio
import json
import random

import pytest

from dibs.api import limits, names
from dibs.model import schedules, sets
from dibs.model.bookings import as_set, occupancy, records
from dibs.model.schedules import DAY, Times
from dibs.scheduling.calendar import calendar_plan, confirm, horizon
from tests.builders import GPU_CLASS, booking, claim_template, claiming, queue, task
from tests.fake.bookings import GPU, HOUR, Teams, book, cron, window
from tests.fake.cluster import START, thing

YES = "True", "Confirmed"


def small(name, team="a", start=1, padding=0, replicas=1):
    made = booking(name, task("work", replicas, {"cpu": "1m"}), namespace=team, schedule=window(start, 1))
    made["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["args"] = ["x" * padding]
    return made


def answer_all(teams):
    """The calendar's work alone, which is much faster than all of `settle` for many Bookings."""
    asyncio.run(teams.answer_all())
    return {uid: refusal.reason for uid, refusal in teams.cache.calendar.refusals.items()}


@pytest.fixture
def decided(monkeypatch):
    """The uids that the calendar decides on, in order."""
    uids, decide = [], calendar_plan.next_action

    def noting(cache, uid, now):
        uids.append(uid)
        return decide(cache, uid, now)

    monkeypatch.setattr(calendar_plan, "next_action", noting)
    return uids


def test_a_leap_day_schedule_is_too_long_before_any_search(monkeypatch):
    teams = Teams()
    teams.patch("a", spec={"maxDuration": "48h"})
    monkeypatch.delattr(horizon, "spans_of")
    assert teams.ask(cron("leap", "0 0 29 2 *", "99999h")) == ("False", "TooLong")
    assert teams.record("leap").status.window is None


@pytest.mark.parametrize("duration", ["99999h", "2562047h"])
def test_a_leap_day_schedule_gets_a_true_answer_with_no_max_duration(duration):
    teams = Teams(1)
    assert teams.ask(cron("leap", "0 0 29 2 *", duration)) == YES
    assert teams.ask(cron("second", "0 0 29 2 *", duration, team="b")) == ("False", "NoRoom")


def test_a_schedule_may_have_a_window_every_quarter_of_an_hour():
    teams = Teams()
    assert teams.ask(cron("quarters", "*/15 * * * *", "1m")) == YES
    assert teams.ask(cron("more", "*/10 * * * *", "1m")) == ("False", "TooFrequent")
    assert "144 windows a day, and the limit is 96" in teams.says("more")


def test_the_schedules_of_a_namespace_have_a_limit_together(monkeypatch):
    monkeypatch.setattr(limits, "NAMESPACE_WINDOWS_A_DAY", 48, raising=False)
    teams = Teams()
    teams.add(*(cron(f"at-{minute}", f"{minute} * * * *", "1m") for minute in (10, 20, 30)))
    assert teams.answer("at-30") == ("False", "TooMany")
    teams.delete("at-10")
    assert teams.answer("at-30") == YES


@pytest.mark.parametrize(("module", "function"), [(confirm, "decide"), (as_set, "manifest"), (sets, "_read")])
def test_an_error_in_dibs_is_not_blamed_on_the_spec(monkeypatch, module, function):
    teams = Teams()
    monkeypatch.setattr(module, function, lambda *_: 1 / 0)
    assert teams.ask(book("x", 8, 1, 1)) == ("False", "InternalError")
    assert "ZeroDivisionError" in teams.says("x")


def test_a_decision_that_has_failed_is_tried_again(monkeypatch):
    teams = Teams()
    with monkeypatch.context() as broken:
        broken.setattr(confirm, "decide", lambda *_: 1 / 0)
        assert teams.ask(book("x", 8, 1, 1))[0] == "False"
    teams.settle(30)
    assert teams.answer("x") == YES


def test_a_malformed_template_is_blamed_on_the_spec():
    teams = Teams()
    assert teams.ask(book("x", 8, 1, 1, template={"affinity": {"podAffinity": 5}})) == (
        "False",
        "InvalidSpec",
    )


def test_no_refusal_is_decided_again_while_its_inputs_stay(decided):
    teams = Teams(1)
    teams.patch("a", spec={"maxDuration": "8h", "maxAdvance": "100h"})
    teams.add(book("first", 8, 10, 2), book("full", 8, 10, 1), book("huge", 80, 20, 1), book("long", 8, 1, 9))
    teams.add(
        book("far", 8, 200, 1), book("no-queue", 8, 1, 1, "batch"), book("bad", 8, 1, 1, replenish=True)
    )
    refused = answer_all(teams)
    assert len(refused) == 6
    decided.clear()
    teams.settle(600)
    assert teams.ask(book("other", 8, 20, 1, "b")) == YES
    teams.delete("other")
    teams.settle()
    assert refused.keys().isdisjoint(decided)


@pytest.mark.parametrize(
    ("template", "missing"),
    [
        ({"priorityClassName": "late"}, thing("PriorityClass", "late", value=1)),
        ({"runtimeClassName": "late"}, thing("RuntimeClass", "late")),
        (claiming("late"), claim_template("late", namespace="a")),
    ],
)
def test_a_refusal_is_decided_again_when_what_it_names_is_made(template, missing):
    teams = Teams()
    teams.patch("a", spec={"autoscaled": True})
    teams.cache.devices.templates.listed = teams.cache.devices.claims.listed = True
    teams.add(thing("DeviceClass", GPU_CLASS))
    assert teams.ask(book("x", 8, 1, 1, template=template)) == ("False", "InvalidSpec")
    teams.add(missing)
    assert teams.answer("x")[0] == "True"


def test_a_window_that_has_begun_is_confirmed_once_a_recurring_one_has_passed():
    teams = Teams(1)
    teams.ask(cron("daily", "0 9 * * *", "90m", team="b"))
    assert teams.ask(book("x", 8, 0, 8)) == ("False", "NoRoom")
    for hours in (1, 2, 2.5):
        teams.reach(hours)
    assert teams.answer("x") == YES


def test_another_namespace_is_answered_before_the_rest_of_a_flood(decided):
    teams = Teams(1)
    teams.add(*(book(f"flood-{number}", 8, 1, 1) for number in range(40)), small("other", "b"))
    answer_all(teams)
    assert decided.index("other") < 10
    flood = [uid for uid in dict.fromkeys(decided) if uid.startswith("flood")]
    assert flood == [f"flood-{number}" for number in range(40)]


@pytest.mark.parametrize("restart", [False, True])
def test_room_goes_to_the_oldest_that_fits_though_its_namespace_has_older_ones_that_do_not(restart):
    teams = Teams(2)
    teams.add(book("blocker", 8, 1, 2, "b"), book("stays", 8, 1, 2, "b"))
    teams.add(*(book(f"large-{number}", 16, 1, 1) for number in range(5)), book("older", 8, 1, 1))
    teams.settle(1)
    teams.ask(book("newer", 8, 1, 1, "b"))
    teams.delete(teams.cache.sets.of_booking["blocker"].uid)
    teams.delete("blocker")
    if restart:
        teams.restart()
    assert (teams.answer("older"), teams.answer("newer")) == (YES, ("False", "NoRoom"))


def test_a_booking_that_is_too_large_is_refused_and_not_kept():
    teams = Teams()
    assert teams.ask(small("large", padding=60_000)) == YES
    assert teams.ask(small("x", padding=70_000)) == ("False", "TooLarge") and "is 64 KiB" in teams.says("x")
    assert len(repr(teams.record("x"))) < 5000


def test_a_booking_that_its_set_would_blow_up_is_too_large():
    teams = Teams()
    owners = [{"object": {"name": f"pod-{number}"}} for number in range(200)]
    tasks = [task(f"task-{number}", 1, {"cpu": "1m"}) for number in range(16)]
    assert teams.ask(booking("x", *tasks, namespace="a", owners=owners)) == ("False", "TooLarge")


def test_a_booking_with_no_queue_is_kept_slim_and_is_fetched_when_one_comes():
    teams = Teams()
    made = small("x", "batch", padding=50_000)
    made["metadata"]["labels"] = {f"label-{number}": "x" * 60 for number in range(100)}
    made["spec"]["owners"] = [{"object": {"name": f"pod-{number}"}} for number in range(60)]
    assert teams.ask(made) == ("False", "NoQueue")
    assert len(repr(teams.record("x"))) < 5000
    teams.add(queue("late", namespaces=["batch"]))
    assert teams.answer("x") == YES and len(teams.cache.sets.of_booking["x"].rules) == 60


def test_a_namespace_has_500_live_bookings_and_the_oldest_beyond_those_moves_up():
    teams = Teams(1)
    teams.add(*(book(f"b{number:03}", 80, 1, 1) for number in range(500)))
    teams.now += 1
    teams.add(small("next"), small("then"), small("other", "b"))
    refused = answer_all(teams)
    assert [refused.get(uid) for uid in ("b499", "next", "then", "other")] == [
        "NoRoom",
        "TooMany",
        "TooMany",
        None,
    ]
    teams.delete("b000")
    assert answer_all(teams)["then"] == "TooMany" and "next" in teams.cache.sets.of_booking


def test_the_specs_of_a_namespace_have_a_limit_together():
    teams = Teams(1)
    teams.add(*(small(f"b{number:02}", padding=60_000) for number in range(30)))
    assert answer_all(teams) == {f"b{number}": "TooMany" for number in range(17, 30)}
    assert len(repr([*teams.cache.bookings.values()])) < 1.1 * 2**20
    teams.delete("b00")
    assert "b17" not in answer_all(teams) and "b17" in teams.cache.sets.of_booking


@pytest.mark.parametrize(("replicas", "padding"), [(1200, 0), (30, 60_000)])
def test_the_members_of_a_namespace_have_a_limit_at_one_time(replicas, padding):
    teams = Teams(0)
    teams.patch("all", spec={"autoscaled": True})
    teams.add(*(small(name, replicas=replicas, padding=padding) for name in ("first", "second")))
    teams.add(
        small("later", start=2, replicas=replicas, padding=padding), small("other", "b", replicas=replicas)
    )
    teams.add(small("huge", start=9, replicas=2 * replicas, padding=padding))
    assert answer_all(teams) == {"second": "TooMany", "huge": "TooLarge"}
    assert teams.answer("second")[0] == "False" and teams.first_free("second") == 3


def test_an_oversized_booking_that_an_earlier_release_confirmed_stays_confirmed_and_can_be_shortened():
    teams = Teams(1)
    teams.add(small("x", padding=400_000))
    record = records.parse(teams.objects["x"])
    assert record.revision == "9e25b0eb7c6624d1"  # as dibs 0.2.0 has it
    stored = {
        "uid": "x",
        "digest": record.wanted("a").calendar_digest,
        "since": START,
        "shapes": {"work": {"cpu": 1, "pods": 1000}},
        "nodes": {"work": {"n1": 1}},
        "revision": record.revision,
    }
    rsvset = record.manifest_in("a")
    rsvset["metadata"]["annotations"][names.CONFIRMATION] = json.dumps(stored)
    teams.add(rsvset)
    teams.restart()
    assert teams.answer("x") == YES
    teams.patch("x", spec={"schedule": {"duration": "0.5h"}, "allocateOnce": None})
    assert teams.answer("x") == YES and teams.record("x").status.confirmed_generation == 2


@pytest.mark.parametrize("seed", range(30))
def test_the_days_that_are_left_out_change_no_peak(seed):
    rng, timelines = random.Random(seed), occupancy.Timelines()
    now = START + rng.choice([45, 60, 275]) * DAY  # some weeks before the clocks change

    def recurring():
        days = rng.choice(["* * *", "* * *", "* * 1", "* * 2-4", "7,20 * *", "* 4 *"])
        raw = {
            "cron": f"{rng.choice([0, 30])} {rng.choice(['1', '2', '23', '*/6'])} {days}",
            "timeZone": rng.choice(["UTC", "Europe/Berlin", "America/New_York"]),
            "duration": rng.choice(["20m", "1h", "1h", "30h", "300h"]),
            "leadTime": rng.choice(["0s", "1h"]),
        }
        return Times(schedules.parse(raw), rng.choice([None, now + 20 * DAY]), rng.choice([0, now + 2 * DAY]))

    for number in range(5):
        once = Times(schedules.Schedule(rng.choice([HOUR, 9 * DAY]), 0, now + rng.randrange(900) * HOUR))
        timelines.add({"n": {"cpu": 2**number, GPU: 1}}, str(number), recurring() if number < 4 else once)
    timeline = timelines["n"]
    for spans in filter(None, (recurring().spans(now, now + 60 * DAY) for _ in range(10))):
        whole = occupancy.peak(occupancy.during(timeline.between(spans[0][0], spans[-1][1]), spans))
        assert occupancy.peak_during([timeline], timeline.between, spans) == whole
