"""dibs.dev/adopt: a reservation follows its pods, however old their node's object is."""

import pytest

from dibs.api import names
from dibs.model.custom_resource import instant
from tests.builders import pod, reservation, reservation_set, task
from tests.fake.cluster import START, node
from tests.fake.simulation import Simulation

ADOPTS = {names.ADOPT: "all"}
# When n2 was registered, counted from when its pods were bound. Kubernetes notes both in whole seconds.
REGISTERED = pytest.mark.parametrize("registered", [-1, 0, 60], ids=["before", "same second", "again, later"])


def run_on_n2(cluster, registered, *pods):
    cluster.now = START + registered
    cluster.add(node("n2"))
    bound = {"type": "PodScheduled", "status": "True", "lastTransitionTime": instant(START)}
    for name in pods:
        cluster.add({**pod(name, labels={"app": "app"}, nodeName="n2"), "status": {"conditions": [bound]}})


def places(cluster):
    """Each reservation's node, and how many owners its status lists."""
    found = cluster.cache.reservations.values()
    return sorted((each.node, len(each.status.current_owners or ())) for each in found)


@REGISTERED
def test_each_member_follows_one_pod_and_frees_its_hold(registered):
    rsvset = reservation_set("s", task(replicas=2), allocateOnce=False)
    rsvset["metadata"]["annotations"] = ADOPTS
    cluster = Simulation(node(), rsvset)
    cluster.settle()
    assert places(cluster) == [("n1", 0)] * 2

    run_on_n2(cluster, registered, "a", "b")
    cluster.settle()
    assert (places(cluster), cluster.own_pods()) == ([("n2", 1)] * 2, [])


@REGISTERED
@pytest.mark.parametrize("killed_after", ["adopt a", "delete hold"])
def test_a_new_leader_finishes_the_move(registered, killed_after):
    cluster = Simulation(node(), reservation("r", allocateOnce=False, annotations=ADOPTS))
    cluster.settle()
    cluster.log.clear()
    run_on_n2(cluster, registered, "a")
    cluster.run_until(killed_after)
    cluster.restart()
    cluster.settle()
    assert (places(cluster), cluster.own_pods()) == ([("n2", 1)], [])


@REGISTERED
def test_an_adopted_owner_does_not_draw_it_back_to_a_node_that_was_deleted_and_returns(registered):
    cluster = Simulation(node(), reservation("r", allocateOnce=False, annotations=ADOPTS))
    cluster.settle()
    run_on_n2(cluster, registered, "a")
    cluster.settle()
    cluster.delete("n2")
    cluster.settle(100)
    assert places(cluster) == [("n1", 0)]

    cluster.delete(cluster.the(names.Role.HOLD).uid)
    cluster.add(node("n2"))
    assert not cluster.cache.info("r").owners
