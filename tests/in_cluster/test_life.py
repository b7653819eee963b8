"""dibs as users run it: from its image, installed by Helm, on a real kubelet. Its one node is kept full.

The tests cover a Deployment that lands in its reservation, the page's pod, failover, a rollout under a stream
of owners, an uninstall by the real Job, and an upgrade from the first release (commit 39b6dc4) with live
reservations. They need root on Debian, the repository's history, and
`apt-get install buildah mmdebstrap iproute2`. These things differ from a real cluster:

- The base image `python:3.11-slim`: Debian 12 with its own Python 3.11, made by mmdebstrap.
- A registry: containerd imports the images from archives. `~/.cache/dibs/images` keeps them, the base image
  and the wheels.
- A pod network: A bridge, in a network namespace with no way out. pytest is inside it only during these
  tests.
- kube-proxy: None. The API server listens on the first Service address, and calls the webhook at its
  Service's endpoints. Those follow the pods 2 s late, so that a rollout without the `preStop` pause fails.
- Memory and CPU limits: Not enforced, as the node has no cgroups.
"""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.builders import pod, reservation, reservation_set, task, workload
from tests.harness.expect import Expect
from tests.harness.history import FIRST_RELEASE, export
from tests.harness.page_server import Caller
from tests.harness.real_node.node import NAME as NODE
from tests.harness.waiting import until
from tests.in_cluster.release import NAMESPACE, SECONDS, WHERE, Release

pytestmark = [pytest.mark.in_cluster, pytest.mark.timeout(900)]

SMALL = {"cpu": "100m"}
REPLICAS_CPU = 200


def web(name, app="web"):
    """An owner as its team wrote it, with no word of dibs."""
    return pod(name, SMALL, labels={"app": app})


def allocatable(kube, resource):
    return int(kube.get("Node", NODE)["status"]["allocatable"][resource])


def reserve_the_rest(expect, taken=0, **fields):
    """Reserve all CPU but the replicas' and `taken` millicores, and have a stranger wait for some."""
    rest = allocatable(expect.kube, "cpu") * 1000 - REPLICAS_CPU - taken
    expect.reserve("web", {"cpu": f"{rest}m"}, app="web", allocateOnce=False, **fields)
    expect.stranger(requests={"cpu": "300m"})


def deploy(expect):
    """Start a Deployment of two owners, and return its pods once they have joined."""
    expect.kube.create(workload("Deployment", "web", web("web"), replicas=2))
    names = expect.pods("web", 2)
    assert [expect.joined(name) for name in names] == ["web", "web"]
    return names


def assert_unharmed(kube, names):
    assert [each["message"] for each in kube.list("Event") if each["reason"] == "Preempted"] == []
    for name in names:
        found = kube.get("Pod", name)
        assert found["status"]["phase"] == "Running" and "deletionTimestamp" not in found["metadata"]


def routed(kube):
    """Whether the webhook routes an owner that is created now."""
    admitted = kube.api.call("POST", "/api/v1/namespaces/default/pods?dryRun=All", web("trial"))
    return admitted["spec"]["schedulerName"] == "dibs"


def test_an_unedited_deployment_lands_in_its_reservation(kube, expect, release):
    webhook = kube.get("MutatingWebhookConfiguration", "dibs")["webhooks"][0]
    assert webhook["clientConfig"]["service"]["name"] == "dibs-webhook"
    reserve_the_rest(expect)
    for name in deploy(expect):
        assert kube.get("Pod", name)["metadata"]["labels"]["dibs.dev/routed"] == "true"
    expect.shows("web", allocated={"cpu": "200m"})
    expect.waits("stranger")


def test_the_page_runs_in_its_pod_and_acts_only_with_the_token_of_a_request(kube, release):
    release.upgrade("--set=ui.enabled=true", "--set=ui.publicUrl=https://tools.example/dibs")
    try:
        kube.kubectl("rollout", "status", "deployment/dibs-ui", "-n", NAMESPACE, f"--timeout={SECONDS}s")
        [page] = kube.list("Pod", NAMESPACE, "app.kubernetes.io/name=dibs-ui")
        kube.kubectl("create", "serviceaccount", "member")
        kube.kubectl(
            "create", "rolebinding", "member", "--clusterrole=edit", "--serviceaccount=default:member"
        )
        token = kube.kubectl("create", "token", "member").stdout.strip()
        headers = {"Host": "tools.example", "X-Dibs-Token": ""}
        nobody = Caller(8080, headers, "/dibs", host=page["status"]["podIP"])
        assert nobody.get("").status == 200
        assert nobody.get("api/session").status == 401
        session = nobody.having({"Authorization": f"Bearer {token}"}).read("api/session")
        assert (session["user"], session["seesAllTeams"]) == ("system:serviceaccount:default:member", False)
    finally:
        release.upgrade("--set=ui.enabled=false")
        until(lambda: len(kube.list("Pod", NAMESPACE)) == 2, "the page's pod is gone", SECONDS)


def test_the_other_replica_takes_over_from_a_leader_that_is_deleted(kube, expect, release):
    reserve_the_rest(expect)
    leader = release.leader()
    (standby,) = release.ready() - {leader}
    kube.delete("Pod", leader, "dibs-system")
    until(lambda: release.leader() == standby, "the other replica leads", 60)
    assert expect.join(web("after")) == "web"
    release.rolled_out()
    assert_unharmed(kube, ["after"])


def test_a_rollout_evicts_nobody_and_no_owner_misses_the_webhook(kube, expect, release):
    reserve_the_rest(expect)
    residents, before, over = deploy(expect), release.ready(), threading.Event()

    def stream():
        passed = 0
        while not over.is_set():
            name = f"passing-{passed}"
            assert kube.create(web(name))["spec"]["schedulerName"] == "dibs"
            expect.runs(name, seconds=60)
            assert expect.joined(name) == "web"
            kube.delete("Pod", name)
            expect.gone(name, seconds=60)
            passed += 1
        return passed

    def dry_runs():
        """Real owners are too far apart to find a gap of a fraction of a second."""
        answers = []
        while not over.is_set():
            answers.append(routed(kube))
            assert release.ready()
        return answers

    with ThreadPoolExecutor() as pool:
        owners, trials = pool.submit(stream), [pool.submit(dry_runs) for _ in range(2)]
        try:
            kube.kubectl("rollout", "restart", "deployment", *WHERE)
            release.rolled_out()
        finally:
            over.set()
    assert release.ready().isdisjoint(before)
    assert_unharmed(kube, residents)
    assert owners.result() > 1
    assert {answer for each in trials for answer in each.result()} == {True}


def test_the_uninstall_finishes_on_a_node_with_no_cpu_and_no_pod_slot_left(kube, expect, release):
    reserve_the_rest(expect)
    residents = deploy(expect)
    until(lambda: len(expect.own_pods()) == 1, "only the hold is left")
    bound = [each for each in kube.list("Pod") if each["spec"].get("nodeName")]
    fillers = [f"filler-{number}" for number in range(allocatable(kube, "pods") - len(bound))]
    for name in fillers:
        expect.start(pod(name, {}))
    expect.stranger("wants-a-slot", {})

    release.uninstall()
    assert_unharmed(kube, residents + fillers)
    expect.reaches("web", "Pending", "Uninstalled")
    expect.runs("stranger", seconds=60)
    kinds = (
        "priorityclasses,clusterroles,roles,flowschemas,validatingadmissionpolicies,namespaces,leases,secrets"
    )
    left = kube.kubectl("get", kinds, "--all-namespaces", "--output=name").stdout.split()
    assert [each for each in left if "dibs" in each] == ["namespace/dibs-system"]


def test_an_upgrade_from_the_first_release_keeps_what_is_held(kube, expect, audit, tmp_path):
    release, sets = Release(kube), Expect(kube, "ReservationSet")
    if release.installed():
        release.uninstall()
    kube.kubectl("delete", "customresourcedefinitions", "--all")
    release.install(export(FIRST_RELEASE, tmp_path) / "charts/dibs", FIRST_RELEASE)
    audit()

    labels = {"labels": {"team": "blue", "sidecar.istio.io/inject": "true"}}
    expect.reserve("once", SMALL, app="once", template_metadata=labels)
    members = task("work", 2, SMALL)
    members["template"]["metadata"] = labels
    kube.create(reservation_set("pair", members, app="pair"))
    sets.reaches("pair", "Available")
    reserve_the_rest(expect, taken=300, template_metadata=labels)
    residents = deploy(expect)
    expect.shows("web", allocated={"cpu": "200m"})
    until(lambda: len(expect.own_pods()) == len(expect.own_pods("hold")) == 4, "only holds are left")

    def held():
        places = {each["metadata"]["uid"]: each["status"]["nodeName"] for each in kube.list("Reservation")}
        return places, {each["metadata"]["uid"] for each in expect.own_pods()}

    before = held()
    release.upgrade("--set=image.tag=current")
    release.rolled_out()
    assert {each["spec"]["containers"][0]["image"] for each in release.pods()} == {"dibs-operator:current"}
    until(lambda: release.leader() in release.ready(), "a new replica leads", SECONDS)
    # A new reservation gets its status only from a leader that has caught up.
    kube.create(reservation("too-big", {"cpu": 1000}, app="nobody"))
    expect.reaches("too-big", "Pending", "Unschedulable")
    kube.delete("Reservation", "too-big")
    until(lambda: len(expect.own_pods()) == 4, "its hold is gone")

    assert held() == before
    for name in ("once", "web"):
        expect.reaches(name, "Available")
    sets.reaches("pair", "Available")
    expect.shows("web", allocated={"cpu": "200m"})
    assert expect.join(web("first", "once")) == "once"
    assert expect.join(web("second", "pair")).startswith("pair")
    assert expect.join(web("third")) == "web"
    assert_unharmed(kube, residents)
    expect.waits("stranger")
