"""A team's windows follow each other, and its pods carry over."""

import asyncio
from unittest.mock import Mock

import pytest

from dibs.api import names
from dibs.control.writers.events import Events
from tests.builders import booking, pod
from tests.fake.bookings import GPU, HOUR, Teams, book, gpus
from tests.fake.cluster import START

YES = ("True", "Confirmed")
TRAIN = {"owners": [{"labelSelector": {"matchLabels": {"job": "train"}}}]}


@pytest.fixture
def told(monkeypatch):
    """The Events so far, by the name of their object and their reason."""
    events = []

    def record(self, about, reason, message, warning=False, once=False):
        events.append((about.name, reason))

    async def write(self, about, reason, message, warning=False):
        record(self, about, reason, message)

    monkeypatch.setattr(Events, "record", record)
    monkeypatch.setattr(Events, "write", write)
    return events


def two_windows(at_end="Evict", first_once=False, **second):
    """One node and a limit of one node. A stranger waits for any GPU that comes free."""
    teams = Teams(1, limit={GPU: 8})
    assert teams.ask(book("first", 8, 0, 1, at_end=at_end, allocateOnce=first_once)) == YES
    assert teams.ask(book("second", 8, 1, 1, at_end=at_end, **{"allocateOnce": False} | second)) == YES
    teams.add(pod("stranger", {GPU: 1}, namespace="batch"))
    return teams


def booking_of(teams, name):
    return teams.cache.sets[teams.cache.pods[name].membership.set].booking


def cross(teams, restarts=False):
    """Step through the end of the first window. The queue counts nothing twice, and nothing is blocked."""
    teams.now = START + HOUR
    for seconds in (0, 3):
        teams.now += seconds
        while teams.step():
            assert teams.admit().admitted["a"][GPU] <= 8000
            assert teams.record("second").condition("Blocked").status != "True"
            assert len(teams.log) < 150
            if restarts:
                teams.restart()


@pytest.mark.parametrize(("at_end", "restarts"), [("Evict", False), ("Keep", False), ("Evict", True)])
def test_the_owner_and_the_rest_of_the_room_pass_to_the_next_booking(told, at_end, restarts):
    teams = two_windows(at_end)
    protected = {
        "annotations": {names.OWN_PRIORITY: '{"priority": 0}'},
        "priorityClassName": names.OWNER_CLASS,
    }
    teams.add(pod("owner", {GPU: 1}, namespace="a", schedulerName="dibs", **protected))
    teams.settle()
    assert teams.cache.pods["owner"].protected
    teams.reach(0.9)
    cross(teams, restarts)
    assert (booking_of(teams, "owner"), teams.leaving()) == ("second", [])
    assert teams.own_pods() == [("hold", f"cpu 3600m, {GPU} 7", "n1")]
    assert not teams.cache.pods["stranger"].node
    second = teams.record("second")
    assert (second.ready, second.status.in_use, teams.record("first").phase) == (True, 1, "Expired")
    assert [reason for name, reason in told if name == "owner"] == ["Scheduled", "Adopted"]
    assert teams.join("another", count=7)
    teams.reach(2)
    assert teams.leaving() == ["another", "owner"] * (at_end == "Evict")


def test_a_member_keeps_the_node_although_its_template_repels_pods_like_its_owner():
    teams = Teams(1)
    teams.patch("n1", metadata={"labels": {"zone": "x"}})
    term = {"labelSelector": {"matchLabels": {"job": "train"}}, "topologyKey": "zone"}
    apart = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    for start, name in enumerate(["first", "second"]):
        assert teams.ask(book(name, 8, start, 1, template=apart, allocateOnce=False)) == YES
    assert teams.join("owner", count=1, labels={"job": "train"})
    teams.add(pod("stranger", {GPU: 1}, namespace="batch"))
    cross(teams)
    assert teams.record("second").ready and not teams.cache.pods["stranger"].node


@pytest.mark.parametrize(("nodes", "start"), [(2, 1), (1, 1.05)])
def test_the_owner_carries_over_into_a_lead_time_that_the_calendar_has_shortened(nodes, start):
    teams = Teams(nodes, limit={GPU: 8})
    teams.ask(book("first", 8, 0, 1, lead="5m", at_end="Evict", allocateOnce=False))
    assert teams.ask(book("second", 8, start, 1, lead="5m", allocateOnce=False)) == YES
    assert teams.join("owner", count=1)
    teams.reach(0.99)
    cross(teams)
    assert (booking_of(teams, "owner"), teams.leaving(), teams.record("second").ready) == ("second", [], True)


def test_an_owner_that_used_up_a_member_uses_up_one_of_the_next_booking():
    teams = two_windows(first_once=True, allocateOnce=True)
    assert teams.join("owner")
    cross(teams)
    assert (booking_of(teams, "owner"), teams.leaving()) == ("second", [])
    assert teams.record("second").phase == "Succeeded" and teams.admit().admitted["a"][GPU] == 8000


def test_owners_spread_over_smaller_members_and_no_room_gets_away():
    teams = two_windows(each=2)
    assert teams.join("small", count=1) and teams.join("large", count=2)
    teams.now = START + HOUR
    teams.run_until("DeleteAll")  # The first booking lets go only when all members have the node.
    members = teams.cache.reservations.members[teams.cache.sets.of_booking["second"].uid]
    assert [bool(teams.cache.info(uid).node) for uid in members] == [True] * 4
    cross(teams)
    assert {booking_of(teams, name) for name in ("small", "large")} == {"second"}
    assert teams.record("second").status.available == 4 and not teams.cache.pods["stranger"].node


@pytest.mark.parametrize(
    ("second", "other"), [(TRAIN, {"count": 1}), ({"each": 4}, {"count": 5})], ids=["no owner", "too large"]
)
def test_a_pod_that_the_next_booking_does_not_take_is_warned_and_evicted(told, second, other):
    teams = two_windows(**second)
    assert teams.join("owner", count=1, labels={"job": "train"})
    assert teams.join("other", terminationGracePeriodSeconds=0, **other)
    teams.reach(0.9)
    assert [name for name, reason in told if reason == "WindowEnding"] == ["other"]
    cross(teams)
    assert (booking_of(teams, "owner"), teams.leaving()) == ("second", ["other"])
    teams.finish_leaving()
    assert teams.record("second").ready and not teams.cache.pods["stranger"].node


def test_the_warning_follows_the_next_booking(told):
    teams = two_windows()
    assert teams.join("owner")
    teams.reach(0.9)
    assert ("owner", "WindowEnding") not in told
    assert teams.bookings.endings.plan(teams.cache.sets.of_booking["first"].uid).until <= teams.now + 30
    teams.delete("second")
    teams.settle()
    assert ("owner", "WindowEnding") in told
    teams.ask(book("third", 8, 1, 1))
    assert ("owner", "WindowChanged") in told


@pytest.mark.parametrize("second", [book("second", 8, 1, 1, "b"), book("second", 8, 1.01, 1)])
def test_nothing_carries_over_to_another_team_or_across_a_gap(second):
    teams = Teams(1)
    teams.ask(book("first", 8, 0, 1, at_end="Evict"))
    assert teams.ask(second) == YES and teams.join("owner")
    teams.reach(1)
    assert teams.leaving() == ["owner"]


def test_a_member_that_is_held_beside_the_owner_adopts_it_only_when_its_window_ends():
    teams = Teams(1, preemption_enabled=True)
    # A lead time that has begun is not shortened for a window that is booked before it.
    teams.ask(book("second", 4, 1, 1, each=4, lead="1h", allocateOnce=False, **TRAIN))
    assert teams.ask(book("first", 4, 0, 1, each=4, at_end="Evict", allocateOnce=False)) == YES
    assert teams.join("owner", count=1)
    teams.patch("owner", metadata={"labels": {"job": "train"}})
    teams.reach(0.9)
    assert teams.record("second").ready
    assert booking_of(teams, "owner") == "first" and teams.record("first").ready
    teams.now = START + HOUR
    woken = teams.bookings.endings.holders.enqueue = Mock()
    asyncio.run(teams.bookings.endings.reconcile(teams.cache.sets.of_booking["first"].uid))
    assert teams.cache.sets.of_booking["second"].uid in {
        teams.cache.reservations[call.args[0]].set for call in woken.mock_calls
    }
    teams.reach(1)
    assert (booking_of(teams, "owner"), teams.leaving()) == ("second", [])
    assert teams.own_pods() == [("hold", f"cpu 1800m, {GPU} 3", "n1")]


@pytest.mark.parametrize("once", [True, False])
def test_an_owner_runs_on_through_the_windows_of_one_schedule_until_a_skipped_one(once):
    teams = Teams(1, limit={GPU: 8})
    schedule = {"cron": "@hourly", "timeZone": "UTC", "duration": "1h", "atEnd": "Evict"}
    schedule["skip"] = ["2027-01-15T11:00"]
    assert teams.ask(booking("hourly", gpus(8), namespace="a", schedule=schedule, allocateOnce=once)) == YES
    assert teams.join("owner")
    for hour in (1, 2):
        teams.reach(hour)
        assert not teams.leaving() and teams.record("hourly").condition("Assembled").status == "True"
    teams.reach(3)
    assert teams.leaving() == ["owner"]
