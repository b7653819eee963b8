"""Which pods of DaemonSets take room from bookings and holds."""

import pytest

from dibs.cli import snapshot
from dibs.cli.why import bookings, view
from dibs.scheduling.fit import daemon_sets
from tests.builders import booking, pod, reservation
from tests.fake.bookings import GPU, Teams, book, gpu_node, gpus
from tests.fake.cluster import START, FakeCluster
from tests.fake.daemons import counts, daemon_pod, daemon_set

YES, NO_ROOM, LOST = ("True", "Confirmed"), ("False", "NoRoom"), ("False", "CapacityLost")
ONE_GPU = {GPU: 1}
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def two_nodes(*manifests):
    return FakeCluster(gpu_node("n1"), gpu_node("n2"), *manifests)


def gpus_left(cluster, node="n2"):
    return daemon_sets.room(cluster.cache, cluster.cache.nodes[node])[GPU] // 1000


def edit(cluster, requests):
    template = pod("template", requests)
    cluster.patch("agent", metadata={"generation": 2}, spec={"template": template})


def test_a_daemon_set_whose_pods_are_refused_never_costs_a_confirmation_or_a_hold():
    teams = Teams(2)
    assert teams.ask(book("whole", 8, 1, 1)) == YES
    teams.add(daemon_set(ONE_GPU))
    assert teams.answer("whole") == YES
    teams.report("agent", counts(0, 2))
    assert teams.answer("whole") == YES
    edit(teams, {GPU: 2})
    assert teams.answer("whole") == YES
    teams.report("agent", counts(0, 2, generation=2))
    teams.add(reservation("r", {GPU: 8}, ttl="10m"))
    assert (teams.answer("whole"), teams.phase()[0]) == (YES, "Available")


def test_a_daemon_set_that_matched_no_node_does_not_count_once_it_is_edited_to_match():
    cluster = two_nodes(daemon_set(ONE_GPU, counts(0, 0), nodeSelector={"no": "node"}))
    cluster.patch("agent", metadata={"generation": 2}, spec={"template": {"spec": {"nodeSelector": None}}})
    assert gpus_left(cluster) == 8


def test_a_quota_for_one_pod_costs_one_node():
    cluster = two_nodes(daemon_set(ONE_GPU, counts(1, 2)), daemon_pod("n1", ONE_GPU))
    assert (gpus_left(cluster, "n1"), gpus_left(cluster)) == (7, 8)


def test_a_template_with_a_node_name_counts_on_no_other_node():
    cluster = two_nodes(daemon_set(ONE_GPU, counts(1, 1), nodeName="n1"), daemon_pod("n1", ONE_GPU))
    assert gpus_left(cluster) == 8


def test_a_new_node_keeps_room_until_the_controller_is_refused_there():
    teams = Teams(1)
    teams.add(daemon_set(ONE_GPU, counts(1, 1)), daemon_pod("n1", ONE_GPU), gpu_node("n2"))
    assert teams.ask(book("whole", 8, 1, 1)) == NO_ROOM
    teams.report("agent", counts(1, 2))
    assert teams.answer("whole") == YES


def test_a_rolling_update_keeps_the_old_size_until_a_pod_of_the_new_one_exists():
    cluster = two_nodes(daemon_set(ONE_GPU, counts(2, 2)), *(daemon_pod(n, ONE_GPU) for n in ("n1", "n2")))
    edit(cluster, {GPU: 3})
    cluster.report("agent", counts(2, 2, generation=2))
    cluster.delete("agent-n2")
    assert gpus_left(cluster) == 7
    cluster.add(daemon_pod("n2", {GPU: 3}, bound=False))
    cluster.report("agent", counts(1, 2, generation=2))
    assert gpus_left(cluster) == 5


def test_an_edit_that_replaces_the_only_pod_proves_nothing():
    cluster = FakeCluster(gpu_node("n2"), daemon_set({}, counts(1, 1)), daemon_pod("n2", {}))
    edit(cluster, ONE_GPU)
    cluster.report("agent", counts(1, 1, generation=2))
    cluster.delete("agent-n2")
    assert gpus_left(cluster) == 8


@pytest.mark.parametrize(
    ("spec", "status"),
    [
        ({"schedulingGates": [{"name": "never"}]}, {}),
        ({"schedulerName": "nobody"}, {}),
        ({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "missing"}}]}, UNSCHEDULABLE),
        ({"nodeName": "n2"}, {"phase": "Failed"}),
    ],
    ids=["gated", "other scheduler", "missing claim", "failed"],
)
def test_a_pod_that_exists_and_will_not_run_does_not_count(spec, status):
    cluster = two_nodes(daemon_set(ONE_GPU, counts(2, 2)), daemon_pod("n1", ONE_GPU))
    cluster.add(daemon_pod("n2", ONE_GPU, bound=False, **spec) | {"status": status})
    assert gpus_left(cluster) == 8


def test_a_pod_that_finds_no_room_counts_only_once_it_preempts():
    cluster = two_nodes(daemon_set(ONE_GPU, counts(1, 1)), pod("full", {GPU: 8}, nodeName="n2"))
    cluster.add(daemon_pod("n2", ONE_GPU, bound=False) | {"status": UNSCHEDULABLE})
    assert gpus_left(cluster) == 8
    cluster.patch("agent-n2", status={"nominatedNodeName": "n2"})
    assert gpus_left(cluster) == 7


def test_a_pod_of_another_namespace_does_not_stand_for_a_daemon_sets_own():
    cluster = two_nodes(daemon_set(ONE_GPU, counts(1, 1)), daemon_pod("n1", ONE_GPU))
    cluster.add(daemon_pod("n2", {}, namespace="a"))
    assert gpus_left(cluster) == 7


def test_status_updates_and_edits_that_change_no_nodes_room_cost_the_calendar_nothing():
    teams = Teams(1)
    teams.add(daemon_set({"cpu": 1}, counts(1, 1)), daemon_pod("n1", {"cpu": 1}))
    assert teams.ask(book("b", 8, 1, 1)) == YES
    asked = []
    teams.bookings.calendar.enqueue = lambda uids, *_: asked.extend(uids)
    teams.bookings.calendar.note_freed = lambda *_: asked.append("freed")
    teams.patch("agent", status={"numberReady": 1})
    teams.patch("agent-n1", status={"phase": "Running"})
    edit(teams, {"cpu": 2})
    teams.report("agent", counts(1, 1, generation=2))
    assert asked == []


def test_room_comes_back_when_a_deleted_daemon_sets_pod_has_gone():
    teams = Teams(1)
    teams.add(daemon_set(ONE_GPU, counts(1, 1)), daemon_pod("n1", ONE_GPU))
    assert teams.ask(book("whole", 8, 1, 1)) == NO_ROOM
    teams.delete("agent")
    assert teams.answer("whole") == NO_ROOM
    teams.delete("agent-n1")
    assert teams.answer("whole") == YES


def test_a_team_learns_how_much_daemon_sets_take_and_an_administrator_which():
    teams = Teams(1)
    assert teams.ask(book("whole", 8, 1, 1)) == YES
    teams.add(daemon_set(ONE_GPU, counts(1, 1)), daemon_pod("n1", ONE_GPU))
    assert teams.answer("whole") == LOST
    assert f"DaemonSets take {GPU} 1" in teams.says("whole") and "agent" not in teams.says("whole")
    report = bookings.of_booking(snapshot.Snapshot(teams.cache, [], []), teams.record("whole"), START)
    assert report["daemonSets"] == [{"daemonSet": "batch/agent", "requests": {GPU: "1"}, "nodes": ["n1"]}]
    assert "batch/agent" in view.of_booking(report).plain


def test_a_member_that_keeps_off_a_new_node_does_not_name_the_daemon_set():
    teams = Teams(1)
    teams.patch("a", spec={"autoscaled": True})
    teams.add(daemon_set(ONE_GPU, counts(0, 0)), booking("now", gpus(8), namespace="a"))
    teams.settle()
    teams.settle(60)
    (member,) = teams.cache.reservations.values()
    assert "keeping room for a DaemonSet" in member.message and "agent" not in member.message


def test_the_bridge_of_a_handover_is_not_taken_for_a_static_pod():
    teams, changed = Teams(1), []
    teams.cache.daemon_pods.listeners.append(changed.append)
    teams.ask(book("x", 8, 0, 1))
    assert teams.join("p")
    assert changed == []
