"""Taking lent room back: for an owner, and under pressure. An allocatable that merely falls evicts nobody.

The largest victim is so by request when an owner comes, and by measured use under pressure, where dibs waits
for a whole new sample after each has gone. Each gets the Event Evicted. DaemonSet, static and system pods are
passed over, and so are pods that use none of what is under pressure. Without metrics, dibs takes back at most
ratio x the room that the owner took. If the owner needs all its memory at once, the kubelet or the kernel
ends a borrower first, as that has no memory request.
"""

from collections.abc import Collection
from dataclasses import dataclass

from dibs.api.colocation import LENT, Colocation
from dibs.model import Amounts, Pod, amounts
from dibs.model.offers import Offer
from dibs.scheduling.colocation import allocatable, node_pods
from dibs.scheduling.colocation.node_pods import NodePods
from dibs.scheduling.colocation.usage import SmoothedUsage

# kube-scheduler may still place a borrower by the old allocatable.
SETTLE_SECONDS = 10
# A new leader takes back for the owners that came within this time, in case the last one had not.
RECENT_SECONDS = 120


@dataclass(frozen=True)
class Reclaim:
    owners: frozenset[str]
    idle: Amounts
    ceiling: Amounts | None = None  # what borrowers may keep, while room is being taken back
    until: float = 0

    @property
    def record(self) -> tuple[float, Amounts] | None:
        """When it began, and its ceiling, for the node's annotation."""
        return None if self.ceiling is None else (round(self.until - SETTLE_SECONDS, 3), self.ceiling)


def resume(offer: Offer | None, here: NodePods, now: float) -> Reclaim:
    """Where the last leader left off, so that no owner's room is taken back twice."""
    since = now - RECENT_SECONDS
    if offer and offer.recalled > since:
        known = frozenset(pod.uid for pod in here.owners if pod.bound_at <= offer.recalled)
        return Reclaim(known, here.idle, offer.ceiling, offer.recalled + SETTLE_SECONDS)
    return Reclaim(frozenset(pod.uid for pod in here.owners if pod.bound_at < since), here.idle)


def update(
    config: Colocation, old: Reclaim, here: NodePods, smoothed: SmoothedUsage, lendable: Amounts, now: float
) -> Reclaim:
    owners = frozenset(pod.uid for pod in here.owners)
    ceiling_now = None if old.ceiling is None else amounts.max_each(old.ceiling, lendable)
    if arrived := [pod for pod in here.owners if pod.uid not in old.owners]:
        ceiling = lendable
        if not (smoothed.at and here.loans.keys() <= smoothed.sizes.keys()):
            # The allocatable may be low for want of metrics, so take back no more than the owners took.
            took = amounts.max_each(amounts.of(arrived), amounts.subtract(old.idle, here.idle))
            had = here.lent if ceiling_now is None else amounts.min_each(here.lent, ceiling_now)
            ceiling = amounts.max_each(lendable, amounts.subtract(had, allocatable.share(config, took)))
        return Reclaim(owners, here.idle, ceiling, now + SETTLE_SECONDS)
    if ceiling_now is not None and (now < old.until or amounts.subtract(here.lent, ceiling_now)):
        return Reclaim(owners, here.idle, ceiling_now, old.until)
    return Reclaim(owners, here.idle)


def beyond(ceiling: Amounts, here: NodePods, unevictable: Collection[str]) -> Pod | None:
    """The next borrower to go for an owner."""
    excess = amounts.subtract(here.lent, ceiling)
    helpful = [pod for pod in here.borrowers if amounts.min_each(here.loans[pod.uid], excess)]
    return _first(helpful, here.loans, excess, unevictable)


def under_pressure(smoothed: SmoothedUsage, here: NodePods, unevictable: Collection[str]) -> Pod | None:
    idle = {uid for uid, use in smoothed.sizes.items() if not any(map(use.get, smoothed.pressure))}
    pods = [pod for pod in (*here.borrowers, *here.best_effort) if pod.uid not in idle]
    sizes = {pod.uid: pod.requests for pod in pods} | here.loans | smoothed.sizes
    return _first(pods, sizes, smoothed.pressure, unevictable)


def _first(
    pods: list[Pod], sizes: dict[str, Amounts], short: Collection[str], unevictable: Collection[str]
) -> Pod | None:
    """Lowest priority first, then the largest in what is short."""
    return min(
        (pod for pod in pods if node_pods.evictable(pod) and pod.uid not in unevictable),
        key=lambda pod: (pod.priority, [-sizes[pod.uid].get(n, 0) for n in LENT if n in short], pod.title),
        default=None,
    )
