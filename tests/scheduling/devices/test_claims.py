"""Claims that have alternatives, and claims that pods share by name."""

import pytest

from dibs.model import amounts, steering
from dibs.model.devices import requests
from dibs.scheduling.pod import routing
from tests.builders import (
    GPU_CLASS,
    claim_template,
    claiming,
    device_request,
    first_available,
    owner,
    pod,
    reservation,
    resource_claim,
)
from tests.fake.dra import DraSimulation
from tests.harness.gpus import GPUS, INSISTS

EITHER = first_available(device_request(2, name="a"), device_request(name="b"))


def allocation(sim, claim):
    return sim.objects[claim].get("status", {}).get("allocation", {}).get("devices")


def reserving(template, *first):
    sim = DraSimulation(gpus=3)
    sim.add(*first, reservation("r", {"cpu": 2}, template=template, allocateOnce=False))
    sim.settle()
    return sim


def test_an_owner_gets_its_first_alternative_and_gives_it_back():
    sim = reserving(claiming("either"), claim_template("either", EITHER))
    assert sim.held() == ["gpu-0", "gpu-1"]
    sim.add(resource_claim("own", EITHER), owner("o", **claiming(shared="own")))
    sim.settle()
    given = allocation(sim, "own")
    assert [(each["request"], each["device"]) for each in given["results"]] == [
        ("gpu/a", g) for g in sim.gpus[:2]
    ]
    sim.delete("o")
    sim.settle()
    assert (sim.held(), allocation(sim, "own")) == (["gpu-0", "gpu-1"], None)


@pytest.mark.parametrize(
    ("names", "is_tied"), [([], True), (["gpu"], True), (["gpu/a"], True), (["gpu/b"], False)]
)
def test_a_constraint_holds_for_the_alternatives_that_it_names(names, is_tied):
    stated = {
        "requests": [EITHER],
        "constraints": [{"matchAttribute": "example.com/numa", "requests": names}],
    }
    (group,) = requests.parse(stated).groups
    assert [each.places for each in group.constraints] == [(0,)] * is_tied


def test_a_running_pod_counts_with_the_alternative_that_it_has():
    sim, result = (
        DraSimulation(gpus=3),
        {"request": "gpu/b", "driver": GPU_CLASS, "pool": "n1", "device": "gpu-2"},
    )
    status = {"allocation": {"devices": {"results": [result]}}, "reservedFor": [{"uid": "p"}]}
    sim.add(resource_claim("own", EITHER) | {"status": status}, pod("p", {}, nodeName="n1"))
    assert sim.cache.devices.with_claims([sim.cache.pods["p"]]) == {GPUS: amounts.ONE}


@pytest.mark.parametrize("marks", [{}, {"annotations": INSISTS}, {"labels": {"dibs.dev/booking": "b"}}])
def test_a_pod_with_alternatives_is_routed_only_if_it_would_never_need_a_stand_in(marks):
    sim = reserving(claiming("either"), claim_template("either", EITHER), resource_claim("own", EITHER))
    sim.add(owner("o", schedulerName="default-scheduler", **marks, **claiming(shared="own")))
    route = routing.decide(sim.cache, sim.cache.pods["o"], lambda _: (), sim.now)
    assert (route.to_dibs, "first alternative" in route.warning) == (bool(marks), not marks)


def test_the_pods_that_share_a_claim_get_the_one_device_that_is_reserved_for_it():
    sim = reserving(claiming(shared="ours"), resource_claim("ours"))
    assert (sim.held(), allocation(sim, "ours")) == (["gpu-0"], None)
    sim.add(*(owner(name, **claiming(shared="ours")) for name in "ab"))
    sim.settle()
    assert [sim.cache.pods[name].holder for name in "ab"] == ["r", "r"]
    assert (sim.held(), sim.cache.devices.claims["default/ours"].devices) == ([], [f"{GPU_CLASS}/n1/gpu-0"])
    assert sim.phase()[1] == "Available"
    for name in "ab":
        sim.delete(name)
    sim.settle()
    assert (sim.held(), allocation(sim, "ours"), sim.phase()[1]) == (["gpu-0"], None, "Available")


def in_use_elsewhere(sim):
    sim.patch(
        "ours", status={"allocation": {"nodeSelector": {"nodeSelectorTerms": [steering.by_name("In", "n2")]}}}
    )
    sim.settle()
    assert "ResourceClaim default/ours has devices from elsewhere" in sim.message("r")


def test_no_device_is_held_for_a_shared_claim_that_has_its_own():
    sim = DraSimulation(gpus=1)
    sim.add(resource_claim("ours"), reservation("r", template=claiming(shared="ours")))
    in_use_elsewhere(sim)
    assert (sim.held(), sim.own_pods(), sim.phase()[1]) == ([], [], "UnusableClaimTemplate")
    sim.patch("ours", status=None)
    sim.settle()
    assert (sim.held(), sim.phase()[1]) == (["gpu-0"], "Available")


def test_a_reservation_is_not_ready_while_its_shared_claim_is_in_use_elsewhere():
    sim = reserving(claiming(shared="ours"), resource_claim("ours"))
    in_use_elsewhere(sim)
    assert (sim.held(), sim.phase()[1]) == (["gpu-0"], "NodeUnavailable")
    sim.patch("ours", status=None)
    sim.settle()
    assert sim.phase()[1] == "Available"
