"""Many teams book at once, and the leader is killed in the middle."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from tests.harness.booking_teams import GPU, soon
from tests.harness.expect import at_once
from tests.harness.overbooking import overbooked
from tests.harness.waiting import until

HOUR, LIMIT = 3600, 24


def confirmation(stored):
    return json.loads(stored["metadata"]["annotations"]["dibs.dev/confirmation"])


def confirmed(stored):
    schedule, (task,) = stored["spec"]["schedule"], stored["spec"]["tasks"]
    start = datetime.fromisoformat(schedule["startsAt"]).timestamp()
    lead = confirmation(stored).get("lead", int(schedule["leadTime"][:-1]))
    span = start - lead, start + int(schedule["duration"][:-1])
    return stored, [span], int(task["template"]["spec"]["containers"][0]["resources"]["requests"][GPU])


def test_fifty_at_once_never_get_more_than_fits(kube, teams):
    names, rng, day = ["vision", "speech", "search"], random.Random(15), soon(24 * HOUR)
    teams.set_up(4, *names, limit=LIMIT)
    asked = []
    for number in range(50):
        each, when = rng.choice([2, 4, 8]), (day + rng.randrange(12) * HOUR, rng.randint(1, 4) * HOUR)
        size = each * rng.randint(1, 3)
        asked.append(teams.manifest(rng.choice(names), f"b{number}", size, *when, rng.choice([0, 600]), each))

    def booked():
        return {each["metadata"]["labels"]["dibs.dev/booking"]: each for each in kube.list("ReservationSet")}

    with ThreadPoolExecutor(1) as pool:
        creating = pool.submit(at_once, kube.create, asked)
        until(lambda: len(booked()) > 2, "the first are confirmed")
        kube.operator.kill()
        creating.result()
    before = booked()
    kube.operator.start()

    answers = {
        m["metadata"]["name"]: teams.answer(m["metadata"]["namespace"], m["metadata"]["name"]) for m in asked
    }
    yes, after = {name for name, said in answers.items() if said["status"] == "True"}, booked()
    assert yes == after.keys() and before.keys() < yes and len(yes) < 45
    assert all(confirmation(before[name])["since"] == confirmation(after[name])["since"] for name in before)
    nodes = {f"n{number}": 8 for number in range(1, 5)}
    assert overbooked([*map(confirmed, after.values())], nodes, dict.fromkeys(names, LIMIT)) == []
