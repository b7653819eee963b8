"""What keeps dibs from finding a workload's pods, in words."""

from collections.abc import Iterable
from itertools import islice

from dibs.model.chains.controllers import BETWEEN, GroupKind
from dibs.model.chains.links import Chains
from dibs.model.owner_matcher import Rule

MOST_NAMED = 3


def _remedy(chains: Chains, kind: GroupKind) -> str:
    if kind in chains.followed:
        return f"An administrator must let dibs get, list and watch {chains.followed[kind].resource}"
    return "An administrator can add that kind to the chart value extraControllers"


def among(chains: Chains, workload: str, between: Iterable[GroupKind]) -> str:
    """For a kind of workload whose pods are known to belong to it through these kinds."""
    for kind in between:
        if cause := chains.obstacle(kind):
            return (
                f"dibs does not recognise the pods of a {workload}: they belong to it through the kind "
                f"{kind}, and {cause}. {_remedy(chains, kind)}"
            )
    return ""


def of_kind(chains: Chains, workload: str) -> str:
    return among(chains, workload, (each.key for each in BETWEEN.get(workload, ())))


def _suspected(chains: Chains, workload: str, namespace: str) -> str:
    """For a kind of which dibs knows nothing: the kinds beyond which it cannot see in that namespace."""
    ends = chains.ends.get(namespace, ())
    if workload in BETWEEN or any(each.kind == workload for each in (*ends, *chains.followed)):
        return ""
    if not (blind := list(islice(filter(chains.obstacle, sorted(ends)), MOST_NAMED))):
        return ""
    return (
        f"No pod of namespace {namespace} is known to belong to a {workload}. dibs cannot see what controls "
        f"{', '.join(map(str, blind))}, so if a {workload} does, those pods cannot join. "
        + _remedy(chains, blind[0])
    )


def warning(chains: Chains, rules: Iterable[Rule]) -> str:
    for rule in rules:
        if kind := rule.controller.kind if rule.controller else "":
            namespace = rule.namespaces[0] if rule.namespaces else ""
            if found := of_kind(chains, kind) or _suspected(chains, kind, namespace):
                return found
    return ""
