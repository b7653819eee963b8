"""ReservationSets: gangs, headroom and windows."""

import json
import time

import pytest

from dibs.api import names
from dibs.model.custom_resource import instant
from tests.builders import owner, pod, reservation_set, task, workload
from tests.harness.expect import condition
from tests.harness.waiting import until

REQUIRES_RESERVATION = {names.AFFINITY: "{}"}


def members(kube, name):
    found = kube.list("Reservation", labels={names.SET: name})
    return {each["metadata"]["name"]: each.get("status", {}).get("phase") for each in found}


def test_a_two_task_set_serves_a_pair_of_jobs_on_a_full_cluster(kube, expect, sets, terminal):
    for name in ("n1", "n2", "n3"):
        kube.add_node(name)
    tasks = (
        task("lead", 1, {"cpu": 4}, app="lead", nodeNames=["n3"]),
        task("work", 4, {"cpu": 2}, nodeNames=["n1", "n2"]),
    )
    expect.start(pod("resident", {"cpu": 1}, nodeName="n3"))
    kube.create(reservation_set("run", *tasks))
    sets.shows("run", available=4)
    assert "4 of 5 members are held" in sets.reaches("run", "Waiting", "Assembling")["message"]
    assert "n3 (needs 4, 3 left)" in terminal.out("dibs why rsvset/run")
    kube.delete("Pod", "resident", grace=0)
    kube.kubectl("wait", "--for=condition=Ready", "rsvset/run")
    assert kube.kubectl("get", "rsvset").stdout.splitlines()[1].split()[:6] == [
        "run",
        "Available",
        "Available",
        "5",
        "5",
        "0",
    ]
    assert "run" in terminal.out("dibs top")
    assert kube.operator.metrics()['dibs_reservation_sets{phase="Available"}'] == 1
    high = {"priorityClassName": expect.priority(1000)}  # for the owners too, or the stranger preempts those
    expect.stranger(**high)

    kube.create(workload("Job", "lead", pod("p", {"cpu": 4}, labels={"app": "lead"}, **high)))
    kube.create(workload("Job", "work", pod("p", {"cpu": 2}, labels={"app": "app"}, **high), 4))
    joined = {expect.joined(name) for name in expect.pods("lead", 1) + expect.pods("app", 4)}
    sets.reaches("run", "Succeeded")
    assert members(kube, "run") == dict.fromkeys(joined, "Succeeded")
    assert [(each["name"], each["used"]) for each in sets.status("run")["tasks"]] == [
        ("lead", 1),
        ("work", 4),
    ]
    expect.holds()
    assert not kube.get("Pod", "stranger")["spec"].get("nodeName")


def test_no_member_takes_an_owner_before_min_available_are_held(kube, expect, sets):
    kube.add_node("n1")
    kube.create(reservation_set("gang", task("work", 3, {"cpu": 4}), minAvailable=2))
    sets.reaches("gang", "Waiting", "Assembling")
    kube.create(owner("o", {"cpu": 4}, annotations=REQUIRES_RESERVATION))
    expect.waits("o", "WaitingForReservation", "set")

    kube.add_node("n2")
    assert expect.joined("o") in members(kube, "gang")
    sets.shows("gang", phase="Available", available=1, used=1, pending=1)


def test_a_gang_that_cannot_fit_gives_everything_back_and_tries_again(kube, expect, sets):
    kube.add_node("busy")
    expect.start(pod("resident", {"cpu": 4}))
    kube.add_node("n1")
    kube.create(reservation_set("gang", task("work", 2, {"cpu": 4}), assemblyTimeout="2s"))
    sets.reaches("gang", "Waiting", "Assembling")
    kube.create(pod("stranger", {"cpu": 4}))

    assert "Insufficient cpu" in sets.reaches("gang", "Pending", "AssemblyTimedOut")["message"]
    assert expect.runs("stranger") == "n1"
    expect.holds()
    assert members(kube, "gang") == {}
    kube.patch("ReservationSet", "gang", {"spec": {"assemblyTimeout": "1m"}})
    kube.add_node("n2", resources={"cpu": 8})
    sets.reaches("gang", "Available", seconds=30)

    kube.kubectl("scale", "rsvset/gang", "--replicas=3")
    sets.reaches("gang", "Available", "Shortfall")
    sets.shows("gang", available=2, assemblingSince=None)


@pytest.mark.parametrize("winner", ["older", "urgent"])
def test_of_two_gangs_that_each_need_most_of_the_cluster_one_completes(kube, expect, sets, winner):
    """Each starts with a part of the room, and needs all of it."""
    kube.add_node("busy")  # Without it, they would be too big for the cluster.
    expect.start(pod("resident", {"cpu": 4}))
    kube.add_node("n1", resources={"cpu": 2})
    kube.create(reservation_set("older", task("work", 3, {"cpu": 2}), assemblyTimeout="0"))
    sets.shows("older", available=1, pending=2)
    kube.add_node("n3", resources={"cpu": 4}, taints=[{"key": "new", "effect": "NoSchedule"}])
    template = {"tolerations": [{"operator": "Exists"}]}
    if winner == "urgent":
        template["priorityClassName"] = expect.priority(10)
    kube.create(
        reservation_set("urgent", task("work", 3, {"cpu": 2}, template=template), assemblyTimeout="0")
    )
    sets.shows("urgent", **{"available": 3} if winner == "urgent" else {"available": 2, "pending": 1})
    kube.patch("Node", "n3", {"spec": {"taints": None}})

    sets.reaches(winner, "Available", seconds=30)
    (loser,) = {"older", "urgent"} - {winner}
    assert f"for set {winner}" in sets.event(loser, "Yielded")
    sets.shows(loser, available=0)


def test_a_restart_during_assembly_loses_nothing(kube, expect, sets):
    kube.add_node("busy")
    expect.start(pod("resident", {"cpu": 4}))
    kube.add_node("n1")
    kube.create(reservation_set("gang", task("work", 24, {"cpu": "250m"})))
    until(lambda: kube.list("Reservation"), "the first member exists")
    kube.operator.kill()
    early = set(members(kube, "gang"))
    kube.operator.start()
    sets.shows("gang", phase="Waiting", available=16, pending=8)
    holds, since = {each["metadata"]["uid"] for each in expect.own_pods("hold")}, sets.status("gang")

    kube.operator.kill()
    kube.operator.start()
    assert sets.status("gang")["assemblingSince"] == since["assemblingSince"]
    kube.add_node("n2")
    sets.reaches("gang", "Available")
    assert len(members(kube, "gang")) == 24 and early <= set(members(kube, "gang"))
    assert len(holds & {each["metadata"]["uid"] for each in expect.own_pods("hold")}) >= 16


def test_a_used_member_is_not_made_again_but_a_deleted_idle_one_is(kube, expect, sets):
    kube.add_node("n1")
    kube.create(reservation_set("pair", task("work", 2)))
    sets.reaches("pair", "Available")
    used = expect.join(owner("o"))
    sets.shows("pair", used=1, available=1)

    kube.kubectl("delete", "rsv", "--all")
    until(lambda: list(members(kube, "pair").values()) == ["Available"], "one member is back")
    sets.shows("pair", used=1, available=1, pending=0)
    assert used not in members(kube, "pair")
    kube.delete("ReservationSet", "pair")
    expect.holds()
    assert expect.runs("o") == "n1"


def test_headroom_is_replenished_scaled_and_edited(kube, expect, sets):
    kube.add_node("n1", resources={"cpu": 8})
    kube.apply(reservation_set("spare", task("work", 2), replenish=True, ttl="0"))
    sets.reaches("spare", "Available")
    for name in ("o1", "o2", "o3"):
        assert expect.join(owner(name, annotations=REQUIRES_RESERVATION))
    expect.holds(*[("n1", {"cpu": "1"})] * 2)

    for replicas in (3, 0, 1):
        kube.kubectl("scale", "rsvset/spare", f"--replicas={replicas}")
        sets.shows("spare", phase="Available", replicas=replicas, available=replicas)
        expect.holds(*[("n1", {"cpu": "1"})] * replicas)
    kube.apply(reservation_set("spare", task("work", 2, {"cpu": 2}), replenish=True, ttl="0"))
    expect.holds(("n1", {"cpu": "2"}))
    kube.apply(reservation_set("spare", task("work", 2, {"cpu": 2}), app="new", replenish=True, ttl="0"))
    assert expect.join(owner("o4", app="new", annotations=REQUIRES_RESERVATION))

    kube.patch("ReservationSet", "spare", {"spec": {"ttl": "1s"}})
    sets.reaches("spare", "Expired")
    expect.holds()


def test_a_window_holds_from_its_lead_time_warns_at_its_start_and_frees_at_its_end(kube, expect, sets):
    kube.add_node("n1")
    start = int(time.time()) + 5
    schedule = {"startsAt": instant(start), "leadTime": "3s", "duration": "3s"}
    kube.create(reservation_set("night", task("work", 3, {"cpu": 2}), minAvailable=2, schedule=schedule))
    sets.reaches("night", "Pending", "Scheduled")
    assert sets.status("night")["nextWindow"] == {"start": instant(start), "end": instant(start + 3)}

    sets.reaches("night", "Available")
    assert min(each["metadata"]["creationTimestamp"] for each in kube.list("Reservation")) >= instant(
        start - 3
    )
    sets.event("night", "NotWhole", "2 of 3")
    assert time.time() >= start
    assert expect.join(owner("o", {"cpu": 2}))
    sets.reaches("night", "Expired")
    assert time.time() >= start + 3
    expect.holds()
    assert expect.runs("o") == "n1"


def test_a_set_that_cannot_be_used_says_why_and_stalls_no_other(kube, sets):
    kube.add_node("n1")
    never = {"cron": "0 0 31 2 *", "timeZone": "UTC", "duration": "1h"}
    kube.create(reservation_set("never", schedule=never))
    kube.create(reservation_set("good"))
    assert "spec.schedule.cron" in sets.reaches("never", "Pending", "InvalidSpec")["message"]
    sets.reaches("good", "Available")

    kube.patch("ReservationSet", "never", {"spec": {"schedule": {"cron": "* * * * *"}}})
    sets.reaches("never", "Available")
    assert condition(kube.get("ReservationSet", "never"), "Assembled")["status"] == "True"
    assert json.loads(sets.dibs("why", "rsvset/never", "-o", "json"))["nextWindow"]
