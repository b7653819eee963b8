"""The calendar's next action for one booking or one scheduled set."""

from collections import Counter
from dataclasses import dataclass, replace

from dibs.api.booking import Confirmation
from dibs.model import Booking, Cache, ReservationSet, queues
from dibs.model.bookings.calendar import Refusal
from dibs.model.schedules import Span
from dibs.scheduling.bookings import confirm, edits, limits, room, until
from dibs.scheduling.bookings.confirm import No
from dibs.scheduling.bookings.fit import Fit, Nodes
from dibs.scheduling.bookings.room import Room
from dibs.scheduling.conditions import Reason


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
        return Refuse(Refusal(booking.revision, Reason.INVALID_SPEC, booking.spec_error))
    if rsvset and stored:
        wanted = booking.wanted(rsvset.queue, rsvset.uid)
        if cause := edits.in_use(cache, rsvset, wanted, now):
            return Refuse(Refusal(booking.revision, Reason.IN_USE, cause))
        if edits.needs_no_more(cache, rsvset, wanted, now):
            return Confirm(
                wanted, stored.model_copy(update={**asked, "digest": wanted.calendar_digest}), booking
            )
    if not isinstance(queue := limits.queue_of(cache, booking.namespace), str):
        return Refuse(Refusal(booking.revision, *queue))
    wanted = booking.wanted(queue, rsvset.uid if rsvset else "")
    if isinstance(found := confirm.decide(cache, wanted, now), No):
        return Refuse(Refusal(booking.revision, *found))
    since = stored.since if rsvset and stored and edits.keeps_its_turn(cache, rsvset, wanted, now) else now
    given = confirmation(cache, wanted, found, since)
    return Confirm(wanted, given.model_copy(update=asked), booking)


def confirmation(cache: Cache, rsvset: ReservationSet, nodes: Nodes | None, since: float) -> Confirmation:
    shapes = {task.name: dict(room.shape(cache, task.member)) for task in rsvset.tasks}
    uid = rsvset.booking or rsvset.uid
    line = queues.ancestors(cache.queues, rsvset.queue).queues if rsvset.times and rsvset.times.recurs else []
    then = {each.name: dict(each.limit) for each in line if each.limit} or None
    return Confirmation(
        uid=uid, digest=rsvset.calendar_digest, since=since, shapes=shapes, nodes=nodes, limits=then
    )


def _recheck(cache: Cache, rsvset: ReservationSet, stored: Confirmation, now: float) -> Confirm | None:
    entry = cache.calendar.entries.get(rsvset.uid)
    times = entry.times if entry else rsvset.times
    spans = confirm.spans_of(cache, times, now) if times else []
    update: dict[str, object] = {"digest": rsvset.calendar_digest}
    if spans:
        found = _over_limit(cache, rsvset, stored, spans, now) or (
            stored.nodes and _nodes_now(cache, rsvset, stored, spans, now)
        )
        update |= {"lost": found} if isinstance(found, str) else {"nodes": found, "lost": ""}
    wanted = stored.model_copy(update=update)
    return None if wanted == stored else Confirm(rsvset, wanted)


def _beside_older(cache: Cache, rsvset: ReservationSet, stored: Confirmation) -> Room:
    return Room(cache, rsvset.uid, lambda entry: not entry.lost and entry.since <= stored.since)


def _over_limit(
    cache: Cache, rsvset: ReservationSet, stored: Confirmation, spans: list[Span], now: float
) -> str:
    """As its horizon moves on, a recurring schedule can meet an older one."""
    if not stored.limits:
        return ""
    view, needs = _beside_older(cache, rsvset, stored), confirm.total(cache, rsvset)
    for each in limits.excesses(cache, rsvset.queue, view.booked_in_queue, needs, spans):
        then = stored.limits.get(each.queue.name, {}).get(each.resource)
        if then is not None and each.taken + needs[each.resource] > then:
            return limits.explain(cache, rsvset, each, needs, now)
    return ""


def _nodes_now(
    cache: Cache, rsvset: ReservationSet, stored: Confirmation, spans: list[Span], now: float
) -> Nodes | str:
    """Its own nodes, or else free ones, or else those of newer entries. Failing that, what is short."""

    def place(view: Room) -> Nodes | str:
        return confirm.place(cache, rsvset, Fit(cache, _unspent(cache, rsvset, now), view, now), spans, now)

    nodes, beside_older = stored.nodes or {}, _beside_older(cache, rsvset, stored)
    if stored.lost or not confirm.still_fits(cache, rsvset, spans, beside_older):
        found = place(Room(cache, rsvset.uid, room.stands))
        return place(beside_older) if isinstance(found, str) else found
    # kube-scheduler may have put members on other nodes. Those that they did not take are then free again.
    held = confirm.held_on(cache, rsvset, now) if rsvset.ready else {}
    if any(count > nodes.get(task, {}).get(n, 0) for task, each in held.items() for n, count in each.items()):
        return nodes if isinstance(found := place(Room(cache, rsvset.uid)), str) else found
    return nodes


def _unspent(cache: Cache, rsvset: ReservationSet, now: float) -> ReservationSet:
    """Without the members whose only owner has come and gone. A later window would need them again."""
    if rsvset.times is None or rsvset.times.recurs:
        return rsvset
    in_use = Counter(
        each.slot.task for each in until.members_in_use(cache, rsvset.uid, now) if each.slot and each.ended
    )
    spent = {
        task.name: max(len(rsvset.used_indexes(task.name)) - in_use[task.name], 0) for task in rsvset.tasks
    }
    tasks = [task._replace(replicas=max(task.replicas - spent[task.name], 0)) for task in rsvset.tasks]
    return replace(rsvset, tasks=tasks)
