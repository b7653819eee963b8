"""The next action on the place in line of one Booking or scheduled set. See `model/bookings/places.py`.

After a restore, one that waited keeps its old order, and one that had ended is Expired. The restored set of a
Booking is deleted and made anew, and restored holds and bridges are deleted. A restored member of a set goes
to the garbage collector, or without its owner reference is Failed, holds nothing, and goes after the
retention time.
"""

from dataclasses import dataclass

from dibs.api.place_in_line import PlaceInLine
from dibs.api.reservation import Phase
from dibs.api.reservation_set import ReservationSetStatus
from dibs.model import Booking, Cache, ReservationSet
from dibs.model.custom_resource import instant
from dibs.scheduling import conditions
from dibs.scheduling.actions import RequeueAt
from dibs.scheduling.conditions import Reason

Request = Booking | ReservationSet

# For so long at most, a new request's annotation waits while the calendar answers others.
ANSWERS_SECONDS = 10
ENDED_BEFORE = "It had ended before the backup from which it was restored"


@dataclass(frozen=True)
class CheckClaim:
    """Grant what a new object brings if the admission policy is in force, and otherwise nothing."""

    request: Request


@dataclass(frozen=True)
class NotePlace:
    request: Request
    place: PlaceInLine
    unedited: ReservationSet | None = None  # the set to note as well, if the Booking says something else


PlaceAction = CheckClaim | NotePlace | RequeueAt


def next_action(cache: Cache, uid: str, now: float) -> PlaceAction:
    request = cache.bookings.get(uid) or cache.sets.get(uid)
    if request is None or request.deleting:
        return RequeueAt()
    if request.place.unchecked:
        return CheckClaim(request)
    if isinstance(request, ReservationSet) and (request.booking or not request.schedule):
        return RequeueAt()
    # An annotation on an object without a status would pass for that of a restored one.
    if not (request.status.conditions or request.place.granted):
        return RequeueAt()
    place, unedited = _to_note(cache, request)
    noted = request.place.noted
    if place == (noted.model_copy(update={"confirmed_set": None}) if noted and unedited else noted):
        return RequeueAt()
    if cache.calendar.answering and now < request.created + ANSWERS_SECONDS:
        return RequeueAt(now + 1)
    return NotePlace(request, place, unedited)


def _to_note(cache: Cache, request: Request) -> tuple[PlaceInLine, ReservationSet | None]:
    rsvset = request if isinstance(request, ReservationSet) else cache.sets.of_booking.get(request.uid)
    stored, asked = rsvset.confirmation if rsvset else None, instant(request.created)
    if request.ended and not (rsvset and rsvset.uid in cache.calendar.entries):
        return PlaceInLine.of(asked_at=asked, ended=True), None
    if rsvset and stored and not stored.lapsed:
        if isinstance(request, ReservationSet):
            digest, unedited = stored.digest, None
        elif stored.revision == request.revision:
            digest, unedited = request.digest, None
        else:
            digest, unedited = stored.revision, rsvset
        end = stored.checked if stored.clash else stored.until
        since, until = instant(stored.since, "microseconds"), end and instant(end)
        return PlaceInLine.of(
            asked_at=asked, confirmed_at=since, confirmed_until=until, digest=digest
        ), unedited
    granted = request.place.unspent(stored is not None)
    if granted and (granted.digest or granted.replaces):
        return granted.model_copy(update={"restored_at": None}), None
    return PlaceInLine.of(asked_at=asked), None


def first_status(request: Request, guarded: bool, now: float) -> ReservationSetStatus:
    """The status that answers `CheckClaim`."""
    made, noted, status = instant(request.created), request.place.noted, type(request.status)
    if not (guarded and noted):
        place = PlaceInLine.of(asked_at=made, replaces=guarded and request.place.replaces)
        return status.of(place_in_line=place)
    place = noted.model_copy(update={"restored_at": conditions.timestamp(request.created)})
    if not place.ended:
        return status.of(place_in_line=place)
    ready = conditions.condition(request, "Ready", False, Reason.EXPIRED, ENDED_BEFORE, now)
    return status.of(
        place_in_line=place, phase=Phase.EXPIRED, conditions=[ready], observed_generation=request.generation
    )
