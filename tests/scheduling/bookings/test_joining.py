"""Which pods join a booking."""

import pytest

from dibs.api import names
from tests.builders import pod, reservation
from tests.fake.bookings import GPU, Teams, book

WAYS_TO_NAME = {
    "label": lambda name: {"labels": {names.BOOKING: name}},
    "affinity": lambda name: {"annotations": {names.AFFINITY: f'{{"name": "{name}"}}'}},
}


def submit(teams, name, requests, team="a", **fields):
    teams.add(pod(name, requests, namespace=team, schedulerName="dibs", **fields))
    teams.settle()


def joined(teams, name):
    """The name of the booking that the pod is an owner in."""
    member = teams.cache.reservations.get(teams.cache.pods[name].reservation)
    return member and member.booking_name


def told(teams, name):
    return teams.scheduler.result(name).message


@pytest.mark.parametrize("way", WAYS_TO_NAME)
def test_a_pod_waits_for_the_booking_that_it_names_and_joins_no_other(way):
    teams = Teams(nodes=4)
    teams.ask(book("other", 8, 0, 4))
    teams.add(reservation("plain", {GPU: 8}, owners=[{"object": {"namespace": "a"}}]))
    submit(teams, "worker", {GPU: 8}, **WAYS_TO_NAME[way]("tune"))
    assert not teams.cache.pods["worker"].node
    teams.ask(book("tune", 8, 1, 1))
    assert not teams.cache.pods["worker"].node
    teams.reach(1)
    assert joined(teams, "worker") == "tune"
    assert teams.cache.pods["worker"].requires_reservation


@pytest.mark.parametrize("way", WAYS_TO_NAME)
def test_a_name_means_a_booking_of_the_pods_own_namespace(way):
    teams = Teams()
    teams.ask(book("tune", 8, 0, 4, team="b"))
    submit(teams, "worker", {GPU: 8}, **WAYS_TO_NAME[way]("tune"))
    assert not teams.cache.pods["worker"].node


def test_a_labelled_pod_is_told_what_it_waits_for():
    teams = Teams()
    teams.ask(book("sooner", 8, 1, 1))
    submit(teams, "worker", {GPU: 8}, labels={names.BOOKING: "tune"})
    assert told(teams, "worker") == "booking tune does not exist in namespace a"
    teams.ask(book("tune", 8, 3, 1))
    assert told(teams, "worker").startswith("booking tune opens its next window at")
    teams.patch("tune", spec={"owners": [{"labelSelector": {"matchLabels": {"app": "else"}}}]})
    teams.settle()
    assert told(teams, "worker") == "booking tune does not have this pod among its owners"


@pytest.mark.parametrize(("label", "carried"), [("first", False), ("second", True)])
def test_a_labelled_owner_carries_over_only_into_the_booking_that_its_label_names(label, carried):
    teams = Teams(nodes=1)
    teams.ask(book("first", 8, 0, 1, at_end="Evict", allocateOnce=False))
    teams.ask(book("second", 8, 1, 1, allocateOnce=False))
    submit(teams, "worker", {GPU: 8}, labels={names.BOOKING: "first"})
    teams.patch("worker", metadata={"labels": {names.BOOKING: label}})
    teams.reach(1)
    assert teams.leaving() == ([] if carried else ["worker"])
    assert (joined(teams, "worker") == "second") is carried
