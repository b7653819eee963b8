"""A set lets go of no room that is still wanted."""

import time

import pytest

from dibs.model.custom_resource import instant
from tests.builders import owner, reservation_set, task
from tests.fake.cluster import affinity
from tests.harness.expect import S
from tests.harness.waiting import until

REQUIRES_RESERVATION = {S + "reservation-affinity": "{}"}


def members(kube):
    return {each["metadata"]["name"] for each in kube.list("Reservation")}


def test_scaling_down_removes_idle_members_first(kube, expect, sets):
    kube.add_node("n1")
    kube.create(reservation_set("s", task(replicas=3), allocateOnce=False))
    sets.reaches("s", "Available")
    last = max(members(kube))
    assert expect.join(owner("o", annotations={S + "reservation-affinity": f'{{"name": "{last}"}}'})) == last

    kube.kubectl("scale", "rsvset/s", "--replicas=1")
    until(lambda: members(kube) == {last}, "only the member in use is left")
    sets.shows("s", replicas=1, available=1, pending=0)
    kube.kubectl("scale", "rsvset/s", "--replicas=2")
    sets.shows("s", replicas=2, available=2)
    assert len(members(kube)) == 2


@pytest.mark.parametrize("cpus", [3, 4, 2], ids=["same size", "larger", "smaller"])
def test_an_edit_of_the_template_hands_each_members_room_to_its_successor(kube, expect, sets, cpus):
    def work(size, version):
        made = task("work", 2, {"cpu": size}, template={"affinity": affinity("podAntiAffinity", "app")})
        made["template"]["metadata"] = {"labels": {"app": "app", "version": version}}
        return made

    for name in ("n1", "n2"):
        kube.add_node(name)
    kube.create(reservation_set("s", work(3, "1")))
    sets.reaches("s", "Available")
    old = members(kube)
    expect.stranger(requests={"cpu": 3}, priorityClassName=expect.priority(10, preempts=False))

    kube.patch("ReservationSet", "s", {"spec": {"tasks": [work(cpus, "2")]}})
    until(lambda: len(members(kube)) == 2 and not members(kube) & old, "the members are replaced")
    expect.holds(*((name, {"cpu": str(cpus)}) for name in ("n1", "n2")))
    sets.reaches("s", "Available")
    assert "stranger" not in kube.audit.bound()


def test_a_member_goes_on_into_a_window_that_overlaps_its_own(kube, expect, sets):
    kube.add_node("n1")
    # Windows start each minute, and this length ends one in a few seconds.
    seconds = 60 + (int(time.time()) + 5) % 60
    schedule = {"cron": "* * * * *", "timeZone": "UTC", "duration": f"{seconds}s"}
    kube.create(reservation_set("s", task(requests={"cpu": 4}), schedule=schedule))
    sets.reaches("s", "Available")
    first, window = members(kube), sets.status("s")["currentWindow"]
    expect.stranger(priorityClassName=expect.priority(10, preempts=False))

    until(lambda: sets.status("s")["currentWindow"] != window, "the next window has begun", 70)
    assert {expect.join(owner("o", {"cpu": 4}, annotations=REQUIRES_RESERVATION))} == first


def test_a_pod_that_waits_for_a_window_names_the_set_and_the_time(kube, expect, sets):
    start = instant(int(time.time()) + 3600)
    kube.create(reservation_set("night", schedule={"startsAt": start, "duration": "1h"}))
    sets.reaches("night", "Pending", "Scheduled")
    kube.create(owner("o", annotations=REQUIRES_RESERVATION))
    expect.waits("o", "WaitingForReservation", f"set night opens its next window at {start}")
