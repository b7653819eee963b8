"""The other objects that say what a workload's pods are like."""

from dibs.api import Json
from dibs.cli import chains, targets
from dibs.cli.connection import Connection
from dibs.cli.templates.template import Unknown
from dibs.cluster import kinds
from dibs.cluster.client import ApiError, Client, ignoring
from dibs.cluster.kinds import Kind


async def find(client: Client, kind: Kind, namespace: str, name: str) -> Json | None:
    """Nothing, too, for a user who may not read it."""
    try:
        return await client.get(kind.path(namespace, targets.checked(name)))
    except ApiError as error:
        if error.code not in (403, 404):
            raise
    return None


async def listed(client: Client, kind: Kind, workload: Json) -> list[Json]:
    """Those of the workload's namespace that are not being deleted."""
    try:
        found = await client.items(kind.path(workload["metadata"]["namespace"]))
    except ApiError as error:
        if error.code == 404:
            return []
        if error.code == 403:
            raise Unknown(f"you may not list {kind.plural}, which show what its pods are like") from error
        raise
    return [each for each in found if "deletionTimestamp" not in each["metadata"]]


async def newest_pod(client: Client, workload: Json) -> tuple[Json | None, str]:
    """Also what keeps the user from seeing one, or the operator from taking it for the workload's."""
    with ignoring(403):
        found = await chains.pods_of(Connection(client, workload["metadata"]["namespace"]), workload)
        if newest := max(found.pods, key=lambda pod: pod.created, default=None):
            return await find(client, kinds.PODS, newest.namespace, newest.name), found.gap
        return None, found.doubt
    return None, "you may not list its pods"


def controls(parent: Json, child: Json) -> bool:
    references = child["metadata"].get("ownerReferences") or ()
    return any(each.get("controller") and each["uid"] == parent["metadata"]["uid"] for each in references)
