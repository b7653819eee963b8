"""The report of `dibs why` on a workload: where its pods are, and the case of one of them."""

import time

from dibs.api import Json
from dibs.cli import dry_run, targets, templates
from dibs.cli.connection import Connection
from dibs.cli.snapshot import Snapshot
from dibs.cli.templates import Template
from dibs.cli.why import bookings
from dibs.model import Cache, Pod, owner_matcher
from dibs.scheduling.fit import filters


async def of_workload(cluster: Connection, seen: Snapshot, workload: Json) -> Json:
    cache, meta = seen.cache, workload["metadata"]
    found = pods_of(cache, workload)
    report: Json = {
        "workload": f"{workload['kind'].lower()}/{meta['name']}",
        "namespace": meta["namespace"],
        **{place: sum(_place(pod) == place for pod in found) for place in ("inside", "outside", "waiting")},
    }
    for pod in found:
        if raw := await cluster.client.find(targets.POD.path(pod.namespace, pod.name)):
            return report | {"pods": [bookings.of_pod(seen, raw, time.time())]}
    imagined = []
    for template in await templates.read(cluster.client, workload):
        raw = _next_pod(cache, workload, await dry_run.admitted(cluster, workload, template))
        imagined.append(
            bookings.of_pod(seen, raw, time.time(), exists=False) | {"message": why_no_pod(workload)}
        )
    return report | {"pods": imagined}


def why_no_pod(workload: Json) -> str:
    kind, spec = workload["kind"], workload.get("spec") or {}
    said = (workload.get("status") or {}).get("conditions") or ()
    if any(c.get("type") in ("Complete", "Completed", "Failed") and c.get("status") == "True" for c in said):
        return f"The {kind} has finished, so it makes no more pods"
    if spec.get("suspend"):
        return f"The {kind} is suspended, so it makes no pod until it is resumed"
    if 0 in (spec.get("replicas"), spec.get("parallelism")):
        return f"The {kind} is scaled to 0, so it makes no pod"
    return f"The {kind} has no pod now"


def pods_of(cache: Cache, workload: Json) -> list[Pod]:
    """The most telling first: those that wait, and then those outside, of which the newest say the most."""
    meta = workload["metadata"]
    rule = owner_matcher.parse({"controller": {"kind": workload["kind"], "name": meta["name"]}})
    here = (pod for pod in cache.pods.values() if pod.namespace == meta["namespace"])
    # A pod may have been listed before the Job or StatefulSet that made it.
    live = (cache.with_ancestors(pod) for pod in here if not (pod.finished or pod.deleting))

    def rank(pod: Pod) -> tuple[bool, bool, bool, float, str]:
        declined = not pod.node and filters.declined(cache, pod)
        return bool(pod.node), bool(pod.reservation), not declined, -pod.created, pod.name

    return sorted(filter(rule.matches, live), key=rank)


def _place(pod: Pod) -> str:
    return "inside" if pod.reservation else "outside" if pod.node else "waiting"


def _next_pod(cache: Cache, workload: Json, template: Template) -> Json:
    """It lacks the volumes whose claims are made along with it, as they would pass for missing."""
    meta, spec = workload["metadata"], dict(template.spec)
    made = [each["metadata"]["name"] for each in template.claims]
    spec["volumes"] = [v for v in spec.get("volumes") or () if not (v.get("ephemeral") or v["name"] in made)]
    if known := cache.priority_classes.get(spec.get("priorityClassName") or ""):
        spec["priority"] = known.value
    controller = {key: workload[key] for key in ("apiVersion", "kind")}
    controller |= {"name": meta["name"], "uid": meta["uid"], "controller": True}
    suffix = "0" if workload["kind"] == "StatefulSet" else template.name
    metadata = {
        "name": f"{meta['name']}-{suffix}",
        "namespace": meta["namespace"],
        "uid": f"next-{meta['uid']}",
        "labels": template.labels,
        "annotations": template.metadata.get("annotations"),
        "ownerReferences": [controller],
    }
    return {"metadata": metadata, "spec": spec}
