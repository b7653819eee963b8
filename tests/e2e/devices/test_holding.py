"""Devices that DRA serves: holding them, handing them over, and getting them back."""

import pytest

from tests.builders import (
    GPU_CLASS,
    claim_template,
    claiming,
    device_request,
    owner,
    pod,
    reservation,
    resource_claim,
)
from tests.harness.expect import HOLDS
from tests.harness.gpus import GPUS, INSISTS
from tests.harness.waiting import until

SAME_NUMA = [{"matchAttribute": f"{GPU_CLASS}/numa"}]
HIGH = f"device.attributes['{GPU_CLASS}'].index >= 2"


def config(**parameters):
    return [{"opaque": {"driver": GPU_CLASS, "parameters": parameters}}]


def test_an_owner_gets_the_very_devices_with_its_own_configuration(kube, expect, gpus):
    gpus.add_node("n1", 4)
    kube.patch("DeviceClass", GPU_CLASS, {"spec": {"config": config(of="class")}})
    kube.create(claim_template("kept", device_request(2, HIGH), config=config(of="reservation")))
    kube.create(claim_template("own", device_request(2, HIGH, name="mine"), config=config(of="owner")))
    gpus.reserve("r", "kept")
    expect.shows("r", allocatable={"cpu": "1", GPUS: "2"})
    (held,) = kube.list("ResourceClaim", HOLDS)
    assert gpus.held() == ["n1/gpu-2", "n1/gpu-3"] and "config" not in held["spec"]["devices"]
    assert all("resourceClaims" not in each["spec"] for each in expect.own_pods("hold"))

    assert gpus.join("o", "own", schedulerName=None) == "r"
    expect.reaches("r", "Succeeded")
    expect.shows("r", allocated={"cpu": "1", GPUS: "2"})
    gpus.none_left()
    (claim,) = gpus.claims_of("o")
    assert gpus.of("o") == ["n1/gpu-2", "n1/gpu-3"]
    assert claim["status"]["allocation"]["devices"]["config"] == [
        {"source": "FromClass", "requests": ["mine"], **config(of="class")[0]},
        {"source": "FromClaim", **config(of="owner")[0]},
    ]

    kube.delete("Pod", "o", grace=0)
    assert expect.start(pod("next", {}, **claiming("four"))) == "n1"


@pytest.mark.parametrize("requests", [{}, {"cpu": 2}], ids=["only devices", "with CPUs"])
def test_a_reusable_one_is_shared_out_and_gets_each_device_back(kube, expect, gpus, requests):
    gpus.add_node("n1", 2)
    kube.add_node("n2")
    gpus.reserve("r", "two", requests, allocateOnce=False)
    gpus.stranger()
    half = requests and {"cpu": 1}
    assert [gpus.join(name, "one", half) for name in "ab"] == ["r", "r"]
    kube.create(owner("c", half, annotations=INSISTS, **claiming("one")))
    expect.waits("c", "WaitingForReservation", f"short of {GPUS} (needs 1, 0 left)")

    left = gpus.of("a")
    kube.delete("Pod", "a")
    assert expect.joined("c") == "r" and gpus.of("c") == left

    for name in "bc":
        kube.delete("Pod", name, grace=0)
    gpus.holds("n1/gpu-0", "n1/gpu-1")
    kube.audit.settle()
    expect.reaches("r", "Available")
    assert "stranger" not in kube.audit.bound()

    kube.delete("Reservation", "r")
    expect.runs("stranger")
    gpus.none_left()


def test_what_the_one_owner_leaves_goes_to_a_stranger_that_waits(kube, expect, gpus):
    gpus.add_node("n1", 2)
    gpus.reserve("r", "two")
    expect.stranger(**claiming("one"))
    assert gpus.join("o", "one") == "r"
    expect.runs("stranger")


def test_an_owner_that_asks_for_other_devices_does_not_join_and_is_told_how(kube, expect, gpus):
    gpus.add_node("n1", 4)
    kube.create(claim_template("pair", device_request(2), constraints=SAME_NUMA))
    kube.create(claim_template("high", device_request(1, HIGH), constraints=SAME_NUMA))
    kube.create(claim_template("triple", device_request(3), constraints=SAME_NUMA))
    gpus.reserve("r", "pair")
    for template, saying in {
        "high": f"selectors: it asks for `{HIGH}`, and the reservation for none",
        "two": f"constraints: it asks for none, and the reservation for matchAttribute {GPU_CLASS}/numa",
        "triple": "needs 3, 2 left",
    }.items():
        kube.create(owner(template, annotations=INSISTS, **claiming(template)))
        expect.waits(template, "WaitingForReservation", saying)
    assert f"it asks for `{HIGH}`" in " ".join(expect.dibs("why", "pod/high").split())

    # One that only dibs can bind still runs, on other devices.
    held = gpus.held()
    assert gpus.join("outside", "two") is None
    assert gpus.join("inside", "pair") == "r" and gpus.of("inside") == held
    gpus.none_left()


def test_pods_that_share_a_claim_join_where_it_is_and_have_its_devices_once(kube, expect, gpus):
    gpus.add_node("n1", 2)
    kube.add_node("n2")
    expect.reserve("elsewhere", {"cpu": 2}, template={"nodeName": "n2"}, allocateOnce=False)
    gpus.reserve("r", "two", {"cpu": 2}, allocateOnce=False)
    gpus.stranger()
    kube.create(resource_claim("job"))
    for name in "ab":
        kube.create(owner(name, **claiming(shared="job")))
    assert [expect.joined(name) for name in "ab"] == ["r", "r"]
    expect.shows("r", allocated={"cpu": "2", GPUS: "1"})

    kube.delete("Pod", "a", grace=0)
    expect.shows("r", allocated={"cpu": "1", GPUS: "1"})
    assert len(gpus.of("b")) == 1
    kube.delete("Pod", "b")
    gpus.holds("n1/gpu-0", "n1/gpu-1")
    kube.audit.settle()
    assert "stranger" not in kube.audit.bound()


def test_an_owner_joins_with_a_claim_that_kube_scheduler_has_allocated(kube, expect, gpus):
    gpus.add_node("n2", 1)
    kube.add_node("n1")
    for node in ("n1", "n2"):
        expect.reserve(f"on-{node}", template={"nodeName": node})
    kube.create(resource_claim("job"))
    expect.start(pod("first", **claiming(shared="job")))

    assert expect.join(owner("second", schedulerName=None, **claiming(shared="job"))) == "on-n2"
    assert expect.join(owner("third", **claiming(shared="job"))) is None
    assert gpus.of("first") == gpus.of("second") == gpus.of("third") == ["n2/gpu-0"]


def test_an_owner_that_kube_scheduler_turned_away_joins(kube, expect, gpus):
    gpus.add_node("n1", 1)
    gpus.reserve("r", "one", app="nobody", allocateOnce=False)
    gpus.stranger("o", labels={"app": "app"})
    gpus.stranger()
    kube.patch("Reservation", "r", {"spec": {"owners": reservation("r")["spec"]["owners"]}})
    assert expect.joined("o") == "r"
    kube.audit.settle()
    assert gpus.of("o") == ["n1/gpu-0"]


def test_a_device_that_vanishes_is_reported_and_replaced_or_else_the_reservation_moves(kube, expect, gpus):
    gpus.add_node("n1", 2)
    gpus.reserve("r", "two")
    gpus.offer("n1", 0)
    assert "n1/gpu-1 has gone" in expect.reaches("r", "Available", "NodeUnavailable")["message"]

    gpus.offer("n1", 0, 2)
    expect.reaches("r", "Available")
    gpus.holds("n1/gpu-0", "n1/gpu-2")

    gpus.add_node("n2", 2)
    kube.delete("ResourceSlice", "n1")
    gpus.holds("n2/gpu-0", "n2/gpu-1")
    expect.shows("r", nodeName="n2")
    assert gpus.join("o", "two") == "r"


def test_expiry_frees_idle_devices_and_leaves_an_owner_its_own(kube, expect, gpus):
    gpus.add_node("n1", 2)
    gpus.reserve("r", "two", allocateOnce=False)
    gpus.join("o", "one")
    own = gpus.of("o")
    kube.patch("Reservation", "r", {"spec": {"ttl": "1ms"}})
    expect.reaches("r", "Expired")
    gpus.none_left()
    assert expect.start(pod("first", {}, **claiming("one"))) and gpus.of("o") == own

    expect.finish("o")
    assert expect.start(pod("second", {}, **claiming("one"))) and gpus.of("second") == own


def test_what_cannot_be_reserved_is_refused_with_the_cause(kube, expect, gpus):
    gpus.add_node("n1", 2)
    expect.namespace("admins", {"resource.kubernetes.io/admin-access": "true"})
    everything = {"name": "gpu", "exactly": {"deviceClassName": GPU_CLASS, "allocationMode": "All"}}
    for name, request, saying in (
        ("admin", device_request(adminAccess=True), "uses admin access"),
        ("all", everything, "uses allocationMode: All"),
        ("many", device_request(33), "33 devices"),
        ("absent", None, "admins/absent does not exist"),
    ):
        if request:
            kube.create(claim_template(name, request, namespace="admins"))
        kube.create(reservation(name, {}, template=claiming(name), template_metadata={"namespace": "admins"}))
        until(lambda n=name, s=saying: s in str(expect.status(n)), f"{name} says {saying}")
        expect.reaches(name, "Pending", "UnusableClaimTemplate")
    kube.create(owner("o", namespace="admins", **claiming("admin")))
    expect.waits("o", "Declined", "admin access", namespace="admins")
    both = {"resourceClaims": [{"resourceClaimTemplateName": "one", "resourceClaimName": "job"}]}
    assert "but not both" in expect.refusal(reservation("named", template=both))
    assert "pods of dibs itself" in expect.refusal(pod("sly", labels={"dibs.dev/role": "top-up"}))
    assert kube.list("ResourceClaim", HOLDS) == []

    kube.create(claim_template("absent", namespace="admins"))
    expect.reaches("absent", "Available")
