"""Adds up what is free to book, node by node, and decides whether what is published still holds."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import add
from typing import NamedTuple

from dibs.model import Amounts, Cache, Node
from dibs.model.bookings import occupancy
from dibs.model.bookings.occupancy import Timeline, Use
from dibs.model.bookings.outlook import HOUR, Outlook, Step
from dibs.model.custom_resource import LATEST
from dibs.model.devices import stock
from dibs.model.schedules import DAY, Times
from dibs.scheduling.calendar import holders

# It reaches so far ahead, and is written anew once it reaches less far than the second figure.
AHEAD, LEAST_AHEAD = 63 * DAY, 56 * DAY
# What ends later than this is taken to have no end.
ENDLESS = 3650 * DAY
# These bound its size. After so many steps there is one an hour at most.
EXACT_STEPS = 500
MOST_RESOURCES = 12
MOST_MODELS = 32
# With the holders, this leaves 64 KiB of a ConfigMap to its other key.
MOST_BYTES = 960 * 2**10 - holders.MOST_BYTES
WINDOWS_AT_ONCE = 200


class Detail(NamedTuple):
    exact_steps: int
    grain: int  # of the steps after those


FINE, COARSE = Detail(EXACT_STEPS, HOUR), Detail(20, DAY)
# For the whole cluster and for each model. The first pair that fits is published, and the last always fits.
DETAILS = ((FINE, FINE), (FINE, Detail(100, 6 * HOUR)), (FINE, COARSE), (COARSE, COARSE))


def resources(cache: Cache) -> list[str]:
    """CPU, memory, and the devices that most nodes have. What nodes lend cannot be booked."""
    counts = Counter(name for node in cache.nodes.values() for name in _devices(node.recovered))
    return [
        "cpu",
        "memory",
        *sorted(sorted(counts, key=lambda name: (-counts[name], name))[: MOST_RESOURCES - 2]),
    ]


def models(cache: Cache) -> set[str]:
    """The GPU models that most nodes have."""
    counts = Counter(
        node.gpu_model for node in cache.nodes.values() if node.gpu_model and any(_devices(node.recovered))
    )
    return set(sorted(counts, key=lambda model: (-counts[model], model))[:MOST_MODELS])


def _devices(node: Node) -> Iterator[str]:
    lent = node.offer.names.values() if node.offer else ()
    return (name for name, whole in node.capacity.items() if whole and "/" in name and name not in lent)


class Tally:
    """Takes one node at a time, so that its caller can let other work run in between."""

    def __init__(self, names: Sequence[str], now: float, whole: "Tally | None" = None) -> None:
        """What is added to this one is added to `whole` too."""
        self._whole = whole
        self.start = int(now)
        self.end = self.start + AHEAD
        self._names = names
        self._capacity = dict.fromkeys(names, 0)
        self._changes: dict[int, list[int]] = defaultdict(lambda: [0] * len(names))
        self._goes_on = False  # whether anything changes after the end

    def add_node(self, room: Amounts) -> None:
        for name in self._names:
            self._capacity[name] += room.get(name, 0)
        if self._whole:
            self._whole.add_node(room)

    @property
    def devices(self) -> list[str]:
        """Those that its nodes have."""
        return [name for name, whole in self._capacity.items() if whole and "/" in name]

    def parts(self, *timelines: Timeline | None) -> Iterator[tuple[int, int]]:
        """The times in which to add a node up, each with so few recurring windows that it takes no time."""
        crons = (times.schedule.cron for line in timelines if line for times, _ in line.recurring.values())
        windows_a_day = sum(cron.starts_a_day for cron in crons if cron)
        step = max(WINDOWS_AT_ONCE * DAY // windows_a_day, HOUR) if windows_a_day else AHEAD
        return pairwise([*range(self.start, self.end, step), self.end])

    def add_free(self, room: Amounts, uses: Sequence[Use], start: int, end: int) -> None:
        """Add what these uses leave of a node in one of the `parts`."""
        before = [0] * len(self._names)
        for time, taken in [(0, {}), *occupancy.steps([self._in_seconds(use) for use in uses])]:
            if time >= end:
                (self._whole or self)._goes_on |= end == self.end and time < self.start + ENDLESS
                break
            free = [stock.left(room, taken, name) for name in self._names]
            self._change(max(int(time), start), before, free)
            before = free
        if end < self.end:
            self._change(end, before, [0] * len(self._names))

    def _change(self, time: int, before: list[int], after: list[int]) -> None:
        change = self._changes[time]
        change[:] = (so_far + new - old for so_far, new, old in zip(change, after, before, strict=True))
        if self._whole:
            self._whole._change(time, before, after)

    def add_times(self, times: Times) -> None:
        """Only to note what lies beyond the end."""
        span = times.only
        self._goes_on |= times.recurs or bool(span and span[0] >= self.end)

    def steps(self, other: "Tally", names: Sequence[str]) -> Iterator[Step]:
        """Of the nodes of both tallies together, and of these resources."""
        columns, nothing = [self._names.index(name) for name in names], [0] * len(self._names)
        free = (0,) * len(names)
        self._goes_on |= other._goes_on
        for time in sorted({self.start, *self._changes, *other._changes}):
            own, others = self._changes.get(time, nothing), other._changes.get(time, nothing)
            change = [own[column] + others[column] for column in columns]
            if any(change) or time == self.start:
                yield time, (free := tuple(map(add, free, change)))

    def outlook(self, steps: list[Step], names: Sequence[str]) -> Outlook:
        until = self.end if (self._whole or self)._goes_on else None
        capacity = {name: self._capacity[name] for name in names}
        return Outlook.model_construct(capacity=capacity, steps=steps, until=until)

    @staticmethod
    def _in_seconds(use: Use) -> Use:
        return Use(math.floor(use.start), math.ceil(min(use.end, LATEST)), use.amount, use.key)


class Tallies(NamedTuple):
    """A node with pods that stay is added up twice, without and with them. Any other goes into `plain`."""

    plain: Tally  # it has the capacity of all the nodes
    unbooked: Tally
    firm: Tally

    @classmethod
    def blank(cls, names: Sequence[str], now: float, whole: "Tallies | None" = None) -> "Tallies":
        return cls(*(Tally(names, now, each) for each in whole or (None, None, None)))


def to_publish(stored: Outlook | None, exact: Outlook) -> Outlook | None:
    """Nothing while the stored one foretells all that has come since, so time alone costs no writes."""
    if stored and _all_holds(stored, exact):
        return None
    for of_whole, of_model in DETAILS:
        by_model = {model: _shortened(part, of_model) for model, part in exact.models.items()}
        wanted = _shortened(exact, of_whole).model_copy(update={"models": by_model, "holders": None})
        if len(wanted.as_text()) <= MOST_BYTES:
            break
    return wanted.model_copy(update={"holders": exact.holders})


def _shortened(exact: Outlook, detail: Detail) -> Outlook:
    count, grain = detail
    since = exact.steps[count][0] // grain * grain if len(exact.steps) > count else None
    down = exact.down
    if down and len(down.steps) > count:
        down = down.model_copy(update={"steps": down.steps[:count], "until": down.steps[count][0]})
    firm = exact.firm and _shortened(exact.firm, detail)
    return exact.coarsened(since, grain).model_copy(update={"firm": firm, "down": down})


def _all_holds(stored: Outlook, exact: Outlook) -> bool:
    if (stored.model_label, stored.models.keys()) != (exact.model_label, exact.models.keys()):
        return False
    parts = [(stored, exact), *((stored.models[model], part) for model, part in exact.models.items())]
    parts += [(_firm(old), _firm(new)) for old, new in parts if old.firm or new.firm]
    now = exact.steps[0][0]
    return holders.holds(stored.holders, exact.holders, now) and all(_holds(old, new) for old, new in parts)


def _firm(outlook: Outlook) -> Outlook:
    return (outlook.firm or outlook).model_copy(update={"down": None})


def _holds(stored: Outlook, exact: Outlook) -> bool:
    now, grain = exact.steps[0][0], stored.grain
    if (exact.until or stored.until) and (stored.until or 0) < now + LEAST_AHEAD:
        return False
    if stored.hourly_from and stored.hourly_from + grain <= now:
        return False
    # The last step of the stored one has seen only a part of its grain.
    end = stored.until // grain * grain if stored.until else math.inf
    if not _down_holds(stored, exact, now, end):
        return False
    alike = exact.coarsened(stored.hourly_from, grain)
    return stored.capacity == exact.capacity and stored.between(now, end) == alike.between(now, end)


def _down_holds(stored: Outlook, exact: Outlook, now: int, end: float) -> bool:
    """A list that was cut short is written anew once half of its steps have passed."""
    if (down := stored.down) and down.until and down.until < end:
        if down.steps[len(down.steps) // 2][0] <= now:
            return False
        end = down.until
    return _down(stored, now, end) == _down(exact, now, end)


def _down(outlook: Outlook, start: int, end: float) -> list[Step]:
    return outlook.down.between(start, end) if outlook.down else []
