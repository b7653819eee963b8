"""Workloads that nobody has edited find their reservations."""

import base64
import ssl
from datetime import UTC, datetime, timedelta

import pytest
import urllib3

from dibs.control.webhook import certificates
from tests.builders import owner, pod, reservation, workload
from tests.harness import mutants
from tests.harness.expect import S, at_once
from tests.harness.waiting import until

ROUTED = "dibs.dev/routed"
REQUIRES_RESERVATION = {S + "reservation-affinity": "{}"}
GATE = [{"name": "example.com/queue"}]


def plain(name, requests=None, **fields):
    return owner(name, requests, **{"schedulerName": "default-scheduler", **fields})


def routed(created):
    marked = ROUTED in created["metadata"].get("labels", {})
    assert marked == (ROUTED in created["metadata"].get("annotations", {}))
    assert not marked or created["spec"]["schedulerName"] == "dibs"
    return marked


def would_route(kube, manifest):
    path = kube.path("Pod", namespace=manifest["metadata"]["namespace"])
    return routed(kube.api.call("POST", f"{path}?dryRun=All", manifest))


@pytest.fixture
def roomy(kube, expect):
    """A reservation on a small node that kube-scheduler would never choose."""
    kube.add_node("small", resources={"cpu": 2})
    expect.reserve("r")
    kube.add_node("large", resources={"cpu": 500, "pods": 500})


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "Job"])
def test_an_unedited_workload_joins_although_there_is_plenty_of_other_room(kube, expect, roomy, kind):
    kube.apply(workload(kind, "web", plain("any")))

    expect.reaches("r", "Succeeded")
    (created,) = kube.list("Pod", "default")
    assert routed(created)
    assert expect.runs(created["metadata"]["name"]) == "small"


def test_a_reservation_and_its_workload_may_be_applied_together(kube, expect):
    kube.add_node("n1")
    kube.apply(reservation("r"), workload("Deployment", "web", plain("any")))
    expect.reaches("r", "Succeeded")


def test_a_burst_of_200_sends_one_pod_to_dibs(kube, expect, roomy):
    created = at_once(kube.create, [plain(f"o{i}") for i in range(200)])

    (chosen,) = [each["metadata"]["name"] for each in created if routed(each)]
    assert expect.joined(chosen) == "r"


def test_a_dry_run_changes_nothing(kube, expect, roomy):
    assert all(would_route(kube, plain(f"dry{i}")) for i in range(3))
    assert expect.join(plain("real")) == "r"


def test_what_is_none_of_its_business_is_left_alone(kube, expect, roomy):
    daemon = plain("daemon")
    reference = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1", "controller": True}
    daemon["metadata"]["ownerReferences"] = [reference]
    pods = [
        daemon,
        pod("stranger"),
        plain("system", namespace="kube-system"),
        plain("own", namespace="dibs-system"),
        plain("bound", nodeName="large"),
        plain("volcano", schedulerName="volcano"),
        plain("ignored", labels={S + "reservation-ignored": "true"}),
        plain("too-big", {"cpu": 3}),
        plain("declined", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]),
        plain("critical", priorityClassName="system-cluster-critical"),
        plain("unknown-claim", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "nope"}}]),
        plain("owner"),
    ]
    if kube.sandbox.kubernetes < "1.34":
        del pods[8]  # The API server drops resourceClaims there.
    assert [each["metadata"]["name"] for each in pods if would_route(kube, each)] == ["owner"]


def test_a_pod_that_insists_is_routed_and_waits_for_a_reservation(kube, expect):
    kube.add_node("n1")
    assert routed(kube.create(plain("o", annotations=REQUIRES_RESERVATION)))
    expect.waits("o", "WaitingForReservation", "no reservation has this pod among its owners")

    kube.create(reservation("r"))
    assert expect.joined("o") == "r"


def test_broken_json_gets_a_warning_and_an_event(kube, expect, roomy):
    done = kube.apply(plain("o", annotations={S + "reservation-affinity": "{name: r}"}))

    assert "reservation-affinity: Invalid JSON" in done.stderr
    assert "reservation-affinity: Invalid JSON" in expect.event("o", "OutsideReservation")


def test_a_gated_pod_keeps_its_gate_and_uses_nothing_until_it_lifts(kube, expect, roomy):
    first, second = (kube.create(plain(name, schedulingGates=GATE)) for name in ("gated", "gated-too"))
    assert (routed(first), routed(second), first["spec"]["schedulingGates"]) == (True, True, GATE)
    assert would_route(kube, plain("ungated"))
    assert expect.status("r")["phase"] == "Available"

    kube.patch("Pod", "gated", {"spec": {"schedulingGates": None}})
    assert expect.joined("gated") == "r"


def test_a_routed_pod_whose_reservation_vanishes_still_runs(kube, expect, roomy):
    assert routed(kube.create(plain("o", schedulingGates=GATE)))
    kube.delete("Reservation", "r")
    expect.holds()
    kube.patch("Pod", "o", {"spec": {"schedulingGates": None}})

    assert expect.joined("o") is None
    expect.holds()


def test_an_owner_with_priority_makes_kube_scheduler_preempt_nobody(kube, expect):
    kube.add_node("n1")
    expect.reserve("r", {"cpu": 2})
    expect.start(pod("lowly", {"cpu": 2}))

    assert expect.join(plain("o", {"cpu": 2}, priorityClassName=expect.priority(10))) == "r"
    assert kube.audit.evicted() == {}


def test_with_the_operator_stopped_pods_are_scheduled_as_ever(kube, expect, roomy):
    kube.operator.kill()
    assert [expect.start(each) for each in (pod("stranger"), plain("o"))] == ["large", "large"]


def test_with_the_operator_frozen_a_pod_is_admitted_after_the_timeout(kube, expect, roomy):
    assert kube.get("MutatingWebhookConfiguration", "dibs")["webhooks"][0]["timeoutSeconds"] == 2
    kube.operator.pause()
    assert not routed(kube.create(plain("o")))


def test_an_exception_in_its_own_code_admits_the_pod(kube, expect, roomy):
    kube.operator.kill()
    kube.operator.start(argv=mutants.command("router_raises"))

    assert not routed(kube.create(plain("o")))
    assert "Admitting a pod unchanged" in kube.operator.tail()


@pytest.mark.values("webhook.enabled=false")
def test_with_the_webhook_off_an_owner_joins_only_once_kube_scheduler_refuses_it(kube, expect):
    kube.add_node("n1", resources={"cpu": 2})
    expect.reserve("r")

    expect.holds(("n1", {"cpu": "1"}))  # A bridge would make the node look full.
    assert [expect.join(plain(name)) for name in ("first", "second")] == [None, "r"]


def secret(kube):
    return kube.get("Secret", "dibs-webhook", "dibs-system")


def bundle(kube):
    return kube.get("MutatingWebhookConfiguration", "dibs")["webhooks"][0]["clientConfig"].get("caBundle")


@pytest.mark.slow
def test_a_certificate_near_its_end_is_renewed_and_a_lost_bundle_is_restored(kube, expect, roomy):
    old = certificates.issue("127.0.0.1", datetime.now(UTC), life=timedelta(days=1))
    data = {name: certificates.encode(text) for name, text in old.items()}
    kube.patch("Secret", "dibs-webhook", {"data": data}, "dibs-system")
    wipe = '[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]'
    kube.kubectl("patch", "mutatingwebhookconfiguration", "dibs", "--type=json", "-p", wipe)

    until(lambda: bundle(kube) == secret(kube)["data"]["ca.crt"] != data["ca.crt"], "it is renewed")
    assert old["tls.crt"] in base64.b64decode(bundle(kube))
    until(lambda: would_route(kube, plain("o")), "the API server reaches the webhook again")


def test_no_connection_is_kept_while_a_replica_terminates(kube):
    url = kube.get("MutatingWebhookConfiguration", "dibs")["webhooks"][0]["clientConfig"]["url"]
    tls = ssl.create_default_context(cadata=base64.b64decode(bundle(kube)).decode())
    pool = urllib3.PoolManager(ssl_context=tls)
    resource = {"group": "", "version": "v1", "resource": "pods"}
    review = {"resource": resource, "operation": "CREATE", "userInfo": {}, "object": pod("p")}

    def kept():
        answer = pool.request("POST", url, json={"request": review})
        assert answer.status == 200
        return answer.headers.get("Connection") != "close"

    replica = pod("replica", namespace="dibs-system", labels={"app.kubernetes.io/name": "dibs"})
    replica["metadata"]["finalizers"] = ["example.com/slow"]
    kube.create(replica)
    assert kept()
    kube.delete("Pod", "replica", "dibs-system")
    until(lambda: not kept(), "connections are ended")
    kube.patch("Pod", "replica", {"metadata": {"finalizers": None}}, "dibs-system")
    until(kept, "connections are kept again")


def test_a_restart_keeps_the_certificate(kube):
    before = secret(kube)
    kube.operator.restart()
    assert secret(kube) == before
