"""Keeping an ask or a stand-in off the nodes that dibs has turned down, with node autoscalers in mind.

A pending pod makes an autoscaler add a node. If dibs turns that node down too, and the next, the pod is
confined to the nodes that exist, so the cluster never grows without bound.

That happens after three empty or new nodes. The count is in the leader's memory, so a new leader may add
three more.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from dibs.api import names, selectors
from dibs.api.selectors import Requirement
from dibs.model import Amounts, Cache, Node, PendingPod, Placeholder, Pod, amounts, steering
from dibs.model.terms import Term
from dibs.scheduling.context import ReconcileMemory
from dibs.scheduling.fit import pod_affinity, resources, volumes
from dibs.scheduling.fit.reasons import UnfitReason

MOST_WASTED_NODES = 3
MOST_NAMED_NODES = 50
UNLISTED = "without the resource in its allocatable"
# No node has both names. Karpenter would read an empty term as "any node".
NO_NODE = {"matchFields": [Requirement("metadata.name", "In", (name,)).raw() for name in ("a", "b")]}
# kube-scheduler says this if the node names that an affinity allows exclude each other, as in NO_NODE.
CONFLICT = "pod affinity terms conflict"

Unfit = Callable[[Node], UnfitReason | None]


def unlisted(node: Node, requests: Amounts) -> UnfitReason | None:
    """kube-scheduler places such a pod if DRA serves it from beyond the node, which no bridge can guard."""
    missing = sorted(amounts.resources(requests).keys() - node.capacity.keys())
    return UnfitReason(UNLISTED, ", ".join(missing)) if missing else None


class Avoided(NamedTuple):
    nodes: dict[str, UnfitReason]
    wasted: int  # how many of those ever turned down were as an autoscaler would add them
    refused: bool  # kube-scheduler has found no room on the other nodes

    @property
    def unlisted(self) -> str:
        return next((each.detail for each in self.nodes.values() if each.summary == UNLISTED), "")

    @property
    def confined(self) -> bool:
        return self.wasted >= MOST_WASTED_NODES or bool(self.unlisted)

    def explain(self, refusal: str) -> str:
        """kube-scheduler's message, and what it cannot know."""
        if self.unlisted:
            return (
                f"kube-scheduler chose a node whose allocatable does not list {self.unlisted}, as happens "
                "where DRA serves it with devices that are not local to the node. dibs cannot hold those, so "
                "it waits for room on a node that has its own."
            )
        if CONFLICT in refusal:
            refusal = "No node is left that it may use."
        if self.nodes:
            some = "; ".join(f"{name}: {reason}" for name, reason in islice(self.nodes.items(), 3))
            refusal += f" dibs keeps it off {len(self.nodes)} of the nodes ({some})."
        if self.confined:
            refusal += f" As {self.wasted} new or empty nodes were of no use, it asks no autoscaler for more."
        return refusal


class Steered(NamedTuple):
    pod: PendingPod
    seed: str  # differs whenever the pod must be made anew for more than its list of avoided nodes


def find(cache: Cache, pending: Collection[Placeholder], memory: ReconcileMemory, unfit: Unfit) -> Avoided:
    """The nodes that were turned down, and that would be again."""
    known = memory.avoid.union(*(pod.avoid for pod in pending))
    nodes = [cache.nodes[name] for name in sorted(known) if name in cache.nodes]
    found = {node.name: unfit_reason for node in nodes if (unfit_reason := unfit(node))}
    # The anti-affinity that `steer` adds can keep the pod off a new node before dibs gets to judge it there.
    for node in cache.nodes.values() if memory.asking_since else ():
        cause = unfit(node) if node.created >= memory.asking_since else None
        if cause and cause.summary == pod_affinity.REPELLED:
            found[node.name] = cause
    new = {name for name in found if 0 < memory.asking_since <= cache.nodes[name].created}
    empty = {name for name in found if _resident(cache, name) is None}
    refusals = [memory.refused_avoiding, *(pod.avoid for pod in pending if pod.unschedulable)]
    found = dict(sorted(found.items()))
    return Avoided(found, len(memory.new_nodes | new | empty), tuple(found) in refusals)


def steer(cache: Cache, pod: PendingPod, requests: Amounts, avoided: Avoided, unfit: Unfit) -> Steered:
    """The pod, kept to where its volumes are and off the avoided nodes."""
    seed = "first of its group" if pod_affinity.first_of_its_group(cache, pod) else ""
    pod, seed = volumes.steer(cache, pod), seed + volumes.fingerprint(cache, pod)

    def usable(node: Node) -> bool:
        return node.name not in avoided.nodes and not unfit(node)

    if avoided.confined:
        roomy = resources.nodes_for(cache, requests)
        best = sorted(cache.nodes.values(), key=lambda node: (node.name not in roomy, node.name))
        named = sorted(node.name for node in islice(filter(usable, best), MOST_NAMED_NODES))
        among = [steering.by_name("In", name) for name in named] or [NO_NODE]
        return Steered(steering.narrowed(pod, among), f"{seed} {named}")
    domains = {o.domain for o in avoided.nodes.values() if o.domain and o.domain[0] != names.HOSTNAME}
    single = [name for name, unfit_reason in avoided.nodes.items() if unfit_reason.domain not in domains]
    if single and avoided.refused and not any(map(usable, resources.nodes_for(cache, requests).values())):
        # Only a new node would do, and Karpenter adds none for a pod that names a node. Anti-affinity to a
        # pod on each of these nodes keeps it off them too.
        labelled = (n for n in single if n in cache.nodes and names.HOSTNAME in cache.nodes[n].labels)
        residents = {name: found for name in labelled if (found := _resident(cache, name))}
        apart = tuple(dict.fromkeys(map(_apart_from, residents.values())))
        pod, seed = replace(pod, repels=(*pod.repels, *apart)), f"{seed} {apart}"
        single = [name for name in single if name not in residents]
    off = {
        "matchExpressions": [Requirement(key, "NotIn", (value,)).raw() for key, value in sorted(domains)],
        "matchFields": [Requirement("metadata.name", "NotIn", (name,)).raw() for name in single],
    }
    return Steered(steering.narrowed(pod, [off]) if domains or single else pod, seed)


def _resident(cache: Cache, node: str) -> Pod | None:
    """A pod on the node that a new node would not have."""
    pods = cache.pods.on_node[node].values()
    lasting = (pod for pod in pods if not pod.permanent and pod.role in (None, names.Role.HOLD))
    return min(lasting, key=lambda pod: (not pod.repels, pod.uid), default=None)


def _apart_from(pod: Pod) -> Term:
    return Term(selectors.equal_to(pod.labels), (pod.namespace,), None, names.HOSTNAME)
