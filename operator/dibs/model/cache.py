"""All that dibs knows of the cluster: a store for each kind, and what is derived from several of them."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, Final

from dibs.api import Json, Role
from dibs.model import (
    amounts,
    classes,
    equivalence,
    nodes,
    pod_groups,
    queues,
    reservation_info,
    signatures,
    storage,
    unreadable_pods,
    workloads,
)
from dibs.model.adoption_candidates import AdoptionCandidates
from dibs.model.amounts import Amounts
from dibs.model.assumed import AssumedPods, PlacedPods
from dibs.model.bookings import calendar
from dibs.model.bookings.records import Booking
from dibs.model.bookings.store import BookingStore
from dibs.model.chains import controllers
from dibs.model.chains.links import Chains
from dibs.model.config import Config
from dibs.model.daemon_pods import DaemonPods
from dibs.model.devices import aliases
from dibs.model.devices import requests as device_requests
from dibs.model.devices.cache import Devices
from dibs.model.devices.claims import Claim
from dibs.model.indexers import PodStore, ReservationStore, SetStore
from dibs.model.kueue.cache import Kueue
from dibs.model.maintenance import Maintenance, MaintenanceStore, claims_differ
from dibs.model.node_scans import NodeScans
from dibs.model.nodes import Node
from dibs.model.owner_matcher import Matcher
from dibs.model.pods import PendingPod, Placeholder, Pod
from dibs.model.reservation_info import ReservationInfo
from dibs.model.reservations import Reservation
from dibs.model.resource_quotas import ResourceQuotaStore
from dibs.model.sets import ReservationSet
from dibs.model.store import Store, changes, latest


class Cache:
    def __init__(self, config: Config, scan_batch: int | None = None) -> None:
        self.config: Final = config

        self.pods: Final[PodStore] = PodStore(self._parse_pod, config)
        self.reservations: Final = ReservationStore(config)
        self.sets: Final = SetStore()
        self.bookings: Final = BookingStore()
        self.queues: Final = Store(queues.parse)
        self.maintenance: Final = MaintenanceStore()
        self.nodes: Final[Store[Node]] = Store(self._parse_node)
        self.namespaces: Final = Store(classes.Namespace.parse)
        self.priority_classes: Final = Store(classes.PriorityClass.parse)
        self.runtime_classes: Final = Store(classes.RuntimeClass.parse)
        self.volume_claims: Final = storage.ClaimStore()
        self.volumes: Final = storage.VolumeStore()
        self.storage_classes: Final = Store(storage.StorageClass.parse)
        self.attach_limits: Final = Store(storage.AttachLimits.parse)
        self.daemon_sets: Final = Store(workloads.DaemonSet.parse)
        self.jobs: Final = Store(workloads.Workload.parse)
        self.stateful_sets: Final = Store(workloads.Workload.parse)
        self.resource_quotas: Final = ResourceQuotaStore()
        self.budgets: Final = classes.BudgetStore()
        self.pod_groups: Final = Store(pod_groups.Source.parse)
        self.group_workloads: Final = Store(pod_groups.Source.parse)

        self.devices: Final[Devices] = Devices(
            config.holds_namespace, self.pods, self.nodes, self.reservations, self._outdate
        )

        self.kueue: Final = Kueue(self.pods, self.sets)
        self.chains: Final = Chains(self.pods, self.jobs, self.stateful_sets)
        self.chains.follow(
            (*map(controllers.Controller.parse, config.extra_controllers), *controllers.WATCHED)
        )

        self.calendar: Final = calendar.Calendar()
        self.matcher: Final = Matcher()
        self.equivalent: Final = equivalence.Classes(self._signature_of)
        self.scans: Final = NodeScans(self.nodes, scan_batch)
        self.daemon_pods: Final = DaemonPods(self.pods, self.daemon_sets, self.nodes, self.scans)
        self.placed: Final = PlacedPods()
        self.adoptable: Final = AdoptionCandidates(self.placed.in_namespace, self.reservations)
        self.last_admitted: Final[dict[str, Placeholder]] = {}  # by reservation: its latest ask or hold
        self.device_aliases: aliases.Aliases = {}
        self._infos: dict[str, ReservationInfo] = {}

        # What the controllers have decided or found out.
        self.assumed: Final = AssumedPods(self.placed, self._assumed_changed)
        self.admissions: Final = queues.Admissions()
        self._refusal = ""
        self.tolerates_extended = True  # whether admission runs ExtendedResourceToleration

        self.pods.listeners.append(self._pod_changed)
        self.reservations.listeners.append(self._reservation_changed)
        self.sets.listeners.append(self._set_changed)
        self.bookings.listeners.append(self._booking_added)
        self.nodes.listeners.append(self._node_changed)
        for requests in (self.sets, self.bookings):
            requests.listeners.append(self._note_restore)
        self.maintenance.listeners.append(self._maintenance_changed)
        self.queues.listeners.append(self._follow_aliases)
        self.devices.classes.listeners.append(self._follow_aliases)
        self.devices.claims.listeners.append(self._claim_changed)
        self.runtime_classes.listeners.append(lambda *_: self._outdate(*self._infos))
        self.jobs.listeners.append(self._job_changed)
        # Last, as it may change other pods.
        self.pods.listeners.append(self.chains.pod_changed)

    @property
    def stores(self) -> list[Store[Any]]:
        return [*(each for each in vars(self).values() if isinstance(each, Store)), *self.devices.stores]

    @property
    def refusal(self) -> str:
        """The error of the last dry run of a hold or a bridge. Empty if that passed."""
        return self._refusal

    def record_refusal(self, refusal: str) -> None:
        self._refusal = refusal

    def info(self, uid: str) -> ReservationInfo:
        if (found := self._infos.get(uid)) is None:
            reservation, own = self.reservations[uid], self.pods.of_holder[uid].values()
            nominees = [self.pods.waiting[each] for each in reservation.nominees if each in self.pods.waiting]
            found = reservation_info.derive(
                reservation, self.with_share(reservation), own, self.nodes, nominees
            )
            if uid in self.reservations.lending and found.is_regaining_room:
                found = replace(found, coming=self.assumed.owners_in(uid))
            self._infos[uid] = found = self.devices.of_info(found)
        return found

    def amount(self, reservation: Reservation) -> Amounts:
        spec, requests = reservation.template.spec, reservation.template.requests
        if spec.get("resourceClaims"):
            requests = {**requests, **device_requests.amount(self.devices.wanted(reservation).groups)}
        runtime = None if spec.get("overhead") else self.runtime_classes.get(spec.get("runtimeClassName", ""))
        return amounts.total([requests, runtime.overhead]) if runtime else requests

    def share(self, reservation: Reservation) -> Amounts:
        """The CPU and memory that come with the devices of a Booking's member."""
        slot, rsvset = reservation.slot, self.sets.get(reservation.set)
        tasks = rsvset.tasks if rsvset and rsvset.booking and slot else ()
        return next(
            (task.member.share for task in tasks if slot and task.name == slot.task), reservation.share
        )

    def with_share(self, reservation: Reservation) -> Amounts:
        """What the reservation holds of a node. Limits and protection go by its `amount` alone."""
        amount, share = self.amount(reservation), self.share(reservation)
        return amounts.total([amount, share]) if share else amount

    def in_queue_terms(self, amount: Amounts) -> Amounts:
        """The amount as it counts against limits, in which a device may have another name."""
        return aliases.applied(self.device_aliases, amounts.resources(amount))

    def signature(self, pod: PendingPod) -> Hashable:
        return signatures.of(pod, self.placed.repelled_keys)

    def nodes_under(self, maintenance: Maintenance) -> Mapping[str, Node]:
        """The nodes that a maintenance window covers, by name."""
        key = "covered by", maintenance.node_names, maintenance.selector
        return self.scans.of(key, lambda node: node if maintenance.covers(node) else None, at_once=True)

    def follow_set(self, uid: str) -> None:
        """Make the calendar say what is stored of this set."""
        rsvset = self.sets.get(uid)
        counts = rsvset and not self.is_leftover(rsvset)
        entry = calendar.entry_of(rsvset, bool(self.pods.of_set[uid])) if rsvset and counts else None
        self.calendar.put(uid, entry and entry._replace(total=self.in_queue_terms(entry.total)))

    def is_leftover(self, rsvset: ReservationSet) -> bool:
        """Whether the set comes from a backup, and belongs to a Booking of the cluster that was."""
        return bool(rsvset.booking) and rsvset.booking not in self.bookings and rsvset.unanswered

    def _booking_added(self, old: Booking | None, new: Booking | None) -> None:
        if new and not old and new.uid in self.sets.of_booking:
            self.follow_set(self.sets.of_booking[new.uid].uid)

    def _follow_aliases(self, *_: object) -> None:
        limited = {name for queue in self.queues.values() for name in queue.limit}
        if (current := aliases.of(self.devices.classes.values(), limited)) != self.device_aliases:
            self.device_aliases = current
            for uid in list(self.calendar.entries):
                self.follow_set(uid)

    def _parse_pod(self, raw: Json) -> Pod:
        pod = unreadable_pods.parse(raw, self.config.holds_namespace)
        return self.devices.of_pod(self.chains.with_ancestors(pod))

    def _parse_node(self, raw: Json) -> Node:
        return self.devices.of_node(nodes.parse(raw, self.config.gpu_model_label))

    def _signature_of(self, uid: str) -> Hashable:
        return equivalence.signature(self.info(uid), self.assumed.by_holder[uid].values())

    def _outdate(self, *holders: str) -> None:
        for uid in holders:
            self._infos.pop(uid, None)
            self.equivalent.outdate(uid)

    def _assumed_changed(self, holder: str) -> None:
        if holder in self.reservations.lending:
            self._infos.pop(holder, None)
        self.equivalent.outdate(holder)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and (new is None or new.node or new.deleting or new.finished):
            self.assumed.forget(old.uid)
        for pod, present in changes(old, new):
            self._outdate(pod.holder, self.reservations.nominated_in.get(pod.uid, ""))
            if node := pod.node or pod.nominated:
                self.scans.touch(node)
            if pod.node and not pod.finished:
                self.placed.put(pod, present)
                self.adoptable.put(pod, present)
            elif not present:
                self.matcher.remove_waiting(pod)
            elif pod.uid in self.pods.waiting:
                self.matcher.add_waiting(pod)
        for joined in {each.membership.set for each in (old, new) if each and each.membership}:
            if joined in self.sets and self.sets[joined].ended:
                self.follow_set(joined)
        if isinstance(new, Placeholder) and new.role in (Role.ASK, Role.HOLD) and not old:
            self.last_admitted[new.holder] = new
        elif old and old.role and not new and old.holder not in self.reservations:
            self.last_admitted.pop(old.holder, None)

    def _reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        uid = latest(old, new).uid
        self._infos.pop(uid, None)
        if old:
            self.equivalent.remove(old)
            self.matcher.remove(uid, old.rules)
        if new is None:
            self.last_admitted.pop(uid, None)
        elif new.live:
            self.matcher.add(uid, new.rules)
            self.equivalent.add(new)
            for nominee in new.nominees:
                self.assumed.proposed.pop(nominee, None)
        self.adoptable.follow(uid, new)
        # Whether a pod is an owner, or the hold of a Ready member, depends on its reservation.
        for pod in self.pods.of_holder[uid].values():
            if pod.node and not pod.finished:
                self.scans.touch(pod.node)
                self.adoptable.put(pod, True)

    def _set_changed(self, old: ReservationSet | None, new: ReservationSet | None) -> None:
        self.follow_set(uid := latest(old, new).uid)
        if reshaped := (old.shares if old else {}) != (new.shares if new else {}):
            self._outdate(*self.reservations.members[uid])
        if reshaped or (old and (old.schedule, old.deadline)) != (new and (new.schedule, new.deadline)):
            # How much of their nodes its members and owners keep, and for how long.
            nodes = [each.node for each in self.reservations.members[uid].values()]
            for node in {*nodes, *(pod.node for pod in self.pods.of_set[uid].values())}:
                self.scans.touch(node)

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        for node in self.devices.nodes_affected(old, new):
            self.scans.touch(node)

    def _note_restore(self, _: object, new: Booking | ReservationSet | None) -> None:
        self.calendar.restored_at = max(self.calendar.restored_at, new.place.restored_at if new else 0)

    def nodes_of_job(self, job: workloads.Workload) -> set[str]:
        here = self.placed.in_namespace[job.namespace].values()
        return {pod.node for pod in here if workloads.job_of(self.jobs, pod) is job}

    def _job_changed(self, old: workloads.Workload | None, new: workloads.Workload | None) -> None:
        if new and new.deadline != (old.deadline if old else 0):
            for node in self.nodes_of_job(new):
                self.scans.touch(node)

    def _maintenance_changed(self, old: Maintenance | None, new: Maintenance | None) -> None:
        if claims_differ(old, new):
            for window, _ in changes(old, new):
                for node in filter(window.covers, self.nodes.values()):
                    self.scans.touch(node.name)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and not new:
            self.maintenance.forget_node(old.name)
        if (node := new or old) and old != new:
            self.scans.touch(node.name)
            self._outdate(*(pod.holder for pod in self.pods.on_node[node.name].values()))
