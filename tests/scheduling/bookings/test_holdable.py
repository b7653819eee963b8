"""What could not be held is refused when it is asked."""

import orjson
import pytest

from dibs.api import names
from dibs.cluster.client import UNREACHABLE, ApiError
from dibs.control.bookings import dry_run
from tests.builders import booking, claiming, reservation_set, task
from tests.fake.bookings import Teams, book, gpus, window
from tests.fake.cluster import thing

YES, REFUSED, INVALID = ("True", "Confirmed"), ("False", "HoldRefused"), ("False", "InvalidSpec")
MOUNTS = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
TOLERATES = {"tolerations": [{"key": "a", "operator": "Exists"}]}
DENIED = ApiError(403, "denied by a policy", reason="Forbidden")


class Admission:
    """Counts the dry runs of pods, and answers them with `errors` for as long as there are any."""

    def __init__(self, teams, *errors):
        self.count, self.errors, self.assumed, serve = 0, [*errors], [], teams.client.call

        async def call(method, path, body=None, kind="", query=None, **more):
            if path.endswith("/pods") and "dryRun" in (query or {}) and teams.cache.priority_classes:
                self.count += 1
                self.assumed.append(list(teams.cache.calendar.nodes))
                if self.errors:
                    raise self.errors.pop(0)
            return await serve(method, path, body, kind, query, **more)

        teams.add(thing("PriorityClass", f"{names.ASK_CLASS}0", value=0, preemptionPolicy="Never"))
        teams.client.call = call


def test_a_missing_claim_is_refused_until_it_exists_and_missed_when_it_goes():
    teams = Teams(1)
    assert teams.ask(book("x", 8, 5, 1, template=MOUNTS)) == INVALID
    assert "PersistentVolumeClaim a/data does not exist" in teams.says("x")
    for _ in range(2):
        teams.add(thing("PersistentVolumeClaim", "data", {"namespace": "a"}, spec={}))
        assert teams.answer("x") == YES
        teams.delete("data")
        assert teams.answer("x") == ("False", "CapacityLost")


def test_the_claim_of_an_ephemeral_volume_need_not_exist():
    volume = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}
    assert Teams(1).ask(book("x", 8, 5, 1, template={"volumes": [volume]})) == YES


def test_a_missing_claim_template_is_refused():
    teams = Teams(1)
    teams.cache.devices.templates.listed = True
    assert teams.ask(book("x", 8, 5, 1, template=claiming("gpus"))) == INVALID
    assert "ResourceClaimTemplate a/gpus does not exist" in teams.says("x")


def test_a_template_whose_pods_dibs_would_decline_is_refused():
    teams = Teams(1)
    teams.add(
        thing(
            "StorageClass",
            "old",
            provisioner="kubernetes.io/cinder",
            volumeBindingMode="WaitForFirstConsumer",
        ),
        thing("PersistentVolumeClaim", "data", {"namespace": "a"}, spec={"storageClassName": "old"}),
    )
    assert teams.ask(book("x", 8, 5, 1, template=MOUNTS)) == INVALID and "use a CSI driver" in teams.says("x")


def test_what_nodes_lend_is_booked_only_for_now():
    teams, lent = Teams(1), {"cpu": "kubernetes.io/batch-cpu", "memory": "kubernetes.io/batch-memory"}
    offer = orjson.dumps({"names": lent, "basis": "metrics", "pressure": []}).decode()
    teams.patch(
        "n1", metadata={"annotations": {names.LENDING: offer}}, status={"allocatable": {lent["cpu"]: "2000"}}
    )
    borrowing = task("work", 1, {lent["cpu"]: 1000})
    daily = {"cron": "0 9 * * *", "timeZone": "UTC", "duration": "1h"}
    for name, schedule in (("later", window(24, 1)), ("daily", daily)):
        assert teams.ask(booking(name, borrowing, namespace="a", schedule=schedule))[1] == "NotConfirmable"
    assert "batch-cpu, which nodes lend" in teams.says("later")
    teams.reach(24)
    assert teams.answer("later") == YES


def test_only_a_yes_for_a_new_template_costs_a_dry_run_during_which_its_room_is_kept():
    teams = Teams(2)
    admission = Admission(teams)
    assert teams.ask(book("too-big", 80, 5, 1))[1] == "NoRoom" and admission.count == 0
    assert (teams.ask(book("x", 8, 5, 1)), teams.ask(book("alike", 8, 9, 1))) == (YES, YES)
    assert admission.assumed == [["n1"]]
    teams.settle(dry_run.OUTCOME_SECONDS)
    teams.patch("x", spec={"schedule": {"duration": "2h"}})
    teams.delete("n1")
    teams.restart()
    assert teams.answer("x") == YES and teams.nodes_of("x") == {"n2": 1} and admission.count == 1
    teams.patch("x", spec={"tasks": [gpus(8, template=TOLERATES)]})
    assert teams.answer("x") == YES and admission.count == 2


def test_a_refused_ask_takes_no_room_and_is_tried_again():
    teams = Teams(1)
    admission = Admission(teams, DENIED)
    assert (teams.ask(book("x", 8, 5, 1)), teams.ask(book("alike", 8, 9, 1))) == (REFUSED, REFUSED)
    assert "denied by a policy" in teams.says("x") and admission.count == 1
    assert not teams.cache.calendar.entries
    teams.settle(dry_run.OUTCOME_SECONDS)
    assert (teams.answer("x"), teams.answer("alike")) == (YES, YES)


def test_a_refused_edit_leaves_a_booking_and_a_set_as_they_were():
    teams = Teams(2)
    admission = Admission(teams)
    assert teams.ask(book("x", 8, 5, 1)) == YES
    assert (
        teams.ask(reservation_set("plain", gpus(8), labels={names.QUEUE: "a"}, schedule=window(5, 1))) == YES
    )
    admission.errors = [DENIED] * 2
    for name in ("x", "plain"):
        teams.patch(name, spec={"tasks": [gpus(8, template=TOLERATES)]})
    assert (teams.answer("x"), teams.answer("plain")) == (("True", "EditRefused"),) * 2
    assert "denied by a policy" in teams.says("plain")


@pytest.mark.parametrize("error", [ApiError(UNREACHABLE, "down"), ApiError(500, "timed out", reason="")])
def test_a_passing_error_is_no_answer_and_the_request_keeps_its_turn(error):
    teams = Teams(1)
    Admission(teams, error)
    teams.add(book("older", 8, 5, 1), book("newer", 8, 5, 1, template=TOLERATES))
    with pytest.raises(ApiError):
        teams.settle()
    assert not teams.cache.calendar.refusals
    assert (teams.answer("older"), teams.answer("newer")) == (YES, ("False", "NoRoom"))


def test_a_template_that_always_meets_a_server_error_does_not_stall_the_rest():
    teams = Teams(1)
    Admission(teams, *[ApiError(500, "the webhook crashed", reason="")] * (dry_run.MOST_RETRIES + 1))
    teams.add(book("older", 8, 5, 1), book("newer", 8, 5, 1, template=TOLERATES))
    for _ in range(dry_run.MOST_RETRIES):
        with pytest.raises(ApiError):
            teams.settle()
    assert (teams.answer("older"), teams.answer("newer")) == (REFUSED, YES)
