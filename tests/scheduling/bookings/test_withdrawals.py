"""A request that comes right after the deletion of a Booking."""

import asyncio

import pytest

from dibs.cluster.client import ApiError
from tests.fake.bookings import GPU, HOUR, TENTATIVE, Teams, book
from tests.fake.simulation import Simulation


class Uncollected(Teams):
    """The garbage collector has not come yet, so the members outlast their set."""

    delete = Simulation.delete


def first_answer(teams, manifest):
    """The calendar's refusal, or None, before any other controller has had a turn."""
    teams.add(manifest)
    asyncio.run(teams.answer_all())
    return teams.cache.calendar.refusals.get(manifest["metadata"]["name"])


@pytest.mark.parametrize("limit", [None, {GPU: 8}])
@pytest.mark.parametrize("start", [0, 0.25], ids=["with members", "without members"])
def test_the_first_firm_slot_is_free_once_the_tentative_attempt_is_deleted(start, limit):
    teams = Uncollected(1, limit)
    teams.run("stranger", "n1", 1, activeDeadlineSeconds=HOUR)
    assert teams.ask(book("attempt", 8, start, 2)) == TENTATIVE
    assert bool(teams.cache.reservations) == (start == 0)
    firm_from = teams.first_free("attempt")
    teams.delete("attempt")
    assert first_answer(teams, book("retry", 8, firm_from, 2)) is None
    assert teams.cache.sets.of_booking["retry"].confirmation.waiting is None


@pytest.mark.parametrize("limit", [None, {GPU: 8}])
def test_the_room_that_a_deleted_booking_holds_can_be_booked_at_once(limit):
    teams = Uncollected(1, limit)
    teams.ask(book("held", 8, 0, 2))
    assert teams.record("held").ready
    teams.delete("held")
    assert first_answer(teams, book("next", 8, 1, 2)) is None


def test_a_set_that_cannot_be_deleted_keeps_its_room_and_holds_up_no_answer(monkeypatch):
    async def forbid(*_):
        raise ApiError(403, "Forbidden")

    teams = Teams(1)
    teams.ask(book("old", 8, 1, 2))
    teams.delete("old")
    monkeypatch.setattr(teams.client, "delete", forbid)
    assert first_answer(teams, book("new", 8, 1, 2)).reason == "NoRoom"
