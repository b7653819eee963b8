"""Which change in the cache enqueues what. An event never says what to do, only what to reconcile.

Deadlines come back through `WorkQueue`, and waits for a change anywhere through `Rechecks`.
Colocation has its own triggers, in its own folder.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from dibs.api import Role
from dibs.control.controllers.pod_scheduler import PodScheduler
from dibs.control.controllers.reservation import ReservationController
from dibs.control.controllers.reservation_queue import QueueController
from dibs.control.controllers.reservation_set import SetController
from dibs.control.workqueue import ORDINARY, URGENT
from dibs.model import (
    Booking,
    Cache,
    Maintenance,
    Node,
    Placeholder,
    Pod,
    Queue,
    Reservation,
    ReservationSet,
    storage,
)
from dibs.model.devices.claims import Claim, ClaimTemplate
from dibs.model.maintenance import claims_differ
from dibs.model.owner_matcher import Rule
from dibs.model.pod_groups import Source
from dibs.model.store import latest
from dibs.model.workloads import Workload


@dataclass
class Triggers:
    cache: Cache
    reservations: ReservationController
    scheduler: PodScheduler
    sets: SetController
    queues: QueueController

    def listen(self) -> None:
        cache = self.cache
        # Before the cache's own listener, which forgets an assumed pod that has gone.
        cache.pods.listeners.insert(0, self._assumed_pod_changed)
        cache.pods.listeners += [self._pod_changed, self._pod_changed_for_scheduler]
        cache.reservations.listeners.append(self._reservation_changed)
        cache.sets.listeners.append(self._set_changed)
        cache.bookings.listeners.append(self._booking_changed)
        cache.queues.listeners.append(self._queue_changed)
        cache.nodes.listeners.append(self._node_changed)
        cache.maintenance.listeners.append(self._maintenance_changed)
        cache.jobs.listeners.append(self._job_changed)
        cache.chains.listeners.append(self._chains_changed)
        cache.volume_claims.listeners.append(self._claim_changed)
        cache.pod_groups.listeners.append(self._group_changed)
        cache.group_workloads.listeners.append(self._group_changed)
        cache.volumes.listeners.append(self._volume_changed)
        cache.storage_classes.listeners.append(self._storage_class_changed)
        cache.devices.claims.listeners.append(self._resource_claim_changed)
        cache.devices.templates.listeners.append(self._claim_template_changed)
        cache.devices.classes.listeners.append(lambda *_: self.queues.note_queue(edited=False))
        cache.priority_classes.listeners.append(lambda *_: self._class_changed("priorityClassName"))
        cache.runtime_classes.listeners.append(lambda *_: self._class_changed("runtimeClassName"))

    def _holders(self, uids: Iterable[str | None], urgency: int = ORDINARY) -> None:
        for uid in filter(None, uids):
            self.reservations.queue.enqueue(uid, urgency)

    def _assumed_pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._holders([self.cache.assumed.holder_of.get(latest(old, new).uid)])

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        cache, pod = self.cache, latest(old, new)
        if pod.holder:
            lost = new is None or new.leaving or new.finished
            self._holders([pod.holder], URGENT if lost and pod.role is not Role.BRIDGE else ORDINARY)
            self.reservations.note_owner(pod)
            self.queues.enqueue(pod.holder)
            self._holders(self._successors(pod.holder))
        if pod.node and (pod.reservation or pod.has_owner_class):
            self.queues.enqueue_pods(*{each.owner_group for each in (old, new) if each})
        if old and old.holder and old.holder != pod.holder:
            self._holders([old.holder])
            self.queues.enqueue(old.holder)
        if old and pod.role is Role.HOLD and pod.preempted and not old.preempted:
            self.reservations.executor.note_preempted(pod)
        for node in new.preempts if isinstance(new, Placeholder) else ():  # A gatherer gives way to it.
            self._holders((b.holder for b in cache.pods.bridges[node].values() if b.closes_node), URGENT)
        self._holders([cache.reservations.nominated_in.get(pod.uid)])
        if pod.uid in self.reservations.executor.memory or cache.pods.of_holder[pod.uid]:
            self._holders([pod.uid])  # It has a stand-in.
        if new and new.node and not (new.holder or (old and old.node)):
            self._holders(cache.adoptable.adopters(new))
        if pod.node and (new is None or new.finished):  # Room has come free.
            here = cache.reservations.on_node[pod.node]
            self._holders(uid for uid in here if not cache.reservations[uid].ready)

    def _successors(self, uid: str) -> list[str]:
        """The unplaced members in this one's slot, which inherit its room once that is idle."""
        reservations = self.cache.reservations
        if not ((member := reservations.get(uid)) and (slot := member.slot)):
            return []
        in_slot = reservations.in_slot[member.set, slot.task, slot.index].values()
        return [other.uid for other in in_slot if other.uid != uid and other.live and not other.node]

    def _pod_changed_for_scheduler(self, old: Pod | None, new: Pod | None) -> None:
        pod = latest(old, new)
        self.scheduler.note_pod(old, new)
        if pod.uid in self.cache.pods.waiting:
            self.scheduler.enqueue(pod.uid)
        waiting = self.cache.pods.waiting.get(pod.holder) if pod.role is Role.STAND_IN else None
        if waiting and (waiting.is_borrower or (new and self.cache.config.preemption_enabled)):
            self.scheduler.enqueue(waiting.uid)
        if pod.node and not pod.role and _presence(old) != _presence(new):
            self.scheduler.reconsider(*{pod.holder, *self.cache.reservations.on_node[pod.node]})
            for claim in filter(None, map(self.cache.volume_claims.get, pod.claims)):
                self._pods_mounting([claim.key] if claim.single_pod else [])

    def _reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        uid = latest(old, new).uid
        if old and new and (old.generation, old.labels) != (new.generation, new.labels):
            self.reservations.note_edit(uid)
        self._holders([uid])
        self.scheduler.note_reservation(old, new)
        self.queues.enqueue(uid)
        if (old and old.live) != (new and new.live):
            self.queues.enqueue_pods(uid)
        for rsvset in {each.set for each in (old, new) if each and each.set}:
            self.sets.queue.enqueue(rsvset)
            self.queues.enqueue(rsvset)

    def _set_changed(self, old: ReservationSet | None, new: ReservationSet | None) -> None:
        uid = latest(old, new).uid
        members = self.cache.reservations.members[uid]
        if new is None or (old and old.generation != new.generation):
            self.sets.note_edit(uid)
        self.sets.queue.enqueue(uid)
        self.queues.enqueue(uid)
        if (old and old.read_by_members) != (new and new.read_by_members):
            self.scheduler.reconsider(*members)
            self._holders(members)
        if (old and (old.live, old.queue)) != (new and (new.live, new.queue)):
            self.queues.enqueue(*members)
        if _span(old) != _span(new):
            self.queues.enqueue_overstayers(uid)
        if _window(old) != _window(new):
            self.scheduler.enqueue_owners(rule for each in (old, new) if each for rule in each.rules)
        if self.cache.config.preemption_enabled and (old and old.reason) != (new and new.reason):
            for other in self.cache.sets.values():  # It may have waited for this one to preempt first.
                if other.status.assembling_since:
                    self.sets.queue.enqueue(other.uid)

    def _booking_changed(self, old: Booking | None, new: Booking | None) -> None:
        before, after = (each.rules if each and each.refused else () for each in (old, new))
        if before != after:
            self.scheduler.enqueue_owners((*before, *after))

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        self.queues.note_queue(edited=not (old and new and old.generation == new.generation))
        if (old and old.read_by_reservations) != (new and new.read_by_reservations):
            self.queues.enqueue_within(latest(old, new).name)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old != new:
            name = latest(old, new).name
            here = self.cache.reservations.on_node[name]
            holders = {pod.holder for pod in self.cache.pods.on_node[name].values() if pod.holder}
            self._holders([*here, *holders], URGENT)
            self.scheduler.reconsider(*holders.union(here))
            self.queues.enqueue_pods(*holders.difference(here))  # They have left owners behind here.
            self.queues.note_node(old, new)

    def _maintenance_changed(self, old: Maintenance | None, new: Maintenance | None) -> None:
        if claims_differ(old, new):
            covered = (name for window in (old, new) if window for name in self.cache.nodes_under(window))
            self._holders(uid for name in {"", *covered} for uid in self.cache.reservations.on_node[name])

    def _job_changed(self, old: Workload | None, new: Workload | None) -> None:
        key = "{0.namespace}/{0.name}".format(latest(old, new))
        self._holders(self.cache.reservations.by_job[key])
        for uid in self.cache.sets.by_job[key]:
            self.sets.queue.enqueue(uid)

    def _chains_changed(self, namespace: str) -> None:
        """For the warning that dibs cannot follow a controller."""

        def concerned(rules: Iterable[Rule]) -> bool:
            return any(r.names_custom_controller and namespace in ("", *r.namespaces) for r in rules)

        cache = self.cache
        if not namespace or cache.matcher.names_custom_controllers(namespace):
            self._holders(uid for uid, each in cache.reservations.items() if concerned(each.rules))
        for uid in (uid for uid, each in cache.sets.items() if concerned(each.rules)):
            self.sets.queue.enqueue(uid)

    def _group_changed(self, old: Source | None, new: Source | None) -> None:
        if (old and old.policies) != (new and new.policies):
            pods = self.cache.pods
            self.scheduler.enqueue_anew(
                uid for uid in pods.of_group[latest(old, new).key] if uid in pods.waiting
            )

    def _claim_changed(self, old: storage.VolumeClaim | None, new: storage.VolumeClaim | None) -> None:
        self._holders_mounting([key := latest(old, new).key])
        self._pods_mounting([key])

    def _volume_changed(self, old: storage.Volume | None, new: storage.Volume | None) -> None:
        self._holders_mounting(None)
        for each in filter(None, (old, new)):
            unbound = self.cache.volume_claims.unbound[each.storage_class]
            self._pods_mounting(unbound if each.free else [each.claim])

    def _storage_class_changed(
        self, old: storage.StorageClass | None, new: storage.StorageClass | None
    ) -> None:
        self._holders_mounting(None)
        self._pods_mounting(self.cache.volume_claims.unbound[latest(old, new).name])

    def _holders_mounting(self, claims: list[str] | None) -> None:
        """Those whose assumed pod or unplaced template mounts one of these claims. None is any claim."""
        cache, unplaced = self.cache, self.cache.reservations.on_node[""]
        for key in claims or cache.pods.by_claim:
            self._holders(map(cache.assumed.holder_of.get, cache.pods.by_claim[key]))
        for key in claims or cache.reservations.by_claim:
            self._holders(uid for uid in cache.reservations.by_claim[key] if uid in unplaced)

    def _pods_mounting(self, claims: Iterable[str]) -> None:
        self.scheduler.enqueue_anew(uid for key in claims for uid in self.cache.pods.by_claim[key])

    def _resource_claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        """The cache updates the pods that name the claim, which enqueues them."""
        for node in self.cache.devices.nodes_affected(old, new):
            self._holders(b.holder for b in self.cache.pods.bridges[node].values() if b.closes_node)
        for claim in filter(None, (old, new)):
            holders = self.cache.devices.holders_of(claim)
            self._holders(holders, URGENT)
            self.scheduler.reconsider(*holders)
            if pod := self.cache.pods.get(claim.pod):
                self._holders([pod.holder])
            self.scheduler.enqueue_anew({claim.pod} & self.cache.pods.waiting.keys())
        self._claim_source_changed(latest(old, new).key)

    def _claim_template_changed(self, old: ClaimTemplate | None, new: ClaimTemplate | None) -> None:
        self._claim_source_changed(latest(old, new).key)

    def _claim_source_changed(self, key: str) -> None:
        named_by = self.cache.devices.named_by[key]
        for each in filter(None, map(self.cache.reservations.get, named_by)):
            self._holders([each.uid])
            self.queues.enqueue(each.uid)

    def _class_changed(self, field: str) -> None:
        def names_a_class(reservation: Reservation) -> bool:
            return bool(reservation.template.spec.get(field))

        reservations = self.cache.reservations
        self._holders(uid for uid in reservations.on_node[""] if names_a_class(reservations[uid]))
        self.queues.enqueue_where(names_a_class)


def _span(rsvset: ReservationSet | None) -> object:
    """What of a set bears on the time for which its owners count against their queue."""
    ends = rsvset and (rsvset.times, rsvset.deadline, rsvset.status.expires_at)
    return rsvset and (rsvset.deleting, rsvset.phase, rsvset.confirmation, ends)


def _window(rsvset: ReservationSet | None) -> object:
    """What of a set bears on the pods that wait for its next window."""
    if not (rsvset and rsvset.schedule):
        return None
    return rsvset.live, rsvset.rules, rsvset.status.next_window, rsvset.assembled or rsvset.reason


def _presence(pod: Pod | None) -> object:
    """What of a bound pod bears on its neighbours."""
    return pod and not pod.finished and (pod.node, pod.labels, pod.requests, pod.deleting)
