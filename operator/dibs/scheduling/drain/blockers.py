"""The pods that stand in a confirmed set's way, as it may not evict them."""

from collections.abc import Callable, Iterable, Sequence
from heapq import nsmallest

from dibs.model import Amounts, Cache, Pod, ReservationSet, amounts
from dibs.scheduling.capacity import room, until
from dibs.scheduling.drain import eviction
from dibs.scheduling.drain.eviction import Rule
from dibs.scheduling.fit import daemon_sets

MOST_NAMED = 10
OTHERS = "pods of other namespaces"


def named(pods: Iterable[Pod], namespace: str) -> list[str]:
    """The titles of the first few, with those of this namespace first."""
    return [pod.title for pod in nsmallest(MOST_NAMED, pods, lambda p: (p.namespace != namespace, p.title))]


def listed(titles: Sequence[str], count: int, namespace: str) -> str:
    """In words, from `named` and the number of all. A team, which has a `namespace`, sees only its own."""
    prefix = f"{namespace}/" if namespace else ""
    own = [title.removeprefix(prefix) for title in titles if title.startswith(prefix)]
    if len(own) < len(titles):
        return ", ".join([*own, OTHERS])
    return ", ".join([*own, f"{count - len(own)} more"] if count > len(own) else own)


def staying(rule: Rule, node: str, room_beside: Callable[[list[Pod]], bool], going: list[Pod]) -> list[Pod]:
    """The pods that the calendar has not counted, and that are left after all that the rule allows.

    Where budgets matter, the victims are added to `going`, which the next node must allow for.
    """
    cache = rule.cache
    strangers = (pod for pod in cache.pods.on_node[node].values() if not (pod.role or pod.permanent))
    strangers = (pod for pod in strangers if not until.is_as_good_as_gone(cache, pod, rule.now))
    fixed, evictable = rule.divide(p for p in strangers if not eviction.has_reserved_room(cache, p, rule.now))
    budgets = cache.budgets.near(evictable)
    if not (guarded := [pod for pod in evictable if any(budget.covers(pod) for budget in budgets)]):
        return fixed
    if (chosen := eviction.choose(cache, evictable, lambda rest: room_beside(fixed + rest), going)) is None:
        return fixed + guarded
    going += chosen
    return fixed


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
    rule, lasts = eviction.for_window(cache, rsvset, now), lasting(cache, rsvset, now)
    if rule.highest is None:
        return lambda *_: False

    def test(node: str, needs: Amounts) -> bool:
        owners = [*filter(lasts, cache.pods.on_node[node].values())]

        def room_beside(pods: list[Pod]) -> bool:
            whole = daemon_sets.room(cache, cache.nodes[node])
            return bool(room.how_many(whole, amounts.load(owners + pods), needs))

        left = staying(rule, node, room_beside, [])
        return bool(owners or left) and not room_beside(left)

    return test
