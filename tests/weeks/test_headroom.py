"""Borrowed room is given up and held again by the real triggers and timers."""

import asyncio
from random import Random

import pytest

from dibs.api import names
from tests import builders
from tests.fake.api_server import ApiServer, stamp
from tests.fake.virtual_time import VirtualLoop
from tests.weeks import manifests, replica
from tests.weeks.control_plane import ControlPlane
from tests.weeks.manifests import GPU
from tests.weeks.week import MONDAY, MOST_ROUNDS
from tests.weeks.windows import DAY, HOUR

START = MONDAY + 2 * DAY
LEAD = 300


@pytest.mark.parametrize(("nodes", "queue"), [(2, None), (3, "vision")], ids=["nodes", "limit"])
def test_headroom_makes_way_for_a_booking_and_comes_back(nodes, queue):
    loop = VirtualLoop(MONDAY, MOST_ROUNDS)
    server = ApiServer(loop.time)

    async def status_at(time):
        await asyncio.sleep(time - loop.now)  # Virtual time.
        (booking,) = server.all("bookings")
        return server.find("reservationsets", "llm")["status"].get("available"), booking["status"][
            "available"
        ]

    async def play():
        ControlPlane(server, Random(0))
        for raw in manifests.cluster(Random(0), host_ports=False):
            if raw["kind"] not in ("ReservationQueue", "ResourceQuota"):
                server.apply(raw)
        server.apply(builders.queue("vision", {GPU: "16"}, namespaces=["vision"]))
        for number in range(nodes):
            server.apply(manifests.node(f"n{number}", "east", "big", 8))
        leader = replica.Replica(server, 0.01)
        try:
            schedule = {"startsAt": stamp(START), "duration": "2h", "leadTime": f"{LEAD}s"}
            work, spare = builders.task("work", 2, {GPU: 8}), builders.task("replica", 3, {GPU: 1})
            server.apply(builders.booking("far", work, namespace="vision", schedule=schedule))
            await asyncio.sleep(HOUR)
            labels = queue and {names.QUEUE: queue}
            server.apply(
                builders.reservation_set(
                    "llm", spare, labels=labels, ttl="0s", replenish=True, minAvailable=1
                )
            )
            times = MONDAY + HOUR + 30, START - LEAD - 10, START - LEAD + 30, START + 2 * HOUR + 30
            return [await status_at(time) for time in times]
        finally:
            await leader.kill()

    with replica.simulated(loop, Random(0)), asyncio.Runner(loop_factory=lambda: loop) as runner:
        assert runner.run(play()) == [(3, 0), (3, 0), (0, 2), (3, 0)]
