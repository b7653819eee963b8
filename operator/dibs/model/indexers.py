"""Stores with indexes, which keep the cost of a decision independent of the cluster's size."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from dibs.api import Json, Role
from dibs.model import amounts, pod_groups, pods, reservations, sets
from dibs.model.amounts import Amounts
from dibs.model.config import Config
from dibs.model.index import Index
from dibs.model.owner_matcher import Matcher
from dibs.model.pods import PendingPod, Placeholder, Pod
from dibs.model.reservations import Reservation
from dibs.model.sets import ReservationSet
from dibs.model.store import Store, by_uid, changes


class Departure(NamedTuple):
    version: int  # the resourceVersion at which the pod went
    requests: Amounts


class PodStore(Store[Pod]):
    def __init__(self, parse: Callable[[Json], Pod], config: Config) -> None:
        super().__init__(parse, by_uid)
        self.on_node: Index[str, Pod] = Index()
        self.of_holder: Index[str, Pod] = Index()  # holds, bridges and owners
        self.of_set: Index[str, Pod] = Index()  # the owners that still run, by the set that they joined
        self.of_group: Index[str, Pod] = Index()  # by their PodGroup or Workload, unless they end
        self.with_owner_class: Index[str, Pod] = Index()  # bound ones, by `owner_group`
        self.lapsed: Index[str, Pod] = Index()  # by node: those of them that the class does not protect
        self.noticed: Index[str, Pod] = Index()  # by node: the pods that have the annotation leave-by
        self.closing: Index[str, Placeholder] = Index()  # by holder: closed bridges and probes
        self.bridges: Index[str, Placeholder] = Index()  # by node
        self.waiting: dict[str, PendingPod] = {}  # the pods that dibs may bind
        self.by_claim: Index[str, None] = Index()  # the waiting pods, by volume claim
        self.nominated: Index[str, Pod] = Index()  # by node
        self.preempting: dict[str, Placeholder] = {}  # the pending asks that may evict
        # The unschedulable pods that may not preempt, by their priority and requests.
        self.unschedulable: Index[tuple[int, Hashable], Pod] = Index()
        # The pods that a scheduler other than dibs may be binding, by their requests.
        self.unbound: Index[frozenset[tuple[str, int]], None] = Index()
        self.departed: Index[str, Departure] = Index()  # by holder
        # The resourceVersion at which dibs last had to list the pods again, until kube-scheduler answers
        # a later ask. It has probably lost its watch too, and takes in the deletions of a new list first.
        self.relisted_at = 0
        self.listeners += self._reindex, self._note_answer
        self._config = config
        self._used: dict[str, Amounts] = {}

    def used(self, node: str) -> Amounts:
        """What a node's kubelet counts, which is all but bridges."""
        if node not in self._used:
            here = self.on_node[node].values()
            self._used[node] = amounts.load([pod for pod in here if pod.role is not Role.BRIDGE])
        return self._used[node]

    def closed(self, node: str) -> bool:
        """Whether a bridge keeps new pods off the node, for a reservation that gathers or preempts."""
        return any(bridge.closes_node for bridge in self.bridges[node].values())

    def put(self, key: str, new: Pod | None, version: int | None = None) -> None:
        if version and (old := self.get(key)) and old.holder:
            left = not old.finished and (new is None or new.finished)
            if left:
                self.departed.add(old.holder, old.uid, Departure(version, old.requests))
            if old.surplus and (left or (new and amounts.subtract(old.requests, new.requests))):
                self.departed.add(old.holder, pods.surplus_of(old.uid), Departure(version, old.surplus))
        super().put(key, new, version)

    def keep_only(self, listed: set[str], version: int) -> None:
        self.relisted_at = version if self.listed else 0
        super().keep_only(listed, version)

    def _note_answer(self, old: Pod | None, new: Pod | None) -> None:
        is_later = isinstance(old, Placeholder) and not old.node and old.first_seen > self.relisted_at
        if is_later and new and (new.node or new.unschedulable):
            self.relisted_at = 0

    def _merge(self, old: Pod, new: Pod) -> Pod:
        if old.node and not new.node:
            return old  # dibs has bound the pod, and the watch has not come that far.
        if isinstance(old, Placeholder) and isinstance(new, Placeholder):
            new.first_seen = old.first_seen
        return new

    def _reindex(self, old: Pod | None, new: Pod | None) -> None:
        for pod, present in changes(old, new):
            if isinstance(pod, Placeholder) and pod.guards_devices:
                self.closing.put(pod.holder, pod.uid, pod, present)
            elif pod.holder:
                self.of_holder.put(pod.holder, pod.uid, pod, present)
            if pod.group and not (pod.finished or pod.deleting):
                self.of_group.put(pod_groups.source_of(pod.group), pod.uid, pod, present)
            if pod.node and not pod.finished:
                self.on_node.put(pod.node, pod.uid, pod, present)
                self._used.pop(pod.node, None)
                if pod.has_owner_class:
                    self.with_owner_class.put(pod.owner_group, pod.uid, pod, present)
                if pod.leave_by and not pod.deleting:
                    self.noticed.put(pod.node, pod.uid, pod, present)
                if pod.lapse:
                    self.lapsed.put(pod.node, pod.uid, pod, present)
                if pod.membership:
                    self.of_set.put(pod.membership.set, pod.uid, pod, present)
                if pod.role is Role.BRIDGE and isinstance(pod, Placeholder):
                    self.bridges.put(pod.node, pod.uid, pod, present)
            elif isinstance(pod, PendingPod) and not pod.finished:
                self._index_pending(pod, present)

    def _index_pending(self, pod: PendingPod, present: bool) -> None:
        if not self._config.only_dibs_binds(pod):
            self.unbound.put(frozenset(pod.requests.items()), pod.uid, None, present)
        if pod.nominated:
            self.nominated.put(pod.nominated, pod.uid, pod, present)
        if pod.unschedulable and pod.spec.get("preemptionPolicy") == "Never" and not pod.deleting:
            self.unschedulable.put((pod.priority, frozenset(pod.requests.items())), pod.uid, pod, present)
        if isinstance(pod, Placeholder):
            _put(self.preempting, pod.uid, pod, present and bool(pod.preempts))
        elif self._may_bind(pod):
            _put(self.waiting, pod.uid, pod, present)
            for claim in pod.claims:
                self.by_claim.put(claim, pod.uid, None, present)

    def _may_bind(self, pod: PendingPod) -> bool:
        if pod.role or pod.deleting or pod.spec.get("schedulingGates"):
            return False
        config = self._config
        # kube-scheduler does not even try a pod whose gang is incomplete, as it is if the rest was routed.
        may_be_stuck = pod.unschedulable or bool(pod.group)
        return config.only_dibs_binds(pod) or (may_be_stuck and config.is_kube_scheduler(pod.scheduler))


class ReservationStore(Store[Reservation]):
    def __init__(self, config: Config) -> None:
        super().__init__(lambda raw: reservations.parse(raw, self.get(raw["metadata"]["uid"])), by_uid)
        self.members: Index[str, Reservation] = Index()  # by set
        self.by_job: Index[str, None] = Index()  # by the Job that they end with
        # The other indexes have only live reservations.
        self.named: dict[str, Reservation] = {}
        self.on_node: Index[str, None] = Index()  # by the node in their status; "" for none
        self.by_claim: Index[str, None] = Index()
        self.in_slot: Index[tuple[str, str, int], Reservation] = Index()  # by set, task and index
        self.queued: dict[str, Reservation] = {}  # those that a queue must admit
        self.lending: dict[str, Reservation] = {}  # those whose status says that they lend
        self.nominated_in: dict[str, str] = {}  # by pod: the reservation in which owners are evicted for it
        self.listeners.append(self._reindex)
        self._config = config

    def _reindex(self, old: Reservation | None, new: Reservation | None) -> None:
        for each, present in changes(old, new):
            uid, live = each.uid, present and each.live
            self.members.put(each.set, uid, each, present and bool(each.set))
            self.by_job.put(each.job, uid, None, present and bool(each.job))
            self.on_node.put(each.site, uid, None, live)
            _put(self.queued, uid, each, live and bool(each.queue or self._config.queue_required))
            _put(self.lending, uid, each, live and bool(each.status.reclaim_within))
            if live or self.named.get(each.name) is each:
                _put(self.named, each.name, each, live)
            if each.slot:
                self.in_slot.put((each.set, each.slot.task, each.slot.index), uid, each, live)
            for claim in each.template.claims:
                self.by_claim.put(claim, uid, None, live)
            for nominee in each.nominees:
                _put(self.nominated_in, nominee, uid, live)


class SetStore(Store[ReservationSet]):
    def __init__(self) -> None:
        super().__init__(sets.parse, by_uid)
        self.by_job: Index[str, None] = Index()
        self.by_claim: Index[str, None] = Index()  # by the PersistentVolumeClaims that their templates mount
        self.by_claim_template: Index[str, None] = Index()
        self.of_booking: dict[str, ReservationSet] = {}
        self.scheduled = Matcher()  # from pods to the live sets that have a schedule
        self.listeners.append(self._reindex)

    def _reindex(self, old: ReservationSet | None, new: ReservationSet | None) -> None:
        for each, present in changes(old, new):
            self.by_job.put(each.job, each.uid, None, present and bool(each.job))
            templates = [task.member.template for task in each.tasks if task.manifest]
            for source in {named.source for pod in templates for named in pod.pending.resource_claims}:
                self.by_claim_template.put(source, each.uid, None, present)
            for claim in {claim for template in templates for claim in template.claims}:
                self.by_claim.put(claim, each.uid, None, present)
            if each.booking:
                _put(self.of_booking, each.booking, each, present)
            if each.schedule and each.live:
                (self.scheduled.add if present else self.scheduled.remove)(each.uid, each.rules)


def _put(mapping: dict[str, Any], key: str, value: object, present: bool) -> None:
    if present:
        mapping[key] = value
    else:
        mapping.pop(key, None)
