"""Until when a reservation keeps its room, and until when an owner is within its window."""

from functools import lru_cache

from dibs.model import Cache, Pod, Reservation, ReservationSet, pods, queues
from dibs.model.custom_resource import LATEST, seconds
from dibs.model.schedules import MOST_WINDOWS, Times, Window

# An owner whose eviction may fail or take long overstays only once that has had this long to happen.
EVICTION_SECONDS = 15
# A pod that is told to stop counts as gone if its grace period is no longer than this.
BRIEF_GRACE_SECONDS = 300


@lru_cache(maxsize=1024)
def _end(times: Times, window: Window) -> float:
    """Members and owners carry over into a window whose lead time begins before theirs ends."""
    schedule, last = times.schedule, times.deadline or LATEST
    for _ in range(MOST_WINDOWS):
        following = schedule.starting_after(window.start)
        if following is None or following.start - schedule.lead > window.end:
            return min(window.end, last)
        window = following
    return last


def of_set(rsvset: ReservationSet, moment: float) -> float:
    """The end of the window that is open at this moment, or next."""
    times = rsvset.times
    window = times.window(moment) if times else None
    return _end(times, window) if times and window else rsvset.deadline or LATEST


def of_reservation(cache: Cache, reservation: Reservation) -> float:
    """When the reservation expires, or its set's window ends."""
    if (rsvset := cache.sets.get(reservation.set)) is None:
        # A member of a deleted set only awaits the garbage collector, so its time is over.
        return reservation.created if reservation.set else reservation.deadline or LATEST
    start = pods.timestamp(reservation.slot.window_start if reservation.slot else rsvset.window_start)
    return of_set(rsvset, start)


def held(cache: Cache, reservation: Reservation) -> float:
    """When the reservation gives up its room: at its end, or sooner if a window takes that over."""
    return reservation.held_until or of_reservation(cache, reservation)


def may_be_provisional(cache: Cache, reservation: Reservation) -> bool:
    """Whether a reservation with no end may have room that is booked for later.

    Its owner has to become an ordinary pod: any other would have to be evicted, or would block the window.
    """
    rsvset = cache.sets.get(reservation.set)
    endless = not (rsvset.deadline or rsvset.schedule) if rsvset else reservation.deadline is None
    return endless and reservation.once and not cache.config.protects(reservation)


def granted(cache: Cache, reservation: Reservation, node: str) -> float:
    """Until when the status gives the reservation this node, which leaves out a new extension. Or else 0."""
    stated = seconds(reservation.status.held_until or reservation.status.expires_at) or LATEST
    return min(stated, of_reservation(cache, reservation)) if reservation.node == node else 0


def on_node(cache: Cache, reservation: Reservation, node: str) -> float:
    """Until when the reservation counts on its node. One that is reusable may have owners that stay."""
    if reservation.node == node:
        gives_way = reservation.once
    else:  # Its status has yet to say until when it keeps booked room.
        gives_way = may_be_provisional(cache, reservation) and not cache.info(reservation.uid).closes_node
    return granted(cache, reservation, node) if gives_way else of_reservation(cache, reservation)


def of_owner(cache: Cache, pod: Pod) -> float:
    """When its window ends. An extension counts, but a move to a later time does not."""
    if not (joined := pod.membership) or not joined.end:
        return LATEST
    if (rsvset := cache.sets.get(joined.set)) is None:
        return joined.end
    if (times := rsvset.times) is None or rsvset.spec_error:
        return LATEST
    member = cache.reservations.get(pod.holder)
    slot = member.slot if member and member.live else None
    start = pods.timestamp(slot.window_start) if slot else joined.start
    if times.schedule.is_skipped(start):
        return min(start, joined.end)
    window = times.window(start)
    if window is None or window.start - times.schedule.lead > max(start, joined.end):
        return min(joined.end, rsvset.deadline or LATEST)
    return _end(times, window)


def in_window(cache: Cache, uid: str, now: float) -> list[Pod]:
    """The owners of this set that are neither leaving nor past their window."""
    return [pod for pod in cache.pods.of_set[uid].values() if not pod.deleting and now < of_owner(cache, pod)]


def members_in_use(cache: Cache, uid: str, now: float) -> list[Reservation]:
    """The members of this set, live or used up, that have such owners."""
    holders = {pod.holder for pod in in_window(cache, uid, now)}
    return [cache.reservations[each] for each in holders if each in cache.reservations]


def evicts(cache: Cache, uid: str, queue: str) -> bool:
    """Whether the owners of this set are evicted at the end. Deleting the set gets round no queue's rule."""
    rsvset = cache.sets.get(uid)
    asked = rsvset is not None and rsvset.schedule is not None and rsvset.schedule.at_end == "Evict"
    return asked or queues.ancestors(cache.queues, rsvset.queue if rsvset else queue).evicts


def overstays_from(cache: Cache, pod: Pod) -> float:
    if not (joined := pod.membership) or pod.deleting:
        return LATEST
    if not evicts(cache, joined.set, joined.queue):
        return of_owner(cache, pod)
    # An eviction that is only late must not keep the next window from its share of a limit.
    in_doubt = pod.uid in cache.admissions.unevictable or may_stay(cache, pod)
    return of_owner(cache, pod) + EVICTION_SECONDS if in_doubt else LATEST


def is_due_for_eviction(cache: Cache, pod: Pod, now: float) -> bool:
    """Whether an owner's window has ended, and dibs has yet to evict it for that."""
    return of_owner(cache, pod) <= now < overstays_from(cache, pod)


def is_as_good_as_gone(cache: Cache, pod: Pod, now: float) -> bool:
    """Whether a pod stops within minutes: it is terminating, or no budget can keep it from its eviction."""
    if pod.finished or pod.grace > BRIEF_GRACE_SECONDS:
        return pod.finished
    return pod.deleting or (is_due_for_eviction(cache, pod, now) and not may_stay(cache, pod))


def may_stay(cache: Cache, pod: Pod) -> bool:
    """Whether a budget or a long grace period may keep a pod running after dibs has asked to evict it."""
    return pod.grace > BRIEF_GRACE_SECONDS or any(budget.selects(pod) for budget in cache.budgets.near([pod]))
