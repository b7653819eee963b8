"""Which reserved devices a claim gets, and which devices a node offers."""

from types import SimpleNamespace

import pytest

from dibs.model.devices import requests
from dibs.model.devices.claims import Assignment, HeldDevice, Record
from dibs.model.devices.held import State
from dibs.sandbox.nodes import devices
from dibs.scheduling.fit.devices import matching
from tests.builders import claiming, device_request, reservation
from tests.fake.cluster import FakeCluster, merged, node
from tests.fake.simulation import Simulation
from tests.harness.gpus import GPUS

NUMA = [{"matchAttribute": "example.com/numa"}]


def groups(*stated, constraints=None):
    return requests.parse({"requests": stated, "constraints": constraints}).groups


def gpus(count, *selectors, **fields):
    return device_request(count, *selectors, **fields)


def nic(count=1):
    return device_request(count, name="nic", device_class="nic")


def granted(*wanted):
    """What kube-scheduler would allocate for these groups: the devices 0, 1, and so on."""
    every = [
        need
        for group in requests.merged(wanted)
        for need in requests.needs(group)
        for _ in range(need.number)
    ]
    results = (
        {"request": n.request, "driver": "d", "pool": "p", "device": str(i)} for i, n in enumerate(every)
    )
    home = SimpleNamespace(key="held")
    return [
        State(HeldDevice(result, need.kind, need.resource), home, "n1", None, [], True, [])
        for result, need in zip(results, every, strict=True)
    ]


def chosen(states, *asked):
    demands = [matching.Demand(f"c{n}", requests.needs(g), bool(g.constraints)) for n, g in enumerate(asked)]
    found = matching.choose(states, demands)
    return (
        [int(each.state.device.result["device"]) for each in found] if isinstance(found, list) else str(found)
    )


@pytest.mark.parametrize(
    ("reserved", "asked", "expected"),
    [
        (groups(gpus(1)) * 2, groups(gpus(2, name="other")), [0, 1]),
        (groups(gpus(2, "a", "b")), groups(gpus(1, " b\n", "a")), [0]),
        (groups(gpus(1, "a"), gpus(1, "b", name="second")), groups(gpus(1, "b")), [1]),
        (
            groups(gpus(1, "a"), gpus(1, "b", name="second")),
            groups(gpus(2, "b")),
            f"short of {GPUS} (needs 2, 1 left)",
        ),
        (
            groups(gpus(2), constraints=NUMA) * 2,
            groups(gpus(3), constraints=NUMA),
            f"short of {GPUS} (needs 3, 2 left)",
        ),
        (
            groups(gpus(2), constraints=NUMA) * 2,
            groups(gpus(1), constraints=NUMA) + groups(gpus(2), constraints=NUMA),
            [0, 2, 3],
        ),
        # The first group has a NIC left, but no GPU to go with it.
        (
            groups(gpus(1), nic(2), constraints=NUMA) * 2,
            groups(nic(), gpus(1), constraints=NUMA) * 2,
            [0, 1, 3, 4],
        ),
    ],
)
def test_the_devices_that_claims_get(reserved, asked, expected):
    assert chosen(granted(*reserved), *asked) == expected


@pytest.mark.parametrize(
    ("asked", "saying"),
    [
        (groups(gpus(9, "a", name="other")), ""),
        (groups(nic()), "class: it asks for nic, and the reservation for gpu.example.com"),
        (groups(gpus(1)), "selectors: it asks for none, and the reservation for `a`"),
        (groups(gpus(1, "a", tolerations=[{"operator": "Exists"}])), "tolerations: it asks for ["),
        (groups(gpus(1, "a"), constraints=NUMA), "constraints: it asks for matchAttribute example.com/numa"),
    ],
)
def test_the_difference_between_two_claims(asked, saying):
    found = matching.difference(asked[0], groups(gpus(1, "a")))
    assert found.startswith(saying) and bool(found) == bool(saying)


def test_a_record_is_read_back_as_it_was_written():
    wanted = requests.merged(groups(gpus(1, "a"), nic(2), constraints=[{**NUMA[0], "requests": ["nic"]}]))
    first, *rest = (each.device for each in granted(*wanted))
    record = Record("n1", wanted, (first._replace(to=Assignment("default/c", "1", "gpu", "2")), *rest))
    assert Record.load(record.dump()) == record


def test_a_device_has_not_gone_while_its_pool_is_published_anew():
    def part(name, generation, *offered):
        spec = {
            "pool": {"generation": generation, "resourceSliceCount": 2},
            "devices": [{"name": n} for n in offered],
        }
        return merged(devices.resource_slice("n1"), {"metadata": {"name": name}, "spec": spec})

    cluster = FakeCluster(node(), devices.device_class(), part("a", 1, "0"), part("b", 1, "1"))
    cluster.add(part("c", 2, "0"))
    assert cluster.cache.nodes["n1"].capacity[GPUS] == 2000
    cluster.add(part("d", 2))
    assert cluster.cache.nodes["n1"].devices.keys() == {"gpu.example.com/n1/0"}


def test_a_reservation_with_claims_says_what_it_will_not_do():
    wanting, unnamed = {"priority": 10, **claiming("one")}, reservation("unnamed")
    unnamed["spec"]["template"]["spec"]["containers"][0]["resources"]["claims"] = [{"name": "gpu"}]
    cluster = Simulation(node(), reservation("r", template=wanting), unnamed)
    cluster.add(reservation("gathers", template=wanting, preAllocation=True))
    cluster.settle()
    assert "that needs resource.k8s.io/v1" in cluster.message("r")
    assert "preAllocation does not work with resourceClaims" in cluster.message("gathers")
    assert "there are no resourceClaims" in cluster.message("unnamed")
