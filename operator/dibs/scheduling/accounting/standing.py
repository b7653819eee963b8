"""The limits that a team is shown. They name no queue but its own and that queue's ancestors."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from dibs.api import quantities
from dibs.api.standing import AmountLimit, Limits
from dibs.model import Cache, Queue, amounts, queues
from dibs.scheduling.admission import admit
from dibs.scheduling.drain import eviction

NO_QUEUE = Limits(message="No ReservationQueue lists this namespace, so it cannot book")
SEVERAL_QUEUES = Limits(message="More than one ReservationQueue lists this namespace, so it cannot book")


def queues_by_namespace(cache: Cache) -> dict[str, list[str]]:
    listing = defaultdict(list)
    for name, queue in cache.queues.items():
        for namespace in set(queue.namespaces):
            listing[namespace].append(name)
    return listing


def limits(cache: Cache, listing: Sequence[str]) -> Limits:
    """For a namespace that these queues list."""
    if len(listing) != 1:
        return SEVERAL_QUEUES if listing else NO_QUEUE
    line = queues.ancestors(cache.queues, name := listing[0])
    _, message = admit.broken(name, line) or (None, None)
    return Limits(
        queue=name,
        message=message,
        amounts=[limit for queue in line.queues for limit in _amounts(queue)] or None,
        max_duration_seconds=_shortest(queue.max_duration for queue in line.queues),
        max_advance_seconds=_shortest(queue.max_advance for queue in line.queues),
        max_priority=line.max_priority.priority if line.max_priority else None,
        at_end="Evict" if line.evicts else None,
        evict=eviction.evict_mode(cache, name),
        reclaim_within_seconds=int(line.reclaim_within) if line.reclaim_within else None,
    )


def _amounts(queue: Queue) -> Iterable[AmountLimit]:
    admitted = amounts.parse(queue.status.admitted)
    for resource, limit in amounts.render(queue.limit).items():
        taken = quantities.show(resource, admitted.get(resource, 0))
        yield AmountLimit(queue=queue.name, resource=resource, limit=limit, admitted=taken)


def _shortest(lengths: Iterable[float | None]) -> int | None:
    return min((int(seconds) for seconds in lengths if seconds is not None), default=None)
