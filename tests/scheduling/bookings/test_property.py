"""Random requests, edits, deletions, restarts and lost nodes, around the days on which the clocks change."""

import json
import math
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from dibs.model.bookings.occupancy import Timeline, Use
from dibs.model.custom_resource import instant
from dibs.model.schedules import Schedule, Times
from tests.builders import booking
from tests.fake.bookings import GPU, HOUR, Teams, gpu_node, gpus
from tests.harness.overbooking import overbooked

# Each is a few days before a change in Berlin, New York or Lord Howe, whose clocks move by half an hour.
WEEKS = [
    datetime(2027, month, day, tzinfo=UTC) for month, day in ((3, 11), (3, 25), (4, 1), (10, 28), (11, 4))
]
ZONES = ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "UTC"]
DAYS, LIMIT = 6, 20
# One seed for each week is not slow.
SEEDS = [seed if seed < len(WEEKS) else pytest.param(seed, marks=pytest.mark.slow) for seed in range(20)]


def starts(schedule, first):
    """By stepping through real time, and reading the clock on the wall."""
    if "startsAt" in schedule:
        return [datetime.fromisoformat(schedule["startsAt"]).timestamp()]
    minute, hour = map(int, schedule["cron"].split()[:2])
    zone, found = ZoneInfo(schedule["timeZone"]), {}
    for step in range(-96, (DAYS + 2) * 48):
        moment = first + timedelta(minutes=30 * step)
        wall = moment.astimezone(zone)
        if (wall.hour, wall.minute) >= (hour, minute):
            found.setdefault(wall.date(), moment.timestamp())
    return sorted(found.values())[1:]


def spans(schedule, first):
    lead, duration = (int(schedule[key][:-1]) * 60 for key in ("leadTime", "duration"))
    whole = [(max(each - lead, first.timestamp()), each + duration) for each in starts(schedule, first)]
    return [(start, end) for start, end in whole if start < end]


def schedule(rng, first):
    lengths = {"duration": f"{rng.choice([30, 60, 90, 240])}m", "leadTime": f"{rng.choice([0, 0, 30])}m"}
    if rng.random() < 0.4:
        cron = f"{rng.choice([0, 30])} {rng.choice([1, 2, 2, 3, 7, 15])} * * *"
        return {**lengths, "startsAt": None, "cron": cron, "timeZone": rng.choice(ZONES)}
    hours = 24 * rng.choice([3, 3, 3, 4]) + rng.choice([0, 1, 2, 6, 7, 15, 16]) + rng.choice([0, 0.5])
    start = instant(first.timestamp() + hours * HOUR)
    return {**lengths, "startsAt": start, "cron": None, "timeZone": None}


def size(spec):
    return int(spec["tasks"][0]["template"]["spec"]["containers"][0]["resources"]["requests"][GPU])


def confirmed(teams, first):
    """By booking: its set, the spans that are confirmed, and the size of a member."""
    found = {}
    for each in (each for each in teams.objects.values() if each["kind"] == "ReservationSet"):
        stored, schedule = (
            json.loads(each["metadata"]["annotations"]["dibs.dev/confirmation"]),
            each["spec"]["schedule"],
        )
        if "lead" in stored:
            schedule = {**schedule, "leadTime": f"{int(stored['lead']) // 60}m"}
        checked = [span for span in spans(schedule, first) if span[0] < stored.get("checked", math.inf)]
        if not stored["lost"]:
            found[each["metadata"]["labels"]["dibs.dev/booking"]] = each, checked, size(each["spec"])
    return found


class Planning(Teams):
    """The calendar alone: no window opens."""

    def _plans(self):
        return (each for each in super()._plans() if each[0] not in self.cache.sets)


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_confirmed_beyond_what_fits_and_nothing_is_taken_away_for_a_request(seed):
    rng, first = random.Random(seed), WEEKS[seed % len(WEEKS)]
    teams, before, answers = Planning(3, limit={GPU: LIMIT}), {}, set()
    for number in range(40):
        teams.now = first.timestamp() + number
        existing, removed = sorted(teams.cache.bookings), None
        kind = rng.choices(["ask", "edit", "delete", "restart", "node"], [12, 4, 2, 1, 1])[0]
        if kind == "ask" or not existing:
            each, when = rng.choice([2, 3, 4, 8, 8]), {k: v for k, v in schedule(rng, first).items() if v}
            members = gpus(each * rng.randint(1, 3), each)
            teams.add(booking(f"x{number}", members, namespace=rng.choice("ab"), schedule=when))
        elif kind == "edit":
            edits = {"schedule": schedule(rng, first)}, {"replicas": rng.randint(1, 4)}
            teams.patch(rng.choice(existing), spec=rng.choice(edits))
        elif kind == "delete":
            teams.delete(removed := rng.choice(existing))
        elif kind == "restart":
            teams.restart()
        else:
            teams.delete("n1") if "n1" in teams.objects else teams.add(gpu_node("n1"))
        teams.settle()

        after, nodes = confirmed(teams, first), dict.fromkeys(teams.cache.nodes, 8)
        assert overbooked([*after.values()], nodes, dict.fromkeys("ab", LIMIT)) == []
        said = {name: teams.answer(name) for name in teams.cache.bookings if number % 8 == 7}
        assert not said or {name for name in said if said[name][0] == "True"} == after.keys()
        assert kind == "node" or before.keys() - {removed} <= after.keys()
        before, answers = after, answers | {status for status, _ in said.values()}
    assert answers == {"True", "False"}


def test_a_timeline_finds_what_a_plain_search_does():
    rng, timeline, there = random.Random(0), Timeline(), {}
    for number in range(2000):
        if len(there) > rng.randrange(30):
            timeline.remove(key := rng.choice([*there]), there.pop(key))
        else:
            there[str(number)] = times = Times(Schedule(rng.choice([1, 2, 5, 40]), 0, rng.randrange(1, 60)))
            timeline.add(Use(*times.only, {}, str(number)))
        start = rng.randrange(100)
        end = start + rng.randrange(1, 9)
        expected = {key for key, times in there.items() if times.only[0] < end and times.only[1] > start}
        assert sorted(use.key for use in timeline.between(start, end)) == sorted(expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_first_free_time_is_confirmed_and_none_before_it_is_unless_others_move(seed):
    rng, first = random.Random(seed), WEEKS[seed % len(WEEKS)]
    teams = Planning(3, limit={GPU: LIMIT})
    teams.now = first.timestamp()

    def ask(name, count, each, start, minutes):
        when = {"startsAt": instant(start), "duration": f"{minutes}m", "leadTime": "30m"}
        team = rng.choice("ab") if name != "x" else "c"  # Its own team's windows could shorten its lead time.
        return teams.ask(booking(name, gpus(count, each), namespace=team, schedule=when))

    teams.patch("a", spec={"namespaces": ["a", "c"]})
    for number in range(20):
        each = rng.choice([2, 4, 8])
        start = teams.now + HOUR + rng.randrange(16) * 1800
        if ask(f"b{number}", each * rng.randint(1, 2), each, start, rng.choice([30, 120]))[0] == "False":
            teams.delete(f"b{number}")
    start, before = teams.now + 2 * HOUR, dict(teams.cache.calendar.entries)
    if ask("x", 16, 8, start, 60)[0] == "True":
        return
    offered = teams.record("x").status.first_free_at.timestamp()
    teams.delete("x")
    assert ask("x", 16, 8, offered, 60)[0] == "True"
    assert before.items() <= teams.cache.calendar.entries.items()
    teams.delete("x")
    teams.settle()
    while ask("x", 16, 8, start, 60)[0] == "False":
        teams.delete("x")
        start += 1800
    assert start == offered or not before.items() <= teams.cache.calendar.entries.items()
