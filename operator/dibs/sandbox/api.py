"""A small synchronous client for the sandbox's API server. Threads may share one."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson
import urllib3

from dibs.cluster import decoding, protobuf
from dibs.sandbox.errors import ApiError

Json = dict[str, Any]


class Api:
    def __init__(self, server: str, ca: Path, token: str) -> None:
        self._server = server
        self._token = token
        self._pool = urllib3.PoolManager(ca_certs=str(ca), maxsize=64, retries=False, timeout=60)

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        """Make one request. A PATCH is a merge patch."""
        return decoding.decode(self._request(method, path, body).data)

    def find(self, path: str) -> Json | None:
        try:
            return self.call("GET", path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def replace(self, path: str, edits: Iterable[tuple[int, protobuf.Edit]]) -> None:
        """Write the object back with these edits, and every other byte as it was."""
        stored = self._request("GET", path, media=protobuf.MEDIA_TYPE).data
        self._request("PUT", path, protobuf.edited(stored, edits), protobuf.MEDIA_TYPE)

    def watch(self, path: str, version: str) -> Iterator[Json]:
        """Yield the events after a list's version, until the server ends the stream."""
        query = f"?watch=true&allowWatchBookmarks=true&resourceVersion={version}"
        with self._request("GET", path + query, preload_content=False, timeout=None) as reply:
            yield from map(decoding.decode, reply)

    def ready(self) -> bool:
        try:
            self._request("GET", "/readyz")
        except (ApiError, urllib3.exceptions.HTTPError):
            return False
        return True

    def close(self) -> None:
        self._pool.clear()

    def _request(
        self, method: str, path: str, body: Json | bytes | None = None, media: str = "", **options: Any
    ) -> urllib3.BaseHTTPResponse:
        as_json = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": media or as_json}
        headers |= {"Accept": media} if media else {}
        data = body if body is None or isinstance(body, bytes) else orjson.dumps(body)
        reply = self._pool.request(method, self._server + path, body=data, headers=headers, **options)
        if reply.status >= 300:
            text = reply.data.decode(errors="replace")
            message = orjson.loads(text).get("message", text) if text.startswith("{") else text
            raise ApiError(f"{method} {path}", reply.status, message)
        return reply
