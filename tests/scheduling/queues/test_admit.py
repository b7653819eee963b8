"""Who is admitted in a tree of queues: org has 8 CPUs, and its teams a and b have 6 each."""

import pytest

from dibs.api import names
from dibs.scheduling.admission import admit
from tests.builders import queue, reservation, reservation_set, task
from tests.fake.cluster import FakeCluster

TREE = [queue("org", {"cpu": 8}), *(queue(name, {"cpu": 6}, parent="org") for name in "ab")]
BROKEN = [queue("orphan", parent="gone"), queue("hen", parent="egg"), queue("egg", parent="hen")]


def asks(name, team, cpu, priority=0):
    return reservation(name, {"cpu": cpu}, labels={names.QUEUE: team}, template={"priority": priority})


def gang(name, team, replicas):
    return reservation_set(name, task(replicas=replicas), labels={names.QUEUE: team})


OVER = "OverLimit"
# Who asks, oldest first, and the reason of each that waits.
CASES = {
    "up to the limit": ([asks("x", "a", 4), asks("y", "a", 2)], {}),
    "the team's limit": ([asks("x", "a", 4), asks("y", "a", 3)], {"y": OVER}),
    "the parent's limit": ([asks("x", "a", 5), asks("y", "b", 4)], {"y": OVER}),
    "priority before age": ([asks("x", "a", 4), asks("y", "a", 4, priority=1)], {"x": OVER}),
    "nobody overtakes": ([asks("x", "a", 4), asks("y", "a", 3), asks("z", "a", 1)], {"y": OVER, "z": OVER}),
    "another team goes on": ([asks("x", "a", 4), asks("y", "a", 3), asks("z", "b", 1)], {"y": OVER}),
    "what never fits holds up nobody": ([asks("x", "a", 7), asks("y", "a", 1)], {"x": OVER}),
    "a set counts whole": ([gang("s", "a", 5), asks("y", "a", 2)], {"y": OVER}),
    "a set waits whole": ([asks("x", "a", 2), gang("s", "a", 5)], {"s": OVER}),
    "no such queue": ([asks("x", "c", 1)], {"x": "QueueMissing"}),
    "no such parent": ([asks("x", "orphan", 1)], {"x": "ParentMissing"}),
    "parents in a cycle": ([asks("x", "hen", 1)], {"x": "Cycle"}),
    "no queue at all": ([reservation("x")], {"x": "QueueRequired"}),
}


@pytest.mark.parametrize(("askers", "waiting"), CASES.values(), ids=CASES)
def test_who_waits(askers, waiting):
    cluster = FakeCluster(*TREE, *BROKEN, queue_required=True)
    for each in askers:
        cluster.now += 1
        cluster.add(each)
    found = admit.from_scratch(cluster.cache, cluster.now)
    assert {name: reason for name, (reason, _) in found.waits.items()} == waiting
    admitted = {name for name, admission in found.admissions.items() if admission.amount}
    assert admitted == {each["metadata"]["name"] for each in askers} - waiting.keys()
