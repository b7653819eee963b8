"""What `dibs why` says of a workload's start: which booking sees to it, and what the user has to do."""

import json

from dibs.api import Json, suspension
from dibs.cli import bookings, discovery
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cli.targets import Resource
from dibs.cluster.client import ignoring
from dibs.cluster.kinds import Kind
from dibs.model import Booking, Cache, Pod
from dibs.scheduling.bookings import starting
from dibs.scheduling.bookings.starting import Mark, State
from dibs.scheduling.conditions import STARTED, Reason


def _message(booking: Booking, workload: Json | None, now: float) -> str:
    """That of the condition Started, made anew before a start: the operator follows only a Job's state."""
    window = bookings.window(booking)
    if booking.live and window and starting.promises_a_start(booking):
        state = State.of(workload)
        if state is not State.SUSPENDED:
            return starting.promise(booking, window, state, now).message
    return booking.condition(STARTED).message or "dibs has not answered yet"


def _names_it(booking: Booking, workload: Json | None, now: float) -> str:
    return f"Booking {booking.name} names it: {_message(booking, workload, now)}"


async def of_booking(cluster: Connection, booking: Booking, now: float) -> str:
    if (named := booking.workload) and starting.promises_a_start(booking):
        kind = Kind(f"/apis/{named.api_version}", suspension.plural(named.kind))
        with ignoring(403):
            return _message(booking, await cluster.client.find(kind.path(booking.namespace, named.name)), now)
    return booking.condition(STARTED).message or ""


async def get(cluster: Connection, cache: Cache, resource: Resource | str, name: str, now: float) -> Json:
    """The workload. If it is missing, the Failure names the booking that waits for it."""
    kind = await discovery.find(cluster.client, resource) if isinstance(resource, str) else resource
    try:
        return await cluster.get(kind, name)
    except Failure as error:
        if booking := next((b for b in _naming(cache, cluster.namespace, kind.word, name) if b.live), None):
            raise Failure(f"{error}. {_names_it(booking, None, now)}") from error
        raise


def _naming(cache: Cache, namespace: str, kind: str, name: str) -> list[Booking]:
    """The soonest first."""
    here = (each for each in cache.bookings.values() if each.namespace == namespace)
    found = (each for each in here if each.workload_title.lower() == f"{kind.lower()} {name}")
    return sorted(found, key=lambda each: (bookings.window(each) or (), each.name))


def _naming_it(cache: Cache, workload: Json) -> list[Booking]:
    return _naming(cache, workload["metadata"]["namespace"], workload["kind"], workload["metadata"]["name"])


def _open_to_it(prospects: list[Json]) -> str:
    return next((row["booking"] for row in prospects if row["owner"] and not row["objection"]), "")


def _anew(workload: Json, booking: str) -> str:
    return f"To run it in booking {booking}, delete the {workload['kind']} and apply it again"


def while_suspended(cache: Cache, workload: Json, prospects: list[Json], now: float) -> str:
    """Which booking resumes it, or that its booking waits for the user to."""
    meta = workload["metadata"]
    for booking in _naming_it(cache, workload):
        if booking.live and booking.condition(STARTED).reason != Reason.RESUMED:
            return _names_it(booking, workload, now)
    if not (waiting := _open_to_it(prospects)) or suspension.obstacle(workload):
        return ""
    patch = json.dumps(suspension.patch(workload, False), separators=(",", ":"))
    return (
        f"Booking {waiting} holds room for it now, but does not start it. To do that: "
        f"kubectl patch {workload['kind'].lower()}/{meta['name']} -n {meta['namespace']} "
        f"--type merge -p '{patch}'"
    )


def while_running(cache: Cache, workload: Json, pods: list[Pod], now: float) -> str:
    """For one that has not waited for its booking."""
    if all(pod.has_owner_class for pod in pods):
        return ""
    for booking in _naming_it(cache, workload):
        came_early = booking.condition(STARTED).reason == Reason.NOT_SUSPENDED
        if booking.live and (came_early or starting.promises_a_start(booking)):
            return _names_it(booking, workload, now)
    return ""


def once_finished(cache: Cache, workload: Json, prospects: list[Json], now: float) -> str:
    """How to run it again in a booking that it still has, or else which booking it had."""
    naming = _naming_it(cache, workload)
    if waiting := _open_to_it(prospects):
        return _anew(workload, waiting)
    for booking in naming:
        if booking.live and starting.promises_a_start(booking):
            return _names_it(booking, workload, now)
    for booking in naming:
        window = bookings.window(booking)
        if booking.ended and window and Mark.on(workload).window_start == window.start:
            return f"It ran in the window of booking {booking.name}, which has ended"
    return ""
