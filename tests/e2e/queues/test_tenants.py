"""Only dibs makes an owner; and what holds tell node autoscalers."""

import json

import pytest

from dibs.sandbox.errors import ApiError
from tests.builders import owner, pod, reservation
from tests.harness.expect import S, condition
from tests.harness.waiting import until

MARKS = [S + "reservation-allocated", "dibs.dev/owner-uid"]


def test_copied_annotations_make_no_owner(kube, expect):
    kube.add_node("n1")
    expect.reserve("r", {"cpu": 2}, allocateOnce=False)
    expect.join(owner("o"))
    expect.start(pod("copy", annotations=kube.get("Pod", "o")["metadata"]["annotations"]))

    kube.delete("Pod", "o")
    expect.holds(("n1", {"cpu": "2"}))
    expect.shows("r", currentOwners=None)


@pytest.mark.parametrize("subresource", [None, "status"])
def test_nobody_else_may_add_change_or_remove_the_annotations(kube, expect, subresource):
    kube.add_node("n1")
    expect.reserve("r")
    expect.join(owner("o"))
    expect.start(pod("stranger"))

    for key in MARKS:
        for name, value in (("stranger", "added"), ("o", "changed"), ("o", None)):
            with pytest.raises(ApiError, match="only dibs may"):
                kube.patch("Pod", name, {"metadata": {"annotations": {key: value}}}, subresource=subresource)
    for name in ("o", "stranger"):
        kube.patch("Pod", name, {"metadata": {"annotations": {"other": "fine"}}}, subresource=subresource)


def test_another_scheduler_cannot_set_them_through_a_binding(kube):
    uid = kube.create(pod("p", schedulerName="other"))["metadata"]["uid"]
    binding = {"metadata": {"name": "p", "annotations": {MARKS[1]: uid}}, "target": {"name": "n1"}}
    words = [
        "create",
        "--raw",
        "/api/v1/namespaces/default/pods/p/binding",
        "-f-",
        "--as=system:kube-scheduler",
    ]

    assert "only dibs may" in kube.kubectl(*words, stdin=json.dumps(binding), check=False).stderr


def test_owners_can_be_limited_to_a_namespace(kube, expect):
    kube.add_node("n1")
    team = expect.namespace("team")
    expect.reserve(
        "r", owners=[{"object": {"namespace": team}, "labelSelector": {"matchLabels": {"app": "app"}}}]
    )

    assert [expect.join(owner("o", namespace=name)) for name in ("default", team)] == [None, "r"]


@pytest.mark.parametrize(
    ("role", "allowed"), [("viewer", {"list"}), ("editor", {"list", "create", "delete"})]
)
def test_the_roles_for_people(kube, role, allowed):
    kube.kubectl(
        "create", "clusterrolebinding", role, f"--clusterrole=dibs-reservation-{role}", f"--user={role}"
    )

    def may(*words):
        return kube.kubectl("auth", "can-i", *words, f"--as={role}", check=False).stdout.strip() == "yes"

    until(lambda: may("list", "reservations"), "the binding is in force")
    assert {verb for verb in ("list", "create", "delete") if may(verb, "reservations")} == allowed
    assert not may("patch", "reservations", "--subresource=status")


def test_a_pending_reservation_is_an_ordinary_unschedulable_pod(kube, expect):
    kube.add_node("n1")
    kube.create(reservation("r", {"cpu": 16}, template={"nodeSelector": {"pool": "big"}}))
    expect.reaches("r", "Pending", "Unschedulable")

    (ask,) = expect.own_pods()
    spec = ask["spec"]
    assert condition(ask, "PodScheduled")["reason"] == "Unschedulable"
    assert (spec["schedulerName"], spec["priority"], spec["nodeSelector"]) == (
        "default-scheduler",
        0,
        {"pool": "big"},
    )
    kube.add_node("bought", labels={"pool": "big"}, resources={"cpu": 16})
    expect.holds(("bought", {"cpu": "16"}))


FIXED = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
MOVABLE = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}


def tells_autoscalers(expect, expected):
    def told():
        notes = [hold["metadata"]["annotations"] for hold in expect.own_pods("hold")]
        return [{key: each[key] for key in FIXED if key in each} for each in notes]

    until(lambda: told() == [expected], lambda: f"the hold has {expected}, not {told()}")


@pytest.mark.parametrize(
    ("default", "override"),
    [(FIXED, MOVABLE), pytest.param(MOVABLE, FIXED, marks=pytest.mark.values("holds.movable=true"))],
)
@pytest.mark.slow
def test_an_option_and_its_override_say_whether_a_hold_may_be_moved(kube, expect, default, override):
    kube.add_node("n1")
    expect.reserve("r", {"cpu": 4})
    expect.stranger()
    tells_autoscalers(expect, default)

    notes = {"dibs.dev/movable": json.dumps(override is MOVABLE)}
    kube.patch("Reservation", "r", {"metadata": {"annotations": notes}})
    tells_autoscalers(expect, override)
    assert "stranger" not in kube.audit.bound()
