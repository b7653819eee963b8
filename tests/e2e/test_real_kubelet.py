"""Handovers on a full node whose kubelet is real, with a stranger waiting."""

import pytest

from tests.builders import owner, reservation
from tests.harness import mutants
from tests.harness.real_node.node import DEVICE
from tests.harness.waiting import until

ROUNDS = 30
# With these, a round takes about a second.
QUICK = {"terminationGracePeriodSeconds": 1, "automountServiceAccountToken": False}


def whole(kube, node, resource):
    return {resource: kube.get("Node", node)["status"]["allocatable"][resource]}


def hand_over(kube, scene, name, requests):
    """Return whether the owner got the room."""
    kube.create(owner(name, requests, **QUICK))

    def settled():
        return kube.get("Pod", name)["status"]["phase"] != "Pending" or kube.get("Pod", "stranger")[
            "spec"
        ].get("nodeName")

    until(settled, f"{name} runs, or has lost its room", 30)
    return kube.get("Pod", name)["status"]["phase"] == "Running" and "stranger" not in kube.audit.bound()


def reusable(kube, scene, requests):
    scene.reserve("r", requests, allocateOnce=False)
    scene.stranger(requests=requests, **QUICK)
    for i in range(ROUNDS):
        assert hand_over(kube, scene, f"o{i}", requests), "the room was lost"
        kube.delete("Pod", f"o{i}")
        scene.gone(f"o{i}")
        until(lambda: scene.own_pods("hold") or "stranger" in kube.audit.bound(), "the room is taken again")


def single_use(kube, scene, requests):
    for i in range(ROUNDS):
        kube.create(reservation(f"r{i}", requests))
        scene.reaches(f"r{i}", "Available")
        scene.stranger(requests=requests, **QUICK)
        assert hand_over(kube, scene, f"o{i}", requests), "the room was lost"
        scene.reaches(f"r{i}", "Succeeded")
        kube.delete("Pod", "stranger")
        kube.delete("Pod", f"o{i}")
        scene.gone(f"o{i}")


@pytest.mark.parametrize("resource", ["cpu", DEVICE])
@pytest.mark.parametrize("rounds", [single_use, reusable])
def test_every_owner_runs_and_the_stranger_never_binds(kube, scene, real_node, rounds, resource):
    rounds(kube, scene, whole(kube, real_node, resource))

    bound = kube.audit.bound()
    assert "stranger" not in bound
    assert all(bound[f"o{i}"] == real_node for i in range(ROUNDS))
    assert kube.audit.rejected() == {}


@pytest.mark.parametrize("rounds", [single_use, reusable])
def test_without_the_bridge_the_room_is_lost(kube, scene, real_node, rounds):
    kube.audit.allow("rejected")
    kube.operator.kill()
    kube.operator.start(argv=mutants.command("no_bridge"))

    with pytest.raises(AssertionError, match="the room was lost"):
        rounds(kube, scene, whole(kube, real_node, "cpu"))
