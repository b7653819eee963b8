"""Runs the page's server."""

import asyncio
import logging
import os
import secrets
import signal
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from dibs.cli import connection
from dibs.cli.errors import Failure
from dibs.cli.ui import app, guards, logins

LOOPBACK = "127.0.0.1"
MOST_HEADER_BYTES = 64 * 1024  # A token with many groups, or a proxy's cookies, outgrow the usual 8 KiB.


def for_one_use(address: str) -> str:
    """An address without the launch token that leads to this one, once."""
    root, _, token = address.partition("#token=")
    return f"{root}open?{guards.ticket(token)}"


@contextmanager
def locally(
    port: int = 0, context: str | None = None, kubeconfig: str | None = None, namespace: str | None = None
) -> Iterator[str]:
    """Serve the page on loopback from a thread. Yields its address, which has the launch token."""
    token = secrets.token_urlsafe(32)
    login = logins.Kubeconfig(context, kubeconfig, namespace)
    stack = AsyncExitStack()

    async def start() -> int:
        with connection.failing_plainly():
            await login.check()
        application = app.build(site := guards.Local(token), login)
        application.router.add_get("/open", site.redeem)
        return await stack.enter_async_context(listening(application, LOOPBACK, port))

    # The kubernetes package warns of what the page is told anyway.
    logging.getLogger("kubernetes").setLevel(logging.ERROR)
    with asyncio.Runner() as runner:
        bound, loop = runner.run(start()), runner.get_loop()
        thread = threading.Thread(target=loop.run_forever, name="dibs-ui", daemon=True)
        thread.start()
        try:
            yield f"http://{LOOPBACK}:{bound}/#token={token}"
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            runner.run(stack.aclose())


async def until_stopped(application: web.Application, host: str, port: int) -> None:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with listening(application, host, port) as bound:
        print(f"Listening on port {bound}", flush=True)
        await stopped.wait()


@asynccontextmanager
async def listening(application: web.Application, host: str, port: int) -> AsyncIterator[int]:
    """Yields the port, which the system chooses if `port` is 0."""
    # aiohttp would quote a header that it cannot parse, and that may be a token.
    logging.getLogger("aiohttp.server").addFilter(_is_no_bad_request)
    runner = web.AppRunner(application, access_log=None, max_field_size=MOST_HEADER_BYTES, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            cause = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else str(error)
            raise Failure(f"cannot listen on {host}:{port}: {cause}. Choose another --port") from error
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def _is_no_bad_request(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
