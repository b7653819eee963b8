"""Pods that dibs has chosen a node for but not bound yet. They count there, so no room is given twice."""

from collections.abc import Callable
from dataclasses import replace

from dibs.model.index import Index
from dibs.model.pods import PendingPod, Pod

ANY_NAMESPACE = ""


class PlacedPods:
    """The bound and the assumed pods, as affinity, spread and volume checks look them up."""

    def __init__(self) -> None:
        self.in_namespace: Index[str, Pod] = Index()
        self.repelling: Index[str, Pod] = Index()  # by each namespace that their anti-affinity reaches
        self.repelled_keys: set[str] = set()  # the label keys that anti-affinity has ever selected by
        self.mounting: Index[str, Pod] = Index()  # by volume claim

    def put(self, pod: Pod, present: bool) -> None:
        self.in_namespace.put(pod.namespace, pod.uid, pod, present)
        for term in pod.repels:
            self.repelled_keys.update(each.key for each in term.selector or ())
            for namespace in term.namespaces if term.namespace_selector is None else [ANY_NAMESPACE]:
                self.repelling.put(namespace, pod.uid, pod, present)
        for claim in pod.claims:
            self.mounting.put(claim, pod.uid, pod, present)


class AssumedPods:
    def __init__(self, placed: PlacedPods, holder_changed: Callable[[str], None]) -> None:
        self.holder_of: dict[str, str] = {}  # by the pod's uid
        self.by_holder: Index[str, PendingPod] = Index()  # each pod has its node set
        self.on_node: Index[str, PendingPod] = Index()
        self.proposed: dict[str, str] = {}  # by pod: the reservation that should nominate it
        self._placed = placed
        self._holder_changed = holder_changed

    def assume(self, pod: PendingPod, holder: str, node: str, borrows: bool = False) -> None:
        self.forget(pod.uid)
        self.holder_of[pod.uid] = holder
        self._index(holder, replace(pod, node=node, borrows=borrows), True)

    def owners_in(self, holder: str) -> list[PendingPod]:
        """The pods that are assumed into a reservation, but for borrowers."""
        return [pod for pod in self.by_holder[holder].values() if not pod.borrows]

    def propose(self, pod: PendingPod, reservation: str) -> None:
        self.proposed[pod.uid] = reservation

    def forget(self, uid: str) -> None:
        self.proposed.pop(uid, None)
        if holder := self.holder_of.pop(uid, None):
            self._index(holder, self.by_holder[holder][uid], False)

    def _index(self, holder: str, pod: PendingPod, present: bool) -> None:
        self.by_holder.put(holder, pod.uid, pod, present)
        self.on_node.put(pod.node, pod.uid, pod, present)
        self._placed.put(pod, present)
        self._holder_changed(holder)
