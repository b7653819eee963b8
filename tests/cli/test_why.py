"""What `dibs why` says, on a cluster in memory."""

import pytest

from dibs.api import names
from dibs.cli.why import reports, view
from tests.builders import owner, pod, reservation
from tests.fake.cluster import FakeCluster, node

INSISTING = {names.AFFINITY: "{}"}
CLAIM = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


@pytest.fixture
def cluster():
    return FakeCluster(node()).reserve("r", {"cpu": 2}, used={"cpu": 1}, allocatePolicy="Restricted")


def why(cluster, manifest, **options):
    cluster.add(manifest)
    return reports.of_pod(
        cluster.cache, cluster.objects[manifest["metadata"]["name"]], cluster.now, **options
    )


@pytest.mark.parametrize(
    ("manifest", "outcome", "saying"),
    [
        (owner("o"), "Joining", "can join reservation r"),
        (owner("o", {"cpu": 2}), "WaitingForNode", "short of cpu (needs 2, 1 left)"),
        (owner("o", {"cpu": 2}, annotations=INSISTING), "WaitingForReservation", "0/1 reservations fit"),
        (owner("o", volumes=CLAIM), "WaitingForVolumes", "claim default/data does not exist"),
        (owner("o", resourceClaims=[{"name": "gpu"}]), "Declined", "resourceClaims"),
        (owner("o", labels={names.IGNORED: "true"}), "WaitingForNode", names.IGNORED),
        (owner("o", schedulingGates=[{"name": "quota"}]), "Gated", "gates: quota"),
        (owner("o", schedulerName="volcano"), "OtherScheduler", "volcano"),
        (owner("o", schedulerName="default-scheduler"), "Left", "once that finds it unschedulable"),
        (owner("o", nodeName="n1"), "Outside", "outside any reservation"),
    ],
)
def test_the_verdict_on_a_pod(cluster, manifest, outcome, saying):
    report = why(cluster, manifest)
    assert report["outcome"] == outcome
    assert saying in view.of_pod(report).plain


@pytest.mark.parametrize(("name", "outcome"), [("r-user", "Joined"), ("r-hold", "Internal")])
def test_an_owner_and_a_hold_name_their_reservation(cluster, name, outcome):
    report = reports.of_pod(cluster.cache, cluster.objects[name], cluster.now)
    assert (report["outcome"], report["reservation"]) == (outcome, "r")


def test_a_bound_pod_does_not_stand_in_its_own_way():
    report = why(FakeCluster(node()).reserve("r", {"cpu": 1}), owner("o", {"cpu": 3}, nodeName="n1"))
    assert report["ifCreatedNow"] == "It can join reservation r"


def test_a_claim_that_the_user_may_not_list_is_not_called_missing(cluster):
    assert why(cluster, owner("o", volumes=CLAIM), sees_volumes=False)["outcome"] == "Joining"


def test_near_misses_name_the_failing_part_and_the_nearest_come_first():
    elsewhere = {"object": {"namespace": "ml"}, "labelSelector": {"matchLabels": {"app": "app"}}}
    cluster = FakeCluster(
        reservation("over") | {"status": {"phase": "Expired"}},
        reservation("over-and-foreign", app="x") | {"status": {"phase": "Expired"}},
        reservation("elsewhere", owners=[elsewhere]),
        reservation("job", owners=[{"controller": {"kind": "Job", "name": "train"}}]),
        *(reservation(f"other-{n}", app="web") for n in range(9)),
    )
    missed = [tuple(each.values()) for each in why(cluster, owner("o"))["nearMisses"]]
    assert missed == [
        ("over", "the pod is an owner, but the reservation is Expired"),
        ("elsewhere", "wants namespace ml, the pod has default"),
        ("job", "wants controller Job train, the pod has none"),
        ("other-0", "wants label app=web, the pod has app=app"),
        ("other-1", "wants label app=web, the pod has app=app"),
    ]


def test_the_nodes_of_an_unplaced_reservation_are_grouped_by_what_they_lack():
    small = [node(f"n{cpu}", {"cpu": str(cpu)}) for cpu in range(1, 6)]
    cluster = FakeCluster(*small, node("big", {"cpu": "8"}, unschedulable=True), reservation("r", {"cpu": 6}))
    shown = view.of_reservation(reports.of_reservation(cluster.cache, "r", cluster.now)).plain
    assert "n5 (needs 6, 5 left), n4 (needs 6, 4 left), n3 (needs 6, 3 left) and 2 more" in shown
    assert "cordoned" in shown


def test_a_reservation_lists_its_owners_and_what_stops_the_waiting_ones(cluster):
    cluster.add(owner("big", {"cpu": 2}), owner("gated", schedulingGates=[{"name": "g"}]), pod("stranger"))
    report = reports.of_reservation(cluster.cache, "r", cluster.now)
    assert report["owners"] == [{"pod": "default/r-user", "requests": {"cpu": "1"}}]
    assert report["nodes"] == []
    assert {each["pod"]: each["cause"] for each in report["waiting"]} == {
        "default/big": "The reservation is short of cpu (needs 2, 1 left)",
        "default/gated": "It waits for its scheduling gates: g",
    }


def test_a_reservation_with_an_unusable_spec_is_still_explained():
    cluster = FakeCluster(node(), reservation("r", {}), owner("o"))
    assert (
        "invalid spec" in view.of_reservation(reports.of_reservation(cluster.cache, "r", cluster.now)).plain
    )


def test_what_users_wrote_stays_text():
    cluster = FakeCluster(reservation("r", owners=[{"object": {"name": "[red]a[/]\x1b[2J\x9b\nb"}}]))
    assert r"name [red]a[/]\x1b[2J\x9b b" in view.of_pod(why(cluster, pod("p"))).plain


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"nodeName": "n1"},
        {"schedulerName": "default-scheduler"},
        {"schedulerName": "volcano", "resourceClaims": None},
        {"schedulingGates": [{"name": "quota"}]},
    ],
)
def test_nothing_fits_a_pod_that_is_declined(cluster, spec):
    report = why(cluster, owner("o", **{"resourceClaims": [{"name": "gpu"}]} | spec))
    assert [each["fits"] for each in report["candidates"]] == [False]
    told = view.of_pod(report).plain
    assert "the pod is declined" in told
    assert not any(words in told for words in ("fits", "can join", "steps in"))


def test_a_reservation_says_that_its_waiting_owner_is_declined(cluster):
    cluster.add(owner("o", resourceClaims=[{"name": "gpu"}]))
    report = reports.of_reservation(cluster.cache, cluster.objects["r"]["metadata"]["uid"], cluster.now)
    assert [each["cause"] for each in report["waiting"]] == [
        "dibs declines it: dibs cannot allocate resourceClaims without reading resource.k8s.io/v1"
    ]
