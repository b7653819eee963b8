"""Lending reserved GPUs, with the default chart values. tests/lending has the cases that need no cluster."""

import json
import re

import pytest
import yaml

from tests import builders
from tests.harness.waiting import until

GPU, WITHIN = "nvidia.com/gpu", "dibs.dev/reclaim-within"


def test_idle_gpus_are_lent_and_neither_a_stranger_nor_a_budget_keeps_them_from_the_owner(kube, expect):
    kube.audit.strict()
    kube.add_node("n1", resources={GPU: 4})
    expect.reserve("r", {GPU: 4}, annotations={WITHIN: "10s"}, allocateOnce=False)
    like = builders.room_borrower("batch", {GPU: 2}, grace=1, labels={"app": "batch"})
    kube.create(builders.workload("Deployment", "batch", like, 2))
    expect.shows("r", lent={GPU: "4"}, reclaimWithin="10s")
    borrowers = expect.pods("batch", 2)
    expect.budget({"app": "batch"}, minAvailable=2)
    expect.stranger(requests={GPU: 2}, priorityClassName=expect.priority(1000))
    kube.create(builders.room_borrower("slow", {GPU: 1}, grace=30))
    expect.waits("slow", "WaitingForNode", "it is 30s, and reclaim-within 10s allows 7s")

    assert f"{GPU} 0/4 (4 lent)" in kube.kubectl("get", "reservations").stdout
    assert "0 (+4 lent)" in expect.dibs("top")
    assert "as a borrower of reservation r" in " ".join(expect.dibs("why", f"pod/{borrowers[0]}").split())
    assert "grace period" in " ".join(expect.dibs("why", "pod/slow").split())
    assert "2 in lent room" in expect.dibs("why", "deployment/batch")
    assert "BORROWER" in expect.dibs("why", "reservation/r")

    def has_counted():
        totals = json.loads(expect.dibs("report", "-o", "json"))["totals"]
        return any(row["resource"] == GPU and row["lentHours"] and row["borrowedHours"] for row in totals)

    until(has_counted, "the report has lent and borrowed hours")

    assert expect.join(builders.pod("owner", {GPU: 2}, labels={"app": "app"})) == "r"
    expect.shows("r", allocated={GPU: "2"}, lent={GPU: "2"})
    (evicted,) = (name for name in borrowers if not kube.get("Pod", name))
    expect.event(evicted, "Reclaimed", "an owner needs the reserved room")
    assert kube.operator.metrics()['dibs_evictions_total{cause="loan"}'] >= 1
    assert "stranger" not in kube.audit.bound()

    # Without its reservation the other is an ordinary pod, which the stranger outranks.
    kube.delete("Reservation", "r")
    expect.runs("stranger")


@pytest.mark.parametrize("value", ["60", "-5s", "1 minute", "", "99999999h"])
def test_a_bad_duration_is_refused(expect, value):
    booking = builders.booking("b", annotations={WITHIN: value})
    for manifest in (builders.reservation("r", annotations={WITHIN: value}), booking):
        assert f'must be a duration such as 60s or 5m, not "{value}"' in expect.refusal(manifest)


def test_a_job_with_the_manuals_failure_policy_outlasts_its_evictions(kube, expect, pytestconfig):
    manual = (pytestconfig.rootpath / "docs/lending.md").read_text()
    kube.add_node("n1", resources={GPU: 1})
    expect.reserve("r", {GPU: 1}, annotations={WITHIN: "10s"}, allocateOnce=False)
    fields = {"labels": {"app": "batch"}, "annotations": {"sandbox.dibs.dev/fails": "true"}}
    job = builders.workload("Job", "batch", builders.room_borrower("batch", {GPU: 1}, grace=1, **fields))
    job["spec"] |= {"backoffLimit": 0, **yaml.safe_load(re.search(r"podFailurePolicy:\n[^`]+", manual)[0])}
    kube.apply(job)
    expect.shows("r", lent={GPU: "1"})
    (borrower,) = expect.pods("batch", 1)
    assert expect.join(builders.pod("owner", {GPU: 1}, labels={"app": "app"})) == "r"
    expect.gone(borrower)  # The Job's controller has judged it by then.
    status = kube.get("Job", "batch")["status"]
    assert not (
        status.get("failed") or status.get("conditions") or any(status["uncountedTerminatedPods"].values())
    )


def test_good_durations_are_taken_and_the_commands_write_them(kube, expect):
    for value in ("0", "60s", "1.5m", "1h30m", "2d"):
        assert not expect.refusal(builders.reservation("r", annotations={WITHIN: value}))
    assert "must be a duration" in expect.refusal(builders.queue("q", reclaimWithin="soon"))
    kube.create(builders.pod("p"))
    for command in (["reserve", "pod/p"], ["book", "--gpus=1", "--for=1h", "--dry-run"]):
        manifest = json.loads(expect.dibs(*command, "--reclaim-within", "2 minutes", "-o", "json"))
        assert manifest["metadata"]["annotations"][WITHIN] == "2m"
