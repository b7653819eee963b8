"""From an AdmissionReview to its answer."""

import asyncio
import base64
from unittest.mock import MagicMock

import jsonpatch
import pytest
from aiohttp import test_utils, web
from hypothesis import given
from hypothesis import strategies as st

from dibs.api import names
from dibs.control.webhook import reviews, server
from dibs.control.webhook.router import Router
from dibs.control.webhook.suspender import Suspender
from tests.builders import pod, workload
from tests.fake.cluster import FakeCluster, merged, node, seeded
from tests.fake.simulation import SETTINGS

KEYS = st.sampled_from(["a", "dibs.dev/b", "~1"])
LEAVES = st.sampled_from([0, 1, "", "text", [], [{"name": "main"}]])


def documents(leaves):
    deeper = st.recursive(leaves, lambda inner: st.dictionaries(KEYS, inner, min_size=1), max_leaves=6)
    return st.dictionaries(KEYS, deeper)


def review(manifest, **fields):
    return {"request": {"uid": "u", "object": manifest, **fields}}


def admitted(manifest, answer):
    assert answer["response"]["allowed"] and answer["response"]["uid"] == "u"
    patch = answer["response"].get("patch")
    return jsonpatch.apply_patch(manifest, base64.b64decode(patch).decode()) if patch else manifest


@seeded(200)
@given(documents(LEAVES), documents(LEAVES))
def test_the_json_patch_does_what_the_merge_patch_would(old, patch):
    assert admitted(old, reviews.allowing(review(old), patch)) == merged(old, patch)


@pytest.mark.parametrize(
    ("old", "notes", "new"),
    [
        ({"annotations": {"a/b": "1", "c": "2"}}, {"a/b": None, "d": None}, {"annotations": {"c": "2"}}),
        ({}, {"a/b": "1", "d": None}, {"annotations": {"a/b": "1"}}),
        ({"annotations": None}, {"a/b": "1"}, {"annotations": {"a/b": "1"}}),
        ({}, {"d": None}, {}),
    ],
)
def test_a_null_removes_a_field_only_if_it_is_there(old, notes, new):
    assert admitted(old, reviews.allowing(review(old), {"annotations": notes})) == new


def test_an_object_that_is_as_it_should_be_gets_no_patch():
    """With one, the API server would call other webhooks again."""
    assert "patch" not in reviews.allowing(review(pod("p")), pod("p"))["response"]


def post(*requests):
    """The status and the answer for each path and body, with room for one owner."""
    cache = FakeCluster(node()).reserve(allocateOnce=True).cache
    router = Router(None, cache, SETTINGS, lambda: "", MagicMock())
    webhook = server.Webhook(None, SETTINGS, router, Suspender(cache, lambda: ""))

    async def handler(request):
        return await webhook._server._serve(webhook.answer, request)

    async def run():
        app = web.Application()
        app.router.add_post("/{id:.*}", handler)
        async with test_utils.TestClient(test_utils.TestServer(app)) as client:
            for path, body in requests:
                reply = await client.post(path, **{"data" if isinstance(body, str) else "json": body})
                answers.append((reply.status, await (reply.json() if reply.ok else reply.text())))

    answers = []
    with webhook._folder:
        asyncio.run(run())
    return answers


def test_an_owner_is_routed_and_a_dry_run_takes_no_room():
    pods = [pod(name, labels={"app": "app"}) for name in ("trial", "first", "second")]
    answers = post(*(("/route", review(each, dryRun=each is pods[0])) for each in pods))
    schedulers = [
        admitted(each, answer)["spec"].get("schedulerName")
        for each, (_, answer) in zip(pods, answers, strict=True)
    ]
    assert schedulers == ["dibs", "dibs", None]


def test_a_warning_reaches_the_user():
    broken = pod("p", annotations={names.AFFINITY: "{"})
    [(_, answer)] = post(("/route", review(broken)))
    assert admitted(broken, answer) == broken and names.AFFINITY in answer["response"]["warnings"][0]


def test_each_path_has_its_own_answer():
    copy, job = pod("p", priorityClassName="dibs-owner"), workload("Job", "j", pod("p"))
    (_, unprotected), (_, unbooked) = post(("/unprotect", review(copy)), ("/suspend", review(job)))
    assert "priorityClassName" not in admitted(copy, unprotected)["spec"]
    assert admitted(job, unbooked) == job


def test_a_bad_request_is_told_what_is_wrong():
    answers = post(("/route", "{"), ("/route", []), ("/route", review(None)), ("/other", review(pod("p"))))
    assert [status for status, _ in answers] == [400, 400, 400, 404]
    assert "no JSON" in answers[0][1] and "no AdmissionReview" in answers[2][1]
