"""The store of Bookings, and its indexes."""

from dibs.model.bookings import records
from dibs.model.bookings.records import Booking
from dibs.model.owner_matcher import Matcher
from dibs.model.store import Store, by_uid, changes


class BookingStore(Store[Booking]):
    def __init__(self) -> None:
        super().__init__(records.parse, by_uid)
        self.refused = Matcher()  # from pods to the bookings that have no set for them to find
        self.listeners.append(self._reindex)

    def _reindex(self, old: Booking | None, new: Booking | None) -> None:
        for booking, present in changes(old, new):
            if booking.refused:
                (self.refused.add if present else self.refused.remove)(booking.uid, booking.rules)
