"""Restoring a backup, replacing a booking, and the admission policy that guards both."""

import json

import pytest

from dibs.api import names
from dibs.model.custom_resource import instant
from tests.harness.booking_teams import soon
from tests.harness.expect import HOLDS
from tests.harness.waiting import until

HOUR = 3600
# What Velero's resetMetadata removes.
RESET = ("uid", "resourceVersion", "generation", "creationTimestamp", "ownerReferences")


def note(kube, team, name):
    return kube.get("Booking", name, team)["metadata"].get("annotations", {}).get(names.PLACE_IN_LINE, "")


def as_velero_restores(item):
    metadata = {key: value for key, value in item["metadata"].items() if key not in RESET}
    spec = {key: value for key, value in item["spec"].items() if key not in ("nodeName", "priority")}
    return {"apiVersion": item["apiVersion"], "kind": item["kind"], "metadata": metadata, "spec": spec}


def lose(kube):
    for kind in ("bookings", "rsvq"):
        kube.kubectl("delete", kind, "--all", "-A")
    until(lambda: not (kube.list("Reservation") or kube.list("Pod", HOLDS)), "nothing is left")


@pytest.mark.parametrize("tool", ["kubectl", "velero"])
def test_a_restore_gives_the_same_team_the_same_room(kube, teams, tool):
    teams.set_up(2, "vision", "search")
    teams.book("vision", "paper", 16, soon(0), HOUR, allocateOnce=False)
    teams.answer("vision", "paper", "Available", "Ready")
    assert teams.book("search", "late", 8, soon(0), HOUR)["reason"] == "NoRoom"
    until(lambda: "confirmedAt" in note(kube, "vision", "paper") and note(kube, "search", "late"), "notes")
    backup = kube.kubectl("get", "bookings,rsvq,rsvset,rsv", "-A", "-ojson").stdout
    holds = [pod for pod in kube.list("Pod", HOLDS) if names.MIRROR not in pod["metadata"]["annotations"]]
    lose(kube)

    if tool == "kubectl":
        kube.kubectl("apply", "-f-", stdin=backup)
    else:
        kube.operator.kill()
        for item in [
            *({"apiVersion": "v1", "kind": "Pod", **pod} for pod in holds),
            *json.loads(backup)["items"],
        ]:
            kube.create(as_velero_restores(item))
        kube.operator.start()

    teams.answer("vision", "paper", "Available", "Ready")
    teams.answer("search", "late", "NoRoom")
    until(lambda: len(kube.list("ReservationSet")) == 1, "the set of the backup has gone")
    for team, name in (("search", "late"), ("vision", "paper")):
        kube.delete("Booking", name, team)
    until(lambda: not kube.list("Pod", HOLDS), "no member holds anything")


def test_a_team_cannot_forge_its_place_in_line(kube, teams):
    teams.set_up(1, "vision")
    teams.book("vision", "paper", 8, soon(HOUR), HOUR)
    until(lambda: "confirmedAt" in note(kube, "vision", "paper"), "it has its whole note")
    true = note(kube, "vision", "paper")
    forged = f'vision/paper {{"askedAt":"{instant(1)}"}}'
    refused = teams.run(
        "vision", "annotate", "--overwrite", "booking/paper", f"{names.PLACE_IN_LINE}={forged}"
    )
    assert "only dibs and administrators" in refused.stderr
    assert teams.run("vision", "annotate", "booking/paper", f"{names.PLACE_IN_LINE}-").returncode == 0
    until(lambda: note(kube, "vision", "paper") == true, "the note is back")

    copy = as_velero_restores(kube.get("Booking", "paper", "vision"))
    kube.delete("Booking", "paper", "vision")
    assert "only dibs and administrators" in teams.run("vision", "create", "-f-", manifest=copy).stderr
    copy["metadata"]["name"] = "copy"
    teams.apply("vision", copy)
    teams.answer("vision", "copy", "Confirmed")
    assert "placeInLine" not in teams.status("vision", "copy")


def test_only_who_may_delete_a_booking_replaces_it(kube, teams, terminal):
    teams.set_up(1, "vision", "speech", "search")
    teams.book("vision", "paper", 8, soon(0), HOUR, allocateOnce=False)
    teams.answer("vision", "paper", "Available", "Ready")
    assert teams.book("search", "late", 8, soon(0), HOUR)["reason"] == "NoRoom"
    urgent = "dibs book -n speech --gpus 8 --for 30m --name urgent --replace"
    drafted = json.loads(terminal.out(f"{urgent} vision/paper --dry-run -o json"))
    assert "you may not delete" in teams.run("speech", "create", "-f-", manifest=drafted).stderr
    later = teams.run("search", "annotate", "booking/late", f"{names.REPLACES_BOOKING}=search/other")
    assert "only on a new Booking" in later.stderr
    assert "there is no booking" in terminal.run(f"{urgent} vision/typo").stderr

    assert "booking/urgent confirmed" in terminal.out(f"{urgent} vision/paper")
    teams.answer("speech", "urgent", "Available", "Ready")
    assert "urgent request" in teams.answer("vision", "paper", "CapacityLost")["message"]
    kube.delete("Booking", "urgent", "speech")
    teams.answer("vision", "paper", "Available", "Ready")
