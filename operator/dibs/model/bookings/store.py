"""The store of Bookings, and its indexes."""

from collections import Counter

from dibs.api import limits
from dibs.model.bookings import records
from dibs.model.bookings.records import Booking
from dibs.model.index import Index
from dibs.model.owner_matcher import Matcher
from dibs.model.store import Store, by_uid, changes


class BookingStore(Store[Booking]):
    def __init__(self) -> None:
        super().__init__(records.parse, by_uid)
        self.refused = Matcher()  # from pods to the bookings that have no set for them to find
        self.in_namespace: Index[str, Booking] = Index()
        self.by_workload: Index[tuple[str, str, str, str], Booking] = Index()  # group, kind, namespace, name
        # Whether to drop the manifests of Bookings that have no queue or are beyond the limits.
        self.frugal = False
        self._kept_bytes = Counter[str]()  # by namespace
        self.listeners.append(self._reindex)

    def put(self, key: str, new: Booking | None, version: int | None = None) -> None:
        if new and self.frugal:
            kept = self._kept_bytes[new.namespace] - (len(self[key].source) if key in self else 0)
            if kept + len(new.source) > limits.NAMESPACE_BYTES:
                new.source, new.rules = b"", ()
            elif new.size > limits.BOOKING_BYTES or new.condition("Confirmed").reason == "NoQueue":
                new.source = b""
        super().put(key, new, version)

    def named(self, namespace: str, name: str) -> Booking | None:
        return next(
            (booking for booking in self.in_namespace[namespace].values() if booking.name == name), None
        )

    def _reindex(self, old: Booking | None, new: Booking | None) -> None:
        for booking, present in changes(old, new):
            namespace = booking.namespace
            self.in_namespace.put(namespace, booking.uid, booking, present)
            if named := booking.workload:
                key = named.api_version.partition("/")[0], named.kind, namespace, named.name
                self.by_workload.put(key, booking.uid, booking, present)
            self._kept_bytes[namespace] += len(booking.source) if present else -len(booking.source)
            if not self._kept_bytes[namespace]:
                del self._kept_bytes[namespace]
            if booking.refused:
                (self.refused.add if present else self.refused.remove)(booking.uid, booking.rules)
