"""The HTTP endpoints for the kubelet's probes and for Prometheus."""

from collections.abc import Awaitable, Callable

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from dibs.control.settings import split_address

Complaint = Callable[[], str]


def _probe(complaint: Complaint) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def answer(_: web.Request) -> web.Response:
        found = complaint()
        return web.Response(status=503 if found else 200, text=f"{found or 'ok'}\n")

    return answer


async def serve(
    address: str, unhealthy: Complaint, unready: Complaint, metrics: CollectorRegistry
) -> web.AppRunner:
    app = web.Application()
    app.router.add_get("/healthz", _probe(unhealthy))
    app.router.add_get("/readyz", _probe(unready))
    app.router.add_get("/metrics", make_aiohttp_handler(metrics))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, *split_address(address)).start()
    return runner
