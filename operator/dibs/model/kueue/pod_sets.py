"""A Workload's pod sets: how many pods of which shape Kueue has admitted, and where."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from dibs.api import Json, names

Domain = tuple[str, ...]  # the values of a topology's levels. Empty where Kueue has assigned no topology
_OF_CONTAINERS = ("name", "resources", "ports", "restartPolicy", "restartPolicyRules")


class PodSet(NamedTuple):
    name: str
    metadata: Json  # the template's labels, and the annotations that steer a pod to a reservation
    spec: Json
    size: int  # how many of its pods are to run at once, without those that have finished for good
    flavors: tuple[str, ...]
    levels: tuple[str, ...]  # node labels
    domains: Mapping[Domain, int]  # how many pods go to each

    def domain_of(self, node_labels: Mapping[str, str]) -> Domain:
        return tuple(node_labels.get(level, "") for level in self.levels)


def parse(raw: Json, status: Json) -> PodSet:
    def entry(entries: list[Json] | None) -> Json:
        return next((each for each in entries or () if each["name"] == name), {})

    name, template = raw.get("name") or "main", raw["template"]
    assigned = entry((status.get("admission") or {}).get("podSetAssignments"))
    asked, topology = int(raw.get("count", 1)), assigned.get("topologyAssignment") or {}
    count = int(assigned.get("count", asked))
    # With partial admission, what is reclaimable counts down from the number that was asked for.
    left = asked - entry(status.get("reclaimablePods")).get("count", 0)
    metadata = template.get("metadata") or {}
    annotations = metadata.get("annotations") or {}
    steering = {key: annotations[key] for key in (names.AFFINITY, names.EXACT_MATCH) if key in annotations}
    return PodSet(
        name=name,
        metadata={"labels": metadata.get("labels") or {}, "annotations": steering},
        spec=_slim(template["spec"]),
        size=max(min(count, left), 0),
        flavors=tuple(sorted(set((assigned.get("flavors") or {}).values()))),
        levels=tuple(topology.get("levels") or ()),
        domains=_domains(topology) if topology else {(): count},
    )


def _slim(spec: Json) -> Json:
    containers = {
        kind: [{key: each[key] for key in _OF_CONTAINERS if key in each} for each in spec[kind]]
        for kind in ("containers", "initContainers")
        if spec.get(kind)
    }
    return spec | containers


def _domains(topology: Json) -> Counter[Domain]:
    found = Counter[Domain]()
    for part in topology["slices"]:
        size, counts = part["domainCount"], part["podCounts"]
        domains = zip(*(_values(level, size) for level in part["valuesPerLevel"]), strict=True)
        for domain, count in zip(
            domains, counts.get("individual") or [counts["universal"]] * size, strict=True
        ):
            found[domain] += count
    return found


def _values(level: Json, size: int) -> list[str]:
    if not (each := level.get("individual")):
        return [level["universal"]] * size
    return [f"{each.get('prefix', '')}{root}{each.get('suffix', '')}" for root in each["roots"]]
