"""Windows for devices that DRA serves, while an endless queue of pods waits for each of them."""

import pytest

from dibs.model.custom_resource import instant
from tests.builders import booking, claiming, pod, queue, task, workload
from tests.harness.booking_teams import soon
from tests.harness.expect import condition
from tests.harness.waiting import until

pytestmark = pytest.mark.slow


def test_a_window_gets_each_device_that_comes_free_and_hands_them_to_the_next(kube, expect, gpus):
    def book(name, **schedule):
        work, owners = (
            task("work", 1, {"cpu": 1}, template=claiming("two")),
            [{"labelSelector": {"matchLabels": {"app": name}}}],
        )
        kube.create(
            booking(name, work, namespace="default", schedule={"leadTime": "0s", **schedule}, owners=owners)
        )

    def batch():
        return {name for name in kube.audit.bound() if name.startswith("batch")}

    def is_known_to_be_closed():
        refusals = (condition(ask, "PodScheduled").get("message") for ask in expect.own_pods("ask"))
        return any(message and "cannot allocate" not in message for message in refusals) and expect.own_pods(
            "bridge"
        )

    def is_ready(name):
        return kube.get("Booking", name).get("status", {}).get("available")

    gpus.add_node("n1", 2)
    kube.create(queue("lab", namespaces=["default"]))
    template = pod("batch", {}, labels={"app": "batch"}, terminationGracePeriodSeconds=0, **claiming("one"))
    kube.create(workload("Deployment", "batch", template, 4))
    until(lambda: len(batch()) == 2, "batch pods have both GPUs")
    first, start = batch(), soon(0)
    book("first", startsAt=instant(start), duration="1h")
    until(is_known_to_be_closed, "kube-scheduler refuses the ask for the bridge, and not for its devices")
    for name in first:
        kube.delete("Pod", name)
    until(lambda: is_ready("first"), "the first window has its GPUs")

    edge = soon(3)
    kube.patch("Booking", "first", {"spec": {"schedule": {"duration": f"{edge - start}s"}}})
    book("second", startsAt=instant(edge), duration="1h")
    until(lambda: is_ready("second"), "the second window has them", 30)
    assert gpus.join("owner", "two", app="second") and batch() == first
