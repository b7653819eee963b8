"""Serves the webhook on Kopf's server, and keeps its certificate good.

The reviews do not go through Kopf's handlers. Those copy and compare each object, which takes three times as
long as the answer, and serve only the kinds that existed when Kopf started.

A replica whose pod is deleted serves for 5 s more, while the Service's endpoints change. Meanwhile each
answer ends its connection, so that the API server's next call goes to a ready replica.
"""

import asyncio
import logging
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import kopf
import orjson
from aiohttp import web

from dibs.api import Json, names
from dibs.cluster import decoding
from dibs.cluster.client import ApiError, Client
from dibs.control.settings import Settings, split_address
from dibs.control.webhook import reviews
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
        body = await request.clone(client_max_size=REVIEW_BYTES).read()
        try:
            review: Any = decoding.decode(body)
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"The body is no JSON: {error}") from error
        answer = await fn(review, webhook=request.match_info["id"])
        response = web.Response(body=orjson.dumps(answer), content_type="application/json")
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
        settings.admission.server = self._serve

    async def _serve(self, _: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        async with self._server:
            async for config in self._server(self.answer):
                self.listening = True
                yield config

    async def answer(self, request: Any, *, webhook: str | None = None, **_: Any) -> Any:
        """`request` is the AdmissionReview, and `webhook` the last part of the URL."""
        if not reviews.has_object(request):
            raise web.HTTPBadRequest(text="The body is no AdmissionReview of an object")
        raw: Json = request["request"]["object"]
        match webhook:
            case "route":
                warnings: list[str] = []
                patch = await self._router.admit(raw, bool(request["request"].get("dryRun")), warnings)
                return reviews.allowing(request, patch, warnings)
            case "unprotect":
                return reviews.allowing(request, self._router.unprotect(raw))
            case "suspend":
                return await self._suspender.review(request)
        raise web.HTTPNotFound

    async def run(self) -> None:
        with self._folder:
            while True:
                await asyncio.sleep(REFRESH_SECONDS)
                self._router.routed_pods.expire(time.time())
                try:
                    await self.certificates.refresh()
                except ApiError as error:
                    log.warning("Cannot check the webhook's certificate: %s", error)
