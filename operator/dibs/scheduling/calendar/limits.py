"""What a set's queue, that queue's ancestors and a Booking's namespace allow the calendar to confirm.

Of a ResourceQuota's `hard`, these count: cpu, memory, ephemeral-storage, hugepages-SIZE, requests.NAME,
limits.NAME, pods, count/pods and CLASS.deviceclass.resource.k8s.io/devices. Zero is a limit. Running pods do
not count, as Kubernetes checks those. A scope other than NotBestEffort bounds nothing, as an owner can be
outside it.
"""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from dibs.api import names, quantities
from dibs.model import Amounts, Cache, Queue, ReservationSet, amounts, bounds, queues
from dibs.model.bookings import calendar, occupancy
from dibs.model.bookings.calendar import MEMBER_BYTES
from dibs.model.bookings.occupancy import Timeline, Use
from dibs.model.custom_resource import instant
from dibs.model.schedules import Span, Times, Window
from dibs.model.terms import Term
from dibs.scheduling.admission import admit, overstayers
from dibs.scheduling.capacity import until
from dibs.scheduling.capacity.excesses import MEMBERS, Excess, NamespaceLimit, of_limit
from dibs.scheduling.capacity.room import Room
from dibs.scheduling.conditions import Reason
from dibs.scheduling.drain import blockers

Cause = tuple[Reason, str]
# So much of a lead time, which is the default one, does not count against maxDuration.
FREE_LEAD_SECONDS = 300


class No(NamedTuple):
    """The fields of a `Refusal`, but for what was asked."""

    reason: Reason
    message: str
    free_at: float = 0
    retry_at: float = math.inf
    contested: bool = False
    reach: Span | None = None
    partners: tuple[Term, ...] = ()


def queue_of(cache: Cache, namespace: str) -> str | Cause:
    found = sorted(name for name, queue in cache.queues.items() if namespace in queue.namespaces)
    if not found:
        return Reason.NO_QUEUE, f"No ReservationQueue lists the namespace {namespace} in spec.namespaces"
    if found[1:]:
        return Reason.SEVERAL_QUEUES, f"Only one queue may list {namespace}, but these do: {', '.join(found)}"
    return found[0]


def unusable(cache: Cache, rsvset: ReservationSet) -> Cause | None:
    """What the queue has against it at any time."""
    if not (rsvset.queue or cache.config.queue_required):
        return None
    line = queues.ancestors(cache.queues, rsvset.queue)
    requiring = next((each.name for each in line.queues if each.evicts), "")
    if requiring and rsvset.schedule and rsvset.schedule.at_end == "Keep":
        return Reason.EVICT_REQUIRED, f"Queue {requiring} requires schedule.atEnd: Evict"
    return admit.broken(rsvset.queue, line)


def max_advance(cache: Cache, queue: str) -> tuple[float, str] | None:
    """The shortest maxAdvance of the queue and its ancestors, and the queue that sets it."""
    line = queues.ancestors(cache.queues, queue).queues
    return min(((q.max_advance, q.name) for q in line if q.max_advance is not None), default=None)


def too_far_ahead(cache: Cache, rsvset: ReservationSet, window: Window, now: float) -> No | None:
    if not (advance := max_advance(cache, rsvset.queue)) or window.start - now <= advance[0]:
        return None
    what, due = "Its next window" if rsvset.times and rsvset.times.recurs else "It", window.start - advance[0]
    message = (
        f"{what} starts more than {_show(advance[0])} ahead, the maxAdvance of queue {advance[1]}, "
        f"so it is checked from {instant(due)}"
    )
    return No(Reason.TOO_FAR_AHEAD, message, retry_at=due)


def window_too_long(cache: Cache, rsvset: ReservationSet, times: Times, window: Window) -> No | None:
    """The cheap part of `run_too_long`, for one window."""
    lead = max(times.schedule.lead - FREE_LEAD_SECONDS, 0)
    return _too_long(cache, rsvset, window.end - window.start + lead, lead > 0)


def run_too_long(
    cache: Cache, rsvset: ReservationSet, times: Times, spans: Sequence[Span], now: float
) -> No | None:
    """Windows that run into each other count as one, and so does all the time since an owner joined."""
    if all(queue.max_duration is None for queue in queues.ancestors(cache.queues, rsvset.queue).queues):
        return None
    # The last span may stand for all that lie beyond it.
    runs = [*spans[:-1], (spans[-1][0], min(spans[-1][1], until.of_set(rsvset, spans[-1][0])))]
    longest = max(end - start for start, end in runs) - min(times.schedule.lead, FREE_LEAD_SECONDS)
    with_lead = times.schedule.lead > FREE_LEAD_SECONDS
    for pod in until.in_window(cache, rsvset.uid, now):
        if pod.membership and pod.membership.end:
            joined = pod.bound_at + FREE_LEAD_SECONDS if pod.bound_at and rsvset.booking else math.inf
            if (length := runs[0][1] - min(pod.membership.start, joined)) > longest:
                longest, with_lead = length, joined < pod.membership.start
    no = _too_long(cache, rsvset, longest, with_lead)
    return no and no._replace(retry_at=runs[0][1])


def _too_long(cache: Cache, rsvset: ReservationSet, length: float, with_lead: bool) -> No | None:
    for queue in queues.ancestors(cache.queues, rsvset.queue).queues:
        if (most := queue.max_duration) is not None and length > most:
            what = f"window, with its lead time beyond {_show(FREE_LEAD_SECONDS)}," if with_lead else "window"
            said = f"Its {what} is longer than {_show(most)}, the maxDuration of queue {queue.name}"
            return No(Reason.TOO_LONG, said)
    return None


def _show(seconds: float) -> str:
    minutes, rest = divmod(seconds, 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{value:.10g}{unit}" for value, unit in parts if value) or "0s"


# A limit, what is taken of it between two times, and the timelines that this comes from.
_Check = tuple[Queue | NamespaceLimit, Callable[[float, float], list[Use]], list[Timeline]]


class Limits:
    """All the limits on one set, while the cache stays as it is."""

    def __init__(
        self, cache: Cache, rsvset: ReservationSet, total: Amounts, view: Room, booked_only: bool = False
    ) -> None:
        self._total = {**total, MEMBER_BYTES: calendar.member_bytes(rsvset)}
        self._checks: list[_Check] = []
        giving_way = () if booked_only else overstayers.giving_way(cache, rsvset)
        in_queue = view.booked_in_queue if booked_only else partial(view.in_queue, without=giving_way)
        for queue in queues.ancestors(cache.queues, rsvset.queue).queues:
            if not queue.limit.keys().isdisjoint(total):
                within = [line for at, line in cache.calendar.queues.items() if view.within(at, queue.name)]
                self._checks.append((queue, partial(in_queue, queue.name), within))
        namespace = calendar.namespace_of(rsvset)
        own = [*filter(None, [cache.calendar.namespaces.get(namespace)])]
        for bound in of_namespace(cache, namespace):
            self._checks.append((bound, partial(view.in_namespace, namespace), own))

    def excesses(self, spans: Sequence[Span]) -> Iterator[Excess]:
        for bound, between, _ in self._within_reach(spans):
            yield from of_limit(bound, between, self._total, spans)

    def _within_reach(self, spans: Sequence[Span]) -> Iterator[_Check]:
        """Without the limits that recurring windows would not reach even if they all came at once."""
        for bound, between, timelines in self._checks:
            if any(timeline.recurring for timeline in timelines):
                most = amounts.total([self._total, occupancy.all_at_once(timelines, between, spans)])
                if all(most.get(name, 0) <= limit for name, limit in bound.limit.items()):
                    continue
            yield bound, between, timelines

    def telling_excesses(self, spans: Sequence[Span]) -> Iterator[Excess]:
        """Those of `excesses` that do not only repeat an earlier day's. What can never fit comes first."""
        for bound, _, _ in self._checks:
            yield from of_limit(bound, lambda *_: [], self._total, spans)
        for bound, between, timelines in self._within_reach(spans):
            for within in occupancy.telling_days(timelines, spans):
                yield from of_limit(bound, between, self._total, within)


def stated(
    cache: Cache, rsvset: ReservationSet, without: Container[str] = ()
) -> dict[str, dict[str, int]] | None:
    """By queue or quota: the limits on the set, as a confirmation stores them."""
    line = queues.ancestors(cache.queues, rsvset.queue).queues
    bounds: list[Queue | NamespaceLimit] = [*line, *of_namespace(cache, calendar.namespace_of(rsvset))]
    return {
        bound.name: dict(bound.limit) for bound in bounds if bound.limit and bound.name not in without
    } or None


def of_namespace(cache: Cache, namespace: str) -> list[NamespaceLimit]:
    quotas = sorted(cache.resource_quotas.in_namespace[namespace].items())
    stated = [NamespaceLimit(f"ResourceQuota {name}", quota.limit) for name, quota in quotas]
    return [*stated, MEMBERS] if namespace else []


def explain(cache: Cache, rsvset: ReservationSet, excess: Excess, now: float) -> str:
    name, queue = excess.resource, excess.queue
    when = "now" if excess.start <= now else f"at {instant(excess.start)}"
    if name == MEMBER_BYTES:
        whose = "Its members" if excess.hopeless else f"The members that its namespace has {when}"
        return bounds.too_large(whose, excess.needed + excess.taken, queue.limit[name], "")
    needs, limit, taken = (quantities.show(name, n) for n in (excess.needed, queue.limit[name], excess.taken))
    if queue is MEMBERS:
        others = "" if excess.hopeless else f"its namespace has {taken} more {when}, "
        return f"It has {needs} members, {others}and a namespace may have {limit} at one time"
    title = f"queue {queue.name}" if isinstance(queue, Queue) else queue.name
    if excess.hopeless:
        return f"It needs {name} {needs}, and {title} has a limit of {limit}"
    if not isinstance(queue, Queue):
        return f"It needs {name} {needs}, and other Bookings hold {taken} of the {limit} in {title} {when}"
    said = f"It needs {name} {needs}, and {title} has {taken} of its limit of {limit} taken {when}"
    late = overstayers.pods_in(cache, queue.name)
    if not late:
        return said
    namespace = rsvset.labels.get(names.BOOKING_NAMESPACE, "")
    listed = blockers.listed(blockers.named(late, namespace), len(late), namespace)
    return f"{said}. Pods that are past their reservation count until they have left: {listed}"
