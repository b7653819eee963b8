"""Kubernetes' rules for where a pod may run, written apart from dibs's own."""

import functools
import re
from collections import Counter

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
AFFINITY, BOOKING = "scheduling.koordinator.sh/reservation-affinity", "dibs.dev/booking"
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
UNITS = {"": 1000, "m": 1, "k": 10**6, "Ki": 1000 * 2**10, "Mi": 1000 * 2**20, "Gi": 1000 * 2**30}
CEL_CLAUSE = re.compile(r'device\.(?:driver|attributes\["[^"]+"\]\.(\w+)) == "([^"]+)"')


def name_of(raw):
    return raw["metadata"]["name"]


def labels_of(raw):
    return raw["metadata"].get("labels", {})


def annotations_of(raw):
    return raw["metadata"].get("annotations", {})


def is_placeholder(pod):
    return "dibs.dev/role" in labels_of(pod)


@functools.cache
def thousandths(quantity):
    number, unit = re.fullmatch(r"(\d+)(\D*)", str(quantity)).groups()
    return int(number) * UNITS[unit]


def allocatable(node):
    return Counter({name: thousandths(value) for name, value in node["status"]["allocatable"].items()})


def requests(spec):
    """What a pod takes of its node, in thousandths."""
    total = Counter(pods=1000)
    for container in spec["containers"]:
        resources = container.get("resources", {})
        stated = resources.get("limits", {}) | resources.get("requests", {})
        total.update({name: thousandths(value) for name, value in stated.items()})
    return +total


def host_ports(spec):
    ports = (port for container in spec["containers"] for port in container.get("ports", ()))
    return [(port["hostPort"], port.get("hostIP") or "0.0.0.0") for port in ports if "hostPort" in port]


def _meets(expression, labels):
    key, operator = expression["key"], expression["operator"]
    if operator in ("Exists", "DoesNotExist"):
        return (key in labels) == (operator == "Exists")
    return (labels.get(key) in expression["values"]) == (operator == "In")


def selects(selector, labels):
    return (
        selector is not None
        and selector.get("matchLabels", {}).items() <= labels.items()
        and all(_meets(expression, labels) for expression in selector.get("matchExpressions", ()))
    )


def in_term(term, node):
    return selects(term, labels_of(node)) and all(
        _meets(expression, {"metadata.name": name_of(node)}) for expression in term.get("matchFields", ())
    )


def in_terms(selector, node):
    return not selector or any(in_term(term, node) for term in selector["nodeSelectorTerms"])


def required(spec, kind):
    return spec.get("affinity", {}).get(kind, {}).get(REQUIRED, ())


def wants_node(spec, node):
    """Whether the pod's node selector and node affinity allow this node."""
    chosen = spec.get("nodeSelector", {}).items() <= labels_of(node).items()
    return chosen and in_terms(required(spec, "nodeAffinity"), node)


def taints(node):
    return [*node["spec"].get("taints", ()), *([CORDON] if node["spec"].get("unschedulable") else [])]


def tolerates(spec, taint):
    return taint["effect"] == "PreferNoSchedule" or any(
        rule.get("key", taint["key"]) == taint["key"]
        and rule.get("effect", taint["effect"]) == taint["effect"]
        and (rule.get("operator") == "Exists" or rule.get("value") == taint.get("value"))
        for rule in spec.get("tolerations", ())
    )


def reaches_volumes(server, spec, namespace, node):
    for volume in spec.get("volumes", ()):
        if source := volume.get("persistentVolumeClaim"):
            if (claim := server.find("persistentvolumeclaims", source["claimName"], namespace)) is None:
                return False
            bound = server.find("persistentvolumes", claim["spec"]["volumeName"])
            if not in_terms(bound["spec"]["nodeAffinity"]["required"], node):
                return False
    return True


def untainted(server, spec):
    """The devices of a ResourceSlice's spec that no DeviceTaintRule blocks. No claim tolerates any."""
    taint_rules = (raw["spec"] for raw in server.all("devicetaintrules"))
    blocked = [rule["deviceSelector"] for rule in taint_rules if rule["taint"]["effect"] != "None"]
    return [d for d in spec["devices"] if {"driver": spec["driver"], "device": d["name"]} not in blocked]


def devices(server, node_name, class_name):
    """The node's devices that the class selects, each as its driver, pool and name."""
    device_class = server.find("deviceclasses", class_name)
    text = " ".join(selector["cel"]["expression"] for selector in device_class["spec"]["selectors"])
    return [
        (spec["driver"], spec["pool"]["name"], device["name"])
        for spec in (raw["spec"] for raw in server.all("resourceslices"))
        if spec["nodeName"] == node_name
        for device in untainted(server, spec)
        if all(
            (device.get("attributes", {}).get(attribute, {}).get("string") if attribute else spec["driver"])
            == value
            for attribute, value in CEL_CLAUSE.findall(text)
        )
    ]


def allocated_devices(claim):
    results = claim["status"].get("allocation", {}).get("devices", {}).get("results", ())
    return [(result["driver"], result["pool"], result["device"]) for result in results]
