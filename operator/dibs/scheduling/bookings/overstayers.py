"""Pods that take a queue's limit although the calendar did not allow for them, and which must make way."""

from collections.abc import Container, Iterator
from functools import partial

from dibs.api import names
from dibs.model import Cache, Pod, ReservationSet, queues
from dibs.model.custom_resource import LATEST
from dibs.model.queues import Admission
from dibs.scheduling.preemption import victims
from dibs.scheduling.queues import running


def in_queue(cache: Cache, queue: str) -> list[Pod]:
    """Those that count against this queue."""
    return [pod for admission in _counted_in(cache, queue) for pod in _pods(cache, admission)]


def is_own(rsvset: ReservationSet, pod: Pod) -> bool:
    """Whether the pod is the set's own team's, which a set waits for and does not evict."""
    same_namespace = rsvset.labels.get(names.BOOKING_NAMESPACE, pod.namespace) == pod.namespace
    return not pod.membership or (pod.membership.queue == rsvset.queue and same_namespace)


def to_evict(cache: Cache, rsvset: ReservationSet, refused: Container[str]) -> list[Pod]:
    """The fewest of other teams' overstayers that leave a confirmed set its limits. None if all would not."""
    shortfall = cache.admissions.blocked.get(rsvset.uid, {})
    movable: dict[str, dict[str, Pod]] = {}
    for queue, _ in shortfall:
        overstaying = (each for each in _counted_in(cache, queue) if each.until == LATEST)
        pods = (pod for admission in overstaying for pod in _pods(cache, admission))
        movable[queue] = {
            pod.uid: pod
            for pod in pods
            if pod.membership and pod.membership.end and not is_own(rsvset, pod) and pod.uid not in refused
        }

    def enough_go(staying: list[Pod]) -> bool:
        kept = {pod.uid for pod in staying}
        for (queue, name), missing in shortfall.items():
            going = [pod for uid, pod in movable[queue].items() if uid not in kept]
            if running.amount(cache, going).get(name, 0) < missing:
                return False
        return True

    everyone = {uid: pod for pods in movable.values() for uid, pod in pods.items()}
    return victims.choose(everyone.values(), 2**31, enough_go) or []


def _counted_in(cache: Cache, queue: str) -> Iterator[Admission]:
    within = partial(queues.is_within, cache.queues)
    return (admission for admission in cache.admissions.unplanned if admission.counts_in(queue, within))


def _pods(cache: Cache, admission: Admission) -> Iterator[Pod]:
    return filter(None, map(cache.pods.get, admission.running.pods if admission.running else ()))
