"""Keeps the class dibs-owner from switching off a JobSet's exclusive placement.

JobSet's webhook runs after dibs's, copies the pod's priority into a label, and makes a Job repel only Jobs of
that priority. The API server then calls dibs's webhook again, which puts the pod's own priority there.
"""

from dibs.api import Json, job_set, names
from dibs.model import Cache, Pod, Reservation, pods, terms
from dibs.scheduling.fit.pod_affinity import PodAffinity

OF_THE_CLASS = str(names.HIGHEST_PRIORITY)


def own_priority(cache: Cache, raw: Json, pod: Pod, reservation: Reservation | None) -> Json:
    """A merge patch. It is empty if a JobSet that came first would then keep the pod from its reservation."""
    if not (pod.has_owner_class and pod.labels.get(job_set.PRIORITY) == OF_THE_CLASS):
        return {}
    own = str(pod.priority)
    labels, spec = {**pod.labels, job_set.PRIORITY: own}, {}
    repels = terms.section(raw["spec"], "podAntiAffinity")
    if required := [_selecting(own, term) for term in repels.get(terms.REQUIRED) or ()]:
        spec["affinity"] = {
            **raw["spec"]["affinity"],
            "podAntiAffinity": {**repels, terms.REQUIRED: required},
        }
    if reservation and (node := cache.nodes.get(reservation.node)):
        changed = pods.parse({"metadata": {**raw["metadata"], "labels": labels}, "spec": raw["spec"] | spec})
        if PodAffinity(cache, changed, ()).unfit_reason(node):
            return {}
    return {"metadata": {"labels": {job_set.PRIORITY: own}}, "spec": spec}


def _selecting(priority: str, term: Json) -> Json:
    by_class = {"key": job_set.PRIORITY, "operator": "In", "values": [OF_THE_CLASS]}
    selector = term.get("labelSelector") or {}
    if by_class not in (rules := selector.get("matchExpressions") or ()):
        return term
    rules = [{**each, "values": [priority]} if each == by_class else each for each in rules]
    return {**term, "labelSelector": {**selector, "matchExpressions": rules}}
