"""What becomes of a booking's pods and workload when it is cancelled, or its window ends early."""

import json
from datetime import tzinfo

from dibs.api import Json, suspension
from dibs.cli import bookings, snapshot, times
from dibs.cli.connection import Connection
from dibs.cluster import kinds
from dibs.cluster.client import ignoring
from dibs.cluster.installation import Installation
from dibs.cluster.kinds import Kind
from dibs.model import Booking
from dibs.scheduling import conditions
from dibs.scheduling.calendar import answers
from dibs.scheduling.conditions import Reason

RUN_ON = "without protection, and count against your queue until they leave"


async def of_cancelling(cluster: Connection, booking: Booking, zone: tzinfo | None) -> list[str]:
    pods = if_cancelled(booking, await _running(cluster, booking), zone)
    return [*pods, *await of_workload(cluster, booking)]


async def of_ending(cluster: Connection, booking: Booking) -> list[str]:
    return if_ended(booking, await _running(cluster, booking))


def if_cancelled(booking: Booking, running: int | None, zone: tzinfo | None) -> list[str]:
    """The booking's own `atEnd: Evict` goes with it. One that its queue requires does not."""
    if running == 0:
        return []
    lines = [f"{_pods(running)} go on, {RUN_ON}"]
    if (_evicts(booking) or _queue_is_unknown(booking)) and (window := bookings.window(booking)):
        is_sure = _evicts(booking) and not _asks_to_evict(booking)
        cause = "As your queue requires it, they" if is_sure else "If your queue requires it, they"
        lines.append(f"{cause} are still evicted {times.shown(window.end, zone)}")
    return lines


def if_ended(booking: Booking, running: int | None) -> list[str]:
    if running == 0:
        return []
    if _evicts(booking):
        return [f"{_pods(running)} are evicted now, with their grace period"]
    doubt = ["If your queue requires it, they are evicted now instead"] if _queue_is_unknown(booking) else []
    return [f"{_pods(running)} go on, {RUN_ON}", *doubt]


def running_in(seen: snapshot.Snapshot, booking: Booking) -> int | None:
    """None if the user may not list pods."""
    return sum(not pod.deleting for pod in seen.owners(booking)) if seen.cache.pods.listed else None


def _pods(running: int | None) -> str:
    return f"The pods that run in it ({running})" if running else "Any pods that run in it"


def _asks_to_evict(booking: Booking) -> bool:
    return booking.times is not None and booking.times.schedule.at_end == "Evict"


def _queue_is_unknown(booking: Booking) -> bool:
    """Only a plain yes says whether the queue requires eviction."""
    return booking.condition(conditions.CONFIRMED).reason not in (Reason.CONFIRMED, Reason.AUTOSCALED)


def _evicts(booking: Booking) -> bool:
    """A team cannot read its queue, but the answer says what that requires."""
    said = booking.condition(conditions.CONFIRMED).message or ""
    return _asks_to_evict(booking) or answers.EVICTS in said


async def _running(cluster: Connection, booking: Booking) -> int | None:
    cache = Installation().blank_cache()
    seen = snapshot.Snapshot(cache, [], [], cluster.namespace, snapshot.note_reservations(cache))
    with ignoring(403):
        await snapshot.fill(cluster.client, kinds.PODS, cache.pods, cluster.namespace)
    return running_in(seen, booking)


async def of_workload(cluster: Connection, booking: Booking) -> list[str]:
    """For a booking that has no window left."""
    if not (named := booking.workload):
        return []
    title, workload = booking.workload_title, None
    kind = Kind(f"/apis/{named.api_version}", suspension.plural(named.kind))
    with ignoring(403):
        workload = await cluster.client.find(kind.path(cluster.namespace, named.name))
        if not (workload and suspension.is_suspended(workload)):
            return []
    if not workload:
        return [f"If {title} is suspended, it stays so, and dibs will not start it"]
    return [f"{title} stays suspended. Book for it again, or run it without a booking: {_resuming(workload)}"]


def _resuming(workload: Json) -> str:
    meta, patch = workload["metadata"], json.dumps(suspension.patch(workload, False), separators=(",", ":"))
    title = f"{workload['kind'].lower()}/{meta['name']}"
    return f"kubectl patch {title} -n {meta['namespace']} --type merge -p '{patch}'"
