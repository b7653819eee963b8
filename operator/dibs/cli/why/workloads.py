"""The report of `dibs why` on a workload: where its pods are, and the case of one of them."""

import json
import time
from functools import partial

from dibs.api import Json, suspension
from dibs.cli import chains, dry_run, errors, targets, templates
from dibs.cli.connection import Connection
from dibs.cli.snapshot import Snapshot
from dibs.cli.templates import Template
from dibs.cli.why import bookings
from dibs.model import Cache, Pod
from dibs.scheduling.conditions import STARTED, Reason
from dibs.scheduling.fit import filters


async def of_workload(cluster: Connection, seen: Snapshot, workload: Json) -> Json:
    cache, meta = seen.cache, workload["metadata"]
    own, doubt, gap = await chains.pods_of(cluster, workload, cache.pods.values())
    if doubt:
        errors.warn(doubt)
    found = sorted((cache.pods[pod.uid] for pod in own), key=partial(_rank, cache))
    report: Json = {
        "workload": f"{workload['kind'].lower()}/{meta['name']}",
        "namespace": meta["namespace"],
        **{place: sum(_place(pod) == place for pod in found) for place in ("inside", "outside", "waiting")},
        "warning": gap,
    }
    for pod in found:
        if raw := await cluster.client.find(targets.POD.path(pod.namespace, pod.name)):
            return report | {"pods": [bookings.of_pod(seen, raw, time.time())]}
    message = f"The {workload['kind']} has no pod that you can see" if doubt else why_no_pod(workload)
    try:
        stated = await templates.read(cluster.client, workload)
    except templates.Unknown as error:
        return report | {"pods": [], "message": f"{message}; {error.cause}"}
    imagined = []
    for template in stated:
        raw = _next_pod(cache, workload, await dry_run.admitted(cluster, workload, template))
        if gap:
            del raw["metadata"]["ownerReferences"]
        told = bookings.of_pod(seen, raw, time.time(), exists=False)
        then = _resumed_by(cache, workload, told["bookings"]) if _is_held_back(workload) else ""
        imagined.append(told | {"message": message + then})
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


def _resumed_by(cache: Cache, workload: Json, prospects: list[Json]) -> str:
    """Who resumes a suspended workload, or that its booking waits for the user to."""
    meta, title = workload["metadata"], f"{workload['kind']} {workload['metadata']['name']}"
    if suspension.managed_by_kueue(workload):
        return ". Kueue does that when it admits it"
    for booking in cache.bookings.values():
        names_it = (booking.namespace, booking.workload_title) == (meta["namespace"], title)
        if names_it and booking.live and (said := booking.condition(STARTED)).reason != Reason.RESUMED:
            return f". Booking {booking.name} names it: {said.message or 'dibs has not answered yet'}"
    waiting = next((row["booking"] for row in prospects if row["owner"] and not row["objection"]), "")
    if not waiting or suspension.obstacle(workload):
        return ""
    patch = json.dumps(suspension.patch(workload, False), separators=(",", ":"))
    return (
        f". Booking {waiting} holds room for it now, but does not start it. To do that: "
        f"kubectl patch {workload['kind'].lower()}/{meta['name']} -n {meta['namespace']} "
        f"--type merge -p '{patch}'"
    )


def _rank(cache: Cache, pod: Pod) -> tuple[bool, bool, bool, float, str]:
    """The most telling first: those that wait, and then those outside, of which the newest say the most."""
    declined = not pod.node and filters.declined(cache, pod)
    return bool(pod.node), bool(pod.reservation), not declined, -pod.created, pod.name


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
