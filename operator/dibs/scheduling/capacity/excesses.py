"""When a limit would be passed. The calendar, the admission cycle and extensions all ask here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from dibs.api import limits
from dibs.model import Amounts, Cache, Queue, amounts, queues
from dibs.model.bookings import occupancy
from dibs.model.bookings.calendar import MEMBER_BYTES
from dibs.model.bookings.occupancy import Use
from dibs.model.custom_resource import LATEST
from dibs.model.devices.stock import Stocked
from dibs.model.queues import Admission
from dibs.model.schedules import Span
from dibs.scheduling.capacity import room
from dibs.scheduling.conditions import Reason


class NamespaceLimit(NamedTuple):
    """A bound on what the Bookings of a namespace hold at one time."""

    name: str
    limit: Amounts


MEMBERS = NamespaceLimit(
    "the members of a namespace",
    {"pods": limits.NAMESPACE_MEMBERS * amounts.ONE, MEMBER_BYTES: limits.NAMESPACE_MEMBERS_BYTES},
)


class Excess(NamedTuple):
    """A time in which a limit would be passed."""

    start: float
    end: float
    queue: Queue | NamespaceLimit
    resource: str
    taken: int
    needed: int

    @property
    def hopeless(self) -> bool:
        """Whether the limit is too low even if nothing else is taken."""
        return self.needed > self.queue.limit[self.resource]

    @property
    def reason(self) -> Reason:
        if isinstance(self.queue, Queue):
            return Reason.OVER_LIMIT
        if self.queue is MEMBERS:
            return Reason.TOO_LARGE if self.hopeless else Reason.TOO_MANY
        return Reason.OVER_QUOTA


def of_queue(
    cache: Cache,
    queue: str,
    taken_in: Callable[[str, float, float], list[Use]],
    total: Amounts,
    spans: Sequence[Span],
) -> Iterator[Excess]:
    """When `total` more would pass the limit of the queue, or of an ancestor."""
    for ancestor in queues.ancestors(cache.queues, queue).queues:
        yield from of_limit(ancestor, partial(taken_in, ancestor.name), total, spans)


def of_limit(
    bound: Queue | NamespaceLimit,
    between: Callable[[float, float], list[Use]],
    total: Amounts,
    spans: Sequence[Span],
) -> Iterator[Excess]:
    if not bound.limit.keys().isdisjoint(total):
        yield from _of_uses(bound, between(spans[0][0], spans[-1][1]), total, spans)


def _of_uses(
    bound: Queue | NamespaceLimit, uses: list[Use], total: Amounts, spans: Sequence[Span]
) -> Iterator[Excess]:
    for name in sorted(total.keys() & bound.limit.keys()):
        left = bound.limit[name] - total[name]
        if sum(use.amount.get(name, 0) for use in uses) > left:
            for start, end, taken in _above(left, name, uses, spans):
                yield Excess(start, end, bound, name, taken, total[name])


def at_present(line: Iterable[Queue], admitted: Mapping[str, Amounts], more: Amounts) -> Iterator[Excess]:
    """The limits that `more` would pass beside what each queue has `admitted`."""
    for queue in line:
        taken = [Use(0, LATEST, admitted.get(queue.name, {}), "")]
        yield from _of_uses(queue, taken, more, [(0, LATEST)])


def left_of(
    cache: Cache,
    queue: Queue,
    changed: Mapping[str, Admission | None],
    wanted: Admission,
    limited: list[str],
    now: float,
) -> Amounts:
    """What is left of the queue's limit until `wanted` ends, or at least enough of what is `limited`.

    The admissions in `changed` count in place of those of the last cycle.
    """
    view = room.Room(cache)
    uses = [
        Use(0, admission.until, admission.amount, key)
        for key, admission in changed.items()
        if admission and view.within(admission.queue, queue.name)
    ]
    # The sum of everything is cheap, and mostly leaves enough.
    everything = (use.amount for use in (*uses, *view.booked_in_queue(queue.name, now, wanted.until)))
    left = amounts.subtract(
        queue.limit, amounts.total([cache.admissions.admitted.get(queue.name, {}), *everything])
    )
    if all(wanted.amount[name] <= left.get(name, 0) for name in limited):
        return left
    uses += (use for use in view.in_queue(queue.name, now, wanted.until) if use.key not in changed)
    return amounts.subtract(queue.limit, occupancy.peak(occupancy.during(uses, [(now, wanted.until)])))


def first_clash(
    whole: Amounts, booked: list[Use], held: Iterable[Use], needs: Amounts, span: Span
) -> tuple[float, str] | None:
    """From when a confirmed window leaves too little of a node or a limit for `needs`, and of what."""
    uses, promised = [*booked, *held], {name for use in booked for name in use.amount}
    shortages = [
        (start, name)
        for name in needs.keys() & whole.keys() & promised
        for start, _, _ in _above(whole[name] - needs[name], name, uses, [span])
    ]
    if isinstance(whole, Stocked):  # Devices can be booked under another name.
        steps = occupancy.steps(occupancy.during(uses, [span]))
        shortages += [
            (at, name) for at, taken in steps if (name := whole.stock.endangered(taken, needs, promised))
        ]
    for start, name in sorted(shortages):
        if begun := [use.start for use in booked if use.start <= start < use.end]:
            return max(begun), name
    return None


def _above(
    left: int, name: str, uses: list[Use], spans: Sequence[Span]
) -> Iterator[tuple[float, float, int]]:
    """The parts of the spans in which more of this resource is taken than is `left`, and how much."""
    changes: dict[float, int] = defaultdict(int, dict.fromkeys(spans[0], 0))
    for start, end, amount, _ in occupancy.during(uses, spans):
        changes[start] += amount.get(name, 0)
        changes[end] -= amount.get(name, 0)
    taken = 0
    for start, end in pairwise(sorted(changes)):
        if (taken := taken + changes[start]) > left:
            yield start, end, taken
