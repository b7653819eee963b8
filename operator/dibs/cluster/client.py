"""Raw JSON calls to the API server."""

import asyncio
import contextlib
import json
import math
import random
import ssl
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from typing import TypeVar
from urllib.parse import urlencode

import aiohttp
import orjson
from aiolimiter import AsyncLimiter
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from dibs.api import Json
from dibs.cluster import decoding, protobuf
from dibs.cluster.exec_plugin import ExecPlugin, PluginFailed
from dibs.cluster.pacing import paced
from dibs.scheduling import backoff

T = TypeVar("T")

JSON = "application/json"
# To accept for an object or an event, and for a list. A server that cannot leave out the rest sends it all.
METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
PAGE = 250  # A page is decoded in one go, which blocks the event loop.
# A larger page is asked for again in smaller ones, as decoded JSON can take 40 times its bytes.
PAGE_BYTES = 4 * 2**20
ATTEMPTS = 5
UNREACHABLE = 0


class ApiError(Exception):
    def __init__(self, code: int, message: str, retry_after: float = 0, reason: str | None = None) -> None:
        """`reason` is that of the Status in the reply, and None if the reply is no Status."""
        super().__init__(message)
        self.reason = reason
        self.code = code
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        return self.code in (UNREACHABLE, 429) or self.code >= 500

    @property
    def ambiguous(self) -> bool:
        """A 500 with no reason is how an error of etcd arrives, but also how some denials do."""
        return self.code == 500 and self.reason == ""

    @property
    def refused(self) -> bool:
        """Whether a write was surely turned down. The message is no guide, as it quotes users' names.

        A webhook denies with any code, and a disruption budget with 429, but always in a Status. Priority
        and fairness answers in plain text. InternalError is what a webhook that fails closed gives.
        """
        if self.reason is None or not self.transient:
            return not self.transient
        return self.code == 429 or (self.reason in ("", "InternalError") and not self.ambiguous)


class ReplyTooLarge(Exception):
    """The reply has more bytes than the caller takes."""


@contextlib.contextmanager
def ignoring(*codes: int) -> Iterator[None]:
    """Like `contextlib.suppress`, for the API errors with these codes."""
    try:
        yield
    except ApiError as error:
        if error.code not in codes:
            raise


class Client:
    """Every write of dibs is safe to repeat, so a call whose outcome is unknown is simply made again."""

    def __init__(
        self,
        configuration: Configuration,
        qps: float = 1000,
        impersonate: str = "",
        fence: Callable[[], float] = lambda: math.inf,
        on_error: Callable[[str, int], None] = lambda method, code: None,
    ) -> None:
        """`fence` is called before each attempt at a write. It raises, or returns the seconds allowed."""
        self.configuration = configuration
        self._impersonation = {"Impersonate-User": impersonate} if impersonate else {}
        hook = configuration.refresh_api_key_hook
        self._plugin = hook if isinstance(hook, ExecPlugin) else None
        self._certificate = configuration.cert_file
        self._fence, self._on_error = fence, on_error
        self._transport = RESTClientObject(configuration)
        self._limiter = AsyncLimiter(2 * qps, 2)

    async def close(self) -> None:
        await self._transport.close()

    @property
    def tls(self) -> ssl.SSLContext:
        return self._transport.ssl_context

    async def authorization(self) -> str:
        """The header's value. A token or a client certificate that has got old is replaced first."""
        try:
            header = await self.configuration.get_api_key_with_prefix("BearerToken", alias="authorization")
        except PluginFailed as error:
            raise ApiError(UNREACHABLE, str(error)) from error
        if self._certificate != self.configuration.cert_file:
            # An open connection would go on with the old certificate.
            old, self._transport = self._transport, RESTClientObject(self.configuration)
            self._certificate = self.configuration.cert_file
            await old.close()
        return header or ""

    async def get(self, path: str, **query: str) -> Json:
        return await self.call("GET", path, query=query, timeout=60)

    async def find(self, path: str) -> Json | None:
        with ignoring(404):
            return await self.get(path)
        return None

    async def pages(self, path: str, accept: str = JSON, **query: str) -> AsyncIterator[Json]:
        more: dict[str, str] = {}
        limit, fitted = PAGE, 0
        while True:
            asked, most = {"limit": str(limit), **query, **more}, PAGE_BYTES if limit > 1 else math.inf
            try:
                page = await self.call("GET", path, query=asked, timeout=60, most_bytes=most, accept=accept)
            except ReplyTooLarge:
                limit, fitted = max(limit // 4, 1), 0
                continue
            if (fitted := fitted + 1) % 4 == 0:
                limit = min(2 * limit, PAGE)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            more = {"continue": token}

    async def items(self, path: str, **query: str) -> list[Json]:
        return [item async for page in self.pages(path, **query) for item in page.get("items") or ()]

    async def create(self, path: str, body: Json, **query: str) -> Json:
        return await self.call("POST", path, body, query=query)

    async def patch(self, path: str, body: Json | list[Json], kind: str = MERGE) -> Json:
        return await self.call("PATCH", path, body, kind)

    async def delete(self, path: str, uid: str = "", **options: object) -> Json:
        return await self.call("DELETE", path, {**options, "preconditions": {"uid": uid} if uid else {}})

    async def replace(self, path: str, edits: Iterable[tuple[int, protobuf.Edit]], part: str = "") -> Json:
        """Read the object, and write it or a part back with these edits and every other byte as it was."""
        stored = await self._exchange(bytes, "GET", path, accept=protobuf.MEDIA_TYPE)
        return await self.call("PUT", path + part, protobuf.edited(stored, edits), protobuf.MEDIA_TYPE)

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        kind: str = JSON,
        query: Mapping[str, str] | None = None,
        timeout: float = 15,
        attempts: int = ATTEMPTS,
        most_bytes: float = math.inf,
        accept: str = JSON,
    ) -> Json:
        if method == "PUT" and isinstance(body, dict):
            # The API server keeps the stored ones, which may be too deep to encode.
            body = {**body, "metadata": {**body["metadata"], "managedFields": None}}
        return await self._exchange(
            decoding.decode, method, path, body, kind, query, timeout, attempts, most_bytes, accept
        )

    async def _exchange(
        self,
        decode: Callable[[bytes], T],
        method: str,
        path: str,
        body: object = None,
        kind: str = JSON,
        query: Mapping[str, str] | None = None,
        timeout: float = 15,
        attempts: int = ATTEMPTS,
        most_bytes: float = math.inf,
        accept: str = JSON,
    ) -> T:
        attempt, renewed = 0, False
        while True:
            await self._limiter.acquire()
            token = await self.authorization()  # A plugin may take long, so the fence comes after it.
            limit = min(timeout, self._fence()) if method != "GET" else timeout
            patience = aiohttp.ClientTimeout(limit)
            try:
                async with self._open(method, path, token, body, kind, query, patience, accept) as reply:
                    return decode(await _read(reply, most_bytes))
            except ApiError as error:
                if error.code == 401 and self._plugin and not renewed:
                    renewed = True
                    continue
                attempt += 1
                if not error.transient or attempt == attempts:
                    raise
                pause = backoff.delay(attempt, 0.05, 5) * random.uniform(0.5, 1)
                await asyncio.sleep(min(error.retry_after, 5) or pause)

    async def watch(self, path: str, version: str, seconds: int, accept: str = JSON) -> AsyncIterator[Json]:
        """Events until the server ends the watch, which it is told to do after `seconds`."""
        query = {
            "watch": "1",
            "resourceVersion": version,
            "allowWatchBookmarks": "1",
            "timeoutSeconds": str(seconds),
        }
        # A connection that died unnoticed does not even bring that end.
        patience = aiohttp.ClientTimeout(sock_connect=10, sock_read=seconds + 5)
        token = await self.authorization()
        async with self._open("GET", path, token, None, JSON, query, patience, accept) as reply:
            rest = b""
            async for chunk in reply.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                async for line in paced(lines):
                    event = decoding.decode(line)
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"].get("code", 500), event["object"].get("message", ""))
                    yield event

    @contextlib.asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        token: str,
        body: object,
        kind: str,
        query: Mapping[str, str] | None,
        timeout: aiohttp.ClientTimeout,
        accept: str = JSON,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {
            "Content-Type": kind,
            "Accept": accept,
            "Accept-Encoding": "identity",
            "User-Agent": "dibs",
            **self._impersonation,
        }
        if token:
            headers["Authorization"] = token
        run = self._plugin.runs if self._plugin else 0
        url = f"{self.configuration.host}{path}{'?' + urlencode(query) if query else ''}"
        try:
            sent = await self._transport.request(method, url, headers, body, _request_timeout=timeout)  # type: ignore[no-untyped-call]
            async with sent.response as reply:
                if reply.status >= 300:
                    raise await _refusal(reply)
                yield reply
        except ApiError as error:
            self._on_error(method, error.code)
            if error.code == 401 and self._plugin:
                self._plugin.discard(run)
            raise
        except (aiohttp.ClientError, TimeoutError, OSError, json.JSONDecodeError) as error:
            self._on_error(method, UNREACHABLE)
            cause = str(error) or "timed out"
            raise ApiError(UNREACHABLE, f"no answer from {self.configuration.host}: {cause}") from error


async def _read(reply: aiohttp.ClientResponse, most_bytes: float) -> bytes:
    chunks, size = [], 0
    async for chunk in reply.content.iter_any():
        if (size := size + len(chunk)) > most_bytes:
            raise ReplyTooLarge
        chunks.append(chunk)
    return b"".join(chunks)


async def _refusal(reply: aiohttp.ClientResponse) -> ApiError:
    message, reason = await reply.text(errors="replace"), None
    if reply.content_type == protobuf.MEDIA_TYPE:
        message, reason = protobuf.message_and_reason(await reply.read())
    with contextlib.suppress(ValueError, KeyError, TypeError):
        body = orjson.loads(message)
        message = str(body["message"])
        reason = body.get("reason", "") if body["kind"] == "Status" else None
    delay = reply.headers.get("Retry-After", "")
    seconds = int(delay) if delay.isdigit() else 0
    return ApiError(reply.status, message.strip() or f"HTTP {reply.status}", seconds, reason)
