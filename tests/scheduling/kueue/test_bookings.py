"""A Workload that owns a booking waits for it without quota, and is Ready on room that nobody else has."""

import pytest

from dibs.api import names
from dibs.cluster.client import ApiError
from tests import builders
from tests.fake.api_server import stamp
from tests.fake.kueue import GPU, MONDAY, beside_kueue, on_hosts, pod_set
from tests.harness.kueue import manifests as kueue_manifests
from tests.harness.kueue import status

HOUR = 3600
LABEL = {names.BOOKING: "train"}


def attempts(world, name):
    return status.checks(world.workload(name))[0].get("retryCount", 0)


def move(world, start):
    world.edit("bookings", "train", "a", spec={"schedule": {"startsAt": stamp(MONDAY + start)}})


@pytest.mark.parametrize(
    ("shape", "booking"),
    [
        (pod_set(labels=LABEL), {}),
        (pod_set(annotations={names.AFFINITY: '{"name": "train"}'}), {}),
        (pod_set(), {"job": "train"}),
    ],
    ids=["by label", "by affinity", "by its Job's name"],
)
def test_a_booked_job_waits_without_quota_and_starts_with_its_window(world, shape, booking):
    world.book("train", 300, **booking)
    world.submit("train", shape)
    world.wait(5)
    assert world.state("train") == "Away"
    assert world.why("train") == f"It waits for booking train, which starts at {stamp(MONDAY + 300)}"
    world.reach(300 - 2)
    assert (world.pods("train"), attempts(world, "train")) == ([], 1)
    world.reach(300 + 3)
    assert (world.joined("train"), world.own_sets()) == (["train"], [])


def test_a_plain_pod_with_the_label_waits_too(world):
    world.book("train", 600)
    world.submit_pods("plain", labels=LABEL)
    world.reach(590)
    assert (world.state("plain"), attempts(world, "plain")) == ("Away", 1)
    world.reach(603)
    assert world.joined("plain") == ["train"]


def test_a_job_that_only_shares_the_namespace_does_not_wait(world):
    world.book("train", HOUR)
    world.submit("other")
    world.wait()
    assert world.joined("other") == ["own"]


@pytest.mark.parametrize("start", [200, 600], ids=["earlier", "later"])
@pytest.mark.parametrize("down", [False, True], ids=["", "while dibs is down"])
def test_it_follows_a_booking_that_is_moved(world, start, down):
    world.book("train", 400, job="train")
    world.submit("train")
    world.wait(10)
    if down:
        world.kill()
    move(world, start)
    if down:
        world.revive()
    world.reach(start - 2)
    assert (world.pods("train"), attempts(world, "train")) == ([], 1)
    world.reach(start + 3)
    assert world.joined("train") == ["train"]


def test_it_runs_at_once_when_its_booking_is_deleted(world):
    world.book("train", HOUR, job="train")
    world.submit("train")
    world.wait(10)
    world.server.delete("bookings", world.server.find("bookings", "train", "a"))
    world.wait()
    assert world.joined("train") == ["own"]


@pytest.mark.parametrize("start", [0, 400], ids=["for now", "for later"])
def test_it_follows_a_booking_that_is_made_after_the_retry(world, start):
    world.submit("train", pod_set(labels=LABEL))
    world.reach(200)
    assert "booking train does not exist" in world.why("train")
    before = attempts(world, "train")
    world.book("train", start)
    world.reach(max(start, 205) + 3)
    assert (world.joined("train"), attempts(world, "train")) == (["train"], before)


@pytest.mark.parametrize("started", [False, True])
def test_a_job_that_is_booked_after_its_admission_stops_only_if_no_pod_runs(world, started):
    world.makes_pods = started
    world.submit("train")
    world.wait()
    world.book("train", HOUR, job="train")
    world.wait()
    assert (world.state("train"), len(world.own_sets())) == (("Admitted", 1) if started else ("Away", 0))


def test_quota_does_not_stay_with_a_job_that_has_no_room():
    with beside_kueue(quota=16) as world:
        world.book("train", 0)
        for name in ("first", "second"):
            world.submit(name, team="b")
        world.wait(1)
        world.submit("train")
        world.wait(12)
        assert world.joined("train") == ["train"]
        assert sorted(len(world.pods(name)) for name in ("first", "second")) == [0, 1]


@pytest.mark.parametrize("once", [False, True], ids=["reusable", "allocateOnce"])
def test_two_workloads_are_not_told_ready_on_the_same_room(world, once):
    world.makes_pods = False
    world.book("train", 0, allocateOnce=once)
    for name in ("one", "two"):
        world.submit(name, pod_set(labels=LABEL))
    world.wait(2)
    world.kill()
    world.revive()
    world.wait(4)
    assert (world.state("one"), world.state("two")) == ("Admitted", "Away")


def test_a_ready_whose_reply_is_lost_counts(world):
    world.makes_pods = False
    world.book("train", 0)
    client, call = world.replica.client, world.replica.client.call

    async def lossy(method, path, *args, **more):
        reply = await call(method, path, *args, **more)
        if "/workloads/one" in path:
            raise ApiError(504, "timed out")
        return reply

    client.call = lossy
    for name in ("one", "two"):
        world.submit(name, pod_set(labels=LABEL))
    world.wait(6)
    assert (world.state("one"), world.state("two")) == ("Admitted", "Away")


def test_jobs_share_a_booking_and_the_next_starts_when_one_ends(world):
    world.book("train", 0)
    for name in ("one", "two", "three"):
        world.submit(name, pod_set(gpus=4, labels=LABEL))
    world.reach(200)
    assert [world.joined(name) for name in ("one", "two", "three")] == [["train"], ["train"], []]
    world.finish("one")
    world.wait()
    assert world.joined("three") == ["train"]


def test_a_job_whose_booking_is_full_gives_its_quota_back_at_once(world):
    world.book("train", 0)
    for name in ("one", "two"):
        world.submit(name, pod_set(labels=LABEL))
        world.wait(1)
    assert status.checks(world.workload("two"))[0]["state"] == "Retry"


def test_a_pod_that_needs_more_than_is_booked_is_not_ready_on_free_room(world):
    world.book("train", 0, gpus=4)
    world.submit("train", pod_set(labels=LABEL))
    world.wait(6)
    assert (world.state("train"), world.pods("train")) == ("Away", [])


def test_pods_that_repel_each_other_are_not_ready_on_one_member(world):
    world.book("train", 0)
    term = {"labelSelector": {"matchLabels": LABEL}, "topologyKey": names.HOSTNAME}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    world.submit("train", pod_set(2, 4, labels=LABEL, affinity=apart))
    world.wait(6)
    assert (world.state("train"), world.pods("train")) == ("Away", [])


def test_a_job_takes_its_teams_open_booking_and_a_set_for_the_rest(world):
    world.book("train", 0)
    world.submit("large", pod_set(2))
    world.wait()
    assert world.joined("large") == ["own", "train"]


def test_a_reservation_that_it_owns_serves_too():
    with beside_kueue(nodes=1) as world:
        world.apply(builders.reservation("room", {GPU: 8}))
        world.wait()
        world.submit("train", pod_set(labels={"app": "app"}), team="batch")
        world.wait()
        assert (world.nodes("train"), world.own_sets()) == (["n1"], [])


def test_roles_that_a_controller_adds_to_its_pods_find_their_members(world):
    role, owner = "ray.io/group", {"apiVersion": "v1", "kind": "ReplicaSet"}

    def task(name, requests):
        entry = {
            "controller": {"kind": owner["kind"], "name": "ray"},
            "labelSelector": {"matchLabels": {role: name}},
        }
        return builders.task(name, 1, requests, owners=[entry])

    world.book("train", 600, tasks=[task("headgroup", {"cpu": 2}), task("gpus", {GPU: 8})])
    shapes = pod_set(name="head", requests={"cpu": 2}), pod_set(name="gpus")
    world.submit(
        "ray", *shapes, owner=owner, pod_labels={"head": {role: "headgroup"}, "gpus": {role: "gpus"}}
    )
    world.reach(590)
    assert world.pods("ray") == []
    world.reach(603)
    assert (world.joined("ray"), world.own_sets()) == (["train", "train"], [])


@pytest.mark.parametrize("once", [False, True], ids=["reusable", "allocateOnce"])
def test_a_launcher_without_devices_keeps_no_job_from_its_booking(world, once):
    world.book("train", 0, allocateOnce=once)
    world.submit("train", pod_set(name="launcher", requests={"cpu": 1}, labels=LABEL), pod_set(labels=LABEL))
    world.wait()
    assert len(world.nodes("train")) == 2


@pytest.mark.parametrize("by", ["flavor", "topology"])
def test_a_job_that_kueue_sends_away_from_its_booking_is_told_so_and_backs_off(world, by):
    world.book("train", 0)
    other = {"n1": "n2", "n2": "n1"}[world.holds()[0]["spec"]["nodeName"]]
    world.apply(kueue_manifests.flavor("other", nodeLabels={names.HOSTNAME: other}))
    assigned = {"flavors": {GPU: "other"}} if by == "flavor" else on_hosts(**{other: 1})
    world.submit("train", pod_set(labels=LABEL), assigned=assigned)
    world.wait(60)
    assert "not on the nodes of the flavor or topology" in world.why("train")
    assert attempts(world, "train") == 3


def test_the_delay_that_another_check_has_asked_for_stands(world):
    world.book("train", HOUR, job="train")
    world.submit("train")
    world.wait(10)
    with world.editing("train") as workload:
        other = {"name": "other", "state": "Pending", "lastTransitionTime": stamp(MONDAY), "message": ""}
        workload["status"]["admissionChecks"].append(other | {"requeueAfterSeconds": 500})
    world.server.delete("bookings", world.server.find("bookings", "train", "a"))
    world.wait()
    assert world.workload("train")["status"]["requeueState"] == {"requeueAt": stamp(MONDAY + 500)}
