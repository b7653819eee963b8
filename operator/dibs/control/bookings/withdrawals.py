"""The deleted Bookings whose sets still have a place in the calendar, which no answer may count."""

from contextlib import suppress

from dibs.cluster.client import ApiError
from dibs.control.bookings.booking import BookingController
from dibs.control.workqueue import Stale
from dibs.model import Booking, ReservationSet
from dibs.model.store import latest


class Withdrawals:
    def __init__(self, bookings: BookingController) -> None:
        self._bookings, self._cache = bookings, bookings.cache
        self._uids: set[str] = set()
        self._cache.bookings.listeners.append(self._booking_changed)
        self._cache.sets.listeners.append(self._set_changed)

    def _booking_changed(self, old: Booking | None, new: Booking | None) -> None:
        self._note(latest(old, new).uid)

    def _set_changed(self, old: ReservationSet | None, new: ReservationSet | None) -> None:
        if uid := latest(old, new).booking:
            self._note(uid)

    def _note(self, uid: str) -> None:
        booking, rsvset = self._cache.bookings.get(uid), self._cache.sets.of_booking.get(uid)
        is_left_behind = rsvset and not rsvset.deleting and (booking is None or booking.deleting)
        (self._uids.add if is_left_behind else self._uids.discard)(uid)

    async def finish(self) -> None:
        """Delete those sets now. One that resists holds up no answer, and its own worker tries again."""
        while self._uids:
            with suppress(ApiError, Stale):
                await self._bookings.reconcile(self._uids.pop())
