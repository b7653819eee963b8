"""What `dibs why` tells of each pod in the way of a booking, and of a booking that has lost a part."""

import pytest

from dibs.api import names
from dibs.cli.why import bookings, view
from dibs.model.custom_resource import instant
from tests.builders import pod
from tests.cli.test_tentative import as_administrator, as_team, explained
from tests.fake.bookings import GPU, TENTATIVE, Teams, book
from tests.fake.cluster import merged, thing
from tests.scheduling.bookings.test_pods_in_the_way import GUARDED, booked, guard, run

SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"


def rows(teams):
    assert teams.answer("x") == TENTATIVE
    seen = as_administrator(teams)
    return bookings.of_booking(seen, seen.cache.bookings["x"], teams.now)["podsInTheWay"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"controller": None}, "nothing would replace it"),
        ({"controller": "Workflow"}, "its Workflow may not replace it, and it is not marked safe-to-evict"),
        ({"annotations": {SAFE: "false"}}, "it is marked as not safe-to-evict"),
        ({"priority": 1}, "its priority is too high"),
        ({"labels": {names.DISABLE_PREEMPTIBLE: "true"}}, "a label shields it"),
        ({"labels": GUARDED}, "PodDisruptionBudget guarded lets 0 of its pods go"),
        ({"controller": "Job"}, "its Job has no retry left"),
        ({"terminationGracePeriodSeconds": 600}, "its grace period of 600s does not fit in the lead time"),
        (
            {"namespace": "a", "controller": None},
            "it could join the window itself: delete it, and a replacement joins",
        ),
    ],
)
def test_why_a_pod_that_came_later_stays(fields, cause):
    teams = booked()
    guard(teams, 0)
    teams.add(thing("Job", "later", {"namespace": "batch", "uid": "its"}, spec={"backoffLimit": 0}))
    run(teams, "later", **fields)
    assert [row["staysBecause"] for row in rows(teams)] == [cause]


def test_the_pods_of_a_job_with_too_few_retries_stay():
    teams = booked()
    teams.add(
        thing("Job", "job", {"namespace": "batch", "uid": "its"}, spec={"backoffLimit": 1, "parallelism": 2})
    )
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "its", "controller": True}
    teams.now += 1
    for name in ("one", "two"):
        worker = pod(name, {GPU: 4}, namespace="batch", nodeName="n1")
        teams.add(merged(worker, {"metadata": {"ownerReferences": [owner]}}))
    assert {row["staysBecause"] for row in rows(teams)} == {"its Job has retries for only 1 of its pods"}


@pytest.mark.parametrize(
    ("evict", "cause"),
    [
        ("Never", "nobody is evicted for this window"),
        ("Later", "it was there first"),
        ("Any", "it was there first, and gets 600s of notice (minNotice)"),
    ],
)
def test_why_a_pod_that_was_there_first_stays_and_when_it_ends(evict, cause):
    teams = Teams(1)
    teams.patch("all", spec={"evict": evict})
    run(teams, "first")
    teams.ask(book("x", 8, 0.1, 2, lead="5m"))
    (row,), first = rows(teams), teams.cache.pods["first"]
    assert row["staysBecause"] == cause
    assert row["endsBy"] == (instant(first.leave_by + first.grace) if evict == "Any" else None)


def test_a_team_is_told_its_share_of_the_nodes():
    assert "Node share:     cpu 3600m" in explained(as_team(booked(), "a"))


def test_a_booking_that_lost_a_device_says_what_it_keeps_and_is_named_in_a_notice():
    teams = booked()
    teams.patch("n1", status={"allocatable": {GPU: "7"}})
    run(teams, "later", count=7)
    assert teams.answer("x") == ("False", "CapacityLost")
    assert "It keeps whatever is left of its room, and its pods can use that. " in teams.says("x")
    report = bookings.of_pod(as_administrator(teams), teams.objects["later"], teams.now)
    assert "booked for booking x of a" in view.of_pod(report).plain
