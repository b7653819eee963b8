"""A recurring schedule is checked for a year, and other bookings may lie beyond that."""

import pytest

from tests.fake.bookings import GPU, Teams, book, cron
from tests.scheduling.bookings.test_replanning import DAY, YES, ask


@pytest.mark.parametrize(("nodes", "limit"), [(3, {GPU: 16}), (2, None)])
def test_a_schedule_that_grows_gives_way_to_a_booking_that_was_confirmed_before_the_edit(nodes, limit):
    teams = Teams(nodes, limit)
    assert ask(teams, cron("daily", "0 9 * * *", "8h"), book("far", 8, 370 * DAY, 12)) == [YES] * 2
    teams.now += 1
    teams.patch("daily", spec={"replicas": 2})
    assert (teams.answer("daily"), teams.answer("far")) == (YES, YES)
    teams.reach(10 * DAY + 12)
    assert (teams.answer("daily"), teams.answer("far")) == (("True", "WindowLost"), YES)
