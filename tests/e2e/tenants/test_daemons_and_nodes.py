"""A team's DaemonSet takes only the room that it really uses, and its Booking keeps off the control plane."""

import json

import pytest

from dibs.api import names
from dibs.model import terms
from tests.builders import booking, pod, task, workload
from tests.harness.booking_teams import GPU, soon
from tests.harness.waiting import until

pytestmark = pytest.mark.slow

ROLE = "node-role.kubernetes.io/control-plane"


def apply(teams, team, manifest):
    done = teams.run(team, "apply", "-f-", manifest=manifest)
    assert done.returncode == 0, done.stderr


def apply_daemon_set(teams, name, gpus=1, pods=0, **spec):
    """As the team `other`. Wait until the controller has tried both nodes, and made so many pods."""
    like = pod(name, {GPU: gpus}, namespace="other", labels={"app": name}, **spec)
    manifest = workload("Deployment", name, like) | {"kind": "DaemonSet"}
    del manifest["spec"]["replicas"]
    apply(teams, "other", manifest)

    def tried():
        stored = teams.kube.get("DaemonSet", name, "other")
        keys = "observedGeneration", "desiredNumberScheduled", "currentNumberScheduled"
        return [stored["status"].get(key) for key in keys] == [stored["metadata"]["generation"], 2, pods]

    until(tried, f"the controller has tried to make the pods of {name}")


def limit_gpus(kube, count):
    metadata, hard = {"name": "gpus", "namespace": "other"}, {f"requests.{GPU}": str(count)}
    kube.create({"kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}})
    until(lambda: kube.get("ResourceQuota", "gpus", "other")["status"].get("used"), "the quota is in force")


def test_daemon_sets_whose_pods_cannot_run_cost_no_booking_and_no_hold(kube, teams):
    teams.set_up(2, "vision", "other")
    assert teams.book("vision", "later", 16, soon(7200), 600)["status"] == "True"
    (before,) = kube.list("ReservationSet")

    apply_daemon_set(teams, "no-account", serviceAccountName="missing")
    apply_daemon_set(teams, "no-class", priorityClassName="missing")
    apply_daemon_set(teams, "gated", pods=2, schedulingGates=[{"name": "never"}])
    apply_daemon_set(teams, "elsewhere", pods=2, schedulerName="nobody")
    limit_gpus(kube, 0)
    apply_daemon_set(teams, "no-quota")
    apply_daemon_set(teams, "no-quota", gpus=2)

    assert teams.book("vision", "now", 16, soon(0), 600)["status"] == "True"
    until(lambda: teams.status("vision", "now").get("phase") == "Available", "both nodes are held")
    after = kube.get("ReservationSet", before["metadata"]["name"])
    assert after["metadata"]["annotations"] == before["metadata"]["annotations"]
    assert "CapacityLost" not in [event["reason"] for event in kube.list("Event", "vision")]


def test_a_daemon_set_with_a_quota_for_one_pod_takes_one_node_and_why_names_it(
    kube, teams, expect, terminal, tmp_path
):
    teams.set_up(2, "vision", "other")
    limit_gpus(kube, 1)
    apply_daemon_set(teams, "agent", pods=1)
    (daemon,) = kube.list("Pod", "other")
    node = expect.runs(daemon["metadata"]["name"], "other")
    assert teams.book("vision", "free", 8, soon(3600), 600)["status"] == "True"

    manifest = teams.manifest("vision", "taken", 8, soon(7200), 600)
    manifest["spec"]["tasks"][0]["template"]["spec"]["nodeSelector"] = {names.HOSTNAME: node}
    apply(teams, "vision", manifest)
    assert f"DaemonSets take {GPU} 1" in teams.answer("vision", "taken", "NoRoom")["message"]
    assert "other/agent" in terminal.out("dibs why booking/taken -n vision")

    kube.kubectl(
        "create", "rolebinding", "robot", "-n=vision", "--clusterrole=edit", "--serviceaccount=vision:default"
    )
    token = kube.kubectl("create", "token", "default", "-n=vision").stdout.strip()
    kube.control_plane.write_kubeconfig(tmp_path / "team", token)
    command = f"dibs why booking/taken -n vision -o json --kubeconfig {tmp_path / 'team'}"
    shown = until(lambda: terminal.run(command).stdout, "the team may ask")
    assert "DaemonSets take" in json.loads(shown)["confirmed"]["message"] and "agent" not in shown


@pytest.mark.parametrize("autoscaled", [False, True])
def test_a_booking_holds_the_control_plane_only_once_its_queue_names_it(kube, teams, expect, autoscaled):
    teams.set_up(1, "vision")
    teams.edit_queue("vision", autoscaled=autoscaled)
    labels = {ROLE: "", names.NODE_GROUP_LABEL: "system"}
    kube.add_node("cp", labels, [{"key": ROLE, "effect": "NoSchedule"}], {"cpu": 64})

    def book(name, cpu):
        members = task(requests={"cpu": cpu}, template={"tolerations": [{"operator": "Exists"}]})
        apply(teams, "vision", booking(name, members, namespace="vision", ttl="1h"))

    def held_nodes():
        return sorted(hold["spec"].get("nodeName", "") for hold in expect.own_pods("hold"))

    book("small", 1)
    assert until(held_nodes, "the small booking is held") == ["n1"]
    book("large", 32)
    if autoscaled:
        until(lambda: "Unschedulable" in json.dumps(kube.list("Reservation")), "its ask finds no node")
    else:
        assert "control-plane node" in teams.answer("vision", "large", "NoRoom")["message"]
    assert held_nodes() == ["n1"]

    named = {"nodeGroupAffinity": {terms.PREFERRED: ["system"]}}
    teams.edit_queue("vision", affinity=named)
    until(lambda: held_nodes() == ["cp", "n1"], "the large booking is held")
