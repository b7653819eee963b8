"""Pods that take a queue's limit although the calendar did not allow for them, when a confirmed set needs it.

A set waits for its own team's pods. It evicts other teams' overstayers as far as its queue's spec.evict
covers them, and starts without those that stay.

Pods with a shield label are evicted last. Overstayers keep another team from booking only if that team's
spec.evict does not cover them, or if a PodDisruptionBudget or a grace period over 5 minutes may keep them
running. Where a window has started beside one, dibs goes on trying to evict it, and its own team gets no
more.
"""

from collections.abc import Container, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from dibs.api import names
from dibs.model import Amounts, Cache, Pod, ReservationSet, queues
from dibs.model.custom_resource import LATEST
from dibs.model.queues import Admission, Shortfall
from dibs.scheduling.capacity import until
from dibs.scheduling.drain import eviction
from dibs.scheduling.fit import victims
from dibs.scheduling.protection import lapses
from dibs.scheduling.queues import running


class Verdict(NamedTuple):
    waits_for: tuple[str, str] | None  # a queue and a resource
    to_free: Shortfall


def in_queue(cache: Cache, queue: str, unplanned: Iterable[Admission]) -> dict[str, bool]:
    """The uids of the pods that count against this queue, each with whether it overstays a window."""
    within = partial(queues.is_within, cache.queues)
    return {
        uid: _overstays(admission)
        for admission in unplanned
        if admission.running and admission.counts_in(queue, within)
        for uid in admission.running.pods
        if uid in cache.pods
    }


def _overstays(admission: Admission) -> bool:
    return admission.until == LATEST and not (admission.running and admission.running.ordinary)


def pods_in(cache: Cache, queue: str) -> list[Pod]:
    return [cache.pods[uid] for uid in in_queue(cache, queue, cache.admissions.unplanned)]


def is_own(cache: Cache, rsvset: ReservationSet, pod: Pod) -> bool:
    """Whether the pod is of the set's own team: a Booking's namespace, or any other set's queue."""
    if rsvset.booking:
        return pod.namespace == rsvset.labels.get(names.BOOKING_NAMESPACE)
    return lapses.queue_of(cache, pod) == rsvset.queue


def _evictable(cache: Cache, rsvset: ReservationSet, pods: Mapping[str, bool]) -> list[Pod]:
    overstaying = (cache.pods[uid] for uid, overstays in pods.items() if overstays)
    return [pod for pod in overstaying if not pod.deleting and _may_evict(cache, rsvset, pod)]


def _may_evict(cache: Cache, rsvset: ReservationSet, pod: Pod) -> bool:
    return not is_own(cache, rsvset, pod) and eviction.for_window(cache, rsvset, LATEST).covers_kind(pod)


def giving_way(cache: Cache, rsvset: ReservationSet) -> set[str]:
    """The keys of the admissions that do not count against this set, as it would evict their pods at once."""

    def gives_way(pod: Pod | None) -> bool:
        return pod is None or (_may_evict(cache, rsvset, pod) and not until.may_stay(cache, pod))

    return {
        queues.OUTSIDE + cache.pods[pods[0]].owner_group
        for admission in cache.admissions.unplanned
        if _overstays(admission) and admission.running and (pods := admission.running.pods)[0] in cache.pods
        if all(gives_way(cache.pods.get(uid)) for uid in pods)
    }


def judge(
    cache: Cache,
    rsvset: ReservationSet,
    more: Amounts,
    admitted: Mapping[str, Amounts],
    unplanned: list[Admission],
) -> Verdict:
    """For a confirmed set that wants `more` than it has. One that has all only retries refused evictions."""
    waits_for, to_free, refused = None, {}, cache.admissions.unevictable
    for queue in queues.ancestors(cache.queues, rsvset.queue).queues:
        taken = admitted.get(queue.name, {})
        for name, limit in sorted(queue.limit.items()):
            if (excess := taken.get(name, 0) + more.get(name, 0) - limit) <= 0:
                continue
            here = in_queue(cache, queue.name, unplanned)
            others = [cache.pods[uid] for uid in here if not is_own(cache, rsvset, cache.pods[uid])]
            movable = [pod for pod in _evictable(cache, rsvset, here) if name in more or pod.uid in refused]
            of_all, of_others, of_movable, of_untried = (
                running.amount(cache, pods).get(name, 0)
                for pods in (
                    [cache.pods[uid] for uid in here],
                    others,
                    movable,
                    [p for p in movable if p.uid not in refused],
                )
            )
            # Whatever else passes the limit was confirmed before it was lowered, which takes nothing away.
            if name in more and of_all > of_others and excess > of_others:
                return Verdict((queue.name, name), {})
            if of_movable:
                to_free[queue.name, name] = min(excess, of_movable)
            if of_untried:
                waits_for = waits_for or (queue.name, name)
    return Verdict(waits_for, to_free)


def to_evict(cache: Cache, rsvset: ReservationSet, refused: Container[str]) -> list[Pod]:
    """The fewest overstayers that free what the set needs, shielded ones last, or else one that can go."""
    to_free, admissions = cache.admissions.to_free.get(rsvset.uid, {}), cache.admissions
    movable = {
        queue: {
            pod.uid: pod
            for pod in _evictable(cache, rsvset, in_queue(cache, queue, admissions.unplanned))
            if pod.uid not in refused
            and (rsvset.uid in admissions.waits or pod.uid in admissions.unevictable)
        }
        for queue, _ in to_free
    }

    def frees_enough(spared: Container[str], staying: list[Pod]) -> bool:
        kept = {pod.uid for pod in staying}
        for (queue, name), missing in to_free.items():
            going = [pod for uid, pod in movable[queue].items() if uid not in kept and uid not in spared]
            if running.amount(cache, going).get(name, 0) < missing:
                return False
        return True

    everyone = {uid: pod for pods in movable.values() for uid, pod in pods.items()}
    for spared in ({uid for uid, pod in everyone.items() if victims.shielded(pod)}, set()):
        among = [pod for uid, pod in everyone.items() if uid not in spared]
        if (chosen := victims.choose(among, victims.ANY_PRIORITY, partial(frees_enough, spared))) is not None:
            return chosen
    return [
        pod
        for (queue, name) in to_free
        for pod in movable[queue].values()
        if running.amount(cache, [pod]).get(name)
    ][:1]
