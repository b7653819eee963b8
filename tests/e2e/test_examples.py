"""Every file in examples/ does what its comment says."""

import pytest

from dibs.sandbox.bundled import EXAMPLES
from tests.harness.expect import Expect

# The files to apply, in order, and what the named objects show then.
STORIES = {
    "reserve-once owner-pod": {"report": {"phase": "Succeeded", "usage": "cpu 2/2, memory 4Gi/4Gi"}},
    "reusable-gpus": {"inference": {"phase": "Available", "usage": "nvidia.com/gpu 3/4"}},
    "restricted-options": {"widget-floor": {"usage": "cpu 1/4, example.com/widget 8/4, memory 1Gi/8Gi"}},
    "preempt-and-yield": {"spare": {"phase": "Available"}, "urgent": {"phase": "Available"}},
    "gather": {"big-run": {"phase": "Succeeded"}},
    "gang": {"ReservationSet/train": {"phase": "Available", "available": 2}},
    "nightly": {"ReservationSet/nightly": {"replicas": 4, "used": 0}},
    "booking": {"Booking/weekly-training": {"queue": "default-team", "confirmedGeneration": 1}},
    "borrower": {},  # It needs colocation, so test_colocation.py applies it.
    "dra-gpus": {"serving": {"usage": "gpu.example.com.deviceclass.resource.k8s.io/devices 1/2"}},
    "team-queues": {
        "ReservationSet/notebooks": {"available": 3},
        "ReservationQueue/research": {"usage": "nvidia.com/gpu 3/16"},
    },
}


def test_every_example_has_a_story():
    assert {name for story in STORIES for name in story.split()} == {path.stem for path in EXAMPLES.iterdir()}


@pytest.mark.parametrize("story", [story for story in STORIES if STORIES[story]])
def test_example(kube, story, request):
    if story == "dra-gpus":
        request.getfixturevalue("gpus").add_node("dra", 4)
    for name in ("n1", "n2", "n3"):
        kube.add_node(
            name, resources={"cpu": 8, "memory": "32Gi", "nvidia.com/gpu": 8, "example.com/widget": 8}
        )
    for name in story.split():
        kube.kubectl("apply", "-f", EXAMPLES / f"{name}.yaml")

    for target, fields in STORIES[story].items():
        *kind, name = target.split("/")
        Expect(kube, *kind).shows(name, **fields)
