"""A confirmation promises a shape for a time: its nodes are a plan, which changes so that all fit."""

import json
from itertools import pairwise

import pytest

from dibs.api import names
from dibs.model.custom_resource import instant
from dibs.scheduling.calendar import recheck
from tests.builders import booking, pod, reservation, task
from tests.fake.bookings import GPU, Teams, at, book, cron, gpu_node, window
from tests.fake.cluster import thing

YES, NO_ROOM, LOST = ("True", "Confirmed"), ("False", "NoRoom"), ("False", "CapacityLost")
DAY, MONTH = 24, 30 * 24
ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"


def on(*nodes):
    terms = [
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]} for node in nodes
    ]
    return {
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        }
    }


def ask(teams, *manifests):
    """One after another, so that each is older than the next."""
    answers = []
    for manifest in manifests:
        teams.now += 1
        answers.append(teams.ask(manifest))
    return answers


def cordon(teams, name, cordoned=True):
    teams.patch(name, spec={"unschedulable": cordoned})
    teams.settle()


def maintain(teams, name, nodes, start, hours):
    schedule = {"startsAt": at(start), "duration": f"{hours}h"}
    teams.add(thing("MaintenanceWindow", name, spec={"nodeNames": nodes, "schedule": schedule}))
    teams.settle()


def plan_of(teams, name):
    return [nodes["work"] for _, nodes in teams.cache.sets.of_booking[name].confirmation.plan]


def watch_for_overbooking(teams):
    """Fails the test at the first stored state in which a node has two whole-node windows at once."""

    def check(*_):
        for name, timeline in teams.cache.calendar.nodes.items():
            uses = [use for use in timeline.once if use.key in teams.cache.sets]
            assert all(a.end <= b.start for a, b in pairwise(uses)), f"{name}: {uses}"

    teams.cache.calendar.listeners.append(check)


def test_a_booking_for_any_node_moves_for_one_that_needs_its_node_and_each_stored_state_is_valid():
    teams = Teams(3)
    watch_for_overbooking(teams)
    first, second = book("first", 8, 10, 8, template=on("n1", "n2")), book("second", 8, 10, 8, "b")
    assert ask(teams, first, second, book("picky", 8, 12, 8, template=on("n1"))) == [YES] * 3
    assert [teams.nodes_of(name) for name in ("picky", "first", "second")] == [
        {"n1": 1},
        {"n2": 1},
        {"n3": 1},
    ]
    teams.reach(12)
    assert all(teams.record(name).ready for name in ("first", "second", "picky"))


def test_two_windows_trade_their_nodes_to_leave_one_free_for_a_whole_request():
    teams = Teams(2)
    ask(
        teams,
        book("a", 8, 1, 2),
        book("b", 8, 2, 4),
        book("c", 8, 5, 3),
        book("d", 8, 9, 2, template=on("n2")),
    )
    assert ask(teams, book("e", 8, 7, 3, "b")) == [YES]
    assert [teams.nodes_of(name) for name in "abc"] == [{"n2": 1}, {"n1": 1}, {"n2": 1}]


def test_a_window_that_has_begun_stays_and_a_refused_request_moves_nothing():
    teams = Teams(3)
    ask(teams, book("begun", 8, 1, 8, lead="1h"), book("later", 8, 2, 8))
    assert ask(teams, book("x", 16, 3, 1, "b", template=on("n1", "n2"))) == [NO_ROOM]
    assert (teams.nodes_of("begun"), teams.nodes_of("later")) == ({"n1": 1}, {"n2": 1})


def test_a_request_is_tried_again_when_room_comes_up_for_a_window_in_its_way():
    teams = Teams(2)
    ask(teams, book("long", 8, 10, 8), book("pinned", 8, 10, 1, template=on("n2")))
    assert ask(teams, book("x", 8, 16, 1, "b", template=on("n1"))) == [NO_ROOM]
    teams.delete("pinned")
    assert teams.answer("x") == YES


def test_after_a_short_cordon_all_that_fitted_is_confirmed_again():
    teams = Teams(2)
    ask(teams, book("older", 8, 5, 8), book("newer", 8, 5, 8, "b", template=on("n2")))
    cordon(teams, "n1")
    assert (teams.answer("older"), teams.answer("newer")) == (YES, LOST)
    cordon(teams, "n1", False)
    assert (teams.answer("older"), teams.answer("newer")) == (YES, YES)


@pytest.mark.parametrize(
    "trouble",
    [
        {"spec": {"unschedulable": True}},
        {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}},
        {"spec": {"taints": [{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]}},
        {"status": {"capacity": {GPU: "8"}, "allocatable": {GPU: "7"}}},
    ],
)
def test_a_nodes_trouble_counts_only_against_the_next_day(trouble):
    teams = Teams(2)
    ask(teams, book("far", 16, MONTH, 8))
    teams.patch("n1", **trouble)
    assert ask(teams, book("new", 16, 2 * MONTH, 8), book("near", 16, 5, 1)) == [YES, NO_ROOM]
    assert "while 1 suitable node is" in teams.says("near")
    teams.reach(MONTH - 26)
    assert teams.answer("far") == YES
    teams.reach(MONTH - 24)
    assert (teams.answer("far"), teams.answer("new")) == (LOST, YES)
    teams.delete("n1")
    assert teams.answer("new") == LOST


def test_a_rolling_upgrade_with_a_surge_node_makes_no_booking_flip():
    teams, names_ = Teams(3), ["x", "y", "z", "waits"]
    expected = [YES, YES, YES, NO_ROOM]
    assert ask(teams, *(book(name, 8, MONTH, 8) for name in names_)) == expected

    def after(seconds):
        teams.settle(seconds)
        assert [teams.answer(name) for name in names_] == expected

    def add_node(name):
        node = gpu_node(name)
        teams.add({**node, "metadata": {**node["metadata"], "creationTimestamp": instant(teams.now)}})

    for old in ("n1", "n2", "n3"):
        after(5)
        add_node(f"new-{old}")
        after(60)
        cordon(teams, old)
        after(1800)
        teams.delete(old)
    after(600)
    add_node("more")
    after(5)
    assert f"tried again with the new nodes at {instant(teams.now + 595)}" in teams.says("waits")
    teams.settle(600)
    assert teams.answer("waits") == YES


def test_maintenance_moves_a_booking_and_one_that_cannot_move_is_told_and_comes_back():
    teams = Teams(2)
    ask(teams, book("x", 8, 100, 4))
    maintain(teams, "firmware", ["n1"], 99, 8)
    assert (teams.answer("x"), teams.nodes_of("x")) == (YES, {"n2": 1})
    assert ask(teams, book("y", 8, 100, 4, "b")) == [NO_ROOM] and teams.first_free("y") == 104
    maintain(teams, "power", ["n2"], 103, 1)
    assert teams.answer("x") == LOST and "down for the maintenance power" in teams.says("x")
    teams.delete("power")
    assert (teams.answer("x"), teams.answer("y")) == (YES, NO_ROOM)


def test_the_preview_of_a_change_says_who_would_move_and_who_would_lose_and_changes_nothing():
    teams = Teams(2)
    ask(teams, book("older", 8, 100, 4), book("newer", 8, 100, 4, "b"))
    cache, before = teams.cache, dict(teams.cache.calendar.entries)
    older, newer = (cache.sets.of_booking[name].uid for name in ("older", "newer"))
    teams.delete("n1")
    changed = recheck.preview(cache, [older], teams.now)
    assert changed[older].nodes == {"work": {"n2": 1}} and changed[newer].lost
    assert cache.calendar.entries == before and teams.nodes_of("newer") == {"n2": 1}


def test_the_windows_of_a_schedule_change_nodes_around_a_rolling_maintenance():
    teams = Teams(2)
    ask(teams, cron("daily", "0 9 * * *", "8h"))
    maintain(teams, "first", ["n1"], 2 * DAY, 12)
    maintain(teams, "second", ["n2"], 4 * DAY, 12)
    assert teams.answer("daily") == YES and plan_of(teams, "daily") == [{"n2": 1}, {"n1": 1}]
    for day, node in ((2, "n2"), (4, "n1")):
        teams.reach(day * DAY + 1)
        assert teams.record("daily").ready and [where for *_, where in teams.own_pods()] == [node]
        teams.reach(day * DAY + 10)
    assert plan_of(teams, "daily") == [{"n1": 1}]


def test_a_schedule_that_loses_a_later_window_says_so_and_keeps_the_others():
    teams = Teams(1)
    ask(teams, cron("daily", "0 9 * * *", "8h"))
    maintain(teams, "power", ["n1"], 3 * DAY, 12)
    assert teams.answer("daily") == ("True", "WindowLost") and "maintenance power" in teams.says("daily")
    assert instant(teams.record("daily").status.confirmed_until.timestamp()) == at(2 * DAY + 9)
    assert ask(teams, book("x", 8, 10 * DAY + 2, 1, "b")) == [NO_ROOM]
    teams.reach(2 * DAY + 1)
    assert teams.record("daily").ready
    teams.reach(2 * DAY + 9)
    assert teams.answer("daily") == LOST
    teams.reach(3 * DAY + 9)
    assert teams.answer("daily") == YES


def test_a_request_moves_the_later_windows_of_a_schedule_whose_present_one_is_held():
    teams = Teams(2)
    ask(teams, cron("daily", "0 9 * * *", "8h"))
    teams.reach(2)
    assert ask(teams, book("x", 8, 3 * DAY + 2, 1, "b", template=on("n1"))) == [YES]
    assert teams.record("daily").ready and teams.nodes_of("daily") == {"n1": 1}
    assert plan_of(teams, "daily") == [{"n1": 1}, {"n2": 1}]


def test_a_schedule_is_checked_a_year_ahead():
    teams = Teams(1)
    ask(teams, book("long", 8, 60 * DAY, 400 * DAY))
    assert ask(teams, cron("daily", "0 9 * * *", "1h", team="b")) == [NO_ROOM]
    teams.delete("long")
    assert teams.answer("daily") == YES
    assert teams.record("daily").status.confirmed_until.timestamp() > teams.now + 365 * DAY * 3600 - 86400
    assert ask(teams, cron("rare", "0 9 1 12 *", "1h"), book("x", 8, 500 * DAY + 1, 1)) == [NO_ROOM] * 2


def test_an_unrelated_booking_changes_no_answer_of_hourly_schedules():
    teams = Teams(2)
    hourly = [cron(f"at-{minute}", f"{minute} * * * *", "30m", count=16) for minute in (0, 30)]
    teams.add(gpu_node("other", labels={"pool": "other"}, count=1))
    far = book("far", 1, 100 * DAY, 1, "b", each=1, template={"nodeSelector": {"pool": "other"}})
    assert ask(teams, *hourly, far) == [YES] * 3
    teams.restart()
    assert [teams.answer(name) for name in ("at-0", "at-30")] == [YES] * 2


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("nodes", [1, 3])
def test_a_teams_windows_follow_each_other_on_the_same_node_with_the_default_lead_time(order, nodes):
    teams = Teams(nodes, limit={GPU: 8})
    both = [book("early", 8, 3, 3, lead="5m"), book("late", 8, 6, 3, lead="5m")]
    assert ask(teams, *both[::order]) == [YES] * 2 and teams.nodes_of("early") == teams.nodes_of("late")
    assert "lead time is shortened" in teams.says("late") and not teams.says("late", "Blocked")
    teams.patch("late", spec={"owners": [{"labelSelector": {"matchLabels": {"a": "b"}}}]})
    teams.restart()
    for hour, name in ((3, "early"), (6, "late")):
        teams.reach(hour)
        teams.settle(5)
        assert teams.answer(name) == YES and teams.record(name).ready


def zoned():
    teams = Teams(0)
    labels = {f"{zone}{n}": {ZONE: zone, HOST: f"{zone}{n}"} for zone in "xyz" for n in (1, 2)}
    teams.add(*(gpu_node(name, labels=labels[name]) for name in labels))
    return teams


def ruled(name, members, each=8, team="a", **spec):
    work = task("work", members, {GPU: each}, template=spec)
    work["template"]["metadata"] = {"labels": {"app": "train"}}
    return booking(name, work, namespace=team, schedule=window(5, 1))


def spread(key, skew):
    rule = {"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [{**rule, "labelSelector": {"matchLabels": {"app": "train"}}}]}


def pod_term(kind, key, app="train"):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


@pytest.mark.parametrize(("skew", "answer"), [(1, NO_ROOM), (2, YES)])
def test_spread_counts_a_zone_that_is_booked(skew, answer):
    teams = zoned()
    ask(teams, book("zone", 16, 5, 1, "b", template={"nodeSelector": {ZONE: "z"}}))
    assert ask(teams, ruled("x", 4, **spread(ZONE, skew))) == [answer]


def test_an_uneven_spread_within_its_skew_is_confirmed():
    teams = Teams(0)
    teams.add(*(gpu_node(f"n{n}", labels={ZONE: "x" if n else "y"}) for n in range(4)))
    assert ask(teams, ruled("x", 4, **spread(ZONE, 2))) == [YES]


@pytest.mark.parametrize(
    ("rules", "cause"),
    [(spread("rack", 1), "no label rack"), (pod_term("podAffinity", ZONE, "cache"), "no such pod")],
)
def test_a_rule_that_no_node_meets_is_refused(rules, cause):
    teams = zoned()
    assert ask(teams, ruled("x", 1, **rules)) == [NO_ROOM] and cause in teams.says("x")


def test_affinity_to_another_pod_follows_that_pod():
    teams = zoned()
    assert ask(teams, ruled("x", 2, **pod_term("podAffinity", ZONE, "cache"))) == [NO_ROOM]
    teams.add(pod("cache", {"cpu": "1m"}, namespace="a", labels={"app": "cache"}, nodeName="y2"))
    assert teams.answer("x") == YES and teams.nodes_of("x") == {"y1": 1, "y2": 1}
    teams.delete("cache")
    teams.add(pod("moved", {"cpu": "1m"}, namespace="a", labels={"app": "cache"}, nodeName="z1"))
    assert teams.answer("x") == YES and teams.nodes_of("x") == {"z1": 1, "z2": 1}


def test_anti_affinity_holds_between_two_bookings_of_a_namespace():
    teams, apart = zoned(), pod_term("podAntiAffinity", ZONE)
    answers = ask(teams, ruled("x", 2, 1, **apart), ruled("y", 2, 1), ruled("z", 1, 1, **apart))
    assert answers == [YES, YES, NO_ROOM] and "anti-affinity" in teams.says("z")
    assert ask(teams, ruled("theirs", 3, 1, "b", **apart)) == [YES]


def test_tasks_are_tried_in_another_order_if_the_first_does_not_fit():
    teams = Teams(2)
    tasks = task("small", 2, {GPU: 3}, template=on("n1", "n2")), task("large", 2, {GPU: 5})
    assert teams.ask(booking("x", *tasks, namespace="a", schedule=window(5, 1))) == YES


def test_schedules_that_0_2_confirmed_although_they_meet_both_stay_until_they_do():
    """That release checked 30 days, and stored no more than these fields."""
    teams = Teams(2)
    ask(teams, cron("rare", "0 9 1 3 *", "8h"), cron("daily", "0 9 * * *", "8h", team="b"))
    for name in ("rare", "daily"):
        uid = teams.cache.sets.of_booking[name].uid
        stored = json.loads(teams.objects[uid]["metadata"]["annotations"][names.CONFIRMATION])
        old = {key: stored[key] for key in ("uid", "digest", "since", "generation", "revision")}
        old["shapes"] = {"work": {GPU: 8000, "pods": 1000}}
        text = json.dumps({**old, "nodes": {"work": {"n1": 1}}, "lost": ""})
        teams.objects[uid]["metadata"]["annotations"][names.CONFIRMATION] = text
    teams.delete("n2")
    teams.restart()
    assert (teams.answer("rare"), teams.answer("daily")) == (YES, ("True", "WindowLost"))
    assert f"until {at(44 * DAY + 9)}" in teams.says("daily")


def test_a_lost_booking_holds_no_node_that_is_down_and_assembles_at_once_when_it_fits_again():
    teams = Teams(2)
    ask(teams, book("x", 16, 1, 8, assemblyTimeout="1m"))
    maintain(teams, "power", ["n1"], 0.5, 4)
    teams.reach(1)
    teams.settle(65)
    placed = [(role, node) for role, _, node in teams.own_pods() if node]
    assert teams.answer("x") == LOST and placed == [("bridge", "n1"), ("hold", "n2")]
    teams.delete("power")
    assert teams.answer("x") == YES and teams.record("x").ready


def test_while_a_schedule_is_lost_for_one_window_no_reservation_takes_the_room_of_its_later_ones():
    teams = Teams(1)
    ask(teams, cron("daily", "0 9 * * *", "8h"))
    maintain(teams, "power", ["n1"], 0.5, 12)
    teams.add(reservation("long", {GPU: 8}, ttl="500h"))
    assert teams.answer("daily") == LOST
    for hours in (13, DAY + 1):
        teams.reach(hours)
    assert teams.answer("daily") == YES and teams.record("daily").ready
