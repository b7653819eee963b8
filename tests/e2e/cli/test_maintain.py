"""`dibs maintain`, with the real API server, kube-scheduler and the chart's roles."""

import json
from datetime import UTC, datetime, timedelta

from tests.builders import queue
from tests.harness.expect import Expect, condition
from tests.harness.waiting import until

GPU = "nvidia.com/gpu"
DAY = f"{datetime.now(UTC) + timedelta(7):%Y-%m-%d}"
WHEN = f"--at {DAY}T08:00Z --for 8h"


def test_a_booking_and_a_reservation_move_and_one_that_is_pinned_is_told(kube, expect, terminal):
    kube.add_node("n1", resources={GPU: 8, "cpu": 64})
    kube.create(queue("default", namespaces=["default"]))
    terminal.out(f"dibs book --gpus 8 --name train {WHEN}")
    expect.reserve("idle", ttl="0")
    expect.reserve("pinned", ttl="0", template={"nodeName": "n1"})
    kube.add_node("n2", resources={GPU: 8, "cpu": 64})

    foretold = json.loads(terminal.out(f"dibs maintain n1 {WHEN} --dry-run -o json"))
    assert [row["name"] for row in foretold["moved"]] == ["train", "idle"]
    assert not kube.list("MaintenanceWindow")
    made = json.loads(terminal.out(f"dibs maintain n1 {WHEN} --name firmware -o json"))
    pinned = {"kind": "Reservation", "name": "pinned", "reason": "Pinned", "at": f"{DAY}T08:00:00Z"}
    assert made["status"]["displaced"] == foretold["displaced"] == [pinned]
    expect.shows("idle", phase="Available", nodeName="n2")
    expect.event("pinned", "Maintenance", "Node n1 is down for maintenance firmware")
    assert condition(kube.get("Booking", "train", "default"), "Confirmed")["status"] == "True"
    assert "Scheduled   Displacing   1" in kube.kubectl("get", "maint").stdout

    def during_the_window():
        day = json.loads(terminal.out(f"dibs calendar --from {DAY} --days 2 -o json"))
        return [
            [step["resources"].get(GPU) for step in day[row] if step["start"] <= f"{DAY}T12" < step["end"]]
            for row in ("down", "free")
        ]

    until(lambda: during_the_window() == [["8"], ["0"]], during_the_window, 30)
    kube.delete("Reservation", "pinned")
    Expect(kube, "MaintenanceWindow").reaches("firmware", "Scheduled", "Clear")

    as_on_a_pod = {**foretold["maintenanceWindow"], "spec": {**made["spec"], "nodeNames": None}}
    as_on_a_pod["spec"]["nodeSelector"] = {"rack": "r12"}
    assert "needs matchLabels or matchExpressions" in expect.refusal(as_on_a_pod)
