"""Reservations for a workload: its scheduling facts and requests, and nothing that it runs or reads."""

import hashlib
from typing import Any, NamedTuple

from dibs.api import Json, names
from dibs.cli import targets, templates
from dibs.cli.errors import Failure
from dibs.cli.reserve import resource_claims
from dibs.cli.templates import Template
from dibs.model import amounts, pods, storage, workloads

LONGEST_NAME = 63
PLACEMENT = (
    "nodeSelector",
    "affinity",
    "tolerations",
    "topologySpreadConstraints",
    "runtimeClassName",
    "priorityClassName",
)
# With its class, these fields of a claim decide which volume it gets.
MATCHING = ("accessModes", "resources", "selector", "volumeAttributesClassName", "volumeMode", "volumeName")
# Controllers set these for one pod, revision or run, so the next pod will not have them.
PASSING_LABELS = (
    "pod-template-hash",
    "rollouts-pod-template-hash",
    "controller-revision-hash",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-completion-index",
)


class Draft(NamedTuple):
    manifest: Json
    notes: list[str]


def draft(
    workload: Json,
    *,
    ttl: str,
    name: str = "",
    node: str = "",
    replicas: int | None = None,
    queue: str = "",
    total: bool = False,
    admitted: list[Template] | None = None,
) -> Draft:
    """Several pods get a set, because a Reservation is on one node and replicas need not be.

    With `total`, the pods that run already count among the replicas. `admitted` replaces its own templates.
    """
    meta, found = workload["metadata"], admitted or templates.of(workload)
    for each in found:
        _refuse_the_impossible(workload, each.spec)
    if not (wanted := [each for each in found if amounts.render(each.requests) or _claims(each.spec)]):
        raise Failure("it requests nothing, so there is nothing to reserve")
    name = targets.checked(name or _shortened(f"{meta['namespace']}-{meta['name']}"))
    metadata: Json = {"name": name, **({"labels": {names.QUEUE: queue}} if queue else {})}
    devices = any(_claims(each.spec) for each in wanted)
    if total and devices:
        raise Failure("a running pod keeps its own devices, so it cannot join: use --replicas, not --total")
    if annotations := _annotations(workload, total, adopts=not devices):
        metadata["annotations"] = annotations
    body: Json = {"ttl": ttl, "allocateOnce": workload["kind"] == "Pod", "owners": [_owner(workload)]}
    notes = [note for each in found for note in each.notes]
    notes += [note for each in wanted for note in _notes(each)]
    if _is_job(workload) and workloads.has_finished(workload):
        notes.append(
            "the Job has finished, so this is for the next Job of that name, and does not end with it"
        )
    if len(found) > 1:
        if replicas not in (None, count := sum(each.pods for each in wanted)):
            raise Failure(f"it has several pod templates, so reserve for all {count} pods and edit the tasks")
        body["tasks"] = [_task(workload, each, node) for each in wanted]
        notes += [f"{each.name} requests nothing, so it gets no task" for each in found if each not in wanted]
    elif (replicas or 1) > 1 and not resource_claims.shared_by(found[0]):
        body["tasks"] = [{"name": "pods", "replicas": replicas, "template": _shape(workload, found[0], node)}]
    else:
        body["template"] = _shape(workload, found[0], node, replicas or 1)
        if replicas is None and (count := found[0].pods) > 1:
            notes.insert(0, f"this reserves for 1 of its {count} pods; --replicas {count} reserves for all")
    if "tasks" in body:
        head = {"apiVersion": names.OWN_API_VERSION, "kind": "ReservationSet"}
    else:
        head = {"apiVersion": names.API_VERSION, "kind": "Reservation"}
    return Draft({**head, "metadata": metadata, "spec": body}, list(dict.fromkeys(notes)))


def _task(workload: Json, template: Template, node: str) -> Json:
    """Without owners of its own, a small pod could take the member that a large one needs."""
    together = max(template.pods, 1) if resource_claims.shared_by(template) else 1
    return {
        "name": template.name,
        "replicas": template.pods // together,
        "owners": [{**_owner(workload), "labelSelector": template.selector}],
        "template": _shape(workload, template, node, together),
    }


def _shape(workload: Json, template: Template, node: str, together: int = 1) -> Json:
    """Room for so many pods on one node, which is where those that share a claim must be."""
    lasting = {key: value for key, value in template.labels.items() if key not in PASSING_LABELS}
    volumes, claims = _volumes(template), _claims(template.spec)
    return {
        "metadata": {
            "namespace": workload["metadata"]["namespace"],
            **({"labels": lasting} if lasting else {}),
        },
        "spec": {
            **_containers(template, workload["kind"] == "Pod", together),
            **_placement(template.spec),
            **({"volumes": volumes} if volumes else {}),
            **({"resourceClaims": claims} if claims else {}),
            **({"nodeName": node} if node else {}),
        },
    }


def _shortened(name: str) -> str:
    """A set's name is a label's value. The digest keeps two long names apart."""
    if len(name) <= LONGEST_NAME:
        return name
    return f"{name[: LONGEST_NAME - 9].rstrip('.-')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _is_job(workload: Json) -> bool:
    return (workload["apiVersion"], workload["kind"]) == ("batch/v1", "Job")


def _annotations(workload: Json, total: bool, adopts: bool) -> dict[str, str]:
    meta, found = workload["metadata"], {}
    if adopts and (total or workload["kind"] != "Pod"):
        found[names.ADOPT] = "all" if total else "new"
    if _is_job(workload) and not workloads.has_finished(workload):
        found[names.UNTIL_JOB] = f"{meta['namespace']}/{meta['name']}"
    return found


def _for_any_revision(part: Any) -> Any:
    """Placement rules without the requirements that the API server derived from one revision's labels."""
    if isinstance(part, list):
        kept = (each for each in part if not (isinstance(each, dict) and each.get("key") in PASSING_LABELS))
        return [_for_any_revision(each) for each in kept]
    return {key: _for_any_revision(each) for key, each in part.items()} if isinstance(part, dict) else part


def _refuse_the_impossible(workload: Json, spec: Json) -> None:
    pinned = pods.parse(workload).permanent if workload["kind"] == "Pod" else spec.get("nodeName")
    if pinned or workload["kind"] == "DaemonSet":
        raise Failure("its pods come with their node chosen, so they cannot join a reservation")


def _containers(template: Template, once: bool, owners: int) -> Json:
    """CPU and memory that the work itself does not name go into an init container.

    They are held all the same, but there they do not cost a Booking's devices their share of the node.
    """
    needs = template.requests
    has_devices = _claims(template.spec) or any("/" in name for name in amounts.resources(needs))
    unnamed = template.incidental & {"cpu", "memory"} if has_devices else set()
    least = {name: value for name, value in needs.items() if name in unnamed}
    found = {"containers": [_container(amounts.subtract(needs, least), once, owners)]}
    if least:
        requests = amounts.render(amounts.times(least, owners))
        found["initContainers"] = [{"name": "at-least", "resources": {"requests": requests}}]
    return found


def _container(needs: amounts.Amounts, once: bool, owners: int) -> Json:
    requests = amounts.render(amounts.times(needs, owners))
    # One owner at a time, or all replicas would crowd onto this node. Restricted would do that too, but
    # would turn away a pod that a webhook has given a sidecar.
    container: Json = {
        "name": "pod",
        "resources": {"requests": requests | ({} if once else {"pods": str(owners)})},
    }
    if ports := [amounts.split_port(each) for each in amounts.ports(needs)]:
        container["ports"] = [
            {"containerPort": number, "hostPort": number, "protocol": protocol}
            | ({} if address == amounts.ANY_ADDRESS else {"hostIP": address})
            for address, number, protocol in ports
        ]
    return container


def _system_class(spec: Json) -> bool:
    return str(spec.get("priorityClassName")).startswith("system-")


def _placement(spec: Json) -> Json:
    found = {key: _for_any_revision(spec[key]) for key in PLACEMENT if spec.get(key)}
    if _system_class(spec):
        del found["priorityClassName"]
    return found


def _volumes(template: Template) -> list[Json]:
    """A StatefulSet's claim templates become ephemeral volumes, which say the same about a new replica."""
    found = {}
    for each in template.spec.get("volumes") or ():
        if each.get("persistentVolumeClaim"):
            found[each["name"]] = each
        elif each.get("ephemeral"):
            found[each["name"]] = _ephemeral(each["name"], each["ephemeral"]["volumeClaimTemplate"])
    for each in template.claims:
        found[each["metadata"]["name"]] = _ephemeral(each["metadata"]["name"], each)
    return list(found.values())


def _claims(spec: Json) -> list[Json]:
    return spec.get("resourceClaims") or []


def _ephemeral(name: str, claim: Json) -> Json:
    spec = {key: claim["spec"][key] for key in MATCHING if claim["spec"].get(key)}
    if (storage_class := storage.class_of(claim)) is not None:
        spec["storageClassName"] = storage_class
    return {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}


def _owner(workload: Json) -> Json:
    """By name, never by uid or labels: it outlasts a new rollout or run, and takes in no other workload."""
    kind, name, namespace = workload["kind"], workload["metadata"]["name"], workload["metadata"]["namespace"]
    if kind == "Pod":
        controllers = [each for each in pods.parse(workload).controllers if each.controller]
        if not controllers or controllers[-1].kind == "StatefulSet":
            return {"object": {"namespace": namespace, "name": name}}
        # Its successor will have another name.
        kind, name = controllers[-1].kind, controllers[-1].name
    return {"controller": {"kind": kind, "name": name, "namespace": namespace}}


def _notes(template: Template) -> list[str]:
    notes, spec = [], template.spec
    if template.claims:
        notes.append("this follows the volumes of a new replica; for one that has volumes, reserve pod/NAME")
    if _system_class(spec):
        notes.append(f"a reservation may not have the class {spec['priorityClassName']}, so it is left out")
    return notes
