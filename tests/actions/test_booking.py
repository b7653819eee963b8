"""The page's form, answered by the real leader."""

import asyncio
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest
import yaml

from dibs.api import names
from dibs.cli.book import once, repeating
from dibs.cli.book.repeats import Every
from dibs.cli.errors import Failure
from dibs.cli.times import zones
from dibs.model import schedules
from dibs.model.bookings.outlook import KEY, Outlook
from tests.actions.clicks import at, book, call, names_of_bookings
from tests.fake.api_server import merged
from tests.weeks.evening import job, story
from tests.weeks.manifests import GPU

BERLIN = ZoneInfo("Europe/Berlin")


@story
async def test_a_yes_has_what_pods_need_and_a_no_offers_a_slot_that_gets_a_yes(evening):
    yes = await book(evening, " Tue ", gpus=" 16 ", length=" 1 Hour")
    assert yes["answer"] == "yes" and yes["message"].startswith(f"Booking tue is for {GPU} 16, from Mon")
    pod, manifest = yaml.safe_load(yes["forPods"]["yaml"]), yaml.safe_load(yes["manifest"])
    assert pod["metadata"]["labels"] == {names.BOOKING: "tue"}
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {GPU: "8"}
    assert manifest["metadata"] == {"name": "tue", "namespace": "vision"} and "status" not in manifest

    no = await book(evening, "late")
    assert (no["answer"], no["forPods"], names_of_bookings(evening)) == ("no", None, ["tue"])
    form = {
        "name": "late",
        "resource": GPU,
        "gpus": "16",
        "nodes": "2",
        "length": "1h",
        "start": no["firstFree"],
    }
    assert (await call(evening, "POST api/book", **form))["answer"] == "yes"


@story
async def test_pods_in_the_way_make_it_tentative(evening):
    await evening.fill("n1")
    said = await book(evening)
    assert said["answer"] == "tentative" and "This is not a yes" in said["message"]


@pytest.mark.parametrize(("now", "is_noted"), [(1.05, False), (1.495, True)])
@story
async def test_a_start_that_has_passed_is_noted_with_what_is_left(evening, now, is_noted):
    await evening.reach(now)
    said = (await book(evening))["message"]
    assert ("has passed" in said) == ("so only 30m of the window is left" in said) == is_noted


class NoTurns(dict):
    """As if each request came to another replica of the server."""

    def setdefault(self, key, lock):
        return lock


@pytest.mark.parametrize("replicas", [1, 2])
@story
async def test_the_same_form_books_once_and_gets_the_same_answer(evening, replicas, monkeypatch):
    if replicas > 1:
        monkeypatch.setattr(once, "_turns", NoTurns())
    for name, answer in (("tue", "yes"), ("late", "no")):
        first, second = await asyncio.gather(book(evening, name), book(evening, name))
        assert first == second == await book(evening, name) and first["answer"] == answer
        assert names_of_bookings(evening) == ["tue"]
    with pytest.raises(Failure, match="already") as refused:
        await book(evening, start=5)
    assert refused.value.field == "name" and evening.booking["spec"]["schedule"]["startsAt"] == at(1)


@story
async def test_a_browser_that_goes_away_leaves_only_what_has_a_yes(evening):
    async def leave(name):
        asking = asyncio.create_task(book(evening, name))
        while not evening.get("bookings", name):
            await asyncio.sleep(0)
        asking.cancel()
        await asyncio.wait([asking])

    await leave("tue")
    await leave("late")
    await evening.replica.kill()
    await leave("unanswered")
    assert names_of_bookings(evening) == ["tue"]


@story
async def test_a_job_is_suspended_until_its_window_and_a_later_click_leaves_it_running(evening):
    await evening.fill("n1", "n2")
    await evening.apply(job())
    done = {"metadata": {"name": "done"}, "status": {"conditions": [{"type": "Complete", "status": "True"}]}}
    evening.server.apply(merged(job(suspend=True), done))
    assert await call(evening, "GET api/jobs") == {"jobs": ["train"]}
    said = await book(evening, job="train")
    assert "Job train is now suspended" in said["message"] and evening.get()["spec"]["suspend"]
    await evening.edit(evening.get(), spec={"suspend": False})
    assert (await book(evening, job="train"))["answer"] == said["answer"]
    assert not evening.get()["spec"]["suspend"]


@pytest.mark.parametrize(
    ("stated", "field"),
    [
        ({"gpus": "lots"}, "gpus"),
        ({"gpus": "0"}, "gpus"),
        ({"nodes": "3"}, "nodes"),
        ({"length": "soon"}, "length"),
        ({"length": "1:30"}, "length"),
        ({"length": "2d", "repeat": "daily"}, "length"),
        ({"start": -2}, "start"),
        ({"repeat": "daily", "until": "someday"}, "until"),
        ({"repeat": "daily", "until": "2001-01-01"}, "until"),
        ({"repeat": "daily", "until": "9999-12-31"}, "until"),
        ({"job": "missing"}, "job"),
        ({"job": "../x"}, "job"),
        ({"model": "h100"}, "model"),
        ({"name": "n" * 64}, "name"),
    ],
    ids=str,
)
@story
async def test_bad_input_names_its_field_and_no_flag(evening, stated, field):
    with pytest.raises(Failure) as refused:
        await book(evening, **stated)
    assert refused.value.field == field and "--" not in str(refused.value)
    assert not str(refused.value).startswith(f"{field}:") and not names_of_bookings(evening)


async def with_models(evening, label="example.com/gpu"):
    on_nodes = {"n1": "NVIDIA-A100-80GB", "n2": "NVIDIA-H100-80GB"}
    for node, model in on_nodes.items():
        await evening.edit(evening.server.find("nodes", node), metadata={"labels": {label: model}})
    blank = Outlook(capacity={}, steps=[])
    free = blank.model_copy(update={"model_label": label, "models": dict.fromkeys(on_nodes.values(), blank)})
    metadata = {"name": names.CALENDAR, "namespace": names.PUBLIC_NAMESPACE}
    data = {KEY: free.model_dump_json()}
    evening.server.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})


@story
async def test_a_model_is_found_by_a_part_of_its_name_and_limits_the_nodes(evening):
    await with_models(evening)
    one = {"gpus": "8", "nodes": "1"}
    asked = (("a", " h100"), ("b", "nvidia h100 80gb"), ("c", "A100"))
    answers = [(await book(evening, name, model=model, **one))["answer"] for name, model in asked]
    assert answers == ["yes", "no", "yes"]
    for model in ("80gb", "a10"):
        with pytest.raises(Failure, match=r"^(?!--).*NVIDIA-A100-80GB.*NVIDIA-H100-80GB"):
            await book(evening, "d", model=model, **one)


@story
async def test_a_job_runs_on_the_model_that_is_booked_for_it(evening):
    await with_models(evening)
    await evening.apply(job(pods=1, suspend=True))
    assert (await book(evening, job="train", model="h100"))["answer"] == "yes"
    await evening.reach(1)
    assert [pod["spec"]["nodeName"] for pod in evening.pods()] == ["n2"] and evening.protected_inside() == 1


@story
async def test_a_repeat_says_how_far_it_is_confirmed_and_a_no_offers_a_later_first_day(evening):
    await book(evening, "once", start=25)
    no = await book(evening, repeat="weekdays")
    assert (no["answer"], no["firstFree"]) == ("no", at(49))
    endless = await book(evening, start=49, repeat="weekdays")
    assert "Every weekday at" in endless["message"] and "It is confirmed until" in endless["message"]
    short = await book(evening, "short", start=5, repeat="weekly", until=at(24 * 10)[:10])
    assert "Every Monday" in short["message"] and "confirmed for all its windows" in short["message"]


def test_a_repeat_keeps_its_hour_when_the_clocks_change_and_its_last_night_is_whole():
    start, night = datetime(2027, 3, 26, 22, 0, 30, tzinfo=BERLIN).timestamp(), 8 * 3600
    repeat = repeating.plan(Every.DAILY, start, night, BERLIN, date(2027, 3, 28))
    spec = repeating.added({"spec": {"schedule": {"duration": "8h"}}}, start, repeat)["spec"]
    spans = schedules.Times(schedules.parse(spec["schedule"]), repeat.expires).spans(
        start - 600, start + 10**6
    )
    starts = [f"{datetime.fromtimestamp(end - night, BERLIN):%d %H:%M %Z}" for _, end in spans]
    assert starts == ["26 22:00 CET", "27 22:00 CET", "28 22:00 CEST"]


def test_the_local_zone_has_its_iana_name(monkeypatch, tmp_path):
    (tmp_path / "zoneinfo/Asia").mkdir(parents=True)
    (tmp_path / "zoneinfo/Asia/Tokyo").touch()
    (tmp_path / "localtime").symlink_to(tmp_path / "zoneinfo/Asia/Tokyo")
    for setting, name in ((f":{tmp_path}/localtime", "Asia/Tokyo"), ("Europe/Berlin", "Europe/Berlin")):
        monkeypatch.setenv("TZ", setting)
        assert zones.local().key == name
    monkeypatch.setenv("TZ", "XYZ-3")
    with pytest.raises(Failure, match="has no name"):
        repeating.zone_for(None)
