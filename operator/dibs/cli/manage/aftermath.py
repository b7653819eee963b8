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

RUN_ON = "without protection, and count against your queue until they leave"


async def of_cancelling(cluster: Connection, booking: Booking, zone: tzinfo | None) -> list[str]:
    """The booking's own `atEnd: Evict` goes with it. One that its queue requires does not."""
    lines = []
    if pods := await _running(cluster, booking):
        lines.append(f"{pods} go on, {RUN_ON}")
        if _evicts(booking) and (window := bookings.window(booking)):
            is_its_own = booking.times and booking.times.schedule.at_end == "Evict"
            cause = "If your queue requires it, they" if is_its_own else "As your queue requires it, they"
            lines.append(f"{cause} are still evicted {times.shown(window.end, zone)}")
    return [*lines, *await of_workload(cluster, booking)]


async def of_ending(cluster: Connection, booking: Booking) -> list[str]:
    if not (pods := await _running(cluster, booking)):
        return []
    return [
        f"{pods} are evicted now, with their grace period" if _evicts(booking) else f"{pods} go on, {RUN_ON}"
    ]


def _evicts(booking: Booking) -> bool:
    """A team cannot read its queue, but the answer says what that requires."""
    is_its_own = booking.times is not None and booking.times.schedule.at_end == "Evict"
    return is_its_own or answers.EVICTS in (booking.condition(conditions.CONFIRMED).message or "")


async def _running(cluster: Connection, booking: Booking) -> str:
    """The subject of a sentence about its owners. Empty if it has none."""
    cache = Installation().blank_cache()
    seen = snapshot.Snapshot(cache, [], [], cluster.namespace, snapshot.note_reservations(cache))
    with ignoring(403):
        await snapshot.fill(cluster.client, kinds.PODS, cache.pods, cluster.namespace)
        count = sum(not pod.deleting for pod in seen.owners(booking))
        return f"The pods that run in it ({count})" if count else ""
    return "Any pods that run in it"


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
