"""What the calendar confirms, and what it says when it does not."""

import asyncio

import pytest

from dibs.api import names
from dibs.scheduling.actions import RequeueAt
from tests.builders import booking, pod, queue, reservation, reservation_set, task
from tests.fake.bookings import GPU, TENTATIVE, Teams, at, book, cron, gpu_node, gpus, window
from tests.fake.cluster import ZONE, affinity, expression, thing
from tests.fake.daemons import daemon_pod, daemon_set

YES, NO_ROOM, OVER_LIMIT = ("True", "Confirmed"), ("False", "NoRoom"), ("False", "OverLimit")
EDIT_REFUSED, LOST = ("True", "EditRefused"), ("False", "CapacityLost")


def nightly(name, count, when="0 2 * * *", team="a", hours=2):
    return cron(name, when, f"{hours}h", count, team)


def test_the_first_to_ask_wins_whatever_the_lead_time_and_the_other_holds_nothing():
    teams = Teams()
    assert teams.ask(book("first", 16, 10, 8)) == YES
    assert teams.ask(book("second", 16, 12, 8, "b", lead="4h")) == NO_ROOM
    assert "room for 1 of the 2 members" in teams.says("second") and f"short of {GPU} 8" in teams.says(
        "second"
    )
    assert teams.first_free("second") == 22
    teams.reach(9)
    assert teams.own_pods() == []
    teams.reach(12)
    assert [teams.record(name).phase for name in ("first", "second")] == ["Available", "Pending"]
    assert len(teams.own_pods()) == 2


def test_more_than_the_cluster_has_is_never_free():
    teams = Teams()
    assert teams.ask(book("huge", 160, 10, 8)) == NO_ROOM
    assert f"short of {GPU} 136" in teams.says("huge") and teams.first_free("huge") is None


def test_the_lead_time_counts_and_a_window_may_begin_as_another_ends():
    teams = Teams(2)
    teams.ask(book("first", 16, 10, 8))
    assert teams.ask(book("early", 16, 18, 8, "b", lead="1s")) == NO_ROOM
    assert teams.ask(book("next", 16, 18, 8)) == YES


def test_the_first_free_time_skips_a_gap_that_is_too_short_and_follows_later_bookings():
    teams = Teams(2)
    teams.add(book("one", 16, 10, 2), book("two", 8, 14, 2))
    assert teams.ask(book("late", 16, 10, 3)) == NO_ROOM
    assert teams.first_free("late") == 16
    teams.ask(book("three", 8, 17, 1))
    assert teams.first_free("late") == 18


def test_members_must_fit_nodes_and_not_only_the_sum():
    teams = Teams(2)
    assert teams.ask(book("wide", 12, 1, 1, each=12)) == NO_ROOM
    assert f"too little {GPU}" in teams.says("wide")
    assert teams.ask(book("fives", 15, 1, 1, each=5)) == NO_ROOM


def test_a_resource_that_no_node_has_is_named():
    teams = Teams(1)
    assert teams.ask(booking("x", task(requests={f"{GPU}s": 1}), namespace="a")) == NO_ROOM
    assert teams.says("x").endswith(f"no node has any {GPU}s")


def test_small_members_share_a_node_and_leave_whole_ones():
    teams = Teams(2)
    assert [teams.ask(book(f"b{n}", 2, 1, 1, each=2)) for n in range(4)] == [YES] * 4
    assert teams.ask(book("whole", 8, 1, 1)) == YES


def test_selectors_and_taints_count():
    teams = Teams(0)
    teams.add(gpu_node("n1", labels={"model": "x"}, taints=[{"key": "own", "effect": "NoSchedule"}]))
    tolerant = {"tolerations": [{"key": "own", "operator": "Exists"}]}
    assert teams.ask(book("plain", 8, 1, 1)) == NO_ROOM and "untolerated taint" in teams.says("plain")
    assert teams.ask(book("other", 8, 1, 1, template={**tolerant, "nodeSelector": {"model": "y"}})) == NO_ROOM
    assert teams.ask(book("right", 8, 1, 1, template={**tolerant, "nodeSelector": {"model": "x"}})) == YES


@pytest.mark.parametrize("injected", [True, False])
def test_the_taint_of_a_device_counts_unless_admission_tolerates_it(injected):
    teams = Teams(0)
    teams.cache.tolerates_extended = injected
    teams.add(gpu_node("n1", taints=[{"key": GPU, "effect": "NoSchedule"}]))
    assert teams.ask(book("x", 8, 1, 1)) == (YES if injected else NO_ROOM)


def test_daemon_sets_count_and_a_new_one_can_cost_a_confirmation():
    teams = Teams(1)
    whole = booking("whole", task(requests={"cpu": 4}), namespace="a", schedule=window(1, 1))
    assert teams.ask(whole) == YES
    teams.add(daemon_set({"cpu": "100m"}), daemon_pod("n1", {"cpu": "100m"}))
    assert teams.answer("whole") == LOST and "too little cpu" in teams.says("whole")


def test_a_gangs_own_affinity_counts():
    teams = Teams(0)
    teams.add(*(gpu_node(f"n{n}", labels={ZONE: zone}) for n, zone in enumerate("xyy")))

    def gang(name, count, each, kind, key):
        made = book(
            name,
            count,
            len(teams.cache.bookings) + 1,
            1,
            each=each,
            template={"affinity": affinity(kind, "g", key)},
        )
        made["spec"]["tasks"][0]["template"]["metadata"] = {"labels": {"app": "g"}}
        return teams.ask(made)

    assert gang("together", 16, 8, "podAffinity", ZONE) == YES
    assert teams.nodes_of("together") == {"n1": 1, "n2": 1}
    assert gang("too-many", 24, 8, "podAffinity", ZONE) == NO_ROOM
    assert gang("apart", 3, 1, "podAntiAffinity", names.HOSTNAME) == YES
    assert len(teams.nodes_of("apart")) == 3
    assert gang("crowd", 4, 1, "podAntiAffinity", names.HOSTNAME) == NO_ROOM


def test_limits_apply_up_the_tree_and_only_at_the_same_time():
    teams = Teams(4, limit={GPU: 16})
    teams.patch("all", spec={"limit": {GPU: 24}})
    assert teams.ask(book("a1", 16, 1, 2)) == teams.ask(book("a2", 16, 3, 2)) == YES
    assert teams.ask(book("a3", 8, 2, 2)) == OVER_LIMIT and teams.first_free("a3") == 5
    assert teams.ask(book("b1", 16, 1, 1, "b")) == OVER_LIMIT and "queue all has 16" in teams.says("b1")
    assert teams.ask(book("big", 24, 9, 1, "b")) == OVER_LIMIT and teams.first_free("big") is None


def test_a_lower_limit_takes_nothing_away():
    teams = Teams(limit={GPU: 16})
    teams.ask(book("x", 16, 1, 2))
    teams.patch("a", spec={"limit": {GPU: 8}})
    teams.reach(1)
    assert teams.answer("x") == YES and teams.record("x").ready


@pytest.mark.parametrize(
    ("rules", "asked", "reason"),
    [
        ({"maxDuration": "8h"}, book("x", 8, 1, 8, lead="5m"), "Confirmed"),
        ({"maxDuration": "8h"}, book("x", 8, 1, 9), "TooLong"),
        ({"maxDuration": "8h"}, book("x", 8, 20, 1, lead="9h"), "TooLong"),
        ({"maxDuration": "8h"}, nightly("x", 8, "0 * * * *", hours=1), "TooLong"),
        ({"maxDuration": "8h"}, booking("x", gpus(8), namespace="a"), "TooLong"),
        ({"maxAdvance": "24h"}, book("x", 8, 25, 1), "TooFarAhead"),
        ({"atEnd": "Evict"}, book("x", 8, 1, 1, at_end="Keep"), "EvictRequired"),
        ({"atEnd": "Evict"}, book("x", 8, 1, 1), "Confirmed"),
        ({"namespaces": ["a"]}, book("x", 8, 1, 1), "SeveralQueues"),
        ({}, book("x", 8, 1, 1, "batch"), "NoQueue"),
        ({"parent": "missing"}, book("x", 8, 1, 1), "ParentMissing"),
        ({}, book("x", 8, 1, 1, replenish=True), "InvalidSpec"),
        ({}, book("x", 8, 1, 1, template={"priorityClassName": "missing"}), "InvalidSpec"),
        ({"autoscaled": True, "limit": {GPU: 80}}, book("x", 80, 1, 1), "Autoscaled"),
        ({"autoscaled": True, "limit": {GPU: 80}}, book("x", 88, 1, 1), "OverLimit"),
    ],
)
def test_the_rules_of_a_queue_bind_its_descendants(rules, asked, reason):
    teams = Teams()
    teams.patch("all", spec=rules)
    assert teams.ask(asked)[1] == reason


def test_one_that_was_too_far_ahead_is_confirmed_in_time():
    teams = Teams()
    teams.patch("a", spec={"maxAdvance": "24h"})
    teams.ask(book("x", 8, 25, 1))
    teams.reach(1)
    assert teams.answer("x") == YES


def test_room_that_comes_up_goes_to_whoever_asked_first():
    teams = Teams(2)
    for name in ("first", "second", "third"):
        teams.ask(book(name, 16, 10, 8))
    teams.delete("first")
    teams.add(book("a-new-one", 16, 10, 8))
    assert [teams.answer(name) for name in ("second", "third", "a-new-one")] == [YES, NO_ROOM, NO_ROOM]
    teams.add(gpu_node("n3"), gpu_node("n4"))
    assert [teams.answer(name) for name in ("third", "a-new-one")] == [YES, NO_ROOM]


def test_a_confirmation_survives_a_restart_even_if_an_older_request_waits():
    teams = Teams(2)
    teams.add(book("blocker", 8, 1, 1))
    assert teams.ask(book("older", 16, 1, 4)) == NO_ROOM
    teams.now += 1
    assert teams.ask(book("newer", 16, 3, 1)) == YES
    teams.delete("blocker")
    teams.settle()
    teams.restart()
    assert teams.settle() == []
    assert (teams.answer("older"), teams.answer("newer")) == (NO_ROOM, YES)


def test_an_extension_that_does_not_fit_leaves_what_was_confirmed_until_room_comes_up():
    teams = Teams(2)
    teams.add(book("ours", 16, 1, 2), book("theirs", 8, 4, 2, "b"))
    teams.reach(2)
    held = set(teams.cache.pods)
    teams.patch("ours", spec={"schedule": {"duration": "3h"}})
    assert teams.answer("ours") == YES
    teams.patch("ours", spec={"schedule": {"duration": "4h"}})
    assert teams.answer("ours") == EDIT_REFUSED and "theirs" not in teams.says("ours")
    status = teams.record("ours").status
    assert (status.window.as_json()["end"], status.confirmed_generation, status.observed_generation) == (
        at(4),
        2,
        3,
    )
    teams.delete("theirs")
    assert teams.answer("ours") == YES and teams.record("ours").status.window.as_json()["end"] == at(5)
    assert set(teams.cache.pods) == held


def test_an_extension_needs_the_nodes_that_it_is_on():
    teams = Teams(2)
    teams.add(book("ours", 8, 1, 2), book("theirs", 8, 3, 2, "b", template={"nodeName": "n1"}))
    teams.reach(2)
    teams.patch("ours", spec={"schedule": {"duration": "3h"}})
    assert teams.answer("ours") == EDIT_REFUSED and "held on n1" in teams.says("ours")


def test_scaling_is_an_edit():
    teams = Teams(2)
    teams.ask(book("x", 8, 1, 1))
    for replicas, answer, confirmed in ((2, YES, 2), (3, EDIT_REFUSED, 2), (1, YES, 1)):
        teams.patch("x", spec={"replicas": replicas})
        assert (teams.answer("x"), len(teams.nodes_of("x"))) == (answer, confirmed)
        assert teams.record("x").status.booked == {GPU: str(8 * confirmed)}


def test_when_a_node_goes_the_newest_loses_and_keeps_its_turn():
    teams = Teams(3)
    for name in ("old", "middle", "new"):
        teams.ask(book(name, 8, 10, 8))
        teams.now += 1
    (gone,) = teams.nodes_of("old")
    teams.delete(gone)
    assert [teams.answer(name) for name in ("old", "middle", "new")] == [YES, YES, LOST]
    assert teams.ask(book("later", 8, 10, 8)) == NO_ROOM
    teams.add(gpu_node("n4"))
    teams.settle(630)  # Until then, the node may be replacing another.
    assert (teams.answer("new"), teams.answer("later")) == (YES, NO_ROOM)


def test_one_that_is_used_up_on_a_cordoned_node_says_so_and_takes_no_other():
    teams = Teams(2)
    teams.ask(book("x", 8, 0, 4, each=4))
    teams.patch(teams.join("owner", count=4), spec={"unschedulable": True})
    assert teams.answer("x") == LOST and "held on n1, which is cordoned" in teams.says("x")
    assert teams.ask(book("other", 4, 0, 1, "b", each=4)) == YES


def test_short_and_frequent_windows_are_not_too_long():
    teams = Teams()
    teams.patch("a", spec={"maxDuration": "1h"})
    schedule = {"cron": "*/15 * * * *", "timeZone": "UTC", "duration": "15s", "leadTime": "5s"}
    assert teams.ask(booking("x", gpus(8), namespace="a", schedule=schedule)) == YES


def test_recurring_windows_keep_their_room_beyond_the_horizon_and_respect_what_is_there():
    teams = Teams(2)
    midnight = 16 + 24 * 100
    assert at(midnight).endswith("T00:00:00Z")
    assert teams.ask(nightly("nights", 16)) == YES
    assert (
        teams.ask(book("clash", 8, midnight + 3, 2)) == NO_ROOM and teams.first_free("clash") == midnight + 4
    )
    assert teams.ask(book("noon", 16, midnight + 12, 1)) == YES
    assert teams.ask(nightly("noons", 8, "0 12 * * *")) == NO_ROOM and at(midnight + 14) in teams.says(
        "noons"
    )
    assert teams.ask(nightly("mornings", 16, "0 4 * * *")) == YES


def test_a_recurring_schedule_is_first_free_after_its_last_clash_and_is_then_confirmed():
    teams, midnight = Teams(2), 16
    teams.add(*(book(f"day-{day}", 8, midnight + 24 * day + 3, 1, "b") for day in (1, 3)))
    teams.settle()
    assert teams.ask(nightly("nights", 16)) == NO_ROOM
    assert teams.first_free("nights") == midnight + 24 * 4 + 2
    teams.ask(book("far", 8, midnight + 24 * 100 + 2, 1, "b"))
    assert teams.first_free("nights") == midnight + 24 * 101 + 2
    teams.delete("far")
    teams.reach(midnight + 24 * 3 + 4)
    assert teams.answer("nights") == YES


@pytest.mark.parametrize("limit", [None, {GPU: 16}])
def test_a_recurring_schedule_that_meets_another_every_week_is_never_free(limit):
    teams = Teams(3 if limit else 2, limit)
    teams.ask(nightly("mondays", 8, "0 2 * * 1"))
    assert teams.ask(nightly("nights", 16)) == (OVER_LIMIT if limit else NO_ROOM)
    assert teams.first_free("nights") is None


def test_a_waiting_pod_is_told_of_its_booking():
    def told():
        teams.settle()
        return teams.scheduler.result("waits").message

    teams = Teams(1)
    teams.ask(book("theirs", 8, 1, 1, "b"))
    teams.join("waits")
    assert told() == "no reservation has this pod among its owners"
    teams.add(book("ours", 8, 1, 1))
    assert told() == "booking ours is not confirmed"
    teams.delete("theirs")
    assert told() == f"booking ours opens its next window at {at(1)}"


def test_what_is_held_counts_for_as_long_as_it_lasts():
    teams = Teams(1)
    teams.add(reservation("held", {GPU: 8}, ttl="5h"))
    teams.settle()
    assert teams.ask(book("x", 8, 4, 2)) == NO_ROOM and teams.first_free("x") == 5
    teams.delete("held")
    assert teams.answer("x") == YES


def test_a_plain_reservation_takes_no_node_that_is_confirmed_before_it_ends():
    teams = Teams(1)
    teams.ask(book("x", 8, 4, 2))
    teams.add(reservation("long", {GPU: 8}, ttl="5h"))
    teams.settle()
    assert teams.phase("long")[:2] == ("Pending", "Unschedulable")
    assert f"booked before it would end ({GPU} from {at(4)})" in teams.message("long")
    teams.add(reservation("short", {GPU: 8}, ttl="4h"))
    teams.settle()
    assert teams.phase("short")[0] == "Available"


def test_a_plain_reservation_takes_no_part_of_a_limit_that_is_confirmed():
    teams = Teams(limit={GPU: 16})
    teams.ask(book("x", 16, 4, 2))
    labels = {names.QUEUE: "a"}
    teams.add(*(reservation(ttl, {GPU: 8}, ttl=ttl, labels=labels) for ttl in ("5h", "4h")))
    teams.settle()
    assert (teams.phase("5h")[1], teams.phase("4h")[1]) == ("OverLimit", "Available")
    assert teams.ask(book("soon", 16, 1, 1)) == OVER_LIMIT


def test_a_reservation_that_is_extended_into_a_window_gives_way_and_the_others_stay():
    teams = Teams(1)
    teams.add(reservation("extended", {GPU: 4}, ttl="1h"))
    teams.settle(1)
    teams.add(reservation("honest", {GPU: 4}, ttl="9h"))
    teams.settle()
    assert teams.ask(book("x", 4, 4, 2, each=4)) == YES
    teams.patch("extended", spec={"ttl": "9h"})
    teams.reach(4)
    assert teams.record("x").ready
    assert (teams.phase("extended")[0], teams.phase("honest")[0]) == ("Pending", "Available")


def test_an_owner_that_is_larger_than_its_member_takes_nothing_that_is_booked():
    teams = Teams(1)
    teams.add(book("small", 1, 0, 9, each=1, allocateOnce=False), book("later", 4, 5, 1, "b", each=4))
    teams.settle()
    assert (teams.join("greedy", count=5), teams.join("modest", count=4)) == ("", "n1")
    assert teams.ask(book("more", 1, 5, 1, "b", each=1)) == NO_ROOM


def test_an_endless_reservation_fits_between_recurring_windows_that_never_meet():
    teams = Teams(1)
    for hour in (2, 12):
        made = nightly(f"at-{hour}", 8, f"0 {hour} * * *")
        teams.ask(made | {"spec": made["spec"] | {"tasks": [gpus(4, 4)]}})
    teams.add(reservation("endless", {GPU: 4}, ttl="0s"))
    teams.settle()
    assert teams.phase("endless")[0] == "Available"


def test_a_new_request_is_answered_while_room_keeps_coming_up_for_those_that_wait():
    teams = Teams(2)
    teams.ask(book("lost", 16, 5, 1))
    teams.delete("n2")
    teams.add(*(book(f"waits-{number}", 16, 1, 1) for number in range(5)))
    teams.settle()
    teams.add(book("new", 8, 1, 1))
    for _ in range(12):
        teams.bookings.calendar.note_freed()
        asyncio.run(teams.bookings.calendar.step())
    assert "new" in teams.cache.sets.of_booking


def test_a_scheduled_set_gets_the_condition_and_one_without_it_tries_beside_the_confirmed():
    teams = Teams(3)
    assert teams.ask(reservation_set("first", gpus(16), schedule=window(10, 8))) == TENTATIVE
    second = reservation_set("second", gpus(16), schedule=window(12, 8, "4h"), minAvailable=1)
    assert teams.ask(second) == NO_ROOM and teams.first_free("second") == 22
    teams.reach(8)
    assert teams.record("second").status.available == 1
    teams.reach(10)
    assert teams.record("first").status.available == 2


@pytest.mark.parametrize("fields", [{"replenish": True}, {"labels": {names.PREEMPTIBLE: "true"}}])
def test_a_set_that_no_promise_can_cover_tries_without_one(fields):
    teams = Teams(1)
    assert teams.ask(reservation_set("x", gpus(8), schedule=window(0, 1), **fields)) == (
        "False",
        "NotConfirmable",
    )
    assert teams.record("x").ready


def test_a_copy_of_a_confirmed_set_is_not_confirmed():
    teams = Teams(2)
    teams.ask(original := reservation_set("first", gpus(16), schedule=window(10, 8)))
    original["metadata"] = {"name": "copy", "annotations": teams.objects["first"]["metadata"]["annotations"]}
    assert teams.ask(original) == NO_ROOM


def test_members_that_went_elsewhere_free_the_nodes_that_were_planned():
    teams = Teams(2)
    teams.ask(book("x", 8, 1, 4))
    teams.run("batch", "n1")
    teams.reach(1)
    teams.delete("batch")
    assert teams.nodes_of("x") == {"n2": 1}
    assert teams.ask(book("y", 8, 2, 1)) == YES


def test_a_booking_without_a_schedule_is_for_now():
    teams = Teams(1)
    assert teams.ask(booking("now", gpus(8), namespace="a", ttl="2h")) == YES
    assert teams.record("now").ready and teams.ask(book("x", 8, 1, 1)) == NO_ROOM
    teams.reach(2)
    assert teams.record("now").phase == "Expired" and teams.own_pods() == []


def test_one_that_was_never_confirmed_expires_and_is_deleted_like_any_other():
    teams = Teams(1)
    teams.add(book("yes", 8, 1, 1), book("no", 8, 1, 1))
    assert teams.answer("no") == NO_ROOM and "first fits" in teams.says("no")
    teams.reach(2)
    assert [each.phase for each in teams.cache.bookings.values()] == ["Expired"] * 2
    assert teams.answer("no") == NO_ROOM and "first fits" not in teams.says("no")
    teams.reach(4)
    assert not teams.cache.bookings and not teams.cache.sets


@pytest.mark.parametrize(
    "fields",
    [
        {"owners": [{"object": {"namespace": "b"}}]},
        {"owners": [{"controller": {"kind": "Job", "namespace": "b"}}]},
        {"annotations": {names.UNTIL_JOB: "b/job"}},
        {"template": {"affinity": affinity("podAntiAffinity", "x", namespaces=["b"])}},
        {"template": {"affinity": affinity("podAffinity", "x", namespaceSelector={})}},
    ],
)
def test_it_names_nothing_outside_its_namespace(fields):
    teams = Teams()
    assert teams.ask(book("x", 8, 1, 1, **fields)) == ("False", "InvalidSpec")
    assert "confined to its own" in teams.says("x")


def test_only_pods_of_its_namespace_that_want_its_devices_use_it():
    teams = Teams()
    made = book("x", 8, 0, 1, owners=[{"labelSelector": {}}])
    made["spec"]["tasks"] = [task(requests={GPU: 8, "cpu": 1})]
    teams.ask(made)
    teams.add(pod("small", {"cpu": 1}, namespace="a", schedulerName="dibs"))
    assert (teams.join("theirs", "b"), teams.join("ours", "a")) == ("", "n1")
    assert not teams.cache.pods["small"].reservation


def test_a_queue_that_comes_later_confirms_it():
    teams = Teams()
    teams.ask(book("x", 8, 1, 1, "batch"))
    teams.add(queue("late", namespaces=["batch"]))
    assert teams.answer("x") == YES and teams.record("x").status.queue == "late"


def test_a_member_that_is_used_up_takes_no_node_from_a_newer_booking():
    teams = Teams(3)
    teams.ask(book("x", 16, 0, 10))
    teams.settle(10)
    assert teams.ask(book("y", 8, 5, 1, "b")) == YES
    used = teams.join("owner")
    teams.delete("owner")
    teams.reach(1)
    teams.delete(used)
    assert teams.answer("y") == YES


def labelled(made, **labels):
    made["template"]["metadata"] = {"labels": labels}
    return made


def test_anti_affinity_between_two_tasks_counts():
    teams = Teams(1)
    apart = {"affinity": affinity("podAntiAffinity", "gang")}
    tasks = [labelled(task(name, 1, {GPU: 4}, template=apart), app="gang") for name in ("one", "two")]
    answer = teams.ask(booking("x", *tasks, namespace="a", schedule=window(2, 1)))
    assert answer == NO_ROOM
    teams.add(gpu_node("n2"))
    assert teams.answer("x") == YES


def test_a_booking_follows_a_claim_that_is_bound_after_the_yes():
    teams = Teams(2)
    once = {"accessModes": ["ReadWriteOnce"]}
    teams.add(
        thing("StorageClass", "local", provisioner="p", volumeBindingMode="WaitForFirstConsumer"),
        thing(
            "PersistentVolumeClaim", "data", {"namespace": "a"}, spec={"storageClassName": "local", **once}
        ),
    )
    volumes = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    assert teams.ask(book("x", 8, 5, 1, template=volumes)) == YES and teams.nodes_of("x") == {"n1": 1}
    on_n2 = {
        "required": {"nodeSelectorTerms": [{"matchExpressions": [expression(names.HOSTNAME, "In", "n2")]}]}
    }
    reach = {"nodeAffinity": on_n2, "claimRef": {"name": "data", "namespace": "a"}, **once}
    teams.add(thing("PersistentVolume", "pv", spec=reach, status={"phase": "Bound"}))
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    teams.patch("data", metadata=bound, spec={"volumeName": "pv"}, status={"phase": "Bound"})
    teams.reach(1)
    teams.ask(book("y", 8, 5, 1, "b"))
    teams.reach(5)
    assert teams.record("x").ready


def test_while_requests_wait_only_a_window_that_is_near_gets_its_first_status():
    teams = Teams(2)
    teams.add(book("near", 8, 0, 1), book("tomorrow", 8, 24, 1))
    asyncio.run(teams.answer_all())
    teams.cache.calendar.answering = True

    def waits(name):
        return isinstance(teams.sets.plan(teams.cache.sets.of_booking[name].uid), RequeueAt)

    assert (waits("near"), waits("tomorrow")) == (False, True)
    teams.now += 4
    assert not waits("tomorrow")
