"""A reservation and its owners get no device that a taint blocks, be it from a slice or from a rule."""

import asyncio

import pytest

from dibs.cli.why import reports
from dibs.cluster import kinds
from dibs.cluster.client import ApiError
from dibs.cluster.informers import Informers
from dibs.sandbox.nodes import devices
from tests.builders import claim_template, claiming, device_request, owner, reservation, taint_rule
from tests.fake.dra import DraSimulation
from tests.harness.gpus import INSISTS


def reserving(gpus, *first):
    sim = DraSimulation(gpus)
    sim.add(*first, claim_template("one"), reservation("r", template=claiming("one")))
    sim.settle()
    return sim


def device_of(sim, name):
    return [result["device"] for result in sim.cache.devices.claims[f"default/{name}-gpu"].results]


@pytest.mark.parametrize("effect", ["None", "FromALaterVersion"])
def test_a_taint_that_only_informs_changes_nothing(effect):
    sim, (gpu,) = reserving(1), devices.resource_slice("n1", 1)["spec"]["devices"]
    sim.patch("s", spec={"devices": [gpu | {"taints": [{"key": "xid", "value": "13", "effect": effect}]}]})
    sim.add(taint_rule("noted", "None"))
    assert (sim.settle(), sim.phase()) == ([], ("Available", "Available", "n1"))
    sim.add_with_gpu(owner("o"))
    sim.settle()
    assert device_of(sim, "o") == ["gpu-0"]


def test_an_owner_does_not_get_a_device_that_a_rule_has_tainted():
    sim = reserving(1)
    sim.add(taint_rule("ecc", device="gpu-0"))
    sim.add_with_gpu(owner("o", annotations=INSISTS))
    sim.settle()
    assert sim.phase()[1] == "NodeUnavailable" and "has the taint {example.com/ecc: }" in sim.message("r")
    assert (device_of(sim, "o"), sim.cache.pods["o"].node) == ([], "")
    sim.delete("ecc")
    sim.settle()
    assert (device_of(sim, "o"), sim.cache.pods["o"].node) == (["gpu-0"], "n1")


def test_a_held_device_that_a_rule_taints_is_replaced():
    sim = reserving(2)
    sim.add(taint_rule("ecc", device="gpu-0"))
    sim.settle()
    assert (sim.held(), sim.phase()[1]) == (["gpu-1"], "Available")


def test_a_rule_that_comes_during_a_handover_stops_it():
    sim = reserving(2)
    sim.add_with_gpu(owner("o", annotations=INSISTS))
    while not sim.cache.devices.claims["default/o-gpu"].marked:
        assert sim.step()
    sim.add(taint_rule("ecc", device="gpu-0"))
    sim.settle()
    assert device_of(sim, "o") != ["gpu-0"]
    sim.restart()  # It ends the back-off of a pod that was turned away.
    sim.settle()
    assert device_of(sim, "o") == ["gpu-1"]


def test_dibs_rests_while_kube_scheduler_keeps_choosing_a_tainted_device():
    sim = DraSimulation(2)
    sim.scheduler_knows_rules = False
    sim.add(
        taint_rule("ecc", device="gpu-0"), claim_template("one"), reservation("r", template=claiming("one"))
    )
    sim.settle()
    assert sim.phase()[:2] == ("Pending", "HoldRefused")
    assert "gpu-0, which has the taint {example.com/ecc: }" in sim.message("r")


def test_why_names_the_taint_unless_the_claim_tolerates_it():
    sim = reserving(1, taint_rule("ecc", device="gpu-0"))
    (group,) = reports.of_reservation(sim.cache, "r", sim.now)["nodes"]
    assert group["objection"] == "with tainted devices"
    assert group["nodes"][0]["detail"].startswith(
        "gpu.example.com/n1/gpu-0 has the taint {example.com/ecc: }"
    )
    sim.add(claim_template("one", device_request(tolerations=[{"operator": "Exists"}])))
    (group,) = reports.of_reservation(sim.cache, "r", sim.now)["nodes"]
    assert not group["objection"]


@pytest.mark.parametrize("version", ["v1", "v1beta2", "v1alpha3"])
def test_the_rules_are_read_in_the_version_that_is_served(version):
    class Server:
        async def pages(self, path, *_):
            if path != f"/apis/resource.k8s.io/{version}/devicetaintrules":
                raise ApiError(404, "not found")
            rule = taint_rule("ecc") | {"metadata": {"name": "ecc", "resourceVersion": "1"}}
            yield {"metadata": {"resourceVersion": "1"}, "items": [rule]}

    sim = DraSimulation(1)
    asyncio.run(Informers(Server(), sim.cache).list_once(kinds.TAINT_RULES))
    (taints,) = sim.cache.nodes["n1"].devices.values()
    assert [taint["key"] for taint in taints] == ["example.com/ecc"]
