"""Whether a pod may run on a node, as far as the node alone tells.

Of status.declaredFeatures, dibs knows those for RestartAllContainers rules, user namespaces with hostNetwork,
and bindMountOptions, and no later one. Tolerations with Gt and Lt are compared as numbers.
"""

from dibs.api import selectors
from dibs.model import Node, Pod, terms
from dibs.scheduling.fit.reasons import UnfitReason

NOT_SELECTED = UnfitReason("on a node that the pod's node selector or affinity rules out")


def unfit_reason(pod: Pod, node: Node) -> UnfitReason | None:
    if node.unavailable:
        return UnfitReason(f"on a node that is {node.unavailable}")
    if node.taints and (taint := selectors.untolerated(node.taints, pod.spec.get("tolerations") or ())):
        return UnfitReason("on a node with an untolerated taint", taint)
    if not terms.selects_node(pod.spec, node.name, node.labels):
        return NOT_SELECTED
    for feature in pod.pending.features if pod.pending else ():
        if feature not in node.features:
            return UnfitReason("on a node that does not declare a feature", feature)
    return None
