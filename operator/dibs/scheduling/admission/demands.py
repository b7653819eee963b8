"""What one reservation or set wants of its queue, and what it has already.

A set counts with all its members, whatever its minAvailable, and for nothing between its windows or while it
waits to retry. No edit of a set takes room beyond a limit:

- A member of the earlier template that has owners counts at the larger of its size and the new one. So 2 x 4
  CPUs in use, edited to 8 x 1, need 14 until the owners leave.
- An idle member of the earlier template counts until its replacement has its room. New members get more only
  as old ones release theirs.
- A set that an edit takes over the limit keeps what it holds and makes no member. An idle member of the
  earlier template takes no owner meanwhile.
- The members of a set that is given a queue keep what they hold, and enter the queue once that has admitted
  the whole set.
- The members of a deleted set count until they have gone, also if they are orphaned.
"""

from typing import NamedTuple

from dibs.api.reservation import Phase
from dibs.model import Amounts, Cache, Reservation, ReservationSet, amounts
from dibs.model.queues import BEYOND, OUTSIDE, Admission, Running
from dibs.scheduling import membership
from dibs.scheduling.capacity import until
from dibs.scheduling.queues import quota, running
from dibs.scheduling.reservation import asks, bridges
from dibs.scheduling.sets import gangs, member_summary

IN_USE = "A member of an earlier template counts at its own size while it has owners"
CONFIRMED_FIRST = -(2**32)


class Member(NamedTuple):
    uid: str
    wants: Amounts
    has: Amounts
    wanted: bool  # whether it has a slot in its set
    may_keep: bool  # whether its share outlasts the room that it holds


class Demand(NamedTuple):
    rank: tuple[int, float, str]
    uid: str
    name: str
    queue: str
    wants: Amounts
    has: Amounts  # which no admission cycle can refuse. A set has what its members have.
    members: tuple[Member, ...] = ()
    remark: str = ""  # why it wants more than its spec says
    until: float = 0  # when it will want nothing more; 0 if the calendar counts it
    confirmed: bool = False  # the calendar has checked the limits for all that it wants
    running: Running | None = None
    may_be_provisional: bool = False  # it may have a part of a limit that is booked for later
    gives_way: bool = False  # its status says that it has room only for a time


def of(cache: Cache, uid: str, now: float) -> Demand | None:
    if uid.startswith(OUTSIDE):
        return _of_pods(uid, running.outside(cache, uid.removeprefix(OUTSIDE), now))
    if uid.startswith(BEYOND):
        return _of_pods(uid, running.beyond(cache, uid.removeprefix(BEYOND), now))
    if reservation := cache.reservations.get(uid):
        return _of_reservation(cache, reservation, now)
    rsvset = cache.sets.get(uid)
    if rsvset and rsvset.live and (rsvset.queue or cache.config.queue_required):
        return _of_set(cache, rsvset, now)
    return None


def of_pods(key: str) -> bool:
    return key.startswith((OUTSIDE, BEYOND))


def keys_of_pods(owner_group: str) -> tuple[str, str]:
    return OUTSIDE + owner_group, BEYOND + owner_group


def everyone(cache: Cache) -> list[str]:
    """The keys of all that may have a demand."""
    groups = {*cache.pods.of_holder, *cache.pods.with_owner_class}
    return [*cache.reservations.queued, *cache.sets, *(key for uid in groups for key in keys_of_pods(uid))]


def marks_window_edge(before: Demand | None, after: Demand | None) -> bool:
    """Whether this change may come from a window that has opened or ended."""
    of_window = (
        each.confirmed or (each.running and each.running.unplanned) for each in (before, after) if each
    )
    return any(of_window) and (before and before.wants) != (after and after.wants)


def of_ended_windows(cache: Cache, now: float) -> set[str]:
    """The keys of the owners that are past their window, and of their members and sets."""
    return {
        key
        for uid in cache.pods.of_set
        for pod in cache.pods.of_set[uid].values()
        if pod.membership and 0 < pod.membership.end <= now
        for key in (uid, pod.holder, *keys_of_pods(pod.owner_group))
    }


def _of_pods(key: str, taken: Admission | None) -> Demand | None:
    """Pods that run have what they want."""
    if taken is None:
        return None
    amount = taken.amount
    return Demand(
        (0, 0, key), key, key, taken.queue, amount, amount, until=taken.until, running=taken.running
    )


def _of_reservation(cache: Cache, reservation: Reservation, now: float) -> Demand | None:
    rsvset, queue = cache.sets.get(reservation.set), reservation.queue
    if (rsvset and rsvset.live and rsvset.queue == queue) or not (queue or cache.config.queue_required):
        return None
    if not running.is_counted(cache, reservation, now) or reservation.fatal_error:
        return None
    wants = quota.usage(cache, reservation)
    has = _has(cache, reservation, wants)
    if reservation.set:
        # Its set has ended, or has left for another queue. Its room counts here until it follows.
        wants = has
    elif not has and (reservation.spec_error or asks.missing_class(cache, reservation)):
        return None
    rank = -asks.priority(cache, reservation), reservation.created, reservation.name
    return Demand(
        rank,
        reservation.uid,
        reservation.name,
        queue,
        wants,
        has,
        until=until.of_reservation(cache, reservation),
        may_be_provisional=not reservation.set and until.may_be_provisional(cache, reservation),
        gives_way=bool(reservation.status.held_until),
    )


def _of_set(cache: Cache, rsvset: ReservationSet, now: float) -> Demand | None:
    entry = cache.calendar.entries.get(rsvset.uid)
    if entry and rsvset.schedule and not (rsvset.spec_error or rsvset.schedule.current(now)):
        return None  # As below, but a new leader would wait for the summaries of a whole calendar.
    summary = member_summary.of(cache, rsvset, now)
    # The members of a confirmed window that has ended stay only until the next one has closed their nodes.
    if summary.between_windows and not rsvset.spec_error and (entry or not summary.orphans):
        return None
    wanted, members = {each.uid for each in summary.live}, []
    for uid, member in cache.reservations.members[rsvset.uid].items():
        if member.live and member.queue == rsvset.queue:
            wants = quota.usage(cache, member)
            # An outdated member's room passes to its successor, and must not count for both.
            may_keep = not membership.outdated(cache, member) or bool(cache.info(uid).asks)
            members.append(Member(uid, wants, _has(cache, member, wants), uid in wanted, may_keep))
    remark = IN_USE if any(each.earlier for each in summary.tasks) else ""
    wants = member_summary.demand(cache, summary, now)
    confirmed = (
        entry is not None
        and (not entry.lost or entry.keeps_rest)
        and not amounts.subtract(wants, entry.total)
    )
    rank, end = gangs.rank(cache, rsvset), 0 if entry else until.of_set(rsvset, now)
    rank = (CONFIRMED_FIRST, *rank[1:]) if confirmed else rank
    return Demand(
        rank,
        rsvset.uid,
        rsvset.name,
        rsvset.queue,
        wants,
        {},
        (*members,),
        remark,
        end,
        confirmed,
        may_be_provisional=all(until.may_be_provisional(cache, task.member) for task in rsvset.tasks),
        gives_way=any(member.held_until for member in summary.live),
    )


def _has(cache: Cache, reservation: Reservation, whole: Amounts) -> Amounts:
    """One that was placed has its whole amount. Any other has only the room that it has got so far."""
    if not cache.pods.of_holder[reservation.uid] or (info := cache.info(reservation.uid)).node is None:
        return {}
    if reservation.phase in (Phase.AVAILABLE, Phase.WAITING):
        return whole
    if not (reservation.set or reservation.node or info.owners):
        return {}  # Its template and its queue can still be edited.
    # While a bridge covers pods, the room counts as theirs.
    pods = [
        *info.holds,
        *info.occupants,
        *(each for each in info.bridges if not bridges.covered(cache, each)),
    ]
    return (
        amounts.min_each(whole, {**cache.in_queue_terms(amounts.of(pods)), "pods": amounts.ONE})
        if pods
        else {}
    )
