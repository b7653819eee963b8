"""What running pods take of a queue's limit, besides the reservations and sets that it has admitted."""

from collections.abc import Collection, Iterator

from dibs.api.reservation import Phase
from dibs.model import Amounts, Cache, Pod, Reservation, amounts
from dibs.model.custom_resource import LATEST
from dibs.model.queues import Admission, Running
from dibs.scheduling.bookings import until
from dibs.scheduling.protection import lapses
from dibs.scheduling.queues import quota


def outside(cache: Cache, owner_group: str, now: float) -> Admission | None:
    """For the owners of a reservation that is not live, or for a pod of the class dibs-owner that has none.

    An owner counts if it had a window or has that class. Any other is an ordinary pod.
    """
    reservation = cache.reservations.get(owner_group)
    if (reservation and reservation.live) or not (pods := _counted(cache, owner_group, now)):
        return None
    if not (queue := lapses.queue_of(cache, pods[0])):
        return None
    joined = pods[0].membership
    running = Running(tuple(pod.uid for pod in pods), joined.set if joined else "", unplanned=True)
    requested = amount(cache, pods)
    if reservation and (end := _used_up_until(cache, reservation, pods, now)) is not None:
        used = amounts.min_each(requested, quota.usage(cache, reservation))
        return Admission(queue, used, end, running._replace(unplanned=False))
    if not (joined and joined.end):
        return Admission(queue, requested, LATEST, running._replace(ordinary=True))
    # The owners of a deleted set are expected to leave with its window. Nobody knows when any others will.
    end = max(until.of_owner(cache, pod) for pod in pods)
    deleted = joined.set not in cache.sets or cache.sets[joined.set].deleting
    return Admission(queue, requested, end if deleted and now < end else LATEST, running)


def amount(cache: Cache, pods: Collection[Pod]) -> Amounts:
    """What these pods take of a queue. Like a reservation, those that were in one count as one of `pods`."""
    slots = len({pod.owner_group for pod in pods}) * amounts.ONE
    return {**cache.in_queue_terms(cache.devices.with_claims(pods)), "pods": slots}


def _counted(cache: Cache, owner_group: str, now: float) -> list[Pod]:
    pods = {**cache.pods.of_holder[owner_group], **cache.pods.with_owner_class[owner_group]}.values()
    return [
        pod
        for pod in pods
        if (pod.has_owner_class or (pod.membership and pod.membership.end))
        and not (pod.finished or pod.deleting or until.is_due_for_eviction(cache, pod, now))
    ]


def _used_up_until(cache: Cache, reservation: Reservation, pods: list[Pod], now: float) -> float | None:
    """The end of the time granted to an owner that has used up its reservation, or None once that is over.

    It is 0 if the calendar counts that time.
    """
    rsvset, slot, owner = cache.sets.get(reservation.set), reservation.slot, pods[0]
    if reservation.phase != Phase.SUCCEEDED or reservation.deleting:
        return None
    if now >= (end := lapses.protection_end(cache, reservation, owner)):
        return None
    if not (owner.membership and owner.membership.end):
        return None if owner.lapse else end
    if not (rsvset and slot) or (rsvset.live and slot.window_start != rsvset.window_start):
        return None  # In a window that follows without a break, the set has made this member anew.
    return 0 if rsvset.uid in cache.calendar.entries else end


def beyond(cache: Cache, uid: str, now: float, owners: list[Pod] | None = None) -> Admission | None:
    """What a reservation's owners need beyond its amount: the present ones, or these."""
    reservation = cache.reservations.get(uid)
    if not (reservation and reservation.queue):
        return None
    if not (excess := _excess(cache, reservation, cache.info(uid).owners if owners is None else owners)):
        return None
    if reservation.live:
        return Admission(reservation.queue, excess, until.span(cache, reservation)[1])
    if not (counted := _counted(cache, uid, now)) or _used_up_until(cache, reservation, counted, now) is None:
        return None  # They count in whole, or not at all.
    return Admission(reservation.queue, excess, lapses.protection_end(cache, reservation, counted[0]))


def _excess(cache: Cache, reservation: Reservation, owners: list[Pod]) -> Amounts:
    return (
        cache.in_queue_terms(amounts.subtract(amounts.of(owners), cache.amount(reservation)))
        if owners
        else {}
    )


def all_beyond(cache: Cache, now: float) -> Iterator[tuple[str, Admission]]:
    """By reservation, with the owners that are being bound, which no admission cycle has seen yet."""
    for uid in {*cache.pods.of_holder, *cache.assumed.by_holder} & cache.reservations.keys():
        owners = [*cache.info(uid).owners, *cache.assumed.by_holder[uid].values()]
        if admission := beyond(cache, uid, now, owners):
            yield uid, admission
