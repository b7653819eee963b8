"""The records on a real cluster. They outlast a test, so each test has a queue of its own."""

import json
import time

import pytest
import yaml

from dibs.api import names
from dibs.model.custom_resource import instant
from tests.builders import booking, claiming, owner, queue, reservation_set, task
from tests.harness.accounting import SYSTEM, await_rates, stored
from tests.harness.gpus import GPUS
from tests.harness.waiting import until


def open_window(kube, sets, name, work):
    schedule = {"startsAt": instant(time.time()), "duration": "1h"}
    kube.create(queue(name))
    kube.create(reservation_set(name, work, labels={names.QUEUE: name}, schedule=schedule))
    sets.reaches(name, "Available")


def test_the_hours_outlast_a_killed_leader_and_their_set_and_cost_no_writes_at_rest(
    kube, expect, sets, terminal
):
    kube.add_node("n1")
    before_held = time.time()
    open_window(kube, sets, "killed", task("work", 2, {"cpu": 2}))
    held = time.time()
    expect.join(owner("o", {"cpu": 2}))
    joined = time.time()
    await_rates(kube, "killed", cpu=(4, 2))
    record = stored(kube)

    kube.operator.kill()
    kube.operator.start()
    idle = 'dibs_namespace_idle_resources{namespace="default",queue="killed",resource="cpu"}'
    until(lambda: kube.operator.metrics().get(idle) == 2, "the new leader has counted")
    kube.operator.stop()  # This stores whatever has changed.
    assert stored(kube) == record
    kube.operator.start()
    until(lambda: kube.operator.metrics().get(idle) == 2, "the third leader has counted")

    before_end = time.time()
    kube.delete("ReservationSet", "killed")
    kube.delete("Pod", "o", grace=0)
    until(lambda: idle not in kube.operator.metrics(), "nothing is reserved")
    ended = time.time()
    await_rates(kube, "killed")
    report = json.loads(terminal.out("kubectl dibs report --queue killed -o json"))
    (total,) = report["totals"]
    assert [(starts["windows"], starts["never"]) for starts in report["starts"]["totals"]] == [(1, 0)]
    assert 4 * (before_end - held) < total["reservedHours"] * 3600 < 4 * (ended - before_held)
    assert 2 * (before_end - joined) < total["usedHours"] * 3600 < 2 * (ended - held)


def test_the_devices_of_an_owners_claim_count_after_its_member_has_succeeded(kube, expect, sets, gpus):
    gpus.add_node("n1", 2)
    open_window(kube, sets, "devices", task("work", 1, {"cpu": 1}, template=claiming("two")))
    expect.reaches(gpus.join("o", "two"), "Succeeded")
    gpus.none_left()
    await_rates(kube, "devices", **{"cpu": (1, 1), GPUS: (2, 2)})


def test_a_booking_that_loses_its_node_shows_in_the_metrics(kube):
    kube.add_node("n1")
    kube.create(queue("loses", namespaces=["default"]))
    kube.create(booking("b", schedule={"startsAt": instant(time.time() + 3600), "duration": "1h"}))
    whose, metrics = 'namespace="default",queue="loses"', kube.operator.metrics

    def shows(start):
        until(lambda: any(each.startswith(start) for each in metrics()), f"the metrics have {start}")

    shows(f'dibs_bookings{{confirmed="True",{whose}')
    kube.delete("Node", "n1")
    shows(f'dibs_bookings{{confirmed="False",{whose},reason="CapacityLost"}}')
    shows(f'dibs_capacity_lost{{kind="Booking",name="b",{whose}}}')


@pytest.mark.parametrize(
    "grant",
    [
        ("clusterrolebinding", "--clusterrole=dibs-reservation-viewer"),
        ("rolebinding", "--clusterrole=dibs-report-viewer"),
    ],
    ids=lambda grant: grant[0],
)
def test_a_report_needs_one_of_the_viewer_roles(kube, terminal, tmp_path, grant):
    kind, role = grant
    kube.kubectl("create", "serviceaccount", kind)
    kube.control_plane.write_kubeconfig(
        tmp_path / "user", kube.kubectl("create", "token", kind).stdout.strip()
    )
    command = f"dibs report --since 90d -o yaml --kubeconfig {tmp_path / 'user'}"
    try:
        assert "ask for the ClusterRole dibs-report-viewer" in terminal.error(command)
        kube.kubectl("create", kind, "reads", role, f"--serviceaccount=default:{kind}", "-n", SYSTEM)
        assert "totals" in yaml.safe_load(until(lambda: terminal.run(command).stdout, "it may read"))
    finally:
        kube.kubectl("delete", kind, "reads", "-n", SYSTEM, "--ignore-not-found")
        kube.delete("ServiceAccount", kind)
