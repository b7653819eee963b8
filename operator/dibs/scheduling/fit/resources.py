"""Room on one node. kube-scheduler grants it; these checks only keep dibs from asking or acting in vain."""

from collections.abc import Collection, Iterable, Mapping

from dibs.api import Role
from dibs.model import Amounts, Cache, Node, Pod, amounts
from dibs.scheduling.fit import reasons
from dibs.scheduling.fit.reasons import UnfitReason


def occupants(cache: Cache, node: Node, without: Iterable[Pod] = ()) -> list[Pod]:
    """The pods that the node's kubelet counts, which bridges are not."""
    gone = {pod.uid for pod in without}
    here = cache.pods.on_node[node.name].values()
    return [pod for pod in here if pod.role is not Role.BRIDGE and pod.uid not in gone]


def free(node: Node, pods: Collection[Pod]) -> Amounts:
    return amounts.subtract(node.capacity, amounts.load(pods))


def lacking(needs: Amounts, left: Amounts) -> UnfitReason | None:
    for name, value in sorted(amounts.resources(needs).items()):
        if value > left.get(name, 0):
            return reasons.short(name, value, left.get(name, 0))
    return None


def shortage(node: Node, pods: Collection[Pod], needs: Amounts) -> UnfitReason | None:
    """Why one more pod of this size does not fit beside these."""
    return shortage_beside(node, amounts.load(pods), needs)


def shortage_beside(node: Node, used: Amounts, needs: Amounts) -> UnfitReason | None:
    for port in amounts.ports(needs):
        if amounts.clashes(port, used):
            return UnfitReason("with the host port in use", port)
    return lacking({**needs, "pods": amounts.ONE}, amounts.subtract(node.capacity, used))


def covers(reserved: Amounts, pods: Collection[Pod]) -> bool:
    """Whether these pods are together within a reservation's shape.

    They need no more than it has of what it reserves, and no device that it lacks. CPU and memory that it
    does not name come from the node, but only for a pod that uses something of the reservation.
    """
    for pod in pods:
        if pod.requests and reserved.keys().isdisjoint(pod.requests):
            return False
    return all(
        value <= reserved[name] if name in reserved else "/" not in name
        for name, value in amounts.resources(amounts.of(pods)).items()
    )


def how_many(node: Node, used: Amounts, needs: Amounts) -> int:
    """How many more pods of this size fit."""
    if shortage_beside(node, used, needs):
        return 0
    free, one = amounts.subtract(node.capacity, used), {**needs, "pods": amounts.ONE}
    return 1 if amounts.ports(needs) else min(free[name] // value for name, value in one.items())


def nodes_for(cache: Cache, needs: Amounts) -> Mapping[str, Node]:
    """The nodes that have room for one more pod of this size."""
    return cache.scans.of(
        ("room", frozenset(needs.items())),
        lambda node: None if shortage_beside(node, cache.pods.used(node.name), needs) else node,
    )
