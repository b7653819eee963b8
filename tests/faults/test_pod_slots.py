"""A real kubelet near its limit of pods, whose last slots kube-scheduler has promised but not yet filled."""

import os

import pytest

from tests.builders import owner, pod
from tests.harness.expect import at_once
from tests.harness.proxy import HOLD, Proxy
from tests.harness.real_node import node
from tests.harness.waiting import until

MAX_PODS = 24
SHARE = {"cpu": "100m"}
QUICK = {"terminationGracePeriodSeconds": 1, "automountServiceAccountToken": False}
# The kubelet admits and counts such a pod, but spends no time on starting it.
NEVER_STARTS = {"volumes": [{"name": "v", "configMap": {"name": "missing"}}], **QUICK}


@pytest.fixture
def scheduler_proxy(kube, tmp_path):
    plane, kubeconfig = kube.control_plane, tmp_path / "scheduler"
    command = plane.scheduler.command
    with Proxy(plane, https=True) as proxy:
        plane.write_kubeconfig(kubeconfig, plane.token, proxy.url)
        plane.scheduler.command = [*command, f"--kubeconfig={kubeconfig}"]
        plane.scheduler.restart()
        yield proxy
        plane.scheduler.command = command
        plane.scheduler.restart()


@pytest.fixture
def small_node(kube):
    if reason := node.obstacle():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    with node.joined(kube, [f"--max-pods={MAX_PODS}"]):
        yield


def stranger(name):
    manifest = pod(name, {}, **NEVER_STARTS)
    manifest["spec"]["containers"][0]["volumeMounts"] = [{"name": "v", "mountPath": "/v"}]
    return manifest


def test_an_owner_gets_a_free_slot_without_a_top_up_and_never_a_promised_one(
    kube, expect, scheduler_proxy, small_node
):
    def pods():
        return kube.list("Pod", "default")

    def judged(found):
        return found["status"].get("startTime") or found["status"]["phase"] == "Failed"

    expect.reserve("r", {"cpu": 1}, allocateOnce=False)
    assert expect.join(owner("first", SHARE, **QUICK)) == "r"
    expect.holds((node.NAME, {"cpu": "900m"}))
    assert "top-up" not in [each.role for each in kube.audit.pods()]

    held = scheduler_proxy.always(lambda c: c.subresource == "binding" and "stranger" in c.name, HOLD)
    strangers = [f"stranger-{number}" for number in range(MAX_PODS - 2)]
    at_once(kube.create, map(stranger, strangers))
    until(lambda: len(held.hits) == len(strangers), "kube-scheduler has promised every slot")
    late = [f"late-{number}" for number in range(3)]
    at_once(kube.create, [owner(name, SHARE, **QUICK) for name in late])
    for name in late:
        until(
            lambda n=name: (p := kube.audit.peek("Pod", n)) and (p.node or p.refused), f"{name} has an answer"
        )
    held.release()

    until(lambda: set(strangers) <= kube.audit.bound().keys(), "the strangers are bound")
    until(
        lambda: all(judged(p) for p in pods() if p["spec"].get("nodeName")), "the kubelet has judged all", 30
    )
    assert kube.audit.rejected() == {}
    for name in late:
        expect.waits(name, "WaitingForNode", "pod slot")
