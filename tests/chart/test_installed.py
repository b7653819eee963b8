"""The chart on a real control plane."""

import pytest
import urllib3
import yaml

from dibs.sandbox.errors import ApiError
from dibs.sandbox.sandbox import Sandbox
from tests.builders import reservation
from tests.harness.expect import Expect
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
        ("yes", "create pods --subresource=eviction -n default"),
        ("no", "create pods --subresource=exec -n dibs-holds"),
        ("yes", "update secrets/dibs-webhook -n dibs-system"),
        ("no", "get secrets/other -n dibs-system"),
        ("no", "get secrets -n dibs-holds"),
        ("no", "patch nodes"),
        ("no", "patch deployments/dibs --subresource=scale -n dibs-system"),
        ("no", "patch namespaces/dibs-holds -n dibs-holds"),
        ("no", "delete priorityclasses"),
        ("yes", "create reservationsets"),
        ("no", "create bookings -n default"),
        ("yes", "patch bookings -n default"),
        ("no", "patch reservationqueues"),
        ("no", "create maintenancewindows"),
        ("yes", "create standings -n default"),
        ("no", "create configmaps -n default"),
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
    del spec["serviceAccount"], spec["priorityClassName"]
    assert try_in_holds_namespace(installed, spec)["spec"]["volumes"] == spec["volumes"]


def refusal(kube, priority_class, namespace, account):
    spec = kube.get("Deployment", "dibs", "dibs-system")["spec"]["template"]["spec"]
    spec |= {"priorityClassName": priority_class, "serviceAccountName": account, "serviceAccount": account}
    return Expect(kube).refusal(
        {"kind": "Pod", "metadata": {"name": "trial", "namespace": namespace}, "spec": spec}
    )


def test_only_dibs_may_use_its_priority_classes(installed):
    for_holds = {"dibs-hold", "dibs-bridge", "dibs-ask-0", "dibs-ask-minus-3", "dibs-preempt-7"}
    for_the_operator = {"dibs-operator", "dibs-operator-nonpreempting"}
    of_users = {"dibs-ask-me", "dibs-holder", "dibs-operator-2", "my-dibs-hold"}
    every = for_holds | for_the_operator | of_users
    for name in every:
        if not installed.get("PriorityClass", name):
            installed.create({"kind": "PriorityClass", "metadata": {"name": name}, "value": 1})
    for namespace, account in (("default", "dibs"), ("dibs-system", "dibs-cleanup")):
        installed.create({"kind": "ServiceAccount", "metadata": {"name": account, "namespace": namespace}})

    def refused(namespace, account):
        said = {name: refusal(installed, name, namespace, account) for name in every}
        return {name: why.rpartition(": ")[2] for name, why in said.items() if why}

    def only(names):
        return {name: f"only the pods of dibs itself may use the priority class {name}" for name in names}

    until(lambda: refused("default", "dibs") == only(for_holds | for_the_operator), "the policy is in force")
    assert refused("dibs-system", "default") == only(for_holds | for_the_operator)
    assert refused("dibs-system", "dibs") == refused("dibs-system", "dibs-cleanup") == only(for_holds)
    assert refused("dibs-holds", "dibs-hold") == only(for_the_operator)


def test_the_lease_has_a_flow_of_its_own(installed):
    plane = installed.control_plane
    token = installed.kubectl("create", "token", "dibs", "-n", "dibs-system").stdout.strip()
    levels = {
        each["metadata"]["uid"]: each["metadata"]["name"]
        for each in installed.list("PriorityLevelConfiguration")
    }
    with urllib3.PoolManager(ca_certs=str(plane.ca), headers={"Authorization": f"Bearer {token}"}) as pool:

        def level(path):
            reply = pool.request("GET", plane.server + path)
            return levels[reply.headers["X-Kubernetes-PF-PriorityLevel-UID"]]

        lease = installed.path("Lease", "dibs", "dibs-system")
        until(lambda: level(lease) == "leader-election", "the FlowSchema is in force")
        assert level("/api/v1/pods") == "workload-low"


def test_extra_variables_reach_the_operator_and_the_cleanup_job(installed):
    node = {"fieldRef": {"apiVersion": "v1", "fieldPath": "spec.nodeName"}}
    installed.sandbox.install(
        "extraEnv[0].name=ON,extraEnv[0].value=false,extraEnv[1].name=EMPTY,extraEnv[1].value=",
        "extraEnv[2].name=NODE,extraEnv[2].valueFrom.fieldRef.fieldPath=spec.nodeName",
    )
    hooks = installed.helm("get", "hooks", "dibs", "-n", "dibs-system").stdout
    (job,) = (each for each in yaml.safe_load_all(hooks) if each and each["kind"] == "Job")
    admitted = installed.api.call("POST", "/apis/batch/v1/namespaces/dibs-system/jobs?dryRun=All", job)
    for each in (installed.get("Deployment", "dibs", "dibs-system"), admitted):
        assert each["spec"]["template"]["spec"]["containers"][0]["env"][-3:] == [
            {"name": "ON", "value": "false"},
            {"name": "EMPTY"},
            {"name": "NODE", "valueFrom": node},
        ]


def test_an_uninstall_keeps_reservations(installed):
    """This removes the release, so it comes last."""
    installed.create(reservation("kept"))
    installed.helm("uninstall", "dibs", "-n", "dibs-system", "--no-hooks")
    assert installed.get("Reservation", "kept")
    assert not installed.get("PriorityClass", "dibs-hold")
