"""Keeps what an owner needs beyond its reservation within the limits of that reservation's queue."""

from collections.abc import Collection

from dibs.api import names, quantities
from dibs.model import Amounts, Cache, Pod, ReservationInfo, amounts, queues
from dibs.scheduling.capacity import excesses, left_behind
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.queues import running


def unfit_reason(
    cache: Cache, info: ReservationInfo, pod: Pod, others: Collection[Pod], now: float
) -> UnfitReason | None:
    """Why the pod may not join beside the `others` that are on their way in, if so."""
    reservation = info.reservation
    if (wanted := running.beyond(cache, reservation.uid, now, [*info.owners, *others, pod])) is None:
        return None
    requested = cache.in_queue_terms(pod.requests)
    for queue in queues.ancestors(cache.queues, reservation.queue).queues:
        if not (limited := sorted(wanted.amount.keys() & queue.limit.keys() & requested.keys())):
            continue
        if names.BOOKING_UID in reservation.labels and (devices := [name for name in limited if "/" in name]):
            return _too_few_devices(cache, info, requested, others, devices)
        changed = running.newly_beyond(cache, now)
        left = excesses.left_of(
            cache, queue, {**changed, queues.BEYOND + reservation.uid: None}, wanted, limited, now
        )
        for name in limited:
            if wanted.amount[name] > left.get(name, 0):
                more, spare = (quantities.show(name, part.get(name, 0)) for part in (wanted.amount, left))
                detail = f"{name}: {more} more than is reserved, and {spare} left in queue {queue.name}"
                return UnfitReason("too small, in a queue whose limit is taken", detail, left.get(name, 0))
    return None


def _too_few_devices(
    cache: Cache, info: ReservationInfo, requested: Amounts, others: Collection[Pod], devices: list[str]
) -> UnfitReason:
    """Either the pod alone is larger than the member, or other owners have taken what it needs."""
    booked = cache.in_queue_terms(info.amount)
    if larger := [name for name in devices if requested[name] > booked.get(name, 0)]:
        return UnfitReason("booked for fewer devices, which its queue limits", ", ".join(larger))
    owners = [*info.owners, *left_behind.counted(cache, info), *others]
    name, taken = devices[0], cache.in_queue_terms(amounts.of(owners))
    left = amounts.subtract(booked, taken).get(name, 0)
    needs, spare = (quantities.show(name, value) for value in (requested[name], left))
    return UnfitReason(f"in use, with too little {name} left", f"needs {needs}, {spare} left", left)
