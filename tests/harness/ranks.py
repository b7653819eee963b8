"""The auditor's rule about the class dibs-owner: it protects no more than is reserved, and is no rank."""

from collections import defaultdict

from tests.harness.facts import total


def untidy(pods, reservations, nodes):
    """What must not be so once things are quiet."""
    present = [pod for pod in pods if not (pod.over or pod.leaving)]
    with_class = [pod for pod in present if pod.owner_class and pod.node]
    return [
        *_beyond_reservations([pod for pod in with_class if not pod.unprotected], reservations),
        *_outranking([pod for pod in with_class if pod.unprotected], present, nodes),
    ]


def _beyond_reservations(protected, reservations):
    by_reservation = defaultdict(list)
    for pod in protected:
        held = reservations.get(pod.holder)
        if not held or held.deleting or held.phase in ("Expired", "Failed"):
            yield f"outranks: {pod.name} is protected, and has no reservation"
        elif not pod.borrows:
            by_reservation[held.uid].append(pod)
    for uid, owners in by_reservation.items():
        held = reservations[uid]
        excess = total(owners) - held.amount
        if any(name in held.amount or "/" in name for name in excess):
            yield f"outranks: the protected owners of {held.name} exceed it by {dict(excess)}"


def _outranking(unprotected, present, nodes):
    for waiting in (pod for pod in present if pod.refused and pod.preempts and not pod.node):
        for node in filter(None, {pod.node: nodes.get(pod.node) for pod in unprotected}.values()):
            if node.taints or node.cordoned or not waiting.selector.items() <= node.labels.items():
                continue
            here = [pod for pod in present if pod.node == node.name]
            weaker = [pod for pod in here if pod in unprotected and pod.own_priority < waiting.priority]
            free = node.allocatable - total(here)
            if waiting.requests - free and not waiting.requests - free - total(weaker):
                yield f"outranks: {waiting.name} waits for {[pod.name for pod in weaker]}, of lower priority"
