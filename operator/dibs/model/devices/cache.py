"""DRA's stores, and what they add to the cache's nodes, waiting pods and reservations."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any, Final, NamedTuple, TypeVar

from dibs.model import amounts
from dibs.model.amounts import Amounts
from dibs.model.devices import held, requests, slices
from dibs.model.devices.claims import Claim, ClaimStore, ClaimTemplate
from dibs.model.devices.held import Held, State
from dibs.model.devices.pod_claims import PodClaim
from dibs.model.devices.requests import Group
from dibs.model.devices.stock import Selections, Selectors
from dibs.model.devices.taints import TaintRule
from dibs.model.index import Index
from dibs.model.indexers import PodStore, ReservationStore
from dibs.model.nodes import Node
from dibs.model.pods import Pod, shared
from dibs.model.reservation_info import ReservationInfo
from dibs.model.reservations import Reservation
from dibs.model.store import Store, changes, latest

P = TypeVar("P", bound=Pod)


class Wanted(NamedTuple):
    groups: tuple[Group, ...] = ()
    error: str = ""  # why a template's claims cannot be reserved


class Devices:
    def __init__(
        self,
        holds_namespace: str,
        pods: PodStore,
        nodes: Store[Node],
        reservations: ReservationStore,
        outdate: Callable[..., None],
    ) -> None:
        self.claims: Final = ClaimStore(holds_namespace)
        self.templates: Final = Store(ClaimTemplate.parse)
        self.classes: Final = Store(slices.DeviceClass.parse)
        self.slices: Final = slices.SliceStore()
        self.taint_rules: Final = Store(TaintRule.parse)
        # By the key of a claim or a template: the waiting pods and the reservations that name it.
        self.named_by: Final[Index[str, None]] = Index()
        self._selections: Final[Selections] = Index()
        self._served: dict[str, Selectors] = {}
        self._pods, self._nodes, self._outdate = pods, nodes, outdate
        pods.listeners.append(self._pod_changed)
        reservations.listeners.append(self._reservation_changed)
        self.claims.listeners.append(self._claim_changed)
        self.templates.listeners.append(self._template_changed)
        self.slices.listeners.append(lambda old, new: self._rejoin([latest(old, new).node]))
        self.classes.listeners.append(self._class_changed)
        self.taint_rules.listeners.append(self._taint_rule_changed)

    @property
    def stores(self) -> list[Store[Any]]:
        return [self.claims, self.templates, self.classes, self.slices]

    def of_node(self, node: Node) -> Node:
        own = self.slices.on_node[node.name].values()
        return slices.with_devices(node, own, self._served, self._selections, self.taint_rules.values())

    def of_pod(self, pod: P) -> P:
        """A waiting pod, with its claims as they are now, and with the devices they lack as requests."""
        if pod.node or pod.role or not (pod.pending and pod.pending.resource_claims):
            return pod
        claims = tuple(map(self._resolved, pod.pending.resource_claims))
        lacking = requests.amount(unallocated(claims))
        asked = shared({**requests.without_classes(pod.requests), **lacking})
        return replace(pod, requests=asked, pending=replace(pod.pending, resource_claims=claims))

    def with_claims(self, pods: Collection[Pod]) -> Amounts:
        """What bound pods request, with the devices of their claims. A shared claim counts once."""
        claims = {claim.key: claim for pod in pods for claim in self._claims_of(pod)}
        devices = requests.amount(group for claim in claims.values() for group in claim.granted.groups)
        return amounts.resources({**amounts.of(pods), **devices})

    def allocated_to(self, pod: Pod) -> Amounts:
        """Return the devices that a bound pod has on its node, each under a name of its own."""
        if not (self.claims.of_consumer[pod.uid] and (node := self._nodes.get(pod.node))):
            return {}
        return {
            f"{claim.class_of(device)}{requests.OF_CLASS}{requests.ALLOCATED}{device}": amounts.ONE
            for claim in self._claims_of(pod)
            for device in claim.devices
            if device in node.devices
        }

    def _claims_of(self, pod: Pod) -> Iterable[Claim]:
        """The claim that is made for an extended resource would count that a second time."""
        node = self._nodes.get(pod.node)
        is_counted = node and node.serves_by_dra(requests.without_classes(pod.requests))
        return () if is_counted else self.claims.of_consumer[pod.uid].values()

    def _resolved(self, named: PodClaim) -> PodClaim:
        if claim := self.claims.get(named.key):
            allocation = repr(claim.node_terms) if claim.allocated else ""
            return replace(named, spec=claim.spec, exists=True, allocation=allocation, holder=claim.holder)
        template = None if named.shared else self.templates.get(named.source)
        return replace(named, spec=template and template.spec, exists=False, allocation="", holder="")

    def wanted(self, reservation: Reservation) -> Wanted:
        """While it holds devices, a new claim template of the same name changes nothing."""
        for _, record in self.claims.held(reservation.uid)[:1]:
            return Wanted(record.wanted)
        return self._from_templates(reservation)

    def by_selection(self, reservation: Reservation, amount: Amounts) -> Amounts:
        """Return the reservation's amount, with the devices of its claims as a node's timeline names them."""
        if not reservation.template.pending.resource_claims:
            return amount
        return {**requests.without_classes(amount), **requests.by_selection(self.wanted(reservation).groups)}

    def _from_templates(self, reservation: Reservation) -> Wanted:
        groups: list[Group] = []
        for named in distinct(reservation.template.pending.resource_claims):
            about = f"{named.source_kind} {named.source}"
            if not self.templates.listed:
                return Wanted(error=f"dibs cannot read {about}: that needs resource.k8s.io/v1")
            if (template := (self.claims if named.shared else self.templates).get(named.source)) is None:
                return Wanted(error=f"{about} does not exist")
            if cause := template.spec.unsupported:
                return Wanted(error=f"{about} uses {cause}, which dibs cannot reserve")
            groups += template.spec.groups
        if cause := requests.too_many(groups):
            return Wanted(error=f"Its claims ask for {cause}")
        return Wanted(requests.merged(groups))

    def in_use(self, reservation: Reservation) -> str:
        """Why a claim that its owners share could take none of the reserved devices, if so."""
        for named in reservation.template.pending.resource_claims:
            claim = self.claims.get(named.source) if named.shared else None
            if claim and claim.allocated and claim.holder != reservation.uid:
                return (
                    f"ResourceClaim {claim.key} has devices from elsewhere, and can take no reserved ones "
                    "until the last pod that uses it has ended"
                )
        return ""

    def states(self, holder: str) -> list[State]:
        """Of all the devices in its held claims' records."""
        found = (held.states(self.claims, self._pods, *each) for each in self.claims.held(holder))
        return [state for some in found for state in some]

    def closed(self, holder: str, node: str) -> bool:
        return any(pod.node == node and not pod.finished for pod in self._pods.closing[holder].values())

    def of_info(self, info: ReservationInfo) -> ReservationInfo:
        reservation, node = info.reservation, info.node
        by_dra = node and not node.by_dra.keys().isdisjoint(info.amount)
        if not (by_dra or reservation.template.pending.resource_claims or self.claims.held(reservation.uid)):
            return info
        wanted, here = self.wanted(reservation), []
        if node:
            closed = self.closed(reservation.uid, node.name)
            here = [s for s in self.states(reservation.uid) if s.node == node.name and not s.lost(closed)]
        sound = [s for s in here if node and not s.device.flaw(node)]
        idle = tuple(s for s in sound if not s.consumers)
        lent = tuple(s for s in sound if s.consumers and all(pod.borrows for pod in s.consumers))
        trouble = (
            wanted.error or self.in_use(reservation) or (_trouble(node, wanted.groups, here) if node else "")
        )
        now = self._from_templates(reservation)
        warning = "" if now == wanted else REPLACED
        return held.attribute(info, Held(wanted.groups, idle, trouble, warning, lent), here)

    def nodes_affected(self, old: Claim | None, new: Claim | None) -> set[str]:
        """Return the nodes on which this change of a claim frees devices, or gives some to a pod."""
        if (old and (old.results, old.consumers)) == (new and (new.results, new.consumers)):
            return set()
        terms = (term for claim, _ in changes(old, new) for term in claim.node_terms or ())
        fields = (field for term in terms for field in term.get("matchFields") or ())
        return {name for field in fields for name in field["values"]} & self._nodes.keys()

    def holders_of(self, claim: Claim) -> set[str]:
        """Those to whom a change of this claim matters."""
        recording = (each for device in claim.devices for each in self.claims.recording[device].values())
        return {claim.holder, *(each.holder for each in recording)} - {""}

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod, present in changes(old, new):
            if pod.pending and not (pod.node or pod.role):
                self._index(pod, present)

    def _reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        for each, present in changes(old, new):
            self._index(each.template, present)

    def _index(self, pod: Pod, present: bool) -> None:
        for named in pod.pending.resource_claims if pod.pending else ():
            self.named_by.put(named.key or named.source, pod.uid, None, present)

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        for claim, present in changes(old, new):
            self._outdate(*self.holders_of(claim))
            if claim.stands_alone:
                self._index_selections(f"claim {claim.key}", claim.spec, present)
        self._refresh(latest(old, new).key)

    def _template_changed(self, old: ClaimTemplate | None, new: ClaimTemplate | None) -> None:
        for template, present in changes(old, new):
            self._index_selections(template.key, template.spec, present)
        self._refresh(latest(old, new).key)

    def _index_selections(self, source: str, spec: requests.Spec, present: bool) -> None:
        for group in spec.groups:
            for name in requests.selection_names(group):
                self._selections.put(name, source, group, present and requests.SELECTION in name)

    def _class_changed(self, *_: object) -> None:
        if (served := slices.selectors_by_resource(self.classes)) != self._served:
            self._served = served
            self._rejoin(list(self.slices.on_node))

    def _taint_rule_changed(self, old: TaintRule | None, new: TaintRule | None) -> None:
        rules = [rule for rule, _ in changes(old, new)]
        self._rejoin(
            {part.node for part in self.slices.values() for rule in rules if rule.reaches(part.pool)}
        )

    def _refresh(self, key: str) -> None:
        for uid in list(self.named_by[key]):
            if pod := self._pods.get(uid):
                self._pods.put(uid, self.of_pod(pod))
            else:
                self._outdate(uid)

    def _rejoin(self, names: Iterable[str]) -> None:
        for node in filter(None, map(self._nodes.get, names)):
            if (new := self.of_node(node)) != node:
                self._nodes.put(node.name, new)


REPLACED = (
    "One of its ResourceClaimTemplates or ResourceClaims has been deleted or replaced. It keeps the devices "
    "that it has, until it is deleted and applied again"
)


def distinct(claims: Iterable[PodClaim]) -> Iterable[PodClaim]:
    """Two entries can name the same claim."""
    return {each.source if each.shared else place: each for place, each in enumerate(claims)}.values()


def unallocated(claims: Iterable[PodClaim]) -> list[Group]:
    specs = (each.spec for each in distinct(claims) if each.spec and not each.allocation)
    return [group for spec in specs for group in spec.groups]


def _trouble(node: Node, wanted: tuple[Group, ...], here: list[State]) -> str:
    for each in here:
        if flaw := each.device.flaw(node):
            return f"Device {each.device.id} {flaw}"
        if each.strangers:
            return f"Device {each.device.id} is allocated to claim {each.strangers[0].key} too"
    for group in (each for each in wanted if each.constraints):
        kinds = {need.kind for need in requests.needs(group)}
        if len({each.home.key for each in here if each.device.kind in kinds}) > 1:
            return f"A device on {node.name} was replaced, so the claim's constraints may no longer hold"
    return ""
