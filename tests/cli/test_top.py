"""The figures and bars of `dibs top`."""

import pytest

from dibs.cli.snapshot import Snapshot
from dibs.cli.top import usage, view
from dibs.model.custom_resource import instant
from tests.builders import pod, reservation, reservation_set
from tests.fake.cluster import START, FakeCluster, maintenance, node


def test_a_node_is_split_into_used_held_and_free():
    cluster = FakeCluster(node(), pod("stranger", nodeName="n1")).reserve(
        "r", {"cpu": 2}, used={"cpu": "500m"}
    )
    cluster.add(reservation("unplaced"), reservation("over") | {"status": {"phase": "Expired"}})
    report = usage.report(cluster.cache)
    assert [each["resources"]["cpu"] for each in (*report["reservations"], *report["nodes"])] == [
        {"total": "2", "used": "500m", "held": "1500m", "missing": "0"},
        {"total": "1", "used": "0", "held": "0", "missing": "1"},
        {"total": "4", "used": "1500m", "held": "1500m", "free": "1"},
    ]
    assert "#####===============" in view.render(report, START, view.ASCII).plain


def test_a_namespace_leaves_out_what_its_pods_could_not_own():
    cluster = FakeCluster(node(), node("n2")).reserve("open")
    cluster.reserve("ml", on="n2", owners=[{"object": {"namespace": "ml"}}])
    report = usage.report(cluster.cache, "web")
    assert [each["name"] for each in (*report["reservations"], *report["nodes"])] == ["open", "n1"]


@pytest.mark.parametrize("half", ["start", "end"])
def test_half_a_window_in_a_status_is_left_out(half):
    status = {"currentWindow": {half: instant(START)}, "replicas": 1}
    report = usage.report(FakeCluster(reservation_set("s") | {"status": status}).cache)
    assert [(each["currentWindow"], each["replicas"]) for each in report["sets"]] == [(None, 1)]


@pytest.mark.parametrize(
    ("shares", "drawn"),
    [((1, 1, 2), "#####=====.........."), ((1, 1, 998), "#=.................."), ((0, 0, 0), "")],
)
def test_a_bar_hides_no_share(shares, drawn):
    assert view.bar(shares, view.ASCII).plain == drawn


@pytest.mark.parametrize(("seconds", "shown"), [(-5, "0s"), (61, "1m1s"), (5400, "1h30m"), (90000, "1d1h")])
def test_time_left(seconds, shown):
    assert view.time_left(instant(START + seconds), START) == shown


def test_a_node_tells_of_its_present_and_its_next_maintenance():
    cluster = FakeCluster(node(), node("n2"), node("n3"))
    cluster.add(maintenance("now", "n1", start=START - 60, duration="1h"))
    cluster.add(maintenance("later", "n1", "n2", start=START + 7200, duration="1h"))
    cluster.add(maintenance("over", "n3", start=START - 7200, duration="1h"))
    shown = view.render(usage.with_bookings(Snapshot(cluster.cache, [], []), None, START), START).plain
    rows = [line.split(maxsplit=7) for line in shown.splitlines() if " cpu " in line]
    assert [(row[1], row[-1].strip()) for row in rows] == [
        ("maintenance", "now ends in 59m0s; later starts in 2h0m, ends in 3h0m"),
        ("ready", "later starts in 2h0m, ends in 3h0m"),
        ("ready", "-"),
    ]
