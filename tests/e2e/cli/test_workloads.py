"""`dibs why` and `dibs reserve` on whole workloads, custom ones among them."""

import json

import pytest

from dibs.cli.templates.job_set import REPLICATED_JOB
from tests.builders import owner, pod, workload
from tests.harness.waiting import until


@pytest.fixture
def custom(kube):
    """Create an object of a kind that has the real one's names, but no schema and no controller."""
    made = []

    def create(group, kind, short, name, spec):
        plural = f"{kind.lower()}s"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        definition = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, "shortNames": [short]},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        made.append(title := f"{plural}.{group}")
        kube.create({**head, "metadata": {"name": title}, "spec": definition})
        until(lambda: kube.api.find(f"/apis/{group}/v1/{plural}"), f"{title} is served")
        until(lambda: group in str(kube.api.call("GET", "/apis")), f"{group} can be discovered")
        return kube.create(
            {"apiVersion": f"{group}/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        )

    yield create
    for title in made:
        kube.delete("CustomResourceDefinition", title)


def why(terminal, target):
    report = json.loads(terminal.out(f"dibs why {target} -o json"))
    return (report["inside"], report["outside"], report["waiting"]), report["pods"]


def test_why_counts_a_workloads_pods_and_explains_the_one_that_waits(kube, expect, terminal):
    kube.add_node("n1")
    expect.reserve("r", {"cpu": 2})
    kube.create(workload("Deployment", "web", owner("web", {"cpu": 2}), replicas=0))
    counts, [future] = why(terminal, "deploy/web")
    assert (counts, future["ifCreatedNow"]) == ((0, 0, 0), "It can join reservation r")

    kube.patch("Deployment", "web", {"spec": {"replicas": 3}})
    expect.pods("app", 3)
    until(lambda: sum("nodeName" in each["spec"] for each in kube.list("Pod", "default")) == 2, "two run")
    [waiting] = [
        each["metadata"]["name"] for each in kube.list("Pod", "default") if "nodeName" not in each["spec"]
    ]
    told = terminal.out("dibs why deployment web")
    assert "1 inside a reservation, 1 outside, 1 waiting" in told
    assert f"default/{waiting}" in told


def test_a_jobset_gets_a_task_for_each_job_and_its_pods_join_their_own(kube, expect, sets, terminal, custom):
    kube.add_node("n1", resources={"cpu": 8})
    jobs = {
        name: workload(
            "Job", f"train-{name}-0", owner(name, {"cpu": cpu}, labels={REPLICATED_JOB: name}), count
        )
        for name, cpu, count in (("driver", 1, 1), ("workers", 2, 2))
    }
    spec = {
        "replicatedJobs": [{"name": name, "template": {"spec": job["spec"]}} for name, job in jobs.items()]
    }
    made = custom("jobset.x-k8s.io", "JobSet", "js", "train", spec)
    terminal.out("dibs reserve jobsets.jobset.x-k8s.io/train --apply")
    sets.shows("default-train", phase="Available", available=3)

    parent = {key: made[key] for key in ("apiVersion", "kind")} | {"name": "train", "controller": True}
    for job in jobs.values():
        job["metadata"]["ownerReferences"] = [parent | {"uid": made["metadata"]["uid"]}]
        kube.create(job)
    for name in expect.pods("app", 3):
        assert expect.joined(name).startswith(f"default-train-{name.split('-')[1]}-")
    counts, [one] = why(terminal, "js/train")
    assert (counts, one["outcome"]) == ((3, 0, 0), "Joined")


def test_a_leaderworkerset_is_reserved_for_before_it_has_pods(kube, sets, terminal, custom):
    kube.add_node("n1", resources={"cpu": 16})
    leader, worker = ({"spec": pod("p", {"cpu": cpu})["spec"]} for cpu in (1, 2))
    group = {"size": 3, "leaderTemplate": leader, "workerTemplate": worker}
    custom("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "lws", "llm", {"leaderWorkerTemplate": group})
    terminal.out("dibs reserve lws llm --apply")
    sets.shows("default-llm", phase="Available", available=3)
    _, futures = why(terminal, "LeaderWorkerSet/llm")
    assert [each["ifCreatedNow"].rsplit("-", 2)[0] for each in futures] == [
        "It can join reservation default-llm-leader",
        "It can join reservation default-llm-worker",
    ]
    assert 'no kind of workload called "lws.apps"' in terminal.error("dibs reserve lws.apps/llm")
