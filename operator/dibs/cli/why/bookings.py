"""The reports of `dibs why` on a booking, and on a pod as its namespace alone shows it."""

from dibs.api import Json
from dibs.cli import bookings
from dibs.cli.connection import Connection
from dibs.cli.snapshot import Snapshot
from dibs.cli.why import daemon_sets, owner_rules, reports, sets_and_queues
from dibs.cluster import kinds
from dibs.cluster.client import ignoring
from dibs.model import Booking, Cache, Pod, amounts
from dibs.model.custom_resource import instant
from dibs.model.sets import Task
from dibs.scheduling import conditions
from dibs.scheduling.conditions import Reason
from dibs.scheduling.protection import lapses
from dibs.scheduling.sets.member_summary import COUNTS

EVENTS = 5
OVERSTAYS = "It overstays its window, and counts against its queue until it leaves"


async def events(cluster: Connection, uid: str) -> list[Json]:
    """The latest, or none for a user who may not list them."""
    found: list[Json] = []
    with ignoring(403):
        path = kinds.EVENTS.path(cluster.namespace)
        found = await cluster.client.items(path, fieldSelector=f"involvedObject.uid={uid}")
    found.sort(key=lambda each: int(each["metadata"]["resourceVersion"]))  # Their times are whole seconds.
    told = [
        {"time": e.get("lastTimestamp") or "", "reason": e.get("reason", ""), "message": e.get("message", "")}
        for e in found
    ]
    return sorted(told, key=lambda each: each["time"])[-EVENTS:]


def of_booking(seen: Snapshot, booking: Booking, now: float) -> Json:
    cache, status = seen.cache, booking.status.as_json()
    counts = {each.get("name"): each for each in status.get("tasks", ())}
    unbound = (pod for pod in cache.pods.values() if not (pod.node or pod.deleting or pod.finished))
    tasks, rsvset = bookings.tasks(booking), cache.sets.of_booking.get(booking.uid)
    waiting = [(pod, own) for pod in unbound if (own := bookings.owned(tasks, pod))]
    blocked = booking.condition(conditions.BLOCKED)
    has_its_room = booking.condition(conditions.CONFIRMED).reason in (Reason.CONFIRMED, Reason.AUTOSCALED)
    return {
        "booking": f"{booking.namespace}/{booking.name}",
        "phase": booking.phase or "",
        "confirmed": bookings.confirmation(booking),
        **reports.readiness(booking),
        "blocked": (blocked.status == "True" and blocked.message) or "",
        "risk": (blocked.status == "False" and blocked.message) or "",
        **{key: status.get(key) for key in ("queue", "window", "firstFreeAt")},
        "tasks": [_task(cache, task, counts.get(task.name, {})) for task in tasks],
        "owners": [
            {
                "pod": pod.title,
                "requests": amounts.render(pod.requests),
                "overstays": bookings.overstays(pod, now),
            }
            for pod in sorted(seen.owners(booking), key=lambda pod: pod.title)
        ],
        "waiting": [
            {"pod": pod.title, "cause": _objection(cache, booking, own, pod, now) or _condition(pod)}
            for pod, own in sorted(waiting, key=lambda each: each[0].title)
        ],
        "daemonSets": daemon_sets.in_the_way(cache, tasks) if booking.live and not has_its_room else [],
        "set": sets_and_queues.of_set(cache, rsvset, now) if rsvset else None,
    }


def _task(cache: Cache, task: Task, counts: Json) -> Json:
    return {
        "name": task.name,
        "reserves": amounts.render(bookings.shape(task, cache)),
        "ownerRules": [owner_rules.describe(rule) for rule in task.member.rules],
        **{key: counts.get(key, task.replicas if key == "replicas" else 0) for key in COUNTS},
    }


def _condition(pod: Pod) -> str:
    return f"{pod.pending.reason}: {pod.pending.message}" if pod.pending and pod.pending.reason else ""


def _objection(cache: Cache, booking: Booking, own: list[Task], pod: Pod, now: float) -> str:
    """What keeps an owner out, as far as the booking itself shows."""
    if not booking.live:
        return f"it is {'being deleted' if booking.deleting else booking.phase}"
    if not bookings.confirmed(booking):
        said = booking.condition(conditions.CONFIRMED)
        return f"it is not confirmed ({said.reason}): {said.message}" if said.type else "it has no answer yet"
    if not (
        pod.requires_reservation or any(bookings.shape(t, cache).keys() & pod.requests.keys() for t in own)
    ):
        return "it reserves nothing that the pod requests"
    beyond = (amounts.subtract(pod.requests, bookings.shape(task, cache)) for task in own)
    devices = [{name: value for name, value in each.items() if "/" in name} for each in beyond]
    if all(devices):
        return (
            f"the pod needs {amounts.describe(devices[0])} more than a member has, "
            "and gets that only if the node has it free and the queue has no limit on it"
        )
    if booking.condition("Assembled").status == "True":
        return ""
    if (window := bookings.window(booking)) and now < window.start:
        return f"its window starts at {instant(window.start)}"
    return f"it is not assembled ({booking.reason}): {booking.message}"


def prospects(cache: Cache, pod: Pod, now: float) -> list[Json]:
    """The live bookings of the pod's namespace, the soonest first, each with what keeps the pod out."""
    here = (each for each in cache.bookings.values() if each.namespace == pod.namespace and each.live)
    found = []
    for booking in sorted(here, key=lambda each: (bookings.window(each) or (), each.name)):
        tasks = bookings.tasks(booking)
        if own := bookings.owned(tasks, pod):
            cause = _objection(cache, booking, own, pod, now)
        else:
            rules = [rule for task in tasks for rule in task.member.rules]
            cause = owner_rules.nearest(rules, pod)[1] if rules else booking.spec_error
        found.append({"booking": booking.name, "owner": bool(own), "objection": cause})
    return found


def of_own_pod(seen: Snapshot, raw: Json, now: float, exists: bool = True) -> Json:
    """For a user who sees one namespace. It names no reservation, since that may be another team's."""
    pod = seen.cache.pods.parse(raw)
    booking = next((each.name for each in seen.cache.bookings.values() if seen.joined(pod, each)), "")
    found = [] if pod.holder else prospects(seen.cache, pod, now)
    if not exists:
        outcome, message = "NotCreated", "It does not exist yet"
    elif pod.holder:
        where = f"booking {booking}" if booking else "a reservation that is none of this namespace's bookings"
        late = f". {OVERSTAYS}" if bookings.overstays(pod, now) else ""
        outcome, message = "Joined", f"It was bound to {pod.node} as an owner of {where}{late}"
    elif pod.node:
        outcome, message = "Outside", f"It was bound to {pod.node}, outside any reservation"
    else:
        outcome, message = reports.apart(pod) or ("Waiting", _waits(found))
    told = {"outcome": outcome, "message": message, "condition": "" if pod.node else _condition(pod)}
    return reports.blank(pod) | told | {"booking": booking, "bookings": found}


def _waits(found: list[Json]) -> str:
    owned = [each for each in found if each["owner"]]
    if first := next((each for each in owned if not each["objection"]), None):
        return f"It waits, though booking {first['booking']} is open to it: PodScheduled says why"
    if owned:
        return "It waits. It is an owner of booking {booking}, but {objection}".format_map(owned[0])
    return "It waits, and no booking of this namespace has it among its owners"


def of_pod(seen: Snapshot, raw: Json, now: float, exists: bool = True) -> Json:
    """With as much as the user sees."""
    cache, pod = seen.cache, seen.cache.pods.parse(raw)
    report = (of_own_pod if seen.namespace else _of_any_pod)(seen, raw, now, exists)
    if pod.lapse and not pod.finished:
        queue = lapses.queue_of(cache, pod)
        has_cause = report["outcome"] == "Outside"
        more = f", so {lapses.consequence(pod)}" if has_cause else f". {lapses.message(pod, pod.lapse)}"
        report["message"] += more + (queue and f". Its queue is {queue}")
    return report | {"unprotected": pod.lapse}


def _of_any_pod(seen: Snapshot, raw: Json, now: float, exists: bool) -> Json:
    cache, pod = seen.cache, seen.cache.pods.parse(raw)
    report = (reports.of_pod if exists else reports.of_future_pod)(cache, raw, now, seen.sees_volumes)
    rsvset = cache.sets.get(pod.membership.set) if pod.membership else None
    booking = cache.bookings.get(rsvset.booking) if rsvset else None
    found = [] if pod.holder else prospects(cache, pod, now)
    return report | {"booking": booking.name if booking else "", "bookings": found}
