"""What a MaintenanceWindow says of itself, and when its controller looks at it."""

import asyncio

from dibs.api.maintenance_window import MAX_LISTED
from dibs.control.bookings import maintenance as controller
from tests.builders import reservation
from tests.fake.bookings import GPU, HOUR, gpu_node
from tests.fake.cluster import START, maintenance
from tests.fake.maintenance import Maintained, down
from tests.fake.simulation import RETENTION


def said(cluster, kind="Warning"):
    return cluster.cache.maintenance["m"].condition(kind).message


def test_a_window_goes_through_its_phases_and_is_deleted_after_the_retention_time():
    cluster = Maintained(2)
    cluster.apply(down("m", selector={}))
    status = cluster.objects["m"]["status"]
    assert (status["nodeCount"], status["nodes"]) == (2, ["n1", "n2"])
    assert status["window"] == {"start": "2027-01-15T18:00:00Z", "end": "2027-01-15T20:00:00Z"}
    phases = []
    for _ in range(3):
        phases.append(cluster.state()[0])
        cluster.now = cluster.maintenance.plan("m").until
        cluster.settle()
    assert (phases, cluster.now) == (["Scheduled", "Active", "Ended"], START + 12 * HOUR + RETENTION)
    assert "m" not in cluster.objects


def test_a_recurring_window_moves_on_to_the_next():
    cluster = Maintained(1)
    cluster.apply(maintenance("m", "n1", cron="0 9 * * *", timeZone="UTC", duration="1h"))
    cluster.reach(2)
    assert cluster.state()[0] == "Scheduled"
    assert cluster.objects["m"]["status"]["window"]["start"] == "2027-01-16T09:00:00Z"


def test_a_node_that_is_down_counts_and_a_name_of_no_node_is_told():
    cluster = Maintained(0)
    cluster.apply(gpu_node("broken", ready=False), down("m", "broken", "typo"))
    assert (cluster.objects["m"]["status"]["nodes"], said(cluster)) == (["broken"], "No node is named typo")
    cluster.apply(gpu_node("typo"))
    assert (cluster.objects["m"]["status"]["nodeCount"], said(cluster)) == (2, None)
    cluster.patch("m", spec={"nodeNames": None, "nodeSelector": {"matchLabels": {"rack": "9"}}})
    cluster.settle()
    assert said(cluster) == "No node matches spec.nodeSelector"


def test_a_bad_spec_is_told():
    cluster = Maintained(1)
    cluster.apply(maintenance("m", "n1", cron="0 9 * * *", timeZone="Mars/Olympus"))
    assert cluster.state() == ("Invalid", "InvalidSpec", {})
    assert said(cluster, "Ready") == "spec.schedule.timeZone: Mars/Olympus is not known"


def test_the_list_of_the_displaced_is_bounded():
    cluster = Maintained(1)
    for number in range(MAX_LISTED + 2):
        cluster.reserve(f"r{number}", {"cpu": "10m"}, template={"nodeName": "n1"})
    cluster.add(down("m", "n1"))
    cluster.write_maintenance()
    status = cluster.objects["m"]["status"]
    assert (len(status["displaced"]), status["displacedCount"]) == (MAX_LISTED, MAX_LISTED + 2)
    assert said(cluster, "Ready").endswith("and 47 more")


def test_the_controllers_are_woken_by_what_concerns_them():
    cluster = Maintained(2)
    cluster.apply(reservation("r", {GPU: 8}), down("other", "n2", start=100))
    woken = set()
    for queue in (cluster.maintenance.queue, cluster.reservations.queue):
        queue.enqueue = lambda uid, *_: woken.add(uid)

    def wakes(change, *args, **fields):
        woken.clear()
        change(*args, **fields)
        return woken

    assert wakes(cluster.add, down("m", "n1", "n3")) == {"m", "r"}
    assert wakes(cluster.add, gpu_node("n3")) == {"m"}
    assert wakes(cluster.patch, "r", metadata={"labels": {"a": "b"}}) == {"m", "r"}
    assert wakes(cluster.delete, "m") == {"m", "r"}


def test_a_burst_of_changes_costs_one_pass_but_an_edit_is_answered_at_once():
    cluster = Maintained(2)
    cluster.add(down("m", selector={}))
    assert asyncio.run(cluster.maintenance.reconcile("m")) == START + controller.REST_SECONDS
    cluster.add(gpu_node("n3"))
    asyncio.run(cluster.maintenance.reconcile("m"))
    assert cluster.objects["m"]["status"]["nodeCount"] == 2
    cluster.patch("m", spec={"schedule": {"duration": "3h"}})
    asyncio.run(cluster.maintenance.reconcile("m"))
    assert cluster.objects["m"]["status"]["nodeCount"] == 3
