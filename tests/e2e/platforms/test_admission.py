"""What admission plugins, injectors and policies do to dibs's pods."""

import pytest
import yaml

from dibs.sandbox import bundled
from tests.builders import owner, pod, reservation, reservation_set, task
from tests.fake.cluster import ZONE, affinity
from tests.harness.expect import HOLDS, S
from tests.harness.waiting import until
from tests.harness.webhooks import deny, patch, webhook

GPU = "nvidia.com/gpu"
REQUIRES_RESERVATION = {S + "reservation-affinity": "{}"}
TRIGGERS = {
    "azure.workload.identity/use": "true",
    "kueue.x-k8s.io/queue-name": "team",
    "sidecar.istio.io/inject": "true",
    "never-heard-of": "it",
}


def gpu_node(kube, name="gpu-1", taint=GPU):
    kube.add_node(name, taints=[{"key": taint, "effect": "NoSchedule"}], resources={GPU: 8})


def test_the_readmes_example_works_on_a_tainted_gpu_pool(kube, expect):
    readme = (bundled.EXAMPLES.parent / "README.md").read_text()
    gpu_node(kube)
    kube.apply(yaml.safe_load(readme.split("```yaml\n")[1].split("```")[0]))
    expect.reaches("training", "Available")

    assert expect.join(pod("trainer", {GPU: 8}, labels={"app": "training"})) == "training"


def test_a_toleration_that_a_webhook_adds_counts_for_the_ask_and_for_a_part_that_is_asked_for_again(
    kube, expect
):
    def tolerate(request):
        if GPU in request["object"]["spec"]["containers"][0]["resources"].get("requests", {}):
            toleration = {"key": "dedicated", "operator": "Exists"}
            return patch({"op": "add", "path": "/spec/tolerations/-", "value": toleration})
        return None

    gpu_node(kube, taint="dedicated")
    with webhook(kube, tolerate, mutating=True):
        expect.reserve("r", {GPU: 8, "cpu": 2}, allocateOnce=False)
        assert expect.join(owner("o", {GPU: 8})) == "r"
        expect.holds(("gpu-1", {"cpu": "2"}))

        (hold,) = expect.own_pods()
        kube.delete("Pod", hold["metadata"]["name"], HOLDS, grace=0)
        expect.holds(("gpu-1", {"cpu": "2"}))


def test_a_policy_that_gives_every_pod_its_priority_class_is_named_as_the_cause(kube, expect):
    fields = {
        "priorityClassName": expect.priority(7),
        "priority": 7,
        "preemptionPolicy": "PreemptLowerPriority",
    }
    reclass = patch(*({"op": "add", "path": f"/spec/{key}", "value": each} for key, each in fields.items()))
    kube.add_node("n1")
    with webhook(kube, lambda request: reclass, mutating=True):
        kube.create(reservation("r"))
        message = expect.reaches("r", "Pending", "HoldRefused")["message"]
        assert "its priority class is p7, not dibs-ask-0" in message
    expect.reaches("r", "Available")


def test_a_reservation_gathers_on_a_tainted_gpu_pool(kube, expect):
    gpu_node(kube)
    expect.start(pod("busy", {GPU: 1}))
    kube.create(reservation("r", {GPU: 8}, preAllocation=True))
    expect.reaches("r", "Waiting", "Gathering")

    kube.delete("Pod", "busy")
    expect.reaches("r", "Available")


def test_no_label_of_a_workload_reaches_an_ask_a_hold_a_top_up_a_stand_in_or_a_bridge(kube, expect):
    def object_to_labels(request):
        found = TRIGGERS.keys() & request["object"]["metadata"].get("labels", {}).keys()
        return deny(f"{found} set me off") if found and request["namespace"] == HOLDS else None

    kube.add_node("n1", resources={"cpu": 8})
    with webhook(kube, object_to_labels) as seen:
        expect.reserve("r", {"cpu": 2}, labels=TRIGGERS, template_metadata={"labels": TRIGGERS})
        assert expect.join(owner("o", {"cpu": 3}, labels=TRIGGERS)) == "r"
        assert expect.join(owner("outside", labels=TRIGGERS)) is None

    own = [each["object"]["metadata"]["labels"] for each in seen if each["namespace"] == HOLDS]
    assert {labels["dibs.dev/role"] for labels in own} == {"ask", "hold", "top-up", "stand-in", "bridge"}
    assert not any(labels.keys() & {"app", *TRIGGERS} for labels in own)


@pytest.mark.values("holds.copyLabels={team}")
def test_the_labels_that_a_chart_value_lists_are_copied_as_they_are(kube, expect, sets):
    kube.add_node("n1")
    kube.create(reservation_set("s", task(), labels={"team": "vision", **TRIGGERS}))
    sets.reaches("s", "Available")

    (hold,) = kube.list("Pod", HOLDS, {"team": "vision", "dibs.dev/set": "s", "dibs.dev/role": "hold"})
    assert not TRIGGERS.keys() & hold["metadata"]["labels"].keys()


@pytest.mark.parametrize("scope", [{}, {"namespaceSelector": {}}], ids=["one namespace", "all namespaces"])
def test_a_term_that_excludes_by_label_repels_only_the_holds_that_it_means(kube, expect, scope):
    others = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["app"]}]}
    exclusive = {"affinity": affinity("podAntiAffinity", "", labelSelector=others, **scope)}
    kube.add_node("n1")
    for name in ("a", "b"):
        expect.reserve(name, template=exclusive, template_metadata={"labels": {"app": "app"}})

    kube.create(reservation("c", template_metadata={"labels": {"app": "other"}}))
    expect.reaches("c", "Pending", "Unschedulable")


def test_a_group_that_attracts_itself_follows_its_pods_and_then_starts_afresh(kube, expect):
    together = {"affinity": affinity("podAffinity", "app", ZONE)}
    kube.add_node("a", {ZONE: "a"}, resources={"cpu": 2})
    kube.add_node("b", {ZONE: "b"}, resources={"cpu": 64})
    expect.start(pod("first", labels={"app": "app"}, nodeName="a"))
    fields = {"template": together, "template_metadata": {"labels": {"app": "app"}}}
    assert expect.reserve("near", **fields) == "a"
    kube.create(reservation("large", {"cpu": 8}, **fields))
    expect.reaches("large", "Pending", "Unschedulable")

    kube.delete("Reservation", "near")
    kube.delete("Pod", "first", grace=0)
    expect.reaches("large", "Available")


def test_holds_and_bridges_take_their_uid_from_openshifts_range(kube, expect):
    def set_range(text):
        kube.patch("Namespace", HOLDS, {"metadata": {"annotations": {"openshift.io/sa.scc.uid-range": text}}})

    def restricted_v2(request):
        uid = request["object"]["spec"].get("securityContext", {}).get("runAsUser", 1000680000)
        return None if 1000680000 <= uid < 1000690000 else deny("unable to validate against any constraint")

    kube.add_node("n1")
    set_range("1000680000/10000")
    try:
        with webhook(kube, restricted_v2):
            expect.reserve("r", {"cpu": 2}, allocateOnce=False)
            assert expect.join(owner("o")) == "r"
            expect.holds(("n1", {"cpu": "1"}))
    finally:
        set_range(None)


def test_holds_and_bridges_pass_a_policy_that_requires_limits_and_get_no_cores_of_their_own(kube, expect):
    lacking = "!(name in c.resources.?limits.orValue({})) || c.resources.limits[name] == '0'"
    lacking += " ? request.namespace != 'kube-public' : false"  # where the auditor has a pod
    expect.forbid(
        "pods", f"object.spec.containers.exists(c, ['cpu', 'memory'].exists(name, {lacking}))", "limits"
    )
    until(lambda: expect.refusal(pod("trial")), "the policy is in force")
    kube.add_node("n1", resources={GPU: 8})
    expect.reserve("gpus", {GPU: 8}, app="nobody")
    expect.reserve("r", {"cpu": 3, "memory": "2Gi"}, allocateOnce=False)

    assert expect.join(owner("o", {"cpu": 1, "memory": "1Gi"})) == "r"
    expect.holds(("n1", {"cpu": "2", "memory": "1Gi"}), ("n1", {GPU: "8"}))
    assert {hold["status"]["qosClass"] for hold in expect.own_pods()} == {"Burstable"}
