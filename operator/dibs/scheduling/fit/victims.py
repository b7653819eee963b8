"""Which pods must go so that something more important fits."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from dibs.api import names
from dibs.model import Cache, Pod
from dibs.model.classes import Budget
from dibs.model.pods import Health

ANY_PRIORITY = 2**31


class Allowance(NamedTuple):
    """How many of some pods may go. Unlike with budgets, a pod may be under several."""

    covers: Callable[[Pod], bool]
    allowed: int


def shielded(pod: Pod) -> bool:
    labels = pod.labels
    return labels.get(names.DISABLE_PREEMPTIBLE) == "true" or labels.get(names.QUOTA_PREEMPTIBLE) == "false"


def choose(
    pods: Collection[Pod],
    priority: int,
    fits: Callable[[list[Pod]], bool],
    budgets: Collection[Budget] = (),
    allowances: Collection[Allowance] = (),
) -> list[Pod] | None:
    """The victims among `pods`, or None if there is no way. `fits` tells whether these may all stay.

    As in kube-scheduler, all of lower priority are taken out, and as many as possible put back: first
    those that a budget cannot spare, then the more important, those without notice, the smaller and the
    older. Unlike there, no budget is ever broken.
    """
    eligible = [pod for pod in pods if pod.priority < priority and not has_two_budgets(budgets, pod)]
    out = {pod.uid for pod in eligible}
    staying = [pod for pod in pods if pod.uid not in out]
    if not fits(staying):
        return None
    largest = {
        name: max(p.requests.get(name, 0) for p in eligible) for pod in eligible for name in pod.requests
    }

    def dispensable(pod: Pod) -> tuple[int, bool, float, float, str]:
        size = sum(value / largest[name] for name, value in pod.requests.items())
        return pod.priority, not pod.leave_by, -size, -(pod.bound_at or pod.created), pod.uid

    eligible.sort(key=dispensable)
    bounds: list[Budget | Allowance] = [*budgets, *allowances]
    needed = beyond(bounds, eligible)
    victims: list[Pod] = []
    for pod in sorted(eligible, key=lambda pod: (pod.uid in needed, dispensable(pod)), reverse=True):
        (staying if fits([*staying, pod]) else victims).append(pod)
    return None if beyond(bounds, victims) else sorted(victims, key=dispensable)


def beyond(bounds: Collection[Budget | Allowance], pods: list[Pod]) -> set[str]:
    """The pods whose eviction, in this order, the Eviction API would refuse or an allowance forbids."""
    refused = {pod.uid for pod in pods if has_two_budgets(bounds, pod)}
    rest = [pod for pod in pods if pod.uid not in refused]
    return refused | {pod.uid for bound in bounds for pod in [*filter(bound.covers, rest)][bound.allowed :]}


def has_two_budgets(bounds: Collection[Budget | Allowance], pod: Pod) -> bool:
    """The Eviction API refuses such a pod once it has started, whatever the budgets allow."""
    if len(bounds) < 2 or pod.health is Health.STARTING:
        return False
    return sum(isinstance(bound, Budget) and bound.selects(pod) for bound in bounds) > 1


def may_preempt(cache: Cache, pod: Pod) -> bool:
    return cache.config.preemption_enabled and pod.spec.get("preemptionPolicy") != "Never"
