"""The report of `dibs top`: how much of each reservation and node is used, held idle and neither."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter

from dibs.api import Json, names, quantities
from dibs.cli import bookings
from dibs.cli.snapshot import Snapshot
from dibs.model import (
    Booking,
    Cache,
    Node,
    Pod,
    Reservation,
    ReservationInfo,
    ReservationSet,
    amounts,
    offers,
    queues,
)
from dibs.model.custom_resource import instant
from dibs.model.devices.requests import OF_CLASS, without_classes
from dibs.model.protection import Lapse
from dibs.scheduling import conditions
from dibs.scheduling.colocation import node_pods
from dibs.scheduling.conditions import Reason
from dibs.scheduling.fit import resources
from dibs.scheduling.protection import lapses
from dibs.scheduling.sets import member_summary


def report(cache: Cache, namespace: str | None = None) -> Json:
    """With a namespace, only the reservations that its pods could own, and their nodes."""
    live = [each for each in cache.reservations.values() if each.live and _open_to(each, namespace)]
    infos = [cache.info(each.uid) for each in sorted(live, key=lambda each: each.name)]
    nodes = {info.node.name for info in infos if info.node} if namespace else cache.nodes
    sets = [s for s in cache.sets.values() if s.live and any(_open_to(t.member, namespace) for t in s.tasks)]
    named = {
        queue.name for each in (*live, *sets) for queue in queues.ancestors(cache.queues, each.queue).queues
    }
    return {
        "queues": [_of_queue(cache.queues[name]) for name in sorted(named if namespace else cache.queues)],
        "sets": [_of_set(each) for each in sorted(sets, key=lambda each: each.name)],
        "reservations": [_of_reservation(info) for info in infos],
        "nodes": [_of_node(cache, cache.nodes[name]) for name in sorted(nodes)],
        "lending": [each for name in sorted(nodes) if (each := _of_lender(cache, cache.nodes[name]))],
    }


def with_bookings(seen: Snapshot, namespace: str | None, now: float) -> Json:
    """A booking that has ended is listed for as long as its owners run."""
    here = (each for each in seen.cache.bookings.values() if namespace in (None, each.namespace))
    shown = sorted(
        (each for each in here if each.live or seen.owners(each)), key=attrgetter("namespace", "name")
    )
    found = [of_booking(seen, each, now) for each in shown]
    lapsed = (pod for node in seen.cache.pods.lapsed for pod in seen.cache.pods.lapsed[node].values())
    unprotected = sorted(
        (pod for pod in lapsed if namespace in (None, pod.namespace) and pod.lapse != Lapse.NO_LOAN),
        key=attrgetter("title"),
    )
    held = report(seen.cache, namespace)
    return {
        **held,
        "nodes": [
            row | _maintenance(seen.cache, seen.cache.nodes[row["name"]], now) for row in held["nodes"]
        ],
        "bookings": found,
        "unprotected": [_of_unprotected(seen.cache, pod) for pod in unprotected],
        "onlyNamespace": seen.namespace,
    }


def _maintenance(cache: Cache, node: Node, now: float) -> Json:
    """Of the node's windows: the open one that ends last, and the next to start."""
    present, coming = [], []
    for planned in cache.maintenance.on_node(node):
        if planned.times and (window := planned.times.window(now)):
            if window.start <= now:
                present.append((window.end, planned.name, window))
            if following := planned.times.schedule.starting_after(now):
                coming.append((following.start, planned.name, following))
    chosen = {"maintenance": max(present, default=None), "nextMaintenance": min(coming, default=None)}
    return {
        key: best and {"name": best[1], "start": instant(best[2].start), "end": instant(best[2].end)}
        for key, best in chosen.items()
    }


def _of_unprotected(cache: Cache, pod: Pod) -> Json:
    return {
        "namespace": pod.namespace,
        "name": pod.name,
        "node": pod.node,
        "reason": pod.lapse,
        "priority": pod.priority,
        "queue": lapses.queue_of(cache, pod),
        "requests": amounts.render(cache.devices.with_claims([pod])),
    }


def of_booking(seen: Snapshot, booking: Booking, now: float) -> Json:
    """From its status and its pods, which is all that a team can read."""
    owners, tasks = seen.owners(booking), bookings.tasks(booking)
    cache, total = seen.cache, bookings.total(booking, seen.cache)
    if not (cache.devices.templates.listed and cache.devices.claims.listed):  # Their use is then unknown.
        total = without_classes(total)
    used = cache.devices.with_claims(owners)
    counts = {each.name: each.available for each in booking.status.tasks or ()}
    kept = amounts.total(amounts.times(bookings.shape(t, cache), counts.get(t.name) or 0) for t in tasks)
    missing = amounts.parse(booking.status.missing)
    # A member that takes one owner after another keeps what they leave of it, even while it is not Ready.
    reusable = booking.live and booking.status.current_window and booking.status.in_use is not None
    held = amounts.subtract(total, amounts.total([used, missing])) if reusable else kept
    held = amounts.subtract(held, lent := amounts.parse(booking.status.lent))
    said = booking.condition(conditions.CONFIRMED)
    return {
        "namespace": booking.namespace,
        "name": booking.name,
        "confirmed": bookings.confirmed(booking),
        "tentative": bookings.tentative(booking),
        "phase": booking.phase or "",
        "reason": booking.reason if bookings.has_place(booking) else said.reason or "",
        "caveat": _caveat(booking),
        "owners": len(owners),
        "overstaying": sum(bookings.overstays(pod, now) for pod in owners),
        "window": booking.status.as_json().get("window"),
        "resources": _shares(total, total=total, used=used, held=held, missing=missing, **_if_lent(lent)),
    }


def _caveat(about: Booking | ReservationSet) -> str:
    """What the reason of Ready would hide: that its room is not promised, or not for all that it asks."""
    if not about.live:
        return ""
    if bookings.tentative(about):
        return Reason.TENTATIVE + f", {Reason.WINDOW_LOST}" * bookings.has_lost_a_window(about)
    reason = about.condition(conditions.CONFIRMED).reason
    return "" if reason in (None, Reason.CONFIRMED, Reason.AUTOSCALED) else str(reason)


def _open_to(reservation: Reservation, namespace: str | None) -> bool:
    return not namespace or any(set(rule.namespaces) <= {namespace} for rule in reservation.rules)


def _shares(resources: Iterable[str], **parts: amounts.Amounts) -> Json:
    return {
        name: {part: quantities.show(name, stated.get(name, 0)) for part, stated in parts.items()}
        for name in sorted(resources, key=lambda name: ("/" in name, name))
    }


def _if_lent(lent: amounts.Amounts) -> dict[str, amounts.Amounts]:
    return {"lent": lent} if lent else {}


def _of_queue(queue: queues.Queue) -> Json:
    admitted = amounts.parse(queue.status.admitted)
    return {
        "name": queue.name,
        "parent": queue.parent,
        "reason": queue.reason,
        "waiting": queue.status.waiting or 0,
        "resources": _shares(
            queue.limit, limit=queue.limit, admitted=admitted, free=amounts.subtract(queue.limit, admitted)
        ),
    }


def _of_set(rsvset: ReservationSet) -> Json:
    status = rsvset.status.as_json()
    return {
        "name": rsvset.name,
        "booking": rsvset.labels.get(names.BOOKING, "") if rsvset.booking else "",
        "phase": rsvset.phase or "",
        "reason": rsvset.reason,
        "caveat": _caveat(rsvset),
        **{key: status.get(key, 0) for key in member_summary.COUNTS},
        "inUse": status.get("inUse", 0),
        **{key: status.get(key) for key in ("currentWindow", "nextWindow")},
    }


def _of_reservation(info: ReservationInfo) -> Json:
    reservation = info.reservation
    return {
        "name": reservation.name,
        "phase": reservation.phase or "",
        "reason": reservation.reason,
        "node": info.node.name if info.node else "",
        "owners": len(info.owners),
        "expiresAt": instant(reservation.deadline) if reservation.deadline else None,
        "resources": _shares(
            amounts.resources(info.amount),
            total=info.amount,
            used=info.allocated,
            held=amounts.min_each(info.kept, info.unlent),
            missing=info.shortfall,
            **_if_lent(info.lent),
        ),
    }


def _of_node(cache: Cache, node: Node) -> Json:
    pods = resources.occupants(cache, node)
    idle = amounts.of(pod for pod in pods if pod.role)
    batch = node.offer.names.values() if node.offer else ()
    native = (name for name, whole in node.allocatable.items() if whole and name not in batch)
    shown = [name for name in native if name in ("cpu", "memory") or "/" in name or name in idle]
    used = amounts.of(pod for pod in pods if not pod.role)
    return {
        "name": node.name,
        "trouble": node.unavailable or ("gathering" if cache.pods.closed(node.name) else ""),
        "resources": _shares(
            shown, total=node.allocatable, used=used, held=idle, free=resources.free(node, pods)
        )
        | _devices(cache, node),
    }


def _devices(cache: Cache, node: Node) -> Json:
    """Return a row for each DRA driver, and for each class that is not just one driver's devices."""
    if (stock := node.stock) is None:
        return {}
    by_driver: dict[str, list[str]] = {}
    for name, device in stock.devices.items():
        by_driver.setdefault(f"{device.driver}/devices", []).append(name)
    classes = {name: stock.candidates(stock.served[name]) for name in node.by_dra if name.endswith(OF_CLASS)}
    rows = by_driver | {
        name: devices for name, devices in classes.items() if devices not in by_driver.values()
    }
    parts: dict[str, Counter[str]] = {part: Counter() for part in ("total", "used", "held", "free")}
    for row, devices in rows.items():
        for claims in (cache.devices.claims.having[name].values() for name in devices):
            state = "used" if any(not claim.record for claim in claims) else "held" if claims else "free"
            for part in ("total", state):
                parts[part][row] += amounts.ONE
    return _shares(rows, **parts)


def _of_lender(cache: Cache, node: Node) -> Json | None:
    if node.offer is None:
        return None
    offered = offers.native(node.offer.names, node.allocatable)
    here = node_pods.of(cache, node.name, node.offer.names)
    return {
        "name": node.name,
        "basis": node.offer.basis,
        "borrowers": len(here.borrowers),
        "resources": _shares(
            offers.UNIT, offered=offered, lent=here.lent, free=amounts.subtract(offered, here.lent)
        ),
    }
