"""Handovers on a full node whose kubelet is real, with a stranger waiting: two waves of ten."""

import pytest

from tests.builders import borrower, owner, reservation
from tests.harness import mutants
from tests.harness.expect import at_once
from tests.harness.real_node.node import DEVICE
from tests.harness.waiting import until

SLOTS = 10
WAVES = [[f"o{wave}-{slot}" for slot in range(SLOTS)] for wave in range(2)]
QUICK = {"terminationGracePeriodSeconds": 1, "automountServiceAccountToken": False}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def slots(kube, node, resource):
    """A function from a number of slots to requests. Ten slots fill the node."""
    whole = int(kube.get("Node", node)["status"]["allocatable"][resource])
    return lambda count: {resource: f"{whole * 1000 * count // SLOTS}m"}


def hand_over(kube, names, requests):
    def phases():
        return {pod["status"]["phase"] for pod in kube.list("Pod", "default", "app")}

    def stolen():
        return kube.get("Pod", "stranger")["spec"].get("nodeName")

    at_once(kube.create, [owner(name, requests, **QUICK) for name in names])
    until(lambda: "Pending" not in phases() or stolen(), "the owners run, or have lost their room", 60)
    assert phases() == {"Running"} and not stolen(), "the room was lost"


def dismiss(kube, names):
    at_once(lambda name: kube.delete("Pod", name), names)
    until(lambda: not kube.list("Pod", "default", "app"), "the owners are gone", 60)


def reusable(kube, expect, size):
    """Two reservations of five slots each, so that most handovers leave a remainder."""
    for name in ("a", "b"):
        expect.reserve(name, size(5), allocateOnce=False, allocatePolicy="Restricted")
    expect.stranger(requests=size(1), **QUICK)
    for names in WAVES:
        hand_over(kube, names, size(1))
        dismiss(kube, names)


def single_use(kube, expect, size):
    for names in WAVES:
        at_once(kube.create, [reservation(name, size(1)) for name in names])
        for name in names:
            expect.reaches(name, "Available")
        expect.stranger(requests=size(1), **QUICK)
        hand_over(kube, names, size(1))
        kube.delete("Pod", "stranger")
        dismiss(kube, names)


@pytest.mark.parametrize(
    ("waves", "resource"),
    [(reusable, DEVICE), slow(reusable, "cpu"), slow(single_use, DEVICE), slow(single_use, "cpu")],
)
def test_every_owner_runs_and_the_stranger_never_binds(kube, expect, real_node, waves, resource):
    waves(kube, expect, slots(kube, real_node, resource))

    owners = [
        name for each in kube.list("Reservation") for name in kube.audit.owners(each["metadata"]["uid"])
    ]
    assert sorted(owners) == [name for names in WAVES for name in names]
    assert "stranger" not in kube.audit.bound()
    assert kube.audit.rejected() == {}


@pytest.mark.slow
@pytest.mark.parametrize("waves", [single_use, reusable])
def test_without_the_bridge_the_room_is_lost(kube, expect, real_node, waves):
    kube.audit.allow("rejected")
    kube.operator.kill()
    kube.operator.start(argv=mutants.command("no_bridge"))

    with pytest.raises(AssertionError, match="the room was lost"):
        waves(kube, expect, slots(kube, real_node, "cpu"))


@pytest.mark.values("colocation.enabled=true", "colocation.nodeSelector=")
def test_a_borrower_is_admitted_beside_a_hold_that_fills_the_node(kube, expect, real_node):
    whole = slots(kube, real_node, "cpu")(SLOTS) | {"memory": "1Gi"}
    expect.reserve("r", whole)
    assert expect.start(borrower("b", 500, 64, **QUICK)) == real_node
    assert kube.get("Pod", "b")["spec"]["containers"][0]["resources"]["limits"]["cpu"] == "500m"

    assert expect.join(owner("o", whole, **QUICK)) == "r"
    expect.gone("b")
    assert kube.audit.evicted() == {"b": "EvictionByEvictionAPI"}
