"""Host ports: held like any other amount, and never given twice."""

import pytest

from tests.builders import owner, pod, reservation
from tests.decisions.world import merged, with_port
from tests.harness.scene import HOLDS, S
from tests.harness.waiting import until

INSISTS = {S + "reservation-affinity": "{}"}
ONLY_PAUSE = "only plain pause pods may run here"


def test_without_the_chart_value_a_template_with_a_host_port_is_told_what_to_set(kube, scene):
    kube.add_node("n1")
    kube.create(with_port(reservation("r")))

    assert "holds.hostPorts" in scene.reaches("r", "Pending", "HoldRefused")["message"]
    scene.holds()


def test_an_owner_waits_until_its_host_port_is_free_on_the_reservations_node(kube, scene):
    kube.add_node("n1")
    scene.reserve("r")
    scene.start(with_port(pod("web")))
    kube.create(with_port(owner("o", annotations=INSISTS), hostIP="127.0.0.1"))
    scene.waits("o", "WaitingForReservation", "host port 127.0.0.1:80/TCP, by default/web")

    kube.delete("Pod", "web")
    assert scene.joined("o") == "r"


def test_a_pod_without_a_reservation_goes_where_its_host_port_is_free(kube, scene):
    kube.add_node("large", resources={"cpu": 64})
    kube.add_node("small", resources={"cpu": 2})
    scene.start(with_port(pod("web", nodeName="large")))

    assert scene.start(with_port(owner("udp"), protocol="UDP")) == "large"
    assert scene.start(with_port(owner("tcp"))) == "small"
    kube.create(with_port(owner("third")))
    scene.waits("third", "WaitingForNode", "dibs keeps it off 2 of the nodes")

    kube.delete("Pod", "web")
    assert scene.runs("third") == "large"
    scene.holds()


def allow_host_ports(scene, configure):
    configure("holds.hostPorts=true")
    until(lambda: ONLY_PAUSE in scene.refusal(pod("trial", namespace=HOLDS)), "the policy is in force")


@pytest.mark.slow
def test_a_held_port_goes_to_one_owner_at_a_time_and_never_to_a_stranger(kube, scene, configure):
    allow_host_ports(scene, configure)
    kube.add_node("n1")
    kube.create(with_port(reservation("r", {"cpu": 3}, allocateOnce=False)))
    assert "host port 0.0.0.0:80/TCP" in scene.reaches("r", "Available")["message"]
    kube.create(with_port(pod("stranger", {})))
    scene.waits("stranger", saying="free ports")

    assert scene.join(owner("portless")) == "r"
    assert scene.join(with_port(owner("first"))) == "r"
    kube.create(with_port(owner("second", annotations=INSISTS)))
    scene.waits("second", "WaitingForReservation", "by default/first")

    kube.delete("Pod", "first")
    assert scene.joined("second") == "r"
    kube.delete("Pod", "second")
    scene.holds(("n1", {"cpu": "2"}))
    (hold,) = scene.own_pods()
    assert [port["hostPort"] for port in hold["spec"]["containers"][0]["ports"]] == [80]
    kube.create(with_port(pod("latecomer", {}), hostIP="127.0.0.1"))
    scene.waits("latecomer", saying="free ports")
    kube.delete("Pod", "latecomer")
    assert "stranger" not in kube.audit.bound()

    kube.delete("Reservation", "r")
    scene.runs("stranger")
    scene.holds()


@pytest.mark.slow
def test_with_host_ports_allowed_the_holds_namespace_takes_only_plain_pause_pods(kube, scene, configure):
    allow_host_ports(scene, configure)
    kube.add_node("n1")
    scene.reserve("r")
    (hold,) = scene.own_pods("hold")
    (pause,) = hold["spec"]["containers"]

    def refusal(spec=None, **container):
        changes = {"containers": [merged(pause, container)], **(spec or {})}
        metadata = {"name": "trial", "namespace": HOLDS}
        return scene.refusal({"kind": "Pod", "metadata": metadata, "spec": merged(hold["spec"], changes)})

    assert refusal(ports=[{"containerPort": 80, "hostPort": 80}]) == ""
    another = pause | {"name": "another"}
    refusals = {
        "image": refusal(image="busybox"),
        "command": refusal(command=["true"]),
        "arguments": refusal(args=["-v"]),
        "environment": refusal(env=[{"name": "A", "value": "b"}]),
        "probe": refusal(livenessProbe={"exec": {"command": ["true"]}}),
        "hook": refusal(lifecycle={"postStart": {"exec": {"command": ["true"]}}}),
        "escalation": refusal(securityContext={"allowPrivilegeEscalation": True}),
        "capability": refusal(securityContext={"capabilities": {"add": ["NET_ADMIN"]}}),
        "root": refusal(securityContext={"runAsNonRoot": False}),
        "no security context": refusal(securityContext=None),
        "no pod security context": refusal({"securityContext": None}),
        "second container": refusal({"containers": [pause, another]}),
        "init container": refusal({"initContainers": [another]}),
        "volume": refusal({"volumes": [{"name": "v", "hostPath": {"path": "/data"}}]}),
        "token": refusal({"automountServiceAccountToken": True}),
        **{field: refusal({field: True}) for field in ("hostNetwork", "hostPID", "hostIPC")},
    }
    assert {what: said for what, said in refusals.items() if ONLY_PAUSE not in said} == {}
