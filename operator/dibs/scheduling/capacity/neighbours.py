"""Anti-affinity between confirmed windows."""

from collections.abc import Iterator, Sequence

from dibs.model import Cache, Node, Pod, ReservationSet
from dibs.model.bookings.occupancy import YEAR
from dibs.model.custom_resource import LATEST
from dibs.model.schedules import Span, clipped
from dibs.scheduling.fit import gang

Label = tuple[str, str]


def repellents(
    cache: Cache, own: str, pods: Sequence[Pod], asking: ReservationSet | None = None
) -> list[tuple[str, Pod]]:
    """The templates of other confirmed sets that anti-affinity keeps from these pods, with their uids.

    The set that is `asking` has an entry on trial, and its spec is not stored yet.
    """
    others = cache.calendar.entries if any(pod.repels for pod in pods) else cache.calendar.repelling
    sets = (asking if asking and uid == asking.uid else cache.sets.get(uid) for uid in others if uid != own)
    return [
        (rsvset.uid, task.member.template)
        for rsvset in filter(None, sets)
        for task in rsvset.tasks
        if any(gang.repelling_keys(cache, pod, task.member.template) for pod in pods)
    ]


def too_close(cache: Cache, rsvset: ReservationSet, spans: Sequence[Span]) -> Iterator[str]:
    """The uids of the sets that are planned, in these spans, where anti-affinity keeps this one from them."""
    for task in rsvset.tasks if cache.calendar.repelling else ():
        for between, nodes in _stays(cache, rsvset, task.name):
            labels = {label for node in nodes for label in node.labels.items()}
            theirs = kept_from(cache, rsvset.uid, task.member.template, clipped(spans, *between))
            yield from (uid for uid, domains in theirs if not labels.isdisjoint(domains))


def kept_from(cache: Cache, own: str, pod: Pod, spans: Sequence[Span]) -> Iterator[tuple[str, set[Label]]]:
    """The confirmed sets that anti-affinity keeps from this pod, each with its domains in these spans."""
    calendar, timeline = cache.calendar, cache.calendar.everywhere.get("")
    if not (spans and timeline and (pod.repels or calendar.repelling)):
        return
    start, end = spans[0][0], spans[-1][1]
    meanwhile = {use.key for use in timeline.between(start, end, recurring=False)}
    meanwhile |= {uid for uid, _ in timeline.recurring}
    for uid in (meanwhile if pod.repels else meanwhile & calendar.repelling) - {own}:
        if (other := cache.sets.get(uid)) is None:
            continue
        times = calendar.entries[uid].times
        for task in other.tasks:
            keys = gang.repelling_keys(cache, pod, task.member.template)
            for (first, last), nodes in _stays(cache, other, task.name) if keys else ():
                first = max(first, start)
                last = min(last, end, first + YEAR if times.recurs else LATEST)
                if any(clipped(spans, *span) for span in times.spans(first, last)):
                    yield uid, {label for node in nodes for label in gang.domain_of(node, keys)}


def _stays(cache: Cache, rsvset: ReservationSet, task: str) -> Iterator[tuple[Span, list[Node]]]:
    """Between which times the task is planned on which nodes."""
    plan = (rsvset.confirmation and rsvset.confirmation.plan) or []
    for (start, nodes), (end, _) in zip(plan, [*plan[1:], (LATEST, {})], strict=False):
        yield (start, end), [*filter(None, map(cache.nodes.get, nodes.get(task, ())))]
