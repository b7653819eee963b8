"""What devices add to dibs's own pods."""

import secrets

import orjson

from dibs.api import Json, Purpose, Role, names, selectors
from dibs.api.selectors import Requirement
from dibs.model import Amounts, Cache, Reservation, amounts
from dibs.model.devices import requests, slices
from dibs.model.terms import REQUIRED
from dibs.scheduling.actions import Create

# No such ConfigMap exists. The kubelet mounts volumes before it prepares devices, so it never prepares any.
NEVER_MOUNTED = {"name": "never-mounted", "configMap": {"name": "dibs-never-mounted"}}
# Even a pod that requests nothing, but no top-up, which gets no device. It is one term because, when a pod
# goes, kube-scheduler retries only the pods that match all of its anti-affinity terms.
EVERY_POD = {
    "labelSelector": selectors.render((Requirement(names.ROLE, "NotIn", (Role.TOP_UP,)),)),
    "namespaceSelector": {},
    "topologyKey": names.HOSTNAME,
}
CLOSED_BRIDGES = {
    "labelSelector": selectors.render((Requirement(names.CLOSES, "Exists"),)),
    "topologyKey": names.HOSTNAME,
}
# The value of that label on a bridge that keeps devices for a window. One kind of ask passes only those.
FOR_WINDOW = "window"
CLOSED_FOR_MOVES = {
    "labelSelector": selectors.render(
        (Requirement(names.CLOSES, "Exists"), Requirement(names.CLOSES, "NotIn", (FOR_WINDOW,)))
    ),
    "topologyKey": names.HOSTNAME,
}


def real_requests(action: Create, cache: Cache) -> Amounts:
    """What goes into the pod's spec.

    kube-scheduler 1.34 does not retry a pod when another's anti-affinity goes, but does when room comes
    free. So a closed bridge also takes up the whole node, and most pods are turned away for that.
    """
    if action.purpose is Purpose.DEVICES and (node := cache.nodes.get(action.node)):
        return {name: value for name, value in node.allocatable.items() if name in ("cpu", "memory")}
    return amounts.subtract(action.requests, _stated(action, cache))


def _stated(action: Create, cache: Cache) -> Amounts:
    """The part of its amount that only an annotation shows, because claims hold it and not the pod."""
    by_dra = node.by_dra if (node := cache.nodes.get(action.node)) else {}
    return {k: v for k, v in action.requests.items() if k in by_dra or k.endswith(requests.OF_CLASS)}


def amend(manifest: Json, action: Create, cache: Cache) -> None:
    metadata, spec, devices = manifest["metadata"], manifest["spec"], _stated(action, cache)
    if devices:
        metadata["annotations"][names.DEVICES] = orjson.dumps(amounts.render(devices)).decode()
    if action.purpose is Purpose.DEVICES:
        metadata["labels"][names.CLOSES] = action.name
        _require(spec, "podAntiAffinity", EVERY_POD)
    elif devices and _keeps_devices_for_window(action):
        metadata["labels"][names.CLOSES] = FOR_WINDOW
        _require(spec, "podAntiAffinity", _users_pods(cache))
    if action.role is Role.PROBE:
        bridge = {"matchLabels": {names.CLOSES: cache.pods[action.for_pods[0]].name}}
        _require(spec, "podAffinity", {"labelSelector": bridge, "topologyKey": names.HOSTNAME})
        if action.covers:
            _add_claim(spec, action)
    elif not action.node and (
        devices or any(slices.serving(cache.devices.classes, n) for n in action.requests)
    ):
        # For its own term, it is retried when one goes.
        passes = action.role is Role.ASK and action.for_pods
        _require(spec, "podAntiAffinity", CLOSED_FOR_MOVES if passes else CLOSED_BRIDGES)
        spec["volumes"] = [NEVER_MOUNTED]
        spec["containers"][0]["volumeMounts"] = [{"name": NEVER_MOUNTED["name"], "mountPath": "/never"}]
        if devices:
            _add_claim(spec, action)


def _keeps_devices_for_window(action: Create) -> bool:
    """Whether it is the window's own bridge, or covers an owner whose member no longer takes devices back."""
    has_ended = isinstance(action.holder, Reservation) and not action.holder.live
    return action.purpose is Purpose.GATHERING or (action.purpose is Purpose.DEPARTURE and has_ended)


def _users_pods(cache: Cache) -> Json:
    others = Requirement("kubernetes.io/metadata.name", "NotIn", (cache.config.holds_namespace,))
    return {
        "labelSelector": {},
        "namespaceSelector": selectors.render((others,)),
        "topologyKey": names.HOSTNAME,
    }


def _require(spec: Json, kind: str, term: Json) -> None:
    spec.setdefault("affinity", {}).setdefault(kind, {}).setdefault(REQUIRED, []).append(term)


def _add_claim(spec: Json, action: Create) -> None:
    """An ask's name can come again, while the claim of the earlier one is held."""
    spec["resourceClaims"] = [
        {"name": "devices", "resourceClaimName": f"{action.name}-{secrets.token_hex(3)}"}
    ]
