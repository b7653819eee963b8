"""One booking: its pods, what is used of it, and the words of `dibs why`."""

import time
from datetime import UTC, tzinfo

from dibs.api import Json
from dibs.cli import bookings, snapshot, targets, times
from dibs.cli.book import handout, repeating
from dibs.cli.calendar import reading
from dibs.cli.calendar.view import choose
from dibs.cli.connection import Connection
from dibs.cli.manage import aftermath
from dibs.cli.snapshot import Snapshot
from dibs.cli.times import zones
from dibs.cli.top import usage
from dibs.cli.ui import acting, inputs
from dibs.cli.ui.calendar import count, state
from dibs.cli.ui.refusals import Refusal
from dibs.cli.why import bookings as why
from dibs.cli.why import view
from dibs.cluster.client import ApiError
from dibs.cluster.installation import Installation
from dibs.model import Booking, Pod
from dibs.model.custom_resource import instant, seconds
from dibs.model.pods import Health

PHASES = {Health.STARTING: "Starting", Health.UNREADY: "Not ready", Health.READY: "Running"}
SHARES = {"booked": "total", "used": "used", "lent": "lent", "idle": "held"}


class Asked(inputs.Named):
    time_zone: str = "UTC"


async def booking(cluster: Connection, asked: Asked) -> Json:
    zone = zones.named(asked.time_zone)
    if not (raw := await cluster.client.find(targets.BOOKING.path(asked.namespace, asked.name))):
        raise Refusal(404, f'booking "{asked.name}" not found in namespace "{asked.namespace}"')
    seen, unseen = await _snapshot(cluster)
    found, now = seen.cache.bookings.parse(raw), time.time()
    report, used = await why.explain(cluster, seen, found, now), usage.of_booking(seen, found, now)
    resource = choose({"windows": [used], "capacity": {}}, None)
    outlook = (await reading.read(cluster, only_own=True)).outlook
    is_readable = not (found.spec_error or found.internal_error)
    is_over = not found.live or bool(found.times and not found.times.window(now))
    first_firm = seconds(found.status.first_free_at) if used["tentative"] else 0
    running = aftermath.running_in(seen, found)
    return {
        "namespace": found.namespace,
        "name": found.name,
        "uid": found.uid,
        "generation": found.generation,
        "state": "ended" if is_over else state(used["confirmed"], used["tentative"]),
        "firstFirm": instant(first_firm) if first_firm else None,
        "ifEnded": acting.message(aftermath.if_ended(found, running), zone or UTC),
        "ifCancelled": acting.message(aftermath.if_cancelled(found, running, zone), zone or UTC),
        "recurs": bool(found.times and found.times.recurs),
        "repeats": repeating.in_words(raw) if is_readable else "",
        "window": used["window"],
        "model": bookings.gpu_model(
            found, outlook.model_label if outlook else seen.cache.config.gpu_model_label
        ),
        "resource": resource,
        "amounts": {
            name: count({resource: used["resources"].get(resource, {}).get(share, 0)}, resource)
            for name, share in SHARES.items()
        },
        "pods": [_pod(seen, pod, now, zone) for pod in _pods(seen, found, report)],
        "why": times.localized(view.of_booking(report, zone).plain, zone).splitlines(),
        "notices": [times.localized(each, zone) for each in (*_notices(report, used), *unseen)],
        "forPods": handout.for_pods(raw) if is_readable else {"text": "", "yaml": ""},
        "manifest": handout.manifest(raw),
    }


async def _snapshot(cluster: Connection) -> tuple[Snapshot, list[str]]:
    """Whoever may not list pods can still manage a booking."""
    try:
        return await snapshot.take_or_own(cluster), []
    except ApiError as error:
        if error.code != 403:
            raise
        blank = Snapshot(Installation().blank_cache(), [], [], cluster.namespace)
        return blank, [f"Its pods and what they use are left out: {error}"]


def _pods(seen: Snapshot, booking: Booking, report: Json) -> list[Pod]:
    waiting = {each["pod"] for each in report["waiting"]}
    found = [*seen.owners(booking), *(pod for pod in seen.cache.pods.values() if pod.title in waiting)]
    return sorted(found, key=lambda pod: pod.name)


def _pod(seen: Snapshot, pod: Pod, now: float, zone: tzinfo | None) -> Json:
    return {
        "name": pod.name,
        "node": pod.node,
        "phase": "Terminating" if pod.deleting else PHASES[pod.health] if pod.node else "Pending",
        "notice": view.notice(why.notice(seen.cache, pod), zone)
        or (why.OVERSTAYS if bookings.overstays(pod, now) else ""),
    }


def _notices(report: Json, used: Json) -> list[str]:
    caveat = report["confirmed"]["message"] if used["caveat"] else ""
    blocked = "" if used["tentative"] else report["blocked"]  # The caveat names the same pods.
    return list(filter(None, (caveat, blocked, report["risk"], report["warning"])))
