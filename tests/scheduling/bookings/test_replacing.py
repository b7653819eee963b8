"""An urgent Booking takes the room of the one that it names."""

import pytest

from dibs.api import names
from dibs.cli.book import replacing
from dibs.cli.book.asking import Answer
from tests.fake.bookings import GPU, at, book, cron, gpu_node, gpus
from tests.scheduling.bookings.restoring import Restorable

YES = ("True", "Confirmed")


def urgent(count, start, replaces="a/paper", name="urgent", team="b", hours=2):
    notes = {names.REPLACES_BOOKING: replaces}
    return book(name, count, start, hours, team=team, annotations=notes, allocateOnce=False)


def full(start=10, **cluster):
    """paper and tune have a node each, and late waits."""
    teams = Restorable(**{"nodes": 2, **cluster})
    for name in ("paper", "tune", "late"):
        teams.ask(book(name, 8, start, 8, allocateOnce=False))
    return teams


@pytest.mark.parametrize("start", [0, 10])
def test_it_gets_the_room_and_the_displaced_is_told_takes_nobody_elses_and_gets_it_back(start):
    teams = full(start)
    assert teams.ask(urgent(8, start)) == YES
    teams.restart()
    teams.settle(60)
    teams.settle(3)
    assert teams.answers("paper", "tune", "late") == ["CapacityLost", "Confirmed", "NoRoom"]
    assert "given to an urgent request" in teams.says("paper")
    assert [teams.record(name).status.available for name in ("urgent", "paper")] == [not start, 0]
    teams.delete("tune")
    assert teams.answers("paper", "late", "urgent") == ["Confirmed", "NoRoom", "Confirmed"]
    teams.settle(3)
    assert teams.record("paper").status.available == (not start) and "urgent" not in teams.says("paper")


def test_no_waiting_pod_gets_in_between():
    teams = full(0)
    teams.run("stranger", None)
    teams.log.clear()
    teams.ask(urgent(8, 0))
    closed = teams.log.index(f"bridge cpu 3600m, {GPU} 8")
    assert closed < teams.log.index("DeleteAll"), "the node is closed first"
    teams.settle(3)
    assert (teams.record("urgent").status.available, teams.cache.pods["stranger"].node) == (1, "")


def test_a_share_of_a_limit_is_room_too():
    teams = full(0, nodes=4)
    teams.delete("late")
    teams.patch("all", spec={"limit": {GPU: 16}})
    assert teams.ask(urgent(8, 0)) == YES
    teams.settle(60)
    assert teams.answers("paper", "tune") == ["CapacityLost", "Confirmed"]
    assert [teams.record(name).status.available for name in ("urgent", "paper")] == [1, 0]
    teams.reach(2)
    teams.settle(60)
    assert teams.answer("paper") == YES


@pytest.mark.parametrize(
    ("asked", "answer", "saying"),
    [
        (urgent(8, 20), YES, ""),
        (urgent(16, 10), ("False", "NoRoom"), "Even with the room of booking a/paper"),
        (urgent(8, 10, "a/late"), ("False", "NoRoom"), "a/late has no room at that time"),
    ],
)
def test_nobody_loses_anything_unless_that_is_needed_and_enough(asked, answer, saying):
    teams = full()
    before = teams.cache.sets.of_booking["paper"].confirmation
    assert teams.ask(asked) == answer and saying in teams.says("urgent")
    assert teams.cache.sets.of_booking["paper"].confirmation == before


def test_it_waits_for_running_owners():
    teams = Restorable(1)
    teams.ask(book("paper", 8, 0, 8, allocateOnce=False))
    assert teams.join("job")
    assert teams.ask(urgent(8, 1)) == ("False", "InUse")
    assert teams.answer("paper") == YES and not teams.leaving()
    teams.delete("job")
    assert teams.answers("urgent", "paper") == ["Confirmed", "CapacityLost"]
    assert not teams.join("too-late")


def test_it_goes_ahead_of_one_that_has_lost_its_room():
    teams = Restorable(1)
    teams.ask(book("paper", 8, 10, 8))
    teams.ask(urgent(8, 10, name="first"))
    assert teams.ask(urgent(8, 10, "b/first", team="a")) == YES
    assert teams.answers("paper", "first") == ["CapacityLost", "CapacityLost"]


def test_a_schedule_gives_up_only_the_window_that_is_needed():
    teams = Restorable(1)
    teams.ask(cron("paper", "0 8 * * *", "4h", allocateOnce=False))
    assert teams.join("job", terminationGracePeriodSeconds=0)
    assert teams.ask(urgent(8, 48)) == YES
    assert teams.answer("paper") == ("True", "WindowLost") and f"until {at(28)}" in teams.says("paper")
    assert teams.record("paper").status.in_use == 1
    assert teams.ask(book("later", 8, 72, 1, team="b")) == ("False", "NoRoom")


def test_a_team_that_replaces_its_own_bookings_passes_nobody():
    teams = Restorable(1)
    teams.ask(book("paper", 8, 10, 2, team="b"))
    teams.ask(book("late", 8, 10, 2))
    teams.ask(urgent(8, 10, "b/paper", name="first"))
    assert teams.answer("paper") == ("False", "NoRoom") and "urgent request" in teams.says("paper")
    teams.delete("paper")
    assert teams.ask(urgent(8, 10, "b/first")) == YES
    teams.add(gpu_node("n2"))
    teams.settle(630)  # Until then, the node may be replacing another.
    assert teams.answers("late", "first") == ["Confirmed", "NoRoom"]


@pytest.mark.parametrize("how", ["no policy", "edited", "added later", "a namesake"])
def test_only_what_the_policy_has_seen_is_honoured(how):
    teams = full()
    if how == "no policy":
        teams.guarded = False
        teams.ask(urgent(8, 10))
    elif how == "edited":
        teams.ask(urgent(16, 10))
        teams.patch("urgent", spec={"tasks": [gpus(8)]})
    elif how == "added later":
        teams.ask(book("urgent", 8, 10, 2, team="b"))
        teams.patch("urgent", metadata={"annotations": {names.REPLACES_BOOKING: "a/paper"}})
    else:
        teams.delete("late")
        teams.ask(urgent(24, 10, "a/next"))
        teams.add(gpu_node("n3"))
        teams.ask(book("next", 8, 10, 8))
        teams.delete("paper")
        teams.delete("tune")
    teams.restart()
    assert teams.answer("urgent") == ("False", "NoRoom")


def test_a_restore_does_not_undo_it():
    old = full()
    old.ask(urgent(8, 10))
    new, saved = old.successor(2), old.backup("Booking")
    for name in ("paper", "late", "tune", "urgent"):
        new.restore(saved[name])
        new.settle()
    assert new.answers(*saved) == old.answers(*saved)


@pytest.mark.parametrize(("start", "outcome"), [(10, "is displaced"), (30, "keeps its room")])
def test_book_says_whether_the_other_booking_has_lost_its_room(capsys, start, outcome):
    teams = full()
    assert teams.ask(urgent(8, start)) == YES
    replacing.tell_outcome(Answer({}, teams.record("urgent")), replacing.parse("a/paper"))
    assert f"booking a/paper {outcome}" in capsys.readouterr().err
