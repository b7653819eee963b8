"""How much of the cluster is down for maintenance over time, in the form that every team may read."""

from collections import defaultdict
from collections.abc import Iterable

from dibs.model import Amounts, Cache, Node, amounts, schedules
from dibs.model.bookings import occupancy
from dibs.model.bookings.occupancy import Use
from dibs.model.bookings.outlook import Outlook, Step, distinct
from dibs.model.custom_resource import LATEST
from dibs.scheduling.fit import daemon_sets

MOST_STEPS = 500


def down(cache: Cache, nodes: Iterable[Node], free: Outlook, start: int) -> Outlook | None:
    """What maintenance takes of these nodes, in the resources of `free` and as far as that reaches."""
    end = free.until or LATEST
    rooms: dict[tuple[str, ...], list[Amounts]] = defaultdict(list)  # by the uids of the nodes' windows
    for node in nodes if cache.maintenance else ():
        if not node.recovered.unavailable and (covering := cache.maintenance.on_node(node)):
            rooms[tuple(window.uid for window in covering)].append(daemon_sets.room(cache, node.recovered))
    uses = [
        use
        for uids, alike in rooms.items()
        for use in _outages(cache, uids, amounts.total(alike), start, end)
    ]
    if not uses:
        return None
    changes = dict(
        [(start, {}), *((int(time), taken) for time, taken in occupancy.steps(uses) if time < end)]
    )
    steps: list[Step] = distinct(
        [(time, tuple(taken.get(name, 0) for name in free.capacity)) for time, taken in changes.items()]
    )
    until = steps[MOST_STEPS][0] if len(steps) > MOST_STEPS else free.until
    return Outlook(capacity=free.capacity, steps=steps[:MOST_STEPS], until=until)


def _outages(cache: Cache, uids: tuple[str, ...], room: Amounts, start: int, end: int) -> list[Use]:
    """The times in which any of these windows is open, so that a node under several counts once."""
    all_times = filter(None, (cache.maintenance[uid].times for uid in uids))
    spans = schedules.joined(sorted(span for times in all_times for span in times.spans(start, end)))
    return [Use(*span, room, "") for span in spans]
