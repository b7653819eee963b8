"""The limits on how large and how many a namespace's Bookings are, which bound what they cost dibs."""

from dibs.api import limits
from dibs.model import Booking, Cache, ReservationSet, bounds
from dibs.scheduling.bookings.limits import No
from dibs.scheduling.conditions import Reason


def of_set(rsvset: ReservationSet) -> int:
    """The size of a Booking's set. It can be larger than the Booking, as each task has all the owners."""
    return sum(bounds.size(task.manifest["spec"]) for task in rsvset.tasks if task.manifest)


def too_frequent(booking: Booking) -> No | None:
    cron = booking.times.schedule.cron if booking.times else None
    if cron is None or cron.starts_a_day <= limits.WINDOWS_A_DAY:
        return None
    said = f"Its schedule has {cron.starts_a_day} windows a day, and the limit is {limits.WINDOWS_A_DAY}"
    return No(Reason.TOO_FREQUENT, said)


def beyond_limits(cache: Cache, booking: Booking, size: int) -> No | None:
    """Why the Booking may not have this size. Those that have sets count first, and then the older."""
    if message := bounds.too_large("Its spec", size, limits.BOOKING_BYTES):
        return No(Reason.TOO_LARGE, message)
    count, together, sets, own = 1, size, cache.sets.of_booking, (booking.created, booking.name)
    for uid, other in cache.bookings.in_namespace[booking.namespace].items():
        if uid == booking.uid:
            continue
        if rsvset := sets.get(uid):
            count += other.live
            together += (rsvset.confirmation and rsvset.confirmation.size) or other.size
        elif other.live and other.size <= limits.BOOKING_BYTES and (other.created, other.name) < own:
            count += 1
            together += other.size
        if count > limits.NAMESPACE_BOOKINGS and booking.uid not in sets:
            said = f"Its namespace has {limits.NAMESPACE_BOOKINGS} other live Bookings, which is the limit"
            return No(Reason.TOO_MANY, f"{said}: delete those that are not needed")
    if together <= limits.NAMESPACE_BYTES:
        return None
    said = f"The Bookings of its namespace would take more than {limits.NAMESPACE_BYTES // 2**20} MiB as JSON"
    return No(Reason.TOO_MANY, f"{said}, which is the limit: delete those that have ended or are not needed")
