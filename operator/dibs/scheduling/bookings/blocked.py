"""The condition Blocked: what may keep a confirmed booking from its room in its next window."""

from collections.abc import Iterator
from itertools import islice

from dibs.model import Amounts, Cache, Pod, ReservationSet, amounts
from dibs.model.bookings import calendar, occupancy
from dibs.model.bookings.occupancy import Use
from dibs.model.schedules import Span
from dibs.scheduling.admission import overstayers
from dibs.scheduling.bookings import clearing
from dibs.scheduling.calendar.fit import Fit
from dibs.scheduling.capacity import excesses, room, until
from dibs.scheduling.conditions import Reason
from dibs.scheduling.drain import blockers, eviction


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
        eviction.for_window(cache, rsvset, now).highest is not None,
    )
    if late := _taking_its_limit(cache, rsvset, view, entry.total, span):
        said = "Pods that are past their reservation will block it unless they leave"
        return (
            Reason.PODS_IN_THE_WAY,
            f"{said}, as they count in queue {late[0]}: {blockers.listed(blockers.named(late[1], namespace), 0, namespace)}",
        )
    found = _in_the_way(cache, rsvset, view, entry, span, now)
    if found and not _fits_elsewhere(cache, rsvset, view, {pod.node for pod in found}, span, now):
        why = "may not evict them" if evicts else "does not evict"
        said = f"Pods on its nodes will block it unless they leave or other nodes come free, as dibs {why}"
        return (
            Reason.PODS_IN_THE_WAY,
            f"{said}: {blockers.listed(blockers.named(found, namespace), 0, namespace)}",
        )
    if not evicts and _follows_keep(cache, view, entry, span, now):
        return (
            Reason.MAY_OVERSTAY,
            "An earlier window on its nodes has atEnd: Keep, so its owners may stay on",
        )
    return None


def _taking_its_limit(
    cache: Cache, rsvset: ReservationSet, view: room.Room, total: Amounts, span: Span
) -> tuple[str, list[Pod]] | None:
    """A queue, and the pods of the set's own team that leave too little of it."""
    if not cache.admissions.unplanned:
        return None
    passed = excesses.of_queue(cache, rsvset.queue, view.in_queue, total, [span])
    for queue in dict.fromkeys(excess.queue.name for excess in passed):
        if pods := [
            pod for pod in overstayers.pods_in(cache, queue) if overstayers.is_own(cache, rsvset, pod)
        ]:
            return queue, pods
    return None


def _in_the_way(
    cache: Cache, rsvset: ReservationSet, view: room.Room, entry: calendar.Entry, span: Span, now: float
) -> list[Pod]:
    rule, lasts = eviction.for_window(cache, rsvset, now), blockers.lasting(cache, rsvset, now)
    rooms, going = room.rooms(cache), list[Pod]()

    def on(name: str, needs: Amounts) -> Iterator[Pod]:
        def short(uses: list[Use], pods: list[Pod]) -> set[str]:
            taken = amounts.total([occupancy.peak(uses), amounts.load(pods)])
            return {
                each for each, value in needs.items() if not room.how_many(rooms[name], taken, {each: value})
            }

        if all(pod.role or pod.permanent for pod in cache.pods.on_node[name].values()):
            return
        uses = view.on_node(name, *span)
        strangers = blockers.staying(rule, name, lambda pods: not short(uses, pods), going)
        owners = [*filter(lasts, cache.pods.on_node[name].values())]
        # What a reservation only holds gives way, so its owners are judged without the holds.
        for pods, beside in ((strangers, uses), (owners, view.booked(name, *span))):
            lacking = short(beside, pods) if pods else set()
            yield from (pod for pod in pods if "pods" in lacking or not lacking.isdisjoint(pod.requests))

    return [pod for name, needs in entry.on_nodes.items() if name in cache.nodes for pod in on(name, needs)]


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
        taken = amounts.total([occupancy.peak(view.booked(site.name, *span)), cache.pods.used(site.name)])
        if (lacking := lacking - room.how_many(cache.nodes[site.name].capacity, taken, sites.needs)) <= 0:
            return True
    return False


def _follows_keep(cache: Cache, view: room.Room, entry: calendar.Entry, span: Span, now: float) -> bool:
    rooms, entries = room.rooms(cache), cache.calendar.entries

    def carries_over(key: str) -> bool:
        is_own_team = entry.namespace and entries[key].namespace == entry.namespace
        return bool(is_own_team and entries[key].times.spans(span[0] - 1, span[0]))

    for name, needs in entry.on_nodes.items():
        earlier = {use.key: use.amount for use in view.booked(name, now, span[0]) if use.end <= span[0]}
        keeping = (key for key in earlier if not until.evicts(cache, key, entries[key].queue))
        kept = [earlier[key] for key in keeping if not carries_over(key)]
        if kept and not room.how_many(rooms.get(name, {}), amounts.total(kept), needs):
            return True
    return False
