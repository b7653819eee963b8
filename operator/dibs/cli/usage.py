"""The report of `dibs top`: how much of each reservation and node is used, held idle and neither."""

from collections.abc import Iterable

from dibs.api import quantities
from dibs.api.names import Json
from dibs.model import amounts, holding
from dibs.model.amounts import Amounts
from dibs.model.holding import Holding
from dibs.model.nodes import Node
from dibs.model.reservations import Reservation
from dibs.model.state import State
from dibs.scheduling import room, status


def report(state: State, namespace: str | None = None) -> Json:
    """With a namespace, only the reservations that its pods could own, and their nodes."""
    live = [each for each in state.reservations.values() if each.live and _open_to(each, namespace)]
    holdings = [state.holding(each.uid) for each in sorted(live, key=lambda each: each.name)]
    nodes = {held.node.name for held in holdings if held.node} if namespace else state.nodes
    return {
        "reservations": [_of_reservation(held) for held in holdings],
        "nodes": [_of_node(state, state.nodes[name]) for name in sorted(nodes)],
    }


def _open_to(reservation: Reservation, namespace: str | None) -> bool:
    return not namespace or any(set(rule.namespaces) <= {namespace} for rule in reservation.rules)


def _shares(resources: Iterable[str], **parts: Amounts) -> Json:
    return {
        name: {part: quantities.show(name, stated.get(name, 0)) for part, stated in parts.items()}
        for name in sorted(resources, key=lambda name: ("/" in name, name))
    }


def _of_reservation(held: Holding) -> Json:
    reservation = held.reservation
    return {
        "name": reservation.name,
        "phase": reservation.phase,
        "reason": reservation.condition("Ready").get("reason", ""),
        "node": held.node.name if held.node else "",
        "owners": len(held.owners),
        "expiresAt": status.instant(reservation.deadline) if reservation.deadline else None,
        "resources": _shares(
            amounts.resources(held.amount),
            total=held.amount,
            used=held.allocated,
            held=amounts.least(held.kept, held.remainder),
            missing=held.shortfall,
        ),
    }


def _of_node(state: State, node: Node) -> Json:
    pods = room.occupants(state, node)
    idle = holding.requests(pod for pod in pods if pod.duty)
    shown = [
        name
        for name, whole in node.allocatable.items()
        if whole and (name in ("cpu", "memory") or "/" in name or name in idle)
    ]
    used = holding.requests(pod for pod in pods if not pod.duty)
    return {
        "name": node.name,
        "trouble": node.trouble,
        "resources": _shares(shown, total=node.allocatable, used=used, held=idle, free=room.free(node, pods)),
    }
