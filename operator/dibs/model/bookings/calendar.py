"""The calendar: what is confirmed on each node and in each queue, and when. It follows the stored sets."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from dibs.api import names
from dibs.api.booking import Confirmation, Nodes, Plan, nodes_at
from dibs.api.reservation import Phase
from dibs.model import amounts, bounds, pods
from dibs.model.amounts import Amounts
from dibs.model.bookings.occupancy import Timelines
from dibs.model.custom_resource import seconds
from dibs.model.schedules import Span, Times, Window
from dibs.model.sets import ReservationSet
from dibs.model.terms import Term

ASSUMED = "assumed"
# In a namespace's timeline, the size of the members' specs is an amount of this name.
MEMBER_BYTES = "member bytes"


class Stretch(NamedTuple):
    """The windows of a set that have the same nodes."""

    times: Times
    on_nodes: Mapping[str, Amounts]


class Entry(NamedTuple):
    """One confirmed set."""

    queue: str
    since: float
    times: Times
    total: Amounts
    on_nodes: Mapping[str, Amounts]  # in its present or next window
    stretches: tuple[Stretch, ...]
    lost: bool = False  # it no longer fits. Its room is kept from later requests, in case nodes come back
    namespace: str = ""  # of its Booking
    member_bytes: int = 0
    repels: bool = False  # whether a template has required anti-affinity
    clashes: bool = False  # whether a later window does not fit
    keeps_rest: bool = False  # whether it is lost, but has what is left of its nodes
    tentative: bool = False  # whether its present or next window waits for pods that dibs may not evict

    def next_window(self, now: float) -> Window | None:
        """The present or next one that it has not given up."""
        return self.times.window(max(now, self.times.after))

    @property
    def nodes(self) -> set[str]:
        return {name for stretch in self.stretches for name in stretch.on_nodes}


class Refusal(NamedTuple):
    """Why the calendar has not confirmed a set, a booking or an edit."""

    asked: str  # the digest of the set, or the revision of the booking
    reason: str
    message: str
    first_free: float = 0
    retry_at: float = math.inf  # when time alone may change the answer
    contested: bool = False  # whether room that others give up may change the answer
    reach: Span | None = None  # around the times besides its own in which that room may be
    partners: tuple[Term, ...] = ()  # a pod that one of these selects may change the answer


class Calendar:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}  # by the uid of the set
        self.nodes = Timelines()
        self.queues = Timelines()  # without the descendants
        self.namespaces = Timelines()  # only Bookings
        self.everywhere = Timelines()  # under the name "": all that has nodes and is not lost
        self.lost: set[str] = set()
        self.clashing: set[str] = set()
        self.repelling: set[str] = set()
        self.tentative: set[str] = set()
        self.overlooked: Collection[str] = ()  # sets whose holds a decision takes for gone
        # Called with the key, the old entry and the new one.
        self.listeners: list[Callable[[str, Entry | None, Entry | None], None]] = []
        # What the controller has found out. A restart loses it, and works it out again.
        self.refusals: dict[str, Refusal] = {}  # by the uid of a set or a booking
        self.denied: dict[str, str] = {}  # by set: the window for which admission denied a member or its pod
        self.crowded: dict[str, frozenset[str]] = {}  # by set: its nodes on which pods are in its way
        self.unevictable: dict[str, float] = {}  # by pod: until when its refused eviction counts
        self.nodes_gone_at = deque[float](maxlen=1000)  # when the last nodes were deleted
        self.restored_at = 0.0  # when a request last came back from a backup
        self.answering = False  # whether requests wait for their answer. Less urgent writes wait for those

    def put(self, key: str, entry: Entry | None) -> None:
        if (old := self.entries.get(key)) != entry:
            self._replace(key, old, entry)
            if entry is None:
                self.denied.pop(key, None)
            for listener in self.listeners:
                listener(key, old, entry)

    @contextmanager
    def trying(self) -> Iterator[Callable[[str, Entry | None], None]]:
        """Gives a `put` that tells no listener, and whose changes are undone at the end."""
        originals: dict[str, Entry | None] = {}

        def put(key: str, entry: Entry | None) -> None:
            originals.setdefault(key, old := self.entries.get(key))
            self._replace(key, old, entry)

        try:
            yield put
        finally:
            for key, original in originals.items():
                self._replace(key, self.entries.get(key), original)

    @contextmanager
    def overlooking(self, keys: Collection[str]) -> Iterator[None]:
        """Decide as if these sets had neither entries nor holds."""
        with self.trying() as put:
            for key in keys:
                put(key, None)
            self.overlooked = set(keys)
            try:
                yield
            finally:
                self.overlooked = ()

    @contextmanager
    def assuming(self, entries: Iterable[Entry]) -> Iterator[None]:
        """Keep reservations out of this room while its confirmations are being written."""
        with self.trying() as put:
            for number, entry in enumerate(entries):
                put(f"{ASSUMED} {number}", entry)
            yield

    def _replace(self, key: str, old: Entry | None, entry: Entry | None) -> None:
        flags = (entry.lost, entry.clashes, entry.repels, entry.tentative) if entry else (False,) * 4
        for keys, flag in zip((self.lost, self.clashing, self.repelling, self.tentative), flags, strict=True):
            (keys.add if flag else keys.discard)(key)
        if old:
            del self.entries[key]
            self.queues.remove(old.queue, key, old.times)
            self.namespaces.remove(old.namespace, key, old.times)
            if old.on_nodes and not old.lost:
                self.everywhere.remove("", key, old.times)
            for times, on_nodes in old.stretches:
                for node in on_nodes:
                    self.nodes.remove(node, key, times)
        if entry:
            self.entries[key] = entry
            self.queues.add({entry.queue: entry.total}, key, entry.times)
            if entry.on_nodes and not entry.lost:
                self.everywhere.add({"": amounts.total(entry.on_nodes.values())}, key, entry.times)
            for times, on_nodes in entry.stretches:
                self.nodes.add(on_nodes, key, times)
            if entry.namespace:
                amount = {**entry.total, MEMBER_BYTES: entry.member_bytes}
                self.namespaces.add({entry.namespace: amount}, key, entry.times)

    def note_denial(self, rsvset: ReservationSet | None) -> None:
        """Record that the set may never close its nodes in its present window."""
        if rsvset and rsvset.uid in self.entries:
            self.denied[rsvset.uid] = rsvset.window_start

    def stands(self, key: str) -> bool:
        return key in self.entries and not self.entries[key].lost

    def keeps_rest(self, key: str) -> bool:
        return key in self.entries and self.entries[key].keeps_rest


def entry_of(rsvset: ReservationSet, in_use: bool) -> Entry | None:
    """A set whose members were all used keeps its room for as long as it is `in_use` by their owners."""
    stored, times = rsvset.confirmation, rsvset.times
    occupies = rsvset.live or (in_use and rsvset.phase == Phase.SUCCEEDED and not rsvset.deleting)
    if not (stored and times and occupies and stored.digest == rsvset.calendar_digest) or stored.lapsed:
        return None
    if rsvset.reason == "Idle":  # It has given up one of its windows.
        times = replace(times, after=seconds(rsvset.status.retry_at))
    return entry(rsvset, stored, times)


def entry(rsvset: ReservationSet, stored: Confirmation, times: Times) -> Entry:
    if stored.lead is not None:
        times = replace(times, schedule=replace(times.schedule, lead=min(stored.lead, times.schedule.lead)))
    times, plan = times.cut(stored.until), stored.plan or [(0, {})]
    parts, present = stretches(times, plan, stored.shapes), pods.timestamp(rsvset.window_start)
    return Entry(
        queue=rsvset.queue,
        since=stored.since,
        times=times,
        total=total(rsvset, stored),
        on_nodes=on_nodes(nodes_at(plan, present), stored.shapes) if plan[1:] else parts[0].on_nodes,
        stretches=parts,
        lost=bool(stored.lost),
        namespace=namespace_of(rsvset),
        member_bytes=member_bytes(rsvset),
        repels=repels(rsvset),
        clashes=bool(stored.clash),
        keeps_rest=stored.keeps_rest,
        tentative=stored.waiting is not None and rsvset.live,
    )


def stretches(times: Times, plan: Plan, shapes: Mapping[str, Amounts]) -> tuple[Stretch, ...]:
    ends = [*(start for start, _ in plan[1:]), None]
    return tuple(
        Stretch(
            replace(times, after=start).cut(end) if start > times.after else times.cut(end),
            on_nodes(nodes, shapes),
        )
        for (start, nodes), end in zip(plan, ends, strict=True)
        if end is None or end > times.after
    )


def on_nodes(nodes: Nodes, shapes: Mapping[str, Amounts]) -> dict[str, Amounts]:
    """By node: what these members take."""
    taken: dict[str, Amounts] = {}
    for task, counts in nodes.items():
        for node, members in counts.items():
            here = amounts.times(shapes.get(task, {}), members)
            taken[node] = pods.shared(amounts.total([taken.get(node, {}), here]))
    return taken


def namespace_of(rsvset: ReservationSet) -> str:
    """The namespace of the set's Booking, if it has one."""
    return rsvset.labels.get(names.BOOKING_NAMESPACE, "") if rsvset.booking else ""


def repels(rsvset: ReservationSet) -> bool:
    return any(task.member.template.repels for task in rsvset.tasks)


def member_bytes(rsvset: ReservationSet) -> int:
    return sum(task.replicas * bounds.weight(task.manifest) for task in rsvset.tasks)


def total(rsvset: ReservationSet, stored: Confirmation) -> Amounts:
    """What the set takes of a limit, which the shares of CPU and memory are no part of."""
    shares = stored.shares or {}
    stated = {task: amounts.subtract(shape, shares.get(task, {})) for task, shape in stored.shapes.items()}
    parts = (amounts.times(stated.get(task.name, {}), task.replicas) for task in rsvset.tasks)
    return amounts.resources(amounts.total(parts))
