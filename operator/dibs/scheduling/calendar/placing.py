"""The nodes of all of a set's windows: the same for as long as those have room, and then others.

The nodes of a recurring schedule change at most 23 times in a year. A window more than a day ahead counts on
a node that is in trouble now, but prefers others.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from dibs.api.booking import Confirmation, Nodes, Plan, nodes_at
from dibs.model import Cache, ReservationSet
from dibs.model.bookings import calendar, occupancy
from dibs.model.custom_resource import instant
from dibs.model.schedules import Span, clipped
from dibs.scheduling.calendar import horizon, sites
from dibs.scheduling.calendar.fit import Cost, Fit, PodUses, Short
from dibs.scheduling.capacity import outages, room, until
from dibs.scheduling.capacity.room import Room
from dibs.scheduling.fit import node_rules, volumes
from dibs.scheduling.reservation import downtime, moving

# These bound the size of a stored plan: how often its nodes change, and its members over all those changes.
MOST_STRETCHES, MOST_PLACES = 24, 2000
# Once a search has taken so much `Fit.effort`, it begins nothing new.
MOST_EFFORT = 60_000


class Clash(NamedTuple):
    """The first span that cannot be added to a plan."""

    span: Span
    short: Short
    plan: Plan  # for the spans before it


def place(
    fit: Fit, spans: Sequence[Span], fixed: Nodes, preferred: Plan, cost: Cost | None = None
) -> Plan | Clash:
    """The members in `fixed` stay where they are for the first span."""
    plan: Plan = []
    members = sum(task.task.replicas for task in fit.tasks) or 1
    start, most = 0.0, min(MOST_STRETCHES, MOST_PLACES // members)
    while True:
        wish = nodes_at(preferred, spans[0][0]) if preferred else plan[-1][1] if plan else {}
        count, nodes, short = _longest_stretch(fit, spans, fixed, wish, cost)
        if count:
            plan.append((start, nodes))
        if short is None:
            return plan
        if not count or len(plan) >= most or fit.effort > MOST_EFFORT:
            return Clash(spans[count], short, plan)
        start, spans, fixed = spans[count - 1][1], spans[count:], {}


def _longest_stretch(
    fit: Fit, spans: Sequence[Span], fixed: Nodes, preferred: Nodes, cost: Cost | None
) -> tuple[int, Nodes, Short | None]:
    """How many of the first spans fit on the same nodes, those nodes, and what one span more is short of."""
    answers: dict[int, Nodes | Short] = {0: {}}

    def fails(count: int) -> bool:
        if count not in answers:
            answers[count] = fit.place(spans[:count], fixed, preferred, cost)
        return isinstance(answers[count], Short)

    count = len(spans)
    if fails(count):
        # Most clashes come early, and a few spans are much cheaper to check than all.
        failing = next((few for few in (1, 2, 8, 64) if few < count and fails(few)), count)
        fitting = max(few for few in answers if few < failing and not fails(few))
        count = bisect_left(range(failing), True, lo=fitting, key=fails) - 1
    nodes, short = answers[count], answers.get(count + 1)
    assert not isinstance(nodes, Short)
    return count, nodes, short if isinstance(short, Short) else None


def explain(fit: Fit, rsvset: ReservationSet, clash: Clash) -> str:
    said = fit.explain(clash.short)
    if not (rsvset.times and rsvset.times.recurs):
        return said
    return f"{said}, by its window that ends at {instant(until.of_set(rsvset, clash.span[0]))}"


def stored_plan(cache: Cache, uid: str) -> Plan:
    rsvset = cache.sets.get(uid)
    return (rsvset.confirmation.plan or []) if rsvset and rsvset.confirmation else []


def replanned(cache: Cache, rsvset: ReservationSet, stored: Confirmation, plan: Plan) -> Confirmation:
    """The confirmation with this plan, which is for the windows that are checked.

    Later windows keep their nodes if the first of them is lost, or if others are booked on the new nodes.
    """
    if not ((end := stored.checked) and (old := stored.plan)):
        return stored.with_plan(plan)
    checked = [stretch for stretch in plan if stretch[0] < end]
    later = [(end, nodes_at(old, end)), *(stretch for stretch in old if stretch[0] > end)]
    new_nodes = {name for counts in checked[-1][1].values() for name in counts}
    is_booked = _booked_after(cache, rsvset.uid, new_nodes, end)
    keeps = stored.clash or (is_booked and suits_its_nodes(cache, rsvset, later, is_near=False))
    return stored.with_plan([*checked, *later] if keeps else checked)


def _booked_after(cache: Cache, own: str, nodes: Iterable[str], end: float) -> bool:
    """Whether these nodes have a window after `end` that the time before it gives no sign of."""
    for timeline in filter(None, map(cache.calendar.nodes.get, nodes)):
        starts = [use.start for use in timeline.once[-1:]]
        others = (times for (key, _), (times, _) in timeline.recurring.items() if key != own)
        if any(start >= end for start in [*starts, *(times.schedule.starts_at for times in others)]):
            return True
    return False


def held_on(cache: Cache, rsvset: ReservationSet, now: float) -> Nodes:
    """Where its members are that will stay, and the owners that have used up others in this window."""
    nodes: dict[str, Counter[str]] = defaultdict(Counter)
    digests = {task.name: task.member.digest for task in rsvset.tasks}
    members = cache.reservations.members[rsvset.uid]
    for uid in sorted(members, key=lambda uid: not cache.info(uid).owners):  # Scaling down keeps the first.
        member = members[uid]
        if not (member.slot and member.slot.task in digests and (info := cache.info(uid)).node):
            continue
        if member.live:
            current = info.has_room and member.digest == digests[member.slot.task]
            leaves = moving.unusable(cache, info, info.node) or downtime.way_out(cache, info, now)
            stays = not moving.is_stranded(cache, info) if info.owners else current and not leaves
        else:
            stays = any(now < until.of_owner(cache, pod) for pod in info.owners)
        if stays:
            nodes[member.slot.task][info.node.name] += 1
    return {task: dict(counts) for task, counts in nodes.items()}


def unspent(cache: Cache, rsvset: ReservationSet, now: float) -> ReservationSet:
    """The set without the members whose only owner has come and gone, unless it recurs."""
    if rsvset.times is None or rsvset.times.recurs:
        return rsvset
    members = until.members_in_use(cache, rsvset.uid, now)
    in_use = Counter(member.slot.task for member in members if member.slot and member.ended)
    spent = {
        task.name: max(len(rsvset.used_indexes(task.name)) - in_use[task.name], 0) for task in rsvset.tasks
    }
    tasks = [task._replace(replicas=max(task.replicas - spent[task.name], 0)) for task in rsvset.tasks]
    return replace(rsvset, tasks=tasks)


def suits_its_nodes(cache: Cache, rsvset: ReservationSet, plan: Plan, is_near: bool) -> bool:
    """Whether all the nodes of the plan exist, and still suit the set's templates.

    The pods that it must be close to come and go, so those count only if its next window `is_near`.
    """
    needs_partners = is_near and sites.partner_terms(cache, rsvset)
    for task in rsvset.tasks:
        pod, partners = sites.owner(cache, task.member), needs_partners and sites.Sites(cache, task)
        for node in map(cache.nodes.get, {name for _, nodes in plan for name in nodes.get(task.name, ())}):
            if node is None or node_rules.unfit_reason(pod, node.recovered):
                return False
            if volumes.out_of_reach(cache, pod, node) or (partners and partners.lacks_partners(node, False)):
                return False
    return True


def has_room(
    cache: Cache,
    entry: calendar.Entry,
    spans: Sequence[Span],
    view: Room,
    now: float,
    among: Container[str] | None = None,
    pods: PodUses | None = None,
) -> bool:
    """Whether the entry has room on its nodes beside what `view` counts as booked.

    With `among`, only on those nodes, and also beside what reservations hold there, and these `pods`.
    """
    taken_by_others = view.booked if among is None else view.on_node
    rooms, outage_of = room.rooms(cache), outages.by_node(cache)

    def taken_on(name: str, start: float, end: float) -> list[occupancy.Use]:
        outage = outage_of.get(name)
        taken = taken_by_others(name, start, end) + (pods(name) if pods else [])
        return taken + (outages.uses(outage, start, end, now) if outage else [])

    for times, on_nodes in entry.stretches:
        within = occupancy.Spans(clipped(spans, times.after, times.deadline or spans[-1][1]))
        for name, amount in on_nodes.items() if within else ():
            if among is not None and name not in among:
                continue
            outage = outage_of.get(name)
            timelines = [*filter(None, [cache.calendar.nodes.get(name), outage and outage.maintenance])]
            bounds = occupancy.all_at_once, occupancy.peak_during  # The cheap one mostly settles it.
            taken = (bound(timelines, partial(taken_on, name), within) for bound in bounds)
            if not any(room.how_many(rooms.get(name, {}), most, amount) for most in taken):
                return False
    return True


def fits_beside_all(cache: Cache, uid: str, now: float) -> bool:
    """Whether a confirmed set surely takes no room that another is confirmed for."""
    entry = cache.calendar.entries.get(uid)
    spans = horizon.spans_of(entry.times, now) if entry else []
    if not (entry and spans) or (entry.times.recurs and _booked_after(cache, uid, entry.nodes, spans[-1][1])):
        return False
    return has_room(cache, entry, spans, Room(cache, uid), now)
