"""Claims as users write them: with configuration from any client, shared by name, or with alternatives."""

import json

import pytest

from tests.builders import (
    GPU_CLASS,
    claim_template,
    claiming,
    device_request,
    first_available,
    owner,
    pod,
    queue,
    resource_claim,
    workload,
)
from tests.harness.gpus import INSISTS, config_as_sent

pytestmark = pytest.mark.slow

# Spaces as from Python, keys out of order, characters that Go escapes, and numbers that it rewrites.
ODD = '{ "z": "a<b && é",\n\t"a": [1.0, 1e3] }'


def test_configuration_may_come_in_any_bytes(kube, expect, gpus):
    gpus.add_node("n1", 2)
    kube.create(claim_template("odd", config=config_as_sent(ODD)))
    gpus.reserve("r", "two", allocateOnce=False)
    assert gpus.join("python", "tuned", annotations=INSISTS) == gpus.join("odd", "odd") == "r"
    (claim,) = gpus.claims_of("odd")
    (given,) = claim["status"]["allocation"]["devices"]["config"]
    assert given["opaque"]["parameters"] == json.loads(ODD)

    left = gpus.of("python")
    kube.delete("Pod", "python")
    gpus.holds(*left)
    kube.delete("Reservation", "r")
    gpus.none_left()
    kube.delete("Pod", "odd", grace=0)
    assert expect.start(pod("next", {}, **claiming("two"))) == "n1"


def test_so_may_that_of_a_class_which_kube_scheduler_copies_into_allocations(kube, expect, gpus):
    gpus.add_node("n1", 2)
    selectors = kube.get("DeviceClass", GPU_CLASS)["spec"]["selectors"]
    spec = {"selectors": selectors, "config": config_as_sent(ODD)}
    kube.create({"kind": "DeviceClass", "metadata": {"name": "odd"}, "spec": spec})
    kube.create(resource_claim("ours", device_request(device_class="odd")))
    expect.start(pod("first", {}, **claiming(shared="ours")))
    kube.create(claim_template("odd", device_request(device_class="odd")))
    gpus.reserve("r", "odd")
    assert expect.join(owner("second", **claiming("odd", shared="ours"))) == "r"
    assert (gpus.of("first"), gpus.of("second")) == (["n1/gpu-0"], ["n1/gpu-0", "n1/gpu-1"])


def test_a_gpu_is_reserved_for_a_deployment_whose_pods_share_a_claim(kube, expect, gpus):
    gpus.add_node("n1", 1)
    kube.create(resource_claim("ours", config=config_as_sent(ODD)))
    kube.create(workload("Deployment", "web", owner("web", schedulerName=None, **claiming(shared="ours")), 0))
    expect.dibs("reserve", "deployment/web", "--replicas=2", "--apply", "--name", "r")
    expect.reaches("r", "Available")
    gpus.stranger()
    kube.kubectl("scale", "deployment/web", "--replicas=2")
    for name in expect.pods("app", 2):
        assert (expect.joined(name), gpus.of(name)) == ("r", ["n1/gpu-0"])
    kube.kubectl("scale", "deployment/web", "--replicas=0")
    gpus.holds("n1/gpu-0")
    assert "stranger" not in kube.audit.bound()


def test_the_first_alternative_is_booked_for_a_deployment(kube, expect, gpus):
    gpus.add_node("n1", 2)
    kube.create(queue("default", namespaces=["default"]))
    either = first_available(device_request(2, name="a"), device_request(name="b"))
    config = [config_as_sent("{}")[0] | {"requests": [name]} for name in ("gpu", "gpu/a", "gpu/b")]
    kube.create(claim_template("either", either, config=config))
    like = owner("web", {}, labels={"dibs.dev/booking": "web"}, schedulerName=None, **claiming("either"))
    kube.create(workload("Deployment", "web", like, 0))
    expect.dibs("book", "deployment/web", "--for", "1h")
    gpus.holds("n1/gpu-0", "n1/gpu-1")
    kube.kubectl("scale", "deployment/web", "--replicas=1")
    (name,) = expect.pods("app", 1)
    assert expect.joined(name)
    (claim,) = gpus.claims_of(name)
    given = claim["status"]["allocation"]["devices"]
    assert [each["request"] for each in given["results"]] == ["gpu/a", "gpu/a"]
    assert [each["requests"] for each in given["config"]] == [["gpu"], ["gpu/a"]]
