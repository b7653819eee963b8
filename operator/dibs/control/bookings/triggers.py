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
from dibs.model.bookings.calendar import Entry
from dibs.model.custom_resource import LATEST
from dibs.model.store import latest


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
        cache.daemon_pods.listeners.append(self._daemons_changed)
        cache.volume_claims.listeners.append(self._claim_changed)
        cache.volumes.listeners.append(self._volume_changed)
        cache.reservations.listeners.append(self._reservation_changed)
        cache.pods.listeners.append(self._pod_changed)

    def _booking_changed(self, old: Booking | None, new: Booking | None) -> None:
        uid = latest(old, new).uid
        self.bookings.queue.enqueue(uid)
        if (old and (old.revision, old.spec_error, old.live)) != (
            new and (new.revision, new.spec_error, new.live)
        ):
            self.calendar.enqueue([uid])

    def _set_changed(self, old: ReservationSet | None, new: ReservationSet | None) -> None:
        rsvset = latest(old, new)
        if rsvset.booking:
            self.bookings.queue.enqueue(rsvset.booking)
        if _for_calendar(old) != _for_calendar(new):
            self.calendar.enqueue([rsvset.uid, rsvset.booking])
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
        if old:
            self.calendar.note_freed(*((not old.times.recurs and old.times.only) or (0, LATEST)))
        if new is None and (rsvset := self.cache.sets.get(key)) and rsvset.booking:
            self.bookings.queue.enqueue(rsvset.booking)
        if old and new and (old.on_nodes, old.lost) != (new.on_nodes, new.lost):
            self._recheck(*new.on_nodes)  # It may have taken the nodes of newer ones.

    def _recheck(self, *nodes: str) -> None:
        self.calendar.enqueue({uid for node in nodes for uid in self.cache.calendar.nodes.get(node, ())})

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if old and new and old.generation == new.generation:
            return
        cache = self.cache
        self.calendar.note_freed()
        if (old and (old.parent, old.affinity)) != (new and (new.parent, new.affinity)):
            self.calendar.enqueue([*cache.calendar.entries])
        if (old and (old.parent, old.evicts)) != (new and (new.parent, new.evicts)):
            for uid in cache.pods.of_set:
                self.endings.enqueue(uid)
            for uid in cache.calendar.entries:
                self.sets.enqueue(uid)
            for uid in cache.sets.of_booking:
                self.bookings.queue.enqueue(uid)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old != new:
            self._recheck(latest(old, new).name)
        if _for_bookings(old) != _for_bookings(new):
            (self.calendar.note_freed if new and not new.unavailable else self.calendar.note_lost)()

    def _daemons_changed(self, nodes: list[str]) -> None:
        self._recheck(*nodes)
        self.calendar.note_freed()

    def _claim_changed(self, old: VolumeClaim | None, new: VolumeClaim | None) -> None:
        if new and (new.volume, new.selected_node) != (old and (old.volume, old.selected_node)):
            self._recheck_mounting(new.key)

    def _volume_changed(self, old: Volume | None, new: Volume | None) -> None:
        if new and new.claim and not old:
            self._recheck_mounting(new.claim)

    def _recheck_mounting(self, claim: str) -> None:
        self.calendar.enqueue([*self.cache.sets.by_claim[claim]])

    def _reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        if old and old.live and _keeps(old) != _keeps(new) and (old.node or old.queue):
            self.calendar.note_freed(0, old.deadline or LATEST)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        cache, pod = self.cache, latest(old, new)
        gone = new is None or new.finished or new.deleting
        if pod.node and not pod.role and (gone or not (old and old.node)):
            self.bookings.note_pods(pod.node)
        if joined := pod.membership:
            if joined.end:
                self.endings.enqueue(joined.set)
                self.queues.enqueue_overstayers(joined.set)
                if gone:
                    self.calendar.note_freed()
            if (rsvset := cache.sets.get(joined.set)) and rsvset.idle_timeout:
                self.sets.enqueue(joined.set)
        if isinstance(pod, Placeholder):
            if old is None and pod.purpose is Purpose.GATHERING and pod.node in cache.calendar.nodes:
                for uid in cache.reservations.on_node[pod.node]:  # One may have to give way.
                    self.holders.enqueue(uid, URGENT)
        elif (
            pod.permanent and pod.node and (old and old.node and old.requests) != (not gone and pod.requests)
        ):
            self._recheck(pod.node)


def _for_calendar(rsvset: ReservationSet | None) -> object:
    held = rsvset and rsvset.ready and rsvset.status.available
    return rsvset and (rsvset.calendar_digest, rsvset.confirmation, rsvset.spec_error, rsvset.live, held)


def _for_bookings(node: Node | None) -> object:
    """Without what it lends, which changes all the time."""
    if node is None or node.unavailable:
        return None
    lent = node.offer.names.values() if node.offer else ()
    return node.labels, node.taints, node.features, {n: v for n, v in node.capacity.items() if n not in lent}


def _keeps(reservation: Reservation | None) -> object:
    return reservation and (reservation.live, reservation.node, reservation.deadline, reservation.digest)
