"""The pods that DaemonSets have, and those that their controller is about to make.

A template proves nothing, since a quota or any other admission rule may refuse its pods. The controller tries
to create all missing pods before it writes a DaemonSet's status. So a status with a pod for every node shows
that none was refused, and only then is a pod expected on a node that the controller has not seen yet.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from dibs.api import selectors
from dibs.model import terms
from dibs.model.amounts import Amounts
from dibs.model.index import Index
from dibs.model.node_scans import NodeScans
from dibs.model.nodes import Node
from dibs.model.pods import Pod
from dibs.model.store import Store, changes, latest
from dibs.model.workloads import DaemonSet


def daemon_set_of(pod: Pod) -> str:
    """The namespace/name of the DaemonSet that controls the pod, or nothing."""
    names = (owner.name for owner in pod.controllers if owner.kind == "DaemonSet" and owner.controller)
    return f"{pod.namespace}/{name}" if (name := next(names, "")) else ""


def _target_node(pod: Pod) -> str:
    """The node that a daemon pod is bound to, or that its controller has pinned it to."""
    fields = (field for term in terms.node_terms(pod.spec) or () for field in term.get("matchFields") or ())
    pinned = (field["values"][0] for field in fields if field["operator"] == "In")
    return pod.node or next(pinned, "")


def _held_back(pod: Pod) -> bool:
    return not pod.node and bool(pod.unschedulable or pod.spec.get("schedulingGates"))


class DaemonPods:
    """DaemonSets go by their namespace/name."""

    def __init__(
        self, pods: Store[Pod], daemon_sets: Store[DaemonSet], nodes: Store[Node], scans: NodeScans
    ) -> None:
        self.unbound: Index[str, Pod] = Index()  # by the node that each is meant for
        self.revision = 0  # counts the changes of templates that concern a node
        # Called with the nodes whose share for DaemonSets may have changed, other than by a binding.
        self.listeners: list[Callable[[list[str]], None]] = []
        self._daemon_sets, self._nodes, self._scans = daemon_sets, nodes, scans
        self._expected: dict[str, Pod] = {}  # by DaemonSet: the pod that a new node would get
        self._on_node: Index[tuple[str, str], None] = Index()  # by DaemonSet and node: its pods
        # By DaemonSet: how many of its bound pods have which requests.
        self._sizes: dict[str, Counter[frozenset[tuple[str, int]]]] = defaultdict(Counter)
        pods.listeners.append(self._pod_changed)
        daemon_sets.listeners.append(self._daemon_set_changed)

    def expected_on(self, node: Node) -> Iterator[Pod]:
        """The pods that the controller is about to create for the node."""
        return (pod for name, pod in self._expected.items() if self._lacks(node, name, pod))

    def has_bound_pod(self, daemon_set: str) -> bool:
        return daemon_set in self._sizes

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if latest(old, new).role:  # Some of dibs's own pods are marked as static ones.
            return
        for pod, present in changes(old, new):
            self._index(pod, present)
        for name in {daemon_set_of(pod) for pod in (old, new) if pod and pod.permanent} - {""}:
            self._update_expected(name)
        gone = old and old.permanent and not old.finished and (new is None or new.finished)
        if old and gone and daemon_set_of(old) not in self._expected:
            self._notify([_target_node(old)])
        elif new and new.permanent and _held_back(new) and not (old and _held_back(old)):
            self._notify([_target_node(new)])

    def _index(self, pod: Pod, present: bool) -> None:
        if not (pod.permanent and (name := daemon_set_of(pod)) and (node := _target_node(pod))):
            return
        self._scans.touch(node)
        if not (pod.finished and pod.deleting):  # The controller waits with the successor of a failed pod.
            self._on_node.put((name, node), pod.uid, None, present)
        if pod.finished:
            return
        if not pod.node:
            self.unbound.put(node, pod.uid, pod, present)
            return
        self._sizes[name] += Counter({frozenset(pod.requests.items()): 1 if present else -1})
        if not self._sizes[name]:
            del self._sizes[name]

    def _daemon_set_changed(self, old: DaemonSet | None, new: DaemonSet | None) -> None:
        self._update_expected(latest(old, new).pod.title)

    def _update_expected(self, name: str) -> None:
        old, new = self._expected.get(name), self._next_pod(name)
        if (old and (old.requests, old.spec)) == (new and (new.requests, new.spec)):
            return
        if new:
            self._expected[name] = new
        else:
            del self._expected[name]
        versions = [pod for pod in (old, new) if pod]
        nodes = self._nodes.values()
        if concerned := [node.name for node in nodes if any(self._lacks(node, name, p) for p in versions)]:
            self.revision += 1
            self._notify(concerned)

    def _next_pod(self, name: str) -> Pod | None:
        """The template, at the size of the pods that run: an edit may ask for more than admission allows."""
        daemon_set = self._daemon_sets.get(name)
        if daemon_set is None or not daemon_set.complete:
            return None
        if self.has_bound_pod(name):
            return replace(daemon_set.pod, requests=self._least_requests(name))
        return None if daemon_set.has_pods else daemon_set.pod

    def _least_requests(self, name: str) -> Amounts:
        sizes = [dict(size) for size in self._sizes[name]]
        common = (resource for resource in sizes[0] if all(resource in size for size in sizes))
        return {resource: min(size[resource] for size in sizes) for resource in common}

    def _lacks(self, node: Node, name: str, template: Pod) -> bool:
        return (
            not self._on_node[name, node.name]
            and terms.selects_node(template.spec, node.name, node.labels)
            and not selectors.untolerated(node.taints, template.spec.get("tolerations") or ())
        )

    def _notify(self, nodes: list[str]) -> None:
        for listener in self.listeners:
            listener(nodes)
