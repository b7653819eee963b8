"""What the leader publishes for each GPU model, and of who holds a slot."""

import asyncio
import random
import re

import pytest

from dibs.api import names
from dibs.control.bookings import free as publisher
from dibs.model.bookings.outlook import Outlook, distinct
from dibs.model.schedules import DAY
from dibs.scheduling.calendar import free, holders
from tests.fake.bookings import GPU, HOUR, book, cron, gpu_node
from tests.fake.cluster import START, maintenance
from tests.fake.models import mixed, on, published

LABEL = names.GPU_MODEL_LABEL


def gpus(outlook):
    steps = outlook.between(START, START + DAY)
    return [((at - START) // HOUR, outlook.named(left)[GPU] // 1000) for at, left in steps]


def slots(outlook):
    return {(each.namespace, each.name) for each in outlook.holders.bookings} if outlook.holders else set()


def test_each_model_has_its_own_capacity_bookings_pods_and_maintenance():
    teams = mixed()
    teams.add(gpu_node("plain"), gpu_node("no-gpus", 0, labels={LABEL: "gone"}))
    teams.add(maintenance("m", "h1", start=START + 10 * HOUR, duration="2h"))
    teams.run("stays", on="a2", count=2)
    assert teams.ask(book("x", 8, 2, 3, template=on("H100")))[0] == "True"
    outlook = published(teams)
    a100, h100 = outlook.models.values()
    assert list(outlook.models) == ["A100", "H100"] and outlook.capacity[GPU] == 32_000
    assert (a100.capacity, h100.capacity) == ({GPU: 16_000}, {GPU: 8000})
    assert (gpus(a100), gpus(a100.firm), a100.down) == ([(0, 16)], [(0, 14)], None)
    assert (gpus(h100), h100.firm) == ([(0, 8), (2, 0), (5, 8), (10, 0), (12, 8)], None)
    assert gpus(h100.down) == [(0, 0), (10, 8), (12, 0)]
    assert gpus(outlook) == [(0, 32), (2, 24), (5, 32), (10, 24), (12, 32)]


def test_a_request_gets_what_is_free_of_a_model_and_more_if_a_booking_for_any_model_can_move():
    teams = mixed()
    teams.ask(book("any", 8, 2, 3))
    (node,) = teams.nodes_of("any")
    model = teams.cache.nodes[node].gpu_model
    part = published(teams).models[model]
    whole = part.capacity[GPU] // 1000
    assert gpus(part) == [(0, whole), (2, whole - 8), (5, whole)]
    assert teams.ask(book("all", whole, 2, 3, team="b", template=on(model)))[0] == "True"
    assert sorted(gpus(part)[1][1] for part in published(teams).models.values()) in ([0, 0], [0, 8])


def test_a_new_label_or_model_is_written_although_the_whole_is_the_same():
    teams = mixed()
    stored = published(teams)
    teams.patch("a2", metadata={"labels": {LABEL: "H100"}})
    assert published(teams, stored).models["H100"].capacity == {GPU: 16_000}
    other = published(mixed(gpu_model_label=names.HOSTNAME), stored)
    assert (other.model_label, list(other.models)) == (names.HOSTNAME, ["a1", "a2", "h1"])


@pytest.mark.parametrize(
    ("stated", "shown"),
    [
        ({}, ""),
        ({"a": True}, "a"),
        ({"all": True}, "ab"),
        ({"all": True, "b": False}, "a"),
        ({"all": True, "b": "not a boolean"}, "a"),
    ],
)
def test_only_the_queues_that_say_so_or_whose_parent_does_show_their_holders(stated, shown):
    teams = mixed()
    for team in "ab":
        teams.ask(book(f"secret-{team}", 8, 2, 3, team=team))
    assert teams.ask(book("secret-no", 80, 2, 3))[0] == "False"
    for queue, shows in stated.items():
        teams.patch(queue, spec={"showHolders": shows})
    outlook = published(teams)
    assert slots(outlook) == {(team, f"secret-{team}") for team in shown}
    assert set(re.findall(r"secret-(\w+)", outlook.as_text())) == set(shown)


@pytest.mark.parametrize("edit", [{"showHolders": False}, {"namespaces": ["other"]}])
@pytest.mark.parametrize("hours_later", [0, 9])
def test_names_vanish_when_the_queue_stops_showing_them_even_those_of_past_windows(edit, hours_later):
    teams = mixed(shown="ab")
    teams.ask(book("secret", 8, 2, 3))
    teams.ask(book("public", 8, 20, 3, team="b"))
    stored = published(teams)
    teams.patch("a", spec=edit)
    teams.now += hours_later * HOUR
    assert "secret" in stored.as_text() and slots(published(teams, stored)) == {("b", "public")}


def test_with_models_and_holders_time_alone_costs_a_write_a_week():
    teams, stored, writes = mixed(shown="a"), None, 0
    teams.ask(cron("nightly", "0 2 * * *", "2h"))
    for teams.now in range(START, START + 28 * DAY, 13 * HOUR):
        before, stored = stored, published(teams, stored)
        writes += stored is not before
    assert writes == 4 and len(stored.holders.bookings[0].windows) >= 56


def test_too_many_slots_are_cut_at_a_stated_time_and_the_earliest_stay(monkeypatch):
    monkeypatch.setattr(holders, "MOST_BYTES", 1000)
    teams = mixed(shown="a")
    for day in range(8):
        teams.ask(book(f"day-{day}", 8, 24 * day + 1, 1))
    stored = published(teams)
    count = len(stored.holders.bookings)
    assert 1 < count < 8 and len(stored.holders.model_dump_json()) <= 1050
    assert slots(stored) == {("a", f"day-{day}") for day in range(count)}
    assert stored.holders.until == START + count * DAY + HOUR
    assert published(teams, stored) is stored


@pytest.mark.parametrize(("models", "devices", "grain"), [(3, 1, HOUR), (12, 2, 6 * HOUR), (32, 10, DAY)])
def test_a_busy_cluster_with_many_models_fits_a_config_map_and_is_never_too_hopeful(models, devices, grain):
    chance = random.Random(1)

    def busy(width):
        times = range(START, START + free.AHEAD, 3000)
        steps = distinct([(at, (chance.randrange(10**7, 10**8),) * width) for at in times])
        capacity = {f"example.com/device-{number}": 10**8 for number in range(width)}
        part = Outlook.model_construct(capacity=capacity, steps=steps, until=START + free.AHEAD)
        return part.model_copy(update={"firm": part, "down": part.model_copy(update={"steps": steps[:500]})})

    exact = busy(devices + 2).model_copy(
        update={"models": dict.fromkeys(map(str, range(models)), busy(devices))}
    )
    wanted = free.to_publish(None, exact)
    assert len(wanted.as_text()) + holders.MOST_BYTES < 2**20 and len(wanted.models) == models
    short = wanted.models["0"]
    assert short.grain == grain
    assert all(short.between(at, at + 1)[0][1] <= left for at, left in exact.models["0"].steps)
    assert free.to_publish(wanted, exact) is None


def test_only_the_models_of_most_nodes_are_added_up(monkeypatch):
    monkeypatch.setattr(free, "MOST_MODELS", 1)
    outlook = asyncio.run(publisher.add_up(mixed().cache, START))
    assert (list(outlook.models), gpus(outlook)) == (["A100"], [(0, 24)])
