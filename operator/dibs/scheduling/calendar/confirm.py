"""The calendar's answer to one set: on which nodes it is confirmed, or why not and when it first could be."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from dibs.model import Amounts, Cache, ReservationSet, amounts, queues
from dibs.model.bookings import calendar
from dibs.model.custom_resource import LATEST, instant
from dibs.model.schedules import DAY, Span, Times, clipped
from dibs.scheduling.calendar import first_free, limits, sites
from dibs.scheduling.calendar.fit import Fit, Nodes, Short
from dibs.scheduling.calendar.limits import Limits, No
from dibs.scheduling.capacity import room, until
from dibs.scheduling.capacity.room import Room
from dibs.scheduling.conditions import Reason
from dibs.scheduling.fit import node_rules, volumes
from dibs.scheduling.queues import quota, running
from dibs.scheduling.reservation import asks, moving

# So far ahead the windows of a recurring schedule are checked, at the least.
HORIZON_DAYS = 30
# A request whose window has begun is tried again when another window ends, or else after this long.
BEGUN_SECONDS = 3600


def spans_of(cache: Cache, times: Times, now: float) -> list[Span]:
    """What is checked of a schedule: all that is yet to come, or for a recurring one up to the horizon."""
    if (window := times.window(now)) is None:
        return []
    if not times.recurs:
        return times.spans(now, window.end)
    ends = (use.end for each in cache.calendar.queues.values() for use in each.once)
    furthest = max((end for end in ends if end < now + calendar.YEAR), default=0)
    return times.spans(now, max(max(window.start, now) + HORIZON_DAYS * DAY, furthest))


def claim_end(cache: Cache, rsvset: ReservationSet, now: float) -> float | None:
    """The end of the last window that a recurring set may claim now. None if it may claim them all."""
    times, advance = rsvset.times, limits.max_advance(cache, rsvset.queue)
    if not (times and times.recurs and advance and (window := times.window(now))):
        return None
    last = times.schedule.last_start(window.start, now + advance[0])
    following = times.schedule.starting_after(last)
    ends = following is None or following.start >= (times.deadline or LATEST)
    return None if ends else min(last + times.schedule.duration, LATEST)


def decide(
    cache: Cache, rsvset: ReservationSet, now: float, end: float | None = None, claimed: float = 0
) -> Nodes | No | None:
    """The answer for the windows up to `end`. None is a yes without nodes, in an autoscaled queue.

    The windows up to `claimed` are confirmed already, so no limit applies to those.
    """
    if cause := unusable(cache, rsvset):
        return No(*cause)
    whole, entry = rsvset.times, cache.calendar.entries.get(rsvset.uid)
    if whole and entry and entry.times.schedule == whole.schedule:
        whole = replace(whole, after=entry.times.after)  # A window that it has given up stays so.
    if not (whole and (window := whole.window(now))):
        return No(Reason.EXPIRED, "It has no window left")
    if no := limits.window_too_long(cache, rsvset, whole, window):
        return no
    if not (spans := spans_of(cache, whole, now)):
        return No(Reason.EXPIRED, "It has no window left")
    no = limits.run_too_long(cache, rsvset, whole, spans, now)
    if no := no or limits.too_far_ahead(cache, rsvset, window, now):
        return no
    if claimed and end:  # What is added is checked even if it lies beyond the horizon.
        spans += whole.spans(max(claimed, spans[-1][1]), end)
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
    fit = None if queues.ancestors(cache.queues, rsvset.queue).autoscaled else Fit(cache, rsvset, view, now)
    if excess:
        no = No(excess.reason, limits.explain(cache, rsvset, excess, now))
    elif fit is None:
        return None
    elif isinstance(found := place(cache, rsvset, fit, spans, now), str):
        no = No(Reason.NO_ROOM, found)
    else:
        return found
    if fit and any(task.slots < task.task.replicas for task in fit.tasks):
        return no  # Not even empty nodes would do.

    def fits(later: Sequence[Span]) -> bool:
        over = any(bounds.telling_excesses(later))
        return not (over or (fit and isinstance(fit.place(later, {}, {}), Short)))

    if whole.recurs:
        free_at = 0 if claimed else _first_free_window(cache, rsvset, whole, spans, fits)
    else:
        free_at = first_free.find(cache, whole.schedule, bounds, view, fit, now)
    return no._replace(free_at=free_at, retry_at=_next_chance(cache, spans[0], now), contested=True)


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
    window, later = times.window(after), spans_of(cache, times.cut(claim_end(cache, rsvset, after)), after)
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


def place(cache: Cache, rsvset: ReservationSet, fit: Fit, spans: Sequence[Span], now: float) -> Nodes | str:
    """Its nodes, or what is short."""
    stored = cache.sets.get(rsvset.uid)
    before = (stored and stored.confirmation and stored.confirmation.nodes) or {}
    fixed = held_on(cache, rsvset, now) if spans[0][0] <= now else {}
    if not isinstance(found := fit.place(spans, fixed, before), Short):
        return found
    if not spans[1:]:
        return fit.explain(found)

    def fails(count: int) -> bool:
        return isinstance(fit.place(spans[: count + 1], fixed, before), Short)

    # Most clashes come early, and a few spans are much cheaper to check than all.
    most = next((count for count in (0, 1, 8, 64) if count < len(spans) and fails(count)), len(spans) - 1)
    first = bisect_left(range(most), True, key=fails)
    short = fit.place(spans[: first + 1], fixed, before)
    ends = instant(until.of_set(rsvset, spans[first][0]))
    return f"{fit.explain(short if isinstance(short, Short) else found)}, by its window that ends at {ends}"


def held_on(cache: Cache, rsvset: ReservationSet, now: float) -> Nodes:
    """Where its members are that will stay, and the owners that have used up others in this window."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    digests = {task.name: task.member.digest for task in rsvset.tasks}
    members = cache.reservations.members[rsvset.uid]
    for uid in sorted(members, key=lambda uid: not cache.info(uid).owners):  # Scaling down keeps the first.
        member = members[uid]
        if not (member.slot and member.slot.task in digests and (info := cache.info(uid)).node):
            continue
        if member.live:
            current = info.has_room and member.digest == digests[member.slot.task]
            stays = info.owners or (current and not moving.unusable(cache, info, info.node))
        else:
            stays = any(now < until.of_owner(cache, pod) for pod in info.owners)
        if stays:
            found[member.slot.task][info.node.name] += 1
    return {task: dict(nodes) for task, nodes in found.items()}


def fits_beside_all(cache: Cache, uid: str, now: float) -> bool:
    """Whether a confirmed set takes no room that another is confirmed for."""
    rsvset, entry = cache.sets.get(uid), cache.calendar.entries.get(uid)
    spans = spans_of(cache, entry.times, now) if entry else []
    return bool(rsvset and spans and still_fits(cache, rsvset, spans, Room(cache, uid)))


def still_fits(cache: Cache, rsvset: ReservationSet, spans: Sequence[Span], view: Room) -> bool:
    """Whether its confirmed nodes still suit it, and have room beside the entries that `view` counts."""
    stored = rsvset.confirmation
    entry, nodes = cache.calendar.entries.get(rsvset.uid), (stored and stored.nodes) or {}
    for task in rsvset.tasks:
        pod = sites.owner(cache, task.member)
        for node in map(cache.nodes.get, nodes.get(task.name, ())):
            if node is None or node_rules.unfit_reason(pod, node) or volumes.out_of_reach(cache, pod, node):
                return False
    rooms = room.rooms(cache)
    for name, amount in entry.on_nodes.items() if entry else ():
        timelines = [*filter(None, [cache.calendar.nodes.get(name)])]
        bounds = calendar.all_at_once, calendar.peak_during  # The cheap one mostly settles it.
        taken = (bound(timelines, partial(view.booked, name), spans) for bound in bounds)
        if not any(room.how_many(rooms[name], most, amount) for most in taken):
            return False
    return entry is not None
