"""The scheduler loop over a cluster in memory: how much it decides and writes, and that it misses nothing."""

import asyncio
import functools
import time
from unittest.mock import MagicMock, Mock

import pytest

from dibs.api import names
from dibs.control.controllers import pod_scheduler, rechecks, scheduling_queue
from dibs.control.triggers import Triggers
from dibs.scheduling.actions import Recheck
from dibs.scheduling.pod import schedule
from tests.builders import booking, owner, pod, reservation, task
from tests.fake.cluster import ZONE, FakeCluster, affinity, node

REQUIRES_RESERVATION = {names.AFFINITY: "{}"}
MANY = 120


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    for name in ("GRACE_SECONDS", "PATIENCE_SECONDS", "RECHECK_SECONDS", "EXPLAIN_SECONDS"):
        monkeypatch.setattr(pod_scheduler, name, 0)
    for name in ("DELAY_SECONDS", "SECONDS_PER_GROUP"):
        monkeypatch.setattr(rechecks, name, 0)


class Loop(FakeCluster):
    """Pods' conditions are written at once. Pods stay assumed, as nothing is reconciled."""

    def __init__(self):
        super().__init__(*(node(f"n{i}", {"cpu": "200", "pods": "500"}, labels={ZONE: "a"}) for i in (1, 2)))
        self.writes, self.decisions, self.reconciling = [], [], set()

    async def explain(self, waiting, reason, message):
        self.writes.append(waiting.name)
        condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
        self.patch(waiting.uid, status={"conditions": [condition]})

    async def rest(self):
        """Run until a hundred rounds of the event loop decide and write nothing. Return what was done."""
        self.writes.clear()
        self.decisions.clear()
        deadline, done = time.monotonic() + 60, None
        while done != (done := (len(self.writes), len(self.decisions))):
            assert time.monotonic() < deadline, "the scheduler never rests"
            for _ in range(100):
                await asyncio.sleep(0)
        return done

    def assumed(self):
        return self.cache.assumed.holder_of

    def told(self, name):
        return self.cache.pods[name].pending.message


def in_a_loop(test):
    @functools.wraps(test)
    def run(monkeypatch):
        async def main():
            cluster, real, synced = Loop(), schedule.decide, asyncio.Event()

            def decide(*args, **kwargs):
                cluster.decisions.append(kwargs.get("among"))
                return real(*args, **kwargs)

            monkeypatch.setattr(schedule, "decide", decide)
            synced.set()
            holders = Mock(busy=cluster.reconciling)
            scheduler = pod_scheduler.PodScheduler(cluster.cache, cluster, Mock(), synced, holders, Mock())
            Triggers(cluster.cache, MagicMock(), scheduler, Mock(), Mock()).listen()
            running = asyncio.create_task(scheduler.run())
            await test(cluster)
            assert not running.done()
            running.cancel()

        asyncio.run(main())

    del run.__wrapped__
    return run


def crowd(count=MANY, **fields):
    return [
        owner(f"p{i}", labels={"index": f"{i}"}, annotations=REQUIRES_RESERVATION, **fields)
        for i in range(count)
    ]


@in_a_loop
async def test_one_more_reservation_costs_a_backlog_a_few_decisions_and_writes(cluster):
    cluster.add(*(reservation(f"r{i}") for i in range(MANY)), *crowd())
    await cluster.rest()
    assert cluster.told("p0") == f"0/{MANY} reservations fit: {MANY} being placed"
    assert cluster.told(f"p{MANY - 1}") == schedule.NONE_FITS
    assert await cluster.rest() == (0, 0)

    cluster.add(reservation("one-more"))
    writes, decisions = await cluster.rest()
    assert cluster.told("p0") == f"0/{MANY + 1} reservations fit: {MANY + 1} being placed"
    assert writes == scheduling_queue.DETAILED and decisions < 3 * scheduling_queue.DETAILED


@pytest.mark.parametrize("ending", ["the work", "the time"])
def test_only_the_first_of_a_crowd_are_told_why_they_wait_while_reservations_are_reconciled(
    monkeypatch, ending
):
    async def story(cluster):
        cluster.reconciling.add("r")
        cluster.add(reservation("r"), *crowd(30))
        assert (await cluster.rest())[0] == scheduling_queue.DETAILED
        if ending == "the work":
            cluster.reconciling.clear()
        else:
            monkeypatch.setattr(pod_scheduler, "BRIEF_SECONDS", 0)
        await cluster.rest()
        assert cluster.told("p29") == schedule.NONE_FITS

    in_a_loop(story)(monkeypatch)


@in_a_loop
async def test_only_the_owners_of_a_refused_booking_are_told_of_it_and_only_while_it_exists(cluster):
    cluster.add(*crowd(2))
    await cluster.rest()
    unowned, owners = cluster.told("p0"), [{"labelSelector": {"matchLabels": {"index": "1"}}}]
    refused = {"conditions": [{"type": "Confirmed", "status": "False"}]}
    cluster.add(booking("train", task(), owners=owners) | {"status": refused})
    await cluster.rest()
    assert (cluster.told("p0"), cluster.told("p1")) == (unowned, "booking train is not confirmed")
    cluster.delete("train")
    await cluster.rest()
    assert cluster.told("p1") == unowned


@in_a_loop
async def test_pods_of_different_groups_are_served_by_priority_and_then_by_age(cluster):
    cluster.add(*crowd(3), owner("small", {"cpu": "500m"}, annotations=REQUIRES_RESERVATION))
    cluster.add(owner("urgent", annotations=REQUIRES_RESERVATION, priority=10))
    await cluster.rest()
    for i in range(3):
        cluster.reserve(f"r{i}", allocateOnce=True)
    await cluster.rest()
    assert cluster.assumed() == {"urgent": "r0", "p0": "r1", "p1": "r2"}


@in_a_loop
async def test_room_in_one_of_many_reservations_is_found_by_a_look_at_that_one(cluster):
    for i in range(MANY):
        cluster.reserve(f"r{i}", on=f"n{i % 2 + 1}", allocatePolicy="Restricted", used={"cpu": 1})
    cluster.add(*crowd(3))
    await cluster.rest()
    cluster.reserve("late", allocateOnce=True)
    await cluster.rest()
    assert cluster.assumed() == {"p0": "late"}
    assert "late" in cluster.decisions[0]


@in_a_loop
async def test_a_pod_joins_once_a_pod_on_another_node_of_the_zone_has_left(cluster):
    cluster.add(pod("far", nodeName="n2", affinity=affinity("podAntiAffinity", "app", ZONE)))
    cluster.reserve("r", allocateOnce=True)
    cluster.add(*crowd(2))
    await cluster.rest()
    assert "anti-affinity" in cluster.told("p0")
    cluster.delete("far")
    await cluster.rest()
    assert cluster.assumed() == {"p0": "r"}


@in_a_loop
async def test_a_replica_that_is_repelled_by_its_own_label_holds_up_no_other(cluster):
    cluster.add(*crowd(2))
    await cluster.rest()
    by_index = affinity("podAntiAffinity", "app", labelSelector={"matchLabels": {"index": "0"}})
    cluster.add(pod("picky", nodeName="n1", affinity=by_index))
    cluster.reserve("r", allocateOnce=True)
    await cluster.rest()
    assert cluster.assumed() == {"p1": "r"}


@in_a_loop
async def test_a_new_rule_finds_the_one_pod_of_a_group_that_it_names(cluster):
    cluster.add(reservation("for-all"), *crowd(3))
    await cluster.rest()
    cluster.reserve("r", owners=[{"object": {"name": "p2"}}])
    await cluster.rest()
    assert cluster.assumed() == {"p2": "r"}


def test_of_those_that_wait_for_the_same_thing_one_is_woken_and_more_only_if_that_helped():
    async def main():
        cluster, woken, same = FakeCluster(node()), [], Recheck("room", 0)
        waiters = rechecks.Rechecks(cluster.cache, woken.append)

        async def after(change):
            woken.clear()
            change()
            for _ in range(5):
                await asyncio.sleep(0)
            return list(woken)

        for name in "abcd":
            waiters.note(name, same)
        assert await after(lambda: cluster.patch("n1", metadata={"annotations": {"heartbeat": "1"}})) == []
        assert await after(lambda: cluster.add(pod("x"), pod("y"))) == ["a"]
        assert await after(lambda: waiters.note("a", same)) == []
        assert await after(lambda: cluster.delete("x")) == ["b"]
        assert await after(lambda: waiters.note("b", None, acted=True)) == ["c", "d"]

    asyncio.run(main())
