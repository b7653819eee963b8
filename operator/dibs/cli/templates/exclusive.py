"""Groups of pods that each have a domain, such as a rack, to themselves.

A controller's webhook gives these rules to a group's first pod only, and the others follow that pod. The
members that stand for the group all get them, so that they lie in one domain, apart from other groups.
"""

import hashlib

from dibs.api import Json, job_set
from dibs.api.reservation_set import MAX_TASKS
from dibs.cli.templates.template import Template, Unknown
from dibs.model import terms


def indexes(groups: int) -> range:
    if groups > MAX_TASKS:
        raise Unknown(f"it needs {groups} exclusive domains, and dibs can keep {MAX_TASKS} apart")
    return range(groups)


def key(namespace: str, name: str) -> str:
    """The label value by which JobSet and LeaderWorkerSet both know a group."""
    return hashlib.sha1(f"{namespace}/{name}".encode(), usedforsecurity=False).hexdigest()


def placed(template: Template, label: str, group: str, topology: str, everywhere: bool) -> Template:
    """`label` has the value `group` on the group's pods. With `everywhere`, all namespaces count."""

    def others(by: str) -> Json:
        rules = [{"key": by, "operator": "Exists"}, {"key": by, "operator": "NotIn", "values": [group]}]
        return {"topologyKey": topology, "labelSelector": {"matchExpressions": rules}}

    together = [{"topologyKey": topology, "labelSelector": {"matchLabels": {label: group}}}]
    apart = [others(label)]
    if everywhere:
        apart.append({**others(job_set.EXCLUSIVE), "namespaceSelector": {}})
    affinity = dict(template.spec.get("affinity") or {})
    for kind, added in (("podAffinity", together), ("podAntiAffinity", apart)):
        stated = terms.section(template.spec, kind)
        affinity[kind] = {**stated, terms.REQUIRED: [*(stated.get(terms.REQUIRED) or ()), *added]}
    labels = {label: group, **({job_set.EXCLUSIVE: group} if everywhere else {})}
    return template.labelled(labels).stating(affinity=affinity)
