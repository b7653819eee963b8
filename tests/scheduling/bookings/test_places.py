"""The note of a place in line, what dibs grants on it, and what a backup leaves behind."""

import pytest

from dibs.model.custom_resource import instant
from tests.builders import booking
from tests.fake.bookings import HOUR, book, gpus
from tests.fake.cluster import START
from tests.scheduling.bookings.restoring import Restorable

ALL = ("Booking", "ReservationSet", "Reservation")


def test_a_note_follows_the_answer_and_comes_back_if_it_is_removed():
    cluster = Restorable(1)
    cluster.ask(book("first", 8, 10, 1))
    cluster.ask(book("second", 8, 10, 1))
    assert cluster.record("first").place.noted.confirmed_at.timestamp() == START + 1
    assert cluster.note_of("second") == f'a/second {{"askedAt":"{instant(START + 2)}"}}'
    cluster.delete("first")
    cluster.patch("second", metadata={"annotations": None})
    cluster.settle(1)
    assert cluster.record("second").place.noted.confirmed_at.timestamp() == START + 3


def test_a_booking_for_now_ends_when_it_would_have():
    old = Restorable()
    old.ask(booking("now", gpus(8), namespace="a", ttl="1h"))
    new = old.successor()
    new.restore(*old.backup("Booking").values())
    assert new.answer("now") == ("True", "Confirmed")
    assert new.record("now").status.window == old.record("now").status.window


def test_a_booking_that_had_ended_holds_nothing_again():
    old = Restorable()
    old.ask(booking("once", gpus(8), namespace="a", ttl="0s"))
    assert old.join("job")
    old.delete("job")
    new = old.successor()
    new.restore(*old.backup("Booking").values())
    new.settle(HOUR / 2)
    assert (new.record("once").phase, new.own_pods(), new.cache.calendar.entries) == ("Expired", [], {})


@pytest.mark.parametrize("how", ["no policy", "another name", "planted before the policy"])
def test_a_note_that_no_policy_has_guarded_grants_nothing(how):
    old = Restorable()
    old.ask(book("first", 8, 10, 1))
    new, saved = old.successor(), old.backup("Booking")["first"]
    if how == "planted before the policy":
        new.ask(book("first", 8, 10, 1))
        new.patch("first", metadata={"annotations": saved["metadata"]["annotations"]})
    else:
        new.guarded = how != "no policy"
        saved["metadata"]["name"] = "copy" if how == "another name" else "first"
        new.restore(saved)
    new.settle(60)
    record = new.record(saved["metadata"]["name"])
    assert record.created >= START + 600
    assert new.cache.sets.of_booking[record.uid].confirmation.since >= START + 600
    assert record.place.noted.asked_at.timestamp() == record.created


def test_the_sets_and_members_of_a_backup_hold_nothing():
    old = Restorable()
    old.ask(book("open", 16, 0, 8, allocateOnce=False))
    new, saved = old.successor(), old.backup(*ALL)
    del saved["open"]
    new.restore(*saved.values())
    assert not new.cache.calendar.entries
    assert not any("ask" in step for step in new.settle())
    assert not new.cache.sets
    assert [member.phase for member in new.cache.reservations.values()] == ["Failed", "Failed"]


def test_a_member_that_was_orphaned_on_purpose_goes_on():
    cluster = Restorable()
    cluster.ask(book("open", 8, 0, 8, allocateOnce=False))
    (member,) = cluster.cache.reservations
    cluster.patch(member, metadata={"ownerReferences": None})
    assert not cluster.cache.reservations[member].fatal_error
