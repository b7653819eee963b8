"""A new pod of a workload that a Booking starts waits for the room of an owner that is stopping.

A retry, or a Job that is applied again, comes before the old pod has gone. Left to kube-scheduler, it would
be unprotected, and might run outside while its booking idles.
"""

from collections.abc import Callable, Collection, Iterable, Sequence

from dibs.model import Cache, Pod, Reservation
from dibs.scheduling.fit import resources
from dibs.scheduling.pod import eligibility


def awaited(
    cache: Cache, pod: Pod, classes: Iterable[Sequence[Reservation]], others: Callable[[str], Collection[Pod]]
) -> Reservation | None:
    """A member among the pod's `classes` that has room for it once its stopping owners have gone."""
    for members in classes:
        rsvset = cache.sets.get(members[0].set)
        for member in members if rsvset and rsvset.starts_workload and not rsvset.once else ():
            info = cache.info(member.uid)
            staying = [owner for owner in info.owners if not owner.leaving]
            if len(staying) == len(info.owners) or not (member.live and info.node):
                continue
            earlier = [*staying, *info.ahead_of(pod, others(member.uid))]
            if resources.covers(info.amount, [pod, *earlier]) and not (
                eligibility.refusal(cache, info, pod, info.node.labels)
                or eligibility.overflow(info.emptied(), pod, earlier)
            ):
                return member
    return None
