"""What the probes, the checks, the metrics and the log say."""

import json
import re

import pytest
import urllib3
import yaml

from dibs.sandbox import bundled
from tests.builders import owner, pod, reservation
from tests.harness import mutants
from tests.harness.expect import HOLDS
from tests.harness.waiting import until

CRD = "reservations.scheduling.koordinator.sh"


def complains(kube, path, words):
    def said():
        try:
            reply = urllib3.request("GET", f"http://{kube.operator.address}{path}", retries=False, timeout=2)
        except urllib3.exceptions.HTTPError:
            return False
        return reply.status == 503 and words in reply.data.decode()

    until(said, f"{path} says {words!r}")


@pytest.mark.parametrize(("mutant", "words"), [("task_dies", "has ended"), ("watch_sticks", "pods is stuck")])
@pytest.mark.slow
def test_a_dead_task_or_a_stuck_watch_fails_liveness(kube, mutant, words):
    kube.operator.kill()
    kube.operator.start(argv=mutants.command(mutant), wait=False)
    complains(kube, "/healthz", words)


def test_where_bridges_are_refused_it_says_so_and_keeps_the_hold(kube, expect):
    kube.add_node("n1")
    expect.reserve("r", {"cpu": 4})
    expect.holds(("n1", {"cpu": "4"}))
    (hold,) = expect.own_pods()
    mirror = "kubernetes.io/config.mirror"
    expect.forbid("pods", f"'{mirror}' in object.metadata.?annotations.orValue({{}})", "no mirror pods")
    trial = pod("trial", annotations={mirror: "x"}, nodeName="n1")
    until(lambda: "no mirror pods" in expect.refusal(trial), "the policy is in force")
    kube.operator.kill()
    kube.operator.start(wait=False)

    complains(kube, "/readyz", "the cluster refuses a bridge")
    kube.create(owner("o"))
    expect.waits("o", "WaitingForNode", "no mirror pods")
    assert kube.get("Pod", hold["metadata"]["name"], HOLDS)

    kube.delete("ValidatingAdmissionPolicyBinding", "forbid")
    assert expect.joined("o") == "r"
    kube.operator.wait_ready()


@pytest.mark.parametrize(
    ("field", "words", "finding"),
    [
        ("shortfall", "If Koordinator runs here", "is not dibs's"),
        ("heldUntil", "is outdated", "earlier release"),
    ],
    ids=["foreign", "outdated"],
)
def test_under_a_crd_that_is_not_its_own_it_touches_nothing(kube, expect, terminal, field, words, finding):
    def patch(operation):
        kube.kubectl("patch", "crd", CRD, "--type=json", "-p", json.dumps([operation]))

    kube.operator.stop()  # This frees the Lease, or `dibs check` would wait for a renewal.
    managers = kube.get("CustomResourceDefinition", CRD)["metadata"]["managedFields"]
    status = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties"
    patch({"op": "move", "from": f"{status}/{field}", "path": f"{status}/foreign"})
    try:
        kube.add_node("n1")
        kube.create(reservation("r"))
        kube.operator.start(wait=False)
        complains(kube, "/readyz", words)
        until(lambda: kube.operator.metrics().get('dibs_check_passed{check="webhook"}'), "it is otherwise up")
        assert (expect.status("r"), kube.operator.metrics()["dibs_leader"]) == ({}, 0)
        assert finding in terminal.run("dibs check -o json").stdout
    finally:
        patch({"op": "move", "from": f"{status}/foreign", "path": f"{status}/{field}"})
        # Otherwise kubectl keeps the schema as its field, and Helm's next upgrade conflicts with it.
        patch({"op": "replace", "path": "/metadata/managedFields", "value": managers})
    expect.reaches("r", "Available")


def test_an_unreachable_webhook_shows_in_a_metric(kube):
    kube.operator.kill()
    kube.operator.start({"DIBS_WEBHOOK_ENABLED": "true", "DIBS_WEBHOOK_URL": ""})
    until(lambda: kube.operator.metrics().get('dibs_check_passed{check="webhook"}') == 0, "the check fails")


def test_the_metrics_follow_the_cluster_and_include_all_that_the_chart_names(kube, expect):
    kube.operator.kill()
    kube.operator.start(argv=mutants.command("quick_chores"))
    kube.add_node("n1")
    expect.reserve("r", {"cpu": 4}, allocateOnce=False)
    expect.join(owner("o", {"cpu": "1500m"}, schedulerName="default-scheduler"))
    kube.create(reservation("refused", template={"tolerations": [{"operator": "Maybe"}]}, app="nobody"))
    kube.create(owner("waits", app="other"))
    expected = {
        'dibs_reservations{phase="Available"}': 1,
        'dibs_reservations{phase="Pending"}': 1,
        'dibs_reservations{phase="Expired"}': 0,
        'dibs_reservations_not_ready{reason="HoldRefused"}': 1,
        'dibs_reserved_resources{resource="cpu"}': 4,
        'dibs_held_resources{resource="cpu"}': 2.5,
        'dibs_used_resources{resource="cpu"}': 1.5,
        'dibs_shortfall_resources{resource="cpu"}': 0,
        'dibs_waiting_pods{reason="WaitingForNode"}': 1,
        'dibs_webhook_seconds_count{outcome="routed"}': 1,
        'dibs_check_passed{check="webhook"}': 1,
        "dibs_handover_seconds_count": 1,
    }
    metrics = kube.operator.metrics
    until(lambda: expected.items() <= metrics().items(), lambda: expected.items() - metrics().items())
    until(
        lambda: metrics().get('dibs_idle_resource_seconds_total{resource="cpu"}', 0) > 1, "idle time adds up"
    )
    assert metrics()['dibs_api_errors_total{code="422",method="POST"}'] >= 1
    assert metrics()['dibs_reconcile_seconds_count{controller="reservations"}'] >= 2
    assert metrics()["dibs_event_loop_lag_seconds_count"] > 0

    everything = [f"--set=metrics.{name}=true" for name in ("serviceMonitor", "alerts", "dashboard")]
    rendered = kube.helm("template", bundled.CHART, "-s", "templates/monitoring.yaml", *everything).stdout
    objects = {each["kind"]: each for each in yaml.safe_load_all(rendered)}
    assert objects.keys() == {"Service", "ServiceMonitor", "PrometheusRule", "ConfigMap"}
    assert json.loads(objects["ConfigMap"]["data"]["dibs.json"])["panels"]
    named = set(re.findall(r"\bdibs_\w+", rendered))
    assert len(named) > 10
    of_bookings = {"dibs_bookings", "dibs_capacity_lost", "dibs_pods_in_the_way"}  # There are none here.
    assert named - {sample.partition("{")[0] for sample in metrics()} == of_bookings


def test_the_log_is_json_with_a_line_for_each_thing_that_happened(kube, expect):
    kube.add_node("n1")
    expect.reserve("r")
    expect.join(owner("o"))
    expect.event("r", "Succeeded")

    def lines():
        return [json.loads(line) for line in kube.operator.tail().splitlines()]

    def happenings():
        return [
            (each.get("reservation") or each.get("pod"), each.get("reason"))
            for each in lines()
            if "reason" in each
        ]

    wanted = [("r", "Available"), ("default/o", "Scheduled"), ("r", "Succeeded")]
    until(lambda: happenings()[-3:] == wanted, lambda: lines())
    assert {each["level"] for each in lines()} == {"INFO"}
