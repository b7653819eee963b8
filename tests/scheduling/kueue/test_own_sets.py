"""A Workload that owns no room gets a set, and is Ready only once that is whole."""

import pytest

from dibs.api import kueue, names
from dibs.cluster import kinds
from dibs.cluster.informers import Informers
from dibs.control.kueue import cleanup
from dibs.model import Cache, Config
from tests import builders
from tests.fake.api_server import Refusal
from tests.fake.kueue import GPU, beside_kueue, on_hosts, pod_set
from tests.harness.facts import condition
from tests.harness.kueue import manifests as kueue_manifests
from tests.harness.kueue import status
from tests.weeks import manifests
from tests.weeks.kubelet import STOP_SECONDS
from tests.weeks.replica import MemoryClient


def stranger(world, node, gpus=8, **fields):
    return world.apply(builders.pod(f"on-{node}", {GPU: gpus}, namespace="batch", nodeName=node, **fields))[0]


def test_only_the_checks_of_dibs_become_active_and_get_answers(world):
    world.apply(kueue_manifests.admission_check("other", "example.com/other"))
    world.submit("train")
    with world.editing("train") as workload:
        status.list_checks(workload, ["dibs", "other"])
    world.wait()
    active = {
        each["metadata"]["name"]: status.holds(each, "Active") for each in world.server.all("admissionchecks")
    }
    assert active == {"dibs": True, "other": False}
    assert [each["state"] for each in status.checks(world.workload("train"))] == ["Ready", "Pending"]


def test_a_gang_starts_whole_in_its_set_and_counts_against_its_queue(world):
    world.submit("train", pod_set(2))
    world.wait()
    assert (world.nodes("train"), world.joined("train")) == (["n1", "n2"], ["own", "own"])
    assert world.server.find("reservationqueues", "a")["status"]["admitted"][GPU] == "16"
    assert {pod["spec"].get("priorityClassName") for pod in world.pods("train")} == {None}


def test_a_gang_that_half_fits_gives_all_back_and_comes_again(world):
    other = stranger(world, "n1")
    world.submit("train", pod_set(2))
    world.wait(12)
    assert (world.state("train"), world.pods("train"), world.own_sets(), world.holds()) == (
        "Away",
        [],
        [],
        [],
    )
    assert "1 of 2 members are held" in world.why("train")
    world.server.delete("pods", other, 0)
    world.wait(10)
    assert world.nodes("train") == ["n1", "n2"]


def test_the_back_off_grows_to_two_minutes(world):
    world.submit("train", pod_set(3))
    delays = {}
    for _ in range(26):
        world.wait(9)
        (check,) = status.checks(world.workload("train"))
        if world.state("train") == "Away":
            delays[check["retryCount"]] = check["requeueAfterSeconds"]
    assert [*delays.values()] == [10, 20, 40, 80, 120]


def test_of_two_gangs_that_want_the_same_nodes_one_starts(world):
    world.submit("one", pod_set(2))
    world.submit("two", pod_set(2), team="b")
    world.wait(40)
    assert sorted(len(world.nodes(name)) for name in ("one", "two")) == [0, 2]
    assert sorted(len(world.pods(name)) for name in ("one", "two")) == [0, 2]


@pytest.mark.parametrize("end", ["finished", "evicted", "deleted", "deleted while dibs is down"])
def test_held_room_goes_with_the_workload(world, end):
    world.makes_pods = False
    world.submit("train", pod_set(2))
    world.wait()
    assert len(world.holds()) == 2
    world.quota = 0
    if end == "finished":
        world.finish("train")
    elif end == "evicted":
        with world.editing("train") as workload:
            status.evict(workload, "Preempted")
    else:
        if "down" in end:
            world.kill()
        world.server.delete("workloads", world.workload("train"))
        if "down" in end:
            world.revive()
    world.wait()
    assert (world.own_sets(), world.holds()) == ([], [])


def test_a_failed_pods_room_is_kept_for_its_replacement_after_renewals(world):
    world.submit("train", pod_set(2))
    world.wait(700)
    world.apply(builders.pod("waiting", {GPU: 8}, namespace="batch"))
    world.server.delete("pods", world.pods("train")[0])
    world.wait(20)
    assert world.joined("train") == ["own", "own"]


def test_a_pod_that_is_slow_to_stop_costs_its_workload_nothing():
    with beside_kueue(nodes=1) as world:
        world.submit("train", pod_set(annotations={STOP_SECONDS: "30"}))
        world.wait()
        world.server.delete("pods", world.pods("train")[0])
        world.wait(35)
        assert world.joined("train") == ["own"]
        assert "retryCount" not in status.checks(world.workload("train"))[0]


def test_a_ready_is_taken_back_if_the_room_goes_while_another_check_is_pending(world):
    world.submit("train", pod_set(2))
    with world.editing("train") as workload:
        status.list_checks(workload, ["dibs", "other"])
    world.wait()
    assert world.state("train") == "Ready"
    world.server.delete("nodes", world.server.find("nodes", "n1"))
    world.wait(9)
    assert world.state("train") == "Away"


def test_an_uninstall_deactivates_the_check_and_leaves_no_set_and_no_wait(world):
    world.book("later", 3600, job="booked")
    for name in ("running", "booked"):
        world.submit(name)
    world.wait(5)
    world.kill()
    said, client, cache = [], MemoryClient(world.server), Cache(Config())
    world.run(Informers(client, cache).list_once(kinds.SETS))
    world.run(cleanup.stop_serving(client, cache, said.append))
    assert condition(world.server.find("admissionchecks", "dibs"), "Active")["status"] == "False"
    assert (world.own_sets(), world.workload("booked")["status"]["requeueState"]) == ([], {})
    assert len(world.nodes("running")) == len(said) == 1


def test_a_set_stays_while_workloads_cannot_be_read(world):
    world.submit("train")
    world.wait()
    world.kill()
    request = world.server.request

    def failing(method, path, *more):
        if "/workloads" in path:
            raise Refusal(500, "InternalError", "the conversion webhook is down")
        return request(method, path, *more)

    world.server.request = failing
    world.revive()
    world.wait(20)
    assert world.joined("train") == ["own"]


def test_a_set_that_the_api_server_refuses_gives_the_quota_back(world):
    request = world.server.request

    def refusing(method, path, *more):
        if method == "POST" and path.endswith("/reservationsets"):
            raise Refusal(403, "Forbidden", "denied by a policy")
        return request(method, path, *more)

    world.server.request = refusing
    world.submit("train")
    world.wait(5)
    assert "denied by a policy" in world.why("train")
    assert world.state("train") == "Away"


def test_the_room_of_pods_that_have_finished_for_good_is_freed(world):
    world.submit("train", pod_set(2))
    world.wait()
    with world.editing("train") as workload:
        workload["status"]["reclaimablePods"] = [{"name": "main", "count": 1}]
    world.server.delete("pods", world.pods("train")[0], 0)
    world.wait()
    assert (world.joined("train"), world.holds()) == (["own"], [])


def test_a_workload_keeps_its_quota_while_the_pods_that_it_has_preempted_leave(world):
    for node in ("n1", "n2"):
        world.server.delete("pods", stranger(world, node, annotations={STOP_SECONDS: "30"}))
    world.submit("urgent", pod_set(2))
    world.wait(25)
    assert world.state("urgent") == "Pending"
    world.wait(10)
    assert world.nodes("urgent") == ["n1", "n2"]


def test_in_an_autoscaled_queue_it_waits_for_a_node(world):
    world.edit("reservationqueues", "a", spec={"autoscaled": True})
    world.submit("train", pod_set(3))
    world.wait(620)
    assert world.state("train") == "Pending"
    world.apply(manifests.node("n3", "east", "big", 8))
    world.wait(10)
    assert world.nodes("train") == ["n1", "n2", "n3"]


def test_partial_admission_holds_only_what_was_admitted(world):
    world.submit("train", pod_set(5), assigned={"count": 2})
    world.wait()
    assert world.joined("train") == ["own", "own"]


def test_a_flavor_gives_its_node_labels_and_tolerations(world):
    world.apply(manifests.node("n3", "west", "small", 8, tainted=True))
    tolerations = [{"key": "reserved", "operator": "Exists"}]
    world.apply(kueue_manifests.flavor("small", nodeLabels={"model": "small"}, tolerations=tolerations))
    world.submit("train", assigned={"flavors": {GPU: "small"}})
    world.wait()
    assert (world.nodes("train"), world.joined("train")) == (["n3"], ["own"])


@pytest.mark.parametrize("counts", [{"n2": 3, "n4": 1}, {f"n{i}": 1 + i % 2 for i in range(2, 20)}], ids=len)
def test_room_is_held_where_the_topology_assignment_says(counts):
    with beside_kueue(nodes=20) as world:
        world.makes_pods = False
        world.submit("train", pod_set(sum(counts.values()), 1), assigned=on_hosts(**counts))
        world.wait(10)
        assert world.state("train") == "Admitted"
        held = sorted(pod["spec"]["nodeName"] for pod in world.holds())
        assert held == sorted(node for node, count in counts.items() for _ in range(count))


def test_pod_sets_of_different_shapes_each_get_their_own_members(world):
    head, idle = pod_set(name="head", requests={"cpu": 2}), pod_set(name="idle", requests={})
    world.submit("train", head, pod_set(2, name="workers"), idle)
    world.wait()
    assert (world.joined("train"), len(world.nodes("train"))) == ([None, "own", "own", "own"], 4)


def test_devices_of_dra_are_held_too(world):
    world.apply(*manifests.slices("n1", "big"))
    world.apply(builders.claim_template("four", builders.device_request(4), namespace="a"))
    for name in ("one", "two"):
        world.submit(name, pod_set(requests={}, **builders.claiming("four")))
        world.wait(12)
    assert (world.joined("one"), world.state("two")) == (["own"], "Away")


@pytest.mark.parametrize("count", [1, 2], ids=["a plain pod", "a pod group"])
def test_plain_pods_are_routed_before_their_workload_exists(count):
    with beside_kueue(nodes=4) as world:
        world.submit_pods("plain", count)
        world.wait()
        assert world.joined("plain") == ["own"] * count


def test_a_gated_pod_is_left_alone_where_no_check_names_dibs(world):
    world.server.delete("admissionchecks", world.server.find("admissionchecks", "dibs"))
    world.wait()
    world.submit_pods("plain")
    assert world.pods("plain")[0]["spec"]["schedulerName"] == names.DEFAULT_SCHEDULER


def test_what_ran_before_the_check_was_added_goes_on(world):
    stranger(world, "n1")
    world.submit("train", pod_set(2))
    with world.editing("train") as workload:
        status.reserve(
            workload, {"podSetAssignments": [{"name": "main", "count": 2, "flavors": {GPU: "any"}}]}
        )
        status.say(workload, "Admitted", True, "Admitted")
    world.wait(60)
    assert (world.state("train"), world.own_sets()) == ("Admitted", [])


def test_a_pod_group_that_is_yet_to_be_made_is_no_ground_for_a_rejection(world):
    world.submit("train", pod_set(schedulingGroup={"podGroupName": "late"}))
    world.wait(9)
    assert world.state("train") == "Away"
    assert "pod group late does not exist" in world.why("train")


FOREIGN = {"labelSelector": {}, "topologyKey": names.HOSTNAME, "namespaces": ["b"]}


@pytest.mark.parametrize(
    ("shape", "metadata", "cause"),
    [
        (pod_set(schedulerName="volcano"), {}, "the scheduler volcano"),
        (pod_set(labels={names.IGNORED: "true"}), {}, names.IGNORED),
        (pod_set(nodeName="n2"), {}, "nodeName"),
        (pod_set(), {"annotations": {kueue.ELASTIC: "true"}}, "elastic job"),
        (pod_set(gpus=1, requests={"cpu": "much"}), {}, "cannot be read"),
        (pod_set(annotations={names.AFFINITY: "{"}), {}, names.AFFINITY),
        (pod_set(affinity={"podAntiAffinity": {manifests.REQUIRED: [FOREIGN]}}), {}, "names the namespace b"),
        (pod_set(5001, requests={"cpu": "1m"}), {}, "the limit is 5000"),
    ],
)
def test_what_can_never_have_room_is_rejected_and_stalls_nobody(world, shape, metadata, cause):
    world.submit("odd", shape, **metadata)
    world.submit("train")
    world.wait()
    assert (world.state("odd"), world.state("train")) == ("Rejected", "Admitted")
    assert cause in condition(world.workload("odd"), "Evicted")["message"]


@pytest.mark.slow
def test_a_kill_after_any_write_is_mended():
    def story(writes):
        with beside_kueue() as world:
            world.replica.client.writes_left = writes
            world.submit("fits")
            world.submit("never", pod_set(gpus=9), team="b")
            world.wait(9)
            killed = world.replica.client.writes_left <= 0
            world.kill()
            world.revive()
            world.wait(12)
            assert (world.state("fits"), len(world.nodes("fits")), world.pods("never")) == ("Admitted", 1, [])
            assert status.checks(world.workload("never"))[0]["retryCount"] > 0
            for name in ("fits", "never"):
                world.finish(name)
            world.wait()
            assert (world.own_sets(), world.holds()) == ([], [])
            return killed

    assert next(writes for writes in range(200) if not story(writes)) > 20
