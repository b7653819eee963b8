"""Clearing nodes where two windows share one, budgets span several, or a node fails meanwhile."""

import pytest

from tests.builders import reservation
from tests.fake.bookings import GPU, TENTATIVE, Teams, book
from tests.fake.cluster import budget, merged

YES = "True", "Confirmed"


def guard(teams, allowed):
    teams.add(merged(budget("guarded", allowed), {"metadata": {"namespace": "batch"}}))


def test_a_booking_evicts_nobody_early_for_a_later_one_on_its_node():
    teams = Teams(1, preemption_enabled=True)
    teams.run("one", "n1", 4)
    teams.run("two", "n1", 4)
    assert teams.ask(book("late", 4, 5, 1, each=4, lead="4h")) == YES
    assert teams.ask(book("soon", 4, 2, 1, "b", each=4, lead="30m")) == YES
    for hours in (1, 1.5, 2):
        teams.reach(hours)
    assert len(teams.leaving()) == 1


def test_room_that_comes_up_goes_to_the_window_that_starts_first():
    teams = Teams(1)
    teams.run("one", "n1", 4)
    teams.run("two", "n1", 4)
    assert teams.ask(book("soon", 4, 2, 1, "b", each=4, lead="30m")) == TENTATIVE
    assert teams.ask(book("late", 4, 5, 1, each=4, lead="4h")) == TENTATIVE
    teams.reach(1)
    teams.reach(1.5)
    teams.delete("one")
    teams.reach(2)
    assert teams.record("soon").ready


def test_a_budget_that_spares_one_of_two_nodes_costs_no_pod():
    teams = Teams(2, preemption_enabled=True)
    teams.patch("all", spec={"minNotice": "0s"})
    guard(teams, 1)
    teams.run("one", "n1", labels={"app": "guarded"})
    teams.run("two", "n2", labels={"app": "guarded"})
    teams.ask(book("x", 16, 2, 1, lead="1h"))
    teams.reach(1)
    teams.reach(2)
    assert teams.leaving() == [] and teams.says("x", "Blocked")
    teams.patch("guarded", status={"disruptionsAllowed": 2})
    teams.settle()
    assert teams.leaving() == ["one", "two"]


@pytest.mark.parametrize("spare", [False, True])
def test_a_budget_that_spares_too_few_on_a_node_is_told_or_avoided(spare):
    teams = Teams(1 + spare, preemption_enabled=True)
    guard(teams, 1)
    teams.run("one", "n1", 4, labels={"app": "guarded"})
    teams.run("two", "n1", 4, labels={"app": "guarded"})
    if spare:
        teams.run("could-go", "n2")
    teams.ask(book("x", 8, 2, 1, lead="1h"))
    teams.reach(1)
    teams.reach(2)
    teams.finish_leaving()
    assert teams.record("x").ready if spare else teams.says("x", "Blocked")


@pytest.mark.parametrize("when", [1.5, 2.2])
@pytest.mark.parametrize(
    "fault",
    [{"spec": {"unschedulable": True}}, {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}],
)
def test_a_member_on_a_node_that_fails_clears_the_node_that_it_moves_to(fault, when):
    teams = Teams(3, preemption_enabled=True)
    teams.run("batch", "n3")
    teams.ask(book("x", 16, 2, 2, lead="1h"))
    teams.reach(1)
    teams.reach(when)
    teams.patch("n1", **fault)
    teams.settle()
    teams.reach(2.5)
    assert teams.nodes_of("x") == {"n2": 1, "n3": 1} and teams.leaving() == ["batch"]
    teams.finish_leaving()
    assert teams.answer("x") == YES and teams.record("x").ready


def test_a_reservation_preempts_the_owner_of_a_used_booking_only_after_its_window():
    teams = Teams(1, preemption_enabled=True)
    teams.run("important", "n1", 4, priority=20)
    assert teams.ask(book("x", 4, 0, 1, each=4)) == YES and teams.join("owner", count=4) == "n1"
    teams.add(reservation("r", {GPU: 4}, template={"priority": 10}))
    teams.reach(0.5)
    assert teams.leaving() == [] and not teams.cache.pods.preempting
    teams.reach(1)
    assert teams.leaving() == ["owner"]
