"""`book` for custom workloads on the real API server and scheduler, with stand-ins for their controllers."""

import contextlib
import copy

import jsonpatch
import pytest

from dibs.model import amounts
from tests import builders
from tests.fake.api_server import merged, plural_of
from tests.harness.waiting import until
from tests.harness.webhooks import patch, webhook
from tests.kinds import controllers as c
from tests.kinds import workloads as w
from tests.kinds.cluster import reference
from tests.kinds.test_joining import CASES

pytestmark = pytest.mark.slow

CRD = "CustomResourceDefinition"
STAND_IN = {"api-approved.kubernetes.io": "unapproved, a stand-in"}  # A group in k8s.io needs this.


class Real:
    """What `tests.kinds.controllers` needs of a cluster."""

    def __init__(self, kube, expect, closers):
        self._kube, self._expect, self._closers = kube, expect, closers
        self._defined, self._webhook, self.namespace, self.pods = set(), None, "default", []

    def add_nodes(self, pools):
        for number, pool in enumerate(pools):
            self._kube.add_node(f"n{number}", {"pool": pool}, resources={"cpu": 8, w.GPU: 8})

    def make(self, manifest, parent=None):
        version, plural = manifest["apiVersion"], plural_of(manifest["kind"])
        if "." in version and (version, plural) not in self._defined:
            self._define(version, manifest["kind"], plural)
        manifest = merged(manifest, {"metadata": {"ownerReferences": parent and [reference(parent)]}})
        return self._kube.api.call("POST", f"/apis/{version}/namespaces/{self.namespace}/{plural}", manifest)

    def _define(self, api_version, kind, plural):
        """With the real kind's names, but no schema."""
        kube, (group, version) = self._kube, api_version.split("/")
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
        spec["versions"] = [{"name": version, "served": True, "storage": True, "schema": schema}]
        until(lambda: not kube.get(CRD, f"{plural}.{group}"), "an earlier one has gone")
        kube.create(w.custom("apiextensions.k8s.io/v1", CRD, spec, f"{plural}.{group}", annotations=STAND_IN))
        self._closers.callback(until, lambda: not kube.get(CRD, f"{plural}.{group}"), f"{kind} has gone")
        self._closers.callback(kube.delete, CRD, f"{plural}.{group}")
        until(lambda: plural in str(kube.api.find(f"/apis/{api_version}")), f"{kind} is served")
        until(lambda: api_version in str(kube.api.call("GET", "/apis")), f"{kind} can be discovered")
        self._defined.add((api_version, plural))

    def answer(self, request):
        if self._webhook:
            self._webhook(changed := copy.deepcopy(request["object"]))
            return patch(*jsonpatch.make_patch(request["object"], changed))
        return None

    def start(self, pod, parent, webhook=None):
        self._webhook = webhook
        own = {"namespace": self.namespace, "ownerReferences": [reference(parent)]}
        self.pods.append(made := self._kube.create(merged(pod, {"metadata": own})))
        self._webhook = None
        return made

    def labels_at(self, pod):
        return self._kube.get("Node", self._expect.runs(pod["metadata"]["name"]))["metadata"]["labels"]

    def fill(self):
        """Other pods get all the CPUs and GPUs that are not held."""
        for node in self._kube.list("Node"):
            name = node["metadata"]["name"]
            here = (pod["spec"] for pod in self._kube.list("Pod") if pod["spec"].get("nodeName") == name)
            free = amounts.subtract({"cpu": 8000, w.GPU: 8000}, amounts.total(map(amounts.requested, here)))
            self._kube.create(builders.pod(f"filler-{name}", amounts.render(free), nodeName=name))


@pytest.fixture
def real(kube, expect):
    kube.create(builders.queue("default", namespaces=["default"]))
    with contextlib.ExitStack() as closers:
        yield Real(kube, expect, closers)


def book(kube, terminal, made):
    terminal.out(f"dibs book {made['kind']}/fit --for 1h --name fit")
    kube.kubectl("wait", "booking/fit", "--for=condition=Ready", "--timeout=30s")
    until(
        lambda: all(each["metadata"]["labels"]["dibs.dev/role"] == "hold" for each in holds(kube)), "it rests"
    )


def holds(kube):
    return kube.list("Pod", "dibs-holds")


def members(real, expect):
    return {expect.joined(pod["metadata"]["name"]) for pod in real.pods} - {None}


@pytest.mark.parametrize("case", ["ray-sizes", "pytorch-init", "spark"])
def test_every_pod_joins_on_a_full_cluster(kube, expect, terminal, real, case):
    manifest, controller, count = CASES[case]
    real.add_nodes("aaaa")
    book(kube, terminal, made := real.make(manifest))
    real.fill()
    controller(real, made)
    assert len(members(real, expect)) == len(kube.list("Reservation")) == count


def test_each_job_of_a_jobset_gets_a_pool_and_keeps_an_unprotected_job_out(kube, expect, terminal, real):
    real.add_nodes("xabab")
    book(kube, terminal, made := real.make(w.exclusive_job_set(gpus=5)))
    of_job_sets = {"matchExpressions": [{"key": f"{c.JOB_SET}/job-key", "operator": "Exists"}]}
    with webhook(kube, real.answer, mutating=True, objectSelector=of_job_sets):
        c.job_set(real, made)
        assert len(members(real, expect)) == 4
        assert "".join(real.labels_at(pod)["pool"] for pod in real.pods) in ("aabb", "bbaa")
        assert {pod["spec"]["priorityClassName"] for pod in real.pods} == {"dibs-owner"}

        kube.patch("Node", "n0", {"spec": {"unschedulable": True}})
        c.job_set(real, real.make(w.exclusive_job_set(jobs=1, pods=1, gpus=1, name="other")))
        expect.waits("other-s-0-0", saying="anti-affinity")


def test_a_refusal_holds_nothing_and_its_command_books(kube, terminal, real):
    real.add_nodes("aa")
    real.make(w.volcano_job())
    said = terminal.error("dibs book jobs.batch.volcano.sh/fit --for 1h")
    assert "scheduler volcano" in said and not kube.list("Booking")
    command = said.partition("by amount: kubectl ")[2].strip().replace("LENGTH", "1h")
    assert "confirmed: nvidia.com/gpu 2" in terminal.out(command)
