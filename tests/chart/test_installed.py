"""The chart on a real control plane."""

import pytest

from dibs.sandbox import bundled
from dibs.sandbox.errors import ApiError
from dibs.sandbox.sandbox import Sandbox
from tests.harness.kube import Kube
from tests.harness.shared import KUBERNETES
from tests.harness.waiting import until

pytestmark = pytest.mark.usefixtures("no_cluster")


@pytest.fixture(scope="module")
def installed(shared_cluster, tmp_path_factory):
    """A cluster with the chart and no operator, whose release a test may change."""
    shared_cluster.stop()
    with Sandbox(tmp_path_factory.mktemp("chart"), kubernetes=KUBERNETES, install=False) as sandbox:
        sandbox.install()
        yield Kube(sandbox)


@pytest.mark.parametrize(
    ("answer", "question"),
    [
        ("yes", "watch pods -A"),
        ("yes", "watch nodes"),
        ("yes", "create pods -n dibs-holds"),
        ("yes", "patch pods -n dibs-holds"),
        ("yes", "delete pods -n dibs-holds"),
        ("yes", "create pods --subresource=binding -n default"),
        ("yes", "patch pods --subresource=status -n default"),
        ("yes", "create events -n default"),
        ("yes", "create priorityclasses"),
        ("yes", "delete reservations"),
        ("yes", "patch reservations --subresource=status"),
        ("no", "create pods -n default"),
        ("no", "create pods -n dibs-system"),
        ("no", "patch pods -n default"),
        ("no", "delete pods -n default"),
        ("no", "create pods --subresource=eviction -n default"),
        ("no", "create pods --subresource=exec -n dibs-holds"),
        ("yes", "update secrets/dibs-webhook -n dibs-system"),
        ("no", "get secrets/other -n dibs-system"),
        ("no", "get secrets -n dibs-holds"),
        ("no", "patch nodes"),
        ("no", "patch namespaces/dibs-holds -n dibs-holds"),
        ("no", "delete priorityclasses"),
        ("no", "create reservationsets"),
        ("no", "patch reservationqueues"),
    ],
)
def test_what_the_operator_may_do(installed, answer, question):
    account = "--as=system:serviceaccount:dibs-system:dibs"
    assert (
        installed.kubectl("auth", "can-i", *question.split(), account, check=False).stdout.strip() == answer
    )


def try_in_holds_namespace(kube, spec):
    pod = {"metadata": {"name": "trial"}, "spec": {**spec, "serviceAccountName": "dibs-hold"}}
    return kube.api.call("POST", "/api/v1/namespaces/dibs-holds/pods?dryRun=All", pod)


def test_the_holds_namespace_refuses_a_pod_that_is_not_restricted(installed):
    with pytest.raises(ApiError, match='violates PodSecurity "restricted'):
        try_in_holds_namespace(installed, {"containers": [{"name": "main", "image": "unused"}]})


def test_the_operators_pod_is_restricted_and_the_hold_account_mounts_no_token(installed):
    spec = installed.get("Deployment", "dibs", "dibs-system")["spec"]["template"]["spec"]
    del spec["serviceAccount"]
    assert try_in_holds_namespace(installed, spec)["spec"]["volumes"] == spec["volumes"]


def test_the_operator_gets_onto_a_full_cluster_and_an_uninstall_keeps_reservations(installed):
    """This removes the release, so it comes last."""
    installed.create(
        {
            "apiVersion": "scheduling.koordinator.sh/v1alpha1",
            "kind": "Reservation",
            "metadata": {"name": "kept"},
            "spec": {"template": {}, "owners": [{"object": {}}]},
        }
    )
    installed.add_node("full", resources={"cpu": 1})
    filler = {"name": "main", "image": "unused", "resources": {"requests": {"cpu": "1"}}}
    spec = {"nodeName": "full", "containers": [filler], "terminationGracePeriodSeconds": 0}
    installed.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "filler"}, "spec": spec})

    installed.helm(
        "upgrade", "dibs", bundled.CHART, "-n", "dibs-system", "--reuse-values", "--set=replicaCount=1"
    )
    until(
        lambda: any(pod["spec"].get("nodeName") for pod in installed.list("Pod", "dibs-system")),
        "the operator's pod takes the full node",
    )

    installed.helm("uninstall", "dibs", "-n", "dibs-system", "--no-hooks")
    assert installed.get("Reservation", "kept")
    assert not installed.get("PriorityClass", "dibs-hold")
