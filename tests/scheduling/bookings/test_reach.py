"""How much a Booking can take: its lead time, how far a schedule claims, and its namespace's quotas."""

import asyncio
import json

import pytest

from dibs.api import names
from dibs.control.accounting import metrics
from tests.builders import booking, task
from tests.fake.bookings import GPU, Teams, at, book, cron, window
from tests.fake.cluster import thing

YES, OVER_QUOTA = ("True", "Confirmed"), ("False", "OverQuota")


@pytest.mark.parametrize(
    ("hours", "lead", "reason"),
    [(8, "5m", "Confirmed"), (8, "6m", "TooLong"), (8, "8h", "TooLong"), (4, "4h5m", "Confirmed")],
)
def test_a_long_lead_time_counts_against_max_duration(hours, lead, reason):
    teams = Teams()
    teams.patch("a", spec={"maxDuration": "8h"})
    assert teams.ask(book("x", 8, 10, hours, lead=lead))[1] == reason


@pytest.mark.parametrize("edited_at", [7, 11])
def test_a_lead_time_that_an_owner_has_used_cannot_be_traded_for_a_longer_window(edited_at):
    teams = Teams()
    teams.patch("a", spec={"maxDuration": "8h"})
    teams.ask(book("x", 8, 10, 4, lead="4h", allocateOnce=False))
    teams.reach(6)
    assert teams.join("owner")
    bound = {"type": "PodScheduled", "status": "True", "lastTransitionTime": at(6)}
    teams.patch("owner", status={"conditions": [bound]})
    teams.reach(edited_at)
    teams.patch("x", spec={"schedule": window(10, 8)})
    assert teams.answer("x") == ("True", "EditRefused") and "maxDuration" in teams.says("x")


def daily_for_two_days():
    """It is 08:00, and the windows are from 09:00 to 17:00."""
    teams = Teams(1)
    teams.patch("all", spec={"maxAdvance": "48h"})
    teams.patch("b", spec={"parent": None})
    assert teams.ask(cron("daily", "0 9 * * *", "8h")) == YES
    return teams


def test_a_recurring_booking_claims_only_the_windows_within_max_advance_and_moves_on():
    teams = daily_for_two_days()
    assert f"until {at(33)}" in teams.says("daily")
    assert teams.ask(book("near", 8, 26, 1, "b"))[1] == "NoRoom"
    assert teams.ask(book("far", 8, 24 * 10 + 2, 1, "b")) == YES
    teams.reach(1)
    assert f"until {at(57)}" in teams.says("daily")
    teams.patch("all", spec={"maxAdvance": "1h"})
    teams.restart()
    assert teams.answer("daily") == YES and f"until {at(57)}" in teams.says("daily")
    teams.patch("all", spec={"maxAdvance": None})
    teams.delete("far")
    assert teams.answer("daily") == YES and "maxAdvance" not in teams.says("daily")


def test_a_recurring_booking_displaces_nobody_as_it_moves_on_and_comes_back_by_itself():
    teams = daily_for_two_days()
    assert teams.ask(book("theirs", 8, 50, 1, "b")) == YES
    teams.reach(32)
    assert teams.answer("daily") == YES and f"until {at(33)}" in teams.says("daily")
    teams.reach(33)
    assert teams.answer("daily") == ("False", "NoRoom") and not teams.record("daily").status.booked
    assert not asyncio.run(metrics.of_lost(teams.cache, teams.cache.sets)).samples
    teams.reach(50)
    assert teams.record("theirs").ready and not teams.cache.sets.of_booking["daily"].confirmed_nodes
    teams.reach(51)
    assert teams.answer("daily") == YES and f"until {at(105)}" in teams.says("daily")


def test_a_claim_moves_on_as_far_as_its_windows_fit():
    teams = daily_for_two_days()
    teams.ask(book("theirs", 8, 24 * 5 + 2, 1, "b"))
    teams.patch("all", spec={"maxAdvance": "240h"})
    assert teams.answer("daily") == YES and f"until {at(24 * 4 + 9)}" in teams.says("daily")


def test_between_windows_that_are_further_apart_than_max_advance_nothing_is_claimed():
    teams = Teams(1)
    teams.patch("a", spec={"maxAdvance": "24h"})
    assert teams.ask(cron("fridays", "0 9 * * fri", "8h")) == YES
    teams.reach(9)
    assert teams.answer("fridays") == ("False", "TooFarAhead") and not teams.cache.calendar.entries
    teams.reach(6 * 24 + 1)
    assert teams.answer("fridays") == YES


def test_a_window_that_is_not_claimed_holds_nothing():
    teams = daily_for_two_days()
    teams.add(quota({f"requests.{GPU}": "0"}))
    for hours in (33, 50):
        teams.reach(hours)
    assert teams.answer("daily") == OVER_QUOTA and teams.own_pods() == []


def test_a_confirmation_from_before_max_advance_bounded_claims_is_kept():
    teams = daily_for_two_days()
    uid = teams.cache.sets.of_booking["daily"].uid
    stored = json.loads(teams.objects[uid]["metadata"]["annotations"][names.CONFIRMATION])
    earlier = {key: value for key, value in stored.items() if key not in ("until", "lapsed", "size")}
    teams.patch(uid, metadata={"annotations": {names.CONFIRMATION: json.dumps(earlier)}})
    teams.restart()
    assert teams.answer("daily") == YES and teams.ask(book("far", 8, 24 * 10 + 2, 1, "b"))[1] == "NoRoom"


def quota(hard, **spec):
    return thing("ResourceQuota", "team", {"namespace": "a"}, spec={"hard": hard, **spec})


@pytest.mark.parametrize(
    ("stated", "answer"),
    [
        (quota({"cpu": "1"}), OVER_QUOTA),
        (quota({"requests.cpu": "1"}), OVER_QUOTA),
        (quota({"limits.cpu": "1", "requests.cpu": "9"}), OVER_QUOTA),
        (quota({"pods": "1"}), OVER_QUOTA),
        (quota({"count/pods": "1"}), OVER_QUOTA),
        (quota({f"requests.{GPU}": "0"}), OVER_QUOTA),
        (quota({"hugepages-2Mi": "2Mi"}), OVER_QUOTA),
        (quota({"cpu": "1"}, scopes=["NotBestEffort"]), OVER_QUOTA),
        (quota({"cpu": "1"}, scopes=["Terminating"]), YES),
        (quota({"cpu": "1"}, scopeSelector={"matchExpressions": [{"scopeName": "PriorityClass"}]}), YES),
        (quota({"cpu": "2", "pods": "2", "memory": "0", "services": "0"}), YES),
    ],
)
def test_a_booking_stays_within_its_namespaces_quota(stated, answer):
    teams = Teams()
    teams.patch("n1", status={"allocatable": {"hugepages-2Mi": "1Gi"}})
    teams.add(stated)
    members = task("work", 2, {"cpu": 1, GPU: 1, "hugepages-2Mi": "2Mi"})
    assert teams.ask(booking("x", members, namespace="a", schedule=window(1, 1))) == answer
    assert teams.ask(book("theirs", 8, 1, 1, "b")) == YES


def test_a_quota_counts_all_that_is_booked_at_one_time_and_a_lower_one_takes_nothing_away():
    teams = Teams()
    teams.add(quota({f"requests.{GPU}": "16"}))
    assert teams.ask(book("first", 16, 1, 2)) == teams.ask(cron("daily", "0 20 * * *", "1h", 16)) == YES
    assert teams.ask(book("second", 8, 2, 2)) == OVER_QUOTA and teams.first_free("second") == 3
    assert f"hold 16 of the 16 in ResourceQuota team at {at(2)}" in teams.says("second")
    teams.patch("team", spec={"hard": {f"requests.{GPU}": "24"}})
    assert teams.answer("second") == YES
    teams.patch("team", spec={"hard": {f"requests.{GPU}": "0"}})
    teams.reach(2)
    assert [teams.answer(name) for name in ("first", "second", "daily")] == [YES] * 3
