"""Booking as users who have only a Role, on 24 GPUs."""

import json

from dibs.api import names
from dibs.model.custom_resource import instant
from tests.builders import pod, reservation, reservation_set, task
from tests.harness.booking_teams import GPU, soon
from tests.harness.expect import condition
from tests.harness.waiting import until

HOUR = 3600


def test_the_first_gets_a_yes_and_an_overlap_or_too_much_gets_a_no(kube, expect, teams):
    teams.set_up(3, "vision", "speech")
    tuesday = soon(100 * HOUR)
    assert teams.book("vision", "first", 16, tuesday, 8 * HOUR, lead=300)["status"] == "True"
    no = teams.book("speech", "second", 16, tuesday + HOUR, 8 * HOUR, lead=4 * HOUR)
    assert (no["status"], no["reason"]) == ("False", "NoRoom") and f"short of {GPU} 8" in no["message"]
    assert teams.status("speech", "second")["firstFreeAt"] == instant(tuesday + 12 * HOUR)
    assert teams.book("speech", "huge", 160, tuesday, HOUR)["reason"] == "NoRoom"
    assert "firstFreeAt" not in teams.status("speech", "huge")
    expect.event("second", "NoRoom")
    assert "NoRoom" in teams.run("speech", "get", "events").stdout
    assert "NoRoom" in teams.run("speech", "get", "bookings").stdout

    for node in ("n1", "n2", "n3"):
        expect.start(pod(f"on-{node}", {GPU: 1}, namespace="vision", nodeName=node))
    assert "on-n" in teams.answer("vision", "first", "PodsInTheWay", "Blocked")["message"]
    for node in ("n1", "n2", "n3"):
        kube.delete("Pod", f"on-{node}", "vision", grace=0)
    until(lambda: not condition(kube.get("Booking", "first", "vision"), "Blocked"), "nothing blocks it")

    kube.create(reservation("endless", {GPU: 8}, ttl="0s"))
    expect.reaches("endless", "Available")
    kube.create(reservation("greedy", {GPU: 8}, ttl="0s", allocateOnce=False))
    until(
        lambda: "booked before" in expect.reaches("greedy", "Pending", "Unschedulable")["message"],
        "it says why",
    )
    kube.delete("Reservation", "greedy")
    kube.create(reservation("headroom", {GPU: 8}, ttl="0s"))
    expect.reaches("headroom", "Available")
    expect.shows("headroom", heldUntil=instant(tuesday - 300))
    kube.delete("Reservation", "headroom")

    teams.book("vision", "next", 16, tuesday + 20 * HOUR, HOUR)
    for hours, reason in ((9, "Confirmed"), (30, "EditRefused")):
        longer = json.dumps({"spec": {"schedule": {"duration": f"{hours}h"}}})
        assert teams.run("vision", "patch", "booking/first", "--type=merge", "-p", longer).returncode == 0
        teams.answer("vision", "first", reason)
        assert teams.status("vision", "first")["window"]["end"] == instant(tuesday + 9 * HOUR)

    assert teams.run("vision", "delete", "booking/first").returncode == 0
    teams.answer("speech", "second", "Confirmed")
    (node, _) = json.loads(stored(kube, "second")["metadata"]["annotations"][names.CONFIRMATION])["nodes"][
        "work"
    ]
    kube.patch("Node", node, {"spec": {"taints": [{"key": "other", "effect": "NoSchedule"}]}})
    assert teams.answer("speech", "second", "CapacityLost")["status"] == "False"
    kube.patch("Node", node, {"spec": {"taints": None}})
    teams.answer("speech", "second", "Confirmed")


def stored(kube, booking):
    return kube.list("ReservationSet", labels={names.BOOKING: booking})[0]


def test_a_team_touches_and_names_nothing_of_anothers(kube, expect, teams):
    teams.set_up(1, "vision", "speech")
    teams.book("vision", "ours", 8, soon(0), HOUR, allocateOnce=False)
    teams.answer("vision", "ours", "Available", "Ready")
    theirs = stored(kube, "ours")["metadata"]["name"]
    for words in (
        ("-n", "vision", "get", "booking/ours"),
        ("-n", "vision", "delete", "booking/ours"),
        ("get", "rsvset", theirs),
        ("get", "reservations"),
    ):
        assert "orbidden" in teams.run("speech", *words).stderr
    reaching = teams.manifest("speech", "x", 8, soon(HOUR), HOUR)
    reaching["spec"]["tasks"][0]["template"]["metadata"] = {"namespace": "vision"}
    owned = teams.manifest("speech", "x", 8, soon(HOUR), HOUR, owners=[{"object": {"namespace": "vision"}}])
    for manifest in (reaching, owned):
        assert "confined to its own" in teams.run("speech", "create", "-f-", manifest=manifest).stderr
    teams.book("speech", "own", 8, soon(2 * HOUR), HOUR, owners=[{"labelSelector": {}, "object": None}])
    forged = (
        "patch",
        "booking/own",
        "--subresource=status",
        "--type=merge",
        "-p",
        '{"status":{"queue":"x"}}',
    )
    assert "orbidden" in teams.run("speech", *forged).stderr

    teams.submit("speech", "intruder")
    expect.waits("intruder", "WaitingForReservation", namespace="speech")
    teams.submit("vision", "train", 4)
    assert expect.joined("train", "vision")
    assert kube.get("Pod", "train", "vision")["spec"]["priorityClassName"] == names.OWNER_CLASS

    kube.delete("Namespace", "vision")
    until(lambda: not kube.get("ReservationSet", theirs), "the set has gone with the namespace", 30)
    expect.holds()


def test_an_editor_of_sets_cannot_forge_a_confirmation(kube, teams):
    teams.set_up(1, "vision")
    kube.kubectl(
        "create", "clusterrolebinding", "sets", "--clusterrole=dibs-reservation-editor", "--user=vision"
    )
    try:
        schedule = {"startsAt": instant(soon(HOUR)), "duration": "1h"}
        made = reservation_set("plain", task(requests={GPU: 8}), schedule=schedule)
        until(lambda: not teams.run("vision", "apply", "-f-", manifest=made).returncode, "it may make sets")
        until(lambda: condition(kube.get("ReservationSet", "plain"), "Confirmed"), "it has its place")
        refused = teams.run("vision", "annotate", "--overwrite", "rsvset/plain", f"{names.CONFIRMATION}={{}}")
        assert "only dibs" in refused.stderr
        assert (
            "edit the Booking"
            in teams.run("vision", "label", "rsvset/plain", f"{names.BOOKING_UID}=x").stderr
        )
        assert teams.run("vision", "label", "rsvset/plain", "other=x").returncode == 0
    finally:
        kube.kubectl("delete", "clusterrolebinding/sets")
