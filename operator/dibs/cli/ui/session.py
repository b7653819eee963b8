"""Who the user is, and what the page should offer them."""

import asyncio

from dibs.api import Json
from dibs.cli.check import access
from dibs.cli.connection import Connection
from dibs.cli.ui import inputs
from dibs.cluster import kinds
from dibs.cluster.client import ignoring
from dibs.cluster.kinds import Kind

SELF_REVIEWS = Kind("/apis/authentication.k8s.io/v1", "selfsubjectreviews")
SERVICE_ACCOUNT = "system:serviceaccount:"


async def may(cluster: Connection, verb: str, kind: Kind, namespace: str = "") -> bool:
    return await access.allowed(cluster.client, verb, kind.plural, namespace, group=kind.group)


async def session(cluster: Connection, asked: inputs.Nothing) -> Json:
    review = await cluster.client.create(SELF_REVIEWS.path(), {})
    user = review["status"]["userInfo"]["username"]
    all_teams, sets, nodes, maintains = await asyncio.gather(
        may(cluster, "list", kinds.BOOKINGS),
        may(cluster, "list", kinds.SETS),
        may(cluster, "list", kinds.NODES),
        may(cluster, "create", kinds.MAINTENANCE),
    )
    teams = await _teams(cluster, user)
    return {
        "user": user,
        "context": cluster.context,
        "namespace": teams[0] if teams else "",
        "namespaces": sorted(teams),
        "seesAllTeams": all_teams,
        "seesNodes": all_teams and sets and nodes,
        "mayMaintain": maintains,
    }


async def _teams(cluster: Connection, user: str) -> list[str]:
    own = user.removeprefix(SERVICE_ACCOUNT).partition(":")[0] if user.startswith(SERVICE_ACCOUNT) else ""
    found = [cluster.namespace, own]
    with ignoring(403):
        found += [each["metadata"]["name"] for each in await cluster.client.items(kinds.NAMESPACES.path())]
    return list(dict.fromkeys(filter(None, found)))
