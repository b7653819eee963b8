"""How much of a node a window can get. One that has lost a part waits and evicts for no more than that."""

from dibs.api.booking import Nodes
from dibs.model import Amounts, Cache, Node, Placeholder, ReservationSet, amounts
from dibs.model.bookings import occupancy
from dibs.model.schedules import Span
from dibs.scheduling.capacity import guard, outages, room, until
from dibs.scheduling.drain import blockers, closing
from dibs.scheduling.fit import daemon_sets
from dibs.scheduling.reservation import bridges, placement


def by_bridge(cache: Cache, bridge: Placeholder, node: Node, now: float) -> Amounts:
    """What the bridge's holder still waits for, and will find on the node once the strangers have left."""
    holder = cache.reservations.get(bridge.holder)
    if holder is None or bridges.remainder_held(cache, bridge):
        return {}
    wanted = amounts.min_each(bridge.requests, placement.lacks(cache.info(holder.uid)))
    if not cache.calendar.keeps_rest(holder.set):
        return wanted
    siblings = cache.reservations.members[holder.set]
    ahead = (pod for pod in closing.ahead_of(cache, bridge, node) if pod.holder in siblings)
    own = amounts.of(pod for pod in ahead if pod.role or not pod.leaving)  # A bridge stands for the others.
    left = _left(cache, holder.set, node, (now, until.of_reservation(cache, holder)))
    return _capped(wanted, amounts.subtract(left, own))


def by_window(
    cache: Cache, rsvset: ReservationSet, planned: Nodes, node: Node, needs: Amounts, span: Span
) -> Amounts:
    """The part of its `needs` that a window gets of the node. Nothing, if no owner could then run."""
    if not rsvset.keeps_rest:
        return needs
    can_run = rsvset.assembled or rsvset.min_available <= max(_whole_members(cache, rsvset, planned, span), 1)
    capped = _capped(needs, _left(cache, rsvset.uid, node, span)) if can_run else {}
    return capped if capped.keys() == needs.keys() else {}


def _whole_members(cache: Cache, rsvset: ReservationSet, planned: Nodes, span: Span) -> int:
    shapes = {task.name: room.shape(cache, task.member) for task in rsvset.tasks}
    return sum(
        min(count, room.how_many(_left(cache, rsvset.uid, cache.nodes[name], span), {}, shape))
        for task, shape in shapes.items()
        for name, count in planned.get(task, {}).items()
        if name in cache.nodes
    )


def _left(cache: Cache, uid: str, node: Node, span: Span) -> Amounts:
    """What the node has for a lost set, beside all that comes before it."""
    maintenance = (outage := outages.by_node(cache).get(node.name)) and outage.maintenance
    if node.trouble or node.unavailable or (maintenance and maintenance.between(*span)):
        return {}
    view = room.Room(cache, uid, guard.goes_before(cache, uid))
    taken = occupancy.peak(blockers.taken(cache, view, node.name, span))
    return amounts.subtract(daemon_sets.room(cache, node), taken)


def _capped(needs: Amounts, left: Amounts) -> Amounts:
    return amounts.subtract(needs, amounts.subtract(amounts.resources(needs), left)) if left else {}
