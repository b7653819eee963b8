"""JSON that the API server sends and that Python's decoders refuse."""

import asyncio
import copy
import json

import orjson
import pytest
from aiohttp import test_utils, web
from hypothesis import given
from hypothesis import strategies as st
from kopf._cogs.clients.api import iter_jsonlines
from kubernetes.aio.client.configuration import Configuration

from dibs.api import limits
from dibs.cluster import decoding
from dibs.cluster.client import Client
from dibs.control import kopf_session
from dibs.control.webhook import server
from tests.fake.cluster import seeded
from tests.fake.odd_objects import nested

DEEP = nested(9000, '{"f:a":', "}")
TRICKY = st.text('[]{}"\\a,é', max_size=6)


@seeded(100)
@given(TRICKY, TRICKY, st.integers(decoding.DEPTH - 4, decoding.DEPTH + 2))
def test_only_what_lies_too_deep_is_cut_whatever_the_strings_hold(key, text, depth):
    value = text
    for level in range(depth):
        value = [text, value, {}] if level % 2 else {key: value, "next": [text]}
    found = decoding.decode(b"[%s, %s]" % (nested(1100).encode(), orjson.dumps(value)))
    assert found[1] == limits.shallow(value, decoding.DEPTH - 1)


@pytest.mark.parametrize("depth", [250, 300, 600, 1000, 9000])
def test_what_kopf_gets_can_be_decoded_and_copied(depth):
    given = decoding.tamed(f'{{"deep": {nested(depth)}, "next": 1}}'.encode())
    assert copy.deepcopy(json.loads(given))["next"] == 1


@pytest.mark.parametrize("bad", [DEEP.encode(), b'"\xff"', b'"\\ud800"', b"1e999"], ids=lambda bad: bad[:8])
def test_a_neighbour_in_a_list_is_read_as_if_it_came_alone(bad):
    good = b'{"a": [1, -9223372036854775808, 110000000000000000000, 0.5, "\\u00e9"]}'
    listed = b'{"items": [%s, %s]}' % (bad, good)
    for found in (decoding.decode(listed), json.loads(decoding.tamed(listed))):
        assert orjson.dumps(found["items"][1]) == orjson.dumps(orjson.loads(good))


@pytest.mark.parametrize("length", [0, 5, 4001, len(DEEP) - 1])
def test_a_reply_that_was_cut_off_is_still_an_error(length):
    with pytest.raises(json.JSONDecodeError):
        decoding.decode(DEEP[:length].encode())


def serve(handler, visit):
    async def run():
        app = web.Application()
        app.router.add_route("*", "/{id:.*}", handler)
        async with test_utils.TestServer(app) as running:
            client = Client(Configuration(host=str(running.make_url(""))))
            try:
                return await visit(client)
            finally:
                await client.close()

    return asyncio.run(run())


async def api_server(request):
    items = [f'{{"name": "deep", "fields": {DEEP}}}', '{"name": "plain"}']
    if "watch" in request.query:
        return web.Response(text="".join(f'{{"type": "ADDED", "object": {item}}}\n' for item in items))
    return web.Response(text=f'{{"metadata": {{}}, "items": [{",".join(items)}]}}')


def test_lists_watches_and_replies_bring_a_deep_object_and_the_next():
    async def visit(client):
        watched = [event["object"] async for event in client.watch("/pods", "1", 1)]
        return [*await client.items("/pods"), *watched, *(await client.create("/pods", {}))["items"]]

    assert [each["name"] for each in serve(api_server, visit)] == ["deep", "plain"] * 3


def test_kopfs_session_brings_them_too_and_tells_that_the_watch_lives():
    heard = []

    async def visit(client):
        url = f"{client.configuration.host}/reservations"
        async with await kopf_session.open(client, heard.append, print) as session:
            async with session.get(url) as reply:
                listed = (await reply.json())["items"]
            assert not heard
            async with session.get(f"{url}?watch=true") as reply:
                return listed + [json.loads(line)["object"] async for line in iter_jsonlines(reply.content)]

    assert [each["name"] for each in serve(api_server, visit)] == ["deep", "plain"] * 2
    assert set(heard) == {"reservations"}


def test_the_webhook_takes_a_review_that_is_deep_and_large():
    async def review(found, webhook, **_):
        return {"webhook": webhook, "size": len(found["large"])}

    async def handler(request):
        return await server.Server()._serve(review, request)

    async def visit(client):
        url, body = f"{client.configuration.host}/route", f'{{"deep": {DEEP}, "large": "{"x" * 2**20}"}}'
        async with (
            await kopf_session.open(client, print, print) as session,
            session.post(url, data=body) as reply,
        ):
            return await reply.json()

    assert serve(handler, visit) == {"webhook": "route", "size": 2**20}


def test_an_object_is_put_back_without_its_managed_fields():
    async def echo(request):
        return web.Response(body=await request.read())

    read = {"metadata": {"name": "lease", "managedFields": orjson.loads(nested(1000))}}
    sent = serve(echo, lambda client: client.call("PUT", "/lease", read))
    assert sent["metadata"] == {"name": "lease", "managedFields": None}
