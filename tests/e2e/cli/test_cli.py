"""`kubectl dibs` and `dibs`, as a user runs them."""

import json
import os
import pty
import select
import signal
import subprocess

import pytest
import yaml

from dibs.api import names
from tests.builders import owner, pod, reservation, workload
from tests.harness.waiting import until


@pytest.mark.slow
def test_why_and_top_show_the_numbers(kube, expect, terminal):
    kube.add_node("n1")
    expect.reserve(
        "web", {"cpu": 3, "memory": "4Gi"}, app="web", allocateOnce=False, allocatePolicy="Restricted"
    )
    assert expect.join(owner("web-1", {"cpu": 2, "memory": "1Gi"}, app="web")) == "web"
    kube.add_node("n2", taints=[{"key": "gpu", "value": "a100", "effect": "NoSchedule"}])
    kube.create(owner("web-2", {"cpu": 2}, app="web", annotations={names.AFFINITY: "{}"}))
    kube.create(reservation("batch", {"cpu": 2}, app="batch", ttl="2h"))
    message = expect.waits("web-2", "WaitingForReservation")
    expect.reaches("batch", "Pending", "Unschedulable")

    shown = terminal.out("kubectl dibs why pod/web-2")
    assert f"It waits for a reservation: {message}" in shown
    assert "wants label app=batch, the pod has app=web" in shown
    shown = terminal.out("dibs why rsv batch")
    assert "n1 (needs 2, 1 left)" in shown and "n2 ({gpu: a100})" in shown
    assert json.loads(terminal.out("dibs -o json why po/web-1"))["reservation"] == "web"
    assert "##########=====....." in terminal.out("kubectl dibs top")
    assert terminal.out("kubectl __complete dibs why pod/w").split() == ["pod/web-1", "pod/web-2", ":4"]
    assert terminal.out("kubectl __complete dibs why rsv", "").split() == ["batch", "web", ":4"]
    assert terminal.out("kubectl __complete dibs top -n", "kube-s").split() == ["kube-system", ":4"]
    assert terminal.out("kubectl __complete dibs top -o", "").split() == ["json", "yaml", ":4"]
    assert {"why", "top"} < set(terminal.out("kubectl __complete dibs", "").split())


def test_a_watch_prints_each_change_until_ctrl_c(kube, expect, terminal, tmp_path):
    kube.add_node("n1")
    log = tmp_path / "top"
    with log.open("w") as out:
        watch = subprocess.Popen(["dibs", "top", "-w", "-o", "yaml"], env=terminal.environment, stdout=out)
    try:
        until(lambda: "n1" in log.read_text(), "the first report")
        expect.reserve("r")
        until(lambda: "reason: Available" in log.read_text(), "the reservation shows")
        watch.send_signal(signal.SIGINT)
        assert watch.wait(10) == 0
    finally:
        watch.kill()
    assert len(list(yaml.safe_load_all(log.read_text()))) > 1


def test_a_watch_on_a_terminal_redraws_and_gives_the_screen_back(kube, expect, terminal):
    kube.add_node("n1")
    ours, theirs = pty.openpty()
    environment = terminal.environment | {"TERM": "xterm", "COLUMNS": "120", "PYTHONUTF8": "1"}
    watch = subprocess.Popen(["dibs", "top", "--watch"], env=environment, stdout=theirs)
    screen = bytearray()

    def shows(words):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        return words.encode() in screen

    try:
        until(lambda: shows("No live reservations"), "the first screen")
        expect.reserve("r")
        until(lambda: shows("▒" * 20), "the hold's bar")
        watch.send_signal(signal.SIGINT)
        until(lambda: shows("\x1b[?1049l"), "the normal screen is back")
        assert watch.wait(10) == 0
    finally:
        watch.kill()
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "Job"])
def test_a_workload_joins_what_reserve_printed(kube, expect, sets, terminal, kind):
    kube.add_node("n1")
    kube.add_node("n2")
    manifest = workload(kind, "web", pod("p", {"cpu": 2}, labels={"app": "web"}), replicas=2)
    paused, started = (
        ({"suspend": True}, {"suspend": False}) if kind == "Job" else ({"replicas": 0}, {"replicas": 2})
    )
    manifest["spec"] |= paused
    kube.create(manifest)
    printed = terminal.out(f"kubectl dibs reserve {kind}/web --ttl 2h --node n2 --replicas 2")
    kube.kubectl("apply", "-f", "-", stdin=printed)
    sets.reaches("default-web", "Available")
    members = {each["metadata"]["name"] for each in kube.list("Reservation")}

    kube.patch(kind, "web", {"spec": started})
    pods = expect.pods("web", 2)
    assert ({expect.joined(name) for name in pods}, {expect.runs(name) for name in pods}) == (members, {"n2"})


def test_reserve_applies_for_a_pod_and_overwrites_nothing(kube, expect, terminal):
    kube.add_node("n1")
    expect.start(pod("db"))
    assert terminal.out("dibs reserve pod/db --apply --name r --ttl 0") == "reservation/r created\n"
    assert "already exists" in terminal.error("dibs reserve pod/db --apply --name r")
    expect.reaches("r", "Available")
    kube.delete("Pod", "db", grace=0)
    assert expect.join(pod("db")) == "r"


@pytest.mark.slow
def test_a_user_with_few_rights_gets_an_answer_or_a_plain_refusal(kube, expect, terminal, tmp_path):
    kube.add_node("n1")
    expect.reserve("r")
    team = expect.namespace("team")
    kube.create(owner("o", namespace=team, schedulingGates=[{"name": "quota"}]))
    config = json.loads(kube.kubectl("config", "view", "--raw", "--flatten", "-o", "json").stdout)
    config["users"] = [
        {"name": "u", "user": {"token": kube.kubectl("create", "token", "default", "-n", team).stdout}}
    ]
    context = {"cluster": config["clusters"][0]["name"], "user": "u", "namespace": team}
    config["contexts"].append({"name": "team", "context": context})
    (tmp_path / "config").write_text(json.dumps(config))
    dibs = f"dibs --kubeconfig {tmp_path / 'config'} --context team"

    assert "forbidden" in terminal.error(f"{dibs} top")
    kube.kubectl("create", "clusterrole", "look", "--verb=get,list", "--resource=pods,nodes,reservations")
    kube.kubectl(
        "create", "clusterrolebinding", "look", "--clusterrole=look", "--serviceaccount=team:default"
    )
    try:
        done = terminal.run(f"{dibs} why pod/o")
        assert "scheduling gates: quota" in done.stdout and "you may not list deployments" in done.stderr
        assert 'pod "o" not found in namespace "default"' in terminal.error(f"{dibs} why pod/o -n default")
    finally:
        kube.kubectl("delete", "clusterrolebinding,clusterrole", "look")
