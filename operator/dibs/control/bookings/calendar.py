"""Gives the calendar's answers, one at a time, and stores each yes before it gives the next."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable, Collection, Iterable
from enum import IntEnum

from dibs.cluster import kinds
from dibs.cluster.client import ApiError, Client
from dibs.control.bookings.dry_run import DryRuns
from dibs.control.bookings.line import Line
from dibs.control.bookings.lookout import Lookout
from dibs.control.bookings.retries import Retries
from dibs.control.bookings.withdrawals import Withdrawals
from dibs.control.bookings.writer import ConfirmationWriter
from dibs.control.controllers.reservation_queue import QueueController
from dibs.control.workqueue import WorkQueue
from dibs.model import Cache, Pod
from dibs.model.bookings import calendar, records
from dibs.model.bookings.calendar import Refusal
from dibs.model.custom_resource import LATEST, seconds
from dibs.model.terms import Term
from dibs.scheduling.calendar import calendar_plan, edits, firmness, new_nodes, recheck, seniority, sites
from dibs.scheduling.calendar.actions import CalendarAction, Confirm, Fetch, Refuse
from dibs.scheduling.calendar.limits import No
from dibs.scheduling.capacity import outages
from dibs.scheduling.conditions import Reason

log = logging.getLogger(__name__)

ALL = "calendar"  # the only key of its work queue
# How soon it tries again what is lost, or what has met an error.
RETRY_SECONDS = 30
# Before work that is not urgent, the event loop gets so many times as long as the last decision took.
REST_FACTOR = 2


class Work(IntEnum):
    """The calendar's work, the most urgent first."""

    CONFIRMED = 1  # what is confirmed or lost, oldest first
    REQUEST = 2  # requests, and what time alone brings up. Namespaces take turns
    PODS = 3  # the pods in the way of confirmed windows, soonest first
    REFRESH = 4  # refusals whose firstFreeAt may be stale, and what a new leader has no reason to doubt


class CalendarController:
    def __init__(
        self,
        client: Client,
        cache: Cache,
        synced: asyncio.Event,
        queues: QueueController,
        dry_runs: DryRuns,
        withdrawals: Withdrawals,
        answered: Callable[[str], None],
        crowded: Callable[[str], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`answered` gets a uid whose refusal has changed, and `crowded` a node whose notices may have."""
        self.queue = WorkQueue(1)
        self._client, self._writer = client, ConfirmationWriter(client, cache)
        self._cache, self._synced, self._queues = cache, synced, queues
        self._dry_runs, self._answered, self.clock = dry_runs, answered, clock
        self._lookout, self._retries, self._crowded = Lookout(cache), Retries(cache), crowded
        self._withdrawals, self._leading = withdrawals, False
        self._lines = {work: Line() for work in Work}
        self._repeat: tuple[Work, str] | None = None  # the turn whose write has failed
        self._came: dict[str, tuple[float, int]] = {}  # by request: its place in the line
        self._lost_at = self._hour_at = math.inf
        self._due: dict[str, float] = {}  # by recurring set: when time alone changes its confirmation
        self._due_at = math.inf
        self._partners: dict[str, tuple[Term, ...]] = {}  # by set or request: whom it must be close to
        self._was_freed = False  # whether room has come up since the lost sets were tried
        self._arrival = asyncio.Event()
        self._last_work = Work.REQUEST
        self._spent = 0.0  # on the last decision

    def begin(self) -> None:
        cache, now = self._cache, self.clock()
        self._leading, self._lines, self._came = True, {work: Line() for work in Work}, {}
        self._repeat, self._lost_at, self._hour_at = None, now + RETRY_SECONDS, _next_hour(now)
        cache.calendar.refusals.clear()
        doubtful = recheck.in_doubt(cache, now)
        self.recheck(doubtful)
        others, entries = cache.sets.keys() - doubtful, cache.calendar.entries
        # A year of windows takes long to check, and the first requests would wait for such a check to end.
        self.enqueue(sorted(others, key=lambda uid: entries[uid].times.recurs), Work.REFRESH)
        self.enqueue(cache.bookings)

    async def run(self) -> None:
        self.begin()
        try:
            await self.queue.run(self.reconcile, [ALL])
        finally:
            self._leading = self._cache.calendar.answering = False

    @property
    def is_rechecking(self) -> bool:
        """Whether a confirmed set waits for its turn, or is having it."""
        return bool(self._lines[Work.CONFIRMED] or (self.queue.busy and self._last_work is Work.CONFIRMED))

    def recheck(self, uids: Iterable[str]) -> None:
        """Decide on these sets again. Those that are confirmed go before any request."""
        self.enqueue(uids, Work.CONFIRMED)

    def enqueue(self, uids: Iterable[str], work: Work = Work.REQUEST) -> None:
        cache = self._cache
        for uid in uids if self._leading else ():
            rsvset, booking = cache.sets.get(uid), cache.bookings.get(uid)
            if rsvset and rsvset.live and (stored := rsvset.confirmation):
                if work is Work.CONFIRMED:
                    self._push(work, uid, "", (stored.since,))
                else:
                    asker = cache.bookings.get(rsvset.booking) or rsvset
                    waits_since = asker.created if stored.displaced else self.clock()
                    self._push(work, uid, calendar.namespace_of(rsvset), (self._retries.round, waits_since))
                continue
            if booking and calendar_plan.asks_for_more(cache, booking):
                came = self.clock() if uid in cache.sets.of_booking else booking.created, booking.version
            elif rsvset and rsvset.live and rsvset.schedule and not rsvset.booking:
                came = rsvset.created, rsvset.version
            else:
                self._came.pop(uid, None)
                self._partners.pop(uid, None)
                if cache.calendar.refusals.pop(uid, None):
                    self._answered(uid)
                continue
            if (request := booking or rsvset) and (place := seniority.claim(cache, request, self.clock())):
                self._push(Work.CONFIRMED, uid, "", (seconds(place.confirmed_at),))
                continue
            rank = self._retries.round, *self._came.setdefault(uid, came)
            self._push(max(work, Work.REQUEST), uid, booking.namespace if booking else "", rank)

    def _push(self, work: Work, uid: str, namespace: str, rank: tuple[float, ...]) -> None:
        self._lines[work].push(uid, namespace, rank)
        self._wake()

    def _wake(self) -> None:
        self._arrival.set()
        self.queue.enqueue(ALL)

    def note_freed(self, start: float = 0, end: float = LATEST) -> None:
        """Room may have come up between these times."""
        self._retries.note_freed(start, end)
        self._lookout.note()
        self._wake()

    def note_taken(self, start: float = 0, end: float = LATEST) -> None:
        """There is less room between these times than there was."""
        self._retries.note_taken(start, end)
        self._wake()

    def note_crowd(self, node: str = "") -> None:
        """What a pod of this node means for a window has changed, or a budget has."""
        if self._leading and self._lookout.note(node):
            self._wake()

    def note_pod(self, pod: Pod) -> None:
        """A pod has come to a node or left it."""
        self.note_crowd(pod.node)
        has_left = pod.leaving or pod.finished or pod.uid not in self._cache.pods
        if has_left and self._leading and self._retries.note_pod_left():
            self._wake()
        namespaces = self._cache.namespaces
        self.recheck(
            [
                uid
                for uid, terms in self._partners.items()
                if any(term.selects(pod.labels) and term.reaches(pod.namespace, namespaces) for term in terms)
            ]
        )

    def note_changed(self, namespace: str = "", reasons: Collection[str] | None = None) -> None:
        """Retry the refusals with these reasons, or with any, in one namespace or in all."""
        if self._leading:
            self._retries.note_changed(namespace, reasons)
            self._wake()

    async def reconcile(self, _: str) -> float:
        while True:
            await self._synced.wait()
            await self._queues.run_cycle()
            if await self.step() is None:
                lost_at = self._lost_at if self._cache.calendar.lost else math.inf
                own = lost_at, self._hour_at, self._due_at
                return min(*own, self._retries.next_time, self._lookout.next_time)
            await self._rest()

    async def _rest(self) -> None:
        """Leave time for the rest of dibs, unless someone waits who has not had many turns."""
        await asyncio.sleep(0)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(REST_FACTOR * self._spent):
                while not self._lines[Work.CONFIRMED] and self._lines[Work.REQUEST].only_busy:
                    self._arrival.clear()
                    await self._arrival.wait()

    async def step(self) -> Work | None:
        """Decide on the first in line. If a write fails, that one stays first, as the write may yet land."""
        if self._lines[Work.REQUEST]:
            await self._withdrawals.finish()
        cache, now = self._cache, self.clock()
        self._look_again(now)
        turn, self._repeat = self._repeat or self._next_turn(), None
        cache.calendar.answering = turn is not None and self._is_answering(turn[0])
        if turn is None:
            return None
        work, uid = turn
        self._last_work = work
        before = cache.calendar.refusals.get(uid)
        try:
            await self._decide(work, uid, now)
        except ApiError as error:
            if not error.refused:
                self._repeat = turn
                raise
            self._fail(uid, No(Reason.SET_REFUSED, f"The API server refused its ReservationSet: {error}"))
        except Exception as error:  # One bad object must not stall the rest.
            log.exception("The calendar cannot decide", extra={"uid": uid})
            self._fail(uid, calendar_plan.internal_error(repr(error)))
        self._lookout.looked_at(uid, now)
        if work is Work.PODS:
            return work
        if (refusal := cache.calendar.refusals.get(uid)) and refusal.retry_at > now:
            self._retries.note_time(refusal.retry_at)
        if (refusal and refusal[:4]) != (before and before[:4]):
            self._answered(uid)
        rsvset = cache.sets.get(uid)
        if (
            work is Work.CONFIRMED
            and rsvset
            and rsvset.confirmation
            and (rsvset.confirmation.until or rsvset.edit)
        ):
            self.enqueue([uid])
        self._remember(uid, now)
        return work

    def _remember(self, uid: str, now: float) -> None:
        """Note at which time, and for which pods, this decision is to be made again."""
        cache = self._cache
        rsvset, refusal = cache.sets.get(uid), cache.calendar.refusals.get(uid)
        due = recheck.next_due(rsvset, now) if rsvset else LATEST
        if rsvset and uid in cache.calendar.clashing:
            due = min(due, new_nodes.withheld(cache, rsvset, now)[1])
        if due < LATEST:
            self._due[uid], self._due_at = due, min(self._due_at, due)
        terms = refusal.partners if refusal else sites.partner_terms(cache, rsvset) if rsvset else ()
        if terms:
            self._partners[uid] = terms
        else:
            self._partners.pop(uid, None)

    def _next_turn(self) -> tuple[Work, str] | None:
        """The pods take turns with refreshes, and with a flood of requests, which must delay no notice."""
        if self._last_work is Work.PODS:
            order = Work.CONFIRMED, Work.REQUEST, Work.REFRESH, Work.PODS
        elif self._lines[Work.REQUEST].only_busy:
            order = Work.CONFIRMED, Work.PODS, Work.REQUEST, Work.REFRESH
        else:
            order = Work.CONFIRMED, Work.REQUEST, Work.PODS, Work.REFRESH
        return next(((work, uid) for work in order if (uid := self._lines[work].pop())), None)

    def _is_answering(self, work: Work) -> bool:
        return work is Work.REQUEST or (work is Work.PODS and bool(self._lines[Work.REQUEST]))

    async def _decide(self, work: Work, uid: str, now: float) -> None:
        cache, self._spent = self._cache, 0
        action = None if work is Work.PODS else await self._plan(work, uid, now)
        began = time.monotonic()
        action, crowded = firmness.settle(cache, uid, action, now)
        self._spent += time.monotonic() - began
        if work is not Work.PODS:
            await self._execute(uid, action)
        elif isinstance(action, Confirm):
            await self._writer.confirm(action)
        if work is not Work.PODS and uid in cache.calendar.entries and uid in cache.calendar.refusals:
            self._look_at_pods(uid, now)  # An edit or more windows were refused, and the rest stands.
        else:
            self._note_crowded(uid, crowded)

    def _note_crowded(self, uid: str, crowded: frozenset[str]) -> None:
        """A window that waits for pods in its queue is noted too, with no nodes."""
        cache = self._cache
        before = cache.calendar.crowded.pop(uid, frozenset())
        waiting = cache.sets[uid].waiting if uid in cache.sets else None
        if (crowded or (waiting and waiting.queue)) and uid in cache.calendar.entries:
            cache.calendar.crowded[uid] = crowded
        for node in before | crowded:
            self._crowded(node)

    def _look_at_pods(self, uid: str, now: float) -> None:
        self._lines[Work.PODS].push(uid, "", (self._lookout.start_of(uid, now),))

    async def _plan(self, work: Work, uid: str, now: float) -> CalendarAction:
        cache, began = self._cache, time.monotonic()
        action = calendar_plan.next_action(cache, uid, now)
        if isinstance(action, Fetch):
            raw = await self._client.find(kinds.BOOKINGS.path(action.booking.namespace, action.booking.name))
            if raw is None or raw["metadata"]["uid"] != uid:
                return None
            cache.bookings.assume(raw)
            await self._queues.run_cycle()
            action = (
                calendar_plan.of_booking(cache, records.parse(raw), now) if uid in cache.bookings else None
            )
        elif action is None and work is not Work.CONFIRMED:
            action = calendar_plan.further_request(cache, uid, now)
        self._spent = time.monotonic() - began
        return action

    def _look_again(self, now: float) -> None:
        """Enqueue the decisions whose inputs have changed."""
        self._retry_lost(now)
        self._retry_refused(now)
        self._follow_time(now)
        for uid in () if self._lines[Work.PODS] else self._lookout.due(now):
            self._look_at_pods(uid, now)
        if not any(line for work, line in self._lines.items() if work is not Work.PODS):
            self.enqueue(self._retries.stale_offers(), Work.REFRESH)

    def _retry_lost(self, now: float) -> None:
        cache = self._cache
        if self._retries.may_have_more_room:
            self._lost_at, self._was_freed = now, True
        # A request gets a turn in between, or room that keeps coming up would keep all of them waiting.
        if now >= self._lost_at and not (self._last_work is Work.CONFIRMED and self._lines[Work.REQUEST]):
            self._lost_at = now + RETRY_SECONDS
            self.recheck([*cache.calendar.lost, *(cache.calendar.clashing if self._was_freed else ())])
            self._was_freed = False

    def _retry_refused(self, now: float) -> None:
        """Room that comes up goes first to the tentative windows that it makes firm."""
        requests, unhurried = self._retries.due(now)
        if requests and not self._lines[Work.REQUEST]:
            for uid, window in self._lookout.soonest_tentative(now):
                if any(self._retries.wants(request, window.start, window.end) for request in requests):
                    self.recheck([uid])
        self.enqueue(requests)
        self.enqueue(unhurried, Work.REFRESH)

    def _follow_time(self, now: float) -> None:
        cache = self._cache
        # Each hour the horizon moves on, and so does the day in which a node's trouble counts.
        if now >= self._hour_at:
            self._hour_at = _next_hour(now)
            troubled = (name for name, outage in outages.by_node(cache).items() if outage.trouble)
            self.recheck({uid for name in troubled for uid in cache.calendar.nodes.get(name, ())})
            self.recheck(self._partners.keys() & cache.calendar.entries.keys())
            self.enqueue([uid for uid, entry in cache.calendar.entries.items() if entry.times.recurs])
        if now >= self._due_at:
            self.recheck([uid for uid, due in self._due.items() if due <= now])
            self._due = {uid: due for uid, due in self._due.items() if due > now and uid in cache.sets}
            self._due_at = min(self._due.values(), default=math.inf)

    def _fail(self, uid: str, no: No) -> None:
        no = no._replace(retry_at=self.clock() + RETRY_SECONDS)
        if booking := self._cache.bookings.get(uid):
            self._cache.calendar.refusals[uid] = Refusal(booking.revision, *no)
        elif rsvset := self._cache.sets.get(uid):
            asked = edits.revision(rsvset.edit) if rsvset.edit else rsvset.calendar_digest
            self._cache.calendar.refusals[uid] = Refusal(asked, *no)

    async def _execute(self, uid: str, action: CalendarAction) -> None:
        refusals = self._cache.calendar.refusals
        if isinstance(action, Confirm):
            with self._writer.assuming(action):
                action = await self._dry_runs.vet(action, self.clock())
        if isinstance(action, Refuse):
            if action.withdraw:
                await self._writer.annotate(action.withdraw, None)
            refusals[uid] = action.refusal
            return
        if isinstance(action, Confirm):
            await self._writer.confirm(action)
            self._came.pop(uid, None)
        refusals.pop(uid, None)


def _next_hour(now: float) -> float:
    return (now // outages.HOUR + 1) * outages.HOUR
