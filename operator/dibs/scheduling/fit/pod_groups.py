"""What its PodGroup means for a pod. One that is no gang means nothing.

All pods of a gang go the way of its first, which comes to dibs if it waits for a reservation, or if its
reservations have room for minCount pods like it. Until a gang can join, each pod says what it lacks.

- A gang that was left to kube-scheduler and finds no room joins once all fit, unprotected. So does a pod that
  misses the webhook.
- If the reservations have too little room after all and no pod waits for one, each pod gets a stand-in, and
  none is bound until minCount stand-ins have room. Those that have room keep it meanwhile.
- Once the gang has started, later pods join one by one. If one pod's handover fails, the others start and
  that one tries again.
- The pods of a group that does not exist, or that dibs cannot serve, get the Event Declined if kube-scheduler
  finds no room.
"""

from dibs.api import names
from dibs.model import Cache, PendingPod, Pod, Store, pod_groups
from dibs.model.pod_groups import Policy, Source


def store_of(cache: Cache, pod: Pod) -> Store[Source]:
    return cache.group_workloads if pod_groups.part_of(pod.group) else cache.pod_groups


def _policy(cache: Cache, pod: Pod) -> Policy | None:
    source = store_of(cache, pod).get(pod_groups.source_of(pod.group))
    return source.policies.get(pod_groups.part_of(pod.group)) if source else None


def declined(cache: Cache, pod: Pod) -> str:
    if not pod.group:
        return ""
    name = pod.group.partition("/")[2].rstrip("/")
    if (policy := _policy(cache, pod)) is None:
        return f"its pod group {name} {'does not exist' if store_of(cache, pod).listed else 'cannot be read'}"
    if policy.unsupported:
        return f"its pod group {name} has {policy.unsupported}, which only kube-scheduler can honour"
    return ""


def min_count(cache: Cache, pod: Pod) -> int:
    """How many pods start together. More than one only in a gang."""
    policy = _policy(cache, pod) if pod.group else None
    return policy.min_count if policy else 1


def fellows(cache: Cache, pod: Pod) -> list[Pod]:
    """The other pods of its gang, but for those that are on their way out."""
    if min_count(cache, pod) <= 1:
        return []
    near = cache.pods.of_group[pod_groups.source_of(pod.group)].values()
    return [other for other in near if other.group == pod.group and other.uid != pod.uid]


def has_routed_fellow(cache: Cache, pod: Pod) -> bool:
    return any(names.ROUTED in other.labels for other in fellows(cache, pod))


def missing(cache: Cache, pod: Pod) -> int:
    """How many pods of its gang, with this one, need a node before any of them may be bound."""
    placed = (other.node or other.uid in cache.assumed.holder_of for other in fellows(cache, pod))
    return min_count(cache, pod) - sum(map(bool, placed))


def waiting_fellows(cache: Cache, pod: Pod) -> list[PendingPod]:
    unplaced = (other.uid for other in fellows(cache, pod) if other.uid not in cache.assumed.holder_of)
    return list(filter(None, map(cache.pods.waiting.get, unplaced)))


def lacks_stand_ins(cache: Cache, pod: Pod) -> bool:
    """Whether too few of its fellows have room, if this pod has."""
    own = (cache.pods.of_holder[other.uid].values() for other in waiting_fellows(cache, pod))
    return 1 + sum(any(each.node and not each.finished for each in pods) for pods in own) < missing(
        cache, pod
    )
