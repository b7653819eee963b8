import pytest

from tests.fake.cluster import START, FakeCluster, maintenance, node

HOUR = 3600


def on_node(cluster, name):
    return [window.name for window in cluster.cache.maintenance.on_node(cluster.cache.nodes[name])]


def test_a_window_covers_the_nodes_that_have_its_names_or_labels_now():
    cluster = FakeCluster(node("a"), node("b", labels={"rack": "1"}))
    assert on_node(cluster, "a") == []
    cluster.add(maintenance("named", "a", "absent", start=START))
    cluster.add(maintenance("rack", selector={"rack": "1"}, start=START))
    assert (on_node(cluster, "a"), on_node(cluster, "b")) == (["named"], ["rack"])
    cluster.patch("a", metadata={"labels": {"rack": "1"}})
    assert on_node(cluster, "a") == ["named", "rack"]
    cluster.patch("named", metadata={"deletionTimestamp": "2027-01-01T00:00:00Z"})
    assert on_node(cluster, "a") == ["rack"]


def test_a_window_has_no_lead_time():
    cluster = FakeCluster(maintenance("once", "a", start=START + HOUR, duration="2h"))
    cluster.add(maintenance("daily", "a", cron="0 9 * * *", timeZone="UTC", duration="2h"))
    for window in cluster.cache.maintenance.values():
        assert window.times.spans(START, START + 24 * HOUR) == [(START + HOUR, START + 3 * HOUR)]


@pytest.mark.parametrize(
    ("schedule", "field"),
    [({"cron": "0 9 * * *", "timeZone": "Mars/Olympus"}, "timeZone"), ({"startsAt": "soon"}, "startsAt")],
)
def test_a_bad_schedule_takes_no_node(schedule, field):
    cluster = FakeCluster(node("a"), maintenance("bad", "a", **schedule))
    assert f"spec.schedule.{field}" in cluster.cache.maintenance["bad"].spec_error
    assert on_node(cluster, "a") == []


def test_the_revision_ignores_a_new_status():
    cluster = FakeCluster(maintenance("m", "a", start=START))
    store = cluster.cache.maintenance
    cluster.report("m", {"phase": "Active"})
    assert store.revision == 1
    cluster.patch("m", spec={"nodeNames": ["b"]})
    cluster.delete("m")
    assert store.revision == 3
