"""Getting lent room back."""

import asyncio
import itertools
from functools import partial

import pytest

from tests import builders
from tests.faults.batches import faults
from tests.faults.batches.lab import play
from tests.lending.scene import GPU, GRACE, LENDS, WITHIN, Scene, played
from tests.weeks import manifests
from tests.weeks.rules import HOSTNAME, REQUIRED


@played
async def test_an_owner_that_fits_beside_the_borrowers_evicts_none_and_does_not_wait(scene):
    await scene.lent_out(1, 1)
    await scene.owner("o", 2)
    await scene.rest(lambda: scene.node("o"))
    assert (scene.evicted, scene.waited("o") < 1) == ([], True)


@pytest.mark.parametrize(
    ("sizes", "needs", "victims"),
    [
        ((1, 1, 1, 1), 1, ["b3"]),
        ((1, 1, 1), 3, ["b1", "b2"]),
        ((2, 1, 1), 2, ["b0"]),
        ((3, 1), 1, ["b1"]),
        ((4,), 1, ["b0"]),
    ],
)
@played
async def test_the_fewest_and_newest_borrowers_go(scene, sizes, needs, victims):
    await scene.lent_out(*sizes)
    await scene.owner("o", needs)
    await scene.lab.until(lambda: "its room is lent, and comes back within 30s" in scene.why("o"))
    await scene.rest(lambda: scene.node("o"))
    assert scene.evicted == victims
    assert GRACE <= scene.waited("o") < GRACE + 1
    assert not scene.node("stranger")


@played
async def test_the_lowest_priority_goes_first(scene):
    await scene.lent_out()
    for name, rank in (("b-low", "low"), ("b-high", "high")):
        await scene.borrower(name, 2, priorityClassName=rank)
        await scene.rest(partial(scene.lender, name))
    await scene.owner("o", 2)
    await scene.rest(lambda: scene.node("o"))
    assert scene.evicted == ["b-low"]


@played
async def test_a_borrower_goes_for_the_cpu_that_an_owner_needs_of_the_node(scene):
    await scene.lent_out()
    await scene.borrower("b0", 1, cpu=16)
    await scene.rest(lambda: scene.lender("b0"))
    scene.lab.audit.allow("needless-eviction")  # The auditor knows only the reserved resources.
    await scene.create(builders.pod("web", {"cpu": 12}))
    await scene.owner("o", 1, cpu=8)
    await scene.rest(lambda: scene.node("o"))
    assert scene.evicted == ["b0"]


@played
async def test_a_later_owner_passes_one_that_waits_if_that_does_not_delay_it(scene):
    await scene.lent_out(3)
    await scene.owner("first", 2)
    await asyncio.sleep(15)
    await scene.owner("second", 1)
    await scene.rest(lambda: scene.node("first"))
    assert scene.waited("second") < 1


@played
async def test_a_later_owner_does_not_take_the_room_that_an_earlier_one_counts_on(scene):
    await scene.lent_out(1, 1, 1)
    await scene.owner("first", 2)
    await asyncio.sleep(15)
    await scene.owner("second", 1)
    await scene.rest(lambda: scene.node("first") and scene.node("second"))
    assert max(scene.waited("first"), scene.waited("second")) <= WITHIN
    assert scene.evicted == ["b1", "b2"]


@played
async def test_no_waiting_borrower_gets_the_room_that_comes_back_for_an_owner(scene):
    await scene.lent_out(1, 1, 1)
    await scene.borrower("b-quick", annotations=None)
    await scene.rest(lambda: scene.lender("b-quick"))
    await scene.borrower("waiting", priorityClassName="high")
    await scene.owner("o", 4)
    await scene.rest(lambda: scene.node("o"))
    assert not scene.node("waiting")


@played
async def test_all_members_of_a_gang_get_their_room_back_at_once(scene):
    scene.add_nodes(3)
    rsvset = builders.reservation_set("s", builders.task("work", 3, {GPU: 4}))
    rsvset["metadata"]["annotations"] = LENDS
    scene.lab.create(rsvset)
    await asyncio.sleep(5)
    for number in range(6):
        await scene.borrower(f"b{number}", 2)
    await scene.rest(lambda: all(scene.lender(f"b{number}") for number in range(6)))
    for number in range(3):
        await scene.owner(f"o{number}", 4)
    await scene.rest(lambda: all(scene.node(f"o{number}") for number in range(3)))
    assert max(scene.waited(f"o{number}") for number in range(3)) < GRACE + 1


@pytest.mark.parametrize("budgets", [1, 2])
@played
async def test_neither_a_budget_nor_a_label_keeps_a_borrower_in(scene, budgets):
    await scene.lent_out(4)
    labels = {"dibs.dev/borrow": None, "scheduling.koordinator.sh/disable-preemptible": "true", "keep": "me"}
    scene.server.patch("pods", scene.pod("b0"), metadata={"labels": labels})
    for number in range(budgets):
        spec = {"minAvailable": 1, "selector": {"matchLabels": {"keep": "me"}}}
        scene.lab.create(manifests.thing("PodDisruptionBudget", f"keep-{number}", "default", spec=spec))
    await scene.rest()
    await scene.owner("o", 4)
    await scene.rest(lambda: scene.node("o"))
    assert scene.waited("o") <= WITHIN


@played
async def test_a_deletion_with_a_long_grace_period_does_not_keep_the_room(scene):
    await scene.lent_out(4)
    scene.lab.delete("Pod", "b0", grace=3000)
    await asyncio.sleep(2)
    await scene.owner("o", 4)
    await scene.rest(lambda: scene.node("o"))
    assert scene.waited("o") <= WITHIN


@played
async def test_a_shorter_time_holds_for_the_borrowers_that_are_there(scene):
    await scene.lent_out(4)
    shorter = {"annotations": {"dibs.dev/reclaim-within": "10s"}}
    scene.server.patch("reservations", scene.server.find("reservations", "r"), metadata=shorter)
    await scene.rest(lambda: scene.status()["reclaimWithin"] == "10s")
    assert scene.evicted == []
    await scene.owner("o", 4)
    await scene.rest(lambda: scene.node("o"))
    assert scene.waited("o") <= 10


@played
async def test_a_reservation_that_stops_lending_takes_its_room_back(scene):
    await scene.lent_out(2, 2)
    off = {"annotations": dict.fromkeys(LENDS)}
    scene.server.patch("reservations", scene.server.find("reservations", "r"), metadata=off)
    await scene.lab.until(lambda: scene.status().get("reclaimWithin") == f"{GRACE + 3}s")
    await scene.rest(lambda: "reclaimWithin" not in scene.status())
    assert (scene.evicted, scene.node("stranger")) == (["b0", "b1"], None)


@played
async def test_an_owner_that_repels_a_borrower_gets_rid_of_it(scene):
    await scene.lent_out(1, 1)
    scene.server.patch("pods", scene.pod("b0"), metadata={"labels": {"tier": "batch"}})
    scene.lab.audit.allow("needless-eviction")  # The auditor knows only amounts.
    apart = {"labelSelector": {"matchLabels": {"tier": "batch"}}, "topologyKey": HOSTNAME}
    await scene.owner("o", 1, affinity={"podAntiAffinity": {REQUIRED: [apart]}})
    await scene.rest(lambda: scene.node("o"))
    assert (scene.evicted, scene.pod("b0")) == (["b0"], None)


@played
async def test_owners_that_do_not_all_have_a_pod_slot_do_not_block_each_other(scene):
    scene.add_nodes(pods=2)
    await scene.reserve()
    await scene.borrower("b0", 4)
    await scene.rest(lambda: scene.lender("b0"))
    for name in ("o1", "o2"):
        await scene.owner(name)
    await scene.rest(lambda: scene.node("o1"))


@pytest.mark.parametrize("borrowed_cpus", [0, 4])
@played
async def test_no_stranger_takes_the_cpu_that_a_waiting_owner_needs_of_the_node(scene, borrowed_cpus):
    await scene.lent_out()
    await scene.borrower("b0", 4, cpu=borrowed_cpus)
    await scene.rest(lambda: scene.lender("b0"))
    await scene.owner("o", 4, cpu=10)
    await asyncio.sleep(5)
    await scene.create(builders.pod("web", {"cpu": 8}))
    await scene.rest(lambda: scene.node("o"))


@played
async def test_an_owner_that_comes_shortly_before_the_end_still_gets_its_room(scene):
    began = scene.now
    await scene.lent_out(4, ttl="60s")
    await asyncio.sleep(began + 50 - scene.now)
    await scene.owner("o", 4)
    await scene.rest(lambda: scene.status()["phase"] == "Expired")
    assert (scene.node("o"), scene.node("stranger")) == ("n0", None)


@played
async def test_an_owner_that_cannot_be_bound_does_not_evict_one_borrower_after_another(scene):
    await scene.lent_out(4)
    scene.lab.unbindable.add("o")
    for name in ("b1", "b2"):
        await scene.borrower(name, 4, annotations=None)
    await scene.owner("o", 4)
    end = scene.now + 100
    await scene.lab.until(lambda: scene.now > end)
    assert scene.evicted == ["b0"]


@played
async def test_a_replacement_evicts_nobody_for_room_that_the_owner_before_it_gives_up(scene):
    await scene.lent_out(2)
    await scene.owner("first", 2, terminationGracePeriodSeconds=5)
    await scene.rest(lambda: scene.node("first"))
    scene.server.patch("reservations", scene.server.find("reservations", "r"), spec={"allocatePolicy": None})
    scene.lab.delete("Pod", "first")
    await scene.owner("retry", 2)
    await scene.rest(lambda: scene.node("retry"))
    assert scene.evicted == []


@played
async def test_after_a_restart_each_owner_gets_the_room_that_was_freed_for_it(scene):
    scene.add_nodes(2)
    for name in ("one", "two"):
        await scene.reserve(name)
    for name, gpus in (("b0", 4), ("b1", 1), ("b2", 3)):
        await scene.borrower(name, gpus)
        await scene.rest(partial(scene.lender, name))
    await scene.owner("big", 4)
    await asyncio.sleep(1)
    await scene.owner("small", 1, priorityClassName="high")
    await asyncio.sleep(15)
    scene.lab.kill()
    await scene.rest(lambda: scene.node("big") and scene.node("small"))
    assert (scene.evicted, scene.waited("big") <= WITHIN) == (["b0", "b2"], True)


async def reserve_devices(scene):
    scene.add_nodes(gpus=0)
    selectors = [{"cel": {"expression": f'device.driver == "{manifests.DRIVER}"'}}]
    scene.lab.create(manifests.thing("DeviceClass", manifests.DRIVER, spec={"selectors": selectors}))
    scene.lab.create(next(manifests.slices("n0", "big")))
    for count in (1, 2, 4, 6):
        scene.lab.create(builders.claim_template(f"gpus-{count}", builders.device_request(count)))
    await scene.reserve(gpus={}, template=builders.claiming("gpus-6"))


@played
async def test_devices_that_another_pod_keeps_through_a_borrowers_claim_are_a_shortfall(scene):
    await reserve_devices(scene)
    await scene.borrower("b0", 0, **builders.claiming("gpus-2"))
    await scene.rest(lambda: scene.lender("b0"))
    (made,) = scene.pod("b0")["status"]["resourceClaimStatuses"]
    claim = scene.server.find("resourceclaims", made["resourceClaimName"], "default")
    sharer = scene.lab.create(builders.pod("sharer", {}, nodeName="n0"))
    consumer = {"resource": "pods", "name": "sharer", "uid": sharer["metadata"]["uid"]}
    scene.server.patch(
        "resourceclaims", claim, status={"reservedFor": [*claim["status"]["reservedFor"], consumer]}
    )
    await asyncio.sleep(5)
    assert (scene.ready()["reason"], scene.status().get("lent")) == ("Shortfall", None)


@played
async def test_devices_that_dra_serves_are_lent_and_come_back(scene):
    await reserve_devices(scene)
    await scene.create(builders.pod("stranger", {}, **builders.claiming("gpus-1")))
    for name in ("b0", "b1"):
        await scene.borrower(name, 0, **builders.claiming("gpus-2"))
        await scene.rest(partial(scene.lender, name))
        await asyncio.sleep(1)
    assert list(scene.status()["lent"].values()) == ["4"]
    await scene.owner("o", 0, **builders.claiming("gpus-4"))
    await scene.rest(lambda: scene.node("o"))
    assert (scene.evicted, scene.node("stranger")) == (["b1"], None)
    assert scene.waited("o") <= WITHIN


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize("fault", [faults.kill, faults.fail, faults.lose_reply])
def test_a_fault_at_any_write_of_a_loan_and_its_return_is_repaired(fault, once):
    async def script(number, lab):
        scene = Scene(lab)
        await scene.lent_out(allocateOnce=once)
        lab.writes.clear()
        lab.faults[number] = partial(fault, lab, scene)
        for name in ("b0", "b1"):
            await scene.borrower(name, 2)
        await scene.rest(lambda: scene.lender("b0") and scene.lender("b1"))
        assert not scene.node("stranger"), lab.report("a stranger got in")
        await scene.owner("o", 2)
        await scene.rest(lambda: scene.node("o"))
        assert (len(scene.evicted), scene.node("stranger")) == (1, None), lab.report("the wrong pods went")
        assert scene.waited("o") <= WITHIN
        return not lab.faults

    last = next(number for number in itertools.count(1) if not play(partial(script, number), seed=number))
    assert last > 15
