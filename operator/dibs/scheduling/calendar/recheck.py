"""Keeps a confirmation true when the cluster changes or time passes. If not all fit, the oldest win.

A recurring schedule that loses a later window is confirmed up to that window, and has CapacityLost while that
is its next. Its windows after that stay closed to other requests and reservations, and are confirmed again
once it has passed.

A booking is also decided again if a claim template or RuntimeClass changes what its members take, or if a
PersistentVolumeClaim or claim template that it names is deleted. It displaces nothing then, and has
CapacityLost, with its former room, until it fits again. A window that is assembled keeps what it holds.
"""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

from dibs.api.booking import Confirmation, Plan, nodes_at
from dibs.model import Cache, ReservationSet
from dibs.model.custom_resource import LATEST
from dibs.model.schedules import Span, clipped
from dibs.scheduling.calendar import (
    back_to_back,
    confirm,
    horizon,
    limits,
    new_nodes,
    placing,
    remains,
    replan,
)
from dibs.scheduling.calendar.actions import Confirm
from dibs.scheduling.calendar.fit import Fit
from dibs.scheduling.calendar.limits import Limits
from dibs.scheduling.calendar.placing import Clash
from dibs.scheduling.calendar.replan import Counts, Made, NoRoom
from dibs.scheduling.capacity import neighbours, outages
from dibs.scheduling.capacity.room import Room


def recheck(cache: Cache, rsvset: ReservationSet, stored: Confirmation, now: float) -> Confirm | None:
    entry = cache.calendar.entries.get(rsvset.uid)
    times = entry.times if entry else rsvset.times and rsvset.times.cut(stored.until)
    spans = horizon.spans_of(times, now) if times and not stored.lapsed else []
    change = Confirm(rsvset, stored)
    if spans:
        change = _as_far_as_it_fits(cache, rsvset, stored, spans, now)
        if change.confirmation.lost or change.confirmation.clash:
            joined = _back_to_back(cache, rsvset, stored, now)
            change = max(change, joined or change, key=_confirmed_until)
    wanted = change.confirmation.model_copy(
        update={"digest": rsvset.calendar_digest, "spec": rsvset.spec_text}
    )
    return None if wanted == stored and not change.before else replace(change, confirmation=wanted)


def in_doubt(cache: Cache, now: float) -> set[str]:
    """The sets that a new leader rechecks before it answers any request. The others can wait."""
    timelines, entries = cache.calendar.nodes, cache.calendar.entries
    doubtful_nodes = (timelines.keys() - cache.nodes.keys()) | outages.by_node(cache).keys()
    doubtful_nodes |= {name for name, node in cache.nodes.items() if node.unavailable}
    unsure = {
        uid for uid, rsvset in cache.sets.items() if uid not in entries or rsvset.window_start or rsvset.edit
    }
    unsure |= {uid for uid, entry in entries.items() if entry.lost or entry.clashes}
    recurring = (cache.sets[uid] for uid in cache.sets.keys() - unsure if entries[uid].times.recurs)
    unsure |= {rsvset.uid for rsvset in recurring if _is_overdue(cache, rsvset, now)}
    return unsure | {uid for name in doubtful_nodes for uid in timelines.get(name, ())}


def repelled_by(cache: Cache, uid: str, now: float) -> set[str]:
    """The sets that anti-affinity keeps from where this one is confirmed. The newer must give way."""
    rsvset, entry = cache.sets.get(uid), cache.calendar.entries.get(uid)
    if not (rsvset and entry and cache.calendar.repelling) or entry.lost:
        return set()
    return set(neighbours.too_close(cache, rsvset, horizon.spans_of(entry.times, now)))


def _is_overdue(cache: Cache, rsvset: ReservationSet, now: float) -> bool:
    """Whether a recurring set has changed nodes or used up its checked windows, or may claim later ones."""
    stored = rsvset.confirmation
    if not (stored and stored.checked) or next_due(rsvset, 0) <= now:
        return True
    return stored.until is not None and stored.until < (horizon.claim_end(cache, rsvset, now) or LATEST)


def next_due(rsvset: ReservationSet, now: float) -> float:
    """When a recurring set changes nodes, or has no confirmed window left."""
    stored = rsvset.confirmation
    times = [*(start for start, _ in stored.plan or ()), stored.checked or 0] if stored else []
    return min((time for time in times if time > now), default=LATEST)


def _back_to_back(cache: Cache, rsvset: ReservationSet, stored: Confirmation, now: float) -> Confirm | None:
    """The recheck with those lead times shortened that overlap another window of the set's team, if any."""
    joined = back_to_back.join(cache, rsvset, now)
    if not (joined and (joined.lead is not None or joined.followers)):
        return None
    shortened = stored if joined.lead is None else stored.model_copy(update={"lead": joined.lead})
    with cache.calendar.trying() as put:
        for step in (*joined.followers, Confirm(joined.rsvset, shortened)):
            put(step.rsvset.uid, entry := replan.entry_after(cache, step))
        if not (entry and (spans := horizon.spans_of(entry.times, now))):
            return None
        change = _as_far_as_it_fits(cache, joined.rsvset, shortened, spans, now)
    return replace(change, before=back_to_back.merged(joined.followers, change.before))


def _confirmed_until(change: Confirm) -> float:
    return 0 if change.confirmation.lost else change.confirmation.checked or LATEST


def _as_far_as_it_fits(
    cache: Cache, rsvset: ReservationSet, stored: Confirmation, spans: Sequence[Span], now: float
) -> Confirm:
    """A recurring set is confirmed up to its first window that does not fit, and is lost if that is next."""
    cause, end = _over_limit(cache, rsvset, stored, spans, now)
    fitting = [span for span in spans if span[1] <= end]
    made, is_within_limits = Made(stored.plan or []), bool(fitting)
    if fitting and stored.nodes:
        answer = _nodes_now(cache, rsvset, stored, fitting, now)
        while isinstance(answer, NoRoom):
            # The confirmed windows may have nodes that are withheld from the others, and get a try alone.
            confirmed = stored.checked if stored.checked and not _is_whole(stored, fitting) else 0
            end = max(answer.clash.span[0], 0 if stored.lost else confirmed)
            cause, fitting = answer.message, clipped(fitting, now, end)
            answer = _nodes_now(cache, rsvset, stored, fitting, now) if fitting else made
        made = answer
    if not fitting:
        lost = stored.model_copy(update={"lost": cause, "partial": False})
        return Confirm(rsvset, remains.of(cache, rsvset, lost, spans[0], now) if is_within_limits else lost)
    checked = fitting[-1][1] if rsvset.times and rsvset.times.recurs else None
    displaced = stored.displaced if cause or stored.until else ""
    renewed = stored.model_copy(
        update={"lost": "", "partial": False, "clash": cause, "checked": checked, "displaced": displaced}
    )
    planned = placing.replanned(cache, rsvset, renewed, made.plan) if stored.nodes else renewed
    return Confirm(rsvset, planned, before=made.before)


def _older(stored: Confirmation) -> Counts:
    return lambda entry: (not entry.lost or entry.keeps_rest) and entry.since <= stored.since


def _standing_or_older(stored: Confirmation) -> Counts:
    return lambda entry: not entry.lost or _older(stored)(entry)


def _over_limit(
    cache: Cache, rsvset: ReservationSet, stored: Confirmation, spans: Sequence[Span], now: float
) -> tuple[str, float]:
    """Why and from when a recurring schedule passes a limit. As its horizon moves on, it meets older ones."""
    if not (then := stored.limits):
        return "", LATEST
    view, needs = Room(cache, rsvset.uid, _older(stored)), confirm.total(cache, rsvset)
    excesses = (
        excess
        for excess in Limits(cache, rsvset, needs, view, booked_only=True).telling_excesses(spans)
        if excess.taken + excess.needed > then.get(excess.queue.name, {}).get(excess.resource, math.inf)
    )
    first = min(excesses, key=lambda excess: excess.start, default=None)
    return (limits.explain(cache, rsvset, first, now), first.start) if first else ("", LATEST)


def _nodes_now(
    cache: Cache, rsvset: ReservationSet, stored: Confirmation, spans: Sequence[Span], now: float
) -> Made | NoRoom:
    """Its own nodes, or else free ones, or those that moves can free, or those of newer entries."""
    plan, entry = _still_to_come(stored.plan or [], now), cache.calendar.entries.get(rsvset.uid)
    # What is not confirmed may overlap a newer entry, which keeps its nodes if others will do.
    is_whole = _is_whole(stored, spans)
    view = Room(cache, rsvset.uid, _older(stored) if is_whole else _standing_or_older(stored))
    is_near = spans[0][0] < outages.near_until(now)
    is_suited = not stored.lost and placing.suits_its_nodes(cache, rsvset, plan, is_near)
    repelling = (cache.calendar.entries[uid] for uid in neighbours.too_close(cache, rsvset, spans))
    is_suited = is_suited and not any(map(view.counts, repelling))
    if entry and is_suited and placing.has_room(cache, entry, spans, view, now):
        return Made(_where_it_is_held(cache, rsvset, plan, spans, now))
    unspent = placing.unspent(cache, rsvset, now)
    withheld = [] if is_whole else new_nodes.withheld_from(cache, rsvset, spans, now)
    answer = replan.make_room(cache, unspent, spans, now, _standing_or_older(stored), withheld=withheld)
    if isinstance(answer, NoRoom):
        answer = replan.make_room(cache, unspent, spans, now, _older(stored), withheld=withheld)
    return answer


def _is_whole(stored: Confirmation, spans: Sequence[Span]) -> bool:
    """Whether all of these spans are confirmed."""
    return not (stored.lost or (stored.clash and spans[-1][1] > (stored.checked or 0)))


def _still_to_come(plan: Plan, now: float) -> Plan:
    return [(0, nodes_at(plan, now)), *(stretch for stretch in plan if stretch[0] > now)]


def _where_it_is_held(
    cache: Cache, rsvset: ReservationSet, plan: Plan, spans: Sequence[Span], now: float
) -> Plan:
    """kube-scheduler may have put members on other nodes. The planned ones are then free again."""
    held, planned = placing.held_on(cache, rsvset, now) if rsvset.ready else {}, plan[0][1]
    if all(n <= planned.get(task, {}).get(node, 0) for task in held for node, n in held[task].items()):
        return plan
    fit = Fit(cache, placing.unspent(cache, rsvset, now), Room(cache, rsvset.uid), now)
    placed = placing.place(fit, spans, held, plan)
    return plan if isinstance(placed, Clash) else placed


def preview(cache: Cache, uids: Iterable[str], now: float) -> dict[str, Confirmation]:
    """What rechecking these sets would store, on them and on those that they move or displace."""
    entries, changed = cache.calendar.entries, dict[str, Confirmation]()
    waiting = deque(sorted(entries.keys() & set(uids), key=lambda uid: entries[uid].since))
    records: dict[str, Confirmation | None] = {}
    try:
        with cache.calendar.trying() as put:
            while waiting:
                rsvset = cache.sets[waiting.popleft()]
                change = rsvset.confirmation and recheck(cache, rsvset, rsvset.confirmation, now)
                for step in (*change.before, change) if change else ():
                    uid = step.rsvset.uid
                    records.setdefault(uid, step.rsvset.confirmation)
                    put(uid, entry := replan.entry_after(cache, step))
                    cache.sets[uid].confirmation = changed[uid] = step.confirmation
                    nodes = entry.nodes if entry and not entry.lost else ()
                    beside = {key for name in nodes for key in cache.calendar.nodes.get(name, ())}
                    beside |= repelled_by(cache, uid, now)
                    newer = (key for key in beside if entry and entries[key].since > entry.since)
                    waiting = deque(sorted({*waiting, *newer}, key=lambda key: entries[key].since))
    finally:
        for uid, confirmation in records.items():
            cache.sets[uid].confirmation = confirmation
    return changed
