"""What a maintenance window does or would do, for people."""

from collections.abc import Sequence
from datetime import tzinfo

from rich.text import Text

from dibs.api import Json, durations
from dibs.cli import errors, output, times
from dibs.cli.calendar.view import node_names
from dibs.cli.options import Format
from dibs.model import maintenance, pods
from dibs.scheduling import conditions
from dibs.scheduling.conditions import Reason
from dibs.scheduling.reservation.downtime import Obstacle

CAUSES = {
    Obstacle.NO_ROOM: "no other node has room",
    Obstacle.IN_USE: "its pods run there",
    Obstacle.PINNED: "it is tied to its node",
}


def tell_preview(report: Json, zone: tzinfo | None, form: Format | None) -> None:
    if form:
        output.dump(report, form)
    else:
        nodes = node_names({"nodes": report["nodes"], "nodeCount": len(report["nodes"])})
        rows = [[*subject(moved), "would move" + caveat(moved)] for moved in report["moved"]]
        displaced = [[*subject(row), f"would be displaced: {cause(row)}"] for row in report["displaced"]]
        _print(
            f"Dry run: {_when(report['maintenanceWindow'], zone)}, nodes: {nodes}",
            output.capped(["KIND", "NAME", "OUTCOME"], [*displaced, *rows])
            or [output.text("Nothing that is booked or reserved would be in the way.")],
        )
    if report["warning"]:
        errors.warn(report["warning"])


def tell_outcome(stored: Json, moved: Sequence[Json], zone: tzinfo | None, form: Format | None) -> None:
    window, status = maintenance.parse(stored), stored.get("status") or {}
    if form:
        output.dump(stored, form)
    else:
        nodes = node_names({"nodes": [], **status}) if "nodeCount" in status else "not counted"
        rows = [[*subject(row), f"displaced: {cause(row)}"] for row in status.get("displaced", ())]
        unlisted = status.get("displacedCount", 0) - len(rows)
        rows += [[*subject(row), "moved" + caveat(row)] for row in moved]
        _print(
            f"maintenancewindow/{window.name} created: {_when(stored, zone)}, nodes: {nodes}",
            output.table(["KIND", "NAME", "OUTCOME"], rows),
            [output.text(f"... and {unlisted} more are displaced", "dim")] if unlisted else [],
            [output.text("Nobody is displaced.")] if window.ready else [],
        )
    warn_of_outcome(stored)


def warn_of_outcome(stored: Json) -> None:
    window = maintenance.parse(stored)
    if warning := window.condition(conditions.WARNING).message:
        errors.warn(warning)
    if not window.reason:
        errors.warn("dibs has not answered in time, so nothing has moved yet. Is it running?")
    elif window.reason == Reason.MOVING:
        errors.warn(f"some moves are still under way: see kubectl get maintenancewindow {window.name}")


def cause(row: Json) -> str:
    extent = ". Only its windows that meet the maintenance are affected" if row.get("recurs") else ""
    return CAUSES[row["reason"]] + extent


def caveat(moved: Json) -> str:
    return ", but only tentatively: pods are in its way on the new nodes" if moved.get("tentative") else ""


def subject(row: Json) -> list[str]:
    return [row["kind"], "/".join(filter(None, (row.get("namespace"), row["name"])))]


def _when(manifest: Json, zone: tzinfo | None) -> str:
    schedule = manifest["spec"]["schedule"]
    start = pods.timestamp(schedule["startsAt"])
    end = start + durations.parse(schedule["duration"])
    return f"from {times.shown(start, zone)} to {times.shown(end, zone)}"


def _print(heading: str, *parts: Sequence[Text]) -> None:
    output.console().print(output.paragraphs([output.text(heading)], *parts))
