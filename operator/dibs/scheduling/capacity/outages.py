"""The times in which a node cannot be booked: its maintenance, and the next day while it is in trouble."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from dibs.model import Amounts, Cache, Node
from dibs.model.bookings.occupancy import Timeline, Timelines, Use
from dibs.model.custom_resource import LATEST
from dibs.model.schedules import DAY

HOUR = 3600
# A cordon, a node that is not Ready and an unhealthy device count against the windows of so long ahead.
NEAR_SECONDS = DAY
# A node that replaces another comes at most about this long before that one is cordoned.
SETTLE_SECONDS = 600
TROUBLE, WITHHELD = "trouble", "withheld"  # the keys of uses that no maintenance stands for


class Outage(NamedTuple):
    trouble: Amounts  # what the node's trouble takes of it
    maintenance: Timeline | None


def near_until(now: float) -> float:
    """Until when trouble counts. It moves on by the hour, so that an answer holds for a while."""
    return math.floor(now / HOUR + 1) * HOUR + NEAR_SECONDS


def of_node(cache: Cache, node: Node) -> Outage | None:
    whole, timelines = node.recovered.capacity, Timelines()
    for window in cache.maintenance.on_node(node):
        if window.times:
            timelines.add({node.name: whole}, window.uid, window.times)
    trouble = whole if node.trouble else node.unhealthy
    return Outage(trouble, timelines.get(node.name)) if trouble or timelines else None


def by_node(cache: Cache) -> Mapping[str, Outage]:
    return cache.scans.of(("outages", cache.maintenance.revision), lambda node: of_node(cache, node), True)


def withholding(cache: Cache, names: Collection[str], now: float) -> Mapping[str, Outage]:
    """The outages by node, with these nodes also out: until they have settled, for near windows too."""
    withheld = {}
    for node in map(cache.nodes.__getitem__, names):
        trouble, maintenance = of_node(cache, node) or Outage({}, None)
        withheld[node.name] = Outage(trouble, timeline := maintenance or Timeline())
        start = now if now < node.created + SETTLE_SECONDS else near_until(now)
        timeline.add(Use(start, LATEST, node.recovered.capacity, WITHHELD))
    return {**by_node(cache), **withheld} if withheld else by_node(cache)


def uses(outage: Outage, start: float, end: float, now: float) -> list[Use]:
    planned = outage.maintenance.between(start, end) if outage.maintenance else []
    if outage.trouble and start < (trouble_end := near_until(now)):
        return [*planned, Use(0, trouble_end, outage.trouble, TROUBLE)]
    return planned
