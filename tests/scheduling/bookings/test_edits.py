"""Edits of what is confirmed, which must get round no rule of a queue and cost nobody else anything."""

import pytest

from dibs.api import names
from tests.builders import owner, queue, reservation, reservation_set
from tests.fake.bookings import GPU, TENTATIVE, Teams, at, book, cron, gpu_node, gpus, window

YES, EDIT_REFUSED = ("True", "Confirmed"), ("True", "EditRefused")


def to_single(start, hours):
    return {"schedule": {"cron": None, "timeZone": None, **window(start, hours)}}


@pytest.mark.parametrize("once", [True, False])
@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"schedule": window(10, 10)}, "another start"),
        ({"schedule": window(1, 9)}, "another start"),
        ({"replicas": 1}, "in 2 members"),
        ({"tasks": [gpus(3, each=1)]}, "cannot become smaller"),
    ],
)
def test_an_edit_that_would_leave_owners_outside_waits_until_they_have_gone(edit, cause, once):
    teams = Teams(4, limit={GPU: 24})
    teams.ask(book("x", 24, 0, 10, allocateOnce=once))
    assert teams.join("one") and teams.join("two")
    teams.reach(1)
    teams.patch("x", spec=edit)
    assert teams.answer("x") == EDIT_REFUSED and cause in teams.says("x")
    assert teams.ask(book("y", 8, 2, 1)) == ("False", "OverLimit")
    teams.delete("one")
    teams.delete("two")
    assert teams.answer("x") == YES


def test_idle_members_can_be_given_up_and_a_window_in_use_can_be_cut_short():
    teams = Teams(2)
    teams.ask(book("x", 16, 0, 10, allocateOnce=False))
    teams.join("owner")
    teams.patch("x", spec={"replicas": 1, "schedule": {"duration": "2h"}})
    assert teams.answer("x") == YES and teams.ask(book("y", 16, 3, 1, "b", lead="1h")) == YES


def test_a_start_with_a_fraction_of_a_second_is_still_the_same_start():
    teams, made = Teams(1), book("x", 8, 0, 1)
    made["spec"]["schedule"] |= {"startsAt": at(0).replace("Z", ".5Z"), "leadTime": "1m"}
    teams.ask(made)
    assert teams.join("owner")
    teams.patch("x", spec={"schedule": {"duration": "2h"}})
    assert teams.answer("x") == YES


def test_a_booking_whose_members_were_all_used_gets_no_more():
    teams = Teams(2)
    teams.ask(book("x", 8, 0, 4))
    assert teams.join("owner")
    teams.patch("x", spec={"replicas": 2})
    assert teams.answer("x") == EDIT_REFUSED and teams.record("x").status.booked == {GPU: "8"}


def test_moving_the_expiry_along_keeps_no_owner_beyond_max_duration():
    teams = Teams(1)
    teams.patch("a", spec={"maxDuration": "4h", "atEnd": "Evict"})
    assert teams.ask(cron("x", "0 * * * *", "1h", allocateOnce=False, expires=at(4))) == YES
    assert teams.join("owner")
    teams.reach(3)
    teams.patch("x", spec={"expires": at(7)})
    assert teams.answer("x") == EDIT_REFUSED


def test_moving_the_start_along_does_not_keep_an_owner_beyond_max_duration():
    teams = Teams(1)
    teams.patch("a", spec={"maxDuration": "4h", "atEnd": "Evict"})
    teams.ask(book("x", 8, 0, 4, allocateOnce=False))
    assert teams.join("owner")
    teams.reach(3)
    teams.patch("x", spec={"schedule": window(3, 4)})
    assert teams.answer("x") == EDIT_REFUSED
    teams.reach(4)
    assert teams.leaving() == ["owner"]


def test_lead_time_cannot_be_turned_into_a_window_above_max_duration():
    teams = Teams(1)
    teams.patch("a", spec={"maxDuration": "4h"})
    assert teams.ask(book("x", 8, 10, 4, lead="5m")) == YES
    teams.patch("x", spec={"schedule": {"startsAt": at(10 - 5 / 60), "duration": "4h5m", "leadTime": "0s"}})
    assert teams.answer("x") == EDIT_REFUSED


def test_cron_cannot_be_turned_into_a_window_beyond_max_advance():
    teams = Teams(1)
    teams.patch("a", spec={"maxAdvance": "48h"})
    assert teams.ask(cron("x", "0 9 * * *", "8h")) == YES
    teams.patch("x", spec=to_single(200 * 24 + 1, 8))
    assert teams.answer("x") == EDIT_REFUSED


def test_an_edit_does_not_take_back_a_window_that_was_given_up_as_idle():
    teams = Teams(1)
    teams.ask(cron("x", "0 9 * * *", "8h", idleTimeout="1h"))
    teams.reach(1)
    teams.reach(2.1)
    assert teams.ask(book("today", 8, 5, 1, "b")) == YES
    teams.patch("x", spec=to_single(3, 6))
    teams.reach(3)
    assert (teams.answer("x"), teams.answer("today")) == (EDIT_REFUSED, YES)


def test_a_booking_that_moved_in_later_is_the_one_that_loses():
    teams = Teams(2)
    teams.ask(book("old", 8, 100, 1))
    teams.settle(10)
    teams.ask(book("y", 8, 5, 1, "b"))
    teams.settle(10)
    teams.patch("old", spec={"schedule": window(5, 1)})
    teams.settle()
    teams.delete(next(iter(teams.nodes_of("old"))))
    assert teams.answer("y") == YES


def test_deleting_an_extended_booking_stops_no_owner():
    teams = Teams(1)
    teams.patch("a", spec={"atEnd": "Evict"})
    teams.ask(book("x", 8, 0, 1))
    teams.join("owner")
    teams.patch("x", spec={"schedule": {"duration": "5h"}})
    teams.settle()
    teams.reach(3)
    assert teams.leaving() == []
    teams.delete("x")
    teams.restart()
    teams.reach(4.9)
    assert teams.leaving() == []
    teams.reach(5)
    assert teams.leaving() == ["owner"]


@pytest.mark.parametrize("spare", [False, True])
def test_owners_of_an_extended_reservation_block_a_window_unless_another_node_can_be_cleared(spare):
    teams = Teams(1, preemption_enabled=True)
    teams.add(reservation("r", {GPU: 8}, ttl="1h", allocateOnce=False))
    teams.settle()
    teams.add(owner("user", {GPU: 8}, namespace="batch"))
    assert teams.ask(book("x", 8, 2, 1, lead="30m")) == YES and teams.says("x", "Blocked") == ""
    teams.patch("r", spec={"ttl": "10h"})
    assert teams.answer("x") == TENTATIVE and teams.says("x", "Blocked").endswith("pods of other namespaces")
    if spare:
        teams.add(gpu_node("n2"))
        teams.run("batch", "n2")
    teams.reach(1.5)
    teams.reach(2)
    assert teams.leaving() == (["batch"] if spare else [])


def test_an_owner_just_past_its_end_does_not_count_against_its_own_extension():
    teams = Teams(1, limit={GPU: 8})
    teams.ask(book("x", 8, 0, 1))
    assert teams.join("owner")
    teams.reach(1.1)
    teams.patch("x", spec={"schedule": {"duration": "3h"}})
    assert teams.answer("x") == YES


@pytest.mark.parametrize("edit", [{"schedule": {"duration": "4h"}}, {"expires": at(72)}])
def test_a_recurring_booking_can_always_be_shortened(edit):
    teams = Teams(1, limit={GPU: 8})
    assert teams.ask(cron("x", "0 9 * * *", "8h")) == YES
    teams.patch("a", spec={"limit": {GPU: 4}})
    teams.patch("x", spec=edit)
    assert teams.answer("x") == YES


def test_a_window_can_be_shortened_after_its_queue_is_deleted():
    teams = Teams(1)
    teams.ask(book("x", 8, 2, 8))
    teams.delete("a")
    teams.patch("x", spec={"schedule": {"duration": "1h"}})
    assert teams.answer("x") == YES


def test_an_edit_is_not_checked_against_a_window_that_was_given_up_as_idle():
    teams = Teams(2)
    teams.ask(cron("x", "0 9 * * *", "8h", 16, idleTimeout="1h"))
    teams.reach(1)
    teams.reach(2.1)
    assert teams.ask(book("today", 16, 5, 1, "b")) == YES
    teams.patch("x", spec={"replicas": 1})
    assert teams.answer("x") == YES


def test_scaling_down_frees_the_idle_node_and_not_the_owners():
    teams = Teams(2)
    teams.ask(book("x", 16, 0, 10))
    assert teams.join("owner")
    teams.patch("x", spec={"replicas": 1})
    assert teams.answer("x") == YES
    assert teams.ask(book("y", 8, 2, 1, "b")) == YES


def test_owners_overstay_against_the_queue_that_their_booking_has_moved_to():
    teams = Teams(2, limit={GPU: 8})
    teams.ask(book("x", 8, 0, 2))
    assert teams.join("owner")
    teams.patch("a", spec={"namespaces": []})
    teams.add(queue("c", {GPU: 8}, namespaces=["a"]))
    teams.patch("x", spec={"schedule": {"duration": "4h"}})
    assert teams.answer("x") == YES and teams.record("x").status.queue == "c"
    teams.reach(4.5)
    admitted = teams.admit().admitted
    assert (admitted["a"][GPU], admitted["c"][GPU]) == (0, 8000)


def test_a_booking_whose_owners_overstay_cannot_be_moved_to_another_day():
    teams = Teams(2)
    teams.ask(book("x", 8, 0, 1))
    assert teams.join("owner")
    teams.reach(1.1)
    teams.patch("x", spec={"schedule": window(24, 1)})
    assert teams.answer("x") == EDIT_REFUSED


def test_an_extension_needs_the_node_of_an_owner_that_has_run_for_longer_than_the_retention():
    teams = Teams(2)
    teams.add(book("ours", 8, 0, 3), book("theirs", 8, 3, 2, "b", template={"nodeName": "n1"}))
    assert teams.join("owner") == "n1"
    teams.reach(2)
    teams.patch("ours", spec={"schedule": {"duration": "4h"}})
    assert teams.answer("ours") == EDIT_REFUSED


def test_a_window_that_is_cut_short_to_a_past_time_shows_that_end():
    teams = Teams(1)
    teams.ask(book("x", 8, 0, 9))
    teams.reach(2)
    teams.patch("x", spec={"schedule": {"duration": "1h"}})
    teams.settle()
    assert (teams.record("x").phase, teams.record("x").status.window.as_json()["end"]) == ("Expired", at(1))


@pytest.mark.parametrize("kind", ["Booking", "ReservationSet"])
def test_a_booking_and_a_set_follow_the_same_rules_for_edits(kind):
    teams, schedule = Teams(2), window(10, 4)
    plain = reservation_set("x", gpus(8), labels={names.QUEUE: "a"}, schedule=schedule)
    made = book("x", 8, 10, 4) if kind == "Booking" else plain
    assert teams.ask(made) == teams.ask(book("other", 8, 10, 4, "b")) == YES
    teams.patch("x", spec={"replicas": 2})
    teams.restart()
    assert (
        teams.answer("x") == EDIT_REFUSED and teams.record("x").condition("Warning").reason == "EditRefused"
    )
    assert teams.ask(book("waits", 8, 10, 4, "b")) == ("False", "NoRoom")
    teams.reach(10)
    assert teams.record("x").ready and teams.record("x").status.available == 1
    teams.delete("waits")
    teams.delete("other")
    teams.reach(10.1)
    assert teams.answer("x") == YES and teams.record("x").status.available == 2
    teams.patch("n1", spec={"taints": [{"key": "new", "effect": "NoSchedule"}]})
    teams.patch("x", spec={"schedule": window(10, 2)})
    assert teams.answer("x")[1] != "EditRefused" and teams.record("x").status.current_window.end.hour == 20
