"""What the release with Bookings has confirmed, with its own code, is kept by today's."""

import json

import pytest

from tests.builders import booking, claim_template, claiming, device_request, reservation_set, task
from tests.harness.booking_teams import GPU, soon
from tests.harness.expect import condition
from tests.harness.history import RELEASE_WITH_BOOKINGS, export
from tests.harness.waiting import until

DAY = 86400


def confirmations(kube):
    stored = (rsvset["metadata"] for rsvset in kube.list("ReservationSet"))
    return {meta["name"]: json.loads(meta["annotations"]["dibs.dev/confirmation"]) for meta in stored}


@pytest.mark.slow
def test_an_upgrade_keeps_every_confirmation_with_its_nodes_and_its_place(
    kube, expect, gpus, teams, tmp_path
):
    kube.operator.stop()
    kube.operator.start(env={"PYTHONPATH": str(export(RELEASE_WITH_BOOKINGS, tmp_path) / "operator")})
    teams.set_up(3, "vision", "speech")
    gpus.add_node("dra", 4)
    later = teams.manifest("vision", "any", 8, soon(3 * DAY), 3600)["spec"]["schedule"]
    nightly = {"cron": "0 1 * * *", "timeZone": "Europe/Berlin", "duration": "24h"}
    high = device_request(2, "device.attributes['gpu.example.com'].index >= 2")
    kube.create(claim_template("high", high, namespace="vision"))
    kube.create(reservation_set("plain", task("work", 1, {GPU: 8}), schedule=later))
    for name, work, schedule in (
        ("always", task("work", 1, {GPU: 8}), nightly),
        ("later", task("work", 1, {GPU: 8}), later),
        ("devices", task(template=claiming("high")), later),
    ):
        teams.apply("vision", booking(name, work, namespace="vision", schedule=schedule))
        teams.answer("vision", name, "Confirmed")
    assert teams.book("speech", "open", 8, soon(0), 3600)["status"] == "True"
    assert teams.book("speech", "waits", 8, soon(3 * DAY), 3600)["reason"] == "NoRoom"
    until(lambda: condition(kube.get("ReservationSet", "plain"), "Confirmed"), "the plain set has an answer")
    until(lambda: teams.status("speech", "open").get("available"), "the open window is held")
    before = confirmations(kube)
    assert len(before) == 5 and not any("checked" in stored for stored in before.values())

    kube.operator.stop()
    kube.operator.start()
    until(lambda: teams.status("vision", "always").get("confirmedUntil"), "a year of it is checked")
    until(lambda: "spec" in confirmations(kube)["plain"], "the plain set is rechecked")
    assert teams.book("speech", "new", 8, soon(3 * DAY), 3600)["reason"] == "NoRoom"

    def promised(stored):
        return {name: (each["since"], each["nodes"], each["lost"]) for name, each in stored.items()}

    assert promised(confirmations(kube)) == promised(before)
    said = {
        each["metadata"]["name"]: condition(each, "Confirmed")["reason"]
        for each in kube.list("Booking", "vision")
    }
    assert said == dict.fromkeys(("always", "later", "devices"), "Confirmed")
    assert teams.answer("speech", "waits")["reason"] == "NoRoom"
    teams.submit("speech", "owner")
    expect.runs("owner", "speech")
