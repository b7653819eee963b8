"""A node's figure, what is taken back, and the time policies, under a clock that the test moves."""

import pytest

from dibs.api import names
from dibs.api.colocation import Colocation, TimePolicy
from dibs.model import pods, samples
from dibs.model.custom_resource import instant
from dibs.model.samples import Sample, Samples
from dibs.scheduling.colocation import allocatable, node_pods, qos, reclaim, usage
from dibs.scheduling.colocation.usage import SmoothedUsage
from tests.builders import borrower, pod
from tests.fake.cluster import HOLDS, FakeCluster, node, ownership

CONFIG = Colocation(enabled=True, ratio=50)


class Lender(FakeCluster):
    """A node of 8 CPUs, of which 4 are reserved."""

    def __init__(self):
        super().__init__(node(allocatable={"cpu": "8"}))
        self.reserve("r", {"cpu": 4})
        self.smoothed, self.reclaiming = SmoothedUsage(), None
        self.turn()

    @property
    def here(self):
        return node_pods.of(self.cache, "n1", CONFIG.batch_names)

    def sample(self, whole=None, seconds=15, **uses):
        """The millicores that the node and its pods use. With none for the node, there are no metrics."""
        self.now += seconds
        found = {f"default/{n}": Sample(self.now - 15, self.now, {"cpu": use}) for n, use in uses.items()}
        nodes = {} if whole is None else {"n1": Sample(self.now - 15, self.now, {"cpu": whole})}
        taken = Samples(nodes, found)
        self.smoothed = usage.read(CONFIG, self.smoothed, self.cache.nodes["n1"], self.here, taken, self.now)
        return self.turn()

    def turn(self):
        """Return the millicores on offer, and who was evicted."""
        lender, evicted = self.cache.nodes["n1"], []
        lendable = allocatable.lendable(CONFIG, lender, self.here, self.smoothed)
        last = self.reclaiming or reclaim.resume(lender.offer, self.here, self.now)
        self.reclaiming = reclaim.update(CONFIG, last, self.here, self.smoothed, lendable, self.now)
        ceiling = self.reclaiming.ceiling
        if patch := allocatable.advertise(CONFIG, lender, lendable, self.smoothed, self.reclaiming.record):
            self.patch("n1", **patch)
        while ceiling is not None and (victim := reclaim.beyond(ceiling, self.here, ())):
            evicted.append(victim.name)
            self.delete(victim.uid)
        return int(self.objects["n1"]["status"]["allocatable"]["dibs.dev/batch-cpu"]), evicted

    def lend(self, count):
        self.add(*(pod(f"b{n}", {"dibs.dev/batch-cpu": 500}, nodeName="n1") for n in range(count)))

    def owner_arrives(self, cpu):
        bound = {"type": "PodScheduled", "status": "True", "lastTransitionTime": instant(self.now)}
        made = pod("o", {"cpu": cpu}, nodeName="n1", annotations=ownership("r", "o"))
        self.add(made | {"status": {"conditions": [bound]}})
        return self.turn()


def test_the_figure_moves_once_in_a_handover():
    cluster = Lender()
    cluster.lend(4)
    labels = {names.ROLE: "bridge", names.HOLDER: "r"}
    covers = {names.COVERS: "r-hold"}
    cluster.add(pod("bridge", {"cpu": 4}, namespace=HOLDS, labels=labels, annotations=covers, nodeName="n1"))
    assert cluster.turn() == (2000, [])
    cluster.delete("r-hold")
    assert cluster.turn() == (2000, [])
    assert cluster.owner_arrives(1) == (1500, ["b0"])


def test_use_is_smoothed_leaves_borrowers_out_and_is_written_only_when_it_has_moved():
    cluster = Lender()
    cluster.lend(1)
    assert cluster.sample(2500, b0=500) == (3000, [])
    written = cluster.version
    for whole in (2900, 2100, 2700):
        cluster.sample(whole, b0=500)
    assert cluster.version == written
    assert [cluster.sample(6000, b0=0)[0] for _ in range(2)] == [1987, 1494]


def test_a_new_owner_counts_at_its_requests_until_a_whole_sample_has_it():
    cluster = Lender()
    cluster.lend(8)
    cluster.sample(0, **{f"b{n}": 0 for n in range(8)})
    assert cluster.owner_arrives(2) == (3000, ["b0", "b1"])
    assert cluster.sample(2000, seconds=5, o=2000) == cluster.sample(0) == (3000, [])
    assert [cluster.sample(0, o=0)[0] for _ in range(2)] == [3500, 3500]


@pytest.mark.parametrize("lost", ["all", "the borrowers'"])
def test_without_metrics_no_more_is_taken_back_than_the_owner_took(lost):
    cluster = Lender()
    cluster.sample(0)
    cluster.lend(8)
    for _ in range(10):
        lendable, evicted = cluster.sample(None if lost == "all" else 4000)
        assert evicted == []
    assert lendable < 2300
    assert cluster.owner_arrives(2)[1] == ["b0", "b1"]
    assert cluster.sample(seconds=500) == (1000, [])


def test_a_restart_takes_no_more_back_for_an_owner_that_has_had_its_room():
    cluster = Lender()
    cluster.lend(8)
    assert cluster.owner_arrives(2)[1] == ["b0", "b1"]
    for _ in range(3):
        cluster.now, cluster.reclaiming = cluster.now + 20, None
        assert cluster.turn()[1] == []


def test_pressure_needs_four_new_samples_and_ends_at_the_low_mark_or_with_the_metrics():
    cluster = Lender()
    for whole in (7000, 7000, 7000, 6000, 7000, 7000, 7000):
        cluster.sample(whole)
        cluster.sample(whole, seconds=0)
        assert cluster.smoothed.pressure == ()
    assert [cluster.sample(whole)[0] for whole in (6400, 4900)] == [0, 0]
    assert cluster.sample(4800)[0] > 0
    for _ in range(4):
        cluster.sample(8000)
    assert cluster.smoothed.pressure == ("cpu",)
    assert cluster.sample(seconds=121) == (2000, [])


def test_pressure_spares_the_pods_of_a_node_or_of_the_system_and_those_that_cause_none():
    cluster = Lender()
    cluster.add(
        borrower("static", nodeName="n1", annotations={names.MIRROR: "x"}),
        borrower("system", nodeName="n1", priority=2 * 10**9),
        borrower("idle", nodeName="n1"),
        pod("sensitive", nodeName="n1", annotations={names.LEVEL: "LS"}),
    )
    smoothed = SmoothedUsage(pressure=("cpu",), sizes={"idle": {"cpu": 0, "memory": 5}})
    assert reclaim.under_pressure(smoothed, cluster.here, ()) is None


def test_a_sample_is_read_as_metrics_server_writes_it():
    containers = [{"name": name, "usage": {"cpu": "1500000n", "memory": "2048Ki"}} for name in "ab"]
    found = samples.parse({"timestamp": "1970-01-01T00:02:00Z", "window": "1m0.5s", "containers": containers})
    assert found == (59.5, 120, {"cpu": 4, "memory": 4 * 2**20 * 1000})


@pytest.mark.parametrize(
    ("time", "is_open"),
    [
        ("03-01T20:59:59", False),
        ("03-01T21:00:00", True),
        ("03-01T23:00:00", True),
        ("03-02T04:59:59", True),
        ("03-02T05:00:00", False),
        ("03-28T03:59:00", True),  # The clocks went forward that night.
        ("03-28T04:00:00", False),
    ],
)
def test_a_window_across_midnight_goes_by_the_wall_clock(time, is_open):
    fields = {"name": "n", "selector": {}, "startTime": "22:00", "endTime": "06:00", "targetQoSLevel": "BE"}
    policy = TimePolicy.model_validate(fields | {"timeZone": "Europe/Berlin"})
    opened = qos.open_at([policy], pods.timestamp(f"2027-{time}Z"))
    demoted = pods.parse(pod("p", annotations={names.LEVEL: "BE", names.ORIGINAL_LEVEL: "LS"}))
    restored = {names.LEVEL: "LS", names.ORIGINAL_LEVEL: None}
    assert qos.change(opened, demoted) == ({} if is_open else restored)
