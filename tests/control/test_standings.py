"""From the accountant through a Standing to a team's report, in memory and on a virtual clock."""

import asyncio
import json
import time
from datetime import timedelta
from random import Random

import pytest

from dibs.api import names
from dibs.cli.connection import Connection
from dibs.cli.errors import Failure
from dibs.cli.report import hours, period, reading, view
from dibs.cli.ui import standing as endpoint
from dibs.cluster import accounting
from dibs.cluster import standings as stored_standings
from dibs.cluster.client import ApiError
from dibs.control import leader
from dibs.control.accounting import accountant, standings
from dibs.model.accounting import records
from tests import builders
from tests.fake.api_server import ApiServer, merged, stamp
from tests.fake.virtual_time import VirtualLoop
from tests.weeks import manifests, replica
from tests.weeks.control_plane import ControlPlane
from tests.weeks.manifests import GPU, thing
from tests.weeks.week import MONDAY
from tests.weeks.windows import DAY, HOUR

SYSTEM = names.RELEASE_NAMESPACE


class TeamClient(replica.MemoryClient):
    def __init__(self, server, namespace):
        super().__init__(server)
        self._own = f"/namespaces/{namespace}/"

    async def call(self, method, path, *arguments, **options):
        if self._own not in path:
            raise ApiError(403, "forbidden", reason="Forbidden")
        return await super().call(method, path, *arguments, **options)


class Lab:
    """A node of each model, and the teams vision and speech, whose queues have the parent lab."""

    def __init__(self):
        self.server, self.writes = ApiServer(time.time), []
        ControlPlane(self.server, Random(0))
        for raw in manifests.cluster(Random(0), host_ports=True):
            if raw["kind"] in ("Namespace", "PriorityClass"):
                self.server.apply(raw)
        for model in manifests.MODELS:
            self.server.apply(manifests.node(model, "east", model, 8))
        self.server.apply(builders.queue("lab", {GPU: "12"}, maxDuration="30d", maxAdvance="36h"))
        for team in ("vision", "speech"):
            self.server.apply(
                builders.queue(team, {GPU: "8"}, parent="lab", namespaces=[team], maxAdvance="9d")
            )
        self.server.watchers.append(self._note_write)
        self.dibs = replica.Replica(self.server, 0.01, gpu_model_label="model")

    def _note_write(self, plural, old, new):
        if plural == "standings":
            self.writes.append((new or old)["metadata"]["namespace"])

    async def restart(self):
        await self.dibs.kill()
        self.dibs = replica.Replica(self.server, 0.01, gpu_model_label="model")
        await asyncio.sleep(10)

    async def book(self, team, model, gpus, length="20d"):
        work = builders.task("work", 1, {GPU: gpus})
        work = merged(work, {"template": {"spec": {"nodeSelector": {"model": model}}}})
        schedule = {"startsAt": stamp(time.time()), "duration": length}
        self.server.apply(builders.booking(model, work, namespace=team, schedule=schedule))
        await asyncio.sleep(10)

    def standing(self, team):
        return self.server.find("standings", "dibs", team)

    def store_day(self, days_ago, *rows):
        """As a release without models has stored it."""
        day = records.day_of(MONDAY) - timedelta(days_ago)
        data = {accounting.ENTRY: json.dumps({"day": str(day), "totals": rows, "starts": []})}
        self.server.apply(thing("ConfigMap", accounting.name_of(day), SYSTEM, data=data))

    def user(self, team=None, namespace=None):
        client = TeamClient(self.server, team) if team else replica.MemoryClient(self.server)
        return Connection(client, namespace or team or "default")

    async def report(self, user, namespace=None):
        found = await reading.read(user, period.days("90d", "today", time.time()))
        return hours.report(found, None, namespace)


def in_lab(test):
    def run(monkeypatch, caplog):
        async def story():
            lab = Lab()
            await asyncio.sleep(10)
            try:
                await test(lab)
            finally:
                await lab.dibs.kill()

        monkeypatch.setattr(accountant, "EXISTS_SECONDS", HOUR)
        monkeypatch.setattr(standings, "RECHECK_SECONDS", HOUR)
        loop = VirtualLoop(MONDAY, 50_000)
        with replica.simulated(loop, Random(0)), pytest.MonkeyPatch.context() as patches:
            patches.setattr(leader, "Accountant", accountant.Accountant)
            patches.setattr(leader, "StandingPublisher", standings.StandingPublisher)
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(story())
        assert not [record for record in caplog.records if record.exc_info]

    return run


def gpu_hours(report):
    rows = (row for row in report["models"]["totals"] if row["resource"] == GPU)
    return {(row["namespace"], row["model"]): round(row["reservedHours"]) for row in rows}


@in_lab
async def test_a_team_sees_the_limits_that_bind_it_before_its_first_booking(lab):
    await lab.book("speech", "big", 4)
    assert view.render(await lab.report(lab.user("vision")), "#=.").plain.splitlines()[:8] == [
        "Limits of namespace vision, in queue vision",
        "",
        "LIMIT                                  VALUE                              TAKEN NOW",
        "example.com/gpu                        8                                  0",
        "example.com/gpu, shared in queue lab   12                                 4",
        "Longest booking                        30d",
        "Furthest ahead                         36h",
        "A booking may evict                    pods that came after the request",
    ]
    assert "speech" not in json.dumps(lab.standing("vision"))
    assert {raw["metadata"]["namespace"] for raw in lab.server.all("standings")} == {"vision", "speech"}


@in_lab
async def test_a_team_gets_the_administrators_figures_for_itself_by_model_and_days_at_rest_cost_no_write(lab):
    for team, model, gpus in (("vision", "big", 4), ("vision", "small", 1), ("speech", "small", 2)):
        await lab.book(team, model, gpus)
    lab.writes.clear()
    await asyncio.sleep(2 * DAY)
    await lab.restart()
    own, whole = await lab.report(lab.user("vision")), await lab.report(lab.user(), "vision")
    assert gpu_hours(own) == gpu_hours(whole) == {("vision", "big"): 192, ("vision", "small"): 48}
    assert [round(row["reservedHours"]) for row in whole["totals"] if row["resource"] == GPU] == [240]
    assert (own["starts"], len(own["days"])) == (whole["starts"], len(whole["days"]))
    assert lab.writes == []


@in_lab
async def test_another_teams_usage_costs_a_team_no_write(lab):
    lab.server.patch("reservationqueues", lab.server.find("reservationqueues", "lab"), spec={"limit": None})
    await lab.book("vision", "big", 4)
    await asyncio.sleep(DAY)
    lab.writes.clear()
    await lab.book("speech", "small", 2)
    assert set(lab.writes) == {"speech"}


@in_lab
async def test_the_days_of_an_earlier_release_are_of_no_known_model_and_need_no_queue(lab):
    lab.store_day(2, ["vision", "vision", GPU, 5 * HOUR, HOUR], ["", "batch", GPU, 7 * HOUR, 0])
    lab.store_day(1, ["gone", "gone", GPU, HOUR, 0])
    await lab.restart()
    assert gpu_hours(await lab.report(lab.user("vision"))) == {("vision", ""): 5}
    report = await lab.report(lab.user("batch"))
    assert gpu_hours(report) == {("batch", ""): 7}
    assert "No ReservationQueue lists this namespace" in report["limits"]["batch"]["message"]
    assert lab.standing("gone") is None
    lab.server.apply(thing("Namespace", "gone"))
    await asyncio.sleep(5)
    assert gpu_hours(await lab.report(lab.user("gone"))) == {("gone", ""): 1}


@in_lab
async def test_the_days_of_a_backup_reach_the_teams_although_they_come_after_its_present(lab):
    present = {"since": stamp(MONDAY), "rates": [], "totals": [["", "batch", GPU, HOUR, 0]], "histories": [1]}
    data = {accounting.ENTRY: json.dumps(present)}
    lab.server.apply(thing("ConfigMap", accounting.PRESENT, SYSTEM, data=data))
    await asyncio.sleep(2 * HOUR)
    lab.store_day(1, ["", "batch", GPU, 2 * HOUR, 0])
    await asyncio.sleep(18 * HOUR)
    assert gpu_hours(await lab.report(lab.user("batch"))) == {("batch", ""): 3}


@in_lab
async def test_a_standing_that_is_edited_or_deleted_is_mended_and_one_that_nobody_needs_goes(lab):
    before = {team: lab.standing(team)["limits"] for team in ("vision", "speech")}
    lab.server.patch("standings", lab.standing("vision"), usage={"records": "{"}, limits={"maxPriority": 1})
    with pytest.raises(Failure, match="Standing vision/dibs cannot be read"):
        await lab.report(lab.user("vision"))
    lab.server.delete("standings", lab.standing("speech"))
    lab.server.apply(thing("Standing", "dibs", "default", limits={}, usage={"records": "{}"}))
    await asyncio.sleep(HOUR)
    assert {raw["metadata"]["namespace"]: raw["limits"] for raw in lab.server.all("standings")} == before
    lab.server.delete("reservationqueues", lab.server.find("reservationqueues", "speech"))
    await asyncio.sleep(5)
    assert lab.standing("speech") is None
    await lab.dibs.kill()
    await stored_standings.delete_all(lab.user().client)
    assert lab.server.all("standings") == []


@in_lab
async def test_namespaces_that_hang_stall_no_other_and_writes_keep_their_pace(lab):
    teams = [f"team-{number:02}" for number in range(60)]
    hanging, call, tries = set(teams[:8]), lab.dibs.client.call, []

    async def hang(method, path, *arguments, timeout=15, **options):
        if method != "GET" and hanging.intersection(path.split("/")):
            tries.append(path)
            await asyncio.sleep(timeout)
            raise ApiError(0, "timed out")
        return await call(method, path, *arguments, **options)

    lab.dibs.client.call, lab.writes = hang, []
    for team in teams:
        lab.server.apply(thing("Namespace", team))
    lab.server.apply(builders.queue("many", namespaces=teams))
    for _ in range(45):
        before = len(lab.writes)
        await asyncio.sleep(standings.REST_SECONDS)
        assert len(lab.writes) - before <= standings.WORKERS
    assert sorted(lab.writes) == teams[8:]
    assert len(tries) <= 3 * len(hanging)
    hanging.clear()
    await asyncio.sleep(standings.LONGEST_RETRY_SECONDS)
    assert sorted(lab.writes) == teams


@in_lab
async def test_without_the_crd_bookings_go_on_and_the_standings_come_with_it(lab):
    request, tries = lab.server.request, []

    def without_crd(method, path, *arguments):
        if "standings" in path:
            tries.append(method)
            raise ApiError(404, "not found")
        return request(method, path, *arguments)

    lab.server.tables["standings"].clear()
    lab.server.request = without_crd
    await lab.restart()
    await lab.book("vision", "big", 4)
    found = await reading.read(lab.user("vision"), period.days("1d", "today", time.time()))
    assert ("has no Standing" in found.warnings[0], tries) == (True, ["GET", "GET"])
    lab.server.request = request
    await asyncio.sleep(HOUR)
    assert gpu_hours(await lab.report(lab.user("vision"))) == {("vision", "big"): 4}


@in_lab
async def test_a_namespace_in_two_queues_is_not_told_their_names(lab):
    lab.server.apply(builders.queue("secret", namespaces=["vision"]))
    await asyncio.sleep(5)
    assert lab.standing("vision")["limits"] == {
        "message": "More than one ReservationQueue lists this namespace, so it cannot book"
    }


@in_lab
async def test_the_page_gives_a_team_itself_and_an_administrator_all_teams(lab):
    lab.store_day(1, ["vision", "vision", GPU, 5 * HOUR, HOUR], ["old", "vision", GPU, HOUR, HOUR])
    lab.store_day(2, ["vision", "vision", GPU, HOUR, HOUR])
    await lab.restart()
    asked = endpoint.Asked(days=2)
    (own,) = (await endpoint.standing(lab.user("vision"), asked))["teams"]
    assert (own["namespace"], own["queue"], own["resource"]) == ("vision", "vision", GPU)
    assert own["limits"][0] == {"name": GPU, "limit": "8", "used": "0"}
    assert own["days"] == [{"day": "2027-01-17", "model": "", "reserved": 6, "used": 2, "lent": 0, "idle": 4}]
    speech, vision = (await endpoint.standing(lab.user(), asked))["teams"]
    assert (vision, speech["queue"], speech["days"]) == (own, "speech", [])
    with pytest.raises(Failure, match='may not get standings in namespace "speech"'):
        await endpoint.standing(lab.user("vision", namespace="speech"), asked)
