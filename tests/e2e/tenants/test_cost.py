"""What one team's Bookings may take and cost, as users who have only a Role."""

import json

import pytest

from dibs.api import names
from dibs.model.custom_resource import instant
from tests.builders import booking, queue, task
from tests.harness.booking_teams import GPU, soon
from tests.harness.expect import condition
from tests.harness.waiting import until

pytestmark = pytest.mark.slow

HOUR, DAY = 3600, 24 * 3600


def small(team, name, padding=0, replicas=1, **schedule):
    members = task("work", replicas, {"cpu": "1m"})
    members["template"]["spec"]["containers"][0]["args"] = ["x" * padding]
    when = {"timeZone": "UTC", **schedule} if schedule else {"startsAt": instant(soon(DAY)), "duration": "1h"}
    return booking(name, members, namespace=team, schedule=when)


def create(teams, *manifests):
    team, listed = (
        manifests[0]["metadata"]["namespace"],
        {"apiVersion": "v1", "kind": "List", "items": manifests},
    )
    return teams.run(team, "create", "--validate=false", "-f-", manifest=listed)


def ask(teams, manifest):
    done = create(teams, manifest)
    assert done.returncode == 0, done.stderr
    return teams.answer(manifest["metadata"]["namespace"], manifest["metadata"]["name"])


def test_a_leap_day_schedule_gets_a_true_answer(teams):
    teams.set_up(1, "vision", "speech")
    teams.edit_queue("vision", maxDuration="48h")
    for team, reason in (("vision", "TooLong"), ("speech", "Confirmed")):
        assert create(teams, small(team, "leap", cron="0 0 29 2 *", duration="99999h")).returncode == 0
        teams.answer(team, "leap", reason)


def test_a_schedule_may_be_hourly_but_not_every_minute(teams):
    teams.set_up(1, "vision")
    assert ask(teams, small("vision", "hourly", cron="@hourly", duration="1m"))["reason"] == "Confirmed"
    assert ask(teams, small("vision", "often", cron="* * * * *", duration="1s"))["reason"] == "TooFrequent"


def test_a_large_booking_is_refused_at_admission_and_those_stored_before_get_an_answer(kube, expect, teams):
    teams.set_up(1, "vision")
    assert "the limit for a Booking is 64 KiB" in create(teams, small("vision", "x", 66_000)).stderr
    assert ask(teams, small("vision", "large", 60_000))["reason"] == "Confirmed"

    def set_policy(action):
        kube.patch(
            "ValidatingAdmissionPolicyBinding", "dibs-mistakes", {"spec": {"validationActions": [action]}}
        )
        trial = small("vision", "trial", 66_000)
        until(lambda: bool(expect.refusal(trial)) == (action == "Deny"), f"the policy's action is {action}")

    kube.operator.stop()
    try:
        set_policy("Audit")
        stored = [
            small("vision", f"old-{number}", 900_000) for number in range(6)
        ]  # more than one page holds
        assert create(teams, *stored).returncode == 0
    finally:
        set_policy("Deny")
    kube.operator.start()
    for number in range(6):
        teams.answer("vision", f"old-{number}", "TooLarge")
    assert teams.run("vision", "label", "booking/old-0", "still=editable").returncode == 0


def test_a_booking_with_no_queue_is_read_again_when_it_gets_one(kube, teams):
    teams.set_up(1, "vision")
    kube.delete("ReservationQueue", "vision")
    assert create(teams, small("vision", "x", 50_000)).returncode == 0
    teams.answer("vision", "x", "NoQueue")
    kube.create(queue("vision", namespaces=["vision"]))
    assert teams.answer("vision", "x", "Confirmed")["status"] == "True"


def test_the_specs_and_the_members_of_a_namespace_have_limits(teams):
    teams.set_up(1, "vision")
    assert ask(teams, small("vision", "crowd", replicas=2001))["reason"] == "TooLarge"
    assert create(teams, *(small("vision", f"b{number:02}", 60_000) for number in range(18))).returncode == 0
    assert teams.answer("vision", "b17")["reason"] == "TooMany"
    assert teams.run("vision", "delete", "booking/b00").returncode == 0
    teams.answer("vision", "b17", "Confirmed")


def test_another_team_passes_a_flood_of_which_the_surplus_is_refused(kube, teams):
    teams.set_up(1, "vision", "speech")
    kube.operator.stop()
    flood = [teams.manifest("vision", f"b{number:03}", 16, soon(DAY), HOUR) for number in range(501)]
    assert create(teams, *flood).returncode == 0
    assert create(teams, small("speech", "ours")).returncode == 0
    kube.operator.start()
    last = teams.answer("vision", "b500", seconds=60)
    teams.answer("speech", "ours", "Confirmed", seconds=60)
    (ours,) = kube.list("ReservationSet", labels={names.BOOKING: "ours"})
    theirs = [item for item in kube.list("Booking", "vision") if condition(item, "Confirmed")]
    since = json.loads(ours["metadata"]["annotations"][names.CONFIRMATION])["since"]
    answered_before = [
        item for item in theirs if condition(item, "Confirmed")["lastProbeTime"] < instant(since)
    ]
    assert len(answered_before) < 50 and last["reason"] == "TooMany"
    kube.api.call("DELETE", kube.path("Booking", namespace="vision"))  # One by one, the cleaner is slow.


def test_a_long_lead_time_counts_against_max_duration(teams):
    teams.set_up(2, "vision")
    teams.edit_queue("vision", maxDuration="2h")
    assert teams.book("vision", "whole", 8, soon(DAY), 2 * HOUR, lead=300)["reason"] == "Confirmed"
    assert teams.book("vision", "doubled", 8, soon(DAY), 2 * HOUR, lead=2 * HOUR)["reason"] == "TooLong"


def test_a_lead_time_that_an_owner_has_used_cannot_be_traded_for_a_longer_window(expect, teams):
    teams.set_up(1, "vision")
    teams.edit_queue("vision", maxDuration="2h")
    teams.book("vision", "x", 8, soon(HOUR - 1), HOUR, lead=HOUR, allocateOnce=False)
    teams.submit("vision", "owner")
    assert expect.joined("owner", "vision")
    traded = json.dumps({"spec": {"schedule": {"duration": "2h", "leadTime": "0s"}}})
    assert teams.run("vision", "patch", "booking/x", "--type=merge", "-p", traded).returncode == 0
    assert teams.answer("vision", "x")["reason"] == "EditRefused"


def test_a_daily_booking_claims_no_further_than_max_advance(teams):
    teams.set_up(1, "vision", "speech")
    teams.edit_queue("vision", maxAdvance="48h")
    schedule = {"cron": "@daily", "timeZone": "UTC", "duration": "23h59m", "leadTime": "0s"}
    daily = booking("daily", task(requests={GPU: 8}), namespace="vision", schedule=schedule)
    assert ask(teams, daily)["reason"] == "Confirmed"
    assert teams.book("speech", "near", 8, soon(DAY), HOUR)["reason"] == "NoRoom"
    assert teams.book("speech", "far", 8, soon(10 * DAY), HOUR)["reason"] == "Confirmed"
    before = teams.answer("vision", "daily")["message"]
    teams.edit_queue("vision", maxAdvance="480h")
    until(lambda: teams.answer("vision", "daily")["message"] != before, "the claim has moved on")
    assert [teams.answer(*name)["status"] for name in (("vision", "daily"), ("speech", "far"))] == [
        "True"
    ] * 2


def test_a_booking_stays_within_the_pods_of_its_namespaces_quota(kube, teams):
    teams.set_up(1, "vision")
    metadata = {"name": "team", "namespace": "vision"}
    kube.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {"pods": 10}}}
    )
    until(lambda: kube.get("ResourceQuota", "team", "vision")["status"].get("used"), "the quota is in force")
    assert create(teams, small("vision", "slots", replicas=110)).returncode == 0
    no = teams.answer("vision", "slots", "OverQuota")
    assert "pods 110, and ResourceQuota team has a limit of 10" in no["message"]
    kube.patch("ResourceQuota", "team", {"spec": {"hard": {"pods": 110}}}, "vision")
    teams.answer("vision", "slots", "Confirmed")
