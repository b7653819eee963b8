"""The operator's API writes, counted by a proxy on loopback."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web

from benchmarks import cluster, timing
from benchmarks.cluster import Cluster
from benchmarks.contestants import Dibs
from benchmarks.figures import Figure, Result
from dibs.control.accounting import accountant, standings
from dibs.sandbox.processes import free_port

QUIET_SECONDS = 0.5
# By then a change has reached the accounting record, and from there the team's Standing.
ACCOUNTED_SECONDS = accountant.PAUSE_SECONDS + standings.PAUSE_SECONDS + standings.REST_SECONDS


@asynccontextmanager
async def proxy(live: Cluster, seen: list[str]) -> AsyncIterator[str]:
    """Yield its URL. Every request but a GET or a dry run is added to `seen`, whether it succeeds or not."""

    async def forward(request: web.Request) -> web.StreamResponse:
        if request.method != "GET" and "dryRun" not in request.query:
            seen.append(f"{request.method} {request.path}")
        headers = {name: request.headers.get(name, "") for name in ("Authorization", "Content-Type")}
        body = await request.read() or None
        async with live.session.request(request.method, request.rel_url, data=body, headers=headers) as reply:
            answer = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
            with suppress(ConnectionError, aiohttp.ClientError):
                await answer.prepare(request)
                async for chunk in reply.content.iter_any():
                    await answer.write(chunk)
        return answer

    runner = web.ServerRunner(web.Server(forward, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    port = free_port()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        await runner.cleanup()


def to(plural: str, writes: list[str]) -> list[str]:
    return [each for each in writes if plural in each.split("/")]


def of_handovers(writes: list[str]) -> int:
    """The Lease, the accounts and the Standings are written at their own pace, whatever the handovers."""
    return len(writes) - sum(
        len(to(plural, writes)) for plural in ("events", "leases", "configmaps", "standings")
    )


async def run(quick: bool, runs: int) -> list[Result]:
    # The full idle time outlasts the operator's renewal of its watches and its periodic list.
    count, idle_seconds = (2, 2) if quick else (4, 65)
    seen: list[str] = []
    handovers = []
    async with cluster.start(count) as live, live.watching(), proxy(live, seen) as url:
        dibs = Dibs(live, url)
        room = timing.slots(2 * count * runs, count, 10)
        await dibs.prepare(room)
        await asyncio.sleep(QUIET_SECONDS)
        for slot in room[: count * runs]:
            seen.clear()
            await timing.one(dibs, slot)
            await asyncio.sleep(QUIET_SECONDS)
            handovers.append(seen.copy())
        await asyncio.sleep(ACCOUNTED_SECONDS)
        seen.clear()
        await asyncio.sleep(idle_seconds)
        idle = seen.copy()
        await dibs.clear()

    results = [result(handovers[first : first + count]) for first in range(0, count * runs, count)]
    leases = len(to("leases", idle))
    results[0].figures += [
        Figure(f"Writes in {idle_seconds} idle seconds", len(idle) - leases, "", "at most", 0),
        Figure("Lease renewals in that time", leases),
    ]
    results[0].samples["idle"] = idle
    return results


def result(handovers: list[list[str]]) -> Result:
    most = max(map(of_handovers, handovers))
    figures = [
        Figure(f"Writes for a handover, the most of {len(handovers)}", most, "", "at most", 6),
        Figure("Events for a handover", max(len(to("events", each)) for each in handovers)),
    ]
    return Result(figures, {"handovers": handovers})
