import pytest

from tests.harness import tuned
from tests.harness.handover_matrix import HandoverMatrix
from tests.harness.proxy import Proxy
from tests.harness.waiting import until


@pytest.fixture
def proxy(kube):
    """A proxy in front of the API server. The operator is stopped, and the auditor is strict."""
    kube.audit.strict()
    with Proxy(kube.control_plane) as proxy:
        yield proxy
        for operator in kube.sandbox.operators:
            operator.kill()


@pytest.fixture
def launch(kube, proxy):
    """Start the operator behind the proxy, with these constants changed, and wait until it leads."""

    def start(constants=None, argv=None, wait=True, env=None):
        # Each call that the proxy holds back takes up a worker.
        argv = argv or tuned.command({**(constants or {}), "control.controllers.reservation.WORKERS": 96})
        kube.operator.start(env, server=proxy.url, argv=argv, wait=wait)
        if wait:
            until(lambda: kube.operator.metrics()["dibs_leader"], "the operator leads", 30)

    return start


@pytest.fixture
def matrix(expect, proxy):
    return HandoverMatrix(expect, proxy)
