"""The webhook's answer for a new workload: one that a Booking will start comes suspended."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from dibs.api import Json, suspension
from dibs.control.webhook import reviews
from dibs.model import Cache
from dibs.model.custom_resource import instant
from dibs.scheduling.bookings import starting


@dataclass
class Suspender:
    cache: Cache
    out_of_step: Callable[[], str]

    async def review(self, review: Json) -> Json:
        workload = review["request"]["object"]
        if self.out_of_step() or not (awaited := starting.awaited_by(self.cache, workload, time.time())):
            return reviews.allowing(review, {})
        booking, window = awaited
        warning = (
            f"dibs has suspended {booking.workload_title}, which booking {booking.name} starts at"
            f" {instant(window.start)}. To run it now, set {'.'.join(suspension.path(workload))} to false"
            ", but its pods may then be unprotected, in the window too"
        )
        return reviews.allowing(review, suspension.patch(workload, True), [warning])
