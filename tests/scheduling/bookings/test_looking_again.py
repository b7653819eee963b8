"""What a window's answer and its notices must follow, besides the pods of its own nodes."""

import asyncio

import pytest

from dibs.api import names
from tests.builders import pod
from tests.fake.bookings import GPU, HOUR, TENTATIVE, Teams, book, cron, gpu_node
from tests.fake.cluster import START, merged, thing
from tests.scheduling.bookings.test_pods_in_the_way import GUARDED, YES, booked, guard, notices, run
from tests.scheduling.bookings.test_search import add_node


def test_a_window_that_ends_while_it_is_tentative_does_not_turn_true():
    teams = booked()
    run(teams, "bare", controller=None)
    teams.reach(2)
    teams.reach(4)
    assert teams.answer("x") == TENTATIVE and "ended while it was tentative" in teams.says("x")


@pytest.mark.parametrize(
    "relief",
    [lambda teams: teams.add(gpu_node("n3")), lambda teams: teams.delete("y")],
    ids=["node", "booking"],
)
def test_notice_is_withdrawn_at_once_when_room_comes_up_on_an_empty_node(relief):
    teams = booked(2)
    teams.ask(book("y", 8, 2, 2, "b"))
    run(teams, "later")
    teams.settle(1)
    assert notices(teams)
    relief(teams)
    teams.settle(1)
    assert not notices(teams)


@pytest.mark.parametrize("start", [1, 2, 3])
def test_a_pod_gets_notice_at_once_if_it_is_only_in_the_way_of_two_windows_together(start):
    teams = booked(count=4)
    teams.now += 1
    teams.ask(book("w", 4, start, 2, "b", each=4, lead="5m"))
    run(teams, "later", count=4)
    assert notices(teams) == {"later": 32 - (max(start, 2) - 2) * HOUR}


def test_the_notice_for_a_far_window_takes_no_budget_from_a_near_one():
    teams = Teams(2)
    guard(teams, 1)
    teams.ask(book("far", 8, 100, 2, "b", lead="5m", template={"nodeName": "n2"}))
    teams.ask(book("x", 8, 2, 2, lead="5m", template={"nodeName": "n1"}))
    run(teams, "two", "n2", labels=GUARDED)
    run(teams, "one", "n1", labels=GUARDED)
    teams.settle(1)
    assert (teams.answer("x"), teams.answer("far")) == (YES, TENTATIVE) and notices(teams) == {"one": 32}


def test_a_schedule_that_waits_for_max_advance_gives_notice_after_a_restart():
    teams = Teams(1)
    teams.patch("all", spec={"maxAdvance": "48h"})
    teams.ask(merged(cron("daily", "0 12 * * *", "1h"), {"spec": {"schedule": {"leadTime": "5m"}}}))
    teams.bookings.notices.plan = lambda _: teams.bookings.endings.plan("")
    run(teams, "later")
    teams.restart()
    teams.settle()
    assert notices(teams)


def test_a_far_window_does_not_move_to_a_node_that_may_be_replacing_another():
    teams = Teams(1)
    run(teams, "first")
    teams.ask(book("x", 8, 8, 2))
    assert teams.ask(book("y", 8, 8, 2, "b")) == ("False", "NoRoom")
    teams.now += 60
    add_node(teams, "surge")
    teams.settle(300)
    assert (teams.answer("x"), teams.answer("y")) == (TENTATIVE, ("False", "NoRoom"))
    teams.settle(301)
    assert teams.answer("x") == YES


def test_a_node_that_comes_free_makes_a_tentative_window_firm_before_a_refused_request_gets_it():
    teams = Teams(2)
    run(teams, "first")
    teams.ask(book("cancelled", 8, 2, 2))
    assert teams.ask(book("x", 8, 2, 2)) == TENTATIVE
    assert teams.ask(book("y", 8, 2, 2, "b")) == ("False", "NoRoom")
    teams.delete("cancelled")
    assert (teams.answer("x"), teams.answer("y")) == (YES, TENTATIVE)


def test_a_flood_of_requests_does_not_keep_another_teams_window_from_its_notices():
    teams = booked()
    teams.add(*(book(f"flood-{hour}", 8, hour, 1, "b") for hour in range(10, 30)))
    teams.now += 1
    teams.run("bare", "n1")

    async def some_turns():
        for _ in range(14):
            await teams.bookings.calendar.step()

    asyncio.run(some_turns())
    assert teams.cache.sets.of_booking["x"].waiting and len(teams.cache.sets) < 20


@pytest.mark.parametrize("has_choice", [True, False])
def test_another_pod_goes_if_an_eviction_is_denied_and_otherwise_dibs_tries_again(has_choice):
    teams = booked(count=4)
    run(teams, "other", count=4, controller="ReplicaSet" if has_choice else None)
    run(teams, "denied", count=4)
    teams.client.denied_evictions.add("denied")
    teams.reach(2 - 5 / 60)
    teams.now = START + 2 * HOUR - 32
    teams.settle()
    teams.settle(2)
    assert teams.leaving() == ["other"] * has_choice
    assert teams.answer("x") == (YES if has_choice else TENTATIVE)
    teams.client.denied_evictions.clear()
    teams.settle(31)
    assert teams.leaving() == ["other" if has_choice else "denied"]


def test_a_schedule_that_gets_its_place_back_evicts_no_pod_that_came_while_it_had_none():
    teams = Teams(1)
    teams.patch("all", spec={"maxAdvance": "12h"})
    teams.ask(merged(cron("daily", "0 12 * * *", "1h"), {"spec": {"schedule": {"leadTime": "5m"}}}))
    teams.reach(6)
    assert teams.answer("daily") == ("False", "TooFarAhead")
    run(teams, "first")
    teams.reach(20)
    assert teams.answer("daily") == TENTATIVE and not notices(teams)


@pytest.mark.parametrize(("retries", "answer"), [(3, TENTATIVE), (4, YES)])
def test_no_more_pods_of_a_job_are_evicted_than_it_has_retries(retries, answer):
    teams = booked(2, 16)
    spec = {"backoffLimit": retries, "parallelism": 4}
    teams.add(thing("Job", "job", {"namespace": "batch", "uid": "its"}, spec=spec))
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "its", "controller": True}
    teams.now += 1
    for number in range(4):
        worker = pod(f"worker-{number}", {GPU: 4}, namespace="batch", nodeName=f"n{number % 2 + 1}")
        teams.add(merged(worker, {"metadata": {"ownerReferences": [owner]}}))
    assert teams.answer("x") == answer and len(notices(teams)) == (4 if answer == YES else 0)


def test_a_request_is_tried_again_once_the_pod_has_gone_that_kept_another_window_from_moving():
    teams = Teams(2)
    run(teams, "first", "n2")
    teams.ask(book("x", 8, 2, 2))
    assert teams.ask(book("y", 8, 2, 2, "b", template={"nodeName": "n1"})) == ("False", "NoRoom")
    teams.delete("first")
    assert (teams.answer("x"), teams.answer("y")) == (YES, YES)


def test_a_booking_looks_again_before_its_start_at_whether_earlier_owners_may_overstay():
    teams = booked()
    assert teams.bookings.bookings.plan("x").until <= teams.now + 300


@pytest.mark.parametrize("leave_by", ["9999-12-31T23:59:59-23:00", "0001-01-01T00:00:00+23:00", "soon"])
def test_times_of_a_pod_that_no_calendar_has_count_as_unknown(leave_by):
    teams = booked()
    fields = {"activeDeadlineSeconds": 60, "terminationGracePeriodSeconds": 10**15}
    teams.run("odd", "n1", annotations={names.LEAVE_BY: leave_by}, **fields)
    assert (teams.cache.pods["odd"].ends_at, teams.cache.pods["odd"].leave_by) == (0, 0)
    assert teams.answer("x") == TENTATIVE


def test_a_window_turns_true_at_once_when_its_teams_overstayer_leaves_the_limit():
    teams = Teams(2, limit={GPU: 8})
    teams.add(book("early", 8, 0, 1), book("x", 8, 10, 2))
    teams.settle()
    teams.join("owner")
    teams.reach(1)
    teams.reach(2)
    assert teams.answer("x") == TENTATIVE and "count in queue a" in teams.says("x")
    teams.delete("owner")
    teams.settle(1)
    assert teams.answer("x") == YES
