"""Pod affinity and anti-affinity, by kube-scheduler's rules."""

from collections.abc import Container, Iterable, Iterator
from functools import cached_property

from dibs.model import Cache, Node, Pod, terms
from dibs.model.assumed import ANY_NAMESPACE
from dibs.model.pods import selected
from dibs.model.terms import Term
from dibs.scheduling.fit import reasons
from dibs.scheduling.fit.reasons import UnfitReason

REPELLED = "ruled out by another pod's anti-affinity"

Domains = dict[str, dict[str, Pod]]  # by a topology key and its value: a pod there


class PodAffinity:
    """The other pods are gone through once, however many nodes are judged."""

    def __init__(self, cache: Cache, pod: Pod, own: Container[str]) -> None:
        self._cache, self._pod, self._own = cache, pod, own

    def unfit_reason(self, node: Node) -> UnfitReason | None:
        return (
            self.repelled(node)
            or _within(self._avoided, node, "ruled out by the pod's anti-affinity")
            or self.not_attracted(node)
        )

    def repelled(self, node: Node) -> UnfitReason | None:
        return _within(self._repelling, node, REPELLED)

    @cached_property
    def _repelling(self) -> Domains:
        cache, pod = self._cache, self._pod
        return self._domains(
            (term.topology_key, other)
            for namespace in (pod.namespace, ANY_NAMESPACE)
            for other in cache.placed.repelling[namespace].values()
            if counts(other, pod, self._own)
            for term in other.repels
            if _matches(cache, term, pod)
        )

    @cached_property
    def _avoided(self) -> Domains:
        return self._domains(
            (term.topology_key, other)
            for term in self._pod.repels
            for other in _selected(self._cache, term, self._pod, self._own)
        )

    @cached_property
    def _wanted(self) -> tuple[Term, ...]:
        return _affinity(self._pod)

    @cached_property
    def _attracting(self) -> Domains:
        partners = _partners(self._cache, self._pod, self._wanted, self._own)
        return self._domains((term.topology_key, other) for other in partners for term in self._wanted)

    def not_attracted(self, node: Node) -> UnfitReason | None:
        for key in (term.topology_key for term in self._wanted):
            if (here := node.labels.get(key)) is None:
                return UnfitReason("ruled out by the pod's affinity", f"the node has no label {key}")
            # The first pod of a group that attracts itself has nobody to be near.
            first = not self._attracting and all(_matches(self._cache, t, self._pod) for t in self._wanted)
            if not first and here not in self._attracting.get(key, ()):
                return UnfitReason(
                    "ruled out by the pod's affinity", f"no such pod in {key}={here}", domain=(key, here)
                )
        return None

    def _domains(self, pods: Iterable[tuple[str, Pod]]) -> Domains:
        found: Domains = {}
        for key, pod in pods:
            if (node := self._cache.nodes.get(pod.node)) and key in node.labels:
                found.setdefault(key, {}).setdefault(node.labels[key], pod)
        return found


def _within(domains: Domains, node: Node, summary: str) -> UnfitReason | None:
    for key, pods in domains.items():
        if (here := node.labels.get(key)) is not None and here in pods:
            return reasons.beside(pods[here], summary)._replace(domain=(key, here))
    return None


def counts(other: Pod, pod: Pod, own: Container[str]) -> bool:
    """`own` has the holders whose holds make way for the pod, and the borrowers that do."""
    return other.uid != pod.uid and not (
        other.holder in own if other.role else other.borrows and other.uid in own
    )


def first_of_its_group(cache: Cache, pod: Pod) -> bool:
    """Whether the pod's required affinity selects the pod itself, and no pod that has a node."""
    wanted = _affinity(pod)
    if not (wanted and all(_matches(cache, term, pod) for term in wanted)):
        return False
    return all(other.role for other in _partners(cache, pod, wanted, ()))


def _affinity(pod: Pod) -> tuple[Term, ...]:
    return terms.required(pod.spec, "podAffinity", pod.namespace, pod.labels)


def _matches(cache: Cache, term: Term, pod: Pod) -> bool:
    return term.selects(pod.labels) and term.reaches(pod.namespace, cache.namespaces)


def _selected(cache: Cache, term: Term, pod: Pod, own: Container[str]) -> Iterator[Pod]:
    for namespace in term.namespaces if term.namespace_selector is None else cache.placed.in_namespace:
        if term.selector is not None and term.reaches(namespace, cache.namespaces):
            others = selected(term.selector, cache.placed.in_namespace[namespace].values())
            yield from (other for other in others if counts(other, pod, own))


def _partners(cache: Cache, pod: Pod, wanted: tuple[Term, ...], own: Container[str]) -> Iterator[Pod]:
    return (p for p in _selected(cache, wanted[0], pod, own) if all(_matches(cache, t, p) for t in wanted))
