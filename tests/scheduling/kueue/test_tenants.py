"""A team gains nothing through a Workload that a Booking would not give it."""

import pytest

from dibs.api import names
from tests import builders
from tests.fake.api_server import merged
from tests.fake.kueue import GPU, beside_kueue, pod_set
from tests.harness.facts import condition
from tests.harness.kueue import manifests as kueue_manifests
from tests.weeks import manifests

HOUR = 3600


def test_running_workloads_count_against_the_limit(world):
    world.edit("reservationqueues", "a", spec={"limit": {GPU: "8"}})
    for name in ("one", "two"):
        world.submit(name)
        world.wait(12)
    assert (world.state("one"), world.state("two")) == ("Admitted", "Away")
    assert "limit of 8" in world.why("two")


def test_a_namespace_holds_no_more_than_its_resource_quota(world):
    world.apply(manifests.thing("ResourceQuota", "gpus", "a", spec={"hard": {f"requests.{GPU}": "12"}}))
    for name in ("one", "two"):
        world.submit(name)
        world.wait(12)
    assert (world.state("one"), world.state("two")) == ("Admitted", "Away")
    assert "ResourceQuota gpus" in world.why("two")


def test_a_set_is_not_renewed_once_a_booking_has_the_resource_quota(world):
    world.apply(manifests.thing("ResourceQuota", "gpus", "a", spec={"hard": {f"requests.{GPU}": "8"}}))
    world.submit("train")
    world.reach(700)
    assert world.own_sets()
    world.book("other", 700, job="other")
    world.reach(700 + 610)
    assert (world.own_sets(), len(world.nodes("train"))) == ([], 1)


def test_a_namespace_that_no_queue_lists_holds_nothing(world):
    world.submit("train", team="batch")
    world.wait(5)
    assert (world.state("train"), world.own_sets()) == ("Away", [])
    assert "No ReservationQueue lists the namespace batch" in world.why("train")


def test_it_evicts_nobody_whatever_its_priority():
    with beside_kueue(nodes=1, preemption_enabled=True) as world:
        world.apply(manifests.thing("PriorityClass", "urgent", value=1000))
        world.apply(builders.pod("other", {GPU: 8}, namespace="batch", nodeName="n1"))
        world.submit("train", pod_set(priorityClassName="urgent"))
        world.wait(3)
        assert not any(names.PREEMPTS in pod["metadata"]["annotations"] for pod in world.holds())
        assert not world.own_sets()[0]["status"].get("mayPreempt")
        world.wait(9)
        assert "deletionTimestamp" not in world.server.find("pods", "other", "batch")["metadata"]
        assert world.state("train") == "Away"


def test_its_pods_are_not_protected():
    with beside_kueue(protect_owners=True) as world:
        world.submit("train")
        world.wait()
        assert [pod["spec"]["priority"] for pod in world.pods("train")] == [0]


def test_it_gets_no_control_plane_node():
    with beside_kueue(nodes=0) as world:
        role = {"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}
        world.apply(merged(manifests.node("n1", "east", "big", 8, tainted=True), role))
        world.submit("train", pod_set(tolerations=[{"operator": "Exists"}]))
        world.wait(12)
        assert (world.state("train"), world.pods("train")) == ("Away", [])


def test_nothing_is_held_beyond_the_max_duration(world):
    world.edit("reservationqueues", "a", spec={"maxDuration": "20m"})
    world.submit("train")
    world.reach(19 * 60)
    assert world.own_sets()
    world.reach(21 * 60)
    assert (world.own_sets(), world.state("train"), len(world.nodes("train"))) == ([], "Admitted", 1)


def test_a_running_workload_closes_no_later_time_in_the_calendar(world):
    world.submit("train", pod_set(2), team="b")
    world.wait()
    world.book("tomorrow", 24 * HOUR, count=2)
    assert condition(world.server.find("bookings", "tomorrow", "a"), "Confirmed")["reason"] == "Tentative"


def test_it_does_not_start_on_room_that_is_booked_within_minutes(world):
    world.book("soon", 400, count=2)
    world.submit("train", team="b")
    world.wait(15)
    assert (world.state("train"), world.pods("train")) == ("Away", [])


@pytest.mark.parametrize("booked", [1, 2], ids=["half of its nodes", "all"])
def test_a_window_gets_its_nodes_and_its_job_gets_the_quota_on_time(booked):
    with beside_kueue(quota=16) as world:
        said = set()
        world.server.watchers.append(
            lambda plural, _, new: (
                plural == "bookings" and said.add(condition(new, "Confirmed").get("status"))
            )
        )
        world.book("train", 900, count=booked)
        world.submit("train", pod_set(booked, labels={names.BOOKING: "train"}))
        world.submit("filler", pod_set(2), team="b")
        world.reach(900 - 120)
        assert world.nodes("filler") == ["n1", "n2"]
        world.reach(900 + 5)
        assert (world.joined("train"), world.pods("filler")) == (["train"] * booked, [])
        assert said <= {None, "True"}


def test_a_workload_makes_way_in_the_limit_for_its_teams_window(world):
    world.edit("reservationqueues", "a", spec={"limit": {GPU: "8"}})
    world.submit("early")
    world.wait()
    world.book("train", 900)
    world.submit("train", pod_set(labels={names.BOOKING: "train"}))
    world.reach(905)
    assert (world.joined("train"), len(world.nodes("early"))) == (["train"], 1)


def test_a_workload_that_has_lost_a_node_runs_on_while_no_booked_job_waits(world):
    world.submit("train", pod_set(2))
    world.wait()
    world.server.delete("nodes", world.server.find("nodes", "n1"))
    world.wait(120)
    assert (world.state("train"), world.nodes("train")) == ("Admitted", ["n2"])
    world.server.delete("nodes", world.server.find("nodes", "n2"))
    world.wait(20)
    assert world.pods("train") == []


@pytest.mark.parametrize("cause", ["another ClusterQueue", "no LocalQueue", "deactivated"])
def test_no_workload_is_stopped_for_a_booked_job_that_could_not_use_its_quota(cause):
    with beside_kueue(nodes=3, quota=16) as world:
        world.submit("running", pod_set(2), team="b")
        world.wait()
        world.book("train", 0)
        world.submit("train", pod_set(labels={names.BOOKING: "train"}))
        world.wait()
        if cause == "deactivated":
            world.edit("workloads", "train", "a", spec={"active": False})
        else:
            world.edit("workloads", "train", "a", spec={"queueName": "other"})
        if cause == "another ClusterQueue":
            world.apply(kueue_manifests.local_queue("a", "elsewhere", "other"))
        lost, kept = world.nodes("running")
        world.server.delete("nodes", world.server.find("nodes", lost))
        world.wait(120)
        assert (world.state("running"), world.nodes("running")) == ("Admitted", [kept])
