"""The pods that stand in a confirmed set's way, and which of them it may evict."""

from collections.abc import Callable, Sequence

from dibs.api import names
from dibs.model import Amounts, Cache, Pod, ReservationSet, amounts
from dibs.scheduling.capacity import room, until
from dibs.scheduling.drain import eviction
from dibs.scheduling.fit import daemon_sets, victims
from dibs.scheduling.queues import quota
from dibs.scheduling.reservation import asks

MOST_NAMED = 10


def highest_victim(cache: Cache, rsvset: ReservationSet) -> int | None:
    """The highest priority that it may evict. None if it may evict nothing."""
    tasks = [task.member for task in rsvset.tasks]
    if not rsvset.booking:
        entitled = all(eviction.entitled(cache, each) for each in tasks)
        return min(asks.priority(cache, each) for each in tasks) - 1 if entitled else None
    if not all(victims.may_preempt(cache, each.template) for each in tasks):
        return None
    limit = quota.max_priority(cache, rsvset)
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
        # An owner's protection ends with its window, a moment before dibs has marked the pod.
        protected = pod.protected and not (pod.membership and pod.membership.end)
        return not (protected or _has_its_room(cache, pod, now) or any(rule.matches(pod) for rule in rules))

    return test


def listed(pods: list[Pod], namespace: str) -> str:
    """A team may see only its own."""
    own = sorted(pod.name for pod in pods if pod.namespace == namespace)
    more = [f"{len(own) - MOST_NAMED} more"] if own[MOST_NAMED:] else []
    others = ["pods of other namespaces"] if len(pods) > len(own) else []
    return ", ".join([*own[:MOST_NAMED], *more, *others])


def choose(
    cache: Cache, movable: list[Pod], fits: Callable[[list[Pod]], bool], going: Sequence[Pod]
) -> list[Pod] | None:
    """The victims on one node. `going` are those on the set's other nodes, which share their budgets."""
    budgets = [
        each._replace(allowed=max(each.allowed - sum(map(each.covers, going)), 0))
        for each in cache.budgets.near(movable)
    ]
    return victims.choose(movable, 2**31, fits, budgets)


class Staying:
    """The pods that the calendar has not counted, and that would be left after all that a set may do."""

    def __init__(self, cache: Cache, rsvset: ReservationSet, now: float) -> None:
        self._cache, self._now, self._may_evict = cache, now, evictable(cache, rsvset, now)

    def on(self, node: str, room_beside: Callable[[list[Pod]], bool], going: list[Pod]) -> list[Pod]:
        """Where budgets matter, it adds the victims to `going`, which the next node must allow for."""
        cache, fixed, movable = self._cache, list[Pod](), list[Pod]()
        for pod in cache.pods.on_node[node].values():
            if not (pod.role or pod.permanent or pod.deleting or _has_its_room(cache, pod, self._now)):
                (movable if self._may_evict(pod) else fixed).append(pod)
        budgets = cache.budgets.near(movable)
        if not (guarded := [pod for pod in movable if any(each.covers(pod) for each in budgets)]):
            return fixed
        if (found := choose(cache, movable, lambda rest: room_beside(fixed + rest), going)) is not None:
            going += found
            return fixed
        return fixed + guarded


def lasting(cache: Cache, rsvset: ReservationSet, now: float) -> Callable[[Pod], bool]:
    """Whether a pod's reservation lasts into the set's window. It may have been extended since the yes."""
    window = rsvset.times.window(now) if rsvset.times else None

    def test(pod: Pod) -> bool:
        its = cache.reservations.get(pod.reservation)
        if not (window and its and its.live) or its.set == rsvset.uid or cache.calendar.stands(its.set):
            return False
        return not pod.deleting and until.of_reservation(cache, its) > window.start

    return test


def stuck(cache: Cache, rsvset: ReservationSet, now: float) -> Callable[[str, Amounts], bool]:
    """For a set that may evict: whether pods that it may not leave a node without room for so much."""
    if highest_victim(cache, rsvset) is None:
        return lambda *_: False
    staying, lasts = Staying(cache, rsvset, now), lasting(cache, rsvset, now)

    def test(node: str, needs: Amounts) -> bool:
        owners = [*filter(lasts, cache.pods.on_node[node].values())]

        def room_beside(pods: list[Pod]) -> bool:
            whole = daemon_sets.room(cache, cache.nodes[node])
            return bool(room.how_many(whole, amounts.load(owners + pods), needs))

        left = staying.on(node, room_beside, [])
        return bool(owners or left) and not room_beside(left)

    return test
