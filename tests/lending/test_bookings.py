"""Lending, where it meets the calendar."""

import asyncio

from tests import builders
from tests.fake.api_server import stamp
from tests.harness.facts import condition
from tests.lending.scene import GPU, LENDS, played
from tests.weeks import manifests


def book(scene, name, start, team="default", annotations=None, lead="1m", **spec):
    schedule = {"startsAt": stamp(start), "duration": "10m", "leadTime": lead}
    task = builders.task("work", 1, {GPU: 4})
    spec |= {
        "schedule": schedule,
        "allocateOnce": False,
        "owners": [{"labelSelector": {"matchLabels": {"app": name}}}],
    }
    scene.lab.create(builders.booking(name, task, namespace=team, annotations=annotations, **spec))


async def begin(scene):
    scene.add_nodes()
    scene.lab.create(manifests.thing("Namespace", "other"))
    for team in ("default", "other"):
        scene.lab.create(builders.queue(team, namespaces=[team]))
    await scene.rest()
    return int(scene.now) + 120


async def wait_until(scene, moment):
    await asyncio.sleep(moment - scene.now)


def said(scene, name, kind, team="default"):
    return condition(scene.server.find("bookings", name, team), kind)


@played
async def test_a_window_starts_with_all_its_room_and_lends_it_then(scene):
    start = await begin(scene)
    book(scene, "first", start, annotations=LENDS)
    await wait_until(scene, start - 30)
    await scene.borrower("b0", 4)
    await wait_until(scene, start + 4)
    assert not scene.node("b0")
    await wait_until(scene, start + 8)
    assert scene.lender("b0")
    assert scene.server.find("bookings", "first", "default")["status"]["lent"] == {GPU: "4"}
    assert "may wait up to 30s" in said(scene, "first", "Ready")["message"]
    assert "first" not in scene.why("b0") + str(scene.pod("b0")["metadata"])


@played
async def test_a_borrower_does_not_keep_a_booking_from_being_idle(scene):
    start = await begin(scene)
    book(scene, "first", start, annotations=LENDS, idleTimeout="1m")
    await wait_until(scene, start + 10)
    await scene.borrower("b0", 4)
    await scene.lab.until(lambda: scene.lender("b0"))
    await wait_until(scene, start + 65)
    assert scene.server.find("bookings", "first", "default")["status"]["phase"] == "Expired"
    assert (scene.node("b0"), scene.evicted) == ("n0", [])


@played
async def test_a_borrower_gets_notice_and_is_gone_when_the_next_window_starts(scene):
    start = await begin(scene)
    book(scene, "first", start, annotations=LENDS)
    await wait_until(scene, start + 10)
    await scene.stranger()
    await scene.borrower("b0", 4, labels={"keep": "me"})
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"keep": "me"}}}
    scene.lab.create(manifests.thing("PodDisruptionBudget", "keep", "default", spec=spec))
    await scene.lab.until(lambda: scene.lender("b0"))
    await scene.borrower("b1", 4)
    book(scene, "second", start + 660, "other")
    await wait_until(scene, start + 500)
    assert (answer := said(scene, "second", "Confirmed", "other"))["status"] == "True", answer
    assert scene.pod("b0")["metadata"]["annotations"]["dibs.dev/leave-by"] == stamp(start + 638)
    await wait_until(scene, start + 660)
    await scene.owner("o", 4, namespace="other", labels={"app": "second"})
    await wait_until(scene, start + 665)
    assert "o" in scene.bound_at
    assert (scene.evicted, scene.node("b1"), scene.node("stranger")) == (["b0"], None, None)


@played
async def test_nothing_is_lent_that_could_not_come_back_in_the_lead_time_of_the_next_window(scene):
    start = await begin(scene)
    book(scene, "first", start, annotations=LENDS)
    book(scene, "second", start + 610, "other", lead="10s")
    await wait_until(scene, start + 10)
    await scene.borrower("b0", 2)
    await scene.borrower("b1", 2, grace=5)
    await scene.lab.until(lambda: scene.lender("b1") and "lead time is too short" in scene.why("b0"))
    assert (answer := said(scene, "second", "Confirmed", "other"))["status"] == "True", answer


@played
async def test_a_reservation_gives_way_to_a_window_with_its_borrowers(scene):
    start = await begin(scene) + 600
    book(scene, "first", start, "other")
    await asyncio.sleep(5)
    await scene.reserve(allocateOnce=True)
    await scene.borrower("b0", 4, labels={"keep": "me"})
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"keep": "me"}}}
    scene.lab.create(manifests.thing("PodDisruptionBudget", "keep", "default", spec=spec))
    await scene.lab.until(lambda: scene.lender("b0"))
    await wait_until(scene, start)
    await scene.owner("o", 4, namespace="other", labels={"app": "first"})
    await wait_until(scene, start + 5)
    assert "o" in scene.bound_at


@played
async def test_a_borrower_on_free_room_that_is_booked_never_makes_the_booking_tentative(scene):
    start = await begin(scene) + 600
    book(scene, "first", start, "other")
    await asyncio.sleep(5)
    answers = set()
    scene.server.watchers.append(lambda *_: answers.add(said(scene, "first", "Confirmed", "other")["status"]))
    scene.lab.lags["pods"] = 0
    await scene.borrower("b0", 4)
    await wait_until(scene, start)
    assert (answers, scene.evicted, scene.pod("b0")) == ({"True"}, ["b0"], None)


@played
async def test_nothing_is_lent_before_a_window_that_may_evict_nobody(scene):
    start = await begin(scene)
    scene.server.patch(
        "reservationqueues", scene.server.find("reservationqueues", "other"), spec={"evict": "Never"}
    )
    book(scene, "first", start, annotations=LENDS)
    book(scene, "second", start + 660, "other")
    await wait_until(scene, start + 10)
    await scene.borrower("b0", 4)
    await scene.lab.until(lambda: "before a tentative window" in scene.why("b0"))
    await wait_until(scene, start + 660)
    await scene.owner("o", 4, namespace="other", labels={"app": "second"})
    await wait_until(scene, start + 665)
    assert "o" in scene.bound_at
