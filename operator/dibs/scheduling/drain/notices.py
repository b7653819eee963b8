"""Which pods of a node have notice that dibs will evict them for a window, and for when."""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import nsmallest

from dibs.api.booking import nodes_at
from dibs.model import Amounts, Cache, Pod, ReservationSet
from dibs.model.bookings import calendar
from dibs.model.custom_resource import instant
from dibs.model.schedules import Window
from dibs.scheduling.actions import RequeueAt
from dibs.scheduling.capacity.room import Room
from dibs.scheduling.drain import blockers, obtainable
from dibs.scheduling.drain.blockers import Crowd

# Pods get notice for so many windows of their node. A later window's turn comes when those have passed.
MOST_WINDOWS = 20
WITHDRAWN = "dibs no longer needs this pod's room, or may no longer evict it, so its notice is withdrawn"


@dataclass(frozen=True)
class Notice:
    pod: Pod
    leave_by: float  # 0 withdraws it
    window_start: float = 0

    @property
    def message(self) -> str:
        if not self.leave_by:
            return WITHDRAWN
        return (
            f"Its room on {self.pod.node} is booked from {instant(self.window_start)}, "
            f"so dibs evicts this pod at {instant(self.leave_by)} unless it has ended"
        )


@dataclass(frozen=True)
class SetNotices:
    notices: list[Notice]


def next_action(cache: Cache, node: str, now: float) -> SetNotices | RequeueAt:
    wanted = {notice.pod.uid: notice for notice in _wanted(cache, node, now)}
    changes = [Notice(pod, 0) for pod in cache.pods.noticed[node].values() if pod.uid not in wanted]
    changes += (notice for notice in wanted.values() if notice.leave_by != notice.pod.leave_by)
    return SetNotices(changes) if changes else RequeueAt()


def _wanted(cache: Cache, node: str, now: float) -> Iterator[Notice]:
    """Each window counts those that start before it, and the pods that those do not evict.

    A pod gets its first notice only after the calendar has found no other nodes for the window. Of windows
    that the pod hinders only together, the calendar looks for the newest, which may start first.
    """
    going, earlier, windows = list[Pod](), set[int](), _windows(cache, node, now)
    unmoved = [window for window, rsvset, _ in windows if node in cache.calendar.crowded.get(rsvset.uid, ())]
    firm = [window for window, rsvset, _ in windows if not rsvset.waiting and not rsvset.keeps_rest]
    for window, rsvset, needs in windows:
        waits_here = rsvset.waiting and node in rsvset.waiting.nodes
        if waits_here and any(other.start < window.end and window.start < other.end for other in firm):
            continue  # `guard` keeps it off the node until the firm one has its room.
        entry = cache.calendar.entries[rsvset.uid]
        earlier.add(id(entry))
        if (rsvset.waiting and rsvset.waiting.is_stuck) or blockers.is_held(cache, rsvset.uid, node, needs):
            continue
        crowd = Crowd(cache, rsvset, window, entry.times.schedule.lead, now)
        gone, start = {pod.uid for pod in going}, max(window.start, now)
        here = [t for t in crowd.in_the_way(node) if t.pod.uid not in gone and t.begin <= start]
        view = Room(cache, rsvset.uid, lambda other: id(other) in earlier)
        taken = blockers.taken(cache, view, node, (start, start + 1))
        must_stay = any(other.start <= window.start < other.end for other in unmoved)
        for victim in crowd.clear(node, needs, taken, here, crowd.with_notice([node]) + going).victims:
            going.append(victim.pod)
            if must_stay or victim.pod.leave_by:
                yield Notice(victim.pod, crowd.leave_by(victim) or 0, window.start)


def _windows(cache: Cache, node: str, now: float) -> list[tuple[Window, ReservationSet, Amounts]]:
    """The present or next window of each set that has it on this node, in order, with what it needs there."""
    windows = []
    for uid in {*cache.calendar.nodes.get(node, ())} & cache.sets.keys() if node in cache.nodes else ():
        entry, rsvset = cache.calendar.entries[uid], cache.sets[uid]
        window, stored = entry.next_window(now), rsvset.confirmation
        if window and rsvset.live and stored and stored.plan and (not entry.lost or entry.keeps_rest):
            planned, span = nodes_at(stored.plan, window.start), (max(window.start, now), window.end)
            booked = calendar.on_nodes(planned, stored.shapes).get(node)
            needs = booked and obtainable.by_window(cache, rsvset, planned, cache.nodes[node], booked, span)
            if needs and not rsvset.is_whole_in(window):
                windows.append((window, rsvset, needs))
    return nsmallest(MOST_WINDOWS, windows, lambda item: (item[0].start, item[1].uid))
