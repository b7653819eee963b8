"""What a reservation has of devices at a moment. Claims are the truth: a hold only states an amount.

If a shared claim that the template names is allocated outside the reservation, that waits with
UnusableClaimTemplate, or is not Ready if it holds devices, until the claim's last pod has ended. A Booking
keeps its confirmation.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from dibs.api import Role
from dibs.model import amounts
from dibs.model.amounts import Amounts
from dibs.model.devices import requests
from dibs.model.devices.claims import Claim, ClaimStore, HeldDevice, Record
from dibs.model.devices.requests import Group
from dibs.model.pods import Pod

if TYPE_CHECKING:
    from dibs.model.reservation_info import ReservationInfo

P = TypeVar("P", bound=Pod)


class State(NamedTuple):
    """Where one device of a held claim's record is."""

    device: HeldDevice
    home: Claim  # the held claim
    node: str
    assigned: Claim | None  # the owner's claim, unless that has gone or has got other devices
    consumers: list[Pod]  # the pods that use the owner's claim, or are about to
    ours: bool  # one of these two claims has it allocated
    strangers: list[Claim]  # the others that have

    @property
    def handed_over(self) -> bool:
        """Whether the owner's claim has it."""
        return self.assigned is not None and self.assigned.allocated

    def lost(self, closed: bool) -> bool:
        """On a node that is closed, a device that no claim has is on its way from one to another."""
        if self.handed_over and self.consumers:
            return False
        return bool(self.strangers) or not (self.ours or closed)


def states(claims: ClaimStore, pods: Mapping[str, Pod], home: Claim, record: Record) -> list[State]:
    found = []
    for device in record.devices:
        having, claim = claims.having[device.id], claims.assigned(device)
        if claim and claim.key not in having and (claim.allocated or claim.deleting):
            claim = None
        own = {home.key, claim and claim.key}
        users = consumers(pods, claim, record.node, device.to.pod) if claim and device.to else []
        strangers = [each for key, each in having.items() if key not in own]
        found.append(State(device, home, record.node, claim, users, len(strangers) < len(having), strangers))
    return found


def consumers(pods: Mapping[str, Pod], claim: Claim, node: str, first: str) -> list[Pod]:
    """`first` is the pod for which dibs allocates the claim. It counts only once it is bound."""
    uids = dict.fromkeys([first, *(each["uid"] for each in claim.consumers)])
    live = (pod for pod in map(pods.get, uids) if pod and not pod.finished)
    return [pod for pod in live if pod.node == node or pod.uid != first]


class Held(NamedTuple):
    wanted: tuple[Group, ...] = ()
    idle: tuple[State, ...] = ()  # on the reservation's node, and used by no pod
    trouble: str = ""  # why an owner could not have all that is wanted there
    warning: str = ""
    lent: tuple[State, ...] = ()  # used by borrowers alone


def attribute(info: "ReservationInfo", held: Held, here: list[State]) -> "ReservationInfo":
    """The same, with the idle devices counted on one hold, and each used one on an owner or a borrower."""
    names = {*requests.amount(held.wanted), *(each.device.resource for each in here)}
    names.update(info.node.by_dra if info.node else ())
    occupants, uids = [], {pod.uid for pod in info.occupants}
    for pod in info.occupants:
        # The pods that share a claim have its devices once. An extended resource is among their requests.
        its = (s for s in here if next((p.uid for p in s.consumers if p.uid in uids), "") == pod.uid)
        its = (s for s in its if not pod.borrows or s in held.lent)  # Another pod may share its claim.
        by_class = {name: n for name, n in amount(its).items() if name.endswith(requests.OF_CLASS)}
        occupants.append(replace(pod, requests={**requests.without_classes(pod.requests), **by_class}))
    owners, borrowers = occupants[: len(info.owners)], occupants[len(info.owners) :]
    allocated = amounts.of(owners)
    remainder = amounts.left_of(info.amount, allocated)
    first = min(info.holds, key=lambda hold: hold.role is not Role.HOLD, default=None)
    idle = amounts.min_each(amount(held.idle), amounts.subtract(remainder, amounts.of(borrowers)))
    holds = [_stating(hold, names, idle if hold is first else {}) for hold in info.holds]
    return replace(
        info,
        owners=owners,
        borrowers=borrowers,
        holds=holds,
        allocated=allocated,
        remainder=remainder,
        devices=held,
    )


def amount(some: Iterable[State]) -> Amounts:
    return amounts.total({each.device.resource: amounts.ONE} for each in some)


def _stating(pod: P, names: set[str], devices: Amounts) -> P:
    return replace(pod, requests={**{k: v for k, v in pod.requests.items() if k not in names}, **devices})
