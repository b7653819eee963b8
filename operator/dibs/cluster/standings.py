"""The Standings as they are stored. The leader writes them, and `dibs report` reads them."""

from typing import NamedTuple, Self

from pydantic import ValidationError

from dibs.api import Json, standing
from dibs.api.annotations import describe
from dibs.cluster import kinds
from dibs.cluster.accounting import Unreadable
from dibs.cluster.client import METADATA_LIST, Client, ignoring
from dibs.model.accounting.history import History


class Content(NamedTuple):
    limits: standing.Limits
    history: History

    @classmethod
    def parse(cls, raw: Json) -> Self:
        try:
            stored = standing.Standing.model_validate(raw)
            return cls(stored.limits, History.model_validate_json(stored.usage.records))
        except ValidationError as error:
            title = f"{raw['metadata']['namespace']}/{standing.NAME}"
            raise Unreadable(f"Standing {title} cannot be read: {describe(error)}") from None

    def as_json(self) -> Json:
        usage = standing.Usage(records=self.history.model_dump_json(exclude_defaults=True))
        return standing.Standing(limits=self.limits, usage=usage).as_json()


def path(namespace: str) -> str:
    return kinds.STANDINGS.path(namespace, standing.NAME)


async def versions(client: Client) -> dict[str, str]:
    """The resourceVersion of each Standing, by its namespace."""
    return {
        item["metadata"]["namespace"]: item["metadata"]["resourceVersion"]
        async for page in client.pages(kinds.STANDINGS.path(), METADATA_LIST)
        for item in page.get("items") or ()
        if item["metadata"]["name"] == standing.NAME
    }


async def delete_all(client: Client) -> None:
    """For an uninstall. A new install makes them again from the accounting records."""
    with ignoring(404):
        for namespace in await versions(client):
            with ignoring(404):
                await client.delete(path(namespace))
