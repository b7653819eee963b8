"""Many that wait alike, on the real control plane: each is served once a change lets it."""

import pytest

from dibs.control.controllers.scheduling_queue import DETAILED
from dibs.scheduling.plans.set_plan import BATCH
from dibs.scheduling.pod.schedule import NONE_FITS
from tests.builders import owner, pod, reservation, reservation_set, task
from tests.harness.expect import S, at_once
from tests.harness.waiting import until

REQUIRES_RESERVATION = {S + "reservation-affinity": "{}"}


def test_one_more_reservation_rewrites_only_the_first_pods_and_room_serves_them_all(kube, expect):
    count = 2 * DETAILED
    at_once(kube.create, [reservation(f"r{i}") for i in range(count)])
    for i in range(count):
        kube.create(owner(f"p{i}", annotations=REQUIRES_RESERVATION))
    expect.waits("p0", "WaitingForReservation", f"{count} not available")
    expect.waits(last := f"p{count - 1}", "WaitingForReservation", NONE_FITS)
    version = kube.get("Pod", last)["metadata"]["resourceVersion"]

    kube.create(reservation("one-more"))
    expect.waits("p0", "WaitingForReservation", f"{count + 1} not available")
    assert kube.get("Pod", last)["metadata"]["resourceVersion"] == version

    kube.add_node("n1", resources={"cpu": count})
    assert len({expect.joined(f"p{i}") for i in range(count)} - {None}) == count


@pytest.mark.slow
def test_gatherers_that_are_alike_each_close_a_node_once_they_can(kube, expect):
    names = [f"n{i}" for i in range(5)]
    for name in names:
        kube.add_node(name, resources={"cpu": 4})
        expect.start(pod(f"on-{name}", {"cpu": 4}, nodeName=name))
    for name in names:
        kube.create(
            reservation(f"r-{name}", {"cpu": 4}, preAllocation=True, template={"nodeSelector": {"a": "b"}})
        )
    for name in names:
        expect.reaches(f"r-{name}", "Pending", "Unschedulable")

    for name in names:
        kube.patch("Node", name, {"metadata": {"labels": {"a": "b"}}})
    for name in names:
        expect.reaches(f"r-{name}", "Waiting", "Gathering")


@pytest.mark.slow
def test_a_large_set_that_is_deleted_makes_at_most_one_more_batch(kube):
    def made():
        return {each["metadata"]["uid"] for each in kube.list("Reservation")}

    kube.create(reservation_set("big", task(replicas=5000)))
    until(made, "it has its first members")
    kube.api.call("DELETE", kube.path("ReservationSet", "big"))
    before, since = made(), set()
    until(lambda: since.update(found := made()) or not found, "its members are gone", 90)
    assert len(since - before) <= BATCH
