"""What a new leader looks at before all else, and what it leaves for later."""

import asyncio
from unittest.mock import Mock, call

import pytest

from dibs.control.bookings.backlog import Backlog
from dibs.scheduling.calendar import recheck
from tests.fake import bookings as fake
from tests.fake.bookings import HOUR, Teams, cron


def book(*arguments, **options):
    """With the generation that the API server gives it."""
    manifest = fake.book(*arguments, **options)
    manifest["metadata"]["generation"] = 1
    return manifest


def urgent(teams):
    """The names of the Bookings that wait in no backlog."""
    return sorted(Backlog(teams.cache, teams.now).urgent(teams.cache.bookings))


def test_only_a_confirmed_booking_that_is_far_off_waits_in_the_backlog():
    teams = Teams(4)
    teams.add(book("far", 8, 10, 1), book("open", 8, 0, 1), book("leading", 8, 10, 1, "b", lead="590m"))
    teams.add(book("refused", 80, 10, 1))
    teams.settle()
    teams.add(book("new", 8, 20, 1))
    assert urgent(teams) == ["leading", "new", "open", "refused"]


@pytest.mark.parametrize("change", ["edited", "deleted", "begun"])
def test_a_booking_does_not_wait_if_something_came_up_while_nobody_led(change):
    teams = Teams()
    teams.ask(book("far", 8, 10, 1))
    assert urgent(teams) == []
    rsvset = teams.cache.sets.of_booking["far"].uid
    if change == "edited":
        teams.patch("far", spec={"schedule": {"duration": "2h"}})
    elif change == "deleted":
        teams.delete("far")
    else:
        teams.now += 10 * HOUR
    assert [*Backlog(teams.cache, teams.now).urgent(["far", rsvset])] == ["far", rsvset]


def test_the_backlog_reaches_every_queue_with_the_soonest_first():
    teams, sets, bookings, places = Teams(), Mock(), Mock(), Mock()
    teams.add(book("later", 8, 20, 1), book("sooner", 8, 10, 1))
    teams.settle()
    asyncio.run(Backlog(teams.cache, teams.now).feed(sets, [bookings, places]))
    assert bookings.enqueue.mock_calls == places.enqueue.mock_calls == [call("sooner"), call("later")]
    of_booking = teams.cache.sets.of_booking
    assert sets.enqueue.mock_calls == [call(of_booking["sooner"].uid), call(of_booking["later"].uid)]


@pytest.mark.parametrize(
    ("max_advance", "days", "doubted"), [(None, 2, False), (None, 400, True), ("72h", 2, True)]
)
def test_a_recurring_set_is_in_doubt_only_once_time_has_brought_up_a_decision(max_advance, days, doubted):
    teams = Teams()
    teams.patch("a", spec={"maxAdvance": max_advance})
    assert teams.ask(cron("nightly", "0 2 * * *", "2h")) == ("True", "Confirmed")
    assert not recheck.in_doubt(teams.cache, teams.now)
    assert bool(recheck.in_doubt(teams.cache, teams.now + days * 24 * HOUR)) == doubted
