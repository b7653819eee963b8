"""Keeping the share that an owner gives up, when it leaves or is resized down. The same goes for a borrower.

Schedulers count the share until the kubelet reports it free. A bridge covers it from before that moment.
Owners that are leaving at the same time share a bridge, and so one hold. If some of them linger after others
have gone, those get a new bridge, which lets the old one give its hold.

That happens after 2 s, or as soon as an owner needs the room of those that have gone. Such a bridge has the
lowest priority, so that its wait evicts nobody.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from dibs.api import Purpose
from dibs.model import Cache, Placeholder, Pod, ReservationInfo, amounts, pods
from dibs.scheduling.actions import Action, AwaitWatch, Create, ReleaseBridge
from dibs.scheduling.context import Context
from dibs.scheduling.reservation import bridges, handover

# For so long, the room of an owner that has gone waits for that of the others under its bridge.
STRAGGLER_SECONDS = 2


def cover(cache: Cache, info: ReservationInfo, victims: list[Pod], now: float) -> Iterator[Create]:
    """Bridges for the owners that shrink or leave, and for the `victims` that dibs is about to evict."""
    if not (info.occupants and info.node and info.node.takes_holds):
        return
    lasting = (each for each in info.bridges if now < _split_at(cache, info, each))
    covered, together = {uid for bridge in lasting for uid in bridge.covers}, []
    for owner in info.occupants:
        if owner.surplus and not owner.leaving:
            yield from _cover_surplus(info, owner)
        matters = info.nominees or amounts.min_each(owner.requests, info.amount)
        if _goes(owner, victims) and owner.uid not in covered and matters:
            # A victim may yet stay, and devices come back one owner at a time.
            if owner.leaving and info.reservation.live and not info.node.devices_among(owner.requests):
                together.append(owner)
            else:
                coming = cache.assumed.owners_in(info.reservation.uid) if owner.borrows else ()
                yield replace(_bridge(info, [owner]), for_pods=tuple(pod.uid for pod in coming))
    if together:
        yield _bridge(info, together)


def _cover_surplus(info: ReservationInfo, owner: Pod) -> Iterator[Create]:
    mark = pods.surplus_of(owner.uid)
    have = amounts.of(each for each in info.bridges if mark in each.covers and not each.done_at)
    if share := amounts.subtract(amounts.min_each(owner.surplus, info.amount), have):
        bridge, seed = handover.create_bridge(info.reservation, [owner]), f"{mark} {owner.version}"
        yield replace(bridge, purpose=Purpose.RESIZE, requests=share, seed=seed, covers=(mark,))


def _bridge(info: ReservationInfo, owners: list[Pod]) -> Create:
    requests = amounts.of(owners)
    ports = (port for port in amounts.ports(info.amount) if amounts.clashes(port, requests))
    share = {**amounts.resources(requests), **dict.fromkeys(ports, amounts.ONE)}
    bridge = handover.create_bridge(info.reservation, owners)
    return replace(bridge, purpose=Purpose.DEPARTURE, requests=share)


def _goes(owner: Pod, victims: list[Pod]) -> bool:
    """The room of an owner that kube-scheduler has preempted is the preemptor's."""
    return (owner.leaving or any(victim.uid == owner.uid for victim in victims)) and not owner.preempted


def _split_at(cache: Cache, info: ReservationInfo, bridge: Placeholder) -> float:
    """When the owners that linger under a bridge need a new one. Never, while it has all or none of them."""
    if bridge.purpose is not Purpose.DEPARTURE or not info.reservation.live:
        return math.inf
    if len(_lingering(cache, bridge)) in (0, len(bridge.covers)):
        return math.inf
    is_needed = info.nominees or cache.assumed.by_holder[info.reservation.uid]
    return 0 if is_needed else bridge.created + STRAGGLER_SECONDS


def _lingering(cache: Cache, bridge: Placeholder) -> list[Pod]:
    return [pod for pod in bridges.covered(cache, bridge) if not pod.preempted]


def _has_all(cache: Cache, bridge: Placeholder) -> bool:
    return len(_lingering(cache, bridge)) == len(bridge.covers)


def next_split(cache: Cache, info: ReservationInfo, now: float) -> float:
    """Until then, room that a bridge keeps has no hold yet."""
    times = (_split_at(cache, info, bridge) for bridge in info.bridges)
    return min((each for each in times if now < each), default=math.inf)


def awaited(cache: Cache, info: ReservationInfo, bridge: Placeholder) -> list[Pod]:
    """The owners that have yet to give up the share which this bridge covers, and no later one does."""
    if bridge.purpose is Purpose.RESIZE:
        return [
            each for each in info.occupants if each.surplus and pods.surplus_of(each.uid) in bridge.covers
        ]
    owners = [pod for pod in bridges.covered(cache, bridge) if not pod.role and pod not in info.left_behind]
    if len(bridge.covers) == 1 or _has_all(cache, bridge):
        return owners
    if bridges.is_spent(cache, bridge):
        return []
    # After a restart, versions do not show which is the later bridge. It is the one that has lost no owner.
    later = (each for each in info.bridges if _has_all(cache, each) and not each.done_at)
    # Only the watch can tell that the later bridge came in time.
    relieved = {uid for each in later if cache.pods.has_watched(each.first_seen) for uid in each.covers}
    return [pod for pod in owners if not (pod.preempted or pod.uid in relieved)]


def wait(
    cache: Cache, bridge: Placeholder, owners: list[Pod], victims: list[Pod], ctx: Context
) -> Action | None:
    """Keep the bridge for as long as the share will come free under it."""
    intact = bridges.covered_node(cache, bridge)
    if bridge.purpose is Purpose.RESIZE:
        return None if intact else handover.release_bridge(bridge, ctx)
    if not (intact and any(_goes(owner, victims) for owner in owners)):
        return ReleaseBridge(bridge)
    newest = max(each.first_seen for each in cache.info(bridge.holder).bridges)
    may_be_relieved = len(bridge.covers) > len(owners) and not cache.pods.has_watched(newest)
    return AwaitWatch(newest) if may_be_relieved else None
