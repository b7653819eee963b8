"""A RayJob's pods belong to it through a RayCluster, whose kind is installed while dibs runs."""

import json

import pytest

from tests.builders import pod, workload
from tests.e2e.cli.test_book import GPU, team
from tests.e2e.control.test_replicas import leads
from tests.fake import chains
from tests.harness.waiting import until

__all__ = ["team"]
pytestmark = pytest.mark.slow

RAY = ("RayJob", "RayCluster")
SHAPES = {"head": {"cpu": 2}, "worker": {GPU: 8}}


@pytest.fixture
def ray(kube):
    """KubeRay's kinds, with no schema and no controller."""
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in RAY:
        plural = f"{kind.lower()}s"
        spec = {"group": "ray.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
        spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
        until(lambda plural=plural: not kube.get(head["kind"], f"{plural}.ray.io"), "an earlier one has gone")
        kube.create({**head, "metadata": {"name": f"{plural}.ray.io"}, "spec": spec})
    until(lambda: all(kind in str(kube.api.find("/apis/ray.io/v1")) for kind in RAY), "they are served")
    until(lambda: "ray.io" in str(kube.api.call("GET", "/apis")), "they can be discovered")
    yield
    for kind in RAY:
        kube.delete("CustomResourceDefinition", f"{kind.lower()}s.ray.io")
    until(lambda: not kube.api.find("/apis/ray.io/v1"), "they have gone")


def allow(kube, *resources):
    rules = kube.get("Role", "member", "vision")["rules"]
    more = {"apiGroups": ["ray.io"], "resources": resources, "verbs": ["get", "list"]}
    kube.patch("Role", "member", {"rules": [*rules, more]}, "vision")


def ray_pod(cluster, role):
    group = {"head": "headgroup", "worker": "g"}[role]
    labels = {"ray.io/cluster": cluster["metadata"]["name"], "ray.io/node-type": role, "ray.io/group": group}
    return chains.below(cluster, pod(role, SHAPES[role], namespace="vision", labels=labels))


def test_a_team_books_a_rayjob_and_its_pods_join(kube, expect, terminal, team, ray):
    dibs = team("vision")
    allow(kube, "rayjobs")
    head, worker = ({"template": {"spec": pod("p", shape)["spec"]}} for shape in SHAPES.values())
    spec = {"headGroupSpec": head, "workerGroupSpecs": [{"groupName": "g", "replicas": 1, **worker}]}
    job = kube.create(chains.thing("RayJob", "fit", "vision") | {"spec": {"rayClusterSpec": spec}})
    terminal.out(f"{dibs} book rayjob/fit --for 1h --name fit")
    kube.kubectl("wait", "-n", "vision", "booking/fit", "--for=condition=Ready", "--timeout=30s")

    cluster = chains.grow(kube.create, job, ["RayCluster"])
    assert [kube.create(ray_pod(cluster, role))["spec"]["schedulerName"] for role in SHAPES] == ["dibs"] * 2
    for role in SHAPES:
        assert expect.joined(role, "vision").startswith("vision-fit-")

    blind = terminal.run(f"{dibs} why rayjob/fit")
    assert "you cannot list rayclusters.ray.io" in blind.stderr and "no pod that you can see" in blind.stdout
    allow(kube, "rayclusters")
    until(lambda: json.loads(terminal.out(f"{dibs} why rayjob/fit -o json"))["inside"] == 2, "why finds both")


def test_a_standby_routes_the_pods_of_a_chain_and_a_new_leader_binds_them(kube, expect):
    kube.add_node("n1")
    model = chains.thing("Model", "m")
    model["metadata"]["uid"] = "m"
    expect.reserve("r", owners=[{"controller": {"kind": "Model", "name": "m", "namespace": "default"}}])
    kube.patch("Lease", "dibs", {"spec": {"holderIdentity": "another"}}, "dibs-system")
    until(lambda: not leads(kube.operator), "it stands by")

    kube.create(chains.below(model, workload("Deployment", "web", pod("p", labels={"app": "web"}))))
    [made] = until(lambda: kube.list("Pod", "default"), "its ReplicaSet makes a pod")
    assert (made["spec"]["schedulerName"], leads(kube.operator)) == ("dibs", False)
    kube.operator.kill()
    kube.delete("Lease", "dibs", "dibs-system")
    kube.operator.start()
    assert expect.joined(made["metadata"]["name"]) == "r"
