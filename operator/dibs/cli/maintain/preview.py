"""Who would move for a maintenance window, and who would be displaced, before anyone has acted on it."""

from collections.abc import Iterator

from dibs.api.booking import Confirmation
from dibs.model import Amounts, Cache, Maintenance, Node, ReservationInfo, amounts
from dibs.scheduling.calendar import firmness, recheck
from dibs.scheduling.calendar.actions import Confirm
from dibs.scheduling.calendar.maintenance import conflicts
from dibs.scheduling.calendar.maintenance.conflicts import Conflict
from dibs.scheduling.capacity import room
from dibs.scheduling.fit import resources
from dibs.scheduling.reservation import downtime
from dibs.scheduling.reservation.downtime import Obstacle


def expected(cache: Cache, maintenance: Maintenance, now: float) -> list[Conflict]:
    """The conflicts of a window that is in the cache. Those that would move have no obstacle.

    The calendar's moves are made in the cache, as reservations get only the room that bookings leave.
    """
    before = list(conflicts.in_calendar(cache, maintenance, now))
    changed = recheck.preview(cache, [met.subject.uid for met in before], now)
    for uid, confirmation in changed.items():
        _store(cache, uid, confirmation)
    for uid in changed:  # As in the operator, the pods on the new nodes are weighed in a second step.
        if isinstance(change := firmness.settle(cache, uid, None, now).action, Confirm):
            for step in (*change.before, change):
                _store(cache, step.rsvset.uid, step.confirmation)
    after = [*_of_reservations(cache, maintenance, now), *conflicts.in_calendar(cache, maintenance, now)]
    return conflicts.merged([*after, *(conflict._replace(obstacle=None) for conflict in before)])


def _store(cache: Cache, uid: str, confirmation: Confirmation) -> None:
    cache.sets[uid].confirmation = confirmation
    cache.follow_set(uid)


def _of_reservations(cache: Cache, maintenance: Maintenance, now: float) -> Iterator[Conflict]:
    moved_in: dict[str, Amounts] = {}  # by node: what the earlier moves have taken
    for info, at in conflicts.held_during(cache, maintenance, now):
        obstacle = downtime.tie(info)
        if obstacle is None:
            if node := _destination(cache, info, moved_in, now):
                shape = room.shape(cache, info.reservation)
                moved_in[node.name] = amounts.total([moved_in.get(node.name, {}), shape])
            else:
                obstacle = Obstacle.NO_ROOM
        yield conflicts.of_reservation(cache, info, at, obstacle)


def _destination(
    cache: Cache, info: ReservationInfo, moved_in: dict[str, Amounts], now: float
) -> Node | None:
    first = downtime.ahead_of(cache, info, now)
    for horizon in downtime.horizons(cache, info.reservation, first, now) if first else ():
        for node in downtime.usable_nodes(
            cache, info.reservation, downtime.down_before(cache, horizon, now), now
        ):
            used = amounts.total([cache.pods.used(node.name), moved_in.get(node.name, {})])
            if not resources.shortage_beside(node, used, info.amount):
                return node
    return None
