"""The HTTP endpoints for the kubelet's probes."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from dibs.control.settings import split_address

Handler = Callable[[web.Request], Awaitable[web.Response]]


def _probe(complaint: Callable[[], str]) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        found = complaint()
        return web.Response(status=503 if found else 200, text=f"{found or 'ok'}\n")

    return answer


async def serve(address: str, unhealthy: Callable[[], str], unready: Callable[[], str]) -> web.AppRunner:
    app = web.Application()
    app.add_routes([web.get("/healthz", _probe(unhealthy)), web.get("/readyz", _probe(unready))])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, *split_address(address)).start()
    return runner
