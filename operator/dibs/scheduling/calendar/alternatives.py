"""The other ways to place a set, for a search that tries them all."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product

from dibs.api.booking import Nodes
from dibs.model.schedules import Span
from dibs.scheduling.calendar.fit import Fit
from dibs.scheduling.calendar.sites import Sites

# A task's members are distributed over its best nodes, up to so many, and in up to so many ways.
MOST_NODES, MOST_WAYS = 16, 200


def has_few_nodes(fit: Fit) -> bool:
    return any(len(sites.by_name) <= MOST_NODES for sites in fit.tasks)


def wishes(fit: Fit, span: Span, cost: Callable[[str], tuple[float, ...]]) -> Iterator[Nodes]:
    """Each way to give every task nodes that have room for it, cheap ones first. No pod rule is checked."""

    def ways(sites: Sites) -> Iterator[dict[str, int]]:
        slots = (
            (site.name, sites.throughout(site, fit.uses_on(site.name, *span))) for site in sites.in_order
        )
        usable = sorted(islice(((name, n) for name, n in slots if n), MOST_NODES), key=lambda p: cost(p[0]))
        return islice(_distributions(sites.task.replicas, usable), MOST_WAYS)

    names = [sites.task.name for sites in fit.tasks]
    return (dict(zip(names, counts, strict=True)) for counts in product(*map(ways, fit.tasks)))


def _distributions(members: int, slots: Sequence[tuple[str, int]]) -> Iterator[dict[str, int]]:
    if not members:
        yield {}
    elif members <= sum(most for _, most in slots):
        (name, most), *others = slots
        for here in range(min(most, members), -1, -1):
            for rest in _distributions(members - here, others):
                yield {name: here, **rest} if here else rest
