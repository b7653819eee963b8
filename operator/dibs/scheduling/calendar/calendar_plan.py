"""The calendar's next action for one booking or one scheduled set."""

from bisect import bisect_left
from dataclasses import replace

from dibs.api.booking import Confirmation
from dibs.model import Booking, Cache, ReservationSet
from dibs.model.bookings import records
from dibs.model.bookings.calendar import Refusal
from dibs.scheduling.calendar import (
    confirm,
    edits,
    holdable,
    horizon,
    limits,
    recheck,
    replacing,
    seniority,
    shares,
    sizes,
)
from dibs.scheduling.calendar.actions import CalendarAction, Confirm, Fetch, Refuse
from dibs.scheduling.calendar.confirm import Yes
from dibs.scheduling.calendar.limits import Limits, No
from dibs.scheduling.capacity import room, until
from dibs.scheduling.capacity.room import Room
from dibs.scheduling.conditions import Reason


def next_action(cache: Cache, uid: str, now: float) -> CalendarAction:
    if booking := cache.bookings.get(uid):
        return of_booking(cache, booking, now)
    rsvset = cache.sets.get(uid)
    if rsvset is None or not rsvset.live or rsvset.spec_error or rsvset.place.unchecked:
        return None
    stored = rsvset.confirmation
    if stored and (stored.digest == rsvset.calendar_digest or rsvset.booking):
        if uid in cache.calendar.entries and holdable.has_changed(cache, rsvset):
            return _reshaped(cache, rsvset, stored, now)
        return _rechecked(cache, rsvset, stored, now)
    if rsvset.booking or not (rsvset.schedule or stored):
        return None
    # A set has no earlier spec to go on with if it has changed its queue, or is too large for a copy.
    in_use = edits.changed_in_use(cache, rsvset, now)
    unkept = in_use and No(Reason.IN_USE, in_use, retry_at=until.of_set(rsvset, now))
    if isinstance(answer := unkept or _request(cache, rsvset if stored else None, rsvset, now), No):
        return Refuse(Refusal(rsvset.calendar_digest, *answer), rsvset if stored else None)
    return answer


def _rechecked(cache: Cache, rsvset: ReservationSet, stored: Confirmation, now: float) -> Confirm | None:
    """If only smaller nodes are left, a smaller share of CPU and memory is better than a loss."""
    change = recheck.recheck(cache, rsvset, stored, now)
    outcome = change.confirmation if change else stored
    if (outcome.lost or outcome.clash) and (reduced := shares.reduce(cache, rsvset, stored)):
        smaller = recheck.recheck(cache, *reduced, now) or Confirm(*reduced)
        if not (smaller.confirmation.lost or smaller.confirmation.clash):
            return smaller
    return change


def _reshaped(cache: Cache, rsvset: ReservationSet, stored: Confirmation, now: float) -> Confirm | None:
    """Decide as on a new request. Until that is a yes, the set is lost and keeps its old room."""
    resized = shares.grant(cache, rsvset) if stored.shares else rsvset
    if isinstance(answer := confirm.decide(cache, resized, now, stored.until), No):
        lost = f"Something that its template names has changed. {answer.message}"
        is_news = lost != stored.lost and answer.reason != Reason.EXPIRED
        return Confirm(rsvset, stored.model_copy(update={"lost": lost})) if is_news else None
    if answer.lead is None:  # It was decided with the lead time that it has, which may be shortened.
        answer = answer._replace(lead=stored.lead)
    renewed = confirmation(cache, resized, answer, stored.since, stored.until)
    fields = "shapes", "shares", "lead", "checked", "clash", "nodes", "later_nodes", "lost", "displaced"
    reshaped = stored.model_copy(update={field: getattr(renewed, field) for field in fields})
    return Confirm(resized, reshaped, before=answer.before)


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
    # A restored Booking whose last edit was refused first gets back what it had.
    unedited = records.unedited(booking, seniority.claim(cache, booking, now))
    if unedited and isinstance(answer := _answer_booking(cache, unedited, now), Confirm):
        return answer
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
        no_larger = not grows or _members_fit(cache, rsvset, wanted, now)
        if isinstance(kept := _without_a_search(cache, rsvset, stored, wanted, now), No):
            return kept
        if kept and no_larger:
            return Confirm(wanted, kept.model_copy(update=asked), booking)
        if no := sizes.too_frequent(cache, booking):
            return no
    if not isinstance(queue, str):
        return No(*queue)
    if queue != wanted.queue:
        wanted = booking.wanted(queue, wanted.uid)
    wanted = shares.grant(cache, wanted, rsvset)
    if isinstance(answer := _request(cache, rsvset if stored else None, wanted, now, booking), No):
        return answer
    return replace(answer, confirmation=answer.confirmation.model_copy(update=asked), booking=booking)


def _without_a_search(
    cache: Cache, old: ReservationSet, stored: Confirmation, new: ReservationSet, now: float
) -> Confirmation | No | None:
    """The answer to an edit that owners stand against, or that needs no more than is confirmed."""
    if cause := edits.in_use(cache, old, new, now):
        return No(Reason.IN_USE, cause, retry_at=until.of_set(old, now))
    if edits.needs_no_more(cache, old, new.with_lead(stored.lead), now):
        return stored.model_copy(update={"digest": new.calendar_digest, "spec": new.spec_text})
    return None


def _request(
    cache: Cache, old: ReservationSet | None, new: ReservationSet, now: float, booking: Booking | None = None
) -> Confirm | No:
    """The answer to a new set, or to an edit of the `old` one."""
    end = horizon.claim_end(cache, new, now)
    answer = seniority.decide(cache, booking or new, new, now, end)
    if isinstance(answer, No) and booking:
        answer = replacing.decide(cache, booking, new, answer, now, end)
    if isinstance(answer, No):
        return answer
    stored = old.confirmation if old and edits.keeps_its_turn(cache, old, new, answer, now) else None
    since = stored.since if stored and not seniority.has_just_come_back(booking or new, now) else now
    renewed = confirmation(cache, new, answer, since, end)
    if old and stored and edits.only_ends_later(old, new):
        renewed = renewed.model_copy(update={"asked_at": stored.asked_at})
    return Confirm(new, renewed, before=answer.before)


def further_request(cache: Cache, uid: str, now: float) -> Confirm | Refuse | None:
    """What a confirmed set asks for beyond its confirmation: more windows, or else an edit."""
    extended, rsvset = _extension(cache, uid, now), cache.sets.get(uid)
    if isinstance(extended, Confirm) or not (rsvset and rsvset.edit and (stored := rsvset.confirmation)):
        return extended
    edit = rsvset.edit
    answer = _without_a_search(cache, rsvset, stored, edit, now) or _request(cache, rsvset, edit, now)
    if isinstance(answer, No):
        if extended:  # The set has one refusal, which must also bring the next try for more windows.
            waits = extended.refusal
            retry_at, contested = min(answer.retry_at, waits.retry_at), answer.contested or waits.contested
            answer = answer._replace(retry_at=retry_at, contested=contested)
        return Refuse(Refusal(edits.revision(edit), *answer))
    return answer if isinstance(answer, Confirm) else Confirm(edit, answer)


def _members_fit(cache: Cache, old: ReservationSet, new: ReservationSet, now: float) -> bool:
    """Whether members whose specs have grown, as with more owners, stay within the namespace's bytes."""
    entry = cache.calendar.entries.get(old.uid)
    spans = horizon.spans_of(entry.times, now) if entry else []
    return not (spans and any(Limits(cache, new, {}, Room(cache, old.uid)).telling_excesses(spans)))


def confirmation(
    cache: Cache, rsvset: ReservationSet, yes: Yes, since: float, end: float | None = None
) -> Confirmation:
    shapes = {task.name: dict(room.shape(cache, task.member)) for task in rsvset.tasks}
    stored = Confirmation(
        uid=rsvset.booking or rsvset.uid,
        digest=rsvset.calendar_digest,
        since=yes.since or since,
        shapes=shapes,
        shares=rsvset.shares or None,
        spec=rsvset.spec_text,
        lead=yes.lead,
        checked=yes.checked,
        limits=limits.stated(cache, rsvset, yes.lowered) if rsvset.times and rsvset.times.recurs else None,
        until=yes.until or end,
        replaced=yes.replaced,
    )
    return stored if yes.plan is None else stored.with_plan(yes.plan)


def _extension(cache: Cache, uid: str, now: float) -> Confirm | Refuse | None:
    """Move a recurring set's claim on, as a new request for the windows that maxAdvance now allows."""
    rsvset = cache.sets.get(uid)
    if not (rsvset and rsvset.live and rsvset.times and (stored := rsvset.confirmation) and stored.until):
        return None
    schedule, claimed = rsvset.times.schedule, max(stored.until, now)
    window = rsvset.times.window(claimed)
    if rsvset.spec_error or stored.digest != rsvset.calendar_digest or window is None:
        return None
    end = horizon.claim_end(cache, rsvset, now)
    following = schedule.starting_after(claimed - schedule.duration) or window
    if no := limits.too_far_ahead(cache, rsvset, following, now):
        return _unextended(rsvset, stored, no, now)
    spans = horizon.spans_of(rsvset.times.cut(end), now)
    if not (ends := [span[1] for span in spans if span[1] > claimed]):
        return None  # The rest lies beyond the horizon.

    def answer_until(last: int) -> Yes | No:
        return confirm.decide(cache, rsvset, now, ends[last], claimed)

    if isinstance(answer := answer_until(-1), No):
        if isinstance(first := answer_until(0) if ends[1:] else answer, No):
            return _unextended(rsvset, stored, first, now)
        last = bisect_left(range(len(ends)), True, key=lambda count: isinstance(answer_until(count), No)) - 1
        if isinstance(answer := answer_until(last), No):
            return _unextended(rsvset, stored, answer, now)
        end = ends[last]
    elif end:
        end = ends[-1]
    renewed = confirmation(cache, rsvset, answer, now, end)
    fields = ["until", "checked", "clash", "nodes", "later_nodes", "lost", "lapsed", "displaced"]
    if stored.lapsed:  # It comes back as a newcomer.
        fields += ["since", "asked_at", "shapes", "limits"]
    extended = stored.model_copy(update={field: getattr(renewed, field) for field in fields})
    return Confirm(rsvset, extended, before=answer.before)


def _unextended(rsvset: ReservationSet, stored: Confirmation, no: No, now: float) -> Confirm | Refuse:
    if stored.until and now < stored.until:
        no = no._replace(retry_at=min(no.retry_at, stored.until))
    elif (stored.lapsed, stored.lost) != (no.reason, no.message):
        return Confirm(rsvset, stored.model_copy(update={"lapsed": no.reason, "lost": no.message}))
    return Refuse(Refusal(rsvset.calendar_digest, *no))
