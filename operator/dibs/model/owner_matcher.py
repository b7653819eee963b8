"""Which pods are owners, and an index that answers this without looking at every reservation."""

from collections import ChainMap, Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, cast

from dibs.api import Json, selectors
from dibs.api.selectors import Selector
from dibs.model.chains.controllers import BUILT_IN
from dibs.model.index import Index
from dibs.model.pods import Pod, Reference

Key = tuple[str, ...]
EVERY_POD: Key = ()


class Rule(NamedTuple):
    """One entry of `spec.owners`. An empty part matches anything."""

    namespaces: tuple[str, ...]
    name: str
    uid: str
    api_version: str
    controller: Reference | None
    selector: Selector | None
    # The Booking that has this rule, or "" in any other reservation. A pod whose label names a booking is
    # an owner of that one alone. None where a rule only selects pods.
    booking: str | None = None

    def matches(self, pod: Pod) -> bool:
        return (
            all(namespace == pod.namespace for namespace in self.namespaces)
            and (self.booking is None or pod.booking in ("", self.booking))
            and self.name in ("", pod.name)
            and self.uid in ("", pod.uid)
            and self.api_version in ("", "v1")
            and selectors.matches(self.selector or (), pod.labels)
            and (self.controller is None or any(_same(self.controller, each) for each in pod.workloads))
        )

    @property
    def narrows_namespace(self) -> bool:
        """Whether the rule asks more of a pod than its namespace."""
        return bool(self.name or self.uid or self.controller or self.selector)

    @property
    def names_custom_controller(self) -> bool:
        """Whether a pod's own references may not be enough to tell."""
        return self.controller is not None and self.controller.kind not in BUILT_IN

    def anchors(self) -> list[list[Key]]:
        """Ways to find its pods: each of them has one key from every one of these lists."""
        found: list[list[Key]] = []
        if self.uid:
            found.append([("uid", self.uid)])
        if self.name:
            found.append([("name", self.name)])
        if self.controller and self.controller.name:
            found.append([("controller", self.controller.name)])
        found += [
            [("label", r.key, value) for value in r.values] for r in self.selector or () if r.operator == "In"
        ]
        return found or [[("namespace", self.namespaces[0])] if self.namespaces else [EVERY_POD]]


def _same(wanted: Reference, actual: Reference) -> bool:
    return (
        wanted.api_version in ("", actual.api_version)
        and wanted.kind in ("", actual.kind)
        and wanted.name in ("", actual.name)
        and (wanted.uid in ("", actual.uid) or (actual.uid is None and bool(wanted.name)))
        and wanted.controller in (None, actual.controller)
    )


def parse(raw: Json, booking: str | None = None) -> Rule:
    target, controller, selector = raw.get("object") or {}, raw.get("controller"), raw.get("labelSelector")
    reference = None
    if controller is not None:
        parts = (controller.get(part) or "" for part in ("apiVersion", "kind", "name", "uid"))
        api_version, kind, name, uid = parts
        reference = Reference(api_version, kind, name, uid, controller.get("controller"))
    return Rule(
        namespaces=tuple(part["namespace"] for part in (target, controller or {}) if part.get("namespace")),
        name=target.get("name") or "",
        uid=target.get("uid") or "",
        api_version=target.get("apiVersion") or "",
        controller=reference,
        selector=None if selector is None else selectors.parse(selector),
        booking=booking,
    )


def keys(pod: Pod) -> list[Key]:
    return [
        EVERY_POD,
        ("uid", pod.uid),
        ("name", pod.name),
        ("namespace", pod.namespace),
        *(("controller", each.name) for each in pod.workloads),
        *(("label", key, value) for key, value in pod.labels.items()),
    ]


class Matcher:
    """From a pod to the reservations that it is an owner of, and back for pods that wait."""

    def __init__(self) -> None:
        self._reservations: Index[Rule, None] = Index()
        self._anchor: dict[Rule, list[Key]] = {}
        self._rules: dict[Key, dict[Rule, None]] = {}
        self._custom: Counter[tuple[str, ...]] = Counter()  # such rules, by their first namespace if any
        self._waiting: Index[Key, Pod] = Index()

    def add(self, uid: str, rules: tuple[Rule, ...]) -> None:
        for rule in rules:
            self._reservations.add(rule, uid, None)
            if rule not in self._anchor:
                if rule.names_custom_controller:
                    self._custom[rule.namespaces[:1]] += 1
                rarest = min(rule.anchors(), key=lambda keys: sum(len(self._rules.get(k, ())) for k in keys))
                self._anchor[rule] = list(dict.fromkeys(rarest))
                for key in rarest:
                    self._rules.setdefault(key, {})[rule] = None

    def remove(self, uid: str, rules: tuple[Rule, ...]) -> None:
        for rule in rules:
            self._reservations.remove(rule, uid)
            if not self._reservations[rule]:
                if rule.names_custom_controller and rule in self._anchor:
                    self._custom -= Counter([rule.namespaces[:1]])
                for key in self._anchor.pop(rule, ()):
                    del self._rules[key][rule]
                    if not self._rules[key]:
                        del self._rules[key]

    @property
    def rules(self) -> Collection[Rule]:
        return self._anchor.keys()

    def knows(self, rule: Rule) -> bool:
        return rule in self._anchor

    def names_custom_controllers(self, namespace: str) -> bool:
        return () in self._custom or (namespace,) in self._custom

    def add_waiting(self, pod: Pod) -> None:
        for key in keys(pod):
            self._waiting.add(key, pod.uid, pod)

    def remove_waiting(self, pod: Pod) -> None:
        for key in keys(pod):
            self._waiting.remove(key, pod.uid)

    def rules_of(self, pod: Pod) -> tuple[Rule, ...]:
        anchored = (rule for key in keys(pod) if key in self._rules for rule in self._rules[key])
        return tuple(rule for rule in anchored if rule.matches(pod))

    def having(self, rule: Rule) -> Mapping[str, None]:
        return self._reservations[rule]

    def reservations_of(self, pod: Pod, *also: str) -> Collection[str]:
        """A view, so that it costs the same however many there are. It has the uids in `also` too."""
        found = map(self.having, self.rules_of(pod))
        return ChainMap(dict.fromkeys(also), *cast(Iterator[dict[str, None]], found))

    def waiting_for(self, rule: Rule) -> Iterator[Pod]:
        rarest = min(rule.anchors(), key=lambda keys: sum(len(self._waiting[key]) for key in keys))
        return (pod for key in rarest for pod in self._waiting[key].values() if rule.matches(pod))
