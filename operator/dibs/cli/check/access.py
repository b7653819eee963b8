"""Reads for which the user may lack the right. A check that does is then not made, and names the right."""

from collections.abc import Iterator
from contextlib import contextmanager

from dibs.cli.check.findings import lacking
from dibs.cluster import kinds
from dibs.cluster.client import ApiError, Client


@contextmanager
def needing(right: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.code == 403:
            raise lacking(right) from error
        raise


async def allowed(
    client: Client, verb: str, resource: str, namespace: str, name: str = "", group: str = ""
) -> bool:
    """For a write, since admission refuses with 403 too. The API server stores no such review."""
    wanted = {"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name}
    review = await client.create(kinds.ACCESS_REVIEWS.path(), {"spec": {"resourceAttributes": wanted}})
    return bool(review["status"]["allowed"])
