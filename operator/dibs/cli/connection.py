"""A command's visit to the cluster."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from dibs.api import Json
from dibs.cli import discovery
from dibs.cli.errors import Failure
from dibs.cli.targets import BOOKING, MAINTENANCE, RESERVATION, SET, Resource
from dibs.cluster import contexts, credentials
from dibs.cluster.client import ApiError, Client

T = TypeVar("T")
NO_CRD = "this cluster has no Reservation kind: install the dibs chart first"
NO_BOOKINGS = "this cluster has no Booking kind: install or upgrade the dibs chart first"
NO_MAINTENANCE = "this cluster has no MaintenanceWindow kind: install or upgrade the dibs chart first"
NO_KIND = {RESERVATION: NO_CRD, SET: NO_CRD, BOOKING: NO_BOOKINGS, MAINTENANCE: NO_MAINTENANCE}


class Connection(NamedTuple):
    client: Client
    namespace: str

    async def get(self, resource: Resource | str, name: str) -> Json:
        if isinstance(resource, str):
            resource = await discovery.find(self.client, resource)
        if found := await self.client.find(resource.path(self.namespace, name)):
            return found
        where = f' in namespace "{self.namespace}"' if resource.namespaced else ""
        raise Failure(f'{resource.word} "{name}" not found{where}')

    async def create(self, manifest: Json, **query: str) -> Json:
        """Never an update: reservations have no namespace, so one of that name may be another team's."""
        word, name = manifest["kind"].lower(), manifest["metadata"]["name"]
        resource = next(kind for kind in NO_KIND if kind.word == word)
        try:
            return await self.client.create(resource.path(self.namespace), manifest, **query)
        except ApiError as error:
            taken = f'{word} "{name}" already exists: delete it, or choose another --name'
            # With a Status, it is the namespace that is not found.
            absent = "" if error.reason and resource.namespaced else NO_KIND[resource]
            if message := {404: absent, 409: taken}.get(error.code):
                raise Failure(message) from error
            raise


def run(
    action: Callable[[Connection], Awaitable[T]],
    context: str | None,
    kubeconfig: str | None,
    namespace: str | None,
    patience: float = 10,
) -> T:
    async def visit() -> T:
        chosen = contexts.choose(context, kubeconfig)
        client = Client(await credentials.load(chosen.name, kubeconfig))
        try:
            # The client's usual retries would keep a user waiting for minutes on a dead address.
            await client.call("GET", "/version", timeout=patience, attempts=1)
            return await action(Connection(client, namespace or chosen.namespace))
        finally:
            await client.close()

    logging.disable(logging.WARNING)  # The libraries warn of what the error below says anyway.
    try:
        return asyncio.run(visit())
    except credentials.NoCluster as error:
        raise Failure(str(error)) from error
    except ApiError as error:
        unknown = error.code == 401
        raise Failure("the cluster does not accept your credentials" if unknown else str(error)) from error
    finally:
        logging.disable(logging.NOTSET)
