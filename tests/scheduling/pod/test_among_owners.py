"""Whom an owner of priority 10 evicts from a full reservation of 4 CPUs."""

import pytest

from dibs.api import names
from tests.builders import owner, pod, reservation
from tests.fake.cluster import budget, node
from tests.fake.simulation import Simulation

SHIELD = {"labels": {names.DISABLE_PREEMPTIBLE: "true"}}
GUARDED = {"labels": {"role": "guarded"}}


def inside(name, cpu, priority=0, **fields):
    return owner(name, {"cpu": cpu}, priority=priority, **fields)


# The owners, the pod that comes, and its victims.
CASES = {
    "the least important": ([inside("a", 2, 5), inside("b", 2, 1)], {"cpu": 2}, ["b"]),
    "as many as it takes": ([inside("a", 1), inside("b", 1, 1), inside("c", 2, 9)], {"cpu": 2}, ["a", "b"]),
    "no more than it takes": ([inside("a", 1), inside("b", 3, 1)], {"cpu": 3}, ["b"]),
    "not a shielded one": ([inside("a", 2, **SHIELD), inside("b", 2, 5)], {"cpu": 2}, ["b"]),
    "not against a budget": ([inside("a", 2, **GUARDED), inside("b", 2, 5)], {"cpu": 2}, ["b"]),
    "nobody of equal priority": ([inside("a", 4, 10)], {"cpu": 1}, []),
    "nobody in vain": ([inside("a", 1), inside("b", 3, 20)], {"cpu": 2}, []),
    "nobody with preemptionPolicy: Never": ([inside("a", 4)], {"cpu": 1, "preemptionPolicy": "Never"}, []),
}


@pytest.mark.parametrize(("owners", "coming", "victims"), CASES.values(), ids=CASES)
def test_the_victims_go_under_bridges_and_their_room_goes_to_the_nominee(owners, coming, victims):
    full = reservation("r", {"cpu": 4}, allocateOnce=False, allocatePolicy="Restricted")
    cluster = Simulation(node(), budget("guarded", 0, "role"), full, *owners, preemption_enabled=True)
    cluster.settle()
    cluster.add(pod("stranger", priority=100))
    cluster.add(inside("urgent", priority=10, annotations={names.AFFINITY: "{}"}, **coming))

    done = cluster.settle()
    assert [entry for entry in done if entry.startswith("evict")] == [f"evict {name}" for name in victims]
    assert cluster.cache.reservations["r"].nominees == ["urgent"] * bool(victims)
    assert cluster.cache.info("r").covered == set(victims)
    for name in victims:
        cluster.delete(name)
    cluster.settle()
    assert (cluster.cache.pods["urgent"].node, cluster.cache.pods["stranger"].node) == (
        "n1" * bool(victims),
        "",
    )
