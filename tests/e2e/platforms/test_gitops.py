"""What Helm, Argo CD and Flux need: nulls, harmless edits, generations, warnings and health checks."""

import json
import re

import pytest
import yaml

from dibs.api import names
from dibs.sandbox.errors import ApiError
from tests.builders import owner, queue, reservation, reservation_set, task
from tests.harness.expect import Expect, condition
from tests.harness.waiting import until

GANG = {"gang.scheduling.koordinator.sh/name": "train"}
CHART = """
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: Reservation
metadata: {name: r, labels: null, annotations: null, ownerReferences: null}
spec:
  owners: [{labelSelector: {matchLabels: {app: app, tier: null}, matchExpressions: null}, object: null}]
  ttl:
  allocateOnce:
  allocatePolicy:
  template: TEMPLATE
---
apiVersion: dibs.dev/v1alpha1
kind: ReservationSet
metadata: {name: s, labels: {dibs.dev/queue: q}, annotations: null, ownerReferences: null}
spec:
  owners: [{labelSelector: {matchLabels: {app: other}}}]
  minAvailable:
  schedule:
  tasks: [{name: work, replicas: null, nodeNames: null, owners: null, template: TEMPLATE}]
---
apiVersion: dibs.dev/v1alpha1
kind: ReservationQueue
metadata: {name: q}
spec: {parent: null, affinity: null, limit: {cpu: 1, memory: null}}
""".replace(
    "TEMPLATE",
    "{metadata: {labels: {tier: null}, annotations: null}, spec: {"
    " nodeSelector: {zone: null}, tolerations: null,"
    " containers: [{image: IMAGE, env: null, resources: {requests: {cpu: 1, memory: null}, limits: null}}]}}",
)


def current(kube, kind, name):
    """Wait until the status and each condition are about the present generation, and return the object."""

    def caught_up():
        found = kube.get(kind, name)
        status = found.get("status", {})
        seen = {each.get("observedGeneration") for each in (status, *status.get("conditions", ()))}
        return seen == {found["metadata"]["generation"]} and found

    return until(caught_up, lambda: f"{name} has observed its generation: {kube.get(kind, name)}")


def uids(objects):
    return sorted(each["metadata"]["uid"] for each in objects)


def warnings(kube, manifest):
    return kube.kubectl("apply", "--dry-run=server", "-f-", stdin=json.dumps(manifest)).stderr


@pytest.mark.parametrize("tool", ["helm", "kubectl"])
def test_a_chart_with_unset_values_installs_and_a_new_image_moves_nothing(kube, expect, sets, tmp_path, tool):
    def deploy(image):
        (tmp_path / "templates").mkdir(exist_ok=True)
        (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: room, version: 1.0.0}")
        (tmp_path / "templates/room.yaml").write_text(CHART.replace("IMAGE", image))
        if tool == "helm":
            kube.helm("upgrade", "--install", "room", tmp_path, "--server-side=true")
        else:
            kube.kubectl("apply", "-f", tmp_path / "templates")

    kube.add_node("n1")
    deploy("v1")
    expect.reaches("r", "Available")
    sets.reaches("s", "Available")
    expect.holds(*[("n1", {"cpu": "1"})] * 2)
    before = uids([*expect.own_pods(), *kube.list("Reservation")])

    deploy("v2")
    for kind, name in (("Reservation", "r"), ("ReservationSet", "s"), ("ReservationQueue", "q")):
        assert condition(current(kube, kind, name), "Ready")["status"] == "True"
    assert uids([*expect.own_pods(), *kube.list("Reservation")]) == before
    with pytest.raises(ApiError, match="nodeSelector cannot be changed"):
        kube.patch("Reservation", "r", {"spec": {"template": {"spec": {"nodeSelector": {"zone": "a"}}}}})
    assert expect.join(owner("o")) == "r"
    expect.reaches("r", "Succeeded")
    if tool == "helm":
        kube.helm("uninstall", "room")


def test_the_policies_take_null_metadata_by_server_side_apply(kube):
    manifest = CHART.replace("IMAGE", "v1")
    for _ in ("create", "update"):
        manifest = manifest.replace(", tier: null", "")  # That one gets a warning.
    assert kube.kubectl("apply", "--server-side", "-f-", stdin=manifest).stderr == ""


def test_a_new_image_keeps_the_ask_of_a_reservation_that_waits(kube, expect):
    kube.create(reservation("r"))
    expect.reaches("r", "Pending", "Unschedulable")
    asks = uids(expect.own_pods())
    kube.apply(
        reservation("r", template={"containers": [{"image": "v2", "resources": {"limits": {"cpu": 1}}}]})
    )
    current(kube, "Reservation", "r")
    assert uids(expect.own_pods()) == asks != []


def test_a_queue_observes_each_generation_and_keeps_its_transition_time(kube):
    queues = Expect(kube, "ReservationQueue")
    kube.create(queue("q", parent="missing"))
    ready = condition(current(kube, "ReservationQueue", "q"), "Ready")
    long_ago = {**ready, "lastTransitionTime": "2020-01-01T00:00:00Z"}
    kube.patch("ReservationQueue", "q", {"status": {"conditions": [long_ago]}}, subresource="status")
    kube.create(queue("missing", parent="q"))
    kube.patch("ReservationQueue", "q", {"spec": {"limit": {"cpu": 1}}})
    assert queues.reaches("q", None, "Cycle")["lastTransitionTime"] == "2020-01-01T00:00:00Z"
    assert current(kube, "ReservationQueue", "q")["status"]["observedGeneration"] == 2


@pytest.mark.parametrize("build", [reservation, reservation_set])
def test_an_edit_after_the_end_gets_a_warning_and_is_observed(kube, build):
    kind = build("x")["kind"]
    kube.apply(build("x", ttl="1ms"))
    ended = Expect(kube, kind).reaches("x", "Expired")
    until(lambda: "has ended (Expired)" in warnings(kube, build("x", ttl="1h")), "the edit gets a warning")
    assert warnings(kube, build("x", ttl="1ms", labels={"team": "a"})) == ""
    kube.apply(build("x", ttl="1h"))
    assert condition(current(kube, kind, "x"), "Ready") == {**ended, "observedGeneration": 2}


def test_a_label_of_an_owner_that_a_chart_left_without_a_value_gets_a_warning(kube):
    for manifest in (reservation("r", app=None), reservation_set("s", app=None)):
        applied = kube.kubectl(
            "apply", "--server-side", "--dry-run=server", "-f-", stdin=json.dumps(manifest)
        )
        assert "more pods match" in applied.stderr


def test_a_template_may_not_name_a_class_of_dibs(expect):
    for name, refused in (("dibs-operator", True), ("dibs-preempt-5", True), ("dibs-team", False)):
        template = {"priorityClassName": name}
        for manifest in (reservation("r", template=template), reservation_set("s", task(template=template))):
            assert ("classes of dibs itself" in expect.refusal(manifest)) == refused


def test_gang_annotations_get_a_warning(kube):
    in_task = task()
    in_task["template"]["metadata"] = {"annotations": GANG}
    on_set = reservation_set("s")
    on_set["metadata"]["annotations"] = GANG
    for manifest in (
        reservation("r", annotations=GANG),
        reservation("r", template_metadata={"annotations": GANG}),
        reservation_set("s", task("first"), in_task),
        on_set,
    ):
        assert "ReservationSet with minAvailable" in warnings(kube, manifest)
    unset = {"annotations": dict.fromkeys(GANG)}
    assert (
        warnings(kube, reservation("r", annotations={names.MOVABLE: "true"}, template_metadata=unset)) == ""
    )


def test_the_manuals_flux_checks_judge_live_objects(kube, pytestconfig):
    page = (pytestconfig.rootpath / "docs/platforms.md").read_text()
    checks = yaml.safe_load(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[-1])["spec"]["healthCheckExprs"]
    window = {"startsAt": "2999-01-01T00:00:00Z", "duration": "1h"}
    cases = [
        (reservation("held"), "Available", "current"),
        (reservation("over", ttl="1ms"), "Expired", "current"),
        (reservation("large", {"cpu": 99}), "Unschedulable", "waiting"),
        (reservation("empty", {}), "InvalidSpec", "failed"),
        (reservation_set("later", schedule=window), "Scheduled", "current"),
        (reservation_set("gang", task("work", 1, {"cpu": 99})), "Assembling", "waiting"),
        (queue("open"), "Open", "current"),
    ]
    kube.add_node("n1")
    for manifest, _, _ in cases:
        kube.create(manifest)
    # An admission policy evaluates the expressions, and gives its verdict as the reason for refusing an edit.
    validations = [
        {
            "expression": f"request.kind.kind != '{check['kind']}'",
            "messageExpression": f"[dyn(object).status].map(status, {check['failed']} ? 'is failed'"
            f" : {check['current']} ? 'is current' : 'is waiting')[0]",
        }
        for check in checks
    ]
    resources = ["reservations", "reservationsets", "reservationqueues"]
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": resources}
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "flux"}}
    asked = {"name": "asked", "expression": "request.dryRun"}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [asked],
        "validations": validations,
    }
    kube.create({**head, "kind": "ValidatingAdmissionPolicy", "spec": policy})
    binding = {"policyName": "flux", "validationActions": ["Deny"]}
    kube.create({**head, "kind": "ValidatingAdmissionPolicyBinding", "spec": binding})

    def judged(manifest, reason):
        kind, name = manifest["kind"], manifest["metadata"]["name"]
        until(lambda: condition(kube.get(kind, name), "Ready").get("reason") == reason, f"{name} is {reason}")
        words = ("annotate", kind, name, "a=b", "--dry-run=server")
        return until(lambda: kube.kubectl(*words, check=False).stderr, "the policy is in force")

    for manifest, reason, verdict in cases:
        assert f"is {verdict}" in judged(manifest, reason)
