"""A backup gives the same teams the same room, in whatever order it comes back."""

from itertools import permutations

import pytest

from dibs.api import names
from dibs.scheduling.calendar.seniority import SETTLE_SECONDS
from tests.builders import reservation, reservation_set
from tests.fake.bookings import GPU, HOUR, book, cron, gpus, window
from tests.scheduling.bookings.restoring import Restorable

TEAMS = ("paper", "tune", "late")


def three_teams(start=10, **cluster):
    old = Restorable(**cluster)
    for name, count in zip(TEAMS, (16, 8, 8), strict=True):
        old.ask(book(name, count, start, 8, allocateOnce=False))
    return old


def replicas(count):
    return {"tasks": [gpus(count)]}


@pytest.mark.parametrize(
    ("order", "start", "short"),
    [
        *((order, 10, "NoRoom") for order in permutations(TEAMS)),
        (TEAMS[::-1], 0, "NoRoom"),
        (TEAMS[::-1], 0, "OverLimit"),
    ],
)
def test_a_slow_restore_in_any_order_ends_as_it_was(order, start, short):
    cluster = {"nodes": 4, "limit": {GPU: 24}} if short == "OverLimit" else {"nodes": 3}
    old = three_teams(start, **cluster)
    new, saved = old.successor(**cluster), old.backup("Booking")
    for name in order:
        new.restore(saved[name])
        new.settle()
        new.settle(2 * SETTLE_SECONDS)
    new.settle(3)
    assert new.answers(*TEAMS) == old.answers(*TEAMS) == ["Confirmed", "Confirmed", short]
    assert [new.record(name).status.available for name in TEAMS] == ([0, 0, 0] if start else [2, 1, 0])
    new.delete("restored-tune")
    assert new.answer("late") == ("True", "Confirmed")


def test_one_that_waited_gets_no_yes_while_older_ones_may_be_on_their_way():
    old = three_teams()
    new = old.successor()
    new.restore(old.backup("Booking")["late"])
    assert new.answer("late") == ("False", "Restoring")
    new.settle(SETTLE_SECONDS)
    assert new.answer("late") == ("True", "Confirmed")


def test_those_that_waited_keep_their_order_also_through_a_second_restore():
    cluster = Restorable(1)
    for name in ("holds", "z-older", "a-newer"):
        cluster.ask(book(name, 8, 10, 1))
    for _ in range(2):
        saved, cluster = cluster.backup("Booking"), cluster.successor(1)
        cluster.restore(*(saved[name] for name in sorted(saved)))
        cluster.restart()
    cluster.settle(SETTLE_SECONDS)
    cluster.delete("restored-holds")
    assert cluster.answers("z-older", "a-newer") == ["Confirmed", "NoRoom"]


def test_on_fewer_nodes_the_oldest_win_and_only_who_must_gives_way():
    old = Restorable(3)
    for name in ("first", "second", "third"):
        old.ask(book(name, 8, 10, 1))
    new, saved = old.successor(2), old.backup("Booking")
    for name in ("third", "second", "first"):
        new.restore(saved[name])
        new.settle()
    assert new.answers("first", "second", "third") == ["Confirmed", "Confirmed", "CapacityLost"]
    assert "restored from a backup" in new.says("third")


def test_a_request_that_slips_in_gives_the_room_back_unless_its_owners_run():
    old = three_teams(0)
    new, saved = old.successor(), old.backup("Booking")
    new.ask(book("busy", 8, 0, 8, team="b", allocateOnce=False))
    assert new.join("job", "b")
    new.ask(book("idle", 16, 0, 8, team="b", allocateOnce=False))
    new.restore(saved["paper"], saved["tune"])
    assert new.answers("paper", "tune", "busy", "idle") == [
        "Confirmed",
        "NoRoom",
        "Confirmed",
        "CapacityLost",
    ]
    assert not new.leaving()


def test_a_scheduled_set_keeps_its_place_too():
    old = Restorable(1)
    old.ask(reservation_set("plain", gpus(8), schedule=window(10, 1)))
    old.ask(cron("daily", "0 18 * * *", "1h"))
    new, saved = old.successor(1), old.backup("Booking", "ReservationSet")
    for name in ("daily", "plain"):
        new.restore(saved[name])
        new.settle()
        new.settle(SETTLE_SECONDS)
    assert new.answer("plain") == old.answer("plain") == ("Unknown", "Tentative")
    assert new.answer("daily") == old.answer("daily") == ("False", "NoRoom")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("limit", [4, 16])
def test_a_limit_that_was_lowered_before_the_backup_takes_nothing_away(order, limit):
    old = Restorable(4)
    old.ask(book("paper", 16, 2, 4))
    old.ask(cron("daily", "0 9 * * *", "8h"))
    new, saved = old.successor(4, limit={GPU: limit}), old.backup("Booking")
    for name in ("paper", "daily")[::order]:
        new.restore(saved[name])
        new.settle(1)
    new.restart()
    assert new.answers("paper", "daily") == ["Confirmed"] * 2
    assert new.ask(book("more", 8, 2, 4)) == ("False", "OverLimit")


def test_a_refused_edit_comes_back_refused_with_what_was_confirmed():
    old = three_teams()
    old.patch("paper", spec=replicas(24))
    new, saved = old.successor(), old.backup("Booking")
    for name in TEAMS:
        new.restore(saved[name])
        new.settle(1)
    new.settle(SETTLE_SECONDS)
    assert new.answers(*TEAMS) == old.answers(*TEAMS) == ["EditRefused", "Confirmed", "NoRoom"]
    assert new.record("paper").status.booked == {GPU: "16"}


@pytest.mark.parametrize("answered_first", [False, True])
def test_an_edit_of_a_restored_booking_takes_nothing_from_one_that_comes_back_later(answered_first):
    old = three_teams()
    new, saved = old.successor(), old.backup("Booking")
    new.restore(saved["paper"])
    if answered_first:
        new.settle()
    new.patch("restored-paper", spec=replicas(24))
    new.settle()
    new.settle(HOUR / 6)
    assert new.record("paper").status.booked == {GPU: "24"}
    new.restore(saved["tune"])
    assert new.answer("tune") == ("True", "Confirmed")


@pytest.mark.parametrize("cluster", [{"nodes": 1}, {"nodes": 2, "limit": {GPU: 8}}])
def test_a_reservation_that_is_back_first_with_a_fresh_ttl_gives_way_to_a_restored_booking(cluster):
    old = Restorable(**cluster)
    old.ask(book("paper", 8, 1, 1))
    new = old.successor(**cluster)
    new.add(reservation("r", {GPU: 8}, labels={names.QUEUE: "a"}, ttl="9h"))
    new.settle()
    new.restore(old.backup("Booking")["paper"])
    assert new.answers("paper") == ["Confirmed"]
    new.reach(0.5)
    assert new.cache.reservations["r"].ready
    new.reach(1)
    new.settle(5)
    assert new.record("paper").ready and not new.cache.reservations["r"].ready
