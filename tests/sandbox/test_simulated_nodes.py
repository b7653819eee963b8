import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.pods import container, outcome, pod
from tests.harness.waiting import until

WHOLE_NODE = {"cpu": "4"}
pytestmark = pytest.mark.slow

PORT = [container(ports=[{"containerPort": 80, "hostPort": 80}])]


def stages(kube, before):
    """Each (phase, container state) that a pod goes through after `before`, up to its deletion."""
    seen = []
    for event in kube.api.watch(kube.path("Pod", namespace="default"), before["metadata"]["resourceVersion"]):
        if event["object"]["metadata"]["uid"] != before["metadata"]["uid"]:
            continue
        status = event["object"]["status"]
        stage = (status["phase"], *status["containerStatuses"][0]["state"])
        if stage not in seen:
            seen.append(stage)
        if event["type"] == "DELETED":
            break
    return seen


def run(kube, manifest):
    name = kube.create(manifest)["metadata"]["name"]
    assert outcome(kube, name) == "Running"
    return kube.get("Pod", name)


def test_a_scheduled_pod_becomes_ready(kube):
    kube.add_node("a")
    kube.apply(pod("web", requests=WHOLE_NODE))

    kube.kubectl("wait", "--for=condition=Ready", "pod/web", "--timeout=15s")

    assert kube.kubectl("get", "pod", "web", "--no-headers").stdout.split()[:3] == ["web", "1/1", "Running"]


def test_a_node_needs_only_the_label_and_may_come_after_its_pods(kube):
    kube.create(pod("early", "late", {"nvidia.com/gpu": "8"}))
    kube.create(pod("unattended", "unlabelled"))
    kube.create({"kind": "Node", "metadata": {"name": "unlabelled"}})
    kube.create({"kind": "Node", "metadata": {"name": "late", "labels": {"dibs.dev/simulated": "true"}}})

    assert outcome(kube, "early") == "Running"
    assert kube.get("Pod", "unattended")["status"]["phase"] == "Pending"


@pytest.mark.parametrize(
    ("resources", "shape", "reason"),
    [
        ({}, {"requests": {"cpu": "3"}}, "OutOfcpu"),
        ({}, {"requests": {"memory": "9Gi"}}, "OutOfmemory"),
        ({"pods": 1}, {}, "OutOfpods"),
        ({"example.com/widget": 1}, {"requests": {"example.com/widget": "1"}}, "OutOfexample.com/widget"),
        ({}, {"containers": PORT}, "NodePorts"),
    ],
)
def test_the_later_of_two_pods_that_do_not_fit_together_is_rejected(kube, resources, shape, reason):
    kube.audit.allow("rejected")
    kube.add_node("a", resources=resources)
    kube.create(pod("first", "a", **shape))
    kube.create(pod("second", "a", **shape))

    assert (outcome(kube, "first"), outcome(kube, "second")) == ("Running", reason)
    assert kube.audit.rejected() == {"second": reason}


def test_a_forced_deletion_frees_the_room_at_once(kube):
    kube.add_node("a")
    run(kube, pod("old", "a", WHOLE_NODE))

    kube.delete("Pod", "old", grace=0)
    kube.create(pod("new", "a", WHOLE_NODE))

    assert outcome(kube, "new") == "Running"


def test_a_graceful_deletion_stops_the_containers_then_ends_the_phase_then_removes_the_pod(kube):
    kube.add_node("a")
    before = run(kube, pod("web", "a"))

    kube.delete("Pod", "web")

    assert stages(kube, before) == [
        ("Running", "running"),
        ("Running", "terminated"),
        ("Succeeded", "terminated"),
    ]


def test_a_slow_pod_keeps_its_room_until_it_has_stopped(kube):
    kube.audit.allow("rejected")
    kube.add_node("a")
    run(kube, pod("slow", "a", WHOLE_NODE, {"annotations": {"sandbox.dibs.dev/stop-seconds": "1.5"}}))

    start = time.monotonic()
    kube.delete("Pod", "slow")
    kube.create(pod("hasty", "a", WHOLE_NODE))
    until(lambda: not kube.get("Pod", "slow"), "the slow pod is gone")
    kube.create(pod("patient", "a", WHOLE_NODE))

    assert time.monotonic() - start >= 1.5
    assert (outcome(kube, "hasty"), outcome(kube, "patient")) == ("OutOfcpu", "Running")


def test_a_pod_finishes_when_told_to_and_frees_its_room(kube):
    kube.add_node("a")
    before = run(kube, pod("task", "a", WHOLE_NODE, restartPolicy="Never"))

    kube.patch("Pod", "task", {"metadata": {"annotations": {"sandbox.dibs.dev/run-seconds": "0"}}})
    until(lambda: outcome(kube, "task") == "Succeeded", "the task has finished")
    run(kube, pod("next", "a", WHOLE_NODE))
    kube.delete("Pod", "task")

    assert ("Running", "terminated") in stages(kube, before)


def test_a_job_completes(kube):
    kube.add_node("a")
    template = {
        "metadata": {"annotations": {"sandbox.dibs.dev/run-seconds": "0.1"}},
        "spec": {"restartPolicy": "Never", "containers": [container()]},
    }
    kube.create({"kind": "Job", "metadata": {"name": "task"}, "spec": {"template": template}})

    assert until(lambda: kube.get("Job", "task")["status"].get("succeeded"), "the job has succeeded") == 1


def test_a_mirror_pod_is_neither_run_nor_counted_and_is_deleted(kube):
    kube.add_node("a")
    mirror = {"annotations": {"kubernetes.io/config.mirror": "test"}, "finalizers": ["example.com/keep"]}
    kube.create(pod("mirror", "a", WHOLE_NODE, mirror))
    run(kube, pod("real", "a", WHOLE_NODE))

    until(lambda: "deletionTimestamp" in kube.get("Pod", "mirror")["metadata"], "the mirror pod is deleted")

    assert kube.get("Pod", "mirror")["status"]["phase"] == "Pending"


def test_nodes_keep_up_with_a_burst(kube):
    for number in range(5):
        kube.add_node(f"n{number}")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(kube.create, (pod(f"p{number}", f"n{number % 5}") for number in range(500))))

    until(lambda: all(each["status"]["phase"] == "Running" for each in kube.list("Pod")), "every pod runs")

    assert len(kube.audit.bound()) == 500


def test_nodes_remember_their_pods_across_a_restart_of_the_api_server(kube):
    kube.audit.allow("rejected")
    kube.add_node("a")
    run(kube, pod("before", "a", {"cpu": "3"}))

    kube.control_plane.api_server.restart()
    kube.create(pod("large", "a", {"cpu": "2"}))
    kube.create(pod("small", "a", {"cpu": "1"}))

    assert (outcome(kube, "large"), outcome(kube, "small")) == ("OutOfcpu", "Running")
