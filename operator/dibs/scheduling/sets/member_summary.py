"""A summary of a set's members: which slot is held, wanted, used or failed."""

import hashlib
import itertools
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial

from dibs.api import Json, names
from dibs.api.reservation import Phase
from dibs.api.reservation_set import ReservationSetStatus
from dibs.model import Amounts, Cache, Reservation, ReservationSet, amounts
from dibs.model.chains import gaps
from dibs.model.custom_resource import instant, seconds
from dibs.model.schedules import Window
from dibs.model.sets import Task
from dibs.scheduling import membership
from dibs.scheduling.capacity import until
from dibs.scheduling.conditions import Reason
from dibs.scheduling.queues import quota
from dibs.scheduling.reservation import asks
from dibs.scheduling.sets import replacement

COUNTS = ("replicas", "available", "pending", "used", "failed")


def refused(member: Reservation) -> bool:
    """Whether it is held, but not Ready because the cluster refuses its bridge."""
    return member.phase == Phase.AVAILABLE and member.reason == Reason.HOLD_REFUSED


@dataclass
class TaskSummary:
    task: Task
    used: set[int]
    failed: set[int] = field(default_factory=set)
    live: dict[int, Reservation] = field(default_factory=dict)
    last: dict[int, str] = field(default_factory=dict)  # the uid of the slot's latest member that ended
    carried: set[int] = field(default_factory=set)  # those of `used` that an earlier window's owner fills

    @property
    def wanted(self) -> int:
        """How many live members there should be."""
        return max(self.task.replicas - len(self.used) - sum(i < self.task.replicas for i in self.failed), 0)

    @property
    def open(self) -> list[int]:
        """The slots that should have a member. After scaling down, one in use may lie beyond the replicas."""
        taken = {*self.used, *self.failed, *self.live}
        free = (index for index in itertools.count() if index not in taken)
        return [*self.live, *itertools.islice(free, self.wanted - len(self.live))]

    @property
    def earlier(self) -> list[Reservation]:
        """The members of an earlier template, which keep their slots while they have owners."""
        return [member for member in self.live.values() if member.digest != self.task.member.digest]

    def counts(self) -> dict[str, int]:
        replicas, available = self.task.replicas, sum(m.ready or refused(m) for m in self.live.values())
        used = min(len(self.used), replicas)
        failed = replicas - used - self.wanted
        pending = replicas - available - used - failed
        return dict(zip(COUNTS, (replicas, available, pending, used, failed), strict=True))


@dataclass
class MemberSummary:
    rsvset: ReservationSet
    now: float
    window: Window | None
    window_start: str
    tasks: list[TaskSummary]
    orphans: list[Reservation]  # live members that have no slot, and no room to hand to a successor
    capped: str = ""  # a warning, if its queue does not allow a task's priority
    gap: str = ""  # a warning, if dibs cannot follow the controllers of its owners

    @property
    def live(self) -> list[Reservation]:
        return [member for each in self.tasks for member in each.live.values()]

    @property
    def between_windows(self) -> bool:
        return self.rsvset.schedule is not None and self.window is None

    @cached_property
    def _counts(self) -> list[dict[str, int]]:
        return [each.counts() for each in self.tasks]

    def count(self, what: str) -> int:
        return sum(each[what] for each in self._counts)

    @property
    def secured(self) -> int:
        return self.count("available") + self.count("used")

    @property
    def in_use(self) -> int:
        return sum(bool(member.status.current_owners) for member in self.live)

    @property
    def recorded(self) -> ReservationSetStatus:
        """The set's status, unless that was about another window."""
        return self.rsvset.status if self.window_start == self.rsvset.window_start else ReservationSetStatus()

    def missing(self, cache: Cache, most: int) -> list[Json]:
        """The manifests of the members to make. The same slot and history give the same name."""
        found: list[Json] = []
        # Anyone can work out a member's name, and must not block the set by taking it first.
        taken = lru_cache(None)(
            lambda: {each.name for each in cache.reservations.values() if each.set != self.rsvset.uid}
        )
        for each in self.tasks:
            task, metadata = each.task, each.task.manifest["metadata"]
            for index in [index for index in each.open if index not in each.live][: most - len(found)]:
                seed = f"{self.rsvset.uid} {self.window_start} {task.member.digest} {each.last.get(index)}"
                while (name := f"{self.rsvset.name}-{task.name}-{index}-{_suffix(seed)}") in taken():
                    seed += "+"
                annotations = {**metadata["annotations"], **slot_annotations(task, index, self.window_start)}
                found.append(
                    {**task.manifest, "metadata": {**metadata, "name": name, "annotations": annotations}}
                )
        return found


def _suffix(seed: str) -> str:
    return hashlib.sha256(seed.encode()).hexdigest()[:5]


def slot_annotations(task: Task, index: int, window_start: str) -> dict[str, str]:
    return {names.INDEX: str(index), names.ROUND: window_start, names.REVISION: task.revision}


def of(cache: Cache, rsvset: ReservationSet, now: float) -> MemberSummary:
    window = rsvset.schedule.current(now) if rsvset.schedule and not rsvset.stands_aside else None
    # While the schedule cannot be read, the window stays as it was.
    start = instant(window.start) if window else ""
    window_start = rsvset.window_start if rsvset.spec_error else start
    remembers = window_start == rsvset.window_start and not rsvset.replenish
    used = rsvset.used_indexes if remembers else lambda _: set()
    tasks = {task.name: TaskSummary(task, used(task.name)) for task in rsvset.tasks}
    capped = (f"Task {t.name}: {text}" for t in rsvset.tasks if (text := asks.capped(cache, t.member)))
    summary = MemberSummary(rsvset, now, window, window_start, [*tasks.values()], [], next(capped, ""))
    summary.gap = gaps.warning(cache.chains, rsvset.rules)
    outdated: list[tuple[Reservation, TaskSummary, int]] = []
    members = cache.reservations.members[rsvset.uid].values()
    for member in sorted(members, key=lambda member: (member.live, member.created, member.version)):
        slot = member.slot
        # A member whose window ends as the next one's lead time runs goes on in that one.
        current = slot and (slot.window_start == window_start or (window and member.live))
        each = tasks.get(slot.task) if slot and current else None
        if slot and each and not member.live:
            each.last[slot.index] = member.uid
            if member.phase in (Phase.SUCCEEDED, Phase.FAILED) and not rsvset.replenish:
                (each.used if member.phase == Phase.SUCCEEDED else each.failed).add(slot.index)
        elif slot and each and _belongs(cache, summary, each, slot.index, member):
            each.live[slot.index] = member
        elif slot and each and membership.outdated(cache, member) and not summary.between_windows:
            outdated.append((member, each, slot.index))
        elif member.live:
            summary.orphans.append(member)
    for each in summary.tasks:
        each.failed -= each.used
        each.carried = _carried_over(cache, summary, each.task, now) - {*each.used, *each.live, *each.failed}
        each.used |= each.carried
        if len(each.live) > each.wanted:
            for index in sorted(each.live, key=partial(_worth, cache, each))[each.wanted :]:
                summary.orphans.append(each.live.pop(index))
    wanted = {each.task.name: set(each.open) for each in summary.tasks} if outdated else {}
    for member, each, index in outdated:
        successor = each.live.get(index)
        served = successor and cache.info(successor.uid).holds
        needed = index in wanted[each.task.name] and not served
        if not (needed and replacement.can_hand_on(cache, member, successor or each.task.member, now)):
            summary.orphans.append(member)
    return summary


def _carried_over(cache: Cache, summary: MemberSummary, task: Task, now: float) -> set[int]:
    """The slots whose owners used up a member of an earlier window, and run on into this one."""
    if not (summary.window and summary.rsvset.times and summary.rsvset.times.recurs):
        return set()
    owners = cache.pods.of_set[summary.rsvset.uid].values()
    running = (
        pod
        for pod in owners
        if now < until.of_owner(cache, pod) and not until.is_as_good_as_gone(cache, pod, now)
    )
    members = filter(None, (cache.reservations.get(pod.holder) for pod in running))
    slots = (member.slot for member in members if member.phase == Phase.SUCCEEDED)
    return {slot.index for slot in slots if slot and slot.task == task.name}


def _worth(cache: Cache, each: TaskSummary, index: int) -> tuple[bool, bool, int]:
    """Lowest first: scaling down keeps the members with owners, and then those that are held."""
    member = each.live[index]
    return (
        not (cache.info(member.uid).all_owners or cache.assumed.owners_in(member.uid)),
        not member.ready,
        index,
    )


def _belongs(
    cache: Cache, summary: MemberSummary, each: TaskSummary, index: int, member: Reservation
) -> bool:
    taken = index in each.live or index in each.used or index in each.failed
    current = (
        member.digest == each.task.member.digest
        or summary.rsvset.spec_error
        or cache.info(member.uid).all_owners
    )
    return not taken and bool(current) and not (summary.between_windows and not summary.rsvset.spec_error)


def retry_at(summary: MemberSummary) -> float:
    """Until when the set asks for nothing. One that has been confirmed since it gave up need not wait."""
    gave_up = summary.rsvset.reason in (Reason.TIMED_OUT, Reason.YIELDED)
    return 0 if gave_up and summary.rsvset.confirmed_nodes else seconds(summary.recorded.retry_at)


def demand(cache: Cache, summary: MemberSummary, now: float) -> Amounts:
    """What the set wants now, as a whole. A slot needs room for its member, and for the successor of that."""
    if summary.rsvset.spec_error or summary.between_windows or now < retry_at(summary):
        return {}
    parts = []
    for each in summary.tasks:
        one = quota.usage(cache, each.task.member)
        parts.append(quota.usage(cache, each.task.member, len(each.open)))
        parts += (amounts.subtract(quota.usage(cache, member), one) for member in each.earlier)
    return amounts.total(parts)
