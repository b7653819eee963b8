"""Finds nodes for a set by moving the confirmed windows that are in its way, and that have not begun.

The set takes the nodes on which the fewest are in its way. Each of those then takes free nodes, or bumps
others in its turn, though none that has just been placed. If one finds no place, it is left where it was,
and the search starts again around it. If that fails and the set has few nodes to choose from, a second search
backtracks over every choice of nodes. Both are bounded, so they can miss a plan that exists.

The bounds are 120 placements, and 120 more that backtrack where a task has at most 16 suitable nodes. No
request moves a window from 5 s before its lead time, nor one that a pod may carry over to or from.
"""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from dibs.api.booking import Nodes, Plan, nodes_at
from dibs.model import Cache, ReservationSet, amounts
from dibs.model.bookings import calendar
from dibs.model.bookings.calendar import Entry
from dibs.model.bookings.occupancy import Timeline, Use
from dibs.model.custom_resource import LATEST
from dibs.model.schedules import DAY, Span, Times, clipped
from dibs.scheduling.calendar import alternatives, back_to_back, horizon, placing
from dibs.scheduling.calendar.actions import Confirm
from dibs.scheduling.calendar.fit import Fit, PodUses
from dibs.scheduling.calendar.placing import Clash
from dibs.scheduling.capacity import room, until
from dibs.scheduling.capacity.room import Room
from dibs.scheduling.drain.blockers import Crowd

# A window counts as begun this long before its lead time, so that its move is stored by then.
MARGIN_SECONDS = 5
MOST_PLACEMENTS = 120  # for each of the two searches

Counts = Callable[[Entry], bool]
Put = Callable[[str, Entry | None], None]


class Made(NamedTuple):
    plan: Plan
    before: tuple[Confirm, ...] = ()  # the moves and losses of other sets, to be stored in this order


class NoRoom(NamedTuple):
    fit: Fit
    clash: Clash  # the first that no move avoids
    message: str
    reach: Span | None = None  # around the windows that were tried elsewhere. Room there may help


def make_room(
    cache: Cache,
    rsvset: ReservationSet,
    spans: Sequence[Span],
    now: float,
    counts: Counts | None = None,
    preferred: Plan | None = None,
    withheld: Collection[str] = (),
    pods: PodUses | None = None,
) -> Made | NoRoom:
    """Free nodes, or else nodes that moves can free. Others also move so that it gets the `preferred` ones.

    Entries that `counts` rejects are overlooked. The `withheld` nodes count only for near windows.
    Of the pods, it counts `pods`. A firm window moves only to where it stays firm.
    """
    fixed = placing.held_on(cache, rsvset, now) if spans[0][0] <= now else {}
    request = _Request(rsvset, spans, fixed, placing.stored_plan(cache, rsvset.uid) or preferred or [])
    fit = Fit(cache, rsvset, Room(cache, rsvset.uid, counts), now, withheld, pods=pods)
    if not isinstance(clash := placing.place(fit, spans, fixed, request.preferred), Clash):
        if preferred and not fixed and not back_to_back.shares_nodes(clash, preferred):
            insisting = request._replace(preferred=preferred, insists=True)
            return _Search(cache, now, counts, withheld).run(insisting) or Made(clash)
        return Made(clash)
    reach = None
    if all(sites.slots >= sites.task.replicas for sites in fit.tasks):
        search = _Search(cache, now, counts, withheld, pods)
        if _cluster_has_room(cache, fit, clash.span, rsvset.uid) and (
            made := search.run(request) or (alternatives.has_few_nodes(fit) and search.backtrack(request))
        ):
            return made
        reach = search.reach
        if search.stuck and search.stuck[1].span > clash.span:  # Moves may save the windows before that.
            unmoving, clash = search.stuck
            return NoRoom(fit, clash, placing.explain(unmoving, rsvset, clash), reach)
    return NoRoom(fit, clash, placing.explain(fit, rsvset, clash), reach)


class _Request(NamedTuple):
    rsvset: ReservationSet
    spans: Sequence[Span]
    fixed: Nodes
    preferred: Plan
    insists: bool = False  # whether only a plan with some of the preferred nodes will do


def _cluster_has_room(cache: Cache, fit: Fit, span: Span, own: str) -> bool:
    """Whether all nodes together have enough of its scarcest resource. If not, no move can help."""
    rooms = room.rooms(cache).values()
    by_id, alike = {id(whole): whole for whole in rooms}, Counter(map(id, rooms))
    capacity = amounts.total(amounts.times(by_id[key], count) for key, count in alike.items())
    needs = amounts.total(amounts.times(sites.needs, sites.task.replicas) for sites in fit.tasks)
    scarcest = max(needs.keys() & capacity.keys(), key=lambda name: (needs[name] / capacity[name], name))
    entries = cache.calendar.entries
    timeline = cache.calendar.everywhere.get("") or Timeline()
    # Recurring windows count only on the first day, as a year of them takes seconds to add up.
    first_day = timeline.between(span[0], min(span[1], span[0] + DAY)) if timeline.recurring else []
    recurring = (use for use in first_day if entries[use.key].times.recurs)
    booked = [*timeline.between(*span, recurring=False), *recurring]
    changes = Counter[float]()
    for start, end, amount, key in booked:
        if key != own and fit.view.counts(entries[key]):
            changes[start] += (value := amount.get(scarcest, 0))
            changes[end] -= value
    taken = max(accumulate(changes[time] for time in sorted(changes)), default=0)
    return taken + needs[scarcest] <= capacity[scarcest]


def entry_after(cache: Cache, change: Confirm) -> Entry | None:
    """The set's entry in the calendar once this is stored."""
    rsvset, stored, before = change.rsvset, change.confirmation, cache.calendar.entries.get(change.rsvset.uid)
    if not (times := rsvset.times) or stored.lapsed:
        return None
    entry = calendar.entry(
        rsvset, stored, Times(times.schedule, times.deadline, before.times.after if before else 0)
    )
    return entry._replace(total=cache.in_queue_terms(entry.total))


def _entry(cache: Cache, request: _Request, plan: Plan) -> Entry:
    """An entry that takes the request's spans on the nodes of the plan, and nothing of any limit."""
    rsvset, spans = request.rsvset, request.spans
    assert rsvset.times
    shapes = {task.name: room.shape(cache, task.member) for task in rsvset.tasks}
    times = Times(rsvset.times.schedule, spans[-1][1], spans[0][0])
    stretches = calendar.stretches(times, plan, shapes)
    return Entry(rsvset.queue, 0, times, {}, stretches[0].on_nodes, stretches, repels=calendar.repels(rsvset))


class _Unmovable(Room):
    """The calendar without the windows that could move."""

    def __init__(
        self, cache: Cache, own: str, counts: Counts | None, can_move: Callable[[Use], bool]
    ) -> None:
        super().__init__(cache, own, counts or (lambda _: True))
        self._can_move = can_move

    def _counted(self, uses: list[Use]) -> list[Use]:
        return [use for use in super()._counted(uses) if not self._can_move(use)]


class _Search:
    def __init__(
        self,
        cache: Cache,
        now: float,
        counts: Counts | None,
        withheld: Collection[str] = (),
        pods: PodUses | None = None,
    ) -> None:
        self._pods = pods
        self._cache, self._now, self._counts, self._withheld = cache, now, counts, withheld
        self._placements, self._effort = 0, 0
        self._anchored: set[str] = set()  # entries that have found no other place
        self._failures = Counter[str]()  # by entry: how often it has found no place
        self._plans: dict[str, Plan] = {}  # of those that this attempt has placed
        self._movable: dict[str, Span] = {}  # by entry: between which times its windows can move
        self._asking: ReservationSet | None = None
        self.reach: Span | None = None
        self.stuck: tuple[Fit, Clash] | None = None  # where the request meets what cannot move

    def run(self, request: _Request) -> Made | None:
        self._asking = request.rsvset
        while not self._is_spent:
            self._plans = {}
            with self._cache.calendar.trying() as put:
                homeless = self._attempt(request, put)
            if homeless is None:
                return Made(self._plans.pop(request.rsvset.uid), self._moves())
            if homeless == request.rsvset.uid:
                break
            self._anchored.add(homeless)
        return None

    def backtrack(self, request: _Request) -> Made | None:
        """To be called once `run` has failed."""
        if not self._anchored and self.stuck and not self.stuck[0].tasks[1:]:
            return None  # Its only task has no place beside what cannot move.
        self._failures, self._anchored = Counter(self._anchored), set()
        self._plans, self._placements, stuck = {}, 0, self.stuck
        is_placed = self._place_all([request])
        self.stuck = stuck
        return Made(self._plans.pop(request.rsvset.uid), self._moves()) if is_placed else None

    def _place_all(self, waiting: list[_Request]) -> bool:
        """Whether these and all that they bump find a place. Those that have failed most go first."""
        if not waiting:
            return True
        request, *rest = sorted(waiting, key=lambda request: -self._failures[request.rsvset.uid])
        for plan in self._choices(request):
            with self._cache.calendar.trying() as put:
                if self._place_all([*self._bump(request, plan, put), *rest]):
                    return True
            del self._plans[request.rsvset.uid]
        self._failures[request.rsvset.uid] += 1
        return False

    def _choices(self, request: _Request) -> Iterator[Plan]:
        """The plans that fit beside what cannot move. The calendar must be the same at each step."""
        if self._is_spent:
            return
        tried = [*filter(None, [self._place(request)])]
        yield from tried
        fit, spans = self._fit(request.rsvset), request.spans
        if not (tried or fit.tasks[1:]):
            return
        fit.view = _Unmovable(self._cache, request.rsvset.uid, self._counts, self._can_move)
        for wish in alternatives.wishes(fit, spans[0], lambda node: self._cost(node, spans[:1])):
            if self._is_spent:
                return
            plan = placing.place(fit, spans, request.fixed, [(0, wish)])
            self._placements, self._effort, fit.effort = self._placements + 1, self._effort + fit.effort, 0
            if not (isinstance(plan, Clash) or plan in tried):
                tried.append(plan)
                yield plan

    @property
    def _is_spent(self) -> bool:
        return self._placements >= MOST_PLACEMENTS or self._effort >= placing.MOST_EFFORT

    def _attempt(self, first: _Request, put: Put) -> str | None:
        """The uid of the first set that finds no place, if any."""
        waiting = deque([first])
        while waiting:
            request = waiting.popleft()
            if self._is_spent or (plan := self._place(request)) is None:
                return request.rsvset.uid
            waiting += self._bump(request, plan, put)
        return None

    def _bump(self, request: _Request, plan: Plan, put: Put) -> list[_Request]:
        """Put the request on these nodes, take those in its way out of the calendar, and return them."""
        self._plans[request.rsvset.uid] = plan
        put(request.rsvset.uid, entry := _entry(self._cache, request, plan))
        bumped = []
        for other in self._in_the_way(entry, request.spans, self._pods_for(request.rsvset)):
            put(other.rsvset.uid, None)
            bumped.append(other)
            start, end = self.reach or (LATEST, 0)
            self.reach = min(start, other.spans[0][0]), max(end, other.spans[-1][1])
        return bumped

    def _fit(self, rsvset: ReservationSet) -> Fit:
        view = Room(self._cache, rsvset.uid, self._counts)
        return Fit(self._cache, rsvset, view, self._now, self._withheld, self._asking, self._pods_for(rsvset))

    def _place(self, request: _Request) -> Plan | None:
        cache, (rsvset, spans, fixed, preferred, insists) = self._cache, request
        self._placements += 1
        fit = self._fit(rsvset)
        unmovable = _Unmovable(cache, rsvset.uid, self._counts, self._can_move)
        fit.view = unmovable if insists else fit.view
        if isinstance(plan := placing.place(fit, spans, fixed, preferred), Clash):
            fit.view = unmovable
            free = [*plan.plan, (plan.span[0] if plan.plan else 0, plan.short.placement.nodes)]
            plan = placing.place(fit, spans, fixed, free, self._cost)
        self._effort += fit.effort
        if isinstance(plan, Clash) and rsvset is self._asking:
            self.stuck = fit, plan
        if isinstance(plan, Clash) or (insists and not back_to_back.shares_nodes(plan, preferred)):
            return None
        return plan

    def _pods_for(self, rsvset: ReservationSet) -> PodUses | None:
        if rsvset is self._asking:
            return self._pods
        window = rsvset.times.window(self._now) if rsvset.times else None
        if not (window and rsvset.schedule) or (rsvset.waiting and rsvset.waiting.count):
            return None
        return partial(
            Crowd(self._cache, rsvset, window, rsvset.schedule.lead, self._now).uses, evicting=True
        )

    def _can_move(self, use: Use) -> bool:
        if use.key in self._plans or use.key in self._anchored:
            return False
        if (span := self._movable.get(use.key)) is None:
            span = self._movable[use.key] = self._movable_span(use.key)
        return span[0] <= use.start < span[1]

    def _movable_span(self, key: str) -> Span:
        entry, rsvset = self._cache.calendar.entries[key], self._cache.sets.get(key)
        if (
            entry.lost
            or not (rsvset and rsvset.live and (stored := rsvset.confirmation))
            or rsvset.spec_error
        ):
            return 0, 0
        if back_to_back.carries_over(self._cache, rsvset, self._now):
            return 0, 0
        has_begun = entry.times.spans(self._now, self._now + MARGIN_SECONDS)
        return until.of_set(rsvset, self._now) if has_begun else 0, stored.checked or LATEST

    def _keys_on(self, node: str, spans: Sequence[Span]) -> set[str]:
        """The entries that could move, and that have room on the node in these spans."""
        if (timeline := self._cache.calendar.nodes.get(node)) is None:
            return set()
        once = timeline.between(spans[0][0], spans[-1][1], recurring=False)
        keys = {use.key for use in once if self._can_move(use) and clipped(spans, use.start, use.end)}
        for (key, _), (times, amount) in timeline.recurring.items():
            theirs = times.spans(spans[0][0], spans[-1][1])
            if any(self._can_move(Use(*s, amount, key)) and clipped(spans, *s) for s in theirs):
                keys.add(key)
        entries = self._cache.calendar.entries
        return {key for key in keys if self._counts is None or self._counts(entries[key])}

    def _cost(self, node: str, spans: Sequence[Span]) -> tuple[float, ...]:
        """Few windows in the way, and small ones, which find other nodes most easily."""
        entries = [self._cache.calendar.entries[key] for key in self._keys_on(node, spans)]
        return len(entries), sum(len(entry.on_nodes) for entry in entries)

    def _in_the_way(
        self, placed: Entry, placed_spans: Sequence[Span], pods: PodUses | None
    ) -> Iterator[_Request]:
        """The entries that have no room beside the one that was placed, newest first.

        The caller takes each out of the calendar before the next is judged.
        """
        cache, now, entries = self._cache, self._now, self._cache.calendar.entries
        nodes = placed.nodes
        keys = {key for name in nodes for key in self._keys_on(name, placed_spans)}
        for key in sorted(keys, key=lambda key: (entries[key].since, key), reverse=True):
            entry, rsvset, plan = entries[key], cache.sets[key], placing.stored_plan(cache, key)
            spans = clipped(horizon.spans_of(entry.times, now), now, self._movable[key][1])
            if spans and not placing.has_room(
                cache, entry, spans, Room(cache, key, self._counts), now, nodes, pods
            ):
                has_begun = spans[0][0] <= now + MARGIN_SECONDS
                yield _Request(rsvset, spans, nodes_at(plan, now) if has_begun else {}, plan)

    def _moves(self) -> tuple[Confirm, ...]:
        """In an order in which each finds its new nodes free. Only windows that trade nodes have none."""
        cache, waiting, ordered = self._cache, list[Confirm](), list[Confirm]()
        for key, plan in reversed(self._plans.items()):
            rsvset = cache.sets[key]
            if (stored := rsvset.confirmation) and plan != stored.plan:
                waiting.append(Confirm(rsvset, placing.replanned(cache, rsvset, stored, plan)))
        with cache.calendar.trying() as put:
            while waiting:
                waiting.remove(move := next(filter(self._finds_its_nodes_free, waiting), waiting[0]))
                put(move.rsvset.uid, entry_after(cache, move))
                ordered.append(move)
        return tuple(ordered)

    def _finds_its_nodes_free(self, move: Confirm) -> bool:
        entry, view = entry_after(self._cache, move), Room(self._cache, move.rsvset.uid, self._counts)
        spans = horizon.spans_of(entry.times, self._now) if entry else []
        return not (entry and spans) or placing.has_room(self._cache, entry, spans, view, self._now)
