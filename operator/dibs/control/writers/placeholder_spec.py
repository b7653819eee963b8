"""What holds and bridges look like. They take scheduling facts from a template, and never code.

They have limits, for policies that demand some: the request plus 100m of CPU, and the request or 32Mi of
memory and ephemeral storage. They run as uid 65535, or on OpenShift as the first uid of their namespace's
range. Bridges have no ServiceAccount, so an SCC for host ports must go to their creator.

A hold that is not movable has the annotations that keep cluster-autoscaler, Karpenter and the descheduler off
it. A movable one has its reservation's selectors, affinity, spread and volume zones. A kubelet rejects it if
its node loses a selected label just then, and dibs asks again. A hold with DRA devices, or for named nodes,
selects its own node by host name, and so is not consolidated.
"""

import ipaddress
import zlib

from dibs.api import Json, Role, names
from dibs.control.devices import pod_spec as devices
from dibs.control.settings import Settings
from dibs.control.writers import constraints, hold_labels
from dibs.model import Amounts, Cache, Reservation, amounts, pods
from dibs.scheduling.actions import Create

# Stated even when zero, so that a LimitRange has nothing to fill in.
OVERCOMMITTABLE = ("cpu", "memory", "ephemeral-storage")
# Policies demand limits. The pause process needs a little room, and a CPU limit above the request keeps a
# hold out of the Guaranteed class, to which the kubelet may give cores of its own.
LEAST_LIMITS = amounts.parse({"memory": "32Mi", "ephemeral-storage": "32Mi"})
SPARE_CPU = amounts.parse({"cpu": "100m"})
NOBODY = 65535
DISCARD_PREFIX = ipaddress.IPv6Address("100::")  # RFC 6666: no node has such an address
MOVABLE = {names.MOVABLE: "true", names.SAFE_TO_EVICT: "true"}
FIXED = {names.SAFE_TO_EVICT: "false", names.DO_NOT_DISRUPT: "true", names.PREFER_NO_EVICTION: "true"}


def own_class(action: Create) -> Json | None:
    """A pod's priority and its right to preempt come only from a class, so dibs makes those it needs."""
    if action.priority is None:
        return None
    name = f"{names.PREEMPTING_CLASS if action.preempts else names.ASK_CLASS}{action.priority}"
    return {
        "metadata": {"name": name.replace("--", "-minus-"), "labels": names.MADE_BY_DIBS},
        "description": f"For the holds of dibs that have priority {action.priority}.",
        "value": action.priority,
        "preemptionPolicy": "PreemptLowerPriority" if action.preempts else "Never",
    }


def pod(action: Create, cache: Cache, settings: Settings) -> Json:
    namespace = cache.namespaces.get(settings.holds_namespace)
    spec: Json = {
        "containers": [_container(devices.real_requests(action, cache), settings.pause_image)],
        "priorityClassName": _priority_class(action),
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": (namespace and namespace.first_uid) or NOBODY,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        **constraints.of(action, cache),
    }
    former = action.like.pending.routed_from if action.like.pending else ""
    if cache.config.is_kube_scheduler(former) and not action.node:
        spec["schedulerName"] = former
    metadata = _metadata(action, settings)
    if action.role is Role.BRIDGE:
        # The kubelet neither runs nor counts a mirror pod, and the finalizer outlasts its deleting one.
        metadata["annotations"][names.MIRROR] = "dibs"
        metadata["finalizers"] = [names.BRIDGE_FINALIZER]
        if ports := amounts.ports(action.requests):
            metadata["annotations"][names.PORTS] = ",".join(ports)
            spec["containers"][0]["ports"] = _bridge_ports(ports, action.name)
    else:
        movable = isinstance(action.holder, Reservation) and cache.config.movable(action.holder)
        metadata["annotations"].update(MOVABLE if movable else FIXED)
        spec["serviceAccountName"] = "dibs-hold"
        spec["imagePullSecrets"] = [{"name": name} for name in settings.hold_pull_secrets]
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    devices.amend(manifest, action, cache)
    return manifest


def mutation(action: Create, made: Json, settings: Settings) -> str:
    """What admission did to the pod that makes it useless or unsafe, if anything."""
    found, metadata = pods.parse(made, settings.holds_namespace), made["metadata"]
    lasts = names.BRIDGE_FINALIZER in metadata.get("finalizers", ())
    if found.requests != action.requests:
        change = f"it requests {amounts.describe(found.requests)}, not {amounts.describe(action.requests)}"
    elif found.role is None or found.node != action.node != "":
        change = "it has lost its labels or its node"
    elif action.role is Role.BRIDGE and not (lasts and names.MIRROR in metadata.get("annotations", ())):
        change = "it has lost its mirror annotation or its finalizer"
    else:
        return ""
    return _changed(action, change, found.namespace)


def reclassed(action: Create, made: Json) -> str:
    """With another class than dibs's, a hold is not safe, and an ask would be made anew without end."""
    wanted, found = _priority_class(action), made["spec"].get("priorityClassName")
    if found == wanted or (action.role is Role.STAND_IN and action.priority is None):
        return ""
    return _changed(action, f"its priority class is {found}, not {wanted}", made["metadata"]["namespace"])


def _changed(action: Create, change: str, namespace: str) -> str:
    return f"Admission changed the {action.role}: {change}. Exempt the namespace {namespace} from it"


def _bridge_ports(ports: list[str], bridge: str) -> list[Json]:
    """The same ports, on an address of the bridge's own, which still clashes with 0.0.0.0.

    kube-scheduler keeps a node's ports as a set. If two pods there have the very same one, it is
    free as soon as either goes.
    """
    address = str(DISCARD_PREFIX + zlib.crc32(bridge.encode()))
    return [
        {"containerPort": number, "hostPort": number, "protocol": protocol, "hostIP": address}
        for number, protocol in dict.fromkeys(amounts.split_port(port)[1:] for port in ports)
    ]


def _priority_class(action: Create) -> str:
    if made := own_class(action):
        return str(made["metadata"]["name"])
    if action.role is Role.STAND_IN:
        return str(action.like.spec.get("priorityClassName", ""))
    return names.BRIDGE_CLASS if action.low_priority else names.HOLD_CLASS


def _metadata(action: Create, settings: Settings) -> Json:
    holder = action.holder
    own = {names.ROLE: str(action.role), names.HOLDER: holder.uid, names.NAMESPACE: action.like.namespace}
    annotations = {
        names.HOLDER_NAME: holder.name if isinstance(holder, Reservation) else holder.title,
        names.TEMPLATE: holder.digest if isinstance(holder, Reservation) else "",
        names.PURPOSE: action.purpose,
        names.FOR_POD: " ".join(action.for_pods),
        names.COVERS: " ".join(action.covers),
        names.PREEMPTIBLE: "true" if action.role is Role.HOLD and action.priority is not None else "",
        names.PREEMPTS: " ".join(action.preempts),
        names.REPLACES: " ".join(action.replaces),
        names.AVOID: " ".join(action.avoid),
    }
    metadata: Json = {
        "name": action.name,
        "labels": hold_labels.encode(action.like.labels, settings.hold_copy_labels)
        | settings.hold_labels
        | own,
        "annotations": {key: value for key, value in annotations.items() if value},
    }
    if isinstance(holder, Reservation) and action.role is not Role.BRIDGE:
        metadata["ownerReferences"] = [{**holder.reference, "controller": True}]
    return metadata


def _container(requests: Amounts, image: str) -> Json:
    limits = amounts.total([amounts.max_each(requests, LEAST_LIMITS), SPARE_CPU])
    return {
        "name": "pause",
        "image": image,
        "resources": {
            "requests": {**dict.fromkeys(OVERCOMMITTABLE, "0"), **amounts.render(requests)},
            "limits": amounts.render(limits),
        },
        "ports": [
            {"containerPort": number, "hostPort": number, "protocol": protocol, "hostIP": address}
            for address, number, protocol in map(amounts.split_port, amounts.ports(requests))
        ],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
