"""The calendar's next action for one booking or one scheduled set."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, replace

from dibs.api.booking import Confirmation
from dibs.model import Booking, Cache, Queue, ReservationSet, queues
from dibs.model.bookings import calendar
from dibs.model.bookings.calendar import Refusal
from dibs.model.schedules import DAY, Span
from dibs.scheduling.calendar import confirm, edits, limits, sizes
from dibs.scheduling.calendar.fit import Fit, Nodes
from dibs.scheduling.calendar.limits import Limits, No
from dibs.scheduling.capacity import room, until
from dibs.scheduling.capacity.excesses import NamespaceLimit
from dibs.scheduling.capacity.room import Room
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


@dataclass(frozen=True)
class Fetch:
    """The decision needs the Booking's manifest, which its record has dropped."""

    booking: Booking


CalendarAction = Confirm | Refuse | Fetch | None


def next_action(cache: Cache, uid: str, now: float) -> CalendarAction:
    if booking := cache.bookings.get(uid):
        return of_booking(cache, booking, now)
    rsvset = cache.sets.get(uid)
    if rsvset is None or not rsvset.live or rsvset.spec_error or rsvset.place.unchecked:
        return None
    stored = rsvset.confirmation
    if stored and (stored.digest == rsvset.calendar_digest or rsvset.booking):
        return _recheck(cache, rsvset, stored, now)
    if rsvset.booking or not (rsvset.schedule or stored):
        return None
    end, in_use = confirm.claim_end(cache, rsvset, now), edits.changed_in_use(cache, rsvset, now)
    unkept = in_use and No(Reason.IN_USE, in_use, retry_at=until.of_set(rsvset, now))
    if isinstance(found := unkept or confirm.decide(cache, rsvset, now, end), No):
        return Refuse(Refusal(rsvset.calendar_digest, *found), rsvset if stored else None)
    return Confirm(rsvset, confirmation(cache, rsvset, found, stored.since if stored else now, end))


def asks_for_more(cache: Cache, booking: Booking) -> bool:
    """Whether it says something that is not confirmed, and that still could be."""
    rsvset = cache.sets.of_booking.get(booking.uid)
    stored = rsvset.confirmation if rsvset else None
    if stored and (stored.revision == booking.revision or stored.generation > booking.generation):
        return False
    # A booking whose members were all used can be extended for as long as their owners run.
    occupies = rsvset is not None and rsvset.uid in cache.calendar.entries
    if booking.place.unchecked:
        return False
    return not booking.deleting and (occupies or (booking.live and (rsvset is None or rsvset.live)))


def of_booking(cache: Cache, booking: Booking, now: float) -> CalendarAction:
    if not asks_for_more(cache, booking):
        return None
    answer = _answer_booking(cache, booking, now)
    return Refuse(Refusal(booking.revision, *answer)) if isinstance(answer, No) else answer


def internal_error(what: str) -> No:
    return No(Reason.INTERNAL_ERROR, f"dibs has failed on this, and its log has the details: {what}")


def _answer_booking(cache: Cache, booking: Booking, now: float) -> Confirm | Fetch | No:
    """The cheap rules go first."""
    if booking.internal_error:
        return internal_error(booking.internal_error)
    if booking.spec_error:
        return No(Reason.INVALID_SPEC, booking.spec_error)
    rsvset, queue = cache.sets.of_booking.get(booking.uid), limits.queue_of(cache, booking.namespace)
    stored = rsvset.confirmation if rsvset else None
    if not (rsvset and stored):
        if not isinstance(queue, str):
            return No(*queue)
        if no := sizes.too_frequent(cache, booking) or sizes.beyond_limits(cache, booking, booking.size):
            return no
    if not booking.source:
        return Fetch(booking)
    wanted = booking.wanted(rsvset.queue if rsvset else str(queue), rsvset.uid if rsvset else "")
    size = sizes.of_set(wanted)
    grows = size > sizes.of_set(rsvset) if rsvset else size > booking.size
    if grows and (no := sizes.beyond_limits(cache, booking, max(size, booking.size))):
        return no
    asked = {"generation": booking.generation, "revision": booking.revision, "size": max(size, booking.size)}
    if rsvset and stored:
        if cause := edits.in_use(cache, rsvset, wanted, now):
            return No(Reason.IN_USE, cause, retry_at=until.of_set(rsvset, now))
        no_larger = not grows or _members_fit(cache, rsvset, wanted, now)
        if no_larger and edits.needs_no_more(cache, rsvset, wanted, now):
            kept = stored.model_copy(update={**asked, "digest": wanted.calendar_digest})
            return Confirm(wanted, kept, booking)
        if no := sizes.too_frequent(cache, booking):
            return no
    if not isinstance(queue, str):
        return No(*queue)
    if queue != wanted.queue:
        wanted = booking.wanted(queue, wanted.uid)
    end = confirm.claim_end(cache, wanted, now)
    if isinstance(found := confirm.decide(cache, wanted, now, end), No):
        return found
    since = stored.since if rsvset and stored and edits.keeps_its_turn(cache, rsvset, wanted, now) else now
    return Confirm(wanted, confirmation(cache, wanted, found, since, end).model_copy(update=asked), booking)


def _members_fit(cache: Cache, old: ReservationSet, new: ReservationSet, now: float) -> bool:
    """Whether members whose specs have grown, as with more owners, stay within the namespace's bytes."""
    entry = cache.calendar.entries.get(old.uid)
    spans = confirm.spans_of(cache, entry.times, now) if entry else []
    return not (spans and any(Limits(cache, new, {}, Room(cache, old.uid)).telling_excesses(spans)))


def confirmation(
    cache: Cache, rsvset: ReservationSet, nodes: Nodes | None, since: float, end: float | None = None
) -> Confirmation:
    shapes = {task.name: dict(room.shape(cache, task.member)) for task in rsvset.tasks}
    line = queues.ancestors(cache.queues, rsvset.queue).queues
    bounds: list[Queue | NamespaceLimit] = [*line, *limits.of_namespace(cache, calendar.namespace_of(rsvset))]
    then = {bound.name: dict(bound.limit) for bound in bounds if bound.limit}
    return Confirmation(
        uid=rsvset.booking or rsvset.uid,
        digest=rsvset.calendar_digest,
        since=since,
        shapes=shapes,
        nodes=nodes,
        limits=then if then and rsvset.times and rsvset.times.recurs else None,
        until=end,
    )


def extension(cache: Cache, uid: str, now: float) -> Confirm | Refuse | None:
    """Move a recurring set's claim on, as a new request for the windows that maxAdvance now allows."""
    rsvset = cache.sets.get(uid)
    if not (rsvset and rsvset.live and rsvset.times and (stored := rsvset.confirmation) and stored.until):
        return None
    schedule, claimed = rsvset.times.schedule, max(stored.until, now)
    window = rsvset.times.window(claimed)
    if rsvset.spec_error or stored.digest != rsvset.calendar_digest or window is None:
        return None
    end = confirm.claim_end(cache, rsvset, now)
    following = schedule.starting_after(claimed - schedule.duration) or window
    if no := limits.too_far_ahead(cache, rsvset, following, now):
        return _unextended(rsvset, stored, no, now)
    if isinstance(found := confirm.decide(cache, rsvset, now, end, claimed), No):
        added = rsvset.times.spans(claimed, end or claimed + confirm.HORIZON_DAYS * DAY)
        ends = [span[1] for span in added]

        def answer(count: int) -> Nodes | No | None:
            return confirm.decide(cache, rsvset, now, ends[count], claimed)

        if isinstance(first := answer(0) if ends[1:] else found, No):
            return _unextended(rsvset, stored, first, now)
        last = bisect_left(range(len(ends)), True, key=lambda count: isinstance(answer(count), No)) - 1
        if isinstance(found := answer(last), No):
            return _unextended(rsvset, stored, found, now)
        end = ends[last]
    update: dict[str, object] = {"until": end, "nodes": found, "lost": "", "lapsed": ""}
    if stored.lapsed:  # It comes back as a newcomer.
        renewed = confirmation(cache, rsvset, found, now, end)
        update |= {"since": now, "shapes": renewed.shapes, "limits": renewed.limits}
    return Confirm(rsvset, stored.model_copy(update=update))


def _unextended(rsvset: ReservationSet, stored: Confirmation, no: No, now: float) -> Confirm | Refuse:
    if stored.until and now < stored.until:
        no = no._replace(retry_at=min(no.retry_at, stored.until))
    elif (stored.lapsed, stored.lost) != (no.reason, no.message):
        return Confirm(rsvset, stored.model_copy(update={"lapsed": no.reason, "lost": no.message}))
    return Refuse(Refusal(rsvset.calendar_digest, *no))


def _recheck(cache: Cache, rsvset: ReservationSet, stored: Confirmation, now: float) -> Confirm | None:
    entry = cache.calendar.entries.get(rsvset.uid)
    times = entry.times if entry else rsvset.times and rsvset.times.cut(stored.until)
    spans = confirm.spans_of(cache, times, now) if times and not stored.lapsed else []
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
    for excess in Limits(cache, rsvset, needs, view, booked_only=True).telling_excesses(spans):
        then = stored.limits.get(excess.queue.name, {}).get(excess.resource)
        if then is not None and excess.taken + excess.needed > then:
            return limits.explain(cache, rsvset, excess, now)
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
