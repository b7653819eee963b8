"""How Kueue makes a Workload of a Job or a plain pod, starts that, and stops it."""

import copy
from collections import Counter

from tests.harness.kueue import api, quota, status

WORKLOAD = f"{api.GROUP}/workload"
GENERATED = (
    "job-name",
    "controller-uid",
    "batch.kubernetes.io/job-name",
    "batch.kubernetes.io/controller-uid",
)


class Clash(Exception):
    """A check has set a label, an annotation or a node selector that has another value already."""


def held_back(request):
    """The webhook's patch for a new Job or pod."""
    if request["kind"]["kind"] == "Job":
        return [{"op": "add", "path": "/spec/suspend", "value": True}]
    gates = request["object"]["spec"].get("schedulingGates", [])
    gates += [
        gate for name in (api.ADMISSION_GATE, api.TOPOLOGY_GATE) if (gate := {"name": name}) not in gates
    ]
    return [
        {"op": "add", "path": "/spec/schedulingGates", "value": gates},
        {"op": "add", "path": f"/metadata/labels/{api.GROUP}~1managed", "value": "true"},
    ]


def workload_of(job, priorities):
    """`priorities` has the value of each class, by its kind and name."""
    metadata, kind = job["metadata"], job["kind"]
    # Of a plain pod, Kueue copies only the spec.
    template = copy.deepcopy(job["spec"]["template"]) if kind == "Job" else {"spec": job["spec"]}
    for label in GENERATED:
        template.get("metadata", {}).get("labels", {}).pop(label, None)
    pod_set = {"name": "main", "count": job["spec"].get("parallelism", 1), "template": template}
    notes = _template(job)["metadata"].get("annotations", {})
    if api.PREFERRED_TOPOLOGY in notes:
        pod_set["topologyRequest"] = {"preferred": notes[api.PREFERRED_TOPOLOGY]}
    spec = {
        "queueName": metadata["labels"][api.QUEUE_NAME],
        "podSets": [pod_set],
        "active": True,
        "priority": 0,
    }
    for group, source, name in (
        ("scheduling.k8s.io", "PriorityClass", template["spec"].get("priorityClassName")),
        (api.GROUP, "WorkloadPriorityClass", metadata["labels"].get(api.PRIORITY_CLASS)),
    ):
        if name:
            spec["priorityClassRef"] = {"group": group, "kind": source, "name": name}
            spec["priority"] = priorities(source, name)
    owner = {"apiVersion": job["apiVersion"], "kind": kind, "name": metadata["name"], "uid": metadata["uid"]}
    return {
        "apiVersion": api.VERSION,
        "kind": "Workload",
        "metadata": {
            "name": f"{kind.lower()}-{metadata['name']}-{metadata['uid'][:5]}",
            "namespace": metadata["namespace"],
            "labels": {f"{api.GROUP}/job-uid": metadata["uid"]},
            "ownerReferences": [{**owner, "controller": True, "blockOwnerDeletion": True}],
        },
        "spec": spec,
    }


def _template(job):
    return job["spec"]["template"] if job["kind"] == "Job" else job


def is_suspended(job):
    return job["spec"].get("suspend") or {"name": api.ADMISSION_GATE} in job["spec"].get(
        "schedulingGates", []
    )


def is_active(job):
    """Kueue frees the quota of a plain pod without waiting for it."""
    return job["status"].get("active")


def is_over(job):
    ended = job["status"].get("phase") in ("Succeeded", "Failed")
    return ended or status.holds(job, "Complete") or status.holds(job, "Failed")


def start(job, workload, flavors):
    """Give the template what the flavors and the checks add, and let the pods be made."""
    template, assigned = _template(job), quota.assignment(workload)
    own = {"labels": {f"{api.GROUP}/podset": "main"}, "annotations": {WORKLOAD: workload["metadata"]["name"]}}
    gates = [each for each in template["spec"].get("schedulingGates", []) if api.GROUP not in each["name"]]
    if quota.hosts(workload):
        gates.append({"name": api.TOPOLOGY_GATE})
        if "topologyRequest" not in workload["spec"]["podSets"][0]:
            own["annotations"][api.ANY_TOPOLOGY] = "true"
    updates = [own, *(each for check in status.checks(workload) for each in check.get("podSetUpdates", []))]
    for flavor in map(flavors.get, set(assigned["flavors"].values())):
        updates.append(
            {"nodeSelector": flavor.get("nodeLabels", {}), "tolerations": flavor.get("tolerations", [])}
        )
    for update in updates:
        for part, field in (("metadata", "labels"), ("metadata", "annotations"), ("spec", "nodeSelector")):
            for key, value in update.get(field, {}).items():
                if template[part].setdefault(field, {}).setdefault(key, value) != value:
                    raise Clash(f"{field} has another value for {key}")
        for toleration in update.get("tolerations", []):
            template["spec"].setdefault("tolerations", []).append(toleration)
    template["spec"]["schedulingGates"] = gates
    if job["kind"] == "Job":
        job["spec"]["suspend"] = False


def restore(job, workload):
    """Take out of a suspended Job's template what `start` has put there."""
    template, original = job["spec"]["template"], workload["spec"]["podSets"][0]["template"]
    generated = {key: value for key, value in template["metadata"]["labels"].items() if key in GENERATED}
    job["spec"]["template"] = template = copy.deepcopy(original)
    template["metadata"]["labels"] = template["metadata"].get("labels", {}) | generated


def send_to_hosts(workload, pods):
    """Lift the topology gate of each pod for which a place is left, and return those pods."""
    gate, name = {"name": api.TOPOLOGY_GATE}, workload["metadata"]["name"]
    mine = [pod for pod in pods if pod["metadata"].get("annotations", {}).get(WORKLOAD) == name]
    live = [pod for pod in mine if not is_over(pod) and "deletionTimestamp" not in pod["metadata"]]
    gated = [pod for pod in live if gate in pod["spec"].get("schedulingGates", [])]
    taken = Counter(pod["spec"]["nodeSelector"][api.HOSTNAME] for pod in live if pod not in gated)
    places = list((Counter(quota.hosts(workload)) - taken).elements())
    for pod, host in zip(gated, places, strict=False):
        pod["spec"]["schedulingGates"].remove(gate)
        pod["spec"].setdefault("nodeSelector", {})[api.HOSTNAME] = host
    return gated[: len(places)]
