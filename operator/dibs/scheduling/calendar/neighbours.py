"""Anti-affinity between confirmed windows."""

from collections.abc import Iterator, Sequence

from dibs.model import Cache, Pod, ReservationSet
from dibs.model.custom_resource import LATEST
from dibs.model.schedules import Span, clipped
from dibs.scheduling.fit import gang

_Stay = tuple[Span, set[tuple[str, str]]]  # between which times a task is in which domains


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
    calendar = cache.calendar
    if not (spans and calendar.repelling and (timeline := calendar.everywhere.get(""))):
        return
    meanwhile = {use.key for use in timeline.between(spans[0][0], spans[-1][1], recurring=False)}
    meanwhile |= {uid for uid, _ in timeline.recurring}
    if rsvset.uid not in calendar.repelling:
        meanwhile &= calendar.repelling
    for uid in meanwhile - {rsvset.uid}:
        if (other := cache.sets.get(uid)) and _meet(cache, rsvset, other, spans):
            yield uid


def _meet(cache: Cache, rsvset: ReservationSet, other: ReservationSet, spans: Sequence[Span]) -> bool:
    times = cache.calendar.entries[other.uid].times
    shared = (
        (max(own[0], its[0], spans[0][0]), min(own[1], its[1], spans[-1][1]))
        for task in rsvset.tasks
        for other_task in other.tasks
        if (keys := gang.repelling_keys(cache, task.member.template, other_task.member.template))
        for own, own_domains in _stays(cache, rsvset, task.name, keys)
        for its, its_domains in _stays(cache, other, other_task.name, keys)
        if not own_domains.isdisjoint(its_domains)
    )
    return any(clipped(spans, *span) for between in shared for span in times.spans(*between))


def _stays(cache: Cache, rsvset: ReservationSet, task: str, keys: set[str]) -> Iterator[_Stay]:
    plan = (rsvset.confirmation and rsvset.confirmation.plan) or []
    for (start, nodes), (end, _) in zip(plan, [*plan[1:], (LATEST, {})], strict=False):
        present = filter(None, map(cache.nodes.get, nodes.get(task, ())))
        yield (start, end), {label for node in present for label in gang.domain_of(node, keys)}
