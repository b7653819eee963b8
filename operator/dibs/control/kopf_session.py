"""The HTTP session for Kopf, which keeps from Kopf what it cannot cope with.

One object that Kopf cannot decode would stop it, at every start. And Kopf lists a kind in one reply, whose
size any team can choose with its Bookings. So Kopf gets only a list's version, and dibs lists in pages.
"""

import json
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Any, cast

import aiohttp
from aiohttp.connector import Connection

from dibs.cluster import decoding, kinds
from dibs.cluster.client import Client

if TYPE_CHECKING:
    from yarl import URL


class Events:
    """The body of a watch, in whole lines that Kopf can decode."""

    def __init__(self, body: aiohttp.StreamReader, heard: Callable[[], None]) -> None:
        self._body = body
        self._heard = heard

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    async def iter_chunked(self, _: int) -> AsyncIterator[bytes]:
        async for line in decoding.lines(self._body.iter_any()):
            self._heard()
            yield f"{decoding.tamed(line)}\n".encode()


def _is_list(url: "URL") -> bool:
    return "watch" not in url.query and any(url.path.endswith(kind.path()) for kind in kinds.WATCHED_BY_KOPF)


class Request(aiohttp.ClientRequest):
    def __init__(self, method: str, url: "URL", **options: Any) -> None:
        super().__init__(method, url.update_query(limit=1) if _is_list(url) else url, **options)


async def open(
    client: Client, heard: Callable[[str], None], listed: Callable[[str], None]
) -> aiohttp.ClientSession:
    """Each callback gets a kind's plural: `heard` at a sign of life from its watch, `listed` at a list."""

    class Response(aiohttp.ClientResponse):
        async def start(self, connection: Connection) -> aiohttp.ClientResponse:
            await super().start(connection)
            if self.ok and "watch" in self.url.query:
                plural = self.url.name
                heard(plural)
                self.content = cast(aiohttp.StreamReader, Events(self.content, lambda: heard(plural)))
            return self

        async def json(self, **_: Any) -> Any:
            body = json.loads(decoding.tamed(await self.read()))
            if not (self.ok and _is_list(self.url)):
                return body
            listed(self.url.name)
            return {"metadata": {"resourceVersion": body["metadata"]["resourceVersion"]}, "items": []}

    token = await client.authorization()
    return aiohttp.ClientSession(
        # The TLS context of dibs's client, as Kopf's own refuses an old authority on Python 3.13.
        connector=aiohttp.TCPConnector(limit=0, ssl=client.tls),
        headers={"Authorization": token} if token else {},
        proxy=client.configuration.proxy,
        request_class=Request,
        response_class=Response,
    )
