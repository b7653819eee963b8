"""What DRA can do behind feature gates. `test_with_the_gates_of_newer_versions` runs these."""

from dibs.sandbox.nodes import devices
from tests.builders import claim_template, claiming, device_request, owner, reservation, taint_rule
from tests.harness.gpus import INSISTS, Gpus
from tests.harness.real_node import node
from tests.harness.real_node.dra_driver import Driver
from tests.harness.waiting import until

GATES = (
    "DRAExtendedResource",
    "DRAPartitionableDevices",
    "DRAConsumableCapacity",
    "DRADeviceBindingConditions",
    "DRADeviceTaints",
)
GPU = "nvidia.com/gpu"
QUICK = {"terminationGracePeriodSeconds": 1, "automountServiceAccountToken": False}


def run(kube, expect):
    gpus = Gpus(expect, extendedResourceName=GPU)
    an_extended_resource_is_reserved_like_any_other(kube, expect, gpus)
    a_partition_keeps_the_rest_of_its_device_from_strangers(kube, expect, gpus)
    a_device_that_dibs_cannot_hold_is_refused(kube, expect, gpus)
    a_device_that_gets_a_taint_is_replaced(kube, expect, gpus)
    a_tolerated_taint_keeps_no_owner_out(kube, expect, gpus)
    a_taint_rule_counts_as_a_taint(kube, expect, gpus)
    if not node.obstacle():
        a_real_kubelet_prepares_an_extended_resource(kube, expect, gpus)


def on(name):
    return {"nodeSelector": {"kubernetes.io/hostname": name}}


def an_extended_resource_is_reserved_like_any_other(kube, expect, gpus):
    gpus.add_node("dra", 3)
    kube.add_node("no-gpus")
    expect.reserve("pool", {GPU: 2}, allocateOnce=False)
    reserved = gpus.held()
    assert len(reserved) == 2
    assert expect.join(owner("outside", {GPU: 1}, app="none")) is None
    expect.stranger(requests={GPU: 1})

    routed = owner("a", {GPU: 1}, schedulerName=None)
    routed["spec"]["initContainers"] = [routed["spec"]["containers"][0] | {"name": "init"}]
    assert expect.join(routed) == expect.join(owner("b", {GPU: 1})) == "pool"
    assert sorted(gpus.of("a") + gpus.of("b")) == reserved
    expect.shows("pool", usage=f"{GPU} 2/2")
    kube.delete("Pod", "a")
    kube.delete("Pod", "b", grace=0)
    gpus.holds(*reserved)
    expect.shows("pool", usage=f"{GPU} 0/2")
    assert "stranger" not in kube.audit.bound()

    kube.delete("Reservation", "pool")
    expect.runs("stranger")
    gpus.none_left()
    kube.add_node("plugin", resources={GPU: 2})
    assert expect.reserve("listed", {GPU: 2}) == "plugin"
    assert expect.join(owner("c", {GPU: 2})) == "listed" and gpus.of("c") == []


def publish(kube, name, *offered, **spec):
    kube.add_node(name)
    whole = devices.resource_slice(name)
    kube.create(whole | {"spec": whole["spec"] | {"devices": offered, **spec}})


def a_partition_keeps_the_rest_of_its_device_from_strangers(kube, expect, gpus):
    memory = {"memory": {"value": "8Gi"}}
    overlapping = [{"name": n, "consumesCounters": [{"counterSet": "gpu", "counters": memory}]} for n in "ab"]
    publish(kube, "mig", *overlapping, sharedCounters=[{"name": "gpu", "counters": memory}])
    expect.reserve("part", app="mig", template=on("mig") | claiming("one"))
    gpus.stranger("other-part", **on("mig"))
    assert gpus.join("mig", "one", app="mig") == "part"
    gpus.none_left()
    assert "other-part" not in kube.audit.bound()


def a_device_that_dibs_cannot_hold_is_refused(kube, expect, gpus):
    for name, fields, saying in (
        ("shared", {"allowMultipleAllocations": True}, "consumable capacity"),
        ("fabric", {"bindingConditions": ["Up"], "bindingFailureConditions": ["Down"]}, "binding conditions"),
    ):
        publish(kube, name, {"name": "gpu", **fields})
        kube.create(reservation(name, template=on(name) | claiming("one")))
        assert saying in expect.reaches(name, "Pending", "HoldRefused")["message"]
        kube.delete("Reservation", name)
    gpus.holds()


def a_device_that_gets_a_taint_is_replaced(kube, expect, gpus):
    publish(kube, "ailing", {"name": "a"})
    expect.reserve("ailing", app="nobody", template=on("ailing") | claiming("one"))
    broken = {"name": "a", "taints": [{"key": "example.com/ecc", "effect": "NoSchedule"}]}
    kube.patch("ResourceSlice", "ailing", {"spec": {"devices": [broken]}})
    assert "example.com/ecc" in expect.reaches("ailing", "Available", "NodeUnavailable")["message"]
    kube.patch("ResourceSlice", "ailing", {"spec": {"devices": [broken, {"name": "b"}]}})
    gpus.holds("ailing/b")
    expect.reaches("ailing", "Available")


def a_tolerated_taint_keeps_no_owner_out(kube, expect, gpus):
    publish(kube, "tolerated", {"name": "a", "taints": [{"key": "example.com/ecc", "effect": "NoSchedule"}]})
    kube.create(claim_template("tolerant", device_request(tolerations=[{"operator": "Exists"}])))
    expect.reserve("tolerant", app="tolerant", template=on("tolerated") | claiming("tolerant"))
    assert gpus.join("tolerant", "tolerant", app="tolerant") == "tolerant"


def a_taint_rule_counts_as_a_taint(kube, expect, gpus):
    publish(kube, "ruled", {"name": "a"})
    expect.reserve("ruled", app="ruled", template=on("ruled") | claiming("one"))
    rules = "/apis/resource.k8s.io/v1alpha3/devicetaintrules"
    kube.api.call("POST", rules, taint_rule("drained", pool="ruled", device="a"))
    assert "example.com/drained" in expect.reaches("ruled", "Available", "NodeUnavailable")["message"]
    kube.create(owner("ruled", app="ruled", annotations=INSISTS, **claiming("one")))
    expect.waits("ruled", "WaitingForReservation")
    kube.patch("ResourceSlice", "ruled", {"spec": {"devices": [{"name": "a"}, {"name": "b"}]}})
    assert expect.joined("ruled") == "ruled" and gpus.of("ruled") == ["ruled/b"]

    kube.create(reservation("left", app="nobody", template=on("ruled") | claiming("one")))
    expect.reaches("left", "Pending", "Unschedulable")
    assert "example.com/drained" in expect.dibs("why", "reservation/left")
    kube.api.call("DELETE", f"{rules}/drained")
    kube.delete("Reservation", "left")


def a_real_kubelet_prepares_an_extended_resource(kube, expect, gpus):
    flags = ["--feature-gates=DRAExtendedResource=true"]
    with node.joined(kube, flags) as folder, Driver(kube, folder) as driver:
        until(driver.registered.is_set, "the driver is registered", 30)
        kube.create(devices.resource_slice(node.NAME, 2))
        expect.reserve("real", {GPU: 2}, app="real", template=on(node.NAME), allocateOnce=False)
        kube.create(owner("real", {GPU: 1}, app="real", **QUICK))
        expect.runs("real", seconds=60)
        assert [each for _, each in driver.history] == [gpus.of("real")]
        expect.reaches("real", "Available")
