"""Which change in the cache concerns bookings, the calendar, or the end of a window."""

from dataclasses import dataclass

from dibs.api import Purpose
from dibs.control.bookings.booking import BookingController
from dibs.control.bookings.calendar import CalendarController
from dibs.control.controllers.reservation_queue import QueueController
from dibs.control.workqueue import URGENT, WorkQueue
from dibs.model import (
    Booking,
    Cache,
    Node,
    Placeholder,
    Pod,
    Queue,
    Reservation,
    ReservationSet,
    Volume,
    VolumeClaim,
)
from dibs.model.bookings import calendar
from dibs.model.bookings.calendar import Entry
from dibs.model.bookings.places import RESTORE_SECONDS
from dibs.model.custom_resource import LATEST
from dibs.model.devices.claims import Claim, ClaimTemplate
from dibs.model.maintenance import Maintenance, claims_differ
from dibs.model.resource_quotas import ResourceQuota
from dibs.model.schedules import Span
from dibs.model.store import latest
from dibs.scheduling.calendar import placing, recheck, seniority
from dibs.scheduling.conditions import Reason

# The refusals that a claim, a volume or a StorageClass can end.
FOR_VOLUMES = (Reason.NO_ROOM, Reason.INVALID_SPEC)


@dataclass
class Triggers:
    cache: Cache
    calendar: CalendarController
    queues: QueueController
    bookings: BookingController
    endings: WorkQueue
    sets: WorkQueue
    holders: WorkQueue

    def listen(self) -> None:
        cache = self.cache
        cache.bookings.listeners.append(self._booking_changed)
        cache.sets.listeners.append(self._set_changed)
        cache.calendar.listeners.append(self._entry_changed)
        cache.queues.listeners.append(self._queue_changed)
        cache.nodes.listeners.append(self._node_changed)
        cache.maintenance.listeners.append(self._maintenance_changed)
        cache.daemon_pods.listeners.append(self._daemons_changed)
        cache.volume_claims.listeners.append(self._claim_changed)
        cache.volumes.listeners.append(self._volume_changed)
        cache.reservations.listeners.append(self._reservation_changed)
        cache.pods.listeners.append(self._pod_changed)
        cache.resource_quotas.listeners.append(self._quota_changed)
        cache.devices.templates.listeners.append(self._claim_source_changed)
        cache.devices.claims.listeners.append(self._resource_claim_changed)
        cache.devices.classes.listeners.append(lambda *_: self.calendar.note_changed())
        self.queues.on_released.append(self.calendar.note_freed)
        self.queues.on_overstayers.append(self.endings.enqueue)
        cache.priority_classes.listeners.append(self._priority_class_changed)
        cache.budgets.listeners.append(self._budget_changed)
        cache.runtime_classes.listeners.append(self._runtime_class_changed)
        cache.storage_classes.listeners.append(lambda *_: self.calendar.note_changed("", FOR_VOLUMES))

    def _booking_changed(self, old: Booking | None, new: Booking | None) -> None:
        uid = latest(old, new).uid
        self.bookings.queue.enqueue(uid)
        if _asked(old) != _asked(new):
            self.calendar.enqueue([uid])
            if old:
                self.calendar.note_changed(old.namespace, [Reason.TOO_MANY])

    def _quota_changed(self, old: ResourceQuota | None, new: ResourceQuota | None) -> None:
        if old and old.limit != (new and new.limit):
            self.calendar.note_changed(old.namespace, [Reason.OVER_QUOTA])

    def _claim_source_changed(
        self, old: ClaimTemplate | Claim | None, new: ClaimTemplate | Claim | None
    ) -> None:
        if new and new.spec != (old and old.spec):
            self.calendar.note_changed(new.key.partition("/")[0])
            self._retry_sets()
        if (new and new.spec) != (old and old.spec):
            self.calendar.recheck([*self.cache.sets.by_claim_template[latest(old, new).key]])

    def _resource_claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        """A pod can be seen on its node before its devices are."""
        if not latest(old, new).made_by_dibs:
            for node in self.cache.devices.nodes_affected(old, new):
                self.calendar.note_crowd(node)
        if latest(old, new).stands_alone:
            self._claim_source_changed(old, new)

    def _runtime_class_changed(self, *_: object) -> None:
        self.calendar.note_changed()
        self.calendar.recheck([*self.cache.calendar.entries])

    def _priority_class_changed(self, old: object, new: object) -> None:
        if old is None:
            self.calendar.note_changed("", [Reason.INVALID_SPEC])

    def _budget_changed(self, _: object, new: object) -> None:
        if new is None and self.cache.admissions.unplanned:  # An overstayer may give way now.
            self.calendar.note_changed("", [Reason.OVER_LIMIT])

    def _retry_sets(self) -> None:
        """Retry the refused sets that have no Booking, and so can name objects of any namespace."""
        sets = self.cache.sets
        self.calendar.enqueue(
            [uid for uid in self.cache.calendar.refusals if uid in sets and not sets[uid].booking]
        )

    def _set_changed(self, old: ReservationSet | None, new: ReservationSet | None) -> None:
        rsvset = latest(old, new)
        if rsvset.booking:
            self.bookings.queue.enqueue(rsvset.booking)
        if _for_calendar(old) != _for_calendar(new):
            (self.calendar.recheck if old else self.calendar.enqueue)([rsvset.uid, rsvset.booking])
        if old and old.booking and _for_namespace(old) != _for_namespace(new):
            self.calendar.note_changed(calendar.namespace_of(old), [Reason.TOO_MANY])
        if self.cache.pods.of_set[rsvset.uid]:
            self.endings.enqueue(rsvset.uid)
        if (
            old
            and (old.deadline, old.schedule) != (new and (new.deadline, new.schedule))
            and old.status.available
        ):
            self.calendar.note_freed()

    def _entry_changed(self, key: str, old: Entry | None, new: Entry | None) -> None:
        self.queues.note_queue(edited=True)
        if old and not (new and _only_goes_on(old, new)):
            self.calendar.note_freed(*_around(old))
        if new:
            self.calendar.note_taken(*_around(new))
        if new and not old and self.calendar.clock() < self.cache.calendar.restored_at + RESTORE_SECONDS:
            for uid in seniority.idle_and_new(
                self.cache, self.calendar.clock()
            ):  # They may have to give way.
                (self.sets if uid in self.cache.sets else self.holders).enqueue(uid)
        if new is None and (rsvset := self.cache.sets.get(key)) and rsvset.booking:
            self.bookings.queue.enqueue(rsvset.booking)
        if not (old and new) or (old.stretches, old.lost, old.clashes) == (
            new.stretches,
            new.lost,
            new.clashes,
        ):
            return
        if old.lost != new.lost or not placing.fits_beside_all(self.cache, key, self.calendar.clock()):
            self._recheck(*new.nodes)  # It may have taken the nodes of newer ones.
        self.calendar.recheck(recheck.repelled_by(self.cache, key, self.calendar.clock()))

    def _recheck(self, *nodes: str) -> None:
        self.calendar.recheck({uid for node in nodes for uid in self.cache.calendar.nodes.get(node, ())})

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if old and new and old.generation == new.generation:
            return
        cache = self.cache
        self.calendar.note_changed()
        if _for_windows(old) != _for_windows(new):
            self.calendar.recheck([*cache.calendar.entries])
        if (old and (old.parent, old.evicts)) != (new and (new.parent, new.evicts)):
            for uid in cache.pods.of_set:
                self.endings.enqueue(uid)
            for uid in cache.calendar.entries:
                self.sets.enqueue(uid)
            for uid in cache.sets.of_booking:
                self.bookings.queue.enqueue(uid)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new is None:
            self.cache.calendar.nodes_gone_at.append(self.calendar.clock())
        if old != new:
            self._recheck(latest(old, new).name)
        if _for_bookings(old) != _for_bookings(new):
            if new:
                self._note_more_room()
            self.calendar.note_taken()

    def _maintenance_changed(self, old: Maintenance | None, new: Maintenance | None) -> None:
        if not claims_differ(old, new):
            return
        if new and new.times:
            self._recheck(*(name for name, node in self.cache.nodes.items() if new.covers(node)))
            self.calendar.note_taken()
        if old and old.times:
            self.calendar.note_freed()

    def _note_more_room(self) -> None:
        """Nodes have more room, which may also help a request that would not have fitted on empty ones."""
        self.calendar.note_freed()
        self.calendar.note_changed("", [Reason.NO_ROOM])

    def _daemons_changed(self, nodes: list[str]) -> None:
        self._recheck(*nodes)
        self._note_more_room()

    def _claim_changed(self, old: VolumeClaim | None, new: VolumeClaim | None) -> None:
        if _for_mounting(old) != _for_mounting(new):
            self._recheck_mounting(latest(old, new).key)

    def _volume_changed(self, old: Volume | None, new: Volume | None) -> None:
        if new and new.claim and not old:
            self._recheck_mounting(new.claim)

    def _recheck_mounting(self, claim: str) -> None:
        self.calendar.recheck([*self.cache.sets.by_claim[claim]])
        self.calendar.note_changed(claim.partition("/")[0], FOR_VOLUMES)

    def _reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        if old and old.live and _keeps(old) != _keeps(new) and (old.node or old.queue):
            self.calendar.note_freed(0, old.deadline or LATEST)
        if old and new and old.node != new.node and old.status.current_owners:
            self.calendar.recheck(self.cache.calendar.entries.keys() & {new.set})  # It may be back with them.

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        cache, pod = self.cache, latest(old, new)
        gone = new is None or new.finished or new.deleting
        if pod.node and not pod.role and (gone or not (old and old.node)):
            self.calendar.note_pod(pod)
        if joined := pod.membership:
            if joined.end:
                self.endings.enqueue(joined.set)
                if gone:
                    self._owner_left(joined.set, joined.end)
            if (rsvset := cache.sets.get(joined.set)) and (rsvset.idle_timeout or (gone and _recurs(rsvset))):
                self.sets.enqueue(joined.set)
        if isinstance(pod, Placeholder):
            if old is None and pod.purpose is Purpose.GATHERING and pod.node in cache.calendar.nodes:
                for uid in cache.reservations.on_node[pod.node]:  # One may have to give way.
                    self.holders.enqueue(uid, URGENT)
        elif (
            pod.permanent and pod.node and (old and old.node and old.requests) != (not gone and pod.requests)
        ):
            self._recheck(pod.node)
            if gone:
                self._note_more_room()

    def _owner_left(self, uid: str, end: float) -> None:
        """An owner that overstays has counted for all later times, and any other until its window's end."""
        rsvset, entry = self.cache.sets.get(uid), self.cache.calendar.entries.get(uid)
        within = entry and self.calendar.clock() < end
        self.calendar.note_freed(0, end if within else LATEST)
        if rsvset:  # The owner may have stood against an edit.
            self.calendar.enqueue(self.cache.calendar.refusals.keys() & {uid, rsvset.booking})


def _asked(booking: Booking | None) -> object:
    errors = booking and (booking.spec_error, booking.internal_error)
    return booking and (booking.revision, errors, booking.live, booking.place.unchecked)


def _for_windows(queue: Queue | None) -> object:
    """What decides on which nodes a queue's windows are, and whom they may evict there."""
    return queue and (queue.read_by_reservations, queue.evict, queue.min_notice, queue.evicts)


def _for_mounting(claim: VolumeClaim | None) -> object:
    return claim and (claim.volume, claim.selected_node, claim.deleting)


def _for_namespace(rsvset: ReservationSet | None) -> object:
    return rsvset and (rsvset.live, rsvset.schedule, rsvset.confirmation and rsvset.confirmation.size)


def _only_goes_on(old: Entry, new: Entry) -> bool:
    """Whether the new entry takes all that the old one took."""

    def taken(entry: Entry) -> object:
        stretches = [(times.cut(old.times.deadline), on_nodes) for times, on_nodes in entry.stretches]
        return entry.queue, entry.total, entry.lost, stretches

    return taken(old) == taken(new)


def _around(entry: Entry) -> Span:
    return (not entry.times.recurs and entry.times.only) or (0, entry.times.deadline or LATEST)


def _for_calendar(rsvset: ReservationSet | None) -> object:
    held = rsvset and rsvset.ready and rsvset.status.available
    stored = rsvset and rsvset.confirmation and rsvset.confirmation.model_copy(update={"waiting": None})
    usable = rsvset and (rsvset.spec_error, rsvset.live, rsvset.place.unchecked)
    return rsvset and (rsvset.generation, rsvset.calendar_digest, stored, usable, held)


def _for_bookings(node: Node | None) -> object:
    """Without what it lends, which changes all the time."""
    if node is None:
        return None
    lent = node.offer.names.values() if node.offer else ()
    capacity = {name: value for name, value in node.capacity.items() if name not in lent}
    return node.labels, node.taints, node.features, node.unavailable, node.unhealthy, node.stock, capacity


def _keeps(reservation: Reservation | None) -> object:
    return reservation and (reservation.live, reservation.node, reservation.deadline, reservation.digest)


def _recurs(rsvset: ReservationSet) -> bool:
    return rsvset.times is not None and rsvset.times.recurs
