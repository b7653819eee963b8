"""The pods that a Workload will have, as dibs's filters would see them.

They are counted and placed as Kueue has admitted them: with their flavors' node labels and tolerations, the
count of a partial admission, and a topology assignment. A plain pod exists before its Workload, so the
webhook sends it to dibs if it has Kueue's gate, a check names dibs, and a ReservationQueue lists its
namespace.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from dibs.api import Json, names
from dibs.model import Cache, PendingPod, Pod, pods
from dibs.model.kueue.pod_sets import Domain, PodSet
from dibs.model.kueue.records import Workload
from dibs.model.owner_matcher import Rule

JOB_NAME_LABELS = ("batch.kubernetes.io/job-name", "job-name")


class Expected(NamedTuple):
    """One pod set."""

    pod_set: PodSet
    spec: Json  # with what its flavors add
    pod: PendingPod
    variants: list[PendingPod]  # `pod`, and the same with labels that its controller may add


def is_known(cache: Cache, workload: Workload) -> bool:
    """Whether the watches have brought its flavors, and one of the pods that it was made for."""
    flavors = (name for pod_set in workload.pod_sets for name in pod_set.flavors)
    has_pods = not workload.plain_pods or any(uid in cache.pods for uid in workload.plain_pods)
    return has_pods and all(name in cache.kueue.flavors for name in flavors)


def of(cache: Cache, workload: Workload, with_flavors: bool = True) -> list[Expected]:
    """The pod sets that need room. Those with the most devices come first, as they have the least choice."""
    rules = dict.fromkeys([*cache.matcher.rules, *cache.sets.scheduled.rules])
    naming = [rule for rule in rules if names_owner(rule, workload)]
    found = []
    for pod_set in workload.pod_sets:
        spec = _flavored(cache, pod_set) if with_flavors else pod_set.spec
        pod = _pod(cache, workload, pod_set, spec)
        if pod_set.size and (pod.requests or pod.pending.resource_claims or pod.requires_reservation):
            found.append(Expected(pod_set, spec, pod, [pod, *_with_roles(workload, pod_set, pod, naming)]))
    return sorted(found, key=lambda each: -sum(v for name, v in each.pod.requests.items() if "/" in name))


def names_owner(rule: Rule, workload: Workload) -> bool:
    """Whether the rule singles out the pods of the Workload's Job, or of whatever else it was made for."""
    wanted, owner = rule.controller, workload.owner
    if not (wanted and owner and wanted.name == owner["name"]):
        return False
    same = wanted.kind in ("", owner["kind"]) and wanted.uid in ("", owner["uid"])
    return same and all(namespace == workload.namespace for namespace in rule.namespaces)


def pods_of(cache: Cache, workload: Workload, leaving: bool = False) -> list[Pod]:
    """Its pods that stay, or else those that are leaving."""
    labelled = cache.kueue.pods[workload.uid].values()
    return [pod for pod in labelled if pod.namespace == workload.namespace and pod.leaving == leaving]


def placed(cache: Cache, workload: Workload, pod_set: PodSet) -> Counter[Domain]:
    """How many of its pods are bound in each domain, or are about to be."""
    found = Counter[Domain]()
    for pod in pods_of(cache, workload):
        holder = cache.assumed.holder_of.get(pod.uid)
        node = cache.nodes.get(cache.assumed.by_holder[holder][pod.uid].node if holder else pod.node)
        if node and pod.labels[workload.pod_label] == pod_set.name:
            found[pod_set.domain_of(node.labels)] += 1
    return found


def _flavored(cache: Cache, pod_set: PodSet) -> Json:
    spec = pod_set.spec
    for flavor in filter(None, map(cache.kueue.flavors.get, pod_set.flavors)):
        tolerations = spec.get("tolerations") or []
        spec = spec | {
            "nodeSelector": (spec.get("nodeSelector") or {}) | flavor.node_labels,
            "tolerations": tolerations + [each for each in flavor.tolerations if each not in tolerations],
        }
    return spec


def _pod(cache: Cache, workload: Workload, pod_set: PodSet, spec: Json) -> PendingPod:
    owner, real = workload.owner, _plain_pod(cache, workload, pod_set)
    labels = {**pod_set.metadata["labels"], **(real.labels if real else {}), workload.pod_label: pod_set.name}
    if owner and _is_job(owner):
        labels |= dict.fromkeys(JOB_NAME_LABELS, owner["name"])
    metadata = pod_set.metadata | {
        "uid": f"{workload.uid}/{pod_set.name}",
        "namespace": workload.namespace,
        "labels": labels,
        "ownerReferences": [owner | {"controller": True}] if owner else [],
    }
    pod = cache.chains.with_ancestors(pods.parse_template(metadata, spec))
    if real:
        pod = replace(pod, uid=real.uid, name=real.name, controllers=(*real.workloads, *pod.controllers))
    if real and real.pending:
        pod.pending = replace(pod.pending, affinity=real.pending.affinity, exact=real.pending.exact)
    return cache.devices.of_pod(pod)


def _is_job(owner: Json) -> bool:
    return (owner["apiVersion"], owner["kind"]) == ("batch/v1", "Job")


def _plain_pod(cache: Cache, workload: Workload, pod_set: PodSet) -> Pod | None:
    """The Workload of plain pods has only their spec. One of them shows their labels and controllers."""
    if not (present := [cache.pods[uid] for uid in workload.plain_pods if uid in cache.pods]):
        return None
    requests = cache.devices.of_pod(
        pods.parse_template({"namespace": workload.namespace}, pod_set.spec)
    ).requests
    return next((pod for pod in present if pod.requests == requests), present[0])


def _with_roles(workload: Workload, pod_set: PodSet, pod: PendingPod, rules: list[Rule]) -> list[PendingPod]:
    """A controller such as JobSet's tells its pods apart by labels that are in no template.

    A rule that names the Workload's owner is taken to be right about those, unless it names another pod set.
    """
    if not workload.owner or _is_job(workload.owner):
        return []
    others = {each.name for each in workload.pod_sets} - {pod_set.name}
    found = []
    for rule in rules:
        wanted = (each for each in rule.selector or () if each.operator in ("In", "Exists"))
        added = {
            each.key: pod_set.name if pod_set.name in each.values else next(iter(each.values), "")
            for each in wanted
            if each.key not in pod.labels and "/" in each.key and names.OWN_GROUP not in each.key
        }
        if added and others.isdisjoint(value.lower() for value in added.values()):
            found.append(replace(pod, labels={**pod.labels, **added}))
    return found
