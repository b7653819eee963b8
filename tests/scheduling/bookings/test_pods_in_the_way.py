"""Pods in the calendar: who makes a window tentative, who makes it move, and who gets notice."""

import json

import pytest

from dibs.api import names
from tests.builders import pod, reservation, reservation_set
from tests.fake.bookings import GPU, HOUR, TENTATIVE, Teams, at, book, cron, gpus, window
from tests.fake.cluster import START, budget, merged, thing

YES = "True", "Confirmed"
GUARDED = {"app": "guarded"}


def run(teams, name, node="n1", count=8, controller="ReplicaSet", namespace="batch", **fields):
    """A pod that is bound a second from now."""
    teams.now += 1
    manifest = pod(name, {GPU: count}, namespace=namespace, nodeName=node, **fields)
    if controller:
        version = {"Job": "batch/v1", "ReplicaSet": "apps/v1"}.get(controller, "example.com/v1")
        owner = {"apiVersion": version, "kind": controller, "name": name, "uid": "its", "controller": True}
        manifest["metadata"]["ownerReferences"] = [owner]
    teams.add(manifest)
    teams.settle()


def notices(teams):
    """By pod: how many seconds before the second hour it is evicted."""
    return {p.name: START + 2 * HOUR - p.leave_by for p in teams.cache.pods.values() if p.leave_by}


def booked(nodes=1, count=8, lead="5m", **queue):
    teams = Teams(nodes)
    teams.patch("all", spec=queue)
    teams.ask(book("x", count, 2, 2, each=min(count, 8), lead=lead))
    return teams


def guard(teams, allowed):
    teams.add(merged(budget("guarded", allowed), {"metadata": {"namespace": "batch"}}))


def test_a_booking_goes_where_no_pod_is_in_its_way():
    teams = Teams(3)
    run(teams, "one", "n1", 1)
    run(teams, "three", "n3", 1)
    assert teams.ask(book("x", 8, 2, 2)) == YES and teams.nodes_of("x") == {"n2": 1}


def test_it_moves_another_window_to_where_that_is_firm_too():
    teams = Teams(2)
    run(teams, "first", "n2", 4)
    assert teams.ask(book("half", 4, 2, 2, each=4)) == YES and teams.nodes_of("half") == {"n1": 1}
    assert teams.ask(book("whole", 8, 2, 2, "b")) == YES
    assert teams.answer("half") == YES and teams.nodes_of("half") == {"n2": 1}


def test_it_does_not_make_another_window_tentative_to_get_its_node():
    teams = Teams(2)
    run(teams, "first", "n2")
    assert teams.ask(book("x", 8, 2, 2)) == YES
    assert teams.ask(book("y", 8, 2, 2, "b", template={"nodeName": "n1"})) == ("False", "NoRoom")


def test_behind_a_pod_that_was_there_first_it_keeps_its_place_and_turns_true_when_that_has_gone():
    teams = Teams(1)
    run(teams, "first", count=1)
    assert teams.ask(book("x", 8, 2, 2, lead="5m")) == TENTATIVE
    assert "pods of other namespaces" in teams.says("x") and "first" not in teams.says("x", "Blocked")
    assert teams.cache.sets.of_booking["x"].waiting.pods == ["batch/first"]
    assert teams.ask(book("y", 8, 2, 2, "b")) == ("False", "NoRoom")
    teams.reach(2.5)
    assert not notices(teams) and not teams.leaving()
    teams.delete("first")
    assert teams.answer("x") == YES and teams.record("x").ready and not teams.says("x", "Blocked")


def test_it_turns_true_when_another_node_comes_free():
    teams = Teams(2)
    run(teams, "one", "n1")
    run(teams, "two", "n2")
    assert teams.ask(book("x", 8, 2, 2)) == TENTATIVE and teams.nodes_of("x") == {"n1": 1}
    teams.delete("two")
    teams.settle(1)
    assert teams.answer("x") == YES and teams.nodes_of("x") == {"n2": 1}


def test_another_windows_notice_is_not_given_as_the_end_of_a_pod_that_is_in_the_way():
    teams = booked()
    run(teams, "batch")
    teams.reach(1.5)
    assert notices(teams)
    assert teams.ask(book("y", 8, 24, 2, "b")) == TENTATIVE and "They end by" not in teams.says("y")


def test_a_tentative_answer_offers_the_first_firm_slot():
    teams = Teams(1)
    run(teams, "first", activeDeadlineSeconds=3 * HOUR - 31)
    assert teams.ask(book("x", 8, 2, 2, lead="5m")) == TENTATIVE
    assert teams.first_free("x") == 3 and f"They end by {at(3)}" in teams.says("x")
    teams.patch("x", spec={"schedule": {"startsAt": at(3)}})
    assert teams.answer("x") == YES and not teams.first_free("x")


def test_a_later_pod_makes_it_move_before_it_gets_notice():
    teams = booked(2)
    run(teams, "one", "n1", 1)
    assert teams.nodes_of("x") == {"n2": 1} and "SetNotices" not in teams.log


def test_a_later_pod_gets_notice_and_is_evicted_as_late_as_its_grace_period_allows():
    teams = booked()
    run(teams, "later", terminationGracePeriodSeconds=60)
    assert teams.answer("x") == YES and notices(teams) == {"later": 62}
    teams.reach(2 - 5 / 60)
    teams.now = START + 2 * HOUR - 63
    assert "evict later" not in teams.settle() and "evict later" in teams.settle(1)
    teams.finish_leaving()
    assert teams.record("x").ready and teams.answer("x") == YES


def test_only_as_many_pods_get_notice_as_must_go_and_the_newest_do():
    teams = booked(count=4)
    for name in "abcd":
        run(teams, name, count=2)
    assert notices(teams) == {"c": 32, "d": 32}
    teams.delete("a")
    teams.settle()
    assert len(notices(teams)) == 1


@pytest.mark.parametrize(
    "relief",
    [
        lambda teams: teams.delete("x"),
        lambda teams: teams.delete("other"),
        lambda teams: teams.patch("all", spec={"evict": "Never"}),
        lambda teams: teams.patch("later", metadata={"annotations": {names.SAFE_TO_EVICT: "false"}}),
    ],
    ids=["cancelled", "a node comes free", "the queue forbids it", "the pod forbids it"],
)
def test_notice_is_withdrawn_when_it_no_longer_holds(relief):
    teams = booked(2)
    run(teams, "other", "n2", controller=None)
    run(teams, "later")
    assert notices(teams) == {"later": 32}
    relief(teams)
    teams.settle(1)
    assert not notices(teams)


def test_nobody_has_notice_while_evictions_would_not_assemble_the_window():
    teams = booked(2, 16)
    run(teams, "later")
    assert notices(teams) == {"later": 32}
    run(teams, "bare", "n2", controller=None)
    teams.settle(1)
    assert teams.answer("x") == TENTATIVE and not notices(teams)
    teams.delete("bare")
    teams.settle(1)
    assert notices(teams) == {"later": 32}


def test_nobody_is_evicted_without_notice():
    teams = booked()
    teams.bookings.notices.plan = lambda _: teams.bookings.endings.plan("")
    run(teams, "later")
    teams.reach(2)
    assert not teams.leaving()


def test_a_pod_that_ends_before_the_window_runs_to_its_end():
    teams = booked(lead="30m")
    run(teams, "short", activeDeadlineSeconds=2 * HOUR - 40)
    teams.reach(1.5)
    teams.reach(2 - 15 / HOUR)
    assert teams.answer("x") == YES and not notices(teams) and not teams.leaving()


@pytest.mark.parametrize(
    "fields",
    [
        {"controller": None},
        {"controller": "Workflow"},
        {"priority": 1},
        {"annotations": {names.SAFE_TO_EVICT: "false"}},
        {"annotations": {names.DO_NOT_DISRUPT: "true"}},
        {"labels": {names.DISABLE_PREEMPTIBLE: "true"}},
        {"labels": GUARDED},
        {"controller": "Job"},
        {"namespace": "a", "controller": None},
    ],
    ids=str,
)
def test_a_later_pod_that_may_not_be_evicted_makes_it_tentative_at_once(fields):
    teams = booked()
    guard(teams, 0)
    teams.add(thing("Job", "later", {"namespace": "batch", "uid": "its"}, spec={"backoffLimit": 0}))
    run(teams, "later", **fields)
    assert teams.answer("x") == TENTATIVE and not notices(teams)
    assert ("later" in teams.says("x", "Blocked")) == ("namespace" in fields)
    teams.reach(2)
    assert not teams.leaving()


def test_a_later_pod_of_its_own_team_makes_way_for_a_replacement_that_joins():
    teams = booked()
    run(teams, "early", namespace="a")
    assert teams.answer("x") == YES and notices(teams) == {"early": 32}


def test_the_deadline_of_a_job_is_that_of_its_pods():
    teams = booked()
    spec = {"backoffLimit": 0, "activeDeadlineSeconds": HOUR}
    teams.add(thing("Job", "short", {"namespace": "batch", "uid": "its"}, spec=spec))
    run(teams, "short", controller="Job")
    assert teams.answer("x") == TENTATIVE
    teams.patch("its", status={"startTime": at(0)})
    assert teams.answer("x") == YES
    teams.patch("its", spec={"activeDeadlineSeconds": 3 * HOUR - 30})
    assert teams.answer("x") == TENTATIVE and teams.first_free("x") == 3


def test_max_priority_lets_it_evict_above_priority_0():
    teams = booked(maxPriority=10)
    run(teams, "later", priority=10)
    assert teams.answer("x") == YES and notices(teams)


def test_a_grace_period_beyond_the_lead_time_makes_it_tentative_and_the_pod_goes_as_soon_as_it_can():
    teams = booked()
    run(teams, "slow", terminationGracePeriodSeconds=HOUR)
    assert teams.answer("x") == TENTATIVE and notices(teams) == {"slow": 298}


def test_a_window_that_is_late_goes_where_it_can_evict_and_then_evicts_no_more():
    teams = booked(2, lead="0s")
    run(teams, "bare", "n1", controller=None)
    run(teams, "one", "n2", 4)
    run(teams, "two", "n2", 4)
    teams.reach(2)
    assert teams.leaving() == ["one", "two"]
    teams.delete("bare")
    run(teams, "three", "n1")
    teams.settle(5)
    assert teams.leaving() == ["one", "two"] and "three" not in notices(teams)


def test_of_two_bookings_whose_victims_share_a_budget_one_is_tentative():
    teams = booked(2)
    teams.ask(book("y", 8, 2, 2, "b", lead="5m"))
    guard(teams, 1)
    run(teams, "one", "n1", labels=GUARDED)
    run(teams, "two", "n2", labels=GUARDED)
    teams.settle(1)
    assert sorted(map(teams.answer, "xy")) == [YES, TENTATIVE] and len(notices(teams)) == 1


def test_under_never_it_is_tentative_until_its_room_is_held():
    teams = booked(evict="Never")
    assert teams.answer("x") == TENTATIVE and not teams.says("x", "Blocked")
    teams.reach(2 - 5 / 60)
    assert teams.answer("x") == YES


def test_under_any_a_pod_that_was_there_first_gets_the_least_notice():
    teams = Teams(1)
    teams.patch("all", spec={"evict": "Any", "minNotice": "2h"})
    run(teams, "first", controller=None, priority=100)
    assert teams.ask(book("x", 8, 1, 2, lead="5m")) == TENTATIVE and notices(teams) == {"first": -1}
    teams.reach(1)
    teams.reach(2 - 1 / 60)
    assert not teams.leaving()
    teams.reach(2)
    assert teams.leaving() == ["first"]


def test_with_preemption_on_a_booking_for_a_minute_evicts_nobody():
    teams = Teams(1, preemption_enabled=True)
    run(teams, "first")
    assert teams.ask(book("x", 8, 0, 1 / 60)) == TENTATIVE
    teams.settle(10)
    assert not notices(teams) and not teams.leaving()


@pytest.mark.parametrize("asked", [True, False])
def test_an_overstayer_is_evicted_only_if_it_asked_for_its_window(asked):
    teams = Teams(1)
    teams.ask(book("early", 8, 0, 1, "b"))
    annotations = {names.AFFINITY: "{}"} if asked else None
    teams.add(pod("owner", {GPU: 8}, namespace="b", schedulerName="dibs", annotations=annotations))
    teams.settle()
    assert teams.ask(book("x", 8, 2, 2, lead="5m")) == (YES if asked else TENTATIVE)
    teams.reach(1)
    teams.reach(2 - 5 / 60)
    teams.reach(2 - 32 / HOUR)
    assert teams.leaving() == ["owner"] * asked


@pytest.mark.parametrize(("evict", "asked"), [("Later", True), ("Later", False), ("Never", True)])
def test_the_same_rule_decides_whether_an_overstayer_goes_for_a_shared_limit(evict, asked):
    teams = Teams(2)
    teams.patch("all", spec={"limit": {GPU: 8}, "evict": evict})
    teams.add(book("early", 8, 0, 1, "b"), book("x", 8, 2, 2))
    teams.settle()
    annotations = {names.AFFINITY: "{}"} if asked else None
    teams.add(pod("owner", {GPU: 8}, namespace="b", schedulerName="dibs", annotations=annotations))
    for hours in (0, 1, 2):
        teams.reach(hours)
    assert teams.leaving() == ["owner"] * (evict == "Later" and asked)
    teams.finish_leaving()
    assert teams.record("x").ready


def test_owners_that_are_slow_to_stop_at_their_end_make_the_next_window_tentative():
    teams = Teams(1)
    teams.ask(book("early", 8, 0, 1.5, "b", at_end="Evict"))
    assert teams.ask(book("x", 8, 2, 2, lead="5m")) == YES
    teams.join("owner", "b", terminationGracePeriodSeconds=HOUR)
    assert teams.answer("x") == TENTATIVE


def test_an_upgrade_evicts_no_pod_that_was_bound_before_it():
    teams = booked()
    uid = teams.cache.sets.of_booking["x"].uid
    stored = json.loads(teams.objects[uid]["metadata"]["annotations"][names.CONFIRMATION])
    run(teams, "later")
    del stored["askedAt"]
    teams.patch(uid, metadata={"annotations": {names.CONFIRMATION: json.dumps(stored)}})
    teams.restart()
    teams.reach(1)
    teams.reach(2)
    assert teams.answer("x") == TENTATIVE and not teams.leaving()


@pytest.mark.parametrize(
    ("edit", "answer"),
    [({"duration": "3h"}, YES), ({"startsAt": at(1)}, TENTATIVE)],
    ids=["a later end", "an earlier start"],
)
def test_an_edit_that_asks_for_other_room_is_a_new_request_to_the_pods(edit, answer):
    teams = booked()
    run(teams, "later")
    teams.now += 1
    teams.patch("x", spec={"schedule": edit})
    assert teams.answer("x") == answer


@pytest.mark.parametrize(
    "rival",
    [book("rival", 4, 1, 3, "b", each=4), reservation("rival", {GPU: 4}, ttl="4h")],
    ids=lambda m: m["kind"],
)
def test_nothing_newer_takes_the_room_that_a_pod_leaves_to_a_firm_window(rival):
    teams = booked(count=4)
    run(teams, "bare", count=4, controller=None)
    teams.add(rival)
    teams.reach(1)
    assert teams.answer("x") == YES
    teams.reach(2)
    assert teams.record("x").ready


def test_a_recurring_schedule_is_judged_and_moved_by_its_next_window():
    teams = Teams(2)
    teams.ask(cron("daily", "0 12 * * *", "1h"))
    run(teams, "one", "n1", controller=None)
    assert teams.answer("daily") == YES and teams.nodes_of("daily") == {"n2": 1}
    run(teams, "two", "n2", controller=None, activeDeadlineSeconds=10 * HOUR)
    assert teams.answer("daily") == TENTATIVE
    teams.reach(6)
    assert teams.answer("daily") == YES and teams.nodes_of("daily") == {"n2": 1}


def test_a_set_with_no_queue_evicts_nobody():
    teams = Teams(1)
    assert teams.ask(reservation_set("set", gpus(8), schedule=window(2, 2, "5m"))) == TENTATIVE
    run(teams, "later")
    teams.reach(2)
    assert "batch/later" in teams.says("set") and not teams.leaving()
