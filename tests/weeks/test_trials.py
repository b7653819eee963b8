"""A booked Job that is resumed before its window: what the booking says of pods that it cannot protect."""

import pytest

from dibs.api import names
from dibs.scheduling.bookings import exposure
from tests import builders
from tests.fake.api_server import merged
from tests.weeks.conditions import allocation_of, condition
from tests.weeks.evening import TEAM, booking, job, story
from tests.weeks.manifests import GPU, node

REMEDY = f"kubectl delete -n {TEAM} job/train, and apply it again"


def said(evening):
    return condition(evening.booking, "Started")["message"]


def warnings(evening):
    about = (event for event in evening.server.events if event["involvedObject"]["kind"] == "Booking")
    return [e["message"] for e in about if (e["type"], e["reason"]) == ("Warning", "Unprotected")]


async def trial(evening, pods, taken, manifest=None):
    """Others have the nodes in `taken` until shortly before the window, when dibs has closed them."""
    await evening.apply(job(pods, suspend=True))
    await evening.book(manifest or booking(members=pods))
    others = await evening.fill(*taken)
    await evening.edit(evening.get(), spec={"suspend": False})
    await evening.reach(0.99)
    for pod in others:
        await evening.delete(pod)
    await evening.reach(1.01)


@pytest.mark.parametrize(
    ("taken", "words"),
    [
        (("n1", "n2"), "1 pod running inside it with no protection."),
        ((), "1 pod running outside the booking."),
    ],
    ids=["it waits", "it runs"],
)
@story
async def test_a_trial_in_the_window_is_told_once_with_a_remedy_that_works(evening, taken, words):
    await trial(evening, 1, taken)
    (pod,) = evening.pods()
    assert (bool(allocation_of(pod)), evening.protected_inside()) == (bool(taken), 0)
    assert words in said(evening) and REMEDY in said(evening)
    await evening.restart()
    assert warnings(evening) == [said(evening)] and evening.pods() == [pod]
    await evening.delete(evening.get())
    await evening.apply(job(1))
    assert evening.protected_inside() == 1 and "protected" not in said(evening)


@story
async def test_a_trial_pod_that_finds_no_room_in_the_window_is_told_too(evening):
    await evening.apply(job(2, suspend=True))
    await evening.book(booking(members=1))
    await evening.fill("n2")
    await evening.reach(0.99)
    await evening.edit(evening.get(), spec={"suspend": False})
    await evening.reach(1.01)
    assert "1 pod waiting for a node" in said(evening)
    cache = evening.replica.cache
    (waiting,), (booked,), (member,) = (
        cache.pods.waiting.values(),
        cache.bookings.values(),
        cache.reservations,
    )
    cache.assumed.assume(waiting, member, "n1")
    assert exposure.told(cache, booked, None, evening.server.clock()) is None, "being bound is not outside"


@story
async def test_the_words_go_with_the_pod(evening):
    await trial(evening, 1, ("n1", "n2"))
    await evening.delete(evening.pods()[0])
    assert evening.protected_inside() == 1 and "protected" not in said(evening)


@story
async def test_the_words_go_with_the_window(evening):
    await trial(evening, 1, ())
    assert REMEDY in said(evening)
    await evening.reach(2.01)
    assert evening.started == "NotSuspended" and "protected" not in said(evening)


@pytest.mark.parametrize("taken", [("n1", "n2"), ()], ids=["inside", "outside"])
@story
async def test_a_booking_that_protects_nobody_tells_only_of_pods_outside(evening, taken):
    annotations = {names.PROTECT_OWNERS: "false"}
    await trial(evening, 1, taken, merged(booking(members=1), {"metadata": {"annotations": annotations}}))
    assert len(warnings(evening)) == (not taken)


@story
async def test_a_later_pod_outside_is_told_without_advice_to_start_anew(evening):
    evening.server.apply(node("n3", "east", "big", 8))
    evening.server.apply(builders.pod("other", {"cpu": 1}, namespace=TEAM, nodeName="n3"))
    await evening.apply(job(suspend=True))
    await evening.book()
    await evening.reach(1.01)
    assert (evening.protected_inside(), warnings(evening)) == (2, [])
    await evening.edit(evening.get(), spec={"parallelism": 4})
    (outside,) = (pod for pod in evening.pods() if pod["spec"].get("nodeName") and not allocation_of(pod))
    why = f"kubectl dibs why -n {TEAM} pod/{outside['metadata']['name']}"
    assert said(evening).endswith(f"Not protected: 1 pod running outside the booking. For the cause: {why}")
    assert (evening.started, len(warnings(evening))) == ("Resumed", 1)


@story
async def test_a_trial_keeps_no_window_of_its_team_waiting_for_the_limit(evening):
    await evening.edit(evening.server.find("reservationqueues", TEAM), spec={"limit": {GPU: 8}})
    await trial(evening, 1, ())
    assert evening.booking["status"]["available"] == 1


@story
async def test_a_trial_that_is_suspended_again_in_time_starts_protected(evening):
    await evening.apply(job(1, suspend=True))
    await evening.book(booking(members=1))
    others = await evening.fill("n1", "n2")
    for suspend in (False, True):
        await evening.edit(evening.get(), spec={"suspend": suspend})
    for pod in others:
        await evening.delete(pod)
    await evening.reach(1.01)
    assert (evening.protected_inside(), evening.started, warnings(evening)) == (1, "Resumed", [])
