"""A recurring booking with a first day and skipped windows. It is Friday, 15 January 2027, 08:00."""

import pytest

from tests.builders import booking, reservation_set
from tests.fake.bookings import Teams, at, book, gpus

YES, NO_ROOM = ("True", "Confirmed"), ("False", "NoRoom")
DAILY = {"cron": "0 9 * * *", "timeZone": "UTC", "duration": "2h", "leadTime": "0s"}


def course(**schedule):
    return booking("course", gpus(8), namespace="a", schedule=DAILY | schedule, allocateOnce=False)


def skip(teams, *entries):
    teams.patch("course", spec={"schedule": {"skip": [*entries]}})
    return teams.answer("course")


def test_nothing_is_booked_or_held_before_the_first_day():
    teams = Teams(1)
    assert teams.ask(course(startsAt=at(48))) == YES
    assert teams.record("course").status.window.as_json()["start"] == at(49)
    assert teams.ask(book("before", 8, 25, 1, "b")) == YES
    assert teams.ask(book("within", 8, 49, 1, "b")) == NO_ROOM
    teams.reach(1)
    assert teams.own_pods() == []
    teams.reach(49)
    assert teams.record("course").ready


@pytest.mark.parametrize("gap", [{"startsAt": at(24 * 20)}, {"skip": ["2027-01-15/2027-02-03"]}])
def test_days_without_a_window_do_not_stand_for_later_days(gap):
    teams = Teams(1)
    assert teams.ask(course(**gap)) == YES
    assert teams.ask(book("until then", 8, 0, 24 * 20, "b")) == YES
    teams.delete("until then")
    assert teams.ask(book("into it", 8, 0, 24 * 21, "b")) == NO_ROOM


def test_a_skip_frees_the_room_and_taking_it_away_is_a_request():
    teams = Teams(1)
    teams.ask(course())
    assert teams.ask(book("talk", 8, 25, 1, "b")) == NO_ROOM
    teams.patch("a", spec={"maxDuration": "1h"})  # No new request of this length would pass.
    assert skip(teams, "2027-01-16") == YES and teams.answer("talk") == YES
    teams.patch("a", spec={"maxDuration": None})
    assert skip(teams) == ("True", "EditRefused") and teams.answer("talk") == YES
    teams.delete("talk")
    assert teams.answer("course") == YES and teams.ask(book("again", 8, 25, 1, "b")) == NO_ROOM


def test_a_skip_is_granted_to_a_booking_whose_lead_time_was_shortened():
    teams = Teams(1)
    teams.ask(book("before", 8, 0, 1))
    assert teams.ask(course(leadTime="5m")) == YES
    teams.patch("a", spec={"maxDuration": "1h"})
    assert skip(teams, "2027-01-16") == YES


def test_a_skipped_window_holds_nothing_and_the_next_one_does():
    teams = Teams(1)
    teams.ask(course(skip=["2027-01-15T09:00"]))
    teams.reach(1)
    assert teams.own_pods() == [] and teams.record("course").status.next_window.as_json()["start"] == at(25)
    teams.reach(25)
    assert teams.record("course").ready


def test_skipping_the_present_window_ends_it_for_its_owners():
    teams = Teams(1)
    teams.ask(course(atEnd="Evict"))
    teams.reach(1)
    assert teams.join("owner")
    assert skip(teams, "2027-01-15") == YES and teams.leaving() == ["owner"]


def test_a_booking_whose_last_window_is_skipped_shows_no_window():
    teams = Teams(1)
    teams.ask(course() | {"spec": course()["spec"] | {"expires": at(5)}})
    assert skip(teams, "2027-01-15") == YES and teams.record("course").status.window is None


@pytest.mark.parametrize("count", [8, 16])
def test_a_skip_that_names_no_window_is_told_whatever_the_answer(count):
    teams, schedule = Teams(1), DAILY | {"skip": ["2027-01-16", "2027-01-17T09:30"]}
    teams.add(booking("course", gpus(count), namespace="a", schedule=schedule))
    teams.ask(reservation_set("plain", gpus(count), schedule=schedule))
    for name in ("course", "plain"):
        assert teams.record(name).condition("Warning").reason == "SkipNamesNoWindow"
        assert teams.says(name, "Warning").startswith("spec.schedule.skip has 2027-01-17T09:30, when")
    skip(teams, "2027-01-16")
    assert not teams.says("course", "Warning")


def test_a_skip_that_is_no_date_leaves_what_was_confirmed():
    teams = Teams(1)
    teams.ask(course())
    assert skip(teams, "2027-02-30") == ("True", "EditRefused") and "is not a date" in teams.says("course")
