"""A queue's limit, where pods take more than was reserved, or for longer."""

import asyncio

import pytest

from dibs.api import names
from dibs.model.custom_resource import seconds
from dibs.sandbox.nodes import devices
from tests.builders import (
    GPU_CLASS,
    booking,
    claim_template,
    claiming,
    pod,
    reservation,
    reservation_set,
    resource_claim,
    task,
)
from tests.fake.bookings import GPU, HOUR, Teams, book, cron, gpus, window
from tests.fake.cluster import START, budget
from tests.harness.facts import OF_CLASS

IN_A = {names.QUEUE: "a"}


def joins(teams, name, requests, **spec):
    teams.add(
        pod(name, requests, namespace="a", schedulerName="dibs", annotations={names.AFFINITY: "{}"}, **spec)
    )
    teams.settle()
    return bool(teams.cache.pods[name].reservation)


def taken(teams, queue="a", resource=GPU):
    return teams.admit().admitted[queue][resource] / 1000


@pytest.mark.parametrize("once", [False, True])
def test_what_owners_need_beyond_their_members_is_within_the_limit(once):
    teams = Teams(1, limit={"cpu": "1"})
    teams.ask(booking("x", task("work", 3, {"cpu": "1m"}), namespace="a", allocateOnce=once))
    assert [joins(teams, name, {"cpu": "400m"}) for name in "pqr"] == [True, True, False]
    assert "left in queue a" in teams.scheduler.result("r").message
    assert 0.8 <= taken(teams, resource="cpu") <= 1
    assert teams.ask(booking("y", task("work", 1, {"cpu": "500m"}), namespace="a"))[1] == "OverLimit"


def test_owners_that_come_at_once_do_not_each_get_the_rest_of_the_limit():
    teams = Teams(2, limit={"cpu": "1"})
    teams.ask(book("x", 16, 0, 1))
    for name in "pq":
        requests = {GPU: 8, "cpu": "600m"}
        teams.add(
            pod(name, requests, namespace="a", schedulerName="dibs", annotations={names.AFFINITY: "{}"})
        )
    teams.scheduler.decide()
    assert len(teams.cache.assumed.holder_of) == 1


def test_an_owner_gets_nothing_of_a_limit_that_is_booked_before_its_window_ends():
    teams = Teams(2, limit={"cpu": "1"})
    teams.ask(book("x", 8, 0, 2))
    later = booking("y", task("work", 1, {"cpu": 1}), namespace="a", schedule=window(1, 1))
    assert teams.ask(later) == ("True", "Confirmed")
    assert not joins(teams, "owner", {GPU: 8, "cpu": "100m"})


def test_an_owner_that_preempts_inside_gets_no_more_than_the_limit():
    teams = Teams(1, limit={"cpu": "1"}, preemption_enabled=True)
    teams.ask(booking("x", task("work", 1, {"cpu": "100m"}), namespace="a", allocateOnce=False))
    assert joins(teams, "weak", {"cpu": "100m"})
    assert not joins(teams, "strong", {"cpu": 3}, priority=10)
    assert teams.leaving() == [] and teams.own_pods() == []


def overstaying_under_a_shared_limit(*owners):
    teams = Teams(3)
    teams.patch("all", spec={"limit": {GPU: 16}})
    teams.add(book("x", 16, 0, 1), book("next", 8, 2, 1, "b", lead="30m"))
    teams.settle()
    for name in owners:
        teams.join(name, labels={"app": name})
    return teams


def test_no_more_overstayers_go_than_another_teams_window_needs():
    teams = overstaying_under_a_shared_limit("p", "q")
    teams.reach(1.4)
    assert teams.leaving() == [] and taken(teams, "all") == 16
    teams.reach(1.5)
    assert len(teams.leaving()) == 1 and teams.record("next").ready and taken(teams, "all") == 16


def guard(teams, name):
    teams.add(budget(name, 0) | {"metadata": {"name": f"budget-{name}", "namespace": "a"}})


def test_a_window_starts_beside_overstayers_that_budgets_keep_and_evicts_one_once_it_can():
    teams = overstaying_under_a_shared_limit("p", "q")
    guard(teams, "p")
    guard(teams, "q")
    teams.reach(1.5)
    assert teams.record("next").ready and teams.leaving() == []
    teams.delete("budget-q")
    teams.settle(6)
    assert teams.leaving() == ["q"] and taken(teams, "all") == 16


@pytest.mark.parametrize("kept", "pq")
@pytest.mark.parametrize("shielded", [False, True])
def test_an_overstayer_with_a_budget_or_a_shield_is_spared_if_another_will_do(kept, shielded):
    teams = overstaying_under_a_shared_limit("p", "q")
    if shielded:
        teams.patch(kept, metadata={"labels": {names.DISABLE_PREEMPTIBLE: "true"}})
    else:
        guard(teams, kept)
    teams.reach(1.5)
    assert teams.leaving() == sorted({"p", "q"} - {kept}) and teams.record("next").ready


def test_a_new_leader_evicts_nobody_for_a_window_that_is_held_already():
    teams = overstaying_under_a_shared_limit("p", "q")
    teams.patch("all", spec={"limit": {GPU: 24}})
    teams.reach(1.5)
    teams.patch("all", spec={"limit": {GPU: 16}})
    teams.restart()
    teams.reach(1.6)
    assert teams.record("next").ready and teams.leaving() == []


@pytest.mark.parametrize("grace", [30, 10**7])
def test_an_owner_that_puts_off_its_eviction_keeps_its_teams_next_window_waiting(grace):
    teams = Teams(2, limit={GPU: 8})
    teams.add(book("x", 8, 0, 1, at_end="Evict"), book("y", 8, 1, 9, owners=[{"object": {"name": "other"}}]))
    teams.settle()
    teams.join("p", labels={"app": "p"}, terminationGracePeriodSeconds=grace)
    if grace == 30:
        guard(teams, "p")
    for hours in (1, 1.01, 2):
        teams.reach(hours)
    assert teams.record("y").reason == "OverLimit" and taken(teams) == 8
    teams.delete("p")
    teams.settle()
    assert teams.record("y").ready


def test_an_owner_that_runs_on_into_the_next_window_keeps_its_slot():
    teams = Teams(3, limit={GPU: 8})
    teams.patch("all", spec={"limit": {GPU: 16}})
    teams.ask(cron("x", "0 * * * *", "1h"))
    assert teams.join("first")
    teams.reach(1.1)
    assert not teams.join("second") and taken(teams) == 8
    assert teams.ask(book("theirs", 8, 1.5, 1, "b"))[0] == "True"
    teams.reach(1.5)
    assert teams.leaving() == [] and teams.record("theirs").ready
    teams.delete("first")
    teams.settle()
    assert teams.cache.pods["second"].reservation


@pytest.mark.parametrize("once", [False, True])
def test_a_bookings_extension_needs_the_limit_for_what_its_owners_take_beyond_it(once):
    teams = Teams(2)
    teams.patch("all", spec={"limit": {"cpu": "2"}})
    teams.ask(book("x", 8, 0, 1, allocateOnce=once))
    teams.ask(booking("y", task("work", 1, {"cpu": 1}), namespace="b", schedule=window(2, 1)))
    assert joins(teams, "p", {GPU: 8, "cpu": 2})
    for duration, reason in (("2h", "Confirmed"), ("3h", "EditRefused")):
        teams.patch("x", spec={"schedule": {"duration": duration}})
        assert teams.answer("x") == ("True", reason)


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize("team", ["a", "b"])
def test_a_window_that_opens_as_another_ends_sees_its_overstayers(once, team):
    teams = Teams(2)
    teams.patch("all", spec={"limit": {GPU: "8"}})
    teams.ask(booking("x", gpus(8), namespace="a", schedule=window(0, 1), allocateOnce=once))
    assert teams.ask(book("y", 8, 1, 1, team))[0] == "True"
    assert teams.join("p")
    teams.reach(1)
    assert taken(teams, "all") == 8
    assert teams.leaving() == (["p"] if team == "b" else [])


@pytest.mark.parametrize(
    ("team", "spec", "answer"),
    [
        ("b", {}, "Confirmed"),
        ("a", {}, "OverLimit"),
        ("b", {"terminationGracePeriodSeconds": 900}, "OverLimit"),
    ],
)
def test_an_overstayer_that_can_be_evicted_keeps_no_other_team_from_booking(team, spec, answer):
    teams = Teams(2)
    teams.patch("all", spec={"limit": {GPU: "8"}})
    teams.ask(book("x", 8, 0, 1))
    assert teams.join("p", **spec)
    teams.reach(2)
    assert teams.ask(book("y", 8, 5, 1, team))[1] == answer
    assert teams.leaving() == []
    teams.reach(5)
    assert teams.leaving() == (["p"] if answer == "Confirmed" else [])
    assert taken(teams, "all") == 8


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize("first_timer", ["of the set", "of the owners"])
def test_an_owner_counts_once_at_every_step_of_its_windows_end(once, first_timer):
    teams = Teams(1, limit={GPU: 8})
    teams.ask(booking("x", gpus(8), namespace="a", schedule=window(0, 1), allocateOnce=once))
    assert teams.join("p")
    teams.now, uid = START + HOUR, teams.cache.pods["p"].membership.set
    (teams.queues.enqueue if first_timer == "of the set" else teams.queues.enqueue_overstayers)(uid)
    assert asyncio.run(teams.queues.run_cycle()).admitted["a"][GPU] == 8000
    while teams.step():
        assert taken(teams) == 8


def test_an_extension_that_was_refused_stays_so_at_the_windows_end():
    teams = Teams(2)
    teams.patch("all", spec={"limit": {"cpu": "2"}})
    teams.ask(book("x", 8, 0, 1))
    teams.ask(booking("y", task("work", 1, {"cpu": "1900m"}), namespace="b", schedule=window(1, 1)))
    assert joins(teams, "p", {GPU: 8, "cpu": "1900m"})
    teams.patch("x", spec={"schedule": {"duration": "5h"}})
    teams.reach(1)
    assert teams.leaving() == ["p"]


def test_a_reservations_extension_needs_it_too():
    teams = Teams(2, limit={"cpu": "2"})
    teams.add(reservation("r", {GPU: 8}, labels=IN_A, ttl="1h", allocateOnce=False))
    teams.ask(booking("y", task("work", 1, {"cpu": 2}), namespace="a", schedule=window(2, 1)))
    assert joins(teams, "p", {GPU: 8, "cpu": 2}, labels={"app": "app"})
    teams.patch("r", spec={"ttl": "9h"})
    teams.settle()
    teams.reach(2)
    assert teams.phase("r")[1] == "ExtensionCutShort" and taken(teams, resource="cpu") == 2


HOLDERS = {
    "reservation": (reservation("r", {GPU: 8}, labels=IN_A, ttl="1h"), {"ttl": "0s"}),
    "set": (reservation_set("r", gpus(8), labels=IN_A, ttl="1h"), {"ttl": "9h"}),
}


def extended_into_a_booking(kind):
    teams, (manifest, extension) = Teams(2, limit={GPU: 8}), HOLDERS[kind]
    teams.add(manifest)
    teams.settle()
    assert teams.ask(book("x", 8, 2, 1))[0] == "True"
    teams.patch("r", spec=extension)
    teams.settle()
    return teams, lambda: teams.cache.reservations.get("r") or teams.cache.sets["r"]


@pytest.mark.parametrize("kind", HOLDERS)
def test_an_extension_ends_where_the_limit_is_booked(kind):
    teams, extended = extended_into_a_booking(kind)
    status = extended().status
    assert seconds(status.expires_at) == START + 2 * HOUR - 2
    assert extended().condition("Warning").reason == "ExtensionCutShort"
    teams.restart()
    teams.reach(1.9)
    assert extended().ready
    teams.reach(2)
    assert extended().reason == "ExtensionCutShort" and teams.record("x").ready and taken(teams) == 8


@pytest.mark.parametrize("kind", HOLDERS)
def test_an_extension_is_granted_once_the_booking_has_gone(kind):
    teams, extended = extended_into_a_booking(kind)
    teams.delete("x")
    teams.settle()
    teams.reach(3)
    assert extended().ready and not extended().condition("Warning").reason


def test_a_lower_limit_cuts_nothing_short():
    teams = Teams(2, limit={GPU: 16})
    teams.add(reservation("r", {GPU: 8}, labels=IN_A, ttl="9h"))
    teams.ask(book("x", 8, 2, 1))
    teams.patch("a", spec={"limit": {GPU: 8}})
    teams.reach(2)
    assert teams.cache.reservations["r"].ready and teams.record("x").ready


@pytest.mark.parametrize(
    "manifest",
    [
        book("x", 2, 0, 2, each=2, allocateOnce=False),
        reservation_set("x", gpus(2, 2), labels=IN_A, schedule=window(0, 2), allocateOnce=False),
    ],
)
def test_a_member_in_use_is_not_confirmed_at_a_larger_size(manifest):
    teams = Teams(1)
    teams.ask(manifest)
    assert teams.join("owner", count=2, labels={"app": "app"})
    teams.patch("x", spec={"tasks": [gpus(8)]})
    assert teams.answer("x") == ("True", "EditRefused") and "cannot become larger" in teams.says("x")
    teams.delete("owner")
    assert teams.answer("x") == ("True", "Confirmed")


def test_members_that_were_used_up_do_not_become_reusable():
    teams = Teams(2)
    teams.ask(book("x", 16, 0, 2))
    teams.join("owner")
    teams.patch("x", spec={"allocateOnce": False})
    assert teams.answer("x") == ("True", "EditRefused")


def with_dra(limit, **class_fields):
    teams = Teams(1, limit=limit)
    device_class = devices.device_class()
    for part, fields in class_fields.items():
        device_class[part] |= fields
    teams.add(device_class, claim_template("one", namespace="a"))
    teams.add({**devices.resource_slice("n1", 2), "metadata": {"name": "slice"}})
    teams.cache.devices.templates.listed = teams.cache.devices.claims.listed = True
    return teams


@pytest.mark.parametrize("limited", [GPU, GPU_CLASS + OF_CLASS])
@pytest.mark.parametrize(
    "link", [{"spec": {"extendedResourceName": GPU}}, {"metadata": {"annotations": {names.COUNTS_AS: GPU}}}]
)
def test_a_limit_on_either_name_of_a_device_covers_both(limited, link):
    teams = with_dra({limited: 8}, **link)
    assert teams.ask(book("plugin", 8, 1, 1))[0] == "True"
    by_claim = task("work", 1, {}, template=claiming("one"))
    assert teams.ask(booking("dra", by_claim, namespace="a", schedule=window(1, 1)))[1] == "OverLimit"


def test_the_claimed_devices_of_an_overstayer_count():
    teams = with_dra({GPU_CLASS + OF_CLASS: 1})
    teams.ask(book("x", 8, 0, 1))
    teams.join("owner")
    teams.add(resource_claim("claim", namespace="a") | {"status": {"reservedFor": [{"uid": "owner"}]}})
    teams.reach(2)
    assert taken(teams, resource=GPU_CLASS + OF_CLASS) == 1
