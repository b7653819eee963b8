"""The calendar's answers for devices that DRA serves."""

import asyncio

import pytest

from dibs.cli.top import usage
from dibs.control.bookings import free
from dibs.model import steering
from dibs.model.devices.requests import OF_CLASS
from dibs.scheduling.capacity import guard
from tests.builders import (
    booking,
    claim_template,
    claiming,
    device_request,
    first_available,
    pod,
    reservation,
    resource_claim,
    taint_rule,
    task,
)
from tests.fake import nvidia
from tests.fake.bookings import HOUR, Teams, window
from tests.fake.cluster import START, node
from tests.fake.nvidia import A100, GPU, H100, has

YES, NO_ROOM = ("True", "Confirmed"), ("False", "NoRoom")
TENTATIVE = "Unknown", "Tentative"
GPUS, ANY = GPU + OF_CLASS, f"device.driver == '{GPU}'"
ONE_ROOT = [{"matchAttribute": "resource.kubernetes.io/pcieRoot"}]
MIXED = [H100] * 2 + [A100] * 6


class Lab(Teams):
    """One node with NVIDIA's driver."""

    def __init__(self, products=(H100,) * 8, limit=None):
        super().__init__(0, limit)
        self.add(node(), *nvidia.classes(), *nvidia.slices("n1", products))

    def restart(self):
        super().restart()
        for store in self.cache.devices.stores:
            store.listed = True

    def template(self, name, count, *selectors, of=GPU, constraints=(), **exactly):
        request = device_request(count, *selectors, device_class=of, **exactly)
        manifest = claim_template(name, request, namespace="a", constraints=[*constraints])
        manifest["metadata"]["uid"] = f"template {name}"
        self.add(manifest)

    def book(self, name, *args, **fields):
        self.template(name, *args, **fields)
        return self.book_amount(name, {"cpu": "100m"}, claiming(name))

    def book_amount(self, name, requests, template=None):
        work = task("work", 1, requests, template=template)
        return self.ask(booking(name, work, namespace="a", schedule=window(5, 1)))


def test_the_devices_of_a_second_driver_are_not_sold_as_gpus():
    lab = Lab()
    assert (lab.book("eight", 8), lab.book("two", 2)) == (YES, NO_ROOM)
    assert f"short of {GPUS} 2" in lab.says("two")
    assert lab.book("channel", 1, of="compute-domain-default-channel.nvidia.com") == YES


def test_the_devices_of_compute_domains_are_not_sold_under_the_extended_resource():
    lab = Lab()
    assert lab.book_amount("nine", {"nvidia.com/gpu": 9}) == NO_ROOM
    assert [lab.book_amount(f"b{count}", {"nvidia.com/gpu": count}) for count in (8, 2)] == [YES, NO_ROOM]


def test_every_name_for_the_same_gpus_draws_on_them():
    lab = Lab()
    lab.add(nvidia.device_class("shared", ANY))
    assert (lab.book("first", 4), lab.book("second", 2, of="shared")) == (YES, YES)
    assert lab.book_amount("three", {"nvidia.com/gpu": 3}) == NO_ROOM
    assert lab.book_amount("two", {"nvidia.com/gpu": 2}) == YES
    assert lab.book("last", 1, of="shared") == NO_ROOM


def test_a_later_booking_does_not_get_what_may_be_an_earlier_ones_devices():
    lab = Lab(MIXED)
    assert lab.book("h100", 2, has("productName", H100)) == YES
    lab.restart()
    assert lab.book("any", 1) == NO_ROOM
    assert lab.book("a100", 6, f"device.capacity['{GPU}'].memory.isLessThan(quantity('80Gi'))") == YES
    assert lab.answer("h100") == YES


def test_a_request_with_selectors_gets_no_more_than_they_match_and_counts_as_its_class():
    lab = Lab(MIXED, {GPUS: 5})
    assert lab.book("three", 3, has("productName", H100)) == NO_ROOM
    assert lab.book("two", 2, has("productName", H100)) == YES
    assert lab.book("four", 4, has("productName", A100)) == ("False", "OverLimit")


def test_devices_that_must_match_are_counted_in_lots():
    lab = Lab()
    assert lab.book("five", 5, constraints=ONE_ROOT) == NO_ROOM
    assert (lab.book("four", 4, constraints=ONE_ROOT), lab.book("two", 2)) == (YES, NO_ROOM)
    assert lab.book("again", 4, constraints=ONE_ROOT) == YES


@pytest.mark.parametrize(
    ("of", "shared"),
    [("mig.nvidia.com", {"consumesCounters": [{"counterSet": "gpu-0"}]}), ("vfio.gpu.nvidia.com", {})],
)
def test_a_gpu_is_not_sold_again_in_parts_or_for_passthrough(of, shared):
    lab, kinds = Lab(), ("gpu", of.partition(".")[0])
    lab.add(nvidia.resource_slice("n1", [nvidia.gpu("n1", 0, kind=kind, **shared) for kind in kinds]))
    assert (lab.book("whole", 1), lab.book("again", 1, of=of)) == (YES, NO_ROOM)
    lab.delete("whole")
    assert lab.answer("again") == YES


def test_a_tainted_device_counts_only_for_a_claim_that_tolerates_it():
    lab, taints = Lab(), [{"key": "broken", "effect": "NoSchedule"}]
    lab.add(nvidia.resource_slice("n1", [nvidia.gpu("n1", 0, taints=taints)]))
    assert lab.book("picky", 1) == NO_ROOM
    lab.add(nvidia.resource_slice("n1", [nvidia.gpu("n1", 0), nvidia.gpu("n1", 1, taints=taints)]))
    assert lab.answer("picky") == YES
    lab.delete("picky")
    assert lab.book("tolerant", 2, tolerations=[{"operator": "Exists"}]) == YES


@pytest.mark.parametrize("effect", ["None", "PreferNoSchedule", "FromALaterVersion"])
def test_a_taint_that_only_informs_takes_no_device(effect):
    lab = Lab()
    lab.add(nvidia.resource_slice("n1", [nvidia.gpu("n1", 0, taints=[{"key": "xid", "effect": effect}])]))
    lab.add(taint_rule("noted", effect))
    assert lab.book("x", 1) == YES


@pytest.mark.parametrize(
    ("selector", "left"),
    [
        ({}, 0),
        (None, 8),
        ({"driver": GPU}, 0),
        ({"driver": nvidia.DOMAIN}, 8),
        ({"pool": "n2"}, 8),
        ({"driver": GPU, "pool": "n1", "device": "gpu-3"}, 7),
        ({"deviceClassName": GPU, "device": "gpu-3"}, 7),
        ({"deviceClassName": "mig.nvidia.com"}, 8),
        ({"deviceClassName": "missing"}, 8),
        ({"selectors": [{"cel": {"expression": has("productName", H100)}}]}, 6),
        ({"selectors": [{"cel": {"expression": has("missing", 1)}}]}, 8),
        ({"selectors": [{"cel": {"expression": "isURL(device.driver)"}}], "device": "gpu-3"}, 7),
    ],
)
def test_a_taint_rule_takes_the_devices_that_it_selects(selector, left):
    lab, rule = Lab(MIXED), taint_rule("ecc", "NoExecute")
    lab.add(rule | {"spec": rule["spec"] | {"deviceSelector": selector}})
    assert lab.book("more", left + 1) == NO_ROOM
    assert not left or lab.book("rest", left) == YES


def test_a_booking_follows_a_taint_rule_that_comes_and_goes():
    lab = Lab()
    assert lab.book("x", 8) == YES
    lab.add(taint_rule("ecc", device="gpu-3"))
    assert lab.answer("x") == ("False", "CapacityLost")
    lab.restart()
    lab.delete("ecc")
    assert lab.answer("x") == YES
    lab.delete("x")
    lab.add(taint_rule("ecc"))
    assert lab.book("tolerant", 8, tolerations=[{"key": "example.com/ecc", "operator": "Exists"}]) == YES


def test_the_first_alternative_is_booked():
    lab = Lab(MIXED)
    best, other = (
        device_request(2, has("productName", H100), name="a", device_class=GPU),
        device_request(name="b"),
    )
    lab.add(claim_template("either", first_available(best, other), namespace="a"))
    assert [lab.book_amount(name, {}, claiming("either")) for name in ("first", "second")] == [YES, NO_ROOM]
    assert lab.book("a100", 6, has("productName", A100)) == YES


def test_a_shared_claim_is_booked_once_it_exists_and_whoever_uses_it_meanwhile():
    lab = Lab(MIXED)
    assert lab.book_amount("x", {}, claiming(shared="ours")) == ("False", "InvalidSpec")
    assert "ResourceClaim a/ours does not exist" in lab.says("x")
    lab.add(
        resource_claim("ours", device_request(2, has("productName", H100), device_class=GPU), namespace="a")
    )
    assert lab.answer("x") == YES
    assert lab.book("h100", 1, has("productName", H100)) == NO_ROOM
    assert lab.book("a100", 6, has("productName", A100)) == YES

    elsewhere = {"nodeSelectorTerms": [steering.by_name("In", "n2")]}
    lab.patch("ours", status={"allocation": {"nodeSelector": elsewhere}})
    lab.restart()
    assert lab.answer("x") == YES


@pytest.mark.parametrize("replicas", [[2], [1, 1]])
def test_a_shared_claim_is_not_booked_for_two_members(replicas):
    lab = Lab()
    lab.add(resource_claim("ours", device_request(device_class=GPU), namespace="a"))
    tasks = [task(f"t{n}", count, template=claiming(shared="ours")) for n, count in enumerate(replicas)]
    assert lab.ask(booking("x", *tasks, namespace="a", schedule=window(5, 1))) == ("False", "InvalidSpec")
    assert "several members name ResourceClaim a/ours" in lab.says("x")


def test_an_autoscaled_queue_promises_no_node_from_karpenter_for_claims():
    lab = Lab()
    lab.patch("a", spec={"autoscaled": True})
    assert lab.book("claims", 1) == lab.book_amount("amount", {"nvidia.com/gpu": 1}) == ("True", "Autoscaled")
    assert "Karpenter adds no node" in lab.says("claims") and "Karpenter" not in lab.says("amount")


@pytest.mark.parametrize(
    ("selectors", "fields", "saying"),
    [
        (["isURL(device.driver)"], {}, "cannot be evaluated: undeclared reference to 'isURL'"),
        ([], {"of": "odd"}, "a selector of DeviceClass odd cannot be evaluated"),
        (["[1].all(n, n > 0)"], {}, "has a loop"),
        ([], {"constraints": [{"distinctAttribute": f"{GPU}/uuid"}]}, "has distinctAttribute"),
    ],
)
def test_nothing_is_confirmed_where_dibs_cannot_tell(selectors, fields, saying):
    lab = Lab()
    lab.add(nvidia.device_class("odd", "isURL(device.driver)"))
    assert lab.book("x", 1, *selectors, **fields) == ("False", "NotConfirmable")
    assert saying in lab.says("x")


def test_a_missing_class_is_refused_until_it_exists():
    lab = Lab()
    assert lab.book("x", 1, of="late") == ("False", "InvalidSpec")
    assert "DeviceClass late does not exist" in lab.says("x")
    lab.add(nvidia.device_class("late", ANY))
    assert lab.answer("x") == YES


def test_a_selector_that_fails_on_one_device_rules_its_node_out():
    lab = Lab(MIXED)
    assert lab.book("x", 1, f"{has('productName', H100)} || {has('missing', 1)}") == NO_ROOM


def test_a_class_that_comes_to_select_other_devices_is_counted_anew():
    lab = Lab([H100] * 4 + [A100] * 4)
    lab.add(nvidia.device_class("lab", ANY, has("productName", A100)))
    assert lab.book("first", 4, has("productName", H100)) == YES
    lab.settle(1)
    assert lab.book("second", 4, of="lab") == YES
    lab.add(nvidia.device_class("lab", ANY, has("productName", H100)))
    assert (lab.answer("first"), lab.answer("second")) == (YES, ("False", "CapacityLost"))


@pytest.mark.parametrize(("limit", "saying"), [(None, "No node has room"), ({GPUS: 7}, "ueue a")])
def test_a_claim_template_that_grows_takes_only_what_is_free(limit, saying):
    lab = Lab(limit=limit)
    assert (lab.book("first", 2), lab.book("second", 4)) == (YES, YES)
    lab.template("first", 5)
    assert (lab.answer("first"), lab.answer("second")) == (("False", "CapacityLost"), YES)
    assert "has changed" in lab.says("first") and saying in lab.says("first")
    lab.template("first", 3)
    assert lab.answer("first") == YES
    assert lab.book("third", 2)[0] == "False"
    lab.delete("template first")
    assert lab.answer("first") == ("False", "CapacityLost") and "a/first does not exist" in lab.says("first")


def test_a_booking_by_the_name_of_a_class_is_told_what_to_write():
    lab = Lab()
    assert lab.book_amount("counted", {GPUS: 2}) == ("False", "InvalidSpec")
    assert f"ResourceClaimTemplate for the class {GPU}" in lab.says("counted")
    lab.add(nvidia.device_class(GPU, ANY))
    implicit = {f"deviceclass.resource.kubernetes.io/{GPU}": 2}
    assert lab.book_amount("implicit", implicit) == ("False", "NotConfirmable")
    lab.add(*nvidia.classes())
    assert lab.answer("implicit") == YES


def test_the_calendar_and_top_count_alike():
    lab = Lab(MIXED)
    lab.add(nvidia.device_class("h100", ANY, has("productName", H100)))
    assert lab.book("x", 1, of="h100") == YES
    outlook = asyncio.run(free.add_up(lab.cache, START))
    (shown,) = (row["resources"] for row in usage.report(lab.cache)["nodes"])
    assert (outlook.capacity[GPUS], shown[f"{GPU}/devices"]["total"]) == (8000, "8")
    assert (outlook.capacity[f"h100{OF_CLASS}"], shown[f"h100{OF_CLASS}"]["total"]) == (2000, "2")
    ((_, left),) = outlook.between(START + 5 * HOUR, START + 6 * HOUR)
    assert [outlook.named(left)[name] for name in (f"h100{OF_CLASS}", GPUS)] == [1000, 1000]


@pytest.mark.parametrize(("selector", "kept_off"), [(ANY, True), (has("productName", A100), False)])
def test_a_reservation_keeps_off_devices_that_are_booked_under_another_name(selector, kept_off):
    lab = Lab(MIXED)
    assert lab.book("h100", 2, has("productName", H100)) == YES
    lab.template("other", 1, selector)
    wanting = reservation("r", template=claiming("other"), ttl="6h")
    wanting["spec"]["template"]["metadata"] = {"namespace": "a"}
    lab.add(wanting)
    life = lab.now, lab.cache.reservations["r"].deadline
    unfit_reason = guard.unfit_reason(lab.cache, lab.cache.reservations["r"], lab.cache.nodes["n1"], life)
    assert (unfit_reason and unfit_reason.summary) == (guard.BOOKED if kept_off else None)


@pytest.mark.parametrize(
    ("numbers", "selectors", "constraints", "answer"),
    [
        ([2, 3, 4], [has("productName", H100)], (), YES),
        ([0], [has("productName", H100)], (), TENTATIVE),
        ([0, 1, 2, 3, 4, 5], [], ONE_ROOT, YES),
        ([0, 1, 2, 4, 5, 6], [], ONE_ROOT, TENTATIVE),
    ],
)
def test_a_pod_counts_with_the_very_devices_that_it_has(numbers, selectors, constraints, answer):
    lab = Lab(MIXED)
    claim = resource_claim("its", device_request(len(numbers), device_class=GPU))
    results = [{"request": "gpu", "driver": GPU, "pool": "n1", "device": f"gpu-{n}"} for n in numbers]
    status = {"allocation": {"devices": {"results": results}}, "reservedFor": [{"uid": "first"}]}
    lab.add(claim | {"status": status}, pod("first", {}, nodeName="n1"))
    assert lab.book("two", 2, *selectors, constraints=constraints) == answer
