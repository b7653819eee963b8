"""What a set's queue and its ancestors allow the calendar to confirm."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from dibs.api import names, quantities
from dibs.model import Amounts, Cache, Queue, ReservationSet, queues
from dibs.model.bookings import calendar
from dibs.model.bookings.calendar import Use
from dibs.model.custom_resource import instant
from dibs.model.schedules import Span, Times
from dibs.scheduling.bookings import blockers, overstayers, until
from dibs.scheduling.conditions import Reason
from dibs.scheduling.queues import admit

Cause = tuple[Reason, str]


class Excess(NamedTuple):
    """A time in which a limit would be passed."""

    start: float
    end: float
    queue: Queue
    resource: str
    taken: int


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


def out_of_bounds(
    cache: Cache, rsvset: ReservationSet, times: Times, spans: Sequence[Span], now: float
) -> Cause | None:
    schedule, window = times.schedule, times.window(now)
    # Windows that run into each other count as one. The last span may stand for all that lie beyond it.
    runs = [*spans[:-1], (spans[-1][0], min(spans[-1][1], until.of_set(rsvset, spans[-1][0])))]
    longest = max(window.end - window.start if window else 0, *(e - s - schedule.lead for s, e in runs))
    for pod in until.in_window(cache, rsvset.uid, now) if runs[0][0] <= now else ():
        if pod.membership and pod.membership.end:
            longest = max(longest, runs[0][1] - pod.membership.start)
    for queue in queues.ancestors(cache.queues, rsvset.queue).queues:
        if (most := queue.max_duration) is not None and max(longest, schedule.lead) > most:
            what = "lead time" if longest <= most else "window"
            return (
                Reason.TOO_LONG,
                f"Its {what} is longer than {_show(most)}, the maxDuration of queue {queue.name}",
            )
        if (most := queue.max_advance) is not None and window and window.start - now > most:
            return Reason.TOO_FAR_AHEAD, (
                f"It starts more than {_show(most)} ahead, the maxAdvance of queue {queue.name}, "
                f"so it is checked from {instant(window.start - most)}"
            )
    return None


def _show(seconds: float) -> str:
    minutes, rest = divmod(seconds, 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{value:.10g}{unit}" for value, unit in parts if value) or "0s"


def excesses(
    cache: Cache,
    queue: str,
    taken_in: Callable[[str, float, float], list[Use]],
    total: Amounts,
    spans: Sequence[Span],
) -> Iterator[Excess]:
    for each in queues.ancestors(cache.queues, queue).queues:
        if not (limited := [name for name in sorted(total) if name in each.limit]):
            continue
        uses = taken_in(each.name, spans[0][0], spans[-1][1])
        for name in limited:
            left = each.limit[name] - total[name]
            if sum(use.amount.get(name, 0) for use in uses) > left:
                for start, end, taken in _above(left, name, uses, spans):
                    yield Excess(start, end, each, name, taken)


def _above(
    left: int, name: str, uses: list[Use], spans: Sequence[Span]
) -> Iterator[tuple[float, float, int]]:
    """The parts of the spans in which more of this resource is taken than is `left`, and how much."""
    changes: dict[float, int] = defaultdict(int, dict.fromkeys(spans[0], 0))
    for start, end, amount, _ in calendar.during(uses, spans):
        changes[start] += amount.get(name, 0)
        changes[end] -= amount.get(name, 0)
    taken = 0
    for start, end in pairwise(sorted(changes)):
        if (taken := taken + changes[start]) > left:
            yield start, end, taken


def explain(cache: Cache, rsvset: ReservationSet, excess: Excess, total: Amounts, now: float) -> str:
    name, queue = excess.resource, excess.queue
    needs, limit, taken = (quantities.show(name, n) for n in (total[name], queue.limit[name], excess.taken))
    if total[name] > queue.limit[name]:
        return f"It needs {name} {needs}, and queue {queue.name} has a limit of {limit}"
    when = "now" if excess.start <= now else f"at {instant(excess.start)}"
    said = f"It needs {name} {needs}, and queue {queue.name} has {taken} of its limit of {limit} taken {when}"
    late = overstayers.in_queue(cache, queue.name)
    if not late:
        return said
    listed = blockers.listed(late, rsvset.labels.get(names.BOOKING_NAMESPACE, ""))
    return f"{said}. Pods that are past their reservation count until they have left: {listed}"
