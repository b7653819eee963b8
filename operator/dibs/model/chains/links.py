"""Follows a pod's controllers upwards, and keeps each pod's `ancestors` in step with them.

Users write owner references, so a reference counts only for an object of the pod's own namespace.

The name and the uid must both match, and a chain has up to 12 steps. The last reference is taken at its word,
as dibs need not read the workload, which is why a Reservation's rule should name a namespace. A Deployment,
ReplicaSet, StatefulSet, DaemonSet or Job owns only the pods that it makes, and not those that its pods make.
dibs asks only for these objects' metadata, and keeps about 350 bytes of each.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from dibs.api import Json
from dibs.model.chains import controllers
from dibs.model.chains.controllers import Controller, GroupKind
from dibs.model.index import Index
from dibs.model.indexers import PodStore
from dibs.model.pods import Pod, Reference, same
from dibs.model.store import Store, Unread, latest

P = TypeVar("P", bound=Pod)

# Twice the longest known chain, which is KServe's. References can also form a circle.
LONGEST = 12


class Link(NamedTuple):
    version: int
    uid: str
    namespace: str
    controller: Reference | None

    @classmethod
    def parse(cls, raw: Json) -> "Link":
        meta, above = raw["metadata"], None
        for each in meta.get("ownerReferences") or ():
            if each.get("controller"):
                api_version, kind = sys.intern(each["apiVersion"]), sys.intern(each["kind"])
                [above] = same((Reference(api_version, kind, each["name"], each["uid"], True),))
        return cls(int(meta["resourceVersion"]), meta["uid"], sys.intern(meta["namespace"]), above)


NO_LINKS: Mapping[str, Link] = MappingProxyType({})


class Chain(NamedTuple):
    above: list[Reference]  # from the pod's own controller upwards
    end: Reference | None  # the last of them, if dibs does not know that object, and so what is above it


def kind_of(reference: Reference) -> GroupKind:
    return GroupKind.of(reference.api_version, reference.kind)


def _controller(pod: Pod) -> Reference | None:
    return next((each for each in pod.controllers if each.controller and each.uid), None)


class Chains:
    def __init__(self, pods: PodStore, jobs: Store[Any], stateful_sets: Store[Any]) -> None:
        self.followed: dict[GroupKind, Controller] = {controllers.POD.key: controllers.POD}
        self.stores: dict[GroupKind, Store[Any]] = {controllers.POD.key: pods}
        self.watched: list[Controller] = []  # the kinds whose stores are its own
        # By namespace: how many pods' chains end at each kind.
        self.ends: dict[str, Counter[GroupKind]] = {}
        # Called when `obstacle` or the kinds in `ends` may have changed: with a namespace, or "" for all.
        self.listeners: list[Callable[[str], None]] = []
        self._pods = pods
        self._end_of: dict[str, Reference] = {}  # by pod
        self._below: Index[str | None, None] = Index()  # the pods, by the uid at which their chain ends
        self._add(controllers.JOB, jobs)
        self._add(controllers.STATEFUL_SET, stateful_sets)

    def follow(self, kinds: Iterable[Controller]) -> None:
        for each in kinds:
            if each.key not in self.followed:
                self.watched.append(each)
                self._add(each, Store(Link.parse))

    def _add(self, controller: Controller, store: Store[Any]) -> None:
        self.followed[controller.key], self.stores[controller.key] = controller, store
        store.listeners.append(self._link_changed)
        store.list_listeners.append(lambda: self._tell(""))

    def obstacle(self, kind: GroupKind) -> str:
        """Why dibs cannot see what is above the objects of a kind. Empty if it can, should there be any."""
        if (store := self.stores.get(kind)) is None:
            return "dibs does not follow it"
        return store.unread if store.unread and store.unread is not Unread.ABSENT else ""

    def walk(self, pod: Pod, fetched: Mapping[str, Link] = NO_LINKS) -> Chain:
        """`fetched` has objects that the stores lack yet, by uid."""
        above: list[Reference] = []
        reference = _controller(pod)
        while reference and len(above) < LONGEST:
            above.append(reference)
            store, uid = self.stores.get(kind_of(reference), NO_LINKS), reference.uid or ""
            found = store.get(uid if store is self._pods else f"{pod.namespace}/{reference.name}")
            if not (found and found.uid == uid):
                found = fetched.get(uid)
            if not (found and found.namespace == pod.namespace):
                return Chain(above, reference)
            reference = _controller(found) if isinstance(found, Pod) else found.controller
        return Chain(above, None)

    def with_ancestors(self, pod: P, fetched: Mapping[str, Link] = NO_LINKS) -> P:
        """A Deployment, a Job and the like own only the pods that they make, not those of their pods."""
        listed = {(each.kind, each.name) for each in pod.controllers}
        found = tuple(
            each
            for each in dict.fromkeys(self.walk(pod, fetched).above[1:])
            if not _is_built_in(each) and (each.kind, each.name) not in listed
        )
        return pod if found == pod.ancestors else replace(pod, ancestors=same(found))

    def awaits(self, pod: Pod) -> bool:
        """Whether its chain ends at an object that a watch may still bring."""
        end = self._end_of.get(pod.uid)
        return end is not None and not self.obstacle(kind_of(end))

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = latest(old, new)
        if not (pod.role or pod.permanent):
            self._note_end(pod, self.walk(new).end if new and not new.finished else None)
        if new and not old:
            self._refresh(self._below[new.uid])

    def _link_changed(self, old: Link | None, new: Link | None) -> None:
        if new and not (old and old.uid == new.uid):
            self._refresh(self._below[new.uid])
        elif new and old and new.controller != old.controller:  # It was adopted or orphaned, which is rare.
            here = (pod for pod in self._pods.values() if pod.namespace == new.namespace)
            self._refresh(pod.uid for pod in here if any(r.uid == new.uid for r in self.walk(pod).above))

    def _refresh(self, uids: Iterable[str]) -> None:
        for pod in map(self._pods.__getitem__, list(uids)):
            if (new := self.with_ancestors(pod)) is not pod or pod.uid in self._pods.waiting:
                self._pods.put(pod.uid, new)
            else:
                self.pod_changed(pod, pod)

    def _note_end(self, pod: Pod, end: Reference | None) -> None:
        if (before := self._end_of.get(pod.uid)) == end:
            return
        if before:
            del self._end_of[pod.uid]
            self._below.remove(before.uid, pod.uid)
            self._count(pod.namespace, kind_of(before), -1)
        if end:
            self._end_of[pod.uid] = end
            self._below.add(end.uid, pod.uid, None)
            self._count(pod.namespace, kind_of(end), 1)
            if (store := self.stores.get(kind_of(end))) is not None:
                store.missed = True

    def _count(self, namespace: str, kind: GroupKind, change: int) -> None:
        counts = self.ends.setdefault(namespace, Counter())
        before = counts[kind]
        counts[kind] += change
        if not counts[kind]:
            del counts[kind]
        if not counts:
            del self.ends[namespace]
        if not (before and counts[kind]) and self.obstacle(kind):
            self._tell(namespace)

    def _tell(self, namespace: str) -> None:
        for listener in self.listeners:
            listener(namespace)


def _is_built_in(reference: Reference) -> bool:
    group, kind = kind_of(reference)
    return "." not in group and kind in ("Pod", *controllers.BUILT_IN)
