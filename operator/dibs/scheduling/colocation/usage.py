"""What the samples of one node add up to: the smoothed use of non-borrowers, and pressure.

In the moving average, the newest sample counts for half. A new owner counts at its requests until it has run
for a whole sample. Missing or stale metrics end pressure.
"""

from dataclasses import dataclass, field

from dibs.api.colocation import LENT, Colocation
from dibs.model import Amounts, Node, amounts
from dibs.model.samples import Samples
from dibs.scheduling.colocation.node_pods import NodePods

SUSTAINED_SAMPLES = 4


@dataclass(frozen=True)
class SmoothedUsage:
    at: float = 0
    before: float = 0  # when the sample before was taken
    use: Amounts = field(default_factory=dict)
    covered: frozenset[str] = frozenset()  # the owners whose use is in it
    sizes: dict[str, Amounts] = field(default_factory=dict)  # the use of borrowers and BE pods
    streaks: dict[str, int] = field(default_factory=dict)
    pressure: tuple[str, ...] = ()


def fresh(config: Colocation, at: float, now: float) -> bool:
    return abs(now - at) <= config.stale_seconds


def read(
    config: Colocation, old: SmoothedUsage, node: Node, here: NodePods, samples: Samples, now: float
) -> SmoothedUsage:
    """Each sample counts once, and as much as all before it. Stale ones leave nothing behind."""
    sample = samples.nodes.get(node.name)
    if sample is None or sample.at <= old.at or not fresh(config, sample.at, now):
        return old if fresh(config, old.at, now) else SmoothedUsage()
    measured = {
        pod.uid: found
        for pod in (*here.borrowers, *here.best_effort, *here.owners)
        if (found := samples.pods.get(pod.title)) and fresh(config, found.at, now)
    }
    uncovered = (pod for pod in here.owners if pod.uid in measured and pod.uid not in old.covered)
    newly = [pod for pod in uncovered if min(measured[pod.uid].since, sample.since) >= pod.bound_at]
    covered = frozenset(pod.uid for pod in here.owners if pod.uid in old.covered or pod in newly)
    apart = [*here.loans, *(pod.uid for pod in here.owners if pod.uid not in covered)]
    use = amounts.subtract(sample.use, amounts.total(measured[uid].use for uid in apart if uid in measured))
    if old.at:
        # An owner counted at its requests until now, so that is where the mean starts from.
        both = amounts.total([old.use, amounts.of(newly), use])
        use = {name: both.get(name, 0) // 2 for name in LENT}
    streaks, pressure = {}, []
    for name in LENT if config.on("Eviction") else ():
        mark, whole = getattr(config.watermarks, name), node.allocatable.get(name, 0)
        percent = 100 * sample.use.get(name, 0) / whole if whole else 0
        streaks[name] = old.streaks.get(name, 0) + 1 if percent >= mark.high else 0
        if streaks[name] >= SUSTAINED_SAMPLES or (name in old.pressure and percent > mark.low):
            pressure.append(name)
    sizes = {uid: each.use for uid, each in measured.items()}
    return SmoothedUsage(sample.at, old.at, use, covered, sizes, streaks, tuple(pressure))
