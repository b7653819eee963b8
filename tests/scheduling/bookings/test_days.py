"""Random days of bookings, sets, reservations and batch pods: whatever is confirmed is whole at its start."""

import random

import pytest

from dibs.api import names
from tests.builders import pod, reservation, reservation_set
from tests.fake import simulation
from tests.fake.bookings import GPU, HOUR, Teams, book, gpus, window
from tests.fake.cluster import START


def happen(teams, rng, hour, name):
    each, start = rng.choice([2, 4, 8]), hour + rng.randint(1, 4)
    count, hours, lead = each * rng.randint(1, 3), rng.randint(1, 3), rng.choice(["0s", "1h"])
    kind = rng.choices(["book", "set", "reserve", "extend", "cancel", "restart"], [6, 1, 2, 2, 1, 1])[0]
    live = sorted(uid for uid, each in teams.cache.bookings.items() if each.live)
    if kind == "book" or not live:
        at_end, once = rng.choice(["Evict", "Evict", None]), rng.random() < 0.5
        spec = {"allocateOnce": once, "owners": [{"labelSelector": {"matchLabels": {"of": name}}}]}
        teams.add(book(name, count, start, hours, rng.choice("ab"), each, lead, at_end, **spec))
    elif kind == "set":
        members = gpus(count, each, template={"priority": 1})
        teams.add(reservation_set(name, members, schedule=window(start, hours, lead), assemblyTimeout="0s"))
    elif kind == "reserve":
        labels = rng.choice([{}, {names.QUEUE: "a"}])
        teams.add(reservation(name, {GPU: each}, expires=window(start, 1)["startsAt"], labels=labels))
    elif kind == "extend":
        teams.patch(rng.choice(live), spec={"schedule": {"duration": f"{rng.randint(1, 5)}h"}})
    elif kind == "cancel":
        teams.delete(rng.choice(live))
    else:
        teams.restart()


@pytest.mark.parametrize("seed", [6, 25, 30, 33])
def test_what_is_confirmed_is_whole_at_its_start(seed, monkeypatch):
    monkeypatch.setattr(simulation, "MOST_STEPS", 1000)
    rng, teams, whole = random.Random(seed), Teams(3, preemption_enabled=True), set()
    teams.patch("all", spec={"minNotice": "0s"})
    for hour in range(12):
        waiting = sum(not each.node and each.namespace == "batch" for each in teams.cache.pods.values())
        teams.add(*(pod(f"batch-{hour}-{n}", {GPU: 2}, namespace="batch") for n in range(6 - waiting)))
        teams.now = START + hour * HOUR
        for _ in range(4):
            teams.settle(2)
            teams.finish_leaving()
        for uid, each in list(teams.cache.sets.items()):
            if each.live and each.confirmed and each.status.started:
                here = [(p.name, p.node, p.requests) for p in teams.cache.pods.values() if p.node]
                assert not each.status.pending, f"hour {hour}, {each.name}: {each.message}, beside {here}"
                if uid not in whole and each.booking and rng.random() < 0.7:
                    size = each.tasks[0].member.template.requests[GPU] // 1000
                    assert teams.join(f"owner-{uid}", each.queue, size, labels={"of": each.booking})
                whole.add(uid)
        for name, each in list(teams.cache.pods.items()):
            if name.startswith("owner") and each.membership.end < teams.now - HOUR:
                teams.delete(name)
        for number in range(2):
            happen(teams, rng, hour, f"x{hour}-{number}")
            teams.settle()
    assert whole
