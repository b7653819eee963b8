"""What a reservation's queue means for it: whether it is admitted, on which nodes, at which priority."""

from dibs.api import Json
from dibs.api.selectors import Requirement
from dibs.model import (
    Cache,
    CustomResource,
    PendingPod,
    Reservation,
    amounts,
    queues,
    steering,
    terms,
)

GROUP_WEIGHT = 50


def usage(cache: Cache, reservation: Reservation, count: int = 1) -> amounts.Amounts:
    """How much of a queue's limit so many reservations like this one take."""
    return amounts.times({**cache.in_queue_terms(cache.amount(reservation)), "pods": amounts.ONE}, count)


def granted(cache: Cache, asker: CustomResource, wants: amounts.Amounts) -> bool:
    if not wants or not (asker.queue or cache.config.queue_required):
        return True
    admission = cache.admissions.granted.get(asker.uid)
    return admission is not None and admission.covers(asker.queue, wants)


def admitted(cache: Cache, reservation: Reservation) -> bool:
    """Whether it may take room up to its whole amount. A member's admission is a share of its set's."""
    unlimited = not (cache.config.queue_required or reservation.queue)
    return unlimited or granted(cache, reservation, usage(cache, reservation))


def affinity(cache: Cache, asker: CustomResource) -> Json:
    return queues.ancestors(cache.queues, asker.queue).affinity if asker.queue else {}


def max_priority(cache: Cache, asker: CustomResource) -> queues.PriorityLimit | None:
    return queues.ancestors(cache.queues, asker.queue).max_priority if asker.queue else None


def steer(cache: Cache, asker: CustomResource, pod: PendingPod) -> PendingPod:
    """The pod, with its queue's node groups as node affinity."""
    rules, needs = affinity(cache, asker), []
    for part, operator in (("nodeGroupAffinity", "In"), ("nodeGroupAntiAffinity", "NotIn")):
        if groups := (rules.get(part) or {}).get(terms.REQUIRED):
            needs.append(Requirement(cache.config.node_group_label, operator, tuple(groups)).raw())
        if groups := (rules.get(part) or {}).get(terms.PREFERRED):
            preferred = Requirement(cache.config.node_group_label, operator, tuple(groups)).raw()
            pod = steering.preferring(pod, {"matchExpressions": [preferred]}, GROUP_WEIGHT)
    return steering.narrowed(pod, [{"matchExpressions": needs}]) if needs else pod
