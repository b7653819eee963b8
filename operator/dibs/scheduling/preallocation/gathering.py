"""Closing a node until enough pods have left it (`preAllocation`). Nothing is evicted."""

from collections.abc import Iterable
from typing import NamedTuple

from dibs.api.reservation import Phase
from dibs.model import Amounts, Cache, Node, Placeholder, Pod, ReservationInfo, amounts
from dibs.scheduling.actions import Action, Adopt
from dibs.scheduling.conditions import Reason
from dibs.scheduling.context import Context
from dibs.scheduling.drain import closing
from dibs.scheduling.fit import node_rules, resources
from dibs.scheduling.fit.devices import filter as device_filter
from dibs.scheduling.preallocation import adoption
from dibs.scheduling.reservation import asks
from dibs.scheduling.reservation.status import PhaseResult


class Option(NamedTuple):
    distance: tuple[float, int]
    node: str
    needs: Amounts
    adopted: list[Pod]


def begin(cache: Cache, info: ReservationInfo, ctx: Context) -> Action | None:
    reservation = info.reservation
    busy = reservation.phase == Phase.AVAILABLE or info.bridges or info.preempting
    if not reservation.gathers or info.unschedulable is None or busy:
        return None
    node_filter = asks.NodeFilter(cache, reservation, ctx.now)
    for _, name, needs, adopted in sorted(_options(cache, info), key=lambda option: option[:2]):
        if closing.preempted_for(cache, name):
            continue
        if adopted:
            return Adopt(adopted, reservation)
        if info.owners or not node_filter.unfit(cache.nodes[name]):
            return closing.close(reservation, name, needs)
    return None


def _options(cache: Cache, info: ReservationInfo) -> Iterable[Option]:
    """The nodes that nobody has closed, and on which the room can come free."""
    owner = asks.as_admitted(cache, info.reservation)

    def ask(node: Node) -> Option | None:
        if (
            closing.is_closed(cache, node.name)
            or node.serves_by_dra(info.amount)
            or node_rules.unfit_reason(owner, node)
        ):
            return None
        adopted = adoption.choose(cache, info, node)
        needs = amounts.left_of(info.shortfall, amounts.of(adopted))
        if _never_free(cache, node, needs, adopted):
            return None
        return Option(_distance(cache, node, needs), node.name, needs, adopted)

    if info.node:
        return filter(None, [ask(info.node)])
    key = "gathering", cache.signature(owner), frozenset(info.shortfall.items()), adoption.scan_key(info)
    return cache.scans.of(key, ask).values()


def _hopeless(cache: Cache, info: ReservationInfo, node: Node, needs: Amounts, now: float) -> bool:
    """Whether the room can never come free there, or would be of no use."""
    reservation = info.reservation
    owner = asks.as_admitted(cache, reservation)
    unfit = node_rules.unfit_reason(owner, node) if info.owners else asks.unfit(cache, reservation, node, now)
    return bool(unfit) or _never_free(cache, node, needs, [])


def _never_free(cache: Cache, node: Node, needs: Amounts, adopted: list[Pod]) -> bool:
    def stays(pod: Pod) -> bool:
        owned = cache.reservations.get(pod.reservation) if pod.reservation else None
        return pod.permanent or pod.role is not None or (owned is not None and owned.live)

    return bool(resources.shortage(node, [*filter(stays, resources.occupants(cache, node)), *adopted], needs))


def _distance(cache: Cache, node: Node, needs: Amounts) -> tuple[float, int]:
    """How much has yet to come free, and how many pods share the node."""
    pods = resources.occupants(cache, node)
    missing = amounts.subtract(amounts.resources(needs), resources.free(node, pods))
    return max((value / needs[name] for name, value in missing.items()), default=0), len(pods)


def advance(cache: Cache, info: ReservationInfo, bridge: Placeholder, ctx: Context) -> Action | None:
    def victims(node: Node, share: Amounts) -> list[Pod] | None:
        wanted = info.reservation.gathers and not closing.is_displaced(cache, bridge)
        return [] if wanted and not _hopeless(cache, info, node, share, ctx.now) else None

    return closing.advance(cache, info, bridge, ctx, victims)


def phase(cache: Cache, info: ReservationInfo) -> PhaseResult | None:
    bridge = next((bridge for bridge in info.bridges if bridge.closes_node), None)
    if not (info.node and bridge and info.shortfall):
        return None
    node, free = info.node.name, resources.free(info.node, closing.ahead_of(cache, bridge, info.node))
    free = {**free, **device_filter.unclaimed(cache, info.node, device_filter.tainted_for(info.node, info))}
    missing = amounts.describe(amounts.subtract(amounts.resources(info.shortfall), free))
    waits = f"pods have yet to free {missing}" if missing else "the room is about to be taken"
    return PhaseResult(Phase.WAITING, Reason.GATHERING, f"Keeping new pods off {node}: {waits}", node)
