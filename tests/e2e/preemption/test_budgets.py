"""Budgets and unready pods, with the real Eviction API and disruption controller."""

import json
import time

import pytest

from dibs.scheduling.fit import victims
from tests.builders import pod, workload
from tests.fake.budgets import CASES, READY, UNREADY, budget_of
from tests.fake.cluster import FakeCluster
from tests.harness.booking_teams import GPU, soon
from tests.harness.waiting import until

pytestmark = pytest.mark.slow


def is_evictable(kube, name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    path = f"/api/v1/namespaces/default/pods/{name}/eviction?dryRun=All"
    done = kube.kubectl("create", "--raw", path, "-f-", stdin=json.dumps(eviction), check=False)
    assert not done.returncode or "disruption" in done.stderr.lower(), done.stderr
    return not done.returncode


def test_dibs_and_the_eviction_api_agree(kube):
    """The pods are for a scheduler that does not exist, so that no kubelet writes their status."""
    wanted = {}
    for number, (status, budgets, _) in enumerate(CASES.values()):
        app = f"case-{number}"
        for place, state in enumerate([status, *[READY] * (budgets[0][1] - (status is READY))]):
            kube.create(pod(f"{app}-{place}", {}, labels={"app": app}, schedulerName="none"))
            kube.patch("Pod", f"{app}-{place}", {"status": state}, subresource="status")
        for place, each in enumerate(budgets):
            kube.create(budget := budget_of(f"{app}-budget-{place}", "default", *each, app=app))
            wanted[budget["metadata"]["name"]] = budget["status"]

    def counted():
        found = kube.list("PodDisruptionBudget", "default")
        return (
            all(wanted[raw["metadata"]["name"]].items() <= raw["status"].items() for raw in found) and found
        )

    budgets = until(counted, "the controller has counted each budget's pods")
    cluster = FakeCluster(*(raw | {"kind": "PodDisruptionBudget"} for raw in budgets))
    for number, (case, (_, _, may_go)) in enumerate(CASES.items()):
        raw = kube.get("Pod", name := f"case-{number}-0")
        cluster.add(raw | {"spec": raw["spec"] | {"nodeName": "n1"}})
        seen = [cluster.cache.pods[raw["metadata"]["uid"]]]
        by_dibs = not victims.beyond(cluster.cache.budgets.near(seen), seen)
        assert (is_evictable(kube, name), by_dibs) == (may_go, may_go), case


def test_a_booking_starts_in_the_place_of_an_unready_pod_that_its_budget_lets_go(kube, expect, teams):
    teams.set_up(1, "vision")
    assert teams.book("vision", "train", 8, soon(10), 600, lead=4)["status"] == "True"
    later = soon(1)
    until(lambda: time.time() >= later, "a pod's bound time, in whole seconds, is after the request")
    like = pod("web", {GPU: 8}, labels={"app": "web"}, terminationGracePeriodSeconds=1)
    kube.create(workload("Deployment", "web", like))
    expect.budget({"app": "web"}, minAvailable=1, unhealthyPodEvictionPolicy="AlwaysAllow")
    teams.answer("vision", "train", "Tentative")

    (name,) = (raw["metadata"]["name"] for raw in kube.list("Pod", "default"))
    expect.runs(name)
    kube.patch("Pod", name, {"status": UNREADY}, subresource="status")
    teams.answer("vision", "train", "Confirmed")
    teams.submit("vision", "mine")
    assert expect.runs("mine", "vision", seconds=30) == "n1"
    assert kube.audit.evicted() == {name: "EvictionByEvictionAPI"}
