"""Getting a window's devices on the node that its member has closed.

A pod's requests keep no device, so such a bridge also has anti-affinity to every pod but dibs's own, and
dibs's asks for devices keep away from it. Devices that come free then stay free. Once there are enough, the
member makes the one kind of ask that passes the bridge, and kube-scheduler allocates them.

The window before gives its devices up once kube-scheduler has answered an ask that is newer than that bridge.
"""

from dibs.api import Role
from dibs.model import Amounts, Cache, Node, Placeholder, Pod, ReservationInfo, amounts
from dibs.model.devices import requests
from dibs.scheduling.actions import Action, Create, Delete
from dibs.scheduling.capacity import room
from dibs.scheduling.context import Context
from dibs.scheduling.drain import closing
from dibs.scheduling.fit import resources
from dibs.scheduling.reservation import asks, placement


def advance(cache: Cache, info: ReservationInfo, bridge: Placeholder, ctx: Context) -> Action | None:
    """Return the next step for the member's asks, under a bridge that it keeps."""
    member, node = info.reservation, cache.nodes.get(bridge.node)
    share = amounts.min_each(bridge.requests, placement.lacks(info))
    if node is None or bridge.done_at or not (devices := node.devices_among(share)):
        return None
    for ask in info.asks:
        if ask.first_seen < bridge.first_seen:
            return Delete(ask)  # Only the answer to a newer one shows that kube-scheduler knows the bridge.
    is_free = ctx.now >= ctx.settled_at and _is_free(cache, bridge, node, share)
    for ask in info.asks:
        passes = bridge.uid in ask.for_pods
        return Delete(ask) if ask.unschedulable and passes != is_free else None
    if not is_free:
        return None
    like = asks.only_at(node.name, asks.as_admitted(cache, member).spec["tolerations"])
    priority = asks.priority(cache, member)
    return Create(Role.ASK, member, bridge.uid, devices, like, priority=priority, for_pods=(bridge.uid,))


def awaits_scheduler(info: ReservationInfo) -> bool:
    """Return whether kube-scheduler may not know the member's bridge yet.

    It learns of pods and of claims in no fixed order, so a device that comes free until then can be lost.
    """
    if not (info.node and info.node.devices_among(placement.lacks(info))):
        return False
    answered = max((ask.first_seen for ask in info.asks if ask.unschedulable), default=0)
    return any(bridge.closes_node and bridge.first_seen > answered for bridge in info.bridges)


def wanted_by(cache: Cache, bridges: list[Placeholder], node: Node) -> Amounts:
    """Return the devices that these bridges still wait for, under their names on a node's timeline."""
    wanted = []
    for member in filter(None, (cache.reservations.get(bridge.holder) for bridge in bridges)):
        lacking = placement.lacks(cache.info(member.uid))
        for name, whole in node.devices_among(room.shape(cache, member)).items():
            wanted.append({name: min(whole, lacking.get(requests.class_resource(name), 0))})
    return {name: value for name, value in amounts.total(wanted).items() if value}


def fits_beside(cache: Cache, node: Node, pods: list[Pod], wanted: Amounts) -> bool:
    """Return whether the node would have these devices, if only these pods and holds kept theirs."""
    if not (wanted and node.stock):
        return not wanted
    claims = cache.devices.claims
    used = [claim for pod in pods for claim in claims.of_consumer[pod.uid].values()]
    held = [claim for pod in pods if pod.role for claim, _ in claims.held(pod.holder)]
    taken = frozenset(device for claim in used + held for device in claim.devices)
    return bool(node.stock.without(taken).how_many({}, wanted, 1))


def _is_free(cache: Cache, bridge: Placeholder, node: Node, share: Amounts) -> bool:
    """Return whether the node has the whole share, once the bridges that are served first have theirs."""
    rest = amounts.subtract(share, node.devices_among(share))
    if node.stock is None or resources.shortage(node, closing.ahead_of(cache, bridge, node), rest):
        return False
    waiting = closing.waiting_on(cache, node.name)
    free = node.stock.without(frozenset(name for name in node.devices if cache.devices.claims.having[name]))
    ahead = wanted_by(cache, waiting[: waiting.index(bridge)], node)
    return bool(free.how_many(ahead, wanted_by(cache, [bridge], node), 1))
