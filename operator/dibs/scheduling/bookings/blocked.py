"""The condition Blocked: what may keep a confirmed booking from its room in its next window."""

from itertools import islice, product

from dibs.model import Cache, Pod, ReservationSet, amounts
from dibs.model.bookings import calendar
from dibs.model.schedules import Span
from dibs.scheduling.bookings import blockers, clearing, limits, room, until
from dibs.scheduling.bookings.fit import Fit
from dibs.scheduling.conditions import Reason
from dibs.scheduling.fit import resources


def warning(cache: Cache, rsvset: ReservationSet, namespace: str, now: float) -> tuple[Reason, str] | None:
    """It names only the pods of `namespace`."""
    entry = cache.calendar.entries.get(rsvset.uid)
    window = entry.times.window(max(now, entry.times.after)) if entry else None
    whole = rsvset.assembled and not rsvset.status.pending
    if not (entry and window and rsvset.live) or entry.lost or whole:
        return None
    span = max(window.start - entry.times.schedule.lead, now), window.end
    view, evicts = (
        room.Room(cache, rsvset.uid, room.stands),
        blockers.highest_victim(cache, rsvset) is not None,
    )
    late = limits.overstayers(cache, lambda queue: queue == rsvset.queue, now)
    if late and any(limits.excesses(cache, rsvset.queue, view.in_queue, entry.total, [span])):
        said = f"Owners that overstay will block it unless they leave, as they count in queue {rsvset.queue}"
        return Reason.PODS_IN_THE_WAY, f"{said}: {blockers.listed(late, namespace)}"
    found = _in_the_way(cache, rsvset, view, entry, span, now)
    if found and not _fits_elsewhere(cache, rsvset, view, {pod.node for pod in found}, span, now):
        why = "may not evict them" if evicts else "does not evict"
        said = f"Pods on its nodes will block it unless they leave or other nodes come free, as dibs {why}"
        return Reason.PODS_IN_THE_WAY, f"{said}: {blockers.listed(found, namespace)}"
    if not evicts and _follows_keep(cache, view, entry, span, now):
        return (
            Reason.MAY_OVERSTAY,
            "An earlier window on its nodes has atEnd: Keep, so its owners may stay on",
        )
    return None


def _in_the_way(
    cache: Cache, rsvset: ReservationSet, view: room.Room, entry: calendar.Entry, span: Span, now: float
) -> list[Pod]:
    # What a reservation only holds gives way, so its owners are judged without the holds.
    kinds = (
        (blockers.staying(cache, rsvset, now), view.on_node),
        (blockers.lasting(cache, rsvset, now), view.booked),
    )
    rooms, found = room.rooms(cache), []
    for (name, needs), (stays, uses) in product(entry.on_nodes.items(), kinds):
        node = cache.nodes.get(name)
        if node and (staying := [*filter(stays, resources.occupants(cache, node))]):
            taken = amounts.total([calendar.peak(uses(name, *span)), amounts.load(staying)])
            short = {
                each for each, value in needs.items() if not room.how_many(rooms[name], taken, {each: value})
            }
            found += [pod for pod in staying if "pods" in short or not short.isdisjoint(pod.requests)]
    return found


def _fits_elsewhere(
    cache: Cache, rsvset: ReservationSet, view: room.Room, blocked: set[str], span: Span, now: float
) -> bool:
    """Whether other nodes, with the pods that they have now, would take the members of the blocked ones."""
    fit = Fit(cache, rsvset, view, now)
    if not (fit.simple and fit.tasks):
        return False
    sites = fit.tasks[0]
    own = rsvset.confirmed_nodes.get(sites.task.name, {})
    lacking = sum(own.get(name, 0) for name in blocked)
    others = (site for site in sites.by_name.values() if not (site.busy or site.name in own))
    for site in islice(others, clearing.SAMPLE):
        taken = amounts.total([calendar.peak(view.booked(site.name, *span)), cache.pods.used(site.name)])
        if (lacking := lacking - room.how_many(cache.nodes[site.name].capacity, taken, sites.needs)) <= 0:
            return True
    return False


def _follows_keep(cache: Cache, view: room.Room, entry: calendar.Entry, span: Span, now: float) -> bool:
    rooms, entries = room.rooms(cache), cache.calendar.entries
    for name, needs in entry.on_nodes.items():
        earlier = {use.key: use.amount for use in view.booked(name, now, span[0]) if use.end <= span[0]}
        kept = [each for key, each in earlier.items() if not until.evicts(cache, key, entries[key].queue)]
        if kept and not room.how_many(rooms.get(name, {}), amounts.total(kept), needs):
            return True
    return False
