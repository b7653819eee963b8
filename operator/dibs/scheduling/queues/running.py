"""What running pods take of a queue's limit, besides the reservations and sets that it has admitted.

They count against the queue and its ancestors, until they leave or the reservation's time is over;
overstayers and the owners of deleted Bookings count until they leave. Any other pod whose protection has
ended counts only against the queue that it got the class from. A terminating pod counts only if its grace
period is over 5 minutes. An unprotected owner of a plain reservation that has ended does not count. An
extension needs the limit for what its owners take too.
"""

from collections.abc import Collection

from dibs.api.reservation import Phase
from dibs.model import Amounts, Cache, Pod, Reservation, amounts
from dibs.model.custom_resource import LATEST
from dibs.model.protection import Lapse
from dibs.model.queues import BEYOND, Admission, Running
from dibs.scheduling.capacity import left_behind, successors, until
from dibs.scheduling.protection import lapses
from dibs.scheduling.queues import quota


def outside(cache: Cache, owner_group: str, now: float) -> Admission | None:
    """For the owners of a reservation that is over, or for a pod of the class dibs-owner that has none.

    An owner counts if it had a window or has that class. Any other is an ordinary pod.
    """
    reservation = cache.reservations.get(owner_group)
    if reservation and is_counted(cache, reservation, now):
        return None
    if not (pods := _counted(cache, owner_group, now)):
        return None
    if not (queue := lapses.queue_of(cache, pods[0])):
        return None
    joined = pods[0].membership
    running = Running(tuple(pod.uid for pod in pods), joined.set if joined else owner_group, unplanned=True)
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


def is_counted(cache: Cache, reservation: Reservation, now: float) -> bool:
    """A confirmed member outlives its window, uncounted, until the next window has closed its node."""
    rsvset = cache.sets.get(reservation.set)
    return reservation.live and not (
        rsvset and rsvset.confirmation and now >= until.of_reservation(cache, reservation)
    )


def amount(cache: Cache, pods: Collection[Pod]) -> Amounts:
    """What these pods take of a queue. Like a reservation, those that were in one count as one of `pods`."""
    slots = len({pod.owner_group for pod in pods}) * amounts.ONE
    return {**cache.in_queue_terms(cache.devices.with_claims(pods)), "pods": slots}


def _counted(cache: Cache, owner_group: str, now: float) -> list[Pod]:
    pods = {**cache.pods.of_holder[owner_group], **cache.pods.with_owner_class[owner_group]}.values()
    return [
        pod
        for pod in pods
        if not pod.borrows
        and ((pod.has_owner_class and pod.lapse != Lapse.NO_LOAN) or (pod.membership and pod.membership.end))
        and not (until.is_as_good_as_gone(cache, pod, now) or successors.awaits_adoption(cache, pod, now))
    ]


def _used_up_until(cache: Cache, reservation: Reservation, pods: list[Pod], now: float) -> float | None:
    """The end of the time granted to an owner that has used up its reservation, or None once that is over.

    It is 0 if the calendar counts that time.
    """
    rsvset, owner = cache.sets.get(reservation.set), pods[0]
    if reservation.phase != Phase.SUCCEEDED or reservation.deleting:
        return None
    if now >= (end := lapses.protection_end(cache, reservation, owner)):
        return None
    if not (owner.membership and owner.membership.end):
        return None if owner.lapse else end
    if rsvset is None or rsvset.deleting:
        return None
    return 0 if rsvset.uid in cache.calendar.entries else end


def beyond(cache: Cache, uid: str, now: float, owners: list[Pod] | None = None) -> Admission | None:
    """What a reservation's owners need beyond its amount: the present ones, or these."""
    reservation = cache.reservations.get(uid)
    if not (reservation and reservation.queue):
        return None
    if not (excess := _excess(cache, reservation, cache.info(uid).owners if owners is None else owners)):
        return None
    running = Running((), reservation.set or uid)
    if is_counted(cache, reservation, now):
        return Admission(reservation.queue, excess, until.of_reservation(cache, reservation), running)
    if not (counted := _counted(cache, uid, now)) or _used_up_until(cache, reservation, counted, now) is None:
        return None  # They count in whole, or not at all.
    return Admission(
        reservation.queue, excess, lapses.protection_end(cache, reservation, counted[0]), running
    )


def _excess(cache: Cache, reservation: Reservation, owners: list[Pod]) -> Amounts:
    owners = [*owners, *left_behind.counted(cache, cache.info(reservation.uid))]
    excess = amounts.subtract(amounts.of(owners), cache.amount(reservation)) if owners else {}
    return cache.in_queue_terms(excess)


def newly_beyond(cache: Cache, now: float) -> dict[str, Admission | None]:
    """By key: `beyond` where owners have changed since the last admission cycle, or are being bound."""
    unread = (key.removeprefix(BEYOND) for key in cache.admissions.unread if key.startswith(BEYOND))
    return {
        BEYOND + uid: beyond(cache, uid, now, [*cache.info(uid).owners, *cache.assumed.owners_in(uid)])
        for uid in {*unread, *cache.assumed.by_holder}
        if uid in cache.reservations
    }


def beyond_members(cache: Cache, rsvset: str) -> Amounts:
    """What a set's owners need beyond its members. An extension of the set extends that too."""
    holders = {pod.holder for pod in cache.pods.of_set[rsvset].values()}
    members = filter(None, map(cache.reservations.get, holders))
    return amounts.total(
        _excess(cache, member, cache.info(member.uid).owners)
        for member in members
        if member.queue and (member.live or member.phase == Phase.SUCCEEDED)
    )
