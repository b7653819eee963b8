"""Moves a confirmed window away from pods, and makes it tentative where some stay in its way.

A confirmation is first decided without the pods. This is the second step of every decision, and the only one
when nothing but pods has changed. Of a recurring schedule it concerns the present or next window.

A firm window moves only to where it stays firm, and other windows may move for one that can then be cleared
in time. A window is also tentative while its own team's overstayers leave too little of a limit. Of two
windows on one node the newer waits, and neither it nor a Reservation takes the room that the older needs. In
a tentative window's way, the pods that would only go too late still get notice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, islice
from typing import NamedTuple

from dibs.api.booking import Confirmation, Nodes, Waiting, nodes_at
from dibs.model import Amounts, Cache, Pod, ReservationSet
from dibs.model.bookings import calendar
from dibs.model.bookings.calendar import Entry
from dibs.model.bookings.occupancy import Use
from dibs.model.custom_resource import LATEST
from dibs.model.schedules import Span, Window
from dibs.scheduling.admission import overstayers
from dibs.scheduling.calendar import back_to_back, confirm, first_free, new_nodes, placing, replan
from dibs.scheduling.calendar.actions import CalendarAction, Confirm
from dibs.scheduling.calendar.fit import Fit, Short
from dibs.scheduling.calendar.limits import Limits
from dibs.scheduling.calendar.sites import Sites
from dibs.scheduling.capacity import excesses, tenants, until
from dibs.scheduling.capacity.room import Room
from dibs.scheduling.drain import blockers
from dibs.scheduling.drain.blockers import Clearing, Crowd
from dibs.scheduling.fit import pod_groups
from dibs.scheduling.pod import free_room

# So many waiting pods are tried on the nodes that a window would move to in its lead time.
MOST_RIVALS = 50

Clearings = dict[str, Clearing]  # by node, for those on which pods are in the way


class Settled(NamedTuple):
    action: CalendarAction
    crowded: frozenset[str] = frozenset()  # the nodes on which the window stays although pods are in its way


def settle(cache: Cache, uid: str, action: CalendarAction, now: float) -> Settled:
    """The action, or what is stored on the set with this uid, with the pods taken into account."""
    rsvset = cache.sets.get(uid)
    # Once its last window is over, what is stored tells whether that was ever firm.
    is_to_come = (entry := cache.calendar.entries.get(uid)) and entry.next_window(now)
    stored = rsvset.confirmation if rsvset and is_to_come else None
    if isinstance(action, Confirm):
        return _settled(cache, action, now)
    if action or not (rsvset and rsvset.live and stored):
        return Settled(action)
    change, crowded = _settled(cache, Confirm(rsvset, stored), now)
    is_news = isinstance(change, Confirm) and change.confirmation != stored
    return Settled(change if is_news else None, crowded)


def _settled(cache: Cache, change: Confirm, now: float) -> Settled:
    stored = change.confirmation
    stored = stored.model_copy(update={"asked_at": stored.asked_at or now, "waiting": None})
    change = replace(change, confirmation=stored)
    entry = replan.entry_after(cache, change)
    if not (entry and stored.plan and (window := entry.next_window(now))):
        return Settled(change)
    if entry.lost:  # It has no other nodes to go to, so it clears those that are left.
        censuses = tenants.censuses(cache)
        crowded = (name for name in entry.on_nodes if name in censuses and censuses[name].pods)
        return Settled(change, frozenset(crowded if entry.keeps_rest else ()))
    current = cache.sets.get(change.rsvset.uid)
    if current and current.is_whole_in(window) and current.calendar_digest == stored.digest:
        return Settled(change)
    with cache.calendar.trying() as put:
        for step in change.before:
            put(step.rsvset.uid, replan.entry_after(cache, step))
        search = _Search(cache, replace(change.rsvset, confirmation=stored), entry, window, now)
        nodes, clearings, moves = search.best(may_move_others=not change.before)
        waiting = search.waiting(nodes, clearings)
    if nodes != search.planned:
        later = [(search.span[1], nodes_at(stored.plan, search.span[1]))] if entry.times.recurs else []
        later += (stretch for stretch in stored.plan if stretch[0] > search.span[1])
        stored = stored.with_plan([(0, nodes), *later])
    stored = stored.model_copy(update={"waiting": waiting})
    return Settled(replace(change, confirmation=stored, before=change.before + moves), frozenset(clearings))


class Harm(NamedTuple):
    """What is wrong with some nodes, the worst first."""

    staying: int  # the pods that keep the window out
    is_tentative: bool
    victims: int


def _harm(clearings: Clearings) -> Harm:
    return Harm(
        sum(len(clearing.blockers) for clearing in clearings.values() if clearing.is_stuck),
        any(clearing.blockers for clearing in clearings.values()),
        sum(len(clearing.victims) for clearing in clearings.values()),
    )


class _Search:
    """For one window, while the cache stays as it is. The set has the confirmation that is to be stored."""

    def __init__(
        self, cache: Cache, rsvset: ReservationSet, entry: Entry, window: Window, now: float
    ) -> None:
        assert rsvset.confirmation and rsvset.confirmation.plan
        self._cache, self._rsvset, self._entry, self._now = cache, rsvset, entry, now
        self._stored: Confirmation = rsvset.confirmation
        lead = entry.times.schedule.lead
        end = min(until.of_set(rsvset, window.start), self._stored.checked or LATEST)
        self.span: Span = max(window.start - lead, now), max(end, window.end)
        self.planned = nodes_at(rsvset.confirmation.plan, window.start)
        self._own_nodes = {name for counts in self.planned.values() for name in counts}
        self._crowd = Crowd(cache, rsvset, window, lead, now)
        # A newer window on the same node is the one that waits.
        self._older = Room(cache, rsvset.uid, lambda other: not other.lost and other.since <= entry.since)
        self._view = Room(cache, rsvset.uid)

    def best(self, may_move_others: bool) -> tuple[Nodes, Clearings, tuple[Confirm, ...]]:
        """The nodes with the least harm, what is in the way there, and the moves of others that they need."""
        best = self.planned, self._clearings(self.planned, self._older), tuple[Confirm, ...]()
        if best[1] and (
            _harm(best[1]).is_tentative or not back_to_back.carries_over(self._cache, self._rsvset, self._now)
        ):
            for nodes, moves in self._alternatives(best[1], may_move_others):
                if self._would_be_outrun(nodes):
                    continue
                with self._cache.calendar.trying() as put:
                    for move in moves:
                        put(move.rsvset.uid, replan.entry_after(self._cache, move))
                    if _harm(clearings := self._clearings(nodes, self._older)) < _harm(best[1]):
                        best = nodes, clearings, moves
                if not best[1]:
                    break
        return best

    def _would_be_outrun(self, nodes: Nodes) -> bool:
        """Whether the window would open a closed node for one whose free room a waiting pod is about to get.

        The calendar looks again once that pod is bound.
        """
        cache = self._cache
        if self.span[0] > self._now or not any(map(cache.pods.closed, self._own_nodes)):
            return False
        new = {name for counts in nodes.values() for name in counts} - self._own_nodes
        rivals = (pod for pod in cache.pods.waiting.values() if cache.config.is_kube_scheduler(pod.scheduler))
        return any(
            free_room.fits(cache, pod, cache.nodes[name])
            for pod in islice(rivals, MOST_RIVALS)
            if not (pod.pending.resource_claims or pod_groups.missing(cache, pod) > 1)
            for name in new
        )

    def _clearings(self, nodes: Nodes, view: Room) -> Clearings:
        on_nodes = calendar.on_nodes(nodes, self._stored.shapes)
        going, clearings = self._crowd.with_notice(on_nodes.keys() | self._own_nodes), Clearings()
        for name, needs in on_nodes.items():
            if any(clearing := self._clearing(name, needs, view, going)):
                clearings[name] = clearing
                going += (victim.pod for victim in clearing.victims)
        return clearings

    def _clearing(self, name: str, needs: Amounts, view: Room, going: Sequence[Pod] = ()) -> Clearing:
        here = self._crowd.in_the_way(name)
        if not here or blockers.is_held(self._cache, self._rsvset.uid, name, needs):
            return Clearing()
        return self._crowd.clear(name, needs, blockers.taken(self._cache, view, name, self.span), here, going)

    @cached_property
    def _unspent(self) -> ReservationSet:
        return placing.unspent(self._cache, self._rsvset, self._now)

    def _alternatives(
        self, clearings: Clearings, may_move_others: bool
    ) -> Iterator[tuple[Nodes, tuple[Confirm, ...]]]:
        """Free nodes, nodes that it can clear, those that other windows can leave, and the least crowded."""
        cache, now, spans = self._cache, self._now, [self.span]
        fixed = placing.held_on(cache, self._rsvset, now) if self.span[0] <= now else {}
        wish = {
            task: {n: k for n, k in on.items() if n not in clearings} for task, on in self.planned.items()
        }
        free, firm = partial(self._crowd.uses, evicting=False), self._firm_uses
        is_tentative = _harm(clearings).is_tentative
        withheld = new_nodes.withheld_from(cache, self._rsvset, spans, now)
        for pods in (free, firm, None) if is_tentative else (free, firm):
            fit = Fit(cache, self._unspent, self._view, now, withheld, pods=pods)
            if pods and not self._may_fit(fit, evicting=pods is firm):
                continue
            placed = fit.place(spans, fixed, wish, None if pods is free else partial(self._cost, fit))
            if not isinstance(placed, Short):
                yield placed, ()
            elif pods is firm and may_move_others and is_tentative and not self._entry.times.recurs:
                made = replan.make_room(cache, self._unspent, spans, now, withheld=withheld, pods=firm)
                yield from [(made.plan[0][1], made.before)] if isinstance(made, replan.Made) else ()

    def _may_fit(self, fit: Fit, evicting: bool) -> bool:
        """Whether pods with no end leave room enough, with nothing booked. That spares most searches."""

        def has_room(sites: Sites) -> bool:
            slots = (
                sites.throughout(s, self._crowd.for_ever(s.name, evicting)) for s in sites.by_name.values()
            )
            return any(total >= sites.task.replicas for total in accumulate(slots))

        return all(map(has_room, fit.tasks))

    def _firm_uses(self, name: str) -> list[Use]:
        """It counts on no evictions beside another window, which may have no right to them."""
        is_shared = name not in self._own_nodes and self._view.booked(name, *self.span)
        return self._crowd.uses(name, evicting=not is_shared)

    def _cost(self, fit: Fit, name: str, _: Sequence[Span]) -> tuple[float, ...]:
        clearing = self._clearing(name, fit.tasks[0].needs, self._view)
        return *_harm({name: clearing}), name not in self._own_nodes

    def waiting(self, nodes: Nodes, clearings: Clearings) -> Waiting | None:
        """What the window waits for on these nodes, or else in its queue."""
        namespace = calendar.namespace_of(self._rsvset)
        if staying := [tenant for clearing in clearings.values() for tenant in clearing.blockers]:
            end = max(tenants.gone_by(self._cache, tenant.pod, self._now) for tenant in staying)
            return Waiting(
                pods=blockers.named((tenant.pod for tenant in staying), namespace),
                count=len(staying),
                nodes=sorted(name for name, clearing in clearings.items() if clearing.blockers),
                # An earlier end would be that of another window's notice, which may yet be withdrawn.
                until=end if self._crowd.window.start < end < LATEST else None,
                first_firm=self._first_firm(),
                is_stuck=self._is_stuck(nodes, clearings) or any(self._taking_its_limit()),
            )
        for queue, pods in self._taking_its_limit():
            return Waiting(pods=blockers.named(pods, namespace), count=len(pods), queue=queue, is_stuck=True)
        return Waiting() if self._crowd.rule.highest is None else None

    def _is_stuck(self, nodes: Nodes, clearings: Clearings) -> bool:
        stuck = {name for name, clearing in clearings.items() if clearing.is_stuck}
        kept_out = sum(count for on in nodes.values() for name, count in on.items() if name in stuck)
        return not self._rsvset.assembled and self._rsvset.replicas - kept_out < self._rsvset.min_available

    def _first_firm(self) -> float | None:
        cache, rsvset, times = self._cache, self._rsvset, self._entry.times
        if times.recurs or self._crowd.rule.highest is None:
            return None
        withheld = new_nodes.withheld_from(cache, rsvset, [self.span], self._now)
        fit = Fit(cache, rsvset, self._view, self._now, withheld, pods=self._crowd.uses_for_later_starts)
        if not self._may_fit(fit, evicting=True):
            return None
        limits = Limits(cache, rsvset, confirm.total(cache, rsvset), self._view)
        return first_free.find(cache, times.schedule, limits, fit, self._now) or None

    def _taking_its_limit(self) -> Iterator[tuple[str, list[Pod]]]:
        """Queues, each with the pods of the set's own team that leave too little of its limit."""
        cache, rsvset = self._cache, self._rsvset
        if cache.admissions.unplanned:
            passed = excesses.of_queue(
                cache, rsvset.queue, self._older.in_queue, self._entry.total, [self.span]
            )
            for queue in dict.fromkeys(excess.queue.name for excess in passed):
                own = (p for p in overstayers.pods_in(cache, queue) if overstayers.is_own(cache, rsvset, p))
                if pods := [pod for pod in own if self._crowd.in_the_way(pod.node, [pod])]:
                    yield queue, pods
