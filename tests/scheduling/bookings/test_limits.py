"""A queue's limit, where bookings meet overstayers, recurring schedules, lost nodes and large owners."""

import pytest

from dibs.api import names
from tests.builders import reservation
from tests.fake.bookings import GPU, Teams, at, book, cron, gpu_node

YES = "True", "Confirmed"


def test_an_overstayer_under_a_shared_limit_is_evicted_for_the_next_team():
    teams = Teams(1, preemption_enabled=True)
    teams.patch("all", spec={"limit": {GPU: 8}})
    teams.add(book("x", 8, 0, 1), book("next", 8, 2, 1, "b", lead="30m"))
    teams.settle()
    assert teams.join("owner") and teams.answer("next") == YES
    for hours in (1, 1.5, 2, 2.5):
        teams.reach(hours)
    assert teams.leaving() == ["owner"]


def test_the_last_run_of_cron_windows_is_within_max_duration():
    teams = Teams(1)  # It is Friday, 08:00.
    teams.patch("a", spec={"maxDuration": "24h"})
    assert teams.ask(cron("x", "0 * * * mon-fri", "1h", expires=at(7 * 24))) == ("False", "TooLong")


def test_a_lost_booking_that_comes_back_stays_within_the_limit():
    teams = Teams(1, limit={GPU: 8})
    teams.ask(book("x", 8, 2, 1))
    teams.delete("n1")
    assert teams.answer("x")[1] == "CapacityLost"
    teams.add(reservation("r", {GPU: 8}, labels={names.QUEUE: "a"}))
    teams.settle()
    teams.add(gpu_node("n1"), gpu_node("n2"))
    teams.settle()
    teams.reach(2)
    assert teams.admit().admitted["a"][GPU] <= 8000


def test_first_free_is_found_behind_many_recurring_windows():
    teams = Teams(2, limit={GPU: 8})
    teams.ask(cron("daily", "0 9 * * *", "8h", expires=at(120 * 24)))
    assert teams.ask(book("x", 8, 1, 20))[1] == "OverLimit"
    assert teams.first_free("x") == 119 * 24 + 9


@pytest.mark.parametrize("autoscaled", [False, True])
def test_of_two_recurring_bookings_that_meet_beyond_the_horizon_the_newer_gives_way(autoscaled):
    teams = Teams(2, limit={GPU: 8})
    teams.patch("a", spec={"autoscaled": autoscaled})
    teams.ask(cron("rare", "0 9 29 2 *", "8h"))
    teams.settle(1)
    assert teams.ask(cron("daily", "0 9 * * *", "8h"))[0] == "True"
    leap_day = 410 * 24 + 1
    assert at(leap_day) == "2028-02-29T09:00:00Z"
    teams.reach(60 * 24 + 1)
    assert teams.answer("daily") == ("True", "WindowLost") and "limit of 8" in teams.says("daily")
    assert f"until {at(leap_day - 16)}" in teams.says("daily") and teams.record("daily").ready
    teams.reach(leap_day - 16)
    assert teams.answer("daily") == ("False", "CapacityLost")
    teams.reach(leap_day)
    assert teams.record("rare").ready and teams.record("daily").reason == "OverLimit"
    teams.reach(leap_day + 9)
    assert teams.answer("daily")[0] == "True"


def test_a_lower_limit_takes_nothing_from_recurring_bookings():
    teams = Teams(2, limit={GPU: 16})
    teams.add(*(cron(name, "0 9 * * *", "8h") for name in "xy"))
    teams.settle()
    teams.patch("a", spec={"limit": {GPU: 8}})
    teams.reach(40 * 24)
    assert teams.answer("x") == teams.answer("y") == YES


def test_an_owner_gets_no_more_of_a_limited_device_than_was_booked():
    teams = Teams(1, limit={GPU: 1})
    teams.ask(book("x", 1, 0, 10, each=1))
    assert (
        not teams.join("big", count=8) and "which its queue limits" in teams.scheduler.result("big").message
    )
    assert teams.join("right", count=1)


def test_on_a_node_that_has_shrunk_a_reservation_gives_way_to_what_is_confirmed():
    teams = Teams(1)
    teams.add(reservation("r", {GPU: 4}, ttl="0s"))
    teams.settle()
    teams.ask(book("x", 4, 2, 1, each=4))
    teams.patch("n1", status={"allocatable": {GPU: "7"}})
    teams.reach(2)
    assert teams.answer("x") == YES and teams.record("x").ready and teams.phase("r")[0] == "Pending"
