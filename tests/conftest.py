import os
import signal

import pytest

from dibs.sandbox.sandbox import Sandbox
from tests.harness.booking_teams import BookingTeams
from tests.harness.expect import Expect
from tests.harness.gpus import Gpus
from tests.harness.kube import Kube
from tests.harness.kueue import stand_in
from tests.harness.kueue.steps import Kueue
from tests.harness.real_node import node
from tests.harness.shared import KUBERNETES, SharedCluster
from tests.harness.terminal import Terminal

# What `./dev test` leaves to `./dev test -m slow`, to stay under 10 minutes: the starts of tests' ids.
SLOW = (
    "tests/chains/",
    "tests/faults/",
    "tests/guides/",
    "tests/kinds/",
    "tests/lending/",
    "tests/weeks/",
    "tests/api/test_every_field.py",
    "tests/chart/test_upgrades.py",
    "tests/e2e/test_release.py",
    "tests/e2e/accounting/test_accounting.py",
    "tests/e2e/bookings/test_on_time.py",
    "tests/e2e/bookings/test_restore.py",
    "tests/e2e/cli/test_check.py",
    "tests/e2e/cli/test_exec_credentials.py",
    "tests/e2e/cli/test_move.py",
    "tests/e2e/cli/test_workloads.py",
    "tests/e2e/control/test_backlog.py",
    "tests/e2e/control/test_bad_objects.py",
    "tests/e2e/control/test_health.py",
    "tests/e2e/control/test_preflight.py",
    "tests/e2e/control/test_process.py",
    "tests/e2e/control/test_replicas.py",
    "tests/e2e/devices/test_features.py",
    "tests/e2e/devices/test_real_kubelet.py",
    "tests/e2e/fit/test_differential.py",
    "tests/e2e/fit/test_pod_affinity.py",
    "tests/e2e/fit/test_volumes.py",
    "tests/e2e/platforms/test_admission.py",
    "tests/e2e/platforms/test_autoscalers.py",
    "tests/e2e/platforms/test_gitops.py",
    "tests/e2e/platforms/test_refusals.py",
    "tests/e2e/queues/test_queues.py",
    "tests/e2e/reservation/test_workloads.py",
    "tests/model/test_fuzzing.py",
    "tests/model/test_parsing.py::test_nothing_in_the_open_parts_of_a_template_makes_a_decision_raise",
    "tests/scheduling/bookings/test_days.py",
    "tests/scheduling/bookings/test_edges.py",
    "tests/scheduling/bookings/test_property.py",
    "tests/scheduling/queues/test_edits.py",
    "tests/scheduling/reservation/test_handover.py",
)
# Each of these upgrades the release or restarts the cluster, as does the mark `values`.
SLOW_FIXTURES = {"configure", "no_cluster"}


def chart_values(item):
    mark = item.get_closest_marker("values")
    return mark.args if mark else ()


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    cluster = SharedCluster(tmp_path_factory.mktemp("shared"))
    yield cluster
    cluster.stop()


@pytest.fixture
def kube(shared_cluster, request):
    """The shared cluster: no nodes, the chart installed, the operator ready and the auditor watching."""
    try:
        # A test with `proxy` starts an operator of its own.
        shared_cluster.prepare(chart_values(request.node), with_operator="proxy" not in request.fixturenames)
    except BaseException:
        shared_cluster.stop()
        raise
    kube, cleaner = shared_cluster.kube, shared_cluster.cleaner
    kube.audit.reset()
    for operator in kube.sandbox.operators:
        operator.log.write_text("")
    yield kube
    try:
        cleaner.revive_cluster()
        violations = kube.audit.violations()
        cleaner.clean()
    except BaseException:
        shared_cluster.stop()  # The next test gets a new cluster rather than a dirty one.
        raise
    if violations:
        pytest.fail("\n".join(["The auditor objects:", *violations]), pytrace=False)


@pytest.fixture
def expect(kube):
    return Expect(kube)


@pytest.fixture
def sets(kube):
    return Expect(kube, "ReservationSet")


@pytest.fixture
def gpus(kube, expect):
    """A DeviceClass and claim templates for GPUs that DRA serves. The auditor is strict."""
    if KUBERNETES < "1.34":
        pytest.skip("resource.k8s.io/v1 came with 1.34")
    kube.audit.strict()
    return Gpus(expect)


@pytest.fixture
def teams(expect):
    """Two teams that may book, as users who have only a Role. The auditor is strict."""
    return BookingTeams(expect)


@pytest.fixture
def kueue(kube, shared_cluster, request):
    """A stand-in for Kueue. The operator starts anew, as it would take up to 20 s to notice the new kinds."""
    runs = kube.operator.running
    kube.operator.kill()
    with stand_in.installed(kube):
        shared_cluster.prepare(chart_values(request.node), with_operator=runs)
        yield Kueue(kube)


@pytest.fixture
def terminal(kube):
    return Terminal(kube)


@pytest.fixture
def configure(kube, shared_cluster):
    """Upgrade the release with these chart values and restart the operator, in the middle of a test."""

    def upgrade(*values):
        shared_cluster.upgrade(values)
        kube.operator.start()

    return upgrade


@pytest.fixture
def plugins_registry(kube):
    """The folder in which a DRA driver registers with the kubelet of `real_node`."""
    if reason := node.obstacle():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    with node.joined(kube) as folder:
        yield folder


@pytest.fixture
def real_node(plugins_registry):
    """The name of a node with a real kubelet, the host's CPUs and ten of example.com/device."""
    return node.NAME


@pytest.fixture
def no_cluster(shared_cluster):
    """For a test that starts a cluster of its own: a small machine has room for only one."""
    shared_cluster.stop()


@pytest.fixture
def bare_kube(no_cluster, tmp_path):
    """A cluster of the test's own, with no chart, no operator and no auditor."""
    with Sandbox(tmp_path / "bare", kubernetes=KUBERNETES, install=False) as sandbox:
        yield Kube(sandbox)


def pytest_configure(config):
    config.addinivalue_line("markers", "values(*values): the shared release has these chart values")
    # A shell starts a background job with Ctrl-C ignored, which the programs under test would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Kubernetes and Helm then collect garbage less often, which trades memory for CPU.
    os.environ.setdefault("GOGC", "400")


def pytest_itemcollected(item):
    if "shared_cluster" in item.fixturenames:
        item.add_marker("cluster")
    if item.nodeid.startswith(SLOW) or SLOW_FIXTURES.intersection(item.fixturenames) or chart_values(item):
        item.add_marker("slow")


def pytest_collection_modifyitems(items):
    """Tests that stop the shared cluster go last, so that it starts only once. Like values go together."""
    items.sort(key=lambda item: ("no_cluster" in item.fixturenames, chart_values(item)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (kube := (item.funcargs or {}).get("kube")):
        for operator in kube.sandbox.operators:
            if tail := operator.tail(60):
                report.sections.append((f"{operator.name} log", tail))
    return report
