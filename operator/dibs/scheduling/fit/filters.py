"""Whether a pod may run on one node. Binding skips kube-scheduler's filters, so dibs has its own."""

from collections.abc import Container, Iterable

from dibs.api import limits, names
from dibs.model import Cache, Node, Pod, amounts
from dibs.scheduling.fit import node_rules, pod_affinity, pod_groups, reasons, volumes
from dibs.scheduling.fit.devices import filter as device_filter
from dibs.scheduling.fit.pod_affinity import PodAffinity
from dibs.scheduling.fit.reasons import UnfitReason
from dibs.scheduling.fit.spread import Placed, Spread


def declined(cache: Cache, pod: Pod) -> str:
    """Why dibs will not bind this pod anywhere, if so."""
    if pod.pending and pod.pending.spec_error:
        return pod.pending.spec_error
    if excess := limits.excess(pod.requests):
        return f"it requests {excess}"
    if cause := pod_groups.declined(cache, pod):
        return cause
    if pod.labels.get(names.OPERATING_MODE) == "Reservation":
        return f"label {names.OPERATING_MODE} is not supported: use a Reservation"
    return volumes.unsupported(cache, pod) or device_filter.declined(cache, pod)


class Filter:
    """Everything but amounts, for one pod and any number of nodes, for as long as the cache does not change.

    The holds of the holders in `own` do not stand in the pod's way. The pods in `future` count in its spread.
    """

    def __init__(self, cache: Cache, pod: Pod, own: Container[str], future: Iterable[Placed] = ()) -> None:
        self._cache, self._pod, self._own = cache, pod, own
        self._neighbours = PodAffinity(cache, pod, own)
        self.spread = Spread(cache, pod, future)

    def unfit_reason(self, node: Node) -> UnfitReason | None:
        return (
            node_rules.unfit_reason(self._pod, node)
            or _ports(self._cache, self._pod, node, self._own)
            or self._neighbours.unfit_reason(node)
            or self.spread.unfit_reason(node)
            or volumes.unfit_reason(self._cache, self._pod, node)
            or device_filter.by_node(self._cache, self._pod, node)
        )


def unfit_reason(cache: Cache, pod: Pod, node: Node, own: Container[str]) -> UnfitReason | None:
    return Filter(cache, pod, own).unfit_reason(node)


def _ports(cache: Cache, pod: Pod, node: Node, own: Container[str]) -> UnfitReason | None:
    for port in amounts.ports(pod.requests):
        for other in (*cache.pods.on_node[node.name].values(), *cache.assumed.on_node[node.name].values()):
            if pod_affinity.counts(other, pod, own) and amounts.clashes(port, other.requests):
                return reasons.beside(other, "with the host port in use", f"{port}, by ")
    return None
