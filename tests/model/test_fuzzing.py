"""Whatever the API server stores, dibs reads, reports and explains, and goes on with the rest."""

import asyncio
import logging
from collections import Counter

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dibs.sandbox.errors import ApiError
from dibs.scheduling.bookings import booking_plan
from dibs.scheduling.calendar import answers
from tests import builders
from tests.fake import odd_objects
from tests.fake.bookings import Teams, book
from tests.fake.cluster import seeded
from tests.harness.waiting import until


@seeded(500)
@given(odd_objects.manifests(typed=True))
def test_no_odd_value_makes_anything_raise(manifest):
    assert odd_objects.work_with(odd_objects.stored(manifest)).name == "odd"


@seeded(150)
@given(odd_objects.manifests(typed=True).filter(lambda each: each["kind"] == "ReservationSet"), st.booleans())
def test_an_odd_booking_gets_an_answer_and_so_does_the_next(manifest, owned):
    teams, metadata = Teams(), {**manifest["metadata"], "namespace": "a"}
    spec = {
        **manifest["spec"],
        "replenish": False,
        "owners": manifest["spec"].get("owners") if owned else None,
    }
    odd_objects.take_in(
        teams, odd_objects.stored({**manifest, "kind": "Booking", "metadata": metadata, "spec": spec})
    )
    teams.add(book("good", 8, 900, 1, "b"))
    if teams.cache.bookings["odd"].place.unchecked:  # It claims to replace another, or to be from a backup.
        asyncio.run(teams.bookings.places.reconcile("odd"))
    asyncio.run(teams.answer_all())
    assert answers.of_booking(teams.cache, teams.cache.bookings["good"])
    assert booking_plan.next_action(teams.cache, "odd", teams.now, 0).status.conditions[0].type == "Confirmed"


@pytest.mark.slow
def test_what_the_api_server_accepts_makes_nothing_raise(kube, expect, caplog):
    kube.operator.kill()
    accepted = Counter()

    def set_policy(action):
        change = {"spec": {"validationActions": [action]}}
        kube.patch("ValidatingAdmissionPolicyBinding", "dibs-mistakes", change)
        huge = builders.reservation("r", {"cpu": "10P"})
        until(lambda: bool(expect.refusal(huge)) == (action == "Deny"), f"the policy's action is {action}")

    def offer(method, path, manifest, part):
        try:
            raw = kube.api.call(method, f"{path}?dryRun=All", orjson.Fragment(odd_objects.encoded(manifest)))
        except ApiError:
            return
        accepted[raw["kind"], part] += 1
        odd_objects.work_with(raw)

    @seeded(700)
    @given(odd_objects.manifests())
    def create(manifest):
        offer(
            "POST",
            kube.path(manifest["kind"], namespace=manifest["metadata"].get("namespace")),
            manifest,
            "spec",
        )

    @seeded(250)
    @given(odd_objects.statuses())
    def report(change):
        kind, status = change
        offer("PATCH", f"{kube.path(kind, 'plain', 'default')}/status", {"status": status}, "status")

    try:
        set_policy("Audit")  # What was stored before there was a policy is still there.
        with caplog.at_level(logging.WARNING, "dibs"):
            create()
            for make in (builders.reservation, builders.reservation_set, builders.queue):
                kube.create(make("plain"))
            kube.add_node("n2")
            kube.create(builders.pod("plain", nodeName="n2"))
            report()
    finally:
        set_policy("Deny")
    assert len(accepted) == 8 and min(accepted.values()) >= 10, accepted
    assert not caplog.messages  # Every pod was read whole.
