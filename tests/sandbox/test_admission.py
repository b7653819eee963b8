import pytest

from dibs.sandbox.nodes import admission
from tests.harness.pods import container


def cpu(amount, **fields):
    return container({"cpu": amount}, **fields)


def sidecar(amount):
    return cpu(amount, restartPolicy="Always")


REQUESTS = {
    "containers add up": ({"containers": [cpu("1"), cpu("250m")]}, 1250),
    "the largest init container counts": ({"initContainers": [cpu("3"), cpu("2")]}, 3000),
    "a sidecar adds to the containers": ({"initContainers": [sidecar("2")]}, 3000),
    "a sidecar adds to a later init container": ({"initContainers": [sidecar("1"), cpu("3")]}, 4000),
    "a sidecar does not add to an earlier one": ({"initContainers": [cpu("3"), sidecar("1")]}, 3000),
    "overhead comes on top": ({"overhead": {"cpu": "100m"}}, 1100),
    "pod-level requests replace the sum": ({"resources": {"requests": {"cpu": "2"}}}, 2000),
}


@pytest.mark.parametrize(("spec", "millicores"), REQUESTS.values(), ids=REQUESTS)
def test_requests_are_counted_as_a_kubelet_does(spec, millicores):
    assert admission.requests({"containers": [cpu("1")], **spec}) == {"pods": 1, "cpu": millicores}


@pytest.mark.parametrize(
    ("port", "clashes"),
    [
        ({"hostPort": 80}, True),
        ({"hostPort": 80, "hostIP": "127.0.0.1"}, True),
        ({"hostPort": 80, "hostIP": "127.0.0.2"}, False),
        ({"hostPort": 80, "protocol": "UDP"}, False),
        ({"hostPort": 81}, False),
    ],
)
def test_host_ports_clash_by_address_protocol_and_number(port, clashes):
    ledger = admission.Ledger()
    ledger.allocatable["pods"] = 2
    ledger.add("first", {"containers": [container(ports=[{"hostPort": 80, "hostIP": "127.0.0.1"}])]})

    assert bool(ledger.objection({"containers": [container(ports=[port])]})) == clashes
