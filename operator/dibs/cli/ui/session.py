"""Who the user is, and what the page should offer them."""

import asyncio
import re
from itertools import compress

from dibs.api import Json
from dibs.cli import targets
from dibs.cli.check import access
from dibs.cli.connection import Connection
from dibs.cli.ui import inputs
from dibs.cluster import kinds
from dibs.cluster.client import ignoring
from dibs.cluster.kinds import Kind

SELF_REVIEWS = Kind("/apis/authentication.k8s.io/v1", "selfsubjectreviews")
MOST_REVIEWS = 50


async def may(cluster: Connection, verb: str, kind: Kind, namespace: str = "") -> bool:
    return await access.allowed(cluster.client, verb, kind.plural, namespace, group=kind.group)


async def session(cluster: Connection, asked: inputs.Nothing) -> Json:
    user = (await cluster.client.create(SELF_REVIEWS.path(), {}))["status"]["userInfo"]
    all_teams, sets, nodes, maintains = await asyncio.gather(
        may(cluster, "list", kinds.BOOKINGS),
        may(cluster, "list", kinds.SETS),
        may(cluster, "list", kinds.NODES),
        may(cluster, "create", kinds.MAINTENANCE),
    )
    listed = await _namespaces(cluster)
    teams = listed if all_teams else await _open_to_user(cluster, [*_guesses(cluster, user), *listed])
    # A context that names no namespace has "default", which is seldom a team's.
    is_meant = all_teams or cluster.namespace not in ("", "default")
    first = cluster.namespace if is_meant else next(iter(teams), "")
    return {
        "user": user["username"],
        "context": cluster.context,
        "namespace": first,
        "namespaces": sorted({first, *teams} - {""}),
        "seesAllTeams": all_teams,
        "seesNodes": all_teams and sets and nodes,
        "mayMaintain": maintains,
    }


async def _namespaces(cluster: Connection) -> list[str]:
    found: list[Json] = []
    with ignoring(403):
        found = await cluster.client.items(kinds.NAMESPACES.path())
    return [name for each in found if not (name := each["metadata"]["name"]).startswith("kube-")]


def _guesses(cluster: Connection, user: Json) -> list[str]:
    """A team may not list namespaces. Its own is often that of its account, or is named as its group is."""
    account = re.match("system:serviceaccount:([^:]+):", user["username"])
    groups = (group.rpartition(":")[2] for group in user.get("groups", ()) if not group.startswith("system:"))
    return list(filter(targets.NAME.fullmatch, (cluster.namespace, account[1] if account else "", *groups)))


async def _open_to_user(cluster: Connection, namespaces: list[str]) -> list[str]:
    asked = list(dict.fromkeys(namespaces))[:MOST_REVIEWS]
    allowed = await asyncio.gather(*(may(cluster, "list", kinds.BOOKINGS, each) for each in asked))
    return list(compress(asked, allowed))
