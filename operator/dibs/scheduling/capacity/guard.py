"""Keeps a reservation out of the room that is confirmed to others, on a node and in a queue.

The same holds for what an owner needs beyond its reservation, and for a node on which required anti-affinity
would keep a confirmed window out. The reservation's status says from when the room is booked.
"""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from dibs.api import Role, quantities
from dibs.model import Amounts, Cache, Node, Pod, Queue, Reservation, ReservationInfo, amounts, queues
from dibs.model.bookings.calendar import Entry
from dibs.model.bookings.occupancy import Use
from dibs.model.custom_resource import LATEST, instant
from dibs.model.devices import stock
from dibs.model.queues import Admission
from dibs.model.schedules import Span
from dibs.scheduling.capacity import excesses, room, tenants, until
from dibs.scheduling.fit import daemon_sets
from dibs.scheduling.fit.reasons import UnfitReason

BOOKED = "booked before it would end"
# Room that is booked sooner than this is not worth holding provisionally.
SHORTEST_LOAN_SECONDS = 600


def unfit_reason(
    cache: Cache, reservation: Reservation, node: Node, span: Span, own: Container[str] = ()
) -> UnfitReason | None:
    """Why the reservation may not have this node for so long. The reservations in `own` do not count."""
    if node.name not in cache.calendar.nodes:
        return None
    held = [
        use
        for other, use in room.held(cache, node)
        if other is None or (other.uid not in own and came_first(cache, other, reservation))
    ]
    if clash := _first_clash(cache, reservation, node, span, held, {}):
        return _reason(BOOKED, clash)
    return _reason(
        "booked as far as its pods leave room", _clash_beside_pods(cache, reservation, node, span, own)
    )


def _clash_beside_pods(
    cache: Cache, reservation: Reservation, node: Node, span: Span, own: Container[str]
) -> tuple[float, str] | None:
    """From when a firm window needs more of the room that the node's pods leave than it holds yet."""
    key, rsvset = reservation.set or reservation.uid, cache.sets.get(reservation.set)
    waits_here = rsvset and rsvset.waiting and node.name in rsvset.waiting.nodes
    entries = cache.calendar.entries
    is_planned = cache.calendar.stands(key) and node.name in entries[key].on_nodes
    has_room = reservation.node == node.name and cache.info(reservation.uid).has_room
    if has_room or (is_planned and not waits_here):
        return None
    kept = {holder.uid for holder, _ in room.kept(cache, node) if holder}

    def counts(holder: Reservation) -> bool:
        """Tentative members that have closed the node get room at one moment, so those ahead count."""
        is_tentative = holder.set in entries and entries[holder.set].tentative
        is_ahead = is_tentative and came_first(cache, holder, reservation)
        return holder.uid not in own and (holder.uid in kept or is_ahead)

    held = [use for holder, use in room.held(cache, node) if holder is None or counts(holder)]
    view = room.Room(cache, key, lambda e: not (e.lost or e.tentative))

    def not_yet_held(booked: Use) -> Use:
        own = amounts.total(use.amount for use in held if use.key == booked.key)
        return booked._replace(amount=amounts.subtract(booked.amount, own))

    # Such a window can do without its room in its lead time.
    lacking = (use for use in map(not_yet_held, view.booked(node.name, *span)) if use.amount)
    windows = ((use, entries[use.key].times.window(use.start)) for use in lacking)
    firm = [
        use._replace(start=max(use.start, window.start))
        for use, window in windows
        if window and window.start < min(use.end, span[1])
    ]
    if not firm:
        return None
    pods = tenants.among(cache, node.name, tenants.censuses(cache)[node.name].pods, span[0])
    others = [*held, *(tenant.use for tenant in pods)]
    return excesses.first_clash(
        room.rooms(cache)[node.name], firm, others, room.shape(cache, reservation), span
    )


def overflow(
    cache: Cache, info: ReservationInfo, pod: Pod, others: Collection[Pod], now: float
) -> UnfitReason | None:
    """Why an owner may not take from its node what it needs beyond its reservation."""
    own, node = info.reservation, info.node
    if node is None or node.name not in cache.calendar.nodes:
        return None
    if not (more := amounts.subtract(amounts.of([*info.owners, *others, pod]), info.amount)):
        return None
    held = (use for other, use in room.held(cache, node) if other is None or other.uid != own.uid)
    clash = _first_clash(cache, own, node, (now, until.on_node(cache, own, node.name)), held, more)
    return _reason("too small, on a node whose other room is booked", clash)


def needed_from(cache: Cache, reservation: Reservation, node: Node, now: float) -> float:
    """When a confirmed window needs the room that the reservation holds. LATEST if none does.

    Within the time that it was granted, only older reservations come before it. Beyond that, all do.
    """
    if node.name not in cache.calendar.nodes or cache.calendar.stands(reservation.set):
        return LATEST

    def held(only_older: bool) -> Iterator[Use]:
        for other, use in room.held(cache, node):
            if other is None or cache.calendar.stands(other.set):
                yield use
            elif other.uid != reservation.uid and (not only_older or _age(other) < _age(reservation)):
                yield use._replace(end=until.granted(cache, other, node.name), key=other.uid)

    granted, end = until.granted(cache, reservation, node.name), until.of_reservation(cache, reservation)
    if clash := _first_clash(cache, reservation, node, (now, granted), held(only_older=True), {}):
        return clash[0]
    clash = _first_clash(cache, reservation, node, (max(now, granted), end), held(only_older=False), {})
    return max(clash[0], granted) if clash else LATEST


def goes_before(cache: Cache, key: str) -> Callable[[Entry], bool]:
    """Whether an entry's room is kept from this set or reservation. Among the lost, the oldest wins."""
    own = cache.calendar.entries.get(key)
    since = own.since if own and own.keeps_rest else LATEST
    return lambda entry: not entry.lost or (entry.keeps_rest and entry.since < since)


def _age(reservation: Reservation) -> tuple[float, str]:
    return reservation.created, reservation.name


def _reason(summary: str, clash: tuple[float, str] | None) -> UnfitReason | None:
    return UnfitReason(summary, f"{clash[1]} from {instant(clash[0])}") if clash else None


def came_first(cache: Cache, other: Reservation, reservation: Reservation) -> bool:
    """Break the tie by arrival, so that two unplaced reservations do not both back off."""

    def arrival(each: Reservation) -> tuple[bool, float]:
        info = cache.info(each.uid) if each.uid in cache.reservations else None
        if info is None or info.node is None:
            return True, float("inf")
        here = [pod for pod in (*info.holds, *info.bridges) if pod.node == info.node.name]
        settled = info.has_room or any(pod.role is Role.BRIDGE and not pod.closes_node for pod in here)
        return not settled, 0 if settled else min((pod.first_seen for pod in here), default=0)

    return other.uid != reservation.uid and arrival(other) <= arrival(reservation)


def _first_clash(
    cache: Cache, reservation: Reservation, node: Node, span: Span, held: Iterable[Use], more: Amounts
) -> tuple[float, str] | None:
    """From when a confirmed window leaves too little for the reservation and `more`, and of what."""
    key, (start, end) = reservation.set or reservation.uid, span
    is_window = key in cache.calendar.entries
    # A recurring set is lost only for its next window, and keeps its claim to the later ones.
    # What has its node for good gives it up to no lost window, whose claim may overlap an older one's.
    is_settled = reservation.node == node.name and not (more or until.may_be_provisional(cache, reservation))
    counts = room.stands if is_settled and not is_window else goes_before(cache, key)
    view = room.Room(cache, key, lambda entry: counts(entry) or (entry.times.recurs and not is_window))
    if start >= end or not (booked := view.booked(node.name, start, end)):
        return None
    here = [use for use in held if use.end > start]
    siblings = (use.amount for use in here if use.key == key)
    needs = amounts.total([room.shape_on(cache, reservation, node), more, *siblings])
    # What its set is confirmed for is its own, whatever else is there.
    if cache.calendar.stands(key):
        booked_here = cache.calendar.entries[key].on_nodes.get(node.name, {})
        needs = {name: value for name, value in needs.items() if value > booked_here.get(name, 0)}
    others = view.beyond_booked(node.name, here, start)
    whole = stock.attached(daemon_sets.room(cache, node), node.stock)
    return excesses.first_clash(whole, booked, others, needs, span)


class Clash(NamedTuple):
    """From this time on, confirmed windows leave too little of a queue's limit."""

    time: float
    queue: Queue
    resource: str
    needed: int

    @property
    def message(self) -> str:
        name = self.resource
        needs, limit = quantities.show(name, self.needed), quantities.show(name, self.queue.limit[name])
        return (
            f"It needs {name} {needs}, but too much of the limit of {limit} in queue {self.queue.name} is "
            f"booked from {instant(self.time)}, before it would end"
        )


def clash_with_booked_limit(
    cache: Cache,
    key: str,
    queue: str,
    wants: Amounts,
    end: float,
    admissions: Mapping[str, Admission],
    now: float,
) -> Clash | None:
    """The first reason why a queue cannot admit so much until `end`, beside the other `admissions`."""
    view, clashes = room.Room(cache, key), []
    for limiting in queues.ancestors(cache.queues, queue).queues:
        if limiting.limit and (booked := view.booked_in_queue(limiting.name, now, end)):
            held = (
                Use(0, admission.until, admission.amount, uid)
                for uid, admission in admissions.items()
                if admission.until and uid != key and admission.counts_in(limiting.name, view.within)
            )
            if full := excesses.first_clash(limiting.limit, booked, held, wants, (now, end)):
                clashes.append(Clash(full[0], limiting, full[1], wants[full[1]]))
    return min(clashes, key=lambda clash: clash.time, default=None)
