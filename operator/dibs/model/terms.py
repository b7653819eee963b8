"""Pod affinity terms, with their namespaces and label keys resolved against the pod that has them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from dibs.api import Json, selectors
from dibs.api.selectors import Labels, Requirement, Selector

if TYPE_CHECKING:
    from dibs.model.classes import Namespace

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Term(NamedTuple):
    selector: Selector | None  # None selects no pod
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None
    topology_key: str

    def reaches(self, namespace: str, namespaces: Mapping[str, "Namespace"]) -> bool:
        if namespace in self.namespaces:
            return True
        by_label = self.namespace_selector
        found = namespaces.get(namespace)
        return by_label is not None and selectors.matches(by_label, found.labels if found else {})

    def selects(self, labels: Labels) -> bool:
        return self.selector is not None and selectors.matches(self.selector, labels)


def pod_selector(raw: Json, labels: Labels) -> Selector | None:
    """The selector of an affinity term or a spread constraint."""
    if raw.get("labelSelector") is None:
        return None
    by_key = [
        Requirement(key, operator, (labels[key],))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in raw.get(field) or ()
        if key in labels
    ]
    return tuple(dict.fromkeys([*selectors.parse(raw["labelSelector"]), *by_key]))


def parse(raw: Json, namespace: str, labels: Labels) -> Term:
    by_label = None if raw.get("namespaceSelector") is None else selectors.parse(raw["namespaceSelector"])
    named = tuple(raw.get("namespaces") or ([namespace] if by_label is None else []))
    return Term(pod_selector(raw, labels), named, by_label, raw["topologyKey"])


def section(spec: Json, kind: str) -> Json:
    """One of nodeAffinity, podAffinity and podAntiAffinity."""
    return (spec.get("affinity") or {}).get(kind) or {}


def required(spec: Json, kind: str, namespace: str, labels: Labels) -> tuple[Term, ...]:
    return tuple(parse(raw, namespace, labels) for raw in section(spec, kind).get(REQUIRED) or ())


def node_terms(spec: Json) -> list[Json] | None:
    """The terms of the required node affinity, if there is one."""
    needed = section(spec, "nodeAffinity").get(REQUIRED)
    return None if needed is None else needed.get("nodeSelectorTerms") or []


def selects_node(spec: Json, name: str, labels: Labels) -> bool:
    if (selector := spec.get("nodeSelector")) and not selector.items() <= labels.items():
        return False
    needed = node_terms(spec) if "affinity" in spec else None
    return needed is None or selectors.any_term(needed, name, labels)
