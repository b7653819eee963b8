"""Shows the report of `dibs top`, once or until Ctrl-C."""

import asyncio
import time
from collections.abc import AsyncIterator

from rich.console import Console
from rich.live import Live
from rich.text import Text

from dibs.api import Json
from dibs.cli import errors, output, snapshot
from dibs.cli.connection import Connection
from dibs.cli.options import Format
from dibs.cli.top import usage, view
from dibs.cluster import kinds
from dibs.cluster.informers import STALE_SECONDS

REFRESH_SECONDS = 1


async def show(cluster: Connection, namespace: str | None, form: Format | None, watch: bool) -> None:
    seen = await snapshot.take_or_own(
        cluster, *snapshot.ESSENTIAL, *kinds.OWN, *kinds.DRA, kinds.RUNTIME_CLASSES, kinds.BOOKINGS
    )
    for warning in seen.warnings:
        errors.warn(warning)
    console = output.console()
    if not watch:
        _print(console, usage.with_bookings(seen, namespace, time.time()), form)
    elif console.is_terminal and not console.is_dumb_terminal and not form:
        with Live(console=console, screen=True, auto_refresh=False) as live:
            async for report in _reports(seen, namespace):
                live.update(_drawn(console, report), refresh=True)
    else:
        last = None
        async for report in _reports(seen, namespace):
            if report != last:
                if last and form is not Format.JSON:
                    print("---" if form else "")
                _print(console, last := report, form)


async def _reports(seen: snapshot.Snapshot, namespace: str | None) -> AsyncIterator[Json]:
    """The watchers end with the event loop."""
    tasks = [asyncio.create_task(informer.run()) for informer in seen.informers]
    while True:
        if any(time.monotonic() > informer.heard_at + STALE_SECONDS for informer in seen.informers):
            raise errors.Failure("lost the watch: the cluster does not answer, or does not let you watch")
        yield usage.with_bookings(seen, namespace, time.time())
        failed, _ = await asyncio.wait(tasks, timeout=REFRESH_SECONDS)
        for task in failed:
            task.result()


def _drawn(console: Console, report: Json) -> Text:
    drawn = view.render(report, time.time(), view.BLOCKS if output.has_blocks(console) else view.ASCII)
    drawn.no_wrap = True
    return drawn


def _print(console: Console, report: Json, form: Format | None) -> None:
    if form:
        output.dump(report, form)
    else:
        console.print(_drawn(console, report))
