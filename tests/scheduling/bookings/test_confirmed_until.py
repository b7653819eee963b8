"""status.confirmedUntil: how far the windows of a recurring schedule are confirmed."""

from dibs.model.custom_resource import instant, seconds
from tests.fake.bookings import Teams, at, book, cron


def confirmed_until(teams, name):
    """As the Booking and its set say it."""
    both = teams.record(name), teams.cache.sets.of_booking[name]
    stated = {about.status.confirmed_until for about in both}
    assert len(stated) == 1
    return (time := stated.pop()) and instant(seconds(time))


def test_the_status_follows_the_last_confirmed_window_and_is_silent_once_none_is_left():
    teams = Teams(1)
    teams.patch("a", spec={"maxAdvance": "48h"})
    teams.ask(cron("daily", "0 9 * * *", "8h"))
    assert confirmed_until(teams, "daily") == at(33)
    teams.ask(book("theirs", 8, 74, 1, "b"))
    teams.reach(1)
    assert confirmed_until(teams, "daily") == at(57)
    teams.reach(57)
    assert teams.answer("daily")[0] == "False" and confirmed_until(teams, "daily") is None


def test_a_single_window_has_no_confirmed_until():
    teams = Teams(1)
    assert teams.ask(book("once", 8, 2, 1))[0] == "True"
    assert confirmed_until(teams, "once") is None
