"""No way round a queue's limit. Each team is a user with only a Role."""

import json
import time

import pytest

from dibs.model.custom_resource import instant
from tests.builders import (
    GPU_CLASS,
    booking,
    claim_template,
    claiming,
    pod,
    queue,
    reservation,
    task,
    workload,
)
from tests.harness.booking_teams import GPU, soon
from tests.harness.expect import S, condition
from tests.harness.facts import OF_CLASS
from tests.harness.waiting import until

pytestmark = pytest.mark.slow

WAITS = {f"{S}reservation-affinity": "{}"}


def start_owner(teams, team, name, gpus=8):
    teams.apply(
        team, pod(name, {GPU: gpus}, namespace=team, annotations=WAITS, terminationGracePeriodSeconds=1)
    )
    until(lambda: teams.kube.get("Pod", name, team)["status"]["phase"] == "Running", f"{name} runs", 30)


def share_a_parent(teams, limit, *children):
    teams.kube.create(queue("lab", {GPU: limit}))
    for child in children:
        teams.edit_queue(child, parent="lab")


def test_owners_take_no_more_cpu_beyond_their_members_than_the_limit_has(kube, teams):
    teams.set_up(1, "vision")
    teams.edit_queue("vision", limit={"cpu": "1"})
    tiny = booking("tiny", task("w", 2, {"cpu": "1m"}), namespace="vision", allocateOnce=False)
    teams.apply("vision", tiny)
    teams.answer("vision", "tiny", "Available", "Ready")
    like = pod("web", {"cpu": "400m"}, namespace="vision", labels={"app": "web"})
    teams.apply("vision", workload("Deployment", "web", like, 8))

    def running():
        return [each for each in kube.list("Pod", "vision") if each["status"]["phase"] == "Running"]

    until(lambda: len(running()) == 8, "all run", 30)
    assert (
        sum(f"{S}reservation-allocated" in each["metadata"].get("annotations", {}) for each in running()) == 2
    )
    assert not any(each["spec"].get("priorityClassName") for each in running())


def test_the_owners_of_a_deleted_booking_go_on_counting(kube, teams):
    teams.set_up(2, "vision", limit=8)
    teams.book("vision", "first", 8, soon(0), 600)
    start_owner(teams, "vision", "owner")
    assert not teams.run("vision", "delete", "booking", "first").returncode
    until(lambda: not kube.list("ReservationSet"), "its set has gone")
    said = teams.book("vision", "second", 8, soon(0), 600)
    assert (said["status"], said["reason"]) == ("False", "OverLimit") and "owner" in said["message"]
    teams.run("vision", "delete", "pod", "owner")
    teams.answer("vision", "second", "Confirmed")


def test_an_overstayer_makes_way_for_another_team_under_a_shared_limit(kube, teams):
    teams.set_up(2, "vision", "speech")
    share_a_parent(teams, 8, "vision", "speech")
    teams.book("vision", "early", 8, start := soon(0), 6)
    assert teams.book("speech", "late", 8, start + 8, 600)["status"] == "True"
    start_owner(teams, "vision", "overstayer")
    start_owner(teams, "speech", "next")
    events = kube.audit.pod_events()
    left = next((at for at, fact, _ in events if fact.name == "overstayer" and fact.leaving), None)
    assert left and start + 8 <= left <= next(at for at, fact, _ in events if fact.name == "next")


def test_an_extension_ends_where_the_limit_is_booked(kube, expect, teams):
    teams.set_up(2, "vision", limit=8)
    end, labels = soon(5), {"dibs.dev/queue": "vision"}
    kube.create(reservation("r", {GPU: 8}, labels=labels, expires=instant(end)))
    expect.reaches("r", "Available")
    assert teams.book("vision", "lab", 8, end + 5, 600)["status"] == "True"
    kube.patch("Reservation", "r", {"spec": {"expires": instant(end + 3600)}})

    teams.answer("vision", "lab", "Available", "Ready", seconds=30)
    assert time.time() > end + 3
    expect.reaches("r", "Expired", "ExtensionCutShort")
    assert expect.status("r")["expiresAt"] == instant(end + 3)


def test_a_member_in_use_does_not_grow_in_status_alone(teams):
    teams.set_up(1, "vision")
    teams.book("vision", "lab", 2, soon(0), 600, each=2, allocateOnce=False)
    start_owner(teams, "vision", "first", 2)
    path = "/spec/tasks/0/template/spec/containers/0/resources"
    grow = [{"op": "replace", "path": path, "value": {"limits": {GPU: 8}}}]
    assert not teams.run(
        "vision", "patch", "booking", "lab", "--type=json", "-p", json.dumps(grow)
    ).returncode
    assert "cannot become larger" in teams.answer("vision", "lab", "EditRefused")["message"]
    assert teams.status("vision", "lab")["booked"] == {GPU: "2"}


def test_one_limit_covers_the_gpus_of_a_device_plugin_and_of_dra(kube, gpus, teams):
    def warning():
        return condition(kube.get("ReservationQueue", "vision"), "Warning")

    teams.set_up(1, "vision", limit=8)
    gpus.add_node("dra", 2)
    until(lambda: warning().get("reason") == "UnlimitedDevices", "the queue tells of the gap")
    assert GPU_CLASS + OF_CLASS in warning()["message"]

    kube.patch("DeviceClass", GPU_CLASS, {"metadata": {"annotations": {"dibs.dev/counts-as": GPU}}})
    until(lambda: not warning(), "the gap is closed")
    assert teams.book("vision", "plugin", 8, soon(0), 600)["status"] == "True"
    teams.apply("vision", claim_template("one", namespace="vision"))
    teams.apply("vision", booking("dra", task("w", 1, {}, template=claiming("one")), namespace="vision"))
    assert f"It needs {GPU} 1" in teams.answer("vision", "dra", "OverLimit")["message"]
