"""Routed pods that are not bound yet. Counting them keeps a burst from all being sent to one slot."""

import math
from dataclasses import dataclass

from dibs.model.cache import Cache
from dibs.model.index import Index
from dibs.model.pods import Pod

# A pod that does not show up in this time was refused after the webhook saw it.
UNSEEN_SECONDS = 3
SEEN_SECONDS = 30


@dataclass(slots=True)
class RoutedPod:
    reservation: str
    pod: Pod
    until: float


def gated(pod: Pod) -> bool:
    return bool(pod.spec.get("schedulingGates"))


def _tried_again(pod: Pod, earlier: Pod) -> bool:
    """Whether these are two tries at creating one pod."""
    return bool(pod.name) and pod.name == earlier.name and pod.namespace == earlier.namespace


class RoutedPods:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._routed: dict[str, RoutedPod] = {}
        self._by_reservation: Index[str, RoutedPod] = Index()

    def add(self, routing_id: str, reservation: str, pod: Pod, now: float) -> None:
        if routing_id in self._routed:
            self._drop(routing_id)
        # A StatefulSet tries many times a second to create a pod that is refused after the webhook.
        expected = self._by_reservation[reservation].items() if pod.name else ()
        for earlier_try in [key for key, each in expected if _tried_again(pod, each.pod)]:
            self._drop(earlier_try)
        self._routed[routing_id] = RoutedPod(reservation, pod, now + UNSEEN_SECONDS)
        self._by_reservation.add(reservation, routing_id, self._routed[routing_id])

    def follow(self, old: Pod | None, new: Pod | None, now: float) -> None:
        """Count a routed pod for as long as it waits."""
        seen = old or new
        if not (seen and seen.pending and (routed_pod := self._routed.get(seen.pending.routing_id))):
            return
        if new is None or new.node or new.deleting:
            self._drop(seen.pending.routing_id)
        elif old is None or gated(old):
            routed_pod.pod, routed_pod.until = new, math.inf if gated(new) else now + SEEN_SECONDS

    def expire(self, now: float) -> None:
        for routing_id in [key for key, each in self._routed.items() if each.until <= now]:
            self._drop(routing_id)

    def ahead_of(self, pod: Pod, reservation: str, now: float) -> list[Pod]:
        """Who is on the way in. A gated pod uses nothing, so it counts only against other gated ones."""
        assumed = self._cache.assumed
        ahead: list[Pod] = [*assumed.by_holder[reservation].values()]
        for each in self._by_reservation[reservation].values():
            other = each.pod
            waits = now < each.until and other.uid not in assumed.holder_of
            if waits and (gated(pod) or not gated(other)) and not _tried_again(pod, other):
                ahead.append(other)
        return ahead

    def _drop(self, routing_id: str) -> None:
        self._by_reservation.remove(self._routed.pop(routing_id).reservation, routing_id)
