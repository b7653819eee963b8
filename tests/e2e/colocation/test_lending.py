"""Lending under custom names, with every feature on."""

import functools

import pytest

from dibs.api import quantities
from dibs.sandbox.nodes.usage import USAGE
from tests import builders
from tests.builders import owner, pod, workload
from tests.harness.waiting import until

CPU, MEMORY = "example.com/cpu", "example.com/memory"
pytestmark = pytest.mark.values(
    "colocation.enabled=true,colocation.ratio=50,colocation.intervalSeconds=1,colocation.staleSeconds=4",
    f"colocation.cpuResourceName={CPU},colocation.memoryResourceName={MEMORY}",
)

LENDS = {"dibs.dev/colocation": "true"}
WHOLE = {"cpu": 4, "memory": "16Gi"}
borrower = functools.partial(builders.borrower, domain="example.com/")


def offers(kube, least, most=None):
    """Wait until n1 offers so many millicores, or between so many. None means no such resource."""
    __tracebackhide__ = True

    def offered():
        stated = kube.get("Node", "n1")["status"]["allocatable"].get(CPU)
        return stated and quantities.parse(stated) // 1000

    wanted = range(least, most + 1) if most else [least]
    until(lambda: offered() in wanted, lambda: f"n1 offers {wanted}, not {offered()}", 20)


def uses(kube, name, usage):
    kube.patch("Pod", name, {"metadata": {"annotations": {USAGE: usage}}})


@pytest.fixture
def metrics(kube):
    process = kube.sandbox.serve_metrics()
    yield process
    process.kill()
    kube.sandbox.group.members.remove(process)
    kube.api.call("DELETE", "/apis/metrics.k8s.io/v1beta1/nodes")


def test_borrowers_run_on_a_reserved_node_leave_for_the_owner_and_come_back(kube, expect, terminal):
    kube.add_node("n1", LENDS)
    kube.add_node("unselected", taints=[{"key": "no", "effect": "NoSchedule"}])
    expect.reserve("r", WHOLE, allocateOnce=False)
    slow = {"sandbox.dibs.dev/stop-seconds": "3"}
    kube.create(workload("Deployment", "b", borrower("b", labels={"app": "b"}, annotations=slow), 2))
    first = expect.pods("b", 2)
    assert {expect.runs(name) for name in first} == {"n1"}
    assert kube.get("Pod", first[0])["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "0", "memory": "0", CPU: "1k", MEMORY: "256Mi"},
        "limits": {"cpu": "1", "memory": "256Mi", CPU: "1k", MEMORY: "256Mi"},
    }
    assert kube.get("Node", "n1")["status"]["capacity"][MEMORY] == "8589934592"
    assert CPU not in kube.get("Node", "unselected")["status"]["capacity"]
    assert "n1 holds 2 cpu #################### 2 2" in " ".join(terminal.out("dibs top").split())
    assert kube.operator.metrics()['dibs_lent_resources{resource="cpu"}'] == 2

    assert expect.join(owner("o", WHOLE)) == "r"
    assert all(kube.get("Pod", name) for name in first), "the owner waited for a borrower"
    offers(kube, 0)
    for name in first:
        expect.event(name, "Evicted", "An owner took its reservation")
        expect.gone(name)
    second = expect.pods("b", 2)
    for name in second:
        expect.waits(name, saying=f"Insufficient {CPU}")

    kube.delete("Pod", "o")
    assert {expect.runs(name) for name in second} == {"n1"}
    assert kube.audit.evicted() == dict.fromkeys(first, "EvictionByEvictionAPI")
    kube.kubectl("label", "node/n1", "dibs.dev/colocation-")
    offers(kube, None)


def test_only_those_beyond_the_figure_go_lowest_priority_first_then_the_largest(kube, expect):
    kube.add_node("n1", LENDS, resources={"cpu": 8})
    expect.reserve("r", {"cpu": 8, "memory": "8Gi"}, allocateOnce=False)
    sizes = {
        "dear": (1400, 5),
        "large": (1000, 0),
        "small": (600, 0),
        "lowly": (500, -1),
        "guarded": (500, -2),
    }
    for name, (millicores, priority) in sizes.items():
        expect.start(
            borrower(name, millicores, labels={"is": name}, priorityClassName=expect.priority(priority))
        )
    expect.start(pod("best-effort", {}, annotations={"volcano.sh/qos-level": "BE"}))
    expect.budget({"is": "guarded"}, minAvailable=1)

    expect.join(owner("o", {"cpu": 2}))
    offers(kube, 3000)
    expect.gone("large")
    assert kube.audit.evicted().keys() == {"lowly", "large"}


def test_an_owner_that_came_just_before_a_restart_still_gets_its_room_back(kube, expect):
    kube.add_node("n1", LENDS)
    expect.reserve("r", WHOLE)
    expect.start(borrower("b", labels={"app": "b"}))
    expect.budget({"app": "b"}, minAvailable=1)
    expect.join(owner("o", WHOLE))
    offers(kube, 0)
    kube.operator.kill()
    kube.delete("PodDisruptionBudget", "budget")
    assert kube.audit.evicted() == {}

    kube.operator.start()
    expect.gone("b")


def test_the_figure_follows_the_metrics_and_their_loss_evicts_nobody(kube, expect, metrics):
    kube.add_node("n1", LENDS, resources={"cpu": 8})
    expect.start(pod("busy", annotations={USAGE: "cpu=2,memory=1Gi"}))
    expect.reserve("r", {"cpu": 1})
    offers(kube, 3000, 3350)
    expect.start(borrower("b", 2400, annotations={USAGE: "cpu=2400m"}))
    assert "4400m" in until(
        lambda: "4400m" in (top := kube.kubectl("top", "nodes").stdout) and top, "it is measured"
    )

    kube.operator.kill()
    kube.operator.start()
    offers(kube, 2700, 3350)
    metrics.kill()
    offers(kube, 500)
    assert kube.operator.metrics()['dibs_lending_nodes{basis="holds"}'] == 1
    metrics.start()
    offers(kube, 3000)
    assert kube.audit.evicted() == {}


def test_under_pressure_lending_stops_and_pods_go_one_at_a_time_until_it_clears(kube, expect, metrics):
    kube.add_node("n1", LENDS)
    expect.start(pod("service", priorityClassName=expect.priority(-9)))
    low = {"priorityClassName": expect.priority(-1)}
    expect.start(pod("best-effort", {}, annotations={"volcano.sh/qos-level": "BE", USAGE: "cpu=700m"}, **low))
    expect.start(borrower("large", 900, annotations={USAGE: "cpu=900m"}))
    expect.start(borrower("small", 400, annotations={USAGE: "cpu=400m"}))

    uses(kube, "service", "cpu=1800m")
    offers(kube, 0)
    expect.event("best-effort", "Evicted", "pressure on cpu")
    expect.gone("best-effort")
    assert "deletionTimestamp" not in kube.get("Pod", "large")["metadata"]
    expect.gone("large")
    offers(kube, 700, 1200)
    assert kube.audit.evicted().keys() == {"best-effort", "large"}
