"""Reads a workload, and drafts the room for its pods as admission leaves them.

A workload with several roles gets a task for each, so --replicas and --total must be the number of all its
pods. A role that requests nothing gets no task.
"""

from dibs.api import Json, names
from dibs.cli import chains, dry_run, errors, snapshot, templates
from dibs.cli.connection import Connection
from dibs.cli.reserve import drafting, refusals, resource_claims
from dibs.cli.targets import WORKLOADS, Resource
from dibs.cli.templates import related
from dibs.cli.templates.template import Template, scheduler_of


async def draft(
    cluster: Connection,
    resource: Resource | str,
    wanted: str,
    *,
    ttl: str,
    replicas: int | None,
    name: str = "",
    node: str = "",
    queue: str = "",
    total: bool = False,
    every: bool = False,
) -> Json:
    """With `every`, it is for a booking, and for all the pods unless `replicas` says otherwise."""
    workload = await cluster.get(resource, wanted)
    stated = await templates.read(cluster.client, workload)
    admitted = [await dry_run.admitted(cluster, workload, each) for each in stated]
    if gap := await chains.gap_of(cluster.client, workload["kind"]):
        raise templates.Unknown(gap, admitted)
    if resource not in WORKLOADS:
        admitted = await _with_scheduler_of_its_pods(cluster, workload, admitted)
    installed = await snapshot.installed(cluster.client)
    refusals.check(workload, admitted, installed.blank_cache().config if installed else None)
    sources = await resource_claims.read(cluster.client, workload["metadata"]["namespace"], admitted)
    admitted = resource_claims.settled(admitted, sources, for_later=every)
    if every and len(admitted) == 1:
        replicas = replicas or admitted[0].pods
    found = drafting.draft(
        workload,
        ttl=ttl,
        name=name,
        node=node,
        replicas=replicas,
        total=total,
        admitted=admitted,
        queue=queue,
    )
    for note in found.notes:
        errors.warn(note)
    return found.manifest


async def _with_scheduler_of_its_pods(
    cluster: Connection, workload: Json, found: list[Template]
) -> list[Template]:
    """A custom workload's operator may be set up to give all pods a scheduler that no template names."""
    pod, _ = await related.newest_pod(cluster.client, workload)
    if pod and (name := scheduler_of(pod)) != names.DEFAULT_SCHEDULER:
        return [each.stating(schedulerName=name) for each in found]
    return found
