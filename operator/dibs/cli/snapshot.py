"""The operator's own cache, from as much of the cluster as the user may list."""

import time
from typing import NamedTuple

from dibs.cli.connection import NO_CRD
from dibs.cli.errors import Failure
from dibs.cluster import installation, kinds
from dibs.cluster.client import ApiError, Client, ignoring
from dibs.cluster.informers import Informer, Informers
from dibs.cluster.kinds import Kind
from dibs.model import Cache

ESSENTIAL = (kinds.RESERVATIONS, kinds.PODS, kinds.NODES)
STORAGE = (kinds.VOLUME_CLAIMS, kinds.VOLUMES, kinds.STORAGE_CLASSES)


class Snapshot(NamedTuple):
    cache: Cache
    informers: list[Informer]  # running them keeps the cache up to date
    forbidden: list[Kind]

    @property
    def sees_volumes(self) -> bool:
        return not any(kind in self.forbidden for kind in STORAGE)

    @property
    def warnings(self) -> list[str]:
        found = []
        if kinds.DEPLOYMENTS in self.forbidden:
            found.append("you may not list deployments, so this assumes the chart's default settings")
        if rest := [kind.plural for kind in self.forbidden if kind != kinds.DEPLOYMENTS]:
            found.append(f"you may not list {', '.join(rest)}, so the rules that need them are not checked")
        return found


async def installed(client: Client) -> installation.Installation | None:
    """Nothing, for a user who may not look."""
    with ignoring(403):
        return await installation.discover(client)
    return None


async def take(client: Client, *only: Kind) -> Snapshot:
    found = await installed(client)
    informers, forbidden = [], [] if found else [kinds.DEPLOYMENTS]
    cache = (found or installation.Installation()).blank_cache()
    for each in Informers(client, cache).informers:
        if only and each.kind not in only:
            continue
        # Plain informers all round: in the operator, it is Kopf that watches reservations.
        informer = Informer(client, each.kind, each.store, lambda: None)
        try:
            await informer.list()
            informers.append(informer)
        except ApiError as error:
            if error.code == 404 and each.kind in kinds.OWN:
                raise Failure(NO_CRD) from error
            if error.code == 404 and each.kind in (*kinds.DRA, kinds.BOOKINGS):
                continue
            if error.code != 403 or each.kind in ESSENTIAL:
                raise
            forbidden.append(each.kind)
    cache.calendar.now = time.time()
    return Snapshot(cache, informers, forbidden)
