"""The report of `dibs why` on a workload: where its pods are, and the case of one of them."""

import time
from functools import partial

from dibs.api import Json, suspension
from dibs.cli import chains, dry_run, errors, targets, templates
from dibs.cli.connection import Connection
from dibs.cli.snapshot import Snapshot
from dibs.cli.templates import Template
from dibs.cli.why import bookings, kueue, starts
from dibs.model import Cache, Pod
from dibs.scheduling.fit import filters


async def of_workload(cluster: Connection, seen: Snapshot, workload: Json) -> Json:
    cache, meta = seen.cache, workload["metadata"]
    own, doubt, gap = await chains.pods_of(cluster, workload, cache.pods.values())
    if doubt:
        errors.warn(doubt)
    found = sorted((cache.pods[pod.uid] for pod in own), key=partial(_rank, cache))
    ended = (pod for pod in cache.pods.values() if pod.finished)
    finished = [pod for pod in ended if any(above.uid == meta["uid"] for above in pod.workloads)]
    report: Json = {
        "workload": f"{workload['kind'].lower()}/{meta['name']}",
        "namespace": meta["namespace"],
        **{
            place: sum(_place(pod) == place for pod in found)
            for place in ("inside", "outside", "waiting", "borrowing")
        },
        "finished": len(finished),
        "finishedInside": sum(bool(pod.holder) and not pod.borrows for pod in finished),
        "warning": gap,
    }
    for pod in found:
        if raw := await cluster.client.find(targets.POD.path(pod.namespace, pod.name)):
            told = bookings.of_pod(seen, raw, time.time())
            then = starts.while_running(cache, workload, found, time.time())
            return report | {"pods": [told]} | ({"message": then} if then else {})
    message = f"The {workload['kind']} has no pod that you can see" if doubt else why_no_pod(workload)
    try:
        stated = await templates.read(cluster.client, workload)
    except templates.Unknown as error:
        return report | {"pods": [], "message": f"{message}; {error.cause}"}
    waits_for_kueue = suspension.managed_by_kueue(workload) and _is_held_back(workload)
    imagined, cause = [], await kueue.cause(cluster, workload) if waits_for_kueue else ""
    for template in stated:
        raw = _next_pod(cache, workload, await dry_run.admitted(cluster, workload, template))
        if gap:
            del raw["metadata"]["ownerReferences"]
        told = bookings.of_pod(seen, raw, time.time(), exists=False)
        said = ". ".join(filter(None, (message, _what_next(cache, workload, told["bookings"]), cause)))
        imagined.append(told | {"message": said, "template": template.name if len(stated) > 1 else ""})
    # No pod comes of a finished workload, and those of Kueue's get a set of their own when it admits them.
    is_moot = suspension.has_finished(workload) or cause
    if is_moot and imagined and not any(map(_has_prospects, imagined)):
        return report | {"pods": [], "message": imagined[0]["message"]}
    return report | {"pods": imagined}


def why_no_pod(workload: Json) -> str:
    kind, spec = workload["kind"], workload.get("spec") or {}
    if suspension.has_finished(workload):
        return f"The {kind} has finished, so it makes no more pods"
    if spec.get("suspend") or suspension.is_suspended(workload):
        return f"The {kind} is suspended, so it makes no pod until it is resumed"
    if 0 in (spec.get("replicas"), spec.get("parallelism")):
        return f"The {kind} is scaled to 0, so it makes no pod"
    return f"The {kind} has no pod now"


def _is_held_back(workload: Json) -> bool:
    return suspension.is_suspended(workload) and not suspension.has_finished(workload)


def _what_next(cache: Cache, workload: Json, prospects: list[Json]) -> str:
    """For a workload that has no pod."""
    if suspension.has_finished(workload):
        return starts.once_finished(cache, workload, prospects, time.time())
    if not suspension.is_suspended(workload):
        return ""
    if suspension.managed_by_kueue(workload):
        return "Kueue does that when it admits it"
    return starts.while_suspended(cache, workload, prospects, time.time())


def _has_prospects(told: Json) -> bool:
    return bool(told["candidates"]) or any(row["owner"] for row in told["bookings"])


def _rank(cache: Cache, pod: Pod) -> tuple[bool, bool, bool, float, str]:
    """The most telling first: those that wait, and then those outside, of which the newest say the most."""
    declined = not pod.node and filters.declined(cache, pod)
    return bool(pod.node), bool(pod.reservation), not declined, -pod.created, pod.name


def _place(pod: Pod) -> str:
    if pod.is_on_loan:
        return "borrowing"
    return "inside" if pod.reservation and not pod.borrows else "outside" if pod.node else "waiting"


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
