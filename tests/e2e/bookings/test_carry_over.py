"""A team's pod runs on from one window into the next, while a stranger waits for the node's other GPUs."""

from tests.builders import pod
from tests.harness.booking_teams import GPU, soon
from tests.harness.waiting import until


def test_a_pod_and_the_rest_of_its_node_pass_to_the_next_booking(kube, expect, teams):
    teams.set_up(1, "vision", limit=8)
    change, fields = soon(7), {"at_end": "Evict", "allocateOnce": False}
    assert teams.book("vision", "first", 8, change - 60, 60, **fields)["status"] == "True"
    assert teams.book("vision", "second", 8, change, 60, **fields)["status"] == "True"
    teams.submit("vision", "train", 1)
    expect.runs("train", "vision")
    kube.create(pod("stranger", {GPU: 1}))
    assert not teams.status("vision", "second").get("started")

    def carried_over():
        status = teams.status("vision", "second")
        return (status.get("available"), status.get("inUse")) == (1, 1)

    until(carried_over, lambda: f"the second booking has the pod: {teams.status('vision', 'second')}", 20)
    expect.event("train", "Adopted")
    assert "deletionTimestamp" not in kube.get("Pod", "train", "vision")["metadata"]
    assert "nodeName" not in kube.get("Pod", "stranger")["spec"]
