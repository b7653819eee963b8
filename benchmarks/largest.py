"""The operator's memory beside the largest Bookings that the limits allow, from many namespaces."""

import asyncio
import time

from benchmarks import cluster, usage
from benchmarks.figures import Figure, Result, progress
from benchmarks.neighbours import HOUR, Teams, booking
from dibs.api import Json, limits
from dibs.model import bounds
from dibs.model.custom_resource import instant

NAMESPACES = 20
OPEN_NAMESPACE = "queue-0"  # Its windows are open, so it has its members. The others are for tomorrow.
CHART_LIMIT_MIB = 1024
# What dibs adds to a Booking's spec in its set and in each member.
MARGIN_BYTES = 2048
REPLICAS = limits.NAMESPACE_MEMBERS_BYTES // limits.NAMESPACE_BYTES
FILLER = {"a": {"a": {"a": {"a": {"a": {"a": {"a": {"a": 0}}}}}}}}


def _largest(namespace: str, name: str) -> Json:
    """A Booking that is filled with tiny nested objects, which take much memory for their size."""
    start = time.time() + (0 if namespace == OPEN_NAMESPACE else 24 * HOUR)
    manifest = booking(
        namespace, name, {"startsAt": instant(start), "duration": "1h"}, {"cpu": "1m"}, REPLICAS
    )
    room = limits.BOOKING_BYTES - MARGIN_BYTES - bounds.weight(manifest["spec"])
    manifest["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["env"] = [FILLER] * (
        room // bounds.weight([FILLER])
    )
    return manifest


async def _one_run(quick: bool) -> Result:
    count, namespaces = limits.NAMESPACE_BYTES // limits.BOOKING_BYTES, range(2 if quick else NAMESPACES)
    async with cluster.start(8) as live:
        teams, operator, began = Teams(live), live.sandbox.operator, time.monotonic()
        await asyncio.to_thread(operator.start)
        figures = [Figure("RSS with no Booking", usage.peak_mib(operator.pid), "MiB")]

        def note(when: str) -> None:
            progress(f"{usage.peak_mib(operator.pid):.0f} MiB {when}, at {time.monotonic() - began:.0f} s")
            figures.append(
                Figure(f"Peak RSS {when}", usage.peak_mib(operator.pid), "MiB", "under", CHART_LIMIT_MIB)
            )

        async with teams.watching():
            for prefix, queue, reason in (
                ("no-queue", {}, "NoQueue"),
                ("queue", {"autoscaled": True}, "Autoscaled"),
            ):
                for namespace in (names := [f"{prefix}-{number}" for number in namespaces]):
                    await teams.add(namespace, **queue)
                manifests = [_largest(name, f"{name}-{number}") for name in names for number in range(count)]
                await cluster.in_lanes(teams.create, manifests)
                await teams.wait_for(manifests, reason)
                note("with confirmed ones too" if queue else "beside those with no queue")
            await teams.create(surplus := _largest(names[0], "surplus"))
            await teams.wait_for([surplus], "TooMany")
            await asyncio.to_thread(operator.stop)
            await asyncio.to_thread(operator.start)
            await teams.create(surplus := _largest(names[0], "surplus-after-restart"))
            await teams.wait_for([surplus], "TooMany")
            note("after a restart")
    return Result(figures)


async def run(quick: bool, runs: int) -> list[Result]:
    return [await _one_run(quick) for _ in range(runs)]
