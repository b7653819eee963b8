"""What `dibs maintain` reads, and whether its dry run foretells what the operator then does."""

import asyncio
import copy
from datetime import UTC

import pytest
from typer.testing import CliRunner

from dibs.cli import connection, snapshot
from dibs.cli.main import app
from dibs.cli.maintain import steps, view
from dibs.cli.why import reports
from dibs.cli.why import view as why_view
from tests.builders import owner, pod, reservation
from tests.fake.bookings import GPU, HOUR, book, cron
from tests.fake.cluster import START, FakeCluster, node
from tests.fake.maintenance import Maintained


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ("", "either the names of nodes, or --node-selector"),
        ("n1 -l rack=1", "either the names of nodes, or --node-selector"),
        ("-l rack", "expected a pair"),
        ("-l rack!=1", "expected a label"),
        ("-l rack==1", "expected a label"),
        ("n1,n2", "not a valid name"),
        ("n1 --at 2020-01-01", "is over already"),
        ("n1 --for 0", "1s or more"),
    ],
)
def test_bad_input_is_refused_before_the_cluster_is_asked(flags, saying, tmp_path):
    words = ["maintain", "--kubeconfig", str(tmp_path / "absent"), "--for", "1h", *flags.split()]
    done = CliRunner().invoke(app, words)
    assert done.exit_code == 1 and saying in done.stderr


def rehearsed(cluster, *nodes):
    """The dry run's report. The window is then made, and must displace exactly those that were foretold."""
    manifest = steps.draft("m", list(nodes), {}, START + 10 * HOUR, 2 * HOUR)
    seen = FakeCluster(*copy.deepcopy(list(cluster.objects.values())))
    report = steps.report(seen.cache, manifest, cluster.now)
    cluster.apply(manifest)
    assert cluster.objects["m"]["status"].get("displaced", []) == report["displaced"]
    return report


def names(rows):
    return [row["name"] for row in rows]


def test_of_two_bookings_the_older_gets_the_one_free_node(capsys):
    cluster = Maintained(3)
    for name, start in (("old", 9), ("new", 9), ("before", 1)):
        cluster.ask(book(name, 8, start, 2))
        cluster.now += 1
    report = rehearsed(cluster, *cluster.nodes_of("old"), *cluster.nodes_of("new"), "typo")
    assert (names(report["moved"]), names(report["displaced"])) == (["old"], ["new"])
    assert cluster.answer("new") == ("False", "CapacityLost")

    view.tell_preview(report, UTC, None)
    shown = capsys.readouterr()
    assert "a/new   would be displaced: no other node has room\nBooking   a/old   would move" in shown.out
    assert shown.err == "dibs: No node is named typo\n"
    view.tell_outcome(cluster.objects["m"], [], UTC, None)
    assert "a/new   displaced: no other node has room" in capsys.readouterr().out


@pytest.mark.parametrize("free_nodes", [0, 1])
def test_a_booking_that_can_move_only_behind_a_pod_is_foretold_to_be_tentative(free_nodes, capsys):
    cluster = Maintained(2 + free_nodes)
    cluster.apply(pod("stays", {GPU: 8}, nodeName="n2"))
    cluster.now += 10
    cluster.ask(book("train", 8, 9, 2))
    assert cluster.answer("train") == ("True", "Confirmed")

    report = rehearsed(cluster, *cluster.nodes_of("train"))
    assert [(row["name"], row["tentative"]) for row in report["moved"]] == [("train", not free_nodes)]
    assert cluster.answer("train") == (("True", "Confirmed") if free_nodes else ("Unknown", "Tentative"))
    view.tell_preview(report, UTC, None)
    assert ("would move, but only tentatively" in capsys.readouterr().out) == (not free_nodes)


def test_a_newer_booking_on_another_node_gives_way_and_is_listed():
    cluster = Maintained(2)
    for name in ("old", "new"):
        cluster.ask(book(name, 8, 9, 2))
        cluster.now += 1
    report = rehearsed(cluster, *cluster.nodes_of("old"))
    assert (names(report["moved"]), names(report["displaced"])) == (["old"], ["new"])


def test_two_reservations_do_not_both_count_on_the_same_room():
    cluster = Maintained(4)
    for name in ("a1", "a2"):
        cluster.apply(reservation(name, {GPU: 8}, app=name))
    cluster.apply(reservation("used", {GPU: 8}, allocateOnce=False), owner("user", {GPU: 1}))
    report = rehearsed(cluster, "n1", "n2", "n3")
    assert names(report["moved"]) == ["a1"]
    assert [(row["name"], row["reason"]) for row in report["displaced"]] == [
        ("a2", "NoRoom"),
        ("used", "InUse"),
    ]


def test_a_window_that_dibs_has_not_answered_is_not_called_clear(capsys):
    stored = FakeCluster(steps.draft("m", ["n1"], {}, START, HOUR)).objects["m"]
    view.tell_outcome(stored, [], UTC, None)
    shown = capsys.readouterr()
    assert "Nobody" not in shown.out and "has not answered" in shown.err


def test_it_says_who_has_moved_and_why_says_who_could_not(capsys):
    cluster = Maintained(3)
    for name, start in (("old", 9), ("new", 9), ("before", 1)):
        cluster.ask(book(name, 8, start, 2))
        cluster.now += 1
    nodes = [*cluster.nodes_of("old"), *cluster.nodes_of("new")]
    manifest = steps.draft("m", nodes, {}, START + 10 * HOUR, 2 * HOUR)
    seen = FakeCluster(*copy.deepcopy(list(cluster.objects.values())))
    before = steps.in_the_way(seen.cache, manifest, cluster.now)
    assert steps.moved(before, FakeCluster(copy.deepcopy(manifest)).objects["m"]) == []
    cluster.apply(manifest)
    view.tell_outcome(cluster.objects["m"], steps.moved(before, cluster.objects["m"]), UTC, None)
    assert capsys.readouterr().out.endswith(
        "a/new   displaced: no other node has room\nBooking   a/old   moved\n"
    )

    explained = why_view.of_maintenance(reports.of_maintenance(cluster.cache.maintenance["m"])).plain
    assert "False (Displacing)" in explained and ", ".join(sorted(nodes)) in explained
    assert "a/new" in explained.splitlines()[-1] and explained.endswith("no other node has room")


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ("n1 typo", "dibs: no node is named typo"),
        ("-l rack=typo", "--node-selector: no node has"),
        ("n1", ""),
        ("typo --allow-missing", ""),
    ],
)
def test_no_window_is_made_for_nodes_that_do_not_exist(flags, saying, monkeypatch):
    cluster, made = FakeCluster(node("n1")), []

    async def fill(client, kind, store):
        store.take(cluster.objects["n1"])
        return [kind]

    async def create(_, manifest, deadline):
        made.append(manifest)
        return FakeCluster(manifest).objects["m"]

    monkeypatch.setattr(snapshot, "fill_if_allowed", fill)
    monkeypatch.setattr(steps, "create", create)
    monkeypatch.setattr(connection, "run", lambda act, *_: asyncio.run(act(connection.Connection(None, ""))))
    done = CliRunner().invoke(app, ["maintain", "--name", "m", "--for", "1h", "-o", "json", *flags.split()])
    assert (done.exit_code, len(made)) == ((1, 0) if saying else (0, 1)) and saying in done.stderr


def test_a_recurring_booking_is_said_to_lose_only_the_windows_that_meet_the_maintenance(capsys):
    cluster = Maintained(1)
    cluster.ask(cron("course", "0 18 * * *", "1h"))
    view.tell_preview(rehearsed(cluster, "n1"), UTC, None)
    view.tell_outcome(cluster.objects["m"], [], UTC, None)
    assert capsys.readouterr().out.count("Only its windows that meet the maintenance") == 2
    explained = why_view.of_maintenance(reports.of_maintenance(cluster.cache.maintenance["m"])).plain
    assert "a/course (only its windows at that time)" in explained and "Only its windows" in explained
