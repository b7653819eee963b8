"""Keeping the share that an owner gives up, when it leaves or is resized down.

Schedulers count the share until the kubelet reports it free. A bridge covers it from before that moment.
"""

from collections.abc import Iterator
from dataclasses import replace

from dibs.api import Purpose
from dibs.model import Cache, Placeholder, Pod, ReservationInfo, amounts, pods
from dibs.scheduling.actions import Action, Create, ReleaseBridge
from dibs.scheduling.context import Context
from dibs.scheduling.reservation import handover


def cover(info: ReservationInfo, victims: list[Pod]) -> Iterator[Create]:
    """Bridges for the owners that shrink or leave, and for the `victims` that dibs is about to evict."""
    reservation, covered = info.reservation, info.covered
    for owner in info.owners if info.node and info.node.takes_holds else ():
        if owner.surplus and not owner.leaving:
            mark = pods.surplus_of(owner.uid)
            have = amounts.of(each for each in info.bridges if mark in each.covers and not each.done_at)
            if share := amounts.subtract(amounts.min_each(owner.surplus, info.amount), have):
                bridge, seed = handover.create_bridge(reservation, [owner]), f"{mark} {owner.version}"
                yield replace(bridge, purpose=Purpose.RESIZE, requests=share, seed=seed, covers=(mark,))
        matters = info.nominees or amounts.min_each(owner.requests, info.amount)
        if _goes(owner, victims) and owner.uid not in covered and matters:
            ports = (port for port in amounts.ports(info.amount) if amounts.clashes(port, owner.requests))
            share = {**amounts.resources(owner.requests), **dict.fromkeys(ports, amounts.ONE)}
            bridge = handover.create_bridge(reservation, [owner])
            yield replace(bridge, purpose=Purpose.DEPARTURE, requests=share)


def _goes(owner: Pod, victims: list[Pod]) -> bool:
    """The room of an owner that kube-scheduler has preempted is the preemptor's."""
    return (owner.leaving or any(victim.uid == owner.uid for victim in victims)) and not owner.preempted


def awaited(cache: Cache, info: ReservationInfo, bridge: Placeholder) -> Pod | None:
    """The owner that has yet to give up the share which this bridge covers."""
    if bridge.purpose is Purpose.RESIZE:
        return next((o for o in info.owners if o.surplus and pods.surplus_of(o.uid) in bridge.covers), None)
    owners = (pod for pod in handover.covered(cache, bridge) if not pod.role)
    return next((pod for pod in owners if pod not in info.left_behind), None)


def wait(cache: Cache, bridge: Placeholder, owner: Pod, victims: list[Pod], ctx: Context) -> Action | None:
    """Keep the bridge for as long as the share will come free under it."""
    intact = handover.covered_node(cache, bridge)
    if bridge.purpose is Purpose.RESIZE:
        return None if intact else handover.release_bridge(bridge, ctx)
    return None if intact and _goes(owner, victims) else ReleaseBridge(bridge)
