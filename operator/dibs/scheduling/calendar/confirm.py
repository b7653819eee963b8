"""The calendar's answer to one set: on which nodes it is confirmed, or why not and when it first could be."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from dibs.api.booking import Plan
from dibs.model import Amounts, Cache, ReservationSet, amounts, queues
from dibs.model.custom_resource import LATEST, instant
from dibs.model.schedules import Span, Times, clipped
from dibs.scheduling.calendar import (
    back_to_back,
    first_free,
    holdable,
    horizon,
    limits,
    new_nodes,
    replan,
    sites,
)
from dibs.scheduling.calendar.actions import Confirm
from dibs.scheduling.calendar.back_to_back import Joined
from dibs.scheduling.calendar.fit import Fit, Short
from dibs.scheduling.calendar.limits import Limits, No
from dibs.scheduling.capacity import outages, until
from dibs.scheduling.capacity.room import Room
from dibs.scheduling.conditions import Reason
from dibs.scheduling.queues import quota, running
from dibs.scheduling.reservation import asks

# A request whose window has begun is tried again when another window ends, or else after this long.
BEGUN_SECONDS = 3600


class Yes(NamedTuple):
    plan: Plan | None  # None in an autoscaled queue
    checked: float | None  # for a recurring schedule: the end of the last window that is confirmed
    before: tuple[Confirm, ...] = ()  # the changes to other sets that it needs
    lead: float | None = None  # if its lead time is shortened
    since: float = 0  # the rank, if it has one from a backup or from the booking that it replaces
    until: float | None = None  # how far a restored schedule had claimed
    lowered: Collection[str] = ()  # the limits that a restored request passes, as they were higher at its yes
    replaced: str = ""  # namespace/name of the Booking whose room it takes


def decide(
    cache: Cache, rsvset: ReservationSet, now: float, end: float | None = None, claimed: float = 0
) -> Yes | No:
    """The answer for the windows up to `end`. Those up to `claimed` are confirmed, so no limit applies there.

    A lead time is shortened where that lets pods carry over, or where the request does not fit otherwise.
    """
    if cause := unusable(cache, rsvset):
        return No(*cause)
    if no := holdable.objection(cache, rsvset, now):
        return no
    joined = None if claimed else back_to_back.join(cache, rsvset, now)
    if not (joined and (joined.lead is not None or joined.followers)):
        return _decide(cache, rsvset, now, end, claimed, joined and joined.nodes)
    following = _decide_joined(cache, joined, now, end) if joined.nodes else None
    if following and (following.plan is None or back_to_back.shares_nodes(following.plan, joined.nodes)):
        return following
    answer = _decide(cache, rsvset, now, end, claimed)
    if isinstance(answer, No) and answer.contested:
        return (following if joined.nodes else _decide_joined(cache, joined, now, end)) or answer
    return answer


def _decide_joined(cache: Cache, joined: Joined, now: float, end: float | None) -> Yes | None:
    with cache.calendar.trying() as put:
        for follower in joined.followers:
            put(follower.rsvset.uid, replan.entry_after(cache, follower))
        answer = _decide(cache, joined.rsvset, now, end, preferred=joined.nodes, offers_later=False)
    if isinstance(answer, No):
        return None
    return answer._replace(before=back_to_back.merged(joined.followers, answer.before), lead=joined.lead)


def _decide(
    cache: Cache,
    rsvset: ReservationSet,
    now: float,
    end: float | None,
    claimed: float = 0,
    preferred: Plan | None = None,
    offers_later: bool = True,
) -> Yes | No:
    whole, entry = rsvset.times, cache.calendar.entries.get(rsvset.uid)
    if whole and entry and entry.times.schedule == whole.schedule:
        whole = replace(whole, after=entry.times.after)  # A window that it has given up stays so.
    if not (whole and (window := whole.window(now))):
        return No(Reason.EXPIRED, "It has no window left")
    if no := limits.window_too_long(cache, rsvset, whole, window):
        return no
    if not (spans := horizon.spans_of(whole, now)):
        return No(Reason.EXPIRED, "It has no window left")
    no = limits.run_too_long(cache, rsvset, whole, spans, now)
    if no := no or limits.too_far_ahead(cache, rsvset, window, now):
        return no
    if not (spans := clipped(spans, now, end or LATEST)):
        return No(Reason.EXPIRED, "It has no window left", retry_at=window.end)
    view = Room(cache, rsvset.uid)
    needs = amounts.total(
        [total(cache, rsvset), {} if claimed else running.beyond_members(cache, rsvset.uid)]
    )
    bounds, added = Limits(cache, rsvset, needs, view), clipped(spans, claimed, LATEST)
    excess = next(bounds.telling_excesses(added), None) if added else None
    if excess and excess.hopeless:
        return No(excess.reason, limits.explain(cache, rsvset, excess, now))
    checked = spans[-1][1] if whole.recurs else None
    autoscaled = queues.ancestors(cache.queues, rsvset.queue).autoscaled
    waits = spans[-1][1] > outages.near_until(now) or new_nodes.can_wait(spans, now)
    withheld, settled_at = new_nodes.withheld(cache, rsvset, now) if waits else ([], LATEST)
    if excess:
        no = No(excess.reason, limits.explain(cache, rsvset, excess, now))
        fit = None if autoscaled else Fit(cache, rsvset, view, now, withheld)
    elif autoscaled:
        return Yes(None, checked)
    else:
        answer = replan.make_room(cache, rsvset, spans, now, preferred=preferred, withheld=withheld)
        if isinstance(answer, replan.Made):
            return Yes(answer.plan, checked, answer.before)
        fit, partners = answer.fit, sites.partner_terms(cache, rsvset)
        again = f". It is tried again with the new nodes at {instant(settled_at)}" if withheld else ""
        no = No(Reason.NO_ROOM, answer.message + again, reach=answer.reach, partners=partners)
    if not offers_later or (fit and any(task.slots < task.task.replicas for task in fit.tasks)):
        return no  # Not even empty nodes would do.

    def fits(later: Sequence[Span]) -> bool:
        over = any(bounds.telling_excesses(later))
        return not (over or (fit and isinstance(fit.place(later, {}, {}), Short)))

    if whole.recurs:
        free_at = 0 if claimed else _first_free_window(cache, rsvset, whole, spans, fits)
    else:
        free_at = first_free.find(cache, whole.schedule, bounds, fit, now)
    retry_at = min(_next_chance(cache, spans[0], now), settled_at)
    return no._replace(free_at=free_at, retry_at=retry_at, contested=True)


def _next_chance(cache: Cache, first: Span, now: float) -> float:
    """When time alone may let a request fit whose first span is this, as what is in its way has passed."""
    if now < first[0]:
        return first[0]
    soon = min(now + BEGUN_SECONDS, first[1])
    uses = (use for timeline in cache.calendar.queues.values() for use in timeline.between(now, soon))
    return min([soon, *(use.end for use in uses)])


def _first_free_window(
    cache: Cache,
    rsvset: ReservationSet,
    times: Times,
    spans: Sequence[Span],
    fits: Callable[[Sequence[Span]], bool],
) -> float:
    """The start of the first window from which all of a recurring schedule fit. 0 if there is none."""
    clashing = len(spans)
    if fits(spans[-1:]):
        clashing = bisect_left(range(len(spans)), True, key=lambda first: fits(spans[first:]))
    if not clashing:
        return 0
    # The last few may fit only because the horizon ends there, so the check moves on with its beginning.
    after = until.of_set(rsvset, spans[clashing - 1][0])
    window = times.window(after)
    later = horizon.spans_of(times.cut(horizon.claim_end(cache, rsvset, after)), after)
    return window.start if window and later and fits(later) else 0


def unusable(cache: Cache, rsvset: ReservationSet) -> limits.Cause | None:
    if rsvset.internal_error:
        return Reason.INTERNAL_ERROR, f"dibs has failed on this: {rsvset.internal_error}"
    missing = (asks.missing_class(cache, task.member) for task in rsvset.tasks)
    if error := rsvset.spec_error or next(filter(None, missing), ""):
        return Reason.INVALID_SPEC, error
    if rsvset.replenish:
        return Reason.NOT_CONFIRMABLE, "With replenish there is no bound on what its owners take"
    if any(task.member.yields for task in rsvset.tasks):
        return Reason.NOT_CONFIRMABLE, "It yields to any pod of higher priority"
    return limits.unusable(cache, rsvset)


def total(cache: Cache, rsvset: ReservationSet) -> Amounts:
    return amounts.total(quota.usage(cache, task.member, task.replicas) for task in rsvset.tasks)
