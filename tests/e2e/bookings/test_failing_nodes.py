"""Booked nodes that die or reboot, while strangers wait for their GPUs."""

import pytest

from tests.builders import pod
from tests.harness.booking_teams import GPU, soon
from tests.harness.expect import HOLDS
from tests.harness.waiting import until

pytestmark = pytest.mark.slow


def set_status(kube, node, **status):
    kube.patch("Node", node, {"status": status}, subresource="status")


def test_a_retry_runs_on_the_spare_while_the_pod_on_the_dead_node_is_terminating(kube, expect, teams):
    teams.set_up(2, "vision", limit=8)
    teams.book("vision", "train", 8, soon(0), 600, allocateOnce=False)
    teams.submit("vision", "first")
    dead = expect.runs("first", "vision")

    kube.patch("Node", dead, {"metadata": {"labels": {"dibs.dev/simulated": None}}})
    set_status(kube, dead, conditions=[{"type": "Ready", "status": "Unknown"}])
    until(
        lambda: {hold["spec"]["nodeName"] for hold in expect.own_pods("hold")} - {dead}, "the spare is held"
    )
    kube.delete("Pod", "first", "vision")
    teams.submit("vision", "retry")

    assert expect.runs("retry", "vision") != dead
    assert "deletionTimestamp" in kube.get("Pod", "first", "vision")["metadata"]
    teams.answer("vision", "train", "Confirmed")
    kube.delete("Pod", "first", "vision", grace=0)


def test_gpus_that_return_after_a_reboot_go_to_the_booking_and_to_no_stranger(kube, expect, teams):
    teams.set_up(1, "vision", limit=8)
    teams.book("vision", "lab", 8, soon(0), 600, allocateOnce=False)
    teams.answer("vision", "lab", "Available", "Ready")
    kube.create(pod("stranger", {GPU: 1}))
    (hold,) = expect.own_pods("hold")

    set_status(kube, "n1", allocatable={GPU: "0"})
    failed = {"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError"}}
    kube.patch("Pod", hold["metadata"]["name"], failed, HOLDS, "status")
    teams.answer("vision", "lab", "CapacityLost")
    until(lambda: expect.own_pods("bridge"), "the node is closed")

    set_status(kube, "n1", allocatable={GPU: "7"})
    teams.submit("vision", "mine", 7)
    expect.runs("mine", "vision")
    set_status(kube, "n1", allocatable={GPU: "8"})
    teams.answer("vision", "lab", "Available", "Ready")
    assert "nodeName" not in kube.get("Pod", "stranger")["spec"]
