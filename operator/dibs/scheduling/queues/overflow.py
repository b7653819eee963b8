"""Keeps what an owner needs beyond its reservation within the limits of that reservation's queue."""

from collections.abc import Collection

from dibs.api import names, quantities
from dibs.model import Cache, Pod, ReservationInfo, queues
from dibs.model.bookings import calendar
from dibs.model.bookings.calendar import Use
from dibs.scheduling.bookings import room
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.queues import running


def unfit_reason(
    cache: Cache, info: ReservationInfo, pod: Pod, others: Collection[Pod]
) -> UnfitReason | None:
    """Why the pod may not join beside the `others` that are on their way in, if so."""
    reservation, now = info.reservation, cache.calendar.now
    if (wanted := running.beyond(cache, reservation.uid, now, [*info.owners, *others, pod])) is None:
        return None
    view, requested = room.Room(cache), cache.in_queue_terms(pod.requests)
    for queue in queues.ancestors(cache.queues, reservation.queue).queues:
        if not (limited := sorted(wanted.amount.keys() & queue.limit.keys() & requested.keys())):
            continue
        if names.BOOKING_UID in reservation.labels and (devices := [name for name in limited if "/" in name]):
            return UnfitReason("booked for fewer devices, which its queue limits", ", ".join(devices))
        uses = [
            use
            for use in view.in_queue(queue.name, now, wanted.until)
            if not use.key.startswith(queues.BEYOND)
        ]
        uses += (
            Use(0, other.until, other.amount, uid)
            for uid, other in running.all_beyond(cache, now)
            if uid != reservation.uid and view.within(other.queue, queue.name)
        )
        taken = calendar.peak(calendar.during(uses, [(now, wanted.until)]))
        for name in limited:
            if wanted.amount[name] > (left := max(queue.limit[name] - taken.get(name, 0), 0)):
                more, spare = quantities.show(name, wanted.amount[name]), quantities.show(name, left)
                detail = f"{name}: {more} more than is reserved, and {spare} left in queue {queue.name}"
                return UnfitReason("too small, in a queue whose limit is taken", detail, left)
    return None
