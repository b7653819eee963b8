"""Hard topology spread constraints, by kube-scheduler's rules."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property, partial

import orjson

from dibs.api import Json, selectors
from dibs.api.selectors import Labels
from dibs.model import Cache, Node, Pod, terms
from dibs.scheduling.fit.reasons import UnfitReason

SKEWED = "ruled out by topology spread"

Placed = tuple[Labels, str]  # a pod's labels and its node


class Tally:
    """For one constraint: how many of the pods that it selects are in each domain."""

    def __init__(self, constraint: Json, pod: Pod, domains: Mapping[str, str], pods: list[Placed]) -> None:
        self._constraint, self._domains = constraint, domains
        self._selector = selector = terms.pod_selector(constraint, pod.labels)
        self._itself = selector is not None and selectors.matches(selector, pod.labels)
        self._running = dict.fromkeys(domains.values(), 0)
        for labels, node in pods if selector else ():
            if node in domains and selectors.matches(selector or (), labels):
                self._running[domains[node]] += 1
        self.reset()

    def reset(self) -> None:
        self._counts = dict(self._running)
        self._levels = Counter(self._counts.values())  # how many domains have each count

    def add(self, labels: Labels, node: Node, count: int) -> None:
        domain = self._domains.get(node.name)
        if domain is not None and self._selector is not None and selectors.matches(self._selector, labels):
            self._levels -= Counter([self._counts[domain]])
            self._counts[domain] += count
            self._levels[self._counts[domain]] += 1

    def unfit_reason(self, node: Node) -> UnfitReason | None:
        key, most = self._constraint["topologyKey"], self._constraint["maxSkew"]
        if (here := node.labels.get(key)) is None:
            return UnfitReason(SKEWED, f"the node has no label {key}")
        fewest = min(self._levels) if len(self._counts) >= (self._constraint.get("minDomains") or 1) else 0
        if (skew := self._counts.get(here, 0) + self._itself - fewest) > most:
            return UnfitReason(SKEWED, f"skew {skew} in {key}={here}, at most {most}", domain=(key, here))
        return None


class Spread:
    """The other pods are counted once, however many nodes are judged. At a `later` time, none of today's."""

    def __init__(self, cache: Cache, pod: Pod, future: Iterable[Placed] = (), later: bool = False) -> None:
        self._cache, self._pod, self._future, self._later = cache, pod, future, later
        stated = pod.spec.get("topologySpreadConstraints") or ()
        self._hard = [each for each in stated if each.get("whenUnsatisfiable") == "DoNotSchedule"]
        self.keys: list[str] = [each["topologyKey"] for each in self._hard]

    def unfit_reason(self, node: Node) -> UnfitReason | None:
        return next(filter(None, (each.unfit_reason(node) for each in self.tallies)), None)

    def add(self, pod: Pod, node: Node, count: int) -> None:
        """Count so many pods like this one on the node, until the next `reset`."""
        for tally in self.tallies if pod.namespace == self._pod.namespace else ():
            tally.add(pod.labels, node, count)

    def reset(self) -> None:
        for tally in self.tallies:
            tally.reset()

    @cached_property
    def tallies(self) -> list[Tally]:
        if not self._hard:
            return []
        others = () if self._later else self._cache.placed.in_namespace[self._pod.namespace].values()
        pods = [(pod.labels, pod.node) for pod in others if not pod.deleting and pod.uid != self._pod.uid]
        pods += self._future
        return [Tally(each, self._pod, self._domains(each), pods) for each in self._hard]

    def _domains(self, constraint: Json) -> Mapping[str, str]:
        """By node, for the nodes that the constraint counts."""
        spec = self._pod.spec
        policies = [constraint.get(key) for key in ("topologyKey", "nodeAffinityPolicy", "nodeTaintsPolicy")]
        reads = self.keys, policies, spec.get("nodeSelector"), terms.node_terms(spec), spec.get("tolerations")
        ask = partial(self._domain, constraint)
        return self._cache.scans.of(("spread", self._later, orjson.dumps(reads)), ask, at_once=True)

    def _domain(self, constraint: Json, node: Node) -> str | None:
        spec = self._pod.spec
        if not all(key in node.labels for key in self.keys):
            return None
        honours_affinity = constraint.get("nodeAffinityPolicy") != "Ignore"
        if honours_affinity and not terms.selects_node(spec, node.name, node.labels):
            return None
        taints = (node.recovered if self._later else node).taints
        honours_taints = constraint.get("nodeTaintsPolicy") == "Honor"
        if honours_taints and selectors.untolerated(taints, spec.get("tolerations") or ()):
            return None
        return node.labels[constraint["topologyKey"]]
