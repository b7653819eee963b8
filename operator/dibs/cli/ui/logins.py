"""Whose credentials a request acts with. Each request has a client of its own."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Protocol

from aiohttp import web
from kubernetes.aio.client.configuration import Configuration

from dibs.cli import connection
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cli.ui.refusals import Refusal
from dibs.cluster import contexts, credentials
from dibs.cluster.client import ApiError

# How long a request waits for a sign of life from the API server, or for a credential plugin.
PATIENCE_SECONDS = 4


class Login(Protocol):
    def visit(self, request: web.Request) -> AbstractAsyncContextManager[Connection]:
        """A connection to a cluster that has just answered, in the namespace to begin with."""


class Kubeconfig:
    """Keeps to the context of its launch, so that `kubectl config use-context` moves no open page."""

    def __init__(self, context: str | None, path: str | None, namespace: str | None) -> None:
        chosen = contexts.choose(context, path)
        self._context, self._namespace, self._path = chosen.name, namespace or chosen.namespace, path
        self._known: Configuration | None = None
        self._renewal: asyncio.Task[Configuration] | None = None

    async def check(self) -> None:
        """At the launch, when a credential plugin may take as long as the user needs."""
        await (await connection.reach(await self._renew())).close()

    @asynccontextmanager
    async def visit(self, request: web.Request) -> AsyncIterator[Connection]:
        try:
            client = await connection.reach(await self._current(), PATIENCE_SECONDS)
        except ApiError as error:
            self._known = None  # A new login may have changed the file.
            if error.code != 401:
                raise
            client = await connection.reach(await self._current(), PATIENCE_SECONDS)
        try:
            yield Connection(client, self._namespace, self._context or "")
        finally:
            await client.close()

    async def _current(self) -> Configuration:
        """Requests share one run of a credential plugin. It outlives them, as it may wait for the user."""
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew())
            self._renewal.add_done_callback(lambda task: task.cancelled() or task.exception())
        renewal = self._renewal
        await asyncio.wait([renewal], timeout=PATIENCE_SECONDS)
        if not renewal.done():
            raise Refusal(401, "your kubeconfig's credential plugin has not finished: see the terminal")
        return renewal.result()

    async def _renew(self) -> Configuration:
        found, self._known = self._known, None
        found = found or await credentials.load(self._context, self._path)
        await found.get_api_key_with_prefix("BearerToken")
        self._known = found
        return found


class Forwarded:
    """The bearer token that a login proxy has put on the request. It reads no credentials of its own."""

    def __init__(self, server: str | None, authority: Path | None) -> None:
        self._server, self._authority = (server or _server_of_pod()).rstrip("/"), authority

    @asynccontextmanager
    async def visit(self, request: web.Request) -> AsyncIterator[Connection]:
        configuration = credentials.of_token(self._server, self._authority, _bearer_token(request))
        client = await connection.reach(configuration, PATIENCE_SECONDS)
        try:
            yield Connection(client, "")
        finally:
            await client.close()


def _server_of_pod() -> str:
    if not (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
        raise Failure("outside a pod, name the API server with --server")
    return f"https://{f'[{host}]' if ':' in host else host}:{os.environ.get('KUBERNETES_SERVICE_PORT', 443)}"


def _bearer_token(request: web.Request) -> str:
    scheme, _, stated = request.headers.get("Authorization", "").partition(" ")
    token = stated if scheme.lower() == "bearer" else request.headers.get("X-Forwarded-Access-Token", "")
    if not re.fullmatch("[!-~]+", token := token.strip()):
        raise Refusal(401, "the request has no bearer token: log in, or have the login proxy pass it on")
    return token
