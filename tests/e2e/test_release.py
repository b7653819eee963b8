"""helm upgrade, helm uninstall, and installing again."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml

from dibs.sandbox import bundled
from dibs.sandbox.nodes import devices
from dibs.sandbox.processes import clean_environment
from dibs.sandbox.sandbox import Sandbox
from tests.builders import owner, pod, queue, reservation, reservation_set, task, workload
from tests.fake.cluster import maintenance
from tests.harness.expect import Expect, S
from tests.harness.gpus import Gpus
from tests.harness.kube import Kube
from tests.harness.shared import KUBERNETES
from tests.harness.waiting import until

RELEASE = ("dibs", "-n", "dibs-system")
LENDS = ["colocation.enabled=true", "colocation.nodeSelector="]


@pytest.fixture
def own(no_cluster, tmp_path):
    with Sandbox(tmp_path / "box", kubernetes=KUBERNETES, values=LENDS) as sandbox:
        yield Kube(sandbox)


def prepare_the_job(kube):
    """Create the hooks that come before the cleanup Job, and return the Job."""
    hooks = [each for each in yaml.safe_load_all(kube.helm("get", "hooks", *RELEASE).stdout) if each]
    (job,) = (each for each in hooks if each["kind"] == "Job")
    assert job["metadata"]["annotations"]["helm.sh/hook"] == "pre-delete"
    kube.apply(*(each for each in hooks if each is not job))
    return job


def run_the_hook(kube, tmp_path):
    """No node here runs a Job, so its command runs locally, with its ServiceAccount's rights."""
    job = prepare_the_job(kube)
    spec = job["spec"]["template"]["spec"]
    token = kube.kubectl("create", "token", spec["serviceAccountName"], "-n", "dibs-system").stdout
    kube.control_plane.write_kubeconfig(tmp_path / "hook", token.strip())
    command = [sys.executable, "-m", "dibs", *spec["containers"][0]["args"]]
    environment = {**clean_environment(), "KUBECONFIG": str(tmp_path / "hook")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_an_upgrade_keeps_what_is_held_and_so_does_a_reinstall(own, tmp_path):
    kube, expect, sets = own, Expect(own), Expect(own, "ReservationSet")
    kube.add_node("n1", resources={"cpu": 8, "example.com/gpu": 2})
    expect.reserve("idle", app="nobody", template={"priority": 7})
    expect.reserve("used", {"cpu": 3}, allocateOnce=False)
    expect.join(owner("o"))
    held = [("n1", {"cpu": "1"}), ("n1", {"cpu": "2"})]
    expect.holds(*held)
    expect.shows("used", allocated={"cpu": "1"})
    before = kube.list("Reservation"), {hold["metadata"]["uid"] for hold in expect.own_pods()}

    newer = shutil.copytree(bundled.CHART, tmp_path / "chart")
    crd = newer / "templates/crds/reservations.yaml"
    crd.write_text(crd.read_text().replace("- rsv\n", "- rsv\n    - newer\n"))
    kube.helm("upgrade", *RELEASE, newer, "--reuse-values")
    kube.operator.stop()
    kube.operator.start()
    names = kube.get("CustomResourceDefinition", f"reservations.{S[:-1]}")["spec"]["names"]
    assert names["shortNames"] == ["rsv", "newer"]
    expect.start(owner("proof-of-life", {}, app="none"))
    expect.holds(*held)
    assert (kube.list("Reservation"), {hold["metadata"]["uid"] for hold in expect.own_pods()}) == before

    # What an uninstall has to deal with: a bridge, and two kinds of waiting pod.
    expect.start(owner("blocker", {"example.com/gpu": 1}, app="none"))
    kube.create(reservation("gathers", {"example.com/gpu": 2}, app="nobody", preAllocation=True))
    expect.reaches("gathers", "Waiting", "Gathering")
    insists = owner("bare", app="web", annotations={S + "reservation-affinity": "{}"}, schedulerName=None)
    kube.apply(insists, workload("Deployment", "web", insists))
    until(lambda: len(kube.list("Pod", labels="dibs.dev/routed")) == 2, "both are routed")
    kube.create(queue("team"))
    queued = {"dibs.dev/queue": "team"}
    kube.create(reservation_set("pair", task("work", 2, {"memory": "1Gi"}), app="nobody", labels=queued))
    sets.reaches("pair", "Available")
    planned = maintenance("firmware", "n2", cron="@yearly", timeZone="UTC")
    kube.create({"apiVersion": "dibs.dev/v1alpha1", **planned})
    kube.create({"kind": "PriorityClass", "metadata": {"name": "dibs-ask-me"}, "value": 1})  # A user's.
    if dra := KUBERNETES >= "1.34":
        gpus = Gpus(expect)
        kube.create(devices.resource_slice("n1", 2))
        gpus.reserve("gpus", "two", {}, app="gpu", allocateOnce=False)
        gpus.join("gpu", "tuned", {}, app="gpu")
    kube.delete("ConfigMap", "dibs-calendar", "kube-public")  # The uninstall removes one that dibs made too.
    until(lambda: kube.get("ConfigMap", "dibs-calendar", "kube-public"), "the calendar is back", 30)
    until(lambda: kube.get("Standing", "dibs", "default"), "the namespace has a Standing")
    kube.operator.stop()
    kube.kubectl("scale", "deployment", *RELEASE, "--replicas=1")

    assert "dibs.dev/batch-cpu" in kube.get("Node", "n1")["status"]["allocatable"]
    said = run_the_hook(kube, tmp_path)
    assert "batch-cpu" not in json.dumps(kube.get("Node", "n1"))
    assert not kube.get("ClusterRole", "dibs-lending")
    sets.reaches("pair", "Pending", "Uninstalled")
    Expect(kube, "MaintenanceWindow").reaches("firmware", None, "Uninstalled")
    assert "Pod default/bare still waits for dibs" in said
    assert kube.get("Deployment", "dibs", "dibs-system")["spec"]["replicas"] == 0
    assert not kube.get("MutatingWebhookConfiguration", "dibs")
    classes = [each["metadata"]["name"] for each in kube.list("PriorityClass")]
    assert [name for name in classes if name.startswith("dibs")] == [
        "dibs-ask-me",
        "dibs-operator",
        "dibs-operator-nonpreempting",
        "dibs-owner",
    ]
    assert expect.own_pods() == []
    record = json.loads(kube.get("ConfigMap", "dibs-accounting", "dibs-system")["data"]["record.json"])
    assert record["totals"] and not record["rates"]
    assert kube.list("Standing") == []
    if dra:
        gpus.none_left()
        (kept,) = gpus.claims_of("gpu")
        assert kept["metadata"]["finalizers"] == ["resource.kubernetes.io/delete-protection"]
    for name in ("idle", "used", "gathers"):
        assert expect.reaches(name, "Pending", "Uninstalled")["status"] == "False"
    until(
        lambda: [p for p in kube.list("Pod", labels="app=web") if p["spec"].get("nodeName")],
        "its replacement runs",
    )
    assert run_the_hook(kube, tmp_path)

    kube.helm("uninstall", *RELEASE, "--no-hooks")
    assert not kube.get("ConfigMap", "dibs-calendar", "kube-public")
    expect.gone("dibs-holds", "Namespace", seconds=60)
    kube.sandbox.install()
    kube.operator.start()
    for name in ("idle", "used"):
        expect.reaches(name, "Available")
    expect.shows("used", allocated={"cpu": "1"})
    expect.reaches("gathers", "Waiting", "Gathering")
    sets.reaches("pair", "Available")
    Expect(kube, "MaintenanceWindow").reaches("firmware", "Scheduled", "Clear")


def test_the_cleanup_job_starts_on_a_full_cluster_and_evicts_nobody(own):
    kube, expect = own, Expect(own)
    kube.add_node("n1", resources={"cpu": "1100m", "memory": "1280Mi", "pods": 3})
    expect.start(pod("filler", {"cpu": 1, "memory": "1Gi"}))
    kube.kubectl("scale", "deployment", *RELEASE, "--replicas=1")
    kube.kubectl("rollout", "status", "deployment", *RELEASE, "--timeout=15s")
    job = prepare_the_job(kube)

    def replicas_once_the_job_runs():
        kube.create(job)
        (started,) = until(lambda: kube.list("Pod", labels="job-name"), "the Job has a pod")
        expect.runs(started["metadata"]["name"], "dibs-system")
        return kube.get("Deployment", "dibs", "dibs-system")["spec"]["replicas"]

    assert replicas_once_the_job_runs() == 1
    kube.delete("Job", "dibs-cleanup", "dibs-system")
    until(lambda: not kube.list("Pod", labels="job-name"), "the Job's pod is gone")

    expect.start(pod("takes-the-last-slot", {}))
    expect.stranger(requests={})
    assert replicas_once_the_job_runs() == 0
    for name in ("filler", "takes-the-last-slot"):
        assert "deletionTimestamp" not in kube.get("Pod", name)["metadata"]
