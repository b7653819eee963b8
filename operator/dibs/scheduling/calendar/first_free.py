"""The first start at which a set that does not fit would: within its limits, and on nodes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from operator import itemgetter

from dibs.model import Cache
from dibs.model.bookings import occupancy
from dibs.model.bookings.occupancy import YEAR, Use
from dibs.model.custom_resource import LATEST
from dibs.model.schedules import DAY, Schedule
from dibs.scheduling.calendar.fit import Fit, Short
from dibs.scheduling.calendar.limits import Limits
from dibs.scheduling.calendar.placing import MOST_EFFORT
from dibs.scheduling.calendar.sites import Site, Sites

# It looks a short way ahead first, as the answer is mostly near.
STRIDES = (DAY / 4, 8 * DAY, 60 * DAY, YEAR)
MOST_TRIES = 100
# The search ends where it would have gone through about so many recurring windows, but not within 8 days.
MOST_WINDOWS_SEARCHED, LEAST_REACH = 20_000, 8 * DAY
SAMPLE_STEP = 64
# Windows begin and end on whole seconds.
INSTANT = 0.001
_START = itemgetter(0)


def find(cache: Cache, schedule: Schedule, limits: Limits, fit: Fit | None, now: float) -> float:
    """0 if none is found. Without `fit`, only the limits count."""
    length, start = schedule.lead + schedule.duration, max(schedule.starts_at - schedule.lead, now)
    if (reach := _reach(cache)) < min(length, YEAR):
        return 0
    asked, last = start, min(start + reach, LATEST - length)
    on_nodes_at, most_effort = 0.0, (fit.effort if fit else 0) + MOST_EFFORT
    for _ in range(MOST_TRIES):
        spans = [(start, start + length)]
        later = _within_limits(limits, start, length, last)
        if later == start and fit and not (fit.simple and on_nodes_at == start):
            later = _on_nodes(fit, start, length, last)
            on_nodes_at = later or 0
            if later == start and not fit.simple and isinstance(fit.place(spans, {}, {}), Short):
                uses = (use for each in fit.tasks for n in each.by_name for use in fit.uses_on(n, *spans[0]))
                later = min((use.end for use in uses), default=None)
        if later == start:
            # At the time that it has asked for, only the nodes that it is held on are in the way.
            return start + schedule.lead if start > asked else 0
        if later is None or later > last or (fit and fit.effort > most_effort):
            break
        start = later
    return 0


def _reach(cache: Cache) -> float:
    """How far ahead to search."""
    windows_a_day = sum(
        times.schedule.cron.starts_a_day
        for timeline in cache.calendar.queues.values()
        for times, _ in timeline.recurring.values()
        if times.schedule.cron
    )
    return min(max(MOST_WINDOWS_SEARCHED / (windows_a_day or 1) * DAY, LEAST_REACH), YEAR)


def _within_limits(limits: Limits, start: float, length: float, last: float) -> float | None:
    """The first time from `start` to `last` at which the limits leave room for so long."""
    for stride in (0, *STRIDES):
        end = min(start + stride, last)
        for excess in sorted(limits.excesses([(start, end + length)]), key=_START):
            if excess.start < start + length:
                start = max(start, excess.end)
        if start <= end:
            return start
        if end == last:
            break
    return None


def _on_nodes(fit: Fit, start: float, length: float, last: float) -> float | None:
    """The first time from `start` at which each task by itself has room for so long."""
    for sites in fit.tasks:
        if sites.slots < sites.task.replicas:
            return None
        everywhere = [*sites.by_name.values()]
        # Where few slots are spare, a sample of the nodes rules most times out at a fraction of the cost.
        for among in (everywhere[::SAMPLE_STEP], everywhere):
            for stride in STRIDES:
                end = min(start + stride, last)
                if (found := _sweep(sites, among, fit, start, length, end)) is not None:
                    break
                if end == last:
                    return None
                start = end
            else:
                return None
            start = found
    return start


def _sweep(
    sites: Sites, among: list[Site], fit: Fit, first: float, length: float, last: float
) -> float | None:
    """For each time from `first` to `last`, add up the slots that a span which begins then cannot have."""
    lost: dict[float, int] = defaultdict(int, {first: 0})
    before, end, on_node = length - INSTANT, last + length, fit.uses_on
    for site in among:
        if uses := on_node(site.name, first, end):
            for slots, spans in _losses(sites, site, uses):
                free_at = first
                for span in spans:
                    if (begins := span[0] - before) > free_at:
                        lost[free_at] -= slots
                        lost[begins] += slots
                    if span[1] > free_at:
                        free_at = span[1]
                lost[first] += slots
                lost[free_at] -= slots
    spare = sites.slots - sites.task.replicas
    for time in sorted(lost):
        if time <= last and (spare := spare - lost[time]) >= 0:
            return time
    return None


def _losses(
    sites: Sites, site: Site, uses: list[Use]
) -> Iterable[tuple[int, Iterable[tuple[float, ...] | Use]]]:
    """So many slots of the node, and the spans, in order, in which those are taken."""
    for use in uses:
        if sites.beside(site, use.amount):
            return _partly_taken(sites, site, uses)
    if len(uses) > 1:
        uses.sort(key=_START)
    return [(site.slots, uses)]


def _partly_taken(sites: Sites, site: Site, uses: list[Use]) -> Iterator[tuple[int, list[tuple[float, ...]]]]:
    parts = [(a, b, sites.beside(site, taken)) for (a, taken), (b, _) in pairwise(occupancy.steps(uses))]
    for fewer, more in pairwise(sorted({site.slots, *(part[2] for part in parts)})):
        yield more - fewer, [part for part in parts if part[2] <= fewer]
