"""Which pods the webhook and the schedulers let into a booking, and what is kept for them."""

import pytest

from dibs.api import names
from tests.builders import pod
from tests.harness.booking_teams import GPU

pytestmark = pytest.mark.slow


def test_a_private_booking_keeps_its_gpus_and_their_share_for_the_pods_that_name_it(
    kube, expect, teams, terminal
):
    def submit(name, requests, **fields):
        kube.create(pod(name, requests, namespace="vision", **fields))

    kube.add_node("n1", resources={GPU: 8, "cpu": 8})
    teams.set_up(0, "vision")
    expect.start(pod("small", {"cpu": "100m"}))
    label = {"labels": {names.BOOKING: "train"}}
    submit("launcher", {"cpu": "200m"}, **label)
    expect.waits("launcher", "WaitingForReservation", "booking train does not exist", "vision")

    shown = terminal.out("dibs book -n vision --gpus 8 --for 1h --name train --private")
    assert "Its share of the nodes: cpu 7200m" in shown and f"with label {names.BOOKING}=train" in shown
    expect.runs("launcher", "vision")
    assert expect.joined("launcher", "vision")

    submit("notebook", {GPU: 1})
    expect.waits("notebook", namespace="vision")
    expect.stranger("greedy", {"cpu": 2})
    submit("worker", {GPU: 8, "cpu": 7}, **label)
    expect.runs("worker", "vision")
    assert expect.joined("worker", "vision")
