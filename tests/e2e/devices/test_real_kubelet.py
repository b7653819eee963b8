"""Handovers and loans of devices on a node whose kubelet is real, with a stranger waiting."""

from dibs.sandbox.nodes import devices
from tests.builders import claim_template, claiming, device_request, owner, room_borrower
from tests.harness.expect import at_once
from tests.harness.real_node.dra_driver import Driver
from tests.harness.waiting import until

QUICK = {"terminationGracePeriodSeconds": 1, "automountServiceAccountToken": False}


def test_each_owner_runs_with_a_reserved_device_and_none_is_prepared_twice(
    kube, expect, gpus, real_node, plugins_registry
):
    with Driver(kube, plugins_registry) as driver:
        until(driver.registered.is_set, "the driver is registered", 30)
        kube.create(devices.resource_slice(real_node, 10))
        kube.create(claim_template("five", device_request(5)))
        for name in "ab":
            gpus.reserve(name, "five", {"cpu": "500m"}, allocateOnce=False)
        reserved = gpus.held()
        gpus.stranger(**QUICK)

        for wave in range(2):
            # Each wave waits for the one before, so a device changes hands as soon as it can.
            names = [f"o{wave}-{slot}" for slot in range(10)]
            notes = {"scheduling.koordinator.sh/reservation-affinity": "{}"}
            fields = {"annotations": notes, **claiming("one"), **QUICK}
            at_once(kube.create, [owner(name, {"cpu": "100m"}, **fields) for name in names])
            for name in names:
                expect.runs(name, seconds=60)
            prepared = {
                claim["metadata"]["uid"]: gpus.of(name) for name in names for claim in gpus.claims_of(name)
            }
            assert (
                prepared == driver.prepared and sorted(device for (device,) in prepared.values()) == reserved
            )
            at_once(lambda name: kube.delete("Pod", name), names)

        until(lambda: gpus.held() == reserved, "all are held again", 60)
        assert (driver.prepared, driver.clashes) == ({}, [])
        assert [claim.rpartition("-c0-")[0][:9] for claim, _ in driver.history] == ["default/o"] * 20
    assert "stranger" not in kube.audit.bound()


def test_a_lent_device_is_prepared_for_its_borrower_and_then_for_the_owner(
    kube, expect, gpus, real_node, plugins_registry
):
    with Driver(kube, plugins_registry) as driver:
        until(driver.registered.is_set, "the driver is registered", 30)
        kube.create(devices.resource_slice(real_node, 2))
        gpus.reserve(
            "r", "two", {"cpu": "500m"}, allocateOnce=False, annotations={"dibs.dev/reclaim-within": "15s"}
        )
        reserved = gpus.held()
        gpus.stranger(**QUICK)
        for name in ("older", "newer"):
            fields = {"automountServiceAccountToken": False, **claiming("one")}
            kube.create(room_borrower(name, {"cpu": "100m"}, grace=1, **fields))
            expect.runs(name, seconds=60)
        assert sorted(device for (device,) in driver.prepared.values()) == reserved

        kube.create(owner("o", {"cpu": "100m"}, **claiming("one"), **QUICK))
        expect.runs("o", seconds=60)
        (evicted,) = kube.audit.evicted().keys() & {"older", "newer"}
        (staying,) = {"older", "newer"} - {evicted}
        assert sorted([*gpus.of("o"), *gpus.of(staying)]) == reserved

        at_once(lambda name: kube.delete("Pod", name), ["o", staying])
        until(lambda: gpus.held() == reserved, "both are held again", 60)
        assert (driver.prepared, driver.clashes) == ({}, [])
    assert "stranger" not in kube.audit.bound()
