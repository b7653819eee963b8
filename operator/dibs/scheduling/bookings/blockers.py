"""The pods that stand in a confirmed set's way, and which of them it may evict."""

from collections.abc import Callable
from itertools import product

from dibs.api import names
from dibs.model import Amounts, Cache, Pod, ReservationSet, amounts
from dibs.model.bookings import calendar
from dibs.model.schedules import Span
from dibs.scheduling import gate
from dibs.scheduling.bookings import room, until
from dibs.scheduling.conditions import Reason
from dibs.scheduling.fit import daemon_sets, resources
from dibs.scheduling.preemption import for_reservation, victims
from dibs.scheduling.reservation import asks

MOST_NAMED = 10


def highest_victim(cache: Cache, rsvset: ReservationSet) -> int | None:
    """The highest priority that it may evict. None if it may evict nothing."""
    tasks = [task.member for task in rsvset.tasks]
    if not rsvset.booking:
        entitled = all(for_reservation.entitled(cache, each) for each in tasks)
        return min(asks.priority(cache, each) for each in tasks) - 1 if entitled else None
    if not all(victims.may_preempt(cache, each.template) for each in tasks):
        return None
    limit = gate.max_priority(cache, rsvset)
    return min(limit.priority if limit else names.HIGHEST_PRIORITY, names.HIGHEST_PRIORITY - 1)


def _has_its_room(cache: Cache, pod: Pod, now: float) -> bool:
    """Whether it is an owner whose reservation or window lasts. The calendar has counted those."""
    reservation, joined = cache.reservations.get(pod.reservation), pod.membership
    in_window = joined and joined.end and joined.set in cache.sets and now < until.of_owner(cache, pod)
    return bool(in_window or (reservation and reservation.live))


def evictable(cache: Cache, rsvset: ReservationSet, now: float) -> Callable[[Pod], bool]:
    highest, rules = highest_victim(cache, rsvset), rsvset.rules

    def test(pod: Pod) -> bool:
        if highest is None or pod.priority > highest or pod.role or pod.permanent or victims.shielded(pod):
            return False
        # Protection lasts for an owner's window. An owner that had none keeps it.
        protected = pod.protected and not (pod.membership and pod.membership.end)
        return not (protected or _has_its_room(cache, pod, now) or any(rule.matches(pod) for rule in rules))

    return test


def warning(cache: Cache, rsvset: ReservationSet, namespace: str, now: float) -> tuple[Reason, str] | None:
    """What may keep it from its nodes in its next window. It names only the pods of `namespace`."""
    entry = cache.calendar.entries.get(rsvset.uid)
    window = entry.times.window(max(now, entry.times.after)) if entry else None
    if (
        not (entry and window and rsvset.live)
        or entry.lost
        or (rsvset.assembled and not rsvset.status.pending)
    ):
        return None
    span = max(window.start - entry.times.schedule.lead, now), window.end
    if found := _in_the_way(cache, rsvset, entry, span, now):
        why = "does not evict" if highest_victim(cache, rsvset) is None else "may not evict them"
        said = f"Pods on its nodes will block it unless they finish or are deleted, as dibs {why}"
        return Reason.PODS_IN_THE_WAY, f"{said}: {listed(found, namespace)}"
    if highest_victim(cache, rsvset) is None and _follows_keep(cache, rsvset, entry, span, now):
        return (
            Reason.MAY_OVERSTAY,
            "An earlier window on its nodes has atEnd: Keep, so its owners may stay on",
        )
    return None


def listed(pods: list[Pod], namespace: str) -> str:
    """A team may see only its own."""
    own = sorted(pod.name for pod in pods if pod.namespace == namespace)
    more = [f"{len(own) - MOST_NAMED} more"] if own[MOST_NAMED:] else []
    others = ["pods of other namespaces"] if len(pods) > len(own) else []
    return ", ".join([*own[:MOST_NAMED], *more, *others])


def _staying(cache: Cache, rsvset: ReservationSet, now: float) -> Callable[[Pod], bool]:
    """Whether a pod that the calendar has not counted would still be there after all that the set may do."""
    may_evict = evictable(cache, rsvset, now)

    def test(pod: Pod) -> bool:
        if pod.role or pod.permanent or pod.deleting or _has_its_room(cache, pod, now):
            return False
        guarded = any(budget.covers(pod) and not budget.allowed for budget in cache.budgets.near([pod]))
        return guarded or not may_evict(pod)

    return test


def _lasting(cache: Cache, rsvset: ReservationSet, now: float) -> Callable[[Pod], bool]:
    """Whether a pod's reservation lasts into the set's window. It may have been extended since the yes."""
    window = rsvset.times.window(now) if rsvset.times else None

    def test(pod: Pod) -> bool:
        its = cache.reservations.get(pod.reservation)
        if not (window and its and its.live) or its.set == rsvset.uid or cache.calendar.stands(its.set):
            return False
        return not pod.deleting and until.span(cache, its)[1] > window.start

    return test


def stuck(cache: Cache, rsvset: ReservationSet, now: float) -> Callable[[str, Amounts], bool]:
    """For a set that may evict: whether pods that it may not leave a node without room for so much."""
    if highest_victim(cache, rsvset) is None:
        return lambda *_: False
    stays, lasts = _staying(cache, rsvset, now), _lasting(cache, rsvset, now)

    def test(node: str, needs: Amounts) -> bool:
        staying = [pod for pod in cache.pods.on_node[node].values() if stays(pod) or lasts(pod)]
        whole = daemon_sets.room(cache, cache.nodes[node]) if staying else {}
        return bool(staying) and not room.how_many(whole, amounts.load(staying), needs)

    return test


def _in_the_way(
    cache: Cache, rsvset: ReservationSet, entry: calendar.Entry, span: Span, now: float
) -> list[Pod]:
    view, rooms = room.Room(cache, rsvset.uid, room.stands), room.rooms(cache)
    # What a reservation only holds gives way, so its owners are judged without the holds.
    kinds = (_staying(cache, rsvset, now), view.on_node), (_lasting(cache, rsvset, now), view.booked)
    found: list[Pod] = []
    for (name, needs), (stays, uses) in product(entry.on_nodes.items(), kinds):
        node = cache.nodes.get(name)
        if node and (staying := [*filter(stays, resources.occupants(cache, node))]):
            taken = amounts.total([calendar.peak(uses(name, *span)), amounts.load(staying)])
            short = {
                each for each, value in needs.items() if not room.how_many(rooms[name], taken, {each: value})
            }
            found += [pod for pod in staying if "pods" in short or not short.isdisjoint(pod.requests)]
    return found


def _follows_keep(
    cache: Cache, rsvset: ReservationSet, entry: calendar.Entry, span: Span, now: float
) -> bool:
    view, rooms, entries = (
        room.Room(cache, rsvset.uid, room.stands),
        room.rooms(cache),
        cache.calendar.entries,
    )
    for name, needs in entry.on_nodes.items():
        earlier = {use.key: use.amount for use in view.booked(name, now, span[0]) if use.end <= span[0]}
        kept = [each for key, each in earlier.items() if not until.evicts(cache, key, entries[key].queue)]
        if kept and not room.how_many(rooms.get(name, {}), amounts.total(kept), needs):
            return True
    return False
