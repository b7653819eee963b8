"""Which new pod gets the class dibs-owner."""

import pytest

from dibs.api import kueue, names
from dibs.model import pods
from dibs.scheduling.pod import owner_class
from dibs.scheduling.protection import denials
from tests.builders import booking, pod, task
from tests.fake.bookings import GPU, Teams, book, window

WAITS = {names.AFFINITY: "{}"}
QUEUE_NAME = {kueue.QUEUE: "q"}


def gets_class(teams, requests, controller=None, ahead=(), **fields):
    manifest = pod("new", requests, namespace="a", **fields)
    manifest["metadata"]["uid"] = "new"
    if controller:
        manifest["metadata"]["ownerReferences"] = [
            {"apiVersion": "v1", "kind": controller, "name": "c", "uid": "c"}
        ]
    protector = owner_class.granted_by(teams.cache, pods.parse(manifest), lambda _: ahead, teams.now)
    return protector is not None and protector.queue == "a"


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        ({GPU: 4, "cpu": 2}, True),
        ({GPU: 1, "memory": "1Gi"}, True),
        ({GPU: 5}, False),
        ({GPU: 4, "cpu": 3}, False),
        ({"cpu": 1, "example.com/fpga": 1}, False),
        ({"memory": "1Gi"}, False),
    ],
)
def test_a_pod_that_waits_for_a_window_gets_it_if_it_fits_a_member(requests, expected):
    teams = Teams(1)
    teams.ask(booking("x", task("work", 2, {GPU: 4, "cpu": 2}), namespace="a", schedule=window(1, 1)))
    assert gets_class(teams, requests, annotations=WAITS) == expected
    assert not gets_class(teams, requests, schedulingGates=[{"name": "later"}])


def test_any_other_pod_gets_it_only_for_room_that_is_reserved_and_unused():
    teams = Teams(1)
    teams.ask(book("x", 4, 0, 1, each=4, allocateOnce=False))
    assert gets_class(teams, {GPU: 4})
    routed = pods.parse({**pod("routed", {GPU: 3}), "metadata": {"name": "routed", "uid": "routed"}})
    assert gets_class(teams, {GPU: 1}, ahead=[routed])
    assert not gets_class(teams, {GPU: 2}, ahead=[routed])  # It would join, on the node's spare GPUs.


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"labels": QUEUE_NAME}, False),
        ({"labels": QUEUE_NAME, "controller": "ReplicaSet"}, False),
        ({"controller": "StatefulSet", "schedulingGates": [{"name": kueue.GATE}]}, False),
        ({"labels": QUEUE_NAME, "controller": "Job"}, True),
        ({"labels": QUEUE_NAME | {denials.KUEUE_PRIORITY: "low"}}, True),
    ],
)
def test_a_pod_that_kueue_ranks_by_its_class_does_not_get_it(fields, expected):
    teams = Teams(1)
    teams.ask(book("x", 8, 0, 1))
    assert gets_class(teams, {GPU: 8}, annotations=WAITS, **fields) == expected
