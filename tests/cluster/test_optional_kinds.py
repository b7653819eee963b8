"""A kind that may be absent, forbidden or broken, and that comes and goes while dibs runs."""

import asyncio
import contextlib

import pytest

from dibs.cluster import informers
from dibs.cluster.client import ApiError
from dibs.cluster.kinds import Kind
from dibs.model import Store, classes
from dibs.model.store import Unread
from tests.cluster.test_informers import until

WIDGETS = Kind("/apis/example.com/v2", "widgets", older=("v1",))
RULES = Kind("/apis/resource.k8s.io/v2", "rules")
ITEM = {"metadata": {"name": "a", "uid": "a", "resourceVersion": "1"}}


class Server:
    def __init__(self, **codes):
        self.codes = codes  # by version. One that is not here is absent, and None never answers.

    async def answer(self, path):
        await asyncio.sleep(0.002)
        code = self.codes.get(path.split("/")[3], 404)
        if code is None:
            await asyncio.Future()
        if code != 200:
            raise ApiError(code, "no")

    async def pages(self, path, *_):
        await self.answer(path)
        yield {"metadata": {"resourceVersion": "1"}, "items": [ITEM]}

    async def find(self, path):
        return {"versions": [{"groupVersion": f"example.com/{version}"} for version in self.codes]}

    async def watch(self, path, *_):
        await self.answer(path)
        yield {"type": "BOOKMARK", "object": ITEM}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(informers, "WATCH_SECONDS", 0.01)
    monkeypatch.setattr(informers, "WARM_UP_SECONDS", 0.05)


@contextlib.asynccontextmanager
async def watching(server, kind=WIDGETS):
    informer = informers.OptionalInformer(server, kind, Store(classes.Namespace.parse), lambda: None)
    task = asyncio.create_task(informer.run())
    yield informer, informer.store
    task.cancel()


def test_a_kind_is_installed_upgraded_forbidden_and_removed():
    async def script():
        server, told = Server(), []
        async with watching(server) as (informer, store):
            store.list_listeners.append(lambda: told.append((store.listed, store.unread, list(store))))
            await until(lambda: informer.in_step)
            for version in ("v1", "v2"):
                server.codes = {version: 200}
                await until(lambda version=version: store.prefix.endswith(version))
            for codes, unread in (({"v2": 403}, Unread.FORBIDDEN), ({"v2": 200}, None), ({}, Unread.ABSENT)):
                server.codes = codes
                await until(lambda unread=unread: store.unread is unread)
                assert informer.in_step and not informer.stuck
        return told

    absent, there = (False, Unread.ABSENT, []), (True, None, ["a"])
    assert asyncio.run(script()) == [absent, there, (False, Unread.FORBIDDEN, ["a"]), there, absent]


@pytest.mark.parametrize(
    ("kind", "code", "unread"),
    [(WIDGETS, 403, Unread.FORBIDDEN), (RULES, 403, Unread.FORBIDDEN), (WIDGETS, 500, Unread.FAILING)],
)
def test_a_start_does_without_a_kind_that_cannot_be_listed(kind, code, unread):
    async def script():
        async with watching(Server(v2=code), kind) as (informer, store):
            assert not informer.in_step
            await until(lambda: informer.in_step)
            assert (store.listed, store.unread) == (False, unread)

    asyncio.run(script())


@pytest.mark.parametrize("kind", [WIDGETS, RULES])
@pytest.mark.parametrize("code", [403, 404])
def test_a_kind_stays_known_while_a_restarted_api_server_warms_up(kind, code, monkeypatch, caplog):
    async def script():
        server, told = Server(v2=200), []
        async with watching(server, kind) as (informer, store):
            await until(lambda: store.listed)
            store.list_listeners.append(lambda: told.append(store.unread))
            server.codes = {"v2": code}
            await until(lambda: told or any("Cannot watch" in each for each in caplog.messages))
            server.codes, heard_at = {"v2": 200}, informer.heard_at
            await until(lambda: informer.heard_at > heard_at)
            assert (told, list(store)) == ([], ["a"])

    monkeypatch.setattr(informers, "WARM_UP_SECONDS", 60)
    asyncio.run(script())


def test_metadata_is_read_in_a_version_that_dibs_does_not_know():
    async def script():
        async with watching(Server(v3=200)) as (informer, store):
            await until(lambda: store.unread is Unread.ABSENT)
            informer.only_metadata = True
            await until(lambda: store.listed and store.prefix.endswith("v3"))

    asyncio.run(script())


def test_an_absent_kind_is_asked_for_sooner_once_a_pod_names_it(monkeypatch):
    async def script():
        async with watching(server := Server()) as (_, store):
            await until(lambda: store.unread is Unread.ABSENT)
            server.codes, store.missed = {"v2": 200}, True
            await until(lambda: store.listed)

    monkeypatch.setattr(informers, "WATCH_SECONDS", 12)  # longer than `until` waits
    asyncio.run(script())


def test_a_start_waits_only_so_long_for_another_projects_kind(monkeypatch):
    async def script():
        async with watching(Server(v2=None)) as (informer, store):
            await until(lambda: informer.in_step)
            assert not (store.listed or informer.stuck)

    monkeypatch.setattr(informers, "FIRST_LIST_SECONDS", 0.05)
    monkeypatch.setattr(informers, "STUCK_SECONDS", 0)
    asyncio.run(script())


def test_a_start_waits_for_a_kind_of_kubernetes_that_fails(caplog):
    async def script():
        async with watching(Server(v2=500), RULES) as (informer, _):
            await until(lambda: "Cannot watch rules: no" in caplog.messages)
            assert not informer.in_step

    asyncio.run(script())
