"""Every file in examples/ does what its comment says."""

import pytest

from dibs.sandbox.bundled import EXAMPLES

# The files to apply, in order, and what the named reservations show then.
STORIES = {
    "reserve-once owner-pod": {"report": {"phase": "Succeeded", "usage": "cpu 2/2, memory 4Gi/4Gi"}},
    "reusable-gpus": {"inference": {"phase": "Available", "usage": "nvidia.com/gpu 3/4"}},
    "restricted-options": {"widget-floor": {"usage": "cpu 1/4, example.com/widget 8/4, memory 1Gi/8Gi"}},
    "preempt-and-yield": {"spare": {"phase": "Available"}, "urgent": {"phase": "Available"}},
    "gather": {"big-run": {"phase": "Succeeded"}},
}


def test_every_example_has_a_story():
    assert {name for story in STORIES for name in story.split()} == {path.stem for path in EXAMPLES.iterdir()}


@pytest.mark.parametrize("story", STORIES)
def test_example(kube, scene, story):
    for name in ("n1", "n2", "n3"):
        kube.add_node(
            name, resources={"cpu": 8, "memory": "32Gi", "nvidia.com/gpu": 8, "example.com/widget": 8}
        )
    for name in story.split():
        kube.kubectl("apply", "-f", EXAMPLES / f"{name}.yaml")

    for name, fields in STORIES[story].items():
        scene.shows(name, **fields)
