"""Slim records of reservation queues, and what a queue's place in the tree means."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import ValidationError

from dibs.api import Json, durations, nulls
from dibs.api.reservation_queue import Evict, ReservationQueueSpec, ReservationQueueStatus
from dibs.model import amounts
from dibs.model.amounts import Amounts
from dibs.model.custom_resource import CustomResource, spec_error

# With the `owner_group` of some pods, the keys of their demands: of those that have no live reservation,
# and of what they need beyond one.
OUTSIDE, BEYOND = "outside ", "beyond "


@dataclass(slots=True)
class Queue(CustomResource):
    KIND = "ReservationQueue"

    status: ReservationQueueStatus
    parent: str = ""
    limit: Amounts = field(default_factory=dict)  # here, a zero is a limit
    max_priority: int | None = None
    affinity: Json | None = None
    namespaces: tuple[str, ...] = ()
    max_duration: float | None = None
    max_advance: float | None = None
    evicts: bool = False  # it requires atEnd: Evict
    evict: Evict | None = None
    min_notice: float | None = None
    reclaim_within: float | None = None
    autoscaled: bool = False
    shows_holders: bool | None = None
    spec_error: str = ""  # why the spec cannot be used, until it is mended

    @property
    def read_by_reservations(self) -> tuple[object, ...]:
        """What decides where its reservations ask, at which priority, and whether they lend."""
        return self.parent, self.affinity, self.max_priority, self.reclaim_within


class Running(NamedTuple):
    """Pods that count against a queue by themselves: beyond their reservation, or with none that is live."""

    pods: tuple[str, ...]  # their uids
    asker: str = ""  # the uid of the set, or else of the reservation, that they joined
    unplanned: bool = False  # the calendar did not allow for them when it confirmed other windows
    ordinary: bool = False  # they are like any pod to other teams, so no ancestor of their queue counts them


class Admission(NamedTuple):
    """What a reservation, a set or some pods have been admitted with."""

    queue: str
    amount: Amounts
    until: float = 0  # when it gives that up; 0 if the calendar counts it
    running: Running | None = None

    def counts_in(self, queue: str, within: Callable[[str, str], bool]) -> bool:
        """`within` tells whether one queue is another, or a descendant of it."""
        return queue == self.queue if self.running and self.running.ordinary else within(self.queue, queue)

    def covers(self, queue: str, wants: Amounts) -> bool:
        return self.queue == queue and (wants == self.amount or not amounts.subtract(wants, self.amount))


Shortfall = Mapping[tuple[str, str], int]  # by queue and resource: how much of a limit is missing


class Admissions:
    """The outcome of the last admission cycle, by the uid of a reservation or a set, or the key of pods."""

    def __init__(self) -> None:
        self.replace({}, {}, {}, {})
        self.unread: Set[str] = frozenset()  # the keys whose demands may have changed since
        self.unevictable: set[str] = set()  # the overstayers whose eviction for a limit was refused

    def replace(
        self,
        granted: Mapping[str, Admission],
        waits: Mapping[str, tuple[str, str]],
        admitted: Mapping[str, Amounts],
        to_free: Mapping[str, Shortfall],
    ) -> None:
        self.granted = granted
        self.waits = waits  # each has a reason and a message
        self.admitted = admitted  # by queue, with its descendants
        self.to_free = to_free  # by confirmed set: what other teams' overstayers must give up for it
        self.unplanned = unplanned(granted)
        self._planned: dict[str, dict[str, Admission]] = {}
        for key, admission in granted.items():
            if admission.running and not admission.running.unplanned:
                self._planned.setdefault(admission.running.asker, {})[key] = admission

    def of_owners(self, asker: str) -> Mapping[str, Admission]:
        """By key: what the owners of a reservation or a set take by themselves, for as long as that lasts."""
        return self._planned.get(asker, {})


def unplanned(admissions: Mapping[str, Admission]) -> list[Admission]:
    return [
        admission for admission in admissions.values() if admission.running and admission.running.unplanned
    ]


class PriorityLimit(NamedTuple):
    """A maxPriority, and the queue that sets it."""

    priority: int
    queue: str


class Ancestors(NamedTuple):
    queues: list[Queue]  # the queue itself, then its ancestors
    missing: str = ""
    cyclic: bool = False

    @property
    def affinity(self) -> Json:
        return next((each.affinity for each in self.queues if each.affinity is not None), {})

    @property
    def max_priority(self) -> PriorityLimit | None:
        found = (PriorityLimit(q.max_priority, q.name) for q in self.queues if q.max_priority is not None)
        return min(found, default=None)

    @property
    def evicts(self) -> bool:
        return any(each.evicts for each in self.queues)

    @property
    def evict(self) -> Evict | None:
        return next((queue.evict for queue in self.queues if queue.evict), None)

    @property
    def min_notice(self) -> float | None:
        return next((queue.min_notice for queue in self.queues if queue.min_notice is not None), None)

    @property
    def reclaim_within(self) -> float | None:
        return next((queue.reclaim_within for queue in self.queues if queue.reclaim_within is not None), None)

    @property
    def autoscaled(self) -> bool:
        return any(each.autoscaled for each in self.queues)

    @property
    def shows_holders(self) -> bool:
        """A queue whose spec cannot be used may have said no, so it does not follow its parent."""
        stated = (False if queue.spec_error else queue.shows_holders for queue in self.queues)
        return next((shows for shows in stated if shows is not None), False)


def parse(raw: Json) -> Queue:
    queue, stored = Queue.begin(raw, ReservationQueueStatus), nulls.dropped(raw.get("spec") or {})
    try:
        spec = ReservationQueueSpec.model_validate({**stored, "limit": None})
    except ValidationError as error:
        queue.spec_error = spec_error(error)
        return queue
    queue.parent, queue.max_priority = spec.parent or "", spec.max_priority
    queue.affinity = spec.affinity.as_json() if spec.affinity else None
    queue.namespaces, queue.autoscaled = tuple(spec.namespaces or ()), spec.autoscaled
    queue.evicts, queue.evict = spec.at_end == "Evict", spec.evict
    queue.shows_holders = spec.show_holders
    if spec.min_notice is not None:
        queue.min_notice = durations.parse(spec.min_notice)
    if spec.reclaim_within is not None:
        queue.reclaim_within = durations.parse(spec.reclaim_within)
    if spec.max_duration is not None:
        queue.max_duration = durations.parse(spec.max_duration)
    if spec.max_advance is not None:
        queue.max_advance = durations.parse(spec.max_advance)
    try:
        queue.limit = amounts.parse(stored.get("limit"))
    except Exception as error:
        queue.spec_error = f"spec.limit: {error}"
    return queue


def ancestors(queues: Mapping[str, Queue], name: str) -> Ancestors:
    found: dict[str, Queue] = {}
    while name in queues and name not in found:
        found[name] = queues[name]
        name = queues[name].parent
    return Ancestors([*found.values()], "" if name in found else name, name in found)


def is_within(queues: Mapping[str, Queue], name: str, ancestor: str) -> bool:
    """Whether a queue is this one, or a descendant of it."""
    return any(queue.name == ancestor for queue in ancestors(queues, name).queues)
