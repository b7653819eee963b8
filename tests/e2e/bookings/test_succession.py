"""The edge between two windows on a real control plane, while a pod waits for their GPUs."""

import pytest

from tests.harness.booking_teams import GPU, soon

pytestmark = pytest.mark.slow


def test_the_next_window_starts_while_kube_scheduler_is_stalled(kube, expect, teams):
    teams.set_up(1, "early", "late")
    teams.book("early", "train", 8, start := soon(0), 3600, at_end="Evict", allocateOnce=False)
    teams.submit("early", "owner", 4, terminationGracePeriodSeconds=1)
    expect.runs("owner", "early")
    expect.stranger("waiting", {GPU: 1})

    kube.control_plane.scheduler.pause()
    edge = soon(3)
    kube.patch("Booking", "train", {"spec": {"schedule": {"duration": f"{edge - start}s"}}}, "early")
    teams.book("late", "train", 8, edge, 3600)
    teams.submit("late", "next")
    expect.runs("next", "late")

    kube.control_plane.scheduler.resume()
    expect.stranger("later", {GPU: 1})
    assert not {"waiting", "later"} & set(kube.audit.bound())
