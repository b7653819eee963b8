"""How soon a new leader gives its first answer, beside many bookings on many nodes that have pods."""

import time

from benchmarks import fake_bookings, fake_rig, usage
from benchmarks.cluster import Invalid
from benchmarks.fake_bookings import FullCalendar
from benchmarks.figures import Figure, Result, progress
from dibs.api import Json
from dibs.cluster import kinds
from dibs.model.custom_resource import instant
from dibs.scheduling.conditions import CONFIRMED

BOOKINGS, NODES, PODS_PER_NODE = 10_000, 5_000, 10
TARGET_SECONDS, POLL_SECONDS = 2, 0.01
NAMESPACE, NAME = "team-0", "first"


def _answer(booking: Json) -> Json | None:
    conditions = booking.get("status", {}).get("conditions", ())
    return next((condition for condition in conditions if condition["type"] == CONFIRMED), None)


def _one_run(calendar: FullCalendar, nodes: int) -> Result:
    schedule = {"startsAt": instant(calendar.start(72)), "duration": "8h"}
    manifest, path = fake_bookings.request(NAMESPACE, NAME, 2, schedule), kinds.BOOKINGS.path(NAMESPACE, NAME)
    # With a template of its own, no window moves only so that pods can carry over into the request.
    manifest["spec"]["tasks"][0]["template"]["metadata"] = {"labels": {"app": NAME}}
    with fake_rig.start((nodes, nodes * PODS_PER_NODE, 0), calendar.objects) as rig:
        began, cpu_before = time.monotonic(), usage.cpu_seconds(rig.operator.pid)
        rig.call("POST", kinds.BOOKINGS.path(NAMESPACE), manifest)
        rig.until(lambda: _answer(rig.call("GET", path)), "the first answer", POLL_SECONDS)
        waited, cpu = time.monotonic() - began, usage.cpu_seconds(rig.operator.pid) - cpu_before
        if (answer := _answer(rig.call("GET", path)))["status"] != "True":
            raise Invalid(f"the answer is no: {answer['message']}")
        if rewritten := rig.call("GET", "/rewritten")["paths"]:
            raise Invalid(f"the operator wrote to what it should have found in order: {rewritten[:3]}")
        return Result(
            [
                Figure("From ready to the first answer", waited, "s", "at most", TARGET_SECONDS),
                Figure("Operator's CPU in that time", cpu, "s"),
                Figure("Longest stall in that time", rig.longest_stall(began), "ms"),
                Figure("Operator's CPU until ready", cpu_before, "s"),
            ]
        )


def run(quick: bool, runs: int) -> list[Result]:
    scale = 100 if quick else 1
    progress("filling the calendar")
    calendar = FullCalendar(BOOKINGS // scale, NODES // scale)
    return [_one_run(calendar, NODES // scale) for _ in range(runs)]
