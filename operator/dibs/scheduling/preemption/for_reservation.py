"""A reservation that fits nowhere makes room by its priority.

kube-scheduler does that for a second ask, which may preempt, on the nodes where it can do no harm. It
knows nothing of shielded pods or of owners, so on a node with those dibs closes the node as a gatherer
would, and evicts by itself.

kube-scheduler gets up to 50 nodes to choose from, and can still pick a protected pod that lands on one just
after dibs has checked it. dibs itself takes the lowest priority first and no more than needed, for one
reservation on a node at a time. Something of higher priority may take the room that is being freed: the
victims' Events then still name the first reservation, which preempts again elsewhere.

A reservation with no priority, or with preemptionPolicy: Never, evicts nobody. Nor does one that only makes
up a shortfall: if a stranger preempts unprotected owners, only those that kube-scheduler first chose are
evicted, and the reservation takes the room back when it is free.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from dibs.api import Purpose, Role
from dibs.api.reservation import Phase
from dibs.model import (
    Amounts,
    Cache,
    Node,
    Placeholder,
    Pod,
    ReservationInfo,
    pods,
    steering,
)
from dibs.scheduling import membership
from dibs.scheduling.actions import Action, Create, Delete, RequeueAt
from dibs.scheduling.conditions import Reason
from dibs.scheduling.context import Context
from dibs.scheduling.drain import closing, eviction
from dibs.scheduling.fit import node_rules, resources, victims, volumes
from dibs.scheduling.reservation import asks
from dibs.scheduling.reservation.status import PhaseResult

# Like kube-scheduler, dibs compares only so many of the nodes that would do.
SAMPLE = 50
# A preempting ask is only as safe as the scan behind it, so one that found no victims does not stay.
ATTEMPT_SECONDS = 5
# kube-scheduler would evict for a bridge's room too, so a swap and a preemption on one node take turns.
TURN_SECONDS = 0.1
STUCK_SECONDS = 10


class Option(NamedTuple):
    node: str
    victims: list[Pod]

    @property
    def cost(self) -> tuple[float, int, str]:
        return max((pod.priority for pod in self.victims), default=-(2**32)), len(self.victims), self.node


def allowed(cache: Cache, info: ReservationInfo) -> bool:
    return all(
        check(cache, info.reservation) for check in (eviction.entitled, membership.may_preempt, asks.may_ask)
    )


def _open(cache: Cache, node: str, priority: int) -> bool:
    """Whether kube-scheduler may be left to choose on this node."""
    return _harmless(cache, node, priority) and not cache.pods.closed(node)


def _harmless(cache: Cache, node: str, priority: int) -> bool:
    """Enough for an ask that waits already: a gatherer that has closed the node since gives way to it."""
    # kube-scheduler must not pick a protected pod, and cannot pick one that has the class of owners.
    # A scan outlives the moment, so an owner that had a window counts as being within it.
    weaker = (pod for pod in cache.pods.on_node[node].values() if pod.priority < priority)
    return not any(
        pod.has_owner_class or eviction.is_protected(pod) or eviction.has_reserved_room(cache, pod, 0)
        for pod in weaker
    )


def _nominees(cache: Cache, node: Node, priority: int) -> list[Pod]:
    return [pod for pod in cache.pods.nominated[node.name].values() if pod.priority >= priority]


def _victims(
    cache: Cache, info: ReservationInfo, node: Node, ctx: Context, by_dibs: bool
) -> list[Pod] | None:
    """The pods that dibs would evict, or else kube-scheduler, which no budget stops."""
    reservation = info.reservation

    def of_others(pods: list[Pod]) -> list[Pod]:
        return [pod for pod in pods if not (pod.role and pod.holder == reservation.uid)]

    rule, occupants = eviction.for_reservation(cache, reservation, ctx.now), resources.occupants(cache, node)
    staying, evictable = rule.divide(of_others(occupants), ctx.unevictable if by_dibs else ())
    staying += of_others(_nominees(cache, node, asks.priority(cache, reservation)))

    def fits(rest: list[Pod]) -> bool:
        return not resources.shortage(node, staying + rest, info.amount)

    if by_dibs:
        return eviction.choose(cache, evictable, fits)
    return victims.choose(evictable, victims.ANY_PRIORITY, fits)


def _promising(cache: Cache, info: ReservationInfo) -> Mapping[str, bool]:
    """The nodes on which evictions may make the room, and whether kube-scheduler may choose there."""
    priority, owner = asks.priority(cache, info.reservation), asks.as_admitted(cache, info.reservation)
    # A scan outlives the moment, so it takes every window for over. `_victims` goes by the time.
    rule = eviction.for_reservation(cache, info.reservation, math.inf)

    def ask(node: Node) -> bool | None:
        if resources.lacking(info.amount, node.allocatable) or node_rules.unfit_reason(owner, node):
            return None
        staying, evictable = rule.divide(resources.occupants(cache, node))
        staying += _nominees(cache, node, priority)
        could_fit = not resources.shortage(node, staying, info.amount)
        helps = could_fit and resources.shortage(node, staying + evictable, info.amount)
        return _open(cache, node.name, priority) if helps else None

    key = "preemption", cache.signature(owner), frozenset(info.amount.items()), priority
    return cache.scans.of(key, ask)


def options(cache: Cache, info: ReservationInfo, ctx: Context, by_dibs: bool) -> Iterator[Option]:
    node_filter = asks.NodeFilter(cache, info.reservation, ctx.now)
    for name, is_open in _promising(cache, info).items():
        node = cache.nodes[name]
        # Evicting the stranger that displaced an owner would have its replacement displace the next.
        if name == ctx.memory.owner_preempted_on or is_open == by_dibs:
            continue
        awaited = by_dibs and (closing.is_closed(cache, name) or closing.preempted_for(cache, name))
        if awaited or node_filter.unfit(node):
            continue
        if found := _victims(cache, info, node, ctx, by_dibs):
            yield Option(name, found)


def advance(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    """Begin to preempt once the ordinary ask is refused, and stop when it is no longer right."""
    wanted = info.node is None and allowed(cache, info)
    for ask in info.preempting:
        return None if wanted and _stands(cache, info, ask, ctx) else Delete(ask)
    if not wanted or info.unschedulable is None or info.bridges or ctx.backing_off:
        return None
    reservation = info.reservation
    if nodes := tuple(each.node for each in islice(options(cache, info, ctx, by_dibs=False), SAMPLE)):
        if not (nodes := tuple(node for node in nodes if not _swapping(cache, node, ctx))):
            return RequeueAt(ctx.now + TURN_SECONDS)
        like = volumes.steer(cache, asks.expected_owner(cache, reservation))
        like = steering.narrowed(like, [steering.by_name("In", node) for node in nodes])
        priority = asks.priority(cache, reservation)
        return Create(Role.ASK, reservation, "preempt", info.amount, like, priority=priority, preempts=nodes)
    if found := list(islice(options(cache, info, ctx, by_dibs=True), SAMPLE)):
        node = min(found, key=lambda each: each.cost).node
        return replace(closing.close(reservation, node, info.amount, Purpose.PREEMPTION), preempts=(node,))
    return None


def _swapping(cache: Cache, node: str, ctx: Context) -> bool:
    """Whether the node has a swap's bridge, or a bound ask that is about to get one."""
    here = pods.placeholders(cache.pods.on_node[node].values())
    asking = filter(None, (cache.reservations.get(each.holder) for each in here if each.role is Role.ASK))
    if any(each.reason != Reason.HOLD_REFUSED for each in asking):
        return True
    return any(
        each.purpose in (Purpose.SWAP, Purpose.HANDOVER) and ctx.now < each.created + STUCK_SECONDS
        for each in here
    )


def let_preemptors_pass(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    """Put off the swap of a bound ask while kube-scheduler is about to weigh a preempting one on its node."""
    if info.node is None or not any(hold.role is Role.ASK for hold in info.holds):
        return None
    node = info.node.name
    for ask in cache.pods.preempting.values():
        unanswered = node in ask.preempts and not (ask.unschedulable or ask.nominated)
        cleared = ask.nominated == node and not any(p.deleting for p in cache.pods.on_node[node].values())
        if ask.holder != info.reservation.uid and (unanswered or cleared):
            return RequeueAt(ctx.now + TURN_SECONDS)
    return None


def _stands(cache: Cache, info: ReservationInfo, ask: Placeholder, ctx: Context) -> bool:
    if not info.reservation.matches_template(ask) or ask.priority != asks.priority(cache, info.reservation):
        return False
    harmless = all(_harmless(cache, name, ask.priority) for name in ask.preempts)
    if node := cache.nodes.get(ask.nominated):
        # If enough are leaving already, kube-scheduler evicts no more.
        return harmless or _victims(cache, info, node, ctx, by_dibs=False) == []
    return harmless and (not ask.unschedulable or ctx.now < ask.created + ATTEMPT_SECONDS)


def clear(cache: Cache, info: ReservationInfo, bridge: Placeholder, ctx: Context) -> Action | None:
    """The next action on a node that dibs has closed to pick the victims itself."""

    def victims_on(node: Node, _: Amounts) -> list[Pod] | None:
        wanted = allowed(cache, info) and not closing.is_displaced(cache, bridge)
        if not wanted or asks.unfit(cache, info.reservation, node, ctx.now):
            return None
        return _victims(cache, info, node, ctx, by_dibs=True)

    return closing.advance(cache, info, bridge, ctx, victims_on)


def phase(info: ReservationInfo) -> PhaseResult | None:
    closed = (bridge.node for bridge in info.bridges if bridge.purpose is Purpose.PREEMPTION)
    node = next(closed, "") or next((ask.nominated for ask in info.preempting), "")
    message = f"Waiting for pods of lower priority to leave {node}"
    waits = node and not info.has_room
    return PhaseResult(Phase.PENDING, Reason.PREEMPTING, message, nominated=node) if waits else None
