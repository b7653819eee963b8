"""What the real API server accepts and refuses as a ReservationSet or a ReservationQueue."""

import json

import pytest
import yaml

from dibs.api.reservation_set import ReservationSet
from dibs.model import sets
from dibs.sandbox.errors import ApiError
from tests.builders import queue, reservation_set, task
from tests.harness.expect import Expect

pytestmark = pytest.mark.usefixtures("no_cluster")


def cron(text="0 2 * * *", zone="UTC", duration="1h", **more):
    return {"schedule": {"cron": text, "timeZone": zone, "duration": duration, **more}}


ACCEPTED = [
    cron("*/15 9-17 1,15 JAN-jun mon-fri", "America/Argentina/Buenos_Aires"),
    *map(cron, [" @daily ", "@midnight", "@annually", "0 0 ? * 5-7", "0 0 */2 * mon", "*/120 ? ?/1 ? 01"]),
    yaml.safe_load("{schedule: {startsAt: '2030-01-01T02:00:00+01:00', duration: 90m, leadTime: 0}, ttl: 0}"),
    cron(startsAt="2030-01-01T00:00:00Z", skip=["2030-03-19", "2030-03-20 02:00", "2030-03-21T02:00:00Z"]),
    cron(skip=["2030-03-18/2030-03-22", "2030-04-01T02:00:00.000+02:00 .. 2030-04-05"]),
    {"tasks": [task("a", 2, app="a"), task("b", 0, app="b")], "owners": None, "minAvailable": 2},
]
REFUSED = [
    ({"tasks": []}, "spec.tasks"),
    ({"tasks": [task("a"), task("a")]}, "Duplicate"),
    ({"tasks": [task("Big")]}, "spec.tasks[0].name"),
    ({"tasks": [task("a", -1)]}, "spec.tasks[0].replicas"),
    ({"tasks": [task("a", 1, {"cpu": "two"})]}, "requests.cpu"),
    ({"owners": None}, "spec.owners"),
    ({"minAvailable": 2}, "spec.minAvailable"),
    ({"tasks": [task("a"), task("b")], "replicas": 3}, "spec.replicas"),
    ({"replenish": True, "allocateOnce": False}, "spec.replenish"),
    ({"assemblyTimeout": "2 weeks"}, "spec.assemblyTimeout"),
    ({"schedule": {"duration": "1h"}}, "needs startsAt or cron"),
    (
        {"schedule": {"startsAt": "2030-01-01T00:00:00Z", "duration": "1h", "skip": ["2030-01-01"]}},
        "only with",
    ),
    (cron(skip=["19.3.2030"]), "must be a date such as"),
    (cron(skip=["2030-03-19"] * 101), "spec.schedule.skip"),
    (cron("0 24 * * *"), "spec.schedule.cron"),
    (cron("0 0 2 * * *"), "spec.schedule.cron"),
    (cron("@every 6h"), "In place of @every"),
    (cron("CRON_TZ=UTC 0 2 * * *"), "set timeZone"),
    (cron(zone="Mars/Olympus"), "spec.schedule.timeZone"),
    (cron(zone=None), "spec.schedule.timeZone"),
    (cron(duration="0s"), "spec.schedule.duration"),
]


def test_what_is_accepted_is_read_without_a_flaw(crd_only):
    for number, spec in enumerate(ACCEPTED):
        stored = crd_only.create(reservation_set(f"s{number}", **spec))
        ReservationSet.model_validate(stored)
        assert sets.parse(stored).spec_error == ""


@pytest.mark.parametrize(
    ("manifest", "saying"),
    [
        *((reservation_set("s", **spec), saying) for spec, saying in REFUSED),
        (reservation_set("s" * 64), "63 characters"),
        (queue("q", parent="q"), "spec.parent"),
        (queue("q", {"cpu": "-1"}), "spec.limit"),
        (queue("q", {"memory": "4 GB"}), "spec.limit"),
    ],
)
def test_an_invalid_spec_is_refused_by_name(crd_only, manifest, saying):
    assert saying in Expect(crd_only).refusal(manifest)


def test_only_a_set_of_one_task_scales_and_its_task_cannot_then_be_edited_in_vain(crd_only):
    crd_only.apply(reservation_set("one"), reservation_set("two", task("a"), task("b")))
    crd_only.kubectl("scale", "rsvset/one", "--replicas=3")
    edit = json.dumps(reservation_set("one", task("work", 2)))
    assert "was scaled" in crd_only.kubectl("apply", "-f-", stdin=edit, check=False).stderr
    with pytest.raises(ApiError, match="one task"):
        crd_only.patch("ReservationSet", "two", {"spec": {"replicas": 3}}, subresource="scale")
