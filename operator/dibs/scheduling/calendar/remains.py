"""What is left to a confirmed window that the nodes no longer have room for in whole.

Such a window holds and clears what its nodes still have, before its start too, and takes free nodes as they
come. A Booking with allocateOnce: false and no minAvailable takes owners in whatever is left. Any other needs
minAvailable whole members, or a part of one if that is 1, and evicts nobody until it can have those.
"""

from collections import Counter

from dibs.api.booking import Confirmation, nodes_at
from dibs.model import Cache, ReservationSet
from dibs.model.schedules import Span
from dibs.scheduling.calendar import new_nodes, placing
from dibs.scheduling.calendar.fit import Fit, Short
from dibs.scheduling.capacity.room import Room


def of(cache: Cache, rsvset: ReservationSet, lost: Confirmation, span: Span, now: float) -> Confirmation:
    """The lost confirmation with as many members on free nodes as fit. The others wait where they were."""
    lost = lost.model_copy(update={"partial": True})
    if not (lost.plan and lost.keeps_rest):
        return lost
    withheld = new_nodes.withheld_from(cache, rsvset, [span], now)
    fit = Fit(cache, placing.unspent(cache, rsvset, now), Room(cache, rsvset.uid), now, withheld)
    if not (fit.simple and fit.tasks):
        return lost  # A part of a gang with rules among its members may not go with the rest.
    planned, task = nodes_at(lost.plan, span[0]), fit.tasks[0].task.name
    fixed = placing.held_on(cache, rsvset, now) if span[0] <= now else {}
    if not isinstance(short := fit.place([span], fixed, planned), Short):
        return lost
    before, placed = Counter(planned.get(task, {})), Counter(short.placement.nodes.get(task, {}))
    if not (gained := placed - before):
        return lost
    # Nodes that are gone are given up first, and those that still hold something last.
    homeless = sorted((before - placed).elements(), key=lambda name: _worth(cache, rsvset, name))
    nodes = {**planned, task: dict(placed + Counter(homeless[gained.total() :]))}
    later = [(span[1], nodes_at(lost.plan, span[1]))] if rsvset.times and rsvset.times.recurs else []
    return lost.with_plan([(0, nodes), *later, *(stretch for stretch in lost.plan if stretch[0] > span[1])])


def _worth(cache: Cache, rsvset: ReservationSet, name: str) -> tuple[bool, bool, bool]:
    node, members = cache.nodes.get(name), cache.reservations.members[rsvset.uid].values()
    return bool(node), bool(node and not node.unavailable), any(member.node == name for member in members)
