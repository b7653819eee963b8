"""A template's scheduling constraints, rewritten for a pod that lives in the holds namespace."""

from dibs.api import Json, Role, names, selectors
from dibs.api.selectors import Requirement
from dibs.control.writers import hold_labels
from dibs.model import Cache, Node, Pod, Reservation, terms
from dibs.model.terms import PREFERRED, REQUIRED, Term
from dibs.scheduling.actions import Create
from dibs.scheduling.fit import pod_affinity

NOT_A_BRIDGE = Requirement(names.ROLE, "NotIn", (Role.BRIDGE,))
NOT_A_HOLD = Requirement(names.HOLDER, "DoesNotExist")


def of(action: Create, cache: Cache) -> Json:
    like = action.like
    repels = [part for term in like.repels for part in _split(term, cache, action.holder.uid)]
    if node := _movable_from(action, cache):
        return _for_autoscalers(action, node, cache, repels)
    if action.node:
        # A bound pod faces only the kubelet, which would reject it for a label that the node has lost.
        anywhere = action.role is Role.BRIDGE
        found = {
            "nodeName": action.node,
            "tolerations": [{"operator": "Exists"}] if anywhere else like.spec.get("tolerations"),
            "affinity": repels and {"podAntiAffinity": {REQUIRED: repels}},
        }
    else:
        affinity = {
            "nodeAffinity": terms.section(like.spec, "nodeAffinity"),
            "podAffinity": _section(_attracts(like, cache), _preferred(like, "podAffinity", cache)),
            "podAntiAffinity": _section(repels, _preferred(like, "podAntiAffinity", cache)),
        }
        found = {
            "nodeSelector": like.spec.get("nodeSelector"),
            "tolerations": like.spec.get("tolerations"),
            "affinity": _stated(affinity),
            "topologySpreadConstraints": _spread(like, hard=action.role is not Role.STAND_IN),
        }
    return _stated(found)


def _movable_from(action: Create, cache: Cache) -> Node | None:
    """The node of a hold that autoscalers may evict, unless its kubelet would reject the constraints."""
    holder, node = action.holder, cache.nodes.get(action.node)
    if not (
        node and action.role is Role.HOLD and isinstance(holder, Reservation) and cache.config.movable(holder)
    ):
        return None
    return node if terms.selects_node(action.like.spec, node.name, node.labels) else None


def _for_autoscalers(action: Create, node: Node, cache: Cache, repels: list[Json]) -> Json:
    """An autoscaler removes a node if its pods, as they are, would fit elsewhere.

    So the hold has its ask's hard constraints. It is tied to its node for those that would go unseen: a
    hold names none of its devices' claims, and Karpenter skips a term's matchFields.
    """
    like, selector = action.like, action.like.spec.get("nodeSelector") or {}
    by_name = (field for term in terms.node_terms(like.spec) or () for field in term.get("matchFields") or ())
    has_devices = like.spec.get("resourceClaims") or node.serves_by_dra(like.requests)
    if (has_devices or any(field["operator"] == "In" for field in by_name)) and names.HOSTNAME in node.labels:
        selector = {**selector, names.HOSTNAME: node.labels[names.HOSTNAME]}
    affinity = {
        "nodeAffinity": _section(terms.section(like.spec, "nodeAffinity").get(REQUIRED, []), []),
        "podAffinity": _section(_attracts(like, cache), []),
        "podAntiAffinity": _section(repels, []),
    }
    found = {
        "nodeName": node.name,
        "nodeSelector": selector,
        "tolerations": like.spec.get("tolerations"),
        "affinity": _stated(affinity),
        "topologySpreadConstraints": _spread(like, hard=True),
    }
    return _stated(found)


def _stated(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}


def _section(required: list[Json], preferred: list[Json]) -> Json:
    return _stated({REQUIRED: required, PREFERRED: preferred})


def _render(term: Term) -> Json:
    raw: Json = {"topologyKey": term.topology_key, "namespaces": list(term.namespaces)}
    for field, selector in (("labelSelector", term.selector), ("namespaceSelector", term.namespace_selector)):
        if selector is not None:
            raw[field] = selectors.render(selector)
    return raw


def _for_holds(term: Term, cache: Cache) -> Term | None:
    """The term that selects the holds which stand for the pods that this one selects."""
    if term.selector is None:
        return None
    if term.namespace_selector == ():
        namespaces = Requirement(names.NAMESPACE, "Exists")
    else:
        labels = cache.namespaces
        reached = [name for name in labels if term.reaches(name, labels)] if term.namespace_selector else []
        if not (meant := sorted({*term.namespaces, *reached})):
            return None
        namespaces = Requirement(names.NAMESPACE, "In", tuple(meant))
    selector = (*hold_labels.encode_selector(term.selector), namespaces)
    return Term(selector, (cache.config.holds_namespace,), None, term.topology_key)


def _for_pods(term: Term) -> Term:
    """A namespace selector may reach the holds, whose missing labels would meet NotIn and DoesNotExist."""
    if term.selector is None or term.namespace_selector is None:
        return term
    return term._replace(selector=(*term.selector, NOT_A_HOLD))


def _split(term: Term, cache: Cache, holder: str = "") -> list[Json]:
    """One term for the pods that it means, and one for the holds that stand for such pods.

    The holds of `holder` are left out, or a reservation that moves would repel itself.
    """
    holds = _for_holds(term, cache)
    if holds and holds.selector and holder:
        holds = holds._replace(selector=(*holds.selector, Requirement(names.HOLDER, "NotIn", (holder,))))
    return [_render(part) for part in (_for_pods(term), holds) if part]


def _attracts(like: Pod, cache: Cache) -> list[Json]:
    """Required terms must all hold, so each selects either the team's pods or, before those exist, holds."""
    wanted = terms.required(like.spec, "podAffinity", like.namespace, like.labels)
    first = pod_affinity.first_of_its_group(cache, like)
    return [_render((first and _for_holds(term, cache)) or _for_pods(term)) for term in wanted]


def _preferred(like: Pod, kind: str, cache: Cache) -> list[Json]:
    return [
        {"weight": each["weight"], "podAffinityTerm": part}
        for each in terms.section(like.spec, kind).get(PREFERRED) or ()
        for part in _split(terms.parse(each["podAffinityTerm"], like.namespace, like.labels), cache)
    ]


def _spread(like: Pod, hard: bool) -> list[Json]:
    """Spread among the holds of the same namespace. dibs weighs the team's own pods afterwards."""
    found = []
    for each in like.spec.get("topologySpreadConstraints") or ():
        selector = terms.pod_selector(each, like.labels)
        if selector and (hard or each.get("whenUnsatisfiable") != "DoNotSchedule"):
            here = Requirement(names.NAMESPACE, "In", (like.namespace,))
            peers = (*hold_labels.encode_selector(selector), here, NOT_A_BRIDGE)
            rest = {key: value for key, value in each.items() if key != "matchLabelKeys"}
            found.append({**rest, "labelSelector": selectors.render(peers)})
    return found
