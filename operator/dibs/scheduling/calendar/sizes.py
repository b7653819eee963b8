"""The limits on how large and how many a namespace's Bookings are, which bound what they cost dibs.

Confirmed Bookings count first, and then the older ones. One that is beyond a limit moves up when others go.
Of such a Booking, and of one with no queue, dibs keeps little more than the status. A member counts with its
task's template and owners, and about 1 KiB more.
"""

from dibs.api import limits
from dibs.model import Booking, Cache, ReservationSet, bounds
from dibs.model.schedules import Times
from dibs.scheduling.calendar.limits import No
from dibs.scheduling.conditions import Reason


def of_set(rsvset: ReservationSet) -> int:
    """The size of a Booking's set. It can be larger than the Booking, as each task has all the owners."""
    return sum(bounds.weight(task.manifest["spec"]) for task in rsvset.tasks if task.manifest)


def _windows_a_day(times: Times | None) -> int:
    return times.schedule.cron.starts_a_day if times and times.schedule.cron else 0


def too_frequent(cache: Cache, booking: Booking) -> No | None:
    if not (own := _windows_a_day(booking.times)):
        return None
    if own > limits.WINDOWS_A_DAY:
        said = f"Its schedule has {own} windows a day, and the limit is {limits.WINDOWS_A_DAY}"
        return No(Reason.TOO_FREQUENT, said)
    others = (cache.sets.of_booking.get(uid) for uid in cache.bookings.in_namespace[booking.namespace])
    live = (rsvset for rsvset in others if rsvset and rsvset.live and rsvset.booking != booking.uid)
    if (
        together := own + sum(_windows_a_day(rsvset.times) for rsvset in live)
    ) <= limits.NAMESPACE_WINDOWS_A_DAY:
        return None
    said = f"The Bookings of its namespace would have {together} windows a day"
    return No(Reason.TOO_MANY, f"{said}, and the limit is {limits.NAMESPACE_WINDOWS_A_DAY}")


def beyond_limits(cache: Cache, booking: Booking, size: int) -> No | None:
    """Why the Booking may not have this size. Those that have sets count first, and then the older."""
    if message := bounds.too_large("Its spec", size, limits.BOOKING_BYTES, ""):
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
    said = f"The Bookings of its namespace would take more than {limits.NAMESPACE_BYTES // 2**20} MiB"
    return No(Reason.TOO_MANY, f"{said}, which is the limit: delete those that have ended or are not needed")
