"""Which owners carry over from their window into another set's, which follows it without a gap.

An owner carries over if the next set names it as an owner, is confirmed on its node, and has a member there
that covers it. From the end of its window until that member has adopted it, the owner runs in room that the
calendar counts for the next set. So it is not evicted, and is no overstayer.

The next window, or its lead time, must have begun when the owner's ends. The largest pods are taken first,
and with allocateOnce each uses a member up. Nothing carries over in an autoscaled queue, or with DRA devices.
The adopted pod gets the Event Adopted and no WindowEnding, and the next set takes the rest of the node's room
before any other pod can.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from dibs.api.booking import nodes_at
from dibs.model import Amounts, Cache, Node, Pod, Reservation, ReservationSet, amounts
from dibs.model.bookings import occupancy
from dibs.model.custom_resource import instant
from dibs.model.schedules import Window
from dibs.model.sets import Task
from dibs.scheduling.capacity import guard, room, until
from dibs.scheduling.fit import booked_devices, resources

# An owner that waits to be adopted is looked at this often, in case the next set no longer takes it.
RECHECK_SECONDS = 2


class Successor(NamedTuple):
    rsvset: ReservationSet
    window: Window


@dataclass
class Seat:
    """One member's place on a node, which may have no member yet."""

    rsvset: ReservationSet
    task: Task
    amount: Amounts
    member: Reservation | None
    owners: list[Pod]  # with those that are being bound
    coming: list[Pod] = field(default_factory=list)

    def takes(self, cache: Cache, pod: Pod) -> bool:
        spec, everyone = self.task.member, [*self.owners, *self.coming, pod]
        most = 1 if spec.once else spec.max_owners
        devices = {name for name in amounts.resources(self.amount) if "/" in name}
        wasted = spec.once and devices and devices.isdisjoint(pod.requests)
        if wasted or booked_devices.unfit_reason(cache, spec, pod):
            return False
        if most is not None and len(everyone) > most:
            return False
        return resources.covers(self.amount, everyone) and any(rule.matches(pod) for rule in spec.rules)


def seats(cache: Cache, name: str, now: float) -> list[Seat]:
    """The seats on this node that owners carry over into, now or when their windows end."""
    if name not in cache.calendar.nodes or (node := cache.nodes.get(name)) is None:
        return []
    here = cache.pods.on_node[name].values()
    owners = [pod for pod in here if pod.membership and pod.membership.end and not pod.leaving]
    of_set: dict[str, list[Seat]] = {}
    for pod in sorted(owners, key=_largest_first):
        for successor in _following(cache, pod, now):
            if successor.rsvset.uid not in of_set:
                of_set[successor.rsvset.uid] = [*_open_seats(cache, successor, node)]
            if seat := next((seat for seat in of_set[successor.rsvset.uid] if seat.takes(cache, pod)), None):
                seat.coming.append(pod)
                break
    return [seat for some in of_set.values() for seat in some if seat.coming]


def carries_over(cache: Cache, pod: Pod, now: float) -> bool:
    """Whether the next window takes this owner in when the owner's window ends."""
    if not any(_following(cache, pod, now)):
        return False
    return any(other.uid == pod.uid for seat in seats(cache, pod.node, now) for other in seat.coming)


def awaits_adoption(cache: Cache, pod: Pod, now: float) -> bool:
    """Whether an owner's window has ended, and the next one has yet to take the owner in."""
    return until.of_owner(cache, pod) <= now and carries_over(cache, pod, now)


def _largest_first(pod: Pod) -> tuple[int, list[tuple[str, int]], float, str]:
    devices = sum(value for name, value in amounts.resources(pod.requests).items() if "/" in name)
    return -devices, [(name, -value) for name, value in sorted(pod.requests.items())], pod.created, pod.uid


def _following(cache: Cache, pod: Pod, now: float) -> Iterator[Successor]:
    """The sets of the owner's team whose lead time or window on its node runs as its own window ends."""
    joined, timeline = pod.membership, cache.calendar.nodes.get(pod.node)
    if not (joined and joined.end and timeline) or cache.devices.claims.of_consumer[pod.uid]:
        return
    end = until.of_owner(cache, pod)
    for uid in sorted({use.key for use in timeline.between(end, end + 1)} - {joined.set}):
        rsvset = cache.sets.get(uid)
        if not (rsvset and rsvset.live and rsvset.times and _has_node(cache, uid, pod.node, end)):
            continue
        window = rsvset.times.window(end)
        # The owner rules of a Booking are confined to its namespace.
        if (
            window
            and window.start >= end
            and now < window.end
            and (rsvset.booking or rsvset.queue == joined.queue)
        ):
            yield Successor(rsvset, window)


def _has_node(cache: Cache, uid: str, node: str, moment: float) -> bool:
    """Whether the set has its room on the node then. One that has lost a part may have lost just this."""
    if not cache.calendar.keeps_rest(uid):
        return cache.calendar.stands(uid)
    end = until.of_set(cache.sets[uid], moment)
    taken = occupancy.peak(room.Room(cache, uid, guard.goes_before(cache, uid)).booked(node, moment, end))
    needs = cache.calendar.entries[uid].on_nodes.get(node, {})
    return bool(room.how_many(room.rooms(cache).get(node, {}), taken, needs))


def _open_seats(cache: Cache, successor: Successor, node: Node) -> Iterator[Seat]:
    """The set's seats on the node, but for those whose member is used up or has gone to another node."""
    rsvset, window = successor
    is_open = rsvset.window_start == instant(window.start)
    plan = rsvset.confirmation.plan if rsvset.confirmation else None
    nodes = nodes_at(plan, window.start) if plan else {}
    for task in rsvset.tasks:
        amount = cache.amount(task.member)
        if task.member.template.pending.resource_claims or node.serves_by_dra(amount):
            continue  # Only a handover moves devices from one claim to another.
        used = rsvset.used_indexes(task.name) if is_open else set()
        for index in _indexes(nodes.get(task.name, {}), node.name):
            in_slot = cache.reservations.in_slot[rsvset.uid, task.name, index].values()
            member = next((other for other in in_slot if other.digest == task.member.digest), None)
            info = cache.info(member.uid) if member else None
            if index not in used and not (info and info.node and info.node.name != node.name):
                owners = [*info.owners, *cache.assumed.owners_in(info.reservation.uid)] if info else []
                yield Seat(rsvset, task, amount, member, owners)


def _indexes(counts: dict[str, int], node: str) -> range:
    """The indexes of the members whose own node this is."""
    first = 0
    for name, count in counts.items():
        if name == node:
            return range(first, first + count)
        first += count
    return range(0)
