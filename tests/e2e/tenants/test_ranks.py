"""The class dibs-owner is no rank. Each team is a user with only a Role."""

import json

import pytest

from tests.builders import booking, pod, task
from tests.harness.booking_teams import GPU, soon
from tests.harness.expect import Expect, S, condition
from tests.harness.waiting import until
from tests.harness.webhooks import patch, webhook

pytestmark = pytest.mark.slow

AFFINITY = f"{S}reservation-affinity"
WAITS = {AFFINITY: "{}"}
KUEUE = "kueue.x-k8s.io/"


def gpu_pod(name, gpus=8, namespace="vision", **fields):
    return pod(name, {GPU: gpus}, namespace=namespace, terminationGracePeriodSeconds=1, **fields)


def class_of(made):
    return made["spec"].get("priorityClassName")


def await_lapse(kube, name, reason):
    def lapse():
        return condition(kube.get("Pod", name, "vision"), "dibs.dev/Protected").get("reason")

    until(lambda: lapse() == reason, lambda: f"{name} is marked {reason}, not {lapse()}")


def await_node(kube, name, namespace="vision"):
    return until(lambda: kube.get("Pod", name, namespace)["spec"].get("nodeName"), f"{name} is bound", 30)


def await_usage(kube, queue, usage):
    Expect(kube, "ReservationQueue").shows(queue, usage=usage)


def open_booking(teams, gpus=8, **spec):
    teams.book("vision", "lab", gpus, soon(0), 600, allocateOnce=False, **spec)
    teams.answer("vision", "lab", "Available", "Ready")


def test_a_booking_of_a_millicore_gives_the_class_to_no_larger_pod(teams):
    teams.set_up(1, "vision", limit=8)
    teams.apply("vision", booking("tiny", task("w", 1, {"cpu": "1m"}), namespace="vision", ttl="10m"))
    teams.answer("vision", "tiny", "Available", "Ready")
    ways = {
        "named": {"schedulerName": "dibs"},
        "gated": {"schedulingGates": [{"name": "example.com/later"}]},
        "insisting": {"annotations": WAITS},
    }
    for name, fields in ways.items():
        made = teams.apply("vision", pod(name, {GPU: 8, "cpu": "1m"}, namespace="vision", **fields))
        assert class_of(made) is None, name
    fitting = pod("fits", {"cpu": "1m"}, namespace="vision", annotations=WAITS)
    assert class_of(teams.apply("vision", fitting)) == "dibs-owner"


def test_a_pod_with_no_room_gets_the_class_only_if_it_requires_a_reservation(teams):
    teams.set_up(1, "vision")
    open_booking(teams)
    assert class_of(teams.apply("vision", gpu_pod("first", schedulerName="dibs"))) == "dibs-owner"
    assert class_of(teams.apply("vision", gpu_pod("second", schedulerName="dibs"))) is None
    assert class_of(teams.apply("vision", gpu_pod("third", annotations=WAITS))) == "dibs-owner"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"labels": {f"{KUEUE}queue-name": "q"}}, None),
        ({"schedulingGates": [{"name": f"{KUEUE}admission"}]}, None),
        ({"labels": {f"{KUEUE}queue-name": "q", f"{KUEUE}priority-class": "low"}}, "dibs-owner"),
    ],
)
def test_a_pod_that_kueue_would_rank_by_the_class_does_not_get_it(teams, fields, expected):
    teams.set_up(1, "vision")
    open_booking(teams)
    made = teams.apply("vision", gpu_pod("plain", **fields))
    assert (class_of(made), made["spec"]["schedulerName"]) == (expected, "dibs")


def test_the_class_is_taken_back_when_kueues_webhook_gates_the_pod_afterwards(kube, teams):
    def gate(request):
        if request["namespace"] == "vision":
            return patch(
                {"op": "add", "path": "/spec/schedulingGates", "value": [{"name": f"{KUEUE}admission"}]}
            )
        return None

    teams.set_up(1, "vision")
    open_booking(teams)
    with webhook(kube, gate, mutating=True) as seen:
        made = teams.apply("vision", gpu_pod("plain"))
    assert [class_of(each["object"]) for each in seen if each["namespace"] == "vision"] == ["dibs-owner"]
    assert (class_of(made), made["spec"]["priority"], made["spec"]["schedulerName"]) == (None, 0, "dibs")


def test_a_pod_whose_annotation_is_removed_has_its_own_priority_and_is_shown(kube, expect, teams, terminal):
    teams.set_up(1, "vision", "speech", limit=8)
    teams.book("vision", "later", 8, soon(3600), 10)
    assert class_of(teams.apply("vision", gpu_pod("sly", annotations=WAITS))) == "dibs-owner"
    assert not teams.run("vision", "annotate", "pod", "sly", f"{AFFINITY}-").returncode
    await_node(kube, "sly")
    await_lapse(kube, "sly", "OutsideReservation")
    await_usage(kube, "vision", f"{GPU} 8/8")

    assert "vision/sly" in terminal.out("kubectl dibs top").partition("NO LONGER PROTECTED")[2]
    assert "It has its own priority, 0" in terminal.out("kubectl dibs why pod/sly -n vision")
    assert "vision/sly" in terminal.out("kubectl dibs why rsvq/vision")

    def outside_hours():
        totals = json.loads(terminal.out("kubectl dibs report --queue vision -o json"))["totals"]
        return sum(total["outsideHours"] for total in totals if total["resource"] == GPU)

    until(lambda: outside_hours() > 0, "the pod's hours are more than the report rounds away")

    teams.apply("speech", gpu_pod("equal", namespace="speech"))
    expect.waits("equal", "Unschedulable", namespace="speech")
    teams.apply("speech", gpu_pod("urgent", namespace="speech", priorityClassName=expect.priority(1)))
    await_node(kube, "urgent", "speech")
    assert list(kube.audit.evicted()) == ["sly"]
    await_usage(kube, "vision", f"{GPU} 0/8")


def test_a_budget_does_not_keep_the_rank_of_a_deleted_bookings_owner(kube, expect, teams):
    teams.set_up(1, "vision", "speech")
    open_booking(teams)
    teams.apply("vision", gpu_pod("owner", labels={"app": "kept"}, annotations=WAITS))
    until(lambda: kube.get("Pod", "owner", "vision")["status"]["phase"] == "Running", "the owner runs")
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "kept"}}}
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "kept"},
        "spec": spec,
    }
    teams.apply("vision", budget)
    teams.apply("speech", gpu_pod("urgent", namespace="speech", priorityClassName=expect.priority(1)))
    expect.waits("urgent", "Unschedulable", namespace="speech")

    assert not teams.run("vision", "delete", "booking", "lab").returncode
    await_node(kube, "urgent", "speech")
    assert expect.event("owner", "Preempted")
    assert "speech" not in teams.run("vision", "get", "events", "-o", "json").stdout


def test_an_owner_that_overstays_is_preempted_like_any_pod(kube, expect, teams):
    teams.set_up(1, "vision", "speech")
    teams.book("vision", "lab", 8, start := soon(0), 600)
    teams.apply("vision", gpu_pod("owner", annotations=WAITS))
    await_node(kube, "owner")
    teams.apply("speech", gpu_pod("urgent", namespace="speech", priorityClassName=expect.priority(1)))
    teams.apply("vision", teams.manifest("vision", "lab", 8, start, (end := soon(4)) - start))
    await_node(kube, "urgent", "speech")
    left = next(at for at, fact, _ in kube.audit.pod_events() if fact.name == "owner" and fact.leaving)
    assert left >= end


def test_dibs_may_delete_no_pod_of_another_class(kube):
    kube.create(pod("bystander"))
    done = kube.kubectl(
        "delete", "pod", "bystander", "--as=system:serviceaccount:dibs-system:dibs", check=False
    )
    assert "dibs may delete only pods of the class dibs-owner" in done.stderr
