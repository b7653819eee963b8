"""No booking is refused or lost while another choice of nodes, or a shorter lead time, holds them all."""

import pytest

from dibs.model.custom_resource import instant
from tests.builders import booking, task
from tests.fake.bookings import GPU, Teams, book, cron, gpu_node, window
from tests.scheduling.bookings.test_replanning import LOST, MONTH, NO_ROOM, YES, ask, cordon, maintain, on


def add_node(teams, name, count=8):
    node = gpu_node(name, count)
    teams.add({**node, "metadata": {**node["metadata"], "creationTimestamp": instant(teams.now)}})


def test_a_window_that_was_bumped_first_leaves_its_best_node_to_one_that_has_no_other():
    teams = Teams(1)
    ask(teams, book("picky", 4, 10, 8, each=4, template=on("n1", "n2")), book("easy", 4, 10, 8, each=4))
    teams.add(gpu_node("n2", 4), gpu_node("n3", 4))
    assert ask(teams, book("whole", 8, 10, 8, "b")) == [YES]
    assert [teams.nodes_of(name) for name in ("whole", "picky", "easy")] == [{"n1": 1}, {"n2": 1}, {"n3": 1}]


def test_two_tasks_fit_although_neither_does_if_the_other_packs_its_nodes_first():
    teams = Teams(0)
    teams.add(gpu_node("n1", 7), gpu_node("n2", 7))
    tasks = task("small", 4, {GPU: 2}), task("large", 2, {GPU: 3})
    assert teams.ask(booking("x", *tasks, namespace="a", schedule=window(5, 1))) == YES


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("down", ["n1", "n2"])
def test_a_lead_time_is_shortened_before_a_booking_is_lost(order, down):
    teams = Teams(2)
    both = [book("early", 8, 10, 2, lead="30m"), book("late", 8, 12, 2, lead="30m", each=4)]
    assert ask(teams, *both[::order]) == [YES] * 2 and "shortened" not in teams.says("late")
    maintain(teams, "power", [down], 5, 20)
    assert [teams.answer(name) for name in ("early", "late")] == [YES] * 2
    assert "lead time is shortened" in teams.says("late")
    teams.reach(12)
    teams.settle(5)
    assert teams.record("late").ready


def test_a_window_moves_so_that_a_teams_pods_can_carry_over():
    teams = Teams(2)
    ask(teams, book("early", 8, 10, 2), book("other", 1, 12, 2, "b", each=1))
    assert teams.nodes_of("other") == teams.nodes_of("early")
    assert ask(teams, book("late", 8, 12, 2)) == [YES]
    assert teams.nodes_of("late") == teams.nodes_of("early") != teams.nodes_of("other")


@pytest.mark.parametrize("start", [5, MONTH])
def test_a_lost_booking_gets_no_surge_node_and_comes_back_on_one_that_stays(start):
    teams = Teams(3)
    ask(teams, book("x", 24, start, 8))
    teams.delete("n3")
    for step in (lambda: add_node(teams, "surge"), lambda: cordon(teams, "n1"), lambda: teams.delete("n1")):
        teams.settle(60)
        step()
        assert teams.answer("x") == LOST
    teams.settle(600)
    add_node(teams, "more")
    assert teams.answer("x") == LOST and "may be replacing another" in teams.says("x")
    teams.settle(630)
    assert teams.answer("x") == YES


def test_a_schedule_that_has_lost_a_later_window_keeps_the_others_on_a_surge_node():
    teams = Teams(1)
    ask(teams, cron("weekly", "0 9 * * 3", "8h"))
    maintain(teams, "power", ["n1"], MONTH, 7 * 24)
    teams.settle(60)
    before = teams.answer("weekly"), teams.record("weekly").status.confirmed_until
    add_node(teams, "surge")
    assert (teams.answer("weekly"), teams.record("weekly").status.confirmed_until) == before
    maintain(teams, "retirement", ["n1"], 1, 1000 * 24)
    assert (teams.answer("weekly"), teams.record("weekly").status.confirmed_until) == before
    assert before[0] == ("True", "WindowLost") and teams.nodes_of("weekly") == {"surge": 1}


def test_a_schedule_gets_its_lost_window_back_once_a_new_node_has_settled():
    teams = Teams(1)
    ask(teams, cron("weekly", "0 9 * * 3", "8h"))
    maintain(teams, "power", ["n1"], MONTH, 7 * 24)
    teams.settle(60)
    add_node(teams, "more")
    assert teams.answer("weekly") == ("True", "WindowLost")
    teams.settle(600)
    assert teams.answer("weekly") == YES


def test_a_new_node_counts_at_once_for_a_window_that_is_soon_or_once_another_has_gone():
    teams = Teams(2)
    teams.reach(3)
    answers = ask(teams, book("all", 16, 4, 1), book("soon", 8, 4, 1, "b"), book("later", 24, 8, 1))
    assert answers == [YES, NO_ROOM, NO_ROOM]
    teams.settle(60)
    add_node(teams, "surge")
    assert (teams.answer("soon"), teams.answer("later")) == (YES, NO_ROOM)
    teams.delete("n1")
    assert ask(teams, book("x", 16, 10, 1, "b")) == [YES]
