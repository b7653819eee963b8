"""Owner rules in words, and the reservations that a pod narrowly misses."""

from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from dibs.api import Json, names
from dibs.api.selectors import Requirement
from dibs.model import Cache, Pod, owner_matcher
from dibs.model.owner_matcher import Rule
from dibs.model.reservations import BLANK_POD

ANY_POD = owner_matcher.parse({})


class Part(NamedTuple):
    rule: Rule  # with this part alone, so that the operator's own matching can judge it
    wanted: str
    actual: str


def _parts(rule: Rule, pod: Pod) -> Iterator[Part]:
    for namespace in dict.fromkeys(rule.namespaces):
        yield Part(ANY_POD._replace(namespaces=(namespace,)), f"namespace {namespace}", pod.namespace)
    if pod.booking:
        wanted_label = (
            f"{names.BOOKING}={rule.booking} or no such label"
            if rule.booking
            else f"no label {names.BOOKING}"
        )
        yield Part(ANY_POD._replace(booking=rule.booking), wanted_label, f"{names.BOOKING}={pod.booking}")
    if rule.name:
        yield Part(ANY_POD._replace(name=rule.name), f"name {rule.name}", pod.name)
    if rule.uid:
        yield Part(ANY_POD._replace(uid=rule.uid), f"uid {rule.uid}", pod.uid)
    if rule.api_version:
        yield Part(ANY_POD._replace(api_version=rule.api_version), f"apiVersion {rule.api_version}", "v1")
    if wanted := rule.controller:
        flag = "" if wanted.controller is None else f"controller={wanted.controller}".lower()
        words = filter(None, ("controller", wanted.api_version, wanted.kind, wanted.name, wanted.uid, flag))
        actual = ", ".join(f"{each.api_version} {each.kind} {each.name}" for each in pod.workloads)
        yield Part(ANY_POD._replace(controller=wanted), " ".join(words), actual or "none")
    for each in rule.selector or ():
        actual = f"{each.key}={pod.labels[each.key]}" if each.key in pod.labels else "no such label"
        yield Part(ANY_POD._replace(selector=(each,)), f"label {_spelled(each)}", actual)


def _spelled(requirement: Requirement) -> str:
    key, operator, values = requirement
    if operator == "In" and len(values) == 1:
        return f"{key}={values[0]}"
    if values:
        return f"{key} {operator.lower()} ({','.join(values)})"
    return key if operator == "Exists" else f"!{key}"


def describe(rule: Rule) -> str:
    return " and ".join(part.wanted for part in _parts(rule, BLANK_POD)) or "any pod"


def _judged(rule: Rule, pod: Pod) -> tuple[tuple[int, int], str]:
    parts = list(_parts(rule, pod))
    failed = [part for part in parts if not part.rule.matches(pod)]
    cause = "; ".join(f"wants {part.wanted}, the pod has {part.actual}" for part in failed)
    return (len(failed), len(failed) - len(parts)), cause


def nearest(rules: Iterable[Rule], pod: Pod) -> tuple[tuple[int, int], str]:
    """Of the rule that the pod comes closest to: how far off it is, and in what."""
    return min(_judged(rule, pod) for rule in rules)


def near_misses(cache: Cache, pod: Pod, without: Container[str]) -> list[Json]:
    """The nearest first: ended reservations that it was an owner of, then by how few parts of a rule fail."""
    found = []
    for reservation in cache.reservations.values():
        if reservation.uid in without or not reservation.rules:
            continue
        distance, cause = nearest(reservation.rules, pod)
        if reservation.live != bool(cause):
            continue
        phase = "being deleted" if reservation.deleting else reservation.phase
        ended = f"the pod is an owner, but the reservation is {phase}"
        found.append((distance, -reservation.created, reservation.name, cause or ended))
    return [{"reservation": name, "cause": cause} for *_, name, cause in sorted(found)]
