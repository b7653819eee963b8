"""`book`, `calendar`, `why`, `top` and `reserve`, as run by teams that have only a Role."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import icalendar
import pytest

from dibs.cli.ui import serving
from tests.builders import pod, queue, reservation_set, task, workload
from tests.harness.page_server import Caller
from tests.harness.waiting import until

GPU = "nvidia.com/gpu"
DAY = f"{datetime.now(UTC) + timedelta(3):%Y-%m-%d}"


@pytest.fixture
def team(kube, expect, terminal, tmp_path):
    """Makes a team with a queue and a Role, and returns the start of its command line."""
    for name in ("n1", "n2"):
        kube.add_node(name, resources={GPU: 8})
    terminal.environment["TZ"] = "UTC"
    config = json.loads(kube.kubectl("config", "view", "--minify", "--flatten", "-o", "json").stdout)

    def make(name, *more_verbs):
        expect.namespace(name)
        kube.create(queue(name, namespaces=[name]))
        rule = {
            "apiGroups": ["", "batch", "dibs.dev"],
            "resources": ["bookings", "pods", "events", "jobs"],
            "verbs": ["get", "list", "create", "delete", *more_verbs],
        }
        metadata = {"name": "member", "namespace": name}
        kube.apply(
            {
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "Role",
                "metadata": metadata,
                "rules": [rule],
            },
            {
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "RoleBinding",
                "metadata": metadata,
                "roleRef": {"kind": "Role", "name": "member"},
                "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": name}],
            },
        )
        config["users"][0]["user"] = {"token": kube.kubectl("create", "token", "default", "-n", name).stdout}
        config["contexts"][0]["context"]["namespace"] = name
        (tmp_path / name).write_text(json.dumps(config))
        return f"dibs --kubeconfig {tmp_path / name}"

    yield make
    kube.kubectl("delete", "rolebindings", "-A", "--field-selector=metadata.name=member")


def test_a_yes_a_no_the_earliest_and_the_calendar(kube, terminal, team):
    vision, speech = team("vision"), team("speech")
    both = "book --gpus 16 --nodes 2 --name all"
    shown = terminal.out(f"{vision} {both} --for 3d9h --at", f"{datetime.now(UTC):%Y-%m-%d}")
    assert shown.startswith(f"booking/all confirmed: {GPU} 16, from") and f"{DAY} 09:00 UTC" in shown

    refused = terminal.run(f"{speech} {both} --for 1h --at", f"{DAY} 09:00 Europe/Moscow")
    assert refused.returncode == 1 and f"short of {GPU} 16" in refused.stderr
    assert f"--at {DAY}T12:05+03:00" in refused.stderr and "vision" not in refused.stderr
    assert not kube.list("Booking", "speech")
    assert f"{DAY} 09:05 UTC to" in terminal.out(f"{speech} {both} --for 1h --earliest")

    kube.create(
        reservation_set(
            "s", task(requests={GPU: 2}), schedule={"startsAt": f"{DAY}T20:05:00Z", "duration": "55m"}
        )
    )

    def calendar():
        found = json.loads(terminal.out(f"{speech} calendar --from {DAY} --days 1 -o json"))
        free = [(each["start"][11:16], each["resources"][GPU]) for each in found["free"]]
        return free == [("00:00", "0"), ("10:05", "16"), ("20:00", "14"), ("21:00", "16")] and found

    assert [each["namespace"] for each in until(calendar, "the free amount")["windows"]] == ["speech"]
    events = icalendar.Calendar.from_ical(terminal.out("dibs calendar -o ics")).walk("VEVENT")
    assert [each["summary"].partition(":")[0] for each in events] == ["vision/all", "speech/all", "s"]


def test_a_team_reserves_for_a_job_and_follows_it(kube, expect, terminal, team):
    dibs = team("ml")
    job = workload("Job", "train", pod("p", {GPU: 6}, namespace="ml", labels={"app": "train"}))
    kube.create(job | {"spec": job["spec"] | {"suspend": True}})
    assert terminal.out(f"{dibs} reserve job/train --ttl 1h --apply") == "booking/train created\n"
    until(lambda: kube.get("Booking", "train", "ml")["status"]["phase"] == "Available", "it is held")

    kube.patch("Job", "train", {"spec": {"suspend": False}}, "ml")
    expect.runs(until(lambda: kube.list("Pod", "ml"), "the Job's pod")[0]["metadata"]["name"], "ml")
    assert "as an owner of booking train" in terminal.out(f"{dibs} why job/train")
    (booked,) = json.loads(terminal.out(f"{dibs} top -o json"))["bookings"]
    assert booked["resources"] == {GPU: {"total": "6", "used": "6", "held": "0", "missing": "0"}}
    assert "True (Confirmed)" in terminal.out(f"{dibs} why booking/train")
    whole = json.loads(terminal.out("dibs why booking/train -n ml -o json"))
    assert (whole["set"]["confirmed"]["status"], len(whole["owners"])) == ("True", 1)


@pytest.mark.slow
def test_a_tentative_booking_as_a_team_and_an_administrator_see_it(kube, expect, terminal, team):
    dibs = team("ml")
    kube.create(pod("first", {GPU: 6}, activeDeadlineSeconds=3600))
    expect.runs("first")

    def free():
        steps = json.loads(terminal.out(f"{dibs} calendar --days 2 -o json"))["free"]
        return [(step["firm"].get(GPU), step["tentative"].get(GPU)) for step in steps]

    until(lambda: free() == [("10", "6"), ("16", "0")], "the pod counts against the free amount")
    asked = terminal.run(f"{dibs} book --gpus 16 --nodes 2 --for 2h --name all")
    assert asked.returncode == 3 and asked.stdout.startswith("booking/all tentative: ")
    assert "the first firm slot starts" in asked.stderr and "default/first" not in asked.stderr
    assert "default/first" in terminal.out("dibs why booking/all -n ml")
    assert "you may not list all reservations" in terminal.error(f"{dibs} why rsvq/ml")
    kube.delete("Pod", "first", grace=0)
    kube.kubectl("wait", "-n", "ml", "booking/all", "--for=condition=Confirmed", "--timeout=30s")


@pytest.mark.slow
def test_ctrl_c_leaves_nothing_behind(kube, terminal):
    kube.operator.pause()
    waiting = subprocess.Popen(["dibs", "book", "--gpus=1", "--for=1h"], env=terminal.environment)
    try:
        until(lambda: kube.list("Booking"), "the Booking is made")
        waiting.send_signal(signal.SIGINT)
        assert waiting.wait(10) and not kube.list("Booking")
    finally:
        waiting.kill()
        kube.operator.resume()


@pytest.mark.slow
def test_a_team_extends_moves_skips_ends_and_cancels(kube, terminal, team):
    vision, both = team("vision", "patch"), "book --gpus 16 --nodes 2"
    last_day = f"{datetime.now(UTC) + timedelta(5):%Y-%m-%d}"
    repeat = f"{vision} {both} --name nightly --for 2h --repeat daily --until {last_day} --at"
    assert "Every day at 09:00 (Asia/Tokyo) for 2h" in terminal.out(repeat, f"{DAY} 09:00 Asia/Tokyo")
    terminal.out(f"{vision} {both} --name now --for 1h")
    spec = kube.get("Booking", "now", "vision")["spec"]

    refused = terminal.run(f"{vision} move now --at {DAY}T00:30")
    assert refused.returncode == 1 and f"booking/now --at {DAY}T02:05+00:00 --for 1h" in refused.stderr
    assert kube.get("Booking", "now", "vision")["spec"] == spec
    longer = json.loads(terminal.out(f"{vision} extend now --by 30m -o json"))
    assert longer["spec"]["schedule"]["duration"] == "1h30m"
    assert f"{DAY} 00:00 UTC" in terminal.out(f"{vision} skip nightly --at {DAY}")
    assert "has ended" in terminal.out(f"{vision} end booking/now")
    until(lambda: kube.get("Booking", "now", "vision")["status"]["phase"] == "Expired", "its end")
    assert "cancelled, with all its windows" in terminal.out(f"{vision} cancel nightly")
    assert [each["metadata"]["name"] for each in kube.list("Booking", "vision")] == ["now"]


@pytest.mark.slow
def test_double_clicks_on_the_page_book_once_and_extend_once(kube, team):
    with serving.locally(0, None, team("vision", "patch").split()[-1], None) as address:
        named = {"namespace": "vision", "name": "twice", "timeZone": "Europe/Berlin"}

        def twice(path, **body):
            with ThreadPoolExecutor() as pool:
                return list(pool.map(lambda _: Caller.of(address).post(path, **named, **body).json, "ab"))

        form = {"gpus": "8", "start": f"{DAY}T09:00:00Z"}
        first, second = twice("api/book", **form, length="1h")
        assert first == second and first["answer"] == "yes"
        assert [each["field"] for each in twice("api/book", **form, length="2h")] == ["name", "name"]
        (made,) = kube.list("Booking", "vision")
        replies = twice("api/extend", by="1h", uid=made["metadata"]["uid"], generation=1)
        assert "yes" in [each.get("answer") for each in replies]
    assert kube.get("Booking", "twice", "vision")["spec"]["schedule"]["duration"] == "2h"
