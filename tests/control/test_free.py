"""What the leader publishes of the free amount, and when it writes."""

import asyncio
import random
from contextlib import suppress

import pytest

from dibs.cluster.client import ApiError, Client
from dibs.cluster.pacing import Pace
from dibs.control.bookings import free as publisher
from dibs.model import schedules
from dibs.model.bookings.calendar import Entry, Stretch
from dibs.model.bookings.outlook import HOUR, Outlook
from dibs.model.schedules import DAY, Schedule, Times
from dibs.scheduling.calendar import free
from dibs.scheduling.capacity import outages
from tests.fake.cluster import START, FakeCluster, maintenance, node

GPU = "nvidia.com/gpu"


def cluster_of(count):
    return FakeCluster(*(node(f"n{number}", {GPU: "8"}) for number in range(count)))


def confirm(cluster, key, schedule, on="n0", gpus=8):
    amount = {GPU: gpus * 1000}
    stretch = Stretch(Times(schedule), {on: amount})
    cluster.cache.calendar.put(key, Entry("secret", 0, stretch.times, amount, stretch.on_nodes, (stretch,)))


def once(start, seconds, lead=0):
    return Schedule(seconds, lead, starts_at=START + start)


def recurring(cron, duration):
    return schedules.parse(
        {"cron": cron, "timeZone": "Europe/Berlin", "duration": duration, "leadTime": "0s"}
    )


def exact(cluster, now=START):
    return asyncio.run(publisher.add_up(cluster.cache, now))


def gpus(outlook, now=START):
    return [(at - START, outlook.named(left)[GPU] // 1000) for at, left in outlook.between(now, 2 * START)]


def writes(cluster, times):
    stored, found = None, []
    for now in times:
        if wanted := free.to_publish(stored, exact(cluster, now)):
            stored = Outlook.model_validate_json(wanted.model_dump_json(exclude_none=True))
            found.append(now)
    return found


def test_it_is_what_ready_nodes_have_less_windows_lead_times_and_holds():
    cluster = cluster_of(3).reserve("secret", {GPU: 2}, on="n2", ttl="1h")
    confirm(cluster, "secret-a", once(1000, 500, lead=100))
    confirm(cluster, "secret-b", once(1500, 500), on="n1")
    found = exact(cluster)
    assert gpus(found) == [(0, 22), (900, 14), (2000, 22), (3600, 24)]
    assert (found.capacity[GPU], found.until) == (24_000, None)
    assert "secret" not in found.model_dump_json()


@pytest.mark.parametrize("trouble", [{"spec": {"unschedulable": True}}, {"status": {"conditions": []}}])
def test_trouble_counts_for_as_long_as_it_does_for_a_request(trouble):
    cluster = cluster_of(2)
    cluster.patch("n1", **trouble)
    cluster.add(maintenance("m", "n1", start=START + 3 * DAY, duration="24h"))
    outlook, near = exact(cluster), outages.near_until(START) - START
    assert gpus(outlook) == [(0, 8), (near, 16), (3 * DAY, 8), (4 * DAY, 16)]
    assert gpus(outlook.down) == [(0, 0), (3 * DAY, 8), (4 * DAY, 0)]
    assert len(writes(cluster, range(START, START + 3 * HOUR, 600))) == 3


def test_time_alone_costs_no_write_but_a_change_does():
    cluster = cluster_of(2).reserve("endless", {GPU: 2}, on="n1", ttl="0")
    confirm(cluster, "a", once(DAY, HOUR))
    assert writes(cluster, range(START, START + 100 * DAY, DAY // 2)) == [START]

    stored = exact(cluster)
    cluster.cache.calendar.put("a", None)
    assert free.to_publish(stored, exact(cluster, START + 2 * DAY)) is None
    assert gpus(free.to_publish(stored, exact(cluster))) == [(0, 14)]


@pytest.mark.parametrize("schedule", [recurring("0 2 * * *", "2h"), once(200 * DAY, HOUR)])
def test_what_goes_on_beyond_its_end_costs_a_write_a_week(schedule):
    cluster = cluster_of(1)
    confirm(cluster, "a", schedule)
    assert len(writes(cluster, range(START, START + 28 * DAY, 5 * HOUR))) == 4


def test_an_hourly_schedule_costs_no_more():
    cluster = cluster_of(1)
    confirm(cluster, "a", recurring("10 * * * *", "20m"))
    assert len(writes(cluster, range(START, START + 10 * DAY, 7 * HOUR + 601))) == 2


class ConfigMap:
    """A client that serves only this."""

    def __init__(self):
        self.data, self.writes, self.reads = {}, 0, asyncio.Queue()

    async def get(self, path):
        self.reads.put_nowait(path)
        return {"data": self.data}

    find = get

    async def patch(self, path, body):
        self.data, self.writes = body["data"], self.writes + 1


def test_a_new_leader_writes_nothing_and_constant_changes_are_written_at_a_bounded_rate(monkeypatch):
    monkeypatch.setattr(publisher, "REST_SECONDS", 0)
    cluster, client = cluster_of(1), ConfigMap()

    async def lead(changes):
        synced, client.reads = asyncio.Event(), asyncio.Queue()
        synced.set()
        task = asyncio.create_task(publisher.FreePublisher(client, cluster.cache, synced).run())
        await client.reads.get()
        with suppress(TimeoutError):
            for number in range(changes):
                cluster.add(node(f"new-{number}"))
                await asyncio.wait_for(client.reads.get(), 1)
        task.cancel()
        return client.writes

    assert [asyncio.run(lead(0)), asyncio.run(lead(0))] == [1, 1]
    assert 2 < asyncio.run(lead(100)) <= publisher.WRITES_A_MINUTE + 2


class Public(Client):
    """The namespace kube-public, with objects by name."""

    def __init__(self, **objects):
        self.objects, self.written = objects, asyncio.Queue()

    async def call(self, method, path, body=None, *_, **__):
        name = body["metadata"]["name"] if method == "POST" else path.rpartition("/")[2]
        if method != "POST" and name not in self.objects:
            raise ApiError(404, "not found")
        if body:
            self.objects[name] = {**self.objects.get(name, {}), **body}
            self.written.put_nowait(self.objects[name])
        return self.objects[name]


def test_a_deleted_config_map_is_made_again_as_a_part_of_the_release(monkeypatch):
    monkeypatch.setattr(publisher, "REST_SECONDS", 0)
    monkeypatch.setattr(publisher, "EXISTS_SECONDS", 0.01, raising=False)
    labels, release = {"app.kubernetes.io/managed-by": "Helm"}, {"meta.helm.sh/release-name": "mine"}
    role = {"metadata": {"labels": {**labels, "helm.sh/chart": "dibs-1"}, "annotations": release}}

    async def delete():
        client, synced = Public(**{"dibs-calendar": {}, "dibs-calendar-writer": role}), asyncio.Event()
        synced.set()
        task = asyncio.create_task(publisher.FreePublisher(client, cluster_of(1).cache, synced).run())
        await client.written.get()
        del client.objects["dibs-calendar"]
        made = await asyncio.wait_for(client.written.get(), 10)
        task.cancel()
        return made

    made = asyncio.run(delete())
    assert made["metadata"] == {"name": "dibs-calendar", "labels": labels, "annotations": release}
    assert Outlook.model_validate_json(made["data"][publisher.KEY]).capacity[GPU] == 8000


def test_10000_bookings_on_5000_nodes_neither_stall_the_loop_nor_make_it_large_or_too_hopeful():
    cluster, chance = cluster_of(5000), random.Random(1)
    for number in range(10_000):
        schedule = once(chance.randrange(60 * DAY), chance.randrange(1, DAY))
        confirm(cluster, str(number), schedule, f"n{number % 5000}", gpus=4)

    class CountedPace(Pace):
        chances = 0

        async def keep(self):
            self.chances += 1

    whole = asyncio.run(publisher.add_up(cluster.cache, START, pace := CountedPace()))
    published = free.to_publish(None, whole)
    # Other tasks have a chance after each node, each node's part of the time, each booking and each step.
    assert pace.chances >= 5000 + 5000 + 10_000 + len(whole.steps)
    assert len(whole.steps) > 19_000 and len(published.steps) <= free.EXACT_STEPS + free.AHEAD // HOUR + 1
    assert all(published.between(at, at + 1)[0][1][-1] <= left[-1] for at, left in whole.steps[::20])
    assert free.to_publish(published, whole) is None


def test_it_stops_when_the_lease_is_lost_just_as_something_changes(monkeypatch):
    monkeypatch.setattr(publisher, "REST_SECONDS", 0)
    monkeypatch.setattr(publisher, "REST_FACTOR", 0)

    async def stops_after(rounds):
        cluster, client, synced = cluster_of(1), ConfigMap(), asyncio.Event()
        client.reads = asyncio.Queue()
        synced.set()
        task = asyncio.create_task(publisher.FreePublisher(client, cluster.cache, synced).run())
        for _ in range(20):
            await asyncio.sleep(0)
        cluster.add(node("new"))
        for _ in range(rounds):
            await asyncio.sleep(0)
        task.cancel()
        return bool((await asyncio.wait([task], timeout=1))[0])

    assert [asyncio.run(stops_after(rounds)) for rounds in range(4)] == [True] * 4
