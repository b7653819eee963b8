"""Simulated nodes whose GPUs DRA serves, and the steps that tests of them are written in."""

import orjson

from dibs.sandbox.nodes import devices
from tests.builders import GPU_CLASS, claim_template, claiming, device_request, owner, pod
from tests.harness.expect import HOLDS, S
from tests.harness.waiting import until

GPUS = f"{GPU_CLASS}.deviceclass.resource.k8s.io/devices"
INSISTS = {S + "reservation-affinity": "{}"}


def allocated(claim):
    results = claim["status"].get("allocation", {}).get("devices", {}).get("results", [])
    return sorted(f"{each['pool']}/{each['device']}" for each in results)


def config_as_sent(text):
    """A driver's configuration that goes to the API server in these very bytes."""
    return [{"opaque": {"driver": GPU_CLASS, "parameters": orjson.Fragment(text)}}]


class Gpus:
    """The claim templates `one`, `two` and `four` ask for so many, and `tuned` for one, as Python would."""

    def __init__(self, expect, **class_spec):
        self.expect, self.kube = expect, expect.kube
        device_class = devices.device_class()
        self.kube.create(device_class | {"spec": device_class["spec"] | class_spec})
        for name, count in (("one", 1), ("two", 2), ("four", 4)):
            self.kube.create(claim_template(name, device_request(count)))
        self.kube.create(claim_template("tuned", config=config_as_sent('{"mode": "fast"}')))

    def add_node(self, name, count, **fields):
        self.kube.add_node(name, **fields)
        self.kube.create(devices.resource_slice(name, count))

    def offer(self, node, *numbers):
        """Have the node's slice list just these GPUs."""
        every = devices.resource_slice(node, max(numbers, default=0) + 1)["spec"]["devices"]
        self.kube.patch("ResourceSlice", node, {"spec": {"devices": [every[n] for n in numbers]}})

    def reserve(self, name, template, requests=None, **fields):
        return self.expect.reserve(name, requests, template=claiming(template), **fields)

    def join(self, name, template, requests=None, **fields):
        return self.expect.join(owner(name, requests, **claiming(template), **fields))

    def stranger(self, name="stranger", **spec):
        """It requests nothing but a GPU."""
        self.kube.create(pod(name, {}, **claiming("one"), **spec))
        self.expect.waits(name)

    def claims_of(self, name):
        uid = self.kube.get("Pod", name)["metadata"]["uid"]
        claims = self.kube.list("ResourceClaim", "default")
        return [c for c in claims if any(each["uid"] == uid for each in c["status"].get("reservedFor", []))]

    def of(self, name):
        return sorted(device for claim in self.claims_of(name) for device in allocated(claim))

    def held(self):
        return sorted(each for claim in self.kube.list("ResourceClaim", HOLDS) for each in allocated(claim))

    def holds(self, *expected):
        __tracebackhide__ = True
        until(lambda: self.held() == sorted(expected), lambda: f"{expected} are held, not {self.held()}")

    def none_left(self):
        """Wait until dibs has no claim, and no claim has dibs's finalizer."""
        __tracebackhide__ = True

        def left():
            found = (each["metadata"] for each in self.kube.list("ResourceClaim"))
            return [
                m for m in found if m["namespace"] == HOLDS or "dibs.dev/devices" in m.get("finalizers", [])
            ]

        until(lambda: not left(), lambda: f"no claim is dibs's, as {left()} are")
