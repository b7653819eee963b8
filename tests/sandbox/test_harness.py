"""The auditor must see what it is there to see, and the cleaner must leave nothing."""

import json

from tests.harness.cleaning import KINDS
from tests.harness.pods import container, outcome, pod
from tests.harness.waiting import until


def reservation(name):
    spec = {
        "template": {"spec": {"containers": [container({"cpu": "1"})]}},
        "owners": [{"labelSelector": {"matchLabels": {"app": name}}}],
    }
    kind = {"apiVersion": "scheduling.koordinator.sh/v1alpha1", "kind": "Reservation"}
    return {**kind, "metadata": {"name": name}, "spec": spec}


def test_the_auditor_objects_to_each_broken_rule(kube):
    kube.operator.kill()
    kube.add_node("a")
    uid = kube.create(reservation("seat"))["metadata"]["uid"]
    for name in ("first", "second", "copy"):
        own = kube.create(pod(name, "a"))["metadata"]["uid"]
        annotations = {
            "scheduling.koordinator.sh/reservation-allocated": json.dumps({"name": "seat", "uid": uid}),
            "dibs.dev/owner-uid": "another" if name == "copy" else own,
        }
        kube.patch("Pod", name, {"metadata": {"annotations": annotations}})
    for phase in ("Available", "Succeeded"):
        seat = kube.patch("Reservation", "seat", {"status": {"phase": phase}}, subresource="status")
    kube.audit.catch_up()
    # The CRD refuses this change, so it is put to the auditor directly.
    kube.audit._note_reservation({**seat, "status": {"phase": "Pending"}}, gone=False)
    kube.create(pod("huge", "a", {"cpu": "5"}))
    outcome(kube, "huge")

    assert kube.audit.violations() == [
        "rejected: huge: OutOfcpu",
        "given-twice: seat went to ['first', 'second']",
        "terminal-changed: seat went from Succeeded to Pending",
    ]
    assert kube.audit.phases("seat") == ["Available", "Succeeded", "Pending"]
    kube.audit.allow("rejected", "given-twice", "terminal-changed")


def test_the_auditor_remembers_a_preempted_pod(kube):
    kube.add_node("a")
    kube.create({"kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 100})
    kube.create(pod("victim", "a", {"cpu": "4"}))
    outcome(kube, "victim")

    kube.create(pod("preemptor", requests={"cpu": "4"}, priorityClassName="urgent"))

    assert outcome(kube, "preemptor", 60) == "Running"
    assert kube.audit.evicted() == {"victim": "PreemptionByScheduler"}
    assert kube.audit.bound() == {"victim": "a", "preemptor": "a"}


def test_cleaning_leaves_nothing_and_frees_every_name(kube, shared_cluster):
    def everything():
        return {(kind, item["metadata"]["name"]) for kind in KINDS for item in kube.list(kind)}

    before = everything()
    for _ in range(2):
        kube.add_node("a")
        kube.create({"kind": "Namespace", "metadata": {"name": "team"}})
        kube.create(pod("stuck", "a", metadata={"namespace": "team", "finalizers": ["example.com/keep"]}))
        labels = {"app": "web"}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [container()]}}
        spec = {"replicas": 3, "selector": {"matchLabels": labels}, "template": template}
        kube.create({"kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
        until(lambda: len(kube.list("Pod", labels={"app": "web"})) == 3, "the deployment has its pods", 60)

        shared_cluster.cleaner.clean()

        assert everything() == before
