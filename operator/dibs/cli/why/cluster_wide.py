"""Reads what `dibs why` needs for a kind that has no namespace, which a team's Role does not cover."""

from dibs.api import Json
from dibs.cli import snapshot, targets
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cli.snapshot import Snapshot
from dibs.cli.targets import Resource
from dibs.cluster.client import ignoring

INSTEAD = {
    targets.QUEUE: "`dibs why booking/NAME` names the rule or limit of your queue that a booking breaks",
    targets.MAINTENANCE: "`dibs calendar` shows how much is down, and when",
}
OTHERWISE = "`dibs why booking/NAME` and `dibs why pod/NAME` explain what is in your namespace"


async def get(cluster: Connection, resource: Resource, name: str) -> Json:
    with ignoring(403):
        return await cluster.get(resource, name)
    raise _not_allowed(resource, f"read {resource.kind.plural}")


async def take(cluster: Connection, resource: Resource) -> Snapshot:
    with ignoring(403):
        return await snapshot.take(cluster.client)
    raise _not_allowed(resource, f"list all reservations, nodes and pods, which explain a {resource.word}")


def _not_allowed(resource: Resource, what: str) -> Failure:
    return Failure(f"you may not {what}: ask an administrator. {INSTEAD.get(resource, OTHERWISE)}")
