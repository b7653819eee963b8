"""Edits of a booking, answered by the real leader."""

import asyncio

import pytest

from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cli.manage import actions
from dibs.cli.manage.editing import Target
from dibs.cluster.client import ApiError
from dibs.model.pods import timestamp
from tests import builders
from tests.actions.clicks import at, book, call, edit, names_of_bookings, seen
from tests.fake.api_server import copied
from tests.weeks.conditions import condition
from tests.weeks.evening import TEAM, booking, job, story
from tests.weeks.manifests import GPU


def window(evening):
    stated = evening.booking["status"]["window"]
    return stated["start"], stated["end"]


async def running(evening, **schedule):
    """A Job in the first minutes of its window."""
    await evening.apply(job(suspend=True))
    await evening.book(booking(**schedule))
    await evening.reach(1.1)
    assert evening.protected_inside() == 2


@story
async def test_a_double_click_extends_once_and_a_stale_page_changes_nothing(evening):
    await book(evening)
    stale = seen(evening)
    both = await asyncio.gather(*(edit(evening, "extend", by="1h", **stale) for _ in range(2)))
    assert [each["answer"] for each in both] == ["yes", "yes"] and window(evening) == (at(1), at(3))
    for action in ("extend", "move", "end", "cancel"):
        for other in (stale, {"uid": "another"}):
            with pytest.raises(Failure, match="has changed meanwhile"):
                await edit(evening, action, by="1h", start=at(9), **other)
    assert window(evening) == (at(1), at(3))


@pytest.mark.parametrize("action", ["extend", "cancel"])
@story
async def test_a_colleagues_edit_just_before_the_write_is_kept(evening, action):
    await book(evening)
    call = evening.user.call

    async def overtaken(method, *more, **named):
        if method != "GET":
            evening.user.call = call
            await evening.edit(evening.booking, spec={"schedule": {"duration": "5h"}})
        if method == "DELETE" and more[1]["preconditions"].get("resourceVersion"):
            raise ApiError(409, "the resourceVersion differs", reason="Conflict")
        return await call(method, *more, **named)

    evening.user.call = overtaken
    with pytest.raises(Failure, match="has changed meanwhile"):
        await edit(evening, action, by="1h")
    assert window(evening) == (at(1), at(6))


@story
async def test_an_edit_that_does_not_fit_is_undone_and_the_offer_gets_a_yes(evening):
    await book(evening)
    await book(evening, "next", start=3)
    spec = copied(evening.booking["spec"])
    longer = await edit(evening, "extend", by="2h")
    assert longer["answer"] == "no" and "It stays as it was" in longer["message"]
    assert evening.booking["spec"] == spec
    later = await edit(evening, "move", start=at(3), generation=longer["generation"])
    assert later["answer"] == "no" and evening.booking["spec"] == spec
    await evening.wait()
    assert condition(evening.booking)["reason"] == "Confirmed" and window(evening) == (at(1), at(2))
    assert (await edit(evening, "move", start=later["firstFree"]))["answer"] == "yes"
    assert window(evening)[0] == later["firstFree"]


@pytest.mark.parametrize("cause", ["timeout", "Ctrl-C"])
@story
async def test_an_edit_without_an_answer_is_undone(evening, cause):
    await book(evening)
    await evening.replica.kill()
    spec = copied(evening.booking["spec"])
    extending = asyncio.create_task(actions.extend(Connection(evening.user, TEAM), Target("tue"), 3600, None))
    await evening.wait()
    assert evening.booking["spec"] != spec
    if cause == "Ctrl-C":
        extending.cancel()
    with pytest.raises(Failure if cause == "timeout" else asyncio.CancelledError):
        await extending
    assert evening.booking["spec"] == spec


@story
async def test_an_edit_that_waits_for_room_is_not_overwritten(evening):
    await book(evening)
    await book(evening, "next", start=3)
    await evening.edit(evening.booking, spec={"schedule": {"duration": "5h"}})
    with pytest.raises(Failure, match="an earlier edit that waits"):
        await edit(evening, "extend", by="10m")
    assert evening.booking["spec"]["schedule"]["duration"] == "5h"


@pytest.mark.parametrize("limit", [{"ttl": "2h"}, {"expires": at(2)}, {}], ids=["ttl", "expires", "neither"])
@story
async def test_a_booking_without_a_schedule_is_extended_and_moved(evening, limit):
    await evening.apply(builders.booking("tue", builders.task("pods", 1, {GPU: 8}), namespace=TEAM, **limit))
    start, end = map(timestamp, window(evening))
    assert (await edit(evening, "extend", by="1h"))["answer"] == "yes"
    assert [*map(timestamp, window(evening))] == [start, end + 3600]
    assert (await edit(evening, "move", start=at(40)))["answer"] == "yes"
    assert timestamp(window(evening)[1]) - timestamp(at(40)) == end + 3600 - start


@story
async def test_a_booking_with_no_end_can_only_be_ended(evening):
    task = builders.task("pods", 2, {GPU: 8})
    await evening.apply(builders.booking("tue", task, namespace=TEAM, ttl="0s"))
    for action in ("extend", "move"):
        with pytest.raises(Failure, match="has no end"):
            await edit(evening, action, by="1h", start=at(5))
    await edit(evening, "end")
    assert (await book(evening, "next"))["answer"] == "yes"


@story
async def test_owners_stay_protected_in_an_extension_and_keep_it_from_moving(evening):
    await running(evening)
    assert "Owners run in its window" in (await edit(evening, "move", start=at(5)))["message"]
    assert (await edit(evening, "extend", by="1h"))["answer"] == "yes"
    await evening.reach(2.5)
    assert evening.protected_inside() == 2 and evening.booking["status"]["phase"] == "Available"


@pytest.mark.parametrize(
    ("action", "at_end", "stay"), [("end", "Keep", True), ("end", "Evict", False), ("cancel", "Evict", True)]
)
@story
async def test_what_is_said_of_running_pods_comes_true(evening, action, at_end, stay):
    await running(evening, atEnd=at_end)
    before = {pod["metadata"]["uid"] for pod in evening.pods()}
    detail = await call(evening, "GET api/booking", name="tue")
    said = (await edit(evening, action))["message"]
    assert said.partition("\n")[2] == detail["ifEnded" if action == "end" else "ifCancelled"]
    assert f"The pods that run in it (2) {'go on' if stay else 'are evicted now'}" in said
    await evening.wait(120)
    assert before & {pod["metadata"]["uid"] for pod in evening.pods()} == (before if stay else set())
    assert evening.booking is None if action == "cancel" else evening.booking["status"]["phase"] == "Expired"


@story
async def test_an_eviction_that_the_queue_requires_is_foretold(evening):
    await evening.edit(evening.server.all("reservationqueues")[0], spec={"atEnd": "Evict"})
    await running(evening)
    detail = await call(evening, "GET api/booking", name="tue")
    assert "(2) are evicted now" in detail["ifEnded"]
    assert "As your queue requires it, they are still evicted" in detail["ifCancelled"]


@story
async def test_cancelling_says_that_a_waiting_job_stays_suspended(evening):
    await evening.apply(job(suspend=True))
    await evening.book()
    with pytest.raises(Failure, match=r"does not start until .*: cancel it instead"):
        await edit(evening, "end")
    assert "Job train stays suspended" in (await edit(evening, "cancel"))["message"]
    await evening.reach(1)
    assert evening.get()["spec"]["suspend"] and not names_of_bookings(evening)


@story
async def test_a_repeat_gives_up_single_windows_and_is_extended_to_its_last(evening):
    await book(evening, repeat="daily", until=at(24 * 3 + 1)[:10], length="2h")
    with pytest.raises(Failure, match="no window starts"):
        await edit(evening, "skip", start=at(26))
    with pytest.raises(Failure, match="repeats"):
        await edit(evening, "move", start=at(26))
    await edit(evening, "skip", start=at(25))
    assert (await book(evening, "skipped", start=25))["answer"] == "yes"
    await evening.reach(1.1)
    assert "Its next window starts" in (await edit(evening, "end"))["message"]
    assert (await book(evening, "rest", start=1.5))["answer"] == "yes" and window(evening) == (at(49), at(51))
    assert (await edit(evening, "extend", by="1h"))["answer"] == "yes"
    assert evening.booking["spec"]["expires"] == at(76)
    assert (await book(evening, "last", start=75))["answer"] == "no"


@story
async def test_a_booking_that_waits_for_room_can_move_to_where_there_is_some(evening):
    await book(evening, "first")
    await evening.apply(booking(kind="Deployment"))
    assert (await edit(evening, "extend", by="1h"))["answer"] == "no"
    assert (await edit(evening, "move", start=at(4)))["answer"] == "yes"
