"""Which flavor a Workload of one pod set gets, and with topology-aware scheduling which nodes. No I/O."""

from collections import Counter

from tests.harness import facts
from tests.harness.kueue.api import ANY_TOPOLOGY, HOSTNAME, PREFERRED_TOPOLOGY


def assignment(workload):
    return workload["status"]["admission"]["podSetAssignments"][0]


def hosts(workload):
    """The node that Kueue has picked for each pod, if it has."""
    slices = assignment(workload).get("topologyAssignment", {}).get("slices", [])
    return [
        each["valuesPerLevel"][0]["universal"]
        for each in slices
        for _ in range(each["podCounts"]["universal"])
    ]


def _each_pod(workload):
    return facts.requests(workload["spec"]["podSets"][0]["template"]["spec"])


def _total(workload):
    count = workload["spec"]["podSets"][0]["count"]
    return Counter({name: amount * count for name, amount in _each_pod(workload).items()})


def assign(workload, queue, flavors, others, surroundings):
    """The admission, if the Workload fits beside the `others` that have quota.

    `surroundings` returns the nodes and the pods.
    """
    (pod_set,), (group,) = workload["spec"]["podSets"], queue["spec"]["resourceGroups"]
    name, wanted = queue["metadata"]["name"], _total(workload)
    selector = pod_set["template"]["spec"].get("nodeSelector", {})
    # A pod set that asks for no topology gets one only if the queue has no other kind of flavor.
    by_topology = "topologyRequest" in pod_set or all(
        "topologyName" in flavors[each["name"]] for each in group["flavors"]
    )
    for offer in group["flavors"]:
        flavor = flavors[offer["name"]]
        labels = flavor.get("nodeLabels", {})
        used = Counter()
        for other in others:
            if other["status"]["admission"]["clusterQueue"] == name:
                used += _total(other) if offer["name"] in assignment(other)["flavors"].values() else Counter()
        quota = facts.amounts({each["name"]: each["nominalQuota"] for each in offer["resources"]})
        clashes = any(selector.get(key, value) != value for key, value in labels.items())
        if clashes or by_topology != ("topologyName" in flavor) or not used + wanted <= quota:
            continue
        found = {
            "name": pod_set["name"],
            "count": pod_set["count"],
            "flavors": dict.fromkeys(wanted, offer["name"]),
            "resourceUsage": {key: f"{amount}m" for key, amount in wanted.items()},
        }
        if by_topology:
            if not (picked := _pick(workload, labels | selector, others, *surroundings())):
                continue
            slices = [
                {"domainCount": 1, "valuesPerLevel": [{"universal": host}], "podCounts": {"universal": count}}
                for host, count in picked.items()
            ]
            found["topologyAssignment"] = {"levels": [HOSTNAME], "slices": slices}
        return {"clusterQueue": name, "podSetAssignments": [found]}
    return None


def _pick(workload, selector, others, nodes, pods):
    """Every bound pod that Kueue has not placed counts as used room, and so does each of dibs's holds."""
    free = {
        node["metadata"]["name"]: facts.amounts(node["status"]["allocatable"])
        for node in nodes
        if selector.items() <= node["metadata"]["labels"].items()
    }
    taken = [(host, _each_pod(other)) for other in others for host in hosts(other)]
    for pod in pods:
        placed = {ANY_TOPOLOGY, PREFERRED_TOPOLOGY} & pod["metadata"].get("annotations", {}).keys()
        if not placed and pod["status"]["phase"] not in ("Succeeded", "Failed"):
            taken.append((pod["spec"].get("nodeName"), facts.requests(pod["spec"])))
    for host, requests in taken:
        if host in free:
            free[host] -= requests
    picked, each = Counter(), _each_pod(workload)
    for _ in range(workload["spec"]["podSets"][0]["count"]):
        if not (host := next((host for host, room in free.items() if each <= room), None)):
            return None
        free[host] -= each
        picked[host] += 1
    return picked
