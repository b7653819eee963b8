"""The reports of `dibs why` on a booking, and on a pod as its namespace alone shows it."""

from dibs.api import Json
from dibs.cli import bookings
from dibs.cli.connection import Connection
from dibs.cli.snapshot import Snapshot
from dibs.cli.why import daemon_sets, in_the_way, owner_rules, reports, sets_and_queues, starts
from dibs.cluster import kinds
from dibs.cluster.client import ignoring
from dibs.model import Booking, Cache, Pod, amounts
from dibs.model.custom_resource import instant
from dibs.model.protection import Lapse
from dibs.model.sets import Task
from dibs.scheduling import conditions
from dibs.scheduling.conditions import Reason
from dibs.scheduling.fit import booked_devices
from dibs.scheduling.protection import lapses
from dibs.scheduling.sets.member_summary import COUNTS

EVENTS = 5
NAMED_OWNERS = 3
BOOK_PRIVATELY = "Any pod of the namespace may join it: `dibs book --private` admits only those with a label"
MATCHES = "matches the owners of booking {booking}, but {objection}"
OVERSTAYS = "It overstays its window, and counts against its queue until it leaves"


async def explain(cluster: Connection, seen: Snapshot, booking: Booking, now: float) -> Json:
    """The report on a booking, with what a snapshot lacks."""
    return of_booking(seen, booking, now) | {
        "start": await starts.of_booking(cluster, booking, now),
        "events": await events(cluster, booking.uid),
    }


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
    # A team's cache has neither sets nor queues, so its list is empty.
    pods, confirmed = in_the_way.of_booking(cache, booking, now), bookings.confirmation(booking)
    if confirmed:
        confirmed["message"] = in_the_way.named(confirmed["message"] or "", pods, booking.namespace)
    return {
        "booking": f"{booking.namespace}/{booking.name}",
        "phase": booking.phase or "",
        "confirmed": confirmed,
        **reports.readiness(booking),
        "blocked": in_the_way.named(
            (blocked.status == "True" and blocked.message) or "", pods, booking.namespace
        ),
        **pods,
        "risk": (blocked.status == "False" and blocked.message) or "",
        "start": booking.condition(conditions.STARTED).message or "",
        **{key: status.get(key) for key in ("queue", "share", "lent", "window", "firstFreeAt")},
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
            {"pod": pod.title, "cause": _objection(seen, booking, own, pod, now) or _condition(pod)}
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


def _objection(seen: Snapshot, booking: Booking, own: list[Task], pod: Pod, now: float) -> str:
    """What keeps an owner out, as far as the booking itself shows."""
    cache, said = seen.cache, booking.condition(conditions.CONFIRMED)
    if not booking.live:
        return f"it is {'being deleted' if booking.deleting else booking.phase}"
    if not bookings.has_place(booking):
        return f"it is not confirmed ({said.reason}): {said.message}" if said.type else "it has no answer yet"
    if not (
        pod.requires_reservation or any(bookings.shape(t, cache).keys() & pod.requests.keys() for t in own)
    ):
        return "it reserves nothing that the pod requests"
    unwelcome = [booked_devices.unfit_reason(cache, task.member, pod) for task in own]
    if all(unwelcome):
        return f"it is {unwelcome[0]}"
    beyond = (amounts.subtract(pod.requests, bookings.shape(task, cache)) for task in own)
    devices = [{name: value for name, value in each.items() if "/" in name} for each in beyond]
    if all(devices):
        return (
            f"the pod needs {amounts.describe(devices[0])} more than a member has, "
            "and gets that only if the node has it free and the queue has no limit on it"
        )
    if booking.condition("Assembled").status == "True":
        return _taken(seen, booking, own, pod)
    tentative = f"it is tentative: {said.message}" if bookings.tentative(booking) else ""
    if (window := bookings.window(booking)) and now < window.start:
        return f"its window starts at {instant(window.start)}" + (tentative and f", and {tentative}")
    return tentative or f"it is not assembled ({booking.reason}): {booking.message}"


def _taken(seen: Snapshot, booking: Booking, own: list[Task], pod: Pod) -> str:
    """Why an assembled booking has no room left for an owner, if its counts and its pods show that."""
    if booking.status.available == 0:
        return f"none of its members is left ({booking.reason}): {booking.message}"
    owners, shapes = seen.owners(booking), [bookings.shape(task, seen.cache) for task in own]
    total = bookings.total(booking, seen.cache)
    left = amounts.subtract(total, amounts.total([amounts.of(owners), amounts.parse(booking.status.missing)]))
    # Of what exceeds a member, the pod needs only that member's share from the booking.
    needs = (amounts.min_each(pod.requests, shape) for shape in shapes)
    if all(short := [amounts.subtract(need, left) for need in needs]):
        users = ", ".join(sorted(owner.name for owner in owners)[:NAMED_OWNERS])
        rest = f". Among the pods that use it: {users}" if users else ""
        advice = f". {BOOK_PRIVATELY}" if _has_let_in_others(own, owners, pod) else ""
        return f"too little of it is left: the pod needs {amounts.describe(short[0])} more{rest}{advice}"
    return ""


def _has_let_in_others(own: list[Task], owners: list[Pod], pod: Pod) -> bool:
    """Whether the booking is open to its whole namespace, and a pod of another workload has joined it."""
    is_open = not all(rule.narrows_namespace for task in own for rule in task.member.rules)
    return is_open and any(not pod.controllers or owner.controllers != pod.controllers for owner in owners)


def prospects(seen: Snapshot, pod: Pod, now: float) -> list[Json]:
    """The live bookings of the pod's namespace, the soonest first, each with what keeps the pod out."""
    here = (each for each in seen.cache.bookings.values() if each.namespace == pod.namespace and each.live)
    found = []
    for booking in sorted(here, key=lambda each: (bookings.window(each) or (), each.name)):
        tasks = bookings.tasks(booking)
        if own := bookings.owned(tasks, pod):
            cause = _objection(seen, booking, own, pod, now)
        else:
            rules = [rule for task in tasks for rule in task.member.rules]
            cause = owner_rules.nearest(rules, pod)[1] if rules else booking.spec_error
        found.append({"booking": booking.name, "owner": bool(own), "objection": cause})
    return found


def of_own_pod(seen: Snapshot, raw: Json, now: float, exists: bool = True) -> Json:
    """For a user who sees one namespace. It names no reservation, since that may be another team's."""
    pod = seen.cache.pods.parse(raw)
    booking = next((each.name for each in seen.cache.bookings.values() if seen.joined(pod, each)), "")
    found = [] if pod.holder else prospects(seen, pod, now)
    if not exists:
        outcome, message = "NotCreated", reports.NOT_CREATED
    elif pod.borrows:
        outcome, message = reports.borrowed(pod, "reserved room")
    elif pod.holder:
        where = f"booking {booking}" if booking else "a reservation that is none of this namespace's bookings"
        late = f". {OVERSTAYS}" if bookings.overstays(pod, now) else ""
        outcome, message = "Joined", f"It was bound to {pod.node} as an owner of {where}{late}"
    elif pod.node:
        outcome, message = "Outside", f"It was bound to {pod.node}, outside any reservation"
    else:
        outcome, message = reports.apart(pod) or ("Waiting", _waits(pod, found))
    told = {"outcome": outcome, "message": message, "condition": "" if pod.node else _condition(pod)}
    if not exists:
        told["ifCreatedNow"] = _if_created(found)
    return reports.blank(pod) | told | {"booking": booking, "bookings": found}


def _best(rows: list[Json]) -> Json | None:
    """Of the pod's `prospects`, the first booking that is open to it, or else the first that it owns."""
    return min((row for row in rows if row["owner"]), key=lambda row: bool(row["objection"]), default=None)


def _if_created(rows: list[Json]) -> str:
    if (best := _best(rows)) is None:
        return "No booking of this namespace has it among its owners"
    if best["objection"]:
        return f"It {MATCHES.format_map(best)}"
    return f"Booking {best['booking']} is open to it"


def _waits(pod: Pod, rows: list[Json]) -> str:
    if (best := _best(rows)) is None and pod.is_borrower:
        return "It is a borrower, and waits for free room or for idle reserved room"
    if best is None:
        return "It waits, and no booking of this namespace has it among its owners"
    if best["objection"]:
        return f"It waits. {_if_created(rows)}"
    owner = f"It matches the owners of booking {best['booking']}"
    if not (pod.pending and pod.pending.message):
        return f"It waits. {owner}, and its scheduler, {pod.scheduler}, has not answered yet"
    return f"It waits. {owner}, but cannot be placed: {pod.pending.message}"


def of_pod(seen: Snapshot, raw: Json, now: float, exists: bool = True) -> Json:
    """With as much as the user sees."""
    cache, pod = seen.cache, seen.cache.pods.parse(raw)
    report = (of_own_pod if seen.namespace else _of_any_pod)(seen, raw, now, exists)
    if pod.lapse not in ("", Lapse.NO_LOAN) and not pod.finished:
        queue = lapses.queue_of(cache, pod)
        has_cause = report["outcome"] == "Outside"
        more = f", so {lapses.consequence(pod)}" if has_cause else f". {lapses.message(pod, pod.lapse)}"
        report["message"] += more + (queue and f". Its queue is {queue}")
    stated = (each.get("resourceClaimName") for each in raw["spec"].get("resourceClaims") or ())
    report["sharedClaims"] = list(filter(None, stated))
    return report | {"unprotected": pod.lapse, "notice": notice(cache, pod)}


def notice(cache: Cache, pod: Pod) -> Json | None:
    if not pod.leave_by or pod.deleting or pod.finished:
        return None
    return {"leaveBy": instant(pod.leave_by), "for": in_the_way.windows_served(cache, pod)}


def _of_any_pod(seen: Snapshot, raw: Json, now: float, exists: bool) -> Json:
    cache, pod = seen.cache, seen.cache.pods.parse(raw)
    report = (reports.of_pod if exists else reports.of_future_pod)(cache, raw, now, seen.sees_volumes)
    rsvset = cache.sets.get(pod.membership.set) if pod.membership else None
    booking = cache.bookings.get(rsvset.booking) if rsvset else None
    found = [] if pod.holder else prospects(seen, pod, now)
    if (best := _best(found)) and best["objection"]:  # A booking has no reservations before its lead time.
        owned = f"it {MATCHES.format_map(best)}"
        for key in report.keys() & {"message", "ifCreatedNow"}:
            report[key] = report[key].replace(reports.UNOWNED, owned)
    return report | {"booking": booking.name if booking else "", "bookings": found}
