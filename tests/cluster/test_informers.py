"""The mirror, against a client whose watches the test feeds, breaks or leaves silent."""

import asyncio
from collections import Counter, defaultdict

import pytest

from dibs.cluster import informers, kinds
from dibs.cluster.client import ApiError
from dibs.model.cache import Cache
from dibs.model.config import Config
from tests.builders import pod
from tests.fake.cluster import HOLDS


class Cluster:
    def __init__(self):
        self.pods, self.events, self.lists = [], asyncio.Queue(), Counter()
        self.failing = defaultdict(lambda: None)  # by plural: an error, or "silence"
        self.lacks_dra = False
        self.informers = informers.Informers(self, Cache(Config(HOLDS, ["dibs"])))

    async def pages(self, path, *_):
        self.lists[path] += 1
        yield {"metadata": {"resourceVersion": "1"}, "items": await self.items(path)}

    async def items(self, path):
        if self.lacks_dra and "resource.k8s.io" in path:
            raise ApiError(404, "the server could not find the requested resource")
        return list(self.pods) if path.endswith("/pods") else []

    async def watch(self, path, *_):
        plural = path.rpartition("/")[2]
        await asyncio.sleep(0.01)
        while self.failing[plural] == "silence":
            await asyncio.sleep(0.01)
        if self.failing[plural]:
            raise self.failing[plural]
        while plural == "pods" and not self.events.empty():
            yield {"type": "ADDED", "object": self.events.get_nowait()}

    async def kopf(self):
        while True:
            for kind in kinds.WATCHED_BY_KOPF:
                if not self.failing[kind.plural]:
                    self.informers.hear(kind.plural)
            await asyncio.sleep(0.01)


def stored(name, namespace="default"):
    made = pod(name, namespace=namespace, nodeName="n1")
    made["metadata"] |= {"uid": name, "resourceVersion": "2"}
    return made


async def until(true):
    async with asyncio.timeout(10):
        while not true():
            await asyncio.sleep(0.005)


def play(script, lacks_dra=False):
    async def run():
        cluster = Cluster()
        cluster.lacks_dra = lacks_dra
        cluster.running, kopf = map(asyncio.create_task, (cluster.informers.run(), cluster.kopf()))
        await until(cluster.informers.synced.is_set)
        async with asyncio.timeout(20):
            await script(cluster, cluster.informers)
        kopf.cancel()

    asyncio.run(run())


def test_a_cluster_may_serve_dra_only_after_an_upgrade(monkeypatch):
    async def script(cluster, informers):
        assert not informers.cache.devices.claims.listed
        cluster.lacks_dra = False
        await until(lambda: informers.cache.devices.claims.listed)

    monkeypatch.setattr(informers, "WATCH_SECONDS", 0.01)
    play(script, lacks_dra=True)


def test_a_kind_is_listed_again_when_kopfs_watch_begins_anew_until_that_works():
    async def script(cluster, informers):
        path, items = kinds.BOOKINGS.path(), cluster.items

        async def fails_once(_):
            cluster.items = items
            raise ApiError(500, "etcd is busy")

        cluster.items = fails_once
        informers.list_anew("bookings")
        await until(lambda: cluster.lists[path] == 3)
        assert informers.synced.is_set() and cluster.lists[kinds.SETS.path()] == 1

    play(script)


def test_a_listener_that_raises_stops_neither_the_next_one_nor_the_watch(caplog):
    async def script(cluster, informers):
        heard = []
        informers.cache.pods.listeners += [lambda *_: 1 / 0, lambda old, new: heard.append(new.name)]
        for name in "ab":
            cluster.events.put_nowait(stored(name))
        await until(lambda: heard == ["a", "b"])
        assert (informers.synced.is_set(), informers.stuck(), cluster.lists["/api/v1/pods"]) == (True, "", 1)

    play(script)
    assert caplog.messages == [f"Cannot act on a change to pods {name}" for name in "ab"]


@pytest.mark.parametrize(
    ("plural", "failure"),
    [("pods", "silence"), ("pods", ApiError(403, "no")), ("nodes", KeyError()), ("reservations", "silence")],
)
def test_nothing_is_decided_while_a_watch_is_dead_though_lists_work(monkeypatch, plural, failure):
    monkeypatch.setattr(informers, "STALE_SECONDS", 0.3)
    monkeypatch.setattr(informers, "CHECK_SECONDS", 0.05)

    async def script(cluster, informers):
        cluster.failing[plural] = failure
        await until(lambda: informers.stuck() == f"the watch of {plural} is stuck")
        await until(lambda: all(each.synced for each in informers.informers))
        assert not informers.synced.is_set()
        cluster.failing.clear()
        await until(lambda: informers.synced.is_set() and not informers.stuck())

    play(script)


def test_nothing_is_decided_once_the_watches_have_ended():
    async def script(cluster, informers):
        cluster.running.cancel()
        await until(cluster.running.done)
        assert not informers.synced.is_set()

    play(script)


def test_a_new_leader_says_what_its_watch_lacks_and_lists_it(monkeypatch, caplog):
    monkeypatch.setattr(informers, "CATCH_UP_SECONDS", 0.1)

    async def script(cluster, informers):
        cluster.failing["pods"] = "silence"
        cluster.pods.append(stored("late-bridge", HOLDS))
        await informers.catch_up()
        assert list(informers.cache.pods) == ["late-bridge"]

    play(script)
    assert caplog.messages[0].endswith(f"the watch still lacks the news of 1 in {HOLDS}: late-bridge")
