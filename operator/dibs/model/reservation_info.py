"""What one reservation has in the cluster at a moment, derived from its pods."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from dibs.api import Purpose, Role
from dibs.model import amounts
from dibs.model.amounts import Amounts
from dibs.model.devices.held import Held
from dibs.model.nodes import Node
from dibs.model.pods import PendingPlaceholder, PendingPod, Placeholder, Pod, placeholders
from dibs.model.reservations import Reservation

NO_DEVICES = Held()


@dataclass(slots=True, frozen=True)
class ReservationInfo:
    reservation: Reservation
    amount: Amounts
    node: Node | None
    owners: list[Pod]
    holds: list[Placeholder]  # bound on the node, whether kept yet or not
    asks: list[PendingPlaceholder]  # waiting for kube-scheduler
    preempting: list[PendingPlaceholder]  # asks that may evict
    moving: list[PendingPlaceholder]  # asks for the whole amount elsewhere
    top_ups: list[Placeholder]
    bridges: list[Placeholder]
    orphans: list[Placeholder]  # failed, or on another node
    used_by: Pod | None  # some pod that was bound as an owner, running or not
    allocated: Amounts
    remainder: Amounts
    nominees: list[PendingPod]  # the pods for which owners are being evicted, first served first
    left_behind: list[Pod]  # the owners of a member that has moved, which are still on an earlier node
    borrowers: list[Pod]
    former_borrowers: list[Pod]  # on a node that the reservation has left
    devices: Held = NO_DEVICES
    coming: Sequence[Pod] = ()  # the owners that are assumed into it, while it takes lent room back

    @property
    def kept(self) -> Amounts:
        return amounts.of(hold for hold in self.holds if hold.role is Role.HOLD)

    @property
    def has_room(self) -> bool:
        """Whether owners or borrowers use some of its room, or a hold keeps some."""
        return bool(self.owners or self.borrowers) or any(hold.role is Role.HOLD for hold in self.holds)

    @property
    def occupants(self) -> list[Pod]:
        return [*self.owners, *self.borrowers]

    @property
    def holds_and_borrowers(self) -> list[Pod]:
        """The pods that have the room which no owner uses."""
        return [*self.holds, *self.borrowers]

    @property
    def lent(self) -> Amounts:
        return amounts.min_each(amounts.of(self.borrowers), self.remainder)

    @property
    def unlent(self) -> Amounts:
        """The part of the remainder that no borrower has."""
        return (
            amounts.subtract(self.remainder, amounts.of(self.borrowers)) if self.borrowers else self.remainder
        )

    @property
    def is_regaining_room(self) -> bool:
        """Whether room is on its way into holds, or has come there with more than is reserved."""
        is_changing = any(bridge.purpose in (Purpose.DEPARTURE, Purpose.SWAP) for bridge in self.bridges)
        return is_changing or bool(amounts.subtract(amounts.of(self.holds), self.unlent))

    @property
    def all_owners(self) -> list[Pod]:
        return [*self.owners, *self.left_behind]

    @property
    def closes_node(self) -> bool:
        return any(bridge.closes_node for bridge in self.bridges)

    @property
    def unschedulable(self) -> str | None:
        """kube-scheduler's message, if it has found no node for the reservation's ask."""
        return next((ask.pending.message for ask in self.asks if ask.unschedulable), None)

    @property
    def shortfall(self) -> Amounts:
        return amounts.subtract(self.unlent, self.kept)

    @property
    def wanted(self) -> Amounts:
        """What holds should keep: the remainder and what waiting owners need beyond it, less what is lent."""
        if not (self.nominees or self.coming):
            return self.unlent
        waiting = {pod.uid: pod for pod in (*self.nominees, *self.coming)}.values()
        future = amounts.of([*(owner for owner in self.owners if not owner.leaving), *waiting])
        whole = amounts.max_each(self.remainder, amounts.subtract(amounts.resources(future), self.allocated))
        # What leaving borrowers have of the node need not be asked for, as their bridges bring it.
        return amounts.subtract(
            whole, amounts.max_each(self.lent, amounts.of(b for b in self.borrowers if b.leaving))
        )

    @property
    def covered(self) -> set[str]:
        return {uid for bridge in self.bridges for uid in bridge.covers}

    def ahead_of(self, pod: Pod, others: Iterable[Pod]) -> list[Pod]:
        """`others`, and the nominees that are served before this pod. No borrower is ahead of an owner."""
        earlier = takewhile(lambda each: each.uid != pod.uid and each.priority >= pod.priority, self.nominees)
        ahead = (each for each in (*earlier, *others) if each.uid != pod.uid and not each.borrows)
        return list({each.uid: each for each in ahead}.values())

    def emptied(self) -> "ReservationInfo":
        return replace(self, owners=[], allocated={}, remainder=self.amount)


def derive(
    reservation: Reservation,
    amount: Amounts,
    pods: Collection[Pod],
    nodes: Mapping[str, Node],
    nominees: list[PendingPod],
) -> ReservationInfo:
    own, users = placeholders(pods), [pod for pod in pods if not (pod.role or pod.borrows)]
    borrowers = [pod for pod in pods if pod.borrows and not pod.finished]
    node = _node_of(reservation, [*users, *borrowers, *(pod for pod in own if not pod.done_at)], nodes)

    def here(pod: Pod) -> bool:
        return node is not None and pod.node == node.name and not pod.finished

    holds = [pod for pod in own if pod.role is not Role.BRIDGE]
    usable = [pod for pod in holds if here(pod) or not (pod.node or pod.finished)]
    pending = (pod for pod in usable if isinstance(pod, PendingPlaceholder) and not pod.node)
    asks = [pod for pod in pending if pod.role is not Role.TOP_UP]
    allocated = amounts.of(owners := [*filter(here, users)])
    running = (pod for pod in users if pod.node in nodes and not pod.finished)
    return ReservationInfo(
        reservation=reservation,
        amount=amount,
        node=node,
        owners=owners,
        holds=[pod for pod in usable if pod.node and pod.role is not Role.TOP_UP],
        asks=[ask for ask in asks if not (ask.preempts or ask.replaces)],
        moving=[ask for ask in asks if ask.replaces],
        preempting=[ask for ask in asks if ask.preempts],
        top_ups=[pod for pod in usable if pod.role is Role.TOP_UP],
        bridges=[pod for pod in own if pod.role is Role.BRIDGE],
        orphans=[pod for pod in holds if pod.finished or (pod.node and not here(pod))],
        used_by=users[0] if users else None,
        allocated=allocated,
        remainder=amounts.left_of(amount, allocated),
        nominees=nominees,
        left_behind=[pod for pod in running if reservation.set and not here(pod)],
        borrowers=[*filter(here, borrowers)],
        former_borrowers=[pod for pod in borrowers if not here(pod)],
    )


def _node_of(reservation: Reservation, pods: list[Pod], nodes: Mapping[str, Node]) -> Node | None:
    """Its pods are on two nodes during a move, or if an ask is bound as gathering ends. What is kept wins."""
    present = [pod for pod in pods if pod.node in nodes and not pod.finished]
    replaced = {uid for pod in present for uid in pod.replaces}

    def left_behind(pod: Pod) -> bool:
        """An owner whose member has moved away, or whose node was deleted and has come back since."""
        if reservation.last_node in ("", pod.node):
            return False
        recorded = (owner.uid for owner in reservation.status.current_owners or ())
        return bool(reservation.set and pod.uid in recorded) or _joined_before(pod, nodes[pod.node])

    def rank(pod: Pod) -> tuple[bool, ...]:
        closes = isinstance(pod, Placeholder) and pod.closes_node
        return pod.uid in replaced, closes, pod.role is Role.ASK, pod.node != reservation.node

    anchors = [pod for pod in present if pod.role is not Role.TOP_UP and not left_behind(pod)]
    return nodes[min(anchors, key=rank).node] if anchors else None


def _joined_before(owner: Pod, node: Node) -> bool:
    """Whether the node was registered anew after the owner joined: by its adoption, or else its binding."""
    if owner.node_created:
        return owner.node_created != node.created
    return 0 < owner.bound_at <= node.created
