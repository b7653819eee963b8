"""The pods that wait, in groups of those that are alike. One decision serves a whole group.

Only the first 10 pods of a group are told at once why none of their reservations fits. The others wait for
that behind reconciles, for a minute at most. So the cost of an event does not grow with the number that wait,
except for a change of a volume or a class, or a label key that anti-affinity uses for the first time.
"""

import asyncio
from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from dibs.model import Cache, PendingPod, Pod
from dibs.model.owner_matcher import Rule
from dibs.scheduling.backoff import PodBackoff
from dibs.scheduling.pod import schedule
from dibs.scheduling.pod.schedule import ScheduleResult

# Only so many pods of a group get amounts in their message, as each change of one costs a write for each.
DETAILED = 10

# What borrowers follow besides their owner rules. No reservation can have this name.
LENDERS = "any lender"

Order = tuple[int, float, int, str]  # lowest first: by priority, then by age. The last part is the uid.


@dataclass(slots=True, eq=False)
class Group:
    key: Hashable
    patient: bool
    alone: bool
    follows: tuple[Rule | str, ...]  # its owner rules, or the name of the one reservation that it may join
    queue: list[Order] = field(default_factory=list)
    detailed: set[str] = field(default_factory=set)
    fresh: set[str] = field(default_factory=set)  # the pods that are new, or have changed
    result: ScheduleResult | None = None  # the last one that left its pods waiting
    changed: set[str] | None = None  # the reservations that have changed since; None if anything may have


@dataclass(slots=True)
class QueuedPod:
    """What is known of one waiting pod."""

    since: float
    order: Order
    failed: PodBackoff = field(default_factory=PodBackoff)
    group: Group | None = None
    alone: bool = False  # its result depends on its own stand-in or nomination
    detailed: bool | None = None
    result: ScheduleResult | None = None
    assumed_at: float = 0
    explained: str = ""
    explained_at: float = 0
    timer: asyncio.TimerHandle | None = None


class SchedulingQueue:
    def __init__(self, cache: Cache) -> None:
        self.pods: dict[str, QueuedPod] = {}
        self._cache = cache
        self._groups: dict[Hashable, Group] = {}
        self._followers: dict[Rule | str, set[Group]] = {}

    def add(self, pod: Pod, now: float) -> QueuedPod:
        if pod.uid not in self.pods:
            self.pods[pod.uid] = QueuedPod(now, (-pod.priority, pod.created, pod.version, pod.uid))
        return self.pods[pod.uid]

    def followers(self, subjects: Iterable[Rule | str]) -> set[Group]:
        return {group for each in subjects for group in self._followers.get(each, ())}

    def enter(self, pod: PendingPod, patient: bool, now: float) -> Group:
        """Put the pod in its group, or move it to the one that it now belongs in."""
        cache, queued = self._cache, self.add(pod, now)
        rules = cache.matcher.rules_of(pod)
        alone = queued.alone or pod.uid in cache.reservations.nominated_in or bool(queued.failed.active(now))
        to_come = cache.sets.scheduled.rules_of(pod), cache.bookings.refused.rules_of(pod)
        alike = (
            cache.signature(pod),
            rules,
            to_come,
            schedule.awaits_chain(cache, pod),
            pod.is_borrower and schedule.is_refused_outside(cache, pod),
            pod.uid if alone else "",
        )
        if queued.detailed is None:
            groups = filter(None, (self._groups.get((alike, each)) for each in (True, False)))
            queued.detailed = sum(len(each.queue) for each in groups) < DETAILED
        if (group := self._groups.get(key := (alike, patient))) is None:
            name = schedule.named(pod)
            follows = (*((name,) if name else rules), *([LENDERS] if pod.is_borrower else []))
            group = self._groups[key] = Group(key, patient, alone, follows)
            for each in group.follows:
                self._followers.setdefault(each, set()).add(group)
        if group is not queued.group:
            self.leave(pod.uid)
            queued.group = group
            insort(group.queue, queued.order)
            if queued.detailed:
                group.detailed.add(pod.uid)
        group.fresh.add(pod.uid)
        return group

    def leave(self, uid: str) -> None:
        if not ((queued := self.pods.get(uid)) and (group := queued.group)):
            return
        queued.group = None
        del group.queue[bisect_left(group.queue, queued.order)]
        group.detailed.discard(uid)
        group.fresh.discard(uid)
        if not group.queue:
            del self._groups[group.key]
            for each in set(group.follows):
                self._followers[each].remove(group)
                if not self._followers[each]:
                    del self._followers[each]
