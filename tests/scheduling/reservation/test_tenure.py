"""Reservations that have their room only until a confirmed window needs it."""

import pytest

from dibs.api import names
from dibs.model.custom_resource import seconds
from tests.builders import owner, reservation, reservation_set
from tests.fake.bookings import GPU, HOUR, Teams, at, book, cron, gpu_node, gpus
from tests.fake.cluster import START

YES = "True", "Confirmed"
FAR = 600
IN_A = {names.QUEUE: "a"}


def headroom(**fields):
    return reservation_set("llm", gpus(3, 1), ttl="0s", replenish=True, minAvailable=1, **fields)


def held(teams):
    teams.settle(1)  # A set writes its counts a moment later.
    return teams.record("llm").status.available or 0


def held_until(teams, uid):
    """In hours."""
    time = teams.cache.reservations[uid].status.held_until
    return time and round((seconds(time) - START) / HOUR, 2)


def booked_far_ahead(nodes=1, **config):
    teams = Teams(nodes, **config)
    assert teams.ask(book("far", 8 * nodes, FAR, 2)) == YES
    return teams


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("booked", ["nodes", "limit"])
def test_headroom_is_held_until_a_far_booking_needs_it_and_again_afterwards(booked, restart):
    teams = Teams(2, limit={GPU: 8}) if booked == "limit" else Teams(1)
    assert teams.ask(book("far", 8, FAR, 2)) == YES
    teams.add(headroom(labels=IN_A if booked == "limit" else None))
    teams.settle()
    due = at(FAR - (2 / HOUR if booked == "limit" else 0))
    assert held(teams) == 3 and f"3 of them only until {due}" in teams.record("llm").message
    if restart:
        teams.restart()
    teams.reach(FAR - 0.01)
    assert held(teams) == 3 and teams.answer("far") == YES
    teams.reach(FAR)
    assert held(teams) == 0 and teams.record("far").ready
    teams.reach(FAR + 2)
    assert held(teams) == 3 and "until" not in teams.record("llm").message


def test_borrowed_room_goes_to_the_window_and_to_no_waiting_pod():
    teams = booked_far_ahead()
    teams.add(reservation("r", {GPU: 8}, ttl="0s"))
    teams.settle()
    teams.run("waits", "", 8)
    assert teams.next_action("r").until == START + FAR * HOUR
    teams.reach(FAR)
    assert teams.record("far").ready and not teams.cache.pods["waits"].node


def test_an_idle_borrower_leaves_if_the_window_cannot_close_the_node():
    teams = booked_far_ahead()
    teams.add(reservation("r", {GPU: 8}, ttl="0s"))
    teams.settle()
    teams.client.refused_roles = {"bridge"}
    assert "delete hold" in teams.reach(FAR)


def test_unbooked_room_comes_before_borrowed_room():
    teams = booked_far_ahead()
    teams.add(gpu_node("n2"), reservation("r", {GPU: 8}, ttl="0s"))
    teams.settle()
    assert teams.phase() == ("Available", "Available", "n2") and held_until(teams, "r") is None


def test_only_as_many_members_give_way_as_the_window_needs():
    teams = Teams(1)
    teams.ask(book("far", 6, FAR, 2, each=6))
    teams.add(headroom())
    teams.settle()
    assert held(teams) == 3 and "1 of them only until" in teams.record("llm").message
    teams.reach(FAR)
    assert held(teams) == 2 and teams.record("far").ready


def test_the_time_follows_the_calendar_and_nobody_books_the_room_before_it():
    teams = booked_far_ahead()
    teams.add(reservation("r", {GPU: 8}, ttl="0s"))
    teams.settle()
    assert teams.ask(book("sooner", 8, 100, 1)) == ("False", "NoRoom") and held_until(teams, "r") == FAR
    assert teams.ask(book("later", 8, 700, 1)) == YES
    for gone, hours in (("far", 700), ("later", None)):
        teams.delete(gone)
        teams.settle()
        assert held_until(teams, "r") == hours


def test_a_reservation_borrows_between_the_windows_of_a_schedule_but_not_for_minutes():
    teams = Teams(1)
    teams.ask(cron("daily", "0 9 * * *", "1h"))
    teams.now = START + HOUR - 500
    teams.add(reservation("r", {GPU: 8}, ttl="0s"))
    teams.settle()
    assert teams.phase()[0] == "Pending" and "booked before" in teams.message()
    teams.reach(1)
    teams.reach(2)
    assert held_until(teams, "r") == 25


def test_an_owner_of_borrowed_room_may_need_more_and_is_not_evicted_when_the_headroom_gives_way():
    teams = booked_far_ahead()
    teams.add(headroom())
    teams.settle()
    teams.add(owner("replica", {GPU: 1, "cpu": 1}, namespace="batch", annotations={names.AFFINITY: "{}"}))
    teams.settle()
    assert teams.cache.pods["replica"].reservation and held(teams) == 3
    teams.reach(FAR)
    assert held(teams) == 0 and teams.leaving() == []


@pytest.mark.parametrize("fields", [{"allocateOnce": False}, {"annotations": {names.PROTECT_OWNERS: "true"}}])
def test_a_reservation_whose_owners_could_block_the_window_does_not_borrow(fields):
    teams = booked_far_ahead()
    teams.add(reservation("r", {GPU: 8}, ttl="0s", **fields))
    teams.settle()
    assert teams.phase()[0] == "Pending" and "booked before" in teams.message()


def test_a_lowered_limit_makes_no_loan_of_what_was_granted_for_good():
    teams = Teams(2, limit={GPU: 16})
    teams.add(reservation("r", {GPU: 8}, ttl="0s", labels=IN_A))
    teams.settle()
    assert teams.ask(book("far", 8, FAR, 2)) == YES
    teams.patch("a", spec={"limit": {GPU: "8"}})
    teams.reach(FAR)
    assert teams.phase()[0] == "Available"


@pytest.mark.parametrize("kind", ["reservation", "set"])
def test_the_extended_one_gives_way_and_not_a_newer_one_that_was_edited(kind):
    teams = Teams(1)
    made = reservation("ext", {GPU: 4}, ttl="1h")
    teams.add(made if kind == "reservation" else reservation_set("ext", gpus(4, 4), ttl="1h"))
    teams.settle(1)
    teams.now += 1
    teams.add(reservation("edited", {GPU: 4}, ttl="9h"))
    teams.settle()
    assert teams.ask(book("x", 4, 4, 2, each=4)) == YES
    teams.patch("edited", spec={"owners": [{"labelSelector": {"matchLabels": {"app": "other"}}}]})
    teams.patch("ext", spec={"ttl": "9h"})
    teams.settle()
    (extended,) = teams.cache.reservations.members["ext"] or ["ext"]
    assert (held_until(teams, extended), held_until(teams, "edited")) == (4, None)
    teams.restart()
    teams.reach(4)
    assert teams.record("x").ready
    assert (teams.phase(extended)[0], teams.phase("edited")[0]) == ("Pending", "Available")
