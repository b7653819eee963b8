"""When a set is assembled, when it gives way to another, and when its members may preempt."""

from dibs.api.reservation import Phase
from dibs.model import Cache, Pod, Reservation, ReservationSet
from dibs.scheduling import membership
from dibs.scheduling.capacity import until
from dibs.scheduling.conditions import Reason
from dibs.scheduling.drain import eviction
from dibs.scheduling.fit import victims
from dibs.scheduling.reservation import asks
from dibs.scheduling.sets import member_summary
from dibs.scheduling.sets.fit_estimate import Estimate, Removable
from dibs.scheduling.sets.member_summary import MemberSummary


def assembled(cache: Cache, summary: MemberSummary) -> bool:
    """Once an owner has joined, the job is running, and the loss of a member does not close the rest."""
    rsvset = summary.rsvset
    if summary.between_windows:
        return False
    # Nor does asking for more put at stake what is held.
    intact = summary.secured >= (rsvset.status.available or 0) > 0
    lasts = (rsvset.replenish or not rsvset.once or intact) and summary.window_start == rsvset.window_start
    if lasts and rsvset.assembled and rsvset.status.replicas:
        return True
    in_use = summary.count("used") or any(cache.info(member.uid).used_by for member in summary.live)
    if rsvset.keeps_rest and rsvset.min_available == 1 and any(_is_of_use(cache, m) for m in summary.live):
        return True
    return bool(in_use) or summary.secured >= rsvset.min_available


def _is_of_use(cache: Cache, member: Reservation) -> bool:
    """Whether a small owner could run in the member, which may be short of a part."""
    info = cache.info(member.uid)
    is_up = member.phase == Phase.AVAILABLE and info.node is not None and not info.node.unavailable
    return is_up and {*info.kept, *info.lent} >= info.amount.keys()


def stuck(summary: MemberSummary) -> bool:
    """Whether every member has had its answer, and too few are held."""
    answered = all(member.reason not in ("", Reason.PLACING) for member in summary.live)
    complete = all(index in each.live for each in summary.tasks for index in each.open)
    return answered and complete and summary.secured < summary.rsvset.min_available


def evicting(summary: MemberSummary) -> bool:
    return any(member.reason == Reason.PREEMPTING for member in summary.live)


def rank(cache: Cache, rsvset: ReservationSet) -> tuple[int, float, str]:
    """Lowest first: by priority, then by age."""
    return -max(asks.priority(cache, task.member) for task in rsvset.tasks), rsvset.created, rsvset.name


def outranked_by(cache: Cache, summary: MemberSummary, now: float) -> ReservationSet | None:
    """A set that comes first, and that could assemble with what later sets like this one hold in vain."""
    if not summary.count("available") or not stuck(summary):
        return None
    rivals = [each for each in cache.sets.values() if each.live and each.status.assembling_since]
    rivals.sort(key=lambda each: rank(cache, each))
    for place, senior in enumerate(rivals):
        if rank(cache, senior) >= rank(cache, summary.rsvset):
            break
        juniors = frozenset(each.uid for each in rivals[place + 1 :])
        theirs = member_summary.of(cache, senior, now)
        if stuck(theirs) and Estimate(cache, theirs, _held_by(cache, juniors)).would_assemble():
            return senior
    return None


def _held_by(cache: Cache, sets: frozenset[str]) -> Removable:
    def removable(pod: Pod, _: Reservation) -> bool:
        member = cache.reservations.get(pod.holder) if pod.role else None
        return member is not None and member.set in sets

    return Removable(("held by", sets), removable)


def entitled(cache: Cache, rsvset: ReservationSet) -> bool:
    """Whether it preempts by its priority. Bookings and confirmed sets clear their nodes instead."""
    members = [task.member for task in rsvset.tasks]
    return any(membership.preempts_by_priority(cache, m) and eviction.entitled(cache, m) for m in members)


def may_preempt(cache: Cache, summary: MemberSummary, now: float) -> bool:
    rsvset = summary.rsvset
    if not summary.live or not entitled(cache, rsvset):
        return False
    if summary.secured >= rsvset.min_available:
        return True
    if not stuck(summary):
        return bool(rsvset.status.may_preempt)
    if not rsvset.status.may_preempt and goes_first(cache, rsvset, now):
        return False
    return Estimate(cache, summary, evictable(cache, rsvset, now)).would_assemble()


def evictable(cache: Cache, rsvset: ReservationSet, now: float) -> Removable:
    def removable(pod: Pod, member: Reservation) -> bool:
        if pod.holder in cache.reservations.members[rsvset.uid]:
            return False
        rule = eviction.for_reservation(cache, member, now)
        if rule.frees_its_room(pod):
            return True
        return rule.allows(pod) and not victims.beyond(cache.budgets.near([pod]), [pod])

    budgets = frozenset(b._replace(version=0, allowed=min(b.allowed, 1)) for b in cache.budgets.values())
    owners = (pod for uid in cache.pods.of_set for pod in cache.pods.of_set[uid].values())
    overstaying = frozenset(pod.uid for pod in owners if until.of_owner(cache, pod) <= now)
    return Removable(("evictable", rsvset.uid, budgets, overstaying), removable)


def goes_first(cache: Cache, rsvset: ReservationSet, now: float) -> ReservationSet | None:
    """A set that preempts before this one. Two at once would each count on the same victims."""
    for other in cache.sets.values():
        if other is rsvset or not other.live or other.reason not in ("", Reason.ASSEMBLING):
            continue
        if other.status.may_preempt and not other.confirmed_nodes:
            return other
        if entitled(cache, other) and rank(cache, other) < rank(cache, rsvset):
            theirs = member_summary.of(cache, other, now)
            if not stuck(theirs) or Estimate(cache, theirs, evictable(cache, other, now)).would_assemble():
                return other
    return None
