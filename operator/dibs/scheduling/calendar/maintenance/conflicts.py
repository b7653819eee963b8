"""The bookings, sets and reservations that need a node while a maintenance window has it."""

from collections.abc import Iterable, Iterator
from functools import cache as memoized
from typing import NamedTuple

from dibs.api import names
from dibs.api.maintenance_window import Displaced
from dibs.model import Cache, Maintenance, Reservation, ReservationInfo, ReservationSet
from dibs.model.bookings.occupancy import YEAR
from dibs.model.custom_resource import LATEST
from dibs.model.schedules import Times, clipped
from dibs.scheduling import conditions
from dibs.scheduling.calendar import sites
from dibs.scheduling.conditions import Reason
from dibs.scheduling.reservation import downtime
from dibs.scheduling.reservation.downtime import Obstacle


class Conflict(NamedTuple):
    at: float  # when the maintenance first meets the subject
    subject: Reservation | ReservationSet  # a set stands for its members
    obstacle: Obstacle | None  # None while the subject can move

    @property
    def identity(self) -> dict[str, str]:
        """The kind, namespace and name by which users know the subject."""
        subject = self.subject
        if isinstance(subject, ReservationSet) and subject.booking:
            namespace, name = (
                subject.labels.get(key, "") for key in (names.BOOKING_NAMESPACE, names.BOOKING)
            )
            return {"kind": "Booking", "namespace": namespace, "name": name}
        return {"kind": subject.KIND, "name": subject.name}

    @property
    def recurs(self) -> bool:
        return isinstance(self.subject, ReservationSet) and bool(
            self.subject.times and self.subject.times.recurs
        )

    @property
    def waits_for_pods(self) -> bool:
        """Whether pods on the subject's planned nodes make it tentative."""
        stored = self.subject.confirmation if isinstance(self.subject, ReservationSet) else None
        return bool(stored and stored.waiting and stored.waiting.count)

    @property
    def displaced(self) -> Displaced:
        return Displaced.of(
            self.identity, reason=self.obstacle, at=conditions.timestamp(self.at), recurs=self.recurs
        )


def current(cache: Cache, maintenance: Maintenance, now: float) -> list[Conflict]:
    """The conflicts as they stand. A subject has an obstacle once it has been told that it cannot move."""
    held = (
        of_reservation(cache, info, at, _obstacle(info)) for info, at in held_during(cache, maintenance, now)
    )
    return merged([*held, *in_calendar(cache, maintenance, now)])


def in_calendar(cache: Cache, maintenance: Maintenance, now: float) -> list[Conflict]:
    """The conflicts of confirmed sets. One that is under way dates from the window's start, not from now."""
    window = maintenance.times.window(now) if maintenance.times else None
    return [
        conflict._replace(at=window.start) if window and conflict.at <= now else conflict
        for conflict in _from_now_on(cache, maintenance, now)
    ]


def _from_now_on(cache: Cache, maintenance: Maintenance, now: float) -> Iterator[Conflict]:
    stranded = (cache.calendar.lost | cache.calendar.clashing) & cache.sets.keys()
    planned_here = booked_during(cache, maintenance, now)
    for uid, at in planned_here.items():
        rsvset = cache.sets[uid]
        if downtime.awaits_replanning(cache, uid, at):
            yield Conflict(at, rsvset, None)
        elif uid in stranded:
            yield Conflict(at, rsvset, Obstacle.NO_ROOM)
        elif rsvset.spec_error or not rsvset.live:
            yield Conflict(at, rsvset, Obstacle.PINNED if rsvset.live else Obstacle.IN_USE)
    for uid in stranded - planned_here.keys():
        if at := _crowded_out_at(cache, maintenance, cache.sets[uid], now):
            yield Conflict(at, cache.sets[uid], Obstacle.NO_ROOM)


def _crowded_out_at(cache: Cache, maintenance: Maintenance, rsvset: ReservationSet, now: float) -> float:
    """When the maintenance has cost a set its place on other nodes, by sending an older set there. Else 0.

    No record says who came from where. So this takes any set that now stands on those nodes, and that
    could have the nodes of the maintenance if they were not down during its window.
    """
    entry, stored, down = cache.calendar.entries[rsvset.uid], rsvset.confirmation, maintenance.times
    if not (stored and down) or (stored.lost and stored.displaced):
        return 0
    window = entry.times.window(now if entry.lost else stored.checked or now)
    timelines = filter(None, map(cache.calendar.nodes.get, entry.nodes))
    rivals = [use for timeline in timelines for use in timeline.between(*window)] if window else []
    nodes = cache.nodes_under(maintenance).keys()

    def could_have_them(uid: str) -> bool:
        tasks = cache.sets[uid].tasks if uid in cache.sets and cache.calendar.stands(uid) else ()
        return any(not nodes.isdisjoint(sites.of(cache, task.member)) for task in tasks)

    meetings = (
        spans[0][0]
        for use in rivals
        if use.key != rsvset.uid
        and (spans := down.spans(max(use.start, now), use.end))
        and could_have_them(use.key)
    )
    return min(meetings, default=0)


def booked_during(cache: Cache, maintenance: Maintenance, now: float) -> dict[str, float]:
    """By the uid of each set that the calendar plans on the nodes: when the maintenance first meets it."""
    if (down := maintenance.times) is None:
        return {}
    first_year = down.spans(now, now + YEAR)

    @memoized
    def first_meeting(times: Times) -> float | None:
        if not down.recurs:
            meetings = [times.spans(*span) for span in down.spans(now, LATEST)]
        elif times.recurs:
            meetings = [clipped(first_year, *span) for span in times.spans(now, now + YEAR)]
        else:
            meetings = [
                clipped(first_year, *span) or down.spans(max(span[0], now + YEAR), span[1])
                for span in times.spans(now, LATEST)
            ]
        return next((spans[0][0] for spans in meetings if spans), None)

    nodes, firsts = set(cache.nodes_under(maintenance)), {}
    planned = {uid for name in nodes for uid in cache.calendar.nodes.get(name, ())}
    for uid in planned & cache.sets.keys():
        stretches = (s for s in cache.calendar.entries[uid].stretches if not nodes.isdisjoint(s.on_nodes))
        if at := next(filter(None, (first_meeting(stretch.times) for stretch in stretches)), None):
            firsts[uid] = at
    return firsts


def held_during(
    cache: Cache, maintenance: Maintenance, now: float
) -> Iterator[tuple[ReservationInfo, float]]:
    """Each reservation that has room on the nodes and lives to see the next window, with its start."""
    for name in sorted(cache.nodes_under(maintenance)):
        for info in map(cache.info, cache.reservations.on_node[name]):
            if info.node and info.node.name == name and info.has_room:
                down = downtime.within_life(cache, info.reservation, maintenance, now)
                if down:
                    yield info, down.start


def of_reservation(cache: Cache, info: ReservationInfo, at: float, obstacle: Obstacle | None) -> Conflict:
    return Conflict(at, cache.sets.get(info.reservation.set) or info.reservation, obstacle)


def merged(conflicts: Iterable[Conflict]) -> list[Conflict]:
    """One conflict for each subject, the earliest first. A set cannot move if one of its members cannot."""
    by_subject: dict[str, Conflict] = {}
    for conflict in conflicts:
        known = by_subject.get(conflict.subject.uid)
        if known is None or (conflict.obstacle and not known.obstacle):
            by_subject[conflict.subject.uid] = conflict
    return sorted(by_subject.values(), key=lambda conflict: (conflict.at, *conflict.identity.values()))


def _obstacle(info: ReservationInfo) -> Obstacle | None:
    told = info.reservation.condition(conditions.WARNING).reason == Reason.MAINTENANCE
    return downtime.tie(info) or (Obstacle.NO_ROOM if told else None)
