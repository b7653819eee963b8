import pytest

from dibs.sandbox.sandbox import Sandbox
from tests.harness.kube import Kube
from tests.harness.shared import KUBERNETES


@pytest.fixture(scope="module")
def crd_only(shared_cluster, tmp_path_factory, pytestconfig):
    """A cluster with crds/ applied and no operator, so that only the test writes a status."""
    shared_cluster.stop()
    with Sandbox(tmp_path_factory.mktemp("crd"), kubernetes=KUBERNETES, install=False) as sandbox:
        sandbox.kubectl("apply", "-f", pytestconfig.rootpath / "crds")
        sandbox.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")
        yield Kube(sandbox)
