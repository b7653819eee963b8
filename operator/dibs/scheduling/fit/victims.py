"""Which pods must go so that something more important fits."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from dibs.api import names
from dibs.model import Cache, Pod
from dibs.model.classes import Budget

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
    # The Eviction API refuses a pod that has two budgets.
    eligible = [pod for pod in pods if pod.priority < priority and sum(b.covers(pod) for b in budgets) < 2]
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


def beyond(budgets: Iterable[Budget | Allowance], pods: list[Pod]) -> set[str]:
    """The pods whose eviction, in this order, would break a budget."""
    return {pod.uid for budget in budgets for pod in [*filter(budget.covers, pods)][budget.allowed :]}


def may_preempt(cache: Cache, pod: Pod) -> bool:
    return cache.config.preemption_enabled and pod.spec.get("preemptionPolicy") != "Never"
