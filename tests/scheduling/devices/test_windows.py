"""A window closes and clears its node for devices that DRA serves, while pods wait for each of them."""

import pytest

from dibs.model.devices.requests import OF_CLASS
from dibs.sandbox.nodes import devices
from tests.builders import booking, claim_template, claiming, device_request, owner, pod, queue, task
from tests.fake.bookings import HOUR, window
from tests.fake.cluster import START, merged, thing
from tests.fake.dra import DraSimulation

GPUS = devices.device_class()["metadata"]["name"] + OF_CLASS
FREE = {"allocation": None, "reservedFor": None}


class Lab(DraSimulation):
    """Four GPUs, which the namespace default may book."""

    def __init__(self):
        super().__init__(4)
        self.add(queue("lab", namespaces=["default"]), claim_template("two", device_request(2)))
        self.add(thing("Namespace", "default"))

    def book(self, name, template, start, lead="0s", cpu=1, **spec):
        work, only = task("work", 1, {"cpu": cpu}, template=claiming(template)), {"app": name}
        owners = [{"labelSelector": {"matchLabels": only}}]
        self.add(
            booking(name, work, namespace="default", schedule=window(start, 1, lead), owners=owners, **spec)
        )
        self.settle()

    def submit(self, *names, **fields):
        """Pods of a ReplicaSet, a second from now."""
        self.now += 1
        made_by = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "r", "controller": True}
        for name in names:
            self.add_with_gpu(merged(pod(name, {}, **fields), {"metadata": {"ownerReferences": [made_by]}}))
        self.settle()

    def finish(self, name):
        self.delete(name)
        self.settle()
        self.patch(f"{name}-gpu", status=FREE)
        self.settle()

    def reach(self, hours):
        self.now = START + hours * HOUR
        return self.settle() + self.settle(3)

    def running(self):
        return sorted(each.name for each in self.pods_on("n1") if not (each.role or each.deleting))

    def answer(self, name):
        return self.cache.bookings[name].condition("Confirmed")

    def noticed(self):
        return sorted(each.name for each in self.cache.pods.values() if each.leave_by)

    def is_ready(self, name):
        return self.cache.bookings[name].ready


def test_no_waiting_pod_gets_a_device_that_comes_free_in_the_lead_time():
    lab = Lab()
    lab.submit("a", "b", "c", "d", "waits")
    lab.book("x", "all", 2, "1h")
    lab.reach(1)
    for left, name in zip((4, 3, 2, 1), "abcd", strict=True):
        (member,) = lab.cache.reservations.values()
        assert member.message == f"Keeping new pods off n1: pods have yet to free {GPUS} {left}"
        lab.finish(name)
    assert lab.is_ready("x") and lab.held() == lab.gpus and lab.running() == []
    assert [role for role, _, _ in lab.own_pods()] == ["hold"]


def test_the_node_opens_once_the_window_has_its_devices():
    lab = Lab()
    lab.submit("a", "b", "c", "d", "waits")
    lab.book("x", "two", 2, "1h")
    lab.reach(1)
    for name in "abc":
        lab.finish(name)
    assert lab.is_ready("x") and lab.running() == ["d", "waits"]


def test_devices_that_come_free_go_to_the_window_that_starts_first():
    lab = Lab()
    lab.submit("a", "b", "c", "d")
    lab.book("late", "two", 2.5, "2h")
    lab.book("soon", "two", 2, "1h")
    lab.reach(0.5)
    lab.reach(1)
    lab.finish("a")
    lab.finish("b")
    assert (lab.is_ready("soon"), lab.is_ready("late")) == (True, False)


@pytest.mark.parametrize("cpu", [1, 4])
def test_devices_are_given_up_at_the_edge_only_once_kube_scheduler_knows_that_the_node_is_closed(cpu):
    lab = Lab()
    lab.book("first", "all", 0, cpu=cpu)
    lab.book("second", "all", 1, cpu=cpu)
    lab.submit("waits")
    lab.scheduler_stalled = True
    lab.reach(1)
    lab.reach(1.1)
    assert lab.held() == lab.gpus and not lab.is_ready("second")
    lab.scheduler_stalled = False
    lab.reach(1.2)
    assert lab.is_ready("second") and lab.running() == []


@pytest.mark.parametrize("once", [True, False])
def test_an_owner_that_finishes_at_the_edge_leaves_its_device_to_the_next_window(once):
    lab = Lab()
    lab.book("first", "all", 0, allocateOnce=once)
    lab.book("second", "all", 1)
    lab.add_with_gpu(owner("owner", {}, app="first"))
    lab.settle()
    lab.submit(*("abc" if once else ""), "waits")
    lab.now = START + HOUR - 10
    lab.settle()
    lab.finish("owner") if once else lab.force_out("owner")
    lab.reach(1)
    for name in lab.noticed():
        lab.finish(name)
    assert not lab.cache.pods["waits"].node and lab.is_ready("second")


def test_pods_that_had_the_devices_first_make_a_window_tentative_and_stay():
    lab = Lab()
    lab.add(pod("no-device", {"cpu": 1}, nodeName="n1"))
    lab.submit("a", "b", "c")
    lab.now += 1
    lab.book("x", "two", 2, "1h")
    assert lab.answer("x").reason == "Tentative" and "a, b, c" in lab.answer("x").message
    assert "no-device" not in lab.answer("x").message
    lab.reach(2)
    assert lab.running() == ["a", "b", "c", "no-device"]
    lab.finish("a")
    assert lab.answer("x").status == "True" and lab.is_ready("x")


def test_of_the_pods_that_came_later_only_as_many_are_evicted_as_have_the_devices():
    lab = Lab()
    lab.book("x", "two", 2, "1h")
    lab.submit("a", "b")
    assert lab.noticed() == []
    lab.submit("c", "d", "waits")
    victims = lab.noticed()
    assert len(victims) == 2 and lab.answer("x").status == "True"
    lab.reach(1)
    assert len(lab.running()) == 4
    lab.reach(2)
    assert set("abcd") - set(lab.running()) == set(victims)
    for name in victims:
        lab.finish(name)
    assert lab.is_ready("x") and len(lab.running()) == 2 and "waits" not in lab.running()
