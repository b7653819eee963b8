"""The accountant, its ConfigMaps and their reader, under a clock that the test moves."""

import asyncio
import json
import time
from contextlib import asynccontextmanager
from datetime import date

import pytest

from dibs.api import names
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cli.report import period, reading
from dibs.cluster.accounting import ENTRY, PRESENT, Archive
from dibs.cluster.client import ApiError, Client
from dibs.control.accounting import accountant
from dibs.control.metrics import Metrics
from dibs.model.accounting.records import DAY_SECONDS, Account, Key, Starts
from dibs.model.bookings.calendar import Entry
from dibs.model.custom_resource import instant
from tests.builders import booking, reservation_set
from tests.fake.bookings import Teams, book
from tests.fake.cluster import FakeCluster, node

CPU = Key("", "default", "cpu")
HOUR = 3600


class Server(Client):
    """Objects by the last part of their path."""

    def __init__(self):
        self.objects, self.writes, self.refused = {}, [], set()

    async def call(self, method, path, body=None, *_, **__):
        name = body["metadata"]["name"] if body else path.rpartition("/")[2]
        if method != "POST" and name not in self.objects:
            raise ApiError(404, "not found")
        if body:
            if name in self.refused:
                raise ApiError(403, "refused")
            self.objects[name] = body
            self.writes.append(name)
        return self.objects[name]


@pytest.fixture
def cluster(monkeypatch):
    """It is 08:00 UTC on 15 January 2027, and 4 cores are reserved."""
    cluster = FakeCluster(node("n1", {"cpu": "64"})).reserve("r", {"cpu": 4}, used={"cpu": 1})
    cluster.server = Server()
    monkeypatch.setattr(time, "time", lambda: cluster.now)
    monkeypatch.setattr(accountant, "PAUSE_SECONDS", 60)
    return cluster


async def rest():
    for _ in range(20):
        await asyncio.sleep(0)


@asynccontextmanager
async def leading(cluster, *observe):
    """The leader is killed at the end, and writes only when the test flushes it."""
    leader = accountant.Accountant(cluster.cache, Archive(cluster.server, "dibs"), *observe)
    running = asyncio.create_task(leader.run())
    await rest()
    yield leader
    assert not running.done()
    running.cancel()
    await asyncio.wait([running])


async def hours(cluster, since="90d"):
    """Reserved core-hours by the day of the month."""
    found = await reading.read(
        Connection(cluster.server, ""), period.days(since, "today", cluster.now), "dibs"
    )
    return {day.day: totals[CPU].reserved / HOUR for day, totals in found.days.items() if totals}


def in_loop(test):
    return lambda cluster: asyncio.run(test(cluster))


@in_loop
async def test_midnights_and_a_new_leader_cost_no_write(cluster):
    for _ in range(2):
        async with leading(cluster) as leader:
            await leader.flush()
            cluster.now += DAY_SECONDS
            cluster.patch("r", metadata={"annotations": {"at": str(cluster.now)}})
            await rest()
            await leader.flush()
    assert cluster.server.writes == [PRESENT]
    assert await hours(cluster) == {15: 64, 16: 96, 17: 32}


@in_loop
async def test_many_changes_are_one_write_and_each_counts_from_its_own_time(cluster):
    async with leading(cluster) as leader:
        for name in "abc":
            cluster.now += HOUR
            cluster.reserve(name, {"cpu": 1})
            await rest()
        cluster.now += HOUR
        await leader.flush()
    assert (cluster.server.writes, await hours(cluster)) == ([PRESENT], {15: 4 + 5 + 6 + 7})


@in_loop
async def test_a_kill_between_the_writes_of_a_day_and_of_the_present_counts_nothing_twice(cluster):
    async with leading(cluster) as leader:
        await leader.flush()
        cluster.now += DAY_SECONDS
        cluster.delete("r-hold")
        cluster.server.refused = {PRESENT}
        await rest()
        assert not await leader.flush()
    assert await hours(cluster) == {15: 64, 16: 32}
    cluster.server.refused = set()
    async with leading(cluster) as leader:
        cluster.now += HOUR
        await leader.flush()
    assert await hours(cluster) == {15: 64, 16: 33}


@in_loop
async def test_each_day_takes_the_place_of_the_one_90_days_before(cluster):
    async with leading(cluster) as leader:
        for number in range(100):
            cluster.now += DAY_SECONDS
            cluster.reserve(f"more-{number}", {"cpu": "1m"})
            await rest()
            await leader.flush()
    assert len(cluster.server.objects) == 91
    found = await reading.read(
        Connection(cluster.server, ""), period.days("90d", "today", cluster.now), "dibs"
    )
    assert min(found.days) == date(2027, 1, 25)
    assert found.days[date(2027, 1, 25)][CPU].reserved == pytest.approx((4.009 * 8 + 4.01 * 16) * HOUR)


@in_loop
async def test_after_an_uninstall_the_history_stays_and_nothing_adds_up(cluster):
    async with leading(cluster) as leader:
        await leader.flush()
    for _ in range(2):
        cluster.now += DAY_SECONDS
        await accountant.close(Archive(cluster.server, "dibs"))
    assert await hours(cluster) == {15: 64, 16: 32}
    cluster.now += 89 * DAY_SECONDS
    assert await hours(cluster) == {16: 32}


@in_loop
async def test_the_report_ends_where_an_abandoned_lease_does(cluster):
    async with leading(cluster) as leader:
        await leader.flush()
    cluster.server.objects[names.LEASE] = {"spec": {"renewTime": instant(cluster.now + HOUR)}}
    cluster.now += 5 * DAY_SECONDS
    assert await hours(cluster) == {15: 4}


@in_loop
async def test_a_damaged_record_is_named_and_then_replaced(cluster):
    cluster.server.objects[PRESENT] = {"data": {ENTRY: "{"}}
    with pytest.raises(Failure, match="ConfigMap dibs/dibs-accounting cannot be read"):
        await hours(cluster)
    async with leading(cluster) as leader:
        cluster.now += HOUR
        await leader.flush()
    assert await hours(cluster) == {15: 4}


@pytest.mark.parametrize("with_present", [True, False])
def test_deleted_records_are_made_again_with_the_days_of_earlier_leaders(cluster, monkeypatch, with_present):
    monkeypatch.setattr(accountant, "EXISTS_SECONDS", 0, raising=False)
    server = cluster.server

    async def lose_and_restart():
        async with leading(cluster) as leader:
            cluster.now += 2 * DAY_SECONDS
            cluster.reserve("more", {"cpu": 1})
            await rest()
            await leader.flush()
        before, server.writes = dict(server.objects), []
        async with leading(cluster):
            assert (len(before), server.writes) == (3, [])
            server.objects = {} if with_present else {PRESENT: before[PRESENT]}
            await rest()
            assert server.objects == before
            assert len(server.writes) == 2 + with_present
        async with leading(cluster):
            assert await hours(cluster) == {15: 64, 16: 96, 17: 32}

    asyncio.run(lose_and_restart())


@in_loop
async def test_a_leader_that_stops_just_after_a_deletion_stores_the_record_first(cluster):
    async with leading(cluster) as leader:
        await leader.flush()
        cluster.now += HOUR
        cluster.server.objects.clear()
        await leader.flush()
    assert await hours(cluster) == {15: 4}


@in_loop
async def test_the_metrics_name_the_queue_and_the_namespace(cluster):
    lost = {"type": "Confirmed", "status": "False", "reason": "CapacityLost"}
    cluster.add(booking("b", namespace="team") | {"status": {"queue": "q", "conditions": [lost]}})
    behind = cluster.cache.bookings["b"].manifest_in("q")
    cluster.add(behind, reservation_set("night"), reservation_set("fits"))
    for uid in list(cluster.cache.sets):
        times = cluster.cache.bookings["b"].times
        cluster.cache.calendar.put(uid, Entry("", 0, times, {}, {}, (), lost=uid != "fits"))
    metrics = Metrics(cluster.cache, lambda: True)
    async with leading(cluster) as leader:
        metrics.rates = leader.rates
        await metrics.count()
    samples = (each for family in metrics.collect() for each in family.samples if "namespace" in each.labels)
    assert {(each.name, *each.labels.values()): each.value for each in samples} == {
        ("dibs_namespace_reserved_resources", *CPU[:3]): 4,
        ("dibs_namespace_used_resources", *CPU[:3]): 1,
        ("dibs_namespace_lent_resources", *CPU[:3]): 0,
        ("dibs_namespace_idle_resources", *CPU[:3]): 3,
        ("dibs_namespace_borrowed_resources", *CPU[:3]): 0,
        ("dibs_bookings", "q", "team", "False", "CapacityLost"): 1,
        ("dibs_capacity_lost", "q", "team", "Booking", "b"): 1,
        ("dibs_capacity_lost", "", "default", "ReservationSet", "night"): 1,
    }


@in_loop
async def test_devices_count_under_their_nodes_model_and_the_metrics_add_the_models_up(cluster):
    gpus, metrics = CPU._replace(resource="nvidia.com/gpu"), Metrics(cluster.cache, lambda: True)
    for name in ("n2", "n3"):
        cluster.add(node(name, {gpus.resource: "8"}))
    cluster.patch("n2", metadata={"labels": {names.GPU_MODEL_LABEL: "A100"}})
    cluster.reserve("one", {gpus.resource: 1}, on="n3").reserve("two", {gpus.resource: 2}, on="n2")
    async with leading(cluster) as leader:
        cluster.patch("n3", metadata={"labels": {names.GPU_MODEL_LABEL: "H100"}})
        await rest()
        reserved = {key: usage.reserved for key, usage in leader.rates().items()}
        assert reserved == {CPU: 4, gpus._replace(model="H100"): 1, gpus._replace(model="A100"): 2}
        metrics.rates = leader.rates
        await metrics.count()
    (family,) = (family for family in metrics.collect() if family.name == "dibs_namespace_reserved_resources")
    assert sorted((*each.labels.values(), each.value) for each in family.samples) == [
        (*CPU[:3], 4),
        (*gpus[:3], 3),
    ]


async def backed_up(cluster):
    """The records at 08:00 on the 16th, when 64 and 32 core-hours are counted. The cluster then has none."""
    async with leading(cluster) as leader:
        cluster.now += DAY_SECONDS
        await leader.flush()
    backup, cluster.server.objects = cluster.server.objects, {}
    return backup


@in_loop
async def test_a_backup_that_comes_while_dibs_runs_is_added_once(cluster):
    backup = await backed_up(cluster)
    cluster.now += HOUR
    async with leading(cluster) as leader:
        await leader.flush()
        for counted in (40, 44):
            cluster.now += HOUR
            cluster.server.objects |= backup
            await leader.flush()
            assert await hours(cluster) == {15: 64, 16: counted}
    async with leading(cluster) as leader:
        cluster.server.objects |= backup
        await leader.flush()
    assert await hours(cluster) == {15: 64, 16: 44}


@in_loop
async def test_a_backup_that_comes_days_late_joins_the_days_that_are_stored(cluster):
    backup = await backed_up(cluster)
    async with leading(cluster) as leader:
        cluster.now += 2 * DAY_SECONDS
        await leader.flush()
        cluster.server.objects |= backup
        await leader.flush()
    assert await hours(cluster) == {15: 64, 16: 96, 17: 96, 18: 32}


@in_loop
async def test_a_backup_that_comes_before_anything_is_reserved_is_not_written_over(cluster):
    backup = await backed_up(cluster)
    cluster.delete("r-hold")
    cluster.delete("r")
    async with leading(cluster) as leader:
        cluster.server.objects |= backup
        cluster.reserve("new", {"cpu": 1})
        await rest()
        cluster.now += HOUR
        await leader.flush()
    assert await hours(cluster) == {15: 64, 16: 33}


@in_loop
async def test_a_standby_that_stops_takes_the_leaders_record_for_no_backup(cluster):
    cluster.server.objects, cluster.server.writes = await backed_up(cluster), []
    await accountant.Accountant(cluster.cache, Archive(cluster.server, "dibs")).flush()
    assert cluster.server.writes == []


@pytest.fixture
def started(monkeypatch):
    """A cluster in which a window has just started on time."""
    teams = Teams(1)
    teams.server = Server()
    monkeypatch.setattr(time, "time", lambda: teams.now)
    monkeypatch.setattr(accountant, "PAUSE_SECONDS", 60)
    teams.ask(book("x", 8, 0, 100))
    return teams


async def starts(cluster):
    """The starts of team a, by the day of the month."""
    read = await reading.read(
        Connection(cluster.server, ""), period.days("90d", "today", cluster.now), "dibs"
    )
    return {day.day: counts[Account("a", "a")] for day, counts in read.starts.items() if counts}


def test_a_start_counts_once_whether_or_not_a_killed_leader_had_stored_it(started):
    metrics = Metrics(started.cache, lambda: True)

    async def lead_three_times():
        for stores in (False, True, True):
            async with leading(started, metrics.note_starts) as leader:
                if stores:
                    started.now += DAY_SECONDS
                    await leader.flush()
        return await starts(started)

    assert asyncio.run(lead_three_times()) == {15: Starts(on_time=1)}
    labels = {"queue": "a", "namespace": "a", "outcome": "on_time"}
    assert metrics.registry.get_sample_value("dibs_window_starts_total", labels) == 1


def test_the_starts_of_a_backup_are_added(started):
    async def restore():
        backup = await backed_up(started)
        started.delete("x")
        async with leading(started) as leader:
            started.server.objects |= backup
            await leader.flush()
        return await starts(started)

    assert asyncio.run(restore()) == {15: Starts(on_time=1)}


def test_a_record_without_starts_is_continued(started):
    earlier = {
        "since": instant(started.now - HOUR),
        "rates": [[*CPU[:3], 4, 1]],
        "totals": [[*CPU[:3], HOUR, 0]],
    }
    started.server.objects[PRESENT] = {"data": {ENTRY: json.dumps(earlier)}}

    async def upgrade():
        async with leading(started) as leader:
            await leader.flush()
        return await hours(started), await starts(started)

    assert asyncio.run(upgrade()) == ({15: 5}, {15: Starts(on_time=1)})
