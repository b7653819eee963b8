"""A Kopf handler updates the cache, and on the leader it awaits the object's reconcile."""

import asyncio
import math
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from dibs.cluster import kinds
from dibs.control import handlers, kopf_session, workqueue
from tests.builders import reservation
from tests.fake.bookings import Teams, book
from tests.fake.cluster import node
from tests.fake.simulation import Simulation


def handle(cluster):
    """As Kopf would, for a new reservation."""
    raw = cluster.objects["r"] = reservation("r")
    raw["metadata"].update(uid="r", resourceVersion="1", creationTimestamp="2027-01-15T08:00:00Z")
    operator = SimpleNamespace(cache=cluster.cache, leader=cluster)
    return handlers.reconcile(event={"type": "ADDED", "object": raw}, memo=SimpleNamespace(operator=operator))


@pytest.mark.parametrize("leading", [True, False])
def test_the_first_write_is_made_when_the_handler_returns_and_only_on_the_leader(leading):
    cluster = Simulation(node())

    async def main():
        if leading:
            running = asyncio.create_task(cluster.reservations.run(linger=0))
            await asyncio.sleep(0)
        await handle(cluster)
        assert "r" in cluster.cache.reservations
        assert cluster.own_pods() == [("ask", "cpu 1", "")] * leading
        assert not (leading and running.done())

    asyncio.run(main())


def test_the_handler_of_a_deleted_booking_deletes_its_set():
    teams = Teams(1)
    teams.ask(book("x", 8, 1, 1))
    event = {"type": "DELETED", "object": teams.objects.pop("x")}
    memo = SimpleNamespace(operator=SimpleNamespace(cache=teams.cache, leader=teams))

    async def main():
        controller = teams.bookings.bookings
        running = asyncio.create_task(controller.queue.run(controller.reconcile))
        await asyncio.sleep(0)
        await handlers.reconcile_booking(event=event, memo=memo)
        assert not (teams.cache.bookings or teams.cache.sets or running.done())

    asyncio.run(main())


def test_kopf_gets_only_the_version_of_a_list_and_dibs_is_told_to_make_its_own():
    queries, listed = [], []

    async def answer(request):
        queries.append(dict(request.query))
        return web.json_response({"metadata": {"resourceVersion": "7", "continue": "more"}, "items": [{}]})

    async def main():
        app = web.Application()
        app.router.add_get("/{path:.*}", answer)
        configuration = SimpleNamespace(proxy=None)
        client = SimpleNamespace(
            authorization=lambda: asyncio.sleep(0), tls=False, configuration=configuration
        )
        async with Server(app) as server, await kopf_session.open(client, print, listed.append) as session:
            paths = kinds.BOOKINGS.path(), kinds.BOOKINGS.prefix
            return [await (await session.get(server.make_url(path))).json() for path in paths]

    bookings, discovery = asyncio.run(main())
    assert bookings == {"metadata": {"resourceVersion": "7"}, "items": []} and discovery["items"]
    assert (queries, listed) == ([{"limit": "1"}, {}], ["bookings"])


def test_a_slow_reconcile_outlasts_its_handler_and_never_runs_twice_at_once(monkeypatch):
    monkeypatch.setattr(workqueue, "HANDLER_SECONDS", 0)

    async def main():
        queue, began, may_end = workqueue.WorkQueue(4), asyncio.Queue(), asyncio.Event()

        async def reconcile(key):
            began.put_nowait(may_end.is_set())
            await may_end.wait()
            return math.inf

        running = asyncio.create_task(queue.run(reconcile))
        await asyncio.sleep(0)
        for _ in range(3):
            queue.enqueue("r")
            await queue.run_if_queued(reconcile, "r")
        may_end.set()
        assert [await began.get(), await began.get()] == [False, True]
        assert (queue.depth(), running.done()) == (0, False)

    asyncio.run(asyncio.wait_for(main(), 10))
