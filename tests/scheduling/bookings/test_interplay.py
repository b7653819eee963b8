"""Where two features of the calendar meet: moves, changing nodes, lost windows, lead times and edits."""

import pytest

from dibs.model import schedules
from dibs.model.bookings import occupancy
from dibs.scheduling.fit import gang
from tests.builders import booking, queue, reservation_set, task
from tests.fake.bookings import GPU, Teams, book, cron, gpu_node, gpus, window
from tests.fake.cluster import thing
from tests.scheduling.bookings.test_replanning import (
    DAY,
    HOST,
    LOST,
    NO_ROOM,
    YES,
    ZONE,
    ask,
    maintain,
    on,
    plan_of,
    pod_term,
    ruled,
    zoned,
)

WINDOW_LOST = "True", "WindowLost"


def confirmed_until(teams, name):
    return teams.record(name).status.confirmed_until


def test_a_schedule_that_changes_nodes_after_a_lost_window_keeps_that_plan():
    teams = Teams(2)
    ask(teams, cron("daily", "0 9 * * *", "8h"))
    maintain(teams, "first", ["n1"], 4 * DAY, 12)
    maintain(teams, "second", ["n2"], 8 * DAY, 12)
    maintain(teams, "all", ["n1", "n2"], 2 * DAY, 12)
    assert teams.answer("daily") == WINDOW_LOST and plan_of(teams, "daily") == [{"n2": 1}, {"n1": 1}]


def test_a_schedule_loses_only_the_window_that_no_move_can_save():
    teams = Teams(3)
    daily = cron("daily", "0 9 * * *", "8h")
    daily["spec"]["tasks"] = [gpus(8, template=on("n1", "n2"))]
    ask(teams, book("older", 8, 2 * DAY, 12, "b", template=on("n2", "n3")), daily)
    maintain(teams, "far", ["n1", "n2"], 20 * DAY, 12)
    until = confirmed_until(teams, "daily")
    maintain(teams, "near", ["n1"], 2 * DAY, 12)
    assert teams.answer("daily") == WINDOW_LOST and confirmed_until(teams, "daily") == until
    assert "maintenance far" in teams.says("daily") and teams.nodes_of("older") == {"n3": 1}


def test_a_schedule_counts_with_the_most_that_it_ever_has_on_a_node():
    teams = Teams(0)
    teams.add(gpu_node("n1"), gpu_node("n2", count=6))
    daily = cron("daily", "0 9 * * *", "8h")
    daily["spec"]["tasks"] = [gpus(8, each=2)]
    ask(teams, book("late", 6, 5 * DAY, 12, each=6, template=on("n1")), daily)
    ask(teams, book("newer", 1, 2 * DAY, 12, "b", each=1, template=on("n1")))
    maintain(teams, "early", ["n2"], 2 * DAY, 12)
    assert plan_of(teams, "daily")[0] == {"n1": 4}
    teams.delete("late")
    teams.restart()
    assert (teams.answer("daily"), teams.answer("newer")) == (YES, LOST)


def test_a_shortened_lead_time_stays_so_when_a_runtime_class_changes():
    teams = Teams(1)
    teams.add(thing("RuntimeClass", "kata", handler="kata"))
    both = (
        book(name, 8, start, 3, lead="5m", template={"runtimeClassName": "kata"})
        for name, start in (("early", 3), ("late", 6))
    )
    assert ask(teams, *both) == [YES] * 2
    teams.patch("kata", overhead={"podFixed": {"cpu": "100m"}})
    assert (teams.answer("early"), teams.answer("late")) == (YES, YES)
    assert "lead time is shortened" in teams.says("late")


def test_a_window_is_not_moved_to_where_the_anti_affinity_of_the_request_keeps_it_out():
    teams = Teams(0)
    zones = {"n1": "x", "n2": "y", "n3": "x"}
    teams.add(*(gpu_node(name, labels={ZONE: zone, HOST: name}) for name, zone in zones.items()))
    ask(teams, book("first", 8, 5, 1, "b", template=on("n1", "n2")), ruled("second", 1))
    picky = ruled("picky", 1, **pod_term("podAntiAffinity", ZONE), nodeSelector={HOST: "n1"})
    assert ask(teams, picky) == [NO_ROOM]


def test_two_windows_that_move_at_once_keep_their_anti_affinity():
    teams = Teams(0)
    zones = {"a1": "x", "a2": "y", "b1": "z", "b2": "z"}
    teams.add(*(gpu_node(name, labels={ZONE: zone}) for name, zone in zones.items()))
    ask(teams, ruled("plain", 1), ruled("apart", 1, **pod_term("podAntiAffinity", ZONE)))
    assert (teams.nodes_of("plain"), teams.nodes_of("apart")) == ({"a1": 1}, {"a2": 1})
    assert ask(teams, book("x", 16, 5, 1, "b", template=on("a1", "a2"))) == [NO_ROOM]


def test_a_newer_window_gives_way_to_the_anti_affinity_of_an_older_one_that_has_lost_its_node():
    teams = Teams(0)
    zones = {"n1": "x", "n2": "y", "n3": "y"}
    teams.add(*(gpu_node(name, labels={ZONE: zone}) for name, zone in zones.items()))
    ask(teams, ruled("older", 1, **pod_term("podAntiAffinity", ZONE)), ruled("newer", 1, **on("n3")))
    teams.delete("n1")
    assert (teams.answer("older"), teams.answer("newer")) == (YES, LOST)


def attracted(name, members, key):
    made = task(name, members, {GPU: 8}, template=pod_term("podAffinity", key, name))
    made["template"]["metadata"] = {"labels": {"app": name}}
    return made


@pytest.mark.parametrize(("workers", "answer"), [(2, YES), (3, NO_ROOM)])
def test_each_task_stays_within_a_domain_of_its_own_affinity(workers, answer):
    teams = Teams(0)
    racks = {"n1": "r1", "n2": "r2", "n3": "r2", "n4": "r3"}
    teams.add(*(gpu_node(name, labels={ZONE: "x", "rack": rack}) for name, rack in racks.items()))
    tasks = attracted("workers", workers, "rack"), attracted("chief", 1, ZONE)
    assert teams.ask(booking("x", *tasks, namespace="a", schedule=window(5, 1))) == answer
    if answer == YES:
        assert teams.cache.sets.of_booking["x"].confirmed_nodes["workers"] == {"n2": 1, "n3": 1}


def test_a_schedule_that_moves_takes_no_room_from_a_booking_beyond_its_year():
    teams = Teams(2)
    ask(teams, cron("daily", "0 9 * * *", "8h"), book("far", 8, 370 * DAY, 12, "b", template=on("n2")))
    assert ask(teams, book("x", 8, 3 * DAY, 12, "b", template=on("n1"))) == [YES]
    assert ask(teams, book("third", 8, 370 * DAY, 12, "b")) == [NO_ROOM]
    teams.reach(10 * DAY)
    assert (teams.answer("daily"), teams.answer("far")) == (YES, YES)


def test_a_set_whose_edit_is_refused_still_claims_its_next_window():
    teams = Teams(1)
    teams.add(queue("short", maxAdvance="2h"))
    schedule = {"cron": "0 9 * * *", "timeZone": "UTC", "duration": "1h", "leadTime": "0s"}
    labels = {"dibs.dev/queue": "short"}
    assert teams.ask(reservation_set("daily", gpus(8), labels=labels, schedule=schedule)) == YES
    teams.patch("short", spec={"limit": {GPU: 8}})
    teams.patch("daily", spec={"replicas": 2})
    assert teams.answer("daily") == ("True", "EditRefused")
    teams.reach(3)
    teams.patch("daily", spec={"tasks": [gpus(8, template={"priorityClassName": "none"})]})
    assert teams.answer("daily") == ("False", "TooFarAhead")
    teams.reach(DAY)
    assert teams.answer("daily") == ("True", "EditRefused")


def test_a_long_request_does_not_go_through_all_the_windows_of_its_team(monkeypatch):
    teams, looks, look = Teams(2), [], schedules.Times.window
    ask(teams, cron("quarters", "*/15 * * * *", "1m"))
    monkeypatch.setattr(schedules.Times, "window", lambda *args: looks.append(1) or look(*args))
    assert ask(teams, book("long", 8, 5, 300 * DAY)) == [YES] and len(looks) < 1000


def test_a_member_keeps_off_a_node_where_its_anti_affinity_would_keep_out_a_later_window():
    teams = zoned()
    later = ruled("later", 1, 1, **on("x1"))
    later["spec"]["schedule"] = window(5.5, 1)
    assert ask(teams, later, ruled("first", 1, 1, **pod_term("podAntiAffinity", ZONE))) == [YES] * 2
    teams.reach(5)
    assert teams.record("first").ready and [node[0] for *_, node in teams.own_pods()] == ["y"]
    teams.reach(5.5)
    assert teams.record("later").ready


def test_many_tasks_that_must_share_a_node_are_tried_on_few_nodes(monkeypatch):
    teams, attempts, run = Teams(0), [], gang._Attempt.run
    teams.add(*(gpu_node(f"n{n}", labels={HOST: f"n{n}"}) for n in range(60)))
    monkeypatch.setattr(gang._Attempt, "run", lambda *args: attempts.append(1) or run(*args))
    tasks = [task(f"t{n}", 1, {GPU: 1}, template=pod_term("podAffinity", HOST)) for n in range(16)]
    for made in tasks:
        made["template"]["metadata"] = {"labels": {"app": "train"}}
    assert teams.ask(booking("x", *tasks, namespace="a", schedule=window(5, 1))) == NO_ROOM
    assert len(attempts) < 100


def test_a_long_request_that_does_not_fit_lists_few_recurring_windows(monkeypatch):
    teams, sizes, between = Teams(1), [], occupancy.Timeline.between

    def counting(*args, **more):
        sizes.append(len(uses := between(*args, **more)))
        return uses

    ask(teams, cron("quarters", "*/15 * * * *", "1m"))
    monkeypatch.setattr(occupancy.Timeline, "between", counting)
    assert ask(teams, book("long", 8, 5, 300 * DAY, "b")) == [NO_ROOM] and max(sizes) < 1000


def test_nodes_with_the_same_schedules_are_added_up_once(monkeypatch):
    teams, sums, add_up = Teams(20), [], occupancy.peak_during
    ask(teams, cron("daily", "0 9 * * *", "1h", count=160))
    monkeypatch.setattr(occupancy, "peak_during", lambda *args: sums.append(1) or add_up(*args))
    assert ask(teams, book("long", 8, 5, 300 * DAY, "b")) == [NO_ROOM] and len(sums) < 10
