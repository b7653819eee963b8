"""What the calendar's decisions ask its controller to do."""

from dataclasses import dataclass

from dibs.api.booking import Confirmation
from dibs.model import Booking, ReservationSet
from dibs.model.bookings.calendar import Refusal


@dataclass(frozen=True)
class Confirm:
    """Store this on the set. With a booking, its set is made or brought up to date in the same write."""

    rsvset: ReservationSet  # as it will be
    confirmation: Confirmation
    booking: Booking | None = None
    before: tuple["Confirm", ...] = ()  # the changes to other sets that make room for it, in order


@dataclass(frozen=True)
class Refuse:
    refusal: Refusal
    withdraw: ReservationSet | None = None  # an edited set, which loses its confirmation


@dataclass(frozen=True)
class Fetch:
    """The decision needs the Booking's manifest, which its record has dropped."""

    booking: Booking


CalendarAction = Confirm | Refuse | Fetch | None
