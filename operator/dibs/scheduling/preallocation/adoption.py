"""Making owners of pods that already run: by `preAllocation` under Restricted, or by `dibs.dev/adopt`."""

import zlib
from collections.abc import Hashable, Iterable

from dibs.api import names
from dibs.model import Cache, Node, Pod, ReservationInfo, amounts
from dibs.model.index import Index
from dibs.scheduling.actions import Adopt
from dibs.scheduling.context import Context
from dibs.scheduling.fit import node_rules, resources
from dibs.scheduling.pod import eligibility
from dibs.scheduling.reservation import asks, placement


def scan_key(info: ReservationInfo) -> Hashable:
    """What `choose` reads of the reservation."""
    each = info.reservation
    if not info.reservation.pre_allocates:
        return None
    return each.uid, each.generation, each.restricted, frozenset(each.labels.items())


def _adoptable(cache: Cache, info: ReservationInfo, pod: Pod, node: Node) -> bool:
    owned = cache.reservations.get(pod.reservation)
    if pod.role or (owned and owned.live) or pod.leaving or pod.ignored or node.serves_by_dra(info.amount):
        return False
    return not (pod.pending and pod.pending.spec_error) and not eligibility.refusal(
        cache, info, pod, node.labels
    )


def _pre_allocatable(info: ReservationInfo, pod: Pod) -> bool:
    if info.reservation.cluster_mode:
        return pod.labels.get(names.PRE_ALLOCATABLE) == "true"
    return any(rule.selector is not None and rule.matches(pod) for rule in info.reservation.rules)


def fits(cache: Cache, info: ReservationInfo, node: Node, adopted: list[Pod]) -> bool:
    """Whether the node has room for the rest of the reservation."""
    rest = amounts.left_of(info.amount, amounts.of(adopted))
    others = [pod for pod in cache.pods.on_node[node.name].values() if pod not in info.holds]
    return not rest or not resources.shortage(node, others, rest)


def _best_first(info: ReservationInfo, pod: Pod) -> tuple[int, int]:
    return -pod.adoption_priority if info.reservation.cluster_mode else 0, -eligibility.score(info, pod, ())


def choose(cache: Cache, info: ReservationInfo, node: Node) -> list[Pod]:
    """For preAllocation: the best-fitting pods on the node, and no more than it takes."""
    if not info.reservation.pre_allocates or info.owners:
        return []
    here = cache.pods.on_node[node.name].values()
    found = [
        p for p in here if _pre_allocatable(info, p) and not p.holder and _adoptable(cache, info, p, node)
    ]
    chosen: list[Pod] = []
    for pod in sorted(found, key=lambda pod: (_best_first(info, pod), pod.uid)):
        if not eligibility.overflow(info, pod, chosen):
            chosen.append(pod)
            if not info.reservation.adopts_many or fits(cache, info, node, chosen):
                break
    return chosen


def where_it_fits(cache: Cache, info: ReservationInfo, ctx: Context) -> Adopt | None:
    """For preAllocation, before the reservation asks for free room."""
    if not info.reservation.pre_allocates or info.node or info.asks or placement.blocked(cache, info):
        return None
    owner = asks.as_admitted(cache, info.reservation)

    def ask(node: Node) -> list[Pod] | None:
        pods = [] if node_rules.unfit_reason(owner, node) else choose(cache, info, node)
        return pods if pods and fits(cache, info, node, pods) else None

    def rank(pods: list[Pod]) -> tuple[int, int, int, str]:
        fit = eligibility.score(info, pods[0], pods[1:])
        return _best_first(info, pods[0])[0], len(pods), -fit, pods[0].node

    key = "adoption", cache.signature(owner), frozenset(info.amount.items()), scan_key(info)
    best = min(cache.scans.of(key, ask).values(), key=rank, default=None)
    return Adopt(best, info.reservation) if best else None


def from_outside(cache: Cache, info: ReservationInfo, ctx: Context) -> Adopt | None:
    """For `dibs.dev/adopt`: an idle reservation goes to where its pods run, and so frees its holds."""
    reservation = info.reservation
    busy = info.occupants or info.bridges or info.nominees or cache.assumed.by_holder[reservation.uid]
    if not reservation.adopts or busy or reservation.spec_error or not asks.may_ask(cache, reservation):
        return None
    since = cache.sets.get(reservation.set, reservation).created if reservation.adopts == "new" else 0
    by_node: Index[str, Pod] = Index()
    for pod in cache.adoptable.matching(reservation):
        node = cache.nodes.get(pod.node)
        if node and pod.created >= since and _adoptable(cache, info, pod, node):
            by_node.add(node.name, pod.uid, pod)
    # A set's members look at the same pods at the same time, so each breaks ties in an order of its own.
    best = min(
        _fitting(cache, info, (_filling(info, by_node[name].values()) for name in by_node)),
        key=lambda pods: (-eligibility.score(info, pods[0], pods[1:]), _shuffled(info, pods[0])),
        default=None,
    )
    return Adopt(best, reservation, tuple(hold.uid for hold in info.holds)) if best else None


def _shuffled(info: ReservationInfo, pod: Pod) -> int:
    return zlib.crc32(f"{info.reservation.uid} {pod.uid}".encode())


def _filling(info: ReservationInfo, pods: Iterable[Pod]) -> list[Pod]:
    """The best-fitting pod, and as many more as the reserved amount covers."""
    chosen: list[Pod] = []
    for pod in sorted(pods, key=lambda pod: (_best_first(info, pod), _shuffled(info, pod))):
        needs = {name: value for name, value in pod.requests.items() if name in info.amount}
        left = amounts.left_of(info.amount, amounts.of(chosen))
        full = chosen and (info.reservation.once or resources.lacking(needs, left))
        if not (full or eligibility.overflow(info, pod, chosen)):
            chosen.append(pod)
    return chosen


def _fitting(cache: Cache, info: ReservationInfo, choices: Iterable[list[Pod]]) -> list[list[Pod]]:
    """The choices whose node the template and the queue allow, and has room for the rest."""
    owner = asks.as_admitted(cache, info.reservation)
    placed = ((pods, cache.nodes[pods[0].node]) for pods in choices if pods)
    return [
        pods for pods, n in placed if not node_rules.unfit_reason(owner, n) and fits(cache, info, n, pods)
    ]
