"""The operator's own cache, from as much of the cluster as the user may list."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

from dibs.api import Json, names
from dibs.cli import chains, targets
from dibs.cli.connection import NO_BOOKINGS, NO_CRD, Connection
from dibs.cli.errors import Failure
from dibs.cluster import installation, kinds
from dibs.cluster.client import ApiError, Client, ignoring
from dibs.cluster.informers import Informer, Informers, OptionalInformer
from dibs.cluster.kinds import Kind
from dibs.model import Booking, Cache, Pod, Store
from dibs.model.store import Unread

ESSENTIAL = (kinds.RESERVATIONS, kinds.PODS, kinds.NODES)
STORAGE = (kinds.VOLUME_CLAIMS, kinds.VOLUMES, kinds.STORAGE_CLASSES)


class Snapshot(NamedTuple):
    cache: Cache
    informers: list[Informer]  # running them keeps the cache up to date
    forbidden: list[Kind]
    namespace: str = ""  # if it has only this one's bookings, pods and workloads
    reservation_of: Mapping[str, str] = {}  # then: by the uid of an owner, the name of its reservation

    def joined(self, pod: Pod, booking: Booking) -> bool:
        """A team cannot read the members of a booking, but their names begin with that of its set."""
        return self.reservation_of.get(pod.uid, "").startswith(f"{booking.set_name}-")

    def owners(self, booking: Booking) -> list[Pod]:
        if rsvset := self.cache.sets.of_booking.get(booking.uid):
            return list(self.cache.pods.of_set[rsvset.uid].values())
        known = filter(None, map(self.cache.pods.get, self.reservation_of))
        return [pod for pod in known if not pod.finished and self.joined(pod, booking)]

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
    informers: list[Informer] = []
    forbidden = [] if found else [kinds.DEPLOYMENTS]
    cache = (found or installation.Installation()).blank_cache()
    for each in Informers(client, cache).informers:
        if (only and each.kind not in only) or each.only_metadata:
            continue
        if isinstance(each, OptionalInformer):
            if only or each.kind.built_in:  # Another project's kind is listed only if it is asked for.
                await each.list()
            informers += [each] if each.store.listed else []
            forbidden += (
                [each.kind] if each.kind in kinds.DRA and each.store.unread is Unread.FORBIDDEN else []
            )
            continue
        # A plain informer: in the operator, it is Kopf that watches reservations.
        informer = Informer(client, each.kind, each.store, lambda: None)
        try:
            await informer.list()
            informers.append(informer)
        except ApiError as error:
            if error.code == 404 and each.kind in (kinds.BOOKINGS, kinds.MAINTENANCE):
                continue
            if error.code == 404 and each.kind in kinds.OWN:
                raise Failure(NO_CRD) from error
            if error.code != 403 or each.kind in ESSENTIAL:
                raise
            forbidden.append(each.kind)
    seen = Snapshot(cache, informers, forbidden)
    return seen if only else await _with_ancestors(client, seen)


async def take_or_own(cluster: Connection, *only: Kind) -> Snapshot:
    """For a user who may not list the whole cluster, that of the namespace."""
    with ignoring(403):
        return await take(cluster.client, *only)
    cache = installation.Installation().blank_cache()
    client, namespace, reservation_of = cluster.client, cluster.namespace, note_reservations(cache)
    for kind, store in ((kinds.JOBS, cache.jobs), (kinds.STATEFUL_SETS, cache.stateful_sets)):
        with ignoring(403):  # These only show which custom workload is above a pod.
            await fill(client, kind, store, namespace)
    informers = [
        await fill(client, kinds.BOOKINGS, cache.bookings, namespace),
        await fill(client, kinds.PODS, cache.pods, namespace),
    ]
    for kind, claims in (
        (kinds.CLAIM_TEMPLATES, cache.devices.templates),
        (kinds.RESOURCE_CLAIMS, cache.devices.claims),
    ):
        informers += await fill_if_allowed(client, kind, claims, namespace)
    return await _with_ancestors(client, Snapshot(cache, informers, [], namespace, reservation_of))


async def _with_ancestors(client: Client, seen: Snapshot) -> Snapshot:
    """Only an owner rule that names a custom workload needs them."""
    cache = seen.cache
    holders: list[Any] = [*cache.reservations.values(), *cache.sets.values(), *cache.bookings.values()]
    if any(rule.names_custom_controller for each in holders for rule in each.rules):
        await chains.learn(client, cache.chains)
        informers, refused = await chains.complete(client, cache.chains, seen.namespace)
        seen.informers.extend(informers)
        missing = (kinds.of_controller(cache.chains.followed[each]) for each in refused)
        seen.forbidden.extend(each for each in missing if each not in seen.forbidden)
    return seen


def note_reservations(cache: Cache) -> dict[str, str]:
    """What it returns follows the cache's pods, whose records have only the uid of their reservation."""
    found: dict[str, str] = {}
    parse = cache.pods.parse

    def noting(raw: Json) -> Pod:
        if (pod := parse(raw)).membership:
            found[pod.uid] = str(orjson.loads(raw["metadata"]["annotations"][names.ALLOCATED]).get("name"))
        return pod

    def forget(old: Pod | None, new: Pod | None) -> None:
        if old and not new:
            found.pop(old.uid, None)

    cache.pods.parse = noting
    cache.pods.listeners.append(forget)
    return found


async def fill(client: Client, kind: Kind, store: Store[Any], namespace: str = "") -> Informer:
    prefix = f"{kind.prefix}/namespaces/{targets.checked(namespace)}" if namespace else kind.prefix
    informer = Informer(client, kind._replace(prefix=prefix), store, lambda: None)
    try:
        await informer.list()
    except ApiError as error:
        if error.code != 404:
            raise
        if kind not in (kinds.MAINTENANCE, *kinds.DRA):  # An earlier release of dibs or Kubernetes has none.
            raise Failure(NO_BOOKINGS) from error
    return informer


async def fill_if_allowed(
    client: Client, kind: Kind, store: Store[Any], namespace: str = ""
) -> list[Informer]:
    """Return the informer, or none if the user may not list the kind or the cluster does not serve it."""
    with ignoring(403):
        informer = await fill(client, kind, store, namespace)
        return [informer] if store.listed else []
    return []
