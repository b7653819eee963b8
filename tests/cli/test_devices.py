"""What `dibs top` and `dibs why` show of devices that DRA serves."""

import asyncio
from unittest import mock

import pytest

from dibs.cli.calendar import agenda
from dibs.cli.check import surroundings
from dibs.cli.snapshot import Snapshot
from dibs.cli.top import usage
from dibs.cli.why import reports
from dibs.sandbox.nodes import devices
from tests.builders import (
    booking,
    claim_template,
    claiming,
    device_request,
    owner,
    queue,
    reservation,
    resource_claim,
    task,
)
from tests.fake.bookings import window
from tests.fake.cluster import START, FakeCluster, node
from tests.fake.simulation import Simulation
from tests.harness.gpus import GPUS


@pytest.fixture
def cluster():
    offered = devices.resource_slice("n1", 4) | {"metadata": {"name": "gpus"}}
    cluster = FakeCluster(node(), devices.device_class(), offered)
    for store in cluster.cache.devices.stores:
        store.listed = True
    return cluster


def test_a_node_has_a_row_for_each_driver(cluster):
    result = {"request": "gpu", "driver": devices.DRIVER, "pool": "n1", "device": "gpu-0"}
    cluster.add(resource_claim("c") | {"status": {"allocation": {"devices": {"results": [result]}}}})
    (shown,) = usage.report(cluster.cache)["nodes"]
    assert shown["resources"]["gpu.example.com/devices"] == {
        "total": "4",
        "used": "1",
        "held": "0",
        "free": "3",
    }


def test_a_running_pod_requests_the_devices_of_its_claims(cluster):
    cluster.add(claim_template("one"), owner("o", nodeName="n1", **claiming("one")))
    assert reports.of_pod(cluster.cache, cluster.objects["o"], cluster.now)["requests"] == {
        "cpu": "1",
        GPUS: "1",
    }


@pytest.mark.parametrize("scheduler", ["dibs", "default-scheduler"])
def test_a_pod_waits_for_a_claim_template_that_is_missing(cluster, scheduler):
    cluster.reserve("r").add(owner("o", {}, schedulerName=scheduler, **claiming("nope")))
    report = reports.of_pod(cluster.cache, cluster.objects["o"], cluster.now)
    assert report["outcome"] == "WaitingForResourceClaims"
    for words in (report["message"], report["candidates"][0]["objection"]):
        assert "default/nope does not exist" in words


def test_no_node_fits_a_reservation_whose_claim_template_is_missing(cluster):
    cluster.add(reservation("r", template=claiming("nope")))
    assert (
        reports.of_reservation(cluster.cache, cluster.objects["r"]["metadata"]["uid"], cluster.now)["nodes"]
        == []
    )


def test_a_booking_is_shown_with_its_devices_whether_or_not_it_is_confirmed(cluster):
    lab = Simulation(*cluster.objects.values(), queue("default", namespaces=["default"]))
    for store in lab.cache.devices.stores:
        store.listed = True
    for name, count in (("four", 4), ("two", 2)):
        lab.add(claim_template(f"{name}-gpus", device_request(count)))
        lab.add(
            booking(name, task("w", 1, {"cpu": 1}, template=claiming(f"{name}-gpus")), schedule=window(1, 1))
        )
        lab.settle()
    windows = agenda.report(lab.cache, None, START, START + 7200)["windows"]
    assert [(row["confirmed"], row["resources"][GPUS]) for row in windows] == [(True, "4"), (False, "2")]
    rows = usage.with_bookings(Snapshot(lab.cache, [], []), None, START)["bookings"]
    assert [row["resources"][GPUS]["total"] for row in rows] == ["4", "2"]


@pytest.mark.parametrize("groups", [["karpenter.sh"], ["karpenter.sh", "resource.k8s.io"]])
def test_check_promises_no_node_from_karpenter_for_claims(groups):
    client = mock.Mock(items=mock.AsyncMock(return_value=[]))
    (found,) = asyncio.run(surroundings.autoscalers(client, mock.Mock(), dict.fromkeys(groups, "v1")))
    assert ("only if its ignoreDRARequests is off" in found.message) == ("resource.k8s.io" in groups)
