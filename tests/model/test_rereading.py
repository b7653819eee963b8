"""A new version of a reservation reads the same whether or not the cache has the one before."""

import pytest

from dibs.api import names
from dibs.model import reservations
from dibs.model.custom_resource import instant
from dibs.model.devices.requests import OF_CLASS
from tests.builders import reservation
from tests.fake.cluster import START, FakeCluster, merged

PLACED = {"status": {"phase": "Available", "nodeName": "n1"}}
UNPLACED = {"status": {"phase": "Pending", "nodeName": None}}
SAID = {"status": {"conditions": [{"type": "Warning", "status": "True", "reason": "Maintenance"}]}}
PARENT = {"apiVersion": names.OWN_API_VERSION, "kind": "ReservationSet", "uid": "s"}
MEMBER = {"metadata": {"ownerReferences": [PARENT], "annotations": {names.INDEX: "3"}}}
ORPHAN = {"metadata": {"annotations": {names.INDEX: "3"}}}
OF_A_CLASS = {"spec": reservation("r", {f"gpu{OF_CLASS}": 1})["spec"]}
TYPO = {"spec": {"template": {"spec": {"nodeSelecter": {}}}}}


def stored(*parts):
    raw = merged(reservation("r"), {"metadata": {"generation": 1}})
    for part in parts:
        raw = merged(raw, part)
    return FakeCluster(raw)


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ([], PLACED),
        ([PLACED], SAID),
        ([PLACED], {"status": {"heldUntil": instant(START + 60)}}),
        ([PLACED, SAID], {"status": {"conditions": None}}),
        ([], {"metadata": {"deletionTimestamp": instant(START)}}),
        ([], {"metadata": {"generation": 2}, "spec": {"allocateOnce": False}}),
        ([], {"metadata": {"labels": {names.ORDER: "7"}}}),
        ([], {"metadata": {"annotations": {names.MOVABLE: "true"}}}),
        ([MEMBER, SAID], {"metadata": {"ownerReferences": None}}),
        ([ORPHAN, SAID], {"status": None}),
        ([OF_A_CLASS, PLACED], UNPLACED),
        ([OF_A_CLASS], PLACED),
        ([TYPO, PLACED], UNPLACED),
    ],
)
def test_it_reads_as_it_would_after_a_restart(before, change):
    cluster = stored(*before)
    cluster.patch("r", **change)
    assert cluster.cache.reservations["r"] == reservations.parse(cluster.objects["r"])


def test_a_new_status_does_not_have_the_template_read_again():
    cluster = stored(MEMBER)
    template = cluster.cache.reservations["r"].template
    cluster.patch("r", **PLACED)
    assert cluster.cache.reservations["r"].template is template
