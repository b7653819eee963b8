"""`dibs book job/NAME` for a team with a Role, with the real Job controller and the chart's policies."""

import json

import pytest

from dibs.model.custom_resource import instant
from tests.builders import pod, workload
from tests.harness.booking_teams import GPU, BookingTeams, soon
from tests.harness.expect import S
from tests.harness.waiting import until

pytestmark = pytest.mark.slow

OPERATOR = "system:serviceaccount:dibs-system:dibs"
WORKLOAD = {"apiVersion": "batch/v1", "kind": "Job", "name": "train"}


@pytest.fixture
def teams(expect):
    made = BookingTeams(expect)
    made.set_up(2, "vision")
    return made


@pytest.fixture
def book(kube, terminal, teams, tmp_path):
    config = json.loads(kube.kubectl("config", "view", "--minify", "--flatten", "-o", "json").stdout)
    kube.kubectl(
        "create", "rolebinding", "-n=vision", "dibs", "--clusterrole=edit", "--serviceaccount=vision:default"
    )
    config["users"][0]["user"] = {"token": kube.kubectl("create", "token", "default", "-n=vision").stdout}
    (tmp_path / "team").write_text(json.dumps(config))
    line = f"dibs --kubeconfig {tmp_path / 'team'} book -n vision job/train --name tue --for 10m"
    return lambda *more: terminal.out(line, *more)


def job(insists=True):
    notes = {f"{S}reservation-affinity": "{}"} if insists else None
    return workload("Job", "train", pod("p", {GPU: 8}, namespace="vision", annotations=notes), 2)


def pods(kube):
    return [each for each in kube.list("Pod", "vision") if "deletionTimestamp" not in each["metadata"]]


def runs_protected(kube, expect):
    for each in until(lambda: len(found := pods(kube)) == 2 and found, "the Job has its pods"):
        assert expect.joined(each["metadata"]["name"], "vision")
        assert each["spec"].get("priorityClassName") == "dibs-owner"


def test_pods_that_waited_before_the_yes_come_anew_and_no_stranger_preempts_them(kube, expect, teams, book):
    teams.apply("vision", job())
    until(lambda: len(pods(kube)) == 2, "its pods wait")
    assert "Job train is now suspended" in book()
    teams.answer("vision", "tue", "Resumed", "Started")
    runs_protected(kube, expect)
    kube.create(pod("mighty", {GPU: 8}, priorityClassName=expect.priority(1000)))
    expect.waits("mighty", saying="preemption")
    assert len(pods(kube)) == 2 and not kube.get("Job", "train", "vision")["status"].get("failed")


def test_a_job_that_is_applied_again_waits_for_its_window(kube, expect, teams, book):
    teams.apply("vision", job())
    until(lambda: len(pods(kube)) == 2, "its pods wait")
    assert "removes its 2 pods" in book("--at", instant(soon(3600)))
    until(lambda: not pods(kube), "its pods are gone")
    teams.run("vision", "delete", "job", "train")
    again = teams.run("vision", "apply", "-f-", manifest=job(insists=False))
    assert "dibs has suspended Job train, which booking tue starts at" in again.stderr

    start = soon(2)
    kube.patch("Booking", "tue", {"spec": {"schedule": {"startsAt": instant(start)}}}, "vision")
    runs_protected(kube, expect)
    assert min(each["metadata"]["creationTimestamp"] for each in pods(kube)) >= instant(start)
    for each in pods(kube):
        expect.finish(each["metadata"]["name"], "vision")
    teams.answer("vision", "tue", "JobEnded", "Ready")


def test_only_who_may_patch_a_workload_has_it_started_and_dibs_may_only_resume_it(kube, teams):
    def refusal(user, *words, manifest=None):
        flags = f"--as={user}", "-n=vision", "--dry-run=server"
        return kube.kubectl(*words, *flags, stdin=json.dumps(manifest), check=False).stderr

    def patching(user, target, **patch):
        return refusal(user, "patch", target, "--type=merge", "-p", json.dumps(patch))

    def booking(name, **spec):
        return teams.manifest("vision", name, 8, soon(3600), 600, **spec)

    role = "--clusterrole=dibs-booking-editor"
    kube.kubectl("create", "rolebinding", "-n=vision", "planner", role, "--user=planner")
    until(lambda: not refusal("planner", "create", "-f-", manifest=booking("a")), "the planner may book")
    named = booking("tue", workload=WORKLOAD)
    assert "you may not patch the Job train" in refusal("planner", "create", "-f-", manifest=named)
    other = booking("a", workload=WORKLOAD | {"kind": "CronJob"})
    assert "of a kind that dibs can start" in refusal("vision", "create", "-f-", manifest=other)
    teams.apply("vision", named)
    assert "you may not patch" in patching("planner", "booking/tue", spec={"schedule": {"duration": "1h"}})
    assert not patching("planner", "booking/tue", metadata={"labels": {"a": "b"}})

    teams.apply("vision", job() | {"spec": job()["spec"] | {"suspend": True}})
    mark = {"annotations": {"dibs.dev/started": "now"}}
    assert not patching(OPERATOR, "job/train", metadata=mark, spec={"suspend": False})
    for change in (
        {"spec": {"parallelism": 1}},
        {"spec": {"activeDeadlineSeconds": 1}},
        {"metadata": {"labels": {"a": "b"}}},
        {"metadata": {"annotations": {"a": "b"}}},
        {"metadata": {"finalizers": ["example.com/a"]}},
    ):
        assert "dibs may change nothing" in patching(OPERATOR, "job/train", **change), change
    kube.patch("Job", "train", {"spec": {"suspend": False}}, "vision")
    assert "but not suspend it" in patching(OPERATOR, "job/train", spec={"suspend": True})


def test_a_kind_that_came_after_dibs_is_suspended_and_started_by_its_own_field(kube, teams):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "xgboostjobs.kubeflow.org"},
        "spec": {
            "group": "kubeflow.org",
            "scope": "Namespaced",
            "names": {"kind": "XGBoostJob", "plural": "xgboostjobs"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
    kind = {"apiVersion": "kubeflow.org/v1", "kind": "XGBoostJob"}
    path = "/apis/kubeflow.org/v1/namespaces/vision/xgboostjobs"
    made = {**kind, "metadata": {"name": "train"}, "spec": {"runPolicy": {"backoffLimit": 1}}}
    kube.create(crd)
    try:
        until(lambda: kube.api.find(path), "the kind is served")
        kube.create(teams.manifest("vision", "tue", 8, soon(3600), 600, workload=kind | {"name": "train"}))
        teams.answer("vision", "tue", "Scheduled", "Started")
        assert kube.api.call("POST", path, made)["spec"] == {
            "runPolicy": {"backoffLimit": 1, "suspend": True}
        }
        change = json.dumps({"spec": {"runPolicy": {"backoffLimit": 2}}})
        words = "patch", "-n=vision", "xgboostjob/train", "--type=merge", "-p", change, f"--as={OPERATOR}"
        assert "dibs may change nothing" in kube.kubectl(*words, check=False).stderr
        kube.patch("Booking", "tue", {"spec": {"schedule": {"startsAt": instant(soon(0))}}}, "vision")
        teams.answer("vision", "tue", "Resumed", "Started")
        assert kube.api.find(f"{path}/train")["spec"]["runPolicy"]["suspend"] is False
    finally:
        kube.kubectl("delete", "crd", crd["metadata"]["name"])
