"""The bookings that a workload has already. It may have several, so a second one gets only a warning."""

from datetime import tzinfo

from dibs.api import Json
from dibs.cli import bookings, errors, targets, times
from dibs.cli.connection import Connection
from dibs.cluster.client import ignoring
from dibs.model.bookings import records


async def warn(cluster: Connection, workload: Json, zone: tzinfo | None) -> None:
    listed: list[Json] = []
    with ignoring(403, 404):  # Booking needs no right to list, and says itself if the kind is missing.
        listed = await cluster.client.items(targets.BOOKING.path(cluster.namespace))
    kind, name = workload["kind"], workload["metadata"]["name"]
    for booking in (records.parse(raw) for raw in listed if _is_for(raw["spec"], kind, name)):
        if booking.live and bookings.has_place(booking) and (window := bookings.window(booking)):
            errors.warn(
                f"{kind} {name} is booked already, from {times.shown(window.start, zone)} to"
                f" {times.shown(window.end, zone)}, and this asks for room besides that."
                f" To change the time instead, edit or delete booking/{booking.name}"
            )


def _is_for(spec: Json, kind: str, name: str) -> bool:
    owners = (owner for part in (spec, *spec["tasks"]) for owner in part.get("owners") or ())
    named = filter(None, (spec.get("workload"), *(owner.get("controller") for owner in owners)))
    return any((each.get("kind"), each.get("name")) == (kind, name) for each in named)
