"""Queues without a cluster: no edit passes a limit, maxPriority, and what an admission cycle costs."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dibs.api import names
from dibs.api.names import Role
from dibs.model import amounts
from dibs.model.custom_resource import instant
from dibs.scheduling.admission import admit
from dibs.scheduling.sets import gangs, member_summary
from tests.builders import owner, pod, queue, reservation, reservation_set, task
from tests.fake.cluster import FakeCluster, node, seeded, thing
from tests.fake.simulation import Simulation

TEAM = {names.QUEUE: "team"}
BIG = node("n1", {"cpu": "64"})


class Queued(Simulation):
    """A simulation that checks each limit after each step."""

    def held(self, name="team"):
        """The CPUs that the queue's reservations hold, or that their owners use."""
        total = 0
        for uid, each in self.cache.reservations.items():
            pods = [
                p for p in self.cache.pods.of_holder[uid].values() if p.node and p.role is not Role.BRIDGE
            ]
            if each.live and each.queue == name:
                total += min(amounts.of(pods).get("cpu", 0), each.template.requests["cpu"])
        return total / amounts.ONE

    def step(self):
        went = super().step()
        self.schedule()
        for name, each in self.cache.queues.items():
            assert self.held(name) <= each.limit.get("cpu", 10**9) / amounts.ONE, self.log
        return went

    def settle(self, seconds=0):
        self.now += seconds
        assert not all(self.step() for _ in range(1000)), f"no rest: {self.log[-20:]}"

    def edit(self, *tasks):
        self.patch("s", spec={"tasks": [*tasks]})
        self.settle()

    def said(self, uid="s", kind="Ready"):
        found = (self.cache.sets.get(uid) or self.cache.reservations[uid]).condition(kind)
        return found.reason, found.message


def work(replicas, cpu, name="work", **fields):
    return task(name, replicas, {"cpu": cpu}, **fields)


def team_with(*tasks, limit=8, **spec):
    group = reservation_set("s", *tasks, labels=TEAM, allocateOnce=False, **spec)
    cluster = Queued(BIG, queue("team", {"cpu": limit}), group)
    cluster.settle()
    return cluster


def test_members_in_use_count_at_their_own_size_until_their_owners_leave():
    cluster = team_with(work(2, 4))
    cluster.add(owner("a", {"cpu": 4}), owner("b", {"cpu": 4}))
    cluster.settle()

    cluster.edit(work(8, 1))
    reason, message = cluster.said()
    assert (cluster.held(), reason) == (8, "OverLimit")
    assert "needs cpu 14" in message and "while it has owners" in message
    for name in ("a", "b"):
        cluster.terminate(name)
        cluster.settle()
        cluster.delete(name)
        cluster.settle()
    assert (cluster.held(), cluster.said()[0], len(cluster.cache.reservations)) == (8, "Available", 8)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([work(2, 4)], [work(8, 1)]),
        ([work(8, 1)], [work(2, 4)]),
        ([work(2, 3)], [work(2, 4)]),
        ([work(1, 1, "a"), work(1, 7, "b")], [work(1, 7, "a"), work(1, 1, "b")]),
        ([work(1, 1, "a"), work(1, 7, "b")], [work(7, 1, "a"), work(1, 1, "b")]),
        ([work(2, 4)], [work(2, 4, "renamed")]),
    ],
    ids=["split", "merged", "grown", "swapped", "shifted", "renamed"],
)
def test_an_edit_that_fits_the_limit_is_carried_out_within_it(before, after):
    cluster = team_with(*before)
    cluster.now += 1
    cluster.add(reservation("next", {"cpu": 3}, app="other", labels=TEAM))
    cluster.edit(*after)

    assert (cluster.held(), cluster.said()[0], cluster.said("next")[0]) == (8, "Available", "OverLimit")


def test_the_room_of_outdated_members_counts_while_their_set_waits():
    cluster = team_with(work(2, 4))
    cluster.edit(work(2, 5))
    cluster.add(reservation("next", labels=TEAM))
    cluster.settle()

    assert (cluster.held(), cluster.said()[0], cluster.said("next")[0]) == (8, "OverLimit", "OverLimit")


def test_members_that_wait_for_a_node_bring_no_grant_into_another_queue():
    cluster = Queued(queue("team"), queue("small", {"cpu": 1}), reservation_set("s", work(2, 4), labels=TEAM))
    cluster.settle()
    assert len(cluster.own_pods()) == 2
    cluster.patch("s", metadata={"labels": {names.QUEUE: "small"}})
    cluster.settle()
    cluster.add(BIG)
    cluster.settle()

    assert (cluster.own_pods(), cluster.said()[0]) == ([], "OverLimit")


def test_a_set_that_holds_room_enters_a_queue_only_when_it_fits():
    cluster = Queued(BIG, queue("team", {"cpu": 7}), reservation_set("s", work(2, 4)))
    cluster.settle()
    holds = set(cluster.cache.pods)
    cluster.patch("s", metadata={"labels": TEAM})
    cluster.settle()
    assert (cluster.held(), cluster.said()[0]) == (0, "OverLimit")

    cluster.patch("team", metadata={"generation": 2}, spec={"limit": {"cpu": 8}})
    cluster.settle()
    assert (cluster.held(), cluster.said()[0], set(cluster.cache.pods)) == (8, "Available", holds)


@pytest.mark.parametrize("moment", ["ask cpu 4", "hold cpu 4", "release"])
def test_a_label_that_comes_before_status_shows_the_hold_brings_no_room_along(moment):
    cluster = Queued(BIG, queue("team", {"cpu": 1}), reservation("r", {"cpu": 4}))
    cluster.run_until(moment)
    cluster.patch("r", metadata={"labels": TEAM})
    while Simulation.step(cluster):
        assert cluster.phase()[0] != "Available"

    assert (cluster.own_pods(), cluster.said("r")[0]) == ([], "OverLimit")


def test_the_members_of_a_set_that_is_being_deleted_count_until_they_go():
    cluster = team_with(work(2, 4))
    cluster.add(reservation("next", labels=TEAM))
    cluster.terminate("s")
    cluster.settle()
    for uid in list(cluster.cache.reservations.members["s"]):
        cluster.patch(uid, metadata={"ownerReferences": None})
    cluster.delete("s")
    cluster.settle()

    assert (cluster.held(), cluster.said("next")[0]) == (8, "OverLimit")


def test_a_template_that_grows_just_as_its_ask_is_bound_is_reviewed_again():
    cluster = Queued(BIG, queue("team", {"cpu": 8}), reservation("r", labels=TEAM))
    cluster.run_until("ask cpu 1")
    cluster.patch("r", spec=reservation("r", {"cpu": 20})["spec"])
    cluster.settle()

    assert (cluster.own_pods(), cluster.said("r")[0]) == ([], "OverLimit")


TASKS = st.dictionaries(st.sampled_from("ab"), st.tuples(st.integers(0, 4), st.integers(1, 4)), min_size=1)
MOVES = st.one_of(
    st.tuples(st.just("edit"), TASKS),
    st.tuples(st.sampled_from(["join", "leave", "reserve", "restart", "window"]), st.integers(1, 4)),
)


@seeded(25)
@given(st.lists(st.tuples(MOVES, st.sampled_from([2, 7, 15, 200])), min_size=3, max_size=8))
def test_no_order_of_edits_owners_and_restarts_passes_the_limit(moves):
    cluster = team_with(work(2, 4, "a"))
    for number, ((move, value), count) in enumerate(moves):
        owners = [uid for uid, each in cluster.cache.pods.items() if each.reservation]
        if move == "edit":
            cluster.patch("s", spec={"tasks": [work(*size, name) for name, size in value.items()]})
        elif move == "join":
            cluster.add(owner(f"o{number}", {"cpu": value}))
        elif move == "leave" and owners:
            cluster.delete(owners[value % len(owners)])
        elif move == "reserve":
            cluster.add(reservation(f"r{number}", {"cpu": value}, app="other", labels=TEAM))
        elif move == "window":
            start = instant(cluster.now + 3600 * (value % 2))
            cluster.patch("s", spec={"schedule": {"startsAt": start, "duration": "1000h"}})
        elif move == "restart":
            cluster.restart()
        all(cluster.step() for _ in range(count))
    cluster.settle()

    assert cluster.held() <= cluster.admit().admitted["team"]["cpu"] / amounts.ONE <= 8


def test_taking_a_members_name_first_does_not_block_its_set():
    cluster = Queued(BIG, reservation_set("s"))
    (first,) = member_summary.of(cluster.cache, cluster.cache.sets["s"], cluster.now).missing(
        cluster.cache, 1
    )
    cluster.add(reservation(first["metadata"]["name"], app="other"))
    cluster.settle()

    assert (cluster.said()[0], len(cluster.cache.reservations)) == ("Available", 2)


def urgent(value):
    return thing("PriorityClass", "urgent", value=value)


FULL = (node(), pod("filler", {"cpu": 4}, nodeName="n1"))
TREE = (queue("org", maxPriority=100), queue("team", parent="org", maxPriority=500), urgent(900))


@pytest.mark.parametrize(
    ("template", "labels", "expected"),
    [
        ({"priority": 999999999}, {}, 100),
        ({"priorityClassName": "urgent"}, {}, 100),
        ({}, {names.PRIORITY: "101"}, 100),
        ({"priority": 99}, {}, 99),
        ({}, {}, 0),
    ],
)
def test_the_lowest_max_priority_up_the_tree_caps_each_way_to_state_one(template, labels, expected):
    cluster = Queued(
        *FULL,
        *TREE,
        reservation("r", template=template, labels=TEAM | labels),
        reservation_set("s", task(template=template), labels=TEAM | labels),
    )
    cluster.settle()

    assert [each.priority for each in cluster.cache.pods.values() if each.role] == [expected] * 2
    assert gangs.rank(cluster.cache, cluster.cache.sets["s"])[0] == -expected
    for uid in ("r", "s"):
        reason, message = cluster.said(uid, "Warning")
        assert reason == ("PriorityCapped" if expected == 100 else None)
        assert not reason or message.endswith("counts as 100, the maxPriority of queue org")


def test_asks_follow_a_change_of_the_class_or_the_queue_and_holds_stay(monkeypatch):
    like = {"template": {"priorityClassName": "urgent"}, "labels": TEAM}
    cluster = Queued(node(), *TREE[:2], urgent(50), reservation("held", {"cpu": 4}, **like))
    cluster.settle()
    cluster.add(reservation("r", **like))
    cluster.settle()
    hold, woken = cluster.the(Role.HOLD), set()
    monkeypatch.setattr(cluster.reservations.queue, "enqueue", lambda uid, *_: woken.add(uid))

    for change, expected in ((urgent(900), 100), (queue("org", maxPriority=-5), -5)):
        woken.clear()
        name = change["metadata"]["name"]
        cluster.patch(name, **change | {"metadata": {"generation": 2}})
        assert woken == {"held", "r"}
        cluster.settle()
        assert (cluster.the(Role.ASK).priority, cluster.the(Role.HOLD)) == (expected, hold)
        assert cluster.said("held", "Warning")[0] == "PriorityCapped"


def test_a_capped_priority_does_not_jump_the_line():
    cluster = FakeCluster(queue("team", {"cpu": 1}, maxPriority=0), reservation("older", labels=TEAM))
    cluster.now += 1
    cluster.add(reservation("a-newer", template={"priority": 9}, labels=TEAM))

    assert list(admit.from_scratch(cluster.cache, cluster.now).waits) == ["a-newer"]


def backlog():
    cluster = Queued(BIG, queue("org", {"cpu": 6}), queue("team", {"cpu": 8, "pods": 3}, parent="org"))
    cluster.add(*(reservation(f"r{i:02}", {"cpu": 1 + i % 3}, labels=TEAM) for i in range(30)))
    cluster.settle()
    return cluster


@pytest.mark.parametrize("gone", ["r00", "r02", "r03", "r20", None])
def test_one_that_comes_or_goes_changes_the_status_of_few_that_wait(gone):
    cluster = backlog()
    before = {uid: each.version for uid, each in cluster.cache.reservations.items()}
    cluster.delete(gone) if gone else cluster.add(reservation("new", template={"priority": 1}, labels=TEAM))
    cluster.settle()

    changed = [uid for uid, each in cluster.cache.reservations.items() if each.version != before.get(uid)]
    assert len(changed) <= 4, changed


def test_what_changes_no_demand_costs_no_review():
    cluster = backlog()
    cluster.add(reservation_set("s", labels=TEAM))
    cluster.settle()
    last = cluster.admit()
    cluster.patch("r20", metadata={"annotations": {"note": "anything"}})
    cluster.patch("team", status={"waiting": 0})
    cluster.add(reservation("unqueued"))
    cluster.settle()

    assert cluster.admit() is last
    cluster.delete("r20")
    assert cluster.admit().waiting == Counter(team=last.waiting["team"] - 1)
