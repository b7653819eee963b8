"""Who gets lent room, and who is told why not."""

import asyncio

import pytest

from tests import builders
from tests.harness.facts import condition
from tests.lending.scene import GPU, LENDS, played
from tests.weeks import manifests
from tests.weeks.rules import HOSTNAME, REQUIRED

APART = {"labelSelector": {"matchLabels": {"app": "app"}}, "topologyKey": HOSTNAME}


@played
async def test_a_borrower_gets_idle_room_and_the_status_says_so(scene):
    await scene.lent_out(1, 2)
    status = scene.status()
    assert (status["lent"], status["reclaimWithin"]) == ({GPU: "3"}, "30s")
    assert status["usage"] == f"{GPU} 0/4 (3 lent)"
    assert "an owner may wait up to 30s" in scene.ready()["message"]
    assert "currentOwners" not in status
    assert not scene.node("stranger")


@played
async def test_a_borrower_runs_outside_if_it_can_and_its_class_does_not_protect_it_there(scene):
    scene.add_nodes(gpus=5)
    await scene.reserve()
    await scene.borrower("b0")
    await scene.rest(lambda: condition(scene.pod("b0"), "dibs.dev/Protected").get("reason") == "NotBorrowing")
    assert scene.node("b0")
    assert not scene.lender("b0")
    assert "does not protect" not in scene.why("b0")


@pytest.mark.parametrize("annotations", [None, {"dibs.dev/reclaim-within": "0s"}])
@played
async def test_nothing_is_lent_unless_that_is_asked_for(scene, annotations):
    scene.add_nodes()
    await scene.reserve(annotations=annotations)
    await scene.borrower("b0")
    await scene.rest(lambda: "Insufficient" in scene.why("b0"))
    assert "priorityClassName" not in scene.pod("b0")["spec"]
    assert "reclaimWithin" not in scene.status()


@played
async def test_a_queue_lends_all_that_is_in_it_and_its_descendants_unless_an_annotation_differs(scene):
    scene.add_nodes(2)
    scene.lab.create(builders.queue("elsewhere", reclaimWithin="1h"))
    scene.lab.create(builders.queue("all"))
    scene.lab.create(builders.queue("team", parent="all"))
    await scene.reserve(
        "kept", annotations={"dibs.dev/reclaim-within": "0"}, labels={"dibs.dev/queue": "team"}
    )
    await scene.reserve(annotations=None, labels={"dibs.dev/queue": "team"})
    for name in ("b0", "b1"):
        await scene.borrower(name, 4)
    await scene.rest(lambda: "no reservation lends" in scene.why("b0"))
    queue = scene.server.find("reservationqueues", "all")
    scene.server.patch("reservationqueues", queue, spec={"reclaimWithin": "1m"})
    await scene.rest(lambda: scene.lender("b0") == "r")
    assert scene.status()["reclaimWithin"] == "60s"
    assert not scene.node("b1")


@played
async def test_an_ignored_pod_borrows_and_is_left_alone_while_nothing_lends(scene):
    def ignored(name):
        labels = {"app": "app", "scheduling.koordinator.sh/reservation-ignored": "true"}
        return builders.pod(name, {GPU: 1}, labels=labels, terminationGracePeriodSeconds=5)

    scene.add_nodes()
    await scene.reserve(annotations=None)
    await scene.create(ignored("early"))
    assert scene.pod("early")["spec"]["schedulerName"] == "default-scheduler"
    scene.server.patch(
        "reservations", scene.server.find("reservations", "r"), metadata={"annotations": LENDS}
    )
    await scene.rest(lambda: "Create it again" in scene.why("early"))
    await scene.create(ignored("late"))
    await scene.rest(lambda: scene.lender("late"))
    assert not scene.node("early")


@played
async def test_borrowers_are_served_by_priority_and_then_by_age(scene):
    scene.add_nodes(gpus=2)
    scene.lab.create(builders.queue("elsewhere", reclaimWithin="1h"))
    await scene.reserve(gpus=2, annotations=None)
    for name, rank in (("low", "low"), ("older", None), ("newer", None), ("high", "high")):
        await scene.borrower(name, priorityClassName=rank)
        await asyncio.sleep(1)
    scene.server.patch(
        "reservations", scene.server.find("reservations", "r"), metadata={"annotations": LENDS}
    )
    await scene.rest(lambda: scene.status().get("lent") == {GPU: "2"})
    assert {name for name in ("low", "older", "newer", "high") if scene.lender(name)} == {"high", "older"}


@played
async def test_borrowers_are_packed_so_that_whole_members_stay_free(scene):
    scene.add_nodes(3)
    rsvset = builders.reservation_set("s", builders.task("work", 3, {GPU: 4}), allocateOnce=False)
    rsvset["metadata"]["annotations"] = LENDS
    scene.lab.create(rsvset)
    await scene.rest(
        lambda: scene.server.find("reservationsets", "s").get("status", {}).get("available") == 3
    )
    names = [f"b{number}" for number in range(6)]
    for name in names:
        await scene.borrower(name)
    await scene.rest(lambda: scene.server.find("reservationsets", "s")["status"].get("lent") == {GPU: "6"})
    lenders = [*map(scene.lender, names)]
    assert sorted(map(lenders.count, set(lenders))) == [2, 4]
    rsvset = scene.server.find("reservationsets", "s")
    assert rsvset["status"]["lending"] == 2
    assert "may wait up to 30s" in condition(rsvset, "Ready")["message"]
    await scene.owner("o", 4)
    await scene.rest(lambda: scene.node("o"))
    assert (scene.evicted, scene.waited("o") < 1) == ([], True)


@played
async def test_a_borrower_does_not_use_up_a_reservation_for_one_owner(scene):
    await scene.lent_out(1, 1, allocateOnce=True)
    scene.lab.delete("Pod", "b0")
    await scene.rest(lambda: not scene.pod("b0"))
    assert (scene.status()["phase"], scene.node("stranger")) == ("Available", None)
    await scene.owner("o", 3)
    await scene.rest(lambda: scene.status()["phase"] == "Succeeded")
    assert scene.evicted == ["b0"]
    assert condition(scene.pod("b1"), "dibs.dev/Protected")["status"] == "False"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"grace": 28}, "grace period (it is 28s, and reclaim-within 30s allows 27s)"),
        ({"gpus": 5}, f"short of {GPU} (needs 5, 4 left)"),
        ({"cpu": 17}, "short of cpu"),
        ({"nodeSelector": {"pool": "other"}}, "node selector"),
        (builders.claiming(shared="ours"), "shares its ResourceClaim"),
        ({"affinity": {"podAntiAffinity": {REQUIRED: [APART]}}}, "anti-affinity could keep an owner out"),
    ],
)
@played
async def test_a_borrower_that_cannot_be_served_is_told_why(scene, fields, cause):
    scene.lab.create(builders.resource_claim("ours"))
    await scene.lent_out()
    await scene.borrower("b0", **fields)
    await asyncio.sleep(10)
    assert cause in scene.why("b0")
    assert not scene.node("b0")


@played
async def test_a_borrower_without_a_grace_period_gets_one_so_that_its_room_is_not_lost(scene):
    await scene.lent_out()
    await scene.borrower("b0", 4, grace=0)
    await scene.rest(lambda: scene.lender("b0"))
    scene.lab.delete("Pod", "b0")
    await scene.rest(lambda: not scene.pod("b0"))
    assert not scene.node("stranger")


@played
async def test_a_borrower_counts_against_no_queue(scene):
    scene.lab.create(builders.queue("team", {GPU: 4}, namespaces=["default"]))
    await scene.lent_out(4, labels={"dibs.dev/queue": "team"})
    scene.lab.delete("Reservation", "r")
    await asyncio.sleep(10)
    assert scene.server.find("reservationqueues", "team")["status"]["usage"] == f"{GPU} 0/4"
    assert (scene.node("b0"), scene.evicted) == ("n0", [])


@played
async def test_a_reservation_moves_off_a_cordoned_node_and_its_borrowers_run_on(scene):
    await scene.lent_out(4)
    scene.lab.delete("Pod", "stranger")
    scene.lab.add_node("spare", {}, {"cpu": 16, "pods": 110, GPU: 4})
    scene.server.patch("nodes", scene.server.find("nodes", "n0"), spec={"unschedulable": True})
    await scene.rest(lambda: scene.status().get("nodeName") == "spare" and not scene.lender("b0"))
    assert (scene.node("b0"), scene.evicted) == ("n0", [])


@played
async def test_an_edit_of_a_set_hands_lent_room_to_the_new_member(scene):
    scene.add_nodes()
    rsvset = builders.reservation_set("s", builders.task("work", 1, {GPU: 4}), allocateOnce=False)
    rsvset["metadata"]["annotations"] = LENDS
    scene.lab.create(rsvset)
    await scene.rest(
        lambda: scene.server.find("reservationsets", "s").get("status", {}).get("available") == 1
    )
    await scene.stranger()
    await scene.borrower("b0", 4)
    await scene.rest(lambda: scene.lender("b0"))
    old = scene.lender("b0")
    tasks = [builders.task("work", 1, {GPU: 4, "cpu": 1})]
    scene.server.patch("reservationsets", scene.server.find("reservationsets", "s"), spec={"tasks": tasks})
    await scene.rest(lambda: not scene.server.find("reservations", old) and not scene.pod("b0"))
    assert scene.server.find("reservationsets", "s")["status"]["available"] == 1
    assert not scene.node("stranger")


@played
async def test_a_former_borrower_that_is_adopted_becomes_an_owner(scene):
    await scene.lent_out(4)
    scene.lab.delete("Pod", "stranger")
    scene.lab.delete("Reservation", "r")
    scene.server.patch("pods", scene.pod("b0"), metadata={"labels": {"app": "mine"}})
    await asyncio.sleep(5)
    await scene.reserve("mine", app="mine", annotations={"dibs.dev/adopt": "all"})
    assert ([owner["name"] for owner in scene.status("mine")["currentOwners"]], scene.evicted) == (["b0"], [])


@played
async def test_no_former_borrower_is_preempted_for_a_pod_that_gets_room_which_came_free_with_its_own(scene):
    scene.add_nodes(2)
    for name in ("lender", "idle"):
        await scene.reserve(name, annotations=LENDS if name == "lender" else None)
    await scene.borrower("b0", 4)
    urgent = manifests.thing("PriorityClass", "urgent", value=5000, preemptionPolicy="PreemptLowerPriority")
    scene.lab.create(urgent)
    scene.lab.create(builders.pod("urgent", {GPU: 1}, priorityClassName="urgent"))
    await asyncio.sleep(10)
    assert scene.lender("b0")
    for name in ("lender", "idle"):
        scene.lab.delete("Reservation", name)
        await asyncio.sleep(0.2)
    await scene.rest(lambda: scene.node("urgent"))
    assert scene.evicted == []
