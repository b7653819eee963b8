"""The calendar's next action for one booking or one scheduled set."""

from dataclasses import dataclass

from dibs.api.booking import Confirmation
from dibs.model import Booking, Cache, ReservationSet
from dibs.model.bookings.calendar import Entry, Refusal
from dibs.model.schedules import Span
from dibs.scheduling.bookings import confirm, limits, room
from dibs.scheduling.bookings.confirm import No
from dibs.scheduling.bookings.fit import Fit, Nodes
from dibs.scheduling.bookings.room import Room


@dataclass(frozen=True)
class Confirm:
    """Store this on the set. With a booking, its set is made or brought up to date in the same write."""

    rsvset: ReservationSet  # as it will be
    confirmation: Confirmation
    booking: Booking | None = None


@dataclass(frozen=True)
class Refuse:
    refusal: Refusal
    withdraw: ReservationSet | None = None  # an edited set, which loses its confirmation


def next_action(cache: Cache, uid: str, now: float) -> Confirm | Refuse | None:
    if booking := cache.bookings.get(uid):
        return _of_booking(cache, booking, now)
    rsvset = cache.sets.get(uid)
    if rsvset is None or not rsvset.live or rsvset.spec_error:
        return None
    stored = rsvset.confirmation
    if stored and (stored.digest == rsvset.calendar_digest or rsvset.booking):
        return _recheck(cache, rsvset, stored, now)
    if rsvset.booking or not (rsvset.schedule or stored):
        return None
    if isinstance(found := confirm.decide(cache, rsvset, now), No):
        return Refuse(Refusal(rsvset.calendar_digest, *found), rsvset if stored else None)
    return Confirm(rsvset, confirmation(cache, rsvset, found, stored.since if stored else now))


def asks_for_more(cache: Cache, booking: Booking) -> bool:
    """Whether it says something that is not confirmed, and that still could be."""
    rsvset = cache.sets.of_booking.get(booking.uid)
    stored = rsvset.confirmation if rsvset else None
    if stored and (stored.revision == booking.revision or stored.generation > booking.generation):
        return False
    # A booking whose members were all used can be extended for as long as their owners run.
    occupies = rsvset is not None and rsvset.uid in cache.calendar.entries
    return not booking.deleting and (occupies or (booking.live and (rsvset is None or rsvset.live)))


def _of_booking(cache: Cache, booking: Booking, now: float) -> Confirm | Refuse | None:
    if not asks_for_more(cache, booking):
        return None
    rsvset = cache.sets.of_booking.get(booking.uid)
    stored = rsvset.confirmation if rsvset else None
    asked = {"generation": booking.generation, "revision": booking.revision}
    if booking.spec_error:
        return Refuse(Refusal(booking.revision, "InvalidSpec", booking.spec_error))
    if rsvset and stored:
        wanted = booking.wanted(rsvset.queue, rsvset.uid)
        if _needs_no_more(cache, rsvset, wanted, now):
            return Confirm(
                wanted, stored.model_copy(update={**asked, "digest": wanted.calendar_digest}), booking
            )
    if not isinstance(queue := limits.queue_of(cache, booking.namespace), str):
        return Refuse(Refusal(booking.revision, *queue))
    wanted = booking.wanted(queue, rsvset.uid if rsvset else "")
    if isinstance(found := confirm.decide(cache, wanted, now), No):
        return Refuse(Refusal(booking.revision, *found))
    given = confirmation(cache, wanted, found, stored.since if stored else now)
    return Confirm(wanted, given.model_copy(update=asked), booking)


def _needs_no_more(cache: Cache, old: ReservationSet, new: ReservationSet, now: float) -> bool:
    """An edit of the owners, or one that only shortens it, fits whatever has happened to the cluster."""

    def members(each: ReservationSet) -> object:
        return [(task.name, task.replicas, task.member.digest) for task in each.tasks]

    if confirm.unusable(cache, new) or members(old) != members(new) or not (old.times and new.times):
        return False
    if new.times.recurs:
        return old.calendar_digest == new.calendar_digest
    return all(old.times.spans(*span) == [span] for span in confirm.spans_of(cache, new.times, now))


def confirmation(cache: Cache, rsvset: ReservationSet, nodes: Nodes | None, since: float) -> Confirmation:
    shapes = {task.name: dict(room.shape(cache, task.member)) for task in rsvset.tasks}
    uid = rsvset.booking or rsvset.uid
    return Confirmation(uid=uid, digest=rsvset.calendar_digest, since=since, shapes=shapes, nodes=nodes)


def _recheck(cache: Cache, rsvset: ReservationSet, stored: Confirmation, now: float) -> Confirm | None:
    entry = cache.calendar.entries.get(rsvset.uid)
    times = entry.times if entry else rsvset.times
    spans = confirm.spans_of(cache, times, now) if times else []
    update: dict[str, object] = {"digest": rsvset.calendar_digest}
    if spans and stored.nodes is not None:
        found = _nodes_now(cache, rsvset, stored, spans, now)
        update |= {"lost": found} if isinstance(found, str) else {"nodes": found, "lost": ""}
    wanted = stored.model_copy(update=update)
    return None if wanted == stored else Confirm(rsvset, wanted)


def _nodes_now(
    cache: Cache, rsvset: ReservationSet, stored: Confirmation, spans: list[Span], now: float
) -> Nodes | str:
    """Its own nodes, or else free ones, or else those of newer entries. Failing that, what is short."""

    def older(entry: Entry) -> bool:
        return not entry.lost and entry.since <= stored.since

    def place(view: Room) -> Nodes | str:
        return confirm.place(cache, rsvset, Fit(cache, rsvset, view, now), spans, now)

    nodes, beside_older = stored.nodes or {}, Room(cache, rsvset.uid, older)
    if stored.lost or not confirm.still_fits(cache, rsvset, spans, beside_older):
        found = place(Room(cache, rsvset.uid, room.stands))
        return place(beside_older) if isinstance(found, str) else found
    # kube-scheduler may have put members on other nodes. Those that they did not take are then free again.
    held = confirm.held_on(cache, rsvset, now) if rsvset.ready else {}
    if any(count > nodes.get(task, {}).get(n, 0) for task, each in held.items() for n, count in each.items()):
        return nodes if isinstance(found := place(Room(cache, rsvset.uid)), str) else found
    return nodes
