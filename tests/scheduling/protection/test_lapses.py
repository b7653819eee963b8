"""A pod of the class dibs-owner that is outside a live reservation."""

import json

import pytest

from dibs.api import names
from tests.builders import pod, reservation
from tests.fake.bookings import GPU, Teams, book
from tests.fake.cluster import budget

PROTECTS = {names.PROTECT_OWNERS: "true"}


def with_class(name, count=8, priority=0, waits=True, recorded_queue="a", **fields):
    own = {"priority": priority} | ({} if recorded_queue is None else {"queue": recorded_queue})
    notes = {names.OWN_PRIORITY: json.dumps(own)} | ({names.AFFINITY: "{}"} if waits else {})
    spec = {"priorityClassName": names.OWNER_CLASS, "schedulerName": "dibs", "namespace": "a", **fields}
    return pod(name, {GPU: count}, annotations=notes, **spec)


def outside(name, on="n1", **fields):
    return with_class(name, waits=False, nodeName=on, **fields)


def lapse(teams, name):
    teams.settle()
    return teams.cache.pods[name].lapse


def arrives(teams, name, priority, count=8, **spec):
    """The pods that are leaving once this one has waited."""
    teams.add(pod(name, {GPU: count}, namespace="batch", priority=priority, **spec))
    teams.settle()
    teams.settle(3)
    return teams.leaving()


def test_an_owner_is_protected_for_its_window_and_again_if_that_is_extended():
    teams = Teams(1)
    teams.ask(book("x", 8, 0, 1))
    teams.add(with_class("owner"))
    assert not lapse(teams, "owner") and teams.cache.pods["owner"].node
    teams.reach(1)
    assert lapse(teams, "owner") == "ReservationEnded"
    teams.patch("x", spec={"schedule": {"duration": "2h"}})
    assert not lapse(teams, "owner") and arrives(teams, "urgent", 10) == []
    teams.reach(2)
    assert teams.leaving() == ["owner"]


def test_deleting_a_booking_ends_the_protection_and_not_the_count():
    teams = Teams(2, limit={GPU: 8})
    teams.ask(book("x", 8, 0, 5, allocateOnce=False))
    teams.add(with_class("owner"))
    teams.settle()
    teams.delete("x")
    assert lapse(teams, "owner") == "ReservationDeleted" and teams.leaving() == []
    assert teams.ask(book("again", 8, 0, 5)) == ("False", "OverLimit")
    assert teams.ask(book("after", 8, 5, 1))[0] == "True"


def test_only_as_many_owners_as_are_reserved_are_protected():
    teams = Teams(1)
    teams.ask(book("x", 4, 0, 1, each=4, allocateOnce=False))
    for name in ("first", "second"):
        teams.add(with_class(name, 4))
        teams.settle()
    assert (lapse(teams, "first"), lapse(teams, "second")) == ("", "BeyondReservation")
    teams.delete("first")
    assert not lapse(teams, "second")


@pytest.mark.parametrize(("wanted", "evicted"), [(2, ["second"]), (4, [])])
def test_an_owner_beyond_its_reservation_goes_only_for_room_that_is_not_reserved(wanted, evicted):
    teams = Teams(2)
    teams.ask(book("x", 6, 0, 1, each=6, allocateOnce=False))
    for name in ("first", "second"):
        teams.add(with_class(name, 4))
        teams.settle()
    teams.add(outside("elsewhere", "n2", priority=1))
    on_n1 = {"nodeSelector": {names.HOSTNAME: "n1"}} if not evicted else {}
    assert arrives(teams, "new", 10, wanted, **on_n1) == evicted


@pytest.mark.parametrize(("labels", "later"), [({}, ""), ({names.QUEUE: "a"}, "ReservationEnded")])
def test_the_owner_of_a_used_up_reservation_is_protected_for_life_or_for_what_its_queue_admitted(
    labels, later
):
    teams = Teams(1, limit={GPU: 8})
    teams.add(reservation("r", {GPU: 8}, annotations=PROTECTS, labels=labels, ttl="5h"))
    teams.add(with_class("owner", labels={"app": "app"}, recorded_queue=labels.get(names.QUEUE, "")))
    teams.settle()
    teams.reach(4)  # That is past the retention time.
    assert teams.phase("r")[0] == "Succeeded" and not lapse(teams, "owner")
    assert teams.admit().admitted["all"][GPU] == (8000 if labels else 0)
    teams.reach(6)
    assert lapse(teams, "owner") == later and ("r" in teams.cache.reservations) == (not later)


@pytest.mark.parametrize("recorded_queue", ["a", None])
def test_a_pod_outside_counts_against_its_own_queue_and_costs_other_teams_nothing(recorded_queue):
    teams = Teams(2, limit={GPU: 8})
    teams.patch("all", spec={"limit": {GPU: 8}})
    teams.add(outside("sly", recorded_queue=recorded_queue))
    assert lapse(teams, "sly") == "OutsideReservation"
    assert teams.ask(book("own", 8, 1, 1)) == ("False", "OverLimit")
    assert teams.ask(book("other", 8, 0, 1, "b"))[0] == "True" and teams.record("other").ready
    teams.delete("sly")
    assert teams.answer("own")[0] == "True"


def test_a_pod_outside_keeps_out_no_window_of_another_namespace_in_its_queue():
    teams = Teams(2)
    teams.patch("b", spec={"namespaces": []})
    teams.patch("a", spec={"namespaces": ["a", "b"], "limit": {GPU: 8}})
    teams.ask(book("theirs", 8, 1, 1, "b"))
    teams.add(outside("sly"))
    teams.reach(1)
    assert teams.record("theirs").ready and teams.leaving() == []


def test_an_owner_that_is_a_little_larger_than_its_used_up_member_keeps_what_was_booked():
    teams = Teams(1)
    teams.ask(book("x", 7, 0, 5, each=7))
    teams.add(with_class("owner"))
    assert lapse(teams, "owner") == "BeyondReservation" and arrives(teams, "new", 10) == []


@pytest.mark.parametrize(
    ("priority", "spec", "evicted"),
    [
        (6, {}, ["sly"]),
        (5, {}, []),
        (6, {"preemptionPolicy": "Never"}, []),
        (6, {"nodeSelector": {"no": "where"}}, []),
        (6, {"count": 9}, []),
    ],
)
def test_it_is_preempted_only_where_kube_scheduler_would(priority, spec, evicted):
    teams = Teams(1)
    teams.add(outside("sly", priority=5))
    assert arrives(teams, "new", priority, **spec) == evicted


def test_each_pod_that_waits_costs_one_victim_and_the_lowest_goes_first():
    teams = Teams(3)
    teams.add(*(outside(f"p{number}", f"n{number}", priority=number) for number in (3, 1, 2)))
    assert arrives(teams, "first", 10) == ["p1"]
    teams.restart()
    assert arrives(teams, "second", 10) == ["p1", "p2"]


def test_nobody_is_evicted_where_kube_scheduler_can_make_the_room():
    teams = Teams(2)
    teams.add(outside("sly"))
    teams.run("ordinary", "n2")
    assert arrives(teams, "new", 10) == []


def test_a_budget_makes_a_pod_the_last_choice_but_does_not_save_it():
    teams = Teams(2)
    guard = budget("kept", 0)
    guard["metadata"]["namespace"] = "a"
    teams.add(guard, outside("guarded", labels={"app": "kept"}), outside("plain", "n2", priority=1))
    assert arrives(teams, "first", 10) == ["plain"]
    assert arrives(teams, "second", 10) == ["guarded", "plain"]


def test_a_booking_that_preempts_gets_the_room():
    teams = Teams(1, preemption_enabled=True)
    teams.add(outside("sly"))
    teams.ask(book("x", 8, 1, 1, "b", lead="10m"))
    teams.reach(1)
    assert teams.leaving() == ["sly"]


def test_a_reservation_that_preempts_gets_the_room():
    teams = Teams(1, preemption_enabled=True)
    teams.add(outside("sly"), reservation("r", {GPU: 8}, template={"priority": 10}))
    teams.settle()
    teams.settle(3)
    assert teams.leaving() == ["sly"]
