"""Groups of pods that each have a domain, such as a rack, to themselves.

A controller's webhook gives these rules to a group's first pod only, and the others follow that pod. The
members that stand for the group all get them, so that they lie in one domain, apart from other groups.

The answer is no if there are too few whole domains. Overlapping Bookings for such workloads get different
domains, across namespaces if one is for a JobSet. If a node goes while the room is held, the members stay in
their domain, and the Booking has CapacityLost if that has no other node.

The calendar does not see what already runs elsewhere in the domain. A booked Job starts beside an unprotected
JobSet there, as one of higher priority would, but its pods wait if they were made before the room was held. A
group waits until another LeaderWorkerSet of its namespace has left the domain.
"""

import hashlib
from typing import Any

from dibs.api import Json, job_set
from dibs.api.reservation_set import MAX_TASKS
from dibs.cli.templates.template import Template, Unknown
from dibs.model import terms

GROUP_KEY = "leaderworkerset.sigs.k8s.io/group-key"
# By the label that tells a group's pods: where the groups are that it keeps out of its domain.
REACH: dict[str, Json] = {job_set.JOB_KEY: {"namespaceSelector": {}}, GROUP_KEY: {}}


def indexes(groups: int) -> range:
    if groups > MAX_TASKS:
        raise Unknown(f"it needs {groups} exclusive domains, and dibs can keep {MAX_TASKS} apart")
    return range(groups)


def placed(template: Template, label: str, group: str, topology: str) -> Template:
    """`group` is the NAMESPACE/NAME of the Job or the leader. Its pods have a hash of that in `label`."""
    own = hashlib.sha1(group.encode(), usedforsecurity=False).hexdigest()
    others = [{"key": label, "operator": "Exists"}, {"key": label, "operator": "NotIn", "values": [own]}]
    added = {
        "podAffinity": {"labelSelector": {"matchLabels": {label: own}}},
        "podAntiAffinity": {"labelSelector": {"matchExpressions": others}, **REACH[label]},
    }
    affinity = dict(template.spec.get("affinity") or {})
    for kind, term in added.items():
        stated = terms.section(template.spec, kind)
        required = [*(stated.get(terms.REQUIRED) or ()), {**term, "topologyKey": topology}]
        affinity[kind] = {**stated, terms.REQUIRED: required}
    return template.labelled({label: own}).stating(affinity=affinity)


def among_bookings(task: Json) -> Json:
    """The task for a Booking, whose groups keep only those of other Bookings away.

    A Booking may not repel other teams' pods, and dibs clears no node of a pod that it repels.
    """
    labels = task["template"].get("metadata", {}).get("labels", {})
    label = next((each for each in REACH if each in labels), None)
    return {**task, "template": _renamed(task["template"], label)} if label else task


def _renamed(part: Any, label: str) -> Any:
    if isinstance(part, dict):
        return {_renamed(key, label): _renamed(each, label) for key, each in part.items()}
    if isinstance(part, list):
        return [_renamed(each, label) for each in part]
    return job_set.EXCLUSIVE if part == label else part
