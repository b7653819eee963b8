"""dibs reads a PodDisruptionBudget as the Eviction API does, wherever it picks victims."""

import pytest

from dibs.scheduling.fit import victims
from tests.builders import reservation, reservation_set, task
from tests.cli.test_in_the_way import rows
from tests.fake.bookings import TENTATIVE, Teams, book
from tests.fake.budgets import CASES, PENDING, READY, UNREADY, budget_of
from tests.fake.cluster import FakeCluster, merged, node
from tests.fake.simulation import Simulation
from tests.scheduling.bookings.test_pods_in_the_way import GUARDED, YES, booked, notices, run
from tests.scheduling.preemption.test_for_reservation import SHIELDED, evicted, running

each_case = pytest.mark.parametrize(("status", "budgets", "may_go"), CASES.values(), ids=CASES)


def guarded(name, cpu, status):
    return running(name, cpu, labels=GUARDED) | {"status": status}


def guards(budgets, namespace="default"):
    return [budget_of(f"guard-{number}", namespace, *each) for number, each in enumerate(budgets)]


@each_case
@pytest.mark.parametrize("gang", [False, True])
def test_preemption(status, budgets, may_go, gang):
    strong = {"template": {"priority": 100}}
    wanted = reservation("r", {"cpu": 2}, **strong)
    if gang:
        wanted = reservation_set("s", task("work", 2, {"cpu": 1}, **strong))
    pods = SHIELDED, guarded("a", 3, status)
    cluster = Simulation(node(), *guards(budgets), *pods, wanted, preemption_enabled=True)
    for _ in range(3):
        cluster.settle(seconds=2)
    assert evicted(cluster) == ["a"] * may_go
    assert may_go or not cluster.cache.pods.closed("n1")


@each_case
def test_the_calendar_and_the_lead_time(status, budgets, may_go):
    teams = booked()
    teams.add(*guards(budgets, "batch"))
    run(teams, "later", labels=GUARDED)
    teams.patch("later", status=status)
    assert teams.answer("x") == (YES if may_go else TENTATIVE)
    assert list(notices(teams)) == ["later"] * may_go
    teams.reach(1.95)
    teams.reach(1.995)
    assert teams.leaving() == ["later"] * may_go
    teams.finish_leaving()
    teams.reach(2)
    assert teams.record("x").ready == may_go


@each_case
def test_an_owner_that_is_evicted_at_the_end_of_its_window(status, budgets, may_go):
    teams = Teams(1)
    teams.add(*guards(budgets, "a"))
    teams.ask(book("first", 8, 0, 1, at_end="Evict"))
    teams.reach(0.01)
    assert teams.join("owner", labels=GUARDED) == "n1"
    teams.patch("owner", status=status)
    teams.patch("all", spec={"evict": "Later"})
    assert teams.ask(book("next", 8, 2, 1, "b", lead="5m")) == (YES if may_go else TENTATIVE)


def test_a_pod_that_recovers_is_guarded_again():
    teams = booked()
    teams.add(budget_of("guard", "batch", 1, 0, "AlwaysAllow"))
    run(teams, "later", labels=GUARDED)
    for status, answer in ((UNREADY, YES), (READY, TENTATIVE), (UNREADY, YES)):
        teams.patch("later", status=status)
        assert teams.answer("x") == answer
        assert bool(notices(teams)) == (answer == YES)


def test_a_budget_that_comes_to_be_met_lets_the_unready_go():
    teams = booked()
    teams.add(budget_of("guard", "batch", 2, 1))
    run(teams, "later", labels=GUARDED)
    teams.patch("later", status=UNREADY)
    assert teams.answer("x") == TENTATIVE
    teams.patch("guard", status={"currentHealthy": 2})
    teams.now += 1
    assert teams.answer("x") == YES


def test_pods_that_are_free_to_go_leave_the_budget_to_the_ready():
    states = {"pending": PENDING, "unready": UNREADY, "ready": READY, "ready-too": READY}
    pods = [guarded(name, 1, status) for name, status in states.items()]
    cache = FakeCluster(node(), budget_of("guard", "default", 1, 2), *pods).cache
    assert victims.beyond([*cache.budgets.values()], [*cache.pods.values()]) == {"ready-too"}


def test_a_status_from_before_an_edit_allows_no_disruption():
    edited = merged(budget_of("guard", "default", 1, 2), {"metadata": {"generation": 2}})
    cache = FakeCluster(node(), edited, guarded("ready", 1, READY), guarded("unready", 1, UNREADY)).cache
    assert victims.beyond([*cache.budgets.values()], [*cache.pods.values()]) == {"ready"}


def test_why_names_two_budgets():
    teams = booked()
    teams.add(*guards([(1, 5), (1, 5)], "batch"))
    run(teams, "later", labels=GUARDED)
    assert "two PodDisruptionBudgets" in rows(teams)[0]["staysBecause"]
