"""Serves the webhook through Kopf, and keeps its certificate good."""

import asyncio
import logging
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast
from urllib.parse import urlsplit

import kopf
from aiohttp import web

from dibs.api import names
from dibs.cluster import decoding
from dibs.cluster.client import ApiError, Client
from dibs.control.settings import Settings, split_address
from dibs.control.webhook.certificates import Certificates
from dibs.control.webhook.router import Router
from dibs.control.webhook.suspender import Suspender
from dibs.model import Pod
from dibs.model.store import latest

log = logging.getLogger(__name__)

REFRESH_SECONDS = 5
# The API server takes requests of 3 MiB, which grow as it fills in defaults and escapes characters.
REVIEW_BYTES = 32 * 2**20


class Server(kopf.WebhookServer):
    """Kopf's own fails on a pod that is over 1 MiB, or nested a few hundred levels deep."""

    keep_alive = True

    async def _serve(self, fn: kopf.WebhookFn, request: web.Request) -> web.Response:  # type: ignore[override]
        async def text() -> str:
            return decoding.tamed(await request.clone(client_max_size=REVIEW_BYTES).read())

        tame = SimpleNamespace(
            headers=request.headers, transport=request.transport, match_info=request.match_info, text=text
        )
        response = await kopf.WebhookServer._serve(fn, cast(web.Request, tame))
        if not self.keep_alive:
            response.force_close()
        return response


class Webhook:
    def __init__(self, client: Client, settings: Settings, router: Router, suspender: Suspender) -> None:
        self.listening = False
        self._router, self._suspender = router, suspender
        self._namespace = settings.namespace
        self._terminating: set[str] = set()
        self._folder = tempfile.TemporaryDirectory(prefix="dibs-webhook-")
        pem = Path(self._folder.name, "tls.pem")
        url = urlsplit(settings.webhook_url)
        host = url.hostname or f"{names.WEBHOOK_SERVICE}.{settings.namespace}.svc"
        address, port = (host, url.port or 443) if url.hostname else split_address(settings.webhook_address)
        self.certificates = Certificates(client, settings.namespace, host, pem)
        self._server = Server(
            addr=address,
            port=port,
            path=url.path.rstrip("/"),
            certfile=pem,
            pkeyfile=pem,
            file_check_interval=1,
        )

    def follow(self, old: Pod | None, new: Pod | None) -> None:
        """While a replica's pod terminates, end each connection with its answer.

        The API server goes on using a connection after its endpoint has left the Service, so a call would
        meet the replica as it stops. A new connection goes to a ready one.
        """
        pod = latest(old, new)
        if pod.namespace == self._namespace and names.REPLICA.items() <= pod.labels.items():
            (self._terminating.add if new and new.deleting else self._terminating.discard)(pod.uid)
            self._server.keep_alive = not self._terminating

    def register(self, settings: kopf.OperatorSettings) -> None:
        """Kopf refuses to start with an admission handler but no server, so both come or neither does."""
        settings.admission.server = self._serve
        kopf.on.mutate("v1", "pods", id="route")(route)
        kopf.on.mutate("v1", "pods", id="unprotect")(unprotect)

    async def _serve(self, fn: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        async def answer(request: Any, *, webhook: str | None = None, **more: Any) -> Any:
            handler = self._suspender.review if webhook == "suspend" else fn
            return await handler(request, webhook=webhook, **more)

        async with self._server:
            async for config in self._server(answer):
                self.listening = True
                yield config

    async def run(self) -> None:
        with self._folder:
            while True:
                await asyncio.sleep(REFRESH_SECONDS)
                self._router.routed_pods.expire(time.time())
                try:
                    await self.certificates.refresh()
                except ApiError as error:
                    log.warning("Cannot check the webhook's certificate: %s", error)


async def route(body: Any, patch: Any, dryrun: bool, warnings: Any, memo: Any, **_: Any) -> None:
    patch.update(await memo.operator.router.admit(dict(body), dryrun, warnings))


async def unprotect(body: Any, patch: Any, memo: Any, **_: Any) -> None:
    patch.update(memo.operator.router.unprotect(dict(body)))
