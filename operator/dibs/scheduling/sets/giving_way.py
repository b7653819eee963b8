"""A member of a gang that is too big for today's nodes keeps its room only while nobody else wants it.

Its holds have a low priority, so most pods simply preempt them. This is for those that cannot.
"""

from dibs.model import Cache, ReservationInfo
from dibs.scheduling import membership
from dibs.scheduling.actions import Delete
from dibs.scheduling.context import Context
from dibs.scheduling.fit import node_rules, resources


def advance(cache: Cache, info: ReservationInfo, ctx: Context) -> Delete | None:
    member, node = info.reservation, info.node
    if node is None or not info.holds or not membership.in_too_big_gang(cache, member):
        return None
    # Members go in the order of their names, and only as many as it takes.
    siblings, pods = cache.reservations.members[member.set], resources.occupants(cache, node)
    holds = [pod for pod in pods if pod.role and pod.holder in siblings]
    if member.name != min(siblings[pod.holder].name for pod in holds):
        return None
    others = [pod for pod in pods if pod not in holds]
    for key in cache.pods.unschedulable:
        alike = cache.pods.unschedulable[key].values()
        first = next(iter(alike))
        if first.priority <= info.holds[0].priority or resources.shortage(node, others, first.requests):
            continue
        if resources.shortage(node, pods, first.requests) and not all(
            node_rules.unfit_reason(p, node) for p in alike
        ):
            return Delete(info.holds[0], yields=True)
    return None
