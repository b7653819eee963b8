"""Slim records of the smaller kinds that bear on where a pod may run."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from dibs.api import Json, names, selectors
from dibs.api.selectors import Labels, Selector
from dibs.model import amounts
from dibs.model.amounts import Amounts
from dibs.model.index import Index
from dibs.model.pods import Health, Pod
from dibs.model.store import Store, changes


def version_of(raw: Json) -> int:
    return int(raw["metadata"].get("resourceVersion") or 0)


class Namespace(NamedTuple):
    version: int
    name: str
    labels: Labels
    first_uid: int | None = None  # of the range that OpenShift allows its pods

    @classmethod
    def parse(cls, raw: Json) -> "Namespace":
        meta = raw["metadata"]
        first = re.match(r"[0-9]{1,10}", (meta.get("annotations") or {}).get(names.UID_RANGE, ""))
        return cls(version_of(raw), meta["name"], meta.get("labels") or {}, int(first[0]) if first else None)


class PriorityClass(NamedTuple):
    version: int
    value: int
    preempts: bool
    default: bool = False

    @classmethod
    def parse(cls, raw: Json) -> "PriorityClass":
        preempts = raw.get("preemptionPolicy") != "Never"
        return cls(version_of(raw), raw["value"], preempts, bool(raw.get("globalDefault")))


class RuntimeClass(NamedTuple):
    version: int
    overhead: Amounts
    node_selector: Labels
    tolerations: list[Json]

    @classmethod
    def parse(cls, raw: Json) -> "RuntimeClass":
        scheduling = raw.get("scheduling") or {}
        overhead = amounts.subtract(amounts.parse((raw.get("overhead") or {}).get("podFixed")), {})
        selector, tolerations = scheduling.get("nodeSelector") or {}, scheduling.get("tolerations") or []
        return cls(version_of(raw), overhead, selector, tolerations)


class Budget(NamedTuple):
    """A PodDisruptionBudget."""

    version: int
    namespace: str
    name: str
    selector: Selector | None
    allowed: int
    lets_unready_go: bool = False  # whatever is allowed, and without taking from that

    @classmethod
    def parse(cls, raw: Json) -> "Budget":
        meta, status, stated = raw["metadata"], raw.get("status") or {}, raw["spec"].get("selector")
        current = status.get("observedGeneration", 0) >= meta.get("generation", 0)
        selector = None if stated is None else selectors.parse(stated)
        allowed = status.get("disruptionsAllowed", 0) if current else 0
        is_met = status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0
        lets_unready_go = is_met or raw["spec"].get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
        return cls(version_of(raw), meta["namespace"], meta["name"], selector, allowed, lets_unready_go)

    def covers(self, pod: Pod) -> bool:
        """Whether the Eviction API would count the pod against what is allowed."""
        is_free = pod.health is Health.STARTING or (pod.health is Health.UNREADY and self.lets_unready_go)
        return not is_free and self.selects(pod)

    def selects(self, pod: Pod) -> bool:
        """No budget keeps a borrower in lent room: dibs deletes it if its eviction is refused."""
        here = pod.namespace == self.namespace and not pod.must_yield
        return here and self.selector is not None and selectors.matches(self.selector, pod.labels)


class BudgetStore(Store[Budget]):
    def __init__(self) -> None:
        super().__init__(Budget.parse)
        self._in_namespace: Index[str, Budget] = Index()
        self.listeners.append(self._reindex)

    def near(self, pods: Iterable[Pod]) -> list[Budget]:
        """The budgets of these pods' namespaces."""
        return [b for name in {pod.namespace for pod in pods} for b in self._in_namespace[name].values()]

    def _reindex(self, old: Budget | None, new: Budget | None) -> None:
        for budget, present in changes(old, new):
            self._in_namespace.put(budget.namespace, budget.name, budget, present)
