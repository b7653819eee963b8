"""`dibs why` and `dibs top` for a team that sees only its namespace."""

import asyncio
import json

import pytest
from typer.testing import CliRunner

from dibs.api import names
from dibs.cli import connection, snapshot
from dibs.cli.main import app
from dibs.cli.top import usage
from dibs.cli.top import view as top_view
from dibs.cli.why import bookings, sets_and_queues, view, workloads
from dibs.cluster.client import ApiError, Client
from dibs.model.custom_resource import instant
from tests.builders import booking, pod, reservation_set, task, workload
from tests.fake.bookings import GPU, Teams, book, gpus, window
from tests.fake.cluster import START, FakeCluster

WINDOW = {"start": instant(START + 60), "end": instant(START + 3660)}


def said(**conditions):
    """Each is a reason, which is also the type if it is True."""
    listed = [
        {"type": kind, "status": str(reason == kind), "reason": reason, "message": "Because"}
        for kind, reason in conditions.items()
    ]
    return {"conditions": listed, "window": WINDOW}


def team(status, **spec):
    cluster = FakeCluster()
    seen = snapshot.Snapshot(cluster.cache, [], [], "default", snapshot.note_reservations(cluster.cache))
    cluster.add(booking("b", task("t", 2, {"cpu": 4}), allocateOnce=False, **spec) | {"status": status})
    return cluster, seen


def joined(name, reservation, end=START + 3660):
    allocated = {"name": reservation, "uid": "r", "set": "s", "queue": "q", "start": 1, "end": end}
    notes = {names.ALLOCATED: json.dumps(allocated), names.OWNER_UID: name}
    return pod(name, {"cpu": 3}, nodeName="n1", annotations=notes)


def why(cluster, seen, manifest):
    cluster.add(manifest)
    return view.of_pod(bookings.of_pod(seen, cluster.objects[manifest["metadata"]["name"]], START)).plain


@pytest.mark.parametrize(
    ("status", "requests", "saying"),
    [
        ({}, None, "but it has no answer yet"),
        (said(Confirmed="NoRoom"), None, "but it is not confirmed (NoRoom): Because"),
        (said(Confirmed="Confirmed"), None, f"but its window starts at {WINDOW['start']}"),
        (said(Confirmed="Confirmed"), {"memory": "1Gi"}, "reserves nothing that the pod requests"),
        (
            said(Confirmed="Confirmed", Assembled="Assembled"),
            None,
            "booking b, and its scheduler, default-scheduler, has not answered",
        ),
        (
            said(Confirmed="Confirmed", Assembled="Assembled") | {"available": 0},
            None,
            "none of its members is left",
        ),
    ],
)
def test_what_keeps_a_pod_out_of_a_booking(status, requests, saying):
    assert saying in why(*team(status), pod("p", requests))


def test_a_pod_that_has_only_a_shared_claim_is_not_said_to_request_nothing():
    made = pod("p", {}, nodeName="n1", resourceClaims=[{"name": "gpu", "resourceClaimName": "ours"}])
    assert "nothing but the devices of the claim ours" in why(*team({}), made)


def test_a_pod_that_is_no_owner_learns_the_rule():
    shown = why(*team({}, owners=[{"labelSelector": {"matchLabels": {"app": "a"}}}]), pod("p"))
    assert "no booking of this namespace" in shown and "wants label app=a" in shown


def test_a_pod_names_its_booking_but_no_reservation_of_anyone_else():
    cluster, seen = team({})
    assert "owner of booking b" in why(
        cluster, seen, joined("in", f"{cluster.cache.bookings['b'].set_name}-t-0")
    )
    assert "secret" not in why(cluster, seen, joined("out", "secret"))


def test_top_and_why_count_the_pods_of_a_booking_until_they_go():
    counts = {"inUse": 1, "currentWindow": WINDOW, "tasks": [{"name": "t", "replicas": 2, "available": 2}]}
    cluster, seen = team(said(Confirmed="Confirmed", Ready="Available") | counts)
    made = cluster.cache.bookings["b"]
    cluster.add(joined("in", f"{made.set_name}-t-0"), joined("out", "other"), pod("waits"))

    report = usage.with_bookings(seen, None, START)
    assert report["bookings"][0]["resources"] == {
        "cpu": {"total": "8", "used": "3", "held": "5", "missing": "0"}
    }
    assert "reservations." not in top_view.render(report, START).plain
    told = bookings.of_booking(seen, made, START)
    assert [each["pod"] for each in (*told["owners"], *told["waiting"])] == ["default/in", "default/waits"]
    assert "True (Confirmed): Because" in view.of_booking(told).plain

    cluster.delete("in")
    assert (seen.owners(made), list(seen.reservation_of)) == ([], ["out"])


def test_a_booking_that_cannot_be_used_is_still_explained():
    cluster, seen = team(said(Confirmed="InvalidSpec"), replenish=True)
    assert (
        "InvalidSpec" in view.of_booking(bookings.of_booking(seen, cluster.cache.bookings["b"], START)).plain
    )
    assert "InvalidSpec" in top_view.render(usage.with_bookings(seen, None, START), START).plain
    assert "spec.replenish" in why(cluster, seen, pod("p"))


def test_the_administrators_top_lists_a_booking_once_and_its_members_with_their_nodes():
    teams = Teams(2)
    teams.add(book("train", 8, 0, 1), reservation_set("plain", gpus(8)))
    teams.settle()
    seen = snapshot.Snapshot(teams.cache, [], [], "", snapshot.note_reservations(teams.cache))
    report = usage.with_bookings(seen, None, START)
    assert [each["booking"] for each in report["sets"]] == ["train", ""]
    rows = [line.split()[0] for line in top_view.render(report, START).plain.splitlines() if line]
    assert rows[rows.index("BOOKING") :][:5] == ["BOOKING", "a/train", "SET", "plain", "RESERVATION"]


def test_top_and_why_show_owners_that_overstay():
    cluster, seen = team(said(Confirmed="Confirmed", Ready="Expired") | {"phase": "Expired"})
    made, after = cluster.cache.bookings["b"], START + 4000
    assert usage.with_bookings(seen, None, after)["bookings"] == []
    cluster.add(late := joined("late", f"{made.set_name}-t-0-abcde", end=START))
    row = top_view.render(usage.with_bookings(seen, None, after), after).plain.splitlines()[1]
    assert "1 overstaying" in row and row.endswith("ended")
    assert "1 of its owners run past its end" in view.of_booking(bookings.of_booking(seen, made, after)).plain
    assert bookings.OVERSTAYS in why(cluster, seen, late)


def test_top_counts_what_is_held_beside_a_member_in_use_on_a_cordoned_node():
    teams = Teams(2)
    teams.ask(book("x", 16, 0, 1, allocateOnce=False))
    teams.patch(teams.join("owner"), spec={"unschedulable": True})
    teams.settle()
    seen = snapshot.Snapshot(teams.cache, [], [], "", {})
    (row,) = usage.with_bookings(seen, None, START)["bookings"]
    assert row["resources"][GPU] == {"total": "16", "used": "8", "held": "8", "missing": "0"}


def test_why_names_the_devices_that_a_pod_needs_beyond_a_member():
    cluster, seen = team(said(Confirmed="Confirmed", Assembled="Assembled"))
    assert f"needs {GPU} 2 more than a member has" in why(cluster, seen, pod("p", {"cpu": 1, GPU: 2}))


@pytest.mark.parametrize(
    ("reason", "shown"),
    [("Confirmed", "ends in 1h1m"), ("CapacityLost", "ends in 1h1m"), ("TooLong", " -"), ("NoRoom", " -")],
)
def test_top_counts_down_to_no_end_for_a_refused_booking(reason, shown):
    _, seen = team(said(Confirmed=reason))
    row = top_view.render(usage.with_bookings(seen, None, START), START).plain.splitlines()[1]
    assert row.rstrip().endswith(shown)


def test_why_says_once_that_an_unprotected_pod_is_outside():
    lapsed = {"type": names.PROTECTED, "status": "False", "reason": "OutsideReservation"}
    manifest = pod("p", nodeName="n1", priorityClassName=names.OWNER_CLASS)
    manifest["status"] = {"phase": "Running", "conditions": [lapsed]}
    assert (
        "It was bound to n1, outside any reservation, so the class dibs-owner does not protect it. "
        in why(*team({}), manifest)
    )


def explained(cluster, seen):
    return view.of_booking(bookings.of_booking(seen, cluster.cache.bookings["b"], START)).plain


@pytest.mark.parametrize(("reason", "label"), [("Blocked", "Blocked:"), ("MayOverstay", "Risk:")])
def test_why_says_blocked_only_of_a_booking_that_is(reason, label):
    lines = explained(*team(said(Blocked=reason))).splitlines()
    assert [line.split()[0] for line in lines if "Because" in line] == [label]


@pytest.mark.parametrize(("reason", "warns"), [("Confirmed", False), ("CapacityLost", True)])
def test_why_promises_no_start_to_a_booking_that_has_lost_its_room(reason, warns):
    assert ("No room is booked" in explained(*team(said(Confirmed=reason, Ready="Scheduled")))) == warns


def test_why_states_no_amount_for_a_template_that_cannot_be_read():
    cluster, seen = team({}, schedule=window(1, 1), idleTimeout="soon")
    assert "Task:" in explained(cluster, seen) and "Each reserves" not in explained(cluster, seen)


def test_why_writes_the_times_of_a_set_as_those_of_a_booking():
    teams = Teams(1)
    teams.ask(reservation_set("s", gpus(8), schedule=window(5, 1), ttl="10h"))
    shown = view.of_set(sets_and_queues.of_set(teams.cache, teams.cache.sets["s"], START)).plain
    timed = [line for line in shown.splitlines() if line.startswith(("Next window", "Expires"))]
    assert [" 2027-01-1" in line and ":00Z" not in line for line in timed] == [True, True]


def test_a_pod_that_waits_beside_an_open_booking_is_told_the_cause():
    cluster, seen = team(said(Confirmed="Confirmed", Assembled="Assembled"))
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "No memory"}
    stuck = pod("p", {"cpu": 3}) | {"status": {"conditions": [refusal]}}
    assert (
        "Verdict:        It waits. It matches the owners of booking b, but cannot be placed: No memory"
        in why(cluster, seen, stuck)
    )
    cluster.add(*(joined(name, f"{cluster.cache.bookings['b'].set_name}-t-0") for name in ("one", "two")))
    shown = why(cluster, seen, pod("third", {"cpu": 3}))
    assert "too little of it is left: the pod needs cpu 1 more. Among the pods that use it: one, two" in shown
    assert "--private" in shown
    assert "open to it" not in shown


class Refusing(Client):
    """The API server, for a user with no right outside one namespace and no right to make pods."""

    def __init__(self):
        pass

    async def call(self, *_, **__):
        raise ApiError(403, "reservations.scheduling.koordinator.sh is forbidden")


@pytest.mark.parametrize(
    ("edit", "verdict"),
    [
        ({"spec": {"suspend": True}}, "The Job is suspended, so it makes no pod until it is resumed"),
        ({"spec": {"parallelism": 0}}, "The Job is scaled to 0"),
        ({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}, "The Job has finished"),
        ({}, "The Job has no pod now"),
    ],
)
def test_a_job_without_pods_is_told_why_and_that_its_booking_is_open(edit, verdict):
    cluster, seen = team(said(Confirmed="Confirmed", Assembled="Assembled"))
    cluster.add(workload("Job", "train", pod("p")))
    cluster.patch("train", **edit)
    visit = connection.Connection(Refusing(), "default")
    shown = view.of_workload(asyncio.run(workloads.of_workload(visit, seen, cluster.objects["train"]))).plain
    assert verdict in shown and "If created now: Booking b is open to it" in shown


@pytest.mark.parametrize(
    "target", ["rsvq/ml", "queue/ml", "rsvset/s", "set/s", "rsv/r", "maint/m", "maintenance/m"]
)
def test_a_team_is_told_what_to_ask_in_place_of_a_kind_that_it_may_not_read(target, monkeypatch):
    visit = connection.Connection(Refusing(), "default")
    monkeypatch.setattr(connection, "run", lambda explain, *_: asyncio.run(explain(visit)))
    done = CliRunner().invoke(app, ["why", target])
    assert done.exit_code == 1 and done.stderr.startswith("dibs: you may not ")
    assert "ask an administrator. `dibs " in done.stderr and "forbidden" not in done.stderr


def test_top_shows_a_lost_window():
    status = said(Confirmed="Confirmed", Ready="Scheduled")
    status["conditions"][0]["reason"] = "WindowLost"
    _, seen = team(status)
    assert "Scheduled, WindowLost" in top_view.render(usage.with_bookings(seen, None, START), START).plain
