"""The teams a and b share two nodes of 8 GPUs, and one ClusterQueue of 16 that has dibs's check.

These cases were also run once against Kueue 0.19.2, built from its source, on Kubernetes 1.34.3 with two
simulated nodes and a waitForPodsReady timeout of 10 s:

- Team a has a booking, and submits a Job on a quiet cluster: it is admitted, and joins.
- Team b submits two Jobs of 8 GPUs first, with a quota of 16 for both teams: one runs, and the other gives
  its quota back. a's Job runs in its booking.
- a then submits two plain pods: their Workloads have priority 0, and b's Job runs on. When a's Job ends, one
  joins the booking and the other keeps its gate.
- Topology-aware scheduling with a twin flavor, and a has booked both nodes: a's Job runs in its booking. b's
  Job, which asks for a topology, gets no quota.
- The same, with one node booked: a's Job runs in its booking, and b's on the other node.
- A gang of which only half fits: it has no pod until all of it fits.
- A Job is preempted, or ends: its held room goes.
- `dibs book job/train` for 25 s later, by a team that has only a Role: the Job waits without quota, and its
  pods run in the booking about 1 s after the start.
- A Deployment of three pods, of which two fit: two run in held room, and the third keeps its gate.
"""

import json
import time

import pytest

from tests.builders import pod
from tests.harness import tuned
from tests.harness.booking_teams import GPU, soon
from tests.harness.kueue import api, manifests, stand_in, status
from tests.harness.kueue.manifests import cluster_queue, flavor
from tests.harness.kueue.steps import Kueue
from tests.harness.waiting import until

pytestmark = pytest.mark.slow

BOOKED = {"dibs.dev/booking": "train"}
BY_TOPOLOGY = {api.PREFERRED_TOPOLOGY: api.HOSTNAME}
SIMULATED = {"dibs.dev/simulated": "true"}
FLAVORS = flavor("plain"), flavor("placed", nodeLabels=SIMULATED, topologyName="hosts")


def set_up(teams, kueue, **quotas):
    teams.set_up(2, "a", "b")
    kueue.set_up(cluster_queue("gpus", quotas or {"plain": 16}), FLAVORS, "a", "b")


def book(teams, gpus, start=None):
    answer = teams.book("a", "train", gpus, start or soon(0), 3600, allocateOnce=False)
    assert answer["status"] == "True", answer
    if not start:
        until(lambda: teams.status("a", "train").get("phase") == "Available", "the booking is held")


def submit(teams, team, name, pods=1, **fields):
    teams.apply(team, manifests.job(name, {GPU: 8}, pods, namespace=team, **fields))


def hurry(kube, *constants):
    """Restart the operator with 1 s for each of these."""
    kube.operator.kill()
    kube.operator.start(argv=tuned.command(dict.fromkeys(constants, 1)))


def in_booking(expect, name):
    return (expect.joined(name, "a") or "").startswith("a-train-")


def test_a_job_joins_its_booking_on_a_quiet_cluster(teams, kueue, expect):
    set_up(teams, kueue)
    book(teams, 8)
    submit(teams, "a", "train")
    assert in_booking(expect, *kueue.runs("a", "train"))
    assert not kueue.room_of("a", "train")


def test_quota_goes_only_to_work_that_has_room_and_no_owner_outranks_others(teams, kueue, expect, kube):
    set_up(teams, kueue)
    book(teams, 8)
    submit(teams, "b", "first")
    (first,) = kueue.runs("b", "first")
    submit(teams, "b", "second")
    kueue.turned_away("b", "second")
    submit(teams, "a", "train")
    (train,) = kueue.runs("a", "train")
    assert in_booking(expect, train)

    for name in ("one", "two"):
        teams.apply("a", pod(name, {GPU: 8}, namespace="a", labels={api.QUEUE_NAME: "main"}))
        assert kueue.until("a", name, lambda found: "spec" in found, "exists")["spec"]["priority"] == 0
    kube.delete("Job", "second", "b")
    expect.finish(train, "a")
    (inside,) = until(lambda: {"one", "two"} & kube.audit.bound().keys(), "a plain pod is bound", 45)
    (outside,) = {"one", "two"} - {inside}
    assert in_booking(expect, inside)
    assert kube.get("Pod", outside, "a")["spec"]["schedulingGates"]
    assert kueue.runs("b", "first") == [first]
    assert not any(name.startswith("second") for name in kube.audit.bound())


@pytest.mark.parametrize("nodes", [2, 1])
def test_a_job_gets_into_its_booking_beside_topology_aware_scheduling(teams, kueue, expect, nodes):
    set_up(teams, kueue, placed=16, plain=16)
    book(teams, 8 * nodes)
    submit(teams, "b", "placed", annotations=BY_TOPOLOGY)
    if nodes == 1:
        (placed,) = kueue.runs("b", "placed")
        assert (
            "topologyAssignment"
            in kueue.workload("b", "placed")["status"]["admission"]["podSetAssignments"][0]
        )
        assert expect.joined(placed, "b") and not expect.joined(placed, "b").startswith("a-train-")
    submit(teams, "a", "train", nodes)
    assert all(in_booking(expect, name) for name in kueue.runs("a", "train", nodes))
    assert status.has_quota(kueue.workload("b", "placed")) == (nodes == 1)


def test_a_gang_starts_whole_or_not_at_all(teams, kueue, expect, kube):
    hurry(kube, "scheduling.kueue.retries.FIRST_SECONDS")
    set_up(teams, kueue)
    expect.start(pod("unqueued", {GPU: 1}))
    submit(teams, "b", "gang", 2)
    kueue.turned_away("b", "gang")
    until(lambda: not kueue.room_of("b", "gang"), "the half that it had is given up")
    assert not kueue.pods("b", "gang")
    kube.delete("Pod", "unqueued", grace=0)
    assert all(expect.joined(name, "b") for name in kueue.runs("b", "gang", 2))


def test_held_room_counts_against_the_team_and_goes_at_an_eviction_and_at_the_end(teams, kueue, expect, kube):
    def accounts():
        return [
            kube.get("ReservationQueue", team).get("status", {}).get("admitted", {}).get(GPU, "0")
            for team in "ab"
        ]

    set_up(teams, kueue, plain=8)
    kube.create(manifests.priority_class("urgent", 100))
    submit(teams, "b", "low")
    kueue.runs("b", "low")
    until(lambda: accounts() == ["0", "8"], lambda: f"only b has 8 GPUs: {kube.list('ReservationQueue')}")

    submit(teams, "a", "high", job_labels={api.PRIORITY_CLASS: "urgent"})
    (high,) = kueue.runs("a", "high")
    until(lambda: not kueue.room_of("b", "low"), "the evicted Job has no room")
    kube.delete("Job", "low", "b")
    expect.finish(high, "a")
    until(lambda: not kube.list("ReservationSet"), "the finished Job has no room")
    expect.holds()


def test_a_job_waits_for_its_window_without_quota(teams, kueue, expect, kube):
    set_up(teams, kueue, plain=8)
    book(teams, 8, soon(7200))
    submit(teams, "a", "train", labels=BOOKED)
    assert "train" in kueue.turned_away("a", "train")
    submit(teams, "b", "meanwhile")
    expect.finish(*kueue.runs("b", "meanwhile"), "b")
    assert not kueue.pods("a", "train")

    # Kueue has been told to come back in two hours.
    start = soon(4)
    book(teams, 8, start)
    assert in_booking(expect, *kueue.runs("a", "train"))
    assert start <= time.time()


def test_kueue_may_come_and_go_while_dibs_runs(teams, expect, kube):
    hurry(kube, "cluster.informers.WATCH_SECONDS")
    teams.set_up(1, "b")
    for name in ("first", "again"):
        with stand_in.installed(kube):
            kueue = Kueue(kube)
            kueue.set_up(cluster_queue("gpus", {"plain": 8}), FLAVORS, "b")
            submit(teams, "b", name)
            assert expect.joined(*kueue.runs("b", name), "b")
            kube.delete("Job", name, "b")
            until(lambda: not kube.list("ReservationSet"), "the room has gone with its Job")


def test_check_finds_what_cannot_work(teams, kueue, kube, terminal):
    def said():
        checks = json.loads(terminal.run("dibs check -o json").stdout)["checks"]
        return {each["message"]: each["result"] for each in checks if each["name"] == "kueue"}

    set_up(teams, kueue, placed=16)
    kube.create(cluster_queue("unchecked", {"plain": 8}, checks=()))
    data = {"controller_manager_config.yaml": "manageJobsWithoutQueueName: true"}
    kube.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kueue-manager-config"}, "data": data}
    )
    try:
        found = said()
    finally:
        kube.delete("ConfigMap", "kueue-manager-config")
    assert [*found.values()] == ["failed", "warning", "failed"], found
    topology, unchecked, namespaces = found
    assert "ClusterQueue gpus can use a booking" in topology and "ClusterQueue unchecked" in unchecked
    assert namespaces.endswith("dibs-system and dibs-holds")
