"""A mistake is refused at `kubectl apply` if it shows there, and is otherwise a warning on the object."""

import json
import time

from dibs.model.custom_resource import instant
from dibs.sandbox.operator_process import NAMESPACE
from tests.builders import owner, queue, reservation, reservation_set, task
from tests.harness.expect import condition
from tests.harness.waiting import until

GPU = "nvidia.com/gpu"


def store(kube, manifest):
    """As if it were older than the policy, which lets the operator's own writes pass."""
    user = f"--as=system:serviceaccount:{NAMESPACE}:dibs"
    kube.kubectl("create", "-f", "-", user, "--as-group=system:masters", stdin=json.dumps(manifest))


def warning(kube, kind, name):
    return condition(kube.get(kind, name), "Warning")


def warned(expect, kind, name, reason, saying):
    found = until(lambda: warning(expect.kube, kind, name), f"{name} has a warning")
    assert (found["status"], found["reason"]) == ("True", reason)
    assert expect.event(name, reason, saying) == found["message"]
    assert {each["type"] for each in expect.kube.list("Event") if each["reason"] == reason} == {"Warning"}


def window(hours, **more):
    return {"startsAt": instant(time.time() + hours * 3600), "duration": "1h", **more}


def test_a_fraction_of_a_device_is_refused(expect):
    half = {"resources": {"limits": {GPU: 0.5}}}
    for manifest in (
        reservation("r", {GPU: "500m"}),
        reservation("r", {"cpu": 1, GPU: "1.5"}),
        reservation("r", template={"initContainers": [{"resources": None}, half]}),
        reservation("r", template={"overhead": {GPU: 0.25}, "initContainers": None}),
        reservation_set("s", task("a"), task("b", requests={GPU: "0.5"})),
    ):
        until(
            lambda each=manifest: "only whole devices" in expect.refusal(each), f"it is refused: {manifest}"
        )
    assert f"asks for {GPU} 500m" in expect.refusal(reservation("r", {GPU: "500m"}))
    for whole in ("2", "2.0", "9000m", "1k", "0.5Ki", "0"):
        assert not expect.refusal(reservation("r", {"cpu": "500m", "memory": "0.1Gi", GPU: whole}))


def test_an_end_before_the_only_window_is_refused(expect):
    early = reservation_set("s", schedule=window(2), ttl="1h")
    until(lambda: "1h ends before the window starts" in expect.refusal(early), "the ttl is refused")
    soon, late = instant(time.time() + 3600), instant(time.time() + 9000)
    assert "spec.expires ends" in expect.refusal(reservation_set("s", schedule=window(2), expires=soon))
    for fine in ({}, {"ttl": 0}, {"ttl": "0s"}, {"ttl": None}, {"ttl": "150m"}, {"expires": late}):
        assert not expect.refusal(reservation_set("s", schedule=window(2), **fine))


def test_a_stored_mistake_is_a_warning_and_the_object_can_be_edited(kube, expect, terminal):
    store(kube, reservation("half", {GPU: "500m"}))
    store(kube, reservation_set("both", task(requests={GPU: "1.5"}), schedule=window(2), ttl="1h"))
    warned(expect, "Reservation", "half", "FractionOfDevice", f"{GPU} 500m")
    warned(expect, "ReservationSet", "both", "ExpiresBeforeWindow", f"Task work: The template asks for {GPU}")

    kube.patch("Reservation", "half", {"spec": {"ttl": "2h"}})
    kube.patch("ReservationSet", "both", {"spec": {"replicas": 2}, "metadata": {"labels": {"a": "b"}}})
    assert (
        "ends before"
        in terminal.run("kubectl patch rsvset both --type=merge -p", '{"spec":{"ttl":"5m"}}').stderr
    )
    kube.patch("Reservation", "half", {"spec": reservation("half", {GPU: 1})["spec"]})
    until(lambda: not warning(kube, "Reservation", "half"), "the mended reservation has no warning")
    assert kube.delete("ReservationSet", "both")


def test_a_cron_set_that_expires_first_says_so(kube, sets):
    schedule = {"cron": f"0 {(time.gmtime().tm_hour + 12) % 24} * * *", "timeZone": "UTC", "duration": "1h"}
    kube.create(reservation_set("night", schedule=schedule, ttl="1h"))
    warned(sets, "ReservationSet", "night", "ExpiresBeforeWindow", "before its next window")
    assert "It expires at" in sets.reaches("night", "Pending", "Scheduled")["message"]
    assert "nextWindow" not in sets.status("night")
    kube.patch("ReservationSet", "night", {"spec": {"ttl": "48h"}})
    until(lambda: not warning(kube, "ReservationSet", "night"), "the warning goes")
    assert "nextWindow" in sets.status("night")


def test_a_limit_on_what_no_node_has_is_a_warning_until_one_has_it(kube, expect):
    kube.create(queue("team", {"cpu": "8", GPU: "4"}))
    warned(expect, "ReservationQueue", "team", "UnknownResource", f"names {GPU}, which")
    before = kube.get("ReservationQueue", "team")
    assert condition(before, "Ready")["status"] == "True"
    kube.add_node("plain")
    kube.create(queue("other"))
    until(lambda: kube.get("ReservationQueue", "other").get("status"), "the queues were reviewed again")
    assert kube.get("ReservationQueue", "team") == before

    kube.add_node("gpu", resources={GPU: 8})
    until(lambda: not warning(kube, "ReservationQueue", "team"), "the warning goes")
    kube.delete("Node", "gpu")
    until(lambda: warning(kube, "ReservationQueue", "team"), "the warning comes back")


def test_a_reusable_set_shows_its_use_and_its_windows_end(kube, sets, terminal):
    kube.add_node("n1")
    kube.create(reservation_set("day", task(replicas=3), allocateOnce=False, schedule=window(-0.25)))
    sets.shows("day", available=3, inUse=0)
    assert sets.join(owner("o"))
    sets.shows("day", available=3, used=0, inUse=1)
    row = terminal.out("kubectl get rsvset day").splitlines()
    head, cells = row[0], row[1]
    assert cells[head.index("IN-USE") :].split()[:2] == ["1", sets.status("day")["currentWindow"]["end"]]
    shown = next(line for line in terminal.out("dibs top").splitlines() if line.startswith("day "))
    assert shown.split()[3:8] == ["1", "2", "0", "ends", "in"]
    kube.delete("Pod", "o", grace=0)
    sets.shows("day", inUse=0)


def test_days_and_weeks_count_in_full_against_the_only_window(expect):
    def refusal(ttl):
        return expect.refusal(reservation_set("s", schedule=window(10 * 24), ttl=ttl))

    until(lambda: "1w ends before the window starts" in refusal("1w"), "the ttl is refused")
    for early in ("9d", "1w2d23h", "1.4w", ".5d500ms"):
        assert f"{early} ends before the window starts" in refusal(early)
    for fine in ("2w", "11d", "1w3d1h", "1.5w", "0d"):
        assert not refusal(fine)
