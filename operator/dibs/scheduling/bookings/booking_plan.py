"""The next action for one Booking: its status, which is its set's with the calendar's answer, and its end."""

import math
from dataclasses import dataclass

from dibs.api import Json
from dibs.api.booking import BookingStatus
from dibs.api.reservation import Condition, Phase
from dibs.model import Amounts, Booking, Cache, ReservationSet, amounts
from dibs.model.bookings import calendar
from dibs.model.custom_resource import ENDED, Status, instant, seconds
from dibs.scheduling import conditions
from dibs.scheduling.actions import RequeueAt
from dibs.scheduling.bookings import blocked
from dibs.scheduling.calendar import answers, limits
from dibs.scheduling.conditions import BLOCKED, CONFIRMED, STARTED, WARNING, Answer, Reason
from dibs.scheduling.sets import member_summary
from dibs.scheduling.sets import status as set_status

NO_ROOM_IN_TIME = "There was no room for it before its time was over"


@dataclass(frozen=True)
class UpdateBookingStatus:
    booking: Booking
    status: Status


@dataclass(frozen=True)
class DeleteBooking:
    booking: Booking


@dataclass(frozen=True)
class DeleteSet:
    """Its Booking is gone. A cluster-scoped object can have no owner reference to a namespaced one."""

    rsvset: ReservationSet


BookingAction = UpdateBookingStatus | DeleteBooking | DeleteSet | RequeueAt


def next_action(cache: Cache, uid: str, now: float, retention: float) -> BookingAction:
    booking, rsvset = cache.bookings.get(uid), cache.sets.of_booking.get(uid)
    if booking is None or booking.deleting:
        return DeleteSet(rsvset) if rsvset and not rsvset.deleting else RequeueAt()
    if booking.ended and not (rsvset and rsvset.uid in cache.calendar.entries):
        last = answers.of_set(cache, rsvset) if rsvset and rsvset.ended else None
        if last and last.confirmed and last.condition(booking, now) != booking.condition(CONFIRMED):
            return UpdateBookingStatus(booking, render(cache, booking, last, now))
        window = booking.status.window if booking.phase == Phase.SUCCEEDED else None
        if now >= (due := max(booking.ended_at, seconds(window.end) if window else 0) + retention):
            return DeleteBooking(booking)
        seen = conditions.acknowledged(booking)
        return UpdateBookingStatus(booking, seen) if seen else RequeueAt(due)
    if (answer := answers.of_booking(cache, booking) or _last_answer(booking, rsvset)) is None:
        return RequeueAt()
    if (status := render(cache, booking, answer, now)) != booking.status:
        return UpdateBookingStatus(booking, status)
    return RequeueAt(_next_look(booking, rsvset, now))


def had_notice(booking: Booking, now: float) -> bool:
    """Whether it could have been whole at its start. One that is for now, or has no lead time, cannot."""
    window = booking.times.window(now) if booking.times and booking.times.schedule.lead else None
    return window is not None and booking.created + 1 < window.start


def _last_answer(booking: Booking, rsvset: ReservationSet | None) -> Answer | None:
    """For a set that has ended before its status could be copied."""
    said = booking.condition(CONFIRMED)
    if rsvset and rsvset.ended:
        has_place, reason = said.status in ("True", "Unknown"), said.reason or Reason.EXPIRED
        return Answer(has_place, reason, said.message or "", tentative=said.status == "Unknown")
    return None


def _to_tell(booking: Booking, answer: Answer, over: bool) -> Answer:
    """The answer for the status. A no keeps its reason when time runs out, but offers no later start."""
    if answer.reason == Reason.EXPIRED and (before := booking.condition(CONFIRMED)).reason:
        answer = Answer(False, before.reason or "", before.message or "")
    if over and not answer.confirmed and (answer.first_free or booking.status.first_free_at):
        return Answer(False, answer.reason, NO_ROOM_IN_TIME)
    return answer


def _next_look(booking: Booking, rsvset: ReservationSet | None, now: float) -> float:
    times = rsvset.times if rsvset else booking.times
    if not (times and (window := times.window(now))):
        return times.deadline if times and times.deadline and times.deadline > now else math.inf
    return blocked.next_look(rsvset, window, now) if rsvset and rsvset.live else window.end


def render(cache: Cache, booking: Booking, answer: Answer, now: float) -> BookingStatus:
    rsvset = cache.sets.of_booking.get(booking.uid)
    times, stored = rsvset.times if rsvset else booking.times, rsvset.confirmation if rsvset else None
    window = times.window(now) if times else None
    if rsvset and rsvset.phase:
        fields, said = _of_set(booking, rsvset, now)
    else:
        fields, said = _unheld(booking, answer, times is not None and window is None, now)
    over = fields["phase"] in ENDED
    answer = _to_tell(booking, answer, over)
    if answer.reason == Reason.EDIT_REFUSED and not over:
        said = [each for each in said if each.type != WARNING]
        said += conditions.warning(booking, {Reason.EDIT_REFUSED: answer.message}, now)
    if rsvset and (why := blocked.warning(cache, rsvset, now)):
        said.append(conditions.condition(booking, BLOCKED, why[0] is Reason.PODS_IN_THE_WAY, *why, now))
    if booking.workload and answer.reason != Reason.UNINSTALLED and not booking.unanswered:
        said += [each for each in booking.status.conditions or () if each.type == STARTED]  # See starting.py.
    queue = rsvset.queue if rsvset else limits.queue_of(cache, booking.namespace)
    generation = stored and (booking.generation if stored.revision == booking.revision else stored.generation)
    last = window or (times and not times.recurs and times.window(times.schedule.starts_at))
    shown = last and {"start": instant(last.start), "end": instant(last.end)}
    stated = booking.status.window
    if stated and times and times.schedule.is_skipped(seconds(stated.start)):
        stated = None
    # A schedule whose windows are far too long is in one that began years ago.
    never_had_one = answer.reason == Reason.TOO_LONG and not stored
    booked = calendar.total(rsvset, stored) if rsvset and stored and not stored.lapsed else {}
    return BookingStatus.of(
        fields,
        observed_generation=booking.generation,
        conditions=[answer.condition(booking, now), *said],
        queue=isinstance(queue, str) and queue,
        confirmed_generation=generation,
        booked=amounts.render(_without_pods(booked)),
        share=booked and rsvset and amounts.render(_share(rsvset)),
        missing=rsvset and amounts.render(_missing(cache, rsvset, now)),
        window=None if never_had_one else shown or stated,
        place_in_line=booking.place.unspent(stored is not None),
        first_free_at=None if over else conditions.timestamp(math.ceil(answer.first_free)),
        confirmed_until=rsvset and not over and conditions.timestamp(rsvset.confirmed_until),
    )


def _without_pods(amount: Amounts) -> Amounts:
    return {name: value for name, value in amounts.resources(amount).items() if value and name != "pods"}


def _share(rsvset: ReservationSet) -> Amounts:
    return amounts.total(amounts.times(task.member.share, task.replicas) for task in rsvset.tasks)


def _missing(cache: Cache, rsvset: ReservationSet, now: float) -> Amounts:
    if rsvset.spec_error or not (rsvset.live and rsvset.status.pending):
        return {}
    parts = []
    for each in member_summary.of(cache, rsvset, now).tasks:
        parts.append(amounts.times(cache.with_share(each.task.member), each.wanted - len(each.live)))
        parts += (cache.info(member.uid).shortfall for member in each.live.values() if not member.ready)
    return _without_pods(amounts.total(parts))


def _of_set(booking: Booking, rsvset: ReservationSet, now: float) -> tuple[Json, list[Condition]]:
    """The set's status and conditions. The members of a Booking name no pod of another namespace."""
    said = [
        conditions.condition(
            booking, told.type, told.status == "True", told.reason or "", told.message or "", now
        )
        for told in rsvset.status.conditions or ()
        if told.type != CONFIRMED
    ]
    left_out = {"observed_generation", "place_in_line", "conditions", "first_free_at", "confirmed_until"}
    return rsvset.status.model_dump(exclude=left_out), said


def _unheld(booking: Booking, answer: Answer, over: bool, now: float) -> tuple[Json, list[Condition]]:
    """Until it has a set, and that has a status."""
    if over:
        phase, reason, message = Phase.EXPIRED, Reason.EXPIRED, "Its time is over, and it was not confirmed"
    elif answer.confirmed:
        phase, reason, message = Phase.PENDING, Reason.SCHEDULED, "Holds nothing yet"
    else:
        phase, reason, message = Phase.PENDING, Reason.NOT_CONFIRMED, "Holds nothing, as it is not confirmed"
    counts = {"replicas": booking.replicas, "available": 0, "pending": 0, "used": 0, "failed": 0}
    said = [
        conditions.condition(booking, kind, False, reason, message, now) for kind in ("Assembled", "Ready")
    ]
    said += conditions.warning(
        booking, {Reason.IDLE_SKIP: "" if over else set_status.idle_skips(booking.times)}, now
    )
    return {**counts, "phase": phase}, said
