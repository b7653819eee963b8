"""Runs the page's server."""

import asyncio
import logging
import os
import secrets
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from aiohttp import web

from dibs.cli import connection
from dibs.cli.errors import Failure
from dibs.cli.ui import app, guards, logins

LOOPBACK = "127.0.0.1"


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
        application = app.build(guards.Local(token), login)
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


@asynccontextmanager
async def listening(application: web.Application, host: str, port: int) -> AsyncIterator[int]:
    """Yields the port, which the system chooses if `port` is 0."""
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            cause = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else str(error)
            raise Failure(f"cannot listen on {host}:{port}: {cause}. Choose another --port") from error
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
