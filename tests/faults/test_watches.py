"""The operator's view of the cluster is late, has gaps, or stops."""

import time

import pytest

from tests.builders import owner, reservation
from tests.harness.proxy import DROP, GONE, HOLD
from tests.harness.waiting import until

QUICK_WATCHES = {"cluster.watching.WATCH_SECONDS": 1, "cluster.watching.RELIST_SECONDS": 2}
LATE_SECONDS = 20


@pytest.mark.slow
def test_deletions_in_the_gap_before_a_410_are_noticed(kube, scene, proxy, launch):
    launch({"cluster.watching.RELIST_SECONDS": 2})
    kube.add_node("n1", resources={"cpu": 3})
    for name in ("deleted", "loses-hold", "loses-owner"):
        scene.reserve(name, app=name, allocateOnce=False)
    scene.join(owner("o", app="loses-owner"))
    kube.audit.settle()
    (hold,) = (
        pod["metadata"] for pod in scene.own_pods() if pod["metadata"]["name"].startswith("loses-hold")
    )

    gaps = [
        proxy.always(lambda call, kind=kind: (call.sort, call.resource) == ("watch", kind), HOLD)
        for kind in ("pods", "reservations")
    ]
    proxy.cut("pods", "reservations")
    for gap in gaps:
        gap.wait()
    kube.delete("Reservation", "deleted")
    kube.delete("Pod", "o", grace=0)
    kube.audit.sabotage(hold["uid"])
    kube.delete("Pod", hold["name"], hold["namespace"], grace=0)
    assert kube.audit.untidy()

    proxy.release(GONE)
    kube.audit.settle()
    scene.holds(("n1", {"cpu": "1"}), ("n1", {"cpu": "1"}))
    known = kube.operator.metrics
    until(lambda: sum(n for name, n in known().items() if "dibs_reservations{" in name) == 2, "two are known")


@pytest.mark.slow
def test_watches_that_go_silent_in_mid_handover_are_replaced(proxy, launch, lanes):
    launch(QUICK_WATCHES)
    lanes.lay([1, 3])
    lanes.hold()
    proxy.silence()
    silent = set(proxy.watches)
    proxy.release()

    lanes.finish()
    until(lambda: not silent & set(proxy.watches), "the operator has given up on every silent watch")


@pytest.mark.slow
def test_nothing_is_decided_while_the_pod_list_is_late_and_bridges_outlast_a_scheduler(
    kube, proxy, launch, lanes
):
    launch()
    lanes.lay()
    lanes.hold()
    kube.operator.kill()
    proxy.release(DROP)

    late, start = proxy.after(lambda c: (c.sort, c.path) == ("list", "/api/v1/pods"), HOLD), time.monotonic()
    launch(wait=False)
    asked = late.wait()
    kube.control_plane.scheduler.restart()
    until(lambda: proxy.writes(start) or time.monotonic() > asked.at + LATE_SECONDS, "it is late", 30)
    assert not proxy.writes(start, ("write", "lease", "event"))
    assert (kube.operator.answers("/healthz"), kube.operator.answers("/readyz")) == (True, False)

    late.release()
    lanes.finish()


@pytest.mark.slow
def test_the_api_server_and_the_scheduler_may_restart_in_mid_handover(kube, proxy, launch, lanes):
    launch()
    lanes.lay([1, 2, 3, 4])
    lanes.hold()
    kube.control_plane.api_server.kill()
    proxy.release(DROP)
    kube.control_plane.scheduler.kill()
    kube.control_plane.api_server.start()
    kube.control_plane.scheduler.start()

    lanes.finish()
    assert kube.operator.running


@pytest.mark.slow
def test_a_restart_on_a_quiet_cluster_writes_nothing(kube, scene, proxy, launch, lanes):
    launch()
    lanes.lay([1])
    lanes.begin()
    lanes.finish()
    kube.create(reservation("too-big", {"cpu": 99}, app="none"))
    kube.create(owner("homeless", {"cpu": 99}))
    scene.reaches("too-big", "Pending", "Unschedulable")
    scene.waits("homeless", "WaitingForNode", "Insufficient cpu")
    scene.event("homeless", "WaitingForNode")
    kube.operator.stop()

    start = time.monotonic()
    launch()
    # By the second renewal, every grace period of a new leader is over.
    until(lambda: len(proxy.writes(start, ["lease"])) > 2, "the Lease is renewed twice")
    assert not list(map(str, proxy.writes(start, ("write", "event"))))
