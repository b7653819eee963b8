"""Keeps a reservation out of the room that is confirmed to others, on a node and in a queue."""

from collections.abc import Callable, Collection, Container, Mapping
from typing import NamedTuple

from dibs.api import Role, quantities
from dibs.model import Amounts, Cache, Node, Pod, Queue, Reservation, ReservationInfo, amounts, queues
from dibs.model.bookings.calendar import Use
from dibs.model.custom_resource import instant
from dibs.model.devices import stock
from dibs.model.queues import Admission
from dibs.scheduling.capacity import excesses, room, until
from dibs.scheduling.fit import daemon_sets
from dibs.scheduling.fit.reasons import UnfitReason

BOOKED = "booked before it would end"


def unfit_reason(
    cache: Cache, reservation: Reservation, node: Node, now: float, own: Container[str] = ()
) -> UnfitReason | None:
    """Why it may not have this node for the rest of its life. The reservations in `own` do not count."""
    if node.name not in cache.calendar.nodes:
        return None
    return beside(
        cache,
        reservation,
        node,
        now,
        lambda other: other.uid not in own and came_first(cache, other, reservation),
    )


def overflow(
    cache: Cache, info: ReservationInfo, pod: Pod, others: Collection[Pod], now: float
) -> UnfitReason | None:
    """Why an owner may not take from its node what it needs beyond its reservation."""
    own = info.reservation
    if info.node is None or info.node.name not in cache.calendar.nodes:
        return None
    more = amounts.subtract(amounts.of([*info.owners, *others, pod]), info.amount)
    if more and (found := beside(cache, own, info.node, now, lambda other: other.uid != own.uid, more)):
        return found._replace(summary="too small, on a node whose other room is booked")
    return None


def came_first(cache: Cache, other: Reservation, reservation: Reservation) -> bool:
    """Of two that have yet to keep their room on a node, each would otherwise give way to the other."""

    def arrival(each: Reservation) -> tuple[bool, float]:
        info = cache.info(each.uid) if each.uid in cache.reservations else None
        if info is None or info.node is None:
            return True, float("inf")
        here = [pod for pod in (*info.holds, *info.bridges) if pod.node == info.node.name]
        settled = info.has_room or any(pod.role is Role.BRIDGE and not pod.closes_node for pod in here)
        return not settled, 0 if settled else min((pod.first_seen for pod in here), default=0)

    return other.uid != reservation.uid and arrival(other) <= arrival(reservation)


def beside(
    cache: Cache,
    reservation: Reservation,
    node: Node,
    now: float,
    counts: Callable[[Reservation], bool],
    more: Amounts | None = None,
) -> UnfitReason | None:
    key, start, end = reservation.set or reservation.uid, now, until.of_reservation(cache, reservation)
    view = room.Room(cache, key, room.stands)
    if not (booked := view.booked(node.name, start, end)):
        return None
    here = [use for each, use in room.held(cache, node) if use.end > start and (each is None or counts(each))]
    needs = amounts.total(
        [room.shape(cache, reservation), more or {}, *(use.amount for use in here if use.key == key)]
    )
    # What its set is confirmed for is its own, whatever else is there.
    if cache.calendar.stands(key):
        booked_here = cache.calendar.entries[key].on_nodes.get(node.name, {})
        needs = {name: value for name, value in needs.items() if value > booked_here.get(name, 0)}
    others = view.beyond_booked(node.name, here, start)
    whole = stock.attached(daemon_sets.room(cache, node), node.stock)
    if full := excesses.first_clash(whole, booked, others, needs, (start, end)):
        return UnfitReason(BOOKED, f"{full[1]} from {instant(full[0])}")
    return None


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
