"""The pods that a new request could not evict. Unbooked room that they take is only tentatively free."""

from dibs.model import Cache
from dibs.model.bookings.occupancy import Use
from dibs.scheduling.capacity import tenants
from dibs.scheduling.drain import eviction
from dibs.scheduling.drain.eviction import Rule


def rules(cache: Cache, now: float) -> list[Rule]:
    """The different rules of the queues in which teams book, for a request that is made now."""
    booking = (queue.name for queue in cache.queues.values() if queue.namespaces)
    of_queues = (eviction.for_request(cache, name, now, now) for name in booking)
    return list({(rule.highest, rule.highest_latecomer): rule for rule in of_queues}.values())


def uses(cache: Cache, node: str, among: list[Rule], now: float) -> list[Use]:
    """What the pods take of the node that any of these rules spares, as all teams read the same figure."""
    if not (among and (census := tenants.censuses(cache).get(node))):
        return []
    spares_all = any(rule.spares_all_bound_by(census.last_bound) for rule in among)
    weighed = tenants.among(cache, node, census.special if spares_all else census.pods, now)
    spared = (t.use for t in weighed if not all(rule.allows_once_unreserved(t.pod) for rule in among))
    return [*(census.lasting if spares_all else ()), *spared]
