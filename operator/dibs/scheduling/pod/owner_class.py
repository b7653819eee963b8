"""Which new pod gets the class dibs-owner.

The pod may need no more than is reserved of any resource that the reservation names, and no device that the
reservation lacks. A pod that names the class itself gets its own class back, or the default one, and is
refused while dibs is down. The pods of a Kueue Job can get the class, as Kueue ranks a Job by its template.
"""

from collections.abc import Iterator

from dibs.api import names
from dibs.model import Cache, Pod, Reservation, ReservationInfo, reservation_info
from dibs.scheduling.fit import resources
from dibs.scheduling.pod import eligibility, routing, schedule, successors
from dibs.scheduling.pod.schedule import Others
from dibs.scheduling.protection import denials


def granted_by(
    cache: Cache, pod: Pod, others: Others, now: float, first_choice: str = ""
) -> Reservation | None:
    """The reservation that gives the pod the class, if any. It is routed to `first_choice`."""
    if pod.priority >= names.HIGHEST_PRIORITY or pod.ignored or denials.ranked_by_kueue(pod):
        return None
    classes = [[cache.reservations[first_choice]]] if first_choice else schedule.classes_of(cache, pod)
    protecting = [members for members in classes if cache.config.protects(members[0])]
    for info, unfit_reason, _ in routing.candidates(cache, pod, protecting, others, now):
        if unfit_reason or not cache.config.protects(info.reservation):
            continue
        earlier = [*info.owners, *info.ahead_of(pod, others(info.reservation.uid))]
        if resources.covers(cache.amount(info.reservation), [pod, *filter(_takes_protected_room, earlier)]):
            return info.reservation
    if member := successors.awaited(cache, pod, protecting, others):
        return member
    for info in _awaited(cache, pod) if pod.requires_reservation else ():
        if (
            cache.config.protects(info.reservation)
            and resources.covers(cache.amount(info.reservation), [pod])
            and not eligibility.refusal(cache, info, pod, None)
        ):
            return info.reservation
    return None


def _takes_protected_room(owner: Pod) -> bool:
    """A pod that has yet to be bound is taken to get the class too."""
    return not owner.leaving and (owner.protected or not owner.holder)


def _awaited(cache: Cache, pod: Pod) -> Iterator[ReservationInfo]:
    """One of each kind of reservation that the pod owns, with the members that a set has yet to make."""
    for members in schedule.classes_of(cache, pod):
        yield cache.info(members[0].uid)
    for uid in cache.sets.scheduled.reservations_of(pod):
        for member in (task.member for task in cache.sets[uid].tasks):
            if any(rule.matches(pod) for rule in member.rules):
                yield reservation_info.derive(member, cache.amount(member), [], cache.nodes, [])
