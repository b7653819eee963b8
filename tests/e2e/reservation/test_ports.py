"""Host ports: held like any other amount, and never given twice."""

import pytest

from tests.builders import owner, pod, reservation
from tests.fake.cluster import merged, with_port
from tests.harness.expect import HOLDS, S
from tests.harness.waiting import until

REQUIRES_RESERVATION = {S + "reservation-affinity": "{}"}
ONLY_PAUSE = "only plain pause pods may run here"


def test_without_the_chart_value_a_template_with_a_host_port_is_told_what_to_set(kube, expect):
    kube.add_node("n1")
    kube.create(with_port(reservation("r")))

    assert "holds.hostPorts" in expect.reaches("r", "Pending", "HoldRefused")["message"]
    expect.holds()


def test_an_owner_waits_until_its_host_port_is_free_on_the_reservations_node(kube, expect):
    kube.add_node("n1")
    expect.reserve("r")
    expect.start(with_port(pod("web")))
    kube.create(with_port(owner("o", annotations=REQUIRES_RESERVATION), hostIP="127.0.0.1"))
    expect.waits("o", "WaitingForReservation", "host port 127.0.0.1:80/TCP, by default/web")

    kube.delete("Pod", "web")
    assert expect.joined("o") == "r"


def test_a_pod_without_a_reservation_goes_where_its_host_port_is_free(kube, expect):
    kube.add_node("large", resources={"cpu": 64})
    kube.add_node("small", resources={"cpu": 2})
    expect.start(with_port(pod("web", nodeName="large")))

    assert expect.start(with_port(owner("udp"), protocol="UDP")) == "large"
    assert expect.start(with_port(owner("tcp"))) == "small"
    kube.create(with_port(owner("third")))
    expect.waits("third", "WaitingForNode", "dibs keeps it off 2 of the nodes")

    kube.delete("Pod", "web")
    assert expect.runs("third") == "large"
    expect.holds()


def await_the_policy(expect):
    until(lambda: ONLY_PAUSE in expect.refusal(pod("trial", namespace=HOLDS)), "the policy is in force")


@pytest.mark.values("holds.hostPorts=true")
def test_a_held_port_goes_to_one_owner_at_a_time_and_never_to_a_stranger(kube, expect):
    await_the_policy(expect)
    kube.add_node("n1")
    kube.create(with_port(reservation("r", {"cpu": 3}, allocateOnce=False)))
    assert "host port 0.0.0.0:80/TCP" in expect.reaches("r", "Available")["message"]
    kube.create(with_port(pod("stranger", {})))
    expect.waits("stranger", saying="free ports")

    assert expect.join(owner("portless")) == "r"
    assert expect.join(with_port(owner("first"))) == "r"
    kube.create(with_port(owner("second", annotations=REQUIRES_RESERVATION)))
    expect.waits("second", "WaitingForReservation", "by default/first")

    kube.delete("Pod", "first")
    assert expect.joined("second") == "r"
    kube.delete("Pod", "second")
    expect.holds(("n1", {"cpu": "2"}))
    (hold,) = expect.own_pods()
    assert [port["hostPort"] for port in hold["spec"]["containers"][0]["ports"]] == [80]
    kube.create(with_port(pod("latecomer", {}), hostIP="127.0.0.1"))
    expect.waits("latecomer", saying="free ports")
    kube.delete("Pod", "latecomer")
    assert "stranger" not in kube.audit.bound()

    kube.delete("Reservation", "r")
    expect.runs("stranger")
    expect.holds()


@pytest.mark.values("holds.hostPorts=true")
def test_with_host_ports_allowed_the_holds_namespace_takes_only_plain_pause_pods(kube, expect):
    await_the_policy(expect)
    kube.add_node("n1")
    expect.reserve("r")
    (hold,) = expect.own_pods("hold")
    (pause,) = hold["spec"]["containers"]

    def refusal(spec=None, **container):
        changes = {"containers": [merged(pause, container)], **(spec or {})}
        metadata = {"name": "trial", "namespace": HOLDS}
        return expect.refusal({"kind": "Pod", "metadata": metadata, "spec": merged(hold["spec"], changes)})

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
