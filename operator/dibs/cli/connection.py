"""A command's visit to the cluster."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from kubernetes.aio.client.configuration import Configuration

from dibs.api import Json
from dibs.cli import discovery
from dibs.cli.errors import Failure
from dibs.cli.targets import BOOKING, MAINTENANCE, RESERVATION, SET, Resource
from dibs.cluster import contexts, credentials
from dibs.cluster.client import ApiError, Client

T = TypeVar("T")
PATIENCE_SECONDS = 10
NO_CRD = "this cluster has no Reservation kind: install the dibs chart first"
NO_BOOKINGS = "this cluster has no Booking kind: install or upgrade the dibs chart first"
NO_MAINTENANCE = "this cluster has no MaintenanceWindow kind: install or upgrade the dibs chart first"
NO_KIND = {RESERVATION: NO_CRD, SET: NO_CRD, BOOKING: NO_BOOKINGS, MAINTENANCE: NO_MAINTENANCE}


class Connection(NamedTuple):
    client: Client
    namespace: str
    context: str = ""  # the kubeconfig's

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


async def probe(client: Client, patience: float) -> None:
    """The client's usual retries would keep a user waiting for minutes on a dead address."""
    await client.call("GET", "/version", timeout=patience, attempts=1)


async def reach(configuration: Configuration, patience: float = PATIENCE_SECONDS) -> Client:
    """A client of a cluster that answers, and that accepts the credentials."""
    client = Client(configuration)
    try:
        await probe(client, patience)
    except BaseException:
        await client.close()
        raise
    return client


@contextmanager
def failing_plainly() -> Iterator[None]:
    logging.disable(logging.WARNING)  # The libraries warn of what the error below says anyway.
    try:
        yield
    except credentials.NoCluster as error:
        raise Failure(str(error)) from error
    except ApiError as error:
        unknown = error.code == 401
        raise Failure("the cluster does not accept your credentials" if unknown else str(error)) from error
    finally:
        logging.disable(logging.NOTSET)


def run(
    action: Callable[[Connection], Awaitable[T]],
    context: str | None,
    kubeconfig: str | None,
    namespace: str | None,
    patience: float = PATIENCE_SECONDS,
) -> T:
    async def visit() -> T:
        chosen = contexts.choose(context, kubeconfig)
        client = await reach(await credentials.load(chosen.name, kubeconfig), patience)
        try:
            return await action(Connection(client, namespace or chosen.namespace, chosen.name or ""))
        finally:
            await client.close()

    with failing_plainly():
        return asyncio.run(visit())
